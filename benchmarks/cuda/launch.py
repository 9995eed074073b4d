"""What the host pays for a launch on resident arrays."""

from __future__ import annotations

import timeit
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

import vyre as vy
from benchmarks.cuda.sides import raw_kernel
from benchmarks.kernels.ours import saxpy
from benchmarks.rows import Row, beside
from benchmarks.suite import Run

_TARGET = 1
# Few enough for the driver's queue, which would otherwise make the host wait for the device.
_CALLS, _RUNS = 200, 100
# The arrays alternate, because vyre does less for a launch whose arguments are the last one's.
_OURS = "saxpy[8](2.0, y, x, out); saxpy[8](2.0, x, y, out)"
_THEIRS = "saxpy((1,), (8,), (n, a, y, x, out)); saxpy((1,), (8,), (n, a, x, y, out))"


def _per_call(
    statement: str,
    kernel: Any,
    upload: Callable[[Any], Any],
    download: Callable[[Any], Any],
    run: Run,
) -> float:
    host = np.arange(24, dtype=np.float32).reshape(3, 8)
    x, y, out = map(upload, host)
    names = {"saxpy": kernel, "n": np.int32(8), "a": np.float32(2), "x": x, "y": y, "out": out}
    timer, times = timeit.Timer(statement, globals=names), []
    for _ in run.repeats(_RUNS):
        times.append(timer.timeit(_CALLS // 2))
        np.testing.assert_array_equal(download(out), 2 * host[0] + host[1])
    return min(times) / _CALLS


def tiny(run: Run) -> Row:
    ours = _per_call(_OURS, saxpy, vy.device("cuda").array, vy.Array.numpy, run)
    theirs = _per_call(_THEIRS, raw_kernel("saxpy"), cupy.asarray, cupy.asnumpy, run)
    return beside("A launch on alternating arrays", ours, {"CuPy": theirs}, _TARGET)
