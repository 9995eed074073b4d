"""Queries inside a program give what they give by themselves, which other tests check."""

import numpy as np
import pytest

import vyre as vy
from vyre.graph import Graph

N = 70


def acyclic(seed=0, weighted=True):
    rng = np.random.default_rng(seed)
    src, dst = np.sort(rng.integers(0, N, (2, 200)), axis=0)
    keep = src < dst
    weights = rng.random(keep.sum(), np.float32) if weighted else None
    return Graph.from_edges(src[keep], dst[keep], weights, N)


QUERIES = {
    "bfs": lambda g, s: vy.graph.bfs(g, s),
    "parents": lambda g, s: vy.graph.bfs(g, s, parents=True)[1],
    "known sources": lambda g, s: vy.graph.bfs(g, [3, 4]),
    "sssp": lambda g, s: vy.graph.sssp(g, s),
    "components": lambda g, s: vy.graph.connected_components(g),
    "pagerank": lambda g, s: vy.graph.pagerank(g, iterations=3),
    "levels": lambda g, s: vy.graph.topological_levels(g),
}


@pytest.mark.parametrize("name", QUERIES)
def test_a_query_is_part_of_a_program(name):
    query = QUERIES[name]
    doubled = vy.program(lambda g, s: 2 * query(g, s))
    for g in acyclic(), acyclic(1, weighted=False):
        for sources in np.array([1, 5]), np.array([2]):
            found = doubled(g, sources)  # First, so that it has to derive the incoming edges.
            np.testing.assert_array_equal(found, 2 * query(g, sources))


def test_a_captured_resident_graph_takes_a_scalar_source_and_uploads_nothing(device):
    g = acyclic().to(device)
    reached = vy.program(lambda source: vy.ops.sum(vy.graph.bfs(g, source) >= 0))
    assert int(reached(0)) == (vy.graph.bfs(g, 0) >= 0).sum()
    before = device.stats
    result = reached(9)
    assert device.stats.uploads == before.uploads
    assert int(result) == (vy.graph.bfs(g, 9) >= 0).sum()


def test_a_frontier_advances_in_a_loop_until_it_is_empty(host_device):
    g = acyclic()

    @vy.program
    def depth(start):
        frontier, count = vy.graph.advance(g, start)
        steps = vy.zeros((), vy.i32)

        def step():
            frontier[:], count[...] = vy.graph.advance(g, frontier)
            steps[...] = steps + 1

        vy.while_loop(count, step, max_steps=N)
        return steps

    frontier, expected = [0, 1], 0
    while len(frontier := vy.graph.advance(g, frontier)):
        expected += 1
    assert depth(np.array([0, 1])) == expected > 2


def test_dataflow_takes_a_programs_own_sets():
    g, (gen, kill) = acyclic(), np.random.default_rng(2).integers(0, 256, (2, N, 2), np.uint32)
    solve = vy.program(lambda gen, kill: vy.graph.dataflow(g, gen & 15, kill, meet="intersection"))
    expected = vy.graph.dataflow(g, gen & 15, kill, meet="intersection")
    np.testing.assert_array_equal(solve(gen, kill), expected)
    with pytest.raises(vy.KernelFault, match="a row a vertex"):
        solve(gen[1:], kill[1:])


@pytest.mark.parametrize("source", [-1, N, 1.5])
def test_a_bad_source_is_a_fault(source):
    with pytest.raises(vy.KernelFault, match="not a vertex"):
        vy.program(QUERIES["bfs"])(acyclic(), source)


def test_a_cycle_is_a_fault():
    with pytest.raises(vy.KernelFault, match="has a cycle"):
        vy.program(QUERIES["levels"])(Graph.from_edges([0, 1], [1, 0]), 0)


def test_what_cannot_be_in_a_program_says_so():
    g = acyclic()
    with pytest.raises(vy.CompileError, match="cannot be built inside a program"):
        vy.program(lambda x: Graph.from_edges(x, x))(np.arange(3))
    with pytest.raises(vy.CompileError, match="batch of searches"):
        vy.program(QUERIES["bfs"])(g, np.zeros((2, 2), int))


def test_an_artifact_stores_the_graph_that_its_program_captured(tmp_path):
    g = acyclic()
    vy.compile(vy.program(lambda s: vy.graph.bfs(g, s)), 0, optimise=False).save(tmp_path / "a")
    np.testing.assert_array_equal(vy.load(tmp_path / "a")(9), vy.graph.bfs(g, 9))


def test_sources_may_be_a_list_of_a_programs_numbers():
    g = acyclic()
    search = vy.program(lambda a, more: vy.graph.bfs(g, [a, 7, more[1]]))
    np.testing.assert_array_equal(search(30, np.array([0, 20])), vy.graph.bfs(g, [30, 7, 20]))


def test_a_captured_resident_array_is_read_at_each_call():
    g, sources = acyclic(), vy.device("cpu").array(np.array([1]))
    search = vy.program(lambda: vy.graph.bfs(g, sources))
    search()
    sources.copy_from(np.array([9]))
    np.testing.assert_array_equal(search(), vy.graph.bfs(g, 9))


def test_pagerank_takes_a_programs_numbers():
    g = acyclic()
    counted = vy.program(lambda damping, steps: vy.graph.pagerank(g, damping, steps))
    converged = vy.program(lambda damping: vy.graph.pagerank(g, damping))
    for damping, steps in (0.5, 0), (0.9, 4):
        np.testing.assert_array_equal(counted(damping, steps), vy.graph.pagerank(g, damping, steps))
        np.testing.assert_array_equal(converged(damping), vy.graph.pagerank(g, damping))
    for damping, steps, text in (1.5, 1, "from 0 to 1"), (np.nan, 1, "0 to 1"), (0.5, -1, "negat"):
        with pytest.raises(vy.KernelFault, match=text):
            counted(damping, steps)
    with pytest.raises(vy.KernelFault, match="never settle"):
        converged(1.0)


def test_kinds_and_labels_may_be_a_programs_numbers():
    g = Graph.from_edges([0, 0, 1], [1, 2, 2], kinds=[0, 1, 1], labels=[10, 20, 30])
    step = vy.program(lambda label, kinds: vy.graph.advance(g, g.index(label), kinds=kinds)[0])
    for label, kind, found in (10, 0, 1), (10, 1, 2), (20, 0, -1):
        assert step(label, (kind,)).tolist() == [found, -1, -1]


@pytest.mark.parametrize(
    ("query", "value", "text"),
    [
        (vy.graph.bfs, True, "sources holds bools"),
        (lambda g, x: vy.graph.dataflow(g, x, x), np.ones((N, 1)), "must be uint32, not float64"),
    ],
)
def test_an_argument_that_cannot_be_traced_is_named(query, value, text):
    with pytest.raises(vy.Error, match=text):
        vy.program(lambda g, value: query(g, value))(acyclic(), value)
