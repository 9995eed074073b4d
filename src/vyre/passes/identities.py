"""Exact simplifications of one pure operation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from vyre.ir import ops
from vyre.ir.nodes import FALSE, TRUE, Const, Undefined, Value
from vyre.ir.ops import OpCode
from vyre.ir.types import BOOL, F32, F64, ScalarType

# Makes an operation, simplified in its turn: make(code, *operands, type=None).
Make = Callable[..., Value]

_OPPOSITES = {ops.EQ: ops.NE, ops.NE: ops.EQ, ops.LT: ops.LE, ops.LE: ops.LT}
# An f64 has over twice the digits of an f32, so on f32s these give one result by either way.
_ROUNDED_ONCE = ops.ADD, ops.SUB, ops.MUL, ops.DIV, ops.SQRT


def evaluated(code: OpCode, args: Sequence[Value], type: ScalarType) -> Const | None:
    """The result for constant operands, by the reference's own arithmetic."""
    if not (code.meaning and all(isinstance(arg, Const) for arg in args)):
        return None
    lanes = [np.array([arg.value], arg.scalar.dtype) for arg in args if isinstance(arg, Const)]
    with np.errstate(all="ignore"):
        result = code.evaluate(type, *lanes).item()
    # A constant cannot hold a NaN's payload, which a bitcast may yet read back.
    return None if result != result and code is ops.BITCAST else Const(type, result)


def simplified(make: Make, code: OpCode, args: Sequence[Value], type: ScalarType) -> Value | None:
    """Something simpler that equals `code(*args)`, whose constant operand, if any, is last."""
    if code is ops.SELECT:
        return _select(make, *args)
    if code in (ops.CAST, ops.BITCAST):
        return _conversion(make, code, args[0], type)
    if code is ops.NOT:
        return _negation(make, args[0])
    if len(args) != 2:
        return None
    a, b = args
    if a.scalar.is_float:
        return _float(make, code, a, b.value) if isinstance(b, Const) else None
    if a == b:
        same = {ops.AND: a, ops.OR: a, ops.MIN: a, ops.MAX: a, ops.EQ: TRUE, ops.LE: TRUE}
        zero = code in (ops.SUB, ops.XOR, ops.NE, ops.LT)
        return Const(type, 0) if zero else same.get(code)
    if code is ops.SUB and (total := a.made_by(ops.ADD)) and b in total.args:
        return total.args[total.args[0] == b]
    return _integer(make, code, a, b) if isinstance(b, Const) else None


def _integer(make: Make, code: OpCode, a: Value, b: Const) -> Value | None:
    type, n = a.scalar, b.value
    ones = Const(type, -1).value
    if n == 0 and code in (ops.ADD, ops.SUB, ops.OR, ops.XOR, ops.SHL, ops.SHR, ops.ROTL):
        return a
    if n == 0 and code in (ops.MUL, ops.AND, ops.FLOORDIV, ops.MOD):
        return Const(type, 0)
    if (n == 1 and code is ops.MUL) or (n == ones and code is ops.AND):
        return a
    if n == ones and code is ops.OR:
        return b
    # An unsigned sum would always wrap, and so lose its range.
    if code is ops.SUB and type.is_signed:
        return make(ops.ADD, a, Const(type, -n))
    # Flooring division makes these right for negative numbers too.
    if n > 0 and n & (n - 1) == 0 and code is ops.FLOORDIV:
        return make(ops.SHR, a, Const(type, n.bit_length() - 1))
    if n > 0 and n & (n - 1) == 0 and code is ops.MOD:
        return make(ops.AND, a, Const(type, n - 1))
    inner = a.op
    if inner is None or not isinstance(inner.args[-1] if inner.args else None, Const):
        return None
    if inner.code is code and code in (ops.ADD, ops.MUL, ops.AND, ops.OR, ops.XOR):
        return make(code, inner.args[0], make(code, inner.args[1], b))
    if inner.code is ops.SELECT and code in (ops.EQ, ops.NE) and isinstance(inner.args[1], Const):
        return make(ops.SELECT, inner.args[0], *(make(code, arm, b) for arm in inner.args[1:]))
    return None


def _float(make: Make, code: OpCode, a: Value, n: float) -> Value | None:
    if n == 1 and code in (ops.MUL, ops.DIV):
        return a
    if code is ops.DIV and abs(math.frexp(n)[0]) == 0.5 and 2.0**-126 <= abs(n) <= 2.0**126:
        return make(ops.MUL, a, Const(a.scalar, 1 / n))
    return None


def _negation(make: Make, a: Value) -> Value | None:
    if inner := a.made_by(ops.NOT):
        return inner.args[0]
    test = a.made_by(*_OPPOSITES)
    if test and (test.code in (ops.EQ, ops.NE) or not test.args[0].scalar.is_float):
        return make(_OPPOSITES[test.code], *reversed(test.args))
    return None


def _conversion(make: Make, code: OpCode, a: Value, type: ScalarType) -> Value | None:
    if a.type is type:
        return a
    if code is ops.CAST and type is F32 and (exact := a.made_by(*_ROUNDED_ONCE)):
        singles = [_single(arg) for arg in exact.args if arg.type is F64]
        if singles and all(singles):
            return make(exact.code, *(make(code, x, type=type) for x in singles), attr=exact.attr)
    inner = a.made_by(code)
    if inner is None:
        return None
    source = inner.args[0]
    if code is ops.BITCAST or (
        a.scalar.holds(source.scalar) and (type.is_float or not a.scalar.is_float)
    ):
        return make(code, source, type=type)
    return None


def _single(double: Value) -> Value | None:
    """The same number in a type that an f32 holds, if it is known to be one."""
    if isinstance(double, Const):
        return double if Const(F32, double.value).value == double.value else None
    cast = double.made_by(ops.CAST)
    return cast.args[0] if cast and F32.holds(cast.args[0].scalar) else None


def _select(make: Make, condition: Value, a: Value, b: Value) -> Value | None:
    if isinstance(condition, Const):
        return a if condition.value else b
    if a == b or isinstance(b, Undefined):
        return a
    if isinstance(a, Undefined):
        return b
    if negated := condition.made_by(ops.NOT):
        return make(ops.SELECT, negated.args[0], b, a)
    if a.type is not BOOL:
        return None
    if b in (FALSE, condition):
        return make(ops.AND, condition, a)
    if a in (TRUE, condition):
        return make(ops.OR, condition, b)
    if a == FALSE:
        return make(ops.AND, make(ops.NOT, condition), b)
    if b == TRUE:
        return make(ops.OR, make(ops.NOT, condition), a)
    return None
