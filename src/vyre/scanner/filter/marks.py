"""A CPU sifts a tile of text at a time into words of marks, and then lists the marked places.

The loop that sifts has no branch, and stores each word at a fixed address, so nothing in it waits
for what an earlier row has found.
"""

from __future__ import annotations

from typing import Any

from vyre import ctz, func, local_id, subgroup_ballot, u8, u32
from vyre.library import Int32

TILE = 256  # Words of marks. A summary follows them, with a bit for each word that has any.
WITH_SUMMARY = TILE + TILE // 32
DEPTH = 256  # The places that are confirmed together.
AHEAD = 4096  # The bytes of text that are on their way from memory.
_SIXTEEN = tuple(range(16))


@func
def bytes_at(table: Any, first: Int32, count: Any) -> Any:
    """Up to 16 entries of a table as a tuple, which `table_shuffle` can use."""
    entries: Any = ()
    for k in _SIXTEEN[:count]:
        entries += (u8(table[first + k]),)
    return entries


@func
def summarise(marks: Any, words: Int32) -> bool:
    """For all the lanes, between barriers. Returns whether there are any marks."""
    has_any = False
    for group in range(TILE // 32):
        marked = u32(0)
        if 32 * group < words:
            marked = subgroup_ballot(marks[32 * group + local_id()] != 0)
            marked &= u32(0xFFFFFFFF) >> max(32 * group + 32 - words, 0)
        marks[TILE + group] = marked
        has_any |= marked != 0
    return has_any


@func
def take(marks: Any, places: Any) -> Int32:
    """For one lane: move the first marks to `places`, as `32 * word + bit`, and count them."""
    count = Int32(0)
    for group in range(TILE // 32):
        marked = marks[TILE + group]
        while marked != 0 and count <= DEPTH - 32:
            w, marked = Int32(32 * group) + Int32(ctz(marked)), marked & marked - 1
            word = marks[w]
            while word != 0:
                places[count & DEPTH - 1], word = 32 * w + Int32(ctz(word)), word & word - 1
                count += 1
        marks[TILE + group] = marked
    return count
