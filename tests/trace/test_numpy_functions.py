"""Each of NumPy's functions, against NumPy. A lambda's parameters name the arguments it gets."""

import contextlib
import inspect
import math

import numpy as np
import pytest
import scipy.special
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy_programs import table
from numpy_programs.compare import check
from scipy.linalg import lapack

from vyre.trace.dispatch import FUNCTIONS, title
from vyre.trace.library.ufuncs import LOOPS


def arguments(more):
    rng = np.random.default_rng(more)
    m, n = 4 + more, 6 + more

    def real(*shape):
        return rng.standard_normal(shape)

    square = real(m, m)
    holes = np.where(rng.random((m, n)) < 0.3, np.nan, real(m, n))
    holes[0], holes[:, 0] = real(n), real(m)
    return {
        "x": real(n),
        "y": real(n),
        "u": real(m),
        "A": real(m, n),
        "B": real(n, m),
        "T": real(3, m, n),
        "S": square @ square.T + np.eye(m),
        "Q": square,
        "H": holes,
        "f": real(m, n).astype(np.float32),
        "z": real(n) + 1j * real(n),
        "Z": real(m, m) + 1j * real(m, m),
        "i": rng.integers(0, 4, n),
        "j": rng.integers(-4, 4, n).astype(np.int32),
        "K": rng.integers(-9, 9, (m, n)).astype(np.int8),
        "b": real(n) > 0,
        "e": np.zeros((0, n)),
        "o": np.array(1.5 + more),
        "k": 2 + more,
        "s": 0.25 + more,
    }


def assign(x, key, value):
    x[key] = value


