"""Analyses, constant folding and the conditions of rules."""

import copy
import operator
import pickle
import random
import re
import sys
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import pytest
from egraph.model import Model, least_costs, random_term, text

import vyre as vy
from benchmarks.egraph import calculus
from vyre.egraph import Analysis, Constants, EGraph, Rule


class Size(NamedTuple):
    """Of a class's smallest term. An `h2` counts twice."""

    nodes: int
    letters: vy.u8  # A bit for each of a to h that any of its terms has.

    @property
    def is_small(self):
        return self.nodes < 3


def leaf(name):
    return Size(1, 1 << ord(name[0]) % 8)


@vy.func
def make(node):
    nodes, letters = 1 + (node.op == 0), vy.u8(0)
    for k in range(node.arity):
        nodes, letters = nodes + node.child(k).nodes, letters | node.child(k).letters
    return Size(nodes, letters)


@vy.func
def merge(a, b):
    return Size(min(a.nodes, b.nodes), a.letters | b.letters)


SIZES = Analysis(Size, leaf, make, merge, ["h2"])


def expected_sizes(model):
    nodes = [(k, node) for k, each in model.classes().items() for node in each]
    least = least_costs((k, 1 + (node[0] == "h2"), node[1:]) for k, node in nodes)
    letters = dict.fromkeys(least, 0)
    for _ in least:
        for k, (op, *children) in nodes:
            for child in children:
                letters[k] |= letters[child]
            letters[k] |= 0 if children else leaf(op).letters
    return {k: Size(least[k], letters[k]) for k in least}


def test_facts_stay_right_through_unions_and_rules(schedule):
    rule = ("f1", ("g1", ("?x",))), ("?x",)
    for seed in range(8):
        rng, g, model, ours, theirs = random.Random(seed), EGraph(analysis=SIZES), Model(), [], []
        for step in range(6):
            for term in (random_term(rng, 3, "abcdefg") for _ in range(3)):
                for part in term, *term[1:]:
                    ours.append(g.add(text(part))), theirs.append(model.add(part))
            a, b = rng.randrange(len(ours)), rng.randrange(len(ours))
            g.union(ours[a], ours[b]), model.union(theirs[a], theirs[b])
            model.rebuild()
            if step % 2:
                g.saturate([Rule(*map(text, rule))], 1), model.step([rule])
            expected = expected_sizes(model)
            assert [g.data(k) for k in ours] == [expected[model.find(k)] for k in theirs]


def test_a_term_100_000_deep_takes_a_few_launches():
    g = EGraph(analysis=SIZES)
    root, before = g.add("(f " * 100_000 + "a" + ")" * 100_000), vy.device("cpu").stats.launches
    assert g.data(root) == Size(100_001, 2)
    assert vy.device("cpu").stats.launches - before < 100


def is_small(x):
    return x.is_small


def test_an_old_match_is_tried_again_when_only_a_fact_has_changed():
    g = EGraph(analysis=SIZES)
    root = g.add("(top (f (g (g (g (g a))))))")
    rules = [Rule("(top ?x)", "done", when=is_small), Rule("(g (g ?x))", "?x")]
    assert g.saturate(rules[:1]).matches == {}
    g.saturate(rules)
    assert g.extract(root) == (1, "done")


def differ(a, b):
    return a.id != b.id


def test_a_graph_with_no_analysis_gives_conditions_its_ids():
    g = EGraph()
    same, other = g.add("(f x x)"), g.add("(f x y)")
    g.saturate([Rule("(f ?a ?b)", "hit", when=differ)])
    assert g.find(other) == g.add("hit") != g.find(same)


def is_between(e, low, high):
    return low <= e.nodes <= high


def test_a_partial_gives_a_condition_other_variables_and_numbers():
    g = EGraph(analysis=SIZES)
    roots = [g.add(f"(top {term})") for term in ("a", "(f a)", "(f (f a))")]
    g.saturate([Rule("(top ?x)", f"n{k}", when=partial(is_between, "?x", k, k)) for k in (1, 3)])
    assert [g.extract(root)[1] for root in roots] == ["n1", "(top (f a))", "n3"]


