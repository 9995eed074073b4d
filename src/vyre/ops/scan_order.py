"""The one order in which a scan combines its elements, on every device and thread count.

Each run of 256 elements is folded from the left, which gives the totals of the lowest level. Each
run of 256 totals is folded in the same way, which gives those of the next. A run of elements is
then scanned from a carry: on each level, from the top down, the fold of the totals that come before
it in their run. No step swaps its operands or needs an identity, so the operator has only to be
associative.
"""

from __future__ import annotations

from typing import Any

from vyre import func
from vyre.library import Int32

BITS = 8
RUN = 1 << BITS
# Sizes are symbolic, so the depth is fixed. The top level of the longest array is a single run.
LEVELS = 3


@func
def last_before(run: Int32, level: Int32) -> Int32:
    """The place, on a level, of the last total that comes before a run of elements, or else 0."""
    return max((run >> BITS * level) - 1, 0)


@func
def carry_of(op: Any, run: Int32, running: Any) -> Any:
    """The carry of any run but the first.

    `running` has, for each level, the fold of a run of totals up to and including `last_before`.
    """
    carry, is_first = running[0], True
    for level in range(LEVELS - 1, -1, -1):
        if (run >> BITS * level) % RUN > 0:
            carry = running[level] if is_first else op(carry, running[level])
            is_first = False
    return carry
