"""NumPy's and cmath's elementwise functions, in terms of the operators and of `math`."""

from __future__ import annotations

import ast
import cmath
import math
from functools import partial

import numpy as np

from vyre.frontend import coercion, complex_numbers, conversions, lifting, numeric, operators
from vyre.frontend.comparisons import compare
from vyre.frontend.constants import constant_integer
from vyre.frontend.context import Context
from vyre.frontend.indexing import complex_part
from vyre.frontend.layouts import COMPLEX
from vyre.frontend.lifting import Lowering, lifted
from vyre.frontend.merging import select
from vyre.frontend.values import NONE, Literal, Static, Term, number

_SAME_NAME = """
    cbrt ceil copysign cos cosh degrees exp exp2 expm1 fabs floor frexp isfinite isinf isnan ldexp
    log log10 log1p log2 modf nextafter radians sin sinh sqrt tan tanh trunc
"""
_OTHER_NAMES: dict[object, object] = {
    **{getattr(np, f"arc{name}"): getattr(math, f"a{name}") for name in ("sin", "cos", "tan")},
    **{getattr(np, f"arc{name}"): getattr(math, f"a{name}") for name in ("sinh", "cosh", "tanh")},
    np.absolute: abs,
    np.arctan2: math.atan2,
    np.deg2rad: math.radians,
    np.divmod: divmod,
    np.hypot: math.hypot,
    np.maximum: max,
    np.minimum: min,
    np.rad2deg: math.degrees,
    np.rint: round,
}
_OPERATORS: dict[object, type[ast.operator]] = {
    np.add: ast.Add,
    np.bitwise_and: ast.BitAnd,
    np.bitwise_or: ast.BitOr,
    np.bitwise_xor: ast.BitXor,
    np.divide: ast.Div,
    np.floor_divide: ast.FloorDiv,
    np.left_shift: ast.LShift,
    np.multiply: ast.Mult,
    np.power: ast.Pow,
    np.remainder: ast.Mod,
    np.right_shift: ast.RShift,
    np.subtract: ast.Sub,
}
_COMPARISONS: dict[object, type[ast.cmpop]] = {
    np.equal: ast.Eq,
    np.greater: ast.Gt,
    np.greater_equal: ast.GtE,
    np.less: ast.Lt,
    np.less_equal: ast.LtE,
    np.not_equal: ast.NotEq,
}

_RTOL, _ATOL = Literal(1e-5), Literal(1e-8)


def _call(function: object, ctx: Context, *terms: Term) -> Term:
    return numeric.LOWERINGS[function](ctx, *terms)


def _ufunc(count: int, lowering: Lowering) -> Lowering:
    """With just so many operands, since NumPy takes one more for `out`. A tuple is a vector."""

    def operands(ctx: Context, *terms: Term) -> list[Term]:
        return [lifting.as_vector(ctx, term) for term in terms]

    def unary(ctx: Context, x: Term, /) -> Term:
        return lowering(ctx, *operands(ctx, x))

    def binary(ctx: Context, x: Term, y: Term, /) -> Term:
        return lowering(ctx, *operands(ctx, x, y))

    return unary if count == 1 else binary


def _each(function: Lowering) -> Lowering:
    return lambda ctx, *terms: lifting.each(ctx, partial(function, ctx), *terms)


def _operator(kind: type[ast.operator], ctx: Context, x: Term, y: Term) -> Term:
    return operators.binary(ctx, kind, x, y)


def _comparison(kind: type[ast.cmpop], ctx: Context, x: Term, y: Term) -> Term:
    return compare(ctx, kind, x, y)


def _unary(kind: type[ast.unaryop], ctx: Context, x: Term) -> Term:
    return operators.unary(ctx, kind, x)


def _logical(kind: type[ast.operator], ctx: Context, x: Term, y: Term) -> Term:
    return operators.binary(ctx, kind, conversions.truth(ctx, x), conversions.truth(ctx, y))


def _choose(ctx: Context, condition: Term, x: Term, y: Term) -> Term:
    test, (x, y) = conversions.truth(ctx, condition), lifting.common(ctx, [x, y])
    if isinstance(test, Literal):
        return x if test.value else y
    return select(ctx, test.value, x, y)


