import numpy as np
import pytest
from library_cases import around, assert_same, sample

import vyre as vy
from vyre.ops import buckets, sample_sort, splitters

BUCKET = sample_sort.BUCKET


def check_sort_by_key(keys):
    values, order = np.arange(len(keys), dtype=np.int32), np.argsort(keys, kind="stable")
    found = vy.ops.sort_by_key(keys, values)
    assert_same(found[0], keys[order])
    assert_same(found[1], values[order])


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "f4", "u8", "i8", "f8"])
def test_every_type_sorts_in_numpys_order(dtype):
    """The widest types also move values. Each pair of types costs a compile."""
    for size in (0, 1, 2, 40, 1000, 9 * BUCKET):
        keys = sample(dtype, size)
        if keys.itemsize == 8:
            check_sort_by_key(keys)
        else:
            assert_same(vy.ops.sort(keys), np.sort(keys, kind="stable"))


def test_sizes_around_the_edges_of_runs_and_buckets():
    for size in around(4, 32, 64, 96, buckets._SHORT, BUCKET, 2 * BUCKET):
        a = sample("u4", size)
        assert_same(vy.ops.sort(a), np.sort(a))
        assert_same(vy.ops.argsort(a), np.argsort(a, kind="stable"))


@pytest.mark.parametrize("size", [3000, 7 * BUCKET + 77])
def test_keys_of_any_spread(size):
    rng = np.random.default_rng(size)
    for bits in (0, 1, 9, 11, 12, 22, 23, 34, 45, 56, 63):
        keys = rng.integers(0, 1 << bits, size) - (1 << bits) // 3
        check_sort_by_key(keys)
        check_sort_by_key(np.where(rng.random(size) < 0.9, keys >> bits // 2, keys))


def test_ordered_keys_and_empty_buckets():
    rising = np.arange(130 * BUCKET, dtype=np.uint32)
    for keys in (rising, rising[::-1], rising // 5000 * 999_983, rising % 7 << 29):
        assert_same(vy.ops.sort(keys), np.sort(keys))


def skewed_keys(size):
    rng = np.random.default_rng(0)
    even = rng.integers(0, 1 << 32, size, np.uint32)
    return {
        "even": even,
        "log-uniform": even >> rng.integers(0, 32, size, np.uint32),
        "clusters": (even & 0xE000_0FFF) + 12345,
        "sentinels": np.where(even % 3 == 0, even % 2 * 0xFFFF_FFFF, even // 7 % 100_000 + 1),
        "one common key": np.where(even % 3 == 0, 0x1234_5679, even),
        "a period": np.arange(size, dtype=np.uint32) % 1024 * 999_983,
    }


@vy.kernel(workgroup=32)
def classify(keys: vy.In, floors: vy.In, index: vy.In, plan: vy.In, found: vy.InOut):
    splitters.find_buckets(keys, len(keys), splitters.guide_of(floors, index, plan), found)


def test_skewed_keys_fill_buckets_evenly_unless_they_are_equal():
    choose = vy.program(lambda keys: splitters.choose_floors(keys, 100))
    for name, keys in skewed_keys(100_000).items():
        floors, *tables = choose(keys)
        classify[32](keys, floors, *tables, found := np.empty(keys.size, np.uint32))
        used = floors[: 1 + np.count_nonzero(floors)]
        assert np.array_equal(found, np.searchsorted(used, keys, "right") - 1), name
        for crowded in np.flatnonzero(np.bincount(found) > 8000):
            assert np.ptp(keys[found == crowded]) == 0, name
        assert_same(vy.ops.sort(keys), np.sort(keys))


def with_odd_floats(size):
    """Zeros and NaNs of both signs, and NaNs with payloads, which are all ties."""
    rng = np.random.default_rng(size)
    odd = np.uint32([0, 1 << 31, 0x7FC0_0000, 0xFFC0_0000, 0x7FC0_0123]).view(np.float32)
    return np.where(rng.random(size) < 0.2, rng.choice(odd, size), rng.standard_normal(size, "f"))


def test_ties_among_floats_keep_their_bits_and_their_order():
    for size in (70, 3 * BUCKET):
        a = with_odd_floats(size)
        assert vy.ops.sort(a).tobytes() == np.sort(a, kind="stable").tobytes()


def test_rows_of_any_length():
    sort = vy.program(lambda a: np.sort(a))
    for length in (0, 1, 9, 31, 32, 33, 64, 100, 160, 1024, 1025, 5000):
        a = with_odd_floats(150 * length).reshape(150, length)
        assert sort(a).tobytes() == np.sort(a, kind="stable").tobytes()


def test_nan_goes_last_and_zeros_keep_their_order(host_device):
    assert_same(vy.ops.sort(np.float32([2, np.nan, -1, 0.5])), np.float32([-1, 0.5, 2, np.nan]))
    a = np.float32([0.0, -np.nan, -0.0, 0.0, -0.0])
    assert_same(vy.ops.sort(a), a[[0, 2, 3, 4, 1]])


def test_buckets_have_no_races(device, monkeypatch):
    monkeypatch.setattr(sample_sort, "BUCKET", 70)
    monkeypatch.setattr(sample_sort, "_BATCH", 64)
    monkeypatch.setattr(buckets, "SORTERS", 2)
    monkeypatch.setattr(buckets, "_SHORT", 40)
    keys = sample("u2", 200) >> np.random.default_rng(0).integers(0, 9, 200, np.uint16)
    found = vy.program(lambda a: vy.ops.sort_by_key(a, a + 1))(keys)
    assert_same(found[0], np.sort(keys))
    assert_same(found[1], np.sort(keys) + 1)


def test_values_may_be_of_another_type_and_inputs_are_unchanged():
    keys, values = sample("u4", 2000)[::2], sample("f8", 1000)[::-1]
    before, order = keys.copy(), np.argsort(keys, kind="stable")
    assert_same(vy.ops.sort_by_key(keys, values)[1], values[order])
    assert_same(keys, before)


def test_an_array_of_several_axes_needs_axis_none():
    a = sample("u4", 24).reshape(2, 3, 4).T
    assert_same(vy.ops.sort(a, axis=None), np.sort(a, axis=None))
    for function in (vy.ops.sort, vy.ops.argsort):
        with pytest.raises(vy.ArgumentError, match="axis=None"):
            function(a)
    with pytest.raises(vy.ArgumentError, match="axis 1"):
        vy.ops.sort(a.ravel(), axis=1)


@pytest.mark.parametrize("keys, values", [(3, 2), (2, 3), (0, 1), (1, 0)])
def test_each_key_needs_one_value(keys, values):
    with pytest.raises(vy.ArgumentError, match="one value for each key"):
        vy.ops.sort_by_key(np.ones(keys, np.uint32), np.ones(values, np.int32))
