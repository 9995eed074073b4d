import json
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


def one_class_of(count):
    g = EGraph()
    many = g.add_nodes("f", g.add_nodes(range(count)))
    g.union(many, many[0])
    return g, g.add_node("+", *[many[0]] * 3)


@pytest.mark.parametrize(("rhs", "added"), [("c", 1), ("(g ?x)", 800), ("(g ?z)", 800)])
def test_unused_variables_are_not_enumerated(rhs, added):
    g, root = one_class_of(800)
    result = g.saturate([Rule("(+ (f ?x) (f ?y) (f ?z))", rhs, name="it")], max_work=100_000)
    assert (result.stop_reason, result.matches) == ("saturated", {"it": added})
    assert len(g.classes()[root]) == 1 + added


# Its billions of matches all fail at the last step.
FRUITLESS = Rule("(+ (f ?x) (f ?y) (f (g ?z ?y)))", "(h ?x ?y ?z)")


@pytest.mark.parametrize("match_limit", [None, math.inf])
def test_work_is_bounded_where_no_match_adds_anything(match_limit):
    g, _ = one_class_of(2000)
    result = g.saturate([FRUITLESS], max_work=10**6, match_limit=match_limit)
    assert (result.stop_reason, result.work, result.matches) == ("max_work", 10**6, {})


@pytest.mark.parametrize("seconds", [0, 0.05])
def test_time_runs_out_inside_a_search(seconds):
    g, _ = one_class_of(20_000)
    result = g.saturate([FRUITLESS], seconds=seconds, max_work=math.inf, match_limit=math.inf)
    assert result.stop_reason == "seconds" and result.iterations <= 1


def test_time_that_does_not_run_out_changes_nothing():
    rules = [COMMUTE, ASSOCIATE]
    assert sum_of(7)[0].saturate(rules, seconds=1e6) == sum_of(7)[0].saturate(rules)


def test_the_limit_on_work_stops_every_schedule_at_the_same_graph(schedule, monkeypatch):
    def run():
        g, _ = sum_of(7)
        return g.saturate([COMMUTE, ASSOCIATE], max_work=200_000, match_limit=300), g.classes()

    result, classes = run()
    assert result.stop_reason == "max_work" and result.bans
    monkeypatch.undo()
    assert run() == (result, classes)


def test_rules_that_never_end_stop_by_default(data):
    listed = map(json.loads, (data / "egg" / "math-rules.jsonl").read_text().splitlines())
    g = EGraph()
    root = g.add("(+ 1 (- a (* (- 2 1) a)))")
    result = g.saturate([Rule(each["lhs"], each["rhs"]) for each in listed if not each["when"]])
    assert (result.stop_reason, result.work) == ("max_work", saturation.MAX_WORK)
    assert g.add("(+ (- a (* (- 2 1) a)) 1)") == g.find(root)


def test_a_goal_stops_at_the_first_iteration_that_meets_it():
    g = EGraph()
    goal = g.add("(f a)"), g.add("(f (g (g (g a))))")
    result = g.saturate([GROW], goal=goal)
    assert (result.stop_reason, result.iterations) == ("goal", 3)
    assert g.saturate([GROW], goal=goal).iterations == 0
    assert g.saturate([COMMUTE], goal=(goal[0], g.add("a"))).stop_reason == "saturated"


def test_random_rules_of_several_patterns_grow_the_graph_as_in_the_model():
    grew, leaves = 0, ["?x", "?x", "?y", "?z", "?v", "a"]
    for seed in range(200):
        rng, g, model = random.Random(seed), EGraph(), Model()
        operators = rng.choice([["f1", "h2"], ["h2", "k2"], ["f1", "h2", "m3"]])
        terms = [random_term(rng, 2, "abc", operators) for _ in range(6)]
        first, *rest = (random_term(rng, rng.randint(1, 2), leaves, operators) for _ in range(3))
        others = [(rng.choice([None, "?v", "?y"]), p) for p in rest[seed % 2 :] if p[0][0] != "?"]
        bound = variables(first).union(*(variables(p) | {name or "b"} for name, p in others))
        rhs = random_term(rng, 1, [*sorted(bound), "b"], operators)
        lhs = [text(first), *(f"{name} = {text(p)}" if name else text(p) for name, p in others)]
        ours, theirs = [g.add(text(t)) for t in terms], [model.add(t) for t in terms]
        start, steps = model.sizes, 0
        while steps < 3 and model.sizes[0] < 40:
            model.step([(first, rhs, *others)])
            steps += 1
        result = g.saturate([Rule(lhs, text(rhs))], steps, match_limit=math.inf)
        assert (result.num_nodes, result.num_classes) == model.sizes, seed
        assert partition(g.find, ours) == partition(model.find, theirs)
        grew += bool(others) and model.sizes != start
    assert grew > 20


@pytest.mark.parametrize("other", ["(g ?a ?b)", "(g ?b ?a)"])
def test_a_join_goes_straight_to_the_rows_that_share_a_variable(other):
    g = EGraph()
    leaves = g.add_nodes(range(5000))
    g.add_nodes("f", leaves), g.add_nodes("g", leaves, leaves[::-1])
    result = g.saturate([Rule(["(f ?a)", other], "(h ?b)", name="join")], max_work=10**6)
    assert (result.stop_reason, result.matches) == ("saturated", {"join": 5000})
    assert g.add("(f 1)") == g.add("(h 4998)")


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
