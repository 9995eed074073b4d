"""Turn round a stencil: add to an array at several shifted places, in one pass over it."""

from __future__ import annotations

from functools import reduce

from vyre.array import primitives as p
from vyre.array.builder import Builder
from vyre.array.facts import Facts
from vyre.array.nodes import Value, symbols_of
from vyre.array.sizes import Size, axis, maximum, minimum
from vyre.array.views import IndexMap, positions

_MAX_SHIFT = 8


def _starts(map: IndexMap) -> list[Size] | None:
    """Where each axis of the view begins, if each has a step of 1 along its own axis."""
    axes = {axis(k) for k in range(map.rank)}
    moving = [index for index in map.indices if index.symbols & axes]
    starts = [index - place for index, place in zip(moving, positions(map.rank), strict=False)]
    is_slice = 0 < len(moving) == map.rank and not symbols_of(tuple(starts)) & axes
    return starts if is_slice else None


def hull(a: IndexMap, b: IndexMap) -> IndexMap | None:
    """The least slice that holds two others, if their edges are only a few elements apart."""
    if a.rank != b.rank or (ours := _starts(a)) is None or (theirs := _starts(b)) is None:
        return None
    gaps = [i - j for i, j in zip((*ours, *a.shape), (*theirs, *b.shape), strict=True)]
    if any(gap.constant is None or abs(gap.constant) > _MAX_SHIFT for gap in gaps):
        return None
    starts, places = list(map(minimum, ours, theirs)), positions(a.rank)
    ends = [
        maximum(i + m, j + n) for i, j, m, n in zip(ours, theirs, a.shape, b.shape, strict=True)
    ]
    first, second = (
        each.at([i + start - own for i, start, own in zip(places, starts, begins, strict=True)])
        for each, begins in ((a, ours), (b, theirs))
    )
    shape = [end - start for start, end in zip(starts, ends, strict=True)]
    return IndexMap.of(shape, first) if first == second else None


def has_elements(map: IndexMap, facts: Facts) -> bool:
    return facts.assumes(*(length - 1 for length in map.shape))


def padded(b: Builder, value: Value, map: IndexMap, whole: IndexMap, beyond: Value) -> Value:
    """An array like the slice `whole`, which has `value` in its part `map`, and else `beyond`."""
    indices, tests = [], []
    for k, (start, first) in enumerate(zip(_starts(map) or (), _starts(whole) or (), strict=True)):
        index = place = positions(map.rank)[k] + first - start
        at, last = b.emit(p.IOTA, attr=IndexMap(whole.shape, (place,))), map.shape[k] - 1
        if start != first:
            index = maximum(index, 0)
            tests.append(b.map("le", b.scalar(0), at))
        if start + map.shape[k] != first + whole.shape[k]:
            index = minimum(index, last)
            tests.append(b.map("le", at, b.scalar(last)))
        indices.append(index)
    inside = b.view(value, IndexMap.of(whole.shape, indices)) if value.rank else value
    if not tests:
        return inside
    return b.map("select", reduce(lambda x, y: b.map("and", x, y), tests), inside, beyond)
