import math

import numpy as np
import pytest
from program_samples import floats, scale

import vyre as vy
from vyre import f32, i32, i64, u8


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (lambda x, k: x * k, (np.ones(2, f32), 0.1)),
        (lambda x, k: x * (k / 3), (np.ones(2), 0.1)),
        (lambda x, k: x * np.sqrt(k), (np.ones(2), 0.1)),
        (lambda x: x / np.sqrt(x.size), (np.ones(2),)),
        (lambda x, k: x * abs(-k), (np.ones(2, f32), 0.1)),
        (lambda x, k: x + k, (np.full(2, 200, u8), 100)),
        (lambda x, k: x < k, (np.ones(2, u8), 300)),
        (lambda x, k: x * k, (np.ones(2, f32), np.float64(0.1))),
        (lambda x, k: x + (k + 1), (np.full(2, 200, u8), np.int64(100))),
        (lambda x, k: x + (k + k) // 2, (np.ones(2, i32), np.uint8(200))),
        (lambda x, k: x + -k, (np.ones(2, i64), np.int8(-128))),
        (lambda x, k: x * (k * 3), (np.ones(2), np.float32(0.1))),
        (lambda x, k: x * np.minimum(1.0, k), (np.ones(2), math.nan)),
        (lambda x, k: x * np.maximum(1.0, k), (np.ones(2), math.nan)),
    ],
)
def test_scalars_have_the_types_and_values_that_numpy_gives_them(host_device, function, args):
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(vy.program(function)(*args), function(*args), strict=True)


def test_a_scalar_that_does_not_fit_the_other_operand_is_refused():
    with pytest.raises(OverflowError, match="300 does not fit") as caught:
        vy.program(lambda x, k: x + k)(np.ones(2, u8), 300)
    assert isinstance(caught.value, vy.Error)


def test_pythons_own_types_as_annotations_change_nothing():
    def scaled(x: np.ndarray, k: float, n: int = None, flag: bool = 2):  # noqa: RUF013
        return x * k * flag if n is None else x * n

    for args in [(2,), (np.ones(3),), (1, 0.5)]:
        found, expected = (f(np.arange(3), *args) for f in (vy.program(scaled), scaled))
        np.testing.assert_array_equal(found, expected, strict=True)


def test_an_annotated_integer_can_size_arrays():
    @vy.program
    def sized(n: int):
        return vy.zeros((n + 1) // 2)

    assert sized(5).shape == (3,)


def test_a_kernel_takes_a_scalar_that_the_program_computed(device):
    @vy.program
    def normalised(x, k: f32):
        scale[x.size](k * 2, x, x)
        scale[x.size](1 / x.max(), x, x)
        scale[x.size](x[-1] + x[1], x, x)

    normalised(x := floats(5), 4)
    assert x.tolist() == (floats(5) / 4 * 1.25).tolist()


def test_a_nested_program_rounds_its_scalars_as_it_does_alone(host_device):
    @vy.program
    def inner(x, k: f32):
        return x * k

    x = np.ones(1)
    assert inner(x, 0.1) == np.float32(0.1)
    assert vy.program(lambda x, k: inner(x, k))(x, 0.1) == np.float32(0.1)
    assert vy.program(lambda x: inner(x, 0.1))(x) == np.float32(0.1)


def test_a_scalar_that_decides_a_size_keeps_the_sign_of_its_zero(host_device):
    signed = vy.program(lambda k: (vy.zeros(1 + (k > 0)) + 1) * k)
    assert [np.signbit(signed(k)[0]) for k in (0.0, -0.0)] == [False, True]
