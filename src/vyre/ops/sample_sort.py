"""The stable sort of a CPU: split the keys into buckets, and sort each within the cache.

The input is cut into stripes. In a stripe, each bucket appends its keys to a block, and takes the
next free block when that is full. So nothing is counted first, and the blocks that are being filled
stay in the cache. Each bucket then collects its blocks from all the stripes, in order.
"""

from __future__ import annotations

from typing import Any

from vyre import (
    In,
    InOut,
    Out,
    barrier,
    empty,
    func,
    global_id,
    group_id,
    i32,
    kernel,
    local_id,
    prefetch,
    shared,
    subgroup_max,
    subgroup_min,
    u16,
    u32,
    zeros,
)
from vyre.library import Int32, Static, runs
from vyre.ops import buckets
from vyre.ops.buckets import DIGITS, Pairs, fetch_lanes, pairs, scratch_for, scratch_of, sort_bucket
from vyre.ops.common import GROUP, LANES, for_lanes, in_groups
from vyre.ops.ordering import rank, rank_type, unrank
from vyre.ops.sizes import smaller
from vyre.ops.splitters import choose_floors, find_buckets, guide_of
from vyre.ops.ties import copy_ties, first_zero, no_ties, with_ties

BUCKET = 16_000  # Keys, on average. A bucket and its scratch space fit a second-level cache.
_MOST_BUCKETS, _STRIPES = 2048, 16
_BLOCK, _BATCH = 128, 1024


@func
def _append(
    group: Any,
    old: Any,
    start: Int32,
    chosen: Any,
    new: Any,
    ahead: Int32,
    places: Any,
    free: Any,
    owners: Any,
) -> None:
    taken: Any = ()
    for k in group:
        bucket = chosen[k] % _MOST_BUCKETS
        taken += (places[bucket],)
        places[bucket] = taken[-1] + 1
        if (taken[-1] + 1) % _BLOCK == 0:
            block = free[0]
            places[bucket], owners[block], free[0] = block * _BLOCK, u16(bucket), block + 1
    prefetch(new.keys, ahead + Int32(group[0]))
    if new.values is not None:
        prefetch(new.values, ahead + Int32(group[0]))
    for j in GROUP[: len(group)]:
        new.keys[taken[j]] = old.keys[group[j]]
        if new.values is not None:
            new.values[taken[j]] = old.values[start + Int32(group[j])]


