"""The stable sort of a GPU: radix passes over all the keys, from the lowest digit to the highest.

In a pass, a workgroup takes a tile of keys. It puts them in the order of their digits in shared
memory, so that neighbouring lanes then store to neighbouring places.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre import (
    In,
    Out,
    atomic_add,
    atomic_xor,
    barrier,
    empty,
    func,
    group_id,
    i32,
    kernel,
    local_id,
    popcount,
    shared,
    u32,
)
from vyre.library import Int32, Static, runs
from vyre.ops.digits import BITS, choose_digits, digit_at, digit_of

GROUP = 128
_VALUES = 1 << BITS
_ROOT = 1 << BITS // 2
# With the tables, this fits the 16 KiB of shared memory that every GPU has.
_TILE_BYTES = 8 << 10


@func
def _fetch(given: Any, moved: Any, digit: Any, k: Int32) -> Any:
    """The first pass reads the caller's array."""
    return given[k] if digit.shift == 0 else moved[k]


@kernel(workgroup=GROUP)
def _count(
    given: In[Any],
    keys: In[Any],
    least: In[Any],
    plan: In[i32],
    row: i32,
    tile: Static,
    counts: Out[i32],
) -> None:
    """The counts of one digit lie together, so their running sums are places in the result."""
    digit = digit_at(least, plan, row)
    if digit.values > 0:
        tally, start = shared(i32, _VALUES), i32(group_id() * tile)
        for k in range(local_id(), tile, GROUP):
            if k < i32(len(keys) - start):
                atomic_add(tally, digit_of(_fetch(given, keys, digit, i32(start + k)), digit), 1)
        barrier()
        for d in range(local_id(), _VALUES, GROUP):
            counts[d * (len(counts) // _VALUES) + group_id()] = tally[d]


@func
def _find_places(ends: Any, places: Any, gaps: Any) -> None:
    """Where each digit starts in the tile, and how much further on it starts in the result."""
    sizes, sums = shared(i32, _VALUES), shared(i32, _ROOT)
    for d in range(local_id(), _VALUES, GROUP):
        k = d * (len(ends) // _VALUES) + group_id()
        gaps[d] = ends[k - 1] if k > 0 else 0
        sizes[d] = ends[k] - gaps[d]
        atomic_add(sums, d // _ROOT, sizes[d])
    barrier()
    for d in range(local_id(), _VALUES, GROUP):
        place = i32(0)
        for k in range(_ROOT):
            place += sums[k] if k < d // _ROOT else 0
            place += sizes[d // _ROOT * _ROOT + k] if k < d % _ROOT else 0
        places[d] = place
        gaps[d] -= place


@func
def _take_place(places: Any, askers: Any, d: Int32, is_asking: bool) -> Any:
    """Give out the next places for each digit, in the order of the lanes that ask for them."""
    word, bit = local_id() // 32, u32(1) << local_id() % 32
    if is_asking:
        atomic_xor(askers, (word, d), bit)
    barrier()
    place = end = places[d]
    for w in range(GROUP // 32):
        lanes = askers[w, d]
        end += i32(popcount(lanes))
        place += i32(popcount(lanes if w < word else lanes & (bit - 1) if w == word else 0))
    barrier()
    if is_asking:
        atomic_xor(askers, (word, d), bit)
        if place + 1 == end:
            places[d] = end
    return place


@kernel(workgroup=GROUP)
def _move(
    given_keys: In[Any],
    given_values: In[Any],
    keys: In[Any],
    values: In[Any],
    new_keys: Out[Any],
    new_values: Out[Any],
    paired: Static,
    least: In[Any],
    plan: In[i32],
    row: i32,
    tile: Static,
    ends: In[i32],
) -> None:
    digit = digit_at(least, plan, row)
    if digit.values == 0:
        return
    places, gaps = shared(i32, _VALUES), shared(i32, _VALUES)
    askers = shared(u32, (GROUP // 32, _VALUES))
    tile_keys, tile_values = shared(keys.dtype, tile), shared(values.dtype, tile if paired else 1)
    _find_places(ends, places, gaps)
    start = i32(group_id() * tile)
    size = min(tile, i32(len(keys) - start))
    for first in range(0, size, GROUP):
        is_present = first + local_id() < size
        k = Int32(start + min(first + local_id(), size - 1))
        key = _fetch(given_keys, keys, digit, k)
        value = _fetch(given_values, values, digit, k) if paired else None
        place = _take_place(places, askers, digit_of(key, digit), is_present)
        if is_present:
            tile_keys[place] = key
            if paired:
                tile_values[place] = value
    barrier()
    for k in range(local_id(), size, GROUP):
        place = i32(k) + gaps[digit_of(tile_keys[k], digit)]
        new_keys[place] = tile_keys[k]
        if paired:
            new_values[place] = tile_values[k]


def sort_pairs(given: Any, result: Any, spare: Any, paired: bool) -> None:
    # Some GPUs keep a narrow element in a whole word of shared memory.
    pair_bytes = sum(max(a.dtype.itemsize, 4) for a in given[: 1 + paired])
    tile = _TILE_BYTES // pair_bytes // GROUP * GROUP
    tiles, rows = runs(given.keys.size, tile), given.keys.dtype.itemsize
    least, plan = choose_digits(given.keys)
    for row in range(rows):
        old, new = (spare, result) if (rows - row) % 2 else (result, spare)
        counts = empty(tiles * _VALUES, i32)
        _count[tiles * GROUP](given.keys, old.keys, least, plan, row, tile, counts)
        ends = np.cumsum(counts, dtype=i32)
        _move[tiles * GROUP](*given, *old, *new, paired, least, plan, row, tile, ends)
