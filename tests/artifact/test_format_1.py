"""Files that the first release wrote give its results and its faults."""

import pickle

import numpy as np
import pytest
from fixtures import files, survey

import vyre as vy
from vyre.artifact.loading import from_bytes

X = np.float32([1, 2, 3])
DIGITS = np.int32([4, 0, 2])


@pytest.fixture(scope="module")
def loaded():
    return vy.load(files.VERSION_1)


@pytest.fixture(scope="module")
def medley():
    return vy.load(files.VERSION_1.with_name("version_1_medley.vyre"))


def test_it_gives_the_right_values(loaded, device):
    survey.check(loaded)


def test_it_takes_any_size(loaded):
    survey.check(loaded, size=50_000)


def test_a_fault_names_the_original_file_and_line(loaded, host_device):
    with pytest.raises(vy.KernelFault) as caught:
        loaded(np.ones(3, np.float32), np.array([7], np.int32), 0.5, 0.0, 3)
    fault = caught.value
    assert (fault.file, fault.line, fault.index, fault.length) == ("survey.py", 26, 7, 3)
    with pytest.raises(vy.LimitError) as caught:
        loaded(np.full(3, 2, np.float32), np.array([0], np.int32), 1.0, 0.0, 3)
    assert (caught.value.file, caught.value.line) == ("survey.py", 51)


def test_it_keeps_its_constant_and_its_types(loaded):
    x, places, *numbers, _ = survey.EXAMPLE
    with pytest.raises(vy.ArgumentError, match="compiled for power=3"):
        loaded(x, places, *numbers, 4)
    with pytest.raises(vy.ArgumentError, match="x must hold f32"):
        loaded(x.astype(np.float64), places, *numbers, 3)


def test_it_is_saved_as_it_was_and_has_every_way_of_calling(loaded, tmp_path):
    loaded.save(tmp_path / "again.vyre")
    assert (tmp_path / "again.vyre").read_bytes() == files.VERSION_1.read_bytes()
    survey.check(pickle.loads(pickle.dumps(loaded)))
    survey.check(lambda *args: loaded.map([args])[0])
    survey.check(lambda *args: loaded.submit(*args).result())
    cached, halvings = loaded.cached(), np.zeros((), np.int32)
    out = [np.zeros(n, np.float32) for n in (8, 5, 9, ())] + [halvings.copy(), halvings]
    survey.check(cached)
    survey.check(lambda *args: cached(*args, out=tuple(out)))
    assert (halvings, cached.cache_info().hits) == (2, 1)


@pytest.mark.parametrize("table", [(2, 3), (2, 1), (0, 3)])
def test_broadcasts_and_pythons_arithmetic(medley, table):
    y, table, k, wide = X + 5, np.full(table, 0.5, np.float32), 3, 2**40 + 1
    with vy.device("reference"):
        product, number, thirds, sums, total, least, count, terms = medley(
            X, y, table, DIGITS, k, wide, 2
        )
    assert y.tolist() == ((X + 5) / 2 + X).tolist()
    np.testing.assert_array_equal(product, table * X * 2, strict=True)
    assert number == 10 + 402  # A run is folded by itself, and only then onto the start.
    assert thirds.tolist() == [1, 0, 0]
    assert sums.tolist() == (DIGITS + 2**40 % 7).tolist()  # The i64 product wraps.
    assert (total, least, count.tolist(), terms) == (6, 1, [7], (3**30, 0.75))


def test_one_view_may_be_passed_twice(medley):
    with vy.device("reference"):
        assert medley(x := X.copy(), x, X[None], DIGITS, 1, 0, 2.0)[4] == 6
    assert x.tolist() == X.tolist()


@pytest.mark.parametrize(
    ("size", "table", "k", "text"),
    [
        (3, (1, 2), 1, r"cannot broadcast the shapes \(3,\) and \(1, 2\)"),
        (0, (1, 0), 1, "an empty array has no min"),
        (3, (1, 3), 2**31, "k is i32, and 2147483648 does not fit"),
        (
            3,
            (1, 3),
            2**63,
            f"k is i32, and {2**63} does not fit",
        ),  # As a parameter it has no width.
    ],
)
def test_errors_in_shapes_and_scalars_come_before_any_step(medley, size, table, k, text):
    x, y, table = X[:size], X[:size] + 1, np.ones(table, np.float32)
    with pytest.raises(vy.ArgumentError, match=text):
        medley(x, y, table, DIGITS, k, 0, 2.0)
    assert y.tolist() == (x + 1).tolist()


def test_an_element_wise_fault_names_its_step(medley):
    with pytest.raises(ZeroDivisionError) as caught, vy.device("reference"):
        medley(X, X.copy(), X[None], DIGITS, 0, 0, 2.0)
    assert (caught.value.file, caught.value.line) == ("medley.py", 33)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("arrays", 0, "type"), "f64"),
        (("arrays", 0, "argument"), 2),
        (("arrays", 2, "depth"), 1),
        (("arrays", 2, "shape"), [0, 0]),
        (("terms", 0), ["eval", 0, 0]),
        (("terms", 0), ["add", 0, 1]),
        (("body", 0, "kind"), "shell"),
        (("body", 0, "args"), [0]),
        (("body", 0, "kernel"), 99),
        (("kernels", 0, "ir"), "kernel"),
        (("result",), ["array", -1]),
        (("example", "sizes"), []),
    ],
)
def test_nonsense_is_refused(path, value):
    (document,) = files.split(files.VERSION_1.read_bytes())
    holder = document
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    with pytest.raises(vy.ArtifactError, match="the file is not valid"):
        from_bytes(files.join(document, version=1), "the file")
