"""Histograms, quantiles, averages and covariances."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from vyre.array.faults import Fault
from vyre.array.sizes import product
from vyre.trace.conversions import (
    as_array,
    axes_of,
    check,
    convert,
    result_of,
    result_type,
    shape_of,
    size_of,
)
from vyre.trace.current import current
from vyre.trace.dispatch import FUNCTIONS, implements
from vyre.trace.library.creation import indices, linspace
from vyre.trace.library.indexing import WEIGHTS, gathered, tally
from vyre.trace.library.reductions import inexact
from vyre.trace.library.searching import searchsorted, sort
from vyre.trace.library.shapes import expand_dims, flat
from vyre.trace.library.ufuncs import select
from vyre.trace.refusals import bad_type, bad_value, unsupported
from vyre.trace.rules import following
from vyre.trace.values import call, integer, traced

_NEGATIVE = Fault("value", "bincount was given a negative number", "subtract the least one first.")
_TOO_MANY = Fault("value", "a number is too large for the bins", "count them with unique.")
_MAX_BINS = 2**31 - 2**8
_ROUNDINGS = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}
_RANGE = Fault("value", "a histogram's range must be finite, and in order", "give it a range.")


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    if traced(x).kind not in "biu" or traced(x).ndim != 1:
        raise bad_type("np.bincount takes a vector of integers")
    given, places = traced(x), convert(x, np.intp)
    # Without a sign, a negative number is greater than all others, so one pass finds both.
    top = convert(given, f"u{given.dtype.itemsize}").max(initial=0)
    if given.kind == "i":
        check(convert(top, given.dtype) >= 0, _NEGATIVE)
    check(top < _MAX_BINS, _TOO_MANY)
    needed = select(given.size > 0, top.astype(np.int32) + 1, 0)
    count = call(max, needed.item(), integer(*shape_of(minlength)))
    return tally(places, count, weights, np.intp if weights is None else float)


def _bins(x: Any, bins: Any, range: Any) -> tuple[Any, Any]:
    """The edges, and each element's bin. The bin after the last is for those outside."""
    if isinstance(bins, str):
        raise unsupported(f"bins={bins!r}", "give the number of bins, or their edges.")
    if traced(bins).ndim:
        edges = as_array(bins)
        check(~(edges[1:] < edges[:-1]), Fault("value", "the edges must rise", "sort them."))
        count, places = edges.size - 1, searchsorted(edges[:-1], x, "right") - 1
        return edges, select((x >= edges[0]) & (x <= edges[-1]), places, count)
    count, x = integer(*shape_of(bins)), convert(x, np.uint8) if x.kind == "b" else x
    current().require([size_of(count) - 1], Fault("value", "there are no bins", "ask for some."))
    if range is None:
        least, most = inexact(x).min(initial=math.inf), inexact(x).max(initial=-math.inf)
        range = select(x.size == 0, 0, least), select(x.size == 0, 1, most)
    low, high = (convert(end, result_type(*range, 0.0)) for end in range)
    check(np.isfinite(low) & np.isfinite(high) & (low <= high), _RANGE)
    low, high = select(low == high, low - 0.5, low), select(low == high, high + 0.5, high)
    dtype = result_type(*range, x, 0.0)
    edges, x = linspace(low, high, count + 1, dtype=dtype), convert(x, dtype)
    low, high = edges[0], edges[-1]
    places = np.clip(convert((x - low) / (high - low) * count, np.intp), 0, count - 1)
    # Rounding may have put an element in the bin beside its own.
    places = np.maximum(places - (x < gathered(edges, places)), 0)
    places = np.minimum(places + (x >= gathered(edges, places + 1)), count - 1)
    return edges, select((x >= low) & (x <= high), places, count)


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    edges, places = _bins(flat(a), bins, range)
    dtype = np.intp if weights is None else traced(weights).dtype
    counts = tally(places, edges.size, weights, dtype)[:-1]
    return counts / convert(np.diff(edges), float) / counts.sum() if density else counts, edges


@implements(np.histogramdd)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    is_listed = isinstance(sample, list | tuple)
    columns = list(map(flat, sample)) if is_listed else list(np.atleast_2d(traced(sample).T))
    bins = bins if isinstance(bins, list | tuple) or traced(bins).ndim else [bins] * len(columns)
    edges, places = [], 0
    for x, count, ends in zip(columns, bins, range or [None] * len(columns), strict=True):
        own, place = _bins(convert(x, result_type(x, 0.0)), count, ends)
        edges.append(own)
        places = places * own.size + place
    shape = [own.size for own in edges]
    counts = tally(places, math.prod(shape), weights, float).reshape(shape)
    counts = counts[(slice(-1),) * len(shape)]
    if density:
        widths = np.ix_(*map(np.diff, edges))
        return counts / counts.sum() / math.prod(widths), edges
    return counts, edges


@implements(np.histogram2d)
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    is_shared = (isinstance(bins, list | tuple) or traced(bins).ndim) and len(bins) != 2
    counts, edges = histogramdd([x, y], [bins] * 2 if is_shared else bins, range, density, weights)
    return counts, *edges


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    return _bins(flat(a), bins, range)[0]