@kernel(workgroup=LANES)
def _split(
    keys: In[Any],
    values: In[Any],
    block_ranks: Out[Any],
    block_values: Out[Any],
    paired: Static,
    floors: In[Any],
    index: In[u16],
    plan: In[Any],
    stripe: Int32,
    owners: Out[u16],
    tails: Out[i32],
    ties: Out[i32],
) -> None:
    """Notes each block's bucket, and in the stripe's row of `tails` where each bucket has got to.

    The row ends with the first block that is left free.
    """
    blocks, guide = pairs(block_ranks, block_values, paired), guide_of(floors, index, plan)
    lane, row, count = Int32(local_id()), Int32(group_id()), Int32(tails.shape[1] - 1)
    places, free = shared(u32, _MOST_BUCKETS), shared(u32, 1)
    ranks, chosen = shared(floors.dtype, _BATCH), shared(u32, _BATCH)
    first, found = row * Int32(len(owners) // len(tails)), no_ties()
    if lane == 0:
        for bucket in range(count):
            places[bucket], owners[first + bucket] = u32(first + bucket) * _BLOCK, u16(bucket)
        free[0] = u32(first + count)
    barrier()
    end = row * stripe + min(stripe, Int32(len(keys)) - row * stripe)
    for start in range(row * stripe, end, _BATCH):
        size = min(end - Int32(start), _BATCH)
        for k in range(0, size, LANES):
            x = for_lanes(keys, Int32(start + k), size - Int32(k))
            prefetch(keys, Int32(start + k) + _BATCH + lane)
            ranks[k + lane], found = rank(x), with_ties(found, x, size - Int32(k))
        find_buckets(ranks, size, guide, chosen)
        barrier()
        if lane == 0:
            batch = pairs(ranks, values, paired), Int32(start), chosen
            in_groups(
                _append,
                0,
                size,
                _BATCH,
                (*batch, blocks, Int32(free[0] * _BLOCK) + _BATCH, places, free, owners),
            )
        barrier()
    if lane == 0:
        for bucket in range(count):
            tails[row, bucket] = Int32(places[bucket])
        tails[row, count] = Int32(free[0])
        ties[row, 0], ties[row, 1], ties[row, 2] = found


@func
def _own_blocks(owners: Any, tails: Any) -> Any:
    return Int32(global_id() * (len(owners) // len(tails))), tails[global_id(), tails.shape[1] - 1]


@kernel(workgroup=1)
def _count_blocks(owners: In[u16], tails: In[i32], counts: InOut[i32]) -> None:
    for block in range(*_own_blocks(owners, tails)):
        cell = global_id(), owners[block]
        counts[cell] = counts[cell] + 1


@func
def _has_one_rank(floors: Any, bucket: Any) -> Any:
    return floors[bucket + 1] - floors[bucket] == 1


@kernel(workgroup=1)
def _arrange(
    tails: In[i32],
    floors: In[Any],
    each: Int32,
    counts: InOut[i32],
    starts: Out[i32],
    rooms: Out[i32],
) -> None:
    """Replace each count of blocks by their place in a list, which is in the order of buckets.

    A row of `starts` has a bucket's place in that list, and in the result. `rooms` shares out the
    scratch space among the sorters.
    """
    entry = place = room = Int32(0)
    for sorter in range(len(rooms) - 1):
        rooms[sorter], most = room, Int32(0)
        for bucket in range(sorter * each, min(sorter * each + each, counts.shape[1])):
            starts[bucket, 0], starts[bucket, 1], size = entry, place, Int32(0)
            for row in range(len(tails)):
                size += (counts[row, bucket] - 1) * _BLOCK + tails[row, bucket] % _BLOCK
                counts[row, bucket], entry = entry, entry + counts[row, bucket]
            place, most = place + size, max(most, 0 if _has_one_rank(floors, bucket) else size)
        room += most + LANES
    starts[len(starts) - 1, 0], starts[len(starts) - 1, 1] = entry, place
    rooms[len(rooms) - 1] = room


@kernel(workgroup=1)
def _list_blocks(owners: In[u16], tails: In[i32], entries: InOut[i32], listed: Out[i32]) -> None:
    """An entry is where a block's keys start, and how many they are."""
    for block in range(*_own_blocks(owners, tails)):
        cell, start = (global_id(), owners[block]), Int32(block * _BLOCK)
        entry = entries[cell]
        listed[entry, 0], listed[entry, 1] = start, min(tails[cell] - start, _BLOCK)
        entries[cell] = entry + 1


@func
def _fetch_block(blocks: Any, listed: Any, first: Int32, end: Int32, done: Int32) -> None:
    """Blocks are not all full, so this runs a little ahead of the keys that are done."""
    k = u32(done + (done >> 3))
    if (entry := first + Int32(k // _BLOCK)) < end:
        fetch_lanes(blocks, listed[entry, 0] + Int32(k % _BLOCK & -LANES % _BLOCK))


@func
def _collect(blocks: Any, listed: Any, first: Int32, end: Int32, given: Any, place: Int32) -> Any:
    """Copy some listed blocks to the scratch space, and return the least and the greatest rank."""
    least, greatest, lane = ~blocks.keys.dtype(0), blocks.keys.dtype(0), Int32(local_id())
    for entry in range(first, end):
        start, size = listed[entry, 0], listed[entry, 1]
        for k in range(0, size, LANES):
            source, left = start + Int32(k), size - Int32(k)
            r = given.keys[place + Int32(k) + lane] = for_lanes(blocks.keys, source, left)
            least, greatest = min(least, r), max(greatest, r)
            if given.values is not None:
                given.values[place + Int32(k) + lane] = for_lanes(blocks.values, source, left)
        place += size
        barrier()
    given.keys[place + lane] = 0
    barrier()
    return subgroup_min(least), subgroup_max(greatest)


@func
def _copy(blocks: Any, k: Any, new: Any, place: Any) -> None:
    new.keys[place] = unrank(blocks.keys[k], new.keys.dtype)
    if new.values is not None:
        new.values[place] = blocks.values[k]


@func
def _copy_out(blocks: Any, listed: Any, first: Int32, end: Int32, new: Any, place: Int32) -> None:
    lane = Int32(local_id())
    for entry in range(first, end):
        start, size = listed[entry, 0], listed[entry, 1]
        for k in range(0, size & -LANES, LANES):
            _copy(blocks, start + Int32(k) + lane, new, place + Int32(k) + lane)
        if (k := (size & -LANES) + lane) < size:
            _copy(blocks, start + k, new, place + k)
        place += size


@kernel(workgroup=LANES)
def _sort_buckets(
    block_ranks: In[Any],
    block_values: In[Any],
    new_keys: Out[Any],
    new_values: Out[Any],
    given: InOut[Any],
    given_values: InOut[Any],
    ranks: InOut[Any],
    positions: InOut[Any],
    paired: Static,
    floors: In[Any],
    listed: In[i32],
    each: Int32,
    starts: In[i32],
    rooms: In[i32],
) -> None:
    blocks, result = pairs(block_ranks, block_values, paired), pairs(new_keys, new_values, paired)
    scratch, ends = scratch_of(given, given_values, ranks, positions, paired), shared(u32, DIGITS)
    first, room = Int32(group_id()) * each, rooms[group_id()]
    stop = min(first + each, Int32(len(starts) - 1))
    for bucket in range(first, stop):
        entries, place = (starts[bucket, 0], starts[bucket + 1, 0]), starts[bucket, 1]
        if _has_one_rank(floors, bucket):
            _copy_out(blocks, listed, *entries, result, place)
        else:
            bounds = _collect(blocks, listed, *entries, scratch.given, room)
            ahead = _fetch_block, blocks, listed, entries[1], starts[stop, 0]
            span, places = (room, room + starts[bucket + 1, 1] - place), (place, starts[stop, 1])
            sort_bucket(scratch, span, bounds, ends, result, places, ahead)


@kernel(workgroup=1)
def _place_ties(result: In[Any], ties: InOut[i32], places: Out[i32]) -> None:
    """Where each stripe's zeros and NaNs go. It is left with none if nothing is lost."""
    zero, nan, losses = first_zero(result, 0, len(result)), Int32(len(result)), Int32(0)
    for row in range(len(ties)):
        nan, losses = nan - ties[row, 1], losses + ties[row, 2]
    for row in range(len(ties)):
        if losses == 0:
            ties[row, 0] = ties[row, 1] = 0
        places[row, 0], places[row, 1] = zero, nan
        zero, nan = zero + ties[row, 0], nan + ties[row, 1]


@kernel(workgroup=LANES)
def _restore(
    keys: In[Any], stripe: Int32, ties: In[i32], places: In[i32], result: Out[Any]
) -> None:
    row = Int32(group_id())
    end = row * stripe + min(stripe, Int32(len(keys)) - row * stripe)
    firsts, counts = (places[row, 0], places[row, 1]), (ties[row, 0], ties[row, 1])
    copy_ties(keys, row * stripe, end, result, firsts, counts)


def sort_pairs(given: Pairs, result: Pairs, paired: bool) -> None:
    size = given.keys.size
    guide = choose_floors(given.keys, smaller(size // BUCKET + 1, _MOST_BUCKETS - 1))
    floors, count = guide[0], guide[0].size - 1
    rows = smaller(size // BUCKET + 1, _STRIPES)
    stripe = runs(size, rows)
    blocks = rows * (stripe // _BLOCK + count)
    ranks = empty(blocks * _BLOCK, rank_type(given.keys.dtype))
    split = ranks, empty(ranks.size if paired else 0, given.values.dtype)
    owners, tails, ties = empty(blocks, u16), empty((rows, count + 1), i32), empty((rows, 3), i32)
    _split[rows * LANES](*given, *split, paired, *guide, stripe, owners, tails, ties)

    counts, listed = zeros((rows, count), i32), empty((blocks, 2), i32)
    each = count // buckets.SORTERS + 1
    sorters = runs(count, each)
    starts, rooms = empty((count + 1, 2), i32), empty(sorters + 1, i32)
    _count_blocks[rows](owners, tails, counts)
    _arrange[1](tails, floors, each, counts, starts, rooms)
    _list_blocks[rows](owners, tails, counts, listed)
    scratch = scratch_for(given, rooms[-1].item(), paired)
    _sort_buckets[sorters * LANES](
        *split, *result, *scratch, paired, floors, listed, each, starts, rooms
    )
    if given.keys.dtype.kind == "f":
        _place_ties[1](result.keys, ties, places := empty((rows, 2), i32))
        _restore[rows * LANES](given.keys, stripe, ties, places, result.keys)
