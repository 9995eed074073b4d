"""An artifact cannot trace again, so it holds all that its calls need. The oracle is NumPy."""

import dataclasses
import pickle
import time
from functools import partial, wraps
from typing import NamedTuple

import numpy as np
import pytest

import vyre as vy

X = np.arange(6.0)


@pytest.fixture(autouse=True)
def reference():
    with vy.device("reference") as device:
        yield device


def reloaded(function, *args):
    return pickle.loads(pickle.dumps(vy.compile(vy.program(function), *args, optimise=False)))


def test_captured_arrays_are_copied_when_it_is_compiled(reference):
    table, turns, held = X[::-2].copy(), np.array([1j, 2]), reference.array(np.int32([5, 6]))

    def look_up(places):
        return table[places] * turns[0] + held[1], table, table[1:]

    artifact = vy.compile(vy.program(look_up), np.array([0]))
    table.fill(0)
    for run in artifact, pickle.loads(pickle.dumps(artifact)):
        for _ in range(2):
            found, whole, tail = run(np.array([2, 0]))
            assert found.tolist() == [6 + 1j, 6 + 5j]
            assert (whole.tolist(), tail.tolist()) == ([5, 3, 1], [3, 1])
            whole.fill(9)


def test_an_example_that_is_also_captured_stands_for_any_array():
    assert reloaded(lambda x: x - X, X)(X * 3).tolist() == (X * 2).tolist()


def test_a_captured_graph_is_stored():
    graph = vy.graph.Graph.from_edges([0, 1, 2], [1, 2, 3])
    artifact = reloaded(lambda sources: vy.graph.bfs(graph, sources), np.int32([0]))
    assert artifact(np.int32([2])).tolist() == [-1, -1, 0, 1]


def test_a_change_to_what_is_outside_is_refused():
    totals, state = np.zeros(6), {"calls": 0}

    def writes(x):
        totals[:] += x

    def counts(x):
        state["calls"] += 1
        return x * state["calls"]

    with pytest.raises(vy.ArgumentError, match="writes an array that it captured") as caught:
        reloaded(writes, X)
    assert caught.value.line == writes.__code__.co_firstlineno + 1
    with pytest.raises(vy.ArgumentError, match="changes a variable or an object outside itself"):
        reloaded(counts, X)
    assert not totals.any() and state == {"calls": 0}


def test_values_that_each_trace_would_draw_anew_are_drawn_once():
    artifact = reloaded(lambda x, y: x + y + time.perf_counter(), X, X)
    assert artifact(X * 0, X * 0)[0] == artifact(X[::-1] * 0, np.zeros(1))[0] != 0


class Layer(NamedTuple):
    weights: object
    bias: object


@dataclasses.dataclass
class Settings:
    scale: float
    name: str


def test_arguments_and_results_may_be_nested():
    def apply(layers, settings, x):
        for layer in layers["all"]:
            x = x * layer.weights + layer.bias
        return Layer(x * settings.scale, [Settings(x.sum(), settings.name)])

    layers = {"all": [Layer(X, 1.0), Layer(X + 1, 2.0)]}
    artifact = reloaded(apply, layers, Settings(2.0, "a"), X)
    args = {"all": [Layer(X[:2], 3.0), Layer(X[4:], 5.0)]}, Settings(0.5, "a"), X[1:3]
    found, expected = pickle.loads(pickle.dumps(artifact(*args))), apply(*args)
    assert (type(found).__name__, found.weights.tolist()) == ("Layer", expected.weights.tolist())
    assert vars(found.bias[0]) == vars(expected.bias[0])
    assert type(vy.compile(vy.program(apply), *args)(*args)) is Layer
    for wrong, text in [
        (({"every": args[0]["all"]}, *args[1:]), r"for layers: dict\('all': list\(Layer"),
        (({"all": args[0]["all"][:1]}, *args[1:]), r"for layers\['all'\]: list"),
        (({"all": [Layer(X, 1), Layer(X, 2.0)]}, *args[1:]), r"\['bias'\]: float, not int"),
        ((args[0], Settings(0.5, "b"), X), r"for settings\['name'\]='a', not 'b'"),
        ((*args[:2], X[None]), "x must have 1 axes, not 2"),
    ]:
        with pytest.raises(vy.ArgumentError, match=text):
            artifact(*wrong)


def test_a_list_that_a_loop_has_grown_is_returned():
    def large(x):
        found = [(-1, 0.0)]
        for i in range(len(x)):
            if x[i] > 2:
                found.append((i, float(x[i])))
        return found

    assert reloaded(large, X)(X[::-1] + 1) == large(X[::-1] + 1)


def test_parameters_are_positional_and_keep_the_defaults_that_the_example_used():
    def combine(scale: float, *parts, shift=1.5, axis=None):
        return sum(parts).sum(axis) * scale + shift

    artifact = reloaded(combine, 1, X, X)
    assert (artifact(0.5, X, X + 1), artifact(2, X, X, 0.0, None)) == (19.5, 60)
    with pytest.raises(vy.ArgumentError, match=r"call it as combine\(scale, parts0, parts1"):
        artifact(1.0, X)


def test_a_value_that_python_needed_is_fixed():
    def scaled(x, n, rate):
        return x * {1: 10.0, 2: 20.0}[n] * {0.5: 1, 0.25: 2}[rate] + len([0] * x.shape[0])

    artifact = reloaded(scaled, X, 2, 0.5)
    assert artifact(X + 1, 2, 0.5).tolist() == scaled(X + 1, 2, 0.5).tolist()
    for args, text in [((X, 1, 0.5), "n=1"), ((X, 2, 0.25), "rate=0.25"), ((X[1:], 2, 0.5), "=5")]:
        with pytest.raises(vy.ArgumentError, match=f"scaled was not compiled for .*{text}"):
            artifact(*args)


