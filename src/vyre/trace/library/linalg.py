"""Norms, and the solvers: Gaussian elimination and Cholesky's method, as loops of the program."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from vyre.array.faults import Fault
from vyre.array.sizes import minimum
from vyre.ir.small_floats import name_of
from vyre.trace.control import repeat
from vyre.trace.conversions import (
    as_array,
    axes_of,
    check,
    convert,
    copy_of,
    size_of,
    widened,
)
from vyre.trace.current import current
from vyre.trace.dispatch import implements
from vyre.trace.library.creation import array, eye, full
from vyre.trace.library.joining import concatenate
from vyre.trace.library.reductions import floating
from vyre.trace.library.shapes import broadcast_shapes
from vyre.trace.library.ufuncs import select
from vyre.trace.refusals import bad_type, bad_value
from vyre.trace.rules import following, with_gradient
from vyre.trace.values import integer, ordered, traced

_NOT_SQUARE = Fault("matrix", "a matrix of {} by {} is not square", "pass a square matrix.")
ROWS = Fault("shape", "the matrix has {} rows, and the right side {}", "make those agree.")
_SINGULAR = Fault("matrix", "the matrix is singular", "check it, or add to its diagonal.")
_INDEFINITE = Fault("matrix", "the matrix is not positive definite", "add to its diagonal.")
_BLOCK = 32
_Determinant = type(np.linalg.slogdet(np.eye(1)))


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    x, over = floating(x), {"axis": axis, "keepdims": keepdims}
    ord = ord.specialised() if hasattr(ord, "specialised") else ord
    if ord == 2:
        return np.sqrt((x.real**2 + x.imag**2 if x.kind == "c" else x**2).sum(**over))
    if ord in (math.inf, -math.inf):
        return abs(x).max(**over, initial=0) if ord > 0 else abs(x).min(**over)
    if ord == 0:
        return convert(x != 0, x.real.dtype).sum(**over)
    return (abs(x) ** ord).sum(**over) ** (1 / ord)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = floating(x)
    axes = axes_of(axis, x.ndim)
    if ord is None or len(axes) == 1 or (isinstance(ord, str) and ord in ("f", "fro")):
        return vector_norm(
            x, axis=axes, keepdims=keepdims, ord=ord if len(axes) == 1 and ord is not None else 2
        )
    if len(axes) != 2:
        raise bad_value("a norm is over one axis or two")
    if ord == "nuc" if isinstance(ord, str) else float(ord) in (2, -2):
        values = np.linalg.svdvals(np.moveaxis(x, axes, (-2, -1)))
        found = values.sum(-1) if isinstance(ord, str) else values[..., -int(float(ord) < 0)][()]
        return np.expand_dims(found, axes) if keepdims else found
    if isinstance(ord, str) or float(ord) not in (1, -1, math.inf, -math.inf):
        raise bad_value("a matrix has no norm of that order")
    sums = abs(x).sum(axes[abs(float(ord)) != 1], keepdims=True)
    return (np.max if float(ord) > 0 else np.min)(sums, tuple(axes), keepdims=keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


def matrices(a: Any) -> Any:
    """What is to be factorised. NumPy refuses f16 too."""
    x = floating(a)
    if x.ndim < 2:
        raise bad_value("a matrix must have at least two axes")
    if name_of(x.dtype):
        raise bad_type(f"numpy.linalg does not take {x.dtype}", "use .astype(np.float32) first.")
    return x


def square(a: Any) -> Any:
    x = matrices(a)
    current().require_equal(x.lengths[-2], x.lengths[-1], _NOT_SQUARE)
    return x


def for_each(batch: int, work: Callable[..., object], *arrays: Any) -> None:
    """Do something in place to the matrices, or whatever else, under the first `batch` axes."""
    if batch:
        repeat(
            arrays[0].shape[0], lambda k: for_each(batch - 1, work, *(x[k, ...] for x in arrays))
        )
    else:
        work(*arrays)


def _in_blocks(count: Any, work: Callable[[Any, Any], object]) -> None:
    """`work` takes the start and the end of each block."""

    def block(number: Any) -> None:
        first = number * _BLOCK
        work(first, integer(minimum(size_of(first) + _BLOCK, size_of(count))))

    repeat((count + _BLOCK - 1) // _BLOCK, block)


def _eliminate(rows: Any, sign: Any) -> None:
    """Factorise the left square in place, with partial pivoting. Each swap negates `sign`.

    It is Crout's method in blocks, so nearly all the work is in long products.
    """

    def block(first: Any, end: Any) -> None:
        left, above = rows[first:, :first], rows[:first]
        # Transposed, so that the long steps run along memory.
        panel = (rows[first:, first:end] - left @ above[:, first:end]).T.copy()

        def clear(k: Any) -> None:
            column = panel[k, k:]
            size = abs(column.real) + abs(column.imag) if rows.kind == "c" else abs(column)
            best = k + size.argmax()
            for lines in (panel.T, rows[first:]):
                pivot = lines[best].copy()
                lines[best] = lines[k]
                lines[k] = pivot
            sign[...] = select(best == k, sign, -sign)
            ratios = panel[k, k + 1 :] / panel[k, k]
            panel[k, k + 1 :] = following(select(panel[k, k] == 0, 0, ratios), lambda: ratios)
            panel[k + 1 :, k + 1 :] -= panel[k + 1 :, k, None] * panel[k, k + 1 :]

        repeat(end - first, clear)
        rows[first:, first:end] = panel.T
        right = rows[first:end, end:]
        right -= left[: end - first] @ above[:, end:]

        def substitute(k: Any) -> None:
            right[k + 1 :] -= panel[k, k + 1 : end - first, None] * right[k]

        repeat(end - first, substitute)

    _in_blocks(rows.shape[0], block)


def _solve(rows: Any) -> None:
    """The columns to the right of the square become the solutions."""
    count = rows.shape[0]
    _eliminate(rows, full((), 1))
    check(rows.diagonal() != 0, _SINGULAR)

    def block(skipped: Any, reached: Any) -> None:
        first, end = count - reached, count - skipped
        square = rows[first:end, first:end]
        own = rows[first:end, count:] - rows[first:end, end:count] @ rows[end:, count:]

        def substitute(step: Any) -> None:
            k = end - first - 1 - step
            own[k] /= square[k, k]
            own[:k] -= square[:k, k, None] * own[k]

        repeat(end - first, substitute)
        rows[first:end, count:] = own

    _in_blocks(count, block)


@implements(np.linalg.solve)
@ordered(True)
def solve(a: Any, b: Any) -> Any:
    matrix, given = square(a), floating(b)
    sides = given[:, None] if given.ndim == 1 else given
    current().require_equal(matrix.lengths[-1], sides.lengths[-2], ROWS)
    batch = broadcast_shapes(matrix.shape[:-2], sides.shape[:-2])
    dtype = np.promote_types(matrix.dtype, sides.dtype)
    found = _solved(
        *(np.broadcast_to(convert(x, dtype), batch + x.shape[-2:]) for x in (matrix, sides))
    )
    return copy_of(found[..., 0] if given.ndim == 1 else found)


def _solved(matrix: Any, sides: Any) -> Any:
    def forward(matrix: Any, sides: Any) -> tuple[Any, Any]:
        return (x := _solved(matrix, sides)), (matrix, x)

    def backward(kept: Any, cotangent: Any) -> tuple[Any, Any]:
        back = _solved(kept[0].mT, cotangent)
        return -(back @ kept[1].mT), back

    if current().order:
        return with_gradient(forward, backward, matrix, sides, batch=matrix.ndim - 2)
    rows = concatenate([matrix, sides], -1)
    for_each(matrix.ndim - 2, _solve, rows)
    return rows[..., matrix.shape[-1] :]


@implements(np.linalg.inv)
@ordered(True)
def inv(a: Any) -> Any:
    matrix = square(a)
    return solve(matrix, eye(matrix.shape[-1], dtype=matrix.dtype))


def _pivots(a: Any) -> tuple[Any, Any]:
    rows = square(a).copy()
    sign = full(rows.shape[:-2], 1, rows.dtype)
    for_each(rows.ndim - 2, _eliminate, rows, sign)
    return sign, rows.diagonal(0, -2, -1)


@implements(np.linalg.det)
def det(a: Any) -> Any:
    sign, pivots = _pivots(a)
    return sign * pivots.prod(-1)


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    sign, pivots = _pivots(a)
    return _Determinant(sign * np.sign(pivots).prod(-1), np.log(abs(pivots)).sum(-1))


def _factorise(matrix: Any) -> None:
    def block(first: Any, end: Any) -> None:
        left = matrix[first:, :first]
        panel = (matrix[first:, first:end] - left @ left[: end - first].T.conj()).T.copy()

        def column(k: Any) -> None:
            rest = panel[k, k:] - panel[:k, k].conj() @ panel[:k, k:]
            check(rest[0].real > 0, _INDEFINITE)
            root = np.sqrt(rest[0].real)
            panel[k, k:] = rest / root
            panel[k, k] = root

        repeat(end - first, column)
        matrix[first:, first:end] = np.tril(panel.T)

    _in_blocks(matrix.shape[0], block)


@implements(np.linalg.cholesky)
@ordered(True)
def cholesky(a: Any, *, upper: Any = False) -> Any:
    lower = np.tril(square(a).mT.conj() if upper else square(a))
    for_each(lower.ndim - 2, _factorise, lower)
    return lower.mT.conj() if upper else lower


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    x, count = as_array(a), operator.index(n)
    square(widened(x))
    if count == 0:
        return np.broadcast_to(eye(x.shape[-1], dtype=x.dtype), x.shape).copy()
    if count < 0:
        return matrix_power(inv(x), -count)
    if count == 1:
        return x
    half = matrix_power(x @ x, count // 2)
    return half @ x if count % 2 else half


@implements("scipy.linalg.lapack.dgtsv")
def dgtsv(dl: Any, d: Any, du: Any, b: Any) -> Any:
    """LAPACK's solver for a tridiagonal matrix, with its pivoting. A singular one is a fault."""
    lower, diagonal, upper, x = (array(v, float) for v in (dl, d, du, b))
    count = diagonal.size
    for length in (lower.size + 1, upper.size + 1, x.shape[0]):
        current().require_equal(diagonal.lengths[0], size_of(length), ROWS)
    second, upper = np.append(lower, 0.0), np.append(upper, 0.0)

    def eliminate(k: Any) -> None:
        top, below = (
            (diagonal[k], upper[k], 0.0, x[k]),
            (lower[k], diagonal[k + 1], upper[k + 1], x[k + 1]),
        )
        swaps = ~(abs(diagonal[k]) >= abs(lower[k]))
        top, below = zip(
            *((select(swaps, q, p), select(swaps, p, q)) for p, q in zip(top, below, strict=True)),
            strict=True,
        )
        factor = below[0] / top[0]
        diagonal[k], upper[k], second[k], x[k] = top
        diagonal[k + 1], upper[k + 1], x[k + 1] = (below[j] - factor * top[j] for j in (1, 2, 3))

    def substitute(step: Any) -> None:
        k = count - 1 - step
        near, far = (select(step >= j, x[np.minimum(traced(k + j), count - 1)], 0) for j in (1, 2))
        x[k] = (x[k] - upper[k] * near - second[k] * far) / diagonal[k]

    repeat(count - 1, eliminate)
    check(diagonal != 0, _SINGULAR)
    repeat(count, substitute)
    return np.append(second[:-2], lower[-1:]), diagonal, upper[:-1], x, 0
