"""Compute 64-bit integers and f64 as pairs of 32-bit words."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Value
from vyre.ir.ops import OpCode
from vyre.ir.types import BOOL, F32, F64, I32, I64, U32, U64, ScalarType
from vyre.passes import pairs, soft_floats
from vyre.passes.formulas import Formula
from vyre.passes.pairs import Pair
from vyre.passes.retyping import Retyper
from vyre.passes.wide_loops import uncount_wide_loops


def _less(a: Pair, b: Pair, is_signed: bool) -> Formula:
    if is_signed:
        a, b = (Pair(side.low, side.high ^ 1 << 31) for side in (a, b))
    return a < b


def _magnitude(a: Pair) -> Pair:
    return (-a).where(a.is_negative(), a)


def _shift(code: OpCode, a: Pair, b: Pair, is_signed: bool) -> Pair:
    if code is ops.ROTL:
        return a << (b.low & 63) | a >> 64 - (b.low & 63)
    count = b.low.apply(ops.MIN, 64).where(b.high.equals(0), 64)
    if code is ops.SHL:
        return a << count
    if not is_signed:
        return a >> count
    sign = (a.high.to(I32) >> 31).to(U32)
    return (a.bitwise(ops.XOR, Pair(sign, sign)) >> count).bitwise(ops.XOR, Pair(sign, sign))


def _count_bits(code: OpCode, a: Pair) -> Pair:
    first, second = (a.high, a.low) if code is ops.CLZ else (a.low, a.high)
    more = second.apply(code)
    if code is not ops.POPCOUNT:
        more = more.where(first.equals(0), 0)
    return Pair.of(first.apply(code) + more)


class _Splitter(Retyper):
    def __init__(self, has_u64: bool) -> None:
        super().__init__()
        self.replaced = dict.fromkeys((I64, U64, F64), (U32, U32))
        self._has_u64 = has_u64

    def split(self, constant: Const) -> Sequence[Value]:
        bits = int(constant.scalar.dtype.type(constant.value).view(np.uint64))
        return Const(U32, bits), Const(U32, bits >> 32)

    def pair(self, old: Value) -> Pair:
        return Pair(*map(self.formula, self.parts(old)))

    def lower(self, op: Op) -> Sequence[Value]:
        result = self._compute(op)
        if isinstance(result, Formula):
            return [result.value]
        if op.result.scalar.is_integer and self.ranges[op.result].within(0, U32.max):
            result = Pair.of(result.low)
        return result.values

    def _compute(self, op: Op) -> Pair | Formula:
        source, type = op.args[0], op.result.scalar
        if op.code is ops.SELECT:
            return self.pair(op.args[1]).where(self.formula(self[source]), self.pair(op.args[2]))
        if op.code is ops.BITCAST or (op.code is ops.CAST and source.type is type):
            return self.pair(source)
        if op.code is ops.CAST:
            return self._convert(source, type)
        if type is F64:
            return Pair(*soft_floats.ARITHMETIC[op.code](*(self.pair(a).words for a in op.args)))
        return self._integer(op.code, self.pair(source), self.pair(op.args[-1]), source.scalar)

    def _convert(self, source: Value, type: ScalarType) -> Pair | Formula:
        if source.type is F64:
            assert type is F32, "comparing and rounding have been lowered already"
            return soft_floats.f32_from_f64(self.pair(source).words)[0].bitcast(F32)
        if source.type is F32:
            return Pair(*soft_floats.f64_from_f32([self.formula(self[source]).bits()]))
        if type is F64:
            return self._to_f64(source)
        a = self._extended(source)
        return a if type.bits == 64 else ~a.is_zero() if type is BOOL else a.low.to(type)

    def _to_f64(self, source: Value) -> Pair:
        a = self._extended(source)
        sign, size = (a.high, _magnitude(a)) if self.ranges[source].low < 0 else (a.zero.high, a)
        return Pair(*soft_floats.f64_from_integer([sign], size.words))

    def _extended(self, source: Value) -> Pair:
        if source.scalar.bits == 64:
            return self.pair(source)
        short = self.formula(self[source])
        high = short.to(I32) >> 31 if short.type.is_signed else self.constant(U32, 0)
        return Pair(short.to(U32), high.to(U32))

    def _integer(self, code: OpCode, a: Pair, b: Pair, type: ScalarType) -> Pair | Formula:
        is_signed = type.is_signed
        match code:
            case ops.ADD:
                return a + b
            case ops.SUB:
                return a - b
            case ops.MUL:
                return a * b
            case ops.MULHI if is_signed:
                excess = b.where(a.is_negative(), a.zero) + a.where(b.is_negative(), a.zero)
                return pairs.full_product(a, b)[1] - excess
            case ops.MULHI:
                return pairs.full_product(a, b)[1]
            case ops.FLOORDIV | ops.MOD:
                results = self._divide_signed(a, b) if is_signed else self._divide(a, b)
                return a.zero.where(b.is_zero(), results[code is ops.MOD])
            case ops.NEG:
                return -a
            case ops.ABS:
                return _magnitude(a) if is_signed else a
            case ops.NOT:
                return ~a
            case ops.AND | ops.OR | ops.XOR:
                return a.bitwise(code, b)
            case ops.SHL | ops.SHR | ops.ROTL:
                return _shift(code, a, b, is_signed)
            case ops.POPCOUNT | ops.CLZ | ops.CTZ:
                return _count_bits(code, a)
            case ops.EQ:
                return a.bitwise(ops.XOR, b).is_zero()
            case ops.NE:
                return ~a.bitwise(ops.XOR, b).is_zero()
            case ops.LT:
                return _less(a, b, is_signed)
            case ops.LE:
                return ~_less(b, a, is_signed)
            case ops.MIN:
                return a.where(_less(a, b, is_signed), b)
            case ops.MAX:
                return b.where(_less(a, b, is_signed), a)
        raise AssertionError(f"no integer form of {code}")

    def _divide(self, a: Pair, b: Pair) -> tuple[Pair, Pair]:
        if not self._has_u64:
            words = pairs.u64_divmod(a.words, b.words)
            return Pair(*words[:2]), Pair(*words[2:])
        quotient = Pair.of(a.joined().apply(ops.FLOORDIV, b.joined()))
        return quotient, a - quotient * b

    def _divide_signed(self, a: Pair, b: Pair) -> tuple[Pair, Pair]:
        size = _magnitude(b)
        quotient, rest = self._divide(_magnitude(a), size)
        is_opposed = a.is_negative() ^ b.is_negative()
        floors = is_opposed & ~rest.is_zero()
        quotient = (~quotient).where(floors, (-quotient).where(is_opposed, quotient))
        rest = (size - rest).where(floors, rest)
        return quotient, (-rest).where(b.is_negative(), rest)


def split_wide_integers(kernel: Kernel, has_u64: bool = False) -> Kernel:
    """Only arithmetic and control flow may use them, after passes/float_bits.py.

    Long formulas become calls. A u64 remains only to divide, if the device `has_u64`.
    """
    return _Splitter(has_u64).run(uncount_wide_loops(kernel))
