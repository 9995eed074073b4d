"""The linear algebra of vectors and matrices, spelled out in scalars."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce, wraps

import numpy as np

from vyre.errors import Code, CompileError
from vyre.frontend import (
    coercion,
    complex_numbers,
    conversions,
    halves,
    lifting,
    numeric,
    operators,
)
from vyre.frontend.constants import constant_integer
from vyre.frontend.context import Context
from vyre.frontend.indexing import items_of, transposed
from vyre.frontend.lifting import Lowering, numbers_of
from vyre.frontend.values import (
    NONE,
    Complex,
    Literal,
    Origin,
    Scalar,
    Static,
    Term,
    Vector,
    describe,
    number,
    type_named,
)
from vyre.ir.nodes import Const
from vyre.ir.types import BOOL, I32

_MAX_SIZE = 4


def _vector(ctx: Context, term: Term, rank: int | None = None) -> Vector:
    found = lifting.as_vector(ctx, term)
    if isinstance(found, Vector) and rank in (None, len(found.shape)):
        return found
    wanted = {None: "a vector or a matrix", 1: "a vector", 2: "a matrix"}[rank]
    message = f"expected {wanted}, not {describe(found)}"
    raise CompileError(Code.WRONG_TYPE, message, "make one with vy.vec3(...) or vy.mat3(...).")


def _square(ctx: Context, term: Term) -> Vector:
    matrix = _vector(ctx, term, 2)
    if matrix.shape[0] != matrix.shape[1] or matrix.shape[0] > _MAX_SIZE:
        message = f"expected a square matrix of up to {_MAX_SIZE} rows, not {describe(matrix)}"
        raise CompileError(Code.WRONG_TYPE, message, "use a mat2, a mat3 or a mat4.")
    return matrix


def _in_f32(lowering: Lowering) -> Lowering:
    """Small floats accumulate in f32, and only the result is rounded."""

    @wraps(lowering)
    def widened(ctx: Context, *terms: Term) -> Term:
        terms = tuple(lifting.as_vector(ctx, term) for term in terms)
        half = halves.common_type([x for term in terms for x in numbers_of(term)])
        if half is None:
            return lowering(ctx, *terms)
        wide = (lifting.each(ctx, lambda x: number(halves.rounded(ctx, x, half)), t) for t in terms)
        return halves.holding(ctx, lowering(ctx, *wide), half)

    return widened


def _fold(ctx: Context, kind: type[ast.operator], terms: Sequence[Term]) -> Term:
    return reduce(partial(operators.binary, ctx, kind), terms)


def _times(ctx: Context, a: Term, b: Term) -> Term:
    return operators.binary(ctx, ast.Mult, a, b)


def _as_floats(ctx: Context, small: Vector) -> Term:
    numbers = lifting.common(ctx, [*numbers_of(small), Literal(0.0)])
    return lifting.arranged(iter(numbers), small.shape)


@_in_f32
def matmul(ctx: Context, left: Term, right: Term, /) -> Term:
    a, b = _vector(ctx, left), _vector(ctx, right)
    if a.shape[-1] != b.shape[0]:
        raise lifting.mismatch(a, b, "give the left one a column for each row of the right.")

    def row(factors: Term) -> Term:
        if all(
            isinstance(x, Scalar) and x.value.type is BOOL for x in (*numbers_of(a), *numbers_of(b))
        ):
            both = partial(operators.binary, ctx, ast.BitAnd)
            return _fold(ctx, ast.BitOr, list(map(both, items_of(factors), b.items)))
        products = map(partial(_times, ctx), items_of(factors), b.items)
        return _fold(ctx, ast.Add, list(products))

    return Vector(tuple(map(row, a.items))) if a.shape[1:] else row(a)


def _dot(ctx: Context, a: Term, b: Term, /) -> Term:
    a, b = lifting.as_vector(ctx, a), lifting.as_vector(ctx, b)
    return matmul(ctx, a, b) if lifting.shape(a) and lifting.shape(b) else _times(ctx, a, b)


def _vdot(ctx: Context, a: Term, b: Term, /) -> Term:
    conjugate = lifting.each(ctx, partial(complex_numbers.conjugate, ctx), _vector(ctx, a))
    return matmul(ctx, *(Vector(tuple(numbers_of(x))) for x in (conjugate, _vector(ctx, b))))


def _cross(ctx: Context, left: Term, right: Term, /) -> Term:
    a, b = _vector(ctx, left, 1), _vector(ctx, right, 1)
    if a.shape != b.shape or a.shape not in ((2,), (3,)):
        raise lifting.mismatch(a, b, "take the cross product of two vec3, or of two vec2.")

    def area(j: int, k: int) -> Term:
        products = _times(ctx, a.items[j], b.items[k]), _times(ctx, a.items[k], b.items[j])
        return _fold(ctx, ast.Sub, products)

    return area(0, 1) if a.shape == (2,) else Vector((area(1, 2), area(2, 0), area(0, 1)))


def _outer(ctx: Context, a: Term, b: Term, /) -> Term:
    row = _vector(ctx, b, 1)
    return Vector(tuple(_times(ctx, x, row) for x in _vector(ctx, a, 1).items))


@_in_f32
def _norm(ctx: Context, x: Term, /) -> Term:
    numbers = numbers_of(_as_floats(ctx, _vector(ctx, x)))
    reals = [part for z in numbers for part in (z.items if isinstance(z, Complex) else [z])]
    total = _fold(ctx, ast.Add, [_times(ctx, part, part) for part in reals])
    return numeric.LOWERINGS[math.sqrt](ctx, total)


def _minors(ctx: Context, matrix: Term) -> Callable[[tuple[int, ...], tuple[int, ...]], Term]:
    """The determinant of some rows and columns. Each is computed once."""
    entries = list(map(items_of, items_of(matrix)))

    @cache
    def minor(rows: tuple[int, ...], columns: tuple[int, ...]) -> Term:
        if len(rows) < 2:
            return entries[rows[0]][columns[0]] if rows else Literal(1.0)
        total: Term = NONE
        for k, column in enumerate(columns):
            rest = minor(rows[1:], columns[:k] + columns[k + 1 :])
            product = _times(ctx, entries[rows[0]][column], rest)
            total = _fold(ctx, ast.Sub if k % 2 else ast.Add, [total, product]) if k else product
        return total

    return minor


@_in_f32
def _determinant(ctx: Context, a: Term, /) -> Term:
    every = tuple(range(len(items_of(matrix := _square(ctx, a)))))
    return _minors(ctx, _as_floats(ctx, matrix))(every, every)


@_in_f32
def _inverse(ctx: Context, a: Term, /) -> Term:
    every = tuple(range(len(items_of(matrix := _square(ctx, a)))))
    minor = _minors(ctx, _as_floats(ctx, matrix))
    scale = operators.binary(ctx, ast.Div, Literal(1.0), minor(every, every))
    scales = scale, operators.unary(ctx, ast.USub, scale)
    others = [every[:k] + every[k + 1 :] for k in every]
    entries = (
        _times(ctx, minor(others[j], others[i]), scales[(i + j) % 2]) for i in every for j in every
    )
    return lifting.arranged(entries, matrix.shape)


def _along(ctx: Context, small: Term, axis: Term, combine: Callable[[list[Term]], Term]) -> Term:
    found = _vector(ctx, small)
    if isinstance(axis, Static) and axis.object is None:
        return combine(numbers_of(found))
    rank, given = len(found.shape), constant_integer(axis, "an axis")
    if not -rank <= given < rank:
        message = f"{describe(found)} has no axis {given}"
        raise CompileError(Code.BAD_INDEX, message, f"use an axis below {rank}.")
    if rank == 1:
        return combine(numbers_of(found))
    lines = found if given % 2 else transposed(found)
    return Vector(tuple(combine(numbers_of(line)) for line in lines.items))


def _accumulate(kind: type[ast.operator], ctx: Context, a: Term, /, axis: Term = NONE) -> Term:
    def combine(terms: list[Term]) -> Term:
        if isinstance(terms[0], Scalar) and not terms[0].type.is_float:  # Integers do not wrap.
            terms = [Scalar(Const(I32, kind is ast.Mult), Origin.COMPUTED), *terms]
        return _fold(ctx, kind, terms)

    return _in_f32(lambda ctx, x: _along(ctx, x, axis, combine))(ctx, a)


def _mean(ctx: Context, a: Term, /, axis: Term = NONE) -> Term:
    def combine(terms: list[Term]) -> Term:
        return _fold(
            ctx, ast.Div, [_accumulate(ast.Add, ctx, Vector(tuple(terms))), Literal(len(terms))]
        )

    return _in_f32(lambda ctx, x: _along(ctx, x, axis, combine))(ctx, a)


def _extreme(function: object, ctx: Context, a: Term, /, axis: Term = NONE) -> Term:
    lowering = numeric.LOWERINGS[function]
    return _along(ctx, a, axis, lambda terms: lowering(ctx, Vector(tuple(terms))))


def _logical(kind: type[ast.operator], ctx: Context, a: Term, /, axis: Term = NONE) -> Term:
    def combine(terms: list[Term]) -> Term:
        return _fold(ctx, kind, [conversions.truth(ctx, term) for term in terms])

    return _along(ctx, a, axis, combine)


def _transpose(ctx: Context, a: Term, /) -> Term:
    return transposed(_vector(ctx, a))


def _diag(ctx: Context, v: Term, /) -> Term:
    small = _vector(ctx, v)
    if small.shape[1:]:
        return Vector(tuple(items_of(small.items[k])[k] for k in range(min(small.shape))))
    *numbers, zero = lifting.common(ctx, [*small.items, Literal(False)])
    every = range(len(numbers))
    return Vector(
        tuple(Vector(tuple(numbers[i] if i == j else zero for j in every)) for i in every)
    )


def _trace(ctx: Context, a: Term, /) -> Term:
    return _accumulate(ast.Add, ctx, _diag(ctx, _vector(ctx, a, 2)))


def _identity(ctx: Context, n: Term, /, *, dtype: Term = NONE) -> Term:
    size = constant_integer(n, "the size of a matrix")
    if not 2 <= size <= _MAX_SIZE:
        message = f"a matrix has 2 to {_MAX_SIZE} rows, not {size}"
        raise CompileError(Code.BAD_CALL, message, "use vy.local(T, (n, n)) for a larger one.")
    matrix = _diag(ctx, Vector((Literal(1.0),) * size))
    return matrix if dtype is NONE else astype(ctx, matrix, dtype)


def astype(ctx: Context, x: Term, dtype: Term, /) -> Term:
    type = type_named(dtype)
    return lifting.each(ctx, lambda term: coercion.coerce(ctx, term, type), x)


def _copy(ctx: Context, a: Term, /) -> Term:
    return _vector(ctx, a)


LOWERINGS: dict[object, Lowering] = {
    np.all: partial(_logical, ast.BitAnd),
    np.any: partial(_logical, ast.BitOr),
    np.copy: _copy,
    np.cross: _cross,
    np.diag: _diag,
    np.dot: _dot,
    np.eye: _identity,
    np.identity: _identity,
    np.linalg.det: _determinant,
    np.linalg.inv: _inverse,
    np.linalg.norm: _norm,
    np.matmul: matmul,
    np.max: partial(_extreme, max),
    np.mean: _mean,
    np.min: partial(_extreme, min),
    np.outer: _outer,
    np.prod: partial(_accumulate, ast.Mult),
    np.sum: partial(_accumulate, ast.Add),
    np.trace: _trace,
    np.transpose: _transpose,
    np.vdot: _vdot,
}

METHODS: dict[str, Lowering] = {
    "astype": astype,
    **{
        name: LOWERINGS[getattr(np, name)]
        for name in "all any copy dot max mean min prod sum trace transpose".split()
    },
}
