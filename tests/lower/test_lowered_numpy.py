"""Traced NumPy programs, compiled. `VYRE_TEST_ALL=1` runs all of NPBench, and not only a share."""

import copy
import functools
import os

import numpy as np
import pytest
from lower.building import on
from numpy_programs import npbench
from numpy_programs.compare import assert_same, check
from numpy_programs.staged import Staged, traced_call

import vyre as vy
from vyre.lower import Compiled

SHARE = (
    "cholesky crc16 deriche floyd_warshall gemm jacobi_2d mandelbrot1 nussinov spmv syrk".split()
)


def runner(device):
    compiled = functools.cache(Compiled)
    return lambda program, inputs: compiled(program)(inputs, vy.device(device))


@pytest.mark.parametrize("name", npbench.NAMES if os.environ.get("VYRE_TEST_ALL") else SHARE)
def test_a_program_of_npbench_gives_what_numpy_gives(data, name):
    function, arguments = npbench.load(data, name)
    check(function, arguments(0), arguments(1), run=runner("cpu"))


@on("reference", "cuda", "webgpu")
@pytest.mark.parametrize("name", ["cholesky", "floyd_warshall", "go_fast"])
def test_every_device_gives_the_same_bits(data, device, name):
    function, arguments = npbench.load(data, name)
    ours, theirs = copy.deepcopy(given := arguments(0)), copy.deepcopy(given)
    results = Staged(function, runner(device))(*ours), Staged(function, runner("cpu"))(*theirs)
    assert_same((results[0], ours), (results[1], theirs), exact=True)


@pytest.mark.parametrize(
    ("name", "kernels"),
    [("cholesky", 1), ("spmv", 1), ("syrk", 1), ("conv2d_bias", 2), ("heat_3d", 2), ("vadv", 4)],
)
def test_a_loop_nest_is_scheduled_as_a_whole(data, name, kernels):
    function, arguments = npbench.load(data, name)
    traced = traced_call(function, *arguments(0))
    assert Compiled(traced.trace.program).explain(traced.inputs).kernels == kernels


def test_a_cumulative_sum_between_maps_and_a_sum_stores_no_array_of_its_size():
    def total(v):
        return (np.cumsum(v * 2) + 1).sum()

    v = np.arange(1 << 18) % 7 * 1.0
    staged = check(total, (v,), run=runner("cpu"))
    assert Compiled(staged.traces[0].program).explain([v]).memory["bytes"] < v.nbytes / 50
