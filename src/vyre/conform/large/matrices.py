"""Products of matrices, reductions along an axis and gradients, in each of their schedules."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from math import isqrt, prod
from typing import Any

import numpy as np

from vyre.api.gradients import grad
from vyre.api.program import program
from vyre.array import orders
from vyre.conform.checks import Disagreement, expect
from vyre.conform.large.inputs import Checks, numbers
from vyre.ir.types import SCALAR_TYPES
from vyre.runtime.device import Device

# Enough for the largest squares of a GPU. NumPy takes seconds to check more.
_MAX_SIDE, _INNER, _SAMPLES = 1668, 77, 40


@program
def _product(a: Any, b: Any) -> Any:
    return a @ b


@program(fast_math=True)
def _fast_product(a: Any, b: Any) -> Any:
    return a @ b


def _layer(x: Any, weights: Any, bias: Any) -> Any:
    return np.maximum((x * 2).mT @ weights.T + bias, 0)


@program
def _centred(x: Any) -> Any:
    squares = (x - x.max(-1, keepdims=True)) * (x - x.max(-1, keepdims=True))
    return squares / squares.sum(-1, keepdims=True)


@program
def _sums(x: Any) -> Any:
    return x.sum(1), x.sum(2)


def _loss(weights: Any, bias: Any, x: Any, scale: Any) -> Any:
    return (np.maximum(x @ weights + bias, 0) * scale).sum()


def _picked(table: Any, rows: Any, scale: Any) -> Any:
    return (table[rows] * scale).sum()


def _stepped(x: Any, scale: Any, steps: int) -> Any:
    for _ in range(steps):
        x = np.maximum(x[::-1] - 1, -x)
    return (x * scale).sum()


def _noise(dtype: Any, *shape: int) -> Any:
    return numbers(dtype, prod(shape), sum(shape)).reshape(shape)


def _whole(*shape: int) -> Any:
    """Small whole numbers, whose sums are exact in any order."""
    return (_noise("u1", *shape) % 5).astype(np.float32) - 2


def _operands(device: Device, dtype: Any, size: int) -> Iterator[tuple[str, Any, Any, Any, Any]]:
    """A name, two matrices on the host, and the same on the device."""
    side = min(max(isqrt(size) // 4 * 4, 132), _MAX_SIDE)  # Rows start at multiples of 16 bytes.
    hosts = _noise(dtype, side, side), _noise(dtype, side + 1, side)
    residents = [device.array(each) for each in hosts]
    most = side - 1
    for m, k, n in (side, _INNER, most), (side // 3, most, 65), (128, 64, 128), (3, most, most):
        for skip in 0, 1:  # The second is misaligned.
            keys = np.s_[:m, skip : k + skip], np.s_[skip : k + skip, skip : n + skip]
            a, b, c, d = (x[key] for x, key in zip((*hosts, *residents), keys * 2, strict=True))
            yield f"{a.shape} @ {b.shape}, from {skip}", a, b, c, d


def _products(dtype: Any, device: Device, size: int) -> None:
    """A sample of the rows and the columns has the bits of the chain. All are near NumPy's."""
    for name, a, b, *residents in _operands(device, dtype, size):
        found = _product(*residents).numpy()
        rows, columns = (np.s_[:: -(n // _SAMPLES | 1)] for n in found.shape)
        expect(found[rows, columns], orders.contracted(a[rows], b[:, columns]), name)
        if dtype.kind == "f":
            _require_near(found, a, b, a.shape[1] * np.finfo(dtype).eps, name)
        else:
            expect(found, a @ b, name)


def _require_near(found: Any, a: Any, b: Any, share: float, name: str) -> None:
    a, b = a.astype(np.float64), b.astype(np.float64)
    is_near = np.abs(found - a @ b) <= share * (np.abs(a) @ np.abs(b))
    if not is_near.all():
        place = tuple(np.argwhere(~is_near)[0].tolist())
        raise Disagreement(f"{name} at {place} is {found[place]}, not near {(a @ b)[place]}")


def _fast_products(device: Device, size: int) -> None:
    """The bound is in docs/reference/cuda.md. Small whole numbers show any misplaced element."""
    for name, a, b, *residents in _operands(device, np.float32, size):
        share = 2**-10 + (a.shape[1] + 1) * 2**-22
        _require_near(_fast_product(*residents).numpy(), a, b, share, name)
    a, b = _whole(131, _INNER), _whole(_INNER, 150)
    expect(_fast_product(a, b), a @ b, "the product of whole numbers")


def _layers(device: Device, size: int) -> None:
    side = min(isqrt(size // 3) + 1, _MAX_SIDE)
    args = _whole(3, _INNER, side), _whole(side + 2, _INNER), _whole(side + 2)
    expect(program(_layer)(*args) + 0, _layer(*args) + 0, "the layer")


def _ordered_sum(x: Any) -> Any:
    return orders.reduced(np.add, np.zeros((), x.dtype), x)


def _rows(device: Device, size: int) -> None:
    for columns in 7, 33, 1000, 4097, 16384, 16385:
        x = _noise("f4", max(size // 8 // columns, 2), columns)
        squares = (x - x.max(-1, keepdims=True)) ** 2
        expect(_centred(x), squares / _ordered_sum(squares)[:, None], f"in rows of {columns}, it")


def _axes(device: Device, size: int) -> None:
    for rows in 5, 100, 257, 20_000:
        x = _noise("f4", 2, rows, max(size // 16 // rows, 3))
        down, along = _sums(x)
        expect(down, _ordered_sum(x.mT), f"the sum down the columns of {x.shape}")
        expect(along, _ordered_sum(x), f"the sum along the rows of {x.shape}")


def _layer_gradient(device: Device, size: int) -> None:
    side = min(isqrt(size) + 1, _MAX_SIDE)
    x, weights, scale = _whole(side, _INNER), _whole(_INNER, side // 2), _whole(side, side // 2)
    bias = _whole(side // 2) + 0.5  # So that nothing is at the kink.
    passed = scale * (x @ weights + bias > 0)
    expected = x.T @ passed, passed.sum(0), passed @ weights.T
    found = grad(_loss, (0, 1, 2))(weights, bias, x, scale)
    for name, ours, right in zip(("the weights", "the bias", "x"), found, expected, strict=True):
        expect(ours + 0, right + 0, f"the gradient for {name}")  # A zero may have either sign.


def _gather_gradient(device: Device, size: int) -> None:
    count = min(size, 2**20)
    table, rows, scale = _whole(999), _noise("u2", count).astype(np.int32) % 999, _whole(count)
    expected = np.bincount(rows, scale, len(table)).astype(np.float32)
    expect(grad(_picked)(table, rows, scale) + 0, expected, "the gradient")


def _loop_gradient(device: Device, size: int) -> None:
    count, steps = min(size, 2**20), 9
    x, scale = _noise("f4", count), _whole(count)
    state, choices = x, []
    for _ in range(steps):
        choices.append((state[::-1] - 1 > -state, state[::-1] - 1 == -state))
        state = np.maximum(state[::-1] - 1, -state)
    expected = scale
    for is_first, is_tied in reversed(choices):
        share = (is_first + is_tied / 2).astype(np.float32)
        expected = (expected * share)[::-1] - expected * (1 - share)
    expect(grad(_stepped)(x, scale, steps) + 0, expected + 0, "the gradient")


def checks() -> Checks:
    for name in "f32", "f64", "i32":
        yield f"products of {name}", partial(_products, SCALAR_TYPES[name].dtype)
    yield "products under fast_math", _fast_products
    yield "a batch of dense layers", _layers
    yield "normalised rows", _rows
    yield "sums along each axis", _axes
    yield "the gradient of a dense layer", _layer_gradient
    yield "the gradient of a gather", _gather_gradient
    yield "the gradient of a loop", _loop_gradient
