"""Keep some elements of an array, in order.

The mask is packed into bits and counted in runs. A scan of the counts gives each run its place, and
its elements are copied there. Without a capacity, the host reads the total before that last step.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre.api.kernel import kernel
from vyre.api.program import program
from vyre.api.temporaries import empty, empty_like, zeros
from vyre.errors import Code
from vyre.frontend.annotations import In, Out, i32, i64, u32
from vyre.frontend.intrinsics import ctz, global_id, popcount
from vyre.frontend.source import func
from vyre.ops.arguments import array, checked, flat, outside_program, refuse, size_of, vector
from vyre.ops.common import Int32, Static, for_gpu, own_run
from vyre.ops.ordering import rank
from vyre.ops.packing import WORD, pack_runs
from vyre.ops.scans import add, scan
from vyre.ops.sorting import in_order


@func
def _first_place(ends: Any, run: Int32, result: Any) -> Any:
    assert ends[run] <= len(result), "the result exceeds its capacity; pass a larger capacity"
    return ends[run - 1] if run > 0 else 0


@kernel
def _copy_kept(
    words: In[u32], ends: In[i32], a: In[Any], indices: Static, result: Out[Any]
) -> None:
    filled = _first_place(ends, global_id(), result)
    for w in range(*own_run(len(words), WORD)):
        word = words[w]
        while word != 0:
            k = i32(w * WORD + ctz(word))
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
    mask[i] = (i == 0) | (rank(a[i]) != rank(a[max(i - 1, 0)]))


@checked
def _measure(mask: Any, a: Any) -> Any:
    """The mask's words, where each run's elements end in the result, and their number."""
    if a is None:
        mask = flat(mask, "a")
    else:
        mask, size = vector(mask, "mask"), array(a, "a").size
        _check_surplus[np.maximum(mask.size - size, 0)](mask, size)
    words, counts = pack_runs(mask)
    ends = scan(add, counts, i32)
    return words, ends, ends[-1]


@program
def _fill(words: Any, ends: Any, a: Any, size: Any, padded: Static) -> Any:
    source = words if a is None else flat(a, "a")
    result = (zeros if padded else empty)(size, i64 if a is None else source.dtype)
    copy = _copy_kept_bit[ends.size, WORD] if for_gpu() else _copy_kept[ends.size]
    copy(words, ends, source, a is None, result)
    return result


@checked
def _at_most(mask: Any, a: Any, capacity: Any) -> Any:
    words, ends, count = _measure(mask, a)
    return _fill(words, ends, a, capacity, True), count


def _keep(name: str, mask: Any, a: Any, capacity: Any) -> Any:
    """The elements of `a` that `mask` selects, or their indices if `a` is None."""
    if capacity is not None:
        return _at_most(mask, a, size_of(capacity, "capacity"))
    outside_program(name, f"result, count = vy.ops.{name}(..., capacity=n)")
    words, ends, count = _measure(mask, a)
    return _fill(words, ends, a, int(count), False)


@program
def _sort_and_mark(a: Any) -> Any:
    ordered = in_order(flat(a, "a")).keys
    is_first = empty_like(ordered, bool)
    _differs[ordered.size](ordered, is_first)
    return is_first, ordered


def flatnonzero(a: Any, *, capacity: Any = None) -> Any:
    """The flat indices of the elements that are not zero. See `compress` for `capacity`."""
    return _keep("flatnonzero", a, None, capacity)


def compress(mask: Any, a: Any, *, capacity: Any = None) -> Any:
    """The elements of the flattened `a` at which `mask` is not zero.

    With a `capacity`, which a program needs, it returns an array of that size, padded with zeros,
    and the number of elements kept. It is an error if they do not fit.
    """
    if a is None:
        refuse(Code.ARGUMENT_TYPE, "a must be an array, not None", "use flatnonzero for indices.")
    return _keep("compress", mask, a, capacity)


def unique(a: Any, *, capacity: Any = None) -> Any:
    """The distinct elements in order, with one NaN at most. See `compress` for `capacity`."""
    is_first, ordered = _sort_and_mark(a)
    return _keep("unique", is_first, ordered, capacity)
