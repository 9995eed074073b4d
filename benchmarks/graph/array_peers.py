"""The same work with CuPy's arrays and sparse products. NumPy's and SciPy's serve to test it.

CuPy has no traversals, and its `connected_components` needs cuGraph, so these are the usual
formulations in whole arrays. Each brings its result to the host, which waits for the GPU.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.graph import peers
from benchmarks.graph.inputs import Edges


class Library(NamedTuple):
    name: str
    xp: Any
    csr: Any
    fetch: Callable[[Any], Any]
    wait: Callable[[], None]


def cupy() -> Library:
    import cupy
    from cupyx.scipy import sparse

    return Library("CuPy", cupy, sparse.csr_matrix, cupy.asnumpy, cupy.cuda.Device().synchronize)


def bfs(xp: Any, into: Any, source: int) -> Any:
    """A sparse product for each level."""
    levels, depth = xp.full(into.shape[0], -1, np.int32), 0
    frontier = xp.arange(into.shape[0]) == source
    while frontier.any():
        levels, depth = xp.where(frontier, np.int32(depth), levels), depth + 1
        frontier = (into @ frontier.astype(np.float32) > 0) & (levels < 0)
    return levels


def sssp(xp: Any, src: Any, dst: Any, weights: Any, num_nodes: int, source: int) -> Any:
    """Bellman and Ford's method, on the edges of the vertices that the last round improved."""
    distances = xp.full(num_nodes, np.inf, weights.dtype)
    distances[source] = 0
    improved = distances == 0
    while len(live := xp.flatnonzero(improved[src])):
        before = distances.copy()
        xp.minimum.at(distances, dst[live], before[src[live]] + weights[live])
        improved = distances < before
    return distances


def components(xp: Any, src: Any, dst: Any, num_nodes: int) -> Any:
    """Hook roots, shorten the trees, and drop the edges within one, until no edge is left."""
    labels = xp.arange(num_nodes, dtype=np.int32)
    while len(src):
        xp.minimum.at(labels, xp.maximum(src, dst), xp.minimum(src, dst))
        while ((above := labels[labels]) != labels).any():
            labels = above
        src, dst = labels[src], labels[dst]
        apart = xp.flatnonzero(src != dst)
        src, dst = src[apart], dst[apart]
    return labels


def queries(
    library: Library, edges: Edges, ranking: peers.PageRank, source: int, iterations: int
) -> dict[str, Callable[[], Any]]:
    xp, m = library.xp, ranking.into.copy()
    m.sum_duplicates()
    into = library.csr(tuple(map(xp.asarray, (m.data, m.indices, m.indptr))), shape=m.shape)
    calls = {
        "bfs": partial(bfs, xp, into, source),
        "sssp": partial(sssp, xp, *map(xp.asarray, edges[:3]), edges.num_nodes, source),
        "components": partial(components, xp, *map(xp.asarray, edges[:2]), edges.num_nodes),
        "pagerank": partial(peers.iterate, xp, into, xp.asarray(ranking.dangling), iterations),
    }
    return {name: lambda call=call: library.fetch(call()) for name, call in calls.items()}


def builder(library: Library, edges: Edges) -> Callable[[], None]:
    """From arrays that are on the device already."""
    src, dst, weights = map(library.xp.asarray, edges[:3])

    def build() -> None:
        library.csr((weights, (src, dst)), shape=(edges.num_nodes,) * 2)
        library.wait()

    return build
