"""Graphs that are wide and graphs that are deep, beside the textbook's algorithms."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from heapq import heappop, heappush
from math import inf, isqrt
from typing import Any, NamedTuple

import numpy as np

from vyre import graph
from vyre.conform.checks import Disagreement, expect
from vyre.conform.large.inputs import Checks, numbers
from vyre.runtime import registry
from vyre.runtime.device import Device

_MOST_EDGES = 2**20 + 77
_FOR_THE_REFERENCE = 8200  # Just enough for the schedule of a GPU.
_PATH = 5000


class _Edges(NamedTuple):
    src: Any
    dst: Any
    weights: Any  # Whole numbers, so that distances are exact.
    num_nodes: int

    def on(self, device: Device) -> graph.Graph:
        return graph.Graph.from_edges(*self).to(device)

    def rows(self) -> list[list[tuple[int, float]]]:
        rows: list[list[tuple[int, float]]] = [[] for _ in range(self.num_nodes)]
        for u, v, weight in zip(*(column.tolist() for column in self[:3]), strict=True):
            rows[u].append((v, weight))
        return rows


def _shuffled(src: Any, dst: Any, count: int) -> _Edges:
    """Searches start at vertex 0, which keeps its number."""
    rng = np.random.default_rng(0)
    names = np.append(0, 1 + rng.permutation(count - 1)).astype(np.int32)
    return _Edges(names[src], names[dst], rng.integers(0, 100, len(src)).astype(np.float32), count)


def _hubs(size: int) -> _Edges:
    """Degrees fall from a seventh of all edges to none, with loops and duplicates."""
    count = size // 8 + 2
    src, dst = (count * np.random.default_rng(1).random((2, size)) ** 6).astype(np.int64)
    return _shuffled(src, dst, count + count // 9)


def _streets(size: int) -> _Edges:
    """A long path into a grid with gaps, so a frontier is narrow, then wide, then narrow."""
    side, length = isqrt(size // 4) + 2, min(_PATH, size // 50)
    grid = length + np.arange(side * side).reshape(side, side)
    a, b = np.append(grid[:, :-1], grid[:-1]), np.append(grid[:, 1:], grid[1:])
    kept = np.random.default_rng(1).random(len(a)) < 0.8
    a, b, path = a[kept], b[kept], np.arange(length)
    onward = np.append(path, grid[side // 2, side // 2])[1:]
    return _shuffled(np.r_[path, a, b], np.r_[onward, b, a], length + side * side)


def _dijkstra(edges: _Edges) -> Any:
    rows, distances, heap = edges.rows(), [inf] * edges.num_nodes, [(0.0, 0)]
    distances[0] = 0
    while heap:
        distance, u = heappop(heap)
        for v, weight in rows[u] if distance == distances[u] else ():
            if distance + weight < distances[v]:
                distances[v] = distance + weight
                heappush(heap, (distances[v], v))
    return np.array(distances, np.float32)


def _bfs(edges: _Edges, device: Device) -> None:
    hops = _dijkstra(edges._replace(weights=np.ones_like(edges.weights)))
    levels = np.where(hops < inf, hops, -1).astype(np.int32)
    is_step = (levels[edges.src] >= 0) & (levels[edges.src] + 1 == levels[edges.dst])
    parents = np.where(levels > 0, edges.num_nodes, levels).astype(np.int32)
    np.minimum.at(parents, edges.dst[is_step], edges.src[is_step])
    g = edges.on(device)
    expect(graph.bfs(g, 0), levels, "the level")
    expect(graph.bfs(g, 0, parents=True)[1], parents, "the parent")
    for frontier in np.flatnonzero(levels == 1), np.arange(0, edges.num_nodes, 3):
        reached = np.unique(edges.dst[np.isin(edges.src, frontier)])
        expect(graph.advance(g, frontier), reached, "the successor")


def _sssp(edges: _Edges, device: Device) -> None:
    expect(graph.sssp(edges.on(device), 0), _dijkstra(edges), "the distance")


def _components(edges: _Edges, device: Device) -> None:
    labels = np.arange(edges.num_nodes, dtype=np.int32)
    while ((a := labels[edges.src]) != (b := labels[edges.dst])).any():
        np.minimum.at(labels, np.maximum(a, b), np.minimum(a, b))
        while (labels[labels] != labels).any():
            labels = labels[labels]
    g = edges.on(device)
    expect(graph.connected_components(g), labels, "the component")
    graph.bfs(g, 0)
    expect(graph.connected_components(g), labels, "with incoming edges at hand, the component")


def _pagerank(edges: _Edges, device: Device) -> None:
    degrees, ranks = np.bincount(edges.src, minlength=edges.num_nodes), np.ones(edges.num_nodes)
    for _ in range(3):
        pulled = np.bincount(edges.dst, ranks[edges.src] / degrees[edges.src], edges.num_nodes)
        ranks = 0.15 + 0.85 * (pulled + ranks[degrees == 0].sum() / edges.num_nodes)
    found = graph.pagerank(edges.on(device), iterations=3)
    if not (error := np.abs(found * edges.num_nodes / ranks - 1).max()) < 1e-4:
        raise Disagreement(f"a rank is off by {error:.2g} of itself")


def _pagerank_bits(device: Device, size: int) -> None:
    edges = _hubs(min(size, _FOR_THE_REFERENCE))
    found, expected = (
        graph.pagerank(edges.on(place), iterations=2)
        for place in (device, registry.device("reference"))
    )
    expect(found, expected, "the rank")


def _levels(edges: _Edges, device: Device) -> None:
    src, dst = np.minimum(edges.src, edges.dst), np.maximum(edges.src, edges.dst) + 1
    acyclic, levels = (
        _Edges(src, dst, edges.weights, edges.num_nodes + 1),
        [0] * (edges.num_nodes + 1),
    )
    for u, row in enumerate(acyclic.rows()):
        for v, _ in row:
            levels[v] = max(levels[v], levels[u] + 1)
    expect(graph.topological_levels(acyclic.on(device)), np.array(levels, np.int32), "the level")


def _dataflow(edges: _Edges, device: Device) -> None:
    a, b, kill = (numbers("u4", edges.num_nodes, seed) for seed in range(3))
    gen, before = a & b & kill, np.zeros(edges.num_nodes, np.uint32)
    after = before.copy()
    while (after != (after := gen | before & ~kill)).any():
        np.bitwise_or.at(before, edges.dst, after[edges.src])
    found = graph.dataflow(edges.on(device), gen[:, None], kill[:, None])
    expect(np.hstack(found), np.stack([before, after], 1), "the word of facts")


def _on(
    make: Callable[[int], _Edges],
    check: Callable[[_Edges, Device], None],
    device: Device,
    size: int,
) -> None:
    check(make(min(size, _MOST_EDGES)), device)


def checks() -> Checks:
    yield "the bits of pagerank", _pagerank_bits
    for name, check in {
        "bfs and advance": _bfs,
        "sssp": _sssp,
        "components": _components,
        "pagerank": _pagerank,
        "topological levels": _levels,
        "dataflow": _dataflow,
    }.items():
        yield f"{name} with hubs", partial(_on, _hubs, check)
        yield f"{name} with long paths", partial(_on, _streets, check)
