import operator
from functools import reduce

import numpy as np
import pytest
from graph.algorithm_cases import FINE, assert_same, cpu, random_edges, rows  # noqa: F401

import vyre as vy
from vyre.graph import Graph, dataflow

PROBLEMS = [(backward, meet) for backward in (False, True) for meet in ("union", "intersection")]


def as_integers(sets):
    return [int.from_bytes(row.astype("<u4").tobytes(), "little") for row in sets]


def round_robin(feeders, gen, kill, meet, entries, words):
    combine, top = (operator.or_, 0) if meet == "union" else (operator.and_, (1 << 32 * words) - 1)
    live = range(len(gen))
    if entries and meet == "intersection":
        live, size = set(entries), 0
        while size < (size := len(live)):
            live |= {v for v, row in enumerate(feeders) if any(u in live for u, _ in row)}
    inputs, outputs, last = [top] * len(gen), [top] * len(gen), None
    while outputs != last:
        last = list(outputs)
        for v, row in enumerate(feeders):
            given = [outputs[u] for u, _ in row if u in live]
            is_start = v in entries if entries else not row
            inputs[v] = reduce(combine, given, 0 if is_start else top)
            outputs[v] = gen[v] | inputs[v] & ~kill[v]
    return inputs, outputs


def check(n, words, backward, meet, num_entries=2):
    rng = np.random.default_rng(n)
    src, dst = random_edges(n, 1.6, skew=2)
    gen, kill = np.bitwise_and.reduce(rng.integers(0, 1 << 32, (3, 2, n, words), np.uint32))
    entries = dst[:num_entries].tolist()
    g = Graph.from_edges(src, dst, num_nodes=n)
    found = dataflow(g, gen, kill, backward=backward, meet=meet, entries=entries)
    feeders = rows(n, *((src, dst) if backward else (dst, src)), True)
    expected = round_robin(feeders, as_integers(gen), as_integers(kill), meet, entries, words)
    assert tuple(map(as_integers, found)) == (expected[::-1] if backward else expected)


@pytest.mark.usefixtures("cpu")
@pytest.mark.parametrize(("backward", "meet"), PROBLEMS)
def test_the_fixpoint_is_that_of_plain_iteration(backward, meet):
    for n, words in (0, 1), (1, 1), (5, 0), (31, 2), (33, 1), (257, 3), (2000, 10):
        check(n, words, backward, meet)
        check(n, words, backward, meet, num_entries=0)


def test_every_device_reaches_the_same_fixpoint(device):
    check(40, 2, True, "intersection")


def test_dominators_are_an_intersection_from_an_entry_inside_a_loop():
    g = Graph.from_edges([0, 0, 1, 2, 3], [1, 2, 3, 3, 0])
    own = np.array([[1], [2], [4], [8]], np.uint32)
    _, dominators = dataflow(g, own, own * 0, meet="intersection", entries=[0])
    assert dominators.ravel().tolist() == [0b0001, 0b0011, 0b0101, 0b1001]


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("dead_edges", [[(3, 2)], [(3, 2), (3, 3)], [(4, 3), (3, 2)]], ids=str)
def test_a_dead_block_takes_nothing_from_an_intersection(dead_edges, backward):
    src, dst = np.array([(0, 1), (1, 2), *dead_edges]).T
    g = Graph.from_edges(*((dst, src) if backward else (src, dst)), num_nodes=5)
    gen, kill = np.array([[1, 2, 4, 8, 0], [0, 0, 0, 1, 2]], np.uint32)[..., None]
    found = dataflow(g, gen, kill, backward=backward, meet="intersection", entries=[0])
    inputs, outputs = (sets.ravel().tolist() for sets in (found[::-1] if backward else found))
    every = 2**32 - 1
    assert (inputs, outputs) == ([0, 1, 3, every, every], [1, 3, 7, every - 1, every - 2])


def test_a_programs_entries_decide_what_is_dead_at_each_call():
    g, own = Graph.from_edges([0, 1, 3], [1, 2, 2]), np.array([[1], [2], [4], [8]], np.uint32)
    solve = vy.program(lambda e: dataflow(g, own, own * 0, meet="intersection", entries=e)[0])
    for entries, expected in ([0], 3), ([3], 8), ([0, 3], 0), ([], 0):
        assert solve(np.array(entries, np.int32))[2, 0] == expected


def test_resident_sets_give_resident_results(device):
    gen, kill = (device.array(np.array(s, np.uint32)) for s in ([[0], [3]], [[1], [0]]))
    before, after = dataflow(Graph.from_edges([0], [1]), gen, kill, backward=True)
    assert (before.numpy().tolist(), after.numpy().tolist()) == ([[2], [3]], [[3], [0]])


def test_a_path_of_a_million_vertices_takes_a_few_launches():
    n = 1_000_000
    gen = np.zeros((n, 1), np.uint32)
    gen[-1] = 5
    g = Graph.from_edges(np.arange(n - 1), np.arange(1, n))
    with vy.profile() as p:
        before, _ = dataflow(g, gen, gen * 0, backward=True)
    assert_same(before, np.full((n, 1), 5, np.uint32))
    assert len(p.entries) < 30


@pytest.mark.parametrize(
    ("changes", "error", "text"),
    [
        ({"gen": np.zeros((2, 1), bool)}, vy.InputError, "gen must be uint32"),
        ({"gen": np.zeros((3, 1), np.uint32)}, vy.InputError, r"gen must be .* \(2, 1\)"),
        ({"kill": np.zeros((2, 2), np.uint32)}, vy.InputError, r"kill must be .* \(2, 1\)"),
        ({"kill": np.zeros(2, np.uint32)}, vy.InputError, "kill must have 2 axes"),
        ({"entries": [2]}, vy.InputError, r"entries\[0\] is 2"),
        ({"meet": "and"}, vy.ArgumentError, "meet cannot be 'and'"),
    ],
)
def test_a_bad_problem_is_refused(changes, error, text):
    sets = np.zeros((2, 1), np.uint32)
    with pytest.raises(error, match=text):
        dataflow(Graph.from_edges([0], [1]), **{"gen": sets, "kill": sets, **changes})
