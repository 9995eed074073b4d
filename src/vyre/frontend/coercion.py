"""Convert a term to any layout: by a call of a type, for an annotation, or to store it."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from math import prod

from vyre.errors import Code, CompileError
from vyre.frontend import complex_numbers, conversions, halves, lifting, operators, views
from vyre.frontend.annotations import NumberSpec
from vyre.frontend.context import Context
from vyre.frontend.layouts import (
    C64,
    C128,
    COMPLEX,
    ComplexType,
    HalfType,
    NumberType,
    SmallType,
    title,
)
from vyre.frontend.small_arrays import usage
from vyre.frontend.values import (
    Array,
    Complex,
    Half,
    Literal,
    Scalar,
    Static,
    Term,
    Tuple,
    View,
    describe,
    number,
)
from vyre.ir.types import BOOL, F32, F64, ScalarType


class Rule(Enum):
    CALL = auto()  # It may wrap, saturate and round.
    DECLARE = auto()  # As for a store, but any integer suits a float.
    STORE = auto()  # It loses nothing but the last bits of an unnamed float.


def coerce(
    ctx: Context,
    term: Term,
    wanted: NumberType | SmallType,
    rule: Rule = Rule.CALL,
    place: str = "",
    node: ast.AST | None = None,
) -> Term:
    """`place` completes "cannot store f32 in"."""
    match wanted:
        case SmallType():
            numbers = _numbers(ctx, term, wanted.shape)
            if numbers is None:
                message = f"{place} needs a {SmallType(wanted.shape)}, not {describe(term)}"
                raise CompileError(Code.WRONG_TYPE, message, "give it a value of that shape.")
            if element := wanted.element:
                numbers = [coerce(ctx, x, element, rule, place, node) for x in numbers]
            return lifting.arranged(iter(lifting.common(ctx, numbers)), wanted.shape)
        case ComplexType():
            parts = complex_numbers.parts(term)
            try:
                return Complex(tuple(coerce(ctx, x, wanted.part, rule, place) for x in parts))
            except CompileError as error:
                if error.code != Code.LOSSY_STORE:
                    raise
                raise conversions.lossy(term, wanted.name, place, node) from None
        case HalfType():
            is_float = conversions.type_of(number(term)).is_float
            if rule is Rule.CALL or (rule is Rule.DECLARE and not is_float):
                return halves.rounded(ctx, term, wanted)
            return halves.lossless(ctx, term, wanted, place, node)
        case NumberSpec() if rule is Rule.CALL:
            return conversions.python_number(ctx, number(term), wanted.kind)
        case ScalarType() if rule is Rule.CALL:
            is_test = wanted is BOOL and isinstance(term, Complex)
            given = conversions.truth(ctx, term) if is_test else number(term)
            return Scalar(conversions.convert(ctx, given, wanted))
        case ScalarType() if rule is Rule.STORE:
            return Scalar(conversions.lossless(ctx, term, wanted, place, node))
    kind = wanted.kind if isinstance(wanted, NumberSpec) else wanted
    return conversions.declared(ctx, term, kind, place, node)


def _numbers(ctx: Context, term: Term, shape: Sequence[int]) -> list[Term] | None:
    """Those of a vector, of tuples or of a view, row by row. None if it has another shape."""
    term = views.settled(ctx, term)
    if not shape:
        return None if isinstance(term, Tuple | Array | View) else [term]
    items: Sequence[Term] = ()
    if isinstance(term, Array | View):
        items = views.rows(ctx, views.as_view(term), shape[0])
    elif isinstance(term, Tuple):
        items = term.items
    rows = [_numbers(ctx, item, shape[1:]) for item in items]
    if len(rows) != shape[0] or any(row is None for row in rows):
        return None
    return [x for row in rows for x in row or ()]


def type_of(term: Term) -> NumberType:
    """The type of a number, or of a vector's numbers, as its `.dtype` names it."""
    first = lifting.numbers_of(term)[0]
    if isinstance(first, Half):
        half: HalfType = first.named
        return half
    if isinstance(first, Complex):
        kind = conversions.real_kind(complex_numbers.parts(first))
        return COMPLEX if kind.unnamed else C64 if kind.type is F32 else C128
    type = conversions.type_of(number(first))
    if type is BOOL or (isinstance(first, Scalar) and not first.unnamed):
        return type
    return NumberSpec(float if type.is_float else int)


def construct(ctx: Context, wanted: NumberType | SmallType, args: Sequence[Term]) -> Term:
    """A call of a type."""
    if isinstance(wanted, SmallType):
        return _small(ctx, wanted, args)
    if isinstance(wanted, ComplexType) and len(args) == 2:
        args = [_complex(ctx, *args)]
    if len(args) != 1:
        message = f"{title(wanted)} converts exactly one number"
        raise CompileError(Code.BAD_CALL, message, f"call it as {title(wanted)}(x).")
    (term,) = args
    if wanted is COMPLEX:  # It joins two parts, and leaves their type alone.
        return lifting.each(ctx, lambda x: _complex(ctx, x, Literal(0.0)), term)
    is_text = isinstance(term, Static) and isinstance(term.object, str)
    if isinstance(term, Static) and is_text and wanted in (F32, F64, NumberSpec(float)):
        with suppress(ValueError):
            term = Literal(float(term.object))
    if isinstance(term, Tuple) and wanted is BOOL:
        term = conversions.truth(ctx, term)
    return lifting.each(ctx, lambda x: coerce(ctx, x, wanted), term)


def _complex(ctx: Context, real: Term, imaginary: Term) -> Term:
    if isinstance(real, Complex) or isinstance(imaginary, Complex):
        if isinstance(imaginary, Literal) and not imaginary.value:
            return real
        turned = operators.binary(ctx, ast.Mult, Complex((Literal(0.0), Literal(1.0))), imaginary)
        return operators.binary(ctx, ast.Add, real, turned)
    parts = lifting.common(ctx, [number(real), number(imaginary), Literal(0.0)])
    return Complex(tuple(parts[:2]))


def _small(ctx: Context, wanted: SmallType, args: Sequence[Term]) -> Term:
    count = prod(wanted.shape)
    given = args[0] if len(args) == 1 else Tuple(tuple(args)) if args else Literal(0.0)
    if not isinstance(given, Tuple | Array | View):
        given = Tuple((given,) * count)
    is_flat = isinstance(given, Tuple) and len(given.items) == count
    numbers = _numbers(ctx, given, [count] if is_flat else wanted.shape)
    if numbers is None:
        what = describe(args[0]) if len(args) == 1 else f"these {len(args)} values"
        raise CompileError(Code.BAD_CALL, f"cannot make a {wanted} of {what}", usage(wanted))
    return coerce(ctx, lifting.arranged(iter(numbers), wanted.shape), wanted)
