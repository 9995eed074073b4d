"""The documented orders in which floats are added, in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np


def _blocks(a: Any, *shape: int) -> Any:
    """Padded with -0.0, which changes no sum."""
    padding = np.full(-len(a) % int(np.prod(shape)), -0.0, a.dtype)
    return np.concatenate([a, padding]).reshape(-1, *shape)


def _folded(a: Any, *shape: int) -> Any:
    """`cumsum` adds from the left, where `sum` would add in pairs."""
    while len(a) > 128:
        a = _blocks(a, *shape).cumsum(1)[:, -1].ravel()
    return np.append(a.dtype.type(0), a).cumsum()[-1]


def sum(a: Any) -> Any:
    return _folded(a, 128, 32)


def reduce(a: Any) -> Any:
    return _folded(a, 128)


def cumsum(a: Any) -> Any:
    runs = _blocks(a, 256)
    totals, before = runs.cumsum(1)[:, -1], []
    for _ in range(3):
        running = _blocks(totals, 256).cumsum(1)
        before.append(np.insert(running[:, :-1], 0, -0.0, axis=1).ravel())
        totals = running[:, -1]
    run = np.arange(len(runs))
    runs[:, 0] += before[2][run >> 16] + before[1][run >> 8] + before[0][run]
    return runs.cumsum(1).ravel()[: len(a)]
