"""Seeded graphs, as arrays of edges."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

_CACHED = 1 << 16  # Edges whose arrays fit the processor's cache.


class Edges(NamedTuple):
    src: Any
    dst: Any
    weights: Any
    num_nodes: int


def rmat(scale: int, degree: int = 16) -> Edges:
    """Graph500's generator: `degree` directed edges a vertex, with its number shuffled."""
    rng, count = np.random.default_rng(0), degree << scale
    src, dst = np.zeros((2, count), np.int32)
    for _ in range(scale):
        draw = rng.integers(0, 100, count, np.uint8)  # The quadrants get 57, 19, 19 and 5 in 100.
        for start in range(0, count, _CACHED):
            rows, columns, part = (each[start : start + _CACHED] for each in (src, dst, draw))
            rows += rows + (part >= 76)
            columns += columns + (((part >= 57) & (part < 76)) | (part >= 95))
    names = rng.permutation(1 << scale).astype(np.int32)
    return Edges(names[src], names[dst], 1 - rng.random(count, np.float32), 1 << scale)


def roads(scale: float) -> Edges:
    """A square grid of two-way streets with random lengths, of which a tenth are missing."""
    rng, side = np.random.default_rng(0), round(2 ** (scale / 2))
    grid = np.arange(side * side, dtype=np.int32).reshape(side, side)
    a = np.concatenate([grid[:, :-1].ravel(), grid[:-1].ravel()])
    b = np.concatenate([grid[:, 1:].ravel(), grid[1:].ravel()])
    kept = rng.random(len(a)) < 0.9
    a, b, lengths = a[kept], b[kept], rng.uniform(1, 100, kept.sum()).astype(np.float32)
    return Edges(np.r_[a, b], np.r_[b, a], np.r_[lengths, lengths], side * side)


def path(scale: int) -> Edges:
    """The deepest graph there is."""
    src = np.arange((1 << scale) - 1, dtype=np.int32)
    return Edges(src, src + 1, np.ones(len(src), np.float32), 1 << scale)


GRAPHS = {"rmat": rmat, "roads": roads, "path": path}
