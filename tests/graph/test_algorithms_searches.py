import re

import numpy as np
import pytest
from graph import algorithm_cases as model
from graph.algorithm_cases import also_fine, assert_same, cases, cpu, random_edges  # noqa: F401
from scipy import sparse
from scipy.sparse import csgraph

import vyre as vy
from vyre.graph import Graph, bfs, delta_steps, sssp


def check_bfs(n, src, dst, directed, sources):
    levels, parents = bfs(Graph.from_edges(src, dst, None, n, directed), sources, parents=True)
    check_tree(n, src, dst, directed, sources, levels, parents)


def check_tree(n, src, dst, directed, sources, levels, parents):
    expected = model.levels(n, src, dst, directed, sources)
    assert_same(levels, expected)
    smallest = np.where(expected == 0, np.arange(n), np.where(expected < 0, -1, n))
    for u, v, _ in model.arcs(src, dst, directed):
        if expected[u] >= 0 and expected[v] == expected[u] + 1:
            smallest[v] = min(smallest[v], u)
    assert_same(parents, smallest.astype(np.int32))


def check_sssp(n, src, dst, directed, weights, sources):
    found = sssp(Graph.from_edges(src, dst, weights, n, directed), sources)
    assert_same(found, model.distances(n, src, dst, directed, weights, sources))


def lengths(count, dtype, spread):
    """Of many sizes if `spread` is large, with some that are zero or infinite."""
    rng = np.random.default_rng(count)
    odd = rng.choice([1, 0, np.inf], count, p=[0.85, 0.1, 0.05])
    return (np.exp(spread * rng.normal(size=count)) * odd).astype(dtype)


@also_fine
@pytest.mark.usefixtures("cpu")
def test_bfs_gives_levels_and_the_smallest_parents():
    for n, src, dst, directed in cases():
        check_bfs(n, src, dst, directed, [*src[:1], 0][:1])
        check_bfs(n, src, dst, directed, [n - 1, *range(0, n, 40), n - 1])


@pytest.mark.usefixtures("cpu")
@pytest.mark.parametrize(("dtype", "spread"), [("f4", 0.5), ("f4", 8), ("f8", 2)])
def test_distances_have_the_bits_that_dijkstras_algorithm_gives(dtype, spread):
    for n, src, dst, directed in cases():
        check_sssp(n, src, dst, directed, lengths(len(src), dtype, spread), [*src[:1], 0, 0])


def test_searches_agree_on_every_device(device):
    src, dst = random_edges(120, 4, skew=2)
    check_bfs(120, src, dst, True, [src[0]])
    check_sssp(120, src, dst, True, lengths(len(src), "f4", 1), [src[0]])


@pytest.mark.parametrize("threads", ["1", "3"])
def test_large_searches_agree_with_scipy_on_any_number_of_threads(threads, monkeypatch):
    monkeypatch.setenv("VYRE_NUM_THREADS", threads)
    n = 60_000
    src, dst = random_edges(n, 5, skew=3)
    m = sparse.csr_array((np.random.default_rng(0).random(len(src)), (src, dst)), shape=(n, n))
    g = Graph.from_scipy(m)
    assert_same(sssp(g, src[0]), csgraph.dijkstra(m, indices=src[0]))
    hops = csgraph.dijkstra(m, indices=src[0], unweighted=True)
    assert_same(bfs(g, src[0]), np.where(np.isinf(hops), -1, hops).astype(np.int32))


def launched(call):
    with vy.profile() as p:
        result = call()
    return result, [entry.name for entry in p.entries]


def test_a_path_of_a_million_vertices_takes_a_few_launches():
    order = np.random.default_rng(0).permutation(1_000_000)
    g = Graph.from_edges(order[:-1], order[1:], np.full(len(order) - 1, 2.0))
    levels, names = launched(lambda: bfs(g, order[0]))
    assert_same(levels[order], np.arange(len(order), dtype=np.int32))
    distances, more = launched(lambda: sssp(g, order[0]))
    assert_same(distances[order], 2.0 * np.arange(len(order)))
    assert len(names) + len(more) < 50


