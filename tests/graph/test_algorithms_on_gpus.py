"""The kernels that large graphs take on a GPU, under a schedule that makes small ones take them."""

import numpy as np
import pytest
from graph import algorithm_cases as model
from graph import test_algorithms_advance as advancing
from graph import test_algorithms_dataflow as flowing
from graph import test_algorithms_searches as searching
from graph import test_algorithms_whole_graph as whole
from graph.algorithm_cases import assert_same, random_edges

import vyre as vy
from vyre.graph import Graph, bfs, dataflow, pagerank, sssp, topological_levels
from vyre.library import schedule


@pytest.fixture(autouse=True)
def fine(monkeypatch):
    monkeypatch.setattr(schedule, "_GPU", model.FINE)
    monkeypatch.setattr(schedule, "_SMALL", model.FINE)


def launches(call):
    return searching.launched(call)[1]


def test_searches_push_and_pull_hubs(cuda):
    src, dst = random_edges(400, 6, skew=4)
    hub = np.bincount(src).argmax()
    assert "wide_step" in launches(lambda: searching.check_bfs(400, src, dst, True, [hub]))
    searching.check_bfs(400, src, dst, True, [src[1]])
    weights = searching.lengths(len(src), "f4", 1)
    assert "wide_step" in launches(
        lambda: searching.check_sssp(400, src, dst, True, weights, [hub])
    )


def test_a_level_that_the_team_has_begun_is_not_pulled(cuda):
    """Vertices that it has found would pass for the level's own, and `far` would be too near."""
    sources, near, far, leaves = np.arange(96), 96, 97, np.arange(100, 900)
    for hub in 0, 48, 95:  # In any order of the queue, the team meets one of them late.
        src, dst = np.r_[sources, near, leaves * 0 + hub], np.r_[sources * 0 + near, far, leaves]
        searching.check_bfs(900, src, dst, True, sources)


def test_a_pull_finds_a_parent_at_the_end_of_a_long_row(cuda):
    strangers, leaves = np.arange(2, 200), np.arange(200, 600)
    src, dst = np.r_[strangers, 599, leaves * 0 + 599], np.r_[strangers * 0, 0, leaves]
    searching.check_bfs(600, src, dst, True, [599])


def test_the_team_walks_a_deep_graph_without_launches(cuda):
    grid = np.arange(60 * 12).reshape(60, 12)
    src, dst = np.r_[grid[:-1].flat, grid[:, :-1].flat], np.r_[grid[1:].flat, grid[:, 1:].flat]
    g = Graph.from_edges(src, dst, np.ones(len(src), np.float32)).to(cuda)
    expected = np.add(*np.divmod(grid.ravel(), 12))
    bfs(g, 0)  # It sorts out the incoming edges.
    for query in lambda: bfs(g, 0), lambda: topological_levels(g):
        found, names = searching.launched(query)
        np.testing.assert_array_equal(found, expected)
        assert len(names) < 20
    np.testing.assert_array_equal(sssp(g, 0), expected)


def test_components_and_levels(cuda):
    for per_vertex in 1.2, 8:
        whole.check_components(300, *random_edges(300, per_vertex, skew=3), True)
    whole.check_levels(500, *random_edges(500, 2, skew=3))


def test_successors(cuda):
    advancing.check(150, *random_edges(150, 5, skew=4), True, counts=[200, 3])


def test_facts_flow_along_short_rows_and_long_ones(cuda):
    flowing.check(150, 2, False, "union")
    leaves, gen = np.arange(2, 300), np.zeros((300, 2), np.uint32)
    gen[0] = 3, 4
    g = Graph.from_edges(np.r_[0, leaves * 0 + 1], np.r_[1, leaves])
    (_, after), names = searching.launched(lambda: dataflow(g, gen, 0 * gen))
    assert after.tolist() == [[3, 4]] * 300
    assert "wide_step" in names


def test_four_lanes_sum_a_row_to_the_bits_that_one_does(cuda):
    src, dst = random_edges(200, 20, skew=5)
    assert np.bincount(dst).max() > 1000
    found, names = searching.launched(lambda: pagerank(Graph.from_edges(src, dst), iterations=2))
    assert "take_in_fours" in names
    with vy.device("cpu"):
        assert_same(found, pagerank(Graph.from_edges(src, dst), iterations=2))


def test_no_step_has_a_race():
    """Vertex 0 leads to 1 and 2, and those to the hub 3, whose edges take launches."""
    leaves = 4 + np.arange(300) % 6
    src, dst = np.r_[0, 0, 1, 2, leaves * 0 + 3, 4:10], np.r_[1, 2, 3, 3, leaves, [10] * 6]
    g = Graph.from_edges(src, dst, np.ones(len(src), np.float32))
    expected, gen = [0, 1, 1, 2, *[3] * 6, 4], np.eye(11, 1, dtype=np.uint32)
    bfs(g, 0)  # It sorts out the incoming edges.
    with vy.device("reference"), vy.profile() as p:
        assert bfs(g, 0, parents=True)[1].tolist() == [0, 0, 0, 1, *[3] * 6, 4]
        assert sssp(g, 0).tolist() == topological_levels(g).tolist() == expected
        assert dataflow(g, gen, 0 * gen)[1].all()
    assert {"wide_step"} <= {entry.name for entry in p.entries}


def test_webgpu_shares_edges_too(webgpu):
    src, dst = random_edges(400, 6, skew=4)
    assert "wide_step" in launches(lambda: searching.check_bfs(400, src, dst, True, [src[0], 5]))
