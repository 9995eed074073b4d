import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graph.algorithm_cases import also_fine, arcs, assert_same, cases, cpu, random_edges  # noqa: F401

import vyre as vy
from vyre.graph import Graph, advance


def successors(edges, frontier, allowed=range(32)):
    members = set(map(int, frontier))
    return np.array(sorted({v for u, v, k in edges if u in members and k in allowed}), np.int32)


def check(n, src, dst, directed, counts):
    rng = np.random.default_rng(n)
    kinds = rng.choice([0, 5, 31], len(src))
    g = Graph.from_edges(src, dst, None, n, directed, kinds=kinds)
    for backward, ends in (False, (src, dst)), (True, (dst, src)):
        edges = list(arcs(*ends, directed, kinds.tolist()))
        for count in counts:
            frontier = rng.integers(0, n, count)
            assert_same(advance(g, frontier, backward=backward), successors(edges, frontier))
            found = advance(g, frontier, backward=backward, kinds=[31, 0])
            assert_same(found, successors(edges, frontier, [0, 31]))


@also_fine
@pytest.mark.usefixtures("cpu")
def test_sparse_and_dense_frontiers_give_their_distinct_successors_in_order():
    for n, *rest in cases():
        check(n, *rest, counts=[2 * n, 1, n // 20, 0])


def test_every_device_gives_the_same_successors(device):
    check(70, *random_edges(70, 3, skew=3), True, counts=[60, 3])


def test_edges_without_kinds_are_of_kind_zero():
    g = Graph.from_edges([0, 0], [0, 1])
    assert [advance(g, 0, kinds=kinds).tolist() for kinds in ([0], [1], [])] == [[0, 1], [], []]


def test_a_resident_frontier_gives_a_resident_one(device):
    g = Graph.from_edges([0, 0, 1, 2], [2, 1, 3, 3]).to(device)
    frontier, steps = device.array(np.array([0], np.int32)), []
    while len(frontier):
        frontier = advance(g, frontier)
        steps.append(frontier.numpy().tolist())
    assert steps == [[1, 2], [3], []]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_an_empty_frontier_costs_the_device_nothing(device, dtype):
    g, resident = Graph.from_edges([0], [1]).to(device), device.empty(0, dtype)
    before = device.stats
    results = [advance(g, empty, backward=True) for empty in ([], *[resident] * 300)]
    assert device.stats == before
    assert [type(result) for result in results[:2]] == [np.ndarray, vy.Array]
    assert all((result.shape, result.dtype) == ((0,), np.int32) for result in results)
    results[1].free()
    assert advance(g, [0]).tolist() == [1]


def test_later_queries_allocate_nothing(device):
    g = Graph.from_edges(*random_edges(200, 3), num_nodes=200).to(device)
    frontier = device.array(np.arange(5, dtype=np.int32))
    first = advance(g, frontier).numpy()
    before = device.stats.allocations
    assert_same(advance(g, frontier).numpy(), first)
    assert device.stats.allocations == before


def test_threads_may_share_a_graph():
    n = 20_000
    src, dst = random_edges(n, 6)
    g = Graph.from_edges(src, dst, num_nodes=n).to("cpu")
    frontiers = [np.arange(k, n, 1 + 7 * k) for k in range(24)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda frontier: advance(g, frontier), frontiers))
    for frontier, found in zip(frontiers, results, strict=True):
        assert_same(found, np.unique(dst[np.isin(src, frontier)]).astype(np.int32))


@pytest.mark.parametrize(
    ("frontier", "kinds", "text"),
    [
        ([0, 2], None, "frontier[1] is 2,"),
        ([True, False], None, "frontier holds bools"),
        ([0], [0, 32], "kinds[1] is 32,"),
        ([0], 3, "kinds must be a list"),
    ],
)
def test_a_bad_query_is_refused_and_leaves_no_trace(frontier, kinds, text):
    g = Graph.from_edges([0, 1], [1, 0])
    with pytest.raises(vy.InputError, match=re.escape(text)):
        advance(g, frontier, kinds=kinds)
    assert advance(g, [1]).tolist() == [0]
