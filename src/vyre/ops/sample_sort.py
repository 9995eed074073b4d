"""The stable sort of a CPU: split the keys into buckets, and sort each within the cache.

Sending single keys all over a large array is slow, so the split takes two steps. Each run of keys
is first grouped by bucket, which stays within the cache. Each piece of a run is then copied to its
bucket, with a vector of keys at a time.
"""

from __future__ import annotations

from typing import Any

from vyre.api.kernel import kernel
from vyre.api.temporaries import empty, zeros
from vyre.frontend.annotations import In, Out, i32, u16, u32
from vyre.frontend.intrinsics import global_id, group_id, local, local_id
from vyre.frontend.source import func
from vyre.ops.common import Int32, Static, own_run, runs
from vyre.ops.ordering import rank_type
from vyre.ops.radix import TABLE, Pairs, copy, in_fours, move, pairs, sort_buckets, to_places
from vyre.ops.sizes import smaller
from vyre.ops.splitters import share_out

# Keys in a bucket, and at most in a run. Either fits a second-level cache.
BUCKET, _RUN = 12_000, 1 << 16
_LANES = 16
# The pieces of so many buckets are fetched together, as they lie together in a run.
_NEIGHBOURS = 16
# Buckets are sorted by at most this many invocations, each of which reuses its spare space.
_SORTERS = 128


@func
def _bucket(buckets: Any, key: Any, k: Any) -> Any:
    return i32(buckets[k]) & (TABLE - 1)


@func
def _count(group: Any, buckets: Any, counts: Any, new: Any) -> None:
    for k in group:
        counts[_bucket(buckets, None, k)] += 1
    # Stores in order fetch the run's new home much sooner than scattered ones would.
    new.keys[group[0]] = new.keys.dtype(0)
    if new.values is not None:
        new.values[group[0]] = new.values.dtype(0)


@kernel(workgroup=1)
def _group(
    keys: In[Any],
    values: In[Any],
    new_keys: Out[Any],
    new_values: Out[Any],
    paired: Static,
    buckets: In[u16],
    run: i32,
    edges: Out[i32],
) -> None:
    """Each run's row of `edges` says where its piece of each bucket starts, and where it ends."""
    old, new = pairs(keys, values, paired), pairs(new_keys, new_values, paired)
    start, end = own_run(len(keys), run)
    places, count = local(u32, TABLE), edges.shape[1] - 1
    length = min(len(keys), len(buckets))
    in_fours(_count, start, end, length, (buckets, places, new))
    to_places(places, 0, count, u32(start))
    for bucket in range(count):
        edges[global_id(), bucket] = i32(places[bucket])
    edges[global_id(), count] = end
    in_fours(move, start, end, length, (old, new, _bucket, buckets, places))


@kernel
def _find_places(edges: In[i32], starts: Out[i32], places: Out[i32]) -> None:
    """Where each bucket starts in the result, and where each run's piece of it goes."""
    bucket, place = global_id(), i32(0)
    for run in range(len(edges)):
        place += edges[run, bucket] - edges[run, 0]
    starts[bucket] = place
    if bucket < places.shape[1]:
        for run in range(len(edges)):
            places[run, bucket] = place
            place += edges[run, bucket + 1] - edges[run, bucket]


@func
def _copy_piece(old: Any, start: Int32, end: Int32, new: Any, place: Int32) -> None:
    size, lane = end - start, i32(local_id())
    if size >= _LANES:
        for first in range(0, size, _LANES):
            k = i32(min(first, size - _LANES) + lane)  # An overlap is quicker than idle lanes.
            copy(old, start + k, new, place + k)
    elif lane < size:
        copy(old, start + lane, new, place + lane)


@kernel(workgroup=_LANES)
def _gather(
    keys: In[Any],
    values: In[Any],
    new_keys: Out[Any],
    new_values: Out[Any],
    paired: Static,
    edges: In[i32],
    places: In[i32],
) -> None:
    old, new = pairs(keys, values, paired), pairs(new_keys, new_values, paired)
    first, run = group_id() // len(edges) * _NEIGHBOURS, group_id() % len(edges)
    for bucket in range(first, min(first + _NEIGHBOURS, places.shape[1])):
        _copy_piece(old, edges[run, bucket], edges[run, bucket + 1], new, places[run, bucket])


def sort_pairs(given: Pairs, result: Pairs, spare: Pairs, paired: bool) -> None:
    size = given.keys.size
    count = smaller(size // BUCKET + 1, TABLE)
    buckets, floors = share_out(given.keys, count)
    run = smaller(size // 16 + BUCKET, _RUN)
    rows = runs(size, run)
    edges, places = empty((rows, count + 1), i32), empty((rows, count), i32)
    starts = empty(count + 1, i32)
    _group[rows](*given, *spare, paired, buckets, run, edges)
    _find_places[count + 1](edges, starts, places)
    _gather[runs(count, _NEIGHBOURS) * rows * _LANES](*spare, *result, paired, edges, places)
    _sort_each(result, spare, paired, starts, floors)


def _sort_each(home: Pairs, spare: Pairs, paired: bool, starts: Any, floors: Any) -> None:
    count = starts.size - 1
    each = count // _SORTERS + 1
    sort_buckets[runs(count, each)](*home, *spare, paired, starts, floors, each)


def sort_rows(home: Pairs, spare: Pairs, paired: bool, starts: Any) -> None:
    """Sort in place from each of `starts` to the next. A row is a bucket with no known floor."""
    _sort_each(home, spare, paired, starts, zeros(starts.size, rank_type(home.keys.dtype)))
