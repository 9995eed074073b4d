import graphlib

import networkx as nx
import numpy as np
import pytest
from graph.algorithm_cases import arcs, assert_same, cases, cpu, random_edges  # noqa: F401
from scipy import sparse
from scipy.sparse import csgraph

import vyre as vy
from vyre.graph import (
    Graph,
    bfs,
    connected_components,
    pagerank,
    sssp,
    topological_levels,
)
from vyre.library import schedule


def check_components(n, src, dst, directed):
    m = sparse.coo_array((np.ones(len(src)), (src, dst)), shape=(n, n))
    labels = csgraph.connected_components(m, connection="weak")[1]
    expected = np.unique(labels, return_index=True)[1][labels].astype(np.int32)
    g = Graph.from_edges(src, dst, None, n, directed)
    assert_same(connected_components(g), expected)
    bfs(g, 0)  # With its incoming edges at hand, it skips the giant component.
    assert_same(connected_components(g), expected)


def ranks(n, src, dst, directed, damping, iterations):
    u, v = np.array([arc[:2] for arc in arcs(src, dst, directed)], int).reshape(-1, 2).T
    degrees, found = np.bincount(u, minlength=n), np.full(n, 1 / n)
    for _ in range(iterations):
        given = np.bincount(v, found[u] / degrees[u], n) + found[degrees == 0].sum() / n
        found = (1 - damping) / n + damping * given
    return found


def check_levels(n, src, dst):
    order = np.random.default_rng(n).permutation(n)
    src, dst = order[np.minimum(src, dst)[src != dst]], order[np.maximum(src, dst)[src != dst]]
    before, expected = {v: [] for v in range(n)}, np.zeros(n, np.int32)
    for u, v, _ in arcs(src, dst, True):
        before[v].append(u)
    for v in graphlib.TopologicalSorter(before).static_order():
        expected[v] = max((expected[u] + 1 for u in before[v]), default=0)
    assert_same(topological_levels(Graph.from_edges(src, dst, num_nodes=n)), expected)


@pytest.mark.usefixtures("cpu")
def test_components_are_named_by_their_smallest_vertex():
    for case in cases():
        check_components(*case)


@pytest.mark.usefixtures("cpu")
def test_a_level_is_the_longest_path_to_a_vertex():
    for n, src, dst, _ in cases():
        check_levels(n, src, dst)


@pytest.mark.parametrize("directed", [True, False])
def test_a_dense_graph_may_be_deeper_than_the_search_for_its_giant(directed):
    names = np.random.default_rng(0).permutation(1000)
    src = np.repeat(np.r_[0:490, 500:990], 9)
    check_components(1000, names[src], names[src + np.arange(len(src)) % 9 + 1], directed)


def test_components_and_levels_agree_on_every_device(device):
    check_components(90, *random_edges(90, 1.2, skew=2), True)
    check_levels(60, *random_edges(60, 2, skew=2))


@pytest.mark.parametrize("threads", ["1", "3"])
def test_large_components_and_levels_on_any_number_of_threads(threads, monkeypatch):
    monkeypatch.setenv("VYRE_NUM_THREADS", threads)
    check_components(100_000, *random_edges(100_000, 1.5, skew=3), True)
    check_levels(40_000, *random_edges(40_000, 1.5))


@pytest.mark.parametrize("numbering", ["rising", "falling", "shuffled"])
def test_a_path_of_a_million_vertices_takes_few_launches(numbering):
    rising = np.arange(1_000_000, dtype=np.int32)
    shuffled = np.random.default_rng(0).permutation(rising)
    order = {"rising": rising, "falling": rising[::-1], "shuffled": shuffled}[numbering]
    g = Graph.from_edges(order[:-1], order[1:])
    with vy.profile() as p:
        assert not connected_components(g).any()
        assert_same(topological_levels(g)[order], rising)
    assert len(p.entries) < 120


@pytest.mark.parametrize(
    ("src", "dst", "directed", "named"),
    [
        ([4, 2, 3, 3, 1], [2, 3, 2, 1, 0], True, "[cd]"),
        ([0, 1, 1], [1, 1, 2], True, "b"),
        ([3], [4], False, "[de]"),
    ],
)
def test_a_cycle_is_refused_with_a_vertex_on_it(host_device, src, dst, directed, named):
    g = Graph.from_edges(src, dst, directed=directed, labels=list("abcde"))
    with pytest.raises(vy.InputError, match=f"cycle through vertex '{named}' .VY0904"):
        topological_levels(g)


