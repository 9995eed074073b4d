"""Sort a bucket or a row, whose keys fit the cache, with one subgroup.

One radix pass on the highest bits in which the ranks differ leaves groups of a few keys. A sorting
network then takes as many whole groups as fit its lanes, and longer networks take larger groups.
If there are values, each rank is paired with its position. That keeps equal keys in order, and
says where the value is.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre import (
    In,
    InOut,
    Out,
    barrier,
    empty,
    func,
    group_id,
    kernel,
    local_id,
    prefetch,
    shared,
    subgroup_ballot,
    subgroup_max,
    subgroup_min,
    u32,
)
from vyre.library import Int32, Static, runs
from vyre.ops.common import GROUP, LANES, bit_length, for_lanes, in_groups
from vyre.ops.networks import load, sort_range, sorted_lanes, store
from vyre.ops.ordering import rank, rank_type, unrank
from vyre.ops.sizes import larger, smaller
from vyre.ops.ties import copy_ties, first_zero, no_ties, with_ties

_BITS = 12  # At most, in the difference between two digits.
DIGITS = 2 << _BITS
_GROUP_BITS = 2
_SHORT = 1024  # The networks alone are quicker for so few keys.
# At most so many workgroups share the buckets or rows, and each reuses its scratch space.
SORTERS = 64
_AHEAD = 256


class Pairs(NamedTuple):
    keys: Any
    values: Any  # In a kernel, None if there are only keys.


class Scratch(NamedTuple):
    given: Any  # The ranks and the values, in their first order.
    items: Any  # The ranks, and their positions if there are values.


@func
def pairs(keys: Any, values: Any, paired: Any) -> Any:
    return Pairs(keys, values if paired else None)


@func
def scratch_of(given: Any, values: Any, ranks: Any, positions: Any, paired: Any) -> Any:
    return Scratch(pairs(given, values, paired), (ranks, positions) if paired else (ranks,))


def scratch_for(like: Pairs, size: Any, paired: bool) -> tuple[Any, ...]:
    """The arrays that `scratch_of` takes. A bucket needs `LANES` elements more than it has keys."""
    ranks, extra = rank_type(like.keys.dtype), size if paired else 0
    return (
        empty(size, ranks),
        empty(extra, like.values.dtype),
        empty(size, ranks),
        empty(extra, ranks),
    )


@func
def _item(scratch: Any, r: Any, position: Any) -> Any:
    return (r, r.dtype(position))[: len(scratch.items)]


@func
def _digit(r: Any, shift: Int32) -> Any:
    """Digits wrap round the table, so the least key's need not be zero."""
    return Int32(r >> (shift & 8 * r.dtype.itemsize - 1)) & DIGITS - 1


@func
def _count(group: Any, ranks: Any, shift: Int32, counts: Any) -> None:
    digits: Any = ()
    for k in group:
        digits += (_digit(ranks[k], shift),)
    for d in digits:
        counts[d] = counts[d] + 1


@func
def _move(group: Any, scratch: Any, shift: Int32, ends: Any) -> None:
    ranks = scratch.given.keys
    places: Any = ()
    for k in group:
        d = _digit(ranks[k], shift)
        places += (ends[d],)
        ends[d] = places[-1] + 1
    for j in GROUP[: len(group)]:
        store(scratch.items, places[j], _item(scratch, ranks[group[j]], group[j]))


@func
def _spread(scratch: Any, start: Int32, end: Int32, bounds: Any, shift: Int32, ends: Any) -> None:
    """The radix pass. `ends` gets where each digit's group ends, with `start` before the first."""
    ranks, lane = scratch.given.keys, Int32(local_id())
    first, last = _digit(bounds[0], shift), _digit(bounds[1], shift)
    last += DIGITS if last < first else 0
    for d in range(first & -LANES, last + 1, LANES):
        ends[(Int32(d) & DIGITS - LANES) + lane] = 0
    barrier()
    if lane == 0:
        in_groups(_count, start, end, len(ranks), (ranks, shift, ends))
        total = ends[first - 1 & DIGITS - 1] = u32(start)
        for d in range(first, last + 1):
            ends[d % DIGITS], total = total, total + ends[d % DIGITS]
        in_groups(_move, start, end, len(ranks), (scratch, shift, ends))
    barrier()


@func
def _put(item: Any, scratch: Any, result: Any, place: Any) -> None:
    result.keys[place] = unrank(item[0], result.keys.dtype)
    if result.values is not None:
        result.values[place] = scratch.given.values[Int32(item[1])]


@func
def _emit(item: Any, scratch: Any, result: Any, place: Int32, limit: Int32) -> None:
    """Spare lanes write what will be overwritten, since whole vectors are stored sooner."""
    lane = Int32(local_id())
    if place <= limit - LANES:
        _put(item, scratch, result, place + lane)
    elif lane < limit - place:
        _put(item, scratch, result, place + lane)
    barrier()


@func
def _is_in_order(ranks: Any, start: Int32, end: Int32) -> Any:
    lane = Int32(local_id())
    for k in range(start, end - 1, LANES):
        if subgroup_ballot((ranks[k + lane] > ranks[k + 1 + lane]) & (k + lane < end - 1)) != 0:
            return False
    return True


