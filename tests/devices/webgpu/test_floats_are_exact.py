"""WGSL lets a driver flush, fuse, reassociate and approximate. None of that may show."""

import doubles
import numpy as np
from kernel_text import kernel

import vyre as vy
from vyre.conform.case import edge_values
from vyre.ir.evaluate import fused_multiply_add as fma
from vyre.ir.types import F32

COUNT = 1 << 15
SHIFTER = np.float32(1.5 * 2**23)
EXPECTED = {
    "x + y": lambda x, y, z: x + y,
    "x * y": lambda x, y, z: x * y,
    "x / y": lambda x, y, z: x / y,
    "math.sqrt(x)": lambda x, y, z: np.sqrt(x),
    "vy.fma(x, y, z)": fma,
    "x * y + z": lambda x, y, z: x * y + z,
    "vy.fma(x, y, -(x * y))": lambda x, y, z: fma(x, y, -(x * y)),
    "(x + y) - x": lambda x, y, z: (x + y) - x,
    f"(x + {SHIFTER:f}) - {SHIFTER:f}": lambda x, y, z: (x + SHIFTER) - SHIFTER,
    "x * 3.0 * 5.0": lambda x, y, z: x * 3 * 5,
    "x / 3.0": lambda x, y, z: x / 3,
    "x * 0.0": lambda x, y, z: x * 0,
    "x + 0.0": lambda x, y, z: x + 0,
    "x - x": lambda x, y, z: x - x,
    "f32(x != x)": lambda x, y, z: np.isnan(x).astype("f4"),
    "f32(math.isnan(x * y - z))": lambda x, y, z: np.isnan(x * y - z).astype("f4"),
    "f32(math.isinf(x + y))": lambda x, y, z: np.isinf(x + y).astype("f4"),
    "x + math.inf": lambda x, y, z: x + np.inf,
}


def awkward(rng):
    """Mostly near the ends of the range, or where products are, and with few digits, for ties."""
    ranges = np.array([(0, 256), (0, 3), (0, 30), (124, 132), (49, 69), (253, 256)])
    power = rng.integers(*ranges[rng.integers(0, len(ranges), COUNT)].T)
    dropped = rng.integers(0, 24, COUNT) * (rng.random(COUNT) < 0.4)
    fraction = rng.integers(0, 1 << 23, COUNT) >> dropped << dropped * (rng.random(COUNT) < 0.8)
    values = (rng.integers(0, 2, COUNT) << 31 | power << 23 | fraction).astype("u4").view("f4")
    return np.where(rng.random(COUNT) < 0.1, rng.choice(edge_values(F32), COUNT), values)


def run(texts, arrays, options=""):
    body = ["i = vy.global_id()", "x, y, z = a[i], b[i], c[i]"]
    body += [f"out[{row}, i] = {text}" for row, text in enumerate(texts)]
    out = np.zeros((len(texts), len(arrays[0])), arrays[0].dtype)
    kernel("a: In, b: In, c: In, out: Out", "\n".join(body), "", options)[out.shape[1]](
        *arrays, out
    )
    return out


def test_f32_has_the_bits_of_ieee_754(webgpu):
    rng = np.random.default_rng(0)
    x, y, z = (awkward(rng) for _ in range(3))
    with np.errstate(all="ignore"):
        z[::3] = ((-x * y).view("u4") + rng.integers(0, 3, COUNT, "u4")).view("f4")[::3]
        for (text, model), found in zip(EXPECTED.items(), run(EXPECTED, (x, y, z)), strict=True):
            want = model(x, y, z)
            wrong = (found.view("u4") != want.view("u4")) & ~(np.isnan(found) & np.isnan(want))
            assert not wrong.any(), (text, x[wrong][0], y[wrong][0], z[wrong][0])


def test_a_driver_cannot_see_the_operands_of_the_hardwares_fma(webgpu, monkeypatch):
    """Mesa would share the product below, and round it. These sums need no rounding."""
    target = webgpu.backend.target
    fused = target._replace(features=target.features._replace(fused_fma=True))
    monkeypatch.setattr(webgpu.backend._queue, "_target", fused)
    main, a = kernel("a: InOut", "a[0] = vy.fma(a[0], a[1], 2.0) + a[0] * a[1]"), np.float32([3, 5])
    main[1](a)
    assert a[0] == 32 and "vec3u(a, b, c) ^ p[1].yzw" in main.inspect(1, a).source


def test_the_math_library_has_the_bits_of_the_cpu(webgpu):
    rng = np.random.default_rng(1)
    arrays = [awkward(rng)[:4096] for _ in range(3)]
    texts = "math.exp(x)", "math.log(x)", "math.sin(x)", "x % y"
    found = run(texts, arrays)
    with vy.device("cpu"):
        np.testing.assert_array_equal(found, run(texts, arrays))


def test_fast_math_is_the_hardwares_own_arithmetic(webgpu):
    x, y, z = arrays = np.random.default_rng(2).uniform(1, 9, (3, 999)).astype("f4")
    (found,) = run(["abs(-x * y + z - 99.0) / y"], arrays, "fast_math=True")
    np.testing.assert_allclose(found, abs(-x * y + z - 99) / y, rtol=1e-5)
    main = kernel("a: InOut", "a[0] = a[1] * a[2] + a[3]", options="fast_math=True")
    assert "rounded" not in main.inspect(1, x).source


def test_f64_has_the_bits_of_ieee_754_even_under_fast_math(webgpu):
    arguments = doubles.operands(COUNT, seed=1)
    out = np.zeros((len(doubles.EXPECTED), arguments.shape[1]))
    doubles.formulas(doubles.EXPECTED, "fast_math=True")[out.shape[1]](arguments, out)
    doubles.assert_as_numpy(arguments, out)


def test_the_f64_math_library_has_the_bits_of_the_cpu_and_one_copy_of_each_routine(webgpu):
    arguments = doubles.operands(4096)[:, :4096]
    main, (found, want) = doubles.formulas(["x**y"]), np.zeros((2, 1, 4096))
    main[4096](arguments, found)
    source = main.inspect(4096, arguments, found).source
    assert source.count("fn f64_fma(") == 1 and 1 < source.count("= f64_fma(") < 12
    with vy.device("cpu"):
        main[4096](arguments, want)
    np.testing.assert_array_equal(found, want)
