"""A number whose width nobody named is Python's: an integer is exact, and a float is a double."""

import math

import numpy as np
import pytest
from frontend import python_numbers
from kernel_text import assert_values, kernel

import vyre as vy
from vyre import In, InOut, Out, f32, f64, i32, i64, u8, u32, u64


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_kernels_give_what_cpython_gives(first):
    with vy.device("reference"):
        assert sum(map(python_numbers.check, range(first, first + 20))) > 40


def test_random_kernels_give_it_on_every_device(device):
    assert sum(map(python_numbers.check, range(100, 104))) > 8


def test_an_item_at_a_variable_index_is_exact_even_where_the_index_is_known(host_device):
    setup = "k = 0\nk = 1\nsizes = vy.local(i32, (2, 3)[k])"
    expected = {
        "(7, 9)[k] * x[0]": 9 * 255,
        "(7, -5)[k & 1] * x[0]": -5 * 255,
        "((1, 2), (3, 4))[k][0] + x[0]": 3 + 255,
        "(7, 9)[i32(1)] - x[0]": 9 - 255,
        "len(sizes)": 3,
    }
    exact = {f"i64({text})": i64(value) for text, value in expected.items()}
    assert_values(exact | {"(7, 9)[1] * x[0]": u8(9 * 255 % 256)}, setup, x=u8([255]))


def test_floats_are_doubles_wherever_they_are_put(device):
    above = "@vy.func\ndef times(x, factor):\n    return x * factor\nSTEPS = 0.1, 0.2"
    setup = """
        dt = 0.1
        w = 2 * math.pi
        steps = 0.1, 0.2
        total = 0.0
        for step in STEPS:
            total += step * x[0]
        basel = 0
        for j in range(99_990, 100_001):
            basel += 1.0 / (j * j)
        count = 2.0**24
        for _ in range(3):
            count += 1.0
    """
    expected = {
        "dt * x[0]": 0.1,
        "steps[0] * x[0]": 0.1,
        "steps[n - 6] * x[0]": 0.1,
        "times(x[0], dt)": 0.1,
        "total": 0.1 + 0.2,
        "w * x[1]": 2 * math.pi * 1e6,
        "x[0] * (1 / len(x))": 1 / 6,
        "basel": sum(1.0 / (j * j) for j in range(99_990, 100_001)),
        "count": 2**24 + 3,
        "n * 0.1": 6 * 0.1,
        "n / 7": 6 / 7,
        "math.sqrt(n)": math.sqrt(6),
        "len(x) ** -2": 6**-2,
        "float(y[0]) * 0.1": 3 * 0.1,
    }
    arguments = {"x": f64([1, 1e6, 0, 0, 0, 0]), "y": f32([3]), "n": i32(6)}
    assert_values({k: f64(v) for k, v in expected.items()}, setup, above, **arguments)


def test_an_unnamed_float_is_rounded_where_it_meets_an_f32(device):
    setup = """
        third = 1 / len(y)
        s = 0.0
        for k in range(len(y)):
            if k:
                s += y[k]
        place = speed = 0.0
        for k in range(len(y)):
            place += speed * 0.1
            speed += y[k]
        y[0] = third
    """
    y = f32([0, 0.1, 0.7])
    expected = {"third * y[1]": f32(1 / 3) * y[1], "s": y[1] + y[2], "place": y[1] * f32(0.1)}
    assert_values(expected | {"y[0]": f32(1 / 3), "y[0] == third": np.True_}, setup, y=y)


def test_a_path_that_meets_no_f32_loses_nothing_to_one(device):
    setup = """
        count, latest = 2.0**24, float(t)
        for _ in range(3):
            count += 1.0
            if y[0] < 0:
                count = latest = y[0]
    """
    expected = {
        "count": 2**24 + 3,
        "latest": 1700000001.5,
        "y[0] if y[0] < 0 else len(y) + 2**24": 2**24 + 1,
    }
    assert_values({k: f64(v) for k, v in expected.items()}, setup, y=f32([1]), t=f64(1700000001.5))


def test_what_comes_from_64_bit_data_is_rounded_only_by_a_store(device):
    setup = """
        n, cell = len(x), vy.local(float, 1)
        cell[0] = 0.1
        y[1], y[2] = x[0] / 1000, cell[0]
    """
    expected = {
        "(x[0] - n) / 1000 + y[0]": f64(1700000001.5),
        "cell[0] * y[0]": f64(0.05),
        "y[1]": f32(1700000001.001),
        "y[2]": f32(0.1),
        "vy.clz(x[0] - n)": i64(64 - (1700000001000).bit_length()),
    }
    assert_values(expected, setup, x=i64([1700000001001]), y=f32([0.5, 0, 0]))


def test_integers_are_exact(device):
    setup = """
        s = t = 0
        for k in range(99_000, 100_000):
            s += k * k
        t += x[0]; t += x[1]; t += x[2]
        for k in (3,):
            three = k
        n = len(x)
    """
    expected = {
        "s": i64(sum(k * k for k in range(99_000, 100_000))),
        "t": i64(3e9),
        "n * x[0]": i64(3e9),
        "int(big[0])": i64(1.7e12),
        "int(f32(big[0]))": i64(f32(1.7e12)),
        "int(long[0])": i64(1.7e12),
        "n**39": i64(3**39),
        "2 ** (n * 20)": i64(2**60),
        "1 << n * 20": i64(2**60),
        "vy.popcount(n << 40)": i64(2),
        "vy.clz(n)": i64(30),
        "vy.bitcast(f32, n << 30)": f32(-2),
        "u8(n * 100)": u8(44),
        "three * x[0]": i32(3e9 - 2**32),  # A constant takes the other's type, even in a variable.
        "u64(top[0] - n)": u64(2**64 - 4),
        "u64(top[0] + (1 - n))": u64(2**64 - 3),
        "u64(top[0] & -n)": u64(2**64 - 3),
        "n - (top[0] >> 1)": i64(4 - 2**63),
        "top[0] % n - 1": i64(-1),
        "int(top[0] - 5) - int(top[0])": i64(-5),
        "max(top[0] >> 63, -n)": i64(1),
        "min(top[0], -n)": i64(-3),
        "(2, 3, 4, 5)[n] * x[0]": i64(5e9),
    }
    arrays = {"x": i32([1e9] * 3), "big": f64([1.7e12]), "long": i64([1.7e12])}
    assert_values(expected, setup, top=u64([2**64 - 1]), **arrays)


