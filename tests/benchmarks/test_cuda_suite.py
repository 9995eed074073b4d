"""The GPU benchmark, as far as it can go without a GPU. Nothing here is a measurement."""

import os
import sys
from pathlib import Path

import pytest
from devices.cuda import cupy_on_fibers, stand_in
from devices.cuda.stand_in import isolated

from vyre.devices.cuda import nvrtc

ROOT = Path(__file__).resolve().parents[2]


def test_the_wide_cuda_c_has_wide_loads_and_stores(cuda):
    ptx = nvrtc.compile_source((ROOT / "benchmarks/cuda/kernels.cu").read_text(), "sm_90").ptx
    wide = [entry for entry in ptx.split(".entry ") if entry.partition("(")[0].endswith("_wide")]
    assert len(wide) == 4
    assert all("ld.global.nc.v4" in entry and "st.global.v4" in entry for entry in wide)


@isolated
def test_the_sides_agree_and_a_wrong_result_stops_the_run():
    sys.path.insert(0, str(ROOT))
    cupy_on_fibers.install()
    os.environ["VYRE_TEST_DATA"] = os.devnull
    from benchmarks import cuda
    from benchmarks.cuda import throughput
    from benchmarks.suite import Run, Unavailable, WrongResult

    with pytest.raises(Unavailable, match="figures need a real device"):
        next(cuda.rows(Run(["saxpy"])))
    assert stand_in.count("kernels run") == 0
    # These would only compile more kernels for the code that the others run.
    alike = "sort argsort compress cumsum bincount roads".split()
    alike += "tf32 dense_layer row_softmax layer_norm row_sums".split()
    names = [name for name in cuda.WORKLOADS if name not in alike]
    found = list(cuda.rows(Run(names, quick=True)))
    rows = {row.work: row for row in found if not isinstance(row, str)}
    assert set(rows["saxpy, 101 elements"].peer.split(" / ")) == {"CUDA C", "wide"}
    assert [row.target for row in rows.values()].count("at least 0.95x") == 10
    assert rows["Bandwidth of stencil"].target == "at least 0.9x"
    assert (rows["sum, f32, 5,001"].peer, rows["sum, f32, 5,001"].target) == ("CuPy", "")
    assert rows["A matrix product, f32, 40 x 40"].target == "at least 0.7x"
    assert rows["Bandwidth of column_sums"].target == "at least 0.9x"
    assert rows["rmat: sssp, with the host"].peer == "CuPy"
    assert rows["The round trip of a tiny job, with the host"].peer == "a launch / a CUDA graph"
    assert any("seeded random words" in each for each in found)
    throughput.raw_kernel = lambda name: lambda *launch: None
    with pytest.raises(WrongResult, match="collatz: 100 of 101 results differ from CUDA C's"):
        next(cuda.rows(Run(["collatz"], quick=True)))
