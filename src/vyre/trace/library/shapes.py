"""The functions that give a view: reshapes, transposes, broadcasts and diagonals."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from vyre.array import sizes, views
from vyre.array.faults import Fault
from vyre.array.sizes import ONE, ZERO, Shape, Size, product
from vyre.array.views import IndexMap
from vyre.trace import conversions
from vyre.trace.conversions import (
    as_array,
    axes_of,
    axis_of,
    copy_of,
    listed,
    shape_of,
    size_of,
    stretch,
)
from vyre.trace.current import current
from vyre.trace.dispatch import FUNCTIONS, implements
from vyre.trace.memory import is_affine
from vyre.trace.refusals import bad_value, unsupported
from vyre.trace.values import Array, Flat, Traced, checked_dtype, integer, traced

_RESHAPE = Fault("shape", "an array of {} elements cannot take a shape of {}", "correct the shape.")
_UNKNOWN = Fault("shape", "-1 stands for no one length beside a length of 0", "give each length.")
_SQUEEZE = Fault("shape", "an axis to remove has length {}, not {}", "index that axis instead.")
_STRIDE = Fault("shape", "these strides leave the array's elements", "use sliding_window_view.")
_WINDOW = Fault("shape", "a window of {} is longer than its axis, of {}", "use a shorter window.")


def _gathered(args: Sequence[Any]) -> Any:
    """A method takes `(2, 3)` or `2, 3`."""
    return args[0] if len(args) == 1 else args or None


def _check_order(order: Any, allowed: str = "C") -> None:
    if order is not None and order not in allowed:
        raise unsupported(f"order={order!r}", "transpose the array instead.")


@implements(np.reshape)
def reshape(a: Any, shape: Any, order: str = "C", *, copy: Any = None) -> Any:
    if copy is not None:
        result = as_array(reshape(a, shape, order))
        if not copy and result.windows[0].storage is not as_array(a).windows[0].storage:
            raise bad_value("this reshape may need a copy", "leave out copy=False.")
        return copy_of(result) if copy else result
    if order == "F":
        return reshape(transpose(a), listed(shape)[::-1]).T
    _check_order(order)
    x, recording, facts = as_array(a), current(), current().facts
    lengths, total = [size_of(n) for n in listed(shape)], product(x.lengths)
    free = [k for k, n in enumerate(lengths) if not facts.assumes(n) and facts.assumes(-n - 1)]
    others = shape_of([integer(n) for k, n in enumerate(lengths) if k not in free[:1]])
    if free:
        recording.require([product(others) - 1], _UNKNOWN)
        _match_runs(x.lengths, others[: free[0]])
        _match_runs(x.lengths[::-1], others[free[0] :][::-1])
        lengths[free[0]] = facts.normal(total) // facts.normal(product(others))
    if facts.normal(total - product(lengths)) != 0:
        _match_runs(x.lengths, lengths)
        recording.require_equal(total, product(lengths), _RESHAPE)
    result = _reshaped(x, tuple(map(facts.normal, lengths)), is_dense=False)
    return result if lengths or isinstance(a, Array) else result[()]


def _match_runs(old: Sequence[Size], new: Sequence[Size]) -> None:
    """Assume that axes are split and merged as they are in the example, which saves divisions."""
    facts, start = current().facts, 0
    if facts.normal(product(old)).divided(facts.normal(product(new)))[1] == 0:
        return
    for j in range(1, len(new) + 1):
        wanted = facts.normal(product(new[:j]))
        for i in range(start + 1, len(old) + 1):
            if facts.in_example(facts.normal(product(old[:i]) - wanted)) == 0:
                facts.assumes_equal(product(old[:i]), wanted)
                start = i
                break


def _reshaped(x: Array, shape: Shape, is_dense: bool) -> Any:
    """A view where NumPy makes one. If `is_dense`, that is only for an array in C order."""
    map = views.reshape(x.lengths, shape)
    view = x.viewed(map)
    is_split = all(is_affine(index, len(shape)) for index in map.indices)
    if x.is_dense or (not is_dense and (is_split or view.windows[0].strides())):
        return view
    copy = copy_of(view)
    for window, (storage, _) in zip(x.windows, copy.windows, strict=True):
        storage.link(window.storage, partial(_is_copied, x, shape, is_dense))
    return copy


def _is_copied(x: Array, shape: Shape, is_dense: bool) -> bool:
    """Whether NumPy is sure to copy: it must merge two axes that do not continue each other."""
    facts, strides, lengths = current().facts, x.windows[0].strides(), x.lengths
    if strides is None:
        return False
    moving = [k for k, n in enumerate(lengths) if not facts.assumes_equal(n, 1)]
    if any(facts.assumes_equal(n, 0) for n in lengths):
        return True  # Nothing can be shared.
    if not moving or not facts.assumes(*(lengths[k] - 2 for k in moving)):
        return False
    if is_dense and x.has_gaps:
        return True
    for k, after in zip(moving, [*moving[1:], None], strict=True):
        expected = ONE if after is None else strides[after] * lengths[after]
        if (after is not None or is_dense) and facts.assumes_different(strides[k], expected):
            edges = (product(shape[j:]) for j in range(1, len(shape)))
            if all(facts.assumes_different(product(lengths[k + 1 :]), edge) for edge in edges):
                return True
    return False


@implements(method="reshape")
def _reshape_method(x: Any, *shape: Any, order: str = "C", copy: Any = None) -> Any:
    return reshape(x, _gathered(shape), order, copy=copy)


@implements(np.ravel, method="ravel")
def ravel(a: Any, order: str = "C") -> Any:
    _check_order(order, "CF")
    x = as_array(a if order == "C" else transpose(a))
    return _reshaped(x, (product(x.lengths),), is_dense=True)


@implements(method="flatten")
def flatten(x: Any, order: str = "C") -> Any:
    _check_order(order, "CF")
    return copy_of(flat(x if order == "C" else transpose(x)))


def flat(a: Any) -> Any:
    """All the elements in C order. Unlike `ravel`, this is always a view."""
    x = as_array(a)
    return x.viewed(views.reshape(x.lengths, (product(x.lengths),)))


@implements(np.transpose, attribute="T")
def transpose(a: Any, axes: Any = None) -> Any:
    x = as_array(a) if traced(a).is_weak else traced(a)
    order = list(range(x.ndim))[::-1] if axes is None else axes_of(axes, x.ndim)
    if len(order) != x.ndim:
        raise bad_value(f"a transpose of {x.ndim} axes cannot have {len(order)}")
    return x.viewed(views.transpose(x.lengths, order)) if isinstance(x, Array) else x


@implements(method="transpose")
def _transpose_method(x: Any, *axes: Any) -> Any:
    return transpose(x, _gathered(axes))


@implements(np.swapaxes, method="swapaxes")
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    order = list(range(traced(a).ndim))
    i, j = axis_of(axis1, len(order)), axis_of(axis2, len(order))
    order[i], order[j] = j, i
    return transpose(a, order)


@implements(np.matrix_transpose, np.linalg.matrix_transpose, attribute="mT")
def matrix_transpose(x: Any) -> Any:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    rank = traced(a).ndim
    moved = dict(zip(axes_of(destination, rank), axes_of(source, rank), strict=True))
    rest = (k for k in range(rank) if k not in moved.values())
    return transpose(a, [moved[k] if k in moved else next(rest) for k in range(rank)])


@implements(np.rollaxis)
def rollaxis(a: Any, axis: Any, start: Any = 0) -> Any:
    rank = traced(a).ndim
    axis, start = axis_of(axis, rank), operator.index(start) + rank * bool(start < 0)
    return moveaxis(a, axis, start - (axis < start))


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    x = as_array(a)
    rank = x.ndim + len(listed(axis))
    added = axes_of(axis, rank)
    return x[(*(None if k in added else slice(None) for k in range(rank)), ...)]


@implements(np.squeeze, method="squeeze")
def squeeze(a: Any, axis: Any = None) -> Any:
    x = as_array(a)
    if axis is None:
        removed = [k for k, length in enumerate(x.shape) if length == 1]
    else:
        for k in (removed := axes_of(axis, x.ndim)):
            current().require_equal(x.lengths[k], ONE, _SQUEEZE)
    return x[(*(0 if k in removed else slice(None) for k in range(x.ndim)), ...)]


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    x = as_array(m)
    flipped = axes_of(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if k in flipped else 1) for k in range(x.ndim))]


FUNCTIONS[np.flipud], FUNCTIONS[np.fliplr] = partial(flip, axis=0), partial(flip, axis=1)


@implements(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    x = as_array(m)[...]
    for _ in range(operator.index(k) % 4):
        x = swapaxes(flip(x, axes[1]), *axes)
    return x


def _at_least(rank: int) -> Callable[..., Any]:
    def widened(a: Any) -> Any:
        x = as_array(a)
        x = x if x.ndim >= min(rank, 2) else x[(None,) * (min(rank, 2) - x.ndim) + (...,)]
        return x if x.ndim >= rank else x[..., None]

    return lambda *arrays: widened(*arrays) if len(arrays) == 1 else tuple(map(widened, arrays))


FUNCTIONS.update({getattr(np, f"atleast_{rank}d"): _at_least(rank) for rank in (1, 2, 3)})


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Any:
    x, lengths = as_array(array), shape_of(shape)
    if x.ndim > len(lengths):
        raise bad_value(f"an array with {x.ndim} axes cannot be broadcast to {len(lengths)}")
    return x.viewed(stretch(x.lengths, lengths), is_writeable=False)


@implements(np.broadcast_shapes)
def broadcast_shapes(*args: Any) -> tuple[Any, ...]:
    shapes = list(map(shape_of, args))
    common = conversions.broadcast_shapes(shapes)
    for shape in shapes:
        stretch(shape, common)
    return tuple(map(integer, common))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Any, ...]:
    arrays = list(map(as_array, args))
    shape = conversions.broadcast_shapes(x.lengths for x in arrays)
    return tuple(x.viewed(stretch(x.lengths, shape), x.lengths == shape) for x in arrays)


@implements(np.diagonal, method="diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    x, facts, k = moveaxis(as_array(a), (axis1, axis2), (-2, -1)), current().facts, size_of(offset)
    *batch, rows, columns = x.lengths
    *places, i = views.positions(x.ndim - 1)
    right = facts.maximum(k, 0)
    length = facts.maximum(facts.minimum(rows + k - right, columns - right), 0)
    map = IndexMap.of((*batch, length), (*places, i - k + right, i + right))
    return x.viewed(map, is_writeable=False)


@implements(np.linalg.diagonal)
def _last_diagonal(x: Any, offset: Any = 0) -> Any:
    return diagonal(x, offset, -2, -1)


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    x, window = as_array(x), shape_of(window_shape)
    axes = range(x.ndim) if axis is None else [axis_of(k, x.ndim) for k in listed(axis)]
    lengths, places = list(x.lengths), views.positions(x.ndim + len(window))
    indices = list(places[: x.ndim])
    for k, width, place in zip(axes, window, places[x.ndim :], strict=True):
        current().require([lengths[k] - width], _WINDOW, width, lengths[k])
        lengths[k], indices[k] = lengths[k] - width + 1, indices[k] + place
    return x.viewed(IndexMap.of((*lengths, *window), indices), is_writeable=False)


@implements(attribute="strides")
def strides(x: Any) -> tuple[Any, ...]:
    if not x.is_dense:
        raise unsupported("the strides of an array that may not be in C order", "copy it first.")
    return tuple(integer(product(x.lengths[k + 1 :]) * x.itemsize) for k in range(x.ndim))


@implements(np.lib.stride_tricks.as_strided)
def as_strided(x: Any, shape: Any = None, strides: Any = None, *, writeable: Any = True) -> Any:
    """The view is read-only, since its elements may repeat."""
    x, recording, own = as_array(x), current(), as_array(x).strides
    lengths = x.lengths if shape is None else shape_of(shape)
    steps = [size_of(n) for n in (own if strides is None else strides)]
    if len(steps) != len(lengths):
        raise bad_value("there must be one stride for each axis")
    for step in steps:
        recording.require([step, -(step % x.itemsize)], _STRIDE)
    index = sum(
        (n // x.itemsize * i for n, i in zip(steps, views.positions(len(steps)), strict=True)), ZERO
    )
    last = index.substitute({sizes.axis(k): n - 1 for k, n in enumerate(lengths)})
    recording.require(
        [sizes.minimum(product(lengths), 1) * (product(x.lengths) - 1 - last)], _STRIDE
    )
    return flat(x).viewed(IndexMap.of(lengths, [index]), is_writeable=False)


def along(x: Any, axis: int, length: Size, index: Callable[[Size], Size]) -> Any:
    """The view that has `x`'s element at `index(i)` in each place `i` along one axis."""
    lengths, places = list(x.lengths), list(views.positions(x.ndim))
    lengths[axis], places[axis] = length, index(places[axis])
    return x.viewed(IndexMap.of(lengths, places))


