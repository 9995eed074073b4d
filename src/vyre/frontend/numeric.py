"""Compile the functions on numbers: Python's built-ins, the math module and vyre's own."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce, wraps

from vyre.errors import Code, CompileError
from vyre.frontend import (
    complex_numbers,
    conversions,
    halves,
    intrinsics,
    lifting,
    methods,
    operators,
    views,
)
from vyre.frontend.context import Context
from vyre.frontend.conversions import Kind, common_kind, numeric, promote, real_kind, type_of, typed
from vyre.frontend.layouts import HalfType
from vyre.frontend.lifting import lifted
from vyre.frontend.operators import needs_integers, on_literals
from vyre.frontend.parallel import named_type
from vyre.frontend.values import (
    Half,
    Literal,
    Number,
    Origin,
    Scalar,
    Static,
    Term,
    Tuple,
    describe,
    number,
)
from vyre.ir import ops
from vyre.ir.nodes import Const, Value
from vyre.ir.types import BOOL, F32, F64, I32, I64, SCALAR_TYPES, U8, U16, U32, U64, ScalarType

# The functions of the math module that mathlib has under the same name, by number of arguments.
_ONE_ARGUMENT = """
    acos acosh asin asinh atan atanh cbrt cos cosh degrees erf erfc exp exp2 expm1 frexp gamma
    isfinite isinf isnan lgamma log10 log1p log2 modf radians sin sinh tan tanh ulp
