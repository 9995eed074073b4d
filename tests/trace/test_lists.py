"""A list that a loop of the program changes."""

import numpy as np
import pytest
from numpy_programs.compare import check
from numpy_programs.staged import trace

import vyre as vy

CALLS = [(np.sin(np.arange(n) * 2.0), n) for n in (5, 40)]


def losses(x, n):
    history, t, times = {"loss": []}, 0, [0.0]
    for _ in range(n):
        x = x * 0.9
        t += 0.5
        history["loss"].append((x * x).mean())
        times.append(t)
    return history, times, np.array(times) * x[0], history["loss"][-1], times[::-2], len(times)


def converges(x, n):
    errors = [np.float64(1)]
    while errors[-1] * n > 0.1 and len(errors) < 99:
        errors.append(errors[-1] * abs(x[1]) / 2)
    return errors, min(errors), sum(errors), np.mean(errors[-3:]), bool(errors), type(errors)


def peaks(x, n):
    found = []
    for i in range(1, n - 1):
        if x[i - 1] < x[i] > x[i + 1]:
            found.append((i, x[i]))
    return found, np.array(found), sum(v * i for i, v in found)


def trajectory(x, n):
    states = [x]
    for _ in range(n):
        x = np.roll(x, 1) * 0.5
        states.append(x)
    return states, np.stack(states, 1), np.concatenate(states), np.vstack(states)


def groups(x, n):
    keys = (x * 2).astype(int)
    kept = [i for i in range(n) if x[i] > 0]
    return np.array([x[keys == k].mean() for k in np.unique(keys)]), x[kept], 1 in kept


def converted(x, n):
    return np.flatnonzero(x > 0).tolist(), sorted(x, reverse=True)[n // 2], list(x)[-1]


def counts(x, n):
    table = [0] * 5
    for v in x:
        table[int(v * 2)] += n
    return table


def descends(x, n):
    stack, total = [0], 0.0
    while stack:
        total += x[k := stack.pop()]
        if x[k] > -0.9 and 2 * k + 2 < n:
            stack.append(2 * k + 1)
            stack.append(2 * k + 2)
    return total, stack


def chooses(x, n):
    bodies = [{"mass": 1.0, "place": x}, {"mass": 2.0, "place": -x}, {"mass": 4.0, "place": x * x}]
    body = bodies[x.argmax() % 3 - 1]
    return body["mass"] * body["place"]


@pytest.mark.parametrize(
    "function", [losses, converges, peaks, trajectory, groups, converted, counts, descends, chooses]
)
def test_a_list_that_grows_is_traced_once_for_any_length(function):
    check(function, *CALLS)


def test_a_loop_that_does_not_run_leaves_an_empty_list():
    def rows(x, n):
        found = []
        for i in range(n):
            found.append(x * i)
        return np.array(found)

    check(rows, *((np.ones(2), n) for n in (0, 5, -1, 6)), traces=2)


def test_it_is_compiled_too():
    check(peaks, *CALLS, run=None)


def ragged(x, n):
    parts = []
    for i in range(n):
        parts.append(x[:i])
    return np.concatenate(parts)


def aliased(x, n):
    states = []
    for _ in range(n):
        states.append(y := x * 2)
        x = y
        x += 1
    return states


def changed_later(x, n):
    y, states = x.copy(), []
    for _ in range(n):
        states.append(y)
    states[0][0] = 7
    return states[-1], y


def views(x, n):
    rows = []
    for _ in range(n):
        rows.append(x[::2])
    x[0] = 9
    return rows


def nested(x, n):
    held = {"a": [], "b": []}
    for i in range(n):
        held["a"].append(x[i])
        held["b"].append(i)
    held["b"].reverse()
    return np.array(list(held.values())), held["a"] == [], held["b"] + [1]


def feeds_itself(x, n):
    queue = []
    for i in range(n):
        queue.append(i)
    for item in queue:
        if len(queue) < n + 2:
            queue.append(item)
    return queue


@pytest.mark.parametrize("function", [ragged, aliased, changed_later, views, nested, feeds_itself])
def test_a_list_that_cannot_be_an_array_stays_pythons(function):
    check(function, *((np.arange(n, dtype=float), n) for n in (5, 6)), traces=None)


def test_an_argument_gets_what_is_appended_to_it():
    def log(n, entries):
        for i in range(n):
            entries.append(i)

    check(log, (5, [7]), (6, [7]), traces=2)


def test_other_uses_of_a_list_of_unknown_length_are_refused():
    def popped(x):
        found = [v for v in x if v > 0]
        return found.pop(0)

    with pytest.raises(vy.CompileError, match="list whose length depends on data") as caught:
        trace(popped, CALLS[0][0])
    assert "found.pop(0)" in caught.value.location.text


def test_a_missing_function_after_a_long_loop_is_named_without_unrolling_it():
    def roots(x):
        history = []
        for _ in range(15_000):
            history.append((x := np.sin(x) * 2).sum())
        return np.roots(history)

    with pytest.raises(vy.CompileError, match=r"numpy\.roots"):
        trace(roots, CALLS[0][0])
