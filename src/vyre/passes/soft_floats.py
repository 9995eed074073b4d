"""IEEE 754 arithmetic on f64, rounded to nearest, with integer operations on its two words.

Each operation takes its operands apart, works exactly on their digits, and rounds once. Digits are
sequences of words, lowest first. Where ones are shifted out, the last bit is set in their place,
which is all that rounding needs to know of them. Nothing branches, so lanes stay together.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce
from typing import NamedTuple

from vyre.ir import ops
from vyre.ir.ops import OpCode
from vyre.ir.types import I32, U32
from vyre.passes import pairs
from vyre.passes.formulas import Formula
from vyre.passes.pairs import Pair
from vyre.passes.routines import Words, routine

# In the high word.
_SIGN = 1 << 31
_ONE = 1 << 20
_INFINITE = 0x7FF * _ONE
_QUIET = _ONE >> 1
_NAN = _INFINITE | _QUIET

_BIAS = 1023
_F32_BIAS = 127
_F32_INFINITE = 0xFF << 23


class _Number(NamedTuple):
    """`power` is the biased exponent of the top bit of `digits`, which need not be set."""

    sign: Formula
    power: Formula
    digits: Words


def _any(words: Words) -> Formula:
    return reduce(Formula.__or__, words).differs(0)


def _either(condition: Formula, then: Words, otherwise: Words) -> Words:
    return [a.where(condition, b) for a, b in zip(then, otherwise, strict=True)]


def _shortened(digits: Words, length: int) -> Words:
    lost, (last, *others) = digits[:-length], digits[-length:]
    return [last | _any(lost).to(U32), *others] if lost else digits


def _shifted_up(digits: Words, count: Formula) -> Words:
    """`count` is less than their width."""
    zero, bits = count.like(0), count & 31
    for step in range(1, len(digits) // 2 + 1):
        moved = [*[zero] * step, *digits[:-step]]
        digits = _either((count & 32 * step).differs(0), moved, digits)
    carries = [zero, *(word >> 1 >> (bits ^ 31) for word in digits[:-1])]
    return [word << bits | carry for word, carry in zip(digits, carries, strict=True)]


def _shifted_down(digits: Words, count: Formula) -> Words:
    count = count.apply(ops.MIN, 32 * len(digits) - 1)
    zero, bits = count.like(0), count & 31
    for step in range(1, len(digits) // 2 + 1):
        moved = [*_shortened(digits, len(digits) - step), *[zero] * step]
        digits = _either((count & 32 * step).differs(0), moved, digits)
    lost, *carries = (word << 1 << (bits ^ 31) for word in digits)
    kept = [word >> bits | carry for word, carry in zip(digits, [*carries, zero], strict=True)]
    return _shortened([lost, *kept], len(kept))


def _leading_zeros(digits: Words) -> Formula:
    top, skipped = digits[0], digits[0].like(32 * len(digits) - 32)
    for k, word in enumerate(digits[1:], 2):
        is_zero = word.equals(0)
        top, skipped = top.where(is_zero, word), skipped.where(is_zero, 32 * (len(digits) - k))
    return (skipped + (top | 1).apply(ops.CLZ)).to(I32)


def _plus(a: Words, b: Words, carry: Formula) -> Words:
    total = []
    for x, y in zip(a, b, strict=True):
        total.append(x + y + carry)
        carry = (x & y | (x | y) & ~total[-1]) >> 31
    return total


def _size(a: Words) -> Formula:
    """A word that compares with zero and with _INFINITE as the number's magnitude does."""
    return a[1] & ~_SIGN | a[0].differs(0).to(U32)


def _unpacked(a: Words) -> _Number:
    """Two bits are left above the digits, for a sum's carry and its sign."""
    low, high = a
    field = (high >> 20 & 0x7FF).apply(ops.MAX, 1)
    top = (high & ~_SIGN) - (field - 1 << 20)
    return _Number(high & _SIGN, field.to(I32) + 2, [low << 9, top << 9 | low >> 23])


def _normalised(a: Words) -> tuple[Formula, Pair]:
    """The biased exponent, and 53 digits that start with a one."""
    _, power, digits = _unpacked(a)
    zeros = _leading_zeros(digits)
    low, high = _shifted_up(digits, zeros.to(U32))
    return power - zeros, Pair(low >> 11 | high << 21, high >> 11)