def _quantile(
    skips_nan: bool,
    a: Any,
    q: Any,
    axis: Any = None,
    *,
    method: str = "linear",
    keepdims: Any = False,
) -> Any:
    x, share = as_array(a), traced(q)
    check((share >= 0) & (share <= 1), Fault("value", "a quantile is out of range", "check it."))
    if method not in (*_ROUNDINGS, "linear", "midpoint"):
        raise unsupported(f"the method {method!r}", "use linear, midpoint or a rounding one.")
    axes = axes_of(axis, x.ndim)
    rows = np.moveaxis(x, axes, range(-len(axes), 0))
    kept, length = rows.shape[: x.ndim - len(axes)], integer(product(x.lengths[k] for k in axes))
    rows = sort(rows.reshape(*kept, length))
    count = (rows == rows).sum(-1)
    place = as_array(convert(share, float))[(..., *[None] * len(kept))] * np.maximum(count - 1, 0)
    rows = np.pad(rows, [(0, 0)] * len(kept) + [(0, 1)])  # So that an empty row has a place 0.

    def element(rounding: Any) -> Any:
        return gathered(rows, *indices(kept, sparse=True), convert(rounding(place), np.intp))

    if method in _ROUNDINGS:
        found = element(_ROUNDINGS[method])
    else:
        dtype = result_type(inexact(x), share)
        low, high = convert(element(np.floor), dtype), convert(element(np.ceil), dtype)
        weight = convert(0.5 if method == "midpoint" else place - np.floor(place), dtype)
        gap = select(low == high, 0, high - low)  # Two infinities have no difference.
        found = select(weight < 0.5, low + gap * weight, high - gap * (1 - weight))

        def line() -> Any:
            """It has two ends even where the place is whole, so that `q` has a slope there."""
            first = np.maximum(np.minimum(np.floor(place), count - 2), 0)
            second = np.minimum(first + 1, np.maximum(count - 1, 0))
            start, end = element(lambda _: first), element(lambda _: second)
            return start + (end - start) * (place - first)

        found = following(found, line if method == "linear" else lambda: (low + high) / 2)
    if found.kind == "f":
        found = select((count > 0) & (skips_nan or count == length), found, math.nan)
    return result_of(expand_dims(found, [k + share.ndim for k in axes])) if keepdims else found


def _median(skips_nan: bool, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _quantile(skips_nan, inexact(a), 0.5, axis, keepdims=keepdims)


def _percentile(skips_nan: bool, a: Any, q: Any, *args: Any, **options: Any) -> Any:
    return _quantile(skips_nan, a, traced(q) / 100, *args, **options)


for _prefix, _skips_nan in (("", False), ("nan", True)):
    FUNCTIONS[getattr(np, f"{_prefix}quantile")] = partial(_quantile, _skips_nan)
    FUNCTIONS[getattr(np, f"{_prefix}median")] = partial(_median, _skips_nan)
    FUNCTIONS[getattr(np, f"{_prefix}percentile")] = partial(_percentile, _skips_nan)


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False
) -> Any:
    x = as_array(a)
    if weights is None and not returned:
        return x.mean(axis, keepdims=keepdims)
    weights = np.ones_like(inexact(x).real) if weights is None else weights
    dtype, w = np.result_type(inexact(x).dtype, traced(weights).dtype), as_array(weights)
    if w.ndim != x.ndim:
        if axis is None or w.ndim != 1:
            raise bad_value("weights must have the array's shape, or be a vector along `axis`")
        w = np.moveaxis(w[(..., *[None] * (x.ndim - 1))], 0, axis)
    for k in axes_of(axis, x.ndim):
        current().require_equal(w.lengths[k], x.lengths[k], WEIGHTS)
    total = convert(w, dtype).sum(axis, keepdims=keepdims)
    check(total != 0, Fault("division", "the weights add up to zero", "check them."))
    found = (convert(x, dtype) * w).sum(axis, keepdims=keepdims) / total
    return (found, np.broadcast_to(total, found.shape).copy()[()]) if returned else found


@implements(np.cov)
def cov(m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Any:
    given = [as_array(x) for x in (m, y) if x is not None]
    dtype = np.result_type(float, *(x.dtype for x in given))
    rows = [np.atleast_2d(convert(x if rowvar else x.T, dtype)) for x in given]
    x = rows[0] if y is None else np.concatenate(rows)
    x = x - x.mean(1, keepdims=True)
    freedom = np.maximum(traced(x.shape[1] - (int(not bias) if ddof is None else ddof)), 0)
    return ((x @ x.T.conj()) * (1 / freedom)).squeeze()


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True) -> Any:
    spread = cov(x, y, rowvar)
    if not spread.ndim:
        return spread / spread
    deviations = np.sqrt(spread.diagonal().real)
    result = spread / deviations[:, None] / deviations
    for part in [result.real, result.imag][: 1 + (result.kind == "c")]:
        np.clip(part, -1, 1, out=part)
    return result
