"""Sort buckets of keys that fit the cache, by radix passes from the lowest digit to the highest.

A pass counts the keys that have each digit, adds up the counts to find where each digit's keys
start, and moves every key to the next free place for its digit. That keeps equal keys in order.
Passes come in twos, to a spare array and back, and one reading of the keys counts for both. They
end at the first digit that can tell all of a bucket's remaining bits apart.

An invocation is a workgroup of one, so that a CPU runs it as scalar code with its tables whole.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, InOut, i32, u32
from vyre.frontend.intrinsics import shared
from vyre.frontend.source import func
from vyre.ops.common import Int32, Static, own_run
from vyre.ops.ordering import rank

BITS = 11  # In a digit. Two tables of counts then fill the shared memory that every device has.
TABLE = 1 << BITS
_FEW = 96  # So few keys are sorted sooner than the tables are cleared.


class Pairs(NamedTuple):
    keys: Any
    values: Any  # In a kernel, None if there are only keys.


@func
def pairs(keys: Any, values: Any, paired: Any) -> Any:
    return Pairs(keys, values if paired else None)


@func
def copy(old: Any, k: Int32, new: Any, place: Int32) -> None:
    new.keys[place] = old.keys[k]
    if old.values is not None:
        new.values[place] = old.values[k]


@func
def in_fours(step: Any, start: Int32, end: Int32, length: Int32, args: Any) -> None:
    """Call `step` with tuples of the indices from `start` to `end`, which is within `length`."""
    # The clamps change nothing but spare the code its checks.
    for k in range(max(start, 0), min(end - 3, length - 3), 4):
        step((k, k + 1, k + 2, k + 3), *args)
    for k in range(end - (end - start) % 4, end):
        step((k,), *args)


@func
def to_places(table: Any, first: Int32, digits: Int32, place: Any) -> None:
    """Replace the counts of some digits by their first places. Digits wrap round the table."""
    for d in range(first, first + digits):
        table[d % TABLE], place = place, place + table[d % TABLE]


@func
def move(group: Any, old: Any, new: Any, digit_of: Any, source: Any, places: Any) -> None:
    """Move a group of keys to their digits' next places. No load waits behind their stores."""
    keys: Any = ()
    taken: Any = ()
    for k in group:
        keys += (old.keys[k],)
    for j in (0, 1, 2, 3)[: len(group)]:
        d = digit_of(source, keys[j], group[j])
        taken += (places[d],)
        places[d] = taken[j] + 1
    for j in (0, 1, 2, 3)[: len(group)]:
        new.keys[taken[j]] = keys[j]
        if old.values is not None:
            new.values[taken[j]] = old.values[group[j]]


@func
def _digits_from(shift: Int32, key: Any) -> Any:
    r = rank(key)
    return r >> (shift % (8 * r.dtype.itemsize))


@func
def _digit(shift: Int32, key: Any, k: Any) -> Any:
    return _digits_from(shift, key) % TABLE


@func
def _count_twice(group: Any, keys: Any, shift: Int32, low: Any, high: Any) -> None:
    for k in group:
        digits = _digits_from(shift, keys[k])
        low[digits % TABLE] += 1
        high[(digits >> BITS) % TABLE] += 1


@func
def _pass(
    old: Any,
    start: Int32,
    end: Int32,
    new: Any,
    place: Int32,
    shift: Int32,
    bounds: Any,
    counts: Any,
) -> bool:
    """Returns whether it is the last pass, in which the least key's digit comes first."""
    least, greatest = bounds[0] >> shift, bounds[1] >> shift
    is_last = greatest - least < TABLE
    first, digits = (i32(least % TABLE), i32(greatest - least) + 1) if is_last else (0, TABLE)
    to_places(counts, first, digits, u32(place))
    in_fours(move, start, end, len(old.keys), (old, new, _digit, shift, counts))
    return bool(is_last)


@func
def _sort_by_insertion(home: Any, start: Int32, end: Int32, spare: Any, room: Int32) -> None:
    for k in range(start + 1, end):
        copy(home, k, spare, room)
        while k > start and rank(spare.keys[room]) < rank(home.keys[k - 1]):
            copy(home, k - 1, home, k)
            k -= 1
        copy(spare, room, home, k)


@func
def _bounds(keys: Any, start: Int32, end: Int32, floor: Any, next_floor: Any) -> Any:
    """Of a bucket's ranks. The first bucket's floor and the one after the last are zero."""
    if floor != 0 and next_floor != 0:
        return floor, next_floor - 1
    least, greatest = ~floor.dtype(0), floor.dtype(0)
    for k in range(start, end):
        least, greatest = min(least, rank(keys[k])), max(greatest, rank(keys[k]))
    return least, greatest


@kernel(workgroup=1)
def sort_buckets(
    keys: InOut[Any],
    values: InOut[Any],
    spare_keys: InOut[Any],
    spare_values: InOut[Any],
    paired: Static,
    starts: In[i32],
    floors: In[Any],
    each: i32,
) -> None:
    """An invocation sorts `each` buckets in place, all through the same spare elements."""
    home, spare = pairs(keys, values, paired), pairs(spare_keys, spare_values, paired)
    low, high = shared(u32, TABLE), shared(u32, TABLE)
    first, stop = own_run(len(starts) - 1, each)
    for bucket in range(first, stop):
        start, end, room = starts[bucket], starts[bucket + 1], starts[first]
        if end - start <= _FEW:
            _sort_by_insertion(home, start, end, spare, room)
            continue
        bounds = _bounds(keys, start, end, floors[bucket], floors[bucket + 1])
        shift, is_sorted = i32(0), bounds[0] >= bounds[1]
        while not is_sorted:
            for d in range(TABLE):
                low[d] = high[d] = 0
            in_fours(_count_twice, start, end, len(keys), (keys, shift, low, high))
            if _pass(home, start, end, spare, room, shift, bounds, low):
                for k in range(end - start):
                    copy(spare, i32(room + k), home, i32(start + k))
                break
            room_end = room + end - start
            is_sorted = _pass(spare, room, room_end, home, start, shift + BITS, bounds, high)
            shift += 2 * BITS
