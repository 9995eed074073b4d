"""For a GPU, replace the operations that stand for a CPU's instructions.

A prefetch is dropped, since other warps run while one waits for memory.
"""

from __future__ import annotations

from collections.abc import Sequence

from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op, Value
from vyre.ir.types import U8, U32
from vyre.passes.formulas import Formula, FormulaRewriter


class _Expander(FormulaRewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code is ops.PREFETCH:
            return ()
        if op.code is ops.TABLE_SHUFFLE:
            return [_table_byte(*self.operands(op)).value]
        if op.code is ops.SUBGROUP_COMPRESS:
            return [self._compress(*self.operands(op)).value]
        return super().rewrite(op)

    def _compress(self, value: Formula, is_kept: Formula) -> Formula:
        """A binary search finds the last lane below which few enough are kept."""
        kept = is_kept.apply(ops.SUBGROUP_BALLOT, type=U32)
        lane = self.formula(self.emit(ops.LOCAL_ID)).to(U32) & ops.SUBGROUP_SIZE - 1
        source = self.constant(U32, 0)
        for step in (16, 8, 4, 2, 1):
            below = (kept & (1 << source + step) - 1).apply(ops.POPCOUNT)
            source = (source + step).where(below <= lane, source)
        return value.apply(ops.SUBGROUP_SHUFFLE, source).where(lane < kept.apply(ops.POPCOUNT), 0)


def _table_byte(low: Formula, high: Formula, index: Formula) -> Formula:
    place = index.to(U32)
    half = low.where((place & 8).equals(0), high)
    word = half.to(U32).where((place & 4).equals(0), (half >> 32).to(U32))
    return (word >> (place & 3) * 8).to(U8)


def expand_vector_operations(kernel: Kernel) -> Kernel:
    is_needed = kernel.uses(ops.PREFETCH, ops.TABLE_SHUFFLE, ops.SUBGROUP_COMPRESS)
    return _Expander().run(kernel) if is_needed else kernel
