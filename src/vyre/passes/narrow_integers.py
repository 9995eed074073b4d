"""Compute 8-bit and 16-bit integers in 32 bits, where each keeps its value and its signedness."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Value
from vyre.ir.types import I8, I16, I32, U8, U16, U32, ScalarType, Type
from vyre.passes.formulas import Formula
from vyre.passes.retyping import Retyper

_WORDS: Mapping[Type, Sequence[ScalarType]] = {I8: [I32], I16: [I32], U8: [U32], U16: [U32]}
_MAY_OVERFLOW = {
    *(ops.ADD, ops.SUB, ops.MUL, ops.FLOORDIV, ops.NEG, ops.ABS),
    *(ops.NOT, ops.SHL, ops.CAST, ops.BITCAST),
}


def _wrapped(word: Formula, type: ScalarType) -> Formula:
    spare = 32 - type.bits
    return word << spare >> spare if type.is_signed else word & type.max


class _Widener(Retyper):
    replaced = _WORDS

    def split(self, constant: Const) -> Sequence[Value]:
        return [Const(_WORDS[constant.type][0], constant.value)]

    def lower(self, op: Op) -> Sequence[Value]:
        a, *others = map(self.formula, self.all(op.args))
        type = op.result.scalar
        word = _WORDS.get(type, [type])[0]
        mask = (1 << type.bits) - 1
        match op.code:
            case ops.CAST | ops.BITCAST:
                assert not a.type.is_float, "floats convert to words, which then narrow"
                result = a.to(word)
            case ops.MULHI:
                result = a * others[0] >> type.bits
            case ops.ROTL:
                count, low = others[0] & type.bits - 1, a & mask
                result = _wrapped(low << count | low >> type.bits - count, type)
            case ops.POPCOUNT:
                result = (a & mask).apply(op.code)
            case ops.CLZ:
                result = (a & mask).apply(op.code) - (32 - type.bits)
            case ops.CTZ:
                result = (a | mask + 1).apply(op.code)
            case _:
                result = a.apply(op.code, *others, type=word)
        if word is not type and op.code in _MAY_OVERFLOW and not self.ranges.is_exact(op.result):
            result = _wrapped(result, type)
        return [result.value]


def widen_narrow_integers(kernel: Kernel) -> Kernel:
    """Only arithmetic and control flow may use them, and no float may convert to one."""
    return _Widener().run(kernel)