def _where(ctx: Context, condition: Term, x: Term, y: Term, /) -> Term:
    return _each(_choose)(ctx, *(lifting.as_vector(ctx, term) for term in (condition, x, y)))


def _clip(ctx: Context, a: Term, a_min: Term = NONE, a_max: Term = NONE) -> Term:
    a = lifting.as_vector(ctx, a)
    for function, bound in ((max, a_min), (min, a_max)):
        if not (isinstance(bound, Static) and bound.object is None):
            a = _call(function, ctx, a, lifting.as_vector(ctx, bound))
    return a


def _sign(ctx: Context, x: Term) -> Term:
    """A NaN stays one, and -0 gives 0."""
    type = conversions.type_of(number(x))
    result = _choose(ctx, compare(ctx, ast.Eq, x, Literal(0)), Literal(0), x)
    result = _choose(ctx, compare(ctx, ast.Gt, x, Literal(0)), Literal(1), result)
    if not (type.is_signed or type.is_float):
        return result
    return _choose(ctx, compare(ctx, ast.Lt, x, Literal(0)), Literal(-1), result)


def _signbit(ctx: Context, x: Term) -> Term:
    return compare(ctx, ast.Lt, _call(math.copysign, ctx, Literal(1.0), x), Literal(0.0))


def _ignoring_nan(function: object, ctx: Context, x: Term, y: Term) -> Term:
    x = _choose(ctx, compare(ctx, ast.NotEq, x, x), y, x)
    return _call(function, ctx, x, _choose(ctx, compare(ctx, ast.NotEq, y, y), x, y))


def _is_integer(*terms: Term) -> bool:
    return not any(conversions.type_of(number(term)).is_float for term in terms)


def _fmod(ctx: Context, x: Term, y: Term) -> Term:
    if not _is_integer(x, y):
        return _call(math.fmod, ctx, x, y)
    rest = operators.binary(ctx, ast.Mod, x, y)
    signs = (compare(ctx, ast.Lt, term, Literal(0)) for term in (x, y))
    is_floored = _logical(ast.BitAnd, ctx, rest, _logical(ast.BitXor, ctx, *signs))
    return operators.binary(ctx, ast.Sub, rest, _choose(ctx, is_floored, y, Literal(0)))


def _reciprocal(ctx: Context, x: Term) -> Term:
    if _is_integer(x):
        return _choose(ctx, compare(ctx, ast.Eq, _call(abs, ctx, x), Literal(1)), x, Literal(0))
    return operators.binary(ctx, ast.Div, Literal(1), x)


def _heaviside(ctx: Context, x: Term, at_zero: Term) -> Term:
    step = _call(max, ctx, _sign(ctx, x), Literal(0.0))
    return _choose(ctx, compare(ctx, ast.Eq, x, Literal(0)), at_zero, step)


def _logaddexp(ctx: Context, x: Term, y: Term) -> Term:
    is_tie = compare(ctx, ast.Eq, x, y)  # Equal infinities have no difference.
    gap = _call(abs, ctx, _choose(ctx, is_tie, Literal(0.0), operators.binary(ctx, ast.Sub, x, y)))
    rest = _call(math.log1p, ctx, _call(math.exp, ctx, operators.unary(ctx, ast.USub, gap)))
    mean = _operator(ast.Mult, ctx, Literal(0.5), x), _operator(ast.Mult, ctx, Literal(0.5), y)
    # At a tie each operand has half of the slope, which the greater of the two would not say.
    larger = _choose(ctx, is_tie, _operator(ast.Add, ctx, *mean), _call(max, ctx, x, y))
    return operators.binary(ctx, ast.Add, larger, rest)


def _isclose(ctx: Context, a: Term, b: Term, rtol: Term = _RTOL, atol: Term = _ATOL) -> Term:
    def test(ctx: Context, x: Term, y: Term) -> Term:
        room = _operator(ast.Add, ctx, atol, _operator(ast.Mult, ctx, rtol, _call(abs, ctx, y)))
        is_near = compare(ctx, ast.LtE, _call(abs, ctx, _operator(ast.Sub, ctx, x, y)), room)
        is_near = _logical(ast.BitAnd, ctx, is_near, _call(math.isfinite, ctx, y))
        return _logical(ast.BitOr, ctx, is_near, compare(ctx, ast.Eq, x, y))

    return _each(test)(ctx, lifting.as_vector(ctx, a), lifting.as_vector(ctx, b))


