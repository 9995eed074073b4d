"""Pack a mask into bits, and count those of each run."""

from __future__ import annotations

from typing import Any

from vyre import (
    In,
    Out,
    empty,
    global_id,
    group_id,
    i32,
    kernel,
    local_id,
    popcount,
    subgroup_ballot,
    subgroup_sum,
    u32,
)
from vyre.library import runs

WORD = 32  # The bits of a word, the words of a run, and the lanes of a subgroup.
RUN = WORD * WORD


@kernel(workgroup=WORD)
def _pack(mask: In[Any], words: Out[u32], counts: Out[i32]) -> None:
    """A subgroup reads its run 32 elements at a time, and lane k keeps the k-th word."""
    word = u32(0)
    for k in range(WORD):
        i = i32(group_id() * RUN + k * WORD + local_id())
        bits = subgroup_ballot(i < len(mask) and bool(mask[i]))
        word = bits if local_id() == k else word
    if global_id() < len(words):
        words[global_id()] = word
    count = subgroup_sum(i32(popcount(word)))
    if local_id() == 0:
        counts[group_id()] = count


def pack_runs(mask: Any) -> tuple[Any, Any]:
    """The words for a program's `mask`, and the count of each run. There is always one run."""
    words, counts = empty(runs(mask.size, WORD), u32), empty(mask.size // RUN + 1, i32)
    _pack[counts.size * WORD](mask, words, counts)
    return words, counts
