"""Subscripts and attributes of arrays and tuples."""

from __future__ import annotations

import ast
from functools import reduce

from vyre.errors import Code, CompileError, nearest
from vyre.frontend import conversions
from vyre.frontend.constants import known_integer
from vyre.frontend.context import Context
from vyre.frontend.merging import conform, join
from vyre.frontend.values import (
    Array,
    Choice,
    Conflict,
    Literal,
    Origin,
    Scalar,
    Static,
    Term,
    Tuple,
    as_dtype,
    describe,
    from_python,
    rebuild,
    subscripted,
)
from vyre.ir import ops
from vyre.ir.nodes import Const, Value
from vyre.ir.types import BOOL, I32


def accessible(term: Term, *, read: bool = False, write: bool = False) -> Value:
    """The array that `term` is, if it may be used so."""
    if not isinstance(term, Array):
        message = f"expected an array, not {describe(term)}"
        fix = "use a parameter that is declared In, Out or InOut."
        if isinstance(term, Tuple):
            fix = "a tuple does not change; make a new one, or use vy.local(T, n)."
        raise CompileError(Code.WRONG_TYPE, message, fix)
    name, element = term.value.name, term.value.array.element
    if read and term.access == "out":
        message = f"cannot read {name}, which is declared Out"
    elif write and term.access == "in":
        message = f"cannot write to {name}, which is declared In"
    else:
        return term.value
    raise CompileError(Code.BAD_ACCESS, message, f"declare it as InOut[{element}].")


def indices(ctx: Context, array: Value, index: Term) -> list[Value]:
    items = index.items if isinstance(index, Tuple) else (index,)
    rank = array.array.rank
    if len(items) != rank:
        raise CompileError(
            Code.BAD_INDEX,
            f"{array.name} has {rank} {'axis' if rank == 1 else 'axes'}, not {len(items)}",
            f"give one index for each, as in {subscripted(array)}, or reshape the argument.",
        )
    return [conversions.integer(ctx, item, "an index") for item in items]


def element(ctx: Context, array: Value, term: Term, node: ast.AST | None = None) -> Value:
    """`term` as a value to store in `array`."""
    type = array.array.element
    return conversions.lossless(ctx, term, type, f"the {type} array {array.name}", node)


def loaded(array: Term, element: Value) -> Scalar:
    assert isinstance(array, Array)
    return Scalar(element, array.elements)


def subscript(ctx: Context, base: Term, index: Term) -> Term:
    if not isinstance(base, Tuple):
        array = accessible(base, read=True)
        return loaded(base, ctx.emit(ops.LOAD, array, *indices(ctx, array, index)))
    count = len(base.items)
    # Only a literal counts from the end, as only a literal cannot turn negative by mistake.
    known, is_literal = known_integer(index), isinstance(index, Literal)
    if known is not None and -count * is_literal <= known < count:
        return base.items[known]
    if not count or (known is not None and is_literal):
        message = f"the index is out of range for {describe(base)}"
        raise CompileError(Code.BAD_INDEX, message, "use an index below the tuple's length.")
    position = conversions.integer(ctx, index, "an index")
    ctx.do(ops.CHECK_INDEX, position, Const(I32, count), attr=("a tuple", 1))
    literals = tuple(item.value for item in base.items if isinstance(item, Literal))
    if len(literals) == count:
        return Choice(ctx.cast(position, I32), literals)
    pattern = reduce(lambda a, b: join(a, b, "the tuple's item"), base.items)
    if isinstance(pattern, Conflict):
        raise pattern.error
    chosen = conform(ctx, base.items[0], pattern)
    for k, item in enumerate(base.items[1:], 1):
        is_k = ctx.emit(ops.EQ, ctx.cast(position, I32), Const(I32, k))
        pairs = zip(conform(ctx, item, pattern), chosen, strict=True)
        chosen = [ctx.emit(ops.SELECT, is_k, new, old) for new, old in pairs]
    return rebuild(pattern, iter(chosen))


def shape(ctx: Context, array: Value) -> list[Term]:
    return [
        Scalar(
            ctx.emit(ops.DIM, array, attr=axis) if size is None else Const(I32, size),
            Origin.COMPUTED,
        )
        for axis, size in enumerate(array.array.shape)
    ]


def attribute(ctx: Context, base: Term, name: str) -> Term:
    known: tuple[str, ...] = ()
    match base, name:
        case Array(), "dtype":
            return Static(base.value.array.element)
        case Array(), "ndim":
            return Literal(base.value.array.rank)
        case Array(), "shape":
            return Tuple(tuple(shape(ctx, base.value)))
        case Array(), "size":
            sizes = [conversions.typed(ctx, size).value for size in shape(ctx, base.value)]
            return Scalar(reduce(lambda a, b: ctx.emit(ops.MUL, a, b), sizes), Origin.COMPUTED)
        case Array(), _:
            known = ("dtype", "ndim", "shape", "size")
        case Scalar() | Literal() | Choice(), "dtype":
            type = conversions.type_of(base)
            if type is BOOL or (isinstance(base, Scalar) and not base.unnamed):
                return Static(type)
            return Static(float if type.is_float else int)
        case Static(), _ if dtype := as_dtype(base):
            known = ("itemsize", "kind", "type")
            if name == "type":
                return base
            if name in known:
                return from_python(getattr(dtype.dtype, name))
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
