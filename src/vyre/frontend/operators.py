"""Python's arithmetic and bitwise operators."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from vyre.errors import Code, CompileError
from vyre.frontend import complex_numbers, conversions, lifting, methods
from vyre.frontend.context import Context
from vyre.frontend.conversions import common_kind, numeric, promote, real_kind, type_of
from vyre.frontend.values import (
    Choice,
    Complex,
    Literal,
    Number,
    Scalar,
    Term,
    Tuple,
    from_python,
    number,
)
from vyre.ir import ops
from vyre.ir.nodes import Const, Value, uncast
from vyre.ir.types import BOOL, I64, U64, ScalarType

_MAX_LITERAL_BITS = 4096


class _Operator(NamedTuple):
    verb: str
    python: Callable[[Any, Any], Any]
    code: ops.OpCode


_OPERATORS: dict[type[ast.operator], _Operator] = {
    ast.Add: _Operator("add", operator.add, ops.ADD),
    ast.Sub: _Operator("subtract", operator.sub, ops.SUB),
    ast.Mult: _Operator("multiply", operator.mul, ops.MUL),
    ast.Div: _Operator("divide", operator.truediv, ops.DIV),
    ast.FloorDiv: _Operator("divide", operator.floordiv, ops.FLOORDIV),
    ast.Mod: _Operator("take the remainder of", operator.mod, ops.MOD),
    ast.Pow: _Operator("raise to a power", operator.pow, ops.MUL),
    ast.LShift: _Operator("shift", operator.lshift, ops.SHL),
    ast.RShift: _Operator("shift", operator.rshift, ops.SHR),
    ast.BitAnd: _Operator("combine", operator.and_, ops.AND),
    ast.BitOr: _Operator("combine", operator.or_, ops.OR),
    ast.BitXor: _Operator("combine", operator.xor, ops.XOR),
}
_METHODS: dict[type[ast.AST], str] = {
    **{kind: each.python.__name__.rstrip("_") for kind, each in _OPERATORS.items()},
    **{ast.MatMult: "matmul", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
}
_BITWISE = (ops.AND, ops.OR, ops.XOR)


def needs_integers(what: str, type: ScalarType) -> CompileError:
    fix = "drop the fraction with int(x), or take its bits with vy.bitcast."
    return CompileError(Code.WRONG_TYPE, f"{what} needs integers, not {type}", fix)


def on_literals(function: Callable[..., Any], terms: Sequence[Term]) -> Literal | None:
    """Python's own answer, if all the terms are literals and Python has one."""
    values = [term.value for term in terms if isinstance(term, Literal)]
    if len(values) < len(terms):
        return None
    try:
        result = function(*values)
    except (ArithmeticError, ValueError, TypeError):
        return None  # The typed operation has an answer, a fault or a message.
    return Literal(result) if isinstance(result, int | float) else None


def _grows_without_bound(kind: type[ast.operator], a: Number, b: Number) -> bool:
    values = [t.value for t in (a, b) if isinstance(t, Literal) and isinstance(t.value, int)]
    if len(values) < 2:
        return False
    bits, exponent = values[0].bit_length(), values[1]
    size = {ast.Pow: (bits - 1) * exponent, ast.LShift: exponent}.get(kind, bits)
    return size > _MAX_LITERAL_BITS


def binary(
    ctx: Context, kind: type[ast.operator], left: Term, right: Term, nodes: Sequence[ast.AST] = ()
) -> Term:
    if isinstance(left, Tuple) or isinstance(right, Tuple):
        name = _METHODS[kind]
        methods.refuse(ctx, left, f"__i{name}__")  # `a += b` comes here too.
        if own := methods.binary(ctx, f"__{name}__", f"__r{name}__", left, right):
            return own
    if kind not in _OPERATORS:
        message = "@ is supported only on vectors and matrices such as vy.mat3"
        raise CompileError(Code.UNSUPPORTED_SYNTAX, message, "write it as a loop.")
    if lifting.is_lifted(left, right):
        return lifting.lift(
            ctx,
            lambda ctx, a, b: binary(ctx, kind, a, b, nodes),
            [left, right],
            partial(_on_complex, kind),
        )
    if kind is ast.Add and isinstance(left, Tuple) and isinstance(right, Tuple):
        return Tuple(left.items + right.items)
    verb, python, code = _OPERATORS[kind]
    a, b = number(left), number(right)
    if _grows_without_bound(kind, a, b):
        message = f"this constant has more than {_MAX_LITERAL_BITS} bits"
        raise CompileError(Code.LITERAL_RANGE, message, "use a smaller number.")
    if folded := on_literals(python, [a, b]):
        return folded
    if code in (ops.SHL, ops.SHR):
        return _shift(ctx, code, a, b)
    if code in (ops.ADD, ops.SUB, ops.MUL):
        a, b = _unless_chosen(ctx, a), _unless_chosen(ctx, b)
    common = common_kind([a, b], verb, nodes)
    if code in _BITWISE and common.type.is_float:
        raise needs_integers("a bitwise operator", common.type)
    if code is ops.DIV:
        common = real_kind([a, b])
    elif code not in _BITWISE:
        common = numeric(common)
    if common.is_exact and kind is not ast.Pow:
        return common.of(_exactly(ctx, code, a, b, common.type))
    if common.is_exact and isinstance(b, Literal) and b.value < 0:
        common = real_kind([a, b])
    x, y = (common.of(promote(ctx, term, common.type)) for term in (a, b))
    if kind is ast.Pow:
        return _power(ctx, x, y)
    return common.of(_arithmetic(ctx, code, x.value, y.value))


