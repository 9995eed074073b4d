"""Strong components, dominators, triangles, cores, betweenness and communities."""

import math
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from graph.algorithm_cases import assert_same, random_edges

import vyre as vy
from vyre import graph
from vyre.graph import Graph

SHAPES = [
    (1, 0, 1, True),
    (2, 2, 1, False),
    (40, 1.2, 1, True),
    (90, 6, 3, True),
    (70, 4, 2, False),
]


def pair(n, per_vertex, skew, directed, seed=0):
    """A graph with duplicates and self-loops, and NetworkX's without them."""
    src, dst = random_edges(n, per_vertex, seed, skew)
    theirs = nx.empty_graph(n, nx.DiGraph if directed else nx.Graph)
    theirs.add_edges_from((u, v) for u, v in zip(src.tolist(), dst.tolist(), strict=True) if u != v)
    return Graph.from_edges(src, dst, None, n, directed), theirs


def listed(values, dtype, n=None):
    return np.array([values.get(v, -1) for v in range(n or len(values))], dtype)


def check_strong_components(g, theirs):
    parts = nx.strongly_connected_components(theirs.to_directed())
    expected = listed({v: min(part) for part in parts for v in part}, np.int32)
    assert_same(graph.strongly_connected_components(g), expected)


def check_dominators(g, theirs):
    root = max(theirs, key=theirs.degree)
    expected = nx.immediate_dominators(theirs.to_directed(), root) | {root: root}
    assert_same(graph.dominators(g, root), listed(expected, np.int32, len(theirs)))


def check_triangles(g, theirs):
    assert_same(graph.triangles(g), listed(nx.triangles(theirs.to_undirected()), np.int64))


def check_clustering(g, theirs):
    around = [set(nx.all_neighbors(theirs, v)) for v in theirs]
    links = [sum(theirs.has_edge(a, b) for a in near for b in near) for near in around]
    pairs = [max(len(near) * (len(near) - 1), 1) for near in around]
    assert_same(graph.clustering(g), np.divide(links, pairs))


def check_cores(g, theirs):
    assert_same(graph.core_numbers(g), listed(nx.core_number(theirs.to_undirected()), np.int32))


