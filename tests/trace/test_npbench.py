"""NPBench's programs, unchanged and compiled."""

import copy

import pytest
from numpy_programs import npbench
from numpy_programs.compare import assert_same, check

import vyre as vy


@pytest.mark.parametrize("name", npbench.NAMES)
def test_a_program_gives_what_numpy_gives_and_is_traced_once_for_two_sizes(data, name):
    function, arguments = npbench.load(data, name)
    check(function, arguments(0), arguments(1), run=None)


@pytest.mark.parametrize(
    ("device", "name"),
    [
        *(("reference", name) for name in ("cholesky", "go_fast", "jacobi_2d", "softmax", "syrk")),
        *(("cuda", name) for name in ("cholesky", "floyd_warshall", "go_fast")),
        *(("webgpu", name) for name in ("crc16", "floyd_warshall", "jacobi_1d", "trisolv")),
    ],
    indirect=["device"],
)
def test_every_device_gives_the_same_bits(data, device, name):
    function, arguments = npbench.load(data, name)
    program, ours = vy.program(function), arguments(0)
    theirs = copy.deepcopy(ours)
    found = program(*ours)
    with vy.device("cpu"):
        assert_same((found, ours), (program(*theirs), theirs), exact=True)
