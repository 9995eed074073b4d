"""The generated CUDA C, run on the host with undefined behaviour trapped, against the reference."""

import shutil

import numpy as np
import pytest
from conforming import assert_conforms
from devices.cuda.fiber_device import fiber_device

import vyre as vy
from vyre import In, InOut, Out, f32, i32, u8
from vyre.ir.types import SCALAR_TYPES

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="the simulator needs g++")

SANITISE = ("-fsanitize=undefined,float-cast-overflow", "-fno-sanitize-recover=all")
TYPES = pytest.mark.parametrize("type", SCALAR_TYPES.values(), ids=str)


@pytest.fixture
def fibers(tmp_path):
    with fiber_device(tmp_path, SANITISE) as entered:
        yield entered


@pytest.mark.parametrize("seed", range(8))
def test_random_kernels_give_the_bits_of_the_reference(fibers, seed):
    assert_conforms(fibers, "kernels", range(seed, seed + 1))


@TYPES
def test_operations_atomics_and_subgroups_conform(fibers, type):
    assert_conforms(fibers, "operations", match=f"of {type} ")
    assert_conforms(fibers, "collectives", match=f" {type} ")


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_contended_narrow_atomics_lose_nothing_and_spare_their_neighbours(fibers, dtype):
    @vy.kernel
    def count(cells: InOut):
        vy.atomic_add(cells, vy.global_id() % 3, 1)

    buffer = np.full(8, 9, dtype)
    count[1000](buffer[1:4])
    assert buffer.tolist() == np.array([9, 343, 342, 342, 9, 9, 9, 9]).astype(dtype).tolist()


def test_a_float_atomic_sum_keeps_subnormals(fibers):
    @vy.kernel
    def add(cells: InOut[f32], addends: In[f32]):
        vy.atomic_add(cells, vy.global_id(), addends[vy.global_id()])

    sizes = [2.0**-149, 2.0**-126 - 2.0**-149, 2.0**-126, 1.5 * 2.0**-126, 2.0**-102, 2.0**-100]
    values = np.float32([*sizes, 2.0**-100 - 2.0**-124, 0.0])
    cells, addends = (axis.ravel() for axis in np.meshgrid(*[np.append(values, -values)] * 2))
    expected = cells + addends
    add[len(cells)](cells, addends)
    assert cells.tobytes() == expected.tobytes()


def test_any_byte_but_zero_is_a_true_bool(fibers):
    @vy.kernel
    def flip(flags: InOut[bool], out: Out[i32]):
        i = vy.global_id()
        out[i] = i32(flags[i]) + i32(vy.atomic_xor(flags, i, True))

    flags, out = np.uint8([0, 1, 2, 255]), np.zeros(4, np.int32)
    flip[4](flags.view(bool), out)
    assert (flags.tolist(), out.tolist()) == ([1, 0, 0, 0], [0, 2, 2, 2])


def test_a_range_ends_where_its_index_would_wrap(fibers):
    @vy.kernel
    def count(bounds: In[i32], out: Out[i32]):
        i, steps = vy.global_id(), 0
        for _ in range(bounds[i, 0], bounds[i, 1], bounds[i, 2]):
            steps += 1
        out[i] = steps

    top = 2**31 - 1
    bounds = [(top - 5, top, 4), (5 - top, -top - 1, -4), (-top, top, top), (3, 3, 1), (0, 9, -1)]
    out = np.zeros(len(bounds), np.int32)
    count[len(bounds)](np.int32(bounds), out)
    assert out.tolist() == [len(range(*row)) for row in bounds]


@pytest.mark.parametrize(
    "grid", [(3, 5, 7), (2, 1, 700), (7, 9, 33), (1, 70_001, 64), (131_075, 2, 1), (5, 3, 100)]
)
@pytest.mark.parametrize("workgroup", [None, 1])
def test_each_invocation_of_a_grid_runs_once(tmp_path_factory, grid, workgroup):
    @vy.kernel(workgroup=workgroup)
    def visit(counts: InOut[u8]):
        counts[vy.global_id(0), vy.global_id(1), vy.global_id(2)] += 1

    counts = np.zeros((*grid[:2], 1 if workgroup else grid[2]), np.uint8)
    with fiber_device(tmp_path_factory.getbasetemp()):
        visit[counts.shape](counts)
    assert (counts == 1).all()
