"""The derivatives of kernels, beside finite differences of their launches, and beside JAX."""

import math
from types import FunctionType, SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from autodiff import sample_kernels
from autodiff.differences import check
from autodiff.sample_kernels import KERNELS, SAMPLES, inputs
from kernel_text import kernel
from lower.building import on_reference
from numpy_programs.staged import Staged

import vyre as vy
from vyre import In, InOut, Out, f32, f64, i32
from vyre.array import interpret


@pytest.fixture(autouse=True)
def reference():
    """It compiles nothing, and finds races and reads of what was never written."""
    with vy.device("reference"):
        yield


def loss_of(function):
    def loss(x, w):
        y = function(x, w)
        return np.sum(y * y)

    return loss


def run(program, inputs):
    return interpret(program, inputs, on_reference)


@pytest.mark.parametrize("name", SAMPLES)
def test_both_modes_agree_with_finite_differences(name):
    check(SAMPLES[name], *inputs(), run=run)


def in_jax(name):
    """The kernel's own text, run by Python one invocation at a time, on lists of JAX's numbers."""
    import jax.numpy as jnp

    def add(array, index, value):
        array[index] += value

    own = SimpleNamespace(atomic_add=add, fma=lambda a, b, c: a * b + c, u32=int)
    own.local, own.clz = lambda _, n: [0.0] * n, lambda n: 32 - n.bit_length()
    functions = SimpleNamespace(exp=jnp.exp, sin=jnp.sin, sqrt=jnp.sqrt)
    functions.log = lambda a, base: jnp.log(a) / math.log(base)
    names = {"vy": own, "math": functions, "f64": float, "i64": lambda a: int(a.astype(int))}
    names["soft_root"] = FunctionType(sample_kernels.soft_root.__wrapped__.__code__, names)

    def loss(x, w):
        x, w, out = list(x), list(w), list(w * 0.5)
        for i in range(len(x)):
            own.global_id = lambda i=i: i
            FunctionType(KERNELS[name].__wrapped__.__code__, names)(x, w, out)
        return sum(y * y for y in out)

    return loss


@pytest.mark.parametrize("name", ["branches", "ragged_loops", "irregular"])
def test_first_and_second_derivatives_are_jaxs(name):
    import jax

    def curvature(grad, loss):
        return grad(lambda x, w: (grad(loss)(x, w) * w).sum(), (0, 1))

    def both(grad, loss, x, w):
        return grad(loss, (0, 1))(x, w), curvature(grad, loss)(x, w)

    loss = loss_of(SAMPLES[name])
    with jax.enable_x64():
        expected = both(jax.grad, in_jax(name), *inputs())
    found = Staged(lambda x, w: both(vy.grad, loss, x, w), run)(*inputs())
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


class Springs(NamedTuple):
    ends: In[i32]
    stiffness: f64
    wind: vy.vec3


class Particle(NamedTuple):
    position: vy.vec3
    mass: f64

    def towards(self, other):
        return other.position - self.position


@vy.kernel
def pull(springs: Springs, particles: In[Particle], forces: InOut[vy.vec3]):
    i, j = springs.ends[vy.global_id(), 0], springs.ends[vy.global_id(), 1]
    gap = particles[i].towards(particles[j])
    force = gap * (springs.stiffness * (1 - 1 / np.linalg.norm(gap))) + np.cross(gap, springs.wind)
    vy.atomic_add(forces, i, force / particles[i].mass)
    forces[j] -= force / particles[j].mass


def test_vectors_and_structs_carry_derivatives():
    def forces(positions, masses, stiffness, wind, ends):
        springs, out = Springs(ends, stiffness, wind), np.zeros_like(positions)
        pull[len(ends)](springs, Particle(positions, masses), out)
        return out

    rng, ends = np.random.default_rng(0), np.array([[0, 1], [1, 2], [2, 0], [3, 1]], np.int32)
    args = rng.normal(size=(4, 3)), rng.uniform(1, 2, 4), 3.0, rng.normal(size=3), ends
    check(forces, *args, run=run)


