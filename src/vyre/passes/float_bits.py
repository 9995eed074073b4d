"""Compare, round and convert floats with integer operations on their bits.

A shader compiler may assume that there is no NaN, drop the sign of a zero, or take a subnormal
number for zero. It can do none of that to an integer. What is left of the floats is arithmetic,
casts from small integers to f32, and the casts that passes/soft_floats.py has.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from vyre.analysis.ranges import Ranges
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op, Value
from vyre.ir.ops import OpCode
from vyre.ir.types import BOOL, F32, F64, I32, I64, U32, U64, ScalarType
from vyre.passes.formulas import Formula, FormulaRewriter

_COMPARISONS = ops.EQ, ops.NE, ops.LT, ops.LE
_ROUNDINGS = ops.FLOOR, ops.CEIL, ops.TRUNC, ops.ROUND


def _bits(type: ScalarType, number: float) -> int:
    return int(type.dtype.type(number).view(type.unsigned.dtype))


class _Float:
    """The fields of a float, as unsigned integers of its size."""

    def __init__(self, number: Formula) -> None:
        self.type = type = number.type
        self.fraction = int(np.finfo(type.dtype).nmant)
        self.bias = _bits(type, 1) >> self.fraction
        self.sign_bit = 1 << type.bits - 1
        self.bits = number.bits()
        self.sign = self.bits & self.sign_bit
        self.size = self.bits & self.sign_bit - 1

    def is_below(self, number: float) -> Formula:
        return self.size < _bits(self.type, number)

    def is_nan(self) -> Formula:
        return self.size > _bits(self.type, np.inf)

    def is_negative(self) -> Formula:
        return self.sign.differs(0)

    def key(self, splits_zero: bool = False) -> Formula:
        """An integer that is ordered as the number is."""
        size = self.size.to(I32 if self.type is F32 else I64)
        return (~size if splits_zero else -size).where(self.is_negative(), size)


def _compare(code: OpCode, a: _Float, b: _Float) -> Formula:
    holds = a.key().apply(ops.EQ if code is ops.NE else code, b.key(), type=BOOL)
    holds &= ~(a.is_nan() | b.is_nan())
    return ~holds if code is ops.NE else holds


def _choose(code: OpCode, a: _Float, b: _Float) -> Formula:
    left, right = (a, b) if code is ops.MIN else (b, a)
    wins = left.key(splits_zero=True) < right.key(splits_zero=True)
    return a.bits.where(a.is_nan() | wins & ~b.is_nan(), b.bits)


def _round(code: OpCode, a: _Float) -> Formula:
    """Add to the bits what should carry into the whole part, then clear the fraction."""
    places = (a.size >> a.fraction) - a.bias
    fraction = (1 << a.fraction) - 1 >> places
    if code is ops.ROUND:
        is_odd = (a.size & fraction + 1).differs(0) & fraction.differs(0)
        carry, to_one = (fraction >> 1) + is_odd.to(a.size.type), a.size > _bits(a.type, 0.5)
    else:
        away = a.sign.equals({ops.FLOOR: a.sign_bit, ops.CEIL: 0, ops.TRUNC: 1}[code])
        carry, to_one = fraction.where(away, 0), away & a.size.differs(0)
    small = a.size.like(_bits(a.type, 1)).where(to_one, 0)
    return a.sign | small.where(a.is_below(1), a.size + carry & ~fraction)


def _to_integer(a: _Float, type: ScalarType) -> Formula:
    word = U64 if 64 in (type.bits, a.type.bits) else U32
    digits = (a.size & (1 << a.fraction) - 1 | 1 << a.fraction).to(word)
    power = (a.size >> a.fraction).to(word) - (a.bias + a.fraction)
    size = digits << power | digits >> -power  # A negative count shifts everything out.
    fits = a.is_below(type.max + 1)
    below = (-size).where(fits, type.min) if type.is_signed else size.like(0)
    return below.where(a.is_negative(), size.where(fits, type.max)).unless(a.is_nan(), 0).to(type)


def _to_f32(a: Formula) -> Formula:
    """Each term is exact, so there is one rounding, which a device's own cast may not keep to."""
    if a.type.bits == 64:
        return _wide_to_f32(a)
    high = (a >> 16).to(F32)
    low = (a & 0xFFFF).to(U32).to(F32)
    return high.apply(ops.MUL, 2.0**16, fast=True).apply(ops.ADD, low, fast=True)


def _wide_to_f32(a: Formula) -> Formula:
    size = a.apply(ops.ABS).to(U64)
    dropped = 32 - (size >> 32).to(U32).apply(ops.CLZ)
    kept = size >> dropped.to(U64)
    sticky = (kept << dropped.to(U64)).differs(size).to(U32)
    bits = _to_f32(kept.to(U32) | sticky).bits() + (dropped << 23)
    return (bits | (a < 0).to(U32) << 31).bitcast(F32)


class _Lowerer(FormulaRewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self._ranges = Ranges(kernel)

    def rewrite(self, op: Op) -> Sequence[Value]:
        lowered = self._lower(op) if op.code.meaning else None
        return super().rewrite(op) if lowered is None else [lowered.value]

    def _lower(self, op: Op) -> Formula | None:
        code, type, operands = op.code, op.result.scalar, self.operands(op)
        if code is ops.CAST:
            return self._convert(op, operands[0], type)
        if not operands[0].type.is_float:
            return None
        if code in _COMPARISONS:
            return _compare(code, *map(_Float, operands))
        if code in (ops.MIN, ops.MAX):
            return _choose(code, *map(_Float, operands)).bitcast(type)
        if code in _ROUNDINGS:
            return _round(code, _Float(operands[0])).bitcast(type)
        if code in (ops.NEG, ops.ABS) and (op.attr != "fast" or type is F64):
            a = _Float(operands[0])
            return (a.size if code is ops.ABS else a.bits ^ a.sign_bit).bitcast(type)
        return None

    def _convert(self, op: Op, a: Formula, type: ScalarType) -> Formula | None:
        if a.type.is_float and type.is_float:
            return None
        if a.type.is_float:
            return _Float(a).size.differs(0) if type is BOOL else _to_integer(_Float(a), type)
        if type is not F32:
            return None
        return (
            a.to(I32).to(F32) if self._ranges[op.args[0]].within(F32.min, F32.max) else _to_f32(a)
        )


def lower_floats_to_bits(kernel: Kernel) -> Kernel:
    return _Lowerer(kernel).run(kernel)
