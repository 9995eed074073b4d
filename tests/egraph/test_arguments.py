import math

import numpy as np
import pytest

import vyre as vy
from vyre.egraph import EGraph, Rule, matching, staging


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("", "a term is missing"),
        ("(+ a (* b 2)", "never closed, at column 1"),
        ("(+ a b))", "closes nothing, at column 8"),
        ("(+ a b) c", "more after the term's end, at column 9"),
        ("a + b", "more after the term's end, at column 3"),
        ("f(a)", "more after the term's end, at column 2"),
        ("(f ())", "not followed by an operator, at column 4"),
        ("((f a) b)", "not followed by an operator"),
        ("(", "not followed by an operator"),
        ("(f ?x)", "'.x' is a variable, at column 4"),
        ('(f "a)', "not closed"),
        (r'"\q"', "bad escape"),
        ('("f a)', "not closed, or has a bad escape, at column 2"),
        pytest.param('"' + '\\"' * 100_000, "not closed", id="quadratic if each quote is tried"),
        ("(f #1=a #1=b)", "is there twice, at column 9"),
        ("#1=(f #1=a)", "is there twice"),
        ("(f #1#)", "names no subterm"),
        ("#1=(f #1#)", "names no subterm"),
        ("(f #1=)", "closes nothing"),
        ("#1=", "a term is missing"),
    ],
)
def test_a_malformed_term_says_where_and_adds_nothing(term, message):
    g = EGraph()
    with pytest.raises(vy.InputError, match=message):
        g.add(term)
    assert g.num_nodes == 0


def test_a_mistake_has_its_line_and_a_caret():
    with pytest.raises(vy.InputError) as caught:
        Rule("(+ ?left ?right)", "(+ ?right\n   ?lfet)", name="swap")
    assert str(caught.value) == (
        "<right side of rule 'swap'>:2: '?lfet' is not on the left side, at column 4 [VY1102]\n"
        "    ?lfet)\n"
        "    ^^^^^\n"
        "Fix: did you mean ?left?"
    )


def test_a_mistake_in_a_long_term_shows_only_its_surroundings():
    with pytest.raises(vy.InputError, match="column 200004") as caught:
        EGraph().add("(f " + "a " * 100_000 + "?x\x1b[2J" + " b" * 100_000 + ")")
    assert len(str(caught.value)) < 400
    assert "\x1b" not in str(caught.value)


@pytest.mark.parametrize(
    "name", ["", " ", "a b", "(", "?x", '"', "\\", "#1=", "#1#", "#1=a", "#", "\n", "\x1b", "é\xa0"]
)
def test_any_name_comes_back_as_text_that_means_it(name):
    g = EGraph()
    root = g.add_node(name, g.add_node(name))
    term = g.extract(root)[1]
    assert term.isprintable()
    assert g.add(term) == root
    assert g.classes()[root][0].op == name


def test_spacing_and_spelling_do_not_matter():
    g = EGraph()
    root = g.add_node("+", g.add_node(np.int8(-2)), g.add_node("x"))
    assert g.add("(+ -2 x)") == g.add('\r\n( "+"\t(-2)\xa0x )\n') == root


@pytest.mark.parametrize("bad", [0, -1, 99, 2**70])
def test_an_id_that_the_graph_never_gave(bad):
    g = EGraph()
    a = g.add("a")
    for call in (
        lambda: g.find(bad),
        lambda: g.union(a, bad),
        lambda: g.union([a, a], np.array([a, bad])),
        lambda: g.add_node("f", bad),
        lambda: g.add_nodes("f", [a, bad]),
        lambda: g.extract(bad),
        lambda: g.data(bad),
        lambda: g.saturate([], goal=(a, bad)),
    ):
        with pytest.raises(vy.InputError, match=f"no class {bad}"):
            call()
    assert g.num_nodes == 1


def test_ids_may_come_in_a_resident_array():
    g = EGraph()
    ids = vy.device("cpu").array(g.add_nodes(["a", "b", "a"]))
    assert g.find(ids).tolist() == [1, 2, 1]
    assert list(g.choose(ids)) == [1, 2]


