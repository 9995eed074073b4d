"""Find elements, fetch them by index, and choose between them."""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre import In, Out, empty, func, global_id, i32, i64, kernel, program
from vyre.errors import Code
from vyre.library import Static, checked
from vyre.ops.arguments import array, flat, integers, operand, refuse, vector
from vyre.ops.ordering import comes_before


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
    result[global_id()] = bisect(a, v[global_id()], right)


def search_all(a: Any, v: Any, right: bool) -> tuple[Any]:
    """The `search` primitive."""
    result = empty(v.size, i64)
    _search[v.size](a, v, right, result)
    return (result,)


@program
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    """For each element of `v`, the first or the last place for it in the sorted array `a`."""
    a, v = vector(a, "a"), array(v, "v")
    if not isinstance(side, str) or side not in ("left", "right"):
        refuse(Code.ARGUMENT_RANGE, "unknown side", 'use "left" or "right".')
    return search_all(a, flat(v, "v"), side == "right")[0].reshape(v.shape)[()]


@kernel
def _take(a: In[Any], indices: In[Any], result: Out[Any]) -> None:
    index = global_id()
    k = i32(indices[index]) if indices.dtype.itemsize < 4 else indices[index]
    if indices.dtype.kind == "i":
        k += i32(len(a)) if -len(a) <= k < 0 else 0
    result[index] = a[k]


@checked
def take(a: Any, indices: Any) -> Any:
    """The elements at flat `indices`, in their shape. A negative index counts from the end."""
    a, indices = flat(a, "a"), integers(array(indices, "indices"), "indices")
    result = empty(indices.size, a.dtype)
    _take[indices.size](a, flat(indices, "indices"), result)
    return result.reshape(indices.shape)[()]


@program
def where(condition: Any, a: Any, b: Any) -> Any:
    """`a` where `condition` is true and `b` elsewhere, with broadcasting. Both are computed."""
    return np.where(array(condition, "condition"), operand(a, "a"), operand(b, "b"))