@pytest.mark.parametrize(("damping", "iterations"), [(0.85, 0), (0.85, 3), (1, 2), (0, 1)])
def test_pagerank_takes_the_given_number_of_steps(damping, iterations):
    for n, src, dst, directed in cases():
        found = pagerank(Graph.from_edges(src, dst, None, n, directed), damping, iterations)
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, ranks(n, src, dst, directed, damping, iterations), 1e-5)


@pytest.mark.parametrize("damping", [0, 0.85, 0.97])
def test_pagerank_converges(damping):
    for n, src, dst, directed in cases():
        found = pagerank(Graph.from_edges(src, dst, None, n, directed), damping)
        np.testing.assert_allclose(found, ranks(n, src, dst, directed, damping, 700), 1e-4)


def test_staging_far_vertices_changes_no_bit_of_the_ranks(monkeypatch):
    edges = random_edges(3000, 8, skew=3)
    expected = pagerank(Graph.from_edges(*edges), iterations=3)
    monkeypatch.setattr(schedule, "_CPU", schedule._CPU._replace(cached=64))
    with vy.profile() as p:
        assert_same(pagerank(Graph.from_edges(*edges), iterations=3), expected)
    assert any("fill" in entry.name for entry in p.entries)


def test_pagerank_stops_once_the_ranks_are_still():
    with vy.profile() as p:
        found = pagerank(Graph.from_edges([0, 1, 2], [1, 2, 0]))
    np.testing.assert_allclose(found, 1 / 3, 1e-6)
    assert 0 < sum("take" in entry.name for entry in p.entries) <= 2


def test_a_few_slow_ranks_do_not_hold_up_the_rest():
    n = 60_000
    # The ranks of a separate path of three swing to and fro, and take 85 steps to come to rest.
    src, dst = np.c_[random_edges(n - 3, 4), [[n - 3, n - 2], [n - 2, n - 1]]].astype(np.int32)
    src, dst = np.r_[src, dst], np.r_[dst, src]
    with vy.profile() as p:
        found = pagerank(Graph.from_edges(src, dst))
    assert 0 < sum("take" in entry.name for entry in p.entries) < 70
    degrees = np.bincount(src)
    m = sparse.csr_array((0.85 / degrees[src], (dst, src)))
    expected = np.ones(n)
    for _ in range(120):
        expected = 1 + m @ expected
    expected /= expected.sum()
    assert abs(found - expected).sum() < 1e-6
    np.testing.assert_allclose(found, expected, 1e-4)


def test_a_small_part_of_a_large_graph_converges_too():
    n = 1_000_000  # Every other vertex is isolated, so the changes soon add up to very little.
    found = pagerank(Graph.from_edges(np.arange(50), np.arange(1, 51), num_nodes=n))
    expected = np.cumsum(0.85 ** np.arange(51))
    np.testing.assert_allclose(found[:51] / found[-1], expected, 6e-3)


def test_a_million_equal_shares_add_up_accurately():
    n, damping = 1_000_001, 0.85
    leaves = np.arange(1, n)
    found = pagerank(Graph.from_edges(leaves, leaves * 0, directed=False), damping, 1)
    assert found[0] == pytest.approx((1 - damping + damping * (n - 1)) / n, rel=2e-6)


def test_ranks_have_the_same_bits_on_every_device(device, monkeypatch):
    src, dst = random_edges(100, 14, skew=8)
    assert np.bincount(dst).max() > 600
    found = pagerank(Graph.from_edges(src, dst), iterations=3)
    monkeypatch.setenv("VYRE_NUM_THREADS", "1")
    with vy.device("cpu"):
        assert_same(found, pagerank(Graph.from_edges(src, dst), iterations=3))


@pytest.mark.parametrize("device", ["reference", "cuda"], indirect=True)
def test_other_devices_stop_at_the_same_step(device):
    g = Graph.from_edges(*random_edges(20, 2, skew=2))
    found = pagerank(g, 0.05)
    with vy.device("cpu"):
        assert_same(found, pagerank(g, 0.05))


@pytest.mark.parametrize(
    "options",
    [
        {"damping": 1.5},
        {"damping": np.nan},
        {"damping": "high"},
        {"damping": 1},
        {"iterations": -1},
        {"iterations": 2.5},
    ],
    ids=str,
)
def test_bad_options_of_pagerank_are_named(options):
    with pytest.raises(vy.ArgumentError, match=next(iter(options))):
        pagerank(Graph.from_edges([0], [1]), **options)


