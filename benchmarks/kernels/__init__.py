"""Kernels beside Numba, Taichi and ISPC, and what a launch, a first call and compiling cost."""

from __future__ import annotations

import os
from collections.abc import Iterator

from benchmarks.kernels.workloads import NAMES, WALKS
from benchmarks.rows import Row
from benchmarks.suite import Run

WORKLOADS = (
    *NAMES,
    *WALKS,
    "ispc",
    "bandwidth",
    "launch",
    "tensors",
    "copies",
    "first_call",
    "import",
    "compile_time",
)
PEERS = "numba", "taichi", "torch"
METHOD = """
The three sides have the same algorithms, types and threads, no fast math, and no timed copies.
Only vyre checks bounds. Numba has `parallel=True`. Taichi runs its CPU back end in a process of its
own, on NumPy arrays, or for the stencil on its own fields; it has no `erf`, so its Black-Scholes
uses a short polynomial. Results are equal, but for entropy (within 1e-5) and Black-Scholes (1e-4).
Five more kernels have loops along rows. Softmax agrees within 1e-6, and layer norm within 1e-5.

ISPC runs on one thread, beside vyre on one, where `ispc` and `cc` are on the PATH. Each of its
times is the best of several gang sizes, of up to four vectors. It may contract multiplies and adds
only in the four kernels that have a tolerance, and it has a polynomial for `erf`. Unlike vyre, it
reorders the sums of softmax, layer norm and entropy. Its kernels are tuned for it: they stream
large outputs, and the product keeps four rows in registers.

Bandwidth counts bytes read and bytes written; the copy is `np.copyto`, on one thread or on all. A
tiny launch is the best mean of 20,000 in a row. What a launch allocates is the peak from
`tracemalloc`, for NumPy arrays and memoryviews; the limit is 1% of one argument.

First calls and imports are the best of 3 and 7 new processes. A first call has tiny inputs and an
empty disk cache; "warm" is the next process. Both imports include NumPy's. Compiling runs from
source text to the first result, at 1,000, 3,000 and 10,000 operations, best of 2. Its growth is the
most that the time per operation exceeds that at a smaller size.
"""


def rows(run: Run) -> Iterator[Row | str]:
    # Numba reads this when it is imported. Other suites use this package without it.
    os.environ["NUMBA_NUM_THREADS"] = str(run.threads)
    from benchmarks.kernels import compile_time, launch, startup, throughput

    yield from throughput.kernels(run)
    others = {
        "ispc": throughput.one_thread,
        "bandwidth": throughput.bandwidth,
        "launch": launch.tiny,
        "tensors": launch.on_tensors,
        "copies": launch.copies,
        "first_call": startup.first_calls,
        "import": startup.imports,
        "compile_time": compile_time.growth,
    }
    for name, measure in others.items():
        if name in run.names:
            yield from measure(run)