"""
_TWO_ARGUMENTS = "atan2 copysign fmod nextafter pow remainder"
ALSO_COMPLEX = "cos cosh exp log sin sinh sqrt tan tanh"
# What they make of a small float needs no rounding.
_EXACT = "ceil copysign fabs floor fmod frexp modf remainder trunc".split()

_REL_TOL, _ABS_TOL = Literal(1e-9), Literal(0.0)


def _floats(ctx: Context, terms: Sequence[Term]) -> list[Scalar]:
    numbers = [number(term) for term in terms]
    kind = real_kind(numbers)
    return [kind.of(promote(ctx, term, kind.type)) for term in numbers]


def _on_floats(ctx: Context, name: str, terms: Sequence[Term], *others: Term) -> Term:
    """A function of the math library. It needs named types, which its results then lose again."""
    floats = _floats(ctx, terms)

    def returned(term: Term) -> Term:
        if isinstance(term, Tuple):
            return Tuple(tuple(map(returned, term.items)))
        assert isinstance(term, Scalar)
        return Scalar(
            term.value,
            {"f": floats[0].origin, "i": Origin.COMPUTED}.get(term.type.kind, Origin.NAMED),
        )

    return returned(ctx.library(name, *(Scalar(x.value) for x in floats), *others))


def _real(name: str, ctx: Context, *terms: Term) -> Term:
    return on_literals(getattr(math, name), terms) or _on_floats(ctx, name, terms)


def _unary_real(name: str, ctx: Context, x: Term, /) -> Term:
    return _real(name, ctx, x)


def _binary_real(name: str, ctx: Context, x: Term, y: Term, /) -> Term:
    return _real(name, ctx, x, y)


def _log(ctx: Context, x: Term, base: Term | None = None, /) -> Term:
    if base is None:
        return _real("log", ctx, x)
    if folded := on_literals(math.log, [x, base]):
        return folded
    return _on_floats(ctx, "log_base", [x, base])


def _hypot(ctx: Context, x: Term, /, *rest: Term) -> Term:
    first, *others = _floats(ctx, [x, *rest])
    start = _absolute(ctx, first)
    return reduce(lambda total, term: _on_floats(ctx, "hypot", [total, term]), others, start)


def _distance(ctx: Context, p: Term, q: Term, /) -> Term:
    if not (isinstance(p, Tuple) and isinstance(q, Tuple) and len(p.items) == len(q.items) > 0):
        message = "math.dist needs two tuples of one length"
        raise CompileError(Code.BAD_CALL, message, "call it as in math.dist((x, y), (0, 0)).")
    ends = _floats(ctx, p.items + q.items)
    pairs = zip(ends, ends[len(p.items) :], strict=False)
    return _hypot(ctx, *(operators.binary(ctx, ast.Sub, a, b) for a, b in pairs))


def _ldexp(ctx: Context, x: Term, exponent: Term, /) -> Term:
    def scaled(count: Term, ctx: Context, real: Term) -> Term:
        power = Scalar(conversions.integer(ctx, count, "an exponent"))
        return on_literals(math.ldexp, [real, count]) or _on_floats(ctx, "ldexp", [real], power)

    return lifting.each(ctx, lambda a, n: lifting.lift(ctx, partial(scaled, n), [a]), x, exponent)


def _isclose(
    ctx: Context, a: Term, b: Term, *, rel_tol: Term = _REL_TOL, abs_tol: Term = _ABS_TOL
) -> Term:
    return _on_floats(ctx, "isclose", [a, b, rel_tol, abs_tol])


def _emit(ctx: Context, code: ops.OpCode, operands: Sequence[Scalar]) -> Scalar:
    return Scalar(ctx.emit(code, *(operand.value for operand in operands)), operands[0].origin)


def _float_operation(code: ops.OpCode, python: Callable[..., float], ctx: Context, x: Term) -> Term:
    return on_literals(python, [x]) or _emit(ctx, code, _floats(ctx, [x]))


def _fma(ctx: Context, a: Term, b: Term, c: Term) -> Term:
    return _emit(ctx, ops.FMA, _floats(ctx, [a, b, c]))


def _to_whole(code: ops.OpCode, python: Callable[[float], int], ctx: Context, x: Term) -> Term:
    if isinstance(x, Literal) and isinstance(x.value, float) and math.isfinite(x.value):
        return Literal(math.copysign(python(x.value), x.value))
    return _emit(ctx, code, [typed(ctx, x)]) if type_of(number(x)).is_float else x


def _round(ctx: Context, number: Term, ndigits: Term | None = None) -> Term:
    if ndigits is not None:
        fix = "use round(x * 100.0) / 100.0, which is NumPy's way and can differ from Python's."
        raise CompileError(Code.BAD_CALL, "round takes no number of digits in a kernel", fix)
    return _to_whole(ops.ROUND, round, ctx, number)


def _absolute(ctx: Context, x: Term, /) -> Term:
    if folded := methods.call(ctx, x, "__abs__") or on_literals(abs, [x]):
        return folded
    return operators.signed_operation(ctx, ops.ABS, number(x))


def _extreme(code: ops.OpCode, ctx: Context, first: Term, /, *rest: Term) -> Term:
    items = first.items if isinstance(first, Tuple) and not rest else (first, *rest)
    if not items or not (rest or isinstance(first, Tuple)):
        raise CompileError(Code.BAD_CALL, f"{code} needs two numbers or more", "pass another.")
    return lifting.lift(ctx, partial(_real_extreme, code), items, is_exact=True)


def _real_extreme(code: ops.OpCode, ctx: Context, *items: Term) -> Term:
    numbers = [number(term) for term in items]
    literals = [term.value for term in numbers if isinstance(term, Literal)]
    if len(literals) == len(numbers):
        if any(isinstance(value, float) for value in literals):
            literals = [_as_float(value) for value in literals]
        ranked = sorted(literals, key=lambda value: (value, str(value)[0] != "-"))
        nans = [value for value in literals if value != value]
        return Literal((nans or ranked)[0 if code is ops.MIN else -1])
    kind = common_kind(numbers, f"take the {code} of")
    if kind.is_exact and kind.type is U64:
        numbers, kind = _beside_u64(ctx, code, numbers, kind)
    values = [promote(ctx, term, kind.type) for term in numbers]
    return kind.of(reduce(lambda a, b: ctx.emit(code, a, b), values))


def _beside_u64(
    ctx: Context, code: ops.OpCode, numbers: Sequence[Number], kind: Kind
) -> tuple[list[Number], Kind]:
    """Clamp what cannot be the greatest or the least, so that one type holds them all."""
    scalars = [typed(ctx, term) for term in numbers]
    if not any(scalar.type.is_signed for scalar in scalars):
        return list(numbers), kind
    bound = 0 if code is ops.MAX else I64.max
    clamped: list[Number] = [
        kind.of(ctx.emit(code, x.value, Const(x.type, bound)))
        if (x.type.is_signed if code is ops.MAX else x.type is U64)
        else x
        for x in scalars
    ]
    return clamped, kind._replace(type=U64 if code is ops.MAX else I64)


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
    return views.shape(ctx, views.as_view(x))[0]


def _integers(ctx: Context, name: str, *terms: Term) -> list[Scalar]:
    """The operands of a function whose result depends on their width, in a named type."""
    numbers = [number(term) for term in terms]
    if (kind := common_kind(numbers, f"take the {name} of")).type.is_float:
        raise needs_integers(name, kind.type)
    if named := [term for term in numbers if isinstance(term, Scalar) and not term.unnamed]:
        type = numeric(common_kind(named, f"take the {name} of")).type
    else:
        type = U64 if kind.type is U64 else I64 if kind.origin is Origin.WIDE else I32
    return [Scalar(promote(ctx, term, type)) for term in numbers]


def _count_bits(code: ops.OpCode, ctx: Context, x: Term) -> Term:
    kind = common_kind([number(x)], "count")
    if kind.is_exact and code is not ops.CLZ:
        x = Scalar(promote(ctx, number(x), U64 if kind.type is U64 else I64))
    count = _emit(ctx, code, _integers(ctx, code.name, x))
    return Scalar(ctx.cast(count.value, I32), Origin.COMPUTED) if kind.is_exact else count


def _multiply_high(ctx: Context, a: Term, b: Term) -> Term:
    return _emit(ctx, ops.MULHI, _integers(ctx, "mulhi", a, b))


def _rotate(left: bool, ctx: Context, x: Term, count: Term) -> Term:
    (scalar,) = _integers(ctx, "rotation", x)
    amount = ctx.cast(conversions.integer(ctx, count, "a count"), scalar.type)
    return Scalar(ctx.emit(ops.ROTL, scalar.value, amount if left else ctx.emit(ops.NEG, amount)))


def _table_shuffle(ctx: Context, table: Term, index: Term) -> Term:
    if not isinstance(table, Tuple) or len(table.items) != 16:
        message = f"vy.table_shuffle takes a tuple of 16 bytes, not {describe(table)}"
        fix = "make it a tuple outside the kernel and pad it with zeros, or index an array."
        raise CompileError(Code.WRONG_TYPE, message, fix)
    words: list[Value] = [Const(U64, 0)] * 2
    for k, item in enumerate(table.items):
        byte = ctx.cast(conversions.lossless(ctx, item, U8, "a table of bytes"), U64)
        placed = ctx.emit(ops.SHL, byte, Const(U64, k % 8 * 8))
        words[k // 8] = ctx.emit(ops.OR, words[k // 8], placed)
    place = ctx.cast(conversions.integer(ctx, index, "an index"), U8)
    return Scalar(ctx.emit(ops.TABLE_SHUFFLE, *words, place))


def _bitcast(ctx: Context, dtype: Term, x: Term) -> Term:
    if isinstance(dtype, Static) and isinstance(dtype.object, HalfType):
        bits = conversions.typed(ctx, _bitcast(ctx, Static(U16), x))
        return halves.unpacked(ctx, bits.value, dtype.object)
    type = named_type(dtype)
    term = Scalar(halves.packed(ctx, x)) if isinstance(x, Half) else number(x)
    is_named = isinstance(term, Scalar) and not term.unnamed
    value = term.value if isinstance(term, Scalar) and is_named else _sized(ctx, term, type)
    if value.scalar.bits != type.bits or type is BOOL:
        message = f"cannot bitcast {value.scalar} to {type}"
        fix = f"bitcast between numbers of one size; {type}(...) converts the value, not the bits."
        raise CompileError(Code.WRONG_TYPE, message, fix)
    return Scalar(ctx.emit(ops.BITCAST, value, type=type))


def _sized(ctx: Context, term: Number, like: ScalarType) -> Value:
    """An unnamed number has no size of its own, so it takes that of `like`, with either sign."""
    if type_of(term).is_float:
        return promote(ctx, term, F64 if like.bits == 64 else F32)
    unsigned, signed = like.unsigned, SCALAR_TYPES[f"i{like.size * 8}"]
    if not isinstance(term, Scalar):
        return promote(ctx, term, signed if min(term.options) < 0 else unsigned)
    if term.type.bits > like.bits:
        for code, type in ((ops.MIN, signed), (ops.MAX, unsigned)):
            ctx.checked(ops.CAST, type, ctx.emit(code, term.value, Const(term.type, 0)))
    return ctx.cast(term.value, unsigned)


def _words(ctx: Context, term: Term, what: str) -> list[Term]:
    """The low and high halves of an integer taken modulo 2**64, with no needless 64-bit type."""
    value = conversions.integer(ctx, term, what)
    if isinstance(value, Const):
        return [Scalar(Const(U32, value.value >> shift)) for shift in (0, 32)]
    high = ctx.emit(ops.SHR, value, Const(value.scalar, 32))
    return [Scalar(ctx.cast(half, U32)) for half in (value, high)]


def _random(name: str, ctx: Context, seed: Term, counter: Term) -> Term:
    return ctx.library(name, *_words(ctx, seed, "a seed"), *_words(ctx, counter, "a counter"))


def _complex_test(name: str, ctx: Context, z: Term) -> Term:
    a, b = (_real(name, ctx, part) for part in complex_numbers.parts(z))
    return operators.binary(ctx, ast.BitAnd if name == "isfinite" else ast.BitOr, a, b)


def _complex_log(ctx: Context, z: Term, *base: Term) -> Term:
    logarithms = (complex_numbers.function("log", ctx, term) for term in (z, *base))
    return reduce(partial(operators.binary, ctx, ast.Div), logarithms)


def _needs_spacing(lowering: lifting.Lowering) -> lifting.Lowering:
    """The library knows only how far apart f32s and f64s are."""

    @wraps(lowering)
    def checked(ctx: Context, *terms: Term) -> Term:
        if half := halves.common_type([x for term in terms for x in lifting.numbers_of(term)]):
            message = f"this function does not take {half}"
            raise CompileError(Code.WRONG_TYPE, message, "use its bits, from vy.bitcast(u16, x).")
        return lowering(ctx, *terms)

    return checked


_REAL: dict[str, lifting.Lowering] = {
    "ceil": partial(_to_whole, ops.CEIL, math.ceil),
    "floor": partial(_to_whole, ops.FLOOR, math.floor),
    "trunc": partial(_to_whole, ops.TRUNC, math.trunc),
    "fabs": partial(_float_operation, ops.ABS, math.fabs),
    "sqrt": partial(_float_operation, ops.SQRT, math.sqrt),
    "hypot": _hypot,
    "isclose": _isclose,
    "log": _log,
    **{name: partial(_unary_real, name) for name in _ONE_ARGUMENT.split()},
    **{name: partial(_binary_real, name) for name in _TWO_ARGUMENTS.split()},
}
_COMPLEX: dict[str, lifting.Lowering] = {
    **{name: partial(complex_numbers.function, name) for name in ALSO_COMPLEX.split()},
    **{name: partial(_complex_test, name) for name in ("isfinite", "isinf", "isnan")},
    "log": _complex_log,
}
_MATH = {name: lifted(real, _COMPLEX.get(name), name in _EXACT) for name, real in _REAL.items()}

LOWERINGS: dict[object, Callable[..., Term]] = {
    abs: lifted(_absolute, lambda ctx, z: _hypot(ctx, *z.items), is_exact=True),
    divmod: lifted(_divmod),
    len: _length,
    max: partial(_extreme, ops.MAX),
    min: partial(_extreme, ops.MIN),
    pow: _pow,
    round: lifted(_round, is_exact=True),
    **{getattr(math, name): lowering for name, lowering in _MATH.items()},
    math.dist: _distance,
    math.ldexp: _ldexp,
    math.nextafter: _needs_spacing(_MATH["nextafter"]),
    math.ulp: _needs_spacing(_MATH["ulp"]),
    getattr(math, "fma", intrinsics.fma): lifted(_fma),  # Python 3.13 and later.
    intrinsics.bitcast: _bitcast,
    intrinsics.clz: partial(_count_bits, ops.CLZ),
    intrinsics.ctz: partial(_count_bits, ops.CTZ),
    intrinsics.fma: lifted(_fma),
    intrinsics.mulhi: _multiply_high,
    intrinsics.popcount: partial(_count_bits, ops.POPCOUNT),
    intrinsics.random_f32: partial(_random, "random_f32"),
    intrinsics.random_f64: partial(_random, "random_f64"),
    intrinsics.random_normal: partial(_random, "random_normal"),
    intrinsics.random_u32: partial(_random, "random_u32"),
    intrinsics.rotl: partial(_rotate, True),
    intrinsics.rotr: partial(_rotate, False),
    intrinsics.table_shuffle: _table_shuffle,
}
