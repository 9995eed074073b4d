"""Prefix scans, in the order of scan_order.py.

One pass over the input folds its runs, and another scans them. On a GPU they take 32 runs through
shared memory together, a square at a time, so that neighbouring lanes load and store neighbouring
elements. Where workgroups may wait for each other, scan_tiles.py needs only one pass.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre import (
    In,
    Out,
    barrier,
    empty,
    func,
    global_id,
    group_id,
    i32,
    kernel,
    local_id,
    program,
    shared,
)
from vyre.library import Int32, Static, check_operator, for_gpu, may_wait, own_run, runs
from vyre.ops import scan_tiles
from vyre.ops.arguments import array, vector
from vyre.ops.scan_order import LEVELS, RUN, carry_of, last_before

_SIDE = 32


@func
def add(a: Any, b: Any) -> Any:
    return a + b


@func
def either(a: Any, b: Any) -> Any:
    return a | b


@func
def both(a: Any, b: Any) -> Any:
    return a & b


@func
def just_one(a: Any, b: Any) -> Any:
    return a ^ b


@func
def multiply(a: Any, b: Any) -> Any:
    return a * b


@func
def lesser(a: Any, b: Any) -> Any:
    return min(a, b)


@func
def greater(a: Any, b: Any) -> Any:
    return max(a, b)


_COMBINERS = {
    **{"add": add, "mul": multiply, "min": lesser, "max": greater},
    **{"and": both, "or": either, "xor": just_one},
}


@kernel
def _fold_runs(op: Static, a: In[Any], totals: Out[Any]) -> None:
    start, end = own_run(len(a), RUN)
    total = totals.dtype(a[start])
    for k in range(start + 1, end):
        total = op(total, totals.dtype(a[k]))
    totals[global_id()] = total


@func
def _scan_from(op: Any, total: Any, a: Any, result: Any, start: Int32, end: Int32) -> Any:
    result[start] = total
    for k in range(start + 1, end):
        total = op(total, result.dtype(a[k]))
        result[k] = total
    return total


@kernel
def _scan_level(op: Static, totals: In[Any], running: Out[Any], above: Out[Any]) -> None:
    start, end = own_run(len(totals), RUN)
    above[global_id()] = _scan_from(op, totals[start], totals, running, start, end)


@kernel
def _carry_on(op: Static, low: In[Any], middle: In[Any], top: In[Any], carries: Out[Any]) -> None:
    """What each run hands to the next. Inside `_scan_runs`, this would slow a CPU's loop."""
    run = i32(global_id() + 1)
    running = low[last_before(run, 0)], middle[last_before(run, 1)], top[last_before(run, 2)]
    carries[global_id()] = carry_of(op, run, running)


@kernel
def _scan_runs(op: Static, a: In[Any], carries: In[Any], result: Out[Any]) -> None:
    start, end = own_run(len(a), RUN)
    first = result.dtype(a[start])
    if start > 0:
        first = op(carries[global_id() - 1], first)
    _scan_from(op, first, a, result, start, end)


@func
def _load_square(a: Any, column: Int32, square: Any) -> None:
    """Row k gets the elements of lane k's run from `column` on, or the last one past the end."""
    start = i32(group_id() * _SIDE * RUN)
    for k in range(_SIDE):
        offset = min(i32(k * RUN + column + local_id()), i32(len(a) - 1 - start))
        square[k, local_id()] = square.dtype(a[start + offset])
    barrier()


@func
def _scan_row(op: Any, total: Any, is_first: bool, square: Any, count: Int32) -> Any:
    for k in range(min(count, _SIDE)):
        element = square[local_id(), k]
        total = element if is_first and k == 0 else op(total, element)
        square[local_id(), k] = total
    barrier()
    return total


@kernel(workgroup=_SIDE)
def _fold_squares(op: Static, a: In[Any], totals: Out[Any]) -> None:
    # The spare column keeps a column's elements in different banks.
    square, total = shared(totals.dtype, (_SIDE, _SIDE + 1)), totals.dtype(0)
    left = Int32(len(a) - group_id() * _SIDE * RUN)
    for column in range(0, min(left, RUN), _SIDE):
        _load_square(a, column, square)
        total = _scan_row(op, total, column == 0, square, i32(left - local_id() * RUN - column))
    if global_id() < len(totals):
        totals[global_id()] = total


@kernel(workgroup=_SIDE)
def _scan_squares(op: Static, a: In[Any], carries: In[Any], result: Out[Any]) -> None:
    square, run = shared(result.dtype, (_SIDE, _SIDE + 1)), global_id()
    total = carries[min(max(run - 1, 0), len(carries) - 1)]
    start = i32(group_id() * _SIDE * RUN)
    left = Int32(len(a) - start)
    for column in range(0, min(left, RUN), _SIDE):
        _load_square(a, column, square)
        is_first = run == 0 and column == 0
        total = _scan_row(op, total, is_first, square, i32(left - local_id() * RUN - column))
        for k in range(_SIDE):
            if (offset := i32(k * RUN + column + local_id())) < left:
                result[start + offset] = square[k, local_id()]


def _over_runs(plain: Any, squared: Any, count: Any) -> Any:
    return squared[runs(count, _SIDE) * _SIDE] if for_gpu() else plain[count]


def run_totals(op: Any, a: Any, dtype: Any) -> Any:
    totals = empty(runs(a.size, RUN), dtype)
    _over_runs(_fold_runs, _fold_squares, totals.size)(op, a, totals)
    return totals


def scan(op: Any, a: Any, dtype: Any) -> Any:
    """The inclusive scan of a program's array, with its elements converted to `dtype`."""
    if may_wait():
        return scan_tiles.scan(op, a, dtype)
    result, totals, levels = empty(a.size, dtype), run_totals(op, a, dtype), []
    for _ in range(LEVELS):
        levels.append(empty(totals.size, dtype))
        above = empty(runs(totals.size, RUN), dtype)
        _scan_level[above.size](op, totals, levels[-1], above)
        totals = above
    carries = empty(levels[0].size, dtype)
    _carry_on[carries.size](op, *levels, carries)
    _over_runs(_scan_runs, _scan_squares, carries.size)(op, a, carries, result)
    return result


def scan_vector(a: Any, combiner: str, dtype: Any) -> tuple[Any]:
    """The `scan` primitive."""
    return (scan(_COMBINERS[combiner], a, dtype),)


@program
def cumsum(a: Any, *, dtype: Static = None) -> Any:
    """The running sums. As in NumPy, integers are added in 64 bits unless `dtype` is given."""
    dtype = None if dtype is None else empty(0, dtype).dtype
    return np.cumsum(array(a, "a"), dtype=dtype)


@program
def accumulate(op: Any, a: Any) -> Any:
    """The running results of an associative @vy.func, which need not commute."""
    a = vector(a, "a")
    check_operator(op, a)  # A wrong one is then reported at the user's line.
    return scan(op, a, a.dtype)
