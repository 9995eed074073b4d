"""Bounds on a kernel's integers, as IR that can be evaluated before a span of invocations runs.

A span is a run of neighbours on the grid's last axis. The bounds are i64 expressions of its two
ends, the other ids, the sizes and the scalar arguments.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise

from vyre.analysis.ranges import Ranges
from vyre.ir import ops
from vyre.ir.builder import Builder
from vyre.ir.nodes import TRUE, Const, Kernel, Op, Value
from vyre.ir.ops import Effect
from vyre.ir.types import I64, U64

_MAX_DEPTH = 24


@dataclass(frozen=True)
class Bounds:
    """`low <= value <= high` throughout the span, provided that `valid` holds."""

    low: Value
    high: Value
    valid: Value = TRUE
    # If the value is exactly slope * id plus something that is the same throughout the span, and
    # `low` and `high` are its values at the two ends.
    slope: int | None = 0
    # Whether it moves with the id, and whether it stays so close that a span covers few values.
    per_lane: bool = False
    narrow: bool = True


class Spans(Builder):
    """Builds the code that runs before a span. Its parameters are the kernel's, then the ends."""

    def __init__(self, kernel: Kernel) -> None:
        first, last = Value(I64, "first"), Value(I64, "last")
        super().__init__(*kernel.params, first, last)
        self.ranges = Ranges(kernel)
        self.lane_axis = kernel.grid_rank - 1
        self.ends = Bounds(first, last, slope=1, per_lane=True)
        # The values that are the same throughout a span and need no memory, as computed here.
        self.early: dict[Value, Value] = {param: param for param in kernel.params}
        self.known: dict[Value, Bounds | None] = {}

    def fixed(self, value: Value) -> Value | None:
        return value if isinstance(value, Const) else self.early.get(value)

    def follow(self, op: Op) -> None:
        """Compute `op` before the span too, if that is possible."""
        if op.code.effect is not Effect.PURE:
            return
        if op.code is ops.GLOBAL_ID and op.attr == self.lane_axis:
            self.known[op.result] = self.ends
            return
        args = [early for arg in op.args if (early := self.fixed(arg))]
        if len(args) == len(op.args):
            self.early[op.result] = self.append(op.code, args, [op.result.type], op.attr).result

    def every(self, conditions: Iterable[Value]) -> Value:
        return reduce(partial(self.emit, ops.AND), [TRUE, *conditions])

    def ordered(self, *values: Value | int) -> Value:
        """Whether each of `values` is at most the next."""
        terms = [Const(I64, value) if isinstance(value, int) else value for value in values]
        return self.every(self.emit(ops.LE, a, b) for a, b in pairwise(terms))

    def plus(self, value: Value, offset: int) -> Value:
        return self.emit(ops.ADD, value, Const(I64, offset))

    def bounds(self, value: Value, depth: int = _MAX_DEPTH) -> Bounds | None:
        # A u64 may not fit i64, and with 64 bits there would be no room to detect a wrap.
        if not value.scalar.is_integer or self.ranges[value].high > I64.max:
            return None
        if early := self.fixed(value):
            wide = self.cast(early, I64)
            return Bounds(wide, wide)
        if value not in self.known and value.op and value.op.code.meaning and depth:
            self.known[value] = self._derive(value.op, depth - 1)
        return self.known.get(value)

    def _derive(self, op: Op, depth: int) -> Bounds | None:
        code, type = op.code, op.result.scalar
        if code not in _BOUNDED or op.args[0].type is U64:
            return None
        b = self.bounds(op.args[-1], depth)
        if b and code in (ops.MOD, ops.AND) and self.fixed(op.args[1]):
            gap = int(code is ops.MOD)
            high = self.emit(
                ops.MIN, self.plus(b.high, -gap), Const(I64, self.ranges[op.result].high)
            )
            return Bounds(Const(I64, 0), high, self.ordered(gap, b.high), None, narrow=False)
        a = self.bounds(op.args[0], depth)
        if a is None or b is None or code in (ops.MOD, ops.AND):
            return None
        exact = self.ranges.is_exact(op.result)
        room = 1 << 31 if code in (ops.MUL, ops.SHL) else 1 << 61
        large = [
            (arg, own)
            for arg, own in zip(op.args, (a, b), strict=False)
            if not self._stays(arg, room)
        ]
        if not exact and any(isinstance(arg, Const) for arg, _ in large):
            return None
        result = self._combine(op, a, b)
        if result is None or exact:
            return result
        # With operands this small, the bounds themselves have not wrapped.
        fits = [self.ordered(-room, own.low, own.high, room) for _, own in large]
        fits += (
            self.ordered(type.min, result.low),
            self.ordered(result.high, min(type.max, I64.max)),
        )
        return replace(result, valid=self.every([result.valid, *fits]))

    def _stays(self, value: Value, room: int) -> bool:
        return self.ranges[value].within(-room, room)

    def _combine(self, op: Op, a: Bounds, b: Bounds) -> Bounds | None:
        """The bounds of the unwrapped result."""
        code, last = op.code, op.args[-1]
        if code is ops.CAST:
            return a
        valid, slope, narrow = self.every([a.valid, b.valid]), None, a.narrow and b.narrow
        if code in (ops.ADD, ops.SUB):
            ends = (b.low, b.high) if code is ops.ADD else (b.high, b.low)
            low, high = self.emit(code, a.low, ends[0]), self.emit(code, a.high, ends[1])
            if a.slope is not None and b.slope is not None:
                added = b.slope if code is ops.ADD else -b.slope
                # Terms that move in opposite directions give bounds that are never reached.
                slope = a.slope + added if a.slope * added >= 0 else None
        elif code in (ops.MIN, ops.MAX):
            low, high = self.emit(code, a.low, b.low), self.emit(code, a.high, b.high)
        elif code is ops.MUL:
            corners = [self.emit(code, x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
            low, high = (reduce(partial(self.emit, c), corners) for c in (ops.MIN, ops.MAX))
            if isinstance(last, Const) and a.slope is not None:
                slope = a.slope * last.value
            # Scaling a loop's index spreads it over the array.
            narrow &= all(x.per_lane or x.slope == 0 for x in (a, b))
        elif (
            isinstance(last, Const) and last.value > 0 and (code is ops.FLOORDIV or last.value < 31)
        ):
            low, high = self.emit(code, a.low, b.low), self.emit(code, a.high, b.low)
            if code is ops.SHL and a.slope is not None:
                slope = a.slope << last.value
        else:
            return None
        return Bounds(low, high, valid, slope, a.per_lane or b.per_lane, narrow)

    def enter(self, loop: Op) -> Value:
        """Bound the index of a `for`. The result is false if the loop never runs in the span."""
        start, stop, step = (self.bounds(arg) for arg in loop.args[:3])
        stride = loop.args[2]
        if not (start and stop and step) or any(
            self.ranges[v].high > 1 << 61 for v in loop.args[:2]
        ):
            return TRUE
        valid = self.every([start.valid, stop.valid, step.valid])
        if isinstance(stride, Const) and stride.value < 0:
            low, high = self.plus(stop.low, 1), start.high
        else:
            low, high = start.low, self.plus(stop.high, -1)
            valid = self.every([valid, self.ordered(0, step.low)])
        per_lane = start.per_lane or stop.per_lane
        # A loop that may break early is often given a bound that it never reaches.
        if (start.per_lane and stop.per_lane) or not loop.exits:
            narrow = start.narrow and stop.narrow and start.per_lane == stop.per_lane
            self.known[loop.body.params[0]] = Bounds(low, high, valid, None, per_lane, narrow)
        return self.emit(ops.OR, self.emit(ops.NOT, valid), self.ordered(low, high))


_BOUNDED = {
    *(ops.ADD, ops.SUB, ops.MUL, ops.FLOORDIV, ops.MOD, ops.AND),
    *(ops.SHL, ops.SHR, ops.MIN, ops.MAX, ops.CAST),
}
