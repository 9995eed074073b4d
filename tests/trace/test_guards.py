"""A trace is used again only while all that it read is unchanged."""

import configparser
import enum
import itertools
import types
from collections import UserDict
from operator import attrgetter

import numpy as np
import pandas
import pyarrow
import pytest
from numpy_programs.compare import check, run_both
from numpy_programs.staged import Staged

import vyre as vy
from vyre.array import interpret

X = np.arange(3.0)
SCALE = 2.0


class Mode(enum.IntEnum):
    A = 1
    B = 2


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (lambda x, n: x * {1: 10.0, 2: 20.0}.get(n, 1.0), (2, 1, 3, 2.0)),
        (lambda x, n: x * (n in {1, 2}), (2, 3)),
        (lambda x, n: x * n * (np.nan in {np.nan}), (1,)),
        (lambda x, n: x * (n in {1: 0, "a": 1}), (1, 3)),
        (lambda x, flag: x * (flag is True), (True, False, 1, np.True_)),
        (lambda x, mode: x * (mode is Mode.B), (Mode.B, Mode.A, 2)),
        (lambda x, n: x * isinstance(n, int), (1, 1.0, np.int64(1), True)),
        (lambda x, n: (type(n), isinstance(x, np.ndarray), hasattr(n, "dtype")), (1, np.int8(1))),
        (lambda x, n: np.stack([x] * n).sum(axis=n - 2), (2, 3)),
        (lambda x, s: (x, f"{s * 2:.1f}"), (0.5, 0.0, -0.0)),
    ],
)
def test_python_gets_its_own_answer_about_an_argument(function, values):
    check(function, *((X, value) for value in values * 2), traces=None)


def test_a_trace_depends_on_the_answer_that_python_got_and_not_on_the_argument():
    def pick(x, s):
        return {"low": x, "high": -x}["low" if s * s < 2 else "high"] * max(s, 1)

    check(pick, *((X, s) for s in (0.1, 0.2, 3.5, 4.5, -0.3)), traces=2)


class Slotted:
    __slots__ = ("scale",)


class Inheriting(Slotted):
    __slots__ = ()


FIELD = "{0.scale}"


def read_from(holder):
    return holder.scale


def holders():
    """For each place to keep a number, a function that reads it and one that changes it."""
    mapping, parser, slotted = UserDict(), configparser.ConfigParser(), Inheriting()
    module, kind = types.ModuleType("settings"), type("Settings", (), {})
    instance, items, table = kind(), [0], {}
    series = pandas.Series({"k": 0})
    yield lambda x: x * series["k"], lambda v: series.update({"k": v})
    yield lambda x: x * mapping["k"], lambda v: mapping.update(k=v)
    yield lambda x: x * parser.getint("a", "k"), lambda v: parser.read_dict({"a": {"k": v}})
    yield lambda x: x * slotted.scale, lambda v: setattr(slotted, "scale", v)
    yield lambda x: x * read_from(module), lambda v: setattr(module, "scale", v)
    yield lambda x: x * instance.scale, lambda v: setattr(kind, "scale", v)
    yield lambda x: x * vars(kind)["scale"], lambda v: setattr(kind, "scale", v)
    yield lambda x: x * attrgetter("scale")(module), lambda v: setattr(module, "scale", v)
    yield lambda x: x * int(FIELD.format(kind)), lambda v: setattr(kind, "scale", v)
    yield lambda x: x * sum(items), items.append
    yield lambda x: x * np.array(items).sum(), items.append
    yield (
        lambda x: x * table["t"]["k"][0].as_py(),
        lambda v: table.update(t=pyarrow.table({"k": [v]})),
    )
    yield lambda x: x * SCALE, lambda v: globals().update(SCALE=v)
    nest = leaf = types.SimpleNamespace()
    for _ in range(12):
        nest = types.SimpleNamespace(inner=[{"k": nest}])

    def deep(x):
        holder = nest
        while hasattr(holder, "inner"):
            holder = holder.inner[0]["k"]
        return x * holder.scale

    yield deep, lambda v: setattr(leaf, "scale", v)


@pytest.mark.parametrize(("function", "change"), list(holders()))
def test_a_captured_value_that_changes_is_read_again(function, change):
    staged = Staged(function, interpret)
    for value in (2, 3, 3, 5):
        change(value)
        run_both(staged, X)


def test_what_cannot_be_guarded_runs_on_every_call():
    ticks = itertools.count()
    staged = Staged(lambda x: x + next(ticks), interpret)
    assert [staged(X)[0] for _ in range(3)] == [0, 1, 2]


def test_a_redefined_helper_or_method_is_noticed():
    class Model:
        def step(self, x):
            return helper(x)

    def helper(x):
        return x + 1

    staged = Staged(Model().step, interpret)
    results = [staged(X)[0], staged(X)[0]]
    helper = np.negative  # noqa: F811
    results.append(staged(X)[1])
    Model.step = lambda self, x: x + 5
    results.append(Staged(Model().step, interpret)(X)[0])
    assert (results, len(staged.traces)) == ([1, 1, -1, 5], 2)


