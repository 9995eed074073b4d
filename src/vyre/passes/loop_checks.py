"""Make the checks of an innermost loop once, ahead of it.

An index that moves evenly is in range throughout if it is at both ends. A loop with such checks
gets a copy without them, which runs if the ends pass. Otherwise the loop runs as it was, so a
fault, and what was stored before it, are the same.

Where the lanes' bounds differ a little, as in `range(lane, n, 64)`, the copy runs the iterations
that all of them have, and so needs no mask either. The loop as it was then takes the rest.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

from vyre.analysis.induction import Induction, is_innermost_range
from vyre.analysis.ranges import EXACT, Ranges
from vyre.analysis.uniformity import Uniformity
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Region, Value
from vyre.ir.ops import Effect, OpCode
from vyre.ir.rewriter import Rewriter
from vyre.ir.rules import alike
from vyre.ir.types import BOOL, I32, U32, U64, ScalarType
from vyre.passes.dead_code import remove_dead_code
from vyre.passes.explicit_checks import places_for
from vyre.passes.identities import evaluated, simplified

# The least value among the lanes that run together, however many they are. Only this pass makes
# it, and no result depends on it, so it is not in the table of operations.
LEAST = OpCode("least", Effect.COLLECTIVE, alike(1, "bi"))
# The attribute of a branch whose first arm has the loop that keeps its checks.
RARE = "rare"

# A longer body hides the cost of its checks. The second limit is for all the copies in a kernel.
_MAX_BODY, _MAX_GROWTH = 160, 800
# An index that moves less than this, and is in range at both ends, has not wrapped between them.
_MAX_TRAVEL = 1 << 31


def is_quiet_check(kernel: Kernel, op: Op) -> bool:
    """Whether `op` is a branch that only guards an access, and so is nearly always taken."""
    effects = [[inner.code.effect for inner in arm.ops] for arm in op.regions]
    return kernel.checks == "quiet" and effects in ([[Effect.READ], []], [[Effect.WRITE], []])


def _is_convex(condition: Value, loop: Induction, depth: int = 8) -> bool:
    """Whether it holds throughout the loop if it does at both ends."""
    if loop.is_fixed(condition):
        return True
    if both := condition.made_by(ops.AND):
        return depth > 0 and all(_is_convex(arg, loop, depth - 1) for arg in both.args)
    order = condition.made_by(ops.LT, ops.LE)
    return order is not None and all(map(loop.is_straight, order.args))


class _Versioner(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self.kernel, self.ranges = kernel, Ranges(kernel)
        self.uniformity = Uniformity(kernel, self.ranges)
        self.passed: Sequence[Op] = ()
        self.made: dict[object, Value] = {}
        self.growth = 0

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.passed:
            return self.splice(op.body) if op.regions else ()
        if is_innermost_range(op) and self.growth < _MAX_GROWTH and not self.is_brief(op):
            loop = Induction(op, self.ranges)
            if len(loop.inside) <= _MAX_BODY and not any(map(self.stays, loop.inside)):
                checks = list(self.movable(op.body, loop))
                if any(check.regions or not loop.is_fixed(check.args[0]) for check in checks):
                    self.growth += len(loop.inside)
                    return self.version(op, loop, checks)
        return super().rewrite(op)

    def stays(self, op: Op) -> bool:
        """Checks cost little beside a subgroup's operations, except for a ballot."""
        if op.code in (ops.SUBGROUP_BALLOT, ops.BARRIER):
            return self.kernel.workgroup != ops.SUBGROUP_SIZE
        return op.code.effect in (Effect.COLLECTIVE, Effect.ALLOCATE)

    def is_brief(self, op: Op) -> bool:
        """Whether it takes long steps through ragged rows, and so too few to repay a test."""
        is_ragged = all(self.uniformity.stride(bound) is None for bound in op.args[:2])
        step = op.args[2]
        return is_ragged and isinstance(step, Const) and abs(step.value) > 1

    def movable(self, region: Region, loop: Induction) -> Iterator[Op]:
        for op in region.ops:
            if op.code is ops.CHECK_INDEX:
                index, length = op.args
                is_even = loop.is_straight(index) or loop.slope(index) is not None
                if is_even and loop.is_fixed(length):
                    yield op
            elif op.code is ops.ASSERT or is_quiet_check(self.kernel, op):
                if _is_convex(op.args[0], loop):
                    yield op
            # A branch on the index may be there to keep it in range, and the test would fail.
            elif op.code is ops.IF and not loop.is_early(op.args[0]):
                for arm in op.regions:
                    yield from self.movable(arm, loop)

    def make(self, code: OpCode, *args: Value, type: ScalarType | None = None) -> Value:
        """An operation of a test, folded or shared where it can be, as no pass comes after."""
        type = type or (BOOL if code in (ops.LT, ops.LE) else args[-1].scalar)
        if (key := (code, type, *args)) not in self.made:
            value = evaluated(code, args, type) or simplified(self.make, code, args, type)
            self.made[key] = value or self.append(code, args, [type]).result
        return self.made[key]

    def passes(self, loop: Induction, checks: Sequence[Op], index: Value) -> Iterator[Value]:
        self.bind([loop.index], [index])
        for op in loop.computing(arg for check in checks for arg in check.args):
            if op.code in (ops.ADD, ops.MUL, ops.CAST) and op.result.scalar.is_integer:
                args = sorted(self.all(op.args), key=lambda arg: isinstance(arg, Const))
                self.bind(op.results, [self.make(op.code, *args, type=op.result.scalar)])
            else:
                self.visit(op)
        for check in checks:
            if check.code is not ops.CHECK_INDEX:
                yield self[check.args[0]]
                continue
            # As an unsigned number, a negative index is above every length.
            place, length = self.all(check.args)
            word = U64 if place.scalar.bits == 64 else U32
            if self.ranges[check.args[1]].low < 0:
                length = self.make(ops.MAX, length, Const(I32, 0))
            sides = place, places_for(self, length, check.attr[1])
            yield self.make(ops.LT, *(self.make(ops.CAST, side, type=word) for side in sides))

    def version(self, op: Op, loop: Induction, checks: Sequence[Op]) -> Sequence[Value]:
        start, stop, _ = self.all(op.args[:3])
        type, word, pace = start.scalar, start.scalar.unsigned, abs(loop.step)
        low, high = (start, stop) if loop.step > 0 else (stop, start)
        self.made = {}
        # The distance from the first index to the last, if there is one.
        count = self.make(ops.CAST, self.make(ops.SUB, high, low), type=word)
        reach = self.make(ops.SUB, count, Const(word, 1))
        if pace > 1:
            reach = self.make(ops.SUB, reach, self.make(ops.MOD, reach, Const(word, pace)))
        distance = self.make(ops.CAST, reach, type=type)
        last = (
            self.make(ops.ADD, distance, start)
            if loop.step > 0
            else self.make(ops.SUB, start, distance)
        )
        steepest = max(abs(loop.slope(check.args[0]) or 1) for check in checks)
        tests = [self.make(ops.LT, reach, Const(word, max(_MAX_TRAVEL // steepest - pace, 0)))]
        tests += [*self.passes(loop, checks, start), *self.passes(loop, checks, last)]
        passed = reduce(lambda a, b: self.make(ops.AND, b, a), dict.fromkeys(tests))
        strides = [self.uniformity.stride(bound) for bound in op.args[:2]]
        if None not in strides and any(strides):
            return self.share(op, loop, checks, passed, reach)
        passed = self.make(ops.OR, passed, self.make(ops.LE, high, low))
        doubt = self.emit(ops.NOT, self.emit(LEAST, passed))
        with self.inside(Region()) as checked:
            checked.yields = self.copy(op, [self.region(op.body)])
        with self.inside(Region()) as unchecked, self.passing(checks):
            unchecked.yields = self.copy(op, [self.region(op.body)])
        return self.rarely(doubt, checked, unchecked)

    def share(
        self, op: Op, loop: Induction, checks: Sequence[Op], passed: Value, reach: Value
    ) -> Sequence[Value]:
        """First the iterations that every lane has and that have `passed`, and then the rest."""
        start, stop, step = self.all(op.args[:3])
        zero, pace = Const(I32, 0), Const(I32, abs(loop.step))
        runs = self.emit(ops.LT, *((start, stop) if loop.step > 0 else (stop, start)))
        own = self.emit(ops.ADD, self.cast(reach, I32), pace)
        own = self.emit(ops.SELECT, self.emit(ops.AND, runs, passed), own, zero)
        span = self.emit(ops.MAX, self.emit(LEAST, own), zero)

        def index_at(distance: Value) -> Value:
            distance = self.cast(distance, start.scalar)
            distance = distance if loop.step > 0 else self.emit(ops.NEG, distance)
            return self.append(ops.ADD, [start, distance], [start.type], EXACT).result

        params = Value(I32), *(Value(value.type) for value in op.carried)
        with self.inside(Region(params)) as body, self.passing(checks):
            self.bind(op.body.params, [index_at(params[0]), *params[1:]])
            body.yields = tuple(self.splice(op.body))
        results = self.for_(zero, span, pace, self.all(op.initial), body)
        has_more = self.emit(ops.LE, self.cast(span, reach.scalar), reach)
        has_more = self.emit(ops.AND, runs, has_more)
        with self.inside(Region()) as rest:
            rest.yields = self.for_(index_at(span), stop, step, results, self.region(op.body))
        return self.rarely(has_more, rest, Region(yields=results))

    @contextmanager
    def passing(self, checks: Sequence[Op]) -> Iterator[None]:
        self.passed = checks
        yield
        self.passed = ()

    def rarely(self, condition: Value, then: Region, otherwise: Region) -> Sequence[Value]:
        types = [value.type for value in then.yields]
        return self.append(ops.IF, [condition], types, RARE, [then, otherwise]).results


def check_ahead_of_loops(kernel: Kernel) -> Kernel:
    """`kernel` is optimised. The result is only for code that runs lanes together."""
    loops = (op for op in kernel.body.walk() if is_innermost_range(op))
    if not any(o.code.effect is Effect.CHECK or o.regions for op in loops for o in op.body.ops):
        return kernel
    versioned = _Versioner(kernel).run(kernel)
    return remove_dead_code(versioned) if kernel.checks == "quiet" else versioned
