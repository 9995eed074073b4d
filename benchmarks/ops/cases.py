"""What is measured. `xp` is vy.ops, NumPy or CuPy, whose functions have the same names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import vyre as vy


class Case(NamedTuple):
    data: str
    inputs: Callable[[int], tuple[Any, ...]]
    run: Callable[..., Any]
    target: float | None = None  # The speed-up over NumPy.


def _keys(n: int, below: int = 1 << 32, seed: int = 0) -> Any:
    return np.random.default_rng(seed).integers(0, below, n, np.uint32)


def _normal(n: int) -> Any:
    return np.random.default_rng(0).standard_normal(n, np.float32)


def _sort(xp: Any, a: Any) -> Any:
    return xp.sort(a)


def _argsort(xp: Any, a: Any) -> Any:
    return xp.argsort(a) if xp is vy.ops else xp.argsort(a, kind="stable")


def _bincount(xp: Any, x: Any) -> Any:
    return xp.bincount(x)


CASES = {
    "sort": Case("uniform u32", lambda n: (_keys(n),), _sort, 2),
    "argsort": Case("uniform u32, stable", lambda n: (_keys(n),), _argsort, 8),
    "compress": Case(
        "u32, a random half kept",
        lambda n: (_keys(n, 2, seed=1).astype(bool), _keys(n)),
        lambda xp, mask, a: xp.compress(mask, a),
        1.5,
    ),
    "cumsum": Case("u32 into u64", lambda n: (_keys(n),), lambda xp, a: xp.cumsum(a), 1),
    "bincount": Case("u32, 1,024 bins", lambda n: (_keys(n, 1024),), _bincount, 3),
    "bincount_wide": Case("u32, as many bins", lambda n: (_keys(n, n),), _bincount),
    "sort_skewed": Case("u32, log-uniform", lambda n: (_keys(n) >> _keys(n, 32, seed=1),), _sort),
    "sort_floats": Case("normal f32", lambda n: (_normal(n),), _sort),
    "unique": Case("u32 below 2**20", lambda n: (_keys(n, 1 << 20),), lambda xp, a: xp.unique(a)),
    "searchsorted": Case(
        "u32, in a table 1/256 as long",
        lambda n: (np.sort(_keys(n // 256, seed=1)), _keys(n)),
        lambda xp, a, v: xp.searchsorted(a, v),
    ),
    "argmax": Case("normal f32", lambda n: (_normal(n),), lambda xp, a: xp.argmax(a)),
}
