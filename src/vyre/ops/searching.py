"""Find elements, and fetch them by index."""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre.api.kernel import kernel
from vyre.api.program import program
from vyre.api.temporaries import empty, empty_like
from vyre.errors import Code
from vyre.frontend.annotations import In, Out, i32, i64
from vyre.frontend.intrinsics import global_id
from vyre.frontend.source import func
from vyre.ops.arguments import array, checked, flat, integers, refuse, vector
from vyre.ops.common import Static, place
from vyre.ops.ordering import comes_before

_NOWHERE = 2**31 - 1


@kernel
def _where_equal(a: In[Any], best: In[Any], positions: Out[i32]) -> None:
    i = global_id()
    # If any element is NaN then so is the extreme.
    positions[i] = i if (a[i] == best[0]) | (a[i] != a[i]) else _NOWHERE


def _first(a: Any, best: Any) -> Any:
    positions = empty(a.size, i32)
    _where_equal[a.size](a, best, positions)
    return positions.min().astype(i64)


@program
def argmin(a: Any) -> Any:
    """The flat index of the first least element, or of the first NaN. `a` must not be empty."""
    a = flat(a, "a")
    return _first(a, a.min())


@program
def argmax(a: Any) -> Any:
    """The flat index of the first greatest element, or of the first NaN. `a` must not be empty."""
    a = flat(a, "a")
    return _first(a, a.max())


@kernel
def _has_truth(a: In[Any], truth: Static, found: Out[bool]) -> None:
    found[global_id()] = len(a) > 0 and bool(a[global_id()]) == truth


def _exists(a: Any, truth: bool) -> Any:
    found = empty(np.maximum(a.size, 1), bool)
    _has_truth[found.size](a, truth, found)
    return found.max()


@program
def any(a: Any) -> Any:
    """Whether some element is not zero."""
    return _exists(flat(a, "a"), True)


@program
def all(a: Any) -> Any:
    """Whether no element is zero."""
    return ~_exists(flat(a, "a"), False)


@func
def _is_passed(element: Any, x: Any, right: Any) -> Any:
    return not comes_before(x, element) if right else comes_before(element, x)


@func
def bisect(a: Any, x: Any, right: Any) -> Any:
    """Where `x` goes in the sorted `a`. Every search takes the same steps, so lanes never wait."""
    low, size = i32(0), i32(len(a))
    while size > 1:
        half = size // 2
        low += half if _is_passed(a[low + half], x, right) else 0
        size -= half
    return low + i32(size > 0 and _is_passed(a[low], x, right))


@kernel
def _search(a: In[Any], v: In[Any], right: Static, result: Out[i64]) -> None:
    index = place(v, global_id())
    result[index] = bisect(a, v[index], right)


@program
def _places(a: Any, v: Any, side: str) -> Any:
    a, v = vector(a, "a"), array(v, "v")
    if not isinstance(side, str) or side not in ("left", "right"):
        refuse(Code.ARGUMENT_RANGE, "unknown side", 'use "left" or "right".')
    result = empty_like(v, i64)
    _search[v.size](a, v, side == "right", result)
    return result


def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    """For each element of `v`, the first or the last place for it in the sorted array `a`."""
    is_unsigned = isinstance(v, int) and 2**63 <= v < 2**64  # Any other int is taken as an i64.
    return _places(a, np.uint64(v) if is_unsigned else v, side)


@kernel
def _take(a: In[Any], indices: In[Any], result: Out[Any]) -> None:
    index = place(indices, global_id())
    k = i32(indices[index]) if indices.dtype.itemsize < 4 else indices[index]
    if indices.dtype.kind == "i":
        k += i32(len(a)) if -len(a) <= k < 0 else 0
    result[index] = a[k]


@checked
def take(a: Any, indices: Any) -> Any:
    """The elements at flat `indices`, in their shape. A negative index counts from the end."""
    a, indices = flat(a, "a"), integers(array(indices, "indices"), "indices")
    result = empty_like(indices, a.dtype)
    _take[indices.size](a, indices, result)
    return result
