"""QR by Householder's reflections, and what follows from singular values, by Jacobi's rotations.

`svd` and `eigh` give no vectors, since their signs would not be the ones that LAPACK happens on.
"""

from __future__ import annotations

import math
from functools import cache, partial
from typing import Any

import numpy as np

from vyre.array.faults import Fault
from vyre.trace import control
from vyre.trace.conversions import as_array, check, convert
from vyre.trace.current import current
from vyre.trace.dispatch import implements
from vyre.trace.library.creation import eye, full
from vyre.trace.library.linalg import ROWS, for_each, matrices, norm, square
from vyre.trace.library.reductions import floating
from vyre.trace.library.ufuncs import select
from vyre.trace.refusals import bad_value, missing, unsupported
from vyre.trace.rules import following, with_gradient, without_derivative
from vyre.trace.values import integer, ordered, traced

_SWEEPS = 60
_NOT_FINITE = Fault("matrix", "the matrix has an element that is not finite", "test for that.")
_Factors = type(np.linalg.qr(np.eye(1)))


def _real_matrix(a: Any) -> Any:
    x = as_array(matrices(a))
    if x.kind == "c":
        raise unsupported("decomposing a complex matrix")
    return x


def _identities(x: Any, rows: Any, columns: Any) -> Any:
    shape = (*x.shape[:-2], rows, columns)
    return np.broadcast_to(eye(rows, columns, dtype=x.dtype), shape).copy()


def _unit(x: Any) -> Any:
    """A power of two for each matrix, near its largest element, so that no square overflows."""
    largest = abs(x).max((-2, -1), keepdims=True, initial=np.finfo(x.dtype).tiny)
    return np.ldexp(np.ones_like(largest), convert(np.log2(largest), np.int32) - 1)


def _reflect(is_smooth: bool, r: Any, q: Any) -> None:
    """As in LAPACK, a column that is clear already keeps its sign, and any other changes it.

    A derivative needs the reflection even of a clear one, so if `is_smooth` its sign is put back.
    """
    count, mirrors = np.minimum(traced(r.shape[0]), r.shape[1]).item(), np.zeros_like(r)
    signs = full(r.shape[0], 1, r.dtype)

    def apply(k: Any, block: Any) -> None:
        block -= np.outer(mirrors[k:, k], mirrors[k:, k] @ block)

    def clear(k: Any) -> None:
        column = r[k:, k].copy()
        length = np.copysign(norm(column), column[0])
        column[0] += length
        is_reflected = column[1:].any()
        if is_smooth:
            signs[k] = select(is_reflected | (column.size == 1), 1, -1)
            is_reflected = column.size > 1
        mirrors[k:, k] = select(is_reflected, column / np.sqrt(length * column[0]), 0)
        apply(k, r[k:, k:])

    control.repeat(count, clear)
    control.repeat(count, lambda step: apply(count - 1 - step, q[count - 1 - step :]))
    if is_smooth:
        r *= signs[:, None]
        q *= signs[: q.shape[1]]


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise unsupported(f"np.linalg.qr with mode={mode!r}", "use 'reduced', 'complete' or 'r'.")
    x = _real_matrix(a)
    rows, columns = x.lengths[-2:]
    kept = integer(rows if mode == "complete" else current().facts.minimum(rows, columns))

    @cache
    def factors(is_smooth: bool) -> tuple[Any, Any]:
        r, q = x / _unit(x), _identities(x, integer(rows), kept)
        for_each(x.ndim - 2, partial(_reflect, is_smooth), r, q)
        return q, np.triu(r[..., :kept, :] * _unit(x))

    q = following(factors(False)[0], lambda: factors(True)[0])
    r = following(factors(False)[1], lambda: factors(True)[1])
    return r if mode == "r" else _Factors(q, r)


def _rotate(rows: Any, turns: Any) -> None:
    """Turn pairs of rows until all are at right angles, and do the same to those of `turns`."""
    count, eps, is_moving = rows.shape[0], np.finfo(rows.dtype).eps, full((), True)

    def turn(i: Any, j: Any) -> None:
        a, b, across = rows[i] @ rows[i], rows[j] @ rows[j], rows[i] @ rows[j]
        is_skew = (abs(across) > eps * np.sqrt(a * b)) & (np.minimum(a, b) > eps**4)
        slope = (b - a) / (2 * across)
        tangent = select(is_skew, np.copysign(1, slope) / (abs(slope) + np.hypot(1, slope)), 0)
        cosine = 1 / np.hypot(1, tangent)
        for x in (rows, turns):
            x[i], x[j] = cosine * (x[i] - tangent * x[j]), cosine * (x[j] + tangent * x[i])
        is_moving[...] |= is_skew

    def sweep() -> None:
        is_moving[...] = False
        control.repeat(count, lambda j: control.repeat(j, lambda i: turn(i, j)))

    control.repeat_while(lambda: is_moving[()], sweep, _SWEEPS)


def _singular(x: Any) -> tuple[Any, Any, Any]:
    """`u`, `s` and `v` such that x is `u.mT * s @ v`, with an `s` for each column, in no order."""
    check(np.isfinite(x), _NOT_FINITE)
    u, v = (x / _unit(x)).mT.copy(), _identities(x, x.shape[-1], x.shape[-1])
    for_each(x.ndim - 2, _rotate, u, v)
    lengths = norm(u, axis=-1, keepdims=True)
    return select(lengths > 0, u / lengths, 0), (lengths * _unit(x))[..., 0], v


