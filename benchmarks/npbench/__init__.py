"""NPBench's unchanged NumPy programs, beside NumPy and their Numba and JAX versions."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks import machine
from benchmarks.npbench import numba_cache, sides
from benchmarks.npbench.cases import Case, loader
from benchmarks.npbench.workers import LIMIT, LeftOut, Worker
from benchmarks.probes import in_new_process
from benchmarks.rows import Row, beside, limited, mean, memory
from benchmarks.suite import Run, public_data

_BEST, _WORST, _COLD, _WARM, _SLACK = 1.25, 0.7, 1, 0.1, 100_000

WORKLOADS = loader.NAMES
PEERS = "numba", "jax"
METHOD = f"""
vyre compiles NPBench's NumPy source as it is, with bounds checks on. NumPy has its threaded BLAS.
Numba has up to three rewritten versions of a program, all with fast math, and JAX has one, whose
arguments are already its own arrays. Each library has a process of its own and all the cores. The
best peer is the quickest of them all, NumPy included. Results are compared with NumPy's within
NPBench's tolerance. A peer is left out if it fails, if it is wrong, or if its first call takes
over {LIMIT} s of processor time.

A time is the best of at least five runs, or of two once they have taken 1 s, each on new copies of
the arguments. A peer that takes over 0.3 s and three times as long as another is timed once. A
first call is made in a new process, after the import, with an empty disk cache; "warm" is the next
process. Peak memory is what a call allocates and what vyre keeps between calls, from `tracemalloc`.
"""


class Figures(NamedTuple):
    ours: float
    peers: dict[str, float]
    left_out: list[str]
    cold: float
    warm: float
    peak: int
    numpy_peak: int

    def best(self, library: str = "") -> dict[str, float]:
        """The quickest version for that library, or of them all, if there is one."""
        versions = sorted((each for each in self.peers if library in each), key=self.peers.get)
        return {each: self.peers[each] for each in versions[:1]}


def _measure(case: Case, folder: Path, run: Run, workers: dict[str, Worker]) -> Figures:
    run.settle()
    taken, numpy_peak = workers["numpy"].call(sides.numpy, case, folder)
    peers, left_out = {"NumPy": taken}, []
    cold, ours = in_new_process(sides.vyre_cold, case, folder)
    warm, peak = in_new_process(sides.vyre_warm, case, folder)
    for version, title in {**numba_cache.VERSIONS, "jax": "JAX"}.items():
        if not case.source(version).exists():
            continue
        library = version.partition("_")[0]
        remembers = library == "numba" and not run.quick
        try:
            with numba_cache.remembering_failure(case, version) if remembers else nullcontext():
                run.settle()
                job = getattr(sides, library), case, version, folder, min(peers.values())
                peers[title] = workers[library].call(*job)
        except LeftOut as reason:
            left_out.append(f"{title} {reason}")
    return Figures(ours, peers, left_out, cold, warm, peak, numpy_peak)


def _summary(found: dict[str, Figures]) -> Iterator[Row | str]:
    every = list(found.values())
    for library, target in ("", _BEST), ("NumPy", None), ("Numba", None), ("JAX", None):
        costs = [
            (each.ours, {library or "the best peer": taken})
            for each in every
            for taken in each.best(library).values()
        ]
        if costs:
            yield mean(f"Geometric mean of {len(costs)}", costs, target)
    name, worst = min(found.items(), key=lambda item: item[1].peers["NumPy"] / item[1].ours)
    yield beside(f"The worst beside NumPy: {name}", worst.ours, worst.best("NumPy"), _WORST)
    yield limited("Median first call", median(each.cold for each in every), _COLD)
    yield limited("Median first call, warm", median(each.warm for each in every), _WARM)
    peaks = sum(each.peak for each in every), {"NumPy": sum(each.numpy_peak for each in every)}
    yield beside("Peak memory, summed over the programs", *peaks, 1, memory)
    larger = {name: each for name, each in found.items() if each.peak > each.numpy_peak + _SLACK}
    yield limited(f"Programs with a peak over {memory(_SLACK)} above NumPy's", len(larger), 0, str)
    for name, each in larger.items():
        yield f"The peak of {name} is {memory(each.peak)}, and NumPy's {memory(each.numpy_peak)}."


def rows(run: Run) -> Iterator[Row | str]:
    data, found = public_data("npbench").parent, {}
    for peer in PEERS:
        if not find_spec(peer):
            raise ModuleNotFoundError(name=peer)
    cores = str(machine.usable_cores())  # jax always takes them all.
    os.environ.update(VYRE_NUM_THREADS=cores, NUMBA_NUM_THREADS=cores, JAX_PLATFORMS="cpu")
    with TemporaryDirectory() as spare, Worker() as numpy, Worker() as numba, Worker() as jax:
        os.environ["NUMBA_CACHE_DIR"] = spare if run.quick else str(numba_cache.folder())
        workers = {"numpy": numpy, "numba": numba, "jax": jax}
        for name in run.names:
            with TemporaryDirectory() as folder:
                case = Case(data, name, 0 if run.quick else run.preset)
                try:
                    found[name] = figures = _measure(case, Path(folder), run, workers)
                except LeftOut as reason:
                    yield f"{name} is left out: {reason}."
                    continue
            yield beside(name, figures.ours, figures.best("NumPy") | figures.best())
            if figures.left_out:
                yield f"For {name}, {'; '.join(figures.left_out)}."
    if found:
        yield from _summary(found)