@pytest.mark.parametrize("algorithm", [connected_components, pagerank, topological_levels])
def test_a_graph_without_vertices_has_empty_results(host_device, algorithm):
    assert algorithm(Graph.from_edges([], [])).shape == (0,)


@pytest.mark.parametrize(("name", "source"), [("directed", 1), ("undirected", 2)])
def test_the_examples_of_ldbc_graphalytics(host_device, data, name, source):
    def read(suffix):
        return np.loadtxt(data / "ldbc" / f"example-{name}{suffix}")

    labels, (src, dst, weights) = read(".v").astype(int), read(".e").T
    ends = np.searchsorted(labels, [src, dst])
    g = Graph.from_edges(*ends, weights, directed=name == "directed", labels=labels)
    levels = read("-BFS")[:, 1]
    assert bfs(g, g.index(source)).tolist() == np.where(levels > 1e18, -1, levels).tolist()
    np.testing.assert_allclose(sssp(g, g.index(source)), read("-SSSP")[:, 1], 1e-4)
    assert g.labels[connected_components(g)].tolist() == read("-WCC")[:, 1].tolist()
    np.testing.assert_allclose(pagerank(g, 0.85, 2), read("-PR")[:, 1], 1e-4)


def test_weighted_and_personalized_ranks_are_networkxs(device):
    src, dst = random_edges(40, 2, skew=2)
    weights, liking = np.arange(len(src)) % 4.0, np.arange(40) % 3.0
    theirs = nx.empty_graph(40, nx.MultiDiGraph)
    theirs.add_weighted_edges_from(zip(src.tolist(), dst.tolist(), weights, strict=True))
    g = Graph.from_edges(src, dst, weights, 40)
    expected = nx.pagerank(theirs, 0.3, dict(enumerate(liking)), tol=1e-14)
    found = pagerank(g, 0.3, weighted=True, personalization=liking)
    np.testing.assert_allclose(found, list(expected.values()), atol=1e-10)


@pytest.mark.parametrize("options", [{}, {"personalization": np.ones(200)}])
def test_pagerank_stops_at_the_first_step_within_its_tolerance(options):
    g = Graph.from_edges(*random_edges(200, 2, skew=2), None, 200)
    steps = [pagerank(g, iterations=k, **options) for k in range(30)]
    first = next(k for k in range(1, 30) if abs(steps[k] - steps[k - 1]).sum() <= 1e-3)
    assert_same(pagerank(g, tolerance=1e-3, **options), steps[first])
    np.testing.assert_allclose(steps[first], pagerank(g, iterations=first), rtol=1e-5)


@pytest.mark.parametrize(
    ("weight", "options", "text"),
    [
        (1, {"tolerance": 0}, "tolerance cannot be 0"),
        (1, {"tolerance": 0.1, "iterations": 3}, "both say when to stop"),
        (1, {"personalization": [1]}, "has 1 elements"),
        (1, {"personalization": [1, -2]}, r"personalization\[1\] is -2"),
        (1, {"personalization": [0, 0]}, "adds up to 0"),
        (-1, {"weighted": True}, r"weights\[0\] is -1"),
        (np.inf, {"weighted": True}, "add up to inf"),
    ],
)
def test_a_bad_option_of_pagerank_is_named(weight, options, text):
    with pytest.raises(vy.Error, match=text):
        pagerank(Graph.from_edges([0], [1], [weight]), **options)


@pytest.mark.parametrize("damping", [0.5, 0.85, 0.99])
def test_overshooting_brings_an_undirected_star_to_its_ranks_in_fewer_steps(damping):
    """Plain steps swing all the rank between the hub and the leaves, and only damping calms it."""
    leaves = np.arange(1, 1000)
    g = Graph.from_edges(0 * leaves, leaves, directed=False)
    with vy.profile() as p:
        ranks = pagerank(g, damping, tolerance=1e-4)
    hub = (1 + damping * 999) / (1000 * (1 + damping))
    assert abs(ranks - np.r_[hub, 0 * leaves + (1 - hub) / 999]).sum() < 1e-4 / (1 - damping)
    steps = sum(entry.name == "pace" for entry in p.entries)
    assert 0 < steps < 16 + np.log(1e-4) / np.log(damping) / 3
