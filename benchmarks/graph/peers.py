"""The same work with SciPy, on matrices that are already in the form that it wants."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.graph.inputs import Edges


def matrix(edges: Edges) -> Any:
    """With f64 weights, which SciPy would otherwise convert in each call. Duplicates stay apart."""
    order = np.argsort(edges.src, kind="stable")
    offsets = np.r_[0, np.cumsum(np.bincount(edges.src, minlength=edges.num_nodes))]
    parts = edges.weights[order].astype(np.float64), edges.dst[order], offsets.astype(np.int32)
    return sparse.csr_array(parts, shape=(edges.num_nodes,) * 2)


def build(edges: Edges) -> Any:
    return sparse.csr_array((edges.weights, (edges.src, edges.dst)), shape=(edges.num_nodes,) * 2)


def levels(order: Any, parents: Any) -> Any:
    """What `breadth_first_order` found, as levels."""
    found, parents = [-1] * len(parents), parents.tolist()
    for vertex in order.tolist():
        found[vertex] = found[parents[vertex]] + 1 if parents[vertex] >= 0 else 0
    return np.array(found)


def smallest_members(_: int, labels: Any) -> Any:
    return np.unique(labels, return_index=True)[1][labels]


class PageRank:
    """Power iteration in f32, as vyre's is, with the matrix transposed and scaled beforehand."""

    def __init__(self, m: Any) -> None:
        degrees = np.diff(m.indptr)
        shares = np.repeat(1 / np.maximum(degrees, 1), degrees).astype(np.float32)
        self.into = sparse.csr_array((shares, m.indices, m.indptr), shape=m.shape).T.tocsr()
        self.dangling = np.flatnonzero(degrees == 0)

    def __call__(self, iterations: int) -> Any:
        return iterate(np, self.into, self.dangling, iterations)


def iterate(xp: Any, into: Any, dangling: Any, iterations: int, damping: float = 0.85) -> Any:
    count = into.shape[0]
    ranks = xp.full(count, 1 / count, into.dtype)
    for _ in range(iterations):
        base = (1 - damping + damping * ranks[dangling].sum()) / count
        ranks = into @ ranks
        ranks *= damping
        ranks += base
    return ranks
