"""The GPU benchmark, as far as it can go without a GPU. Nothing here is a measurement."""

import os
import sys
import warnings
from pathlib import Path

import pytest
from devices.cuda import cupy_on_fibers, stand_in
from devices.cuda.stand_in import isolated

from vyre.devices.cuda import nvrtc

ROOT = Path(__file__).resolve().parents[2]
EXACT = "mandelbrot collatz hash_mix nbody saxpy stencil binary_search csr_matvec".split()


def simulate_peers():
    sys.path.insert(0, str(ROOT))
    sys.modules["cupy"] = cupy_on_fibers
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_the_cuda_c_compiles(cuda, arch):
    ptx = nvrtc.compile_source((ROOT / "benchmarks/cuda/kernels.cu").read_text(), arch).ptx
    assert all(f".entry {name}(" in ptx for name in (*EXACT, "entropy", "black_scholes"))


@isolated
def test_all_three_sides_agree_and_a_wrong_result_stops_the_run():
    simulate_peers()
    from benchmarks import cuda
    from benchmarks.cuda import sides
    from benchmarks.suite import Run, Unavailable, WrongResult

    with pytest.raises(Unavailable, match="figures need a real device"):
        next(cuda.rows(Run(["saxpy"])))
    assert stand_in.count("kernels run") == 0
    # Numba's simulator hashes with NumPy's scalars, which warn when they wrap.
    warnings.filterwarnings("ignore", "overflow encountered")
    *rows, _ = cuda.rows(Run(cuda.WORKLOADS, quick=True))
    targets = [*["at least 0.95x"] * 10, "at least 0.85x", "at least 1x"]
    assert [row.target for row in rows] == targets
    sides.raw_kernel = lambda name: lambda *launch: None
    with pytest.raises(WrongResult, match="collatz: 100 of 101 results differ from CUDA C's"):
        next(cuda.rows(Run(["collatz"], quick=True)))
