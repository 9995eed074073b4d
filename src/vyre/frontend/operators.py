"""Python's arithmetic and bitwise operators on scalars."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from vyre.errors import Code, CompileError
from vyre.frontend import conversions, methods
from vyre.frontend.context import Context
from vyre.frontend.conversions import common_type, float_for, origins, promote
from vyre.frontend.values import Literal, Number, Scalar, Term, Tuple, number
from vyre.ir import ops
from vyre.ir.nodes import Const, Value
from vyre.ir.types import BOOL, I32, ScalarType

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


def numeric(type: ScalarType) -> ScalarType:
    """As in Python, a bool counts as an integer in arithmetic."""
    return I32 if type is BOOL else type


def needs_integers(what: str, type: ScalarType) -> CompileError:
    fix = "drop the fraction with i64(x), or take its bits with vy.bitcast."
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
    if kind is ast.Add and isinstance(left, Tuple) and isinstance(right, Tuple):
        return Tuple(left.items + right.items)
    if kind not in _OPERATORS:
        raise CompileError(Code.UNSUPPORTED_SYNTAX, "@ is not supported", "write it as a loop.")
    verb, python, code = _OPERATORS[kind]
    a, b = number(left), number(right)
    if _grows_without_bound(kind, a, b):
        message = f"this constant has more than {_MAX_LITERAL_BITS} bits"
        raise CompileError(Code.LITERAL_RANGE, message, "use a smaller number.")
    if folded := on_literals(python, [a, b]):
        return folded
    if code in (ops.SHL, ops.SHR):
        return _shift(ctx, code, a, b)
    type = common_type(ctx, [a, b], verb, nodes)
    if code in _BITWISE and type.is_float:
        raise needs_integers("a bitwise operator", type)
    type = type if code in _BITWISE else float_for(type) if code is ops.DIV else numeric(type)
    x, y = promote(ctx, a, type), promote(ctx, b, type)
    result = _power(ctx, x, y) if kind is ast.Pow else _arithmetic(ctx, code, x, y)
    return Scalar(result, origins([a, b], type))


def _library(ctx: Context, name: str, *args: Value) -> Value:
    return conversions.typed(ctx, ctx.library(name, *map(Scalar, args))).value


def _arithmetic(ctx: Context, code: ops.OpCode, x: Value, y: Value) -> Value:
    if code in (ops.FLOORDIV, ops.MOD):
        if x.scalar.is_float:
            return _library(ctx, "floor_divide" if code is ops.FLOORDIV else "floor_mod", x, y)
        if not (isinstance(y, Const) and y.value):
            ctx.do(ops.CHECK_DIVISOR, y)
    return ctx.emit(code, x, y, attr=ctx.float_mode if x.scalar.is_float else None)


def _power(ctx: Context, base: Value, exponent: Value) -> Value:
    type = base.scalar
    known = exponent.value if isinstance(exponent, Const) else None
    if type.is_float and known == -1:
        return _arithmetic(ctx, ops.DIV, Const(type, 1), base)
    # Up to the fourth power, multiplying is within the error that pow promises.
    if type.is_float and known not in (0, 1, 2, 3, 4):
        return _library(ctx, "pow", base, exponent)
    if known is None:
        return _library(ctx, "integer_power", base, exponent)
    if known < 0:
        message = "cannot raise an integer to a negative power"
        raise CompileError(Code.WRONG_TYPE, message, "convert the base, as in f64(x).")
    if known == 0:
        return Const(type, 1)
    result = base
    for bit in bin(int(known))[3:]:
        result = _arithmetic(ctx, ops.MUL, result, result)
        if bit == "1":
            result = _arithmetic(ctx, ops.MUL, result, base)
    return result


def _shift(ctx: Context, code: ops.OpCode, a: Number, count: Number) -> Scalar:
    deciding = [a] if isinstance(a, Scalar) else [a, count]
    type = numeric(common_type(ctx, deciding, "shift"))
    if type.is_float:
        raise needs_integers("a shift", type)
    if isinstance(count, Literal) and isinstance(count.value, int):
        amount: Value = Const(type, count.value if 0 <= count.value < type.bits else type.bits)
    else:
        amount = conversions.integer(ctx, count, "a shift count")
        if amount.scalar.bits > type.bits:  # Narrowing must not bring a large count into range.
            amount = ctx.cast(amount, amount.scalar.unsigned)
            amount = ctx.emit(ops.MIN, amount, Const(amount.scalar, type.bits))
    shifted = ctx.emit(code, promote(ctx, a, type), ctx.cast(amount, type))
    return Scalar(shifted, origins(deciding, type))


def unary(ctx: Context, kind: type[ast.unaryop], operand: Term) -> Term:
    if kind is not ast.Not and (result := methods.call(ctx, operand, f"__{_METHODS[kind]}__")):
        return result
    term = conversions.truth(ctx, operand) if kind is ast.Not else number(operand)
    if kind is ast.Invert and common_type(ctx, [term], "invert") is BOOL:
        fix = "write `not x` for its opposite, or ~i32(x) for Python's result."
        raise CompileError(Code.WRONG_TYPE, "~ on a bool is ambiguous", fix)
    python: dict[type[ast.unaryop], Callable[[Any], Any]] = {
        ast.Not: operator.not_,
        ast.Invert: operator.invert,
        ast.USub: operator.neg,
        ast.UAdd: operator.pos,
    }
    if folded := on_literals(python[kind], [term]):
        return folded
    scalar = conversions.typed(ctx, term)
    if kind is ast.Not:
        return Scalar(ctx.emit(ops.NOT, scalar.value))
    if kind is ast.Invert and scalar.type.is_float:
        raise needs_integers("~", scalar.type)
    value = ctx.cast(scalar.value, numeric(scalar.type))
    if kind is not ast.UAdd:
        value = ctx.emit(ops.NEG if kind is ast.USub else ops.NOT, value)
    return Scalar(value, scalar.origins)
