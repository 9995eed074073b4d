"""Each function takes its array library, so JAX itself gives the expected values."""

import contextlib
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from runtime.samples import refused

import vyre as vy


def gated(xp, weights, x, scale):
    return {"y": xp.tanh(x[1:] * weights["w"]) * scale, "place": xp.argmax(x)}


ours, theirs = vy.to_jax(partial(gated, np)), partial(gated, jnp)
cube = vy.to_jax(lambda x: x * x * x)
RNG = np.random.default_rng(0)
W, X = {"w": RNG.standard_normal((5,), np.float32)}, RNG.standard_normal((4, 5), np.float32)


def assert_close(found, expected):
    assert all(isinstance(x, jax.Array) for x in jax.tree.leaves(found))
    check = partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-6, strict=True)
    jax.tree.map(check, found, expected)


def loss_of(function):
    return lambda *args: jnp.sin(function(*args)["y"]).sum()


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_results_and_gradients_are_jaxs(wrap):
    assert_close(wrap(ours)(W, X, 0.5), theirs(W, X, 0.5))
    found, expected = (wrap(jax.grad(loss_of(f), (0, 1, 2)))(W, X, 0.5) for f in (ours, theirs))
    assert_close(found, expected)


def test_batches_and_second_derivatives_are_right():
    x = jnp.array([[1.0, 2.0], [-3.0, 0.5]])
    slope = jax.grad(lambda x: cube(x).sum())
    assert_close(jax.vmap(slope)(x), 3 * x**2)
    assert_close(jax.jacrev(slope)(x[0]), jnp.diag(6 * x[0]))


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.complex64])
def test_other_types_follow_jaxs_conventions(dtype):
    x = (jnp.array([1.0, -2.0]) * (1 + 2j if dtype == jnp.complex64 else 1)).astype(dtype)
    found, expected = (jax.vjp(f, x) for f in (cube, lambda x: x * x * x))
    for a, b in (found[0], expected[0]), (found[1](x)[0], expected[1](x)[0]):
        np.testing.assert_array_equal(a, b, strict=True)


def test_an_empty_array_and_doubles_pass_through():
    assert cube(jnp.zeros(0)).shape == (0,)
    with jax.enable_x64(True):
        np.testing.assert_array_equal(cube(jnp.array([0.1])), [0.1 * 0.1 * 0.1], strict=True)


def test_a_length_must_be_known_while_jax_traces():
    with refused("VY0112", "length that depends on data", vy.CompileError):
        vy.to_jax(lambda x: x[x > 0])(X)
    head = vy.to_jax(lambda x, n: x[:n])
    assert_close(jax.jit(head, static_argnums=1)(X, 2), X[:2])
    with refused("VY0112", "static_argnums", vy.CompileError):
        jax.jit(head)(X, 2)


def test_a_fault_comes_out_with_its_message():
    with pytest.raises(Exception, match="index 9 is out of range"):
        vy.to_jax(lambda x, k: x[k])(X, jnp.array([9])).block_until_ready()


def test_a_function_that_writes_its_argument_is_refused():
    with refused("VY0112", "writes an argument", vy.CompileError):
        vy.to_jax(lambda x: x.fill(0))(X)


def test_a_pull_back_is_refused_if_what_the_function_read_has_changed():
    weights = np.ones(2, np.float32)
    square = vy.to_jax(lambda x: x * x * weights)
    _, pull_back = jax.vjp(square, x := jnp.ones(2))
    assert pull_back(x)[0].tolist() == [2, 2]
    weights[0] = 3
    with refused("VY0113", "has changed", vy.CompileError):
        pull_back(x)
    assert jax.vjp(square, x)[1](x)[0].tolist() == [6, 2]


@pytest.mark.parametrize("transform", [jax.jit, jax.vmap])
def test_so_is_that_of_a_transformed_function_with_a_resident_array(transform):
    weights = vy.device("cpu").array(np.ones(1, np.float32))
    square = transform(vy.to_jax(lambda x: x * x * weights[0]))
    _, pull_back = jax.vjp(square, x := jnp.ones(2))
    assert pull_back(x)[0].tolist() == [2, 2]
    weights.copy_from(np.float32([3]))
    with pytest.raises(Exception, match="has changed"):
        jax.block_until_ready(pull_back(x))
    with contextlib.suppress(Exception):  # JAX would report the same error again at exit.
        jax.effects_barrier()
    assert jax.vjp(square, x)[1](x)[0].tolist() == [6, 6]
