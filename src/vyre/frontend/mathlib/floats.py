"""Functions that classify a float, or take it apart and put it together."""

import math

from vyre.frontend.annotations import i32
from vyre.frontend.intrinsics import bitcast
from vyre.frontend.mathlib.formats import Integer, Real, bits_of, flip_sign, layout
from vyre.frontend.source import func


@func
def isnan(x: Real) -> bool:
    return bool(x != x)


@func
def isinf(x: Real) -> bool:
    return bool(abs(x) == math.inf)


@func
def isfinite(x: Real) -> bool:
    return bool(abs(x) < math.inf)


@func
def isclose(a: Real, b: Real, rel_tol: Real, abs_tol: Real) -> bool:
    gap = abs(a - b)
    is_near = gap <= abs(rel_tol * a) or gap <= abs(rel_tol * b) or gap <= abs_tol
    return bool(a == b or (is_near and isfinite(a) and isfinite(b)))


@func
def copysign(x: Real, y: Real) -> Real:
    return flip_sign(abs(x), bits_of(y))


@func
def chain(derivative: Real, factor: Real) -> Real:
    is_absent = bits_of(derivative) == bits_of(derivative.dtype(-0.0))
    return derivative if is_absent else derivative * factor + 0.0


@func
def leading_power(x: Real) -> Real:
    """The greatest power of two that is at most |x|; zero for a subnormal."""
    return bitcast(x.dtype, bits_of(x) & bits_of(x.dtype(math.inf)))


@func
def ulp(x: Real) -> Real:
    size = abs(x)
    power = layout(x).normal if size < layout(x).normal else leading_power(x)
    return power * 2.0 ** -layout(x).fraction if size < math.inf else size


@func
def nextafter(x: Real, y: Real) -> Real:
    if not (x < y or x > y):
        return y if x == y else math.nan
    if x == 0.0:
        return copysign(ulp(x), y)
    return bitcast(x.dtype, bits_of(x) + 1 if (x < y) == (x > 0.0) else bits_of(x) - 1)


@func
def modf(x: Real) -> tuple[Real, Real]:
    whole = math.trunc(x)
    return copysign(0.0 if x == whole else x - whole, x), whole


@func
def frexp(x: Real) -> tuple[Real, Integer]:
    is_subnormal = abs(x) < layout(x).normal
    normal = x * 2.0**54 if is_subnormal else x
    power = bits_of(leading_power(normal))
    mantissa = bitcast(x.dtype, bits_of(normal) - power + bits_of(x.dtype(0.5)))
    scaling = i32(54 if is_subnormal else 0)
    exponent = i32(power >> layout(x).fraction) - (layout(x).bias - 1) - scaling
    return (mantissa, exponent) if 0.0 < abs(x) < math.inf else (x, i32(0))


@func
def _times_power(x: Real, exponent: Integer) -> Real:
    biased = layout(x).unsigned(exponent + layout(x).bias)
    return x * bitcast(x.dtype, biased << layout(x).fraction)


@func
def ldexp(x: Real, n: Integer) -> Real:
    mantissa, exponent = frexp(x)
    exponent += 4096 if n > 4096 else -4096 if n < -4096 else i32(n)
    exponent = min(max(exponent, -layout(x).bias - 60), layout(x).bias + 2)
    # The first product is exact, so a subnormal result is rounded once.
    half = exponent >> 1
    return _times_power(_times_power(mantissa, half), exponent - half)
