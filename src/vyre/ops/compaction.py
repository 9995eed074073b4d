"""Keep some elements of an array, in order.

The mask is packed into bits and counted in runs. A scan of the counts gives each run its place, and
its elements are copied there. Without a capacity, the host reads the total before that last step.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from vyre import (
    In,
    Out,
    barrier,
    ctz,
    empty,
    empty_like,
    func,
    global_id,
    group_id,
    i32,
    i64,
    kernel,
    local_id,
    popcount,
    subgroup_compress,
    u32,
    zeros,
)
from vyre.library import Int32, Static, checked, for_gpu, gathered, size_of
from vyre.ops.arguments import checked_early, flat, vector
from vyre.ops.ordering import comes_before
from vyre.ops.packing import WORD, pack_runs
from vyre.ops.sizes import larger

_MANY = 200  # Kept in a run, from which vectors are quicker.


@func
def _first_place(ends: Any, run: Int32, result: Any) -> Any:
    assert ends[run] <= len(result), "the result exceeds its capacity; pass a larger capacity"
    return ends[run - 1] if run > 0 else 0


@kernel(workgroup=WORD)
def _copy_kept(
    words: In[u32], ends: In[i32], a: In[Any], indices: Static, result: Out[Any]
) -> None:
    """A subgroup compresses whole words of `a` while they fit. One lane picks out the rest."""
    run, lane = i32(group_id()), i32(local_id())
    filled, end = _first_place(ends, run, result), ends[run]
    w, stop = run * WORD, min(run * WORD + WORD, i32(len(words)))
    if not indices and end - filled >= _MANY:
        while filled + WORD <= end and w < len(a) // WORD:
            word = words[w]
            is_kept = word & u32(1) << lane != 0
            result[filled + lane] = subgroup_compress(a[w * WORD + lane], is_kept)
            filled, w = filled + i32(popcount(word)), w + 1
            barrier()
    if lane == 0:
        for rest in range(w, stop):
            word = words[rest]
            while word != 0:
                k = i32(rest * WORD + ctz(word))
                result[filled] = k if indices else a[k]
                filled += 1
                word &= word - 1


@kernel
def _copy_kept_bit(
    words: In[u32], ends: In[i32], a: In[Any], indices: Static, result: Out[Any]
) -> None:
    """For a GPU: an invocation takes one bit of each word in a run."""
    run, lane = Int32(global_id(0)), Int32(global_id(1))
    filled, bit = _first_place(ends, run, result), u32(1) << lane
    for w in range(run * WORD, min(run * WORD + WORD, len(words))):
        word, k = words[w], i32(w * WORD + lane)
        if word & bit != 0:
            result[filled + i32(popcount(word & (bit - 1)))] = k if indices else a[k]
        filled += i32(popcount(word))


@kernel
def _check_surplus(mask: In[Any], size: i32) -> None:
    is_kept = bool(mask[size + i32(global_id())])
    assert not is_kept, "the mask selects beyond the end of the array; pass a shorter mask"


@kernel
def _differs(a: In[Any], mask: Out[bool]) -> None:
    i = global_id()
    mask[i] = (i == 0) | comes_before(a[max(i - 1, 0)], a[i])


def first_of_each(ordered: Any) -> Any:
    """The mask of the elements that differ from the one before."""
    is_first = empty_like(ordered, bool)
    _differs[ordered.size](ordered, is_first)
    return is_first


def _measure(mask: Any) -> tuple[Any, Any]:
    """The mask's words, and where each run's elements end in the result."""
    words, counts = pack_runs(mask)
    return words, np.cumsum(counts, dtype=i32)


def _fill(words: Any, ends: Any, a: Any, result: Any) -> Any:
    copy = _copy_kept_bit[ends.size, WORD] if for_gpu() else _copy_kept[ends.size * WORD]
    copy(words, ends, words if a is None else a, a is None, result)
    return result


def keep_all(mask: Any, a: Any) -> tuple[Any, Any]:
    """The `filter` primitive: a count, and the elements of `a`, or if it is None their indices."""
    words, ends = _measure(mask)
    count = ends[-1].item()
    return count, _fill(words, ends, a, empty(count, i64 if a is None else a.dtype))


def _keep(mask: Any, a: Any, capacity: Any) -> Any:
    if capacity is None:
        places = np.flatnonzero(mask)
        return places if a is None else gathered(a, places)
    words, ends = _measure(mask)
    return _fill(words, ends, a, zeros(capacity, i64 if a is None else a.dtype)), ends[-1]


def _with_capacity(function: Callable[..., Any]) -> Callable[..., Any]:
    """Only a capacity can turn out too small after the host has read the count."""
    exact, padded = checked_early(function), checked(function)

    def run(*arrays: Any, capacity: Any) -> Any:
        if capacity is None:
            return exact(*arrays, None)
        return padded(*arrays, size_of(capacity, "capacity"))

    return run


@_with_capacity
def _flatnonzero(a: Any, capacity: Any) -> Any:
    return _keep(flat(a, "a"), None, capacity)


@_with_capacity
def _compress(mask: Any, a: Any, capacity: Any) -> Any:
    mask, a = vector(mask, "mask"), flat(a, "a")
    _check_surplus[larger(mask.size - a.size, 0)](mask, a.size)
    return _keep(mask, a, capacity)


@_with_capacity
def _unique(a: Any, capacity: Any) -> Any:
    ordered = np.sort(flat(a, "a"))
    return _keep(first_of_each(ordered), ordered, capacity)


def flatnonzero(a: Any, *, capacity: Any = None) -> Any:
    """The flat indices of the elements that are not zero. See `compress` for `capacity`."""
    return _flatnonzero(a, capacity=capacity)


def compress(mask: Any, a: Any, *, capacity: Any = None) -> Any:
    """The elements of the flattened `a` at which `mask` is not zero.

    With a `capacity` it returns an array of that size, padded with zeros, and the number of
    elements kept. It is an error if they do not fit. A program then never waits for that number.
    """
    return _compress(mask, a, capacity=capacity)


def unique(a: Any, *, capacity: Any = None) -> Any:
    """The distinct elements in order, with one NaN at most. See `compress` for `capacity`."""
    return _unique(a, capacity=capacity)
