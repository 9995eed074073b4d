"""Decide the comparisons whose operands have ranges that do not overlap.

A quiet kernel's checks are such comparisons, and many of them can never fail.
"""

from __future__ import annotations

from collections.abc import Sequence

from vyre.analysis.ranges import Ranges
from vyre.ir import ops
from vyre.ir.nodes import FALSE, TRUE, Kernel, Op, Value
from vyre.ir.rewriter import Rewriter


def decide_orderings(kernel: Kernel) -> Kernel:
    ranges = Ranges(kernel)

    class Decider(Rewriter):
        def rewrite(self, op: Op) -> Sequence[Value]:
            if op.code in (ops.LT, ops.LE) and op.args[0].scalar.is_integer:
                a, b, gap = ranges[op.args[0]], ranges[op.args[1]], op.code is ops.LT
                if a.high + gap <= b.low:
                    return [TRUE]
                if a.low + gap > b.high:
                    return [FALSE]
            return super().rewrite(op)

    return Decider().run(kernel)
