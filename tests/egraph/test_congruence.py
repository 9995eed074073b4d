import random

import numpy as np
import pytest
from egraph.model import Model, partition, random_term, text

import vyre as vy
from vyre.egraph import EGraph, rows


def agrees_with_the_model(seed, rounds=4):
    rng, g, model, ours, theirs = random.Random(seed), EGraph(), Model(), [], []
    for _ in range(rounds):
        for _ in range(rng.randint(1, 25)):
            term = random_term(rng, rng.randint(0, 3), "abcde")
            for part in term, *term[1:]:
                ours.append(g.add(text(part)))
                theirs.append(model.add(part))
            if rng.random() < 0.15:
                a, b = rng.randrange(len(ours)), rng.randrange(len(ours))
                g.union(ours[a], ours[b])
                model.union(theirs[a], theirs[b])
                assert g.find(ours[a]) == g.find(ours[b])
        g.rebuild()
        model.rebuild()
        assert partition(g.find, ours) == partition(model.find, theirs)
        assert (g.num_nodes, g.num_classes) == model.sizes


def test_random_unions_close_as_in_the_model(schedule):
    for seed in range(40):
        agrees_with_the_model(seed)


@pytest.mark.parametrize("mask", [0, 3])
def test_colliding_signatures_merge_nothing(schedule, monkeypatch, mask):
    monkeypatch.setattr(rows, "SIGNATURE_MASK", mask)
    assert rows.hashes(5, 6, 7)[0] <= mask
    for seed in range(10):
        agrees_with_the_model(seed)


def test_one_signature_for_every_row_is_not_quadratic(monkeypatch):
    """Comparing all pairs would take minutes."""
    monkeypatch.setattr(rows, "SIGNATURE_MASK", 0)
    g, count = EGraph(), 600
    leaves = g.add_nodes(range(count))
    g.add_nodes("f", np.repeat(leaves, count), np.tile(leaves, count))
    g.union(leaves[0], leaves[1])
    assert g.num_nodes == count + (count - 1) ** 2


def chain(g, leaf, depth):
    ids = [g.add(leaf)]
    for _ in range(depth):
        ids.append(g.add_node("f", ids[-1]))
    return ids


def test_a_chain_of_100_000_congruences_takes_a_few_launches():
    g = EGraph()
    a, b = chain(g, "a", 100_000), chain(g, "b", 100_000)
    g.rebuild()
    g.union(a[0], b[0])
    before = vy.device("cpu").stats.launches
    g.rebuild()
    assert vy.device("cpu").stats.launches - before < 100
    assert g.find(b).tolist() == a
    assert (g.num_nodes, g.num_classes) == (100_002, 100_001)


def test_a_class_with_many_uses_that_keeps_getting_smaller_ids():
    """Renaming its uses at each of the 30,000 steps would take minutes."""
    g, depth = EGraph(), 30_000
    names = g.add_nodes([f"n{k}" for k in range(depth)])[::-1]
    g.union(g.add_nodes("f", names[:-1]), names[1:])
    g.add_nodes("g", names[0], g.add_nodes(range(100_000)))
    assert g.num_classes == depth + 200_000
    g.union(names[0], names[1])
    assert g.num_classes == 1 + 200_000
    assert g.find(names[0]) == names[-1]


def test_many_cascading_moves_outgrow_the_table(schedule):
    g, count = EGraph(), 256
    leaves = g.add_nodes(range(count))
    tops = g.add_nodes("f", leaves, g.add_nodes([f"x{k}" for k in range(count)]))
    for width in 1, 2, 4, 8, 16, 32, 64, 128:
        g.union(leaves[:: 2 * width], leaves[width :: 2 * width])
        assert g.num_classes == count // (2 * width) + 2 * count
    assert [g.add(f"(f {k} x{k})") for k in range(count)] == tops.tolist()


def test_a_class_is_named_by_its_smallest_id():
    g = EGraph()
    fb, fa, a, b = map(g.add, ["(f b)", "(f a)", "a", "b"])
    assert g.union(a, b) == b < a
    assert g.find(fa) == fa
    g.rebuild()
    assert g.find(fa) == g.find(fb) == fb == g.add("(f a)")


def test_arity_and_order_tell_nodes_apart():
    g = EGraph()
    terms = ["f", "(f a)", "(f a a)", "(f a a a)", "(f a a a a)", "(f a b a)", "(f a a b)"]
    ids = [g.add(term) for term in terms]
    assert (g.num_nodes, g.num_classes) == (9, 9)
    assert [g.extract(k)[1] for k in ids] == terms


def test_a_node_with_10_000_children():
    g = EGraph()
    children = g.add_nodes(range(10_000)).tolist()
    one, other = g.add_node("f", *children), g.add_node("f", *children[:-1], g.add("x"))
    assert g.num_classes == 10_003
    g.union(children[-1], g.add("x"))
    assert (g.num_nodes, g.num_classes) == (10_002, 10_001)
    assert g.find(other) == one
    assert g.classes()[one] == [("f", tuple(children))]


def test_arrays_and_single_values_build_the_same_graph():
    g = EGraph()
    leaves = g.add_nodes(["a", "b", "a", 2])
    sums = g.add_nodes(["+", "+", "+", "*"], leaves, g.add("2"), leaves[::-1])
    expected = ["(+ a 2 2)", "(+ b 2 a)", "(+ a 2 b)", "(* 2 2 a)"]
    assert g.find(sums).tolist() == [g.add(term) for term in expected]
    assert g.num_nodes == 7
    assert g.add_nodes("f", []).tolist() == g.find([]).tolist() == []


def test_twins_do_not_stay_in_memory():
    g = EGraph()
    g.add_nodes("f", np.full(100_000, g.add("a")))
    assert g.num_nodes == 2
    assert g.nbytes < 8 * 100_000 + 1000  # Each id keeps its label, and its list of uses.


def test_an_empty_graph(tmp_path):
    g = EGraph()
    g.rebuild()
    assert (g.num_nodes, g.num_classes, g.classes(), g.choose()) == (0, 0, {}, {})
    assert g.saturate([vy.egraph.Rule("?a", "(f ?a)")]).stop_reason == "saturated"
    g.to_json(tmp_path / "empty.json")
    assert EGraph.from_json(tmp_path / "empty.json").num_nodes == 0
    assert g.extract(g.add("a")) == (1, "a")
