"""The least and greatest number that each integer value can be."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from vyre.ir import ops
from vyre.ir.limits import MAX_ELEMENTS
from vyre.ir.nodes import Const, Kernel, Op, Region, Undefined, Value

# A pass may give this attribute to a sum that it knows not to wrap. The verifier refuses it.
EXACT = "exact"


class Interval(NamedTuple):
    low: int
    high: int

    def within(self, low: int, high: int) -> bool:
        return low <= self.low and self.high <= high


def hull(numbers: Iterable[int]) -> Interval:
    numbers = list(numbers)
    return Interval(min(numbers), max(numbers))


class Ranges:
    """`ranges[value]` holds wherever the value is defined, whichever path led there."""

    def __init__(self, kernel: Kernel, params: Mapping[Value, Interval] | None = None) -> None:
        self._workgroup = kernel.workgroup or 1
        self._known: dict[Value, Interval] = dict(params or {})
        self._region(kernel.body)

    def __getitem__(self, value: Value) -> Interval:
        if isinstance(value, Const) and not value.scalar.is_float:
            return Interval(int(value.value), int(value.value))
        return self._known.get(value) or Interval(value.scalar.min, value.scalar.max)

    def is_exact(self, value: Value) -> bool:
        """Whether the operation that makes `value` is known not to wrap."""
        return value in self._known

    def most_trips(self, loop: Op) -> int:
        """A bound on a loop's iterations. A pass may give one as the loop's attribute."""
        if loop.code is ops.LOOP or loop.attr is not None:
            return 1 << 64 if loop.attr is None else int(loop.attr)
        start, stop, step = (self[bound] for bound in loop.args[:3])
        rising = -((start.low - stop.high) // max(step.low, 1)) if step.high > 0 else 0
        falling = -((stop.low - start.high) // max(-step.high, 1)) if step.low < 0 else 0
        return max(rising, falling, 0)

    def _region(self, region: Region) -> None:
        for op in region.ops:
            if op.code is ops.FOR:
                self._note(op.body.params[0], self._index(op))
            for inner in op.regions:
                self._region(inner)
            if op.code is ops.IF:
                for k, result in enumerate(op.results):
                    self._note(result, self._either(result, [r.yields[k] for r in op.regions]))
            elif op.code.effect is ops.Effect.PURE and op.result.scalar.is_integer:
                self._note(op.result, self._interval(op))

    def _index(self, loop: Op) -> Interval:
        start, stop, step = (self[bound] for bound in loop.args[:3])
        rising = (start.low, max(start.low, stop.high - 1)) if step.high >= 0 else ()
        falling = (start.high, min(start.high, stop.low + 1)) if step.low < 0 else ()
        return hull((*rising, *falling))

    def _note(self, value: Value, interval: Interval | None) -> None:
        if interval and interval.within(value.scalar.min, value.scalar.max):
            self._known[value] = interval

    def _either(self, result: Value, sources: Iterable[Value]) -> Interval | None:
        sources = list(sources)
        if not result.scalar.is_integer or any(isinstance(s, Undefined) for s in sources):
            return None
        return hull(bound for source in sources for bound in self[source])

    def _interval(self, op: Op) -> Interval | None:
        """The range of the unwrapped result."""
        code, bits = op.code, op.result.scalar.bits
        if code in (ops.GLOBAL_ID, ops.GROUP_ID):
            return Interval(0, MAX_ELEMENTS - 1)
        if code is ops.LOCAL_ID:
            return Interval(0, self._workgroup - 1)
        if code is ops.DIM:
            return Interval(0, MAX_ELEMENTS)
        if code in (ops.POPCOUNT, ops.CLZ, ops.CTZ):
            return Interval(0, bits)
        if code is ops.SELECT:
            return self._either(op.result, op.args[1:])
        if op.args[0].scalar.is_float:
            return None
        a, b = self[op.args[0]], self[op.args[-1]]
        match code:
            case ops.CAST | ops.BITCAST:
                return a
            case ops.ADD if op.attr == EXACT:
                type = op.result.scalar
                return hull(min(max(x + y, type.min), type.max) for x in a for y in b)
            case ops.ADD:
                return Interval(a.low + b.low, a.high + b.high)
            case ops.SUB:
                return Interval(a.low - b.high, a.high - b.low)
            case ops.NOT:
                return Interval(~a.high, ~a.low)
            case ops.NEG:
                return Interval(-a.high, -a.low)
            case ops.ABS:
                return Interval(max(a.low, -a.high, 0), max(-a.low, a.high))
            case ops.MUL:
                return hull(x * y for x in a for y in b)
            case ops.MIN:
                return Interval(min(a.low, b.low), min(a.high, b.high))
            case ops.MAX:
                return Interval(max(a.low, b.low), max(a.high, b.high))
            case ops.FLOORDIV if b.low > 0:
                return hull(x // y for x in a for y in b)
            case ops.FLOORDIV if b.low == 0:
                return hull((*a, 0))
            case ops.FLOORDIV:
                return hull((*a, -a.low, -a.high))
            case ops.MOD if b.low >= 0:
                below = max(b.high - 1, 0)
                return Interval(0, min(a.high, below) if a.low >= 0 else below)
            case ops.MOD:
                return Interval(b.low + 1, max(b.high - 1, 0))
            case ops.AND if a.low >= 0 or b.low >= 0:
                return Interval(0, min(x.high for x in (a, b) if x.low >= 0))
            case ops.OR | ops.XOR if a.low >= 0 and b.low >= 0:
                return Interval(0, (1 << max(a.high, b.high).bit_length()) - 1)
            case ops.AND | ops.OR | ops.XOR:
                size = 1 << max(max(end, ~end) for end in (*a, *b)).bit_length()
                return Interval(-size, size - 1)
            case ops.SHL if b.within(0, bits - 1):
                return hull(x << y for x in a for y in b)
            case ops.SHR:
                counts = b if b.within(0, bits) else (0, bits)
                return hull(x >> y for x in a for y in counts)
        return None
