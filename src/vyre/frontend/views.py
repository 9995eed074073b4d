"""Rows, slices and fields of arrays, and arrays whose elements are not scalars.

Indexing a view gives a view. One with no axis left is a place: it is read only when its value is
needed, so `particles[j].mass` touches no other field. No view reaches the IR, only its indices.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from vyre.errors import Code, CompileError
from vyre.frontend import conversions, halves
from vyre.frontend.constants import constant_integer
from vyre.frontend.context import Context
from vyre.frontend.layouts import (
    COMPONENTS,
    ComplexType,
    HalfType,
    Layout,
    SmallType,
    StructType,
    width,
)
from vyre.frontend.values import (
    NONE,
    Array,
    Complex,
    Half,
    Literal,
    Origin,
    Scalar,
    Slice,
    Static,
    Term,
    Tuple,
    Vector,
    View,
    arrays,
    describe,
    leaves,
    subscripted,
)
from vyre.ir import ops
from vyre.ir.nodes import Const, Value
from vyre.ir.types import I32, I64, U16, ScalarType

_ZERO = Const(I32, 0)


def viewing(bases: Sequence[Array], axes: Sequence[Term], element: Layout | None) -> View:
    return View((Tuple(tuple(bases)), *axes), element)


def as_view(term: Term, *, read: bool = False, write: bool = False) -> View:
    """The array that `term` is, if it may be used so."""
    if isinstance(term, Array):
        type = term.value.array
        term = viewing([term], [NONE] * type.rank, type.element)
    if not isinstance(term, View):
        message = f"expected an array, not {describe(term)}"
        fix = "use a parameter that is declared In, Out or InOut."
        if isinstance(term, Vector):
            fix = "give the array itself, and an index such as (i, 0) for a component."
        elif isinstance(term, Tuple):
            fix = "a tuple does not change; make a new one, or use vy.local(T, n)."
        raise CompileError(Code.WRONG_TYPE, message, fix)
    first = arrays(term)[0]
    if read and first.access == "out":
        message = f"cannot read {first.value.name}, which is declared Out"
    elif write and first.access == "in":
        message = f"cannot write to {first.value.name}, which is declared In"
    else:
        return term
    raise CompileError(Code.BAD_ACCESS, message, f"declare it as InOut[{term.named}].")


def _base(view: View) -> Value:
    return arrays(view)[0].value


def _length(ctx: Context, view: View, axis: int) -> Value:
    if axis < len(view.axes) and isinstance(view.axes[axis], Tuple):
        return leaves(view.axes[axis])[1]
    size = _base(view).array.shape[axis]
    return ctx.emit(ops.DIM, _base(view), attr=axis) if size is None else Const(I32, size)


def shape(ctx: Context, view: View) -> list[Scalar]:
    return [Scalar(_length(ctx, view, axis), Origin.COMPUTED) for axis in view.free_axes]


def wrong_rank(view: View, count: int) -> CompileError:
    return CompileError(
        Code.BAD_INDEX,
        f"{_base(view).name} has {view.rank} {'axis' if view.rank == 1 else 'axes'}, not {count}",
        f"give one index for each, as in {subscripted(view)}, or reshape the argument.",
    )


def keys_of(key: Term) -> tuple[Term, ...]:
    return key.items if isinstance(key, Tuple) else (key,)


def indexed(ctx: Context, view: View, key: Term, span: int | None = 1) -> View:
    """`view[key]`. From the index on, `span` elements must exist; None asks for no check."""
    if isinstance(key, Static) and isinstance(key.object, str):
        if isinstance(view.named, StructType) and (found := field(view, key.object)):
            return found
    keys, axes, element = keys_of(key), list(view.axes), view.named
    inner = element.shape if isinstance(element, SmallType) else ()
    if len(keys) > view.rank + len(inner):
        raise wrong_rank(view, len(keys))
    for axis, item in zip(view.free_axes, keys, strict=False):
        if isinstance(item, Slice):
            axes[axis] = _sliced(ctx, view, axis, item)
        else:
            makes_row = len(keys) < view.rank or any(isinstance(k, Slice) for k in keys)
            axes[axis] = _fixed(ctx, view, axis, item, span, makes_row)
    for size, item in zip(inner, keys[view.rank :], strict=False):
        if isinstance(item, Slice):
            axes.append(_sliced(ctx, view, len(axes), item))
        else:
            axes.append(Scalar(component_index(ctx, item, size), Origin.COMPUTED))
        element = element.item
    return viewing(arrays(view), axes, element)


def component_index(ctx: Context, index: Term, size: int) -> Value:
    if not (isinstance(index, Literal) and isinstance(index.value, int)):
        return conversions.integer(ctx, index, "an index")
    if not -size <= index.value < size:
        message = f"the index {index.value} is out of range for {size} components"
        raise CompileError(Code.BAD_INDEX, message, f"use an index below {size}.")
    return Const(I32, index.value % size)


def _is_from_end(term: Term) -> bool:
    """Only a literal counts from the end, as only a literal cannot turn negative by mistake."""
    return isinstance(term, Literal) and isinstance(term.value, int) and I32.min <= term.value < 0


def _fixed(
    ctx: Context, view: View, axis: int, key: Term, span: int | None, makes_row: bool
) -> Scalar:
    index, old = conversions.integer(ctx, key, "an index"), view.axes[axis]
    if _is_from_end(key):  # One that is out of range stays as written, for the fault to show.
        wrapped = ctx.emit(ops.ADD, _length(ctx, view, axis), index)
        index = ctx.emit(ops.SELECT, ctx.emit(ops.LT, wrapped, _ZERO), index, wrapped)
    what = _base(view).axis_title(axis)
    if not isinstance(old, Tuple):
        if makes_row and span and not ctx.unit.is_quiet:
            ctx.do(ops.CHECK_INDEX, index, _length(ctx, view, axis), attr=(what, 1))
        return Scalar(index, Origin.COMPUTED)
    start, length, step = _unpacked(old)
    if span and not ctx.unit.is_quiet:
        ctx.do(ops.CHECK_INDEX, index, length, attr=(f"a slice of {what}", span))
    position = _advanced(ctx, start, ctx.cast(index, I32), step)
    if span and ctx.unit.is_quiet:  # The access itself does nothing at -1.
        wide = ctx.cast(index, I32 if I32.holds(index.scalar) else I64)
        last = ctx.cast(ctx.emit(ops.SUB, length, Const(I32, span)), wide.scalar)
        tests = ctx.emit(ops.LE, Const(wide.scalar, 0), wide), ctx.emit(ops.LE, wide, last)
        position = ctx.emit(ops.SELECT, ctx.emit(ops.AND, *tests), position, Const(I32, -1))
    return Scalar(position, Origin.COMPUTED)


def _unpacked(axis: Tuple) -> tuple[Value, Value, int]:
    (start, length), step = leaves(axis), axis.items[2]
    assert isinstance(step, Static)
    return start, length, step.object


def sliced_like(view: View, other: View, ctx: Context | None = None) -> View:
    """With each whole axis as a slice, if that of `other` is one. A pattern needs no `ctx`."""
    axes = list(view.axes)
    for k, axis in enumerate(other.axes):
        if is_none(axes[k]) and isinstance(axis, Tuple):
            length = _length(ctx, view, k) if ctx else _ZERO
            axes[k] = Tuple((Scalar(_ZERO), Scalar(length), Static(1)))
    return viewing(arrays(view), axes, view.named)


def has_gaps(view: View) -> bool:
    return any(isinstance(axis, Tuple) and _unpacked(axis)[2] != 1 for axis in view.axes)


def _advanced(ctx: Context, start: Value, count: Value, step: int) -> Value:
    distance = count if step == 1 else ctx.emit(ops.MUL, count, Const(I32, step))
    return ctx.emit(ops.ADD, start, distance)


def slice_step(part: Slice) -> int:
    step = 1 if is_none(part.items[2]) else constant_integer(part.items[2], "a slice's step")
    if step == 0:
        raise CompileError(Code.BAD_INDEX, "a slice's step is zero", "use another step.")
    return max(-I32.max, min(step, I32.max))


def is_none(term: Term) -> bool:
    return isinstance(term, Static) and term.object is None


def _sliced(ctx: Context, view: View, axis: int, part: Slice) -> Term:
    """Python's slice, which ends where the axis does. A negative bound must be a literal."""
    old = view.axes[axis] if axis < len(view.axes) else NONE
    if all(map(is_none, part.items)):
        return old
    length, step = _length(ctx, view, axis), slice_step(part)
    low = _ZERO if step > 0 else Const(I32, -1)
    high = length if step > 0 else ctx.emit(ops.ADD, length, low)

    def bound(term: Term, default: Value) -> Value:
        if is_none(term):
            return default
        value = conversions.integer(ctx, term, "a slice's bound")
        if _is_from_end(term):
            return ctx.emit(ops.MAX, ctx.emit(ops.ADD, length, value), low)
        zero = Const(value.scalar, 0)
        if value.scalar.is_signed and ctx.unit.is_quiet:
            value = ctx.emit(ops.MAX, value, zero)
        elif value.scalar.is_signed:
            room, what = ctx.emit(ops.MAX, length, Const(I32, 1)), _base(view).axis_title(axis)
            ctx.do(ops.CHECK_INDEX, ctx.emit(ops.MIN, value, zero), room, attr=(what, 1))
        if not I32.holds(value.scalar):
            value = ctx.emit(ops.MIN, value, Const(value.scalar, I32.max))
        return ctx.emit(ops.MIN, ctx.cast(value, I32), high)

    first, last = (low, high) if step > 0 else (high, low)
    start, stop = bound(part.items[0], first), bound(part.items[1], last)
    count = ctx.emit(ops.SUB, *((stop, start) if step > 0 else (start, stop)))
    count = ctx.emit(ops.MAX, count, _ZERO)
    if abs(step) > 1:
        one = Const(I32, 1)
        whole = ctx.emit(ops.FLOORDIV, ctx.emit(ops.SUB, count, one), Const(I32, abs(step)))
        count = ctx.emit(ops.ADD, whole, one)
    if isinstance(old, Tuple):
        outer_start, _, outer_step = _unpacked(old)
        start, step = _advanced(ctx, outer_start, start, outer_step), step * outer_step
    return Tuple((Scalar(start), Scalar(count), Static(step)))


