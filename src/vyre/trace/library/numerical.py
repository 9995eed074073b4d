"""Other functions that are a formula in those before: rounding, differences, interpolation."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from vyre.array.faults import Fault
from vyre.ir.small_floats import kind_of, name_of
from vyre.trace import control
from vyre.trace.conversions import as_array, axes_of, axis_of, convert, result_type, size_of
from vyre.trace.current import current
from vyre.trace.dispatch import FUNCTIONS, implements
from vyre.trace.library.complex_numbers import compose
from vyre.trace.library.creation import arange, empty
from vyre.trace.library.indexing import gathered
from vyre.trace.library.reductions import floating, inexact
from vyre.trace.library.searching import searchsorted
from vyre.trace.library.shapes import flat, sliced, sliding_window_view
from vyre.trace.library.ufuncs import select
from vyre.trace.refusals import bad_type, bad_value, unsupported
from vyre.trace.rules import following
from vyre.trace.values import call, integer, traced

_TOO_SHORT = Fault("shape", "an axis of length {} is too short for this", "check the shape.")
_POINTS = Fault("shape", "there are {} points and {} values", "give one value for each point.")


@implements(np.clip, method="clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    x, low, high = as_array(a), min if a_min is None else a_min, max if a_max is None else a_max
    dtype = result_type(x, *(bound for bound in (low, high) if bound is not None))
    if name_of(dtype) == "bf16" and low is not None and high is not None:
        dtype = np.dtype(np.float32)  # NumPy has no `clip` of its own for it.
    result = convert(x, dtype)
    for ufunc, bound, end in ((np.maximum, low, "min"), (np.minimum, high, "max")):
        if (
            dtype.kind in "iu"
            and dtype.itemsize < 8
            and bound is not None
            and traced(bound).is_weak
        ):
            # A bound that the type cannot reach does nothing.
            bound = ufunc(traced(bound), getattr(np.iinfo(dtype), end)).item()
        result = result if bound is None else ufunc(result, bound)
    return +x if result is x else result


@implements(np.round, np.around, method="round")
def round_(a: Any, decimals: Any = 0) -> Any:
    x, places = as_array(a), operator.index(decimals)
    if x.kind == "c":
        return compose(round_(x.real, places), round_(x.imag, places))
    if places == 0 or (x.kind != "f" and places > 0):
        return np.rint(x) if x.kind == "f" else x.copy()[()]
    scale = 10.0 ** abs(places)
    return convert(
        np.rint(x * scale) / scale if places > 0 else np.rint(x / scale) * scale, x.dtype
    )


@implements(np.nan_to_num)
def nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    result = as_array(x).copy() if copy else as_array(x)
    for part in {"f": [result], "c": [result.real, result.imag]}.get(result.kind, []):
        most = np.nextafter(np.array(np.inf, part.dtype), np.array(0, part.dtype))
        ends = select(
            part > 0, most if posinf is None else posinf, -most if neginf is None else neginf
        )
        part[...] = select(part != part, nan, select(np.isinf(part), ends, part))
    return result if result.ndim else result[()]


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    x, y = traced(a), traced(b)
    y = convert(y, result_type(x, y, 1.0))
    is_close = ((abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y)) | (x == y)
    return is_close | ((x != x) & (y != y)) if equal_nan else is_close


@implements(np.allclose)
def allclose(*args: Any, **options: Any) -> Any:
    return call(np.isclose, *args, **options).all().item()


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    a, b = as_array(a1), as_array(a2)

    def compare(axis: int) -> Any:
        if axis < a.ndim:
            return control.branch(a.shape[axis] == b.shape[axis], partial(compare, axis + 1), bool)
        return ((a == b) | ((a != a) & (b != b) & equal_nan)).all().item()

    return a.ndim == b.ndim and compare(0)


@implements(np.select)
def select_first(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    result = convert(default, result_type(*choicelist, default))
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = select(condition, choice, result)
    return as_array(result)


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any) -> Any:
    x = as_array(x)
    is_several = isinstance(condlist, list | tuple) or traced(condlist).ndim > 1
    masks = [convert(c, bool) for c in (condlist if is_several else [condlist])]
    if len(funclist) == len(masks) + 1:
        masks.append(~functools.reduce(operator.or_, masks))
    result = np.zeros_like(x)
    for mask, piece in zip(masks, funclist, strict=True):
        result[mask] = current().call(piece, x[mask]) if callable(piece) else piece
    return result


@implements(np.sinc)
def sinc(x: Any) -> Any:
    angle = math.pi * inexact(x)
    ratio, square = np.sin(angle) / angle, angle * angle

    def smooth() -> Any:
        series = 1 - square / 6 * (1 - square / 20 * (1 - square / 42 * (1 - square / 72)))
        return select(abs(square) < 0.003, series, ratio)

    return following(select(angle == 0, 1, ratio), smooth)


FUNCTIONS[np.fix] = lambda x: call(np.trunc, x)
FUNCTIONS[np.isposinf] = lambda x: call(np.equal, x, math.inf)
FUNCTIONS[np.isneginf] = lambda x: call(np.equal, x, -math.inf)
FUNCTIONS[np.isreal] = lambda x: call(np.equal, traced(x).imag, 0)
FUNCTIONS[np.iscomplex] = lambda x: call(np.not_equal, traced(x).imag, 0)


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    x = as_array(a)
    axis = axis_of(axis, x.ndim)
    if n and (prepend is not None or append is not None):
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        pieces = [as_array(piece) for piece in (prepend, x, append) if piece is not None]
        x = np.concatenate([y if y.ndim else np.broadcast_to(y, edge) for y in pieces], axis)
    for _ in range(n):
        later, earlier = sliced(x, axis, slice(1, None)), sliced(x, axis, slice(-1))
        x = later != earlier if x.kind == "b" else later - earlier
    return x


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    x = flat(ary)
    pieces = [piece for piece in (to_begin, x[1:] - x[:-1], to_end) if piece is not None]
    return np.concatenate(pieces, None, dtype=x.dtype)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * math.pi) -> Any:
    dtype = result_type(as_array(p), period)
    if kind_of(dtype) != "f":
        raise unsupported("numpy.unwrap with a period that is an integer", "make it a float.")
    result, half = as_array(p).astype(dtype), period / 2
    rows = np.moveaxis(result, axis, -1)
    steps = diff(rows)
    folded = (steps + half) % period - half
    folded = select((folded == -half) & (steps > 0), half, folded)
    is_small = abs(steps) < (half if discont is None else discont)
    rows[..., 1:] += select(is_small, 0, folded - steps).cumsum(-1)
    return result


def _edge(y: Any, near: Any, far: Any, order: int) -> Any:
    """The slope at the start of the last axis, where the first two gaps are `near` and `far`."""
    slope = (y[..., 1] - y[..., 0]) / near
    return (
        slope
        if order == 1
        else slope - near * ((y[..., 2] - y[..., 1]) / far - slope) / (near + far)
    )


def _derivative(f: Any, axis: int, spacing: Any, order: int) -> Any:
    y = np.moveaxis(f, axis, -1)
    current().require([y.lengths[-1] - 1 - order], _TOO_SHORT, y.lengths[-1])
    result = np.empty_like(f)
    slope, first, last = np.moveaxis(result, axis, -1), (spacing, spacing), (spacing, spacing)
    if traced(spacing).ndim:
        current().require_equal(traced(spacing).lengths[0], y.lengths[-1], _POINTS)
        gaps = diff(floating(spacing))
        a, b, first, last = (
            gaps[:-1],
            gaps[1:],
            (gaps[0], gaps[order - 1]),
            (gaps[-1], gaps[-order]),
        )
        outer = a / (b * (a + b)) * y[..., 2:] - b / (a * (a + b)) * y[..., :-2]
        slope[..., 1:-1] = outer + (b - a) / (a * b) * y[..., 1:-1]
    else:
        slope[..., 1:-1] = (y[..., 2:] - y[..., :-2]) / (2.0 * spacing)
    slope[..., 0] = _edge(y, *first, order)
    slope[..., -1] = _edge(y[..., ::-1], -last[0], -last[1], order)
    return result


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    x, order = floating(f), operator.index(edge_order)
    if order not in (1, 2) or not x.ndim:
        raise bad_value("np.gradient takes an array with axes, and an edge_order of 1 or 2")
    axes = axes_of(axis, x.ndim)
    spacings = varargs if len(varargs) > 1 else (varargs or (1.0,)) * len(axes)
    slopes = tuple(
        _derivative(x, k, spacing, order) for k, spacing in zip(axes, spacings, strict=True)
    )
    return slopes if len(slopes) > 1 else slopes[0]


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    rows = np.moveaxis(as_array(y), axis, -1)
    if x is not None:
        dx = diff(np.moveaxis(as_array(x), axis if traced(x).ndim > 1 else 0, -1))
    return (dx * (rows[..., 1:] + rows[..., :-1]) / 2.0).sum(-1)


@implements(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    if period is not None:
        period = abs(convert(period, float))
        order = np.argsort(points := as_array(xp) % period)
        points, values = points[order], as_array(fp)[order]
        points = np.concatenate([points[-1:] - period, points, points[:1] + period])
        return interp(traced(x) % period, points, np.concatenate([values[-1:], values, values[:1]]))
    x, points, values = (
        convert(x, float),
        convert(xp, float),
        convert(fp, result_type(traced(fp).dtype, np.float64)),
    )
    current().require_equal(points.lengths[0], values.lengths[0], _POINTS)
    current().require([points.lengths[0] - 1], _TOO_SHORT, points.lengths[0])
    after = searchsorted(points, x, "right")
    low, high = np.maximum(after - 1, 0), np.minimum(after, points.size - 1)
    x0, x1, y0, y1 = (gathered(table, k) for table in (points, values) for k in (low, high))
    line = select(low == high, y0, (y1 - y0) / (x1 - x0) * (x - x0) + y0)
    y = following(select(x == x0, y0, line), lambda: line)
    y = y if left is None else select(x < points[0], left, y)
    y = y if right is None else select(x > points[-1], right, y)
    return select(x != x, x, y)


def _slide(a: Any, weights: Any, mode: str, is_flipped: bool) -> Any:
    x, w, facts = *np.atleast_1d(traced(a), weights), current().facts
    for vector in (x, w):
        current().require([vector.lengths[0] - 1], _TOO_SHORT, vector.lengths[0])
    is_longer = x.size >= w.size
    short, long = (
        integer(facts.minimum(w.lengths[0], x.lengths[0])),
        integer(facts.maximum(x.lengths[0], w.lengths[0])),
    )
    if mode not in ("full", "same", "valid"):
        raise bad_value("the mode must be 'full', 'same' or 'valid'")
    start = {"full": 0, "valid": short - 1, "same": (short - 1) // 2}[mode]
    if mode == "same" and not is_flipped and not is_longer:
        start = short // 2
    count = {"full": long + short - 1, "valid": long - short + 1, "same": long}[mode]
    windows = sliding_window_view(np.pad(x, w.size - 1), w.size)[start : start + count]
    return convert(windows @ (w[::-1] if is_flipped else w.conj()), result_type(x, w))


FUNCTIONS[np.convolve] = lambda a, v, mode="full": _slide(a, v, mode, is_flipped=True)
FUNCTIONS[np.correlate] = lambda a, v, mode="valid": _slide(a, v, mode, is_flipped=False)


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    coefficients, x = as_array(p), as_array(x)
    shape = call(np.broadcast_shapes, x.shape, coefficients.shape[1:])
    total = np.zeros_like(x, result_type(coefficients, x), shape=shape)
    control.repeat(coefficients.shape[0], lambda k: np.add(total * x, coefficients[k], out=total))
    return total[()]


def _window(weights: tuple[float, ...], M: Any) -> Any:
    count = integer(size_of(M))
    angles = math.pi * arange(1 - count, count, 2) / convert(count - 1, float)
    return select(count == 1, 1.0, sum(w * np.cos(k * angles) for k, w in enumerate(weights)))


FUNCTIONS[np.hanning] = partial(_window, (0.5, 0.5))
FUNCTIONS[np.hamming] = partial(_window, (0.54, 0.46))
FUNCTIONS[np.blackman] = partial(_window, (0.42, 0.5, 0.08))


@implements(np.packbits)
def packbits(a: Any, axis: Any = None, bitorder: str = "big") -> Any:
    bits = np.moveaxis(flat(a) if axis is None else as_array(a), axis or 0, -1) != 0
    count = (bits.shape[-1] + 7) // 8
    bits = np.pad(bits, [(0, 0)] * (bits.ndim - 1) + [(0, -bits.shape[-1] % 8)])
    weighted = bits.reshape(*bits.shape[:-1], count, 8) << _shifts(bitorder)
    return np.moveaxis(weighted.sum(-1, np.uint8), -1, axis or 0)


@implements(np.unpackbits)
def unpackbits(a: Any, axis: Any = None, *, bitorder: str = "big") -> Any:
    if traced(a).dtype != np.uint8:
        raise bad_type("np.unpackbits takes an array of uint8")
    x = np.moveaxis(flat(a) if axis is None else as_array(a), axis or 0, -1)
    bits = (x[..., None] >> _shifts(bitorder)) & 1
    return np.moveaxis(bits.reshape(*x.shape[:-1], x.shape[-1] * 8), -1, axis or 0)


def _shifts(bitorder: str) -> Any:
    return arange(8, dtype=np.uint8)[:: 1 if bitorder.startswith("l") else -1]


@implements(np.apply_along_axis)
def apply_along_axis(
    func1d: Callable[..., Any], axis: Any, arr: Any, *args: Any, **more: Any
) -> Any:
    x = as_array(arr)
    axis = axis_of(axis, x.ndim)
    rows = np.moveaxis(x, axis, -1)
    outer, rows = rows.shape[:-1], rows.reshape(math.prod(rows.shape[:-1]), rows.shape[-1])
    results = _each(rows.shape[0], lambda k: func1d(rows[k], *args, **more))
    results = results.reshape(outer + results.shape[1:])
    inner = range(len(outer), results.ndim)
    return np.moveaxis(results, inner, range(axis, axis + len(inner)))


def _each(count: Any, compute: Callable[[Any], Any], dtype: Any = None) -> Any:
    """An array of `compute(k)` for each k. As in NumPy, the first decides the type and shape."""
    current().require([size_of(count) - 1], _TOO_SHORT, size_of(count))
    first = as_array(compute(0))
    results = empty((count, *first.shape), dtype or first.dtype)
    results[0] = first
    control.repeat(count - 1, lambda k: operator.setitem(results, k + 1, compute(k + 1)))
    return results


@implements(np.vectorize)
def vectorize(pyfunc: Callable[..., Any], otypes: Any = None) -> Callable[..., Any]:
    def vectorized(*args: Any) -> Any:
        arrays = call(np.broadcast_arrays, *args)
        lines = [x.flat for x in arrays]
        results = _each(
            lines[0].size, lambda k: pyfunc(*(x[k].item() for x in lines)), otypes and otypes[0]
        )
        return results.reshape(arrays[0].shape)

    return vectorized


def _shifted(a: Any, axis: Any) -> tuple[Any, Any]:
    x = inexact(a)
    most = x.max(axis, keepdims=True)
    most = select(np.isfinite(most), most, 0)
    return x - most, most


@implements("scipy.special.softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    x = inexact(x)
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


@implements("scipy.special.log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Any:
    shifted, _ = _shifted(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@implements("scipy.special.logsumexp")
def logsumexp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    shifted, most = _shifted(a, axis)
    total = np.log(np.exp(shifted).sum(axis, keepdims=True)) + most
    peak = inexact(a).max(axis, keepdims=True)
    smooth = following(total, lambda: select(np.isinf(peak), peak, total))
    return smooth if keepdims else smooth.squeeze(axes_of(axis, total.ndim))[()]
