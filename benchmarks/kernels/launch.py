"""The fixed cost of a launch, and that it borrows its contiguous arguments."""

from __future__ import annotations

import timeit
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks.kernels import workloads
from benchmarks.kernels.numba_kernels import serial_saxpy
from benchmarks.kernels.ours import saxpy
from benchmarks.probes import peak_bytes
from benchmarks.rows import Row, beside, duration, limited, memory
from benchmarks.suite import Run

_TARGET = 0.5
_ON_TENSORS = 5e-6
_CALLS = 20_000
# A copy of any one array would be a hundred times as large.
_ALLOWED_FRACTION = 0.01


def _per_call(statement: str, run: Run, wrap: Callable = np.asarray, **names: object) -> float:
    x, y = np.arange(16, dtype=np.float32).reshape(2, 8)
    out = np.zeros_like(x)
    names |= {"saxpy": saxpy, "x": wrap(x), "y": wrap(y), "out": wrap(out)}
    timer = timeit.Timer(statement, globals=names)
    timer.timeit(1)
    np.testing.assert_array_equal(out, 2 * x + y)
    return run.best(lambda: timer.timeit(_CALLS)) / _CALLS


def tiny(run: Run) -> Iterator[Row]:
    ours = _per_call("saxpy[8](2.0, x, y, out)", run)
    theirs = _per_call("serial_saxpy(2.0, x, y, out)", run, serial_saxpy=serial_saxpy)
    yield beside("A tiny launch", ours, {"serial Numba": theirs}, _TARGET)


def on_tensors(run: Run) -> Iterator[Row]:
    import torch

    ours = _per_call("saxpy[8](2.0, x, y, out)", run, torch.from_numpy)
    theirs = _per_call("add(y, x, alpha=2.0, out=out)", run, torch.from_numpy, add=torch.add)
    row = beside("A tiny launch on PyTorch tensors", ours, {"torch.add": theirs})
    yield row.judged(f"at most {duration(_ON_TENSORS)}", ours <= _ON_TENSORS)


def copies(run: Run) -> Iterator[Row]:
    work = workloads.make("saxpy", tiny=run.quick)
    a, x, y, out = work.args
    saxpy[1](a, x[:1], y[:1], out[:1])
    peaks = []
    for view in np.asarray, memoryview:
        out.fill(0)
        peaks.append(peak_bytes(partial(saxpy[work.grid], a, view(x), view(y), view(out))))
        np.testing.assert_array_equal(out, a * x + y)
    title = f"Allocated by saxpy on 3 x {memory(x.nbytes)}"
    yield limited(title, max(peaks), x.nbytes * _ALLOWED_FRACTION, memory)