def parts(view: View) -> list[View]:
    """A view for each field, component or complex part of the elements. A real number has none."""
    bases, element = arrays(view), view.named
    match element:
        case SmallType():
            fixed = (Scalar(Const(I32, k), Origin.COMPUTED) for k in range(element.shape[0]))
            return [viewing(bases, [*view.axes, index], element.item) for index in fixed]
        case StructType():
            starts = accumulate(map(width, element.fields), initial=0)
            pairs = zip(starts, element.fields, strict=False)
            return [viewing(bases[k : k + width(own)], view.axes, own) for k, own in pairs]
        case ComplexType():
            return [viewing([base], view.axes, base.value.array.element) for base in bases]
    return []


def field_names(view: View) -> tuple[str, ...]:
    match view.named:
        case SmallType((size,)):
            return COMPONENTS[:size]
        case StructType(named):
            return tuple(named._fields)
    return ("real", "imag") if isinstance(view.named, ComplexType) else ()


def field(view: View, name: str) -> View | None:
    """`view.name`, if that is a part of each element."""
    names = field_names(view)
    return parts(view)[names.index(name)] if name in names else None


def has_part(view: View, key: Term | str) -> bool:
    """Whether an attribute or a subscript names a part of the element."""
    if isinstance(key, Static) and isinstance(key.object, str):
        key = key.object
    return key in field_names(view) if isinstance(key, str) else isinstance(view.named, SmallType)


