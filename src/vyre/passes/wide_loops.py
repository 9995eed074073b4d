"""Turn each `for` with a 64-bit index into a `loop`, whose counting is then plain arithmetic."""

from __future__ import annotations

from collections.abc import Sequence

from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op, Region, Value
from vyre.ir.types import BOOL
from vyre.passes.formulas import Formula, FormulaRewriter


def _is_wide(op: Op) -> bool:
    return op.code is ops.FOR and op.args[0].scalar.bits == 64


class _Uncounter(FormulaRewriter):
    def __init__(self) -> None:
        super().__init__()
        # For each exit of such a loop, the index and the flag that the loop now carries too.
        self._extras: dict[Op, Sequence[Value]] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self._extras:
            condition, *results = self.all(op.args)
            return self.append(ops.EXIT, [condition, *self._extras[op], *results]).results
        if not _is_wide(op):
            return super().rewrite(op)
        start, stop, step = self.operands(op)[:3]

        def precedes(a: Formula, b: Formula) -> Formula:
            return (a < b) & (step > 0) | (b < a) & (step < 0)

        goes_on, index, *carried = params = Value(BOOL), *(Value(p.type) for p in op.body.params)
        self.bind(op.body.params, params[1:])
        self._extras |= dict.fromkeys(op.exits, (goes_on, index))
        with self.inside(Region(params)) as body:
            self.append(ops.EXIT, [self.emit(ops.NOT, goes_on), goes_on, index, *carried])
            yields = self.splice(op.body)
            following = self.formula(index) + step
            is_inside = precedes(self.formula(index), following) & precedes(following, stop)
            body.yields = is_inside.value, following.value, *yields
        return self.loop([precedes(start, stop).value, start.value, *self.all(op.initial)], body)[
            2:
        ]


def uncount_wide_loops(kernel: Kernel) -> Kernel:
    return _Uncounter().run(kernel) if any(map(_is_wide, kernel.body.walk())) else kernel
