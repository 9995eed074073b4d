"""Of a pattern's literal hits that overlap, as `aa` does in `aaa`, keep the leftmost.

A hit at -1 stands for a match from an earlier block. It is not kept, and nor is one in the margin.
"""

from __future__ import annotations

from typing import Any

from vyre import InOut, func, i32, kernel
from vyre.library import Int32
from vyre.scanner.hits import Hits, own_entries

# No hit is longer than this, unless all of its pattern's are as long.
LONGEST_ALTERNATIVE = 128


@func
def covered(hits: Any, k: Int32) -> Int32:
    """The greatest last position of the pattern's hits before entry k, if that passes its first."""
    (pattern, first, _), most = hits.get(k), Int32(-1)
    for earlier in range(k - 1, -1, -1):
        other, start, last = hits.get(earlier)
        if other != pattern:
            break
        most = max(most, last)
        if start <= first - LONGEST_ALTERNATIVE:
            break
    return most


@kernel
def resolve(hits: Hits, first_literal: Int32, stop: Int32, lanes: Int32, found: Hits) -> None:
    """For hits in order of pattern. A lane takes the tangles that begin in its run."""
    (k, end), count = own_entries(hits, lanes), hits.size()
    if k == 0 and hits.length[0] != count:
        found.overflow()
    while k < end and (hits.get(k)[0] < first_literal or covered(hits, k) > hits.get(k)[1]):
        k += 1
    current, free, reach = Int32(-1), Int32(0), Int32(0)
    for entry in range(k, count if k < end else 0):
        pattern, first, last = hits.get(entry)
        if pattern != current or first >= reach:
            if entry >= end:
                break
            current, free, reach = pattern, first, last
        if first >= free:
            free = last
            if 0 <= first < stop:
                found.add(pattern - first_literal, first, last)
        reach = max(reach, last)


@kernel(workgroup=1)
def resolve_in_place(hits: Hits, stop: Int32, free: InOut[i32]) -> None:
    """For hits in order of position, on one lane. `free` has room for a number for each pattern."""
    count, kept = hits.size(), Int32(0)
    for k in range(count):
        free[i32(hits.keys[k])] = -1
    for k in range(count):
        key, last = hits.keys[k], hits.lasts[k]
        pattern, first = i32(key), i32(key >> 32)
        if first >= free[pattern]:
            free[pattern], hits.keys[kept], hits.lasts[kept] = last, key, last
            kept += Int32(0 <= first < stop)
    if count:
        hits.length[0] = kept
