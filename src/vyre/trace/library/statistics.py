"""Histograms, quantiles, averages and covariances."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from vyre.array.faults import Fault
from vyre.array.sizes import product
from vyre.trace.conversions import as_array, axes_of, check, convert, result_type, shape_of
from vyre.trace.dispatch import FUNCTIONS, implements
from vyre.trace.library.creation import linspace, zeros
from vyre.trace.library.indexing import Selection, gathered
from vyre.trace.library.reductions import inexact
from vyre.trace.library.searching import searchsorted, sort
from vyre.trace.library.shapes import expand_dims, flat
from vyre.trace.library.ufuncs import select
from vyre.trace.recording import current
from vyre.trace.refusals import bad_type, bad_value, unsupported
from vyre.trace.values import call, integer, traced, wrap

_WEIGHTS = Fault("shape", "there are {} weights for {} elements", "give one for each element.")
_RANGE = Fault("value", "a histogram's range must be finite, and in order", "give it a range.")


def _tally(places: Any, count: Any, weights: Any, dtype: Any) -> Any:
    """The total weight at each of `count` places. Every place is in range."""
    if weights is not None:
        current().require_equal(flat(weights).lengths[0], places.lengths[0], _WEIGHTS)
    totals = zeros(count, dtype)
    selection = Selection(totals, places.lengths, [places.value], is_unique=False)
    selection.write(1 if weights is None else flat(weights), "add")
    return totals


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    if traced(x).kind not in "biu" or traced(x).ndim != 1:
        raise bad_type("np.bincount takes a vector of integers")
    places = convert(x, np.intp)
    check(places >= 0, Fault("value", "np.bincount takes no negative number", "shift them."))
    count = np.maximum(places.max(initial=-1) + 1, integer(*shape_of(minlength)))
    return _tally(places, count, weights, np.intp if weights is None else float)


def _bins(x: Any, bins: Any, range: Any) -> tuple[Any, Any]:
    """The edges, and each element's bin. The bin after the last is for those outside."""
    if isinstance(bins, str):
        raise unsupported(f"bins={bins!r}", "give the number of bins, or their edges.")
    if traced(bins).ndim:
        edges = as_array(bins)
        check(~(edges[1:] < edges[:-1]), Fault("value", "the edges must rise", "sort them."))
        count, places = edges.size - 1, searchsorted(edges[:-1], x, "right") - 1
        return edges, select((x >= edges[0]) & (x <= edges[-1]), places, count)
    (length,), x = shape_of(bins), convert(x, np.uint8) if x.kind == "b" else x
    current().require([length - 1], Fault("value", "there are no bins", "ask for one or more."))
    if range is None:
        real, is_empty = inexact(x), traced(x.size == 0)
        range = (
            select(is_empty, 0, real.min(initial=math.inf)),
            select(is_empty, 1, real.max(initial=-math.inf)),
        )
    dtype, count = result_type(*range, x), integer(length)
    low, high = (convert(end, dtype if dtype.kind == "f" else float) for end in range)
    check(np.isfinite(low) & np.isfinite(high) & (low <= high), _RANGE)
    low, high = select(low == high, low - 0.5, low), select(low == high, high + 0.5, high)
    own = result_type(*range, 0.0)
    edges = linspace(
        *(
            select(low == convert(a, low.dtype), a, b) if own != low.dtype else b
            for a, b in zip(range, (low, high), strict=True)
        ),
        count + 1,
    )
    edges, x = convert(edges, low.dtype), convert(x, low.dtype)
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
    counts = _tally(places, edges.size, weights, dtype)[:-1]
    return counts / convert(np.diff(edges), float) / counts.sum() if density else counts, edges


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
    check(
        traced((share >= 0) & (share <= 1)),
        Fault("value", "a quantile is out of range", "check it."),
    )
    axes = axes_of(axis, x.ndim)
    rows = np.moveaxis(x, axes, range(-len(axes), 0))
    kept = rows.shape[: x.ndim - len(axes)]
    rows = sort(rows.reshape(*kept, integer(product(rows.lengths[len(kept) :]))))
    count = (rows == rows).sum(-1)
    place = (
        convert(share, float)
        if not share.ndim
        else convert(share, float)[(..., *[None] * len(kept))]
    )
    place = place * np.maximum(count - 1, 0)
    rounding = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}.get(method)
    if not rounding and method not in ("linear", "midpoint"):
        raise unsupported(
            f"the method {method!r}", "use linear, lower, higher, nearest or midpoint."
        )
    rows = np.pad(rows, [(0, 0)] * len(kept) + [(0, 1)])  # So that an empty row has a place 0.
    lines = [
        x[(..., *[None] * (len(kept) - 1 - k))]
        for k, x in enumerate(map(partial(call, np.arange), kept))
    ]
    low, high = (
        gathered(rows, *lines, convert((rounding or f)(place), np.intp))
        for f in (np.floor, np.ceil)
    )
    if rounding:
        found = low
    else:
        dtype = result_type(inexact(x), share)
        low, high = convert(low, dtype), convert(high, dtype)
        weight = convert(0.5 if method == "midpoint" else place - np.floor(place), dtype)
        found = select(
            weight < 0.5, low + (high - low) * weight, high - (high - low) * (1 - weight)
        )
        found = select(low == high, low, found)
    if found.kind == "f":
        found = select((count > 0) & (skips_nan or count == rows.shape[-1] - 1), found, math.nan)
    return wrap(*expand_dims(found, [k + share.ndim for k in axes]).parts) if keepdims else found


def _median(skips_nan: bool, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _quantile(skips_nan, inexact(a), 0.5, axis, keepdims=keepdims)


def _percentile(skips_nan: bool, a: Any, q: Any, *args: Any, **options: Any) -> Any:
    return _quantile(skips_nan, a, traced(q) / 100, *args, **options)


for _name, _function in {
    "quantile": _quantile,
    "median": _median,
    "percentile": _percentile,
}.items():
    FUNCTIONS[getattr(np, _name)] = partial(_function, False)
    FUNCTIONS[getattr(np, f"nan{_name}")] = partial(_function, True)


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    x = as_array(a)
    if weights is None:
        return x.mean(axis, keepdims=keepdims)
    dtype, w = np.result_type(inexact(x).dtype, traced(weights).dtype), as_array(weights)
    if w.ndim != x.ndim:
        if axis is None or w.ndim != 1:
            raise bad_value("weights must have the array's shape, or be a vector along `axis`")
        w = np.moveaxis(w[(..., *[None] * (x.ndim - 1))], 0, axis)
    for k in axes_of(axis, x.ndim):
        current().require_equal(w.lengths[k], x.lengths[k], _WEIGHTS)
    total = convert(w, dtype).sum(axis, keepdims=keepdims)
    check(total != 0, Fault("division", "the weights add up to zero", "check them."))
    return (convert(x, dtype) * w).sum(axis, keepdims=keepdims) / total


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