@vy.kernel
def edges(x: In[f32], scale: f32, out: Out[f32]):
    i, j = vy.global_id(0), vy.global_id(1)
    if j > 0 and x[i, j] > x[i, j - 1]:
        out[i, j] = math.sqrt(x[i, j] - x[i, j - 1]) * scale


def test_every_device_gives_the_bits_of_the_formula(device):
    def total(x):
        edges[x.shape](x, 3.0, out := np.zeros_like(x))
        return out.sum()

    x, expected = np.random.default_rng(0).random((3, 70), f32), np.zeros((3, 70), f32)
    rises = x[:, 1:] - x[:, :-1]
    slopes = np.where(rises > 0, 3 * (0.5 / np.sqrt(abs(rises))), 0)
    expected[:, 1:] += slopes
    expected[:, :-1] -= slopes
    np.testing.assert_array_equal(vy.grad(total)(x), expected)


def gradient_through(body):
    main = kernel("x: In[f64], out: InOut[f64], slots: InOut[i32]", "i = vy.global_id()\n" + body)

    def loss(x):
        out, slots = np.ones_like(x), np.zeros(len(x), np.int32)
        main[len(x)](x, out, slots)
        return np.sum(out * out) + np.sum(slots)

    return vy.grad(loss)(np.array([0.5, 1.5, 2.5]))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("out[vy.atomic_add(slots, 0, 1)] = x[i]", "the value that vy.atomic_add returns"),
        ("out[i] = vy.atomic_max(out, 0, x[i])", "the value that vy.atomic_max returns"),
        ("vy.atomic_exchange(out, 0, x[i])", "vy.atomic_exchange"),
        ("vy.atomic_cas(out, 0, 1.0, x[i])", "vy.atomic_cas"),
        ("out[0] *= x[i]", "a[j] *= v"),
        ("vy.atomic_add(out, 0, x[i]); vy.atomic_min(out, 0, x[i])", "different kinds"),
        ("out[i] = vy.bitcast(f64, vy.bitcast(i64, x[i]) + 1)", "vy.bitcast"),
        ("slots[i] = vy.bitcast(i32, f32(x[i]))", "vy.bitcast"),
        ("out[i] = math.lgamma(x[i])", "math.lgamma"),
    ],
)
def test_what_has_no_exact_derivative_is_refused_at_its_line(line, words):
    with pytest.raises(vy.CompileError) as caught:
        gradient_through(line)
    error = caught.value
    assert words in error.message and "vy.custom_vjp" in error.fix
    assert error.location.text.strip() == line


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("out[i] = x[i]\nif vy.atomic_add(slots, 0, 1) == 1: vy.atomic_or(slots, 1, 1)", [1, 3, 5]),
        ("out[i] = x[i] * math.gamma(i + 1.0)", [1, 3, 20]),
        ("out[i] = x[i]\nslots[i] = i32(math.exp(x[i]))", [1, 3, 5]),
        ("vy.atomic_add(out, i, vy.atomic_exchange(out, i, x[i]))", [3, 5, 7]),
        ("vy.atomic_max(out, i // 2, x[i])", [0, 3, 5]),
    ],
)
def test_the_same_operations_are_allowed_where_they_do_no_harm(body, expected):
    np.testing.assert_allclose(gradient_through(body), expected)


def test_the_launch_prints_once_and_reports_its_fault(capsys):
    gradient_through("out[i] = x[i]\nif i == 1: print(x[i])")
    assert capsys.readouterr().out == "1.5\n"
    with pytest.raises(IndexError) as caught:
        gradient_through("out[i] = x[i + 1]")
    assert "x[i + 1]" in caught.value.location.text


def test_the_distinct_elements_have_a_derivative():
    check(lambda x: vy.ops.unique(x), np.array([2.0, -1, 0.5]), run=run, modes="r")
