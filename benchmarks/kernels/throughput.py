"""Run each kernel on all sides: compare the results, then the times."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from benchmarks.kernels import ispc, numba_kernels, ours, taichi_process, workloads
from benchmarks.kernels.workloads import NAMES, WALKS, Workload
from benchmarks.probes import new_process
from benchmarks.rows import Row, beside, mean, speed
from benchmarks.suite import Run, Unavailable

_MEAN_TARGET = 3
_TARGETS = dict.fromkeys(NAMES + WALKS, 0.8) | {"mandelbrot": 4}
_BANDWIDTH_TARGET = 0.8
_ISPC_TARGET, _ISPC_MEAN_TARGET = 0.8, 1

Launch = Callable[[], object]


def _checked(name: str, work: Workload, peer: str, theirs: Launch) -> Launch:
    """vyre's launch, compiled, once it is seen to give the same result as a peer's."""
    vyre = partial(getattr(ours, name)[work.grid], *work.args)
    # Both write to one array, so that neither has the luckier alignment.
    work.out.fill(0)
    theirs()
    expected = work.out.copy()
    work.out.fill(0)
    vyre()
    work.check(name, peer, work.out, expected)
    return vyre


def _checked_launches(name: str, work: Workload) -> tuple[Launch, Launch]:
    numba = partial(getattr(numba_kernels, name), *work.typed_inputs, work.out)
    return _checked(name, work, "Numba", numba), numba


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
    for name in (name for name in WALKS if name in run.names):
        work = workloads.make(name, tiny=run.quick)
        vyre, numba = map(run.best, _checked_launches(name, work))
        yield beside(f"{name}, {work.size}", vyre, {"Numba": numba}, _TARGETS[name])


def one_thread(run: Run) -> Iterator[Row | str]:
    """Beside ISPC: the kernels that were chosen, or else all of them."""
    try:
        version = ispc.version()
    except Unavailable as reason:
        yield f"ISPC was left out: {reason}"
        return
    exact, contracted = (ispc.libraries(run.quick, contracts) for contracts in (False, True))
    costs, everything = [], NAMES + WALKS
    for name in [name for name in everything if name in run.names] or everything:
        work = workloads.make(name, tiny=run.quick)
        libraries = exact + contracted if work.tolerance else exact
        launches = [ispc.launch(library, name, work) for library in libraries]
        with patch.dict(os.environ, VYRE_NUM_THREADS="1"):
            vyre, *_ = [_checked(name, work, "ISPC", launch) for launch in launches]
            costs.append((run.best(vyre), {"ISPC": min(map(run.best, launches))}))
        yield beside(f"{name}, one thread", *costs[-1], _ISPC_TARGET)
    if len(costs) == len(everything):
        yield mean("Geometric mean of the fifteen, one thread", costs, _ISPC_MEAN_TARGET)
    yield f"ISPC was version {version}."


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
