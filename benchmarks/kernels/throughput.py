"""Run each kernel on all sides: compare the results, then the times."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.kernels import numba_kernels, ours, taichi_process, workloads
from benchmarks.kernels.workloads import NAMES, Workload
from benchmarks.probes import new_process
from benchmarks.rows import Row, beside, mean, speed
from benchmarks.suite import Run

_MEAN_TARGET = 3
_TARGETS = dict.fromkeys(NAMES, 0.8) | {"mandelbrot": 4}
_BANDWIDTH_TARGET = 0.8

Launch = Callable[[], object]


def _checked_launches(name: str, work: Workload) -> tuple[Launch, Launch]:
    """vyre's launch and Numba's, compiled, once they are seen to give the same result."""
    vyre = partial(getattr(ours, name)[work.grid], *work.args)
    # Both write to one array, so that neither has the luckier alignment.
    numba = partial(getattr(numba_kernels, name), *work.typed_inputs, work.out)
    numba()
    expected = work.out.copy()
    work.out.fill(0)
    vyre()
    work.check(name, "Numba", work.out, expected)
    return vyre, numba


def kernels(run: Run) -> Iterator[Row | str]:
    costs, has_taichi = [], find_spec("taichi")
    with TemporaryDirectory() as cache, new_process() as process:
        for name in (name for name in NAMES if name in run.names):
            work = workloads.make(name, tiny=run.quick)
            vyre, numba = map(run.best, _checked_launches(name, work))
            peers = {"Numba": numba}
            if has_taichi:
                job = process.submit(taichi_process.seconds, name, work.out, run, cache)
                peers["Taichi"] = job.result()
            costs.append((vyre, peers))
            yield beside(f"{name}, {work.size}", vyre, peers, _TARGETS[name])
    if len(costs) == len(NAMES):
        yield mean("Geometric mean of the ten", costs, _MEAN_TARGET)
    if not has_taichi:
        yield "Taichi was not installed."


def bandwidth(run: Run) -> Iterator[Row]:
    work = workloads.make("saxpy", tiny=run.quick)
    source, out = work.inputs[1], work.out
    saxpy = run.best(_checked_launches("saxpy", work)[0]) / (3 * out.nbytes)
    one = run.best(lambda: np.copyto(out, source))
    parts = np.array_split(out, run.threads), np.array_split(source, run.threads)
    with ThreadPoolExecutor(run.threads) as pool:  # np.copyto releases the GIL.
        every = run.best(lambda: list(pool.map(np.copyto, *parts)))
    copy = min(one, every) / (2 * out.nbytes)
    yield beside("Bandwidth of saxpy", saxpy, {"a copy": copy}, _BANDWIDTH_TARGET, speed)
