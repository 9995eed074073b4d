"""Run each kernel on all three sides: compare the results, then the times."""

from __future__ import annotations

from functools import partial

import numpy as np

import vyre as vy
from benchmarks.cuda import sides
from benchmarks.cuda.timing import address, device_seconds
from benchmarks.kernels import workloads
from benchmarks.kernels.workloads import Workload
from benchmarks.rows import Row, beside, speed
from benchmarks.suite import Run, WrongResult
from vyre.devices.cuda.driver import call, load

_TARGET, _BANDWIDTH_TARGET = 0.95, 0.85
# Numba always contracts a multiply and an add. That moves floats by this much of the largest,
# and changes the count of this share of the pixels, at the edge of the Mandelbrot set.
_NUMBA_TOLERANCE = 1e-4
_NUMBA_PIXELS = 0.01


def checked_sides(name: str, work: Workload) -> list[sides.Side]:
    """vyre, CUDA C and Numba, compiled, once they are seen to give the same result."""
    prepared = [make(name, work) for make in (sides.ours, sides.cuda_c, sides.numba)]
    for side in prepared:
        side.launch()
    ours, cuda_c, numba = (side.result() for side in prepared)
    loose = _NUMBA_TOLERANCE * float(np.abs(ours).max()) if ours.dtype.kind == "f" else 0
    excused = _NUMBA_PIXELS * ours.size if name == "mandelbrot" else 0
    for peer, theirs, tolerance, allowed in (
        ("CUDA C", cuda_c, work.tolerance, 0),
        ("Numba", numba, loose, excused),
    ):
        wrong = np.count_nonzero(~np.isclose(ours, theirs, rtol=0, atol=tolerance))
        if wrong > allowed:
            raise WrongResult(f"{name}: {wrong:,} of {ours.size:,} results differ from {peer}'s")
    return prepared


def kernel(name: str, run: Run) -> Row:
    work = workloads.make(name, tiny=run.quick)
    ours, cuda_c, numba = (
        device_seconds(side.launch, side.stream, run) for side in checked_sides(name, work)
    )
    return beside(f"{name}, {work.size}", ours, {"CUDA C": cuda_c, "Numba": numba}, _TARGET)


def bandwidth(run: Run) -> Row:
    work = workloads.make("saxpy", tiny=run.quick)
    a, x, y = work.inputs
    side = sides.ours("saxpy", work)
    side.launch()
    np.testing.assert_array_equal(side.result(), a * x + y)
    moved = 3 * x.nbytes
    # The copy moves as many bytes, so that a cache helps neither more than the other.
    source, target = (vy.device("cuda").zeros(moved // 2, vy.u8) for _ in range(2))
    stream = load().CUstream(side.stream)
    copy = partial(call, "cuMemcpyDtoDAsync", address(target), address(source), moved // 2, stream)
    ours, theirs = (device_seconds(each, side.stream, run) / moved for each in (side.launch, copy))
    return beside("Bandwidth of saxpy", ours, {"a copy": theirs}, _BANDWIDTH_TARGET, speed)