def _round(ctx: Context, a: Term, decimals: Term | None = None) -> Term:
    digits = 0 if decimals is None else constant_integer(decimals, "the number of decimals")

    def rounded(ctx: Context, x: Term) -> Term:
        if not digits or (digits > 0 and _is_integer(x)):
            return _call(round, ctx, x)
        scale = Literal(10.0 ** abs(digits))
        there, back = (ast.Mult, ast.Div) if digits > 0 else (ast.Div, ast.Mult)
        result = _operator(back, ctx, _call(round, ctx, _operator(there, ctx, x, scale)), scale)
        return coercion.coerce(ctx, result, coercion.type_of(x)) if _is_integer(x) else result

    return _each(rounded)(ctx, lifting.as_vector(ctx, a))


def _angle(ctx: Context, z: Term) -> Term:
    return _call(math.atan2, ctx, complex_part(1, ctx, z), complex_part(0, ctx, z))


def _of_complex(function: object, ctx: Context, z: Term) -> Term:
    return _call(function, ctx, coercion.construct(ctx, COMPLEX, [z]))


def _rect(ctx: Context, size: Term, angle: Term) -> Term:
    parts = [_operator(ast.Mult, ctx, size, _call(f, ctx, angle)) for f in (math.cos, math.sin)]
    return coercion.construct(ctx, COMPLEX, parts)


conjugate = _ufunc(1, _each(complex_numbers.conjugate))

_UFUNCS: dict[object, Lowering] = {
    **{getattr(np, name): numeric.LOWERINGS[getattr(math, name)] for name in _SAME_NAME.split()},
    **{ufunc: numeric.LOWERINGS[function] for ufunc, function in _OTHER_NAMES.items()},
    **{ufunc: partial(_operator, kind) for ufunc, kind in _OPERATORS.items()},
    **{ufunc: partial(_comparison, kind) for ufunc, kind in _COMPARISONS.items()},
    np.conjugate: conjugate,
    np.fmax: lifted(partial(_ignoring_nan, max), is_exact=True),
    np.fmin: lifted(partial(_ignoring_nan, min), is_exact=True),
    np.fmod: lifted(_fmod, is_exact=True),
    np.heaviside: lifted(_heaviside, is_exact=True),
    np.invert: partial(_unary, ast.Invert),
    np.logaddexp: lifted(_logaddexp),
    np.logical_and: _each(partial(_logical, ast.BitAnd)),
    np.logical_not: _each(partial(_unary, ast.Not)),
    np.logical_or: _each(partial(_logical, ast.BitOr)),
    np.logical_xor: _each(partial(_logical, ast.BitXor)),
    np.negative: partial(_unary, ast.USub),
    np.positive: partial(_unary, ast.UAdd),
    np.reciprocal: lifted(_reciprocal, lambda ctx, z: _operator(ast.Div, ctx, Literal(1), z)),
    np.sign: lifted(_sign, is_exact=True),
    np.signbit: lifted(_signbit),
    np.square: lambda ctx, x: operators.binary(ctx, ast.Mult, x, x),
}

LOWERINGS: dict[object, Lowering] = {
    **{ufunc: _ufunc(getattr(ufunc, "nin", 1), each) for ufunc, each in _UFUNCS.items()},
    np.angle: _ufunc(1, _angle),
    np.around: _round,
    np.clip: _clip,
    np.imag: _ufunc(1, partial(complex_part, 1)),
    np.isclose: _isclose,
    np.real: _ufunc(1, partial(complex_part, 0)),
    np.round: _round,
    np.where: _where,
    **{
        getattr(cmath, name): _ufunc(1, partial(_of_complex, getattr(math, name)))
        for name in f"{numeric.ALSO_COMPLEX} isfinite isinf isnan".split()
    },
    cmath.phase: _ufunc(1, _angle),
    cmath.rect: _ufunc(2, _rect),
}
