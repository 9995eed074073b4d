"""What differs between f32 and f64, so that each function can be written once for both."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from vyre.frontend.annotations import f32, f64, i32, i64, u16, u32, u64
from vyre.frontend.intrinsics import bitcast, fma
from vyre.frontend.source import func

Real: TypeAlias = Any  # f32 or f64.
Integer: TypeAlias = Any
Table: TypeAlias = Any  # A pair from constants.py.


class Layout(NamedTuple):
    unsigned: Any
    signed: Any
    width: int
    fraction: int  # The number of bits below the exponent.
    bias: int
    sign: int
    normal: float  # The least positive normal number.


_SINGLE = Layout(u32, i32, 32, 23, 127, 1 << 31, 2.0**-126)
_DOUBLE = Layout(u64, i64, 64, 52, 1023, 1 << 63, 2.0**-1022)

_LONG = 16  # Terms of a polynomial.


@func
def layout(x: Real) -> Any:
    """Read its fields in place: in a variable, they would take a literal's default type."""
    return _SINGLE if x.dtype == f32 else _DOUBLE


@func
def bits_of(x: Real) -> Integer:
    return bitcast(u32 if x.dtype == f32 else u64, x)


@func
def flip_sign(x: Real, bits: Integer) -> Real:
    """`x`, negated if the top bit of `bits` is set."""
    return bitcast(x.dtype, bits_of(x) ^ (bits & layout(x).sign))


@func
def is_negative(x: Real) -> Any:
    """True for -0 too."""
    return bitcast(layout(x).signed, x) < 0


@func
def part(x: Real, table: Table, index: Any) -> Real:
    """An entry of `table` for the type of `x`."""
    return x.dtype(table[x.dtype == f64][index])


@func
def _horner(x: Real, leading: Real, rest: Any) -> Real:
    total = x.dtype(leading)
    if x.dtype == f32:
        for single in rest:
            total = fma(total, x, single)
    else:
        double: np.float64
        for double in rest:
            total = fma(total, x, double)
    return total


@func
def _evaluate(x: Real, terms: Any) -> Real:
    if len(terms) < _LONG:
        return _horner(x, terms[0], terms[1:])
    # Two chains halve the latency. The last two terms decide the error, so they stay in order.
    square = x * x
    first = _horner(square, terms[0], terms[2:-2:2])
    second = _horner(square, terms[1], terms[3:-2:2])
    joined = fma(second, x, first) if len(terms) % 2 else fma(first, x, second)
    return _horner(x, joined, terms[-2:])


@func
def polynomial(x: Real, table: Table) -> Real:
    return _evaluate(x, table[x.dtype == f64])


@func
def odd_polynomial(x: Real, table: Table) -> Real:
    """x + x**3 P(x**2). Adding the exact term last hides most of the rounding in the rest."""
    square = x * x
    return fma(x * square, polynomial(square, table), x)


# f16 and bf16, as ir/small_floats.py describes them. Rounding is to nearest, with ties to even.


@func
def round_f16(x: Real) -> Real:
    """The nearest f16, in the type of `x`."""
    size = abs(x)
    # Adding a power of two that is so much larger leaves just the bits that an f16 has.
    scale = bits_of(min(max(size, 2.0**-14), 2.0**16)) >> layout(x).fraction
    shift = bitcast(x.dtype, (scale + (layout(x).fraction - 10)) << layout(x).fraction)
    nearest = x.dtype(np.inf) if size >= 65520.0 else (size + shift) - shift
    return x if x != x else flip_sign(nearest, bits_of(x))


@func
def pack_f16(x: Real) -> Integer:
    """The u16 that holds the nearest f16."""
    single = f32(x if x.dtype == f32 else round_f16(x))
    size = bits_of(single) & 0x7FFFFFFF
    normal = min((size - 0x38000000 + 0xFFF + (size >> 13 & 1)) >> 13, 0x7C00)
    subnormal = bits_of(abs(single) + 0.5) - 0x3F000000
    not_a_number = 0x7C00 | max(size >> 13 & 0x3FF, 1)
    bits = subnormal if size < 0x38800000 else not_a_number if size > 0x7F800000 else normal
    return u16(bits | (bits_of(single) >> 16 & 0x8000))


@func
def unpack_f16(bits: Integer) -> Real:
    """The f32 that a u16 stands for."""
    size = u32(bits) & 0x7FFF
    normal = (size << 13) + (u32(0x38000000) if size < 0x7C00 else u32(0x70000000))
    subnormal = bits_of(f32(i32(size)) * 2.0**-24)
    return bitcast(f32, (subnormal if size < 0x400 else normal) | (u32(bits) & 0x8000) << 16)


@func
def _nearest_bf16(x: Real) -> Integer:
    """It is in the upper half of the word."""
    single = f32(x)
    bits = bits_of(single)
    if x.dtype == f64:  # Rounding to an odd f32 cannot make a tie, or spoil one.
        bits = bits if single == x else (bits - u32(abs(single) > abs(x))) | 1
    return bits | 0x400000 if x != x else bits + 0x7FFF + (bits >> 16 & 1)


@func
def round_bf16(x: Real) -> Real:
    return x.dtype(bitcast(f32, _nearest_bf16(x) & 0xFFFF0000))


@func
def pack_bf16(x: Real) -> Integer:
    return u16(_nearest_bf16(x) >> 16)


@func
def unpack_bf16(bits: Integer) -> Real:
    return bitcast(f32, u32(bits) << 16)
