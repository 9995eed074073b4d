"""Sums, extremes, means and the like along axes, and their running forms."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from vyre.array import primitives as p
from vyre.array.faults import Fault
from vyre.array.functions import FUNCTIONS as IR_FUNCTIONS
from vyre.array.functions import neutral
from vyre.array.nodes import Const, Value
from vyre.array.sizes import product
from vyre.ir.limits import MAX_ELEMENTS
from vyre.ir.small_floats import name_of
from vyre.trace import control
from vyre.trace.conversions import (
    as_array,
    axes_of,
    axis_of,
    check,
    convert,
    copy_of,
    result_of,
    size_of,
    widened,
)
from vyre.trace.current import current
from vyre.trace.dispatch import FUNCTIONS, implements
from vyre.trace.library.creation import full
from vyre.trace.library.indexing import ramp, unselected
from vyre.trace.library.shapes import expand_dims, flat
from vyre.trace.library.ufuncs import select
from vyre.trace.refusals import bad_value, unsupported
from vyre.trace.values import Traced, call, constant, element_of, integer, is_number, traced, wrap

_EMPTY = Fault("shape", "an empty array has no least or greatest element", "test the size first.")
_ALL_NAN = Fault("value", "every element along the axis is NaN", "test for that first.")


def _combiner(name: str, x: Traced) -> str:
    return {"add": "or", "mul": "and"}.get(name, name) if x.kind == "b" else name


def _mask_of(value: Value) -> Value | None:
    """The mask that the first array in an element-wise computation was selected by."""
    while value not in current().selections:
        op = value.made_by(p.MAP, p.CAST)
        if not op or not value.shape:
            return None
        value = next(arg for arg in op.args if arg.shape)
    return current().selections[value][0]


def _reduced(name: str, value: Value, axes: list[int]) -> Value:
    recording, mask = current(), _mask_of(value)
    if mask and (whole := unselected(value, mask)):
        start = Const(value.element, neutral(IR_FUNCTIONS[name], value.element))
        value, axes = recording.map("select", mask, whole, start), list(range(mask.rank))
    return recording.reduce(name, value, axes) if axes else recording.map("copy", value)


def fold(
    name: str,
    a: Any,
    axis: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """Combine the elements along some axes with a function of the IR, in their own type."""
    x = as_array(a)
    if name_of(x.dtype):  # The total is an f32, and is rounded once.
        first = None if initial is None else convert(initial, x.dtype)
        return convert(fold(name, widened(x), axis, keepdims, first, where), x.dtype)
    name, axes = (
        _combiner(name, x),
        sorted(axes_of(None if not x.ndim and axis in (0, -1) else axis, x.ndim)),
    )
    if name in ("min", "max") and initial is None:
        if where is not True:
            raise bad_value("a least or greatest element with `where` needs `initial`")
        current().require([x.lengths[k] - 1 for k in axes], _EMPTY)
    if where is not True:
        start = neutral(IR_FUNCTIONS[name], element_of(x.dtype))
        x = select(np.broadcast_to(traced(where), x.shape), x, constant(start, x.dtype))
    if x.kind == "c" and name != "add":
        result = _in_turn({"mul": np.multiply, "min": np.minimum, "max": np.maximum}[name], x, axes)
    else:
        result = wrap(*(_reduced(name, part, axes) for part in x.parts))
    if initial is not None:
        ufunc = {"mul": np.multiply, "min": np.minimum, "max": np.maximum, "add": np.add}.get(name)
        result = (ufunc or getattr(np, f"bitwise_{name}"))(convert(initial, x.dtype), result)
    return result_of(expand_dims(result, axes)) if keepdims else result


def _in_turn(ufunc: Any, x: Any, axes: list[int]) -> Any:
    """For what the IR cannot reduce with."""
    rows = np.moveaxis(x, axes, range(len(axes)))
    rows = rows.reshape(integer(product(rows.lengths[: len(axes)])), *rows.shape[len(axes) :])
    total = full(rows.shape[1:], 1, x.dtype) if ufunc is np.multiply else copy_of(rows[0, ...])
    control.repeat(rows.shape[0], lambda k: ufunc(total, rows[k], out=total))
    return total[()]


def _widened(a: Any, dtype: Any) -> Any:
    """Sums and products of small integers have 64 bits."""
    x = traced(a)
    wide = {"b": np.int64, "i": np.int64, "u": np.uint64}.get(x.kind, x.dtype)
    return convert(x, wide if dtype is None else dtype)


def _is_of_sizes(a: Any, *options: Any) -> bool:
    return (
        isinstance(a, tuple | list)
        and all(o is None for o in options)
        and bool(a)
        and all(is_number(x) and traced(x).python_type is int for x in a)
    )


@implements(np.sum, method="sum")
def sum_(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return fold("add", _widened(a, dtype), axis, keepdims, initial, where)


@implements(np.prod, method="prod")
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if _is_of_sizes(a, axis, dtype, initial) and where is True and not keepdims:
        return wrap(current().scalar(product(map(size_of, a))))  # So that it stays a size.
    return fold("mul", _widened(a, dtype), axis, keepdims, initial, where)


@implements(np.min, np.amin, method="min")
def min_(
    a: Any, axis: Any = None, *, keepdims: Any = False, initial: Any = None, where: Any = True
) -> Any:
    return fold("min", a, axis, keepdims, initial, where)


@implements(np.max, np.amax, method="max")
def max_(
    a: Any, axis: Any = None, *, keepdims: Any = False, initial: Any = None, where: Any = True
) -> Any:
    return fold("max", a, axis, keepdims, initial, where)


@implements(np.any, method="any")
def any_(a: Any, axis: Any = None, *, keepdims: Any = False, where: Any = True) -> Any:
    return fold("or", convert(a, bool), axis, keepdims, None, where)


@implements(np.all, method="all")
def all_(a: Any, axis: Any = None, *, keepdims: Any = False, where: Any = True) -> Any:
    return fold("and", convert(a, bool), axis, keepdims, None, where)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return max_(a, axis, keepdims=keepdims) - min_(a, axis, keepdims=keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return sum_(convert(a, bool), axis, keepdims=keepdims)


def inexact(a: Any, dtype: Any = None) -> Any:
    x = traced(a)
    return convert(x, (x.dtype if x.kind in "fc" else float) if dtype is None else dtype)


def floating(a: Any) -> Any:
    """For what NumPy writes in Python, which makes a double of bf16 as it does of an integer."""
    return inexact(a, None if traced(a).dtype.kind in "fc" else float)


def _count(x: Any, axis: Any, keepdims: Any, where: Any) -> Any:
    if where is True:
        return integer(product(x.lengths[k] for k in axes_of(axis, x.ndim)))
    return sum_(np.broadcast_to(traced(where), x.shape), axis, keepdims=keepdims)


def _per(total: Any, count: Any) -> Any:
    real = total.real.dtype if total.kind in "fc" else float
    if total.kind == "c":
        return wrap(*((part / convert(count, real)).value for part in (total.real, total.imag)))
    return convert(total / convert(count, real), total.dtype)


@implements(np.mean, method="mean")
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True
) -> Any:
    x = inexact(a, dtype)
    total = fold("add", widened(x), axis, keepdims, None, where)
    return convert(_per(total, _count(x, axis, keepdims, where)), x.dtype)


@implements(np.var)
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
    where: Any = True,
    correction: Any = None,
) -> Any:
    x = inexact(a, dtype)
    is_whole = len(axes_of(axis, x.ndim)) == x.ndim
    offset = x - mean(x, axis, keepdims=not is_whole, where=where)
    squares = offset.real**2 + offset.imag**2 if x.kind == "c" else offset**2
    freedom = traced(_count(x, axis, keepdims, where)) - (
        ddof if correction is None else correction
    )
    total = fold("add", widened(squares), axis, keepdims, None, where)
    return convert(_per(total, np.maximum(traced(freedom), 0)), squares.dtype)


@implements(np.std)
def std(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    return np.sqrt(call(np.var, a, axis, dtype, **options))


def _spread(function: Any, a: Any, *args: Any, **options: Any) -> Any:
    current().assumes_ddof |= not options.keys() & {"ddof", "correction"}
    return call(function, a, *args, **options)


implements(method="var")(partial(_spread, np.var))
implements(method="std")(partial(_spread, np.std))


def _arg(name: str, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    """The first place that has the extreme value, which is NaN if any element is."""
    x = flat(a) if axis is None or not traced(a).ndim else as_array(a)
    k = axis_of(axis or 0, x.ndim)
    is_extreme = (x == fold(name, x, k, keepdims=x.ndim > 1)) | (x != x)
    places = convert(ramp(x.lengths, k), np.int32)  # Twice as many fit in a vector.
    found = convert(fold("min", select(is_extreme, places, MAX_ELEMENTS), k), np.intp)
    if keepdims:
        return wrap(*expand_dims(found, axes_of(axis, traced(a).ndim)).parts)
    return found


argmin = implements(np.argmin, method="argmin")(partial(_arg, "min"))
argmax = implements(np.argmax, method="argmax")(partial(_arg, "max"))


def scan(name: str, a: Any, axis: Any) -> Any:
    x = flat(a) if axis is None or not traced(a).ndim else as_array(a)
    axis = axis_of(axis or 0, x.ndim)
    if x.kind == "c" and name != "add":
        if name != "mul":
            raise unsupported("a running extreme of complex numbers")
        totals = copy_of(x)
        rows = np.moveaxis(totals, axis, 0)
        control.repeat(
            rows.shape[0] - 1, lambda k: np.multiply(rows[k], rows[k + 1], out=rows[k + 1, ...])
        )
        return totals
    how = p.Fold(IR_FUNCTIONS[_combiner(name, x)], (axis,))
    return convert(wrap(*(current().emit(p.SCAN, part, attr=how) for part in x.parts)), x.dtype)


def _running(
    name: str, a: Any, axis: Any = None, dtype: Any = None, *, include_initial: bool = False
) -> Any:
    totals = scan(name, _widened(a, dtype), axis)
    if not include_initial:
        return totals
    widths = [(int(k == axis_of(axis or 0, totals.ndim)), 0) for k in range(totals.ndim)]
    return np.pad(totals, widths, constant_values=int(name == "mul"))


cumsum = implements(np.cumsum, getattr(np, "cumulative_sum", np.cumsum), method="cumsum")(
    partial(_running, "add")
)
cumprod = implements(np.cumprod, getattr(np, "cumulative_prod", np.cumprod), method="cumprod")(
    partial(_running, "mul")
)


def _replacing_nan(
    function: Callable[..., Any], number: float, a: Any, *args: Any, **options: Any
) -> Any:
    x = traced(a)
    return function(select(x != x, number, x) if x.kind in "fc" else x, *args, **options)


def _skipping_nan(function: Callable[..., Any], a: Any, *args: Any, **options: Any) -> Any:
    x = traced(a)
    return function(x, *args, **options | {"where": (x == x) & options.get("where", True)})


def _nan_var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
    where: Any = True,
) -> Any:
    x = traced(a)
    spread = _skipping_nan(var, x, axis, dtype, ddof=ddof, keepdims=keepdims, where=where)
    return select(sum_((x == x) & where, axis, keepdims=keepdims) > ddof, spread, math.nan)


def nan_extreme(
    name: str,
    a: Any,
    axis: Any = None,
    *,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    x, worst = traced(a), math.inf if name == "min" else -math.inf
    best = _replacing_nan(partial(fold, name), worst, x, axis, keepdims, initial, where)
    if x.kind not in "fc" or initial is not None:
        return best
    return select(any_(x == x, axis, keepdims=keepdims), best, math.nan)


def _nan_arg(name: str, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    x, worst = traced(a), math.inf if name == "min" else -math.inf
    found = _replacing_nan(partial(_arg, name), worst, x, axis, keepdims=keepdims)
    check(any_(x == x, axis), _ALL_NAN)
    return found


FUNCTIONS.update(
    {
        np.nansum: partial(_replacing_nan, sum_, 0),
        np.nanprod: partial(_replacing_nan, prod, 1),
        np.nancumsum: partial(_replacing_nan, cumsum, 0),
        np.nancumprod: partial(_replacing_nan, cumprod, 1),
        np.nanmean: partial(_skipping_nan, mean),
        np.nanvar: _nan_var,
        np.nanstd: lambda *args, **options: np.sqrt(call(np.nanvar, *args, **options)),
        np.nanmin: partial(nan_extreme, "min"),
        np.nanmax: partial(nan_extreme, "max"),
        np.nanargmin: partial(_nan_arg, "min"),
        np.nanargmax: partial(_nan_arg, "max"),
    }
)