ARITHMETIC = {"+2": operator.add, "-2": operator.sub, "*2": operator.mul, "/2": operator.truediv}


def value_of(term):
    return ARITHMETIC[term[0]](*map(value_of, term[1:])) if term[1:] else Fraction(term[0])


def test_random_arithmetic_folds_as_in_fractions():
    rng, g = random.Random(0), EGraph(analysis=Constants())
    leaves = ["0", "1", "-3", "7", "0.1", "2.50", "1e1", "-2/3"]
    terms = [random_term(rng, 3, leaves, list(ARITHMETIC)) for _ in range(300)]
    ids = [g.add(re.sub(r"(\(.)2", r"\1", text(term))) for term in terms]
    for term, k in zip(terms, ids, strict=True):
        try:
            expected = value_of(term)
        except ZeroDivisionError:
            assert not g.data(k).is_constant
            continue
        assert g.data(k)[:3] == (True, float(expected), False)
        assert Fraction(g.extract(k)[1]) == expected


@pytest.mark.parametrize(
    ("term", "folded"),
    [
        ("(+ 0.1 0.2)", "0.3"),
        ("(/ 2 6)", "1/3"),
        ("(* 1.5 2)", "3"),
        ("(- 5)", "-5"),
        ("(+ 9007199254740992 1)", "9007199254740993"),
        ("(f (+ 1 1) x)", "(f 2 x)"),
        ("(- 1e-10 0.0000000001)", "0"),
        ("(+ 3.14159265358979 2.71828182845905)", "5.85987448204884"),
        ("(* 3e-17 7e17)", "21"),
        *((each, each) for each in ["(/ 1 0)", "(+ 1 2 3)", "(* 4294967296 4294967296)"]),
        *((each, each) for each in ["(+ 1e300 1)", "(+ 1e999999999 1)", "(+ nan 1)"]),
    ],
)
def test_what_folds(term, folded):
    g = EGraph(analysis=Constants())
    assert g.extract(g.add(term))[1] == folded


@pytest.mark.parametrize(
    ("one", "same", "other"),
    [
        (str(10**30), "1e30", str(10**30 + 1)),
        ("1e400", "10e399", "2e400"),
        ("1e-400", f"1/{10**400}", "0"),
        ("0e100", "0", "-1e-400"),
        ("1", "1." + "0" * 300, "1." + "0" * 300 + "1"),
    ],
    ids=lambda name: name[:8],
)
def test_long_numbers_conflict_exactly_when_they_differ(one, same, other):
    g = EGraph(analysis=Constants())
    root = g.union(g.add(one), g.add(same))
    assert g.data(root).is_constant and (g.data(root).value == 0) == (Fraction(one) == 0)
    g.union(root, g.add(other))
    with pytest.raises(vy.InputError, match="a class is both"):
        g.rebuild()


def test_a_script_can_pickle_a_graph_with_its_own_analysis(monkeypatch):
    @vy.func
    def first_child(node):
        return node.child(0)

    first_child.__module__ = "__main__"
    monkeypatch.setattr(sys.modules["__main__"], "first_child", first_child, raising=False)
    g = EGraph(analysis=Analysis(Size, leaf, first_child, merge))
    root = g.add("(f a b)")
    for other in pickle.loads(pickle.dumps(g)), copy.deepcopy(g):
        assert other.data(root) == leaf("a")


def test_a_union_folds_what_is_above_it():
    g = EGraph(analysis=Constants())
    root, other = g.add("(f (* (+ x 1) 2))"), g.add("(f 8.0)")
    assert g.data(g.add("x"))[:3] == (False, 0, True) and not g.data(root).is_symbol
    g.union(g.add("x"), g.add("3"))
    g.rebuild()
    assert g.find(root) == g.find(other)
    assert g.data(g.add("x"))[:3] == (True, 3, True)


