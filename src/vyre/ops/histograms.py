"""Count how often each integer occurs.

With few bins, each run of the input counts in a table of its own, and the tables are added up. With
many, such tables would outweigh the input, and there is little contention for one shared table.
A GPU always counts with atomics: in shared memory if the bins fit, and otherwise taking turns among
the tables to ease the contention.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre import (
    In,
    InOut,
    Out,
    atomic_add,
    barrier,
    empty,
    f64,
    func,
    global_id,
    group_id,
    i32,
    i64,
    kernel,
    local_id,
    prefetch,
    shared,
    u32,
    u64,
    zeros,
)
from vyre.library import Int32, as_long_as, branch, checked, for_gpu, need, own_run, runs, size_of
from vyre.ops.arguments import checked_early, integers, vector
from vyre.ops.common import GROUP, in_groups
from vyre.ops.searching import bisect
from vyre.ops.sizes import larger, smaller
from vyre.ops.sorting import in_order

_FEWEST_TABLES, _MOST_TABLES = 4, 256
_SHARED_TABLES = 32
# These bins fit the shared memory of every GPU. A workgroup takes parts of this many elements.
_NEAR_BINS, _GROUP, _PART, _MOST_GROUPS = 3584, 256, 1 << 14, 1024
_ELEMENTS_PER_BIN = 4  # At least, in each table.
_AHEAD = 32
_PADDING = 16  # Keeps two tables off one cache line.
_STRAY = "a number is negative or too large", "keep them all from 0 to length - 1."


@func
def _slot(x: Any, tables: Any) -> Any:
    """A number that has no bin is counted in the padding, which is cheaper than a branch."""
    unsigned = u64 if x.dtype.itemsize == 8 else u32
    return i32(min(unsigned(x), unsigned(tables.shape[1] - _PADDING)))


@kernel(workgroup=1)
def _count_apart(x: In[Any], tables: InOut[i32]) -> None:
    for k in range(*own_run(len(x), len(x) // len(tables) + 1)):
        cell = global_id(), _slot(x[k], tables)
        tables[cell] = tables[cell] + 1  # The table is its own, which `+=` could not know.


@kernel(workgroup=_GROUP)
def _count_near(x: In[Any], groups: i32, tables: InOut[i32]) -> None:
    tally = shared(i32, _NEAR_BINS)
    for start in range(i32(group_id() * _PART), len(x), groups * _PART):
        for k in range(local_id(), min(_PART, Int32(len(x) - start)), _GROUP):
            atomic_add(tally, min(u32(_slot(x[i32(start + k)], tables)), _NEAR_BINS - 1), 1)
    barrier()
    for slot in range(local_id(), tables.shape[1] - _PADDING + 1, _GROUP):
        if tally[slot] > 0:
            atomic_add(tables, (0, slot), tally[slot])


@kernel
def _count_together(x: In[Any], tables: InOut[i32]) -> None:
    atomic_add(tables, (i32(global_id()) % i32(len(tables)), _slot(x[global_id()], tables)), 1)


@kernel(workgroup=1)
def _count_far(x: In[Any], tables: InOut[i32]) -> None:
    """A CPU's atomic waits for its line, and nothing else goes on meanwhile but a prefetch."""
    start, end = own_run(len(x), _PART)
    for k in range(start, end):
        prefetch(tables, (0, _slot(x[min(k + _AHEAD, end - 1)], tables)))
        atomic_add(tables, (0, _slot(x[k], tables)), 1)


@func
def _total(tables: Any, slot: Int32) -> Any:
    count = i32(0)
    for table in range(len(tables)):
        count += tables[table, slot]
    return count


@kernel
def _add_tables(tables: In[i32], counts: Out[i64]) -> None:
    counts[global_id()] = _total(tables, global_id())


@kernel
def _check_strays(tables: In[i32]) -> None:
    strays = _total(tables, tables.shape[1] - _PADDING)
    assert strays == 0, "a number is negative or too large; keep them all from 0 to length - 1"


@kernel
def _add_weights(x: In[i32], weights: In[Any], sums: InOut[Any]) -> None:
    """`x` is sorted stably, so each bin is added up in NumPy's order."""
    total = sums[global_id()]
    for k in range(bisect(x, global_id(), False), bisect(x, global_id(), True)):
        total += weights[k]
    sums[global_id()] = total


