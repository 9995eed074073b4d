import numpy as np
import pytest
from library_cases import assert_same, sample

import vyre as vy
from vyre.ops import grouping


def groups(keys):
    return np.unique(keys, return_index=True, return_inverse=True, return_counts=True)


compiled = vy.program(groups)


def check(keys):
    for found, expected in zip(compiled(keys), groups(keys), strict=True):
        assert_same(found, expected)


def test_few_or_many_groups():
    """The table keeps its first size, grows, or is given up for a sort."""
    rng = np.random.default_rng(0)
    for size, count in (0, 1), (1, 1), (2049, 7), (200_000, 20_000), (200_000, 90_000):
        labels = np.append(rng.integers(-(1 << 63), 1 << 63, count - 1), 0)
        check(keys := rng.choice(labels, size))
        check(np.sort(keys))


def test_keys_that_all_have_one_hash():
    hashed = np.arange(300, dtype=np.uint64) * np.uint64(pow(grouping._GOLDEN, -1, 1 << 64))
    check(np.tile(hashed ^ hashed >> 32, 20).view(np.int64))


@pytest.mark.parametrize("device", ["reference"], indirect=True)
def test_floats_have_one_nan_and_one_zero_and_there_are_no_races(device):
    keys = np.resize(np.append(np.float32([-0.0, np.nan, 0.0, -np.nan]), sample("f4", 20)), 100)
    check(keys)
    assert np.signbit(compiled(keys[[0, 2]])[0]).tolist() == [True]
