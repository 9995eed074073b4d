"""Of the occurrences of one literal that overlap, as `aa` does in `aaa`, keep the leftmost."""

from __future__ import annotations

import numpy as np

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, Out, i32
from vyre.frontend.intrinsics import global_id
from vyre.runtime.arguments import HostArray


def may_overlap_itself(literal: bytes) -> bool:
    """It may be wrong only in saying yes. Case is ignored."""
    literal = literal.lower()
    return len(literal) > 1 and (literal[0] == literal[-1] or literal.find(literal[:2], 1) > 0)


@kernel
def _mark_losers(found: In[i32], loses: Out[bool]) -> None:
    """The first occurrence of each tangle walks the rest of it."""
    k = global_id()
    pattern, end = found[k, 0], found[k, 2]
    if k > 0 and found[k - 1, 0] == pattern and found[k - 1, 2] > found[k, 1]:
        return
    k += 1
    while k < len(found) and found[k, 0] == pattern and found[k, 1] < found[k - 1, 2]:
        if found[k, 1] < end:
            loses[k] = True
        else:
            end = found[k, 2]
        k += 1


def by_pattern(found: HostArray) -> tuple[HostArray, HostArray]:
    """The order that groups rows by their first column, and the rows in that order, as i32."""
    order = np.sort(found[:, 0] << 32 | np.arange(len(found))) & 0xFFFFFFFF
    return order, found.take(order, 0).astype(np.int32)


def losers(found: HostArray) -> HostArray:
    """Which rows of (pattern, start, end), in order of their starts, lose to an earlier one."""
    order, found = by_pattern(found)
    loses = np.zeros(len(found), bool)
    if ((found[1:, 0] == found[:-1, 0]) & (found[1:, 1] < found[:-1, 2])).any():
        _mark_losers[len(found)](found, loses)
    return order[loses]
