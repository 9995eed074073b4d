"""The stable sort of a CPU: split the keys into buckets, and sort each within the cache.

Sending single keys all over a large array is slow, so the split takes two steps. Each run of keys
is first grouped by bucket, which stays within the cache. Each bucket then gathers its piece of
every run, with a vector of keys at a time.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre.api.kernel import kernel
from vyre.api.temporaries import empty
from vyre.frontend.annotations import In, Out, i32, u16, u32
from vyre.frontend.intrinsics import global_id, group_id, local, local_id
from vyre.frontend.source import func
from vyre.ops.common import Static, own_run, runs
from vyre.ops.radix import TABLE, Pairs, copy, in_fours, move, pairs, sort_buckets, to_places
from vyre.ops.splitters import share_out

# Keys in a bucket, and at most in a run. Either fits a second-level cache.
BUCKET, _RUN = 12_000, 1 << 18
_LANES = 16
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
    run: int,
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
def _find_starts(edges: In[i32], starts: Out[i32]) -> None:
    before = 0
    for run in range(len(edges)):
        before += edges[run, global_id()] - edges[run, 0]
    starts[global_id()] = before


@kernel(workgroup=_LANES)
def _gather(
    keys: In[Any],
    values: In[Any],
    new_keys: Out[Any],
    new_values: Out[Any],
    paired: Static,
    edges: In[i32],
    starts: In[i32],
) -> None:
    old, new = pairs(keys, values, paired), pairs(new_keys, new_values, paired)
    bucket, lane = group_id(), local_id()
    place = starts[bucket]
    for run in range(len(edges)):
        start, size = edges[run, bucket], edges[run, bucket + 1] - edges[run, bucket]
        if size >= _LANES:
            for first in range(0, size, _LANES):
                k = min(first, size - _LANES) + lane  # An overlap is quicker than idle lanes.
                copy(old, start + k, new, place + k)
        elif lane < size:
            copy(old, start + lane, new, place + lane)
        place += size


def sort_pairs(given: Pairs, result: Pairs, spare: Pairs, paired: bool) -> None:
    size = given.keys.size
    count = np.minimum(size // BUCKET + 1, TABLE)
    buckets, floors = share_out(given.keys, count)
    run = np.minimum(size // 16 + BUCKET, _RUN)
    edges, starts = empty((runs(size, run), count + 1), i32), empty(count + 1, i32)
    _group[runs(size, run)](*given, *spare, paired, buckets, run, edges)
    _find_starts[count + 1](edges, starts)
    _gather[count * _LANES](*spare, *result, paired, edges, starts)
    each = runs(count, _SORTERS)
    sort_buckets[runs(count, each)](*result, *spare, paired, starts, floors, each)
