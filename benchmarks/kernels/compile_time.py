"""See that compile time grows linearly with the size of a kernel."""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np

import vyre as vy
from benchmarks.kernels.generated import SHAPES, Shape, source
from benchmarks.rows import Row, duration, limited, times
from benchmarks.suite import Run

_SIZES, _TINY_SIZES = (1_000, 3_000, 10_000), (20, 40)
_RUNS = 2
# Linear is 1 and quadratic is 10. The margin is for noise and the processor's caches.
_TARGET = 1.5


def _compile(shape: Shape, size: int, seed: int) -> tuple[float, int]:
    """The seconds from source text to a first result, and the operations left after the passes."""
    text = source(shape, size, seed)
    x = np.random.default_rng(seed).integers(0, 1 << 32, 256, np.uint32)
    out, expected = np.zeros_like(x), np.zeros_like(x)
    began = time.perf_counter()
    kernel = vy.from_source(text)
    kernel[len(x)](x, out)
    taken = time.perf_counter() - began
    with vy.device("reference"):
        kernel[len(x)](x, expected)
    np.testing.assert_array_equal(out, expected)
    compiled = vy.ir.parse(kernel.inspect(len(x), x, out).ir)
    return taken, sum(1 for _ in compiled.body.walk())


def growth(run: Run) -> Iterator[Row]:
    for name, shape in SHAPES.items():
        _compile(shape, 10, 0)  # The first compilation in a process also loads LLVM.
        costs = []
        for size in _TINY_SIZES if run.quick else _SIZES:
            # Each seed gives another kernel, which no cache holds.
            taken, operations = min(_compile(shape, size, seed) for seed in run.repeats(_RUNS))
            costs.append(taken / operations)
        most = max(cost / min(costs[:k]) for k, cost in enumerate(costs) if k)
        row = limited(f"Compiling {operations:,} operations: {name}", most, _TARGET, times)
        yield row._replace(ours=f"{duration(taken)}, growth {row.ours}")
