"""A stable radix sort that reads its keys once in each pass, where workgroups may wait for others.

This is Adinets and Merrill's Onesweep. One reading counts the digits of all the passes. In a pass,
a workgroup takes a tile of keys and posts how many have each digit. It puts the keys in order in
shared memory, and adds up what the tiles before it have posted to find their places in the result.

Tiles are handed out by a counter, so a workgroup waits only for those that have started. The
kernels are quiet, so that a load past the end of the last tile gives 0.
"""

from __future__ import annotations

from typing import Any

from vyre import (
    In,
    InOut,
    Out,
    atomic_add,
    atomic_max,
    atomic_or,
    barrier,
    clz,
    func,
    group_id,
    i32,
    kernel,
    local,
    local_id,
    popcount,
    shared,
    subgroup_ballot,
    subgroup_shuffle,
    u32,
    zeros,
)
from vyre.library import Int32, Static, runs
from vyre.ops.digits import BITS, choose_digits, digit_at, digit_of
from vyre.ops.sizes import smaller

_VALUES = 1 << BITS
# An invocation holds this many words of keys and values, and reads this many tiles' counts at once.
_GROUP, _WORDS, _LOOK = 384, 20, 4
_SUBGROUPS = _GROUP // 32
_COUNTED, _MOST_COUNTERS = 16, 1024
# A word of the board is 0, or a tile's own count plus 1, or this plus where its keys end.
_ENDS = 1 << 31


@func
def _load(a: Any, first: Int32, stride: Any, held: Any) -> None:
    for k in range(len(held)):
        held[k] = a[i32(first + k * stride)]


@kernel(workgroup=_VALUES, checks="quiet")
def _count(keys: In[Any], least: In[Any], plan: In[i32], groups: i32, counts: InOut[i32]) -> None:
    tally, held = shared(i32, (keys.dtype.itemsize, _VALUES)), local(keys.dtype, _COUNTED)
    part = _COUNTED * _VALUES
    for start in range(i32(group_id() * part), len(keys), groups * part):
        _load(keys, i32(start + local_id()), _VALUES, held)
        left = i32(len(keys) - start - local_id())
        for row in range(len(tally)):
            digit = digit_at(least, plan, row)
            if digit.values > 0:
                for k in range(_COUNTED):
                    if k * _VALUES < left:
                        atomic_add(tally, (row, digit_of(held[k], digit)), 1)
    barrier()
    for row in range(len(tally)):
        if tally[row, local_id()] > 0:
            atomic_add(counts, (row, local_id()), tally[row, local_id()])


