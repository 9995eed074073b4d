"""Subgroup operations, from shuffles of 32-bit words or, failing those, from shared memory.

The whole workgroup reaches each of them, so they may contain barriers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Region, Value
from vyre.ir.ops import SUBGROUP_SIZE, OpCode
from vyre.ir.types import I32, U32, ArrayType
from vyre.passes.formulas import Formula, FormulaRewriter
from vyre.passes.pairs import Pair

_OPERATIONS = *ops.SUBGROUP_REDUCTIONS, ops.SUBGROUP_BALLOT, ops.SUBGROUP_SHUFFLE


class _Lowerer(FormulaRewriter):
    """With no `table`, the device has a shuffle of words and a ballot."""

    def __init__(self, table: Op | None) -> None:
        super().__init__()
        self._table = table

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code not in _OPERATIONS or (op.code is ops.SUBGROUP_BALLOT and not self._table):
            return super().rewrite(op)
        value, *source = self.operands(op)
        lane = self._place() & SUBGROUP_SIZE - 1
        if op.code is ops.SUBGROUP_SHUFFLE:
            return [self._shuffle(value, source[0] & SUBGROUP_SIZE - 1).value]
        if op.code is ops.SUBGROUP_BALLOT:
            return self._reduce(ops.OR, value.to(U32) << lane, lane)
        return self._reduce(ops.SUBGROUP_REDUCTIONS[op.code], value, lane)

    def _place(self) -> Formula:
        return self.formula(self.emit(ops.LOCAL_ID)).to(U32)

    def _reduce(self, combine: OpCode, value: Formula, lane: Formula) -> Sequence[Value]:
        """The operations commute, so every lane gets the bits that halving gives lane 0."""
        with self.inside(Region((Value(I32), Value(value.type)))) as body:
            step, partial = map(self.formula, body.params)
            other = self._shuffle(partial, lane ^ SUBGROUP_SIZE // 2 >> step.to(U32))
            body.yields = (partial.apply(combine, other).value,)
        steps = Const(I32, SUBGROUP_SIZE.bit_length() - 1)
        return self.for_(Const(I32, 0), steps, Const(I32, 1), [value.value], body)

    def _shuffle(self, value: Formula, source: Formula) -> Formula:
        move: Callable[[Formula, Formula], Formula] = self._exchange if self._table else _native
        if value.type.bits < 64:
            return move(value.bits().to(U32), source).from_bits(value.type)
        words = Pair.of(value.bits())
        return (
            Pair(move(words.low, source), move(words.high, source)).joined().from_bits(value.type)
        )

    def _exchange(self, word: Formula, source: Formula) -> Formula:
        assert self._table
        table, place = self[self._table.result], self._place()
        self.do(ops.STORE, table, place.value, word.value)
        self.do(ops.BARRIER)
        found = self.emit(ops.LOAD, table, (place & -SUBGROUP_SIZE | source).value)
        self.do(ops.BARRIER)
        return self.formula(found)


def _native(word: Formula, source: Formula) -> Formula:
    return word.apply(ops.SUBGROUP_SHUFFLE, source)


def lower_subgroups(kernel: Kernel, has_shuffle: bool) -> Kernel:
    """Without a shuffle, this takes a word of shared memory for each invocation."""
    if not kernel.uses(*_OPERATIONS):
        return kernel
    if has_shuffle:
        return _Lowerer(None).run(kernel)
    table = Op(ops.SHARED, (), [ArrayType(U32, (kernel.workgroup,), "shared")])
    body = Region(kernel.params, [table, *kernel.body.ops])
    return _Lowerer(table).run(replace(kernel, body=body))
