"""Kernels, operations, graphs and the scanner on the first GPU, beside the best of each kind.

A workload first compiles and compares everything, and only then is timed. `python -m benchmarks
gpu` can therefore prepare all of them at once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

from benchmarks import machine
from benchmarks.kernels.workloads import NAMES
from benchmarks.rows import Row
from benchmarks.suite import Run, needing_peers
from vyre.devices.cuda import driver, nvrtc

_MODULES = {
    **dict.fromkeys(("sum", "cumsum", "sort", "argsort", "compress", "bincount"), "ops"),
    **dict.fromkeys(("chain", *NAMES), "throughput"),
    **dict.fromkeys(("matmul", "tf32", "dense_layer"), "matrices"),
    **dict.fromkeys(("row_softmax", "layer_norm", "row_sums", "column_sums"), "matrices"),
    **dict.fromkeys(("rmat", "roads"), "graph"),
    "scanner": "scanner",
    "serving": "serving",
    **dict.fromkeys(("launch", "copies"), "host"),
}
WORKLOADS = tuple(_MODULES)
PEERS = "cupy-cuda13x", "torch", "triton"
METHOD = """
A time is the device's, between CUDA events, as the best mean of a batch that was queued before the
GPU could start it. A row that says "with the host" has the best time of a whole call instead, until
its result is ready. Arrays are resident unless the row says otherwise.

CUB is called directly, with its output and scratch memory ready, and its argsort gets 32-bit
indices ready too. vyre and CuPy allocate their results. CuPy's `sum` is CUB's, but its `cumsum`
first copies the array, and its sorts copy it and go through Thrust. Floats to be added are small
whole numbers, so that every order gives the same sum.

A kernel's target is for the quickest of its peers. Only vyre checks bounds. vyre and the CUDA C do
not contract multiplies and adds, and "wide" is CUDA C with 128-bit loads and stores. Bandwidth
counts each input and output once, beside a copy in device memory that moves as many bytes.

Products of matrices and reductions along an axis are NumPy functions under `@vy.program`. cuBLAS is
called through CuPy, and with TF32, beside `fast_math`, through PyTorch. Triton's kernels are not
tuned. NPBench's unchanged programs run on resident arrays, with the host, and CuPy runs the same
source with itself for `np`. A program that CuPy cannot run is left out of the mean.

The graphs have 1,048,576 vertices, and are those of the [graph suite](#graph). CuPy has no
traversals, so its side is the usual formulation in whole arrays. The scanner's text is one book,
repeated, and its matches are checked against a plain search. A launch is the host's best mean of
200 calls in a row, without waiting for the device, beside CuPy's `RawKernel`.

The tiny job is that of the [serving suite](#serving), on host arrays. Its peers are vyre's own: a
kernel's launch, and a program's call, which is one launch of a CUDA graph. Each has its copies.
"""

Prepared = Callable[[], Row] | str  # What times a row, or a sentence about this run.


class Missing(str):
    """A sentence that says which peer could not run."""


def prepare(name: str, run: Run) -> Iterator[Prepared]:
    with needing_peers():
        yield from import_module(f"benchmarks.cuda.{_MODULES[name]}").prepare(name, run)


def describe(device: Any) -> str:
    major, minor = divmod(driver.call("cuDriverGetVersion") // 10, 100)
    software = f"a driver for CUDA {major}.{minor}, NVRTC {nvrtc.version()}"
    return f"{device.capabilities.description}, {software}"


def rows(run: Run) -> Iterator[Row | str]:
    with machine.real_device("cuda", run) as device:
        for name in run.names:
            yield from (each() if callable(each) else each for each in prepare(name, run))
    yield f"The GPU was {describe(device)}."