def test_a_captured_array_is_read_and_updated_at_each_call_and_step():
    weights, totals = np.ones(3), np.zeros(3)

    def accumulate(x, n):
        for _ in range(n):
            totals[:] += x * weights

    staged = Staged(accumulate, interpret)
    staged(X, 5)
    weights *= 2
    staged(X, 6)
    assert (totals.tolist(), len(staged.traces)) == ([0, 17, 34], 1)
    staged(totals, 2)
    assert totals.tolist() == [0, 153, 306]


def test_an_object_keeps_what_its_method_assigns():
    class Walker:
        def __init__(self):
            self.place, self.steps = np.zeros(3), 0

        def walk(self, x):
            for v in x:
                if v > 0:
                    self.place = self.place + x
                    self.steps += 1

    ours, theirs = Walker(), Walker()
    staged = Staged(ours.walk, interpret)
    for _ in range(3):
        staged(X), theirs.walk(X)
    assert (ours.place.tolist(), ours.steps) == (theirs.place.tolist(), theirs.steps)


def test_an_array_that_is_rebound_needs_no_new_trace():
    model = type("Model", (), {})()

    def advance(x):
        model.state = model.state + x

    staged = Staged(advance, interpret)
    for size in (3, 3, 4):
        model.state = np.ones(size)
        staged(np.ones(size)), staged(np.ones(size))
        assert model.state.tolist() == [3] * size
    assert len(staged.traces) == 1


def test_a_result_cannot_escape_into_a_captured_list():
    log = []
    with pytest.raises(vy.CompileError, match="captured list"):
        Staged(lambda x: log.append(x.sum()), interpret)(X)
    assert log == []


def test_a_tally_of_the_functions_own_runs_counts_its_traces(capsys):
    seen, count, counts = [], 0, {"runs": 0}

    def shift(x, k):
        nonlocal count
        count += 1
        counts["runs"] += 1
        seen.append((x.dtype.name, x.ndim))
        print("tracing", x.dtype)
        return x + k

    staged = Staged(shift, interpret)
    for size in (3, 0, 7):
        for x in (np.ones(size), np.arange(size)):
            assert staged(x, size).tolist() == (x + size).tolist()
    assert (seen, count, counts) == ([("float64", 1), ("int64", 1)], 2, {"runs": 2})
    assert capsys.readouterr().out == "tracing float64\ntracing int64\n"


def test_a_tally_that_is_read_changes_in_every_call():
    count, seen = 0, []

    def read():
        return count + len(seen)

    def shift(x):
        nonlocal count
        count += 1
        seen.append(None)
        return x + read()

    staged = Staged(shift, interpret)
    assert ([staged(X)[0] for _ in range(3)], count, len(seen)) == ([2, 4, 6], 3, 3)


def test_sizes_and_scalars_are_reported_in_every_call(capsys):
    shapes = []
    staged = Staged(lambda x, s: (print(x.shape, s), shapes.append(x.shape)), interpret)
    staged(X, 0.5), staged(X, 0.5), staged(X[1:], 1.5)
    assert capsys.readouterr().out == "(3,) 0.5\n(3,) 0.5\n(2,) 1.5\n"
    assert shapes == [(3,), (3,), (2,)]


def test_a_number_that_the_function_changes_needs_no_new_trace():
    class Optimiser:
        def __init__(self):
            self.steps, self.rate = 0, 1.0

        def step(self, x):
            y = x * self.rate
            self.steps += 1
            if y[1] > 0.3:
                self.rate *= 0.5
            return y / (1 - 0.9**self.steps)

    ours, theirs = Optimiser(), Optimiser()
    staged = Staged(ours.step, interpret)
    for _ in range(4):
        np.testing.assert_allclose(staged(X), theirs.step(X))
    assert (vars(ours), len(staged.traces)) == (vars(theirs), 1)
    ours.steps = theirs.steps = 2.5
    np.testing.assert_allclose(staged(X), theirs.step(X))


def test_the_special_methods_that_python_calls_are_never_stale():
    class Layer:
        def __init__(self, k):
            self.k = k

        def __lt__(self, other):
            return self.k < other.k

        def __eq__(self, other):
            return self.k == other.k

        def __bool__(self):
            return self.k > 2

    a, b = Layer(1), Layer(2)
    for function in (
        lambda x: x * (sorted([a, b])[0] is a),
        lambda x: x * any([a, b]),
        lambda x: x * (Layer(3) in [a, b]),
    ):
        staged = Staged(function, interpret)
        for a.k in (1, 3):
            run_both(staged, X)


def test_a_change_to_the_object_that_an_inner_program_wraps_is_seen():
    class Scaled:
        def __call__(self, x):
            return x * self.factor

    scaled = Scaled()
    for inner in vy.program(scaled), vy.program(scaled.__call__), vy.grad(scaled):
        for outer in Staged(lambda x, inner=inner: inner(x), interpret), inner:
            for scaled.factor in 2.0, 3.0:
                assert outer(1.0) == scaled.factor
