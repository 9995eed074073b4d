"""`reduce`, `accumulate`, `outer`, `at` and `reduceat` of a ufunc."""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre.array.faults import Fault
from vyre.ir.small_floats import name_of
from vyre.trace import control
from vyre.trace.conversions import (
    as_array,
    axis_of,
    check,
    convert,
    copy_of,
    result_of,
    result_type,
)
from vyre.trace.current import current
from vyre.trace.dispatch import implements
from vyre.trace.library import indexing, reductions
from vyre.trace.library.creation import full
from vyre.trace.library.shapes import expand_dims, flat
from vyre.trace.library.ufuncs import loop_types
from vyre.trace.refusals import unsupported
from vyre.trace.values import Array, call, traced, wrap

_COMBINERS: dict[Any, str] = {
    **{np.add: "add", np.multiply: "mul", np.minimum: "min", np.maximum: "max"},
    **{np.logical_and: "and", np.logical_or: "or", np.logical_xor: "xor"},
    **{np.bitwise_and: "and", np.bitwise_or: "or", np.bitwise_xor: "xor"},
}
_EMPTY = Fault("shape", "this ufunc cannot reduce an empty axis", "give it an initial value.")


def _operand(ufunc: np.ufunc, array: Any, dtype: Any) -> Any:
    x = as_array(array)
    if dtype is None:
        dtype = ufunc.resolve_dtypes((None, x.dtype, None), reduction=True)[0]
    return as_array(convert(x, dtype))


@implements(np.ufunc.reduce)
def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    x = _operand(ufunc, array, dtype)
    if ufunc in _COMBINERS:
        return reductions.fold(_COMBINERS[ufunc], x, axis, keepdims, initial, where)
    if where is not True:
        raise unsupported(f"{ufunc.__name__}.reduce with `where`")
    if ufunc in (np.fmin, np.fmax):
        return reductions.nan_extreme(
            ufunc.__name__[1:], x, axis, keepdims=keepdims, initial=initial
        )
    rows = flat(x) if axis is None else np.moveaxis(x, axis, 0)
    start = ufunc.identity if initial is None else initial
    if start is None:
        current().require([rows.lengths[0] - 1], _EMPTY)
        start, rows = rows[0], rows[1:]
    total = full(rows.shape[1:], start, x.dtype)
    control.repeat(rows.shape[0], lambda k: ufunc(total, rows[k], out=total))
    return result_of(
        expand_dims(total, range(x.ndim) if axis is None else axis) if keepdims else total
    )


@implements(np.ufunc.accumulate)
def accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None) -> Any:
    x = _operand(ufunc, array, dtype)
    if ufunc in _COMBINERS:
        return reductions.scan(_COMBINERS[ufunc], x, axis_of(axis, x.ndim))
    totals = copy_of(x)
    rows = np.moveaxis(totals, axis, 0)
    control.repeat(rows.shape[0] - 1, lambda k: ufunc(rows[k], rows[k + 1], out=rows[k + 1, ...]))
    return totals


@implements(np.ufunc.outer)
def outer(ufunc: np.ufunc, A: Any, B: Any, **options: Any) -> Any:
    return call(ufunc, as_array(A)[(..., *[None] * traced(B).ndim)], as_array(B), **options)


@implements(np.ufunc.at)
def at(ufunc: np.ufunc, a: Array, indices: Any, b: Any = None) -> None:
    selection, operands = indexing.select(a, indices), [] if b is None else [b]
    if not selection.indices or selection.is_unique:
        return selection.write(call(ufunc, selection.read(), *operands))
    is_native = operands and loop_types(ufunc, [a, traced(b)])[-1] == result_type(a, b) == a.dtype
    is_native = is_native and not name_of(a.dtype)  # A small float is rounded at each update.
    if is_native and (ufunc in _COMBINERS or ufunc is np.subtract) and a.kind not in "bc":
        new = convert(b, a.dtype)
        return selection.write(-new if ufunc is np.subtract else new, _COMBINERS.get(ufunc, "add"))
    places = [flat(wrap(index)) for index in selection.indices]
    shape = wrap(selection.indices[0]).shape
    operands = [flat(np.broadcast_to(traced(x), shape)) if traced(x).ndim else x for x in operands]

    def update(k: Any) -> None:
        place = tuple(index[k] for index in places)
        others = (x[k] if traced(x).ndim else x for x in operands)
        selection.base[place] = call(ufunc, selection.base[place], *others)

    control.repeat(places[0].size, update)


@implements(np.ufunc.reduceat)
def reduceat(ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None) -> Any:
    rows, starts = (
        np.moveaxis(_operand(ufunc, array, dtype), axis, 0),
        as_array(convert(indices, np.intp)),
    )
    check(starts >= 0, Fault("value", "an index is negative", "count from the start."))
    totals, ends = rows[starts], np.append(starts[1:], rows.shape[0])

    def segment(k: Any) -> None:
        totals[k] = reduce(
            ufunc, rows[starts[k] : np.maximum(ends[k], starts[k] + 1)], 0, rows.dtype
        )

    control.repeat(starts.size, segment)
    return np.moveaxis(totals, 0, axis)
