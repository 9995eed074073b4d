"""The pure operations that are left after legalising, as WGSL expressions.

WGSL wraps as we do. But it divides toward zero, gives x for x / 0, and takes a shift's count modulo
the width. A float is held as its bits: see floats.py.
"""

from __future__ import annotations

from collections.abc import Sequence

from vyre.devices.clike.emitter import Operand
from vyre.ir import ops
from vyre.ir.nodes import Const
from vyre.ir.ops import OpCode
from vyre.ir.types import BOOL, I32, U32, ScalarType

_INFIX = {
    **{ops.ADD: "+", ops.SUB: "-", ops.MUL: "*", ops.AND: "&", ops.OR: "|", ops.XOR: "^"},
    **{ops.EQ: "==", ops.NE: "!=", ops.LT: "<", ops.LE: "<="},
}
_CALLS = {
    ops.MIN: "min",
    ops.MAX: "max",
    ops.POPCOUNT: "countOneBits",
    ops.CLZ: "countLeadingZeros",
    ops.CTZ: "countTrailingZeros",
}
_LOGIC = {
    **dict.fromkeys((ops.AND, ops.MIN), "{} & {}"),
    **dict.fromkeys((ops.OR, ops.MAX), "{} | {}"),
    **dict.fromkeys((ops.NE, ops.XOR), "{} != {}"),
    **{ops.EQ: "{} == {}", ops.LT: "!{} & {}", ops.LE: "!{} | {}", ops.NOT: "!{}"},
}

# By name. Each may call those before it. Drivers disagree on signed division, so none is used.
FUNCTIONS = {
    "u32_floordiv": "fn u32_floordiv(a: u32, b: u32) -> u32 { return select(a / b, 0u, b == 0u); }",
    "u32_mod": "fn u32_mod(a: u32, b: u32) -> u32 { return select(a % b, 0u, b == 0u); }",
    "u64_floordiv": "fn u64_floordiv(a: u64, b: u64) -> u64 { return a / max(b, 1lu); }",
    "magnitude": "fn magnitude(a: i32) -> u32 { return select(u32(a), 0u - u32(a), a < 0); }",
    "i32_floordiv": """
fn i32_floordiv(a: i32, b: i32) -> i32 {
  let is_negative = ((a ^ b) < 0) & (a != 0);
  let quotient = (magnitude(a) - u32(is_negative)) / magnitude(b);
  return i32(select(select(quotient, ~quotient, is_negative), 0u, b == 0));
}""",
    "i32_mod": """
fn i32_mod(a: i32, b: i32) -> i32 {
  return i32(select(u32(a) - u32(i32_floordiv(a, b)) * u32(b), 0u, b == 0));
}""",
    "u32_mulhi": """
fn u32_mulhi(a: u32, b: u32) -> u32 {
  let first = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
  let second = (a & 0xffffu) * (b >> 16u) + (first & 0xffffu);
  return (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u);
}""",
    "i32_mulhi": """
fn i32_mulhi(a: i32, b: i32) -> i32 {
  return i32(u32_mulhi(u32(a), u32(b)) - u32((a >> 31u) & b) - u32((b >> 31u) & a));
}""",
}
# For an adapter that has u64.
WIDE_FUNCTIONS = {
    "u32_mulhi": "fn u32_mulhi(a: u32, b: u32) -> u32 { return u32((u64(a) * u64(b)) >> 32u); }"
}


def held_as(type: ScalarType) -> ScalarType:
    return type.unsigned if type.is_float else type


def literal(constant: Const) -> str:
    type, value = constant.scalar, constant.value
    if type is BOOL:
        return "true" if value else "false"
    if type is I32:
        return f"i32({value})" if value < 0 else f"{value}i"
    bits = int(type.dtype.type(value).view(type.unsigned.dtype))
    return f"{bits:{'#x' if bits > 999 else 'd'}}{'lu' if type.bits == 64 else 'u'}"


def _as(type: ScalarType, a: Operand) -> str:
    return a.text if held_as(a.type) is type else f"{type}({a})"


def compute(code: OpCode, type: ScalarType, args: Sequence[Operand], exact: bool) -> str:
    a, b = args[0], args[-1]
    if code is ops.SELECT:
        return f"select({b}, {args[1]}, {a})"
    if code is ops.CAST and type.is_float:
        return f"bitcast<{type.unsigned}>({type}({a}))"
    if code in (ops.CAST, ops.BITCAST):
        return _as(held_as(type), a)
    if type.is_float:
        return f"{'' if exact else 'fast_'}{type}_{code}({', '.join(map(str, args))})"
    if a.type is BOOL:
        return _LOGIC[code].format(*args)
    if type is I32 and not exact and code in (ops.ADD, ops.SUB, ops.MUL):
        # Some of the languages that WGSL is translated to leave a signed overflow undefined.
        return f"i32(u32({a}) {_INFIX[code]} u32({b}))"
    if code in _INFIX:
        return f"{a} {_INFIX[code]} {b}"
    if code in _CALLS:
        return f"{_CALLS[code]}({', '.join(map(str, args))})"
    return _integer(code, type, a, b)


def _integer(code: OpCode, type: ScalarType, a: Operand, b: Operand) -> str:
    match code:
        case ops.NEG:
            return f"{type}(0u - u32({a}))"
        case ops.ABS:
            return f"i32(magnitude({a}))" if type.is_signed else a.text
        case ops.NOT:
            return f"~{a}"
        case ops.SHL | ops.SHR:
            return _shift(code, type, a, b)
        case ops.ROTL:
            left, right = f"u32({b}) & 31u", f"(32u - (u32({b}) & 31u)) & 31u"
            return f"{type}((u32({a}) << ({left})) | (u32({a}) >> ({right})))"
        case ops.FLOORDIV | ops.MOD if type.bits == 32 and a.range.low >= 0 and b.range.low > 0:
            return f"{type}(u32({a}) {'/' if code is ops.FLOORDIV else '%'} u32({b}))"
    return f"{type}_{code}({a}, {b})"


def _shift(code: OpCode, type: ScalarType, a: Operand, b: Operand) -> str:
    # A count is a u32, and naga cannot convert a 64-bit literal.
    count = f"{b.range.low}u" if b.text[0].isdigit() else _as(U32, b)
    is_short = b.range.within(0, type.bits - 1)
    if code is ops.SHR and type.is_signed:
        return f"{a} >> {count if is_short else f'min({count}, 31u)'}"
    if b.range.low >= type.bits:
        return literal(Const(type, 0))
    operator = "<<" if code is ops.SHL else ">>"
    if is_short:
        shifted = f"{_as(type.unsigned, a)} {operator} {count}"
        return f"{type}({shifted})" if type.is_signed else shifted
    return f"{type}(select(u32({a}) {operator} ({count} & 31u), 0u, {count} > 31u))"
