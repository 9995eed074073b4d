"""Compile the functions on numbers: Python's built-ins, the math module and vyre's own."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

from vyre.errors import Code, CompileError
from vyre.frontend import conversions, indexing, intrinsics, methods, operators
from vyre.frontend.context import Context
from vyre.frontend.conversions import common_type, float_for, origins, promote, typed
from vyre.frontend.operators import needs_integers, numeric, on_literals
from vyre.frontend.parallel import named_type
from vyre.frontend.values import Literal, Scalar, Term, Tuple, number
from vyre.ir import ops
from vyre.ir.nodes import Const, Value
from vyre.ir.types import BOOL, F64, U32

# The functions of the math module that mathlib has under the same name, by number of arguments.
_ONE_ARGUMENT = """
    acos acosh asin asinh atan atanh cbrt cos cosh degrees erf erfc exp exp2 expm1 frexp gamma
    isfinite isinf isnan lgamma log10 log1p log2 modf radians sin sinh tan tanh ulp
"""
_TWO_ARGUMENTS = "atan2 copysign fmod nextafter pow remainder"

_REL_TOL, _ABS_TOL = Literal(1e-9), Literal(0.0)


def _floats(ctx: Context, terms: Sequence[Term]) -> list[Value]:
    numbers = [number(term) for term in terms]
    type = float_for(common_type(ctx, numbers, "combine"))
    return [promote(ctx, term, type) for term in numbers]


def _real(name: str, ctx: Context, *terms: Term) -> Term:
    folded = on_literals(getattr(math, name), terms)
    return folded or ctx.library(name, *map(Scalar, _floats(ctx, terms)))


def _unary_real(name: str, ctx: Context, x: Term, /) -> Term:
    return _real(name, ctx, x)


def _binary_real(name: str, ctx: Context, x: Term, y: Term, /) -> Term:
    return _real(name, ctx, x, y)


def _log(ctx: Context, x: Term, base: Term | None = None, /) -> Term:
    if base is None:
        return _real("log", ctx, x)
    if folded := on_literals(math.log, [x, base]):
        return folded
    return ctx.library("log_base", *map(Scalar, _floats(ctx, [x, base])))


def _hypot(ctx: Context, x: Term, /, *rest: Term) -> Term:
    first, *others = map(Scalar, _floats(ctx, [x, *rest]))
    start = _absolute(ctx, first)
    return reduce(lambda total, term: ctx.library("hypot", total, term), others, start)


def _distance(ctx: Context, p: Term, q: Term, /) -> Term:
    if not (isinstance(p, Tuple) and isinstance(q, Tuple) and len(p.items) == len(q.items) > 0):
        message = "math.dist needs two tuples of one length"
        raise CompileError(Code.BAD_CALL, message, "call it as in math.dist((x, y), (0, 0)).")
    ends = [Scalar(value) for value in _floats(ctx, p.items + q.items)]
    pairs = zip(ends, ends[len(p.items) :], strict=False)
    return _hypot(ctx, *(operators.binary(ctx, ast.Sub, a, b) for a, b in pairs))


def _ldexp(ctx: Context, x: Term, exponent: Term, /) -> Term:
    power = Scalar(conversions.integer(ctx, exponent, "an exponent"))
    folded = on_literals(math.ldexp, [x, exponent])
    return folded or ctx.library("ldexp", Scalar(_floats(ctx, [x])[0]), power)


def _isclose(
    ctx: Context, a: Term, b: Term, *, rel_tol: Term = _REL_TOL, abs_tol: Term = _ABS_TOL
) -> Term:
    return ctx.library("isclose", *map(Scalar, _floats(ctx, [a, b, rel_tol, abs_tol])))


def _float_operation(code: ops.OpCode, python: Callable[..., float], ctx: Context, x: Term) -> Term:
    return on_literals(python, [x]) or Scalar(ctx.emit(code, *_floats(ctx, [x])))


def _fma(ctx: Context, a: Term, b: Term, c: Term) -> Term:
    return Scalar(ctx.emit(ops.FMA, *_floats(ctx, [a, b, c])))


def _to_whole(code: ops.OpCode, python: Callable[[float], int], ctx: Context, x: Term) -> Term:
    if isinstance(x, Literal) and isinstance(x.value, float) and math.isfinite(x.value):
        return Literal(math.copysign(python(x.value), x.value))
    if not common_type(ctx, [number(x)], "round").is_float:
        return x
    return Scalar(ctx.emit(code, typed(ctx, x).value))


def _round(ctx: Context, number: Term, ndigits: Term | None = None) -> Term:
    if ndigits is not None:
        fix = "use round(x * 100.0) / 100.0, which is NumPy's way and can differ from Python's."
        raise CompileError(Code.BAD_CALL, "round takes no number of digits in a kernel", fix)
    return _to_whole(ops.ROUND, round, ctx, number)


def _absolute(ctx: Context, x: Term, /) -> Term:
    if folded := methods.call(ctx, x, "__abs__") or on_literals(abs, [x]):
        return folded
    scalar = typed(ctx, x)
    return Scalar(ctx.emit(ops.ABS, ctx.cast(scalar.value, numeric(scalar.type))), scalar.origins)


def _extreme(code: ops.OpCode, ctx: Context, first: Term, /, *rest: Term) -> Term:
    items = first.items if isinstance(first, Tuple) and not rest else (first, *rest)
    numbers = [number(term) for term in items]
    if not numbers or not (rest or isinstance(first, Tuple)):
        raise CompileError(Code.BAD_CALL, f"{code} needs two numbers or more", "pass another.")
    literals = [term.value for term in numbers if isinstance(term, Literal)]
    if len(literals) == len(numbers):
        if any(isinstance(value, float) for value in literals):
            literals = [_as_float(value) for value in literals]
        ranked = sorted(literals, key=lambda value: (value, str(value)[0] != "-"))
        nans = [value for value in literals if value != value]
        return Literal((nans or ranked)[0 if code is ops.MIN else -1])
    type = common_type(ctx, numbers, f"take the {code} of")
    values = [promote(ctx, term, type) for term in numbers]
    return Scalar(reduce(lambda a, b: ctx.emit(code, a, b), values), origins(numbers, type))


def _as_float(value: float) -> float:
    if not conversions.fits(Literal(value), F64):
        raise conversions.does_not_fit(Literal(value), F64)
    return float(value)


def _divmod(ctx: Context, a: Term, b: Term, /) -> Term:
    if result := methods.binary(ctx, "__divmod__", "__rdivmod__", a, b):
        return result
    a, b = number(a), number(b)
    return Tuple(tuple(operators.binary(ctx, kind, a, b) for kind in (ast.FloorDiv, ast.Mod)))


def _pow(ctx: Context, base: Term, exp: Term) -> Term:
    return operators.binary(ctx, ast.Pow, base, exp)


def _length(ctx: Context, x: Term, /) -> Term:
    if isinstance(x, Tuple):
        return methods.call(ctx, x, "__len__") or Literal(len(x.items))
    return indexing.shape(ctx, indexing.accessible(x))[0]


def _integers(ctx: Context, name: str, *terms: Term) -> list[Value]:
    numbers = [number(term) for term in terms]
    type = numeric(common_type(ctx, numbers, f"take the {name} of"))
    if type.is_float:
        raise needs_integers(name, type)
    return [promote(ctx, term, type) for term in numbers]


def _count_bits(code: ops.OpCode, ctx: Context, x: Term) -> Term:
    return Scalar(ctx.emit(code, *_integers(ctx, code.name, x)))


def _multiply_high(ctx: Context, a: Term, b: Term) -> Term:
    return Scalar(ctx.emit(ops.MULHI, *_integers(ctx, "mulhi", a, b)))


def _rotate(left: bool, ctx: Context, x: Term, count: Term) -> Term:
    (value,) = _integers(ctx, "rotation", x)
    amount = ctx.cast(conversions.integer(ctx, count, "a count"), value.scalar)
    rotated = ctx.emit(ops.ROTL, value, amount if left else ctx.emit(ops.NEG, amount))
    return Scalar(rotated, origins([x], value.scalar))


def _bitcast(ctx: Context, dtype: Term, x: Term) -> Term:
    type, term = named_type(dtype), number(x)
    if not isinstance(term, Scalar) and type is not BOOL:
        # A literal has no size of its own, so it takes the target's.
        negative, real = min(term.options) < 0, conversions.default_type(term).is_float
        kind = float_for(type.unsigned) if real else type.unsigned
        wraps = negative and not real and min(term.options) >= -(1 << type.bits - 1)
        term = Scalar((conversions.convert if wraps else promote)(ctx, term, kind))
    value = typed(ctx, term).value
    if value.scalar.bits != type.bits or type is BOOL:
        message = f"cannot bitcast {value.scalar} to {type}"
        fix = f"bitcast between numbers of one size; {type}(...) converts the value, not the bits."
        raise CompileError(Code.WRONG_TYPE, message, fix)
    return Scalar(ctx.emit(ops.BITCAST, value, type=type))


def _words(ctx: Context, term: Term, what: str) -> list[Term]:
    """The low and high halves of an integer taken modulo 2**64, with no needless 64-bit type."""
    value = conversions.integer(ctx, term, what)
    if isinstance(value, Const):
        return [Scalar(Const(U32, value.value >> shift)) for shift in (0, 32)]
    high = ctx.emit(ops.SHR, value, Const(value.scalar, 32))
    return [Scalar(ctx.cast(half, U32)) for half in (value, high)]


def _random(name: str, ctx: Context, seed: Term, counter: Term) -> Term:
    return ctx.library(name, *_words(ctx, seed, "a seed"), *_words(ctx, counter, "a counter"))


LOWERINGS: dict[object, Callable[..., Term]] = {
    abs: _absolute,
    divmod: _divmod,
    len: _length,
    max: partial(_extreme, ops.MAX),
    min: partial(_extreme, ops.MIN),
    pow: _pow,
    round: _round,
    math.ceil: partial(_to_whole, ops.CEIL, math.ceil),
    math.floor: partial(_to_whole, ops.FLOOR, math.floor),
    math.trunc: partial(_to_whole, ops.TRUNC, math.trunc),
    math.fabs: partial(_float_operation, ops.ABS, math.fabs),
    math.sqrt: partial(_float_operation, ops.SQRT, math.sqrt),
    math.dist: _distance,
    math.hypot: _hypot,
    math.isclose: _isclose,
    math.ldexp: _ldexp,
    math.log: _log,
    getattr(math, "fma", intrinsics.fma): _fma,  # Python 3.13 and later.
    **{getattr(math, name): partial(_unary_real, name) for name in _ONE_ARGUMENT.split()},
    **{getattr(math, name): partial(_binary_real, name) for name in _TWO_ARGUMENTS.split()},
    intrinsics.bitcast: _bitcast,
    intrinsics.clz: partial(_count_bits, ops.CLZ),
    intrinsics.ctz: partial(_count_bits, ops.CTZ),
    intrinsics.fma: _fma,
    intrinsics.mulhi: _multiply_high,
    intrinsics.popcount: partial(_count_bits, ops.POPCOUNT),
    intrinsics.random_f32: partial(_random, "random_f32"),
    intrinsics.random_u32: partial(_random, "random_u32"),
    intrinsics.rotl: partial(_rotate, True),
    intrinsics.rotr: partial(_rotate, False),
}
