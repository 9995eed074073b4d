"""The gradients of NPBench's programs and of random ones."""

import copy
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from autodiff.differences import check, moved, quietly, random_like
from numpy_programs import generator, npbench
from numpy_programs.staged import Staged

import vyre as vy
from vyre.array import interpret
from vyre.autodiff import tapes

NO_FLOATS = "compute", "crc16", "floyd_warshall", "mandelbrot1", "mandelbrot2", "nussinov"
COMPILED = "cholesky", "heat_3d", "softmax", "spmv"


@pytest.mark.parametrize("name", [name for name in npbench.NAMES if name not in NO_FLOATS])
def test_npbench_has_the_slopes_of_finite_differences(data, name):
    function, arguments = npbench.load(data, name)
    args, rng = arguments(0), np.random.default_rng(0)
    if name in ("channel_flow", "correlation"):  # They start where their slopes are nearly zero.
        for x in filter(npbench.is_float_array, args):
            x += rng.uniform(0, 0.01, x.shape)
    loss, inputs, _ = quietly(npbench.loss_of, function, args)
    gradient = Staged(
        lambda *args: vy.grad(loss, inputs)(*args), None if name in COMPILED else interpret
    )
    assert quietly(npbench.matches_differences, loss, args, inputs, gradient(*args))


@pytest.mark.parametrize("seed", [*range(12), 39, 91])
def test_a_random_program_has_them(seed, monkeypatch):
    monkeypatch.setattr(tapes, "SEGMENT_BYTES", 1)
    case = generator.generate(seed, 8, ("float64", "float64", "complex128", "int64"))
    checked = 0
    for args in case.calls[::2]:
        # Whole numbers would be at the kinks.
        args = moved(args, random_like(args, np.random.default_rng(seed)), 0.1)
        try:
            quietly(case.function, *copy.deepcopy(args))
        except (ValueError, IndexError):
            continue
        check(case.function, *args)
        checked += 1
    assert checked


STEPS = """
    xp.sin(A)*B  A/(2+B*B)  xp.tanh(A@B)  xp.maximum(A,B)  xp.where(A>B,A*A,xp.exp(-B*B))
    A.T-B[::-1]  A*B.max(0)  xp.cumsum(A,1)/(1+abs(B).sum())  xp.sort(A)*B[1]  xp.hypot(A,B+9)
    A[xp.array([2,0,2])]*B  xp.roll(A,1)*B.prod(1)[:,None]  xp.abs(xp.fft.fft(A)+9)*B/9
""".split()


@pytest.mark.parametrize("seed", range(4))
def test_a_random_formula_has_the_first_and_second_derivatives_of_jax(seed):
    rng, names, lines = random.Random(seed), ["x", "y"], []
    for k in range(4):
        a, b = names[-1], rng.choice(names[:-1])
        lines.append(f"v{k} = " + rng.choice(STEPS).replace("A", a).replace("B", b))
        names.append(f"v{k}")
    function = generator.compiled(lines, "v3.sum()", f"<formula {seed}>", ("x", "y", "xp"))[1]
    x, y = np.random.default_rng(seed).uniform(-1, 1, (2, 3, 3)).astype(np.float32)

    def both(library, xp, x, y):
        return library.jvp(lambda x: library.grad(function, (0, 1))(x, y, xp), (x,), (y,))

    found = Staged(lambda x, y: both(vy, np, x, y), interpret)(x, y)
    expected = jax.jit(lambda x, y: both(jax, jnp, x, y))(x, y)
    np.testing.assert_allclose(np.array(found), np.array(expected), 1e-3, 1e-4)