@func
def _sum_before(value: Int32) -> Any:
    """The sum of `value` over the invocations before this one."""
    lane, subgroup, totals, total = (
        local_id() % 32,
        local_id() // 32,
        shared(i32, _SUBGROUPS),
        value,
    )
    for distance in (1, 2, 4, 8, 16):
        earlier = subgroup_shuffle(total, lane - distance)
        total += earlier if lane >= distance else 0
    if lane == 31:
        totals[subgroup] = total
    barrier()
    for k in range(_VALUES // 32):
        total += totals[k] if k < subgroup else 0
    return total - value


@func
def _take_place(places: Any, d: Int32) -> Any:
    """Give out a subgroup's next places for each digit, in the order of its lanes."""
    lane, first, alike = local_id() % 32, i32(0), ~u32(0)
    for bit in range(BITS):
        spread = d << 31 - bit >> 31  # All ones if the bit is set.
        alike &= ~(subgroup_ballot(spread != 0) ^ u32(spread))
    last, before = 31 - i32(clz(alike)), i32(popcount(alike & (u32(1) << lane) - 1))
    if lane == last:
        first = atomic_add(places, (local_id() // 32, d), before + 1)
    return subgroup_shuffle(first, last) + before


@func
def _look_back(board: Any, tile: Int32, d: Int32) -> Any:
    """Where the keys with digit `d` of all earlier tiles end. The first tile posts its end."""
    total, seen = u32(0), local(u32, _LOOK)
    while total < _ENDS:
        for k in range(_LOOK):
            seen[k] = atomic_or(board, (max(tile - 1 - Int32(k), 0) + 1) * _VALUES + d, 0)
        is_posted: Any = True
        for k in range(_LOOK):
            is_posted &= seen[k] != 0 and total < _ENDS
            total += seen[k] - u32(seen[k] < _ENDS) if is_posted else 0
            tile -= Int32(is_posted)
    return i32(total - _ENDS)


@kernel(workgroup=_GROUP, checks="quiet")
def _sweep(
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
    counts: In[i32],
    each: Static,
    board: InOut[u32],
) -> None:
    """The board starts with the counter of tiles, and then has a word for each tile and digit."""
    digit, me = digit_at(least, plan, row), i32(local_id())
    if digit.values == 0:
        return
    ticket, places, gaps = shared(i32, 1), shared(i32, (_SUBGROUPS, _VALUES)), shared(i32, _VALUES)
    tile_keys = shared(keys.dtype, each * _GROUP)
    tile_values = shared(values.dtype, each * _GROUP if paired else 1)
    if me == 0:
        ticket[0] = i32(atomic_add(board, 0, 1))
    barrier()
    tile = ticket[0]
    start, first = tile * each * _GROUP, me // 32 * 32 * each + me % 32
    size = i32(len(keys)) - start
    held_keys, held_values = local(keys.dtype, each), local(values.dtype, each if paired else 1)
    if digit.shift == 0:  # The first pass reads the caller's arrays.
        _load(given_keys, start + first, 32, held_keys)
        _load(given_values, start + first, 32, held_values)
    else:
        _load(keys, start + first, 32, held_keys)
        _load(values, start + first, 32, held_values)
    # What lies past the end gets the last digit, and so the last places.
    digits = local(i32, each)
    for k in range(each):
        digits[k] = digit_of(held_keys[k], digit) if 32 * k < size - first else _VALUES - 1
        atomic_add(places, (me // 32, digits[k] % _VALUES), 1)
    barrier()

    count, slot, place = i32(0), (tile + 1) * _VALUES + me, i32(0)
    if me < _VALUES:
        for subgroup in range(_SUBGROUPS):
            count += places[subgroup, me]
        if tile > 0:
            atomic_max(board, slot, u32(count + 1))
    if tile == 0:
        place = _sum_before(counts[row, me])
    here = _sum_before(count)
    if me < _VALUES:
        running = here
        for subgroup in range(_SUBGROUPS):
            places[subgroup, me], running = running, running + places[subgroup, me]
    barrier()

    for k in range(each):
        taken = _take_place(places, digits[k] % _VALUES)
        tile_keys[taken] = held_keys[k]
        if paired:
            tile_values[taken] = held_values[k]
    if me < _VALUES:
        if tile > 0:
            place = _look_back(board, tile, me)
        atomic_max(board, slot, u32(place + count) | _ENDS)
        gaps[me] = place - here
    barrier()

    for k in range(each):
        if (taken := i32(k * _GROUP + me)) < size:
            place = taken + gaps[digit_of(tile_keys[taken], digit)]
            new_keys[place] = tile_keys[taken]
            if paired:
                new_values[place] = tile_values[taken]


def sort_pairs(given: Any, result: Any, spare: Any, paired: bool) -> None:
    each = 4 * _WORDS // sum(max(a.dtype.itemsize, 4) for a in given[: 1 + paired])
    size, rows = given.keys.size, given.keys.dtype.itemsize
    least, plan = choose_digits(given.keys)
    counts = zeros((rows, _VALUES), i32)
    groups = smaller(runs(size, _COUNTED * _VALUES), _MOST_COUNTERS)
    _count[groups * _VALUES](given.keys, least, plan, groups, counts)
    tiles = runs(size, each * _GROUP)
    for row in range(rows):
        old, new = (spare, result) if (rows - row) % 2 else (result, spare)
        board = zeros((tiles + 1) * _VALUES, u32)
        _sweep[tiles * _GROUP](*given, *old, *new, paired, least, plan, row, counts, each, board)
