"""NumPy's ufuncs. NumPy itself says which types each one works in."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from vyre.array.faults import Fault
from vyre.array.nodes import Const
from vyre.ir.small_floats import name_of
from vyre.trace import control, small_floats
from vyre.trace.conversions import (
    as_array,
    broadcast_shapes,
    check,
    convert,
    copied,
    elementwise,
    filled,
    fitted,
    result_of,
    result_type,
    widened,
)
from vyre.trace.current import current
from vyre.trace.dispatch import FUNCTIONS, implements
from vyre.trace.refusals import bad_type, unsupported
from vyre.trace.rules import following
from vyre.trace.values import Array, DType, Traced, checked_dtype, constant, traced, wrap

# By a ufunc's name, and then by the kind of its operands, what it does to converted operands.
LOOPS: dict[str, dict[str, Callable[..., Any]]] = {}

DIVISION = Fault("division", "integer division by zero", "test the divisor first.")
_NEGATIVE_POWER = Fault(
    "value", "an integer cannot be raised to a negative power", "convert the base to a float."
)
_COMPARISONS = "equal not_equal less less_equal greater greater_equal".split()
_SCIPYS = "erf", "erfc", "expit", "logit", "ndtr", "xlogy"


def define(names: str, kinds: str, loop: str | Callable[..., Any]) -> None:
    """`loop` may be the name of a function of the IR."""
    for name in names.split():
        function = partial(elementwise, loop) if isinstance(loop, str) else loop
        LOOPS.setdefault(name, {}).update(dict.fromkeys(kinds, function))
        if name in _SCIPYS:
            FUNCTIONS[f"scipy.special.{name}"] = partial(_apply_scipys, name)
        else:
            FUNCTIONS[getattr(np, name)] = partial(apply, getattr(np, name))


def _apply_scipys(name: str, *args: Any, **keywords: Any) -> Any:
    return apply(getattr(sys.modules["scipy.special"], name), *args, **keywords)


def apply(
    ufunc: np.ufunc,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: Any = "K",
) -> Any:
    if order not in ("K", "C"):
        raise unsupported(f"order={order!r}", "transpose the array instead.")
    if not ufunc.nin <= len(args) <= ufunc.nargs:
        raise bad_type(f"{ufunc.__name__} takes {ufunc.nin} operands", "correct the call.")
    given = args[ufunc.nin :] or (out if isinstance(out, tuple) else (out,) * ufunc.nout)
    operands: list[Any] = [x if type(x) is int else traced(x) for x in args[: ufunc.nin]]
    types = loop_types(ufunc, operands, dtype, casting)
    if ufunc.__name__ in _COMPARISONS and {t.kind for t in types[:2]} <= {"i", "u"}:
        operands = _comparable(operands)
    else:
        operands = [widened(convert(x, type)) for x, type in zip(operands, types, strict=False)]
    loop = LOOPS[ufunc.__name__].get(operands[0].kind)
    if ufunc is np.nextafter and name_of(types[0]):
        loop = partial(_next_small_float, types[0])
    if loop is None:
        raise unsupported(f"numpy.{ufunc.__name__} of {operands[0].dtype}")
    if where is not True and operands[-1].kind in "iu":  # What is left out must not fault.
        operands[-1] = select(where, operands[-1], 1)
    results = loop(*operands) if ufunc.nout > 1 else (loop(*operands),)
    results = [
        store(target, convert(result, type), where, casting)
        for target, result, type in zip(given, results, types[ufunc.nin :], strict=True)
    ]
    return tuple(results) if ufunc.nout > 1 else results[0]


def loop_types(
    ufunc: np.ufunc, operands: Sequence[Any], dtype: Any = None, casting: Any = "same_kind"
) -> list[DType]:
    """Those of the operands and then of the results."""

    def described(x: Any) -> Any:
        return int if type(x) is int else x.python_type if x.is_weak and x.kind != "b" else x.dtype

    kinds = [*map(described, operands), *[None] * ufunc.nout]
    wanted: dict[str, Any] = {}
    if dtype is not None:
        wanted["signature"] = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    if all(kind is int for kind in kinds[: ufunc.nin]):  # NumPy would compare them as objects.
        kinds[0] = np.dtype(int)
    try:
        types = ufunc.resolve_dtypes(tuple(kinds), casting=casting, **wanted)
    except TypeError as error:
        raise bad_type(str(error)) from None
    return [np.dtype(int) if type.kind == "O" else checked_dtype(type) for type in types]


def _comparable(operands: Sequence[Any]) -> list[Any]:
    """Operands of one type that compare as two integers of any types do."""
    if any(type(x) is int and not -(2**63) <= x < 2**64 for x in operands):
        return [convert(x if type(x) is int else 0, float) for x in operands]
    a, b = map(traced, operands)
    for x, other in ((a, b), (b, a)):
        if x.is_weak and isinstance(x.value, Const) and other.kind != "b":
            if np.iinfo(other.dtype).min <= x.value.value <= np.iinfo(other.dtype).max:
                return [convert(a, other.dtype), convert(b, other.dtype)]
    common = np.promote_types(a.dtype, b.dtype)
    if common.kind != "f":
        return [convert(a, common), convert(b, common)]
    signed = convert(a if a.kind == "i" else b, np.int64)
    unsigned = b if a.kind == "i" else a
    pair = [
        select(signed < 0, np.uint64(0), convert(signed, np.uint64)),
        select(signed < 0, 1, unsigned),
    ]
    return pair if a.kind == "i" else pair[::-1]


def store(out: Any, result: Any, where: Any = True, casting: Any = "same_kind") -> Any:
    """Put a result in `out` if there is one, and give what the function should return."""
    if out is None:
        return result_of(result if where is True else select(where, result, False))
    if not isinstance(out := traced(out), Array):
        raise bad_type("the place for a result must be an array", "pass one, or assign the result.")
    if not np.can_cast(result.dtype, out.dtype, casting):
        message = f"a result of {result.dtype} cannot be put in an array of {out.dtype}"
        raise bad_type(message, "convert one of them with .astype.")
    result = convert(result, out.dtype)
    out.write(fitted(result if where is True else select(where, result, out), out.lengths))
    return out


def select(condition: Any, a: Any, b: Any) -> Any:
    """`np.where`, but a result with no axes is a scalar."""
    dtype, condition = result_type(a, b), convert(condition, bool)
    pairs = zip((a := convert(a, dtype)).parts, convert(b, dtype).parts, strict=True)
    parts = (elementwise("select", condition, wrap(x), wrap(y)).value for x, y in pairs)
    return wrap(*parts, like=a)


@implements(np.where)
def where(condition: Any, *choices: Any) -> Any:
    return as_array(select(condition, *choices)) if choices else np.nonzero(traced(condition))


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    source = traced(src)
    store(
        dst, convert(source, result_type(source, dst)) if source.is_weak else source, where, casting
    )


def like(x: Traced, number: Any) -> Any:
    return constant(number, x.dtype)


def known(x: Traced) -> Any:
    """The value of a constant, or None."""
    return x.value.value if x.kind != "c" and isinstance(x.value, Const) else None


def _copy(x: Traced) -> Any:
    return wrap(*(current().map("copy", part) if part.shape else part for part in x.parts))


def _check_beside(other: Any, holds: Any, fault: Fault) -> None:
    """An operand that is broadcast to an empty one is never used, and so cannot be wrong."""
    if other.ndim and other.lengths != holds.lengths and not known(holds):
        holds = holds | (other.size == 0)
    check(holds, fault)


def _divided(name: str, a: Any, b: Any) -> Any:
    _check_beside(a, b != 0, DIVISION)
    return elementwise(name, a, b)


def _truncated_remainder(a: Any, b: Any) -> Any:
    rest = a % b
    return select((rest != 0) & ((a < 0) != (b < 0)), rest - b, rest)


def _integer_power(base: Any, exponent: Any) -> Any:
    _check_beside(base, exponent >= 0, _NEGATIVE_POWER)
    return base * base if known(exponent) == 2 else elementwise("integer_power", base, exponent)


def _power(base: Any, exponent: Any) -> Any:
    """NumPy has the same short cuts."""
    short = {2: np.square, 1: np.positive, 0.5: np.sqrt, -1: np.reciprocal}.get(known(exponent))
    return short(base) if short else elementwise("pow", base, exponent)


def _log_add_exp(a: Any, b: Any, scale: float) -> Any:
    """`scale` is the logarithm of the base."""
    gap = select(a == b, 0, -abs(a - b))  # Two infinities have no difference.
    most = np.maximum(a, b)

    def smooth() -> Any:
        rest = np.log(np.exp((a - most) * scale) + np.exp((b - most) * scale)) / scale
        return most + select(np.isinf(most), 0, rest)

    return following(most + np.log1p(np.exp(gap * scale)) / scale, smooth)


def _sign(x: Any) -> Any:
    return following(select(x > 0, 1, select(x < 0, like(x, -1), abs(x))), lambda: 0)


def _x_log_y(x: Any, y: Any) -> Any:
    total, is_zero = x * np.log(y), (x == 0) & (y == y)
    return following(select(is_zero, 0, total), lambda: select(is_zero & (y == 0), 0, total))


def _expit(x: Any) -> Any:
    small = np.exp(-abs(x))
    return select(x < 0, small, 1) / (1 + small)


def _logical(name: str) -> Callable[..., Any]:
    return lambda *operands: elementwise(name, *(convert(x, bool) for x in operands))


def _modf(x: Any) -> tuple[Any, Any]:
    rest = select(np.isinf(x), 0, x - np.trunc(x))
    return following(np.copysign(rest, x), lambda: rest), np.trunc(x)


def _gcd(a: Any, b: Any) -> Any:
    shape = broadcast_shapes([a.lengths, b.lengths])
    x, y = (copied(filled(abs(v), shape)) for v in (a, b))

    def step() -> None:
        x[...], y[...] = select(y == 0, x, y), elementwise("mod", x, y + (y == 0)) * (y != 0)

    control.repeat_while(y.any, step)
    return abs(x)


def _lcm(a: Any, b: Any) -> Any:
    common = _gcd(a, b)
    return elementwise("floordiv", abs(a), common + (common == 0)) * abs(b)


def _next_small_float(dtype: DType, x: Any, goal: Any) -> Any:
    bits = wrap(small_floats.packed(x.value, dtype))
    least = select(goal < 0, np.uint16(0x8001), 1)
    moved = select(x == 0, least, select((x < goal) == (x > 0), bits + 1, bits - 1))
    neighbour = wrap(small_floats.unpacked(moved.value, dtype))
    return select((x < goal) | (x > goal), neighbour, select(x == goal, goal, math.nan))


def _ldexp(x: Any, exponent: Any) -> Any:
    """Three exact scalings reach any exponent that matters; only the last can round."""
    most = np.finfo(x.dtype).maxexp - 2
    exponent = np.clip(convert(exponent, np.int64), -3 * most, 3 * most)
    last = np.clip(exponent, -most, most)
    second = np.clip(exponent - last, -most, most)
    for part in (exponent - last - second, second, last):
        x = x * np.exp2(convert(part, x.dtype))
    return x


for _name in "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh".split():
    define(_name, "f", _name)
for _name in "sin cos tan sinh cosh tanh tan2".split():
    define(f"arc{_name}", "f", f"a{_name}")
for _name in "floor ceil trunc hypot copysign nextafter fmod floor_divide erf erfc".split():
    define(_name, "f", _name)
define("add maximum fmax", "b", "or")
define("multiply minimum fmin", "b", "and")
define("add", "iuf", "add")
define("subtract", "iuf", "sub")
define("multiply", "iuf", "mul")
define("divide", "f", "div")
define("floor_divide", "iu", partial(_divided, "floordiv"))
define("remainder", "iu", partial(_divided, "mod"))
define("remainder", "f", "floor_mod")
define("gcd", "iu", _gcd)
define("lcm", "iu", _lcm)
define("fmod", "iu", _truncated_remainder)
define("divmod", "iuf", lambda a, b: (a // b, a % b))
define("power", "iu", _integer_power)
define("power float_power", "f", _power)
define("square", "iufc", lambda x: x * x)
define("reciprocal", "fc", lambda x: 1 / x)
define("reciprocal", "iu", lambda x: select(abs(x) == 1, _divided("floordiv", like(x, 1), x), 0))
define("negative", "iuf", "neg")
define("positive", "iufc", _copy)
define("conjugate", "iuf", _copy)
define("absolute", "if", "abs")
define("absolute", "bu", _copy)
define("fabs", "f", "abs")
define("sign", "iuf", _sign)
define("heaviside", "f", lambda x, h: select(x == 0, h, np.maximum(np.sign(x), 0)))
define("rint", "f", "round")
define("floor ceil trunc", "biu", _copy)
define("modf", "f", _modf)
define("ldexp", "f", _ldexp)
define("maximum", "iuf", "max")
define("minimum", "iuf", "min")
define("fmax", "iuf", lambda a, b: select((a >= b) | (b != b), a, b))
define("fmin", "iuf", lambda a, b: select((a <= b) | (b != b), a, b))
define("logaddexp", "f", lambda a, b: _log_add_exp(a, b, 1.0))
define("logaddexp2", "f", lambda a, b: _log_add_exp(a, b, math.log(2)))
define("radians deg2rad", "f", lambda x: x * (math.pi / 180))
define("degrees rad2deg", "f", lambda x: x * (180 / math.pi))
define("isnan", "biufc", lambda x: x != x)
define("isinf", "biuf", lambda x: abs(x) == math.inf)
define("isfinite", "biuf", lambda x: abs(x) < math.inf)
define("signbit", "f", lambda x: np.copysign(1, x) < 0)
define("equal", "biuf", "eq")
define("not_equal", "biuf", "ne")
define("less", "biuf", "lt")
define("less_equal", "biuf", "le")
define("greater", "biufc", lambda a, b: np.less(b, a))
define("greater_equal", "biufc", lambda a, b: np.less_equal(b, a))
for _name in ("and", "or", "xor"):
    define(f"bitwise_{_name}", "biu", _name)
    define(f"logical_{_name}", "biufc", _logical(_name))
define("logical_not", "biufc", _logical("not"))
define("invert", "biu", "not")
define("left_shift", "iu", "shl")
define("right_shift", "iu", "shr")
define("bitwise_count", "iu", lambda x: elementwise("popcount", abs(x)))
define("expit", "f", _expit)
define(
    "logit",
    "f",
    lambda x: select(abs(x - 0.5) < 0.2, 2 * np.arctanh(2 * x - 1), np.log(x / (1 - x))),
)
define("ndtr", "f", lambda x: 0.5 * elementwise("erfc", x * -math.sqrt(0.5)))
define("xlogy", "f", _x_log_y)
