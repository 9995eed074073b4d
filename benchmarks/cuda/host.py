"""What the host pays for a launch on resident arrays, and for copies to and from the GPU."""

from __future__ import annotations

import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cupy
import numpy as np

import vyre as vy
from benchmarks.cuda import Prepared
from benchmarks.cuda.throughput import raw_kernel
from benchmarks.cuda.timing import host_seconds
from benchmarks.kernels.ours import saxpy
from benchmarks.rows import Row, beside, memory, speed
from benchmarks.suite import Run

_TARGET = 1
_COPIED, _TINY = 1 << 28, 1001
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


def _launch(run: Run) -> Row:
    ours = _per_call(_OURS, saxpy, vy.device("cuda").array, vy.Array.numpy, run)
    theirs = _per_call(_THEIRS, raw_kernel("saxpy"), cupy.asarray, cupy.asnumpy, run)
    return beside("A launch on alternating arrays", ours, {"CuPy": theirs}, _TARGET)


def _copy(title: str, calls: tuple[Callable[[], object], ...], size: int, run: Run) -> Row:
    ours, theirs = (host_seconds(call, run) / size for call in calls)
    return beside(f"{title}, {memory(size)}, with the host", ours, {"CuPy": theirs}, show=speed)


def prepare(name: str, run: Run) -> Iterator[Prepared]:
    if name == "launch":
        _launch(run._replace(quick=True))
        yield partial(_launch, run)
        return
    size = _TINY if run.quick else _COPIED
    host = np.frombuffer(np.random.default_rng(0).bytes(size), np.uint8)
    ours, theirs = vy.device("cuda").array(host), cupy.asarray(host)
    np.testing.assert_array_equal(ours.numpy(), host)
    uploads = partial(vy.device("cuda").array, host), partial(cupy.asarray, host)
    yield partial(_copy, "From a NumPy array to the GPU", uploads, size, run)
    downloads = ours.numpy, partial(cupy.asnumpy, theirs)
    yield partial(_copy, "From the GPU to a new NumPy array", downloads, size, run)
