"""Compare derivatives with finite differences of NumPy running the same function."""

import copy
import warnings

import numpy as np
from numpy_programs.staged import Staged

import vyre as vy
from vyre.array import interpret


def leaves(nest):
    if isinstance(nest, dict):
        nest = list(nest.values())
    return [x for item in nest for x in leaves(item)] if isinstance(nest, tuple | list) else [nest]


def mapped(change, nest, *others):
    if isinstance(nest, dict):
        return {key: mapped(change, nest[key], *(x[key] for x in others)) for key in nest}
    if isinstance(nest, tuple | list):
        return tuple(mapped(change, *items) for items in zip(nest, *others, strict=True))
    return change(nest, *others)


def is_float(x):
    return np.asarray(x).dtype.kind in "fc"


def random_like(nest, rng):
    def draw(x):
        if not is_float(x):
            return None
        real, imaginary = rng.uniform(-1, 1, (2, *np.shape(x)))
        found = np.asarray(real + 1j * imaginary if np.iscomplexobj(x) else real, np.result_type(x))
        return found if isinstance(x, np.ndarray) else type(x)(found)

    return mapped(draw, nest)


def moved(args, direction, step):
    def move(x, dx):
        if dx is None:
            return copy.deepcopy(x)
        return np.asarray(x + dx * step) if isinstance(x, np.ndarray) else x + dx * step

    return mapped(move, args, direction)


def paired(cotangent, tangent):
    pairs = zip(leaves(cotangent), leaves(tangent), strict=True)
    return sum(np.sum(np.multiply(a, b)).real for a, b in pairs if a is not None)


def quietly(function, *args):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return function(*args)


def slopes(function, args, direction, step):
    ahead, behind = (quietly(function, *moved(args, direction, h)) for h in (step, -step))
    return mapped(lambda a, b: (a - b) / (2 * step) if is_float(a) else None, ahead, behind)


def assert_close(found, expected, tolerance):
    for a, b in zip(leaves(found), leaves(expected), strict=True):
        assert (a is None) == (b is None)
        if b is not None:
            assert np.shape(a) == np.shape(b)
            scale = 1 + np.abs(np.asarray(b, complex)).max(initial=0)
            np.testing.assert_allclose(a, b, 0, tolerance * scale, equal_nan=False)


def check(function, *args, run=interpret, modes="rf", step=1e-6, tolerance=1e-6, seed=0):
    """In reverse and forward mode, along a random direction. No argument may change."""
    rng, before = np.random.default_rng(seed), copy.deepcopy(args)
    expected = quietly(function, *copy.deepcopy(args))
    direction, cotangent = random_like(args, rng), random_like(expected, rng)
    slope = slopes(function, args, direction, step)

    def backward(args, cotangent):
        result, pull_back = vy.vjp(function, *args)
        return result, pull_back(cotangent)

    def forward(args, direction):
        return vy.jvp(function, args, direction)

    if "r" in modes:
        result, gradients = Staged(backward, run)(args, cotangent)
        assert_close(result, expected, tolerance * 1e-2)
        assert [np.shape(x) for x in leaves(gradients)] == [np.shape(x) for x in leaves(direction)]
        size = paired(
            mapped(lambda x: x if x is None else abs(x), cotangent),
            mapped(lambda x: x if x is None else abs(x), slope),
        )
        gap = paired(gradients, direction) - paired(cotangent, slope)
        assert abs(gap) <= tolerance * (1 + size), gap
    if "f" in modes:
        result, tangent = Staged(forward, run)(args, direction)
        assert_close(result, expected, tolerance * 1e-2)
        assert_close(tangent, slope, tolerance)
    assert_close(args, before, 0)


def check_twice(function, *args, run=interpret, tolerance=1e-5):
    """Both modes of both modes. The first derivatives, which `check` covers, are the oracle."""
    rng = np.random.default_rng(1)
    direction = random_like(args, rng)
    cotangent = random_like(quietly(function, *copy.deepcopy(args)), rng)

    def backward(*args):
        return vy.vjp(function, *args)[1](cotangent)

    def forward(*args):
        return vy.jvp(function, args, direction)[1]

    for first in (backward, forward):
        check(Staged(first, run).program, *args, run=run, tolerance=tolerance, step=1e-5)
