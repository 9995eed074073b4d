"""Comparisons, which are exact whatever the types of their operands."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from vyre.errors import Code, CompileError
from vyre.frontend import complex_numbers, halves, lifting, methods
from vyre.frontend.context import Context
from vyre.frontend.conversions import (
    as_written,
    convert,
    fits,
    meet,
    real_kind,
    truth,
    type_of,
    typed,
)
from vyre.frontend.values import (
    Complex,
    Literal,
    Number,
    Scalar,
    Static,
    Term,
    Tuple,
    as_dtype,
    describe,
    number,
)
from vyre.ir import ops
from vyre.ir.nodes import FALSE, TRUE, Const, Value
from vyre.ir.types import BOOL, F32, SCALAR_TYPES

_PYTHON: dict[ops.OpCode, Callable[[Any, Any], Any]] = {
    ops.EQ: operator.eq,
    ops.NE: operator.ne,
    ops.LT: operator.lt,
    ops.LE: operator.le,
}
_CODES: dict[type[ast.cmpop], ops.OpCode] = {
    ast.Eq: ops.EQ,
    ast.NotEq: ops.NE,
    ast.Is: ops.EQ,
    ast.IsNot: ops.NE,
    ast.Lt: ops.LT,
    ast.LtE: ops.LE,
    ast.Gt: ops.LT,
    ast.GtE: ops.LE,
}
# Each comparison's method, and that of the other side.
_METHODS: dict[type[ast.cmpop], tuple[str, str]] = {
    ast.Eq: ("__eq__", "__eq__"),
    ast.NotEq: ("__ne__", "__ne__"),
    ast.Lt: ("__lt__", "__gt__"),
    ast.LtE: ("__le__", "__ge__"),
    ast.Gt: ("__gt__", "__lt__"),
    ast.GtE: ("__ge__", "__le__"),
}

Truth = Literal | Scalar


def compare(ctx: Context, kind: type[ast.cmpop], left: Term, right: Term) -> Term:
    if kind in _METHODS and (result := methods.binary(ctx, *_METHODS[kind], left, right)):
        return result
    if kind in (ast.In, ast.NotIn):
        if result := methods.call(ctx, right, "__contains__", [left]):
            return _negated(ctx, result) if kind is ast.NotIn else truth(ctx, result)
        if not isinstance(right, Tuple):
            message = f"`in` needs a tuple, not {describe(right)}"
            raise CompileError(Code.WRONG_TYPE, message, "search it with a loop.")
        code = ops.EQ if kind is ast.In else ops.NE
        tests = [_compare_items(ctx, code, left, item) for item in right.items]
        return _combine(ctx, tests, every=kind is ast.NotIn)
    if kind in (ast.Is, ast.IsNot) and not any(isinstance(t, Static) for t in (left, right)):
        raise CompileError(Code.WRONG_TYPE, "`is` compares only types and None", "use == or !=.")
    if kind in (ast.Gt, ast.GtE):
        left, right = right, left
    if not any(isinstance(term, Static) for term in (left, right)):
        return lifting.each(ctx, partial(_compare, ctx, _CODES[kind]), left, right)
    return _compare(ctx, _CODES[kind], left, right)


def _negated(ctx: Context, term: Term) -> Truth:
    holds = truth(ctx, term)
    if isinstance(holds, Literal):
        return Literal(not holds.value)
    return Scalar(ctx.emit(ops.NOT, holds.value))


def _compare_items(ctx: Context, code: ops.OpCode, left: Term, right: Term) -> Truth:
    """A tuple asks only whether its items are equal, also for != and `not in`."""
    if result := methods.binary(ctx, "__eq__", "__eq__", left, right):
        return truth(ctx, result) if code is ops.EQ else _negated(ctx, result)
    return _compare(ctx, code, left, right)


def _combine(ctx: Context, tests: list[Truth], every: bool) -> Truth:
    if any(isinstance(test, Literal) and test.value != every for test in tests):
        return Literal(not every)
    values = [test.value for test in tests if isinstance(test, Scalar)]
    if not values:
        return Literal(every)
    return Scalar(reduce(lambda a, b: ctx.emit(ops.AND if every else ops.OR, a, b), values))


def _compare(ctx: Context, code: ops.OpCode, left: Term, right: Term) -> Truth:
    if code in (ops.EQ, ops.NE):
        statics = [
            as_dtype(term) or term.object for term in (left, right) if isinstance(term, Static)
        ]
        if len(statics) == 2:
            return Literal(bool(_PYTHON[code](*statics)))
        if statics and statics[0] is None:
            return Literal(code is ops.NE)
        if isinstance(left, Complex) or isinstance(right, Complex):
            left, right = (Tuple(complex_numbers.parts(term)) for term in (left, right))
        if isinstance(left, Tuple) and isinstance(right, Tuple):
            if len(left.items) != len(right.items):
                return Literal(code is ops.NE)
            pairs = zip(left.items, right.items, strict=True)
            return _combine(
                ctx, [_compare_items(ctx, code, *pair) for pair in pairs], code is ops.EQ
            )
    a, b = number(left), number(right)
    if (half := halves.common_type([left, right])) and type_of(a).is_float and type_of(b).is_float:
        a, b = (number(halves.rounded(ctx, term, half)) for term in (left, right))
    if isinstance(a, Literal) and isinstance(b, Literal):
        return Literal(_PYTHON[code](a.value, b.value))
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        a, b = (a, as_written(b)) if isinstance(as_written(b), Literal) else (as_written(a), b)
    return Scalar(_numbers(ctx, code, a, b))


def _operand(ctx: Context, term: Number, other: Number) -> Value:
    """An unnamed float is rounded as it would be in arithmetic; an integer stays exact."""
    if isinstance(term, Scalar):
        meets_f32 = isinstance(other, Scalar) and other.type is F32
        is_rounded = meets_f32 and term.type.is_float and real_kind([term, other]).type is F32
        return ctx.cast(term.value, F32) if is_rounded else term.value
    if isinstance(other, Scalar) and fits(term, other.type):
        exact = (Const(other.type, o).value == o for o in term.options if isinstance(o, int))
        if all(exact) or not fits(term, type_of(term)):
            return convert(ctx, term, other.type)
    return typed(ctx, term).value


def _numbers(ctx: Context, code: ops.OpCode, a: Number, b: Number) -> Value:
    for scalar, literal in ((a, b), (b, a)):
        if isinstance(scalar, Scalar) and isinstance(literal, Literal):
            if not scalar.type.is_float:
                return _with_literal(ctx, code, scalar.value, literal.value, scalar is a)
            if isinstance(literal.value, int):
                return _with_whole_literal(ctx, code, scalar.value, literal.value, scalar is a)
    x, y = _operand(ctx, a, b), _operand(ctx, b, a)
    type = meet(x.scalar, y.scalar)
    if type is None:
        return _mixed_signs(ctx, code, x, y)
    if type.holds(x.scalar) and type.holds(y.scalar):
        return ctx.emit(code, ctx.cast(x, type), ctx.cast(y, type))
    return _integer_and_float(ctx, code, x, y)


def _with_literal(ctx: Context, code: ops.OpCode, x: Value, bound: Any, x_is_left: bool) -> Value:
    type = x.scalar
    ordered = code in (ops.LT, ops.LE)
    if not type.min <= bound <= type.max or (bound != int(bound) and not ordered):
        always = _PYTHON[code](0, bound) if x_is_left else _PYTHON[code](bound, 0)
        return Const(BOOL, always)
    whole = Const(type, math.ceil(bound) if (code is ops.LT) == x_is_left else math.floor(bound))
    return ctx.emit(code, x, whole) if x_is_left else ctx.emit(code, whole, x)


def _with_whole_literal(
    ctx: Context, code: ops.OpCode, x: Value, bound: int, x_is_left: bool
) -> Value:
    """Compare a float with an integer. One that its type lacks gives way to a neighbour."""
    type = x.scalar
    largest = int(np.finfo(type.dtype).max)
    near = Const(type, float(max(-largest, min(bound, largest))))
    if near.value != bound:
        if code in (ops.EQ, ops.NE):
            return Const(BOOL, code is ops.NE)
        code = ops.LE if (near.value < bound) == x_is_left else ops.LT
    return ctx.emit(code, x, near) if x_is_left else ctx.emit(code, near, x)


def _mixed_signs(ctx: Context, code: ops.OpCode, x: Value, y: Value) -> Value:
    signed = x if x.scalar.is_signed else y
    type = SCALAR_TYPES[f"u{max(x.scalar.bits, y.scalar.bits)}"]
    negative = ctx.emit(ops.LT, signed, Const(signed.scalar, 0))
    if_negative = _PYTHON[code](-1, 0) if signed is x else _PYTHON[code](0, -1)
    as_unsigned = ctx.emit(code, ctx.cast(x, type), ctx.cast(y, type))
    return ctx.emit(ops.SELECT, negative, TRUE if if_negative else FALSE, as_unsigned)


def _integer_and_float(ctx: Context, code: ops.OpCode, x: Value, y: Value) -> Value:
    """Rounding keeps order, so only an integer that rounds to the float needs a second look."""
    whole, real = (y, x) if x.scalar.is_float else (x, y)
    rounded = ctx.cast(whole, real.scalar)
    beyond = ctx.emit(ops.LE, Const(real.scalar, float(whole.scalar.max + 1)), real)
    tied = ctx.emit(ops.EQ, rounded, real)
    back = ctx.cast(real, whole.scalar)

    def in_order(as_whole: Value, as_real: Value) -> Value:
        return ctx.emit(code, *((as_whole, as_real) if whole is x else (as_real, as_whole)))

    if_beyond = in_order(FALSE, TRUE)
    if_tied = ctx.emit(ops.SELECT, beyond, if_beyond, in_order(whole, back))
    return ctx.emit(ops.SELECT, tied, if_tied, in_order(rounded, real))
