"""An artifact takes other graphs than its example. Other tests check the queries by themselves."""

import pickle
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from scipy.sparse import csgraph

import vyre as vy
from vyre import graph
from vyre.graph import Graph

PATH = Graph.from_edges([0, 1], [1, 2], [1.5, 2.0])


def random(nodes, edges, directed=True):
    rng = np.random.default_rng(nodes)
    return Graph.from_edges(*rng.integers(0, nodes, (2, edges)), rng.random(edges), nodes, directed)


def reloaded(function, *args):
    return pickle.loads(pickle.dumps(vy.compile(vy.program(function), *args, optimise=False)))


class Depths(NamedTuple):
    depths: vy.Out[vy.i32]

    def visit(self, edge):
        return True

    def enter(self, vertex, step):
        self.depths[vertex] = step


@vy.kernel
def weigh(g: Graph, totals: vy.Out[vy.f64]):
    totals[vy.global_id()] = sum(g.weights[k] for k in range(*g.span(vy.global_id())))


def own(g: Graph, source):
    depths, arriving = np.full(g.num_nodes, -1, np.int32), np.empty(g.num_nodes)
    vy.toolkit.traverse(g, source, Depths(depths), once=True, reverse=g.reversed())
    weigh[g.num_nodes](g.reversed(), arriving)
    return depths, arriving, np.diff(g.offsets), g.targets, g.weights.sum(), g.num_edges


CHILD = """
import pickle, sys, vyre
path, graphs = pickle.load(sys.stdin.buffer)
artifact = vyre.load(path)
pickle.dump([artifact(g, 1) for g in graphs], sys.stdout.buffer)
"""


def test_another_process_runs_a_users_own_algorithm_on_other_graphs(tmp_path):
    vy.compile(vy.program(own), PATH, 0, optimise=False).save(path := tmp_path / "own.vyre")
    graphs = [random(300, 900), random(2, 1), PATH]
    given = pickle.dumps((path, graphs))
    child = subprocess.run([sys.executable, "-c", CHILD], input=given, capture_output=True)
    assert child.returncode == 0, child.stderr.decode()
    for g, found in zip(graphs, pickle.loads(child.stdout), strict=True):
        m = g.to_scipy()
        hops = np.nan_to_num(csgraph.dijkstra(m, indices=1, unweighted=True), posinf=-1)
        expected = hops, m.sum(axis=0), np.diff(m.indptr), m.indices, m.data.sum(), m.nnz
        for pair in zip(found, expected, strict=True):
            np.testing.assert_allclose(*pair)


def facts(g):
    sets = np.arange(g.num_nodes, dtype=np.uint32)[:, None]
    return graph.dataflow(g, sets, sets >> 1, meet="intersection", entries=0)


QUERIES = {
    "bfs": lambda g: graph.bfs(g.reversed(), 0, parents=True),
    "components": graph.connected_components,
    "pagerank": graph.pagerank,
    "weighted pagerank": lambda g: graph.pagerank(g, iterations=2, weighted=True),
    "triangles": graph.triangles,
    "dominators": lambda g: graph.dominators(g, 0),
    "dataflow": facts,
}


@pytest.mark.parametrize("name", QUERIES)
def test_a_query_takes_graphs_of_any_size_and_density(name):
    query, directed = QUERIES[name], name not in ("components", "pagerank")
    artifact = reloaded(lambda g: query(g), random(20, 50, directed))
    for size in (200, 6000), (70, 60), (1, 1):
        g = random(*size, directed)
        np.testing.assert_array_equal(artifact(g), query(g), strict=True)


def test_it_runs_where_the_graph_is(device):
    artifact = reloaded(lambda g: np.diff(g.reversed().offsets), Graph.from_edges([0], [1]))
    found = artifact(Graph.from_edges([0, 1, 2], [2, 2, 0]).to(device))
    assert found.device is device and found.numpy().tolist() == [1, 0, 2]


def test_each_graph_gives_only_the_parts_that_are_used_of_it():
    def both(graphs):
        return graph.sssp(graphs["roads"], 0), graphs["debts"].weights.sum(), graphs["debts"]

    artifact = reloaded(both, {"roads": PATH, "debts": PATH})
    debts = Graph.from_edges([0], [1], [-4.0])
    for run in artifact, artifact, artifact.cached():
        distances, total, same = run({"roads": PATH, "debts": debts})
        assert (distances.tolist(), total) == ([0, 1.5, 3.5], -4) and same is debts
    with pytest.raises(vy.InputError, match=r"weights\[0\] is -4.0"):
        artifact({"roads": debts, "debts": PATH})
    with pytest.raises(vy.KernelFault, match="too large to be exact"):
        artifact({"roads": Graph.from_edges([0], [1], [2**53 + 1]), "debts": PATH})
    assert artifact({"roads": Graph.from_edges([0], [1], [2.0**60]), "debts": PATH})[0][1] == 2**60
    with pytest.raises(vy.ArgumentError, match="has no vertices"):
        artifact({"roads": Graph.from_edges([], []), "debts": PATH})


@pytest.mark.parametrize(
    ("other", "text"),
    [
        (Graph.from_edges([0], [1], [1.0], directed=False), "not 'undirected, f64 weights'"),
        (Graph.from_edges([0], [1]), "not 'directed, unweighted'"),
        (Graph.from_edges([0], [1], np.float32([1])), "not 'directed, f32 weights'"),
        (Graph.from_edges([0], [1], [1.0], kinds=[1]), "not 'directed, f64 weights, kinds'"),
        (np.ones(2), "compiled for g: Graph, not f64 array"),
    ],
)
def test_a_graph_of_another_kind_is_refused(other, text):
    with pytest.raises(vy.ArgumentError, match=text):
        reloaded(lambda g: g.num_nodes, PATH)(other)


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (lambda g: g.index(1), "cannot look up a label"),
        (lambda g: g.labels, "cannot use its labels"),
        (lambda g: g.to("cpu").num_nodes, "cannot move it"),
        (lambda g: g.to_scipy().nnz, "cannot convert it"),
        (lambda g: g == PATH, "cannot compare it"),
        (lambda g: {PATH: 1}.get(g), "cannot use it as a key"),
        (lambda g: g is PATH, "`is` between"),
        (lambda g: g.reversed(), "giving back a SymbolicGraph"),
    ],
)
def test_what_holds_only_for_the_example_is_refused(function, text):
    with pytest.raises(vy.Error, match=text):
        vy.compile(vy.program(function), PATH)


def test_an_artifact_cannot_change_a_graph():
    def clear(g):
        g.targets[:] = 0

    g = Graph.from_edges([0], [1], [1.0])
    with pytest.raises(vy.ArgumentError, match="read-only"):
        reloaded(clear, PATH)(g)
    assert g.targets.tolist() == [1]
