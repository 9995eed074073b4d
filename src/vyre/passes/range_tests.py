"""Decide `0 <= k and k < n` with one comparison, since a negative k is a large unsigned number.

It runs last, as the analyses learn more from the two signed tests.
"""

from __future__ import annotations

from collections.abc import Sequence

from vyre.analysis.ranges import Ranges
from vyre.ir import ops
from vyre.ir.nodes import TRUE, Const, Kernel, Op, Value
from vyre.ir.rewriter import Rewriter
from vyre.passes.dead_code import remove_dead_code


def _parts(op: Op) -> tuple[Value, Op] | None:
    """Of `others and 0 <= k and k < n`, the others and the last test."""
    if op.code is not ops.AND:
        return None
    first = op.args[0].made_by(ops.AND)
    others, lower = first.args if first else (TRUE, op.args[0])
    low, high = lower.made_by(ops.LE), op.args[1].made_by(ops.LT)
    if not (low and high and low.args[1] is high.args[0]):
        return None
    type = high.args[0].scalar
    return (others, high) if type.is_signed and low.args[0] == Const(type, 0) else None


def merge_range_tests(kernel: Kernel) -> Kernel:
    if not any(map(_parts, kernel.body.walk())):
        return kernel
    ranges = Ranges(kernel)

    class Merger(Rewriter):
        def rewrite(self, op: Op) -> Sequence[Value]:
            parts = _parts(op)
            if parts is None or ranges[parts[1].args[1]].low < 0:
                return super().rewrite(op)
            others, high = parts
            test = self.emit(ops.LT, *(self.cast(self[v], v.scalar.unsigned) for v in high.args))
            return [test if others is TRUE else self.emit(ops.AND, self[others], test)]

    return remove_dead_code(Merger().run(kernel))
