"""Doubles on which arithmetic is hard to get right, and what NumPy makes of them."""

from itertools import product

import numpy as np
from kernel_text import kernel

from vyre.conform.case import edge_values
from vyre.ir.evaluate import fused_multiply_add
from vyre.ir.types import F64

EXPECTED = {
    "x + y": lambda x, y, z: x + y,
    "x - y": lambda x, y, z: x - y,
    "x * y": lambda x, y, z: x * y,
    "x / y": lambda x, y, z: x / y,
    "math.sqrt(x)": lambda x, y, z: np.sqrt(x),
    "vy.fma(x, y, z)": fused_multiply_add,
    "f64(f32(x))": lambda x, y, z: x.astype("f4").astype("f8"),
    "f64(vy.bitcast(f32, u32(vy.bitcast(u64, x) >> 32)))": (
        lambda x, y, z: x.view("f4")[1::2].astype("f8")
    ),
    "f64(vy.bitcast(i64, x))": lambda x, y, z: x.view("i8").astype("f8"),
    "f64(vy.bitcast(u64, x) << 12)": lambda x, y, z: (x.view("u8") << 12).astype("f8"),
    "f64(i32(vy.bitcast(u64, x)))": lambda x, y, z: x.view("i4")[::2].astype("f8"),
}


def _awkward(rng, count):
    """Near the ends of the range, of f32's and of products', and with runs of bits, for ties."""
    ends = [(0, 2048), (0, 2), (0, 60), (1020, 1027), (960, 1090), (480, 540), (1530, 1540)]
    ranges = np.array([*ends, (2044, 2048), (868, 900), (1148, 1153)], "u8")
    power = rng.integers(*ranges[rng.integers(0, len(ranges), count)].T, dtype="u8")
    fraction = rng.integers(0, 1 << 52, count, "u8")
    for _ in range(2):
        start, length = rng.integers(0, 53, (2, count), "u8") * (rng.random((2, count)) < 0.6)
        run = (((1 << length) - 1) << start) & (2**52 - 1)
        fraction = np.where(rng.random(count) < 0.7, fraction & ~run, fraction | run)
    fraction >>= rng.integers(0, 53, count, "u8") * (rng.random(count) < 0.1)
    return (rng.integers(0, 2, count, "u8") << 63 | power << 52 | fraction).view("f8")


@np.errstate(all="ignore")
def operands(count, seed=0):
    """`count` random triples, many of which cancel or divide exactly, and triples of edges."""
    rng = np.random.default_rng(seed)
    x, y, z = (_awkward(rng, count) for _ in range(3))

    def beside(numbers):
        return (numbers.view("i8") + rng.integers(-2, 3, count)).view("f8")

    y[0::8], x[1::8], x[2::8] = beside(x)[0::8], beside(y * y)[1::8], beside(y * z)[2::8]
    z[::3] = beside(-x * y)[::3]
    addends = 0.0, -0.0, 1.0, -5e-324, -1.7e308, np.inf, -np.inf, np.nan
    edges = np.array(list(product(edge_values(F64), edge_values(F64), addends)))
    return np.concatenate([[x, y, z], edges.T], axis=1).copy(order="C")


def formulas(texts, options=""):
    body = ["i = vy.global_id()", "x, y, z = a[0, i], a[1, i], a[2, i]"]
    body += [f"out[{row}, i] = {text}" for row, text in enumerate(texts)]
    return kernel("a: In, out: Out", "\n".join(body), "", options)


@np.errstate(all="ignore")
def assert_as_numpy(arguments, results):
    for (text, model), found in zip(EXPECTED.items(), results, strict=True):
        want = model(*arguments)
        wrong = (found.view("u8") != want.view("u8")) & ~(np.isnan(found) & np.isnan(want))
        assert not wrong.any(), (text, [x.hex() for x in arguments[:, wrong.argmax()]])
