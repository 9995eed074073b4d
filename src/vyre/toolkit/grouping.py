"""Sort items into groups, stably: what makes compressed rows of a list of edges.

A CPU takes a counting sort, which needs the least memory and no atomics. Its first pass deals
chunks of items into buckets of neighbouring groups, and its second sorts each bucket within the
cache. That gives a whole group to one lane, so a GPU sorts the keys instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vyre.api.kernel import kernel
from vyre.api.program import program
from vyre.api.temporaries import empty
from vyre.errors import Code, CompileError
from vyre.frontend.annotations import In, InOut, Out, i32, u16
from vyre.frontend.intrinsics import global_id
from vyre.library import Int32, Place, enters_devices, gathered, on_host, size_of
from vyre.toolkit.steps import need_method

_ITEMS_PER_COUNTER = 16


class Buckets(NamedTuple):
    table: InOut[i32]  # A counter for each chunk and bucket.
    starts: InOut[i32]
    shift: Int32  # From a group to its bucket.
    size: Int32  # The number of items.

    def own_chunk(self) -> Any:
        each, extra = divmod(self.size, Int32(len(self.table)))
        chunk = Int32(global_id())
        first = chunk * each + min(chunk, extra)
        return first, first + each + (chunk < extra)


class Columns(NamedTuple):
    arrays: Any

    def store(self, slot: Any, values: Any) -> None:
        for array, value in zip(self.arrays, values):  # noqa: B905
            array[slot] = array.dtype(value)


class Input(NamedTuple):
    items: Any
    num_groups: Int32

    def key(self, k: Any) -> Any:
        key = self.items.key(k)
        assert -1 <= key < self.num_groups, "an item's key is not a group"
        return i32(key)


@kernel
def count_buckets(given: Input, buckets: Buckets) -> None:
    chunk, table = global_id(), buckets.table
    for bucket in range(table.shape[1]):
        table[chunk, bucket] = 0
    for k in range(*buckets.own_chunk()):
        if (key := given.key(k)) >= 0:
            table[chunk, key >> buckets.shift] += 1


@kernel
def rank_chunks(table: InOut[i32], starts: Out[i32]) -> None:
    """Give each chunk its place within a bucket, and find the bucket's size."""
    bucket, total = global_id(), i32(0)
    for chunk in range(table.shape[0]):
        table[chunk, bucket], total = total, total + table[chunk, bucket]
    starts[bucket + 1] = total


@kernel
def rank_buckets(starts: InOut[i32]) -> None:
    starts[0] = 0
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]


@kernel
def deal(given: Input, buckets: Buckets, low_bits: Out[u16], dealt: Columns) -> None:
    chunk, (table, starts, shift, _) = global_id(), buckets
    for k in range(*buckets.own_chunk()):
        if (key := i32(given.items.key(k))) >= 0:
            slot = starts[key >> shift] + table[chunk, key >> shift]
            table[chunk, key >> shift] += 1
            low_bits[slot] = u16(key & ((1 << shift) - 1))
            dealt.store(slot, given.items.values(k))


@kernel
def sort_buckets(
    buckets: Buckets, low_bits: In[u16], dealt: Columns, offsets: InOut[i32], ordered: Columns
) -> None:
    """`offsets[g + 1]` holds the size of a group, then its next free slot, and at last its end."""
    bucket = Int32(global_id())
    first = (bucket << buckets.shift) + 1
    last = first + min(1 << buckets.shift, Int32(len(offsets) - first))
    begin, end = buckets.starts[bucket], buckets.starts[bucket + 1]
    for k in range(first if bucket else 0, last):
        offsets[k] = 0
    for k in range(begin, end):
        own = first + low_bits[k]
        offsets[own] = offsets[own] + 1
    total = begin
    for k in range(first, last):
        offsets[k], total = total, total + offsets[k]
    for k in range(begin, end):
        slot = offsets[first + low_bits[k]]
        offsets[first + low_bits[k]] = slot + 1
        for source, target in zip(dealt.arrays, ordered.arrays):  # noqa: B905
            target[slot] = source[k]


@kernel
def list_keys(given: Input, keys: Out[i32], places: Out[i32]) -> None:
    key = given.key(i32(global_id()))
    keys[global_id()], places[global_id()] = key if key >= 0 else given.num_groups, global_id()


@program
def sort_keys(given: Any, size: int, offsets: Any) -> Any:
    keys, places = empty(size, i32), empty(size, i32)
    list_keys[size](given, keys, places)
    offsets[:] = np.searchsorted(np.sort(keys), np.arange(offsets.size, dtype=i32))
    return gathered(places, np.argsort(keys))


@kernel
def take_values(given: Input, order: In[i32], ordered: Columns) -> None:
    ordered.store(global_id(), given.items.values(order[global_id()]))


@enters_devices
def group_by(
    items: Any, size: int, num_groups: int, dtypes: Sequence[Any], place: Place | None = None
) -> tuple[Any, ...]:
    """The offsets of the groups, and then an array for each of `dtypes`, sorted stably by group.

    For each k below `size`, `items.key(k)` is a group or -1 for none, and `items.values(k)` is a
    tuple with an element for each array. The arrays belong to `place`, or else are NumPy's.
    """
    need_method(items, "items", "key(self, k)")
    need_method(items, "items", "values(self, k)")
    size, num_groups = size_of(size, "size"), size_of(num_groups, "num_groups")
    own = place or Place(None)
    if own.is_traced:
        message = "vy.toolkit.group_by works only outside a @vy.program"
        raise CompileError(Code.BAD_TRACE, message, "use np.argsort there.")
    schedule, offsets = own.schedule(num_groups + size), own.empty(num_groups + 1, i32)
    given = Input(items, num_groups)

    def columns(ends: Any) -> Columns:
        count = int(on_host(ends[-1:])[0])
        return Columns(tuple(own.empty(count, dtype) for dtype in dtypes))

    with own.device:
        if schedule.is_fine:
            order = sort_keys(given, size, offsets)
            ordered = columns(offsets)
            take_values[len(ordered.arrays[0])](given, order, ordered)
        else:
            shift = min(max(num_groups.bit_length() - schedule.bucket_bits, 0), 16)
            count = (max(num_groups - 1, 0) >> shift) + 1
            chunks = min(size // (_ITEMS_PER_COUNTER * count) + 1, schedule.lanes)
            table, starts = own.empty((chunks, count), i32), own.empty(count + 1, i32)
            buckets = Buckets(table, starts, shift, size)
            count_buckets[chunks](given, buckets)
            rank_chunks[count](table, starts)
            rank_buckets[1](starts)
            dealt, ordered = columns(starts), columns(starts)
            low_bits = own.empty(len(dealt.arrays[0]), u16)
            deal[chunks](given, buckets, low_bits, dealt)
            sort_buckets[count](buckets, low_bits, dealt, offsets, ordered)
    results = offsets, *ordered.arrays
    return results if place else tuple(map(on_host, results))
