import math
import random

import pytest
from egraph.model import Model, partition, random_term, text, tree

from vyre.egraph import EGraph, Rule, saturation

COMMUTE = Rule("(+ ?a ?b)", "(+ ?b ?a)", name="commute")
ASSOCIATE = Rule("(+ ?a (+ ?b ?c))", "(+ (+ ?a ?b) ?c)", name="associate")
GROW = Rule("(f ?x)", "(f (g ?x))")


def sum_of(count):
    g = EGraph()
    return g, g.add("(+ " * (count - 1) + "x0 " + " ".join(f"x{k})" for k in range(1, count)))


def sizes_of_a_sum(count):
    """A class for each subset, and a node for each ordered pair of disjoint subsets."""
    return 3**count - 2 ** (count + 1) + 1 + count, 2**count - 1


def variables(term):
    return {term[0]} if term[0][0] == "?" else set().union(*map(variables, term[1:]))


def random_rule(rng, operators):
    lhs = random_term(rng, rng.randint(1, 2), ["?x", "?x", "?y", "?z", "a"], operators)
    return lhs, random_term(rng, rng.randint(0, 2), [*sorted(variables(lhs)), "b"], operators)


def test_random_rules_grow_the_graph_as_in_the_model(schedule):
    grew = 0
    for seed in range(60):
        rng, g, model = random.Random(seed), EGraph(), Model()
        operators = rng.choice([["f1", "h2"], ["h2", "k2"], ["f1", "h2", "m3"], ["f1", "w5"]])
        terms = [random_term(rng, 3, "abc", operators) for _ in range(4)]
        rules = [random_rule(rng, operators) for _ in range(rng.randint(1, 4))]
        ours, theirs = [g.add(text(t)) for t in terms], [model.add(t) for t in terms]
        start, steps = model.sizes, 0
        while steps < 5 and model.sizes[0] < 120:
            model.step(rules)
            steps += 1
        result = g.saturate([Rule(*map(text, r)) for r in rules], steps, match_limit=math.inf)
        assert (result.num_nodes, result.num_classes) == model.sizes, seed
        assert partition(g.find, ours) == partition(model.find, theirs)
        grew += model.sizes != start
    assert grew > 40


def test_a_sum_of_ten_terms():
    g, root = sum_of(10)
    result = g.saturate([COMMUTE, ASSOCIATE])
    assert result.stop_reason == "saturated"
    assert (g.num_nodes, g.num_classes) == (57_012, 1_023) == sizes_of_a_sum(10)
    assert g.nbytes < 200 * g.num_nodes
    assert g.add("(+ (+ (+ x9 x1) (+ x7 x3)) (+ (+ x5 (+ x4 x6)) (+ x2 (+ x8 x0))))") == root
    assert g.num_nodes == 57_012


@pytest.mark.parametrize(
    ("lhs", "matched", "unmatched"),
    [
        ("(- ?a ?a)", "(- (f x) (f x))", "(- x y)"),
        ("(* ?a 1)", "(* x 1)", "(* x 1.0)"),
        ("(* 2 (f ?a))", "(* 2 (f x))", "(* 2 (f x x))"),
        ("(+ (* ?a ?b) (* ?a ?c))", "(+ (* x y) (* x z))", "(+ (* x y) (* y x))"),
        ("(+ (* ?a ?b) (* ?c ?b))", "(+ (* x y) (* z y))", "(+ (* x y) (* y x))"),
        ("(h (f ?a) (g (f ?a)))", "(h (f x) (g (f x)))", "(h (f x) (g (f y)))"),
        ("(if ?c ?a ?b ?a)", "(if x y z y)", "(if x y y z)"),
        ("(f (g x))", "(f (g x))", "(f (g y))"),
        ('(f "?a")', '(f "?a")', "(f x)"),
    ],
)
def test_what_a_pattern_matches(lhs, matched, unmatched):
    g = EGraph()
    yes, no = g.add(matched), g.add(unmatched)
    assert g.saturate([Rule(lhs, "hit", name="it")]).matches == {"it": 1}
    assert g.find(yes) == g.add("hit") != g.find(no)


def test_a_variable_matches_each_class_once():
    g = EGraph()
    root = g.add("(f a b c)")
    g.union(g.add("a"), g.add("b"))
    result = g.saturate([Rule("?a", "(* ?a 1)", name="one")], max_iterations=1)
    assert result.matches == {"one": 3}
    assert g.add("(* (f a (* a 1) c) 1)") == root


def test_a_rule_with_hundreds_of_subterms():
    g = EGraph()
    root = g.add("(f " * 205 + "x" + ")" * 205)
    g.saturate([Rule("(f " * 200 + "?a" + ")" * 200, "?a")])
    assert g.extract(root) == (6, "(f (f (f (f (f x)))))")


