"""Stable sorting, in NumPy's order."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from vyre import empty, i32, i64, program, u8
from vyre.errors import Code, brief
from vyre.library import Static, as_long_as, call, for_gpu, gathered, may_wait
from vyre.ops import buckets, radix_sweeps, radix_tiles, sample_sort
from vyre.ops.arguments import array, checked_early, flat, refuse, vector
from vyre.ops.buckets import Pairs
from vyre.ops.sizes import larger


def _pairs(keys: Any, values: Any) -> Pairs:
    return Pairs(keys, empty(0, u8) if values is None else values)


def _like(given: Pairs) -> Pairs:
    return Pairs(*map(np.empty_like, given))


def in_order(keys: Any, values: Any = None) -> Pairs:
    """Sorted copies of a vector of `keys`, and of the `values` that go with them."""
    given = _pairs(keys, values)
    result = _like(given)
    if for_gpu():
        method = radix_sweeps if may_wait() else radix_tiles
        method.sort_pairs(given, result, _like(given), values is not None)
    else:
        sample_sort.sort_pairs(given, result, values is not None)
    return result


def _rows_in_order(a: Any, places: Any) -> Pairs:
    """The same along the last axis. `places` are the flat indices of `a`, or None."""
    keys, rows, length = a.ravel(), math.prod(a.shape[:-1]), a.shape[-1]
    if for_gpu():  # A stable sort by row undoes none of the order within one.
        order = in_order(keys, indices(keys.size)).values
        order = in_order(order // larger(length, 1), order).values
        return Pairs(gathered(keys, order.astype(i64)).reshape(a.shape), order)
    given = _pairs(keys, places)
    result = Pairs(empty(a.shape, a.dtype), np.empty_like(given.values))
    flat_result = Pairs(result.keys.reshape(keys.shape), result.values)
    buckets.sort_rows(given, flat_result, places is not None, rows, length)
    return result


def indices(count: Any) -> Any:
    return call(np.arange, count).astype(i32)


def sort_rows(a: Any, values: Any, with_places: bool) -> tuple[Any, ...]:
    """The `sort` primitive. A vector may bring `values`, which then replace the places."""
    places = indices(a.size) if with_places else None
    if a.ndim == 1:
        keys, order = in_order(a, places if values is None else values)
    else:
        keys, order = _rows_in_order(a, places)
        order = (order % larger(a.shape[-1], 1)).reshape(a.shape) if with_places else None
    if with_places:
        return keys, order.astype(i64)
    return (keys,) if values is None else (keys, order)


def _along(value: Any, axis: Any) -> Any:
    a = array(value, "a")
    if axis is None:
        return flat(a, "a")
    if a.ndim != 1 or axis not in (0, -1):
        message = f"cannot sort along axis {brief(axis)} of an array of rank {a.ndim}"
        refuse(Code.BAD_SHAPE, message, "pass one row at a time, or axis=None to sort it all.")
    return a


@program
def sort(a: Any, axis: Static = -1) -> Any:
    """A sorted copy, with NaN last. It has one axis: `axis=None` flattens an array of more."""
    return np.sort(_along(a, axis))


@program
def argsort(a: Any, axis: Static = -1) -> Any:
    """The indices that sort `a`. Equal elements keep their order."""
    return np.argsort(_along(a, axis))


@checked_early
def sort_by_key(keys: Any, values: Any) -> Any:
    """The keys in order, and the values in the order of their keys. Equal keys keep theirs."""
    keys, values = vector(keys, "keys"), vector(values, "values")
    fix = "pass one value for each key."
    values = as_long_as(keys, values, "keys and values differ in length", fix)
    return np.sort(keys), gathered(values, np.argsort(keys))