def _on_complex(kind: type[ast.operator], ctx: Context, left: Term, right: Term) -> Term:
    with suppress(ArithmeticError, TypeError):  # Not both are constants, or Python has no answer.
        return from_python(_OPERATORS[kind].python(*map(complex_numbers.as_python, (left, right))))
    return complex_numbers.binary(kind, ctx, left, right)


def _unless_chosen(ctx: Context, term: Number) -> Number:
    """An integer that is chosen as the kernel runs is no constant, and so must not wrap."""
    is_chosen = isinstance(term, Choice) and type_of(term).is_integer
    return conversions.typed(ctx, term) if is_chosen else term


def _arithmetic(ctx: Context, code: ops.OpCode, x: Value, y: Value) -> Value:
    if code in (ops.FLOORDIV, ops.MOD):
        if x.scalar.is_float:
            name = "floor_divide" if code is ops.FLOORDIV else "floor_mod"
            return conversions.typed(ctx, ctx.library(name, Scalar(x), Scalar(y))).value
        _check_divisor(ctx, y)
    return ctx.emit(code, x, y, attr=ctx.float_mode if x.scalar.is_float else None)


def _check_divisor(ctx: Context, divisor: Value) -> None:
    if not (isinstance(divisor, Const) and divisor.value):
        ctx.do(ops.CHECK_DIVISOR, divisor)


def _exactly(ctx: Context, code: ops.OpCode, a: Number, b: Number, held: ScalarType) -> Value:
    """An operation on integers of which one is unnamed, and which are both `held` in a type."""
    is_named_u64 = isinstance(a, Scalar) and a.type is U64 and not a.unnamed
    if held is U64 and code is ops.SUB and not is_named_u64:
        return _signed_difference(ctx, a, b)
    if held is U64 and (type_of(a).is_signed or type_of(b).is_signed):
        if (result := _with_u64(ctx, code, a, b)) is not None:
            return result
    may_overflow = code in (ops.ADD, ops.SUB, ops.MUL) or (
        code is ops.FLOORDIV and not (isinstance(b, Literal) and b.value != -1)
    )
    type = I64 if may_overflow and held is not U64 else held
    x, y = promote(ctx, a, type), promote(ctx, b, type)
    if code in (ops.FLOORDIV, ops.MOD):
        _check_divisor(ctx, uncast(y) if type is I64 else y)
    return ctx.checked(code, type, x, y) if type.bits == 64 else ctx.emit(code, x, y)


def _signed_difference(ctx: Context, a: Number, b: Number) -> Value:
    """As an i64, though the operands may be too large for one. Their halves are not."""
    values = [promote(ctx, term, U64 if type_of(term) is U64 else I64) for term in (a, b)]

    def difference(code: ops.OpCode) -> Value:
        parts = (ctx.cast(ctx.emit(code, x, Const(x.scalar, 1)), I64) for x in values)
        return ctx.checked(ops.SUB, I64, *parts)

    half, odd = difference(ops.SHR), difference(ops.AND)
    return ctx.checked(ops.ADD, I64, half, ctx.checked(ops.ADD, I64, half, odd))


def _with_u64(ctx: Context, code: ops.OpCode, a: Number, b: Number) -> Value | None:
    """A u64 and a signed number share no type, so what suits a negative one is spelled out."""
    large, signed = (a, b) if type_of(a) is U64 else (b, a)
    x, y, zero = promote(ctx, large, U64), promote(ctx, signed, I64), Const(I64, 0)
    if code is ops.AND:
        return ctx.emit(code, x, ctx.cast(y, U64))
    if code is ops.MOD and signed is b:
        return ctx.cast(_arithmetic(ctx, code, x, promote(ctx, b, U64)), I64)
    if code not in (ops.ADD, ops.SUB):
        return None
    above = ctx.cast(ctx.emit(ops.MAX, y, zero), U64)
    below = ctx.cast(ctx.emit(ops.NEG, ctx.emit(ops.MIN, y, zero)), U64)
    more, less = (above, below) if code is ops.ADD else (below, above)
    return ctx.checked(ops.SUB, U64, ctx.checked(ops.ADD, U64, x, more), less)