def test_weights_that_defeat_delta_stepping_are_left_to_the_heap():
    n = 20_000
    leaves = np.arange(1, n)
    # Every vertex is pending from the start, and each wide step can settle only a few.
    src, dst = np.r_[leaves * 0, leaves[:-1]], np.r_[leaves, leaves[1:]]
    g = Graph.from_edges(src, dst, np.r_[2.0 * leaves - 1, np.ones(n - 2)])
    distances, names = launched(lambda: sssp(g, 0))
    assert_same(distances, np.arange(n, dtype=float))
    assert 0 < names.count("end_round") <= 4 * delta_steps.ALLOWANCE


def test_a_round_that_runs_out_of_credit_is_finished_by_the_heap():
    """Each step along the free chain lowers the hub again, and with it all its leaves."""
    chain, hub, leaves = np.arange(1, 1000), 1000, np.arange(1001, 3000)
    src = np.r_[chain - 1, chain, leaves * 0 + hub, leaves * 0]
    dst = np.r_[chain, chain * 0 + hub, leaves, leaves]
    weights = np.r_[chain * 0, (1000 - chain) / 2**30, leaves * 0, leaves * 0 + 1]
    distances, names = launched(lambda: sssp(Graph.from_edges(src, dst, weights), 0))
    assert_same(distances, np.r_[np.zeros(1000), np.full(2000, 2.0**-30)])
    assert names.count("end_round") < 5


def test_a_zero_weight_is_an_edge(host_device):
    assert sssp(Graph.from_edges([0, 1], [1, 2], [0, 2]), 0).tolist() == [0, 0, 2]
    assert not np.signbit(sssp(Graph.from_edges([0], [1], [-0.0]), 0)).any()


def test_duplicate_edges_are_not_added_up(host_device):
    assert sssp(Graph.from_edges([0, 0], [1, 1], [3, 5]), 0).tolist() == [0, 3]


def test_f64_weights_keep_their_precision():
    g = Graph.from_edges([0, 0, 1], [2, 1, 2], [1 + 2**-40, 1.0, 2**-41])
    assert sssp(g, 0)[2] == 1 + 2**-41


def path(weights):
    return Graph.from_edges(np.arange(len(weights)), np.arange(len(weights)) + 1, weights)


@pytest.mark.parametrize(("dtype", "weight"), [("u2", 60_001), ("i2", 30_001), ("u4", 2**32 - 1)])
def test_integer_weights_give_exact_distances(dtype, weight):
    g = path(np.full(1000, weight, dtype))
    assert sssp(g, 0).tolist() == [k * weight for k in range(1001)]
    assert sssp(g, [[999], [0], [998]])[:, -1].tolist() == [weight, 1000 * weight, 2 * weight]


@pytest.mark.parametrize("name", ["cpu", "webgpu"])
def test_small_integer_weights_give_f32_while_distances_fit_it(name, request):
    device = request.getfixturevalue(name) if name == "webgpu" else vy.device(name)
    g = path(np.array([65_535] * 256 + [255, 2], np.uint16)).to(device)
    found = sssp(g, 1)
    assert (found.dtype, found[-1]) == (np.float32, 2**24 + 1 - 65_535)
    assert sssp(g, 0).tolist()[-2:] == [2**24 - 1, 2**24 + 1]


@pytest.mark.parametrize(
    "weights",
    [
        np.array([1, 2**53 + 1]),
        np.array([2**53 - 1, 2]),
        np.array([1, 2**53 + 1], object),
        [1, 2**63 + 1],
        (1, 10**30),
    ],
    ids=str,
)
def test_a_whole_distance_that_f64_would_round_is_refused(weights):
    g = Graph.from_edges([0, 1], [1, 2], weights, labels=list("abc")).to("cpu")
    with pytest.raises(vy.InputError, match=r"distance to 'c' is too large to be exact .VY0902"):
        sssp(g, 0)
    assert sssp(g, 2).tolist() == [np.inf, np.inf, 0]


def test_an_unusable_edge_among_integers_allows_no_rounding():
    with pytest.raises(vy.InputError, match="distance to 2 is too large"):
        sssp(path([2**53 - 1, 2, np.inf]), 0)


