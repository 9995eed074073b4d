"""Roll runs of f64 arithmetic into loops round one fused multiply-add, in a kernel that has many.

A driver inlines every call, so each operation on f64 costs it hundreds of instructions, and its
time and memory grow faster than their number. Iteration k of a loop selects the operands of
operation k, and keeps its result. That is about twice the work to run, and a fraction of the code.
"""

from __future__ import annotations

from collections.abc import Sequence

from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Region, Value
from vyre.ir.types import F64, I32
from vyre.passes.formulas import Formula, FormulaRewriter

# A kernel with no more operations than this is left as it is.
_BUDGET = 48
# Each iteration pays for the selects of the whole run.
_LONGEST_RUN = 12
# These may stand between the operations of a run. Every iteration computes them.
_CHEAP = ops.NEG, ops.ABS, ops.SELECT


def _is_step(op: Op) -> bool:
    return op.code in (ops.ADD, ops.SUB, ops.MUL, ops.FMA) and op.result.type is F64


class _Roller(FormulaRewriter):
    def splice(self, region: Region) -> list[Value]:
        """A run is pure, so whatever does not use its results may go before it."""
        run: dict[Value, Op] = {}
        for op in region.ops:
            follows = bool(run) and not run.keys().isdisjoint(Region((), [op]).free_values())
            joins = _is_step(op) or (follows and op.code in _CHEAP)
            if joins:
                run[op.result] = op
            if sum(map(_is_step, run.values())) == _LONGEST_RUN or (follows and not joins):
                self._roll(list(run.values()))
                run.clear()
            if not joins:
                self.visit(op)
        self._roll(list(run.values()))
        return self.all(region.yields)

    def _roll(self, run: Sequence[Op]) -> None:
        steps = list(filter(_is_step, run))
        if len(steps) < 2:
            for op in run:
                self.visit(op)
            return

        def resume(results: Sequence[Value]) -> None:
            self.bind([step.result for step in steps], results)
            for op in run:
                if not _is_step(op):
                    self.visit(op)

        with self.inside(Region((Value(I32), *(Value(F64) for _ in steps)))) as body:
            index, *kept = map(self.formula, body.params)
            resume(body.params[1:])
            turns = [index.equals(k) for k in range(len(steps))]
            chosen, *later = map(self._as_fma, steps)
            for turn, operands in zip(turns[1:], later, strict=True):
                chosen = [new.where(turn, old) for new, old in zip(operands, chosen, strict=True)]
            result = chosen[0].apply(ops.FMA, *chosen[1:])
            body.yields = tuple(result.where(*pair).value for pair in zip(turns, kept, strict=True))
        bounds = Const(I32, 0), Const(I32, len(steps)), Const(I32, 1)
        resume(self.for_(*bounds, [Const(F64, 0)] * len(steps), body))

    def _as_fma(self, op: Op) -> Sequence[Formula]:
        a, b, *c = self.operands(op)
        if op.code in (ops.ADD, ops.SUB):
            return b, b.like(1 if op.code is ops.ADD else -1), a
        return a, b, c[0] if c else a.like(-0.0)


def reroll_f64(kernel: Kernel) -> Kernel:
    return _Roller().run(kernel) if sum(map(_is_step, kernel.body.walk())) > _BUDGET else kernel