def address(place: View) -> list[Value]:
    """The array and the indices of a real number."""
    return [_base(place), *(leaves(axis)[0] for axis in place.axes)]


def assembled(place: View, items: Sequence[Term]) -> Term:
    """The element that has these `parts`."""
    if isinstance(place.named, StructType):
        return Tuple(tuple(items), place.named.named)
    return (Vector if isinstance(place.named, SmallType) else Complex)(tuple(items))


def loaded(ctx: Context, place: View, value: Value) -> Term:
    """The number that a value from the place's array stands for."""
    if not isinstance(place.named, HalfType):
        return Scalar(value, arrays(place)[0].elements)
    if value.type is U16:
        return halves.unpacked(ctx, value, place.named)
    return Half((Scalar(value),), place.named)


def load(ctx: Context, place: View, attr: str | None = None) -> Term:
    if as_view(place, read=True).rank:
        raise wrong_rank(place, 0)
    if inner := parts(place):
        return assembled(place, [load(ctx, part, attr) for part in inner])
    value = ctx.emit(ops.LOAD, *address(place))
    ctx.current.ops[-1].attr = attr
    return loaded(ctx, place, value)


def settled(ctx: Context, term: Term) -> Term:
    """The value at a place, or the array itself for a view of all of one."""
    if not isinstance(term, View):
        return term
    if not term.rank:
        return load(ctx, term)
    is_whole = all(isinstance(axis, Static) for axis in term.axes)
    return arrays(term)[0] if is_whole and isinstance(term.named, ScalarType) else term


def element(ctx: Context, view: View, key: Term, span: int | None = 1) -> View:
    """The place that `key` names, which must have an index for each axis."""
    place = indexed(ctx, view, key, span)
    if place.rank:
        raise wrong_rank(view, view.rank - place.rank)
    return place


def rows(ctx: Context, view: View, count: int) -> list[View]:
    """`view[0]` and so on, for a view that stands where a vector or a matrix of that size does."""
    fits = ctx.emit(ops.EQ, shape(ctx, view)[0].value, Const(I32, count))
    ctx.do(ops.ASSERT, fits, attr=f"this part of {_base(view).name} must have the length {count}")
    return [indexed(ctx, view, Literal(k)) for k in range(count)]
