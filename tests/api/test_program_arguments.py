"""What a program takes and gives: containers, columns, and arrays on the host or on a device."""

import array
import functools
import gc
import weakref
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from program_samples import floats, square

import vyre as vy

doubled = vy.program(lambda x: x * 2)


class Layer(NamedTuple):
    w: np.ndarray
    b: float


def test_arguments_and_results_nest_to_any_depth():
    def forward(model, x, *rest, **options):
        for layer in model["layers"]:
            x = x * layer.w + layer.b
        return {"layer": Layer(x + rest[0], options["k"]), 3: [model, None]}

    program = vy.program(forward)
    for b in (1.0, 2.0):
        model = {"layers": [Layer(floats(3), b), Layer(floats(3) + 1, -b)]}
        found, expected = (f(model, floats(3), 7, k=b) for f in (program, forward))
        np.testing.assert_equal(found, expected)
        assert type(found["layer"]) is Layer and found[3][0] is model


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([1, 2, 3], index=[9, 8, 7]),
        pd.Series([1, 2, 3], dtype="Int64"),
        pd.Series([1, 2, 3], dtype="int64[pyarrow]"),
        pd.DataFrame({"a": [1, 2, 3], "b": [0, 0, 0]})["a"],
        pd.Index([1, 2, 3]),
        pa.array([None, 1, 2, 3])[1:],
        pa.chunked_array([[1], [2, 3]]),
        array.array("l", [1, 2, 3]),
    ],
    ids=lambda column: type(column).__name__,
)
def test_a_column_is_the_array_of_its_values(column):
    np.testing.assert_array_equal(doubled(column), np.array([2, 4, 6]), strict=True)


def test_a_kernel_reads_a_column_and_cannot_write_one():
    square[3](pa.array(floats(3)), out := floats(3))
    assert out.tolist() == [0, 1, 4]
    for column in (pa.chunked_array([floats(1), floats(2)]), pd.Series(floats(3))):
        with pytest.raises(vy.ArgumentError, match="read-only"):
            square[3](floats(3), column)


@pytest.mark.parametrize(
    ("column", "fix"),
    [
        (pd.Series([1.5, None]), "x.to_numpy(float)"),
        (pd.Series([1, None], dtype="Int64"), "x.dropna()"),
        (pd.Series([1.5, None], dtype="float64[pyarrow]"), "x.dropna()"),
        (pd.Series([1, None], dtype="category"), "x.dropna()"),
        (pa.array([1.5, None]), "x.drop_null()"),
        (pa.chunked_array([[True], [None]]), "x.drop_null()"),
    ],
)
def test_a_null_is_refused(column, fix):
    with pytest.raises(vy.ArgumentError, match="x has 1 null") as caught:
        doubled(column)
    assert fix in caught.value.fix


def test_series_that_pandas_would_realign_are_refused():
    series, add = pd.Series([1.0, 2.0, 3.0]), vy.program(lambda a, b: a + b)
    np.testing.assert_equal(add(series, series * 2), [3, 6, 9])
    with pytest.raises(vy.ArgumentError, match="different indexes"):
        add(series, series[::-1])


def test_a_series_spread_must_say_whose_default_it_means():
    series, unsaid = pd.Series([1.0, 2.0, 3.0]), vy.program(lambda s: (s * 2).var())
    assert unsaid(series.to_numpy()) == (series.to_numpy() * 2).var()
    with pytest.raises(vy.ArgumentError, match="write ddof=1"):
        unsaid(series)
    assert vy.program(lambda s: (s * 2).var(ddof=1))(series) == (series * 2).var()


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        (pd.Series(["a"]), "array of numbers"),
        (pd.DataFrame({"a": [1]}), "pass its columns"),
        (pa.table({"a": [1]}), "pass its columns"),
        (np.ones(2, "M8[s]"), "view(np.int64)"),
        (np.ones(2, ">f8"), "astype(np.float64)"),
        (np.ones(2).view(np.matrix), "np.asarray"),
        (list(range(10_001)), "make one array of x"),
    ],
)
def test_what_is_no_array_of_numbers_is_refused(argument, words):
    with pytest.raises(vy.Error) as caught:
        doubled(argument)
    assert words in caught.value.fix


