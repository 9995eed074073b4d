"""NumPy's sorts, masks and histograms in a program, which lowering gives to the library."""

import numpy as np
import pytest
from library_cases import assert_same, sample

import vyre as vy


def agree(function, *calls):
    program = vy.program(function)
    for args in calls:
        for found, expected in zip(program(*args), function(*args), strict=True):
            assert_same(found, expected)


def test_rows_of_any_length_are_sorted_stably():
    def ordered(a):
        return np.sort(a, 1, "stable"), np.argsort(a, 1, "stable"), np.sort(a, 0, "stable")

    shapes = (300, 5), (2, 96), (130, 97), (3, 1025), (2, 20_000), (1, 1), (0, 3)
    agree(ordered, *([sample("f4", m * n).reshape(m, n)] for m, n in shapes))


def test_elements_move_in_place_of_their_positions_only_where_nothing_else_needs_those():
    def kept(a, b):
        alone, shared = a[a > 9], np.flatnonzero(b > 0)
        later = a[b < 0]
        a = a + 1
        return alone, shared, a[shared], later, a[b < 0], b[::-1][a > 99]

    agree(kept, *((sample("u4", size) % 200, sample("i4", size)) for size in (3000, 0, 1)))


def test_a_mask_in_a_loop_sees_each_steps_array():
    def thinned(a):
        while len(a) > 3:
            a = a[a > a.mean()] * 2
        return (a,)

    agree(thinned, [np.arange(5000.0)], [np.arange(2.0)])


def test_counts_of_any_step_and_type():
    def counted(places):
        np.add.at(thirds := np.zeros(50, np.int8), places, 3)
        np.add.at(more := np.ones(50, np.int64), places, 1)
        return thirds, more, np.histogram(places, 7, (-20, 30))[0]

    agree(counted, *([sample("i4", size) % 100 - 50] for size in (9000, 5, 0)))


@pytest.mark.parametrize("name", ["sort_buckets", "_copy_kept", "_count_apart"])
def test_numpy_gets_the_librarys_kernels(name):
    a = sample("u4", 9000) % 50
    with vy.profile() as profile:
        counted_in_order(a)
    assert any(name in entry.name for entry in profile.entries)


@vy.program
def counted_in_order(a):
    return np.bincount(np.sort(a[a > 3]))
