"""Plain NumPy functions as programs, each beside the library that is tuned for its work."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import vyre as vy
from benchmarks import machine
from benchmarks.rows import Row, beside
from benchmarks.suite import Run, WrongResult

_PRODUCT, _LAYER, _SUMS = 0.85, 1.2, 1
_SIDES, _ROWS = (256, 512, 1024, 2048), 1 << 24

PEERS = "jax", "pyarrow"
METHOD = f"""
Every side has all the cores that it can use, and allocates its result. OpenBLAS is NumPy's `@`.
`jax.jit` compiles the same source as vyre does, and its arguments are already its own arrays.
Results agree within 1e-4 in norm for `f32`, and 1e-10 for `f64`.

The sums are of {_ROWS:,} `f64` values with uniform `i64` keys. A bincount has the keys from zero
up, and a group-by has keys from the whole range, for which vyre and NumPy run `np.unique` and then
`np.bincount`. Arrow runs `group_by` for both, and does not sort its groups. The quicker peer is
first.
"""


def product(a, b):
    return a @ b


def softmax(xp, x):
    e = xp.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm(xp, x, gain, bias):
    x = x - x.mean(axis=-1, keepdims=True)
    return x / xp.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-5) * gain + bias


def attention(xp, q, k, v):
    return softmax(xp, q @ k.mT / q.shape[-1] ** 0.5) @ v


def bincount(keys, values):
    sums = np.bincount(keys, values)
    return np.arange(len(sums)), sums


def group_by(keys, values):
    groups, places = np.unique(keys, return_inverse=True)
    return groups, np.bincount(places, values)


def _check(work: str, peer: str, found: Any, expected: Any) -> None:
    expected = np.asarray(expected)
    tolerance = {"float32": 1e-4, "float64": 1e-10}.get(expected.dtype.name, 0)
    if (found.dtype, found.shape) != (expected.dtype, expected.shape) or not (
        np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected)
    ):
        raise WrongResult(f"{work}: the result differs from {peer}'s")


def _products(dtype: str, run: Run) -> Iterator[Row]:
    program = vy.program(product)
    for side in (37,) if run.quick else _SIDES:
        a, b = np.random.default_rng(0).standard_normal((2, side, side), dtype)
        work = f"Product, f{8 * a.itemsize}, {side:,} x {side:,}"
        _check(work, "OpenBLAS", program(a, b), a @ b)
        ours, theirs = (run.best(partial(each, a, b)) for each in (program, product))
        yield beside(work, ours, {"OpenBLAS": theirs}, _PRODUCT)


def _layer(function: Callable[..., Any], shapes: list[tuple[int, ...]], run: Run) -> Iterator[Row]:
    import jax

    if run.quick:
        shapes = [tuple(min(n, 9) for n in shape) for shape in shapes]
    rng = np.random.default_rng(0)
    args = [rng.standard_normal(shape, np.float32) for shape in shapes]
    ours, jitted = partial(vy.program(function), np, *args), jax.jit(partial(function, jax.numpy))
    placed = jax.device_put(args)
    work = f"{function.__name__}, f32, {' x '.join(f'{n:,}' for n in shapes[0])}"
    _check(work, "jax.jit", ours(), jitted(*placed))
    taken = run.best(ours), {"jax.jit": run.best(lambda: jitted(*placed).block_until_ready())}
    yield beside(work, *taken, _LAYER)


def _sums(function: Callable[..., Any], run: Run) -> Iterator[Row]:
    import pyarrow as pa

    program, rng = vy.program(function), np.random.default_rng(0)
    for count in (7,) if run.quick else (1 << 10, 1 << 19):
        labels = np.arange(count) if function is bincount else rng.integers(0, 1 << 63, count)
        keys = rng.permutation(np.resize(labels, 1001 if run.quick else _ROWS))
        table = pa.table({"key": keys, "value": (values := rng.random(len(keys)))})
        calls = {
            "vyre": partial(program, keys, values),
            "NumPy": partial(function, keys, values),
            "Arrow": partial(table.group_by("key").aggregate, [("value", "sum")]),
        }
        work, found = f"{function.__name__}, sums of {count:,} groups", calls["vyre"]()
        arrow = calls["Arrow"]().sort_by("key").select(["key", "value_sum"]).columns
        for peer, expected in ("NumPy", calls["NumPy"]()), ("Arrow", arrow):
            for pair in zip(found, expected, strict=True):
                _check(work, peer, *pair)
        taken = {side: run.best(call) for side, call in calls.items()}
        ours = taken.pop("vyre")
        yield beside(work, ours, {k: taken[k] for k in sorted(taken, key=taken.get)}, _SUMS)


_WORK: dict[str, Callable[[Run], Iterator[Row]]] = {
    "product_f32": partial(_products, "float32"),
    "product_f64": partial(_products, "float64"),
    "softmax": partial(_layer, softmax, [(8192, 1024)]),
    "layer_norm": partial(_layer, layer_norm, [(8192, 768), (768,), (768,)]),
    "attention": partial(_layer, attention, [(12, 1024, 64)] * 3),
    "bincount": partial(_sums, bincount),
    "group_by": partial(_sums, group_by),
}
WORKLOADS = tuple(_WORK)


def rows(run: Run) -> Iterator[Row]:
    cores = str(machine.usable_cores())  # The peers take them all.
    os.environ.update(VYRE_NUM_THREADS=cores, JAX_PLATFORMS="cpu")
    for name in run.names:
        yield from _WORK[name](run)
