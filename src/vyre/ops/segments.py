"""Reduce each of many slices of an array."""

from __future__ import annotations

from typing import Any

from vyre import In, Out, empty, func, global_id, i32, kernel
from vyre.errors import Code
from vyre.library import Int32, Static, check_operator, checked
from vyre.ops.arguments import integers, refuse, vector
from vyre.ops.scan_order import RUN
from vyre.ops.scans import run_totals
from vyre.ops.sizes import larger


@func
def _fold(op: Any, total: Any, a: Any, start: Int32, end: Int32) -> Any:
    for k in range(start, end):
        total = op(total, a[k])
    return total


@func
def _whole_runs(start: Int32, end: Int32) -> tuple[Int32, Int32]:
    return (start - 1) // RUN + 1, end // RUN


@kernel
def _fold_segments(
    op: Static,
    values: In[Any],
    totals: In[Any],
    grand_totals: In[Any],
    offsets: In[Any],
    identity: In[Any],
    result: Out[Any],
) -> None:
    """A long segment steps over whole runs, and runs of runs, so that none holds up the rest."""
    low, high = offsets[global_id()], offsets[global_id() + 1]
    assert 0 <= low <= high <= len(values), (
        "the offsets are out of order or range; let them rise from 0 or more to len(values) or less"
    )
    start, end, total = i32(low), i32(high), identity[0]
    first, last = _whole_runs(start, end)
    if first < last:
        total = _fold(op, total, values, start, first * RUN)
        first_grand, last_grand = _whole_runs(first, last)
        if first_grand < last_grand:
            total = _fold(op, total, totals, first, first_grand * RUN)
            total = _fold(op, total, grand_totals, first_grand, last_grand)
            first = last_grand * RUN
        total = _fold(op, total, totals, first, last)
        start = last * RUN
    result[global_id()] = _fold(op, total, values, start, end)


@kernel
def _check_first(offsets: In[Any], size: i32) -> None:
    assert len(offsets) > 0, "there are no offsets; pass one more offset than there are segments"
    assert 0 <= offsets[0] <= size, "offsets[0] is out of range; keep it from 0 to len(values)"


@checked
def segment_reduce(op: Any, values: Any, offsets: Any, identity: Any) -> Any:
    """For each k, `reduce(op, values[offsets[k]:offsets[k + 1]], identity)`.

    The elements keep their order, so the associative @vy.func `op` need not commute.
    """
    values, offsets = vector(values, "values"), integers(vector(offsets, "offsets"), "offsets")
    if offsets.dtype == bool:
        fix = "give the positions at which segments start, and the end of the last one."
        refuse(Code.ARGUMENT_TYPE, "offsets must hold integers, not bool", fix)
    _check_first[1](offsets, values.size)
    start = check_operator(op, values, identity)
    totals = run_totals(op, values, values.dtype)
    grand_totals = run_totals(op, totals, values.dtype)
    result = empty(larger(offsets.size - 1, 0), values.dtype)
    _fold_segments[result.size](op, values, totals, grand_totals, offsets, start, result)
    return result
