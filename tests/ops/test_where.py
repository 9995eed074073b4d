import numpy as np
import pytest
from kernel_text import TYPES
from numpy.testing import assert_array_equal

import vyre as vy
from vyre.conform.case import random_values
from vyre.ir.types import BY_DTYPE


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


def test_where_mixes_types_as_numpy_does():
    mask, a, b = np.array([True, False]), np.int32([2**24 + 1, 0]), np.float32([1, 2])
    assert_array_equal(vy.ops.where(mask, a, b), np.where(mask, a, b), strict=True)
