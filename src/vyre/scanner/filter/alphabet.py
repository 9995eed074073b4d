"""A shortcut for a gram sieve on a CPU: a string lies in a run of its set's alphabet.

Words, hashes and names leave out bytes that are frequent in most texts, so runs as long as the
shortest string are often rare. Finding them costs a tenth of what hashing each sample does.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre import barrier, func, local_id, popcount, prefetch, subgroup_sum, u32, u64
from vyre.library import Int32
from vyre.scanner.filter.marks import TILE, nibbles_at
from vyre.scanner.filter.planes import classify, nibbles
from vyre.scanner.filter.table import Table

_SIDE = 16  # The bytes that are seen on each side of a word's own. No gram is longer.
# Its part of the table: the length of a run; the samples in each of three words in a row, after
# which they repeat; and the alphabet's two tables.
_RUN, _SAMPLES, _TABLES = 0, 1, 4


def build(table: Table, strings: list[bytes], stride: int, fold: int) -> int:
    used = np.zeros(256, bool)
    used[np.frombuffer(b"".join(strings), np.uint8)] = True
    used |= used[np.arange(256) ^ fold]
    members = int.from_bytes(np.packbits(used, bitorder="little").tobytes(), "little")
    samples = np.packbits(np.arange(96) % stride == 0, bitorder="little").view("<i4")
    return table.add([min(_SIDE + 1, min(map(len, strings))), *samples, *nibbles(members)])


@func
def mark(
    text: Any, table: Any, part: Int32, gram: Int32, begin: Int32, words: Int32, lists: Any
) -> Int32:
    """Mark and count the samples whose grams lie in long runs. `begin` is itself a sample."""
    (marks, plane), run, count = lists, table[part + _RUN], u32(0)
    classify(text, nibbles_at(table, part + _TABLES), begin, words, (plane, 0, 2), u32(0))
    barrier()
    samples = table[part + _SAMPLES], table[part + _SAMPLES + 1], table[part + _SAMPLES + 2]
    for first in range(0, min(words, TILE), 32):
        for line in (0, 1, 2, 3, 4, 5, 6, 7):  # The second half of the next tile.
            prefetch(text, begin + 48 * words + 16 * Int32(first) + 64 * line)
        w, width = first + local_id(), Int32(1)
        bits = u64(plane[0, w]) >> _SIDE | u64(plane[0, w + 1]) << _SIDE
        bits |= u64(plane[0, w + 2]) << 32 + _SIDE
        while width < run:  # Keep the places where a run starts.
            bits &= bits >> (min(width, run - width) & 31)
            width *= 2
        for _ in range(run - gram):
            bits |= bits << 1
        phase = u32(w) - 3 * (u32(w) * 171 >> 9)  # The remainder, without a division.
        own = samples[0] if phase == 0 else samples[1] if phase == 1 else samples[2]
        marks[w] = found = u32(bits >> _SIDE) & u32(own) if w < words else u32(0)
        count += u32(popcount(found))
    return Int32(subgroup_sum(count))
