"""From the hits of regular expressions to windows, the ranges in which a match may start.

A window reaches back from its hit over the bytes that can precede the atom, but never into the
pattern's previous window, so no byte is walked twice.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from vyre import In, Out, i32, kernel, prefetch, u8
from vyre.library import Int32
from vyre.scanner.annotations import HostArray
from vyre.scanner.exact.shares import AHEAD, HIGH, LOW, OWNER
from vyre.scanner.exact.tables import FRONT
from vyre.scanner.filter.chains import ANY
from vyre.scanner.filter.overlaps import covered
from vyre.scanner.hits import Hits, own_entries

if TYPE_CHECKING:  # Tables that come from the cache need none of it.
    from vyre.scanner.filter.factors import Factor

_FAR = 1 << 30
_NEAR = 16  # Walking this far would cost more than the matcher can save by it.
# The last columns of a pattern's row have a `Factor`'s numbers, and then its alphabet's bits.
_NEAREST, REACH, _STRAYS, _ALPHABET = range(FRONT, FRONT + 4)


def columns(factors: list[Factor]) -> HostArray:
    """A window cannot stop at any byte if its strays are negative."""
    numbers = [
        (f.nearest, _FAR if f.reach is None else f.reach, -1 if f.alphabet == ANY else f.strays)
        for f in factors
    ]
    bits = np.frombuffer(b"".join(f.alphabet.to_bytes(32, "little") for f in factors), "<i4")
    return np.hstack([np.minimum(numbers, _FAR), bits.reshape(-1, 8)]).astype(np.int32)


@kernel
def around(
    text: In[u8], patterns: In[i32], hits: Hits, stop: Int32, lanes: Int32, windows: Out[i32]
) -> None:
    """A window before `stop` for each hit, in order and disjoint. It may be empty."""
    begin, end = own_entries(hits, lanes)
    current, most = Int32(-1), Int32(-1)
    if begin < end:
        current, most = hits.get(begin)[0], covered(hits, begin)
    for k in range(begin, end):
        pattern, first, last = hits.get(k)
        prefetch(text, hits.get(min(k + AHEAD, end - 1))[1] - 1)
        most, low, high = most if pattern == current else Int32(-1), Int32(0), Int32(0)
        if pattern < len(patterns):
            nearest, strays = patterns[pattern, _NEAREST], patterns[pattern, _STRAYS]
            floor = max(most - nearest + 1, first - patterns[pattern, REACH], 0)
            current, most = pattern, max(most, last)
            high = min(max(most - nearest + 1, 0), stop)
            low, first = min(floor, high), min(first, high)
            if first - low > _NEAR and strays >= 0:
                while first > low:
                    byte = Int32(text[first - 1])
                    strays -= ~patterns[pattern, _ALPHABET + (byte >> 5)] >> (byte & 31) & 1
                    if strays < 0:
                        break
                    first -= 1
                low = first
        windows[k, OWNER], windows[k, LOW], windows[k, HIGH] = pattern, low, high