def test_a_function_is_known_by_all_that_it_holds():
    def adding(table):
        return lambda x: x + table

    artifact = reloaded(lambda f, x: f(x), adding(X), X)
    assert artifact(adding(X.copy()), X).tolist() == (X * 2).tolist()
    with pytest.raises(vy.ArgumentError, match="was compiled for f="):
        artifact(adding(X + 1), X)
    artifact = reloaded(lambda f, x: f(x), partial(np.add, 1), X)
    assert artifact(partial(np.add, 1), X).tolist() == (X + 1).tolist()
    with pytest.raises(vy.ArgumentError, match="was compiled for f="):
        artifact(partial(np.add, 2), X)


def defined(source):
    exec(source, names := {"__name__": "model", "np": np, "wraps": wraps})
    return names["f"]


@pytest.mark.parametrize(
    "source",
    [
        "f = (np.add, np.multiply)[{}].reduce",
        "f = (np.sum, sum)[{}]",
        "def f(x): return x + {}",
        "def f(x, *, k={}): return x + k",
        "K = {}\ndef f(x): return x + K",
        "def g(x): return x + {}\ndef f(x): return g(x)",
        "def g(x): return x\n@wraps(g)\ndef f(x): return g(x) + {}",
        "class C:\n    k = {}\ndef f(x): return x + C.k",
    ],
)
def test_functions_of_one_name_are_told_apart(source):
    artifact = reloaded(lambda f, x: f(x), f := defined(source.format(0)), X)
    assert artifact(defined(source.format(0)), X).tolist() == f(X).tolist()
    with pytest.raises(vy.ArgumentError, match="was compiled for f="):
        artifact(defined(source.format(1)), X)


def test_an_object_that_is_known_by_its_address_cannot_be_saved(tmp_path):
    class Model:
        def __init__(self, weights):
            self.weights = weights

    artifact = vy.compile(vy.program(lambda model, x: model.weights * x), model := Model(X), X)
    assert artifact(model, X).tolist() == (X * X).tolist()
    with pytest.raises(vy.ArgumentError, match="was compiled for model="):
        artifact(Model(X + 1), X)
    with pytest.raises(vy.ArtifactError, match="could recognise its argument model"):
        artifact.save(tmp_path / "a.vyre")


def test_sizes_need_not_relate_as_in_the_example():
    def blend(x, y, n):
        return (x + y)[:n]

    artifact = reloaded(blend, X, X, 2)
    for args in [(X, X, 3), (X, X[:1], 9), (X[:1], X, -2), (X[:0], X[:1], 0), (X[::2], X[:3], 1)]:
        assert artifact(*args).tolist() == blend(*args).tolist()
    with pytest.raises(ValueError, match="cannot be broadcast"):
        artifact(X, X[:2], 1)
    assert artifact._checked((X, X + 1, 3)).prepared.call.trace.program is artifact._example.program


@pytest.mark.parametrize("example", ["abc", "aab", "aaa"])
def test_any_of_the_arrays_may_be_one(example):
    def mix(x, y, z):
        x += y
        y[1:] *= z[:-1]
        return x - z

    def called(function, names):
        arrays = {name: X + k for k, name in enumerate("abc")}
        result = function(*(arrays[name] for name in names))
        return [array.tolist() for array in (result, *arrays.values())]

    arrays = {name: X.copy() for name in example}
    artifact = reloaded(mix, *(arrays[name] for name in example))
    for names in "abc", "aab", "aba", "abb", "aaa":
        assert called(artifact, names) == called(mix, names)
    with pytest.raises(vy.ArgumentError, match="overlap"):
        artifact((x := X.copy())[1:], x[:-1], X[1:])


def test_an_aliasing_that_was_not_traced_is_refused():
    def double(*parts):
        for part in parts:
            part *= 2

    artifact = reloaded(double, *np.zeros((6, 2)))
    with pytest.raises(vy.ArgumentError, match="not compiled for one array as parts0 and parts1"):
        artifact(*[x := np.ones(2)] * 6)
    reloaded(double, *[x] * 6)(*[x] * 6)
    assert x.tolist() == [64, 64]


@pytest.mark.parametrize("second", [X, X[:], X + 0], ids=["same", "view", "other"])
def test_is_tells_whether_one_array_was_passed_twice(second):
    artifact = reloaded(lambda a, b: a * (2 if a is b else 3), X, second)
    for run in artifact, artifact.cached():
        for y in X, X[::-1]:
            assert [run(y, b)[1] / y[1] for b in (y, y[:], y + 0, y)] == [2, 3, 3, 2]


def test_a_reshape_that_is_written_needs_the_layout_of_the_example():
    def clear(x):
        x.reshape(-1)[1] = 0

    artifact = reloaded(clear, x := np.ones((2, 2)))
    artifact(x)
    with pytest.raises(vy.ArgumentError, match=r"ascontiguousarray\(x\)"):
        artifact(x.T)
    assert x.tolist() == [[1, 0], [1, 1]]
    assert reloaded(lambda x: x.reshape(-1) + 1, x)(x.T).tolist() == [2, 2, 1, 2]


def test_each_kind_of_device_gets_its_own_trace(device):
    from vyre.trace.current import current

    def ask():
        return current().for_gpu()

    ask.__module__ = "vyre.ops"  # So it runs natively, as the library does.
    with vy.device("reference"):
        artifact = reloaded(lambda x: x + ask(), X)
    for each in (device, vy.device("reference"), device):
        with each:
            assert artifact(X)[0] == each.capabilities.is_gpu
