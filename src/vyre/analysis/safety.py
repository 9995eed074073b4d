"""Whether a launch of known sizes can fault, by interval arithmetic on its explicit checks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from vyre.analysis.intervals import Intervals
from vyre.analysis.ranges import Interval
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op, Value

_MAX_DEPTH = 4


class _Launch(Intervals):
    """Intervals that know the grid, the sizes and some of the scalars."""

    def __init__(self, kernel: Kernel, grid: Sequence[int], given: Mapping[Value, object]) -> None:
        self._grid = grid
        self._given = given
        super().__init__(kernel)

    def __getitem__(self, value: Value) -> Interval:
        known = self._given.get(value)
        return Interval(known, known) if isinstance(known, int) else super().__getitem__(value)

    def _interval(self, op: Op) -> Interval | None:
        if op.code is ops.GLOBAL_ID:
            return Interval(0, self._grid[op.attr] - 1)
        if op.code is ops.DIM and isinstance(shape := self._given.get(op.args[0]), tuple):
            return Interval(shape[op.attr], shape[op.attr])
        return super()._interval(op)

    def passes(self, check: Op) -> bool:
        first, last = self.operands[check][0], self.operands[check][-1]
        if check.code is ops.CHECK_INDEX and first and last:
            return first.within(0, last.low - check.attr[1])
        if check.code is ops.CHECK_DIVISOR and first:
            return first.low > 0 or first.high < 0
        return check.code is ops.ASSERT and self._holds(check.args[0])

    def _holds(self, condition: Value, depth: int = _MAX_DEPTH) -> bool:
        if depth and (op := condition.made_by(ops.AND, ops.OR)):
            parts = (self._holds(arg, depth - 1) for arg in op.args)
            return all(parts) if op.code is ops.AND else any(parts)
        if op := condition.made_by(ops.LT, ops.LE):
            a, b = self.operands[op]
            return bool(a and b and a.high + (op.code is ops.LT) <= b.low)
        return False


def cannot_fault(kernel: Kernel, grid: Sequence[int], args: Sequence[object]) -> bool:
    """`args` has each array's shape, and each integer's value if it is known."""
    launch = _Launch(kernel, grid, dict(zip(kernel.params, args, strict=True)))
    return all(launch.passes(op) for op in kernel.body.walk() if op.code.effect is ops.Effect.CHECK)
