"""Arithmetic in Python's notation, for passes that replace one operation by many."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from vyre.ir import ops
from vyre.ir.builder import Builder
from vyre.ir.nodes import Const, Op, Value
from vyre.ir.ops import OpCode
from vyre.ir.rewriter import Rewriter
from vyre.ir.types import BOOL, ScalarType

Operand: TypeAlias = "Formula | float"


class Formula:
    """A value whose operators append IR, with the IR's meaning. A number takes the value's type."""

    __slots__ = ("builder", "value")

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder = builder
        self.value = value

    @property
    def type(self) -> ScalarType:
        return self.value.scalar

    def like(self, other: Operand) -> Formula:
        if isinstance(other, Formula):
            return other
        return Formula(self.builder, Const(self.type, other))

    def apply(
        self, code: OpCode, *others: Operand, type: ScalarType | None = None, fast: bool = False
    ) -> Formula:
        args = [self.value, *(self.like(other).value for other in others)]
        op = self.builder.append(code, args, [type or self.type], "fast" if fast else None)
        return Formula(self.builder, op.result)

    def to(self, type: ScalarType) -> Formula:
        return self if type is self.type else self.apply(ops.CAST, type=type)

    def bitcast(self, type: ScalarType) -> Formula:
        return self if type is self.type else self.apply(ops.BITCAST, type=type)

    def bits(self) -> Formula:
        """What memory holds for it, as an unsigned integer."""
        return (self.bitcast if self.type.is_float else self.to)(self.type.unsigned)

    def from_bits(self, type: ScalarType) -> Formula:
        """Undo `bits`. Bits above the type's size are ignored."""
        own = self.to(type.unsigned)
        return own.bitcast(type) if type.is_float else own.to(type)

    def where(self, condition: Formula, otherwise: Operand) -> Formula:
        """This value if `condition` holds."""
        return condition.apply(ops.SELECT, self, self.like(otherwise), type=self.type)

    def unless(self, condition: Formula, instead: Operand) -> Formula:
        return self.like(instead).where(condition, self)

    def equals(self, other: Operand) -> Formula:
        return self.apply(ops.EQ, other, type=BOOL)

    def differs(self, other: Operand) -> Formula:
        return self.apply(ops.NE, other, type=BOOL)

    def __lt__(self, other: Operand) -> Formula:
        return self.apply(ops.LT, other, type=BOOL)

    def __le__(self, other: Operand) -> Formula:
        return self.apply(ops.LE, other, type=BOOL)

    def __gt__(self, other: Operand) -> Formula:
        return self.like(other) < self

    def __ge__(self, other: Operand) -> Formula:
        return self.like(other) <= self

    def __add__(self, other: Operand) -> Formula:
        return self.apply(ops.ADD, other)

    def __sub__(self, other: Operand) -> Formula:
        return self.apply(ops.SUB, other)

    def __rsub__(self, other: float) -> Formula:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Formula:
        return self.apply(ops.MUL, other)

    def __and__(self, other: Operand) -> Formula:
        return self.apply(ops.AND, other)

    def __or__(self, other: Operand) -> Formula:
        return self.apply(ops.OR, other)

    def __xor__(self, other: Operand) -> Formula:
        return self.apply(ops.XOR, other)

    def __lshift__(self, other: Operand) -> Formula:
        return self.apply(ops.SHL, other)

    def __rlshift__(self, other: int) -> Formula:
        return self.like(other) << self

    def __rshift__(self, other: Operand) -> Formula:
        return self.apply(ops.SHR, other)

    def __rrshift__(self, other: int) -> Formula:
        return self.like(other) >> self

    def __neg__(self) -> Formula:
        return self.apply(ops.NEG)

    def __invert__(self) -> Formula:
        return self.apply(ops.NOT)

    def __bool__(self) -> bool:
        raise TypeError("a formula's value is not known until the kernel runs")


class FormulaRewriter(Rewriter):
    def formula(self, new: Value) -> Formula:
        return Formula(self, new)

    def constant(self, type: ScalarType, number: float) -> Formula:
        return Formula(self, Const(type, number))

    def operands(self, op: Op) -> Sequence[Formula]:
        return [Formula(self, self[arg]) for arg in op.args]