def test_only_integers_on_a_shortest_path_have_to_be_exact():
    assert sssp(Graph.from_edges([0, 0], [1, 1], [2**62, 2**53 - 1]), 0)[1] == 2**53 - 1
    assert sssp(path([1.0, 10**30]), 0)[2] == 1e30


def test_in_a_program_a_rounded_whole_distance_is_a_fault():
    g, search = path(np.full(1000, 60_001, np.uint16)), vy.program(lambda g, s: sssp(g, s))
    assert search(g, 900)[-1] == 6_000_100
    with pytest.raises(vy.KernelFault, match="too large to be exact"):
        search(g, 0)


def test_without_weights_every_edge_has_length_one():
    found = sssp(Graph.from_edges([0, 1], [1, 2], num_nodes=4), 0)
    assert_same(found, np.array([0, 1, 2, np.inf], np.float32))


@pytest.mark.parametrize("weight", [-0.5, np.nan, -np.inf])
def test_only_shortest_paths_refuse_a_negative_or_nan_weight(weight):
    g = Graph.from_edges([2, 1, 0], [0, 2, 1], [1, 1, weight]).to("cpu")
    assert bfs(g, 0).tolist() == [0, 1, 2]
    with pytest.raises(vy.InputError, match=re.escape(f"weights[2] is {weight},")) as caught:
        sssp(g, 0)
    assert caught.value.code == "VY0902"


@pytest.mark.parametrize(("search", "unreached"), [(bfs, -1), (sssp, np.inf)])
class TestSources:
    @pytest.fixture
    def g(self):
        return Graph.from_edges([0, 1], [1, 2], np.ones(2, np.float32))

    def test_none_reach_nothing(self, g, search, unreached):
        assert search(g, []).tolist() == [unreached] * 3
        assert search(Graph.from_edges([], []), []).shape == (0,)

    def test_any_collection_will_do(self, g, search, unreached):
        for sources in 1, np.uint8(1), (1, 1), {1}, range(1, 2), [1.0]:
            assert search(g, sources).tolist() == [unreached, 0, 1]

    def test_each_row_is_a_search(self, g, search, unreached):
        assert search(g, [[0, 2], [1, 1]]).tolist() == [[0, 1, 0], [unreached, 0, 1]]
        assert search(g, np.empty((0, 1), int)).shape == (0, 3)

    def test_resident_ones_give_resident_results(self, device, g, search, unreached):
        found = search(g.to(device), device.array(np.array([[2], [0]], np.int32)))
        assert found.device is device
        assert found.numpy().tolist() == [[unreached, unreached, 0], [0, 1, 2]]


@pytest.mark.parametrize("search", [bfs, sssp])
@pytest.mark.parametrize(
    ("sources", "text"),
    [
        (15, "sources[0] is 15,"),
        ([0, -1], "sources[1] is -1,"),
        ([0.5], "sources[0] is 0.5,"),
        ([[0], [3]], "sources[1][0] is 3,"),
        ("a", "sources is 'a',"),
        (None, "sources is None,"),
        ([[[0]]], "axes"),
    ],
)
def test_a_bad_source_is_named(search, sources, text):
    with pytest.raises(vy.InputError, match=re.escape(text)):
        search(Graph.from_edges([0, 1], [1, 2]), sources)


@pytest.mark.usefixtures("cpu")
def test_a_search_may_go_backward_along_some_kinds_of_edge():
    src, dst = random_edges(300, 9, skew=3)
    kinds = np.arange(len(src)) % 3
    chosen = Graph.from_edges(dst[kinds != 1], src[kinds != 1], None, 300)
    g = Graph.from_edges(src, dst, None, 300, kinds=kinds)
    found = bfs(g, dst[0], parents=True, backward=True, kinds=[0, 2])
    np.testing.assert_array_equal(found, bfs(chosen, dst[0], parents=True))
    assert bfs(Graph.from_edges([0], [1]), 0, kinds=[1]).tolist() == [0, -1]


