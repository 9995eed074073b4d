"""Write to the elements of arrays, and to the parts of a vector or a struct in a variable."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

from vyre.errors import Code, CompileError
from vyre.frontend import coercion, complex_numbers, halves, indexing, lifting, structs, views
from vyre.frontend.annotations import NumberSpec
from vyre.frontend.coercion import Rule
from vyre.frontend.context import Context
from vyre.frontend.layouts import COMPLEX, COMPONENTS, ComplexType, HalfType, SmallType, StructType
from vyre.frontend.merging import select
from vyre.frontend.values import (
    Array,
    Half,
    Literal,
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
from vyre.ir.types import I32, U16

# An array, its indices, and the value to put there.
Write = list[Value]


def writes(ctx: Context, place: View, term: Term, node: ast.AST | None = None) -> list[Write]:
    """What storing `term` comes to. A number goes to every component of a vector."""
    if place.rank:
        return [write for pair in _along_row(ctx, place, term) for write in writes(ctx, *pair)]
    element = place.named
    where = f"the {element} array {views.address(place)[0].name}"
    if isinstance(element, StructType):
        is_alike = isinstance(term, Tuple) and issubclass(
            term.named or element.named, element.named
        )
        if not (isinstance(term, Tuple) and is_alike and len(term.items) == len(element.fields)):
            message = f"cannot store {describe(term)} in an array of {element}"
            raise CompileError(Code.WRONG_TYPE, message, f"make one with {element}(...).")
        inner, items = views.parts(place), term.items
    elif isinstance(element, SmallType):
        if not isinstance(term, Tuple | Array | View):
            term = coercion.construct(ctx, SmallType(element.shape), [term])
        small = coercion.coerce(ctx, term, element, Rule.STORE, where, node)
        assert isinstance(small, Vector)
        inner, items = views.parts(place), small.items
    else:
        stored = coercion.coerce(ctx, term, element, Rule.STORE, where, node)
        if not isinstance(element, ComplexType):
            address = views.address(place)
            is_packed = isinstance(stored, Half) and address[0].array.element is U16
            value = halves.packed(ctx, stored) if isinstance(stored, Half) and is_packed else None
            return [[*address, value or leaves(stored)[0]]]
        inner, items = views.parts(place), indexing.items_of(stored)
    return [write for pair in zip(inner, items, strict=True) for write in writes(ctx, *pair)]


def _along_row(ctx: Context, row: View, term: Term) -> list[tuple[View, Term]]:
    """A row or a slice takes a vector or a tuple of its length, and nothing else."""
    if not isinstance(term, Tuple) or term.named:
        message = f"cannot assign {describe(term)} to a row or a slice of an array"
        fix = f"assign each element in a loop, as in {subscripted(row)}."
        raise CompileError(Code.BAD_INDEX, message, fix)
    return list(zip(views.rows(ctx, row, len(term.items)), term.items, strict=True))


def emit_stores(ctx: Context, found: Sequence[Write], attr: str | None = None) -> None:
    for write in found:
        ctx.do(ops.STORE, *write)
        ctx.current.ops[-1].attr = attr


def update_mark(place: View) -> str | None:
    """What the loads and stores of an augmented assignment are marked with."""
    if arrays(place)[0].value.array.space == "local":
        return None
    return ops.JOINT_UPDATE if views.parts(place) else ops.UPDATE


def is_separable(place: View, kind: type[ast.operator]) -> bool:
    """Whether an operator changes each part of the place by itself."""
    if place.rank:
        return kind is not ast.MatMult
    if isinstance(place.named, ComplexType):
        return kind in (ast.Add, ast.Sub)
    return isinstance(place.named, SmallType) and kind is not ast.MatMult


def paired(ctx: Context, place: View, term: Term) -> list[tuple[View, Term]]:
    """Each part of a vector or a complex element, with the part of `term` that goes with it."""
    if place.rank:
        return _along_row(ctx, place, term)
    inner = views.parts(place)
    if isinstance(place.named, ComplexType):
        return list(zip(inner, complex_numbers.parts(term), strict=True))
    term = lifting.as_vector(ctx, term)
    own, given = place.named.shape, lifting.shape(term)
    if given != own[len(own) - len(given) :] or len(given) > len(own):
        message = f"cannot update an element of {place.named} with {describe(term)}"
        raise CompileError(Code.WRONG_TYPE, message, "give it a number or a value of that shape.")
    items = indexing.items_of(term) if given == own else [term] * own[0]
    return list(zip(inner, items, strict=True))


def atomically(
    ctx: Context, name: str, place: View, terms: Sequence[Term], emit: Callable[..., Value]
) -> Term:
    """An atomic operation on each component. `emit` takes the address and then the operands."""
    element = place.named
    is_sum = isinstance(element, ComplexType) and name == "add"
    if is_sum or (isinstance(element, SmallType) and name != "cas"):
        pairs = paired(ctx, place, terms[0])
        return views.assembled(place, [atomically(ctx, name, p, [x], emit) for p, x in pairs])
    if views.parts(place) or isinstance(element, HalfType):
        fix = "update one of its parts, as in vy.atomic_add(particles.mass, i, 1.0)."
        if isinstance(element, HalfType):
            fix = "write a[j] += v, which loses no update."
        raise CompileError(Code.WRONG_TYPE, f"vy.atomic_{name} cannot update {element}", fix)
    values = [writes(ctx, place, term)[0][-1] for term in terms]
    return views.loaded(ctx, place, emit(*views.address(place), *values))


def with_part(ctx: Context, holder: Term, key: Term | str, part: Term) -> Term:
    """`holder` with another part under an index or an attribute."""
    if isinstance(holder, Vector) and isinstance(key, str):
        if key in COMPONENTS[: len(holder.items)] and len(holder.shape) == 1:
            return _with_components(ctx, holder, [Literal(COMPONENTS.index(key))], part)
    elif isinstance(holder, Vector) and not isinstance(key, str):
        return _with_components(ctx, holder, views.keys_of(key), part)
    elif isinstance(holder, Tuple) and holder.named and key in holder.named._fields:
        return structs.replaced(ctx, holder, **{str(key): part})
    if not isinstance(key, str):
        views.as_view(holder)
    fix = "assign to a variable, an array's element, a vector's component or a struct's field."
    raise CompileError(Code.UNSUPPORTED_SYNTAX, "cannot assign to this", fix)


def _with_components(ctx: Context, holder: Vector, keys: Sequence[Term], part: Term) -> Term:
    """A named type stays, as an array's does. Python's numbers take the type of the new one."""
    type, part = coercion.type_of(holder), lifting.as_vector(ctx, part)
    if not isinstance(type, NumberSpec) and type is not COMPLEX:
        place = describe(holder)
        part = lifting.each(ctx, lambda x: coercion.coerce(ctx, x, type, Rule.DECLARE, place), part)
    old, new = lifting.numbers_of(holder), lifting.numbers_of(part)
    numbers = iter(lifting.common(ctx, old + new))
    whole = lifting.arranged(numbers, holder.shape)
    part = lifting.arranged(numbers, lifting.shape(part))
    # Indexing the components' own numbers tells which of them the keys name.
    picked = indexing.subscript(
        ctx, lifting.arranged(map(Literal, range(len(old))), holder.shape), Tuple(tuple(keys))
    )
    if len(lifting.shape(part)) > len(lifting.shape(picked)):
        raise lifting.mismatch(indexing.subscript(ctx, holder, Tuple(tuple(keys))), part)
    result = lifting.numbers_of(whole)

    def put(position: Term, value: Term) -> Term:
        if isinstance(position, Literal):
            result[position.value] = value
            return value
        index = ctx.cast(views.component_index(ctx, position, len(old)), I32)
        for k, kept in enumerate(result):
            result[k] = select(ctx, ctx.emit(ops.EQ, index, Const(I32, k)), value, kept)
        return value

    lifting.each(ctx, put, picked, part)
    return lifting.arranged(iter(result), holder.shape)