@pytest.mark.parametrize("count", [0, 1, 7])
def test_the_limit_on_iterations(count):
    g = EGraph()
    g.add("(f a)")
    result = g.saturate([GROW], max_iterations=count)
    assert (result.stop_reason, result.iterations) == ("max_iterations", count)
    assert g.num_nodes == 2 + 2 * count


@pytest.mark.parametrize("limit", [13, 14, 40, 300, 1000])
def test_the_limit_on_nodes_leaves_a_graph_that_can_go_on(schedule, limit):
    g, root = sum_of(7)
    result = g.saturate([COMMUTE, ASSOCIATE], max_nodes=limit)
    assert result.stop_reason == "max_nodes"
    assert limit // 2 < g.num_nodes == result.num_nodes <= limit
    assert g.extract(root)[0] == 13
    assert g.saturate([COMMUTE, ASSOCIATE]).stop_reason == "saturated"
    assert (g.num_nodes, g.num_classes) == sizes_of_a_sum(7)


def test_a_graph_that_is_already_too_large_is_left_alone():
    g, _ = sum_of(7)
    result = g.saturate([COMMUTE], max_nodes=5)
    assert (result.stop_reason, result.iterations, result.num_nodes) == ("max_nodes", 0, 13)


def test_an_explosive_rule_backs_off_so_that_others_get_their_turn():
    def run(**options):
        g = EGraph()
        root = g.add("(pair (t x) " + "(s " * 12 + "z" + ")" * 13)
        rules = [
            Rule("(t ?a)", "(both (t (l ?a)) (t (r ?a)))", name="double"),
            Rule("(pair ?t (s ?n))", "(pair ?t ?n)", name="count"),
        ]
        result = g.saturate(rules, max_iterations=14, max_nodes=2000, **options)
        return result, g.extract(root)[1]

    result, term = run(match_limit=10)
    assert term == "(pair (t x) z)"
    assert list(result.bans) == ["double"]
    result, term = run(match_limit=math.inf)
    assert (result.stop_reason, result.bans) == ("max_nodes", {})
    assert "(s " in term


def test_bans_do_not_change_the_saturated_graph():
    g, _ = sum_of(6)
    result = g.saturate([COMMUTE, ASSOCIATE], match_limit=3)
    assert result.stop_reason == "saturated"
    assert set(result.bans) == {"commute", "associate"}
    assert (g.num_nodes, g.num_classes) == sizes_of_a_sum(6)


def test_matches_beyond_an_iterations_share_wait_for_the_next(schedule, monkeypatch):
    unhurried = sum_of(7)[0].saturate([COMMUTE, ASSOCIATE]).iterations
    monkeypatch.setattr(saturation, "ROWS_PER_ITERATION", 1)
    result = sum_of(7)[0].saturate([COMMUTE, ASSOCIATE])
    assert result.iterations > unhurried
    assert (result.num_nodes, result.num_classes) == sizes_of_a_sum(7)


@pytest.mark.parametrize("match_limit", [None, math.inf])
def test_a_million_million_matches_end_at_the_limit_on_nodes(match_limit):
    g = EGraph()
    many = g.add_nodes("g", g.add_nodes(range(1000)))
    g.union(many, many[0])
    g.add_node("f", *[many[0]] * 4)
    rule = Rule("(f (g ?a) (g ?b) (g ?c) (g ?d))", "(h ?a ?b ?c ?d)")
    result = g.saturate([rule], max_nodes=5000, match_limit=match_limit)
    assert result.stop_reason == "max_nodes"
    assert result.num_nodes <= 5000


def test_ids_stay_valid_across_saturations():
    g, _ = sum_of(4)
    g.saturate([COMMUTE, ASSOCIATE], max_iterations=3)
    terms = {k: g.extract(k)[1] for k in g.classes()}
    g.saturate([COMMUTE, ASSOCIATE])
    assert all(g.find(k) == g.add(term) for k, term in terms.items())


def test_a_proof_in_ring_algebra():
    rules = [
        COMMUTE,
        ASSOCIATE,
        Rule("(* ?a ?b)", "(* ?b ?a)"),
        Rule("(* ?a (+ ?b ?c))", "(+ (* ?a ?b) (* ?a ?c))"),
    ]
    g, model = EGraph(), Model()
    product = "(* (+ a b) (+ c d))"
    root, other = g.add(product), g.add("(* (+ a c) (+ b d))")
    model.add(tree(product)), model.add(tree("(* (+ a c) (+ b d))"))
    result = g.saturate(rules)
    for _ in range(result.iterations + 1):
        model.step([(tree(rule.lhs), tree(rule.rhs)) for rule in rules])
    assert (result.stop_reason, (g.num_nodes, g.num_classes)) == ("saturated", model.sizes)
    assert g.add("(+ (+ (* d b) (* a c)) (+ (* b c) (* d a)))") == root != g.find(other)