def _power(ctx: Context, base: Scalar, exponent: Scalar) -> Term:
    type = base.type
    known = exponent.value.value if isinstance(exponent.value, Const) else None
    if type.is_float and known == -1:
        return binary(ctx, ast.Div, Literal(1), base)
    # Up to the fourth power, multiplying is within the error that pow promises.
    if type.is_float and known not in (0, 1, 2, 3, 4):
        named = ctx.library("pow", Scalar(base.value), Scalar(exponent.value))
        return Scalar(conversions.typed(ctx, named).value, base.origin)
    if known is None or (known < 0 and base.unnamed):
        return ctx.library("integer_power", base, exponent)
    if known < 0:
        message = "cannot raise an integer to a negative power"
        raise CompileError(Code.WRONG_TYPE, message, "convert the base, as in float(x).")
    result: Term = base if known else Scalar(Const(type, 1), base.origin)
    for bit in bin(int(known))[3:]:
        result = binary(ctx, ast.Mult, result, result)
        if bit == "1":
            result = binary(ctx, ast.Mult, result, base)
    return result


def _shift(ctx: Context, code: ops.OpCode, a: Number, count: Number) -> Scalar:
    kind = numeric(common_kind([a] if isinstance(a, Scalar) else [a, count], "shift"))
    if kind.type.is_float:
        raise needs_integers("a shift", kind.type)
    type = kind.type
    if kind.unnamed:
        type = U64 if type_of(a) is U64 else I64 if code is ops.SHL or type is U64 else type
        if type_of(count).is_signed and not (isinstance(count, Literal) and count.value >= 0):
            places = conversions.integer(ctx, count, "a shift count")
            is_positive = ctx.emit(ops.LE, Const(places.scalar, 0), places)
            ctx.do(ops.ASSERT, is_positive, attr="a shift count is negative")
    if isinstance(count, Literal) and isinstance(count.value, int):
        amount: Value = Const(type, count.value if 0 <= count.value < type.bits else type.bits)
    else:
        amount = conversions.integer(ctx, count, "a shift count")
        if amount.scalar.bits > type.bits:  # Narrowing must not bring a large count into range.
            amount = ctx.cast(amount, amount.scalar.unsigned)
            amount = ctx.emit(ops.MIN, amount, Const(amount.scalar, type.bits))
    operands = promote(ctx, a, type), ctx.cast(amount, type)
    if kind.unnamed and code is ops.SHL:
        return kind.of(ctx.checked(code, type, *operands))
    return kind.of(ctx.emit(code, *operands))


def signed_operation(ctx: Context, code: ops.OpCode, term: Number) -> Scalar:
    """Negation, inversion or the absolute value."""
    kind = numeric(common_kind([term], code.name))
    if not kind.is_exact or (code is ops.ABS and kind.type is U64):
        return kind.of(ctx.emit(code, promote(ctx, term, kind.type)))
    return kind.of(ctx.checked(code, I64, promote(ctx, term, I64)))


def unary(ctx: Context, kind: type[ast.unaryop], operand: Term) -> Term:
    if kind is not ast.Not and (result := methods.call(ctx, operand, f"__{_METHODS[kind]}__")):
        return result
    if kind is not ast.Not and lifting.is_lifted(operand):

        def real(ctx: Context, x: Term) -> Term:
            is_mask = kind is ast.Invert and type_of(number(x)) is BOOL  # As in NumPy's arrays.
            return unary(ctx, ast.Not if is_mask else kind, x)

        return lifting.lift(
            ctx,
            real,
            [operand],
            lambda ctx, z: Complex(tuple(unary(ctx, kind, part) for part in z.items)),
            is_exact=True,
        )
    term = conversions.truth(ctx, operand) if kind is ast.Not else number(operand)
    if kind is ast.Invert and type_of(term) is BOOL:
        fix = "write `not x` for its opposite, or ~int(x) for Python's result."
        raise CompileError(Code.WRONG_TYPE, "~ on a bool is ambiguous", fix)
    python: dict[type[ast.unaryop], Callable[[Any], Any]] = {
        ast.Not: operator.not_,
        ast.Invert: operator.invert,
        ast.USub: operator.neg,
        ast.UAdd: operator.pos,
    }
    if folded := on_literals(python[kind], [term]):
        return folded
    if kind is ast.Not:
        return Scalar(ctx.emit(ops.NOT, conversions.typed(ctx, term).value))
    if kind is ast.Invert and type_of(term).is_float:
        raise needs_integers("~", type_of(term))
    if kind is ast.UAdd:
        common = numeric(common_kind([term], "use"))
        return common.of(promote(ctx, term, common.type))
    return signed_operation(ctx, ops.NEG if kind is ast.USub else ops.NOT, term)