def check_betweenness(g, theirs):
    sources = [0, len(theirs) // 2, 0]
    expected = nx.betweenness_centrality_subset(theirs, set(sources), list(theirs))
    np.testing.assert_allclose(graph.betweenness(g, sources), listed(expected, float), rtol=1e-12)


def check_communities(g, theirs):
    labels = list(theirs)
    for _ in range(3):
        votes = [Counter(labels[u] for u in nx.all_neighbors(theirs, v)) for v in theirs]
        labels = [
            min(c, key=lambda x, c=c: (-c[x], x), default=labels[v]) for v, c in enumerate(votes)
        ]
    assert_same(graph.label_propagation(g, 3), np.array(labels, np.int32))


CHECKS = [
    check_strong_components,
    check_dominators,
    check_triangles,
    check_clustering,
    check_cores,
    check_betweenness,
    check_communities,
]


@pytest.mark.parametrize("check", CHECKS)
def test_results_are_networkxs(check):
    for shape in SHAPES:
        for seed in range(4):
            check(*pair(*shape, seed))


@pytest.mark.parametrize("check", CHECKS)
def test_every_device_finds_them(device, check):
    check(*pair(30, 3, 2, True))


def test_betweenness_counts_from_every_vertex_by_default():
    for shape in SHAPES[2:]:
        g, theirs = pair(*shape)
        expected = nx.betweenness_centrality(theirs, normalized=False)
        np.testing.assert_allclose(graph.betweenness(g), listed(expected, float), rtol=1e-12)


def test_betweenness_takes_more_paths_than_a_double_can_count():
    """Each of 1,100 diamonds in a row doubles the paths."""
    joints = 3 * np.arange(1100)
    src, dst = joints + np.c_[[0, 0, 1, 2]], joints + np.c_[[1, 2, 3, 3]]
    found = graph.betweenness(Graph.from_edges(src.ravel(), dst.ravel()), 0)
    assert found[joints[1:]].tolist() == (3300 - joints[1:]).tolist()
    assert found[joints + 1].tolist() == ((3298 - joints) / 2).tolist()


def test_a_clique_has_every_triangle():
    g = Graph.from_edges(*np.triu_indices(300, 1), directed=False)
    assert graph.triangles(g).tolist() == [math.comb(299, 2)] * 300
    assert graph.core_numbers(g).tolist() == [299] * 300


N = 300_000
STEPS = np.arange(N - 1)
LONG = {
    "path": (STEPS, STEPS + 1),
    "star": (0 * STEPS, STEPS + 1),
    "cycles": (np.r_[STEPS, STEPS[::3] + 2], np.r_[STEPS + 1, STEPS[::3]]),
}


@pytest.mark.parametrize("name", LONG)
def test_long_graphs_take_few_launches(name):
    """A quadratic method would not finish."""
    g, own, cycles = Graph.from_edges(*LONG[name]), np.arange(N), name == "cycles"
    with vy.profile() as p:
        assert (graph.strongly_connected_components(g) == (own // 3 * 3 if cycles else own)).all()
        assert (graph.dominators(g, 0)[1:] == (0 if name == "star" else STEPS)).all()
        assert (graph.triangles(g) == cycles).all()
        assert (graph.core_numbers(g) == 1 + cycles).all()
        assert (graph.betweenness(g, 0)[1:] == (0 if name == "star" else STEPS[::-1])).all()
        assert graph.label_propagation(g, 1)[1] == 0
    assert len(p.entries) < 400


@pytest.mark.parametrize(("name", "directed"), [("directed", True), ("undirected", False)])
def test_graphalytics_examples(data, name, directed):
    def expected(kernel):
        return np.loadtxt(data / "ldbc" / f"example-{name}-{kernel}")[:, 1]

    src, dst, _ = np.loadtxt(data / "ldbc" / f"example-{name}.e").T
    g = Graph.from_table({"a": src, "b": dst}, "a", "b", directed=directed)
    np.testing.assert_allclose(graph.clustering(g), expected("LCC"), rtol=1e-12)
    assert_same(g.labels[graph.label_propagation(g, 2)], expected("CDLP"))


def test_a_graph_without_vertices_gives_empty_results():
    g = Graph.from_edges([], [])
    plain = graph.strongly_connected_components, graph.triangles, graph.clustering
    for query in *plain, graph.core_numbers, graph.betweenness:
        assert query(g).shape == (0,)
    assert graph.label_propagation(g, 2).shape == (0,)


def test_they_are_parts_of_a_program():
    g, _ = pair(30, 3, 2, True)

    def together(root, steps):
        return graph.dominators(g, root) + graph.label_propagation(g, steps) + graph.triangles(g)

    assert_same(vy.program(together)(3, 2), together(3, 2))


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda g: graph.dominators(g, 7), "is 7, which is not a vertex"),
        (lambda g: graph.dominators(g, [0, 1]), "root must have 0 axes"),
        (lambda g: graph.betweenness(g, [0, -1]), r"sources\[1\] is -1"),
        (lambda g: graph.label_propagation(g, -1), "iterations cannot be -1"),
        (lambda g: graph.triangles(g.to_scipy()), "expected a Graph"),
        (lambda g: graph.betweenness(None), "expected a Graph"),
    ],
)
def test_a_bad_argument_is_named(call, text):
    with pytest.raises(vy.Error, match=text):
        call(Graph.from_edges([0], [1]))


@pytest.mark.parametrize("directed", [False, True])
def test_a_graph_without_hubs_has_the_triangles_of_its_matrix(directed):
    rng = np.random.default_rng(0)
    src = rng.integers(0, 300, 900)
    dst = (src + rng.integers(-4, 5, 900)) % 300
    g, arcs = Graph.from_edges(src, dst, num_nodes=300, directed=directed), np.zeros((300, 300))
    arcs[src, dst] = src != dst
    joined = np.maximum(arcs, arcs.T)
    np.testing.assert_array_equal(vy.graph.triangles(g), (joined @ joined * joined).sum(1) / 2)
    links, degrees = (joined @ (arcs if directed else joined) * joined).sum(1), joined.sum(1)
    expected = links / np.maximum(degrees * (degrees - 1), 1)
    np.testing.assert_allclose(vy.graph.clustering(g), expected)
