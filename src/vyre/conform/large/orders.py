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


def cumsum(a: Any, levels: int = 2) -> Any:
    if levels == 0:
        return a.cumsum()
    runs = _blocks(a, 256)
    runs[1:, 0] += cumsum(runs.cumsum(1)[:, -1], levels - 1)[:-1]
    return runs.cumsum(1).ravel()[: len(a)]
