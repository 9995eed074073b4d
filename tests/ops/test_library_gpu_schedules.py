"""The kernels that a GPU gets, on devices that are quick or that report races."""

import itertools
import re

import numpy as np
import pytest
from library_cases import around, assert_same, compose, composed, maps, sample

import vyre as vy
from vyre.conform.large import orders
from vyre.trace.recording import Kind


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    def trace(function):
        program = vy.program(function)

        def run(*args):
            with monkeypatch.context() as patch:
                patch.setattr(Kind, "of", lambda device: Kind(is_gpu=True))
                return program(*args)

        return run

    return trace


@pytest.mark.parametrize("keys, values", [("u4", "i4"), ("f8", "u1"), ("i1", "f8")])
def test_tiles_sort_stably(as_on_a_gpu, keys, values):
    sort = as_on_a_gpu(lambda k, v: vy.ops.sort_by_key(k, v))
    for size in around(128, 640, 1024, 70_000):
        k, v = sample(keys, size), sample(values, size, seed=1)
        order = np.argsort(k, kind="stable")
        for found, expected in zip(sort(k, v), (k[order], v[order]), strict=True):
            assert_same(found, expected)


def test_scans_keep_their_order_and_their_roundings(as_on_a_gpu):
    scans = as_on_a_gpu(lambda x, m: (vy.ops.cumsum(x), vy.ops.accumulate(compose, m)))
    for size in around(32, 256, 8192, 65_536, 8192 * 256):
        x, m = np.random.default_rng(size).standard_normal(size, np.float32), maps(size)
        sums, composed = scans(x, m)
        assert_same(sums, vy.ops.cumsum(x))
        assert_same(composed, vy.ops.accumulate(compose, m))


