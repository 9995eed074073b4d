import numpy as np
import pytest
from library_cases import TYPES, around, assert_same, sample

import vyre as vy


@pytest.mark.parametrize("dtype", TYPES)
def test_the_first_extreme_of_every_type(dtype):
    a = sample(dtype, 5000)
    for values in (a, a[a == a]):
        assert_same(vy.ops.argmin(values), np.argmin(values))
        assert_same(vy.ops.argmax(values), np.argmax(values))


def test_extremes_at_the_edges_of_blocks():
    for position in around(32, 128, 4096):
        a = np.zeros(4098, np.float32)
        a[[position, -1]] = 1
        assert vy.ops.argmax(a) == vy.ops.argmin(-a) == position


def test_zeros_tie_and_indices_are_flat(device):
    a = np.float32([[1, 0.0], [-0.0, 1]])
    assert vy.ops.argmin(a) == 1


def test_an_empty_array_has_no_extreme():
    for function in (vy.ops.argmin, vy.ops.argmax):
        with pytest.raises(vy.ArgumentError, match="empty"):
            function(np.zeros(0, np.float32))


@pytest.mark.parametrize("dtype", ["bool", "i1", "u8", "f4"])
def test_any_and_all(dtype):
    for size in (0, 1, 4097):
        for fill, last in ((0, 0), (0, 1), (1, 0), (1, 1)):
            a = np.full(size, fill, dtype)
            a[-1:] = last
            assert_same(vy.ops.any(a), np.any(a))
            assert_same(vy.ops.all(a), np.all(a))


def test_nan_is_true_and_minus_zero_is_false(host_device):
    assert vy.ops.all(np.float32([[np.nan, 1]]))
    assert not vy.ops.any(np.float32([[-0.0, 0]]))


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("dtype", TYPES)
def test_searchsorted_for_every_type(dtype, side):
    for size in around(8, 256):
        a = np.sort(sample(dtype, size))
        v = np.concatenate([a, sample(dtype, 50, seed=1)])
        assert_same(vy.ops.searchsorted(a, v, side), np.searchsorted(a, v, side))


def test_searchsorted_takes_numbers_shapes_and_other_types(host_device):
    a = np.array([-1, 0.1, 0.1, 2, np.nan])
    for v in (0.1, 2, np.float32(0.1), np.int8([[2, -3], [0, 9]]), np.zeros(0)):
        assert_same(vy.ops.searchsorted(a, v, side="right"), np.searchsorted(a, v, side="right"))
    a, v = np.uint32([0, 2**24 + 1, 2**32 - 1]), np.int32([-1, 2**24 + 1])
    assert_same(vy.ops.searchsorted(a, v), np.searchsorted(a, v))
    assert vy.ops.searchsorted(a, np.float32(2**24), side="right") == 1


def test_searchsorted_takes_any_64_bit_python_integer():
    a = np.uint64([0, 2**63, 2**63 + 1, 2**64 - 1])
    keys = [-(2**63), -1, 2**63 - 1, 2**63, 2**63 + 1, 2**64 - 1]
    assert [vy.ops.searchsorted(a, key, side="right") for key in keys] == [0, 0, 1, 2, 3, 4]
    with pytest.raises(vy.ArgumentError, match=r"v is .* does not fit"):
        vy.ops.searchsorted(a, 2**64)


def test_searchsorted_refuses_an_unknown_side():
    for side in ("middle", 1):
        with pytest.raises(vy.ArgumentError, match='"left" or "right"'):
            vy.ops.searchsorted(np.ones(2), 1, side=side)


@pytest.mark.parametrize("dtype, index", list(zip(TYPES, [*TYPES[:9], "i4", "i8"], strict=True)))
def test_take_for_every_type_of_element_and_index(dtype, index):
    a, indices = sample(dtype, 300), np.arange(-128 if index[0] == "i" else 0, 128).astype(index)
    assert_same(vy.ops.take(a, indices), np.take(a, indices))


def test_take_flattens_and_keeps_the_shape_of_the_indices(device):
    a, indices = sample("f4", 12).reshape(3, 4).T, np.array([[0, -12], [11, -1], [5, 5]])
    assert_same(vy.ops.take(a, indices), np.take(a, indices))


def test_take_with_one_index_or_none():
    a = sample("f4", 5)
    assert_same(vy.ops.take(a, -2), a[-2])
    assert_same(vy.ops.take(a[:0], np.zeros(0, int)), a[:0])


@pytest.mark.parametrize("index", [5, -6, 2**32, -(2**63)])
def test_a_bad_index_is_reported_with_its_value(host_device, index):
    with pytest.raises(IndexError, match="below the array's size") as caught:
        vy.ops.take(host_device.array(sample("f4", 5)), np.array([0, index]))
    assert isinstance(caught.value, vy.Error)
    assert (caught.value.index, caught.value.length, caught.value.file) == (index, 5, None)


def test_indices_must_be_integers():
    with pytest.raises(vy.ArgumentError, match="integers"):
        vy.ops.take(np.ones(3), np.ones(1))


def test_numpys_search_in_a_program(host_device):
    def places(a, v):
        return np.searchsorted(a, v), np.searchsorted(a, v.T, "right"), np.searchsorted(a, v[0, 0])

    compiled, v = vy.program(places), sample("f4", 60).reshape(6, 10)
    for size in (0, 1, 2, 37):
        a = np.sort(sample("f4", size))
        for found, expected in zip(compiled(a, v), places(a, v), strict=True):
            assert_same(found, expected)
