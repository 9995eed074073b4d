"""Prefix sums, and a stable radix sort of rows that also drops the dead ones.

Each is one kernel, launched once to count and once more to write. They differ from those of
`vy.ops` in taking their sizes and digits at run time, so a small graph costs a few microseconds.
"""

from __future__ import annotations

from typing import Any

from vyre.api.kernel import kernel
from vyre.egraph.engine import Engine
from vyre.egraph.rows import CLASS, DEAD, LEFT, OP, PRICE, RIGHT, STAMP, WIDTH
from vyre.frontend.annotations import In, InOut, Out, i32
from vyre.frontend.intrinsics import global_id
from vyre.ops.common import Int32, own_run, runs

_MIN_DIGIT_BITS, _MAX_DIGIT_BITS = 4, 14


@kernel
def sum_runs(counts: InOut[i32], carries: InOut[i32], run: int, writes: bool) -> None:
    """Add each run to its carry. Runs go down the columns."""
    begin, end = own_run(counts.size, run)
    column, line = divmod(begin, Int32(counts.shape[0]))
    total = carries[0, global_id()]
    for _ in range(begin, end):
        count = counts[line, column]
        if writes:
            counts[line, column] = total
        total, line = total + count, line + 1
        if line == counts.shape[0]:
            column, line = column + 1, 0
    carries[0, global_id()] = total


def scan(engine: Engine, counts: Any) -> None:
    """Replace each count of a matrix with the sum of those before it, column by column."""
    lanes, run = engine.divide(counts.size, engine.schedule.sort_run)
    carries = engine.zeros((1, lanes))
    if lanes > 1:
        sum_runs[lanes](counts, carries, run, False)
        scan(engine, carries)
    sum_runs[lanes](counts, carries, run, True)


@kernel
def deal_rows(
    rows: In[i32],
    column: Int32,
    shift: Int32,
    slots: InOut[i32],
    out: Out[i32],
    run: int,
    writes: bool,
) -> None:
    """Give each row the next of this lane's slots for its digit. Its SLOT is left behind."""
    begin, end = own_run(len(rows), run)
    for k in range(begin, end):
        if rows[k, OP] != DEAD:
            digit = rows[k, column] >> shift & (slots.shape[1] - 1)
            slot = slots[global_id(), digit]
            slots[global_id(), digit] = slot + 1
            if writes:
                for each in (OP, LEFT, RIGHT, CLASS, PRICE, STAMP):
                    out[slot, each] = rows[k, each]


def _dealt(engine: Engine, rows: Any, live: int, column: int, shift: int, bits: int) -> Any:
    lanes, run = engine.divide(len(rows), engine.schedule.sort_run)
    slots, out = engine.zeros((lanes, 1 << bits)), engine.empty((live, WIDTH))
    deal_rows[lanes](rows, column, shift, slots, out, run, False)
    scan(engine, slots)
    deal_rows[lanes](rows, column, shift, slots, out, run, True)
    return out


def compacted(engine: Engine, rows: Any, live: int) -> Any:
    return _dealt(engine, rows, live, OP, 0, 0)


def in_order(engine: Engine, rows: Any, live: int, ids: int, operators: int) -> Any:
    """The `live` rows by class, operator and children: an order that only their contents decide."""
    run = min(live, engine.divide(live, engine.schedule.sort_run)[1])
    widest = min(max(run.bit_length(), _MIN_DIGIT_BITS), _MAX_DIGIT_BITS)
    for column, bound in (RIGHT, ids), (LEFT, ids), (OP, operators), (CLASS, ids):
        needed = max((bound - 1).bit_length(), 1)
        bits = runs(needed, runs(needed, widest))
        for shift in range(0, needed, bits):
            rows = _dealt(engine, rows, live, column, shift, bits)
    return rows
