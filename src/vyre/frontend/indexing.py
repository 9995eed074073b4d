"""Subscripts and attributes of arrays, tuples and vectors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import prod

from vyre.errors import Code, CompileError, nearest
from vyre.frontend import coercion, conversions, lifting, views
from vyre.frontend.annotations import NumberSpec
from vyre.frontend.constants import constant_integer, known_integer
from vyre.frontend.context import Context
from vyre.frontend.layouts import COMPONENTS, ComplexType, HalfType, Layout, SmallType, StructType
from vyre.frontend.merging import conform, join
from vyre.frontend.values import (
    Array,
    Choice,
    Complex,
    Composite,
    Conflict,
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
    as_dtype,
    describe,
    from_python,
    rebuild,
    type_named,
)
from vyre.ir import ops
from vyre.ir.nodes import Const
from vyre.ir.types import I32

_OF_ARRAYS = "dtype", "ndim", "shape", "size"


def items_of(term: Term) -> tuple[Term, ...]:
    assert isinstance(term, Composite)
    return term.items


def transposed(small: Vector) -> Vector:
    if not small.shape[1:]:
        return small
    return Vector(tuple(map(Vector, zip(*map(items_of, small.items), strict=True))))


def subscript(ctx: Context, base: Term, key: Term) -> Term:
    """An element of an array comes back as a place, which has not been read yet."""
    if isinstance(base, Vector):
        return _components(ctx, base, views.keys_of(key))
    if isinstance(base, Tuple):
        return Tuple(base.items[_slice(key)]) if isinstance(key, Slice) else _item(ctx, base, key)
    if isinstance(base, Static) and isinstance(base.object, SmallType):
        return Static(SmallType(base.object.shape, type_named(key)))
    view, keys = views.as_view(base), views.keys_of(key)
    outer, inner = keys[: view.rank], keys[view.rank :]
    is_sliced = [any(isinstance(item, Slice) for item in part) for part in (outer, inner)]
    if is_sliced == [False, True] and isinstance(view.named, SmallType):  # A part of one vector.
        small = views.load(ctx, views.indexed(ctx, view, Tuple(outer)))
        return _components(ctx, small, inner)
    return views.indexed(ctx, view, key)


def _slice(part: Slice) -> slice:
    start, stop = (
        None if views.is_none(bound) else constant_integer(bound, "a slice's bound")
        for bound in part.items[:2]
    )
    return slice(start, stop, views.slice_step(part))


def _components(ctx: Context, base: Term, keys: Sequence[Term]) -> Term:
    if not keys:
        return base
    if not isinstance(base, Vector):
        fix = "give a vector one index, and a matrix one or two."
        raise CompileError(Code.BAD_INDEX, "this has too many indices", fix)
    if not isinstance(keys[0], Slice):
        return _components(ctx, _item(ctx, base, keys[0]), keys[1:])
    if not (items := base.items[_slice(keys[0])]):
        message = f"this slice of {describe(base)} is empty"
        raise CompileError(Code.BAD_INDEX, message, "take at least one component.")
    return Vector(tuple(_components(ctx, item, keys[1:]) for item in items))


def _as_chosen(item: Term) -> Term:
    """That a variable index happens to be known must not turn an exact sum into one that wraps."""
    if isinstance(item, Tuple):
        return item.holding(map(_as_chosen, item.items))
    if isinstance(item, Literal) and type(item.value) is int:
        return Choice(Const(I32, 0), (item.value,))
    return item


def _item(ctx: Context, base: Tuple, index: Term) -> Term:
    count, what = len(base.items), "vector" if isinstance(base, Vector) else "tuple"
    # Only a literal counts from the end, as only a literal cannot turn negative by mistake.
    known, is_literal = known_integer(index), isinstance(index, Literal)
    if known is not None and -count * is_literal <= known < count:
        return base.items[known] if is_literal else _as_chosen(base.items[known])
    if not count or (known is not None and is_literal):
        message = f"the index is out of range for {describe(base)}"
        raise CompileError(Code.BAD_INDEX, message, f"use an index below the {what}'s length.")
    position = conversions.integer(ctx, index, "an index")
    ctx.do(ops.CHECK_INDEX, position, Const(I32, count), attr=(f"a {what}", 1))
    literals = tuple(item.value for item in base.items if isinstance(item, Literal))
    if len(literals) == count:
        return Choice(ctx.cast(position, I32), literals)
    pattern = reduce(lambda a, b: join(a, b, f"the {what}'s item"), base.items)
    if isinstance(pattern, Conflict):
        raise pattern.error
    chosen = conform(ctx, base.items[0], pattern)
    for k, item in enumerate(base.items[1:], 1):
        is_k = ctx.emit(ops.EQ, ctx.cast(position, I32), Const(I32, k))
        pairs = zip(conform(ctx, item, pattern), chosen, strict=True)
        chosen = [ctx.emit(ops.SELECT, is_k, new, old) for new, old in pairs]
    return rebuild(pattern, iter(chosen))


def complex_part(which: int, ctx: Context, z: Term) -> Term:
    """The real or the imaginary part."""

    def of(x: Term) -> Term:
        return (x.items if isinstance(x, Complex) else lifting.common(ctx, [x, Literal(False)]))[
            which
        ]

    return lifting.each(ctx, of, z)


def _type_term(layout: Layout) -> Static:
    if isinstance(layout, NumberSpec):
        return Static(layout.kind)
    return Static(layout.named if isinstance(layout, StructType) else layout)


def _of_array(ctx: Context, view: View, name: str) -> Term:
    if name == "dtype":
        return _type_term(view.named)
    if name == "ndim":
        return Literal(view.rank)
    sizes = views.shape(ctx, view)
    if name == "shape":
        return Tuple(tuple(sizes))
    values = (size.value for size in sizes)
    return Scalar(reduce(lambda a, b: ctx.emit(ops.MUL, a, b), values), Origin.COMPUTED)


def _of_vector(small: Vector, name: str) -> Term:
    if name == "T":
        return transposed(small)
    if name in COMPONENTS:
        return small.items[COMPONENTS.index(name)]
    return from_python({"ndim": len(small.shape), "size": prod(small.shape)}.get(name, small.shape))


def attribute(ctx: Context, base: Term, name: str) -> Term:
    known: tuple[str, ...] = ()
    match base, name:
        case Array() | View(), _:
            view, known = views.as_view(base), _OF_ARRAYS + views.field_names(views.as_view(base))
            if name in _OF_ARRAYS:
                return _of_array(ctx, view, name)
            if found := views.field(view, name):
                return found
        case Scalar() | Literal() | Choice() | Half() | Complex() | Vector(), "dtype":
            return _type_term(coercion.type_of(base))
        case Scalar() | Literal() | Choice() | Half() | Complex() | Vector(), "real" | "imag":
            return complex_part(name == "imag", ctx, base)
        case Complex(), _:
            known = ("real", "imag", "conjugate()", "dtype")
        case Vector(), _:
            known = (*(() if base.shape[1:] else COMPONENTS[: len(base.items)]), "T", *_OF_ARRAYS)
            if name in known:
                return _of_vector(base, name)
        case Static(other), _ if as_dtype(base) or isinstance(other, HalfType | ComplexType):
            known = ("itemsize", "kind", "type")
            if name == "type":
                return base
            if name in known:
                return from_python(getattr(getattr(as_dtype(base), "dtype", other), name))
        case Tuple(), _ if base.named:
            known = base.named._fields
            if name in known:
                return base.items[int(known.index(name))]
        case Static(), _:
            return from_python(ctx.unit.captures.attribute(base.object, name))
    fix = (
        f"use one of {', '.join(known)}." if known else "use a function, such as abs(x) or f32(x)."
    )
    fix = nearest(name, known, fix)
    raise CompileError(Code.UNKNOWN_NAME, f"{describe(base)} has no attribute {name}", fix)
