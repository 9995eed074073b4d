"""Convert stand-ins to other types and shapes, by NumPy's rules."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from vyre.array import primitives as p
from vyre.array import sizes, views
from vyre.array.faults import Fault
from vyre.array.nodes import Const, Value
from vyre.array.sizes import ONE, ZERO, Shape, Size, size
from vyre.array.views import IndexMap
from vyre.ir.small_floats import kind_of, name_of
from vyre.ir.types import BOOL, F64, I64, U64
from vyre.trace import small_floats
from vyre.trace.current import current
from vyre.trace.refusals import bad_type, bad_value
from vyre.trace.values import (
    Array,
    DType,
    Scalar,
    Traced,
    checked_dtype,
    constant,
    element_of,
    integer,
    new_array,
    traced,
    wrap,
)

_BROADCAST = Fault(
    "shape", "an axis of length {} cannot be broadcast to length {}", "make the shapes agree."
)
_NEGATIVE = Fault("shape", "an array cannot have the length {}", "keep each length at 0 or more.")
TOO_LARGE = Fault("overflow", "an integer needs more than 64 bits", "use a float, or a NumPy type.")


def result_type(*items: Any) -> DType:
    """As in NumPy 2, where a Python number counts only by its kind."""

    def stand_in(item: Any) -> Any:
        if isinstance(item, Traced):
            return item.python_type() if item.is_weak else item.dtype
        return traced(item).dtype if isinstance(item, list | tuple | range) else item

    return np.result_type(*map(stand_in, items))


def convert(item: Any, dtype: Any) -> Any:
    """`item` with another dtype. If it has that one already, it is not copied."""
    dtype, recording = checked_dtype(dtype), current()
    if type(item) is int and kind_of(dtype) in "fc":
        return constant(float(item), dtype)
    x, element = traced(item), element_of(dtype)
    if isinstance(x, Scalar) and x.options:
        return x.each(lambda option: convert(option, dtype))
    if x.dtype == dtype:
        return Scalar(x.held) if x.is_weak else x
    if x.is_weak and x.kind == "c" and dtype.kind not in "bc":
        raise bad_type(f"a complex number cannot become {dtype}", "take its .real.")
    if x.is_weak and x.kind in "if" and element.is_integer:
        number = size_of(x) if x.kind == "i" else truncated(x)
        fault = Fault("overflow", f"the integer {{}} does not fit in {dtype}", "use a wider type.")
        above = [element.max - number] if element.bits < 64 else []
        below = [number - element.min] if element is not I64 else []
        recording.require(below + above, fault, number)
        return Scalar([recording.cast(recording.scalar(number), element)])
    parts = list(x.parts)
    if name_of(dtype):
        return wrap(small_floats.rounded(parts[0], dtype), like=dtype)
    if element is BOOL and len(parts) == 2:
        return wrap(recording.map("or", *(recording.cast(part, BOOL) for part in parts)))
    if x.kind in "fc" and element.is_integer and element.bits < 64:
        parts[0] = recording.cast(parts[0], I64)  # So that it wraps, as NumPy's conversion does.
    parts = [recording.cast(part, element) for part in parts[: 1 + (dtype.kind == "c")]]
    if dtype.kind == "c" and len(parts) == 1:
        parts.append(recording.broadcast(Const(element, 0), parts[0].shape))
    return wrap(*parts)


def widened(x: Any) -> Any:
    """A small float as the f32 that it is computed with, and anything else as it is."""
    return convert(x, np.float32) if name_of(x.dtype) else x


def truncated(x: Traced) -> Size:
    """Python's `int` of a float."""
    recording = current()
    value = recording.cast(x.value, F64)
    fault = Fault("value", "NaN cannot be converted to an integer", "test for it first.")
    recording.check(recording.map("eq", value, value), fault)
    recording.check(
        recording.map("lt", recording.map("abs", value), Const(F64, 2.0**63)), TOO_LARGE
    )
    return p.size_of(recording.cast(value, I64))


def size_of(item: Any) -> Size:
    """An integer of any kind as a size."""
    recording = current()
    if not isinstance(item, Traced):
        try:
            return size(operator.index(item))
        except TypeError:
            message = f"{type(item).__name__} cannot be used as an integer"
            raise bad_type(message, "convert it with int(), or divide with //.") from None
    if isinstance(item, Scalar) and item.options:
        return size_of(item.each(lambda option: integer(size_of(option))))
    if isinstance(item, Scalar) and isinstance(item.held, Size):
        return recording.facts.normal(item.held)
    if item.ndim or (item.kind not in "iu" and item.python_type is not bool):
        what = "an array" if item.ndim else item.dtype
        raise bad_type(f"{what} cannot be used as an integer", "use int(), or divide with //.")
    if item.value.element is U64:
        recording.check(recording.map("le", item.value, Const(U64, I64.max)), TOO_LARGE)
    return recording.facts.normal(p.size_of(recording.cast(item.value, I64)))


