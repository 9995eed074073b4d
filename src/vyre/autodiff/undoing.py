"""What a loop's step overwrites in a large array. Keeping only that is enough to go back a step."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from vyre.array import primitives as p
from vyre.array.facts import Facts
from vyre.array.nodes import Op, Region, Value, symbols_of
from vyre.array.sizes import Size, Symbol, axis, size
from vyre.array.views import IndexMap, identity


class Write(NamedTuple):
    """An operation that makes `new` of `old`, and changes nothing outside the views `maps`."""

    op: Op
    old: Value
    new: Value
    maps: tuple[IndexMap, ...]


def writes_of(body: Region, position: int, facts: Facts) -> list[Write] | None:
    """How a step changes an array that it carries, unless it may change most of it.

    The views have one shape in all the steps, and can be read just before their operations.
    """
    first, varying = body.params[position + 1], _defined_in([body])
    origin, writes = _history(body.yields[position], body)
    if origin is not first or not first.rank or first.type.symbols & varying:
        return None
    found = []
    for write in writes:
        op, hidden = write.op, _defined_in(write.op.regions) | set(write.op.results)
        if op.primitive is p.UPDATE and not symbols_of(op.attr.shape) & varying:
            if op.attr.rank < first.rank or op.attr.symbols & varying:
                found.append(write)
                continue
        maps = tuple(dict.fromkeys(_widened(map, first, hidden, facts) for map in write.maps))
        if any(map.rank == first.rank for map in maps):
            return None
        found.append(write._replace(maps=maps))
    return found


def only_grows(loop: Op, position: int) -> bool:
    """Whether each step just moves that array to the corner of a larger one, as a list's does."""
    moved, old = loop.body.yields[position].made_by(p.UPDATE), loop.body.params[position + 1]
    if not moved or not moved.args[0].made_by(p.EMPTY):
        return False
    return moved.args[1] is old and moved.attr == identity(old.shape)


def small_reads(body: Region, position: int) -> list[Op]:
    """Those of an array that a step scatters into or appends to, which no log can take back."""
    first, value, varying = body.params[position + 1], body.yields[position], _defined_in([body])
    versions, is_sparse = {first}, bool(first.type.symbols & varying)
    inside = set(body.ops)
    while value is not first:
        op = value.op
        if not op or op not in inside:
            return []
        k = op.results.index(value)
        is_growth = op.primitive is p.WHILE and only_grows(op, k)
        if op.primitive not in (p.UPDATE, p.SCATTER) and not is_growth:
            return []
        versions.add(value)
        value, is_sparse = op.args[k], is_sparse or op.primitive is p.SCATTER
    return [
        op
        for op in body.ops
        if is_sparse and op.primitive in (p.VIEW, p.GATHER) and op.args[0] in versions
        if op.result.rank < first.rank + (op.primitive is p.GATHER)
        if not op.result.type.symbols & varying
    ]


def _defined_in(regions: Collection[Region]) -> set[Symbol]:
    ops = [op for region in regions for op in region.walk()]
    params = (r.params for r in (*regions, *(r for op in ops for r in op.regions)))
    return {value for values in (*params, *(op.results for op in ops)) for value in values}


def _history(value: Value, region: Region) -> tuple[Value | None, list[Write]]:
    """The version from outside `region` that the value comes from, and the writes in between."""
    inside, writes = set(region.ops), list[Write]()
    while (op := value.op) and op in inside:
        k = op.results.index(value)
        maps: tuple[IndexMap, ...]
        if op.primitive is p.UPDATE:
            old, maps = op.args[0], (op.attr,)
        else:
            arms = [_history(arm.yields[k], arm) for arm in op.regions]
            origins = {origin for origin, _ in arms}
            if len(origins) != 1 or (origin := origins.pop()) is None:
                return None, []
            if op.primitive is not p.COND and origin is not op.body.params[k + 1]:
                return None, []
            old = origin if op.primitive is p.COND else op.args[k]
            maps = tuple(map for _, inner in arms for write in inner for map in write.maps)
        writes.insert(0, Write(op, old, value, maps))
        value = old
    return value, writes


def _widened(map: IndexMap, array: Value, hidden: set[Symbol], facts: Facts) -> IndexMap:
    """It has all of each axis along which the map is not at one place that is known in advance."""
    moving = hidden | {axis(k) for k in range(map.rank)}
    shape: list[Size] = []
    indices = []
    for index, length in zip(map.indices, array.shape, strict=True):
        if index.symbols & moving or not facts.proves(index, length - 1 - index):
            index = size(axis(len(shape)))
            shape.append(length)
        indices.append(index)
    return IndexMap.of(shape, indices)
