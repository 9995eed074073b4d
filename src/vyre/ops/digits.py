"""Choose the digits by which a radix sort goes through its keys.

Digits are cut from a key's distance above the least key, so close numbers in a wide type need few
passes. A program is traced before its keys are known. It therefore has every pass that it could
need, and each pass finds its digit, or that it has nothing to do, in a table on the device.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from vyre.api.kernel import kernel
from vyre.api.temporaries import empty, zeros
from vyre.frontend.annotations import In, InOut, Out, i32, u32, u64
from vyre.frontend.intrinsics import clz, global_id
from vyre.frontend.source import func
from vyre.ops.ordering import rank

NARROW, WIDE = 8, 11  # The most bits in a digit, for a small array and for a large one.
TABLE = 1 << WIDE
# A smaller array stays in the cache, and a wide digit's table would cost more than it saves.
LARGE = 1 << 18
# The row for the pass that splits a large array into buckets. The other passes follow in order.
SPLIT = 0
_BUCKET_BITS = 13
_SHIFT, _WIDTH = range(2)


class Digit(NamedTuple):
    least: Any
    shift: Any
    values: Any  # How many it can take; none in a pass that has nothing to do.


@func
def digit_at(least: Any, plan: Any, row: int) -> Any:
    width = plan[row, _WIDTH]
    return Digit(least[0], plan[row, _SHIFT], 1 << width if width > 0 else 0)


@func
def digit_of(key: Any, digit: Any) -> Any:
    distance = rank(key) - digit.least
    # The constant masks change nothing, but they spare the compiled code its checks.
    shifted = distance >> (digit.shift & (8 * distance.dtype.itemsize - 1))
    return i32(shifted) & (digit.values - 1) & (TABLE - 1)


@func
def share(bits: int, widest: int) -> tuple[int, int]:
    """The fewest passes that cover `bits`, and the width that spreads them evenly."""
    passes = max((bits + widest - 1) // widest, 1)
    return passes, (bits + passes - 1) // passes


@func
def bit_length(x: Any) -> Any:
    return 8 * x.dtype.itemsize - i32(clz(x))


@kernel
def _ranks(keys: In[Any], ranks: Out[Any]) -> None:
    i = global_id()
    ranks[i] = rank(keys[i]) if len(keys) > 0 else 0


@kernel
def _plan(least: In[Any], greatest: In[Any], count: int, widest: int, plan: Out[i32]) -> None:
    bits = bit_length((greatest[0] - least[0]) | 1)
    passes, width = share(bits, widest)
    for k in range(passes):
        row = len(plan) - passes + k
        plan[row, _SHIFT], plan[row, _WIDTH] = k * width, width
    if count >= LARGE and passes > 1:
        width = min(bit_length(count - 1) - _BUCKET_BITS, widest)
        plan[SPLIT, _SHIFT], plan[SPLIT, _WIDTH] = bits - width, width


@kernel
def settle(counts: In[i32], most: int, plan: InOut[i32], starts: Out[i32]) -> None:
    """Keep the split if no bucket has more than `most` keys, and otherwise the other passes."""
    if plan[SPLIT, _WIDTH] > 0:
        start = largest = starts[0] = 0
        for bucket in range(1 << plan[SPLIT, _WIDTH]):
            size = counts[len(counts) - 1, bucket]
            start, largest = start + size, max(largest, size)
            starts[bucket + 1] = start
        for row in range(len(plan)):
            if (row == SPLIT) != (largest <= most):
                plan[row, _WIDTH] = 0


def widest_digit(count: Any) -> Any:
    return NARROW + (WIDE - NARROW) * np.minimum(count // LARGE, 1)


def choose_digits(keys: Any, count: Any) -> tuple[Any, Any]:
    """The least key's rank, and the table: a row for the split, and one for each byte of a key.

    With a `count` below LARGE, digits are narrow and there is no split.
    """
    ranks = empty(np.maximum(keys.size, 1), u64 if keys.dtype.itemsize == 8 else u32)
    _ranks[ranks.size](keys, ranks)
    least, plan = ranks.min(), zeros((1 + keys.dtype.itemsize, 2), i32)
    _plan[1](least, ranks.max(), count, widest_digit(count), plan)
    return least, plan