@func
def _add_group(group: Any, x: Any, weights: Any, sums: Any, ahead: Int32) -> None:
    places: Any = ()
    for k in group:
        places += (x[k],)
        if ahead > 0:
            prefetch(sums, x[k + ahead])
    prefetch(x, group[0] + 8 * _AHEAD)
    prefetch(weights, group[0] + 8 * _AHEAD)
    for j in GROUP[: len(group)]:
        sums[places[j]] = sums[places[j]] + weights[group[j]]


@kernel(workgroup=1)
def _add_serially(x: In[Any], weights: In[Any], sums: InOut[Any]) -> None:
    middle = max(len(x) - _AHEAD, 0) if len(sums) > _NEAR_BINS else 0
    in_groups(_add_group, 0, middle, len(x) - _AHEAD, (x, weights, sums, _AHEAD))
    in_groups(_add_group, middle, len(x), min(len(x), len(weights)), (x, weights, sums, 0))


def _tables(x: Any, bins: Any) -> Any:
    step, most = (1, _SHARED_TABLES) if for_gpu() else (_FEWEST_TABLES, _MOST_TABLES)
    affordable = x.size // (step * _ELEMENTS_PER_BIN * (bins + _PADDING)) * step
    tables = zeros((larger(smaller(affordable, most), 1), bins + _PADDING), i32)

    def apart() -> None:
        if for_gpu():
            groups = smaller(runs(x.size, _PART), _MOST_GROUPS)
            _count_near[groups * _GROUP](x, groups, tables)
        else:
            _count_apart[tables.shape[0]](x, tables)

    def together() -> None:
        count = _count_together[x.size] if for_gpu() else _count_far[runs(x.size, _PART)]
        count(x, tables)

    are_few = bins < _NEAR_BINS if for_gpu() else affordable > 0
    branch(are_few, apart, together)
    return tables


def _counts(tables: Any, bins: Any) -> Any:
    counts = empty(bins, i64)
    _add_tables[bins](tables, counts)
    return counts


def count_all(blank: Any, step: Any, x: Any) -> tuple[Any]:
    """The `scatter` primitive, where it adds one integer to zeros at each of `x`."""
    return (_counts(_tables(x, blank.size), blank.size).astype(blank.dtype) * step,)


def add_in_order(sums: Any, weights: Any, x: Any) -> tuple[Any]:
    """The `scatter` primitive, where it adds floats."""
    if not weights.ndim:
        weights = np.broadcast_to(weights, x.shape)
    if for_gpu():
        _add_weights[sums.size](*in_order(x.astype(i32), weights), sums)
    else:
        _add_serially[1](x, weights, sums)
    return (sums,)


def _checked_weights(x: Any, weights: Any) -> Any:
    weights, fix = vector(weights, "weights"), "pass one weight for each element."
    return as_long_as(x, weights, "x and weights differ in length", fix)


@checked_early
def _as_needed(x: Any, weights: Any, least: Any) -> Any:
    x = integers(vector(x, "x"), "x")
    return np.bincount(x, None if weights is None else _checked_weights(x, weights), least)


@checked
def _bounded(x: Any, weights: Any, least: Any, length: Any) -> Any:
    x, bins = integers(vector(x, "x"), "x"), larger(length, least)
    if weights is None:
        tables = _tables(x, bins)
        _check_strays[1](tables)
        return _counts(tables, bins)
    weights, sums = _checked_weights(x, weights), zeros(bins, f64)
    need((x >= 0) & (x < bins), *_STRAY)
    np.add.at(sums, x.astype(i64), weights.astype(f64))
    return sums


def bincount(x: Any, weights: Any = None, minlength: int = 0, *, length: Any = None) -> Any:
    """How often each of 0, 1, 2... occurs in `x`, or the sum of its `weights` in f64.

    `length` fixes the number of bins, so that a program never waits to learn it. An element beyond
    them is an error.
    """
    minlength = size_of(minlength, "minlength")
    if length is None:
        return _as_needed(x, weights, minlength)
    return _bounded(x, weights, minlength, size_of(length, "length"))
