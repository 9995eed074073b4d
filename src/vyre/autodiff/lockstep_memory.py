"""The loads and stores of all the invocations of a grid at once.

An invocation that a mask leaves out may hold any index, and the array IR needs every index in
range. An index that is a multiple of one id plus an offset is in range in a box of the grid, so
such an access is a view or an update of that box, whose transpose is again one. Any other load
clamps its indices, and any other store sends idle invocations to a spare element.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from vyre.array import primitives as p
from vyre.array.builder import FALSE, TRUE, Builder
from vyre.array.functions import FUNCTIONS, neutral
from vyre.array.nodes import Const, Value, symbols_of
from vyre.array.sizes import ONE, ZERO, Placeholder, Shape, Size, less, maximum, minimum
from vyre.array.views import IndexMap, identity, positions
from vyre.autodiff.lockstep_lanes import Held, Lanes, varies
from vyre.ir.types import I64

# The loads of a stencil that reaches no further share one padded copy of their array.
_MARGIN = 2


class _Line(NamedTuple):
    """The index `slope * id + offset`, where the id is that of the grid's `axis`."""

    axis: int
    slope: int
    offset: Size


def _line(index: Held) -> _Line | None:
    if isinstance(index, Size):
        for symbol in index.symbols:
            if isinstance(symbol, Placeholder):
                slope, offset = index.split(symbol)
                if slope.constant and not varies(offset):
                    return _Line(symbol.number, slope.constant, offset)
    return None


def _sizes(place: Sequence[Held]) -> tuple[Size, ...] | None:
    found = tuple(index for index in place if isinstance(index, Size))
    return found if len(found) == len(place) else None


def _in_zeros(b: Builder, shape: Shape, part: IndexMap, x: Value) -> Value:
    return b.update(b.broadcast(Const(x.element, 0), shape), part, x)


