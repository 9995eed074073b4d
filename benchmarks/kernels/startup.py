"""What a new process waits for: the import, and a kernel's first call."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from tempfile import TemporaryDirectory

from benchmarks.probes import ROOT
from benchmarks.rows import Row, beside, duration
from benchmarks.suite import Run

_KERNELS = "saxpy", "mandelbrot", "black_scholes", "csr_matvec"
_FIRST_CALL_TARGET = 4
_FIRST_CALL_RUNS, _IMPORT_RUNS = 3, 7
_IMPORT = "from time import perf_counter as now; began = now(); import {}; print(now() - began)"


def _seconds_printed_by(*arguments: str, **settings: str) -> float:
    command = [sys.executable, *arguments]
    return float(subprocess.check_output(command, cwd=ROOT, env=os.environ | settings))


def _first_calls(name: str) -> list[float]:
    """vyre with an empty cache, vyre with the cache that this leaves, and Numba."""
    with TemporaryDirectory() as cache:
        return [
            _seconds_printed_by(f"-m{__package__}.first_call", side, name, VYRE_CACHE_DIR=cache)
            for side in ("vyre", "vyre", "numba")
        ]


def first_calls(run: Run) -> Iterator[Row]:
    for name in _KERNELS[:1] if run.quick else _KERNELS:
        runs = [_first_calls(name) for _ in run.repeats(_FIRST_CALL_RUNS)]
        cold, warm, theirs = map(min, zip(*runs, strict=True))
        row = beside(f"First call of {name}", cold, {"Numba": theirs}, _FIRST_CALL_TARGET)
        yield row._replace(ours=f"{row.ours}, warm {duration(warm)}")


def imports(run: Run) -> Iterator[Row]:
    ours, theirs = (
        min(_seconds_printed_by("-c", _IMPORT.format(module)) for _ in run.repeats(_IMPORT_RUNS))
        for module in ("vyre", "numba")
    )
    yield beside("Import", ours, {"Numba": theirs}, 1)
