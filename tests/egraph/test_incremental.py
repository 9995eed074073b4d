"""Rebuilds after a few changes, which work in place."""

import random

import pytest
from egraph.model import Model, least_costs, partition, random_term, text

import vyre as vy
from vyre.egraph import EGraph, Rule, columns, incremental
from vyre.egraph.engine import Engine


def test_small_steps_among_other_calls_close_as_in_the_model(schedule):
    rule = ("h2", ("?x",), ("?y",)), ("h2", ("?y",), ("?x",))
    for seed in range(3):
        rng, g, model, ours, theirs = random.Random(seed), EGraph(), Model(), [], []
        for step in range(60):
            for _ in range(1 if step else 30):
                term = random_term(rng, rng.randint(0, 2), "abcdefghij")
                ours.append(g.add(text(term))), theirs.append(model.add(term))
            if rng.random() < 0.3:
                a, b = rng.randrange(len(ours)), rng.randrange(len(ours))
                g.union([ours[a]], ours[b]), model.union(theirs[a], theirs[b])
            g.rebuild(), model.rebuild()
            if step % 25 == 24:
                g.saturate([Rule(*map(text, rule))], 1), model.step([rule])
            assert (g.num_nodes, g.num_classes) == model.sizes
            assert partition(g.find, ours) == partition(model.find, theirs)
            if step % 7 == 6:
                assert g.find(ours).tolist() == [g.find(k) for k in ours]
            if step % 20 == 19:
                nodes = model.classes().items()
                best = least_costs((k, 1, node[1:]) for k, each in nodes for node in each)
                assert [g.extract(k)[0] for k in ours] == [best[model.find(k)] for k in theirs]


def layers(count):
    g = EGraph()
    leaves = g.add_nodes(range(count))
    tops = g.add_nodes("g", g.add_nodes("f", leaves, leaves, leaves))
    g.rebuild()
    return g, leaves, tops


def test_a_few_changes_make_no_pass_over_a_large_graph(monkeypatch):
    g, leaves, tops = layers(5000)
    for name in "rebuilt", "flat":
        monkeypatch.setattr(columns, name, pytest.fail)
    for k in range(1, 800):
        g.union(leaves[k], leaves[k - 1])
        new = g.add_node("h", tops[k], g.add(f"x{k}"))
        assert (g.num_nodes, g.num_classes) == (15_000, 15_000 - k)
        assert g.find([tops[k], new]).tolist() == [tops[0], new]


def test_a_small_rebuild_makes_no_pass_on_every_device(device, monkeypatch):
    plan = Engine(device).plan._replace(lanes=64, narrow=0, launch=256)
    monkeypatch.setattr(Engine, "schedule", lambda *args: plan)
    g, leaves, tops = layers(12)
    monkeypatch.setattr(columns, "rebuilt", pytest.fail)
    for k in 1, 2:
        g.union(leaves[k], leaves[0])
        new = g.add_node("g", tops[k])
        assert (g.num_nodes, g.num_classes) == ((35, 34), (33, 31))[k - 1]
    assert g.find(new) == g.add("(g (g (f 0 1 2)))")
    assert g.find(tops).tolist() == [tops[0]] * 3 + tops[3:].tolist()


class Cut:
    """Stands for `repair_all`. It lets the kernel take some steps, and then is interrupted."""

    def __init__(self, steps):
        self.kernel, self.steps = incremental.repair_all, steps

    def __getitem__(self, grid):
        def launch(*args):
            if self.steps:
                work = args[-2]._replace(gone=vy.toolkit.queue(self.steps))
                self.kernel[grid](*args[:-2], work, args[-1])
            raise KeyboardInterrupt

        return launch


@pytest.mark.parametrize("steps", [0, 2, 4, 6, 100])
@pytest.mark.parametrize("ask", [EGraph.find, lambda g, k: g.add(g.extract(k)[1])])
def test_an_interrupted_rebuild_loses_nothing(monkeypatch, steps, ask):
    monkeypatch.setattr(Engine, "is_small", lambda *args: False)
    g, leaves, tops = layers(50)
    new = g.add_node("h", tops[1])
    g.union(leaves[0], leaves[1])
    monkeypatch.setattr(incremental, "repair_all", Cut(steps))
    with pytest.raises(KeyboardInterrupt):
        g.rebuild()
    monkeypatch.undo()
    assert ask(g, tops[1]) == tops[0]
    assert g.add("(h (g (f 0 1 0)))") == new
    assert (g.num_nodes, g.num_classes) == (149, 148)


def test_an_endless_run_of_small_rebuilds_stays_small(schedule):
    g = EGraph()
    a = g.add("(f a)")
    for _ in range(300):
        g.union([a], [a])
        g.rebuild()
    assert g.nbytes < 2000