def _rounded(x: _Number, may_be_tiny: bool = True) -> Words:
    """Unless it `may_be_tiny`, its power is positive."""
    count = _leading_zeros(x.digits).apply(ops.MIN, x.power - 1)
    field, is_zero = x.power - count - 1, ~_any(x.digits)
    digits = _shortened(_shifted_up(x.digits, count.apply(ops.MAX, 0).to(U32)), 2)
    if may_be_tiny:
        digits = _shifted_down(digits, (-count).apply(ops.MAX, 0).to(U32))
    low, high = digits
    up = (low & 0x7FF) + (low >> 11 & 1) + 0x3FF >> 11
    # The leading one, and a carry from rounding, each add one to the exponent.
    size = Pair(low >> 11 | high << 21, (high >> 11) + (field.to(U32) << 20)) + Pair.of(up)
    extreme = high.like(0).where(is_zero, _INFINITE)
    return _signed(x.sign, size.words, is_zero | (field >= 0x7FE), extreme)


def _signed(sign: Formula, a: Words, is_special: Formula, size: Formula) -> Words:
    """`a`, unless it `is_special`: a zero, an infinity or a NaN, whose high word is `size`."""
    return [a[0].unless(is_special, 0), a[1].unless(is_special, size) | sign]


def _overruled(a: Words, is_special: Formula, high: Formula) -> Words:
    return _either(is_special, [high.like(0), high], a)


def _sum(x: _Number, y: _Number) -> _Number:
    leads, is_opposed = x.power >= y.power, (x.sign ^ y.sign) >> 31
    first, second = _either(leads, x.digits, y.digits), _either(leads, y.digits, x.digits)
    second = _shifted_down(second, (x.power - y.power).apply(ops.ABS).to(U32))
    total = _plus(first, [word ^ -is_opposed for word in second], is_opposed)
    flips = total[-1] >> 31
    digits = _plus([word ^ -flips for word in total], [flips.like(0)] * len(total), flips)
    sign = (x.sign.where(leads, y.sign) ^ flips << 31).where(_any(total), x.sign & y.sign)
    return _Number(sign, x.power.apply(ops.MAX, y.power), digits)


def _product(a: Words, b: Words) -> _Number:
    x, y = _unpacked(a), _unpacked(b)
    low, high = pairs.full_product(Pair(*x.digits), Pair(*y.digits))
    return _Number(x.sign ^ y.sign, x.power + y.power - (_BIAS - 1), [*low.words, *high.words])


def _product_size(a: Formula, b: Formula) -> Formula:
    """From two sizes, one that tells whether their product is zero, infinite or NaN."""
    least, most = a.apply(ops.MIN, b), a.apply(ops.MAX, b)
    return least.where(most < _INFINITE, most.unless(least.equals(0), _NAN))


def _special(size: Formula) -> Formula:
    return size.unless(size > _INFINITE, _NAN)


def _with_special_sum(total: Words, signs: Words, sizes: Words) -> Words:
    most = sizes[0].apply(ops.MAX, sizes[1])
    cancels = sizes[0].equals(sizes[1]) & signs[0].differs(signs[1])
    sign = signs[0].where(sizes[0].equals(most), signs[1])
    return _overruled(total, most >= _INFINITE, (_special(most) | sign).unless(cancels, _NAN))


@routine
def f64_add(a: Words, b: Words) -> Words:
    x, y = _unpacked(a), _unpacked(b)
    total = _rounded(_sum(x, y), may_be_tiny=False)
    return _with_special_sum(total, [x.sign, y.sign], [_size(a), _size(b)])


def f64_sub(a: Words, b: Words) -> Words:
    return f64_add(a, [b[0], b[1] ^ _SIGN])


@routine
def f64_mul(a: Words, b: Words) -> Words:
    x, size = _product(a, b), _product_size(_size(a), _size(b))
    return _overruled(_rounded(x), size >= _INFINITE, _special(size) | x.sign)


@routine
def f64_fma(a: Words, b: Words, c: Words) -> Words:
    """A term loses digits only if it is so much smaller that the sum has 53 without them."""
    x, y, size = _product(a, b), _unpacked(c), _product_size(_size(a), _size(b))
    x = x._replace(power=x.power.unless(size.equals(0), 0))
    y = y._replace(digits=[size.like(0), size.like(0), *y.digits])
    total = _rounded(_sum(x, y), may_be_tiny=False)
    return _with_special_sum(total, [x.sign, y.sign], [size, _size(c)])


def _up(a: Pair, count: int) -> Pair:
    return a << a.low.like(count)