@vy.kernel
def overflow(which: int, n: int, t: float, small: InOut[u8], real: Out[f32], wide: Out[i64]):
    if which == 0:
        small[0] = n
    elif which == 1:
        real[0] = n
    elif which == 2:
        wide[0] = n * n // 4
    elif which == 3:
        wide[0] = int(t)
    elif which == 4:
        wide[0] = abs(-n - 1) // 4
    elif which == 5:
        wide[0] = 3**n
    else:
        small[which - 6] += n


@pytest.mark.parametrize(
    ("which", "fits", "too_large"),
    [
        (0, 255, 256),
        (0, 0, -1),
        (1, 2**40, 2**40 + 1),
        (2, 3037000499, 3037000500),
        (3, -(2.0**63), 2.0**63),
        (3, 0.0, math.nan),
        (4, 2**63 - 2, 2**63 - 1),
        (5, 39, 40),
        (6, 155, 156),
    ],
)
def test_an_integer_that_does_not_fit_is_a_fault(device, which, fits, too_large):
    def launch(value):
        n, t = (0, value) if isinstance(value, float) else (value, 0)
        overflow[1](which, n, t, u8([100]), f32([0]), i64([0]))

    launch(fits)
    with pytest.raises(OverflowError) as caught:
        launch(too_large)
    assert isinstance(caught.value, vy.KernelFault) and caught.value.code == "VY0406"
    assert caught.value.file == __file__


@vy.kernel
def keep(n: int, t: float, whole: Out[int], real: Out[float]):
    whole[0], real[0] = n, t


def test_parameters_keep_their_values_however_large(device):
    real = f64([0])
    for n in (5, 2**31, -(2**31) - 1, 7, 2**63 - 1):
        keep[1](n, 1700000001.5, whole := i64([0]), real)
        assert (whole[0], real[0]) == (n, 1700000001.5)
    keep[1](2**64 - 1, 0, whole := u64([0]), real)
    assert whole[0] == 2**64 - 1
    with pytest.raises(vy.ArgumentError, match="does not fit"):
        keep[1](2**64, 0, whole, real)


def test_parameters_keep_their_values_in_a_program(host_device):
    @vy.program
    def both(n: int, t: float, x):
        whole, real = vy.zeros(1, int), vy.zeros(1, float)
        keep[1](n * x.size, t, whole, real)
        return whole, real, x * t

    for n in (1, 2**40):
        whole, real, scaled = both(n, 0.1, np.ones(3, f32))
        assert (whole.tolist(), real.tolist(), scaled.dtype) == ([3 * n], [0.1], f32)


def test_an_artifact_tells_float_from_f64():
    made = kernel("kind: Const, y: InOut[f32]", "y[0] = f32(kind(0.1) * y[0])")

    @vy.program
    def scale(y, kind):
        made[1](kind, y)

    artifact = vy.compile(scale, f32([3]), float)
    with pytest.raises(vy.ArgumentError, match="compiled for kind=float"):
        artifact(f32([3]), f64)


def test_int_and_float_stand_for_families_of_arrays(host_device):
    keep[1](3, 0.1, whole := u8([0]), real := f32([0]))
    assert (whole[0], real[0]) == (3, f32(0.1))
    with pytest.raises(vy.ArgumentError, match="whole must hold integers, not f32"):
        keep[1](3, 0.1, f32([0]), real)
    with pytest.raises(vy.ArgumentError, match="real must hold floats, not u8"):
        keep[1](3, 0.1, whole, u8([0]))


def test_int_and_float_as_dtypes_have_64_bits(host_device):
    assert (host_device.zeros(1, int).dtype, host_device.empty(1, float).dtype) == (i64, f64)
    setup = "a, b = vy.local(int, 1), vy.local(float, 1)\na[0], b[0] = 2**40, 0.1"
    assert_values({"a[0]": i64(2**40), "b[0]": f64(0.1), "b.dtype == float": np.True_}, setup)


def test_a_counter_of_random_numbers_does_not_wrap(host_device):
    main = kernel("out: Out[u32]", "i = vy.global_id()\nout[i] = vy.random_u32(1, i * 2**31 + 7)")
    named = kernel("c: u64, out: Out[u32]", "out[0] = vy.random_u32(1, c)")
    main[4](found := np.zeros(4, u32))
    named[1](2**32 + 7, expected := np.zeros(1, u32))
    assert found[2] == expected[0] and len(set(found)) == 4


@vy.kernel(workgroup=32)
def total(x: In[i64], out: InOut[i64]):
    whole = vy.subgroup_sum(int(x[vy.global_id()]))
    if vy.local_id() == 0:
        out[0] += whole


def test_sums_across_invocations_are_exact_too(device):
    x = np.full(64, 2**57 - 1)
    total[64](x, out := i64([0]))
    assert out[0] == 2**63 - 64
    for too_large in (x + 1, x[:32] * 2 + 2):
        with pytest.raises(OverflowError):
            total[len(too_large)](too_large, i64([0]))
