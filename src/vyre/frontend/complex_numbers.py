"""Complex numbers, as pairs of floats. A real operand gets a zero beside it, as in NumPy."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from vyre.errors import Code, CompileError
from vyre.frontend.context import Context
from vyre.frontend.conversions import Kind, promote, real_kind
from vyre.frontend.values import Complex, Literal, Number, Scalar, Term, Tuple, from_python, number
from vyre.ir import ops
from vyre.ir.nodes import Const, Value

Pair = tuple[Value, Value]

_ZERO = Literal(0.0)
_MAX_MULTIPLIED = 100  # Up to this power, as in NumPy.


def parts(term: Term) -> tuple[Number, Number]:
    real, imaginary = term.items if isinstance(term, Complex) else (term, _ZERO)
    return number(real), number(imaginary)


def pairs(ctx: Context, terms: Sequence[Term]) -> tuple[Kind, list[Pair]]:
    """The parts of each, in the type in which they are combined."""
    each = list(map(parts, terms))
    kind = real_kind([part for both in each for part in both])
    return kind, [(promote(ctx, a, kind.type), promote(ctx, b, kind.type)) for a, b in each]


def as_python(term: Term) -> complex | None:
    """The constant that it is, if any."""
    real, imaginary = parts(term)
    if isinstance(real, Literal) and isinstance(imaginary, Literal):
        return complex(real.value, imaginary.value) if isinstance(term, Complex) else real.value
    return None


def _library(ctx: Context, name: str, *operands: Pair) -> Pair:
    result = ctx.library(f"complex_{name}", *(Scalar(x) for pair in operands for x in pair))
    assert isinstance(result, Tuple)
    real, imaginary = (promote(ctx, number(x), operands[0][0].scalar) for x in result.items)
    return real, imaginary


def function(name: str, ctx: Context, z: Term) -> Term:
    """One of those in mathlib/complex_functions.py."""
    kind, (pair,) = pairs(ctx, [z])
    return Complex(tuple(map(kind.of, _library(ctx, name, pair))))


def _product(ctx: Context, x: Pair, y: Pair) -> Pair:
    def emit(code: ops.OpCode, a: Value, b: Value) -> Value:
        return ctx.emit(code, a, b, attr=ctx.float_mode)

    real = emit(ops.SUB, emit(ops.MUL, x[0], y[0]), emit(ops.MUL, x[1], y[1]))
    return real, emit(ops.ADD, emit(ops.MUL, x[0], y[1]), emit(ops.MUL, x[1], y[0]))


def _whole_power(ctx: Context, base: Pair, exponent: int) -> Pair:
    one = Const(base[0].scalar, 1), Const(base[0].scalar, 0)
    result = base if exponent else one
    for bit in bin(abs(exponent))[3:]:
        result = _product(ctx, result, result)
        if bit == "1":
            result = _product(ctx, result, base)
    return _library(ctx, "divide", one, result) if exponent < 0 else result


def binary(kind: type[ast.operator], ctx: Context, left: Term, right: Term) -> Term:
    common, (x, y) = pairs(ctx, [left, right])
    result: Sequence[Value]
    if kind in (ast.Add, ast.Sub):
        code = ops.ADD if kind is ast.Add else ops.SUB
        result = [ctx.emit(code, a, b, attr=ctx.float_mode) for a, b in zip(x, y, strict=True)]
    elif kind is ast.Mult:
        result = _product(ctx, x, y)
    elif kind is ast.Div:
        result = _library(ctx, "divide", x, y)
    elif kind is not ast.Pow:
        raise not_defined()
    elif isinstance(right, Literal) and right.value in range(-_MAX_MULTIPLIED, _MAX_MULTIPLIED):
        result = _whole_power(ctx, x, int(right.value))
    else:
        result = _library(ctx, "power", x, y)
    return Complex(tuple(map(common.of, result)))


def conjugate(ctx: Context, z: Term) -> Term:
    if not isinstance(z, Complex):
        return z
    if (constant := as_python(z)) is not None:
        return from_python(constant.conjugate())
    kind, ((real, imaginary),) = pairs(ctx, [z])
    return Complex((kind.of(real), kind.of(ctx.emit(ops.NEG, imaginary))))


def not_defined() -> CompileError:
    message = "this operation does not take complex numbers"
    return CompileError(Code.WRONG_TYPE, message, "apply it to z.real, z.imag or abs(z).")
