import numpy as np
import pytest
from example_scripts import load, runner

example = load("matmul")


@pytest.mark.parametrize("name", ["cpu", "cuda"])
@pytest.mark.parametrize(("rows", "inner", "columns"), [(1, 1, 1), (130, 19, 257), (5, 0, 3)])
def test_the_product_is_numpys_at_every_edge(request, name, rows, inner, columns):
    if name == "cuda":
        request.getfixturevalue(name)
    rng = np.random.default_rng(0)  # Small whole numbers add up exactly in any order.
    a, b = (rng.integers(-9, 9, shape).astype("f4") for shape in ((rows, inner), (inner, columns)))
    out = np.full((rows, columns), np.nan, "f4")
    example.matmul(a, b, out)
    np.testing.assert_array_equal(out, a @ b)


def test_shapes_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match=r"\(2, 3\) @ \(2, 3\)"):
        example.matmul(*np.zeros((3, 2, 3), "f4"))


def test_the_script_reports_its_error(monkeypatch, capsys):
    monkeypatch.setenv("VYRE_DEVICE", "cpu")
    assert float(runner(example, monkeypatch, capsys)(40).split()[-1]) < 1e-4
