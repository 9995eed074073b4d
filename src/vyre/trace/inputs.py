"""Host and resident arrays alike, as a program takes them and as it gives them back."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from vyre.ir import small_floats
from vyre.runtime import arguments, pytorch
from vyre.runtime.device import Array
from vyre.runtime.steps import Span
from vyre.runtime.views import in_parts


def is_array(item: object) -> bool:
    return isinstance(item, np.ndarray | Array)


def wants_tensors(given: Sequence[object]) -> bool:
    """Whether a call on these gives tensors. A resident array among them comes first."""
    has_tensor = pytorch.is_loaded() and any(map(pytorch.is_tensor, given))
    return has_tensor and not any(isinstance(item, Array) for item in given)


def view_of(array: Any) -> Any:
    """Something that NumPy can reason about. The elements of a resident array are not in it."""
    return array._outline("an array") if isinstance(array, Array) else array


def identity(array: Any) -> Hashable:
    """Equal for two arrays that show the same elements in the same places."""
    return arguments.identity(view_of(array)) if array.size else id(array)


def is_plain_number(item: Any) -> bool:
    is_int = type(item) is int and -(2**63) <= item < 2**63
    return is_int or type(item) in (float, np.int32, np.int64, np.float32, np.float64)


def form(item: Any) -> object:
    """All that a trace takes for granted about an input, apart from its sizes or its value."""
    if is_plain_number(item):
        return type(item)
    return is_array(item) and (type(item), item.dtype, item.ndim, view_of(item).flags.c_contiguous)


def strides_of(array: Any) -> tuple[int, ...]:
    strides: tuple[int, ...] = (array._layout if isinstance(array, Array) else array).strides
    return strides


def restrided(
    base: Any,
    first: Sequence[int],
    dtype: np.dtype[Any],
    shape: Sequence[int],
    strides: Sequence[int],
    is_writeable: bool = True,
) -> Any:
    """A view that starts at the element `first` of a real array. Its own may be of any type."""
    if isinstance(base, Array):
        offset = sum(k * stride for k, stride in zip(first, strides_of(base), strict=False))
        return base._restrided(offset, dtype, shape, strides)
    start, stride = base[tuple(slice(k, k + 1) for k in first) or ...], np.lib.stride_tricks
    if dtype.kind == "c":
        start = stride.as_strided(start, (2,), (start.itemsize,)).view(dtype)
    view = stride.as_strided(start, shape, strides, writeable=is_writeable)
    return view.view(dtype) if small_floats.name_of(dtype) else view


def as_input(leaf: Any) -> Any:
    """A number becomes NumPy's, a small float a u16, and a complex one an axis of two parts."""
    array = leaf if isinstance(leaf, Array) else np.asarray(leaf)
    if small_floats.name_of(array.dtype):
        bits = small_floats.stored(array.dtype)
        if isinstance(array, Array):
            return restrided(array, [], bits, array.shape, strides_of(array))
        return array.view(bits)
    if array.dtype.kind != "c":
        return array
    span = in_parts(Span(None, 0, array.dtype, array.shape, strides_of(array)))
    return restrided(array if isinstance(array, Array) else array.real, [], *span[2:])