def sliced(x: Any, axis: int, key: Any) -> Any:
    return x[(slice(None),) * axis + (key,)]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    x = as_array(ary)
    if not np.ndim(traced(indices_or_sections)):
        length, count = x.lengths[axis_of(axis, x.ndim)], operator.index(indices_or_sections)
        fault = Fault("shape", "equal parts have {} elements in all, not {}", "use np.array_split.")
        current().require_equal(length // count * count, length, fault)
        part, axis = length // count, axis_of(axis, x.ndim)
        return [along(x, axis, part, partial(operator.add, part * k)) for k in range(count)]
    return array_split(x, indices_or_sections, axis)


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    x, cuts = as_array(ary), indices_or_sections
    axis = axis_of(axis, x.ndim)
    if not isinstance(cuts, list | tuple) and not traced(cuts).ndim:
        length, count = x.lengths[axis], operator.index(cuts)
        if count < 1:
            raise bad_value("an array cannot be split into no parts")
        cuts = [
            integer(length // count * k + sizes.minimum(length % count, k)) for k in range(1, count)
        ]
    edges = [None, *cuts, None]
    return [sliced(x, axis, slice(*edges[k : k + 2])) for k in range(len(edges) - 1)]


FUNCTIONS[np.vsplit], FUNCTIONS[np.dsplit] = split, partial(split, axis=2)
FUNCTIONS[np.hsplit] = lambda ary, indices_or_sections: split(
    ary, indices_or_sections, int(traced(ary).ndim > 1)
)
if hasattr(np, "unstack"):
    FUNCTIONS[np.unstack] = lambda x, axis=0: tuple(moveaxis(x, axis, 0))


@implements(method="view")
def view(x: Any, dtype: Any = None) -> Any:
    if dtype is not None and checked_dtype(dtype) != x.dtype:
        raise unsupported("a view with another dtype", "use vy.bitcast in a kernel.")
    return x[...]


FUNCTIONS[np.shape], FUNCTIONS[np.ndim] = (lambda a: traced(a).shape), (lambda a: traced(a).ndim)
FUNCTIONS[np.size] = lambda a, axis=None: traced(a).size if axis is None else traced(a).shape[axis]
implements(attribute="flat")(lambda x: Flat(flat(x).windows, as_array(x).is_writeable))
implements(attribute="itemsize")(lambda x: x.dtype.itemsize)
implements(attribute="nbytes")(lambda x: x.size * x.dtype.itemsize)
implements(attribute="device")(lambda x: "cpu")
implements(method="__array_namespace__")(lambda x, api_version=None: np)
FUNCTIONS[np.iterable] = lambda y: y.ndim > 0 if isinstance(y, Traced) else np.iterable(y)
