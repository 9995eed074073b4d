"""Seeded inputs for each kernel of ours.py, tiny or at full size for a CPU or a GPU."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.suite import WrongResult


@dataclass(frozen=True)
class Workload:
    """One launch: `kernel[grid](*inputs, out)`."""

    size: str
    grid: int | tuple[int, ...]
    inputs: tuple[Any, ...]
    out: NDArray[Any]
    # The absolute difference allowed from a peer. It is for math libraries and orders of sums.
    tolerance: float = 0.0

    @property
    def args(self) -> tuple[Any, ...]:
        return (*self.inputs, self.out)

    @property
    def typed_inputs(self) -> tuple[Any, ...]:
        """The inputs with 32-bit scalars, for a peer that takes its types from its arguments."""
        narrow = {float: np.float32, int: np.int32}
        return tuple(narrow[type(v)](v) if type(v) in narrow else v for v in self.inputs)

    def check(self, name: str, peer: str, found: Any, expected: Any) -> None:
        if wrong := np.count_nonzero(~np.isclose(found, expected, rtol=0, atol=self.tolerance)):
            raise WrongResult(f"{name}: {wrong:,} of {found.size:,} results differ from {peer}'s")


def _uniform(rng: Generator, low: float, high: float, *shape: int) -> NDArray[np.float32]:
    return np.float32(low) + np.float32(high - low) * rng.random(shape, np.float32)


def _mandelbrot(rng: Generator, size: int) -> Workload:
    side, limit = ((19, 32), (1024, 256), (4096, 256))[size]
    inputs = -2.0, -1.5, 3 / side, limit
    out = np.zeros((side, side), np.int32)
    return Workload(f"{side} x {side}, {limit} steps", out.shape, inputs, out)


def _entropy(rng: Generator, size: int) -> Workload:
    n, window, step = ((37, 32, 16), (1 << 16, 1024, 512), (1 << 18, 1024, 512))[size]
    # Each block draws on an alphabet of 2 to 256 bytes, as padding, text and packed data do.
    masks = ((1 << rng.integers(1, 9, n + 1)) - 1).astype(np.uint8)
    data = rng.integers(0, 256, (n + 1) * step, np.uint8) & np.repeat(masks, step)
    inputs = data, window, step
    return Workload(f"{n:,} windows of {window} bytes", n, inputs, np.zeros(n, np.float32), 1e-5)


def _collatz(rng: Generator, size: int) -> Workload:
    n = (101, 1 << 20, 1 << 24)[size]
    starts = np.arange(1, n + 1, dtype=np.int64)
    return Workload(f"1 to {n:,}, 64-bit", n, (starts,), np.zeros(n, np.int32))


def _hash_mix(rng: Generator, size: int) -> Workload:
    n = (101, 1 << 24, 1 << 27)[size]
    keys = rng.integers(0, 1 << 32, n, np.uint32)
    return Workload(f"{n:,} keys", n, (keys,), np.zeros(n, np.uint32))


def _black_scholes(rng: Generator, size: int) -> Workload:
    n = (101, 1 << 22, 1 << 25)[size]
    spot, strike = _uniform(rng, 10, 100, 2, n)
    inputs = spot, strike, _uniform(rng, 0.25, 5, n), 0.02, 0.3
    return Workload(f"{n:,} options", n, inputs, np.zeros(n, np.float32), 1e-4)


def _nbody(rng: Generator, size: int) -> Workload:
    n = (37, 8192, 1 << 16)[size]
    inputs = _uniform(rng, -1, 1, n, 3), _uniform(rng, 0.5, 2, n), 0.01
    return Workload(f"{n:,} bodies", n, inputs, np.zeros((n, 3), np.float32))


def _saxpy(rng: Generator, size: int) -> Workload:
    n = (101, 1 << 25, 1 << 26)[size]
    inputs = 2.0, _uniform(rng, -1, 1, n), _uniform(rng, -1, 1, n)
    return Workload(f"{n:,} elements", n, inputs, np.zeros(n, np.float32))


def _stencil(rng: Generator, size: int) -> Workload:
    side = (20, 4096, 8192)[size]
    a = _uniform(rng, 0, 1, side, side)
    return Workload(f"{side} x {side}", (side - 2, side - 2), (a,), np.zeros_like(a))


def _binary_search(rng: Generator, size: int) -> Workload:
    n = (101, 1 << 20, 1 << 25)[size]
    table, keys = rng.integers(0, 4 * n, (2, n), np.int32)
    return Workload(f"{n:,} keys in as many", n, (np.sort(table), keys), np.zeros(n, np.int32))


def _csr_matvec(rng: Generator, size: int) -> Workload:
    n = (101, 1 << 19, 1 << 22)[size]
    starts = np.zeros(n + 1, np.int32)
    starts[1:] = np.cumsum(rng.integers(0, 33, n))
    entries = int(starts[-1])
    columns = rng.integers(0, n, entries, np.int32)
    inputs = starts, columns, _uniform(rng, -1, 1, entries), _uniform(rng, -1, 1, n)
    return Workload(f"{n:,} rows of 0 to 32", n, inputs, np.zeros(n, np.float32))


def _rows(rng: Generator, size: int, *others: Any, tolerance: float = 0.0) -> Workload:
    """A matrix, for a kernel whose invocations each take a row."""
    x = _uniform(rng, -4, 4, *_MATRICES[size])
    title = "{:,} rows of {:,}".format(*x.shape)
    return Workload(title, len(x), (x, *others), np.zeros_like(x), tolerance)


def _layer_norm(rng: Generator, size: int) -> Workload:
    return _rows(rng, size, *_uniform(rng, -1, 1, 2, _MATRICES[size][1]), tolerance=1e-5)


def _floyd_warshall(rng: Generator, size: int) -> Workload:
    n = (37, 700)[size]
    lengths = rng.integers(1, 1000, (n, n), np.int32)
    return Workload(f"a step for {n} vertices", n, (lengths, n // 2), np.zeros_like(lengths))


def _matmul(rng: Generator, size: int) -> Workload:
    n = (37, 512)[size]
    a, b = _uniform(rng, -1, 1, 2, n, n)
    return Workload(f"{n} x {n}", (n, n), (a, b), np.zeros_like(a))


# Each has three sizes: tiny, for a CPU and for a GPU.
_MAKERS: dict[str, Callable[[Generator, int], Workload]] = {
    "mandelbrot": _mandelbrot,
    "entropy": _entropy,
    "collatz": _collatz,
    "hash_mix": _hash_mix,
    "black_scholes": _black_scholes,
    "nbody": _nbody,
    "saxpy": _saxpy,
    "stencil": _stencil,
    "binary_search": _binary_search,
    "csr_matvec": _csr_matvec,
}
NAMES = tuple(_MAKERS)
# Kernels with loops along rows, which have no size for a GPU.
_MATRICES = (37, 45), (4096, 1000)
_WALKERS: dict[str, Callable[[Generator, int], Workload]] = {
    "softmax": partial(_rows, tolerance=1e-6),
    "layer_norm": _layer_norm,
    "smooth": lambda rng, size: _rows(rng, size, 0.25),
    "floyd_warshall": _floyd_warshall,
    "matmul": _matmul,
}
WALKS = tuple(_WALKERS)


def make(name: str, *, tiny: bool = False, for_gpu: bool = False) -> Workload:
    """The workload for the kernel called `name`. Tiny grids are not a multiple of any width."""
    return (_MAKERS | _WALKERS)[name](np.random.default_rng(0), 0 if tiny else 2 if for_gpu else 1)
