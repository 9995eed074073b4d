"""Extend an operation on real scalars to vectors, matrices, small floats and complex numbers."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import wraps

from vyre.errors import Code, CompileError
from vyre.frontend import complex_numbers, conversions, halves
from vyre.frontend.context import Context
from vyre.frontend.values import (
    Array,
    Complex,
    Half,
    Literal,
    Origin,
    Scalar,
    Term,
    Tuple,
    Vector,
    View,
    describe,
    number,
)
from vyre.ir.types import BOOL

# It takes the context, and then terms.
Lowering = Callable[..., Term]


def is_lifted(*terms: Term) -> bool:
    return any(isinstance(term, Vector | Half | Complex) for term in terms)


def numbers_of(term: Term) -> list[Term]:
    """Row by row."""
    return [x for item in term.items for x in numbers_of(item)] if type(term) is Vector else [term]


def arranged(numbers: Iterator[Term], shape: Sequence[int]) -> Term:
    if not shape:
        return next(numbers)
    return Vector(tuple(arranged(numbers, shape[1:]) for _ in range(shape[0])))


def shape(term: Term) -> tuple[int, ...]:
    return term.shape if isinstance(term, Vector) else ()


def common(ctx: Context, terms: Sequence[Term]) -> list[Term]:
    """Numbers, in the type in which they would be added. Literals alone stay literals."""
    if any(isinstance(term, Complex) for term in terms):
        parts = common(ctx, [part for term in terms for part in complex_numbers.parts(term)])
        return [Complex(pair) for pair in zip(parts[::2], parts[1::2], strict=True)]
    if half := halves.common_type(terms):
        return [halves.rounded(ctx, term, half) for term in terms]
    numbers = list(map(number, terms))
    kind = conversions.common_kind(numbers, "combine")
    literals = [term.value for term in numbers if isinstance(term, Literal)]
    if len(literals) == len(numbers) and all(
        conversions.fits(Literal(x), kind.type) for x in literals
    ):
        python = float if kind.type.is_float else bool if kind.type is BOOL else int
        return [Literal(python(value)) for value in literals]
    origins = {
        term.origin for term in numbers if isinstance(term, Scalar) and term.type is not BOOL
    }
    if kind.unnamed and origins <= {Origin.LITERAL}:
        kind = kind._replace(origin=Origin.LITERAL)
    return [kind.of(conversions.promote(ctx, term, kind.type)) for term in numbers]


def as_vector(ctx: Context, term: Term) -> Term:
    """A plain tuple of numbers, or of rows, as a vector or a matrix. Anything else is unchanged."""
    if isinstance(term, Array | View):
        message = "expected a number, a vector or a matrix, not an array"
        fix = "index it, loop as in sum(x * x for x in row), or read it with vy.vec3(row)."
        raise CompileError(Code.WRONG_TYPE, message, fix)
    if type(term) is not Tuple or term.named:
        return term
    rows = [as_vector(ctx, item) for item in term.items]
    shapes = set(map(shape, rows))
    if len(shapes) != 1 or len(inner := shapes.pop()) > 1:
        message = f"{describe(term)} is neither a vector nor a matrix"
        raise CompileError(Code.WRONG_TYPE, message, "give it numbers, or rows of one length.")
    numbers = common(ctx, [x for row in rows for x in numbers_of(row)])
    return arranged(iter(numbers), (len(rows), *inner))


def mismatch(a: Term, b: Term, fix: str = "give them the same size.") -> CompileError:
    message = f"the shapes of {describe(a)} and {describe(b)} do not match"
    return CompileError(Code.WRONG_TYPE, message, fix)


def each(ctx: Context, function: Callable[..., Term], *terms: Term) -> Term:
    """Apply a function of numbers to each component, with NumPy's broadcasting."""
    if not any(isinstance(term, Vector) for term in terms):
        return function(*terms)
    terms = tuple(as_vector(ctx, term) for term in terms)
    largest = max(terms, key=lambda term: len(shape(term)))
    whole = shape(largest)
    for term in terms:
        if shape(term) != whole[len(whole) - len(shape(term)) :]:
            first, second = sorted((largest, term), key=terms.index)
            raise mismatch(first, second)
    columns = (
        term.items if isinstance(term, Vector) and term.shape == whole else [term] * whole[0]
        for term in terms
    )
    results = [each(ctx, function, *operands) for operands in zip(*columns, strict=True)]
    if tuples := [result.items for result in results if type(result) is Tuple]:  # As of divmod.
        return Tuple(tuple(map(Vector, zip(*tuples, strict=True))))
    return Vector(tuple(results))


def lift(
    ctx: Context,
    real: Lowering,
    terms: Sequence[Term],
    complex: Lowering | None = None,
    is_exact: bool = False,
) -> Term:
    """If the operation `is_exact`, a small float needs no rounding after it."""

    def on_numbers(*numbers: Term) -> Term:
        if any(isinstance(term, Complex) for term in numbers):
            if complex is None:
                raise complex_numbers.not_defined()
            return complex(ctx, *numbers)
        if half := halves.common_type(numbers):
            operands = [number(halves.rounded(ctx, term, half)) for term in numbers]
            return halves.holding(ctx, real(ctx, *operands), half, is_exact)
        return real(ctx, *(number(term) if isinstance(term, Half) else term for term in numbers))

    return each(ctx, on_numbers, *terms)


def lifted(real: Lowering, complex: Lowering | None = None, is_exact: bool = False) -> Lowering:
    """The lowering of a function, for all of those types."""

    @wraps(real)
    def lowering(ctx: Context, *args: Term, **keywords: Term) -> Term:
        if not is_lifted(*args, *keywords.values()):
            return real(ctx, *args, **keywords)
        bound = inspect.signature(real).bind(ctx, *args, **keywords)
        return lift(
            ctx, lambda *given: real(*given, **bound.kwargs), bound.args[1:], complex, is_exact
        )

    return lowering
