"""Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011)."""

import math
from typing import Any

from vyre.frontend.annotations import f32, f64, i32, u32
from vyre.frontend.intrinsics import mulhi
from vyre.frontend.mathlib.formats import Integer, Real
from vyre.frontend.source import func

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
# Unrolled, the first rounds fold their zeros and the last drop the words that nothing reads.
_ROUNDS = (None,) * 10


@func
def philox(counter: Any, key: Any) -> Any:
    """Four random words, from a counter of four u32 and a key of two."""
    a, b, c, d = counter
    first, second = key
    for _ in _ROUNDS:
        a, b, c, d = (
            mulhi(c, _MULTIPLIERS[1]) ^ b ^ first,
            c * _MULTIPLIERS[1],
            mulhi(a, _MULTIPLIERS[0]) ^ d ^ second,
            a * _MULTIPLIERS[0],
        )
        first, second = first + _KEY_STEPS[0], second + _KEY_STEPS[1]
    return a, b, c, d


@func
def random_u32(
    seed_lo: Integer, seed_hi: Integer, counter_lo: Integer, counter_hi: Integer
) -> Integer:
    return philox((counter_lo, counter_hi, u32(0), u32(0)), (seed_lo, seed_hi))[0]


@func
def random_f32(
    seed_lo: Integer, seed_hi: Integer, counter_lo: Integer, counter_hi: Integer
) -> Real:
    # Processors convert signed integers faster than unsigned ones.
    return f32(i32(random_u32(seed_lo, seed_hi, counter_lo, counter_hi) >> 8)) * 2.0**-24


@func
def random_f64(
    seed_lo: Integer, seed_hi: Integer, counter_lo: Integer, counter_hi: Integer
) -> Real:
    high, low, _, _ = philox((counter_lo, counter_hi, u32(0), u32(0)), (seed_lo, seed_hi))
    rest = (high & 0xFF) << 21 | low >> 11
    return f64(i32(high >> 8)) * 2.0**-24 + f64(i32(rest)) * 2.0**-53


@func
def random_normal(
    seed_lo: Integer, seed_hi: Integer, counter_lo: Integer, counter_hi: Integer
) -> Real:
    """Box and Muller's method, on the two words that the uniform numbers leave."""
    _, _, first, second = philox((counter_lo, counter_hi, u32(0), u32(0)), (seed_lo, seed_hi))
    share = (f32(i32(first >> 1)) + 0.5) * 2.0**-31  # Never zero.
    angle = f32(i32(second >> 8)) * (math.tau * 2.0**-24)
    return math.sqrt(-2.0 * math.log(share)) * math.cos(angle)
