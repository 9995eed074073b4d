"""Sorting, searching in what is sorted, and the set functions."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from vyre.array import primitives as p
from vyre.array.faults import Fault
from vyre.trace import control
from vyre.trace.conversions import as_array, axis_of, check, convert, result_of
from vyre.trace.current import current
from vyre.trace.dispatch import FUNCTIONS, implements
from vyre.trace.library.creation import empty, full, zeros
from vyre.trace.library.indexing import flatnonzero, gathered, take_along_axis, tally
from vyre.trace.library.shapes import flat
from vyre.trace.library.ufuncs import select
from vyre.trace.refusals import bad_value
from vyre.trace.values import traced, wrap


def _sorted(a: Any, axis: Any, part: int) -> Any:
    """The elements if `part` is 0, or else their places. Every kind of sort is stable."""
    x = flat(a) if axis is None else as_array(a)
    axis = axis_of(axis or 0, x.ndim)
    if x.kind == "c":
        order = lexsort([x.imag, x.real, np.isnan(x.imag) + 2 * np.isnan(x.real)], axis)
        return order if part else take_along_axis(x, order, axis)
    rows = current().append(p.SORT, np.moveaxis(x, axis, -1).parts)[part]
    return result_of(np.moveaxis(wrap(rows, like=None if part else x), -1, axis))


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _sorted(a, axis, 0)


@implements(np.argsort, method="argsort")
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _sorted(a, axis, 1)


@implements(method="sort")
def _sort_in_place(x: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    x[...] = sort(x, axis)


# A sorted array is partitioned at every place.
implements(np.partition)(lambda a, kth, axis=-1: sort(a, axis))
implements(np.argpartition, method="argpartition")(lambda a, kth, axis=-1: argsort(a, axis))
implements(method="partition")(lambda x, kth, axis=-1: _sort_in_place(x, axis))


@implements(np.lexsort)
def lexsort(keys: Any, axis: Any = -1) -> Any:
    first, *rest = map(as_array, keys)
    order = argsort(first, axis)
    for key in rest:
        order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis), axis)
    return order


def _precedes(a: Any, b: Any) -> Any:
    return (a < b) | ((a == a) & (b != b)) if a.kind in "fc" else a < b


@implements(np.searchsorted, method="searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    if side not in ("left", "right") or traced(a).ndim != 1:
        raise bad_value("np.searchsorted takes a vector, and the side 'left' or 'right'")
    dtype = np.result_type(traced(a).dtype, traced(v).dtype)
    table, keys = convert(a if sorter is None else traced(a)[sorter], dtype), convert(v, dtype)
    if keys.ndim and keys.kind != "c":
        (places,) = current().append(p.SEARCH, [table.value, flat(keys).value], side == "right")
        return wrap(places).reshape(keys.shape)
    # One key is a loop of the program, which can be part of a serial kernel.
    found, left = zeros(keys.shape, np.intp), full((), table.size)

    def halve() -> None:
        half = (left + 1) >> 1
        middle = gathered(table, found + (half - 1))
        is_after = _precedes(middle, keys) if side == "left" else ~_precedes(keys, middle)
        found[...] += select(is_after, half, 0)
        left[...] -= half

    control.repeat_while(lambda: left > 0, halve)
    return found[()]


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    edges, side = as_array(bins), "left" if right else "right"
    rises = partial(searchsorted, edges, x, side)
    is_falling = (edges[1:] < edges[:-1]).any()
    fault = Fault("value", "the bins neither rise nor fall", "sort them.")
    check(~(is_falling & (edges[1:] > edges[:-1]).any()), fault)
    return control.branch(
        is_falling, lambda: edges.size - searchsorted(edges[::-1], x, side), rises
    )


@implements(np.unique)
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
    sorted: Any = True,
) -> Any:
    x = flat(ar) if axis is None else np.moveaxis(as_array(ar), axis, 0)
    is_plain = x.ndim == 1 and x.kind != "c" and (equal_nan or x.kind != "f")
    if is_plain and (return_index or return_inverse):
        firsts, numbers = map(wrap, current().append(p.DISTINCT, x.parts)[1:])
        inverse = numbers.reshape(traced(ar).shape) if axis is None else numbers
        found = [gathered(x, firsts), *[firsts] * bool(return_index)]
        found += [inverse] * bool(return_inverse)
        return (*found, tally(numbers, firsts.size, None, np.intp)) if return_counts else (*found,)
    if x.ndim == 1:
        order, rows = argsort(x), sort(x)
    else:
        columns = x.reshape(x.shape[0], math.prod(x.shape[1:])).T
        order = lexsort(columns[::-1])
        rows = x[order]
    differs = rows[1:] != rows[:-1]
    if equal_nan and x.ndim == 1:
        differs &= rows[:-1] == rows[:-1]
    is_first = full(x.shape[0], True)
    is_first[1:] = differs.any(tuple(range(1, x.ndim)))
    starts = flatnonzero(is_first)
    results = [gathered(rows, starts) if x.ndim == 1 else np.moveaxis(rows[starts], 0, axis)]
    if return_index:
        results.append(gathered(order, starts))
    if return_inverse:
        inverse = empty(x.shape[0], np.intp)
        inverse[order] = np.cumsum(is_first) - 1
        results.append(inverse.reshape(traced(ar).shape) if axis is None else inverse)
    if return_counts:
        results.append(np.diff(np.append(starts, x.shape[0])))
    return tuple(results) if len(results) > 1 else results[0]


def _unique_fields(kind: Any, x: Any) -> Any:
    fields = kind._fields
    wanted = ("indices" in fields, "inverse_indices" in fields, "counts" in fields)
    return kind(*unique(x, *wanted, equal_nan=False))


for _function in (np.unique_all, np.unique_counts, np.unique_inverse):
    FUNCTIONS[_function] = partial(_unique_fields, type(_function(np.zeros(0))))
FUNCTIONS[np.unique_values] = lambda x: unique(x, equal_nan=False)


@implements(np.isin)
def isin(
    element: Any,
    test_elements: Any,
    assume_unique: Any = False,
    invert: Any = False,
    *,
    kind: Any = None,
) -> Any:
    x, table = as_array(element), sort(test_elements, None)
    is_there = (searchsorted(table, x) < searchsorted(table, x, "right")) & (x == x)
    return as_array(~is_there if invert else is_there)


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: Any = False, return_indices: Any = False) -> Any:
    (a, first), (b, second) = unique(ar1, True), unique(ar2, True)
    is_common = isin(a, b)
    common = convert(a[is_common], np.result_type(a.dtype, b.dtype))
    return (common, first[is_common], second[isin(b, a)]) if return_indices else common


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    x = flat(ar1) if assume_unique else unique(ar1)
    return x[~isin(x, ar2)]


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    return sort(np.append(setdiff1d(ar1, ar2), setdiff1d(ar2, ar1)))


FUNCTIONS[np.union1d] = lambda ar1, ar2: unique(np.concatenate([traced(ar1), ar2], None))