@routine
def f64_div(a: Words, b: Words) -> Words:
    """Long division. A digit of 14 bits may be one too low, which the next makes good."""
    (top_power, rest), (bottom_power, bottom) = _normalised(a), _normalised(b)
    quotient, above = rest.zero, (bottom.high >> 5) + 1
    for _ in range(4):
        digit = Pair.of((rest.high << 9 | rest.low >> 23).apply(ops.FLOORDIV, above))
        quotient, rest = _up(quotient, 14) + digit, _up(rest, 14) - digit * bottom
    is_low = ~(rest < bottom)
    quotient, rest = quotient + Pair.of(is_low.to(U32)), (rest - bottom).where(is_low, rest)
    digits = _up(quotient, 1) | Pair.of(_any(rest.words).to(U32))
    sign, divisor = (a[1] ^ b[1]) & _SIGN, _size(b)
    result = _rounded(_Number(sign, top_power - bottom_power + (_BIAS + 6), digits.words))
    # Dividing by zero is like multiplying by infinity, and the other way round.
    is_extreme = divisor.equals(0) | divisor.equals(_INFINITE)
    size = _product_size(_size(a), divisor.unless(is_extreme, divisor ^ _INFINITE))
    return _overruled(result, size.equals(0) | (size >= _INFINITE), _special(size) | sign)


@routine
def f64_sqrt(a: Words) -> Words:
    """Newton's method gives 15 places from below, and three digits as in a division 39 more."""
    power, square = _normalised(a)
    square = square.where((power & 1).differs(0), square + square)
    top = square.high << 10 | square.low >> 22
    guess = top.apply(ops.FLOORDIV, 3 << 15) + (2 << 15) // 3
    for _ in range(2):
        guess = guess + top.apply(ops.FLOORDIV, guess) >> 1
    first, above = guess - 1, guess + 1
    # The root has 54 places. What remains of the square has those, and as many as have been found.
    root, rest = _up(Pair.of(first), 39), _up(square, 17) - _up(Pair.of(first * first), 39)
    for place in 26, 13, 0:
        digit = Pair.of((rest.high << 5 | rest.low >> 27).apply(ops.FLOORDIV, above))
        closer = root + _up(digit, place)
        root, rest = closer, _up(rest, 13) - digit * (root + closer)
    step = root + root | Pair.of(top.like(1))
    is_low = ~(rest < step)
    root, rest = root + Pair.of(is_low.to(U32)), (rest - step).where(is_low, rest)
    digits = root + root | Pair.of(_any(rest.words).to(U32))
    x = _Number(top.like(0), (power + _BIAS >> 1) + 8, digits.words)
    size, is_negative = _size(a), a[1] >= _SIGN
    special = a[1].where(size.equals(0), _special(size).unless(is_negative, _NAN))
    is_special = size.equals(0) | (a[1] >= _INFINITE)
    return _overruled(_rounded(x, may_be_tiny=False), is_special, special)


ARITHMETIC: Mapping[OpCode, Callable[..., Words]] = {
    ops.ADD: f64_add,
    ops.SUB: f64_sub,
    ops.MUL: f64_mul,
    ops.DIV: f64_div,
    ops.FMA: f64_fma,
    ops.SQRT: f64_sqrt,
}


@routine
def f64_from_integer(sign: Words, size: Words) -> Words:
    """`sign` is one word, whose top bit counts."""
    power = sign[0].to(I32).like(_BIAS + 63)
    return _rounded(_Number(sign[0] & _SIGN, power, size), may_be_tiny=False)


@routine
def f64_from_f32(a: Words) -> Words:
    sign, size = a[0] & _SIGN, a[0] & ~_SIGN
    count = size.apply(ops.CLZ).apply(ops.MAX, 8) - 8
    normal = size << (count & 31)
    high = (normal >> 3) + (_BIAS - _F32_BIAS - count << 20)
    special = (high | _INFINITE).unless(size > _F32_INFINITE, high | _NAN)
    high = high.unless(size >= _F32_INFINITE, special).unless(size.equals(0), 0)
    return [normal << 29, high | sign]


@routine
def f32_from_f64(a: Words) -> Words:
    x = _unpacked(a)
    field = x.power - (2 + _BIAS - _F32_BIAS + 1)
    (digits,) = _shifted_down(_shortened(x.digits, 1), (-field).apply(ops.MAX, 0).to(U32))
    base = field.apply(ops.MAX, 0).apply(ops.MIN, 0xFE).to(U32) << 23
    size = (base + (digits + (digits >> 6 & 1) + 0x1F >> 6)).apply(ops.MIN, _F32_INFINITE)
    return [size.unless(_size(a) > _INFINITE, size | 1 << 22) | x.sign]
