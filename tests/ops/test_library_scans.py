import functools
import itertools

import numpy as np
import pytest
from library_cases import TYPES, around, assert_same, compose, composed, latest, maps, sample

import vyre as vy
from vyre.conform.large import orders

IDENTITY = 1 << 16


@pytest.mark.parametrize("dtype", TYPES)
def test_cumsum_has_numpys_values_and_types(dtype):
    for size in (0, 1, 70_000):
        is_float = dtype[0] == "f"  # Small whole numbers add up exactly in any order.
        a = sample("i1", size).astype(dtype) if is_float else sample(dtype, size)
        assert_same(vy.ops.cumsum(a), np.cumsum(a))


def test_cumsum_flattens_and_takes_a_dtype():
    a = sample("i4", 600).reshape(20, 30).T
    assert_same(vy.ops.cumsum(a, dtype=vy.i32), np.cumsum(a, dtype=np.int32))
    assert_same(vy.ops.cumsum(np.int32([0, 2, -2]), dtype=bool), np.array([False, True, True]))
    assert_same(vy.ops.cumsum(3), np.cumsum(3))


def test_float_sums_have_one_order_on_every_device(device):
    a = np.random.default_rng(0).normal(size=700).astype(np.float32)
    expected, carry = [], np.float32(-0.0)
    for run in np.split(a, [256, 512]):
        expected.extend(np.cumsum(np.r_[carry, run])[1:])
        carry += np.cumsum(run)[-1]
    assert_same(vy.ops.cumsum(a), np.array(expected))


def test_float_sums_have_that_order_on_every_level():
    a = np.random.default_rng(0).standard_normal(2**24 + 140_000, np.float32)
    assert_same(vy.ops.cumsum(a), orders.cumsum(a))


def test_a_scan_does_not_swap_its_operands(host_device):
    a = np.r_[5, 0, 7, np.zeros(100_000, int)]
    assert_same(vy.ops.accumulate(latest, a), np.r_[5, 5, np.full(100_001, 7)])


def test_accumulate_around_the_edges_of_runs():
    for size in around(256, 512, 65_536, 131_072):
        a = maps(size)
        expected = np.array(list(itertools.accumulate(a.tolist(), composed)), np.uint32)
        assert_same(vy.ops.accumulate(compose, a), expected)


def test_accumulate_refuses_what_it_cannot_do():
    with pytest.raises(vy.ArgumentError, match="one axis"):
        vy.ops.accumulate(latest, np.ones((2, 2)))
    with pytest.raises(vy.ArgumentError, match=r"@vy\.func"):
        vy.ops.accumulate(np.add, np.ones(2))


def check_segments(values, offsets):
    start = IDENTITY + 3  # Not neutral, so it must count exactly once.
    slices = (values[a:b].tolist() for a, b in itertools.pairwise(offsets))
    expected = np.array([functools.reduce(composed, s, start) for s in slices], np.uint32)
    assert_same(vy.ops.segment_reduce(compose, values, offsets, start), expected)


def test_segments_keep_their_order(device):
    check_segments(maps(900), np.array([2, 2, 3, 40, 800, 800, 890]))


def test_segments_that_start_and_end_around_the_edges_of_runs():
    values = maps(200_000)
    for start, end in itertools.product([0, 255, 256, 257, 65_536], [65_536, 131_071, 196_865]):
        check_segments(values, np.array([0, start, end]))
    check_segments(values[:0], np.array([0, 0]))
    check_segments(values, np.array([7]))


@pytest.mark.parametrize("dtype", ["bool", "i1", "u8", "f8"])
def test_segments_of_other_types(dtype):
    values, offsets = np.array([1, 0, 0, 0, 1]).astype(dtype), np.array([0, 2, 2, 4, 5], "u1")
    found = vy.ops.segment_reduce(latest, values, offsets, values[1])
    assert_same(found, np.array([1, 0, 0, 1]).astype(dtype))


@pytest.mark.parametrize(
    "offsets", [[], [6], [0, 6], [-1, 2], [0, 3, 2], [0, 2**32], [0.0, 1.0], [False, True]]
)
def test_bad_offsets_are_refused(offsets):
    offsets = np.array(offsets) if offsets else np.zeros(0, int)
    with pytest.raises(vy.ArgumentError, match="offsets"):
        vy.ops.segment_reduce(compose, maps(5), offsets, IDENTITY)


def test_an_operator_of_the_wrong_type_is_reported_in_the_users_file():
    @vy.func
    def mean(a, b):
        return (a + b) / 2

    with pytest.raises(vy.CompileError, match="cannot store a float") as caught:
        vy.ops.accumulate(mean, np.ones(3, np.int32))
    assert caught.value.file == __file__


@pytest.mark.parametrize("identity", [-1, 0.5])
def test_the_identity_must_fit(identity):
    with pytest.raises(vy.ArgumentError, match="identity"):
        vy.ops.segment_reduce(compose, maps(5), np.array([0, 5]), identity)
    with pytest.raises(vy.ArgumentError, match="identity"):
        vy.ops.reduce(compose, maps(5), identity)
