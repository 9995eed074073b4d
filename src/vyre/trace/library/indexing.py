"""Subscripts, read and written: a view for the basic part, and then a gather or a scatter."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vyre.array import primitives as p
from vyre.array import sizes, views
from vyre.array.faults import Fault
from vyre.array.functions import FUNCTIONS
from vyre.array.nodes import Const, Value
from vyre.array.sizes import ONE, ZERO, Shape, Size, axis, product, size
from vyre.array.views import IndexMap
from vyre.ir.types import I64
from vyre.trace.conversions import (
    as_array,
    axis_of,
    broadcast_shapes,
    convert,
    filled,
    fitted,
    result_type,
    shape_of,
    size_of,
    widened,
)
from vyre.trace.current import current
from vyre.trace.dispatch import implements
from vyre.trace.library.shapes import flat, sliced
from vyre.trace.memory import Window
from vyre.trace.ranges import step_count
from vyre.trace.refusals import bad_index, bad_type, bad_value, unsupported
from vyre.trace.values import Array, Flat, Scalar, Traced, call, integer, ordered, traced, wrap

_MASK = Fault("index", "a mask of length {} does not fit an axis of length {}", "make them agree.")
WEIGHTS = Fault("shape", "there are {} weights for {} elements", "give one for each element.")


def _out_of_range(axis: int) -> Fault:
    message = f"index {{}} is out of range for axis {axis}, of length {{}}"
    return Fault("index", message, "check the index against the array's shape.")


def position(index: Size, length: Size, axis: int) -> Size:
    """A checked index, which counts from the end if it is negative."""
    recording, fault = current(), _out_of_range(axis)
    if recording.facts.assumes(index):
        recording.require([length - 1 - index], fault, index, length)
        return index
    if recording.facts.assumes(-index - 1):
        recording.require([index + length], fault, index, length)
        return index + length
    inside = recording.compare("le", -length, index), recording.compare("lt", index, length)
    recording.check(recording.map("and", *inside), fault, *map(recording.scalar, (index, length)))
    return index + length * sizes.less(index, 0)


def positions(indices: Traced, length: Size, axis: int) -> Any:
    """The same for an array of indices."""
    recording, value = current(), convert(indices, np.int64).value
    bound, do = recording.scalar(length), recording.map
    if (made := value.made_by(p.IOTA)) and value.shape:
        with recording.facts.scope():
            for k, count in enumerate(value.shape):
                recording.facts.learn_index(sizes.axis(k), count)
            if recording.facts.assumes(made.attr.indices[0], length - 1 - made.attr.indices[0]):
                return wrap(value)
    inside = do("and", do("le", recording.scalar(-length), value), do("lt", value, bound))
    recording.check(inside, _out_of_range(axis), value, bound)
    if indices.kind == "u" and indices.dtype != np.uint64:
        return wrap(value)
    return wrap(do("select", do("lt", value, Const(I64, 0)), do("add", value, bound), value))


def _span(key: slice, length: Size) -> tuple[Size, Size, Size]:
    """The first index, the step and the length of a slice."""
    facts = current().facts
    step = ONE if key.step is None else size_of(key.step)
    is_forward = facts.assumes(step) or (not facts.assumes(-step) and bool(integer(step) > 0))
    low, high = (ZERO, length) if is_forward else (-ONE, length - 1)

    def clamped(given: Any, default: Size) -> Size:
        if given is None:
            return default
        index = size_of(max(min(given, 2**62), -(2**62)) if type(given) is int else given)
        if facts.assumes(index):
            return facts.minimum(index, high)
        if facts.assumes(-index - 1):
            return facts.maximum(index + length, low)
        return sizes.minimum(sizes.maximum(index + length * sizes.less(index, 0), low), high)

    start = clamped(key.start, low if is_forward else high)
    stop = clamped(key.stop, high if is_forward else low)
    return start, step, facts.maximum(step_count(start, stop, step), 0)


class Selection(NamedTuple):
    """The elements of `base` at `indices`, which have one `shape`; or, without any, all of it."""

    base: Array
    shape: Shape
    indices: list[Value]
    is_unique: bool = True
    is_element: bool = False
    mask: Value | None = (
        None  # If it selects by one mask, in the shape of `base`, and nothing else.
    )

    def read(self) -> Any:
        if not self.indices:
            return Scalar(self.base.parts, like=self.base) if self.is_element else self.base
        recording, shown = current(), flat(self.base) if self.mask else self.base
        parts = [recording.emit(p.GATHER, part, *self.indices) for part in shown.parts]
        if self.mask:
            for part, whole in zip(parts, self.base.parts, strict=True):
                recording.selections.setdefault(part, (self.mask, whole))
        return wrap(*parts, like=self.base)

    def write(self, value: Any, combine: str = "") -> None:
        recording, new = current(), convert(value, self.base.dtype)
        self.base.check_writeable()
        if not self.indices and not combine:
            if not (isinstance(new, Array) and _shows_the_same(new, self.base)):
                self.base.write(fitted(new, self.shape))
            return
        parts = fitted(new, self.shape)
        spread = [unselected(part, self.mask) for part in parts] if self.mask else [None]
        if self.mask and all(spread) and not combine:
            pairs = zip(spread, self.base.parts, strict=True)
            self.base.write([recording.map("select", self.mask, x or old, old) for x, old in pairs])
            return
        how = p.Scatter(FUNCTIONS.get(combine), self.is_unique)
        for window, part in zip(
            (flat(self.base) if self.mask else self.base).windows, parts, strict=True
        ):
            _scatter(window, self.indices, part, how)


def _shows_the_same(a: Array, b: Array) -> bool:
    """After `x[i] += 1` has updated a view, Python assigns that view to itself."""
    equal = current().facts.equal
    pairs = zip(a.windows, b.windows, strict=True)
    return all(s is t and m.substitute(equal) == n.substitute(equal) for (s, m), (t, n) in pairs)


def _scatter(window: Window, indices: Sequence[Value], new: Value, how: p.Scatter) -> None:
    recording, given = current(), {axis(k): index for k, index in enumerate(indices)}
    shape = next((index.shape for index in indices if index.shape), ())

    def operation(name: str, a: Value, b: Value) -> Value:
        return recording.cast(recording.map(name, a, b), I64)

    def symbol(atom: Any) -> Value:
        return given.get(atom) or recording.scalar(atom)

    places = [index.fold(recording.scalar, symbol, operation) for index in window.map.indices]
    first, *rest = places or [Const(I64, 0)]
    places = [recording.broadcast(first, shape), *rest]

    def scattered(old: Value) -> Value:
        if old.shape:
            return recording.emit(
                p.SCATTER, old, window.storage.packed(new, old), *places, attr=how
            )
        one = scattered(recording.broadcast(old, (ONE,)))
        return recording.update(old, views.identity(()), recording.view(one, IndexMap((), (ZERO,))))

    window.storage.write(scattered)


def unselected(value: Value, mask: Value) -> Value | None:
    """For a value that was computed from `x[mask]`, the same for all of `x`.

    A masked update or sum then needs no compaction. Functions of the IR never fault, so it does no
    harm to apply them to the other elements.
    """
    recording, done = current(), dict[Value, Value | None]()

    def spread(value: Value) -> Value | None:
        if value not in done:
            done[value] = None
            selected, whole = recording.selections.get(value, (None, None))
            if not value.shape or selected is mask:
                done[value] = whole or value
            elif op := value.made_by(p.MAP, p.CAST):
                if len(args := [x for x in map(spread, op.args) if x]) == len(op.args):
                    done[value] = recording.emit(op.primitive, *args, attr=op.attr)
            elif (op := value.made_by(p.VIEW)) and not op.args[0].shape:
                done[value] = op.args[0]
        return done[value]

    return spread(value)


def _entry(key: Any) -> Any:
    """None, Ellipsis, a slice, a size, or an array of integers or bools."""
    if key is None or key is ... or isinstance(key, slice):
        return key
    x = None if isinstance(key, str) else traced(key)
    if x is not None and isinstance(key, list | tuple) and x.size == 0 and x.kind == "f":
        x = convert(x, np.intp)
    if x is None or x.kind not in "biu":
        raise bad_index("an index must be an integer, a slice, or an array of integers or bools")
    return as_array(x) if x.kind == "b" or isinstance(x, Array) else size_of(x)


def select(x: Array, key: Any) -> Selection:
    recording = current()
    entries = [_entry(entry) for entry in (key if isinstance(key, tuple) else (key,))]

    def width(entry: Any) -> int:
        is_mask = isinstance(entry, Array) and entry.kind == "b"
        return entry.ndim if is_mask else int(entry is not None and entry is not ...)

    spare, has_dots = x.ndim - sum(map(width, entries)), [e is ... for e in entries].count(True)
    if spare < 0 or has_dots > 1:
        raise bad_index(f"there are too many indices for an array with {x.ndim} axes")
    # The view has an axis for each slice, and each array indexes one of its axes.
    lengths: list[Size] = []
    indices: list[Size] = []
    arrays: dict[int, Any] = {}
    advanced: list[tuple[int, int]] = []  # For each array or integer, its entry and its place.
    masks = []
    for number, entry in enumerate(entries if has_dots else [*entries, ...]):
        k, place = len(indices), size(axis(len(lengths)))
        covered = x.lengths[k : k + (spare if entry is ... else width(entry))]
        if isinstance(entry, Size | Array):
            advanced.append((number, len(lengths)))
        if entry is ...:
            indices += [size(axis(len(lengths) + j)) for j in range(spare)]
            lengths += covered
        elif entry is None:
            lengths.append(ONE)
        elif isinstance(entry, slice):
            start, step, count = _span(entry, covered[0])
            indices.append(start + step * place)
            lengths.append(count)
        elif isinstance(entry, Size):
            indices.append(position(entry, covered[0], k))
        elif entry.kind != "b":
            arrays[len(lengths)] = positions(entry, covered[0], k)
            indices.append(place)
            lengths.append(covered[0])
        else:
            for have, want in zip(entry.lengths, covered, strict=True):
                recording.require_equal(have, want, _MASK)
            covered = x.lengths[k : k + entry.ndim]
            masks.append(entry.viewed(views.identity(covered)))
            arrays[len(lengths)] = wrap(recording.append(p.FILTER, flat(masks[-1]).parts)[1])
            indices += views.unflattened(covered, place)
            lengths.append(product(covered))
    base = x.viewed(IndexMap.of(lengths, indices))
    if not arrays:
        return Selection(base, base.lengths, [], is_element=not lengths and not has_dots)
    if len(lengths) == len(masks) == 1 and masks[0].ndim == x.ndim > 0:
        return Selection(x, arrays[0].lengths, [arrays[0].value], mask=masks[0].value)
    are_together = advanced[-1][0] - advanced[0][0] == len(advanced) - 1
    is_unique = bool(masks) and len(arrays) == 1
    return _gathering(base, arrays, advanced[0][1] if are_together else 0, is_unique)


def _gathering(base: Array, arrays: dict[int, Any], first: int, is_unique: bool) -> Selection:
    """The arrays are broadcast, and their shape comes after the `first` of the other axes."""
    recording, common = current(), broadcast_shapes(x.lengths for x in arrays.values())
    others = [k for k in range(base.ndim) if k not in arrays]
    lengths = [base.lengths[k] for k in others]
    shape = (*lengths[:first], *common, *lengths[first:])
    places = list(views.positions(len(shape)))
    spread = IndexMap.of(shape, places[first : first + len(common)])
    del places[first : first + len(common)]
    indices = [
        recording.view(filled(arrays[k], common)[0], spread)
        if k in arrays
        else recording.emit(p.IOTA, attr=IndexMap.of(shape, [places[others.index(k)]]))
        for k in range(base.ndim)
    ]
    return Selection(base, shape, indices, is_unique)


@implements(operator.getitem)
def getitem(a: Any, key: Any) -> Any:
    if traced(a).is_weak:
        raise bad_type(f"a {traced(a).python_type.__name__} cannot be indexed", "pass an array.")
    selection = select(as_array(a), key)
    result = selection.read()
    if isinstance(a, Flat) and isinstance(result, Array):
        return result.copy()
    if selection.indices and isinstance(result, Array):
        leads = isinstance(key[0] if isinstance(key, tuple) else key, Array | list)
        for storage, _ in result.windows:  # NumPy puts the indexed axes first in memory.
            storage.is_row_major = leads or result.ndim < 2
    return result


@implements(operator.setitem)
def setitem(x: Any, key: Any, value: Any) -> None:
    if not isinstance(x, Array):
        raise bad_type("a number has no elements to assign", "assign to the variable instead.")
    is_plain = isinstance(value, list | tuple)
    select(x, key).write(call(np.array, value, x.dtype) if is_plain else value)


@implements(method="fill")
def fill(x: Any, value: Any) -> None:
    x[...] = value


def gathered(x: Any, *indices: Any) -> Any:
    """`x[indices]`, for one i64 array for each axis that is known to be in range."""
    shape = broadcast_shapes(traced(index).lengths for index in indices)
    places = [filled(traced(index), shape)[0] for index in indices]
    return wrap(*(current().emit(p.GATHER, part, *places) for part in x.parts), like=x)


def ramp(lengths: Shape, axis: int) -> Any:
    """The position along one axis, at each element of a shape."""
    return wrap(current().emit(p.IOTA, attr=IndexMap.of(lengths, [sizes.axis(axis)])))


@implements(np.take, method="take")
@ordered(True)
def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    x = flat(a) if axis is None else as_array(a)
    axis = axis_of(axis or 0, x.ndim)
    return sliced(x, axis, as_array(_confined(indices, x.shape[axis], mode)))


def _confined(indices: Any, length: Any, mode: str) -> Any:
    places = convert(indices, np.intp)
    if mode not in ("raise", "wrap", "clip"):
        raise bad_value("the mode must be 'raise', 'wrap' or 'clip'")
    if mode == "raise":
        return places
    return places % length if mode == "wrap" else np.clip(places, 0, length - 1)


def _beside(x: Any, indices: Any, axis: Any) -> tuple[Any, tuple[Any, ...]]:
    x = flat(x) if axis is None else as_array(x)
    axis = axis_of(axis or 0, x.ndim)
    if traced(indices).ndim != x.ndim:
        raise bad_index("the indices must have as many axes as the array")
    shapes = [tuple(n if j == k else ONE for j in range(x.ndim)) for k, n in enumerate(x.lengths)]
    return x, tuple(indices if k == axis else ramp(shapes[k], k) for k in range(x.ndim))


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    return getitem(*_beside(arr, indices, axis))


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    setitem(*_beside(arr, indices, axis), values)


@implements(np.put, method="put")
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    flat(a)[_confined(flat(ind), a.size, mode)] = np.resize(flat(v), traced(ind).size)


@implements(np.putmask)
def putmask(a: Any, mask: Any, values: Any) -> None:
    np.copyto(a, np.resize(flat(convert(values, a.dtype)), a.shape), where=convert(mask, bool))


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return wrap(current().append(p.FILTER, flat(convert(a, bool)).parts)[1])


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> tuple[Any, ...]:
    rest, lengths = convert(indices, np.intp), shape_of(shape)
    fault = Fault("value", "an index is out of range for the shape", "check the indices.")
    current().check(((rest >= 0) & (rest < integer(product(lengths)))).value, fault)
    return _unravelled(rest, lengths)


def _unravelled(rest: Any, lengths: Sequence[Size]) -> tuple[Any, ...]:
    recording, found = current(), []
    for length in lengths[:0:-1]:
        found.append(wrap(recording.map("mod", rest.value, recording.scalar(length))))
        rest = wrap(recording.map("floordiv", rest.value, recording.scalar(length)))
    return wrap(rest.value), *found[::-1]


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: str = "raise") -> Any:
    total = convert(0, np.intp)
    for given, length in zip(multi_index, dims, strict=True):
        index = _confined(given, length, mode)
        fault = Fault("value", "an index is out of range for its axis", "check the indices.")
        current().check(traced((index >= 0) & (index < length)).value, fault)
        total = total * length + index
    return total


@implements(np.nonzero, method="nonzero")
def nonzero(a: Any) -> tuple[Any, ...]:
    if not traced(a).ndim:
        raise bad_index("an array with no axes has no indices", "use np.atleast_1d.")
    return _unravelled(flatnonzero(a), traced(a).lengths)


@implements(np.argwhere)
@ordered(False)
def argwhere(a: Any) -> Any:
    return np.stack(nonzero(a), axis=1)


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Any:
    return take(a, flatnonzero(condition), axis)


implements(method="compress")(lambda x, condition, axis=None: compress(condition, x, axis))


@implements(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    places = flatnonzero(mask)
    flat(arr)[places] = np.resize(flat(vals), places.size)


@implements(np.trim_zeros)
def trim_zeros(filt: Any, trim: str = "fb") -> Any:
    x = as_array(filt)
    if x.ndim != 1:
        raise unsupported("numpy.trim_zeros of several axes")
    places, ends = ramp(x.lengths, 0), trim.lower()
    first = places.min(initial=x.size, where=x != 0) if "f" in ends else None
    return x[first : places.max(initial=-1, where=x != 0) + 1 if "b" in ends else None]


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return compress(condition, arr)


@implements(np.choose, method="choose")
def choose(a: Any, choices: Any, *, mode: str = "raise") -> Any:
    dtype, places = result_type(*choices), _confined(a, len(choices), mode)
    index, *options = call(np.broadcast_arrays, places, *(convert(x, dtype) for x in choices))
    fault = Fault("value", "a choice is out of range", "check the indices.")
    current().check(((index >= 0) & (index < len(options))).value, fault)
    return np.select([index == k for k in range(len(options))], options, False)[()]


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    length = current().facts.minimum(*a.lengths) if a.ndim == 2 else a.lengths[0]
    for other in a.lengths[1:] if a.ndim > 2 else ():
        current().require_equal(other, length, Fault("shape", "{} is not {}", "use equal axes."))
    line = a.viewed(IndexMap.of([length], [axis(0)] * a.ndim))
    line[...] = np.resize(traced(val), line.shape) if traced(val).ndim else val


def tally(places: Any, count: Any, weights: Any, dtype: Any) -> Any:
    """The total weight at each of `count` places. Every place is in range."""
    if weights is not None:
        current().require_equal(flat(weights).lengths[0], places.lengths[0], WEIGHTS)
    totals = widened(call(np.zeros, count, dtype))
    selection = Selection(totals, places.lengths, [places.value], is_unique=False)
    selection.write(1 if weights is None else flat(weights), "add")
    return convert(totals, dtype)
