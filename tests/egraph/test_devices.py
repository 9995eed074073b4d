import json
import os
import random
import subprocess
import sys

import pytest
from devices.cuda import wiring
from egraph.model import random_term, text

import vyre as vy
from vyre.egraph import Constants, EGraph, Rule, ordering
from vyre.egraph.engine import Engine

RULES = [
    Rule("(+ ?a ?b)", "(+ ?b ?a)"),
    Rule("(+ ?a (+ ?b ?c))", "(+ (+ ?a ?b) ?c)"),
    Rule("(* ?a (+ ?b ?c))", "(+ (* ?a ?b) (* ?a ?c))"),
    Rule("(* ?a 1)", "?a"),
    Rule("(if ?c ?a ?a)", "?a"),
]


def story(iterations, max_nodes):
    """All that can be seen of a graph that meets every kernel."""
    g = EGraph()
    root = g.add("(if p (* x (+ (+ a 1) (+ b c))) (* x (+ (+ c b) (+ 1 a))))")
    deep, other = g.add("(f (f (f (f x))))"), g.add("(f (f (f (f (* y 1)))))")
    g.union(g.add("x"), g.add("y"))
    result = g.saturate(RULES, iterations, max_nodes)
    assert g.find(deep) == g.find(other)
    g.union(g.add("x"), g.add("(* x 1)"))
    assert g.extract(g.add("x")) == (1, "x")
    best = g.extract(root, {"*": 0.1, "x": 1e-3})
    return repr((result, best, g.classes(), g.choose(), g.find(root)))


def test_every_device_gives_the_same_ids_sizes_and_terms(device):
    with vy.device("cpu"):
        expected = story(4, 75)
    assert "max_nodes" in expected
    assert story(4, 75) == expected


def nonzero(b):
    return not b.is_constant or b.value != 0


def analysed_story():
    """The same for the kernels of analyses, conditions, joins and shared terms."""
    g = EGraph(analysis=Constants())
    root = g.add("(f (+ (/ x x) (/ 1 3)) (/ 0 0) (g y))")
    g.add("(known y (/ x x))")
    rules = [Rule("(/ ?b ?b)", "1", when=nonzero), Rule(["(g ?a)", "(known ?a ?b)"], "?b")]
    return g.saturate(rules), g.extract(root, dag=True), g.data(g.add("4/3")), g.classes()


def test_every_device_gives_the_same_facts_and_shared_terms(device):
    with vy.device("cpu"):
        expected = analysed_story()
    assert expected[1] == (5, "(f 4/3 (/ 0 0) 1)")
    assert analysed_story() == expected


def test_no_schedule_changes_a_result(schedule, monkeypatch):
    found = story(20, 3000), story(20, 300)
    monkeypatch.undo()
    assert found == (story(20, 3000), story(20, 300))


def test_no_schedule_changes_the_work_or_the_bans_of_random_rules(schedule, monkeypatch):
    def run(seed):
        rng, g = random.Random(seed), EGraph()
        ids = [g.add(text(random_term(rng, 4, "abc"))) for _ in range(12)]
        pairs = [(text(random_term(rng, 2, "abc")), rng.choice("abc")) for _ in range(80)]
        rules = [*(Rule(*pair) for pair in pairs if "(" in pair[0]), *RULES]
        g.add("(* (+ a (+ b (+ c d))) (+ e (+ x 1)))")
        limits = {"match_limit": rng.choice([3, 40, 999]), "max_work": rng.choice([3e4, 4e5])}
        goal = rng.choice([None, ids[:2]])
        return g.saturate(rules[rng.choice([0, -9]) :], 7, 900, goal=goal, **limits), g.classes()

    found = [run(seed) for seed in range(24)]
    monkeypatch.undo()
    assert found == [run(seed) for seed in range(24)]
    assert len({result.stop_reason for result, _ in found}) > 2


def test_rows_whose_columns_need_several_keys_get_the_same_order(monkeypatch):
    expected = story(20, 300)
    monkeypatch.setattr(Engine, "is_small", lambda *args: False)
    monkeypatch.setattr(ordering, "KEY_LIMIT", 10_000)
    assert story(20, 300) == expected


SCRIPT = """
import hashlib, json
from vyre.egraph import Constants, EGraph, Rule
g = EGraph()
root = g.add("(+ a (+ b (+ c (+ d (+ e (+ f (+ g (+ h (+ i j)))))))))")
rules = [Rule("(+ ?a ?b)", "(+ ?b ?a)"), Rule("(+ ?a (+ ?b ?c))", "(+ (+ ?a ?b) ?c)")]
result = g.saturate(rules, max_nodes=40_000)
digest = hashlib.sha256(repr(g.classes()).encode()).hexdigest()
print(json.dumps([result.stop_reason, repr(result), g.extract(root), digest]))
"""


def test_thread_counts_give_the_same_ids_sizes_and_terms():
    def run(threads):
        settings = os.environ | {"VYRE_NUM_THREADS": threads}
        return subprocess.check_output([sys.executable, "-c", SCRIPT], env=settings, timeout=120)

    alone = run("1")
    assert json.loads(alone)[0] == "max_nodes"
    assert run("4") == alone


def test_add_union_and_find_leave_the_device_alone(device):
    g = EGraph()
    first = g.add("(f x0)")
    g.rebuild()
    before = device.stats
    for k in range(1000):
        g.union(g.add(f"(f x{k})"), first)
        assert g.find(g.add(f"(f x{k})")) == first
    after = device.stats
    assert (after.launches, after.uploads) == (before.launches, before.uploads)
    assert after.downloads - before.downloads <= 3


def test_a_graph_stays_on_its_device():
    g, cpu = EGraph("reference"), vy.device("cpu")
    before = cpu.stats.launches
    assert g.extract(g.add("(f a)")) == (2, "(f a)")
    assert cpu.stats.launches == before


@pytest.mark.gpu
def test_a_gpu_agrees_with_the_cpu_on_large_graphs(cuda):
    if not wiring.real_gpu():
        pytest.skip("needs a real GPU")

    def run():
        g = EGraph()
        root = g.add("(* x (+ a (+ b (+ c (+ d (+ e (+ f (+ g (+ h 1)))))))))")
        chains = [g.add("(f " * 20_000 + leaf + ")" * 20_000) for leaf in ("y", "(* y 1)")]
        result = g.saturate(RULES, max_nodes=150_000)
        return result, g.extract(root), g.extract(chains[1]), g.classes()

    with vy.device("cpu"):
        expected = run()
    assert run() == expected
