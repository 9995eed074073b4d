import pickle
import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from graph.algorithm_cases import also_fine, cases, cpu, random_edges, rows  # noqa: F401
from scipy import sparse
from scipy.sparse import csgraph

import vyre as vy
from vyre.graph import Graph, bfs, sssp
from vyre.graph.graph import place_of


def stored(g, column, backward=False):
    held = g._rows(place_of(g), backward).moved(np.asarray)
    pairs = list(zip(held.targets.tolist(), getattr(held, column).tolist(), strict=True))
    return [pairs[a:b] for a, b in zip(held.offsets[:-1], held.offsets[1:], strict=True)]


def check_rows(n, src, dst, directed):
    weights, kinds = np.arange(len(src), dtype=np.float32), np.arange(len(src)) % 32
    g = Graph.from_edges(src, dst, weights, n, directed, kinds=kinds)
    assert (g.num_nodes, g.num_edges, g.directed) == (n, len(src), directed)
    assert stored(g, "weights") == rows(n, src, dst, directed, weights)
    assert stored(g, "kinds") == rows(n, src, dst, directed, kinds)
    incoming = stored(g, "kinds", backward=True)
    assert list(map(sorted, incoming)) == list(map(sorted, rows(n, dst, src, directed, kinds)))


@also_fine
@pytest.mark.usefixtures("cpu")
def test_rows_keep_every_edge_in_the_order_given():
    for case in cases():
        check_rows(*case)


@pytest.mark.parametrize("directed", [True, False])
def test_every_device_builds_the_same_rows(device, directed):
    check_rows(70, *random_edges(70, 9, skew=3), directed)


def test_a_few_edges_among_very_many_vertices():
    n = (1 << 24) + 5
    g = Graph.from_edges([n - 1, 0, 1 << 16], [0, 1 << 16, 7])
    levels = bfs(g, n - 1)
    assert (g.num_nodes, levels[7], (levels >= 0).sum()) == (n, 3, 4)


@pytest.mark.parametrize("dtype", ["u1", "u8", ">i4", "f2", "f8", object])
def test_ids_may_have_any_type_and_strides(dtype):
    pairs = np.array([[0, 1], [1, 2]], dtype)
    assert bfs(Graph.from_edges(pairs[:, 0], pairs[:, 1]), 0).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("given", "kept"), [("f2", "f4"), ("f8", "f8"), ("?", "f4"), ("i2", "f4"), ("i8", "f8")]
)
def test_weights_get_a_float_type_that_holds_them(given, kept):
    found = sssp(Graph.from_edges([0], [1], np.array([1], given)), 0)
    assert (found.dtype, found.tolist()) == (kept, [0, 1])


def test_a_graph_does_not_change_with_the_arrays_that_it_was_made_of():
    src, dst, weights = np.array([0], "i4"), np.array([1], "i4"), np.array([2], "f4")
    g = Graph.from_edges(src, dst, weights)
    src[0], dst[0], weights[0] = 1, 0, 9
    assert sssp(g, 0).tolist() == [0, 2]


