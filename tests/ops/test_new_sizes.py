"""The library's Python runs on stand-ins, where `if size:` would quietly fix that size."""

import numpy as np
import pytest
from library_cases import compose, sample

from vyre import graph, ops
from vyre.api.program import Program
from vyre.lower import compiled


def operations(size):
    a, b, few = sample("u4", size), sample("u4", size, seed=1), sample("u4", size // 3 + 1) % size
    mask, offsets = a % 2 == 0, np.sort(few)
    for name in "sum min max argmin argmax any all cumsum sort argsort flatnonzero unique".split():
        getattr(ops, name)(a)
    ops.where(mask, a, b), ops.take(a, few), ops.searchsorted(a, few), ops.sort_by_key(a, b)
    ops.compress(mask, a), ops.compress(mask, a, capacity=size + 7), ops.unique(a, capacity=size)
    ops.bincount(few), ops.bincount(few, length=size), ops.bincount(a % 9, b, minlength=size)
    ops.reduce(compose, a, size), ops.accumulate(compose, a)
    ops.segment_reduce(compose, a, offsets, size)
    ops.bitset.unpack(ops.bitset.pack(mask), size), ops.bitset.count(ops.bitset.union(a, b))


def queries(size):
    rng = np.random.default_rng(size)
    src = rng.integers(0, size - 1, 3 * size + 1)
    g = graph.Graph.from_edges(src, rng.integers(src + 1, size), rng.random(src.size, "f4"), size)
    sources, (gen, kill) = src[: size // 7 + 1], rng.integers(0, 9, (2, size, size % 3 + 1), "u4")
    graph.bfs(g, sources, parents=True), graph.sssp(g, sources), graph.advance(g, sources)
    graph.connected_components(g), graph.topological_levels(g), graph.dataflow(g, gen, kill)
    graph.pagerank(g, 1 / size, size % 5)


@pytest.mark.parametrize("calls", [operations, queries])
def test_nothing_is_traced_or_lowered_again_for_a_new_size(monkeypatch, calls):
    def refuse(what, *args, **keywords):
        pytest.fail(f"{getattr(what, 'name', what)} is compiled again")

    calls(100)
    monkeypatch.setattr(Program, "_trace", refuse)
    monkeypatch.setattr(compiled.Compiled, "lowered_for", refuse)
    for size in (2, 3, 32, 257, 4096, 30_000):
        calls(size)
