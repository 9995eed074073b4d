"""Functions of complex numbers. Each takes and gives real and imaginary parts."""

import math

from vyre.frontend.mathlib.formats import Real
from vyre.frontend.source import func


@func
def complex_divide(a: Real, b: Real, c: Real, d: Real) -> tuple[Real, Real]:
    """Smith's method, which squares nothing and so does not overflow early."""
    is_flat = abs(c) >= abs(d)
    large, small = (c, d) if is_flat else (d, c)
    if large == 0.0 and small == 0.0:
        return a / abs(large), b / abs(large)
    ratio = small / large
    scale = 1.0 / (large + small * ratio)
    if is_flat:
        return (a + b * ratio) * scale, (b - a * ratio) * scale
    return (a * ratio + b) * scale, (b * ratio - a) * scale


@func
def _times(size: Real, factor: Real) -> Real:
    """A product in which zero wins over infinity, so that a real argument has a real result."""
    if factor == 0.0 and not abs(size) < math.inf:
        return -factor if size < 0.0 else factor
    return size * factor


@func
def complex_exp(a: Real, b: Real) -> tuple[Real, Real]:
    size = math.exp(a)
    return size * math.cos(b), _times(size, math.sin(b))


@func
def complex_log(a: Real, b: Real) -> tuple[Real, Real]:
    large, small = (a, b) if abs(a) > abs(b) else (b, a)
    if 0.5 < abs(large) < 2.0:  # Near the unit circle, the length has lost the digits that count.
        return 0.5 * math.log1p((large - 1.0) * (large + 1.0) + small * small), math.atan2(b, a)
    return math.log(math.hypot(a, b)), math.atan2(b, a)


@func
def complex_sqrt(a: Real, b: Real) -> tuple[Real, Real]:
    if abs(b) == math.inf or (a == 0.0 and b == 0.0):
        return abs(b), b
    # Scaling keeps the sum from overflowing, and a subnormal from losing bits.
    scale = a.dtype(0.25 if max(abs(a), abs(b)) > 1.0 else 2.0**60)
    undo = a.dtype(2.0 if scale < 1.0 else 2.0**-30)
    root = math.sqrt(0.5 * (abs(a * scale) + math.hypot(a * scale, b * scale))) * undo
    if a >= 0.0:
        return root, b / (2.0 * root)
    signed = math.copysign(root, b)
    return b / (2.0 * signed), signed


@func
def complex_power(a: Real, b: Real, c: Real, d: Real) -> tuple[Real, Real]:
    if a == 0.0 and b == 0.0:
        if c == 0.0 and d == 0.0:
            return a.dtype(1), a.dtype(0)
        zero = a.dtype(0.0 if c > 0.0 else math.nan)
        return zero, zero
    size, angle = complex_log(a, b)
    return complex_exp(size * c - angle * d, size * d + angle * c)  # type: ignore[no-any-return]


@func
def complex_sinh(a: Real, b: Real) -> tuple[Real, Real]:
    return math.sinh(a) * math.cos(b), _times(math.cosh(a), math.sin(b))


@func
def complex_cosh(a: Real, b: Real) -> tuple[Real, Real]:
    return math.cosh(a) * math.cos(b), _times(math.sinh(a), math.sin(b))


@func
def complex_tanh(a: Real, b: Real) -> tuple[Real, Real]:
    """Kahan's formula."""
    if abs(a) > 20.0:
        return math.tanh(a), 4.0 * math.sin(b) * math.cos(b) * math.exp(-2.0 * abs(a))
    slope, sinh = math.tan(b), math.sinh(a)
    secant_squared = 1.0 + slope * slope
    divisor = 1.0 + secant_squared * sinh * sinh
    return secant_squared * math.cosh(a) * sinh / divisor, slope / divisor


@func
def complex_sin(a: Real, b: Real) -> tuple[Real, Real]:
    real, imaginary = complex_sinh(-b, a)
    return imaginary, -real


@func
def complex_cos(a: Real, b: Real) -> tuple[Real, Real]:
    return complex_cosh(-b, a)  # type: ignore[no-any-return]


@func
def complex_tan(a: Real, b: Real) -> tuple[Real, Real]:
    real, imaginary = complex_tanh(-b, a)
    return imaginary, -real
