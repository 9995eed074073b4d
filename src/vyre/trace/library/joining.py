"""The functions that put a new array together from pieces: joins, repeats, rolls and padding."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from vyre.array import sizes, views
from vyre.array.faults import Fault
from vyre.array.sizes import ZERO, Size, product
from vyre.array.views import IndexMap
from vyre.trace.conversions import (
    as_array,
    axis_of,
    check,
    convert,
    copy_of,
    listed,
    result_type,
    shape_of,
    size_of,
)
from vyre.trace.current import current
from vyre.trace.dispatch import implements
from vyre.trace.library.creation import empty, full, spanned
from vyre.trace.library.indexing import ramp, take
from vyre.trace.library.shapes import along, expand_dims, flat, sliced
from vyre.trace.refusals import bad_value, unsupported
from vyre.trace.values import Array, integer, ordered, traced

_JOIN = Fault("shape", "arrays to join have lengths {} and {} on an axis", "make those agree.")
_NOTHING = Fault("shape", "an empty axis cannot be extended", "pad it with a constant.")


def _arrays(items: Any) -> list[Any]:
    arrays = [as_array(x) for x in items]
    if not arrays:
        raise bad_value("there are no arrays to join")
    return arrays


@implements(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    if isinstance(arrays, Array) and arrays.ndim > 1 and axis is not None:
        axis = axis_of(axis, arrays.ndim - 1)
        x = np.moveaxis(as_array(arrays), 0, axis).astype(dtype or arrays.dtype, "C")
        return x.reshape(*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :])
    arrays = list(arrays)
    pieces = [flat(x) if axis is None else x for x in _arrays(arrays)]
    if len({x.ndim for x in pieces}) > 1:
        raise bad_value("arrays to join must have the same number of axes")
    axis = axis_of(axis or 0, pieces[0].ndim)
    for x in pieces[1:]:
        for k in set(range(x.ndim)) - {axis}:
            current().require_equal(pieces[0].lengths[k], x.lengths[k], _JOIN)
    shape, start = list(pieces[0].shape), ZERO
    shape[axis] = integer(sum((x.lengths[axis] for x in pieces), ZERO))
    result = empty(shape, result_type(*arrays) if dtype is None else dtype)
    for x in pieces:
        _part(result, axis, start, x.lengths[axis])[...] = x
        start += x.lengths[axis]
    return result


def _part(x: Any, axis: int, start: Size, length: Size) -> Any:
    return along(x, axis, length, lambda i: i + start)


@implements(np.stack)
def stack(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    if isinstance(arrays, Array):
        return np.moveaxis(as_array(arrays), 0, axis).astype(dtype or arrays.dtype, "C")
    return concatenate([expand_dims(x, axis) for x in _arrays(arrays)], axis, dtype=dtype)


@implements(np.vstack)
def vstack(tup: Any, dtype: Any = None) -> Any:
    if isinstance(tup, Array):
        return concatenate(tup[(slice(None), *[None] * (3 - tup.ndim))], 0, dtype=dtype)
    return concatenate(map(np.atleast_2d, _arrays(tup)), 0, dtype=dtype)


@implements(np.hstack)
def hstack(tup: Any, dtype: Any = None) -> Any:
    if isinstance(tup, Array):
        return concatenate(tup if tup.ndim > 1 else tup[:, None], int(tup.ndim > 2), dtype=dtype)
    pieces = list(map(np.atleast_1d, _arrays(tup)))
    return concatenate(pieces, int(pieces[0].ndim > 1), dtype=dtype)


@implements(np.dstack)
def dstack(tup: Any) -> Any:
    return concatenate(map(np.atleast_3d, _arrays(tup)), 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Any:
    if isinstance(tup, Array) and tup.ndim == 2:
        return tup.T.copy()
    return concatenate([np.atleast_2d(x).T if x.ndim < 2 else x for x in _arrays(tup)], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate(_arrays([arr, values]), axis)


@implements(np.block)
def block(arrays: Any) -> Any:
    def depth(item: Any) -> int:
        return 1 + depth(item[0]) if isinstance(item, list) else 0

    def rank(item: Any) -> int:
        return max(map(rank, item)) if isinstance(item, list) else int(traced(item).ndim)

    def joined(item: Any) -> Any:
        if isinstance(item, list):
            return concatenate(map(joined, item), -depth(item))
        return as_array(item)[(None,) * (max(depth(arrays), rank(arrays)) - rank(item)) + (...,)]

    return copy_of(joined(arrays))


@implements(type(np.r_).__getitem__)
def row_or_column(self: Any, key: Any) -> Any:
    items = key if isinstance(key, tuple) else (key,)
    if isinstance(items[0], str):
        raise unsupported("a directive in np.r_ or np.c_", "use np.concatenate.")
    pieces = [spanned(x) if isinstance(x, slice) else x for x in items]
    pieces = [np.atleast_1d(as_array(convert(x, result_type(*pieces)))) for x in pieces]
    if self is np.c_:
        return concatenate([x[:, None] if x.ndim == 1 else x for x in pieces], -1)
    return concatenate(pieces)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    x = as_array(a)
    if axis is None:
        return roll(flat(x), sum(listed(shift)), 0).reshape(x.shape)
    shifts, axes, facts = listed(shift), listed(axis), current().facts
    for j in range(max(len(shifts), len(axes))):
        k = axis_of(axes[j % len(axes)], x.ndim)
        length, step = x.lengths[k], size_of(shifts[j % len(shifts)])
        if facts.assumes(step, length - step):
            cut = step
        else:
            cut = step + length if facts.assumes(-step, length + step) else step % length
        x = along(x, k, length, lambda i: i - cut + length * sizes.less(i, cut))  # noqa: B023
    return copy_of(x)


@implements(np.tile)
def tile(A: Any, reps: Any) -> Any:
    x, counts = as_array(A), shape_of(reps)
    x = x[(None,) * (len(counts) - x.ndim) + (...,)]
    for k, count in enumerate(counts, x.ndim - len(counts)):
        if count != 1:
            x = along(x, k, x.lengths[k] * count, lambda i: i % x.lengths[k])  # noqa: B023
    return copy_of(x)


@implements(np.resize)
@ordered(True)
def resize(a: Any, new_shape: Any) -> Any:
    x, shape = flat(a), shape_of(new_shape)
    current().require([x.lengths[0] - sizes.minimum(product(shape), 1)], _NOTHING)
    index = views.flat_index(shape, views.positions(len(shape))) % x.lengths[0]
    return copy_of(x.viewed(IndexMap.of(shape, [index])))


@implements(np.repeat, method="repeat")
@ordered(True)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    x, counts = flat(a) if axis is None else as_array(a), traced(repeats)
    axis = axis_of(axis or 0, x.ndim)
    if not counts.ndim:
        (count,) = shape_of(repeats)
        return copy_of(along(x, axis, x.lengths[axis] * count, lambda i: i // count))
    counts = np.broadcast_to(convert(counts, np.intp), x.shape[axis])
    check(counts >= 0, Fault("value", "a count of repeats is negative", "keep each at 0 or more."))
    places = ramp(shape_of(counts.sum()), 0)
    return take(x, np.searchsorted(np.cumsum(counts), places, "right"), axis)


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    x = flat(arr) if axis is None else as_array(arr)
    axis = axis_of(axis or 0, x.ndim)
    kept = full(x.shape[axis], True)
    kept[obj] = False
    return sliced(x, axis, kept)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    x = flat(arr) if axis is None else as_array(arr)
    axis, new = axis_of(axis or 0, x.ndim), as_array(convert(values, x.dtype))
    fault = Fault("index", "index {} is out of range for an axis of length {}", "check it.")
    if isinstance(obj, slice) or traced(obj).kind == "b":
        raise unsupported("np.insert at a slice or a mask", "give it the indices.")
    if traced(obj).ndim:
        return _inserted(x, convert(obj, np.intp), new, axis, fault)
    place, length = size_of(obj), x.lengths[axis]
    current().require([length - place, length + place], fault, place, length)
    new = np.moveaxis(new[(None,) * (x.ndim - new.ndim) + (...,)], 0, axis)
    new = np.broadcast_to(new, (*x.shape[:axis], new.shape[axis], *x.shape[axis + 1 :]))
    return concatenate([sliced(x, axis, slice(obj)), new, sliced(x, axis, slice(obj, None))], axis)


def _inserted(x: Any, places: Any, new: Any, axis: int, fault: Fault) -> Any:
    length = x.shape[axis]
    inside = (places >= -length) & (places <= length)
    current().check(inside.value, fault, places.value, current().scalar(x.lengths[axis]))
    places = places + length * (places < 0)
    places += np.argsort(np.argsort(places))
    result = empty((*x.shape[:axis], length + places.size, *x.shape[axis + 1 :]), x.dtype)
    is_old, before = full(result.shape[axis], True), (slice(None),) * axis
    is_old[places] = False
    result[(*before, places)], result[(*before, is_old)] = new, x
    return result


def _pairs(given: Any, rank: int) -> list[Sequence[Any]]:
    """What `np.pad` is told about both ends of each axis."""
    rows = listed(given)
    rows = rows if isinstance(rows[0], list | tuple) or traced(rows[0]).ndim else [rows]
    pairs: list[Sequence[Any]] = [listed(row) * (2 // len(listed(row))) for row in rows]
    if len(pairs) not in (1, rank) or any(len(pair) != 2 for pair in pairs):
        raise bad_value("np.pad takes one number, one pair, or a pair for each axis")
    return pairs * rank if len(pairs) == 1 else pairs


def _folded(mode: str, before: Size, length: Size, reach: Size, place: Size) -> Size:
    """The index for a place in a padded axis, which is at most `reach` outside the old one."""
    i, last, is_near = place - before, length - 1, current().facts.assumes(length - 1 - reach)
    if mode == "edge":
        return sizes.minimum(sizes.maximum(i, 0), last)
    if mode == "wrap":
        return i + length * (sizes.less(i, 0) - sizes.less(last, i)) if is_near else i % length
    repeat = int(mode == "symmetric")
    period = sizes.maximum(2 * (last + repeat), 1)
    i = sizes.maximum(i, -repeat - i) if is_near else i % period
    return sizes.minimum(i, 2 * last + repeat - i)


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", constant_values: Any = 0) -> Any:
    x = as_array(array)
    widths = [shape_of(pair) for pair in _pairs(pad_width, x.ndim)]
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise unsupported(f"np.pad with mode={mode!r}", "pad with a constant, and assign the rest.")
    if mode != "constant":
        for k, (before, after) in enumerate(widths):
            length, reach = x.lengths[k], sizes.maximum(before, after)
            current().require([length - sizes.minimum(reach, 1)], _NOTHING)
            index = partial(_folded, mode, before, length, reach)
            x = along(x, k, length + before + after, index)
        return copy_of(x)
    shape = [
        integer(n + before + after) for n, (before, after) in zip(x.lengths, widths, strict=True)
    ]
    is_even = not isinstance(constant_values, list | tuple) and not traced(constant_values).ndim
    result = inner = full(shape, constant_values if is_even else 0, x.dtype)
    for k, ((before, after), ends) in enumerate(
        zip(widths, _pairs(constant_values, x.ndim), strict=True)
    ):
        inner = _part(inner, k, before, x.lengths[k])
        if not is_even:
            _part(result, k, ZERO, before)[...] = ends[0]
            _part(result, k, before + x.lengths[k], after)[...] = ends[1]
    inner[...] = x
    return result
