"""What the pure operations compute, where NumPy's own function is not the answer.

Each function takes arrays of lanes and is total. The reference interpreter and the constant
folder both reach them through the table in ops.py, so they cannot disagree.
"""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vyre.ir.types import BY_DTYPE, ScalarType

Lanes: TypeAlias = NDArray[Any]


def bits(a: Lanes) -> Lanes:
    """The same bytes, as unsigned integers."""
    return a.view(f"u{a.itemsize}")


def minimum(a: Lanes, b: Lanes) -> Lanes:
    # Equal floats differ at most in the sign of zero, which the bitwise "or" keeps.
    return np.where(a == b, (bits(a) | bits(b)).view(a.dtype), np.minimum(a, b))


def maximum(a: Lanes, b: Lanes) -> Lanes:
    return np.where(a == b, (bits(a) & bits(b)).view(a.dtype), np.maximum(a, b))


def rotate_left(a: Lanes, count: Lanes) -> Lanes:
    last = a.itemsize * 8 - 1
    rotated: Lanes = (bits(a) << (bits(count) & last)) | (bits(a) >> (-bits(count) & last))
    return rotated.view(a.dtype)


def multiply_high(a: Lanes, b: Lanes) -> Lanes:
    wide = object if a.itemsize == 8 else f"{a.dtype.kind}8"
    product: Lanes = a.astype(wide) * b.astype(wide)
    return (product >> (a.itemsize * 8)).astype(a.dtype)


def popcount(a: Lanes) -> Lanes:
    counts: Lanes = np.bitwise_count(bits(a))
    return counts.astype(a.dtype)


def leading_zeros(a: Lanes) -> Lanes:
    smeared = bits(a)
    for shift in (1, 2, 4, 8, 16, 32):
        smeared = smeared | (smeared >> shift)
    return popcount(~smeared).view(a.dtype)


def trailing_zeros(a: Lanes) -> Lanes:
    return popcount(~a & (a - 1))


def convert(a: Lanes, to: ScalarType) -> Lanes:
    if not (a.dtype.kind == "f" and to.is_integer):
        return a.astype(to.dtype)
    too_high = a >= float(to.max + 1)
    inside = np.where(too_high | np.isnan(a), 0, np.maximum(a, to.min))
    return np.where(too_high, to.dtype.type(to.max), inside.astype(to.dtype))


def reinterpret(a: Lanes, to: ScalarType) -> Lanes:
    return a.view(to.dtype)


def fused_multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """a * b + c with one rounding, by rounding the intermediate sums to odd."""
    if BY_DTYPE[a.dtype].bits == 32:
        return _add_to_odd(a.astype("f8") * b, c.astype("f8")).astype(a.dtype)
    a, b, c = np.broadcast_arrays(a, b, c)
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    high, low = _two_sum(c, product)
    exact_product = (a == 0) | (b == 0) | ~np.isfinite(a) | ~np.isfinite(b)
    result = np.where(exact_product, product + c, high + _add_to_odd(low, error))
    # The error terms are exact only far from overflow and underflow.
    tame = _is_tame(a) & _is_tame(b) & (_is_tame(c) | (c == 0))
    for lane in np.flatnonzero(~(tame | exact_product)):
        result[lane] = _rational_fma(float(a[lane]), float(b[lane]), float(c[lane]))
    return result


def _is_tame(a: Lanes) -> Lanes:
    tame: Lanes = (np.abs(a) > 2.0**-400) & (np.abs(a) < 2.0**400)
    return tame


def _halves(a: Lanes) -> tuple[Lanes, Lanes]:
    scaled = a * (2.0**27 + 1)
    high = scaled - (scaled - a)
    return high, a - high


def _two_sum(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def _add_to_odd(a: Lanes, b: Lanes) -> Lanes:
    total, error = _two_sum(a, b)
    move = np.isfinite(total) & (error != 0) & (bits(total) & 1 == 0)
    return np.where(move, np.nextafter(total, np.copysign(np.inf, error)), total)


def _rational_fma(a: float, b: float, c: float) -> float:
    from fractions import Fraction  # It is slow to import, and seldom needed.

    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def table_byte(low: Lanes, high: Lanes, index: Lanes) -> Lanes:
    word = np.where(index & 8, high, low)
    return np.asarray(word >> (8 * (index & 7)).astype(np.uint64)).astype(np.uint8)
