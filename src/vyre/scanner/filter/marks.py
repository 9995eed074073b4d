"""A CPU sifts a tile of text at a time into words of marks, and then lists the marked places.

The loop that sifts has no branch, and stores each word at a fixed address, so nothing in it waits
for what an earlier row has found.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from vyre import ctz, func, local_id, subgroup_ballot, u8, u32
from vyre.library import Int32

TILE = 256  # The words of marks in a usual tile.
DEPTH = 256  # The places that are confirmed together.
AHEAD = 4096  # The bytes of text that are on their way from memory.
_ALL = u32(0xFFFFFFFF)


def packed(entries: list[int]) -> list[int]:
    """Bytes for a table, four to a word."""
    words: list[int] = np.array(entries, np.uint8).view("<i4").tolist()
    return words


@func
def bytes_at(table: Any, first: Int32, count: Any) -> Any:
    """Up to 16 packed bytes, as a tuple."""
    entries: Any = ()
    for k in (0, 1, 2, 3)[: count + 3 >> 2]:
        word = table[first + k]
        entries += u8(word), u8(word >> 8), u8(word >> 16), u8(word >> 24)
    return entries[:count]


@func
def nibbles_at(table: Any, first: Int32) -> Any:
    """The tables that `table_shuffle` needs for the low and the high half of a byte."""
    return bytes_at(table, first, 16), bytes_at(table, first + 4, 16)


class Marks(NamedTuple):
    """Shared arrays. The summary has a bit for each word that has marks."""

    words: Any
    summary: Any
    places: Any  # It has room for `DEPTH`.

    def summarise(self, words: Int32) -> Any:
        """For all the lanes, between barriers. Returns whether there are any marks."""
        has_any = u32(0)
        for group in range(min(words + 31 >> 5, len(self.summary))):
            marked = subgroup_ballot(self.words[32 * group + local_id()] != 0)
            self.summary[group] = marked = marked & _ALL >> max(32 * Int32(group) + 32 - words, 0)
            has_any |= marked
        return has_any != 0

    def take(self, words: Int32) -> Any:
        """For one lane: move the first marks to `places`, as `32 * word + bit`, and count them."""
        count = Int32(0)
        for group in range(min(words + 31 >> 5, len(self.summary))):
            marked = self.summary[group]
            while marked != 0:
                w, marked = Int32(32 * group) + Int32(ctz(marked)), marked & marked - 1
                word = self.words[w]
                while word != 0:
                    self.places[count & DEPTH - 1] = 32 * w + Int32(ctz(word))
                    count, word = count + 1, word & word - 1
                if count > DEPTH - 32:
                    self.summary[group] = marked
                    return count
            self.summary[group] = 0
        return count
