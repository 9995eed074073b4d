import numpy as np
import pytest
from library_cases import assert_same, sample

import vyre as vy
from vyre import ops


@vy.func
def add(a, b):
    return a + b


@vy.program
def summary(x, w):
    distinct, count = ops.unique(x, capacity=x.size)
    counts = ops.bincount(x, length=16)
    ends = ops.cumsum(counts)
    large = ops.bitset.pack(x > 7)
    return {
        "distinct": distinct,
        "count": count,
        "ordered": ops.take(w, ops.argsort(x)),
        "sums": ops.segment_reduce(add, ops.sort_by_key(x, w)[1], ends, 0),
        "weighed": ops.bincount(x, w, length=16),
        "median": ops.searchsorted(ends, x.size // 2),
        "commonest": ops.argmax(counts),
        "large": ops.bitset.count(large),
        "agrees": ops.all(ops.bitset.unpack(large, x.size) == (x > 7)),
    }


def check_summary(program, size):
    x, w = sample("u1", size) % 16, sample("i2", size, seed=1).astype(np.int32)
    found, distinct, counts = program(x, w), np.unique(x), np.bincount(x, minlength=16)
    assert_same(found["distinct"], np.pad(distinct, (0, size - len(distinct))))
    assert_same(found["ordered"], w[np.argsort(x, kind="stable")])
    assert_same(found["sums"], np.int32([w[x == k].sum() for k in range(1, 16)]))
    assert_same(found["weighed"], np.array([w[x == k].sum() for k in range(16)], float))
    assert found["median"] == np.searchsorted(np.cumsum(counts), size // 2)
    assert (found["count"], found["commonest"]) == (len(distinct), counts.argmax())
    assert (found["large"], found["agrees"]) == ((x > 7).sum(), True)


def test_operations_compose_in_one_program(host_device):
    check_summary(summary, 40)


def test_one_artifact_takes_any_size():
    artifact = vy.compile(summary, np.ones(9, np.uint8), np.ones(9, np.int32))
    for size in (0, 1, 5000):
        check_summary(artifact, size)


def test_operations_work_in_a_loop():
    @vy.program
    def rounds(a):
        x, flag = a.copy(), vy.zeros(1, bool)
        flag[...] = True

        def body():
            x[:] = ops.sort(x // 3 ^ x // 4)
            flag[...] = ops.any(x)

        vy.while_loop(flag, body, max_steps=99)
        return x

    assert_same(rounds(sample("u1", 500)), np.zeros(500, np.uint8))


def test_a_size_that_depends_on_data_is_exact_in_a_program():
    def exact(xp, a):
        return xp.unique(a), xp.flatnonzero(a), xp.compress(a > 4, a), xp.bincount(a)

    program = vy.program(lambda a: exact(ops, a))
    for size in (100, 0, 3):
        a = sample("u1", size) % 9
        for found, expected in zip(program(a), exact(np, a), strict=True):
            assert_same(found, expected)


def test_passing_a_capacity_is_a_fault_even_if_only_the_count_is_used(host_device):
    with pytest.raises(vy.KernelFault, match="larger capacity"):
        vy.program(lambda a: ops.flatnonzero(a, capacity=a.size // 2)[1])(np.ones(4, bool))


def test_resident_arrays_give_resident_results(host_device):
    host = np.uint8([3, 0, 1, 3])
    a = host_device.array(host)
    for name in ("unique", "flatnonzero", "bincount", "cumsum", "argmax"):
        result = getattr(ops, name)(a)
        assert isinstance(result, vy.Array) and result.device is host_device
        np.testing.assert_array_equal(result.numpy(), getattr(np, name)(host), strict=True)
    assert ops.compress(host, a).numpy().tolist() == [3, 1, 3]


def test_only_the_count_is_read_back(cuda):
    a = cuda.array(np.uint8([3, 0, 1, 3]))
    before = cuda.stats.downloaded_bytes
    assert ops.flatnonzero(a).shape == (3,)
    assert cuda.stats.downloaded_bytes - before == 8


def test_the_thread_count_changes_no_bit(monkeypatch):
    a = np.random.default_rng(0).normal(size=300_000).astype(np.float32)
    offsets, results = np.array([0, 5, 200_000, 300_000]), []
    for threads in ("1", "2", "7"):
        monkeypatch.setenv("VYRE_NUM_THREADS", threads)
        found = [ops.cumsum(a), ops.reduce(add, a, 1.0), ops.segment_reduce(add, a, offsets, 1.0)]
        results.append([part.tobytes() for part in (*found, ops.sort(a), ops.flatnonzero(a))])
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("value", [None, "abc", (1, 2), [1, 2], np.ones(2, complex)])
def test_what_is_not_an_array_is_refused(value):
    for function in (ops.sort, ops.cumsum, ops.unique, ops.flatnonzero, ops.bincount, ops.any):
        with pytest.raises(vy.ArgumentError):
            function(value)
