import random

import numpy as np
import pytest
from program_samples import smooth, through
from vyre.planner import ordering

import vyre as vy
from vyre.conform.programs import compare, generator
from vyre.selfhost import entry, reachability

X = np.linspace(0, 1, 16, dtype=np.float32)


def adjoint(count):
    """A backward sweep reads each state of a forward one, across all the steps between them."""

    @vy.program
    def there_and_back(x):
        states = [x := through(smooth, x) for _ in range(count // 3)]
        for state in reversed(states):
            x = through(smooth, x + state)
        return x

    return there_and_back


def test_detours_are_paths_of_two_or_more_edges(monkeypatch):
    rng, numbers = random.Random(0), range(0, 300, 3)
    after = {a: {b for b in numbers if a < b and rng.random() < 0.04} for a in numbers}
    reached = {}
    for a in reversed(numbers):
        reached[a] = after[a].union(*(reached[b] for b in after[a]))
    pairs = [(a, b) for a in numbers for b in numbers if a < b]
    expected = [any(b in reached[next] for next in after[a]) for a, b in pairs]
    assert len(set(expected)) == 2
    assert reachability.find_detours(after, pairs) == expected
    monkeypatch.setattr(reachability, "_WORDS", 2)
    assert reachability.find_detours(after, pairs) == expected


def test_random_programs_get_the_same_plans_either_way(monkeypatch):
    monkeypatch.setattr(ordering, "BATCH_VISITS", 0)
    monkeypatch.setattr("vyre.api.targets.precompile", lambda *args: {})
    reasons = []
    for case in map(generator.generate, range(15)):
        program, (args, _) = compare.define(case.source), case.calls[0].allocate()
        plain, plan = (vy.compile(program, *args, optimise=on).plan for on in (False, True))
        assert plan == plain and plain.checks_on_graph == 0
        reasons += [each.reason for each in plan.rejected] if plan.checks_on_graph else []
    assert "would form a cycle" in reasons


def test_a_long_program_has_its_cycle_checks_run_on_the_graph(tmp_path, monkeypatch):
    # The visits are quadratic, so this stands for a program five times as long.
    monkeypatch.setattr(ordering, "BATCH_VISITS", ordering.BATCH_VISITS // 25)
    program, budget = adjoint(540), vy.Budget(candidates=1)
    artifact = vy.compile(program, X, budget=budget)
    assert artifact.plan == vy.compile(program, X, budget=budget, optimise=False).plan
    assert artifact.plan.checks_on_graph >= 180
    artifact.save(tmp_path / "a.vyre")
    line = f"On vy.graph: {artifact.plan.checks_on_graph:,} cycle checks"
    assert line in vy.load(tmp_path / "a.vyre").explain()


def test_a_short_program_is_planned_without_it(monkeypatch):
    unwanted = entry.HELPERS._replace(find_detours=lambda *args: pytest.fail("it ran"))
    monkeypatch.setattr(entry, "HELPERS", unwanted)
    assert "On vy.graph: 0 cycle checks" in vy.compile(adjoint(150), X).explain()