@func
def sort_bucket(
    scratch: Any, room: Any, bounds: Any, ends: Any, result: Any, places: Any, ahead: Any
) -> None:
    """Sort the range `room` of the scratch space, whose least and greatest ranks are `bounds`.

    `places` are where the keys start in `result`, and where its part that we may write ends.
    `ahead` is a helper that prefetches what is needed next, and its first arguments. Its last is
    the number of keys that are done.
    """
    (start, end), lane, items = room, Int32(local_id()), scratch.items
    span, bits = bit_length(bounds[1] - bounds[0]), bit_length(end - start)
    shift = Int32(0 if span <= min(bits, _BITS) else span - min(bits - _GROUP_BITS, _BITS))
    last = _item(scratch, ~bounds[0].dtype(0), end - 1)  # No item comes after it.
    is_sorted = span == 0
    if is_spread := end - start > _SHORT and not is_sorted:
        _spread(scratch, start, end, bounds, shift, ends)
        store(items, end + lane, last)
        is_sorted = shift == 0
    else:
        for k in range(start, end, LANES):
            item = _item(scratch, scratch.given.keys[k + lane], k + lane)
            store(items, k + lane, item if lane < end - Int32(k) else last)
    barrier()
    k, offset, limit = start, places[0] - start, places[1]
    while k < end:
        stop, is_few = end, end - k <= LANES
        if is_spread and not (is_sorted or is_few):
            d = _digit(items[0][k + LANES], shift)
            first = Int32(ends[d - 1 & DIGITS - 1])
            is_few = first > k
            stop = first if is_few else Int32(ends[d])
        if is_few:
            ahead[0](*ahead[1:], k - start)
            fetch_lanes(result, offset + k + _AHEAD)
            _emit(sorted_lanes(load(items, k + lane)), scratch, result, offset + k, limit)
        else:
            if not (is_sorted or (is_spread and _is_in_order(items[0], k, stop))):
                sort_range(items, k, stop)
            for j in range(k, stop, LANES):
                ahead[0](*ahead[1:], Int32(j) - start)
                _emit(load(items, j + lane), scratch, result, offset + Int32(j), limit)
        k = stop


@func
def fetch_lanes(arrays: Any, start: Int32) -> None:
    prefetch(arrays.keys, start + Int32(local_id()))
    if arrays.values is not None:
        prefetch(arrays.values, start + Int32(local_id()))


@func
def _fetch_row(keys: Any, start: Int32, done: Int32) -> None:
    prefetch(keys, start + done + Int32(local_id()))


@kernel(workgroup=LANES)
def _sort_rows(
    keys: In[Any],
    values: In[Any],
    new_keys: InOut[Any],
    new_values: Out[Any],
    given: InOut[Any],
    given_values: InOut[Any],
    ranks: InOut[Any],
    positions: InOut[Any],
    paired: Static,
    length: Int32,
    each: Int32,
) -> None:
    scratch, ends = scratch_of(given, given_values, ranks, positions, paired), shared(u32, DIGITS)
    lane, result = Int32(local_id()), pairs(new_keys, new_values, paired)
    first, room = Int32(group_id()) * each * length, Int32(group_id()) * (length + LANES)
    limit = first + min(each * length, Int32(len(keys)) - first)
    for row in range(first, limit, max(length, 1)):
        start, end, ties = Int32(row), Int32(row) + length, no_ties()
        least, greatest = ~given.dtype(0), given.dtype(0)
        for k in range(0, length, LANES):
            # To read on into the next row is quicker than to stop, and only loosens the bounds.
            place, left = room + Int32(k) + lane, Int32(len(keys)) - start - Int32(k)
            x = for_lanes(keys, start + Int32(k), left)
            r = given[place] = rank(x)
            least, greatest = min(least, r), max(greatest, r)
            ties = with_ties(ties, x, length - Int32(k))
            if paired:
                given_values[place] = for_lanes(values, start + Int32(k), left)
        barrier()
        bounds = given.dtype(0), ~given.dtype(0)
        if length > _SHORT:
            bounds = subgroup_min(least), subgroup_max(greatest)
        ahead = _fetch_row, keys, end
        sort_bucket(scratch, (room, room + length), bounds, ends, result, (start, limit), ahead)
        if keys.dtype.kind == "f" and ties.losses > 0:
            places = first_zero(new_keys, start, end), end - ties.nans
            barrier()
            copy_ties(keys, start, end, new_keys, places, (ties.zeros, ties.nans))
            barrier()


def sort_rows(given: Pairs, result: Pairs, paired: bool, rows: Any, length: Any) -> None:
    """Of flat arrays."""
    each = larger(runs(rows, SORTERS), _SHORT // larger(length, 1) + 1)
    sorters = smaller(runs(rows, each), SORTERS)
    scratch = scratch_for(given, sorters * (length + LANES), paired)
    _sort_rows[sorters * LANES](*given, *result, *scratch, paired, length, each)