@pytest.mark.parametrize(
    ("arguments", "code", "text"),
    [
        ({"src": [0, -1, -2]}, "VY0901", "src[1] is -1,"),
        ({"dst": [0, 1, 3], "num_nodes": 3}, "VY0901", "dst[2] is 3,"),
        ({"dst": [0, 1.5, 2]}, "VY0901", "dst[1] is 1.5,"),
        ({"dst": [0, 1, np.nan]}, "VY0901", "dst[2] is nan,"),
        ({"dst": [np.inf, 1, 2]}, "VY0901", "dst[0] is inf,"),
        ({"src": [0, 1, 2**32 + 1]}, "VY0901", "src[2] is 4294967297,"),
        ({"src": [0, 1, 2**31 - 1]}, "VY0901", "src[2] is 2147483647,"),
        ({"src": [0, 10**30, 1]}, "VY0901", "src[1] is 1e+30,"),
        ({"src": [0, 10**400, 1]}, "VY0901", "src[1] is an integer of"),
        ({"src": ["a", "b", "c"]}, "VY0901", "src[0] is 'a',"),
        ({"src": [0, None, 1]}, "VY0901", "src[1] is None,"),
        ({"src": [True, False, True]}, "VY0901", "src holds bools"),
        ({"src": [[0, 1, 2]]}, "VY0901", "src must have"),
        ({"src": [[0], 1, 2]}, "VY0901", "src is not an array"),
        ({"dst": [0, 1]}, "VY0903", "src has 3 elements, and dst has 2"),
        ({"weights": [1]}, "VY0903", "weights has 1"),
        ({"weights": [1j, 2, 3]}, "VY0902", "weights[0] is 1j"),
        ({"kinds": [0, 32, 1]}, "VY0903", "kinds[1] is 32,"),
        ({"num_nodes": -1}, "VY0903", "num_nodes cannot be -1"),
        ({"num_nodes": 3.5}, "VY0903", "num_nodes cannot be 3.5"),
        ({"num_nodes": 4, "labels": ["a"]}, "VY0903", "there are 1 labels"),
        ({"labels": ["a", "b"]}, "VY0901", "src[2] is 2,"),
    ],
)
def test_bad_edges_are_refused_with_their_value_and_position(arguments, code, text):
    with pytest.raises(vy.InputError, match=re.escape(text)) as caught:
        Graph.from_edges(**{"src": [0, 1, 2], "dst": [1, 2, 0], **arguments})
    assert caught.value.code == code


def test_the_first_of_many_bad_ids_is_the_one_named(device):
    src = np.zeros(3000, np.int32)
    src[1234:] = -np.arange(1, 3000 - 1233)
    with pytest.raises(vy.InputError, match=r"src\[1234\] is -1,"):
        Graph.from_edges(device.array(src), src * 0)


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "lil"])
def test_a_scipy_matrix_gives_an_edge_for_each_stored_entry(form):
    m = sparse.coo_array(([0.0, 2.0], ([0, 1], [1, 2])), shape=(4, 4)).asformat(form)
    assert sssp(Graph.from_scipy(m), 0).tolist() == [0, 0, 2, np.inf]
    assert sssp(Graph.from_scipy(m, directed=False), 2).tolist() == [2, 2, 0, np.inf]


@pytest.mark.parametrize("directed", [True, False])
def test_entries_at_one_place_are_added_up_as_scipy_does(directed):
    data, columns, starts = np.array([1.0, 2, 3, -1, 5, 2, -2]), [1, 1, 0, 2, 2, 1, 1], [0, 2, 5, 7]
    for m in (
        sparse.coo_array((data, ([0, 0, 1, 1, 1, 2, 2], columns)), shape=(3, 3)),
        sparse.coo_matrix((data[:3].astype("u1"), ([0, 0, 1], [1, 1, 0])), shape=(3, 3)),
        sparse.csr_array((data, columns, starts), shape=(3, 3)),
        sparse.csc_array((data, columns, starts), shape=(3, 3)),
        sparse.bsr_array((data[:5, None, None], columns[:5], [0, 2, 5, 5]), shape=(3, 3)),
    ):
        before = m.data.copy()
        found = sssp(Graph.from_scipy(m, directed), [[0], [1], [2]])
        np.testing.assert_array_equal(m.data, before)
        assert found[0, 1] == 3
        m = m.copy()
        m.sum_duplicates()
        np.testing.assert_array_equal(found, csgraph.dijkstra(m.tocsr(), directed))


@pytest.mark.parametrize("m", [np.eye(2), sparse.coo_array((2, 3))], ids=["dense", "oblong"])
def test_other_matrices_are_refused(m):
    with pytest.raises(vy.InputError, match="VY0903"):
        Graph.from_scipy(m)


def test_labels_name_vertices():
    g = Graph.from_edges([0], [1], labels=["Oslo", "Rome", "Lima"]).to("cpu")
    assert (g.num_nodes, g.labels[1], g.index("Lima"), g.index(g.labels[1])) == (3, "Rome", 2, 1)
    with pytest.raises(vy.InputError, match="did you mean Rome"):
        g.index("Roma")
    assert Graph.from_edges([], [], labels=[1, "1", (0, 1)]).index((0, 1)) == 2
    assert Graph.from_edges([0], [2]).labels.tolist() == [0, 1, 2]


