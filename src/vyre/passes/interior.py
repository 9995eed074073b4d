"""Specialise a kernel for the interior of its grid, and hoist its checks out of whole spans.

Nearly all invocations are far from any edge: their indices are in range, `i < n` is true, and
`min(i + 1, n - 1)` is `i + 1`. This pass makes a version that assumes so, and a test that says
whether a span of neighbouring invocations may use it. Other spans run the general kernel, so a
wrong guess costs time but changes nothing, faults included.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from vyre.ir import ops
from vyre.ir.nodes import TRUE, Const, Kernel, Op, Region, Value
from vyre.ir.rewriter import Rewriter
from vyre.ir.types import BOOL, I32, I64
from vyre.passes.narrowing import narrow_indices
from vyre.passes.pipeline import CLEAN_UP, optimise
from vyre.passes.spans import Bounds, Spans

_MAX_ASSUMPTIONS = 200
# With a smaller constant divisor, the quotient changes too often along a span.
_MIN_DIVISOR = 128
_FAR = 1 << 61  # The difference of two nearer numbers does not wrap.


class Interior(NamedTuple):
    # Takes the kernel's parameters and a span's first and last id. Yields whether the span
    # qualifies, then the values of the parameters that `kernel` has gained.
    test: Kernel
    kernel: Kernel


class _Specialiser(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self.spans = Spans(kernel)
        self.assumptions: list[Value] = []
        self.extras: dict[Value, Value] = {}
        # False if the current region is not reached in the span; and whether it is sure to be.
        self.reachable: Value = TRUE
        self.certain = True

    def assume(self, *conditions: Value) -> None:
        spans = self.spans
        unreached = spans.emit(ops.NOT, self.reachable)
        self.assumptions.append(spans.emit(ops.OR, unreached, spans.every(conditions)))

    def extra(self, early: Value) -> Value:
        """A new parameter that receives a value computed before the span."""
        param = Value(early.type)
        self.extras[param] = early
        return param

    def rewrite(self, op: Op) -> Sequence[Value]:
        self.spans.follow(op)
        if op.regions:
            return self.nested(op)
        if op.code is ops.EXIT:
            self.certain = False
        if len(self.assumptions) < _MAX_ASSUMPTIONS:
            if op.code in (ops.CHECK_INDEX, ops.CHECK_DIVISOR) and self.hoist_check(op):
                return ()
            if op.code is ops.ASSERT and self.hoist_overflow(op):
                return ()
            if op.code in _DECIDED and not self.spans.fixed(op.result):
                if simpler := self.decide(op):
                    return [simpler]
        return self.copy(op)

    def nested(self, op: Op) -> Sequence[Value]:
        spans, outer = self.spans, (self.reachable, self.certain)
        regions = []
        for k, region in enumerate(op.regions):
            reached: Value = TRUE
            if op.code is ops.FOR:
                reached = spans.enter(op)
            elif op.code is ops.IF and (early := spans.fixed(op.args[0])):
                reached = spans.emit(ops.NOT, early) if k else early
            elif op.code is ops.IF:
                self.certain = False
            self.reachable = spans.every([self.reachable, reached])
            regions.append(self.region(region))
            self.reachable, self.certain = outer
        if op.code is ops.FOR and (length := self.common_length(op)):
            return self.recount(op, regions[0], Const(I32, 0), length, self[op.args[0]])
        if op.code is ops.FOR and self.has_short_bounds(op):
            start, stop = (self.cast(self[bound], I32) for bound in op.args[:2])
            return self.recount(op, regions[0], start, stop, Const(I64, 0))
        return self.copy(op, regions)

    def hoist_check(self, op: Op) -> bool:
        spans = self.spans
        if op.code is ops.CHECK_DIVISOR:
            divisor = spans.fixed(op.args[0])
            if divisor and self.certain:
                self.assume(spans.emit(ops.NE, divisor, Const(divisor.scalar, 0)))
            return bool(divisor and self.certain)
        index, length = spans.bounds(op.args[0]), spans.fixed(op.args[1])
        if not (index and length and self.may_hoist(index)):
            return False
        last = spans.plus(spans.cast(length, I64), -op.attr[1])
        self.assume(index.valid, spans.ordered(0, index.low), spans.ordered(index.high, last))
        return True

    def hoist_overflow(self, op: Op) -> bool:
        if sufficient := None if isinstance(op.attr, str) else self.sufficient(op.args[0]):
            self.assume(sufficient)
        return bool(sufficient)

    def sufficient(self, condition: Value) -> Value | None:
        """An early condition under which this one holds throughout the span."""
        spans = self.spans
        if early := spans.fixed(condition):
            return early
        if op := condition.made_by(ops.OR):
            return self.sufficient(op.args[0])
        if op := condition.made_by(ops.AND):
            first, second = map(self.sufficient, op.args)
            return first and second and spans.every([first, second])
        op = condition.made_by(ops.LT, ops.LE)
        a, b = map(spans.bounds, op.args) if op else (None, None)
        if not (op and a and b and self.may_hoist(a) and self.may_hoist(b)):
            return None
        return spans.every([a.valid, b.valid, spans.emit(op.code, a.high, b.low)])

    def may_hoist(self, bounds: Bounds) -> bool:
        # A branch may be there to keep a loop's index in range, and the test would always fail.
        return self.certain or (bounds.narrow and (bounds.per_lane or bounds.slope == 0))

    def decide(self, op: Op) -> Value | None:
        """What an operation on a moving value and a fixed one comes to in the interior."""
        spans = self.spans
        fixed = [spans.fixed(arg) for arg in op.args]
        if not any(fixed) or (op.code in (ops.FLOORDIV, ops.MOD) and not fixed[1]):
            return None
        a, b = (spans.bounds(arg) for arg in op.args)
        moving, limit = (b, a) if fixed[0] else (a, b)
        if not (a and b and moving and limit and moving.per_lane and moving.narrow):
            return None
        mover, other = op.args[::-1] if fixed[0] else op.args
        if op.code in (ops.FLOORDIV, ops.MOD):
            small = isinstance(other, Const) and other.value < _MIN_DIVISOR
            return self.divide(op, a, b.low) if a.slope in (1, -1) and not small else None
        if op.code in (ops.MIN, ops.MAX):
            # Edges are clamped with max(i, 0) and min(i, n); the other two are ramps.
            if isinstance(other, Const) != (op.code is ops.MAX):
                return None
            order = (limit.high, moving.low) if op.code is ops.MAX else (moving.high, limit.low)
            self.assume(moving.valid, spans.ordered(*order))
            spans.known[op.result] = moving
            return self[mover]
        below, above = spans.emit(ops.LT, a.high, b.low), spans.emit(ops.LT, b.high, a.low)
        if op.code is ops.LT:
            above = spans.ordered(b.high, a.low)
        elif op.code is ops.LE:
            below = spans.ordered(a.high, b.low)
        self.assume(moving.valid, spans.emit(ops.OR, below, above))
        answer = below if op.code in (ops.LT, ops.LE) else Const(BOOL, op.code is ops.NE)
        spans.early[op.result] = answer
        return answer if isinstance(answer, Const) else self.extra(answer)

    def divide(self, op: Op, a: Bounds, divisor: Value) -> Value:
        """Assume that the quotient is the same throughout the span."""
        spans, type = self.spans, op.result.scalar
        quotient = spans.emit(ops.FLOORDIV, a.low, divisor)
        whole = spans.emit(ops.MUL, quotient, divisor)
        low, high = (spans.emit(ops.SUB, end, whole) for end in (a.low, a.high))
        self.assume(a.valid, spans.ordered(1, divisor), spans.emit(ops.LT, high, divisor))
        if op.code is ops.FLOORDIV:
            spans.early[op.result] = spans.cast(quotient, type)
            return self.extra(spans.early[op.result])
        spans.known[op.result] = replace(a, low=low, high=high)
        return self.emit(ops.SUB, self[op.args[0]], self.extra(spans.cast(whole, type)))

    def common_length(self, loop: Op) -> Value | None:
        """The distance from start to stop, if both move with the id, as in range(i, i + n)."""
        spans = self.spans
        start, stop = (spans.bounds(arg) for arg in loop.args[:2])
        if not (start and stop and start.slope and start.slope == stop.slope):
            return None
        if not spans.ranges[loop.args[2]].within(I32.min, I32.max):
            return None
        ends = (spans.ordered(-_FAR, each.low, _FAR) for each in (start, stop))
        length = spans.emit(ops.SUB, stop.low, start.low)
        self.assume(start.valid, stop.valid, *ends, spans.ordered(I32.min, length, I32.max))
        return self.extra(spans.cast(length, I32))

    def has_short_bounds(self, loop: Op) -> bool:
        """Assume that a loop which might need 64 bits, as in range(i * n, i * n + m), does not."""
        spans = self.spans
        if loop.args[0].type is not I64 or not spans.ranges[loop.args[2]].within(I32.min, I32.max):
            return False
        ends = list(filter(None, map(spans.bounds, loop.args[:2])))
        if len(ends) < 2 or not any(end.per_lane for end in ends):
            return False
        for end in ends:
            self.assume(end.valid, spans.ordered(I32.min, end.low, end.high, I32.max))
        return True

    def recount(
        self, op: Op, body: Region, start: Value, stop: Value, shift: Value
    ) -> Sequence[Value]:
        """Run `body` for `shift` plus each number of a range of i32s."""
        counter, shifted = Value(I32), Rewriter()
        with shifted.inside(Region((counter, *body.params[1:]))) as new:
            index = shifted.emit(ops.ADD, shift, shifted.cast(counter, shift.scalar))
            shifted.bind(body.params[:1], [index])
            new.yields = tuple(shifted.splice(body))
        step = self.cast(self[op.args[2]], I32)
        return self.for_(start, stop, step, self.all(op.initial), new)


_DECIDED = (ops.LT, ops.LE, ops.EQ, ops.NE, ops.MIN, ops.MAX, ops.FLOORDIV, ops.MOD)


def specialise_interior(kernel: Kernel) -> Interior:
    """`kernel` is optimised, and has no workgroup."""
    specialiser = _Specialiser(kernel)
    body = specialiser.run(kernel).body
    body.params += tuple(specialiser.extras)
    spans = specialiser.spans
    spans.body.yields = spans.every(specialiser.assumptions), *specialiser.extras.values()
    test, inner = (optimise(replace(kernel, body=b), CLEAN_UP) for b in (spans.body, body))
    return Interior(test, narrow_indices(inner))