@pytest.mark.parametrize("keys, values", [("u4", None), ("f8", "u1"), ("i1", "i4")])
def test_sweeps_sort_stably(cuda, keys, values):
    for size in (0, 1, 33, 3840, 7679, 7681, 50_001):
        k = sample(keys, size)
        if values is None:
            assert_same(vy.ops.sort(k), np.sort(k))
            assert_same(vy.ops.sort(k % 300 + 7), np.sort(k % 300 + 7))
            continue
        v, order = sample(values, size, seed=1), np.argsort(k, kind="stable")
        for found, expected in zip(vy.ops.sort_by_key(k, v), (k[order], v[order]), strict=True):
            assert_same(found, expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_scan_in_one_pass_has_the_roundings_of_the_others(cuda, dtype):
    for size in (0, 1, 255, 257, 8192, 8193, 65_536, 65_537, 140_000):
        x = np.random.default_rng(size).standard_normal(size).astype(dtype)
        assert_same(vy.ops.cumsum(x), orders.cumsum(x))


def test_a_scan_in_one_pass_keeps_its_operands_in_order(cuda):
    m = maps(140_000)
    expected = np.array(list(itertools.accumulate(m.tolist(), composed)), np.uint32)
    assert_same(vy.ops.accumulate(compose, m), expected)


def kept_and_counted(a):
    return *vy.ops.compress(a % 3 == 0, a, capacity=a.size), vy.ops.bincount(a % 7, length=7)


def test_compaction_and_counting(as_on_a_gpu):
    run = as_on_a_gpu(kept_and_counted)
    for size in around(32, 1024, 5000):
        a = sample("u4", size)
        kept, count, bins = run(a)
        assert_same(kept[:count], a[a % 3 == 0])
        assert_same(bins, np.bincount(a % 7, minlength=7))


@pytest.mark.parametrize("bins", [1, 3583, 3584])
def test_counting_on_both_sides_of_what_fits_shared_memory(cuda, bins):
    x = sample("u4", 40_000) % bins
    assert_same(vy.ops.bincount(x, length=bins), np.bincount(x, minlength=bins))
    x[-1] = bins
    with pytest.raises(vy.ArgumentError, match="negative or too large"):
        vy.ops.bincount(x, length=bins)


def test_there_are_no_races(as_on_a_gpu):
    a = sample("u1", 300)
    with vy.device("reference"):
        ordered, kept, count, _ = as_on_a_gpu(lambda a: (vy.ops.sort(a), *kept_and_counted(a)))(a)
    assert_same(ordered, np.sort(a))
    assert_same(kept[:count], a[a % 3 == 0])


def test_one_stored_program_gets_the_kernels_of_each_kind_of_device(cuda):
    a = np.arange(300, dtype=np.uint32)[::-1].copy()
    artifact = vy.compile(vy.program(lambda a: np.cumsum(np.sort(a))), a, optimise=False)
    for device in (cuda, vy.device("cpu"), cuda):
        with device, vy.profile() as profile:
            assert_same(artifact(a), np.cumsum(np.sort(a)))
        names = " ".join(entry.name for entry in profile.entries)
        assert ("_scan_tiles" in names) == ("_sweep" in names) == (device is cuda)
        assert ("sort_buckets" in names) == (device is not cuda)


def test_a_scan_that_is_summed_is_not_stored(cuda):
    v = sample("i4", 100_000) % 100
    artifact = vy.compile(vy.program(lambda v: (np.cumsum(v * 2) + 1).sum()), v, optimise=False)
    assert artifact(v) == (np.cumsum(v * 2) + 1).sum()
    stored = re.search(r"temporaries of ([\d,]+) bytes", artifact.explain())[1]
    assert int(stored.replace(",", "")) < v.nbytes // 10


def running(x, k):
    extremes = np.maximum.accumulate(x), np.minimum.accumulate(k)
    bits = (np.bitwise_and.accumulate(k | 7), np.bitwise_xor.accumulate(k))
    return *extremes, *bits, np.cumprod(k | 1), np.cumsum(k > 0, dtype=bool)


def test_every_combiner_scans(as_on_a_gpu):
    x, k = np.random.default_rng(0).standard_normal(9000), sample("i4", 9000)
    x[8500] = np.nan
    for found, expected in zip(as_on_a_gpu(running)(x, k), running(x, k), strict=True):
        assert_same(found, expected)


def test_rows_are_sorted_stably(as_on_a_gpu):
    run = as_on_a_gpu(lambda a: (np.sort(a), np.argsort(a)))
    for shape in (3, 700), (300, 2), (2, 0), (0, 2):
        a = sample("i1", shape[0] * shape[1]).reshape(shape)
        assert_same(run(a)[0], np.sort(a))
        assert_same(run(a)[1], np.argsort(a, kind="stable"))


def added_at(start, places, weights):
    np.add.at(sums := start.copy(), places, weights)
    np.add.at(sums, places, 0.1)
    return sums


def test_distinct_elements_are_numbered(as_on_a_gpu):
    def groups(keys):
        return np.unique(keys, return_index=True, return_inverse=True)

    keys = sample("u4", 700) % 90
    for found, expected in zip(vy.program(groups)(keys), groups(keys), strict=True):
        assert_same(found, expected)


def test_floats_are_added_at_their_places_in_numpys_order(as_on_a_gpu):
    rng = np.random.default_rng(0)
    given = rng.normal(size=30), rng.integers(-30, 30, 5000), rng.normal(size=5000)
    assert_same(as_on_a_gpu(added_at)(*given), added_at(*given))


def test_a_resident_graph_decides_the_device_and_so_the_kernels(cuda):
    g = vy.graph.Graph.from_edges(np.int32([0, 1]), np.int32([1, 2]), None, 300).to(cuda)
    program = vy.program(lambda g, source: vy.ops.cumsum(vy.graph.bfs(g, source)))
    with vy.device("cpu") as cpu, vy.profile() as profile:
        assert np.asarray(program(g, np.int32([0])))[:3].tolist() == [0, 1, 3]
        with pytest.raises(vy.ArgumentError, match=r"\.to\('cpu'\)"):
            program(g, cpu.array(np.int32([0])))
    assert any("_scan_tiles" in entry.name for entry in profile.entries)
