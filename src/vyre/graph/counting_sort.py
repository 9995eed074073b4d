"""A stable two-pass counting sort of edges into rows, for a few fast lanes.

The first pass deals chunks of edges into buckets of neighbouring vertices. The second sorts each
bucket by itself, within the cache. Neither needs atomics.
"""

from __future__ import annotations

from typing import Any

from vyre import In, InOut, Out, func, global_id, i32, kernel, u8, u16
from vyre.errors import Code, LimitError
from vyre.graph.rows import copy_edge
from vyre.library import MAX_ELEMENTS, Int32, Place, on_host

_EDGES_PER_COUNTER = 16


@func
def chunk_of(count: Int32, chunks: Int32) -> tuple[Int32, Int32]:
    each, extra = divmod(count, chunks)
    chunk = Int32(global_id())
    first = chunk * each + min(chunk, extra)
    return first, first + each + (chunk < extra)


@kernel
def count_buckets(
    src: In[Any], dst: In[Any], both_ways: bool, shift: i32, table: InOut[i32]
) -> None:
    chunk = global_id()
    for bucket in range(table.shape[1]):
        table[chunk, bucket] = 0
    begin, end = chunk_of(len(src), table.shape[0])
    for edge in range(begin, end):
        table[chunk, i32(src[edge]) >> shift] += 1
        if both_ways and i32(src[edge]) != i32(dst[edge]):
            table[chunk, i32(dst[edge]) >> shift] += 1


@kernel
def rank_chunks(table: InOut[i32], starts: Out[i32]) -> None:
    """Give each chunk its place within a bucket, and find the bucket's size."""
    bucket, total = global_id(), i32(0)  # It may wrap, which `by_counting` looks for.
    for chunk in range(table.shape[0]):
        table[chunk, bucket], total = total, total + table[chunk, bucket]
    starts[bucket + 1] = total


@kernel
def rank_buckets(starts: InOut[i32]) -> None:
    starts[0] = 0
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]


@kernel
def deal(
    src: In[Any],
    dst: In[Any],
    weights: In[Any],
    kinds: In[Any],
    both_ways: bool,
    shift: i32,
    starts: In[i32],
    table: InOut[i32],
    low_bits: Out[u16],
    to_targets: Out[i32],
    to_weights: Out[Any],
    to_kinds: Out[u8],
) -> None:
    chunk = global_id()
    begin, end = chunk_of(len(src), table.shape[0])
    for edge in range(begin, end):
        u, v = i32(src[edge]), i32(dst[edge])
        for _ in range(2 if both_ways and u != v else 1):
            slot = starts[u >> shift] + table[chunk, u >> shift]
            table[chunk, u >> shift] += 1
            low_bits[slot] = u16(u & ((1 << shift) - 1))
            to_targets[slot] = v
            copy_edge(weights, kinds, edge, to_weights, to_kinds, slot)
            u, v = v, u


@kernel
def sort_buckets(
    low_bits: In[u16],
    targets: In[i32],
    weights: In[Any],
    kinds: In[u8],
    shift: i32,
    starts: In[i32],
    offsets: InOut[i32],
    to_targets: Out[i32],
    to_weights: Out[Any],
    to_kinds: Out[u8],
) -> None:
    """`offsets[v + 1]` holds the size of v's row, then its next free slot, and at last its end."""
    bucket = i32(global_id())
    first = (bucket << shift) + 1
    last = first + min(1 << shift, i32(len(offsets) - first))
    begin, end = starts[bucket], starts[bucket + 1]
    for k in range(first if bucket else 0, last):
        offsets[k] = 0
    for edge in range(begin, end):
        own = first + low_bits[edge]
        offsets[own] = offsets[own] + 1
    total = begin
    for k in range(first, last):
        offsets[k], total = total, total + offsets[k]
    for edge in range(begin, end):
        slot = offsets[first + low_bits[edge]]
        offsets[first + low_bits[edge]] = slot + 1
        to_targets[slot] = targets[edge]
        copy_edge(weights, kinds, edge, to_weights, to_kinds, slot)


def by_counting(place: Place, num_nodes: int, edges: Any, ways: int, columns: Any) -> Any:
    """The offsets, and the sorted edges in arrays from `columns(count)`."""
    src, dst, both_ways = edges[0], edges[1], ways == 2
    schedule = place.schedule(num_nodes + len(src))
    shift = min(max(num_nodes.bit_length() - schedule.bucket_bits, 0), 16)
    buckets = (max(num_nodes - 1, 0) >> shift) + 1
    chunks = min(len(src) // (_EDGES_PER_COUNTER * buckets) + 1, schedule.lanes)
    table, starts = place.empty((chunks, buckets), i32), place.empty(buckets + 1, i32)
    count_buckets[chunks](src, dst, both_ways, shift, table)
    rank_chunks[buckets](table, starts)
    rank_buckets[1](starts)
    count = int(on_host(starts[-1:])[0])
    if count < 0:  # Twice the edges of an array can wrap only this far.
        message = f"the graph has more than {MAX_ELEMENTS:,} edges, counting both directions"
        raise LimitError(Code.TOO_MANY_ELEMENTS, message, "split it.")
    low_bits, dealt = place.empty(count, u16), columns(count)
    deal[chunks](*edges, both_ways, shift, starts, table, low_bits, *dealt)
    offsets, ordered = place.empty(num_nodes + 1, i32), columns(count)
    sort_buckets[buckets](low_bits, *dealt, shift, starts, offsets, *ordered)
    return offsets, ordered
