import math
import random
from collections import Counter, defaultdict
from fractions import Fraction

import pytest
from egraph.model import least_costs, random_term, text

import vyre as vy
from vyre.egraph import EGraph, Rule, terms

COSTS = [
    [0, 1, 2],
    [0, 0, 0, 1],
    [2**24, 2**24 + 1, 2**53, 2**53 + 1, 2**32 - 1, 2**64 - 1, 1],
    [0.1, 0.2, 0.3, 1e-9, 16777217.0],
    [5e-324, 1e-300, 1.0, 1e300],
    [1, 2, 3, math.inf],
]


def test_random_cyclic_graphs_get_their_least_costs(schedule):
    for seed in range(60):
        rng, g = random.Random(seed), EGraph()
        ids = [g.add(text(random_term(rng, rng.randint(1, 3), "abcdefg"))) for _ in range(30)]
        for _ in range(12):
            g.union(*rng.sample(ids, 2))
        classes = g.classes()
        ops = sorted({node.op for nodes in classes.values() for node in nodes})
        costs = {op: rng.choice(COSTS[seed % len(COSTS)]) for op in ops}
        best = least_costs(
            (k, costs[op], children) for k, nodes in classes.items() for op, children in nodes
        )
        exact = {}
        for k, (op, children, cost) in g.choose(costs=costs).items():
            assert (op, children) in classes[k]
            exact[k] = Fraction(costs[op]) + sum(exact[child] for child in children)
            assert cost == type(cost)(best[k])
        assert exact == best


@pytest.mark.parametrize("costs", [None, lambda op: 0, {"x": 10**30, "*": 0, 1: 0}])
def test_a_class_that_contains_itself_gives_its_plain_term(costs):
    g = EGraph()
    root = g.add("(* x 1)")
    g.union(root, g.add("x"))
    assert g.extract(root, costs)[1] == "x"


def test_costs_decide():
    g = EGraph()
    root = g.add("(* a 2)")
    g.saturate([Rule("(* ?a 2)", "(<< ?a 1)"), Rule("(* ?a 2)", "(+ ?a ?a)")])
    assert g.extract(root) == (3, "(* a 2)")
    assert g.extract(root, {"*": 4, "a": 2}) == (4, "(<< a 1)")
    assert g.extract(root, {"*": 4, "a": 0.25}) == (1.5, "(+ a a)")
    assert g.extract(root, lambda op: math.inf if op in "*+" else 1) == (3, "(<< a 1)")
    assert type(g.extract(root, {"a": 1})[0]) is int
    assert type(g.extract(root, {"a": 1.0})[0]) is float


def test_only_operators_that_have_nodes_need_a_cost():
    g = EGraph()
    root = g.add("(f a a a)")
    g.saturate([Rule("(g ?x)", "(h ?x)")])
    assert g.extract(root, {"f": 2, "a": 3}.__getitem__)[0] == 11
    assert type(g.extract(root, {"h": 0.5})[0]) is int


def test_a_dict_with_a_default_gives_it():
    g = EGraph()
    root = g.add("(f a 2)")
    assert g.extract(root, defaultdict(lambda: 10, {2: 3}))[0] == 23
    assert g.extract(root, Counter(a=5))[0] == 5


@pytest.mark.parametrize("huge", [1 << 10**7, Fraction(10**5000, 3)], ids=["int", "Fraction"])
def test_one_cost_past_the_limit_is_refused_only_where_it_is_needed(huge):
    g = EGraph()
    a, root = g.add("a"), g.add("(f a)")
    assert g.extract(a, {"f": huge}) == (1, "a")
    with pytest.raises(vy.LimitError, match="8,192 bits"):
        g.extract(root, {"f": huge})


def test_extraction_sees_later_changes():
    g = EGraph()
    root = g.add("(f (g a))")
    assert g.extract(root) == (3, "(f (g a))")
    g.union(g.add("(g a)"), g.add("b"))
    assert g.extract(root) == (2, "(f b)")


def doubled(g, leaf, depth):
    root = g.add(leaf)
    for _ in range(depth):
        root = g.add_node("+", root, root)
    return root


@pytest.mark.parametrize("depth", [31, 32, 64, 1100])
def test_huge_costs_that_differ_by_one(schedule, depth):
    g = EGraph()
    tree = doubled(g, "x", depth)
    root = g.union(g.add_node("dear", tree), g.add_node("cheap", tree))
    cost, term = g.extract(root, {"dear": 2})
    assert cost == 2 ** (depth + 1)
    assert term.startswith("(cheap (+ #1=(+ #2=(+ ")
    assert g.add(term) == root
    assert g.extract(root, {"dear": 2.0})[0] == 2 ** (depth + 1)


def test_a_cost_past_the_limit_is_refused_only_where_it_is_needed():
    g = EGraph()
    root = doubled(g, "x", 9000)
    with pytest.raises(vy.LimitError, match="8,192 bits"):
        g.extract(root)
    g.union(root, g.add("(f y)"))
    assert g.extract(root) == (2, "(f y)")


def test_shared_subterms_are_written_out_up_to_a_length(monkeypatch):
    g = EGraph()
    root, expanded = g.add("(f #7=(g #1=a #1#) (h #7#) #7#)"), "(f (g a a) (h (g a a)) (g a a))"
    monkeypatch.setattr(terms, "MAX_EXPANDED", len(expanded))
    assert g.extract(root) == (11, expanded)
    monkeypatch.setattr(terms, "MAX_EXPANDED", len(expanded) - 1)
    assert g.extract(root) == (11, "(f #1=(g a a) (h #1#) #1#)")


def test_a_term_100_000_deep_takes_a_few_launches_and_no_stack():
    g, term = EGraph(), "(f " * 100_000 + "x" + ")" * 100_000
    root, before = g.add(term), vy.device("cpu").stats.launches
    assert g.extract(root) == (100_001, term)
    assert vy.device("cpu").stats.launches - before < 100


def test_choose_gives_only_what_the_roots_need():
    g = EGraph()
    root, _ = g.add("(f (g a) (g a) b)"), g.add("(h a)")
    a, b, inner = g.add("a"), g.add("b"), g.add("(g a)")
    assert list(g.choose([root]).items()) == [
        (a, ("a", (), 1)),
        (b, ("b", (), 1)),
        (inner, ("g", (a,), 2)),
        (root, ("f", (inner, inner, b), 6)),
    ]
    assert g.choose([]) == {}


def test_a_class_whose_nodes_are_all_forbidden():
    g = EGraph()
    root = g.add("(f a b)")
    with pytest.raises(vy.InputError, match=f"class {root} has no term"):
        g.extract(root, {"a": math.inf})
    assert list(g.choose(costs={"a": math.inf})) == [g.add("b")]
