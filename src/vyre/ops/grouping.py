"""Find the distinct elements of a vector, and which of them each element is.

A CPU numbers them in a hash table, and sorts only those. It takes the input in rounds: all threads
look up a stretch of it, and then one thread inserts what was missing. So no thread reads the table
while it changes. If there are too many distinct elements, or they collide too often, all the
elements are sorted instead, as they always are on a GPU.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre import (
    In,
    InOut,
    Out,
    barrier,
    empty,
    empty_like,
    func,
    global_id,
    group_id,
    i32,
    i64,
    kernel,
    local_id,
    prefetch,
    shared,
    u64,
    while_loop,
    zeros,
)
from vyre.library import Int32, for_gpu, gathered, runs
from vyre.ops.common import LANES, bit_length, for_lanes
from vyre.ops.compaction import first_of_each, keep_all
from vyre.ops.ordering import rank, rank_type
from vyre.ops.sizes import larger, smaller
from vyre.ops.sorting import in_order, indices

# The round's stretch, the distinct elements so far, and the logarithm of the table's size.
_RUNNING, _START, _END, _COUNT, _BITS, _FAILED = range(6)
_PART, _PARTS = 4096, 128  # The elements of an invocation, and the most invocations in a round.
_FIRST_BITS, _PROBES = 14, 128
_BATCH, _AHEAD = 512, 24
_GOLDEN = 0x9E3779B97F4A7C15


@func
def _home(r: Any, bits: Int32) -> Any:
    """A slot is two elements of the table: a rank, and its number plus one, or else zero."""
    return 2 * i32((u64(r) ^ u64(r) >> 32) * _GOLDEN >> (64 - bits & 63))


@func
def _find(table: Any, r: Any, bits: Int32) -> Any:
    """The slot of a rank and its number, or else a free slot and -1. Both are -1 if it gives up."""
    slot = home = _home(r, bits)
    while table[slot] != r and table[slot + 1] != 0:
        slot += 2
        if slot == home + 2 * _PROBES:
            return i32(-1), i32(-1)
    return slot, i32(table[slot + 1]) - 1


@kernel(workgroup=LANES)
def _look_up(
    x: In[Any], table: In[Any], state: In[i32], numbers: Out[i32], missed: InOut[i32]
) -> None:
    """A row of `missed` lists the positions that the table lacks, and ends with their count."""
    part, lane, bits = i32(group_id()), i32(local_id()), state[_BITS]
    first = state[_START] + min(part * _PART, state[_END] - state[_START])
    end = first + min(_PART, state[_END] - first)
    ranks, homes = shared(table.dtype, _BATCH), shared(i32, _BATCH + _AHEAD)
    if lane == 0:
        missed[part, _PART] = 0
    for start in range(first, end, _BATCH):
        size = min(end - i32(start), _BATCH)
        for k in range(0, size, LANES):
            prefetch(x, i32(start + k) + _BATCH + lane)
            r = ranks[k + lane] = rank(for_lanes(x, i32(start + k), size - i32(k)))
            homes[k + lane] = _home(r, bits)
        barrier()
        if lane == 0:
            for k in range(_AHEAD):
                prefetch(table, homes[k])
            for k in range(size):
                prefetch(table, homes[k + _AHEAD])
                number = i32(table[homes[k] + 1]) - 1
                if table[homes[k]] != ranks[k] or number < 0:
                    if (number := _find(table, ranks[k], bits)[1]) < 0:
                        count = missed[part, _PART]
                        missed[part, count], missed[part, _PART] = i32(start + k), count + 1
                numbers[i32(start + k)] = number
        barrier()


@func
def _rebuild(x: Any, firsts: Any, count: Int32, table: Any, bits: Int32) -> Any:
    """Returns whether every element found a slot."""
    for k in range(2 * ((1 << bits) + _PROBES)):
        table[k] = 0
    for number in range(count):
        prefetch(table, _home(rank(x[firsts[min(number + _AHEAD, count - 1)]]), bits))
        r = rank(x[firsts[number]])
        if (slot := _find(table, r, bits)[0]) < 0:
            return False
        table[slot], table[slot + 1] = r, r.dtype(number + 1)
    return True


@func
def _most_bits(table: Any) -> Any:
    return bit_length(i32(len(table) // 2 - _PROBES)) - 1


@func
def _next_round(x: Any, state: Any) -> None:
    """Early rounds are short, since most of their elements are missing."""
    start = state[_START] = state[_END]
    state[_END] = start + min(start // 4 + _PART, _PART * _PARTS, i32(len(x)) - start)
    state[_RUNNING] = start < len(x)


@kernel(workgroup=1)
def _insert(
    x: In[Any],
    missed: In[i32],
    table: InOut[Any],
    firsts: InOut[i32],
    numbers: Out[i32],
    state: InOut[i32],
) -> None:
    count, bits, parts = state[_COUNT], state[_BITS], len(missed) if state[_END] > 0 else 0
    is_sound = True
    if bits == 0:
        bits = i32(min(_FIRST_BITS, _most_bits(table)))
        _rebuild(x, firsts, 0, table, bits)
    for part in range(parts):
        last = missed[part, _PART] - 1
        for j in range(last + 1):
            prefetch(table, _home(rank(x[missed[part, min(j + _AHEAD, last)]]), bits))
            k = missed[part, j]
            slot, number = _find(table, rank(x[k]), bits)
            if number < 0:
                if not is_sound or slot < 0 or count == len(firsts):
                    state[_RUNNING], state[_FAILED] = 0, 1
                    return
                number, firsts[count], count = count, k, count + 1
                table[slot], table[slot + 1] = rank(x[k]), table.dtype(count)
                if 3 * count > 1 << bits and bits < _most_bits(table):
                    bits += 1
                    is_sound = _rebuild(x, firsts, count, table, bits)
            numbers[k] = number
    state[_COUNT], state[_BITS] = count, bits
    _next_round(x, state)


@kernel
def _choose(firsts: In[i32], has_failed: bool, chosen: Out[i64]) -> None:
    """The positions of the elements that are to be sorted."""
    i = global_id()
    chosen[i] = i if has_failed else firsts[min(i, len(firsts) - 1)]


@kernel
def _put_back(order: In[i32], ends: In[i32], places: Out[i32]) -> None:
    places[order[global_id()]] = ends[global_id()] - 1


@kernel
def _renumber(places: In[i32], has_failed: bool, numbers: InOut[i32]) -> None:
    i = global_id()
    if has_failed:  # All the elements were sorted.
        numbers[i] = i
    numbers[i] = places[numbers[i]]


def _by_sorting(x: Any, with_places: bool) -> tuple[Any, Any]:
    """Where each distinct element comes first, and each element's place among them."""
    ordered, order = in_order(x, indices(x.size))
    is_first, places = first_of_each(ordered), empty_like(order)
    if with_places:
        _put_back[x.size](order, np.cumsum(is_first, dtype=i32), places)
    return keep_all(is_first, order)[1].astype(i64), places


