"""In a program, a kernel knows how far apart the rows of an array of points are."""

import numpy as np
import pytest
from lower.building import noise
from numpy_programs.staged import traced_call

import vyre as vy
from vyre import In, Out, f32
from vyre.lower import Compiled
from vyre.runtime import registry


@vy.kernel
def _gaps(points: In[f32], out: Out[f32], reach: int):
    i = vy.global_id()
    if i > 0:
        out[i, 0], out[i, 1] = points[i, 0] - points[i - reach, 1], points[i + reach - 1, 2]


@vy.program
def gaps(points, reach=1):
    _gaps[len(points)](points, out := np.zeros((len(points), 2), f32), reach)
    return out


def test_any_shape_and_layout_gives_numpys_result(device):
    for points in noise(100, 3), noise(5, 3), noise(70, 4), noise(40, 6)[:, ::2]:
        expected = np.stack([points[1:, 0] - points[:-1, 1], points[1:, 2]], axis=1)
        np.testing.assert_array_equal(gaps(points), [[0, 0], *expected])


def test_a_fault_names_the_kernels_own_axis(host_device):
    with pytest.raises(IndexError, match="axis 0 of points"):
        gaps(noise(100, 3), 2)


def test_the_loads_are_not_gathers():
    with vy.device("cpu") as cpu:
        call = traced_call(gaps.__wrapped__, noise(100, 3))
        kernels = Compiled(call.trace.program).routine(call.inputs, cpu).kernels
        accesses = registry.compile_all(cpu, kernels)[-1].listing().accesses
    assert {each.pattern for each in accesses if each.operation == "load"} == {"interleaved"}