CASES = {
    "indexing": [
        lambda A, k: (A[k], A[-1, k], A[::-1, 1::2], A[..., None, k:], A[k::-k], A[:100, -100:]),
        lambda T, i, j: (T[:, i, j], T[1, :, j], T[[0, 2], :, [1, -1]], T[:, i[:, None], j]),
        lambda A, b, i: (A[:, b], A[A > 0], A[i], A[i, None, 1:], A[[]], A[True], A[1, b]),
        lambda T, A, o: (T[:, A > 0], T[T[:, 0, 0] > 0], o[()], o[...], o[None], o[o > 0]),
        lambda A, i, j, x: assign(A, (i, j), x),
        lambda A, b, u: assign(A.T, b, u),
        lambda A: assign(A, A > 0, A[A > 0][::-1]),
        lambda K, s: (assign(K, 0, s), assign(K, (1, slice(2)), [1, 2]), assign(K.flat, 3, True)),
        lambda A, j: (A.take(j), np.take(A, j * 3, 1, mode="wrap"), A.take(9, 0, mode="clip")),
        lambda A: np.take_along_axis(A, A.argsort(0), 0),
        lambda A: np.put_along_axis(A, A.argmax(1, keepdims=True), 0, 1),
        lambda A, x, j: (np.put(A, j, [1, 2]), np.putmask(x, x > 0, [7, 8]), A[0].fill(3)),
        lambda A, b: (np.nonzero(A > 0), np.where(b), np.argwhere(A > 0), np.flatnonzero(b)),
        lambda A, b, x: (np.compress(b, A, 1), np.extract(b, x), np.choose(b, [x, 2])),
        lambda b, f: np.choose(b, [f[0], 2.5]),
        lambda A, i: (np.unravel_index(i * 5, A.shape), np.ravel_multi_index((i, i), A.shape)),
        lambda A, Q, u: (np.fill_diagonal(A, 0), np.fill_diagonal(Q, u), A[np.ix_([0, 2], [1])]),
        lambda A: (A[np.s_[1:, ::2]], A[np.triu_indices(3, 1)], A[np.tril_indices(3)]),
        lambda Q: (Q[np.diag_indices(len(Q))], Q[np.diag_indices_from(Q)]),
        lambda A: (A[np.tril_indices_from(A, 1)], A[np.triu_indices_from(A, 1)]),
    ],
    "shapes": [
        lambda T, A: (T.reshape(-1, T.shape[2]), A.reshape(A.shape[::-1]), A.T.reshape(-1)),
        lambda A: (A.ravel(), A.ravel("F"), A.flatten("F"), A.reshape(-1, len(A), order="F")),
        lambda T: (T.T, T.mT, T.transpose(1, 0, 2), T.swapaxes(0, 1), np.moveaxis(T, 0, -1)),
        lambda A: (np.expand_dims(A, (0, -1)), A[:1].squeeze(0), A[None].squeeze(), A.view()),
        lambda A: (np.flip(A), np.flip(A, 1), np.flipud(A), np.fliplr(A), np.rot90(A, 3)),
        lambda x, s: (np.atleast_1d(s), np.atleast_2d(x), np.atleast_3d(x, s)),
        lambda A, x: (np.broadcast_to(x, A.shape), [+a for a in np.broadcast_arrays(A, x)]),
        lambda A, k: (A.diagonal(k - 9), A.diagonal(-1), np.linalg.diagonal(A), A.trace(1)),
        lambda A, k: (sliding_window_view(A, (2, k)), sliding_window_view(A, 3, axis=1)),
        lambda A, k: (np.split(A, [1, k], 1), np.array_split(A, 3), np.hsplit(A[:, :4], 2)),
        lambda A, x: (np.shape(A), np.ndim(A), np.size(A, 1), A.nbytes, len(A), A.itemsize),
        lambda A, x: np.broadcast_shapes(A.shape, x.shape, (2, 1, 1)),
    ],
    "joining": [
        lambda A, f, e: (np.concatenate([A, e, f]), np.concatenate((A, f), None), np.append(A, 1)),
        lambda A, x: (np.stack([A, -A], 1), np.vstack([A, x]), np.hstack([x, 1]), np.dstack([A])),
        lambda A, u, Q: (np.column_stack([A, u]), np.block([[A, Q], [Q, A]]), np.c_[u, A]),
        lambda x, j, k: (np.r_[0, x, 1:k], np.r_[j, 2], np.array([x, x]), np.array([[k, 0.5]])),
        lambda A, k: (np.roll(A, k), np.roll(A, -1, 1), np.roll(A, (9, -k), (0, 1))),
        lambda A, x, k: (np.tile(x, (2, k)), A.repeat(k, 0), np.repeat(A, 2), np.resize(x, (k, 5))),
        lambda A, i: (np.repeat(A, i, 1), np.delete(A, i, 0), np.delete(A, slice(1, 9, 2))),
        lambda A, x, k: (np.insert(x, k, 0), np.insert(A, -1, x, 0), np.insert(A, 0, 1, 1)),
        lambda A, k: (np.pad(A, k), np.pad(A, ((0, 1), (k, 0)), constant_values=((1, 2), (3, 4)))),
        lambda A: [np.pad(A, (1, 2), m) for m in ("edge", "wrap", "reflect", "symmetric")],
        lambda u: [np.pad(u, (11, 2), m) for m in ("edge", "wrap", "reflect", "symmetric")],
    ],
    "creation": [
        lambda k, s: (np.zeros((k, 2), int), np.ones(k), np.full(k, s), np.full((k, 2), [1, 2])),
        lambda K, s: (np.zeros_like(K), np.ones_like(K, float), np.full_like(K, s, shape=3)),
        lambda k, s: (np.arange(k), np.arange(9, k, -2), np.arange(0, k, s), np.arange(-k)),
        lambda k, s: (np.arange(k, dtype="f4"), np.arange(s, 5, dtype=int), np.array(range(k))),
        lambda k, x: (np.linspace(0, 1, k, False, True), np.linspace(x, 2, 3), np.logspace(0, k)),
        lambda k: (np.linspace(0, 9, k, dtype=int), np.linspace(1, 2, 1), np.linspace(0, 1j, k)),
        lambda k, A: (np.eye(k, 4, -1), np.identity(k, bool), np.tri(k), np.tril(A), np.triu(A, k)),
        lambda x, A: (np.diag(x), np.diag(x, -2), np.diag(A, 1)),
        lambda x, u, k: (np.meshgrid(x, u), np.meshgrid(x, u, indexing="ij"), np.indices((k, 2))),
        lambda k: (np.mgrid[:k, 0:1:3j], np.ogrid[1:k, :2], np.fromfunction(np.add, (k, 2))),
        lambda A, s: (A.astype(np.int8), np.float32(A), np.int32(s), np.asarray(s), A.copy("F")),
        lambda A, z: (np.ascontiguousarray(A.T), np.array(A, ndmin=3), z.astype(bool)),
        lambda z, k: (z[:2].tolist(), np.hanning(k), np.hamming(k - 1)),
        lambda f, s: (
            np.result_type(f, s),
            np.finfo(f.dtype).eps,
            np.isscalar(s),
            np.iscomplexobj(f),
        ),
    ],
    "ufuncs": [
        lambda K, j, f, s, k: (K * k, K + j, f * s, f + j, K / 2, K**2, j // 3, s - K, K < 300),
        lambda b, i: (b + b, b * 2, ~b, b ^ (i > 1), b**2, i.astype(np.uint64) > -i, i << i),
        lambda A, x, b: (np.add(A, x, out=A), np.sqrt(x, where=b, out=np.zeros_like(x))),
        lambda K, j: (np.multiply(K, K, dtype=int), np.floor_divide(9, j, j * 0, where=j != 0)),
        lambda A, o: (A == None, o != "text"),  # noqa: E711
        lambda A, x: (np.add.reduce(A), np.maximum.reduce(A, 1), np.logaddexp.reduce(A, None)),
        lambda A, K: (np.subtract.reduce(A, 1, keepdims=True), np.bitwise_xor.reduce(K, None)),
        lambda A, K: (np.minimum.accumulate(A, 1), np.subtract.accumulate(A), np.add.accumulate(K)),
        lambda A, x: (np.subtract.outer(A, x), np.add.reduceat(A, [0, 3, 1], 1)),
        lambda A, i, x: (np.add.at(A, i, x), np.maximum.at(A, (i, i), x), np.subtract.at(x, i, 1)),
        lambda f, i, x: (np.add.at(f[0], i, x), np.negative.at(x, i), np.divide.at(x, i, 2)),
        lambda x, j: (np.ldexp(x, j), np.ldexp(x, j * 400), np.where(x > 0, j, np.nan)),
        lambda z, s: (z**2, z**-3, z**s, 2**z, z.real, z.imag, z.conj(), np.angle(z), z / 0),
        lambda z, x: (assign(z.imag, ..., x), assign(z, z.real > 0, 1j), x.imag, np.isreal(z)),
        lambda x: [f(x) for f in (scipy.special.erf, scipy.special.erfc, scipy.special.ndtr)],
        lambda f: (scipy.special.logit(p := scipy.special.expit(f)), scipy.special.xlogy(f, p)),
        lambda A: (scipy.special.softmax(A, 1), scipy.special.log_softmax(A, axis=0)),
        lambda A: (scipy.special.logsumexp(A), scipy.special.logsumexp(A, 1, keepdims=True)),
    ],
    "reductions": [
        lambda T, K: (
            T.sum(),
            T.sum((0, 2)),
            K.sum(0),
            K.sum(dtype=np.int8),
            T.prod(-1),
            K.prod(0),
        ),
        lambda A, b: (A.max(), A.min(0, keepdims=True), A.max(1, initial=0, where=b), np.ptp(A, 1)),
        lambda K, b: (K.any(0), K.all(), b.sum(), b.max(), np.count_nonzero(K, 1), b.mean()),
        lambda f, K, b: (f.mean(0), K.mean(), f.std(1, ddof=1), K.var(), f.mean(1, where=b)),
        lambda e, o, s: (e.sum(0), e.prod(), e.max(1), e.mean(0), e.all(), o.sum(), np.max(s)),
        lambda K, H: (K.argmax(), K.argmin(1), H.argmax(0), np.argmin(H, keepdims=True)),
        lambda A, K, b: (A.cumsum(), K.cumsum(1), A.cumprod(0), b.cumsum(), np.cumsum(A, 0, out=A)),
        lambda Z: (Z.sum(0), Z.prod(1), Z.mean(), Z.var(0), Z.cumsum(), Z.cumprod(1), Z.max()),
        lambda H: [f(H, 1) for f in (np.nansum, np.nanprod, np.nanmean, np.nanstd, np.nanvar)],
        lambda H: [f(H, 0) for f in (np.nanmin, np.nanmax, np.nanargmin, np.nanargmax)],
        lambda H: (np.nancumsum(H), np.nancumprod(H, 0), np.nanmax(H * np.nan), np.fmin.reduce(H)),
        lambda A: (A[A > 0].mean(), (A[A > 0] * 2).max(), A[A < 0].std(), A[A > 0].size),
        lambda A: np.zeros(np.prod(A.shape)),
    ],
    "products": [
        lambda A, B, x, u, T: (A @ B, A @ x, u @ A, x @ x, T @ B, B @ T, T @ T.mT, u @ T, T @ x),
        lambda K, Z, e, B, f: (K @ K.T, (K > 0) @ (K.T > 0), Z @ Z, e @ B, e.T @ e, f @ B),
        lambda T, B, x, s: (np.dot(T, B), np.dot(B, T), x.dot(s), np.inner(T, x), np.outer(x, B)),
        lambda T, A, z: (np.tensordot(T, A), np.tensordot(A, T, (1, 2)), np.vdot(z, z)),
        lambda A, B, x: (np.kron(A, x), np.vecdot(A, x), np.linalg.multi_dot([A, B, A])),
        lambda A, x: (np.cross(A[:, :3], x[:3]), np.cross(A[:3], A[1:4], axis=0)),
        lambda T, A, B: (
            np.einsum("bij,jk->kbi", T, B),
            np.einsum("ij,ji", A, B),
            np.einsum("ji", A),
        ),
        lambda T, Q, u: (np.einsum("ii", Q), np.einsum("ii->i", Q), np.einsum("i,ij,j", u, Q, u)),
        lambda T, A: (np.einsum("...ij,kj->...ik", T, A), np.einsum("b...->...", T, optimize=True)),
    ],
    "linalg": [
        lambda A, z: [
            np.linalg.norm(A),
            np.linalg.norm(z),
            np.linalg.norm(A, axis=1, keepdims=True),
        ],
        lambda x: [np.linalg.norm(x, ord) for ord in (0, 1, 3, np.inf, -np.inf)],
        lambda A: [np.linalg.norm(A, ord) for ord in ("fro", 1, -1, np.inf)],
        lambda Q, u, A, Z: (np.linalg.solve(Q, u), np.linalg.solve(Z, A), np.linalg.inv(Q)),
        lambda T, A: np.linalg.solve(T @ T.mT, A),
        lambda Q, Z: (np.linalg.det(Q), np.linalg.det(Q * 0), np.linalg.slogdet(Z)),
        lambda S, Z: (np.linalg.cholesky(S), np.linalg.cholesky(Z @ Z.T.conj(), upper=True)),
        lambda Q: [np.linalg.matrix_power(Q, n) for n in (0, 5, -2)],
    ],
    "decompositions": [
        lambda A, T: (np.linalg.qr(A), np.linalg.qr(T.mT, "complete"), np.linalg.qr(A.T, "r")),
        lambda A, S: (
            np.linalg.svd(A, compute_uv=False),
            np.linalg.eigvalsh(S - 2),
            np.linalg.cond(S),
        ),
        lambda A, f: (np.linalg.pinv(A * 1e200), np.linalg.norm(f.T, 2), np.linalg.norm(A, "nuc")),
        lambda B, x, u: (np.linalg.lstsq(B, x), np.linalg.matrix_rank(np.outer(x, u))),
        lambda x, y, A: (
            np.polyfit(x, y, 2),
            np.linalg.lstsq(np.vstack([A, A]), np.vstack([A, -A * 2]))[:3],
        ),
        lambda x, y, B: [lapack.dgtsv(x[1:], y, x[:-1] * 2, b) for b in (x, B)],
    ],
    "fourier": [
        lambda z, f, k: (np.fft.fft(z), np.fft.ifft(f, k, 0, "ortho"), np.fft.fftfreq(k, 0.5)),
        lambda A, k: (np.fft.irfft2(np.fft.rfft2(A)), np.fft.fftshift(A), np.fft.rfftfreq(k)),
        lambda x, z: (
            np.fft.ifftshift(np.fft.fftn(x[:4], [1], [0])),
            np.fft.hfft(z, 8),
            np.fft.ihfft(x[:4]),
        ),
    ],
    "rarer": [
        lambda x, i, b: (
            np.put(x, i * 3, 1, "wrap"),
            np.place(x, b, [1, 2]),
            x.compress(b),
            np.trim_zeros(i),
        ),
        lambda A, x, j: (
            np.insert(x, j, x),
            np.insert(A, [1, 0], 5, 1),
            np.rollaxis(A, 1),
            np.diagflat(x),
        ),
        lambda T, A: [f(a) for f in (np.concatenate, np.vstack, np.hstack) for a in (T, A)],
        lambda x, k: (
            as_strided(x, (len(x) - k + 1, k), x.strides * 2),
            x[range(k)],
            np.vander(x, k),
        ),
        lambda x, k, s: (np.geomspace(s, 9, k), np.linspace(x, 1, 3, axis=1), np.blackman(k)),
        lambda A, x: (
            np.dot(A, x, np.empty(len(A))),
            np.clip(x, 0, 1, x),
            np.zeros(2, device=x.device),
        ),
        lambda A, x: (np.cross(A[:, :2], x[:2]), np.tensordot(A, A), A.reshape(-1, copy=True)),
        lambda i, j: (np.intersect1d(i, j, return_indices=True), np.setxor1d(i, j), np.lcm(i, j)),
        lambda x, y: (np.unwrap(x * 4), np.ediff1d(x, 1), np.interp(x * 3, y, x, period=2.0)),
        lambda x: (np.gradient(x, edge_order=2), np.gradient(x, np.cumsum(x * x), edge_order=2)),
        lambda K, b: (np.packbits(b), np.unpackbits(np.packbits(K, 1), 0, bitorder="little")),
        lambda x: np.piecewise(x, [x < 0, x > 1], [lambda v: -v, 2, np.exp]),
        lambda x, y, A: (np.histogram2d(x, y, (2, 3), density=True), np.histogramdd(A[:, :3], 2)),
        lambda A, u: (np.average(A, 0, u * u, True), np.average(A, returned=True)),
        lambda A: (sum(i * v for (i, _), v in np.ndenumerate(A)), np.fromiter(A[0], int)),
        lambda k, s: (
            math.isqrt(k * k - 1),
            math.gcd(k, 6),
            math.isclose(s, 0.25),
            round(s + 2.425, 2),
        ),
    ],
    "searching": [
        lambda H, K, z: (
            np.sort(H),
            np.sort(K, None),
            K.argsort(0, "stable"),
            np.sort(z),
            H.sort(0),
        ),
        lambda x, i, j: (np.lexsort((j, i)), np.partition(x, 2)[2], np.argpartition(x, 2)[2]),
        lambda i, K, H: (np.sort(i).searchsorted(K, "right"), np.searchsorted(np.sort(H[1]), H)),
        lambda A, e, s: (
            np.digitize(A, [-1, 0, s]),
            np.digitize(A, [1, 0]),
            e.ravel().searchsorted(s),
        ),
        lambda K, H, e: (
            np.unique(K, True, True, True),
            np.unique(H),
            np.unique(e),
            np.unique_all(K),
        ),
        lambda K: np.unique(K[:2] > 0, return_inverse=True, return_counts=True, axis=1),
        lambda i, j: (np.isin(j, i), np.union1d(i, j), np.intersect1d(i, j), np.setdiff1d(j, i)),
    ],
    "statistics": [
        lambda i, x, k: (np.bincount(i), np.bincount(i, x, 9), np.bincount(i[:0], minlength=k)),
        lambda A, K, k: (np.histogram(A), np.histogram(K, k), np.histogram(A, 4, (-1, 1), True)),
        lambda f, A, e: (
            np.histogram(f, 3, weights=A),
            np.histogram(A, [-1, 0, 2]),
            np.histogram(e),
        ),
        lambda f, K, H: (
            np.median(f),
            np.median(K, 1),
            np.median(H, 0),
            np.nanmedian(H, 1, keepdims=True),
        ),
        lambda T, f, H: (
            np.percentile(T, [5, 50], (0, 2)),
            np.quantile(f, 0.3),
            np.nanpercentile(H, 90, 0),
        ),
        lambda K: [
            np.quantile(K, 0.4, 1, method=m) for m in ("lower", "higher", "nearest", "midpoint")
        ],
        lambda A, x, u: (np.average(A), np.average(A, 0, u * u), np.average(x, weights=x * x)),
        lambda A, x, y: (np.cov(A), np.cov(x), np.cov(A, rowvar=False, ddof=0), np.corrcoef(x, y)),
    ],
    "numerical": [
        lambda K, f, k: (
            K.clip(-300, k),
            np.clip(f, None, 0),
            np.clip(K, -0.5, f),
            f.round(2),
            K.round(-1),
        ),
        lambda H, x: (
            np.nan_to_num(H / (H > 0), nan=2),
            np.isclose(x, x + 1e-6),
            np.allclose(H, H),
        ),
        lambda H, A, x: (np.array_equal(H, H, True), np.array_equal(A, A.T), np.array_equal(A, x)),
        lambda x, j: (
            np.select([x > 1, x > 0], [x, j], -1),
            np.sinc(j),
            np.isposinf(x / 0),
            np.fix(x),
        ),
        lambda A, b: (np.diff(A, 2, 0), np.diff(b), np.diff(A, prepend=0, append=A)),
        lambda A, x, s: (
            np.gradient(A),
            np.gradient(A, s, axis=0),
            np.gradient(x, np.cumsum(x * x)),
        ),
        lambda A, x, y: (
            np.trapezoid(A, x),
            np.trapezoid(A, dx=2, axis=0),
            np.interp(A, np.sort(x), y, 9),
        ),
        lambda x, u: [
            np.convolve(a, b, m) for m in ("full", "same", "valid") for a, b in [(x, u), (u, x)]
        ],
        lambda z, u: [np.correlate(a, b, m) for m in ("full", "same") for a, b in [(z, u), (u, z)]],
        lambda x, u, T: (
            np.polyval(u, x),
            np.apply_along_axis(lambda row: row[:2] / row.max(), 1, T),
        ),
    ],
    "python": [
        lambda k, s: (k / 2, k // -2, -k % 3, k**3, 2**k, k**-1, s**k, s // 0.1, k << k, ~k, k ^ 5),
        lambda k, s: (
            min(k, 2),
            max(s, 1.0),
            abs(-k),
            divmod(k, 2),
            round(s * 2),
            pow(k, 2),
            k > s,
        ),
        lambda x, j, s: (
            float(x[0]),
            int(x[1] * 9),
            bool(j[0]),
            complex(s, x[0]),
            j[0].item(),
            1j * s,
        ),
        lambda x, b: (sum(x), max(x), min(x[0], x[1]), any(b), all([x[0] > 0, b[0]]), x[0] in x),
        lambda s, x: (
            math.sqrt(s),
            math.log(s, 3),
            math.floor(x[0]),
            math.hypot(s, 1),
            math.erf(s),
        ),
        lambda A, s: (math.prod(A.shape), math.isnan(s), math.ceil(len(A) / 3), math.atan2(s, -1)),
    ],
}


@pytest.mark.parametrize(
    "function",
    [function for group in CASES.values() for function in group],
    ids=[f"{name}{k}" for name, group in CASES.items() for k in range(len(group))],
)
def test_one_trace_gives_what_numpy_gives_at_two_sizes(function):
    names = inspect.signature(function).parameters
    check(function, *([arguments(more)[name] for name in names] for more in (0, 1)))


@pytest.mark.skipif(not hasattr(np, "matvec"), reason="the table has functions of NumPy 2.2")
def test_the_table_in_the_docs_is_current():
    assert table.PAGE.read_text("utf-8") == table.updated(), f"run {table.__file__}"


def test_options_are_in_numpys_order():
    def positional(function):
        parameters = inspect.signature(function).parameters.values()
        return [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]

    compared = 0
    for function, implementation in FUNCTIONS.items():
        if title(function).startswith("numpy.") and not isinstance(function, np.ufunc | type):
            with contextlib.suppress(ValueError):  # Older NumPy has no signatures for its C.
                pairs = list(zip(positional(function), positional(implementation), strict=False))
                assert [(a, b) for a, b in pairs[2:] if a != b] == [], title(function)
                compared += 1
    assert compared > 150


SPECIAL = [0.0, -0.0, 0.3, -0.75, 1.0, -1.0, 2.0, 7.5, -40.0, np.inf, -np.inf, np.nan]
ELEMENTS = {
    "b": np.array([False, True]),
    "i": np.array([-128, -7, -1, 1, 2, 3, 9, 127], np.int8),
    "u": np.array([1, 2, 5, 40, 2**32 - 1], np.uint32),
    "f": np.array(SPECIAL, np.float32),
    "c": np.array([0.3 + 0.4j, -2 + 1j, -1 - 0.1j, 3j, -4, 2]),
}


@pytest.mark.parametrize("name", [name for name in LOOPS if hasattr(np, name) and name != "ldexp"])
def test_a_ufunc_gives_what_numpy_gives_for_each_kind_of_element(name):
    ufunc = getattr(np, name)
    for kind in LOOPS[name]:
        x = ELEMENTS[kind]
        second = x[x > 0] if name == "power" and kind == "i" else x
        check(ufunc, (x[:, None], second)[: ufunc.nin])