def _by_hashing(x: Any, with_places: bool) -> tuple[Any, Any]:
    most, numbers = x.size // 8 + 64, empty(x.size, i32)
    firsts, table = empty(most, i32), empty(2 * (3 * most + _PROBES), rank_type(x.dtype))
    missed, state = empty((smaller(runs(x.size, _PART), _PARTS), _PART + 1), i32), zeros(6, i32)

    def insert() -> None:
        _insert[1](x, missed, table, firsts, numbers, state)

    def take_round() -> None:
        _look_up[missed.shape[0] * LANES](x, table, state, numbers, missed)
        insert()

    insert()
    while_loop(state[_RUNNING:], take_round, None)
    has_failed = state[_FAILED] != 0
    count = np.where(has_failed, np.int32(2**31 - 1), state[_COUNT]).item()
    chosen = empty(smaller(larger(count, 0), x.size), i64)
    _choose[chosen.size](firsts, has_failed, chosen)
    found, places = _by_sorting(gathered(x, chosen), with_places)
    if with_places:
        _renumber[x.size](places, has_failed, numbers)
    return gathered(chosen, found), numbers


def distinct(x: Any, with_places: bool) -> tuple[Any, ...]:
    """The `distinct` primitive."""
    firsts, places = (_by_sorting if for_gpu() else _by_hashing)(x, with_places)
    return (firsts.size, firsts, places.astype(i64))[: 2 + with_places]
