"""Reductions along each axis keep their order, and rows are fused with what uses them."""

import numpy as np
import pytest
from lower.building import Writer, agree, array, i0, i1, launches, length, noise, on

from vyre.array import orders
from vyre.array import primitives as p
from vyre.array.sizes import size
from vyre.ir import BOOL, F32, F64, I32
from vyre.lower import strips
from vyre.runtime.instructions import Start


def normalised(element=F32, *shape):
    """A softmax with a costly step whose bits NumPy can give, and the totals of its rows."""
    b = Writer(x := array(element, *(shape or (length(), length()))))
    top = b.part(b.reduce("max", x, [1]), x.shape, i0)
    roots = b.op("sqrt", b.op("div", b.op("sub", top, x), 3))
    totals = b.reduce("add", roots, [1])
    return b.finish(b.op("div", roots, b.part(totals, x.shape, i0)), totals)


@on("cpu")
def test_a_row_goes_through_its_reductions_and_their_users_in_one_launch(device):
    compiled = normalised()
    for columns in (1, 5, 32, 33, 63, 64, 100, 4096, 4097, 16384, 16385, 20000):
        x = noise(3, columns)
        assert launches(compiled, x) == 1
    x = noise(70, 500)
    starts = [step for step in compiled.routine([x], device).instructions if type(step) is Start]
    assert (len(starts), compiled.explain([x]).memory["bytes"]) == (2, 0)
    agree(compiled, noise(0, 40))


@on("reference")
def test_the_lanes_of_a_row_do_not_race(device):
    agree(normalised(F64), noise(2, 75, dtype=np.float64))
    agree(normalised(F32, size(2), size(100)), noise(2, 100))  # Not as one serial kernel.


@on("cpu")
def test_very_long_rows_keep_the_order_of_every_pass(device):
    b = Writer(x := array(F32, length(), length()))
    compiled = b.finish(b.reduce("add", x, [1]))
    block = orders.ROWS * orders.COLUMNS
    agree(compiled, noise(20, 40))
    assert launches(compiled, noise(65, 17 * block)) == 1
    assert launches(compiled, noise(2, 17 * block + 7)) == 2  # Threads share the blocks.
    agree(compiled, noise(1, 512 * block + 33))


@on("reference")
def test_an_odd_last_row_is_added_to_its_total_once(device):
    b = Writer(x := array(F32, m := length(), length()), y := array(F32, m))
    new = b.put(y, [m], [i0], b.op("add", y, b.reduce("add", x, [1])))
    agree(b.finish(writes={y: new}), noise(3, 70), noise(3))


@on("cpu")
def test_rows_of_other_types_and_functions(device):
    m, n = length(), length()
    b = Writer(x := array(I32, m, n))
    flags = b.cast(b.op("and", x, 63), BOOL)
    totals = [b.reduce(name, x, [1]) for name in ("add", "xor", "min")]
    compiled = b.finish(*totals, b.reduce("and", flags, [1]))
    for columns in (7, 45):
        assert launches(compiled, (noise(9, columns) * 1e8).astype(np.int32)) == 1


@on("cpu")
@pytest.mark.parametrize("element", [F32, F64])
def test_extremes_keep_nans_and_order_zeros(device, element):
    b = Writer(x := array(element), y := array(element, *x.shape))
    values = np.array([np.nan, -np.nan, -np.inf, -1, -0.0, 0.0, 1e-40, 2, np.inf], element.dtype)
    agree(b.finish(b.op("min", x, y), b.op("max", x, y)), values.repeat(9), np.tile(values, 9))


@on("cpu")
def test_a_row_that_needs_another_rows_total_waits_for_it(device):
    m = length()
    b = Writer(x := array(F32, m, length()))
    mirrored = b.part(b.reduce("add", x, [1]), x.shape, m - 1 - i0)
    assert launches(b.finish(b.op("sub", x, mirrored)), noise(5, 40)) == 2


def attention():
    """With squares for weights, whose bits NumPy can give."""
    h, m, n, d = (length() for _ in range(4))
    b = Writer(q := array(F32, h, m, d), k := array(F32, h, d, n), v := array(F32, h, n, d))
    scores = b.emit(p.CONTRACT, q, k)
    weights = b.op("mul", scores, scores)
    totals = b.part(b.reduce("add", weights, [2]), weights.shape, i0, i1)
    return b.finish(b.emit(p.CONTRACT, b.op("div", weights, totals), v))


@on("cpu")
def test_attention_keeps_only_a_strip_of_its_scores(device, monkeypatch):
    def inputs(h, m, n, d):
        return noise(h, m, d), noise(h, d, n), noise(h, n, d)

    large = [np.empty(shape, np.float32) for shape in [(8, 4096, 8), (8, 8, 4096), (8, 4096, 8)]]
    assert attention().explain(large).memory["bytes"] < 5 << 20  # All the scores are 512 MiB.
    monkeypatch.setattr(strips, "_BYTES", 8000)
    compiled = attention()
    for sizes in [(2, 70, 90, 3), (7, 20, 33, 4), (1, 1, 5, 2), (0, 4, 4, 4), (2, 3, 0, 2)]:
        agree(compiled, *inputs(*sizes))
    assert launches(compiled, *inputs(2, 70, 90, 3)) > launches(compiled, *inputs(2, 20, 90, 3))


@on("cpu")
def test_columns_keep_their_order_at_every_length(device):
    b = Writer(x := array(F32, length(), length(), length()))
    compiled = b.finish(b.reduce("add", x, [1]))
    for rows in (0, 1, 33, 96):
        assert launches(compiled, noise(2, rows, 37)) == 1
    assert launches(compiled, noise(2, 70, 2050)) == 16  # Two columns of three rows in each.
    for rows in (97, 256, 300, 4096, 4101, 16385):
        agree(compiled, noise(2, rows, 3))
