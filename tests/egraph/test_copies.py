"""Copies, pickles and threads."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from vyre.egraph import Constants, EGraph, Rule

COPIES = [copy.copy, copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))]


@pytest.mark.parametrize("copied", COPIES)
def test_a_copy_has_the_same_ids_and_its_own_future(copied):
    g = EGraph()
    g.roots.append(root := g.add("(f a b (+ c d))"))
    g.saturate([copied(Rule("(+ ?a ?b)", "(+ ?b ?a)"))])
    a, b, c, d = map(g.add, "abcd")
    g.union(a, b)
    other = copied(g)
    assert (other.classes(), other.roots) == (g.classes(), [root])
    assert other.add("(f b a (+ d c))") == root
    other.union(c, d), other.roots.clear(), g.add("(g a)")
    assert (other.num_nodes, other.num_classes) == (6, 4)
    assert (g.num_nodes, g.num_classes, g.roots) == (8, 6, [root])
    assert g.find(d) == d


@pytest.mark.parametrize("copied", COPIES)
def test_a_copy_keeps_its_analysis(copied):
    g = EGraph(analysis=Constants())
    root = g.add("(+ x (* 2 3))")
    other = copied(g)
    other.union(other.add("x"), other.add("1"))
    assert (other.extract(root)[1], g.extract(root)[1]) == ("7", "(+ x 6)")


def test_a_copy_of_a_file_keeps_its_costs_and_twins(tmp_path):
    path = tmp_path / "twins.json"
    path.write_text(
        '{"nodes": {"x": {"op": "a", "eclass": "x", "cost": 7}, "y": {"op": "a", "eclass": "y"}}}'
    )
    g = copy.copy(EGraph.from_json(path))
    assert [choice.cost for choice in g.choose().values()] == [7, 1]
    g.rebuild()
    assert [choice.cost for choice in g.choose().values()] == [1]


def test_a_pickle_returns_to_its_device():
    g = EGraph("reference")
    root = g.add("(f a)")
    other = pickle.loads(pickle.dumps(g))
    assert repr(other) == "<vyre EGraph on reference>"
    assert other.add("(f a)") == root


def test_threads_take_turns():
    g, interval = EGraph(), sys.getswitchinterval()
    root = g.add("(f a)")

    def work(cost):
        for k in range(40):
            g.union(g.add(f"(g {cost} {k})"), g.add(f"(h {k})"))
            assert g.extract(root, {"a": cost}) == (cost + 1, "(f a)")

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert (g.num_nodes, g.num_classes) == (2 + 40 + 5 * 40, 2 + 40 + 40)
