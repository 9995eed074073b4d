"""Put many hits in order on a GPU, where the host would take longer to sort than it did to scan."""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, Out, i32, i64
from vyre.frontend.intrinsics import global_id
from vyre.frontend.source import func
from vyre.ops.common import Int32, runs
from vyre.ops.sorting import sort
from vyre.runtime.arguments import HostArray
from vyre.scanner.filter.work import Work, place

_WORD_BITS = 5  # On a GPU, a hit's first and last positions lie in one word of marks.
_MOST_NEIGHBOURS = 16
_CHARACTER = 4  # In a folded text, a block's edges are known only to within a character.


@kernel
def _pack(
    hits: In[i32],
    offset: Int32,
    pattern_shift: Int32,
    first_shift: Int32,
    last_key: i64,
    keys: Out[i64],
) -> None:
    k, key = global_id(), last_key
    if k < len(hits) // 3:
        pattern, first, last = hits[3 * k] - offset, hits[3 * k + 1], hits[3 * k + 2]
        key = i64(pattern) << pattern_shift | i64(first) << first_shift | i64(last - first)
    keys[k] = key


def _sorted_keys(work: Work, hits: Any, offset: int, shifts: tuple[int, int], bits: int) -> Any:
    """A key of so many `bits` for each hit, and then some more. Fewer bits take fewer passes."""
    count = len(hits) // 3
    step = 1 << max(count.bit_length() - 3, 0)  # A GPU keeps a script for each size.
    keys = work.empty(step * runs(count, step), i64)
    _pack[len(keys)](place(work.device, hits), offset, *shifts, (1 << bits) - 1, keys)
    return sort(keys)[:count]


def by_pattern(work: Work, hits: Any, patterns: int) -> tuple[HostArray, HostArray, HostArray]:
    """The columns of the hits of so many `patterns`, in order of pattern and first position."""
    shift = len(work.text).bit_length() + _WORD_BITS
    keys = _sorted_keys(work, hits, 0, (shift, _WORD_BITS), shift + patterns.bit_length()).numpy()
    first = (keys & (1 << shift) - 1) >> _WORD_BITS
    return keys >> shift, first, first + (keys & (1 << _WORD_BITS) - 1)


@func
def _may_meet_itself(keys: Any, bits: Int32, k: Int32, length: Int32, direction: Int32) -> bool:
    """Whether the same literal is less than `length` away, or too many others are to tell."""
    for step in range(1, _MOST_NEIGHBOURS + 1):
        other = k + Int32(step) * direction
        if not 0 <= other < len(keys) or abs((keys[other] >> bits) - (keys[k] >> bits)) >= length:
            return False
        if (keys[other] ^ keys[k]) << 64 - bits == 0:
            break
    return True


@kernel
def _unpack(
    keys: In[i64],
    bits: Int32,
    lengths: In[i32],
    may_overlap: In[bool],
    stop: Int32,
    found: Out[i64],
    is_risky: Out[bool],
) -> None:
    k = global_id()
    start, number = Int32(keys[k] >> bits), Int32(keys[k]) & (1 << bits) - 1
    length = lengths[number]
    found[k, 0], found[k, 1], found[k, 2] = number, start, start + length
    is_risky[k] = may_overlap[number] and (
        start < length + _CHARACTER
        or start + length > stop - _CHARACTER
        or _may_meet_itself(keys, bits, k, length, -1)
        or _may_meet_itself(keys, bits, k, length, 1)
    )


def occurrences(
    work: Work, hits: Any, offset: int, tables: list[Any], stop: int
) -> tuple[HostArray, HostArray]:
    """What `Literals.occurrences` gives. `tables` have each literal's length, and `may_overlap`."""
    count, bits = len(hits) // 3, len(tables[0]).bit_length()
    keys = _sorted_keys(work, hits, offset, (0, bits), bits + len(work.text).bit_length())
    results = work.device.empty((count, 3), i64), work.device.empty(count, np.bool_)
    _unpack[count](keys, bits, *tables, stop, *results)
    found, is_risky = work.device.run(read=results)
    return found, is_risky
