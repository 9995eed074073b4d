"""Count how often each integer occurs.

With few bins, each run of the input counts in a table of its own, and the tables are added up. With
many, such tables would outweigh the input, and there is little contention for one shared table.
A GPU always counts with atomics: in shared memory if the bins fit, and otherwise taking turns among
the tables to ease the contention.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre.api.kernel import kernel
from vyre.api.temporaries import empty, zeros
from vyre.frontend.annotations import In, InOut, Out, f64, i32, i64, u32, u64
from vyre.frontend.intrinsics import atomic_add, barrier, global_id, group_id, local_id, shared
from vyre.frontend.source import func
from vyre.ops.arguments import checked, integers, outside_program, size_of, vector
from vyre.ops.common import Int32, for_gpu, own_run, runs
from vyre.ops.searching import bisect
from vyre.ops.sorting import in_order

_FEWEST_TABLES, _MOST_TABLES = 4, 256
_SHARED_TABLES = 32
# These bins fit the shared memory of every GPU. A workgroup takes parts of this many elements.
_NEAR_BINS, _GROUP, _PART, _MOST_GROUPS = 3584, 256, 1 << 14, 1024
_ELEMENTS_PER_BIN = 4  # At least, in each table.
_PADDING = 16  # Keeps two tables off one cache line.
_MAX_BINS = 2**31 - 1 - _PADDING


@func
def _bin(x: Any, bins: Int32) -> Any:
    assert x >= 0, "bincount was given a negative number; subtract the least one first"
    assert x < bins, "a number is too large for the bins; pass a greater length, or use unique"
    return i32(x)


@kernel
def _bins_needed(x: In[Any], needed: Out[i32]) -> None:
    needed[global_id()] = _bin(x[global_id()], _MAX_BINS) + 1 if len(x) > 0 else 0


@func
def _slot(x: Any, bins: Int32) -> Any:
    """A number that has no bin is counted in the padding, which is cheaper than a branch."""
    unsigned = u64 if x.dtype.itemsize == 8 else u32
    return i32(min(unsigned(x), unsigned(bins)))


@kernel(workgroup=1)
def _count_apart(x: In[Any], bins: i32, run: i32, tables: InOut[i32]) -> None:
    table = i32(global_id()) * (bins + _PADDING)
    for k in range(*own_run(len(x), run)):
        cell = table + _slot(x[k], bins)
        tables[cell] = tables[cell] + 1  # The table is its own, which `+=` could not know.


@kernel(workgroup=_GROUP)
def _count_near(x: In[Any], bins: i32, groups: i32, tables: InOut[i32]) -> None:
    tally = shared(i32, _NEAR_BINS)
    for start in range(i32(group_id() * _PART), len(x), groups * _PART):
        for k in range(local_id(), min(_PART, Int32(len(x) - start)), _GROUP):
            atomic_add(tally, min(u32(_slot(x[i32(start + k)], bins)), _NEAR_BINS - 1), 1)
    barrier()
    for slot in range(local_id(), bins + 1, _GROUP):
        if tally[slot] > 0:
            atomic_add(tables, slot, tally[slot])


@kernel
def _count_together(x: In[Any], bins: i32, count: i32, tables: InOut[i32]) -> None:
    table = i32(global_id()) % count * (bins + _PADDING)
    atomic_add(tables, table + _slot(x[global_id()], bins), 1)


@func
def _total(tables: Any, bins: Int32, slot: Int32) -> Any:
    count = i32(0)
    for table in range(0, len(tables), bins + _PADDING):
        count += tables[i32(table + slot)]
    return count


@kernel
def _add_tables(tables: In[i32], counts: Out[i64]) -> None:
    counts[global_id()] = _total(tables, len(counts), global_id())


@kernel
def _check_strays(tables: In[i32], bins: i32) -> None:
    strays = _total(tables, bins, bins)
    assert strays == 0, "a number is negative or too large; keep them all from 0 to length - 1"


@kernel
def _check_weighted(x: In[Any], weights: i32, bins: i32) -> None:
    assert len(x) == weights, "x and weights differ in length; pass one weight for each element"
    if len(x) > 0:
        _bin(x[global_id()], bins)


@kernel
def _add_weights(x: In[Any], weights: In[Any], sums: Out[f64]) -> None:
    """`x` is sorted stably, so each bin is added up in NumPy's order."""
    total = f64(0)
    for k in range(bisect(x, global_id(), False), bisect(x, global_id(), True)):
        total += f64(weights[k])
    sums[global_id()] = total


@checked
def _measure(x: Any) -> Any:
    x = integers(vector(x, "x"), "x")
    needed = empty(np.maximum(x.size, 1), i32)
    _bins_needed[needed.size](x, needed)
    return needed.max()


@checked
def _count(x: Any, bins: Any) -> Any:
    x = integers(vector(x, "x"), "x")
    affordable = np.minimum(x.size // (_ELEMENTS_PER_BIN * (bins + _PADDING)), _MOST_TABLES)
    if for_gpu():
        is_apart = np.minimum((_NEAR_BINS - 1) // np.maximum(bins, 1), 1)
        count = np.maximum(np.minimum(affordable, _SHARED_TABLES) * (1 - is_apart), 1)
    else:
        is_apart = np.minimum(affordable // _FEWEST_TABLES, 1)
        count = np.maximum(affordable * is_apart, 1)
    tables = zeros(count * (bins + _PADDING), i32)
    if for_gpu():
        groups = np.minimum(runs(x.size, _PART), _MOST_GROUPS) * is_apart
        _count_near[groups * _GROUP](x, bins, groups, tables)
    else:
        _count_apart[count * is_apart](x, bins, runs(x.size, count), tables)
    _count_together[x.size * (1 - is_apart)](x, bins, count, tables)
    _check_strays[1](tables, bins)
    counts = empty(bins, i64)
    _add_tables[bins](tables, counts)
    return counts


@checked
def _weigh(x: Any, weights: Any, bins: Any) -> Any:
    x, weights = integers(vector(x, "x"), "x"), vector(weights, "weights")
    _check_weighted[np.maximum(x.size, 1)](x, weights.size, bins)
    x, weights = in_order(x, weights)
    sums = empty(bins, f64)
    _add_weights[bins](x, weights, sums)
    return sums


def bincount(x: Any, weights: Any = None, minlength: int = 0, *, length: Any = None) -> Any:
    """How often each of 0, 1, 2... occurs in `x`, or the sum of its `weights` in f64.

    `length`, which a program needs, fixes the number of bins. An element beyond them is an error.
    """
    minlength = size_of(minlength, "minlength")
    if length is None:
        outside_program("bincount", "vy.ops.bincount(x, length=n)")
        bins = max(int(_measure(x)), minlength)
    else:
        bins = size_of(np.maximum(size_of(length, "length"), minlength), "length")
    return _count(x, bins) if weights is None else _weigh(x, weights, bins)
