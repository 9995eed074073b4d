import numpy as np
import pytest
from kernel_text import TYPES
from numpy.testing import assert_allclose, assert_array_equal

import vyre as vy
from vyre.conform.case import random_values
from vyre.frontend.elementwise import OPERATIONS
from vyre.ir.types import BY_DTYPE

ANY = "less less_equal greater greater_equal equal not_equal minimum maximum"
ANY += " logical_and logical_or logical_xor logical_not"
BITS = "bitwise_and bitwise_or bitwise_xor invert"
ARITHMETIC = "add subtract multiply negative positive absolute square"
EXACT = {
    "b": f"{ANY} {BITS}",
    "i": f"{ANY} {BITS} {ARITHMETIC} floor_divide remainder left_shift right_shift",
    "f": f"{ANY} {ARITHMETIC} divide sqrt floor ceil trunc rint copysign isnan isinf isfinite",
}


def each(names):
    functions = [getattr(np, name) for name in names]
    return lambda a, b: [f(*(a, b)[: f.nin]) for f in functions]


@pytest.mark.parametrize("dtype", TYPES.values(), ids=TYPES)
def test_exact_operations_match_numpy(host_device, dtype):
    a, b = random_values(np.random.default_rng(0), BY_DTYPE[dtype], (2, 130))
    b[b == 0] = dtype.kind in "iu"
    names = EXACT[dtype.kind.replace("u", "i")].split()
    with np.errstate(all="ignore"):
        expected = each(names)(a, b)
    for name, got, want in zip(names, vy.program(each(names))(a, b), expected, strict=True):
        assert_array_equal(got, want, name, strict=True)


def test_every_other_function_is_close_to_numpy():
    names = sorted(OPERATIONS.keys() - {*" ".join(EXACT.values()).split(), "where", "copy"})
    a, b = np.array([[0.25, 0.75, 1.5], [2, 0.5, 3]])
    with np.errstate(all="ignore"), vy.device("reference"):
        results = zip(names, vy.program(each(names))(a, b), each(names)(a, b), strict=True)
    for name, got, want in results:
        assert_allclose(got, want, rtol=1e-14, err_msg=name)


@pytest.mark.parametrize(
    "shapes",
    [
        ((5,), (1,), (5,)),
        ((0,), (1,), (3, 1)),
        ((2, 1), (3,), (2, 3)),
        ((2, 1, 3, 1), (4, 1, 5), (5,)),
        ((2, 1, 2, 1, 2), (3, 1, 3, 1), (1,)),
    ],
)
def test_where_broadcasts_as_numpy_does(device, shapes):
    rng = np.random.default_rng(1)
    test, a, b = (rng.normal(size=shape) for shape in shapes)
    assert_array_equal(vy.ops.where(test > 0, a, b), np.where(test > 0, a, b), strict=True)


@pytest.mark.parametrize("dtype", TYPES.values(), ids=TYPES)
def test_where_keeps_the_type_of_its_array(host_device, dtype):
    a = random_values(np.random.default_rng(2), BY_DTYPE[dtype], (33,))
    assert_array_equal(vy.ops.where(a, a, True), np.where(a, a, True), strict=True)


@pytest.mark.parametrize("a, b", [(1, 0), (0.1, 0.2), (np.arange(2, dtype="i4"), 0.1)])
def test_where_gives_python_numbers_64_bits(a, b):
    mask = np.array([True, False])
    assert_array_equal(vy.ops.where(mask, a, b), np.where(mask, a, b), strict=True)


def test_where_numpy_and_kernels_differ_a_program_follows_kernels(host_device):
    @vy.program
    def mixed(i, x):
        return i + x, (i > 0) + (i > 1), (x * 1e30).astype(vy.i8)

    results = mixed(np.array([2], np.int32), np.ones(1, np.float32))
    assert [repr(result[0]) for result in results] == [
        repr(value) for value in (np.float32(3), np.int64(2), np.int8(127))
    ]
    with pytest.raises(ZeroDivisionError):
        vy.program(lambda i: 1 // i)(np.arange(3))