def test_an_unknown_or_ambiguous_label_is_named():
    g = Graph.from_edges([0, 1], [1, 2], labels=[10, 20, 30, 30])
    with pytest.raises(vy.InputError, match="no vertex 15"):
        g.index(15)
    with pytest.raises(vy.InputError, match="several vertices have the label 30"):
        g.index(30)


def test_a_graph_runs_where_it_is_resident():
    reference, host = vy.device("reference"), vy.device("cpu")
    g = Graph.from_edges([0], [1]).to(reference)
    before = reference.stats.launches, host.stats.launches
    assert bfs(g, 0).tolist() == [0, 1]
    assert reference.stats.launches > before[0] and host.stats.launches == before[1]
    assert g.to("reference") is g
    assert bfs(g.to(host), host.array(np.array([1]))).numpy().tolist() == [-1, 0]
    with pytest.raises(vy.ArgumentError, match="VY0308"):
        bfs(g, host.array(np.array([0])))


def test_resident_edges_make_a_resident_graph(host_device):
    src, dst = (host_device.array(np.array(ids, np.int32)) for ids in ([0, 1], [1, 2]))
    g = Graph.from_edges(src, dst)
    assert g.to(host_device) is g
    assert bfs(g, 0).tolist() == [0, 1, 2]


def test_a_host_graph_can_be_pickled():
    g = pickle.loads(pickle.dumps(Graph.from_edges([0], [1], [2.5], labels=["a", "b"])))
    assert sssp(g, g.index("a")).tolist() == [0, 2.5]


def test_only_a_graph_is_taken_for_one():
    with pytest.raises(vy.ArgumentError, match="expected a Graph, not csr_array"):
        bfs(sparse.csr_array((2, 2)), 0)


@pytest.mark.parametrize("directed", [True, False])
def test_building_takes_at_most_three_times_the_memory_of_the_rows(directed):
    src, dst = random_edges(20_000, 16)
    Graph.from_edges(src, dst)
    tracemalloc.start()
    try:
        Graph.from_edges(src, dst, directed=directed)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    size = 4 * (20_000 + len(src) * (1 if directed else 2))
    assert size < peak <= 3 * size


def test_the_package_loads_on_first_use():
    code = (
        "import sys, vyre; assert 'vyre.graph' not in sys.modules; print(vyre.graph.bfs.__name__)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "bfs\n"


def test_a_symmetric_matrix_gives_each_undirected_edge_once():
    m = sparse.csr_array(np.array([[1.0, 2, 0], [2, 0, 3], [0, 3, 0]]))
    g = Graph.from_scipy(m, directed=False)
    assert g.num_edges == 3
    assert vy.graph.sssp(g, 2).tolist() == [5, 3, 0]
    np.testing.assert_allclose(vy.graph.pagerank(g), vy.graph.pagerank(Graph.from_scipy(m)), 1e-5)
    uneven = Graph.from_scipy(sparse.csr_array(np.array([[0, 5.0], [2, 0]])), directed=False)
    assert (uneven.num_edges, vy.graph.sssp(uneven, 0).tolist()) == (2, [0, 2])


def test_the_zeros_that_fill_a_block_are_not_edges():
    g = Graph.from_scipy(sparse.bsr_array(np.array([[0, 1.0], [0, 0]]), blocksize=(2, 2)))
    assert (g.num_edges, vy.graph.bfs(g, 1).tolist()) == (1, [-1, 0])


@pytest.mark.parametrize("labels", [[2**63 + 1, 2**63 + 2, 1], [2**63, 0, 1], ["a", "a\0", "b"]])
def test_labels_are_kept_exactly(labels):
    g = Graph.from_edges([0], [1], labels=labels)
    assert repr(g.labels.tolist()) == repr(labels)
    assert [g.index(label) for label in labels] == [0, 1, 2]


def test_labels_must_be_hashable():
    with pytest.raises(vy.InputError, match="labels cannot be looked up"):
        Graph.from_edges([0], [1], labels=[[1], [2]])


def test_a_mask_is_never_ignored():
    masked = np.ma.array([0, 1], mask=[True, False])
    with pytest.raises(vy.InputError, match="weights is a masked array"):
        Graph.from_edges([0, 1], [1, 0], masked)
    with pytest.raises(vy.InputError, match="sources is a masked array"):
        vy.graph.bfs(Graph.from_edges([0], [1]), masked)