def test_resident_results_are_views_where_numpys_are(device):
    def parts(x):
        z = x * 1j + 1
        return x[1:, ::-1], z, z.T[1], z.sum(), x[x > 3], len(x)

    expected = parts(floats(2, 3))
    found = vy.program(parts)(x := device.array(floats(2, 3)))
    assert [type(each) for each in found] == [vy.Array] * 5 + [int]
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(np.asarray(ours), theirs, strict=True)
    assert np.asarray(vy.program(lambda z: z.imag)(found[1])).tolist() == floats(2, 3).tolist()
    found[0].copy_from(np.float32([[7, 8, 9]]))
    assert x.numpy().tolist() == [[0, 1, 2], [9, 8, 7]]


def test_a_captured_resident_array_takes_the_program_to_its_device():
    table = vy.device("reference").array(floats(3))
    found = vy.program(lambda x: x + table)(floats(3))
    assert (found.device, found.numpy().tolist()) == (table.device, [0, 2, 4])


def test_methods_and_other_callables_are_programs_too():
    class Model:
        def __init__(self):
            self.w = floats(3)

        @vy.program
        def step(self, x):
            self.w = self.w + x

        def total(self, k):
            return self.w.sum() * k

    model = Model()
    model.step(1.0), model.step(2.0)
    assert model.w.tolist() == [3, 4, 5]
    assert (
        vy.program(model.total)(2) == vy.program(functools.partial(Model.total, model, 2))() == 24
    )


def test_a_container_that_is_captured_too_is_one_object():
    weights, default = {"w": floats(2)}, Layer(floats(2), 1.0)

    @vy.program
    def step(given, layer=default):
        given["w"] = given["w"] * 2
        return weights["w"].sum(), layer is default

    other, layer = {"w": floats(2)}, Layer(floats(2) + 1, 1.0)
    assert [step(other, layer), step(other, layer)] == [(1, False), (1, False)]
    assert [step(weights, layer), step(weights), step(other)] == [(2, False), (4, True), (4, True)]


def test_a_result_is_the_array_that_a_loop_or_a_branch_chose():
    @vy.program
    def alternate(u, v, n):
        for _ in range(n):
            v[:] = u + 1
            u, v = v, u
        w = u + 1
        return u, v[1:], w, w if u[0] > 1 else -w

    for n in range(3):
        pair = floats(2), floats(2)
        for program in (alternate, vy.compile(alternate, *pair, n, optimise=False)):
            pair = floats(2), floats(2)
            u, rest, w, chosen = program(*pair, n)
            assert u is pair[n % 2] and np.shares_memory(rest, pair[1 - n % 2])
            assert (u[0], chosen is w) == (n, n > 1)
    out = tuple(np.empty(size, np.float32) for size in (2, 1, 2, 2))
    assert alternate(floats(2), floats(2), 1, out=out)[0] is out[0]
    assert [each.tolist() for each in out] == [[1, 2], [1], [2, 3], [-2, -3]]


class Total:
    def __init__(self):
        self.held = floats(2)

    @vy.program
    def add(self, x):
        self.held = self.held + x
        return self.held

    def twice(self, x):
        return x * 2


def test_out_does_not_become_what_the_function_keeps():
    total, out = Total(), floats(2)
    assert total.add(1.0, out=out) is out
    assert vy.program(total.twice)(floats(2), out=out).tolist() == [0, 2]
    assert total.add(1.0).tolist() == [2, 3]


def test_a_method_does_not_keep_its_object_alive():
    total = Total()
    total.add(1.0), total.add(1.0)
    alive, held = weakref.ref(total), weakref.ref(total.held)
    del total
    gc.collect()
    assert alive() is held() is None
    assert Total().add(1.0).tolist() == [1, 2]
