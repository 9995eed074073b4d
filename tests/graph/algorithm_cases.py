"""Seeded graphs, plain models of the algorithms, and a way to reach every kind of step."""

import heapq
import itertools

import numpy as np
import pytest

import vyre as vy
from vyre.library import schedule

# Around a word of a set, a batch of a queue, a tile of PageRank and a block of `advance`.
SIZES = [1, 2, 31, 32, 33, 255, 256, 257, 1023, 1024, 1025, 2000, 2001, 4000]
# A GPU's schedule, at a scale where small graphs take every kind of step.
FINE = schedule._SMALL._replace(lanes=128, piece=64, narrow=4, group=64, team=32, is_fine=True)


@pytest.fixture(params=["usual", "wide"])
def cpu(request, monkeypatch):
    """The CPU, also with a schedule under which even small graphs take wide steps."""
    if request.param != "usual":
        monkeypatch.setattr(schedule, "_CPU", FINE if request.param == "fine" else schedule._SMALL)
    with vy.device("cpu") as entered:
        yield entered


# For what has kernels of its own on a GPU.
also_fine = pytest.mark.parametrize("cpu", ["usual", "wide", "fine"], indirect=True)


def random_edges(n, per_vertex, seed=0, skew=1):
    """With duplicates, self-loops and isolated vertices. `skew` above 1 makes hubs."""
    rng = np.random.default_rng([n, seed])
    names = rng.permutation(n)
    src, dst = names[(rng.random((2, int(n * per_vertex))) ** skew * n).astype(int)]
    return src.astype(np.int32), dst.astype(np.int32)


def cases():
    """Each is `(n, src, dst, directed)`."""
    shapes = (8, 4, True), (1.5, 1, True), (0.7, 1, False)
    for n, (per_vertex, skew, directed) in zip(SIZES, itertools.cycle(shapes)):
        yield n, *random_edges(n, per_vertex, skew=skew), directed
    yield 300, *random_edges(300, 0), True
    yield 3000, *random_edges(3000, 6, skew=6), False


def arcs(src, dst, directed, values=None):
    """Each `(from, to, value)`, in the order in which rows keep them."""
    values = [None] * len(src) if values is None else values
    for u, v, value in zip(map(int, src), map(int, dst), values, strict=True):
        yield u, v, value
        if not directed and u != v:
            yield v, u, value


def rows(n, src, dst, directed, values=None):
    found = [[] for _ in range(n)]
    for u, v, value in arcs(src, dst, directed, values):
        found[u].append((v, value))
    return found


def distances(n, src, dst, directed, weights, sources):
    """Dijkstra's algorithm, in the arithmetic of the weights' type."""
    out, found = rows(n, src, dst, directed, weights), np.full(n, np.inf, weights.dtype)
    heap = [(weights.dtype.type(0), int(source)) for source in sorted(sources)]
    while heap:
        distance, u = heapq.heappop(heap)
        if distance < found[u]:
            found[u] = distance
            for v, weight in out[u]:
                heapq.heappush(heap, (distance + weight, v))
    return found


def levels(n, src, dst, directed, sources):
    hops = distances(n, src, dst, directed, np.ones(len(src)), sources)
    return np.where(np.isinf(hops), -1, hops).astype(np.int32)


def assert_same(found, expected):
    assert isinstance(found, np.ndarray)
    np.testing.assert_array_equal(found, expected, strict=True)
