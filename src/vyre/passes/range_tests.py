"""Decide `0 <= k and k < n` with one comparison, since a negative k is a large unsigned number.

It runs last, as the analyses learn more from the two signed tests.
"""

from __future__ import annotations

from collections.abc import Sequence

from vyre.analysis.ranges import Ranges
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Value
from vyre.ir.rewriter import Rewriter
from vyre.passes.dead_code import remove_dead_code


def _upper_test(op: Op) -> Op | None:
    """The `k < n` of an operation that has the form in question."""
    if op.code is not ops.AND:
        return None
    low, high = op.args[0].made_by(ops.LE), op.args[1].made_by(ops.LT)
    if not (low and high and low.args[1] is high.args[0]):
        return None
    type = high.args[0].scalar
    return high if type.is_signed and low.args[0] == Const(type, 0) else None


def merge_range_tests(kernel: Kernel) -> Kernel:
    if not any(map(_upper_test, kernel.body.walk())):
        return kernel
    ranges = Ranges(kernel)

    class Merger(Rewriter):
        def rewrite(self, op: Op) -> Sequence[Value]:
            high = _upper_test(op)
            if high is None or ranges[high.args[1]].low < 0:
                return super().rewrite(op)
            return [self.emit(ops.LT, *(self.cast(self[v], v.scalar.unsigned) for v in high.args))]

    return remove_dead_code(Merger().run(kernel))