class Memory:
    """With `is_quiet`, an index out of range loads zero and stores nothing."""

    def __init__(self, lanes: Lanes, args: Collection[Value], is_quiet: bool) -> None:
        self.lanes, self.args, self.is_quiet = lanes, args, is_quiet
        # Copies of the arguments are made ahead of any loop.
        self.early = Builder()
        self.early.current = lanes.body

    def load(self, x: Value, place: Sequence[Held], mask: Value) -> Value:
        b, place = self.lanes, self._indices(place)
        doubtful, is_varying = self._doubtful(x, place, mask), any(map(varies, place))
        b.needs_an_invocation |= not is_varying
        if (sizes := _sizes(place)) is not None:
            if not doubtful:
                return b.view(x, IndexMap.of(b.grid if is_varying else (), sizes))
            if is_varying and (padded := self._padded(x, sizes)):
                return padded
        empty = [k for k in doubtful if not b.facts.proves(x.shape[k] - 1)]
        source, indices = self._with_spares(x, empty), [b.value(index, I64) for index in place]
        for k in doubtful:
            last = b.scalar(source.shape[k] - 1)
            indices[k] = b.map("max", b.map("min", indices[k], last), Const(I64, 0))
        found = b.emit(p.GATHER, source, *indices)
        return b.select(self._allowed(x, place, doubtful), found, Const(x.element, 0))

    def store(
        self,
        x: Value,
        place: Sequence[Held],
        new: Value,
        mask: Value,
        combine: str | None = None,
        is_owned: bool = False,
    ) -> Value:
        """The next version of `x`. If `is_owned`, no two invocations in `mask` have one place."""
        b, place = self.lanes, self._indices(place)
        if mask == FALSE:
            return x
        function = FUNCTIONS[combine] if combine else None
        if function and not any(map(varies, place)) and any(map(varies, b.ids)):
            terms = b.spread(b.select(mask, new, Const(x.element, neutral(function, x.element))))
            new, mask = b.reduce(function.name, terms, range(terms.rank)), b.in_any(mask)
        doubtful = self._doubtful(x, place, mask)
        shape = b.grid if any(map(varies, (*place, new, mask))) else ()
        b.needs_an_invocation |= not shape
        is_plain = mask == TRUE and not doubtful
        is_unique = not shape or self._tells_apart(place) or (is_owned and is_plain)
        if is_unique and (sizes := _sizes(place)) is not None:
            whole = identity(shape), IndexMap.of(shape, sizes)
            if box := (shape and self._box(x, shape, sizes)) if doubtful else whole:
                new, mask = (b.view(v, box[0]) if v.rank else v for v in (new, mask))
                old = b.view(x, box[1])
                new = b.map(combine, old, new) if combine else new
                return b.update(x, box[1], b.select(mask, new, old))
        indices = [b.value(index, I64) for index in place]
        spare = [] if is_plain else doubtful or [0]
        mask = b.both(mask, self._allowed(x, place, doubtful))
        for k in spare:
            indices[k] = b.select(mask, indices[k], b.scalar(x.shape[k]))
        if spare and shape:
            is_unique = self._tells_apart([i for k, i in enumerate(place) if k not in spare])
        operands = b.select(mask, new, Const(x.element, 0)), b.broadcast(indices[0], shape)
        how = p.Scatter(function, is_unique)
        stored = b.emit(p.SCATTER, self._with_spares(x, spare), *operands, *indices[1:], attr=how)
        return b.view(stored, identity(x.shape))

    def _indices(self, place: Sequence[Held]) -> list[Held]:
        sizes = map(self.lanes.as_size, place)
        return [index if size is None else size for index, size in zip(place, sizes, strict=True)]

    def _doubtful(self, x: Value, place: Sequence[Held], mask: Value) -> list[int]:
        """The axes along which some invocation's index may be out of range."""
        facts = self.lanes.facts
        room = [
            (index, length - 1 - index) if isinstance(index, Size) else ()
            for index, length in zip(place, x.shape, strict=True)
        ]
        if mask != TRUE or self.is_quiet:
            return [k for k, ends in enumerate(room) if not (ends and facts.proves(*ends))]
        # Every invocation makes this access, so the launch has faulted unless it is in range.
        facts.learn(*(n - 1 for n in x.shape), *(end for ends in room for end in ends))
        return []

    def _allowed(self, x: Value, place: Sequence[Held], doubtful: Sequence[int]) -> Value:
        b = self.lanes
        allowed: Value = TRUE
        for k in doubtful if self.is_quiet else ():
            index, length = b.value(place[k], I64), b.scalar(x.shape[k])
            is_inside = b.both(b.map("le", Const(I64, 0), index), b.map("lt", index, length))
            allowed = b.both(allowed, is_inside)
        return allowed

    def _tells_apart(self, place: Sequence[Held]) -> bool:
        told = {line.axis for line in map(_line, place) if line}
        return all(k in told or id == 0 for k, id in enumerate(self.lanes.ids))

    def _with_spares(self, x: Value, axes: Collection[int]) -> Value:
        """`x` with one more element along each of `axes`."""
        shape = tuple(length + (k in axes) for k, length in enumerate(x.shape))
        b = self.early if x in self.args else self.lanes
        return _in_zeros(b, shape, identity(x.shape), x) if axes else x

    def _box(
        self, x: Value, shape: Shape, place: Sequence[Size]
    ) -> tuple[IndexMap, IndexMap] | None:
        """The part of `shape` where `place` is inside `x`, and the part of `x` that it reaches."""
        starts, stops, gate = [ZERO] * len(shape), list(shape), ONE
        for index, length in zip(place, x.shape, strict=True):
            if line := _line(index):
                k, slope, offset = line
                first = -offset if slope > 0 else offset - length + 1
                starts[k] = maximum(starts[k], -(-first // abs(slope)))
                stops[k] = minimum(stops[k], (first + length - 1) // abs(slope) + 1)
            elif varies(index):
                return None
            elif not self.lanes.facts.proves(index, length - 1 - index):
                gate *= less(-1, index) * less(index, length)
        counts = [maximum(stop - start, 0) for start, stop in zip(starts, stops, strict=True)]
        counts[0] *= gate
        moved = [i + start for i, start in zip(positions(len(shape)), starts, strict=True)]
        part = IndexMap.of(counts, moved)
        return part, IndexMap(shape, tuple(place)).then(part)

    def _padded(self, x: Value, place: Sequence[Size]) -> Value | None:
        """The elements at `place`, with zeros where that is outside `x`."""
        b, lines = self.lanes, list(map(_line, place))
        shape, inner, outer = list(b.grid), list(b.ids), list(place)
        for k, line in enumerate(lines):
            if not line or line.slope != 1 or [o.axis for o in lines if o].count(line.axis) > 1:
                continue
            if b.facts.proves(line.offset + _MARGIN, _MARGIN - line.offset):
                outer[k] -= line.offset + _MARGIN
                inner[line.axis] += line.offset + _MARGIN
                shape[line.axis] += 2 * _MARGIN * less(0, shape[line.axis])
        if (box := self._box(x, tuple(shape), outer)) is None:
            return None
        is_fixed = all(isinstance(symbol, Placeholder) for symbol in symbols_of(tuple(outer)))
        maker = self.early if is_fixed and x in self.args else b
        padded = _in_zeros(maker, tuple(shape), box[0], maker.view(x, box[1]))
        return b.view(padded, IndexMap.of(b.grid, inner))
