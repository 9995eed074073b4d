"""A GPU's products and reductions have the bits of the array IR's interpreter."""

import numpy as np
import pytest
from lower.building import Writer, agree, array, i2, launches, length, noise, on
from lower.test_products import chained
from lower.test_rows import normalised

import vyre as vy
from vyre.array import primitives as p
from vyre.array.views import transpose
from vyre.ir import F32, F64
from vyre.lower import products
from vyre.trace.recording import Kind


@pytest.fixture(autouse=True)
def as_on_a_gpu(monkeypatch):
    """The reference then looks for races in these schedules, and the CPU compiles them quickly."""
    monkeypatch.setattr(Kind, "of", lambda device: Kind(is_gpu=True))


def layer(element=F32):
    """`max(3 * a.T @ b.T + bias, 0)` in a batch, so both operands lie the other way."""
    h, m, k, n = (length() for _ in range(4))
    shapes = (h, k, m), (h, n, k), (n,)
    b = Writer(*(inputs := [array(element, *shape) for shape in shapes]))
    left, right = (b.view(x, transpose(x.shape, [0, 2, 1])) for x in inputs[:2])
    total = b.emit(p.CONTRACT, b.op("mul", left, 3), right)
    return b.finish(b.op("max", b.op("add", total, b.part(inputs[2], total.shape, i2)), 0))


@on("cuda", "webgpu")
def test_a_product_takes_in_the_steps_before_and_after_it(device, monkeypatch):
    monkeypatch.setattr(products, "_MANY_SQUARES", 1)
    compiled = layer()
    for h, m, k, n in (2, 130, 19, 133), (1, 67, 33, 70), (3, 3, 9, 200), (2, 2, 9, 5):
        assert launches(compiled, noise(h, k, m), noise(h, n, k), noise(n)) == 1


@on("reference")
def test_the_invocations_of_a_square_do_not_race(device):
    inputs = (noise(*shape, dtype=np.float64) for shape in [(1, 9, 18), (1, 30, 9), (30,)])
    assert launches(layer(F64), *inputs) == 1


@on("cpu")
def test_squares_at_every_edge(device, monkeypatch):
    monkeypatch.setattr(products, "_MANY_SQUARES", 1)
    multiply = vy.program(lambda a, b: a @ b)
    for m, k, n in (17, 9, 31), (64, 16, 64), (65, 17, 127), (129, 41, 258), (600, 10, 1):
        a, b = noise(m, k), noise(k, n)
        assert multiply(a, b).tobytes() == chained(a, b).tobytes()


@on("cpu")
def test_a_total_of_negative_zero_survives_the_end_of_the_last_slab(device):
    a, b = np.full((20, 11), -1e-30, np.float32), np.full((11, 30), 1e-30, np.float32)
    assert np.signbit(vy.program(lambda a, b: a @ b)(a, b)).all()


def mixed(a, b, c):
    c[:] = 2 * c - a @ b + a[::-1] @ (b + 1)


@on("cpu")
def test_several_products_of_integers_in_one_statement(device):
    rng, program = np.random.default_rng(0), vy.program(mixed)
    for m, k, n in (19, 35, 70), (2, 11, 9), (20, 0, 40):
        ours = [rng.integers(-99, 99, shape, np.int16) for shape in [(m, k), (k, n), (m, n)]]
        theirs = [x.copy() for x in ours]
        program(*ours), mixed(*theirs)
        np.testing.assert_equal(ours, theirs)


@on("cuda", "webgpu", "reference")
def test_a_subgroup_takes_a_row_through_all_its_steps(device):
    compiled = normalised()
    for columns in 5, 32, 33, 200, *[4097] * (device.name != "reference"):
        assert launches(compiled, noise(3, columns)) == 1


@on("cpu")
def test_a_very_long_row_is_shared_among_subgroups(device):
    compiled = normalised()
    assert launches(compiled, noise(2, 16384)) == 1
    assert launches(compiled, noise(2, 16385)) > 4
    agree(compiled, noise(0, 40))


@on("cpu", "cuda")
def test_only_tall_columns_are_reduced_in_passes(device):
    b = Writer(x := array(F32, length(), length(), length()))
    compiled = b.finish(b.reduce("add", x, [1]))
    for rows in 0, 1, 32, 33, 256:
        assert launches(compiled, noise(2, rows, 37)) == 1
    assert launches(compiled, noise(2, 257, 37)) == 2
    assert launches(compiled, noise(2, 16385, 3)) == 3