def test_parents_end_the_shortest_paths_with_the_fewest_edges(device):
    src, dst = random_edges(60, 4, skew=2)
    weights = np.float32(np.arange(len(src)) % 3)  # Some cycles have no length.
    found, parents = sssp(Graph.from_edges(src, dst, weights, 60), src[0], parents=True)
    assert_same(found, model.distances(60, src, dst, True, weights, src[:1]))
    tight = found[src] + weights == found[dst]
    steps = model.levels(60, src[tight], dst[tight], True, src[:1])
    last = tight & (steps[src] >= 0) & (steps[src] + 1 == steps[dst])
    expected = [min(src[last & (dst == v)], default=v if v == src[0] else -1) for v in range(60)]
    assert parents.tolist() == expected


def test_without_weights_parents_are_those_of_bfs():
    found, parents = sssp(Graph.from_edges([0, 0, 2, 1], [2, 1, 3, 3]), [[0], [2]], parents=True)
    assert (found[0].tolist(), parents.tolist()) == ([0, 1, 1, 2], [[0, 0, 0, 1], [-1, -1, 2, 2]])


def test_a_large_batch_shares_its_passes_in_a_shallow_graph(device):
    src, dst = random_edges(50, 5, skew=2)
    g, sources = Graph.from_edges(src, dst, None, 50), np.c_[src[:52], src[:52] // 2]
    found, names = launched(lambda: bfs(g, sources))
    assert_same(found, np.array([model.levels(50, src, dst, True, row) for row in sources]))
    assert names.count("seed") == 2


def test_a_large_batch_has_parents_and_kinds(device):
    src, dst = random_edges(50, 9)
    kinds = np.arange(len(src)) % 2
    g, sources = Graph.from_edges(src, dst, None, 50, kinds=kinds), np.c_[src[:34], dst[:34]]
    (levels, parents), names = launched(lambda: bfs(g, sources, parents=True, kinds=[1]))
    assert names.count("seed") == 1
    src, dst = src[kinds == 1], dst[kinds == 1]
    for row, *found in zip(sources, levels, parents, strict=True):
        check_tree(50, src, dst, True, row, *found)


def test_a_deep_search_in_a_shallow_batch_is_finished():
    """From 0 all is one step away. From the others, a path leads on."""
    src, dst = np.r_[[0] * 59, 1:59], np.r_[1:60, 2:60]
    g = Graph.from_edges(src, dst)
    levels, names = launched(lambda: bfs(g, np.arange(33)[:, None]))
    assert names.count("seed") == 1
    assert_same(levels, np.array([model.levels(60, src, dst, True, [k]) for k in range(33)]))


def test_a_large_batch_without_weights_shares_its_passes():
    src, dst = random_edges(50, 5, skew=2)
    g = Graph.from_edges(src, dst, None, 50)
    found, names = launched(lambda: sssp(g, src[:33, None]))
    assert names.count("seed") == 1
    assert_same(found, csgraph.dijkstra(g.to_scipy(), indices=src[:33]).astype(np.float32))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_batch_by_weight_shares_its_passes_and_keeps_every_bit(dtype):
    src, dst = random_edges(50, 5, skew=2)
    weights = np.random.default_rng(0).random(len(src)).astype(dtype)
    weights[:4] = 0, -0.0, np.inf, 1e30
    g, sources = Graph.from_edges(src, dst, weights, 50), np.c_[src[:31], dst[:31]]
    found, names = launched(lambda: sssp(g, sources, parents=True))
    assert names.count("seed") == 2
    for row, *results in zip(sources, *found, strict=True):
        for pair in zip(results, sssp(g, row, parents=True), strict=True):
            assert_same(*pair)


@pytest.mark.parametrize(("first", "groups"), [(0, 1), (1, 0)])
def test_a_batch_by_weight_stops_sharing_on_a_path(first, groups):
    """From 0 all is one step away. From the others, a path leads on."""
    src, dst = np.r_[[0] * 299, 1:299], np.r_[1:300, 2:300]
    g, sources = Graph.from_edges(src, dst, np.ones(len(src))), np.arange(first, 40)
    found, names = launched(lambda: sssp(g, sources[:, None]))
    assert names.count("seed") == groups
    assert_same(found, csgraph.dijkstra(g.to_scipy(), indices=sources))
