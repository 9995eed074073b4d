"""The functions that make arrays, or convert them."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from vyre.array import primitives as p
from vyre.array.faults import Fault
from vyre.array.sizes import ONE, axis, size
from vyre.array.views import IndexMap
from vyre.ir.small_floats import dtype_of, kind_of
from vyre.trace.conversions import (
    as_array,
    check,
    convert,
    copied,
    copy_of,
    filled,
    result_type,
    shape_of,
    size_of,
    truncated,
    widened,
)
from vyre.trace.current import current
from vyre.trace.dispatch import FUNCTIONS, implements
from vyre.trace.library.indexing import ramp
from vyre.trace.library.shapes import broadcast_arrays, flat
from vyre.trace.library.ufuncs import select
from vyre.trace.ranges import Range, step_count
from vyre.trace.refusals import bad_type, bad_value, unsupported
from vyre.trace.values import (
    Array,
    Flat,
    Scalar,
    Traced,
    checked_dtype,
    element_of,
    integer,
    is_number,
    literal,
    new_array,
    traced,
    wrap,
)

_RAGGED = Fault("shape", "rows have lengths {} and {}", "give every row the same shape.")


def _in_order(x: Array, order: Any) -> Array:
    """Layout changes no value. It decides only whether a later reshape is a view."""
    for storage, _ in x.windows if order in ("C", "F") else ():
        storage.is_row_major = order == "C" or x.ndim < 2
    return x


def _leaves(item: Any) -> Iterator[Any]:
    if isinstance(item, list | tuple | range | Range):
        for inner in item:
            yield from _leaves(inner)
    elif is_number(item) or isinstance(item, Traced | np.ndarray):
        yield item
    else:
        raise unsupported(f"an array of {type(item).__name__}", "pass it in as a NumPy array.")


@implements(np.array)
def array(
    object: Any, dtype: Any = None, copy: Any = True, order: Any = "K", ndmin: int = 0
) -> Any:
    if isinstance(object, Range | range):
        x = arange(object.start, object.stop, object.step, dtype)
    elif isinstance(object, Traced | np.ndarray):
        given = traced(object)
        x = as_array(given if dtype is None else convert(given, dtype))
        if x is not given or copy or isinstance(x, Flat):
            x = _in_order(copy_of(x), order)
        elif order == "C" and not x.is_dense:
            x = np.ravel(x).reshape(x.shape)  # This knows when NumPy copies.
        elif order == "F":
            x = array(x.T, None, None, "C").T
    else:
        x = _in_order(_assembled(object, dtype), order)
    return x if x.ndim >= ndmin else x[(None,) * (ndmin - x.ndim) + (...,)]


def _assembled(nest: Any, dtype: Any) -> Any:
    leaves = list(_leaves(nest))
    if not any(isinstance(x, Traced | np.ndarray) for x in leaves):
        try:
            data = np.array(nest, dtype)
        except ValueError as error:
            raise bad_value(str(error)) from None
        return literal(data)
    if dtype is None:
        plain = (
            Scalar(x.parts, like=x) if isinstance(x, Scalar) and x.options else x for x in leaves
        )
        dtype = np.result_type(*(traced(x).dtype for x in plain))
    rows = [as_array(convert(x, dtype)) if is_number(x) else array(x, dtype, None) for x in nest]
    result = empty((len(rows), *rows[0].shape), dtype)
    for k, row in enumerate(rows):
        put_row(result, k, row)
    return result


def put_row(rows: Any, index: Any, row: Any) -> None:
    """Unlike an assignment, this does not broadcast."""
    if rows.ndim != row.ndim + 1:
        raise bad_value("the rows of an array must have the same number of axes")
    for have, want in zip(rows.lengths[1:], row.lengths, strict=True):
        current().require_equal(have, want, _RAGGED)
    rows[index] = row


@implements(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None, copy: Any = None) -> Any:
    return array(a, dtype, copy, order or "K")


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return array(a, dtype, None, "C", ndmin=1)


@implements(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return array(a, dtype, None, "F", ndmin=1)


@implements(np.copy)
def copy(a: Any, order: Any = "K") -> Any:
    return array(a, order=order)


@implements(method="copy")
def _copy_method(x: Any, order: Any = "C") -> Any:
    return array(x, order=order) if isinstance(x, Array) else x


@implements(np.astype, method="astype")
def astype(
    x: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", *, copy: Any = True
) -> Any:
    if not np.can_cast(traced(x).dtype, dtype, casting):
        raise bad_type(f"{traced(x).dtype} cannot be converted to {np.dtype(dtype)} by that rule")
    return array(x, dtype, copy or None, order) if isinstance(x, Array) else convert(x, dtype)


def _scalar_type(kind: Any, x: Any = 0) -> Any:
    if isinstance(x, Array | list | tuple):
        return result if (result := asarray(x, kind)).ndim else result[()]
    return convert(x, kind) if isinstance(x, Scalar) else kind(x)


for _code in "?bhilqBHILQefdFD":
    FUNCTIONS[np.dtype(_code).type] = partial(_scalar_type, np.dtype(_code).type)
FUNCTIONS["ml_dtypes.bfloat16"] = lambda x=0: _scalar_type(dtype_of("bf16").type, x)


@implements(np.empty, np.ndarray)
def empty(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    dtype, lengths = checked_dtype(dtype), shape_of(shape)
    parts = [current().empty(element_of(dtype), lengths) for _ in range(1 + (dtype.kind == "c"))]
    return _in_order(new_array(parts, dtype), order)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    value = convert(fill_value, traced(fill_value).dtype if dtype is None else dtype)
    parts = filled(value, shape_of(shape))
    return _in_order(copied(parts, value) if value.ndim else new_array(parts, value), order)


@implements(np.zeros)
def zeros(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return full(shape, False, np.dtype(dtype), order)


@implements(np.ones)
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return full(shape, True, np.dtype(dtype), order)


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Any:
    return _like(partial(full, fill_value=fill_value), a, dtype, order, shape=shape)


def _like(make: Any, a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    x = traced(a)
    return make(
        x.shape if shape is None else shape, dtype=x.dtype if dtype is None else dtype, order=order
    )


for _function, _make in ((np.empty_like, empty), (np.zeros_like, zeros), (np.ones_like, ones)):
    FUNCTIONS[_function] = partial(_like, _make)


@implements(np.arange)
def arange(start: Any = 0, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    bounds, facts = (start, stop, 1 if step is None else step), current().facts
    own = np.result_type(int, *(traced(x).dtype for x in bounds))
    if kind_of(own) != "f":
        first, end, stride = map(size_of, bounds)
        count = facts.maximum(step_count(first, end, stride), 0)
        steps = wrap(current().emit(p.IOTA, attr=IndexMap.of([count], [first + stride * axis(0)])))
        return steps if dtype is None else convert(steps, dtype)
    start, stop, step = (traced(x) for x in bounds)
    count = facts.maximum(truncated(np.ceil(convert(stop - start, float) / step)), 0)
    first, second = (convert(convert(x, own), dtype or own) for x in (start, start + step))
    stride = widened(second) - (origin := widened(first))
    return convert(origin + convert(ramp((count,), 0), origin.dtype) * stride, first.dtype)


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    own, (count,) = result_type(start, stop, 0.0), shape_of(num)
    start, stop, gaps = convert(start, own), convert(stop, own), integer(count - bool(endpoint))
    index = ramp((count, *[ONE] * max(start.ndim, stop.ndim)), 0)
    places, delta = convert(index, own), stop - start
    step = delta / convert(gaps, own)
    y = (
        select(
            traced(gaps) > 0,
            select(step == 0, places / gaps * delta, places * step),
            places * delta,
        )
        + start
    )
    y = select((index == gaps) & (index > 0), stop, y) if endpoint else y
    if dtype is not None:
        y = convert(np.floor(y) if np.dtype(dtype).kind in "iu" else y, dtype)
    y = np.moveaxis(y, 0, axis)
    return (y, select(traced(gaps) > 0, step, np.nan)) if retstep else y


@implements(np.logspace)
def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    y = np.power(traced(base), linspace(start, stop, num, endpoint, axis=axis))
    return y if dtype is None else convert(y, dtype)


@implements(np.geomspace)
def geomspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    own = np.result_type(traced(start).dtype, traced(stop).dtype, float)
    start, stop = convert(start, own), convert(stop, own)
    check((start != 0) & (stop != 0), Fault("value", "a bound is zero", "use np.linspace."))
    sign = np.sign(start)
    y = sign * logspace(np.log10(start / sign), np.log10(stop / sign), num, endpoint)
    y[-1:] = stop if endpoint else y[-1:]
    y[:1] = start
    return y


@implements(np.fromiter)
def fromiter(iter: Any, dtype: Any, count: Any = -1) -> Any:
    if isinstance(iter, Array | Range):
        return array(iter, dtype) if count < 0 else array(iter, dtype)[arange(count)]
    items = list(iter if count < 0 else itertools.islice(iter, count))
    if count > len(items):
        raise bad_value("the iterator has too few items")
    return array(items, dtype)


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: Any = False) -> Any:
    column = convert(x, np.promote_types(traced(x).dtype, int))[:, None]
    powers = np.cumprod(select(arange(column.size if N is None else N) > 0, column, 1), 1)
    return powers if increasing else powers[:, ::-1].copy()


def _above_diagonal(rows: Any, columns: Any) -> Any:
    shape = shape_of((rows, rows if columns is None else columns))
    return wrap(current().emit(p.IOTA, attr=IndexMap.of(shape, [size(axis(1)) - axis(0)])))


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: Any = "C") -> Any:
    return _in_order(convert(_above_diagonal(N, M) == k, dtype), order)


@implements(np.identity)
def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=np.dtype(dtype))


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return convert(_above_diagonal(N, M) <= k, dtype)


@implements(np.tril)
def tril(m: Any, k: Any = 0) -> Any:
    x = traced(m)
    return select(_above_diagonal(*(x.shape * 2)[-2:]) <= k, x, False)


@implements(np.triu)
def triu(m: Any, k: Any = 0) -> Any:
    x = traced(m)
    return select(_above_diagonal(*(x.shape * 2)[-2:]) >= k, x, False)


FUNCTIONS[np.tril_indices] = lambda n, k=0, m=None: np.nonzero(tri(n, m, k, bool))
FUNCTIONS[np.triu_indices] = lambda n, k=0, m=None: np.nonzero(~tri(n, m, k - 1, bool))
FUNCTIONS[np.diag_indices_from] = lambda arr: (arange(arr.shape[0]),) * arr.ndim
FUNCTIONS[np.tril_indices_from] = lambda arr, k=0: np.nonzero(tri(arr.shape[0], arr.shape[1], k))
FUNCTIONS[np.triu_indices_from] = lambda arr, k=0: np.nonzero(_above_diagonal(*arr.shape) >= k)
FUNCTIONS[np.diag_indices] = lambda n, ndim=2: (arange(n),) * ndim


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Any:
    x = as_array(v)
    if x.ndim not in (1, 2):
        raise bad_value("np.diag takes a vector or a matrix")
    if x.ndim == 2:
        return np.diagonal(x, k)
    square = zeros((x.size + abs(k),) * 2, x.dtype)
    Array(square.diagonal(k).windows)[...] = x
    return square


FUNCTIONS[np.diagflat] = lambda v, k=0: diag(flat(v), k)


def _lines(vectors: Sequence[Any]) -> list[Any]:
    """Each vector along an axis of its own."""
    rank = len(vectors)
    return [x[(None,) * k + (..., *[None] * (rank - 1 - k))] for k, x in enumerate(vectors)]


@implements(np.ix_)
def ix_(*args: Any) -> tuple[Any, ...]:
    vectors = (as_array(x) for x in args)
    return tuple(_lines([np.flatnonzero(x) if x.kind == "b" else x for x in vectors]))


@implements(np.meshgrid)
def meshgrid(
    *xi: Any, copy: Any = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Any, ...]:
    lines = _lines(list(map(flat, xi)))
    if indexing == "xy" and len(xi) > 1:
        lines = [np.swapaxes(x, 0, 1) for x in lines]
    grids = lines if sparse else broadcast_arrays(*lines)
    return tuple(copy_of(x) if copy else x for x in grids)


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    grids = meshgrid(*(arange(n, dtype=dtype) for n in dimensions), sparse=sparse, indexing="ij")
    return grids if sparse else array(grids)


def spanned(key: slice) -> Any:
    """The numbers that a slice stands for in `np.mgrid` and `np.r_`."""
    start = 0 if key.start is None else key.start
    if key.step is not None and traced(key.step).kind == "c":
        return linspace(start, key.stop, int(abs(key.step)))
    return arange(start, key.stop, key.step)


@implements(type(np.mgrid).__getitem__)
def grid(self: Any, key: Any) -> Any:
    if isinstance(key, slice):
        return spanned(key)
    lines = [spanned(part) for part in key]
    lines = [convert(x, result_type(*lines)) for x in lines]
    grids = meshgrid(*lines, sparse=self.sparse, indexing="ij")
    return grids if self.sparse else array(grids)


@implements(np.fromfunction)
def fromfunction(function: Callable[..., Any], shape: Any, dtype: Any = float, **more: Any) -> Any:
    return function(*meshgrid(*(arange(n, dtype=dtype) for n in shape), indexing="ij"), **more)


@implements(np.errstate)
def errstate(**actions: Any) -> Any:
    if not set(actions.values()) <= {"ignore", "warn", None}:
        raise unsupported("an action for floating-point errors", "test with np.isfinite instead.")
    return contextlib.nullcontext()


FUNCTIONS[np.result_type] = result_type
FUNCTIONS[np.can_cast] = lambda a, to, casting="safe": np.can_cast(result_type(a), to, casting)
FUNCTIONS[np.isscalar] = lambda x: isinstance(x, Scalar) or np.isscalar(x)
FUNCTIONS[np.iscomplexobj] = lambda x: traced(x).kind == "c"
FUNCTIONS[np.isrealobj] = lambda x: traced(x).kind != "c"
FUNCTIONS[type(np.s_).__getitem__] = type(np.s_).__getitem__
