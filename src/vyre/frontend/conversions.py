"""Which type two numbers meet in, and when a number may change its type unasked.

A number whose width the user never named is Python's. Such a float is an f64. Such an integer is
exact: it is held in any integer type that has room, and what could leave that room is `CHECKED`.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Sequence
from types import FunctionType, NoneType
from typing import Any, NamedTuple

import numpy as np

from vyre.errors import Code, CompileError, brief
from vyre.frontend import methods
from vyre.frontend.context import Context
from vyre.frontend.source import Helper
from vyre.frontend.values import (
    Complex,
    Literal,
    Number,
    Origin,
    Scalar,
    Static,
    Term,
    Tuple,
    Untyped,
    Vector,
    describe,
    number,
)
from vyre.ir import ops
from vyre.ir.nodes import Const, Value
from vyre.ir.types import BOOL, F32, F64, I32, I64, U64, ScalarType


class Kind(NamedTuple):
    """What a result is to be."""

    type: ScalarType
    origin: Origin = Origin.NAMED

    def of(self, value: Value) -> Scalar:
        return Scalar(value, self.origin)

    @property
    def unnamed(self) -> bool:
        return self.origin is not Origin.NAMED

    @property
    def is_exact(self) -> bool:
        return self.unnamed and self.type.is_integer


def quote(node: ast.AST | None) -> str:
    """An expression as the user would write it in a cast."""
    text = ast.unparse(node) if node and sum(1 for _ in ast.walk(node)) < 20 else "..."
    text = re.sub(r"\.\$\w+", "", text)  # What reductions.py adds to a generator's variables.
    return text if len(text) <= 40 else "..."


def _fits(value: Any, type: ScalarType) -> bool:
    if isinstance(value, float) and not math.isfinite(value):
        return type.is_float
    if type.is_float:
        return abs(value) < 2**1024 - 2**970 and math.isfinite(Const(type, float(value)).value)
    return bool(value == int(value) and type.min <= value <= type.max)


def fits(term: Untyped, type: ScalarType) -> bool:
    """Whether the literal is in the range of `type`; a float type may round it."""
    return all(_fits(option, type) for option in term.options)


def type_of(term: Number) -> ScalarType:
    """For a literal, the type that holds it where nothing else decides, if any does."""
    if isinstance(term, Scalar):
        return term.type
    if any(isinstance(option, float) for option in term.options):
        return F64
    if all(isinstance(option, bool) for option in term.options):
        return BOOL
    return I32 if fits(term, I32) else U64 if max(term.options) > I64.max else I64


def does_not_fit(term: Untyped, type: ScalarType) -> CompileError:
    value = brief(next(option for option in term.options if not _fits(option, type)))
    roomy = type_of(term)
    fix = f"give it a type that holds it, as in {roomy}({value})."
    if not fits(term, roomy):
        fix = "use a smaller number."
    return CompileError(Code.LITERAL_RANGE, f"{value} does not fit {type}", fix)


def _constant(value: Any, type: ScalarType) -> Const:
    if isinstance(value, int) and not (type.is_float and abs(value) > F64.max):
        return Const(type, value)
    if isinstance(value, int) and type is F32 and abs(value) < 1 << 64:
        # Going through a Python float would round twice.
        return Const(type, math.copysign(float(np.uint64(abs(value)).astype(type.dtype)), value))
    try:
        lanes = np.array([float(value)])
    except OverflowError:
        raise does_not_fit(Literal(value), type) from None
    with np.errstate(all="ignore"):
        return Const(type, ops.CAST.evaluate(type, lanes).item())


def as_written(term: Number) -> Number:
    """The literal that an unnamed variable holds at this point, if it holds one."""
    if isinstance(term, Scalar) and term.unnamed and type(term.value) is Const:
        return Literal(term.value.value)
    return term


def convert(ctx: Context, term: Number, type: ScalarType) -> Value:
    """The conversion that calling a type makes: integers wrap, and floats saturate."""
    term = as_written(term)
    if isinstance(term, Scalar):
        return ctx.cast(term.value, type)
    value: Value = _constant(term.options[-1], type)
    if not isinstance(term, Literal):
        for position, option in enumerate(term.options[:-1]):
            chosen = ctx.emit(ops.EQ, term.index, Const(I32, position))
            value = ctx.emit(ops.SELECT, chosen, _constant(option, type), value)
    return value


def promote(ctx: Context, term: Number, type: ScalarType) -> Value:
    """`term` as an operand of type `type`. An integer type that lacks room for it is a fault."""
    term = as_written(term)
    if not isinstance(term, Scalar):
        if not fits(term, type):
            raise does_not_fit(term, type)
    elif type.is_integer and not type.holds(term.type):
        return ctx.checked(ops.CAST, type, term.value)
    return convert(ctx, term, type)


def typed(ctx: Context, term: Term) -> Scalar:
    """`term`, held in a type if it is a literal."""
    term = number(term)
    if isinstance(term, Scalar):
        return term
    type = type_of(term)
    return Scalar(promote(ctx, term, type), Origin.NAMED if type is BOOL else Origin.LITERAL)


def integer(ctx: Context, term: Term, what: str) -> Value:
    """An integer of whichever type it has."""
    scalar = typed(ctx, term)
    if scalar.type.is_float:
        fix = "divide with // instead of /, or drop the fraction with int(x)."
        message = f"{what} must be an integer, not {describe(scalar)}"
        raise CompileError(Code.WRONG_TYPE, message, fix)
    return ctx.cast(scalar.value, I32) if scalar.type is BOOL else scalar.value


def python_number(ctx: Context, term: Number, kind: type) -> Scalar:
    """What `int(term)` or `float(term)` gives."""
    if kind is float:
        return Scalar(promote(ctx, term, F64), Origin.COMPUTED)
    if isinstance(term, Literal) and isinstance(term.value, float) and math.isfinite(term.value):
        term = Literal(int(term.value))
    held = type_of(term)
    if held.is_float:
        return Scalar(ctx.checked(ops.CAST, I64, typed(ctx, term).value), Origin.COMPUTED)
    return Scalar(promote(ctx, term, _holder([held])), Origin.COMPUTED)


def lossless(
    ctx: Context, term: Term, type: ScalarType, place: str, node: ast.AST | None = None
) -> Value:
    """`term` as a `type` that holds it. `place` completes "cannot store f32 in".

    An unnamed float is rounded. Whether an unnamed integer fits is decided by its value.
    """
    term = as_written(number(term))
    if isinstance(term, Scalar):
        if term.unnamed and term.type.is_integer and type is not BOOL:
            if not type.holds(term.type):
                return ctx.checked(ops.CAST, type, term.value)
        exact = type.holds(term.type) or (term.unnamed and type.is_float)
    elif not fits(term, type):
        raise does_not_fit(term, type)
    else:
        exact = all(isinstance(o, float) or _constant(o, type).value == o for o in term.options)
    if not exact:
        raise lossy(term, type.name, place, node)
    return convert(ctx, term, type)


def lossy(term: Term, conversion: str, place: str, node: ast.AST | None) -> CompileError:
    return CompileError(
        Code.LOSSY_STORE,
        f"cannot store {describe(term)} in {place} without losing information",
        f"use a type that holds it, or accept the loss with {conversion}({quote(node)}).",
    )


def declared(
    ctx: Context, term: Term, wanted: ScalarType | type, place: str, node: ast.AST | None = None
) -> Scalar:
    """`term` for something annotated with a type, `int` or `float`. An integer suits a float."""
    term = number(term)
    is_float = type_of(term).is_float
    if isinstance(wanted, ScalarType):
        if wanted.is_float and not is_float:
            return Scalar(promote(ctx, term, wanted))
        return Scalar(lossless(ctx, term, wanted, place, node))
    if wanted is int and is_float and (isinstance(term, Scalar) or not fits(term, I64)):
        raise lossy(term, "int", place, node)
    return python_number(ctx, term, wanted)


def meet(a: ScalarType, b: ScalarType) -> ScalarType | None:
    """The type of an operation on `a` and `b`, or None for integers that do not mix."""
    if a.is_float != b.is_float:
        return a if a.is_float else b
    return a if a.holds(b) else b if b.holds(a) else None


def _holder(types: Sequence[ScalarType]) -> ScalarType:
    """Where unnamed integers of these types are held together. Only a u64 can lack room."""
    return U64 if U64 in types else I32 if all(map(I32.holds, types)) else I64


def mixed_integers(
    verb: str, types: Sequence[ScalarType], nodes: Sequence[ast.AST | None]
) -> CompileError:
    left, right = (*nodes, None, None)[:2]
    first, second = types
    as_second = f"{second}({quote(left)})"
    fix = f"convert a side whose value fits, as in {as_second} or {first}({quote(right)})."
    if I64.holds(first) and I64.holds(second):
        fix = f"convert one side, as in i64({quote(right)}), or {as_second} if its value fits."
    return CompileError(Code.MIXED_INTEGERS, f"cannot {verb} {first} and {second}", fix)


def _named(terms: Sequence[Number]) -> list[ScalarType]:
    """A bool has no width to name."""
    return [t.type for t in terms if isinstance(t, Scalar) and not (t.unnamed or t.type is BOOL)]


def _origin(terms: Sequence[Number]) -> Origin:
    """Of an unnamed number that is computed from `terms`."""
    is_wide = any(isinstance(term, Scalar) and term.origin is Origin.WIDE for term in terms)
    return Origin.WIDE if is_wide or {I64, U64} & set(_named(terms)) else Origin.COMPUTED


def real_kind(terms: Sequence[Number]) -> Kind:
    """The float type in which `terms` are combined."""
    named, floats = _named(terms), [term for term in terms if type_of(term).is_float]
    if F64 in named or (F32 in named and _origin(floats) is not Origin.WIDE):
        return Kind(F64 if F64 in named else F32)
    return Kind(F64, _origin(terms))


def common_kind(terms: Sequence[Number], verb: str, nodes: Sequence[ast.AST | None] = ()) -> Kind:
    """The type in which `terms` are combined. Literals take the type of the others."""
    types, named = list(map(type_of, terms)), _named(terms)
    if any(type.is_float for type in types):
        return real_kind(terms)
    if all(type is BOOL for type in types):
        return Kind(BOOL)
    if not named or any(isinstance(term, Scalar) and term.unnamed for term in terms):
        return Kind(_holder(types), _origin(terms))
    # The widest goes first, so that the order of the operands cannot matter.
    widest = max(named, key=lambda type: type.bits)
    for other in named:
        if meet(widest, other) is None:
            raise mixed_integers(verb, sorted((widest, other), key=named.index), nodes)
    return Kind(widest)


def numeric(kind: Kind) -> Kind:
    """As in Python, a bool counts as an integer in arithmetic."""
    return Kind(I32, Origin.COMPUTED) if kind.type is BOOL else kind


def truth(ctx: Context, term: Term) -> Literal | Scalar:
    if isinstance(term, Vector):
        message = f"{describe(term)} is neither true nor false"
        raise CompileError(Code.WRONG_TYPE, message, "use np.any or np.all.")
    if isinstance(term, Complex):
        return Scalar(ctx.emit(ops.OR, *(convert(ctx, number(x), BOOL) for x in term.items)))
    if isinstance(term, Tuple):
        own = methods.call(ctx, term, "__bool__") or methods.call(ctx, term, "__len__")
        return truth(ctx, own) if own else Literal(bool(term.items))
    if isinstance(term, Static) and isinstance(term.object, NoneType | str | Helper | FunctionType):
        return Literal(bool(term.object))
    term = number(term)
    if isinstance(term, Literal):
        return Literal(bool(term.value))
    return Scalar(convert(ctx, term, BOOL))
