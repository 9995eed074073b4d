"""However a product is blocked, each element is one chain of fused multiply-adds in ascending k."""

import numpy as np
import pytest
from lower.building import noise, on

import vyre as vy
from vyre.array.orders import reduced
from vyre.ir.evaluate import fused_multiply_add

# Each way of running one, at the edges of its tiles, panels and blocks of the sum.
SHAPES = [
    (1, 70, 2100),
    (3, 29, 33),
    (16, 30, 5),
    (17, 257, 129),
    (125, 3, 7),
    (3, 4, 5),
    (0, 5, 3),
]

multiply = vy.program(lambda a, b: a @ b)


def chained(a, b):
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    total = np.zeros(shape, a.dtype).ravel()
    for k in range(a.shape[-1]):
        x, y = (np.broadcast_to(v, shape).ravel() for v in (a[..., k, None], b[..., None, k, :]))
        total = fused_multiply_add(x, y, total)
    return total.reshape(shape)


@on("cpu", "cuda", "webgpu")
def test_a_product_has_the_bits_of_the_chain_at_any_size(device):
    for m, k, n in SHAPES:
        a, b = noise(m, k), noise(k, n)
        assert multiply(a, b).tobytes() == chained(a, b).tobytes()


def test_the_reference_finds_no_race_and_no_unwritten_element():
    with vy.device("reference"):
        for m, k, n in [(1, 700, 3), (5, 140, 3), (17, 260, 1), (2, 0, 3)]:
            a, b = noise(m, k), noise(k, n)
            assert multiply(a, b).tobytes() == chained(a, b).tobytes()


def layer(a, b, c):
    return np.maximum(a.mT @ b[:, ::-1].mT + c, 0)


def accumulate(a, b, c):
    c[:] = 2 * c - a.mT @ b.mT


def squares(a, b, c):
    c[:, :, : a.shape[2]] = a.mT @ a
    a[:] = a @ (a.mT @ a)


@pytest.mark.parametrize(
    ("function", "dtype"), [(layer, "f8"), (accumulate, "i4"), (squares, "f4")]
)
def test_batches_views_and_updates_in_place(function, dtype):
    program, rng = vy.program(function), np.random.default_rng(0)
    for m, k, n in [(19, 270, 70), (2, 11, 9)]:
        # Small whole numbers, so that no order of summation rounds.
        ours = [rng.integers(-2, 3, (2, *s)).astype(dtype) for s in ((k, m), (n, k), (m, n))]
        theirs = [x.copy() for x in ours]
        np.testing.assert_equal([program(*ours), *ours], [function(*theirs), *theirs])


def test_a_product_needs_little_memory_besides_its_result():
    a = np.ones((2000, 2000), np.float32)
    artifact = vy.compile(vy.program(lambda a, b: np.tanh(a @ b.T)), a, a.copy(), optimise=False)
    memory = next(line for line in artifact.explain().splitlines() if line.startswith("Memory"))
    assert "2,097,152 bytes" in memory  # Panels for 256 of its rows.


def test_a_serial_kernel_sums_in_the_order_of_a_grid():
    @vy.program
    def prefixes(x, ends):
        totals = np.zeros(len(ends) + 1, x.dtype)
        for k in range(len(ends)):
            totals[k + 1] = totals[k] * 0 + x[: ends[k]] @ x[: ends[k]]
        return totals[1:]

    ends = np.array([0, 32, 33, 4097, 4 * 4096, 4 * 4096 + 1, 130 * 4096 + 5, 513 * 4096])
    x, start = noise(ends[-1]), np.float32(0)
    before = vy.device("cpu").stats.launches
    assert prefixes(x, ends).tolist() == [reduced(np.add, start, x[:n] * x[:n]) for n in ends]
    assert vy.device("cpu").stats.launches - before == 3  # Fill, loop and copy.


def test_a_symmetric_product_is_mirrored_with_the_same_bits():
    program = vy.program(lambda x: x.T @ x)
    for shape in (20, 270), (300, 129):
        x = noise(*shape)
        assert program(x).tobytes() == chained(x.T, x).tobytes()


def test_a_sum_of_broadcast_products_is_a_product_of_matrices():
    program = vy.program(lambda p, w: (w[:, None] * p[..., None]).sum((2, 3)))
    for rows in 2, 19:
        patches, weights = noise(2, rows, 5, 7), noise(2, 5, 7, 6)
        found = program(patches, weights)
        expected = chained(patches.reshape(2, rows, 35), weights.reshape(2, 35, 6))
        assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("rows", [3, 16, 17])
def test_a_few_rows_times_a_transposed_matrix(rows):
    rng = np.random.default_rng(rows)
    x, w = (rng.integers(-3, 4, (n, 300)).astype(np.float32) for n in (rows, 70))
    assert _times_transposed(x, w).tolist() == (x @ w.T).tolist()


@vy.program
def _times_transposed(x, w):
    return x @ w.T