def test_the_goals_of_egg_are_proved_and_the_false_one_is_not(data):
    rules, goals = calculus.read(data / "egg")
    assert [calculus.proves(rules, goal) for goal in goals] == [False] + [True] * 18


def test_a_rule_that_equates_two_numbers_is_named_and_not_applied():
    g = EGraph(analysis=Constants())
    root = g.add("(+ (/ 0 0) 1)")
    g.union(root, g.add("1"))
    with pytest.raises(vy.InputError, match="after rule 'cancel', a class is both '1' and '2'"):
        g.saturate([Rule("(/ ?a ?b)", "(div ?a ?b)"), Rule("(/ ?b ?b)", "1", name="cancel")])
    assert g.extract(root)[1] == "1"
    g.union(root, g.add("2.5"))
    with pytest.raises(vy.InputError, match=r"both '1' and '2\.5'"):
        g.rebuild()


def test_facts_that_never_settle():
    def larger(a, b):
        return Size(max(a.nodes, b.nodes), a.letters)

    g = EGraph(analysis=Analysis(Size, leaf, make, larger))
    root = g.union(g.add("(f a)"), g.add("a"))
    with pytest.raises(vy.InputError, match=r"changed 10,000 times, to Size\(nodes=10001"):
        g.data(root)


class Named(NamedTuple):
    name: str


def arity_of(node):
    return node.arity


def data_of_a_leaf(*parts):
    g = EGraph(analysis=Analysis(*parts) if parts else None)
    return g.data(g.add("(f a)"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Analysis(int, leaf, make, merge), "data cannot be <class 'int'>"),
        (lambda: Analysis(Named, leaf, make, merge), "the field name of Named"),
        (lambda: Analysis(Size, leaf, lambda node: 0, merge), "make is .* cannot call"),
        (lambda: Analysis(Size, leaf, make, make), r"merge is make\(node\)"),
        (lambda: Analysis(Size, leaf, make, merge, "+*"), "operators is '"),
        (lambda: Analysis(Size, leaf, make, merge, literal=str), "folds is None"),
        (lambda: data_of_a_leaf(Size, len, make, merge), r"leaf\('a'\) gave 1"),
        (lambda: data_of_a_leaf(Size, lambda _: Size(1, 256), make, merge), "256 for letters"),
        (lambda: data_of_a_leaf(Size, leaf, make, merge, str), r"operators\('f'\) gave 'f'"),
        (lambda: data_of_a_leaf(Size, leaf, arity_of, merge), r"must return Size\(\.\.\.\)"),
        (data_of_a_leaf, "has no analysis"),
        (lambda: Rule("(f ?y)", "?y", "r", is_small), r"is_small of rule 'r' .* \?x is not on"),
        (lambda: Rule("(f ?y)", "?y", "r", lambda y: True), "rule 'r' is .* cannot call"),
        (lambda: Rule("(f ?y)", "?y", when="y"), r"rule '\(f \?y\) => \?y' is 'y'"),
        (lambda: Rule("(f ?e)", "a", "r", partial(is_between, low=0, high=0.5)), "0.5 for high"),
        (lambda: Rule("(f ?x)", "a", "r", partial(is_small, y="?x")), "rule 'r': .* 'y'"),
        (lambda: Rule(["(f ?y)", "?z"], "?y", "r"), "pattern 2 of rule 'r'.* only a variable"),
        (lambda: Rule(["(f ?y)", "?v = (g"], "?y"), "never closed, at column 6"),
        (
            lambda: EGraph().saturate([Rule("(f ?x)", "?x", "r", is_small)]),
            "test_analyses.py:.* condition of rule 'r': .*is_small(?s:.*)no analysis",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(vy.InputError, match=message):
        call()


def test_constants_have_at_most_600_characters_and_4_digits_of_exponent():
    g = EGraph(analysis=Constants())
    numbers = "9" * 600, "9" * 601, "1e9999", "1e10000"
    assert [g.data(g.add(number)).is_constant for number in numbers] == [True, False, True, False]