def _singular_values(x: Any, is_semidefinite: bool = False) -> Any:
    """The rotations stop when the values are right, which is before their derivatives are."""

    def forward(x: Any) -> tuple[Any, Any]:
        u, values, v = without_derivative("the gradient of singular values", _singular, x)
        return values, (v if is_semidefinite else u, v)  # A value of zero has no `u`.

    def backward(kept: Any, cotangent: Any) -> tuple[Any]:
        return (kept[0].mT @ (cotangent[..., None] * kept[1]),)

    return with_gradient(forward, backward, x) if current().order else _singular(x)[1]


def _falling(values: Any, x: Any) -> Any:
    return np.sort(values)[..., ::-1][..., : x.shape[-2]].copy()


@implements(np.linalg.svdvals)
def svdvals(x: Any) -> Any:
    matrix = _real_matrix(x)
    return _falling(_singular_values(matrix), matrix)


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True) -> Any:
    if compute_uv:
        raise missing("numpy.linalg.svd with vectors", "use svdvals, pinv or lstsq.")
    return svdvals(a)


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    """Shifted until none is negative, they are the singular values."""
    x = _real_matrix(square(a))
    x = x if UPLO.upper() == "L" else x.mT
    x = np.tril(x) + np.tril(x, -1).mT
    shift = abs(x).sum(-1).max(-1, keepdims=True, initial=0)
    shifted = x + shift[..., None] * eye(x.shape[-1], dtype=x.dtype)
    return np.sort(_singular_values(shifted, is_semidefinite=True)) - shift


def _default_tolerance(x: Any) -> Any:
    return convert(np.maximum(traced(x.shape[-2]), x.shape[-1]), x.dtype) * np.finfo(x.dtype).eps


def _is_kept(values: Any, share: Any) -> Any:
    return values > as_array(share)[..., None] * values.max(-1, keepdims=True, initial=0)


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, *, rtol: Any = None) -> Any:
    if traced(A).ndim < 2:
        return convert(as_array(A).any(), int).item()
    x = _real_matrix(A)
    values, share = svdvals(x), _default_tolerance(x) if rtol is None else rtol
    return (_is_kept(values, share) if tol is None else values > as_array(tol)[..., None]).sum(-1)


def _inverted(x: Any, share: Any) -> tuple[Any, Any]:
    """The pseudo-inverse, and the singular values."""

    def forward(x: Any) -> tuple[Any, Any]:
        return (inverse := _inverted(x, share)[0]), (x, inverse)

    def backward(kept: Any, cotangent: Any) -> tuple[Any]:
        """Golub and Pereyra's formula."""
        (a, inverse), turned = kept, cotangent.mT
        left, right = turned @ (inverse @ inverse.mT), inverse.mT @ (inverse @ turned)
        beside = left - a @ (inverse @ left) + right - right @ (inverse @ a)
        return (beside - inverse.mT @ cotangent @ inverse.mT,)

    if current().order:
        return with_gradient(forward, backward, x), svdvals(x)
    u, values, v = _singular(x)
    least = _falling(values, x).min(-1, keepdims=True, initial=math.inf)
    scales = select(_is_kept(values, share) & (values >= least), 1 / values, 0)
    return v.mT @ (u * scales[..., None]), _falling(values, x)


@implements(np.linalg.pinv)
@ordered(True)
def pinv(a: Any, rcond: Any = None, *, rtol: Any = 1e-15) -> Any:
    x, share = _real_matrix(a), rtol if rcond is None else rcond
    return _inverted(x, _default_tolerance(x) if share is None else share)[0]


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    """As in NumPy, the work has 64 bits, and there are residuals only for a tall, full rank."""
    dtype = np.promote_types(floating(a).dtype, floating(b).dtype)
    x, y = convert(_real_matrix(a), float), as_array(convert(b, np.promote_types(dtype, float)))
    if x.ndim != 2 or y.ndim not in (1, 2):
        raise bad_value("np.linalg.lstsq takes a matrix, and a vector or a matrix")
    current().require_equal(x.lengths[0], y.lengths[0], ROWS)
    share = _default_tolerance(x) if rcond is None else select(rcond < 0, 2.0**-53, rcond)
    inverse, values = _inverted(x, share)
    solution, rank = inverse @ y, _is_kept(values, share).sum()
    residuals = np.atleast_1d((abs(y - x @ solution) ** 2).sum(0))
    residuals = residuals[: residuals.size * ((rank == x.shape[1]) & (rank < x.shape[0]))]
    real = np.finfo(dtype).dtype
    return (
        convert(solution, dtype),
        residuals.astype(real),
        convert(rank, "i4"),
        values.astype(real),
    )


@implements(np.linalg.cond)
def cond(x: Any) -> Any:
    values = svdvals(x)
    return select(values[..., -1] == 0, math.inf, values[..., 0] / values[..., -1])


@implements(np.polyfit)
def polyfit(x: Any, y: Any, deg: Any, rcond: Any = None, *, w: Any = None) -> Any:
    points, values = as_array(floating(x)), as_array(floating(y))
    powers = np.vander(points, deg + 1)
    if w is not None:
        powers, values = powers * as_array(floating(w))[:, None], (values.T * floating(w)).T
    scales = norm(powers, axis=0)
    share = points.size * np.finfo(points.dtype).eps if rcond is None else rcond
    return (lstsq(powers / scales, values, share)[0].T / scales).T