def test_the_hidden_parts_of_wide_nodes_have_no_ids():
    g = EGraph()
    g.add("(f a b c)")
    g.saturate([Rule("(f ?a ?b ?c)", "(g ?c ?b ?a ?c)")])
    g.add("z")
    classes = g.classes()
    hidden = set(range(1, max(classes))) - set(classes)
    assert len(hidden) == 3
    for k in hidden:
        for given in k, np.array([1, k, max(classes)]):
            with pytest.raises(vy.InputError, match="no class"):
                g.union(given, 1)


@pytest.mark.parametrize(
    "call",
    [
        lambda g: g.add(("+", "a", "b")),
        lambda g: g.add_node(1.5),
        lambda g: g.add_node(True),
        lambda g: g.add_node("f", "a"),
        lambda g: g.add_nodes("f", np.array([1.0])),
        lambda g: g.add_nodes(["f", "g"], [1, 1, 1]),
        lambda g: g.union(np.ones((2, 2), int), 1),
        lambda g: g.find(True),
        lambda g: g.find(np.ma.array([1, 1], mask=[0, 1])),
        lambda g: g.extract([1]),
        lambda g: g.choose(np.array(1)),
        lambda g: g.extract(1, costs=3),
        lambda g: g.saturate([("(f ?a)", "?a")]),
        lambda g: g.saturate("(f ?a)"),
        lambda g: g.saturate([], max_nodes=-1),
        lambda g: g.saturate([], max_nodes=math.nan),
        lambda g: g.saturate([], max_iterations=2.5),
        lambda g: g.saturate([], match_limit=0),
        lambda g: g.saturate([], max_work=-1),
        lambda g: g.saturate([], seconds=math.nan),
        lambda g: g.saturate([], seconds="5"),
        lambda g: g.saturate([], goal=1),
        lambda g: g.saturate([], goal=("a", "a")),
        lambda g: g.extract(1, dag="yes"),
        lambda g: g.choose(dag=True),
        lambda g: EGraph(analysis=vy.egraph.Constants),
        lambda g: Rule([], "a"),
        lambda g: g.to_json(3),
        lambda g: Rule("?a", None),
    ],
)
def test_arguments_of_the_wrong_kind(call):
    g = EGraph()
    g.add("a")
    with pytest.raises(vy.ArgumentError):
        call(g)
    assert g.num_nodes == 1


@pytest.mark.parametrize("cost", [-1, -0.5, math.nan, -math.inf, "1", None, True])
def test_a_bad_cost_names_its_operator(cost):
    g = EGraph()
    with pytest.raises(vy.InputError, match="the cost of 'a' is"):
        g.extract(g.add("a"), {"a": cost})


def test_limits_on_rules_and_ids(monkeypatch):
    with pytest.raises(vy.LimitError, match="limit is 500"):
        Rule("(f " + "?a " * 500 + ")", "?a")
    monkeypatch.setattr(staging, "MAX_ROWS", 10)
    with pytest.raises(vy.LimitError, match="at most 10 ids"):
        EGraph().add_nodes(range(10))


def test_an_interrupted_saturation_keeps_its_last_iteration(monkeypatch):
    g, grown, calls = EGraph(), matching.absorbed, []

    def interrupted(*args):
        calls.append(grown(*args))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return calls[-1]

    root = g.add("(f a)")
    monkeypatch.setattr(matching, "absorbed", interrupted)
    with pytest.raises(KeyboardInterrupt):
        g.saturate([Rule("(f ?x)", "(f (g ?x))")], seconds=1e6)
    assert g.add("(f (g (g a)))") == root
    assert g.num_nodes == 6


def test_a_name_with_both_halves_of_a_surrogate_pair_is_read_back_as_itself():
    graph = EGraph()
    leaf = graph.add_node("\ud800" + "\udc80")
    assert graph.add(graph.extract(leaf)[1]) == leaf == graph.add("\U00010080")