def listed(given: Any) -> list[Any]:
    """One number, or a sequence of them, as a list."""
    is_several = isinstance(given, list | tuple | range) or getattr(given, "ndim", 0) > 0
    return list(given) if is_several else [given]


def shape_of(given: Any) -> Shape:
    lengths = tuple(map(size_of, listed(given)))
    for length in lengths:
        current().require([length], _NEGATIVE, length)
    return lengths


def axis_of(given: Any, rank: int) -> int:
    axis = operator.index(given)
    if not -rank <= axis < rank:
        raise bad_value(f"axis {axis} is out of range for an array with {rank} axes")
    return axis % rank


def axes_of(given: Any, rank: int) -> list[int]:
    """None stands for all the axes."""
    axes = list(range(rank)) if given is None else [axis_of(k, rank) for k in listed(given)]
    if len(set(axes)) < len(axes):
        raise bad_value("an axis is repeated")
    return axes


def broadcast_shapes(shapes: Iterable[Shape]) -> Shape:
    """The shape that the others can have. `stretch` checks that each of them can."""
    lengths: list[Size] = []
    for shape in shapes:
        lengths[:0] = [ONE] * (len(shape) - len(lengths))
        for k in range(-len(shape), 0):
            lengths[k] = _broadcast_lengths(lengths[k], shape[k])
    return tuple(map(current().facts.normal, lengths))


def _broadcast_lengths(a: Size, b: Size) -> Size:
    recording, facts = current(), current().facts
    if a == 1 or b == 1:
        return b if a == 1 else a
    if facts.assumes_equal(a, b):
        return b if b.constant is not None else a
    if a.constant is not None or facts.assumes_equal(b, 1):
        return a
    if b.constant is not None or facts.assumes_equal(a, 1):
        return b
    is_single = recording.compare("eq", a, 1)
    length = p.size_of(recording.map("select", is_single, *map(recording.scalar, (b, a))))
    facts.learn(length)
    return length


def stretch(source: Shape, target: Shape) -> IndexMap:
    """The map that broadcasts `source` to `target`. It may have more axes, of length 1."""
    recording, facts, extra = current(), current().facts, len(source) - len(target)
    places = [ZERO] * extra + list(views.positions(len(target))[max(-extra, 0) :])
    wanted = [ONE] * extra + list(target[max(-extra, 0) :])
    indices = []
    for have, want, place in zip(source, wanted, places, strict=True):
        if have == 1 or have == want or facts.assumes_equal(have, want):
            indices.append(ZERO if have == 1 else place)
        elif facts.assumes_equal(have, 1):
            indices.append(ZERO)
        else:
            fits = recording.map("or", *(recording.compare("eq", have, n) for n in (want, 1)))
            recording.check(fits, _BROADCAST, recording.scalar(have), recording.scalar(want))
            indices.append(sizes.minimum(place, have - 1))
    return IndexMap.of(target, indices)


def fitted(x: Traced, shape: Shape) -> list[Value]:
    """The parts of `x` as operands of that shape. A scalar stays one."""
    map = stretch(x.lengths, shape) if x.ndim else None
    return [current().view(part, map) if map else part for part in x.parts]


def filled(x: Traced, shape: Shape) -> list[Value]:
    """The parts of `x` in exactly that shape."""
    return [current().broadcast(part, shape) for part in fitted(x, shape)]


def elementwise(name: str, *operands: Traced) -> Any:
    """A function of the IR, on real operands that have the types that it wants."""
    shape = broadcast_shapes(x.lengths for x in operands)
    return wrap(current().map(name, *(fitted(x, shape)[0] for x in operands)))


def check(holds: Any, fault: Fault) -> None:
    current().check(traced(holds).value, fault)


def as_array(item: Any) -> Any:
    """A number becomes an array with no axes."""
    x = traced(item)
    return x if isinstance(x, Array) else new_array(x.parts, x)


def copied(parts: Sequence[Value], like: Any = None) -> Any:
    return new_array([current().map("copy", part) for part in parts], like)


def copy_of(x: Traced) -> Any:
    """A new array, even of a number."""
    return copied(x.parts, x)


def result_of(x: Traced) -> Any:
    """The same elements, as NumPy gives a new result."""
    return wrap(*x.parts, like=x)
