"""A scan that reads its input once, for a GPU whose workgroups may wait for each other.

A workgroup keeps a tile of runs in shared memory, and posts their totals on a board. The tile that
ends a run of totals posts the total of that run too, and so on upwards. Each tile then folds the
posted totals that come before it on each level, which is the order of scans.py.

Tiles are handed out by a counter, so a workgroup waits only for those that have started.
"""

from __future__ import annotations

from typing import Any

from vyre import (
    In,
    InOut,
    Out,
    atomic_add,
    atomic_or,
    barrier,
    bitcast,
    empty,
    func,
    i32,
    kernel,
    local_id,
    shared,
    u32,
    u64,
    zeros,
)
from vyre.library import Int32, Static, runs
from vyre.ops.scan_order import BITS, LEVELS, RUN, carry_of, last_before

_TILE_BYTES = 32 << 10
# Atomics order no other access, so each word of the board has 32 bits of a total and this flag.
_POSTED = 1 << 32
_COUNTER = 0


@func
def _slot(level: Int32, place: Int32, size: Int32) -> Int32:
    """The board has the counter, then the levels from the top down."""
    return 1 + place + Int32(RUN if level < 2 else 0) + ((size >> 2 * BITS) + 1 if level < 1 else 0)


@func
def _post(board: Any, slot: Int32, total: Any) -> None:
    word = u64 if total.dtype.itemsize == 8 else u32
    bits = u64(bitcast(word, total) if total.dtype.kind == "f" else word(total))
    for k in (0, 1)[: 1 + total.dtype.itemsize // 8]:
        atomic_or(board, (slot, k), u64(u32(bits >> 32 * k)) | _POSTED)


@func
def _awaited(board: Any, slot: Int32, dtype: Any) -> Any:
    low = high = u64(0)
    while low & high & _POSTED == 0:
        low = atomic_or(board, (slot, 0), 0)
        high = atomic_or(board, (slot, 1), 0) if dtype.itemsize == 8 else low
    bits = high << 32 | u64(u32(low)) if dtype.itemsize == 8 else u32(low)
    return bitcast(dtype, bits) if dtype.kind == "f" else dtype(bits)


@func
def _scan_row(op: Any, tile: Any, row: Int32, count: Int32, keeps: Any) -> Any:
    total = tile[row, 0]
    for k in range(1, min(count, RUN)):
        total = op(total, tile[row, k])
        if keeps:
            tile[row, k] = total
    return total


@func
def _place(first: Int32, level: Int32) -> Any:
    """On a level, where the run that holds a tile's totals starts, and how many come before."""
    place = first >> BITS * level
    return place - place % RUN, place % RUN


@func
def _scan_totals(
    op: Any, tile: Any, board: Any, first: Int32, rows: Any, own: Int32, size: Int32
) -> None:
    """Fill a row of the tile for each level with the running totals up to the tile's own.

    A total for the next level is posted before waiting on that level. Otherwise each run of totals
    would wait for the one before it.
    """
    lane, low = i32(local_id()), 0
    while low < LEVELS:
        is_last = _place(first, low)[1] + own == RUN and low + 1 < LEVELS
        high = low + 1 if is_last else LEVELS
        for level in range(low, high):
            start, before = _place(first, level)
            if lane < before:
                tile[rows + level, lane] = _awaited(
                    board, _slot(level, start + lane, size), tile.dtype
                )
        barrier()
        if low <= lane < high:
            _scan_row(
                op, tile, rows + lane, _place(first, lane)[1] + (own if lane == low else 0), True
            )
            if is_last:
                start, before = _place(first, high)
                tile[rows + high, before] = tile[rows + low, RUN - 1]
                _post(board, _slot(high, start + before, size), tile[rows + low, RUN - 1])
        barrier()
        low, own = high, 1


@func
def _carry(op: Any, tile: Any, rows: Any, run: Int32) -> Any:
    running: Any = ()
    for level in (0, 1, 2):
        running += (tile[rows + level, last_before(run, level) % RUN],)
    return carry_of(op, run, running)


@kernel(workgroup=RUN)
def _scan_tiles(op: Static, a: In[Any], rows: Static, board: InOut[u64], result: Out[Any]) -> None:
    # The spare column keeps a column's elements in different banks.
    tile, ticket, lane = (
        shared(result.dtype, (rows + LEVELS, RUN + 1)),
        shared(i32, 1),
        i32(local_id()),
    )
    if lane == 0:
        ticket[0] = i32(atomic_add(board, (_COUNTER, 0), 1))
    barrier()
    first = ticket[0] * rows
    start, left = first * RUN, i32(len(a)) - first * RUN
    for row in range(rows):
        if row * RUN + lane < left:
            tile[row, lane] = result.dtype(a[i32(start + row * RUN + lane)])
    barrier()
    count = min(left - lane * RUN, RUN) if lane < rows else 0
    if count == RUN:
        total = _scan_row(op, tile, lane % rows, RUN, False)
        tile[rows, (first + lane) % RUN] = total
        _post(board, _slot(0, first + lane, len(a)), total)
    _scan_totals(op, tile, board, first, rows, min(left // RUN, rows), len(a))
    if count > 0:
        if first + lane > 0:
            carry = _carry(op, tile, rows, first + lane)
            tile[lane % rows, 0] = op(carry, tile[lane % rows, 0])
        _scan_row(op, tile, lane % rows, count, True)
    barrier()
    for row in range(rows):
        if row * RUN + lane < left:
            result[i32(start + row * RUN + lane)] = tile[row, lane]


def scan(op: Any, a: Any, dtype: Any) -> Any:
    result = empty(a.size, dtype)
    rows = _TILE_BYTES // RUN // max(result.dtype.itemsize, 4)
    slots = 2 + RUN + a.size // RUN**2 + a.size // RUN
    board = zeros((slots, 1 + result.dtype.itemsize // 8), u64)
    _scan_tiles[runs(a.size, rows * RUN) * RUN](op, a, rows, board, result)
    return result
