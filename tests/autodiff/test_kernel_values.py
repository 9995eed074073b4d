"""Gradients through kernels on matrices, structs, small floats and complex numbers."""

from typing import NamedTuple

import numpy as np
import pytest
from autodiff.differences import check
from autodiff.test_kernel_gradients import run

import vyre as vy
from vyre import In, InOut, Out


class Body(NamedTuple):
    spin: vy.vec3
    inertia: vy.mat3


@vy.kernel
def precess(bodies: InOut[Body]):
    body = bodies[vy.global_id()]
    body.spin += np.linalg.inv(body.inertia) @ np.cross(body.inertia @ body.spin, body.spin)
    body.spin.y = np.linalg.norm(body.spin)
    bodies[vy.global_id()] = body


def test_vectors_and_matrices_in_a_struct():
    def spun(spin, inertia):
        precess[len(spin)](bodies := Body(spin.copy(), inertia.copy()))
        return bodies.spin

    rng = np.random.default_rng(0)
    check(spun, rng.normal(size=(2, 3)), rng.normal(size=(2, 3, 3)) + 4 * np.eye(3), run=run)


@vy.kernel
def wave(z: In[vy.c128], phase: complex, out: InOut[vy.c128]):
    i = vy.global_id()
    out[i % 2] += np.exp(z[i] * phase) / z[i].conjugate() + abs(z[i])


def test_complex_numbers():
    def summed(z, phase):
        wave[len(z)](z, phase, out := np.zeros(2, vy.c128))
        return out

    check(summed, np.array([1 + 2j, -0.5j, 0.3 - 1j]), 0.2 + 0.7j, run=run)


@vy.kernel
def cubes(x: In, out: Out):
    i = vy.global_id()
    out[i] = x[i] * x[i] * x[i]


@pytest.mark.parametrize("dtype", [vy.f16, vy.bf16])
def test_rounding_to_a_small_float_passes_the_gradient_on(dtype):
    def total(x):
        cubes[len(x)](x, out := np.empty_like(x))
        return out.sum()

    x = np.array([0.3, -1.7, 2], dtype)
    found = vy.grad(total)(x)
    assert found.dtype == dtype
    np.testing.assert_allclose(found.astype(float), 3 * x.astype(float) ** 2, rtol=2**-6)
