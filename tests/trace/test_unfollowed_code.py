"""Generators, functions without source, and functions with a cache: NumPy runs none of them."""

import contextlib
import dataclasses
import functools
import itertools

import numpy as np
import pytest
from numpy_programs.compare import check, run_both
from numpy_programs.staged import Staged, trace

import vyre as vy
from vyre.array import interpret

CALLS = [(np.sin(np.arange(n) * 2.0), n) for n in (7, 12)]


def batches(x, size):
    for start in range(0, len(x), size):
        if x[start] > -0.9:
            yield x[start : start + size] + np.ones(1)


def halves(x):
    while True:
        yield x
        x = x / 2


def both(x):
    yield from batches(x, 2)
    yield from batches(x, 3)


def trains(x, n):
    total = 0.0
    for _ in range(n):
        for k, batch in enumerate(both(x), 1):
            if batch[0] > 1.9:
                continue
            total += batch.sum() / k
            if total > 3 * n:
                break
        else:
            total -= 1
    return total


def searches(x, n):
    for y in halves(x):
        for z in halves(y):
            if z.max() < 0.5:
                break
        if y.max() * n < 1:
            return y, z


def collects(x, n):
    def positive():
        for v in x:
            if v > 0:
                yield v * n

    return np.fromiter(positive(), "f4"), sum(positive()), max(b.sum() for b in batches(x, 2))


@pytest.mark.parametrize("function", [trains, searches, collects])
def test_the_loops_and_branches_of_a_generator_are_the_programs(function):
    check(function, *CALLS)


def refilled():
    buffer = np.zeros(1)
    for k in itertools.count():
        buffer[:] = k
        yield buffer


@contextlib.contextmanager
def scaled(x):
    x *= np.full(1, 2.0)
    yield
    x /= 2


def steps(x, n):
    with scaled(x):
        return [x + b for _, b in zip(range(3), refilled(), strict=False)], next(halves(x)) * n


def test_a_generator_gives_its_items_one_by_one_too():
    check(steps, *CALLS)
    with pytest.raises(vy.CompileError, match="taken one by one"):
        trace(lambda x: next(batches(x, 2)), CALLS[0][0])


TEXT = """
import numpy as np
import vyre as vy

SETTINGS = {"scale": 2.0, "tables": [np.arange(3.0)]}
SHAPE, total = [-1, 1], 0

class Model:
    def __init__(self):
        self.bias = np.ones(1) * SETTINGS["scale"]

    def __call__(self, x):
        return x + self.bias

def helper(x, flag=True):
    import math
    return np.add.reduce(x.reshape(SHAPE)) * math.pi * (flag is True) * isinstance(x, np.ndarray)

def straight(x, n):
    ramp = np.arange(len(x), dtype=np.float32) + np.zeros(n) + (SETTINGS["tables"][0] * 2).sum()
    return {"a": [Model()(v) for v in (x, ramp)], "b": helper(x, n > 0), "c": float}

def converts(x, n):
    return x.astype(np.float32) * np.float32(n) * float(n), f"{n}", not np.zeros_like(x, int)[0] % 2

def accumulates(x):
    global total
    total = total + x.sum()

def branches(x):
    y = x + 1
    return x if y[0] > 0 else y

def record(log, x):
    log.append(x.sum())

def doubles(x, n):
    y, flag, steps = x.copy(), np.ones(1), 0

    def count():
        nonlocal steps
        steps += 1

    def body():
        nonlocal y
        y = y * 2
        count()
        flag[0] = steps < n

    vy.while_loop(flag, body, max_steps=99)
    return y, steps

def draws(x):
    return x + np.random.rand()
"""


@pytest.fixture
def typed():
    exec(TEXT, scope := {"__name__": "typed"})
    return scope


def test_a_function_without_source_is_traced_once_and_guarded(typed):
    staged = check(typed["straight"], *CALLS)
    typed["SETTINGS"]["tables"][0] += 1
    run_both(staged, *CALLS[0])
    assert len(staged.traces) == 1
    typed["SETTINGS"]["scale"] = 3.0
    run_both(staged, *CALLS[0])
    check(typed["converts"], *CALLS, traces=2)


def test_a_function_without_source_assigns_its_globals_in_each_call(typed):
    program = vy.program(typed["accumulates"])
    program(np.ones(3)), program(np.ones(4))
    assert typed["total"] == 7


def test_what_it_changes_in_a_loop_of_the_program_changes_at_each_step(typed):
    def logs(x, n):
        log = []
        for i in range(n):
            typed["record"](log, x * i)
        return log

    check(logs, *CALLS, traces=2)
    y, steps = Staged(typed["doubles"], interpret)(np.ones(2), 5)
    assert (y.tolist(), steps) == ([32, 32], 5)


@pytest.mark.parametrize(
    ("name", "words", "line"),
    [("branches", "has no source", "return x if"), ("draws", "rand", "rand")],
)
def test_what_such_a_function_cannot_do_is_an_error_at_its_line(typed, name, words, line):
    with pytest.raises(vy.CompileError, match=words) as caught:
        trace(typed[name], np.ones(3))
    assert line in TEXT.splitlines()[caught.value.line - 1]


@functools.cache
def table(n):
    return np.linspace(0, 1, n)


@functools.cache
def square(v):
    return v * v


def test_a_cache_gets_no_stand_in():
    def look_up(x, n):
        return x * table(n) * square(n) * square(x[0])

    staged = check(look_up, *CALLS, *CALLS, traces=2)
    table(7)[:] = 5
    run_both(staged, *CALLS[0])
    table.cache_clear()
    run_both(staged, *CALLS[0])


def test_a_cache_of_the_functions_own_may_hold_results():
    def paths(x, n):
        @functools.cache
        def best(k):
            return x[k] if k < 2 else x[k] + np.maximum(best(k - 1), best(k - 2))

        return best(n - 1)

    check(paths, *CALLS, traces=2)


@dataclasses.dataclass
class Grid:
    size: int
    marks: list = dataclasses.field(default_factory=list)

    @functools.cached_property
    def weights(self):
        return np.ones(self.size) * 2

    def __post_init__(self):
        self.places = np.arange(self.size) if self.size > 8 else np.zeros(self.size, int)


def test_the_hook_of_a_dataclass_is_followed():
    staged = Staged(lambda x, n: x * Grid(n).places * Grid(n).weights, interpret)
    for call in CALLS:
        run_both(staged, *call)
    assert len(staged.traces) == 1


def test_a_cached_property_is_computed_once():
    grid = Grid(3)
    program = Staged(lambda x: x * grid.weights, interpret)
    program(np.ones(3))
    grid.weights[0] = 7
    assert program(np.ones(3)).tolist() == [7, 2, 2]
    del grid.weights
    assert program(np.ones(3)).tolist() == [2, 2, 2]


def test_draws_from_a_seed_of_the_functions_own_are_constants():
    def jitter(x, n):
        rng = np.random.default_rng(seed=n)
        for _ in range(6):
            x = x + rng.normal(size=x.shape) * rng.integers(1, 5)
        return x

    check(jitter, *CALLS, *CALLS, traces=2)
    rng = np.random.default_rng(0)
    for function in (lambda: np.random.default_rng().random(), lambda: rng.random()):
        with pytest.raises(vy.CompileError, match="draw the numbers outside"):
            trace(function)
