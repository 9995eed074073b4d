"""Replace the primitives that need an algorithm by the library's, for one kind of device.

The algorithms are functions of `vyre.ops`, written as any user's program is. Each is loaded when a
program first needs it, traced once for all sizes, and then copied into each program that does.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cache, lru_cache
from pkgutil import resolve_name

import numpy as np

from vyre.array import primitives as p
from vyre.array.nodes import Const, Op, Primitive, Program, Region, Value
from vyre.array.orders import SCAN_RUN
from vyre.array.rewriter import Rewriter
from vyre.array.simplify import simplify, without_dead_code
from vyre.errors import Location
from vyre.ir.types import ScalarType
from vyre.trace import library  # noqa: F401 (Importing the library fills its table.)
from vyre.trace.current import recording_into
from vyre.trace.recording import Kind, Recording
from vyre.trace.values import traced, wrap

_SORT = "vyre.ops.sorting:sort_rows"
_DISTINCT = "vyre.ops.grouping:distinct"
_SEARCH = "vyre.ops.searching:search_all"
_SCAN = "vyre.ops.scans:scan_vector"
_FILTER = "vyre.ops.compaction:keep_all"
_COUNT = "vyre.ops.histograms:count_all"
_WEIGH = "vyre.ops.histograms:add_in_order"

Replacement = Sequence[Value] | None


def expand(program: Program, kind: Kind, streamed: Callable[[Program], Collection[Op]]) -> Program:
    """The scans that are `streamed` into reductions stay, so that their totals are not stored."""
    if not any(op.primitive in _RULES for op in program.body.walk()):
        return program
    expander = _Expander(program, kind, cache(lambda: streamed(program)))
    expanded = expander.run(program)
    return without_dead_code(expanded) if expander.has_changed else program


@lru_cache(maxsize=256)
def _traced(
    name: str,
    kind: Kind,
    operands: tuple[tuple[ScalarType, int] | None, ...],
    options: tuple[Hashable, ...],
) -> Program:
    """A function of arrays of these types and ranks, which assumes nothing about their sizes."""
    recording = Recording(False, traced, kind)
    with recording_into(recording):
        examples = (each and np.zeros((0,) * each[1], each[0].dtype) for each in operands)
        args = [x if x is None else wrap(recording.add_input("", x, x.ndim)) for x in examples]
        results = resolve_name(name)(*args, *options)
        recording.body.yields = tuple(traced(result).value for result in results)
    return simplify(Program(name, recording.body))


class _Expander(Rewriter):
    def __init__(
        self, program: Program, kind: Kind, streamed: Callable[[], Collection[Op]]
    ) -> None:
        super().__init__()
        self.kind, self.streamed, self.has_changed = kind, streamed, False
        self.site: Location | None = None  # Of the operation that is being replaced.
        self.mapping.update(zip(program.params, program.params, strict=True))
        self.done: dict[Op, Value] = {}
        self.readers: defaultdict[Value, list[Op | Region]] = defaultdict(list)
        for reader in (program.body, *(r for op in program.body.walk() for r in op.regions)):
            for value in reader.yields:
                self.readers[value].append(reader)
        for op in program.body.walk():
            for value in op.args:
                self.readers[value].append(op)

    def rewrite(self, op: Op) -> Sequence[Value]:
        self.location = self.site = op.location or self.site
        if op in self.done:
            return [self.done[op]]
        rule = _RULES.get(op.primitive)
        return (rule and rule(self, op)) or super().rewrite(op)

    def call(self, name: str, args: Sequence[Value | None], *options: Hashable) -> list[Value]:
        forms = tuple(arg and (arg.element, arg.rank) for arg in args)
        function = _traced(name, self.kind, forms, options)
        given = [self[arg] for arg in args if arg]
        self.bind(function.params, given)
        for symbol, (position, axis) in function.dimensions.items():
            self.bind([symbol], [self.scalar(given[position].shape[axis])])
        self.has_changed = True
        return self.splice(function.body)

    def only_gather(self, positions: Value) -> Op | None:
        """The one reader of `positions`, if it fetches from a vector that exists already.

        An algorithm can move that vector's elements in place of their positions.
        """
        readers = self.readers[positions]
        if len(readers) == 1 and isinstance(op := readers[0], Op) and op.primitive is p.GATHER:
            source = op.args[0]
            return op if source in self.mapping and source.rank == positions.rank == 1 else None
        return None


def _uncast(value: Value) -> Value:
    """The library's kernels convert what they load, which saves storing the converted array."""
    return cast.args[0] if (cast := value.made_by(p.CAST)) else value


def _is_long_vector(value: Value) -> bool:
    return value.rank == 1 and not 0 <= (value.shape[0].constant or SCAN_RUN + 1) <= SCAN_RUN


def _sort(expander: _Expander, op: Op) -> Replacement:
    (keys,), order = op.args, op.results[1]
    gather = expander.only_gather(order)
    if gather and gather.args[0].shape == keys.shape:
        result, expander.done[gather] = expander.call(_SORT, [keys, gather.args[0]], False)
        return result, order
    results = expander.call(_SORT, [keys, None], bool(expander.readers[order]))
    return [*results, order][:2]


def _distinct(expander: _Expander, op: Op) -> Replacement:
    numbers = op.results[2]
    return [*expander.call(_DISTINCT, op.args, bool(expander.readers[numbers])), numbers][:3]


def _search(expander: _Expander, op: Op) -> Replacement:
    return expander.call(_SEARCH, op.args, op.attr)


def _filter(expander: _Expander, op: Op) -> Replacement:
    mask, positions = _uncast(op.args[0]), op.results[1]
    gather = expander.only_gather(positions)
    if gather and not gather.args[0].made_by(p.VIEW, p.IOTA):  # It would have to be stored whole.
        count, expander.done[gather] = expander.call(_FILTER, [mask, gather.args[0]])
        return count, positions
    return expander.call(_FILTER, [mask, None])


def _scan(expander: _Expander, op: Op) -> Replacement:
    """A CPU is as quick with the loops of scans.py, which also take in the maps before them."""
    (x,) = op.args
    if not (expander.kind.is_gpu and _is_long_vector(x)) or op in expander.streamed():
        return None
    return expander.call(_SCAN, [_uncast(x)], op.attr.combine.name, x.element.dtype)


def _scatter(expander: _Expander, op: Op) -> Replacement:
    """A histogram, or sums of floats."""
    (old, new, places, *more), (combine, is_unique) = op.args, op.attr
    if more or is_unique or not (combine and combine.name == "add" and _is_long_vector(places)):
        return None
    source = _uncast(expander[places])
    places = source if source.element.kind != "f" else places
    if old.element.is_float:
        return expander.call(_WEIGH, [old, new, places])
    # Adding counts to an existing array would cost a pass over it, however few the places are.
    is_fresh = (fill := old.made_by(p.VIEW)) and fill.args[0] == Const(old.element, 0)
    if new.rank or not is_fresh:
        return None
    return expander.call(_COUNT, [old, new, places])


_RULES: dict[Primitive, Callable[[_Expander, Op], Replacement]] = {
    p.SORT: _sort,
    p.DISTINCT: _distinct,
    p.SEARCH: _search,
    p.FILTER: _filter,
    p.SCAN: _scan,
    p.SCATTER: _scatter,
}
