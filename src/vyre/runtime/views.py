"""The geometry of an array in device memory."""

from __future__ import annotations

import math
import operator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from vyre.errors import ArgumentError, Code, brief
from vyre.ir import small_floats
from vyre.runtime.steps import Span


class BadIndex(ArgumentError, IndexError):
    """An index into a resident array is out of range."""


@lru_cache(1024)
def dense_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def is_dense(span: Span) -> bool:
    """Whether the elements follow each other in C order."""
    dense = dense_strides(span.shape, span.dtype.itemsize)
    return span.strides == dense or all(
        n == 1 or a == b for n, a, b in zip(span.shape, span.strides, dense, strict=True)
    )


def in_parts(span: Span) -> Span:
    """A complex array as a real one, with one more axis."""
    part = np.dtype(f"f{span.dtype.itemsize // 2}")
    return span._replace(dtype=part, shape=(*span.shape, 2), strides=(*span.strides, part.itemsize))


def sliced(span: Span, key: object) -> Span:
    """NumPy's basic indexing: integers, slices, None and one `...`."""
    parts: list[Any] = list(key) if isinstance(key, tuple) else [key]
    dots = [k for k, part in enumerate(parts) if part is Ellipsis]
    missing = span.ndim - sum(part is not None for part in parts) + len(dots)
    if missing < 0 or len(dots) > 1:
        message = f"{brief(key)} has too many indices for the shape {span.shape}"
        raise BadIndex(Code.BAD_SLICE, message, "give at most one index for each axis.")
    at = dots[0] if dots else len(parts)
    parts[at : at + 1] = [slice(None)] * missing
    offset, shape, strides = span.offset, [], []
    axes = zip(span.shape, span.strides, strict=True)
    for part in parts:
        part, (size, stride) = (slice(None), (1, 0)) if part is None else (part, next(axes))
        try:
            if isinstance(part, bool | np.bool_):
                raise TypeError
            picked = range(size)[part if isinstance(part, slice) else operator.index(part)]
        except IndexError:
            message = f"index {brief(part)} is out of range for an axis of length {size}"
            raise BadIndex(Code.BAD_SLICE, message, "use an index below the length.") from None
        except (TypeError, ValueError):
            message = f"cannot index a resident array with {brief(part)}"
            fix = "use integers and slices, or index the result of .numpy()."
            raise ArgumentError(Code.BAD_SLICE, message, fix) from None
        if isinstance(picked, range):
            shape.append(len(picked))
            strides.append(stride * (picked.step if len(picked) > 1 else 1))
            picked = picked[0] if picked else 0
        offset += picked * stride
    return span._replace(offset=offset, shape=tuple(shape), strides=tuple(strides))


class Outline(np.ndarray[Any, Any]):
    """A NumPy array over addresses that must never be read, for NumPy's reasoning about layout."""

    def __repr__(self) -> str:
        return f"<outline {self.shape} of {self.dtype}>"

    __str__ = __repr__


class _Described(NamedTuple):
    interface: dict[str, Any]
    keep: object

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return self.interface


def interface(span: Span, address: int, writable: bool = True) -> dict[str, Any]:
    """The array interface of `span`, whose buffer starts at `address`."""
    data = address + span.offset, not writable
    return {
        "version": 3,
        "shape": span.shape,
        "strides": span.strides,
        "typestr": span.dtype.str,
        "data": data,
    }


def outline(span: Span, address: int, writable: bool = True, keep: object = None) -> Outline:
    if not address + span.offset:  # An empty array may have none, and NumPy insists on one.
        address += span.dtype.itemsize
    # The interface has no name for bf16.
    bits = span._replace(dtype=small_floats.stored(span.dtype))
    array = np.asarray(_Described(interface(bits, address, writable), keep))
    return array.view(span.dtype).view(Outline)
