"""Choose the digits by which a GPU's radix sort goes through its keys.

Digits are cut from a key's distance above the least key, so close numbers in a wide type need few
passes. A program is traced before its keys are known. It therefore has every pass that it could
need, and each pass finds its digit, or that it has nothing to do, in a table on the device.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre import In, Out, empty, func, global_id, i32, kernel, zeros
from vyre.ops.common import bit_length
from vyre.ops.ordering import rank, rank_type
from vyre.ops.sizes import larger

BITS = 8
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
    return i32(shifted) & (digit.values - 1) & ((1 << BITS) - 1)


@kernel
def _ranks(keys: In[Any], ranks: Out[Any]) -> None:
    i = global_id()
    ranks[i] = rank(keys[i]) if len(keys) > 0 else 0


@kernel
def _plan(least: In[Any], greatest: In[Any], plan: Out[i32]) -> None:
    """Spread the bits evenly over the fewest passes, which are the last ones."""
    bits = bit_length((greatest[0] - least[0]) | 1)
    passes = (bits + BITS - 1) // BITS
    width = (bits + passes - 1) // passes
    for k in range(passes):
        row = len(plan) - passes + k
        plan[row, _SHIFT], plan[row, _WIDTH] = k * width, width


def choose_digits(keys: Any) -> tuple[Any, Any]:
    """The least key's rank, and the table, which has a row for each byte of a key."""
    ranks = empty(larger(keys.size, 1), rank_type(keys.dtype))
    _ranks[ranks.size](keys, ranks)
    least, plan = ranks.min(), zeros((keys.dtype.itemsize, 2), i32)
    _plan[1](least, ranks.max(), plan)
    return least, plan
