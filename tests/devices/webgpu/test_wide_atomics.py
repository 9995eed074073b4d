"""WebGPU has atomics on 32 bits only. Each number here changes both words of an element."""

import numpy as np
import pytest
from kernel_text import kernel

import vyre as vy

COUNT = 64 * 200
STEP = 2**32 + 2**31 + 1


def has_locks(main, *arguments):
    return "record.locks" in main.inspect(COUNT, *arguments).source


def test_integers_are_gathered_with_a_carry_and_no_lock(webgpu):
    body = """
    i = vy.global_id()
    sums, marks = vy.shared(i64, 3), vy.shared(i64, 3)
    sums[i % 3] -= x[i]
    marks[i % 3] ^= x[i]
    total[i % 3] += x[i]
    vy.barrier()
    if vy.local_id() < 3:
        total[3 + vy.local_id()] += sums[vy.local_id()]
        out[vy.group_id(), vy.local_id()] = marks[vy.local_id()]
    """
    x = np.random.default_rng(0).integers(-(2**63), 2**63, 3 * COUNT)
    x[::2] >>= 31
    total, out = np.zeros(6, "i8"), np.zeros((COUNT // 64, 3), "i8")
    main = kernel("x: In, total: InOut, out: Out", body, options="workgroup=192")
    main[len(x)](x, total, out)
    sums = x.reshape(-1, 3).sum(0)
    np.testing.assert_array_equal(total, [*sums, *-sums])
    np.testing.assert_array_equal(out, np.bitwise_xor.reduce(x.reshape(-1, 64, 3), 1))
    assert "loop" not in main.inspect(len(x), x, total, out).source


@pytest.mark.parametrize("dtype", ["i8", "f8"])
def test_no_update_is_lost_and_no_old_value_is_torn(webgpu, dtype):
    body = f"""
    i, step = vy.global_id(), a.dtype({STEP})
    mine, tile, own = a.dtype(i + 1) * step, vy.shared(a.dtype, 1), vy.local(a.dtype, 1)
    seen[0, i] = vy.atomic_add(a, 0, step)
    seen[1, i] = vy.atomic_exchange(a, 1, mine)
    seen[2, i] = vy.atomic_add(tile, 0, step)
    vy.atomic_min(a, 2, -mine)
    vy.atomic_max(own, 0, mine)
    vy.atomic_max(a, 3, own[0])
    same[0] += step
    a[4] *= -1 if i else 3
    """
    a, seen = webgpu.array(np.array([0, 0, 0, 0, STEP], dtype)), np.zeros((3, COUNT), dtype)
    main = kernel("a: InOut, same: InOut, seen: Out", body, options="workgroup=64")
    main[COUNT](a, a, seen)
    assert has_locks(main, a, a, seen)
    found, steps = a.numpy(), np.arange(COUNT + 1) * STEP
    assert found[[0, 2, 3, 4]].tolist() == [2 * steps[-1], -steps[-1], steps[-1], -3 * STEP]
    assert len(set(seen[0])) == COUNT and not (seen[0] % STEP).any()
    np.testing.assert_array_equal(np.sort([*seen[1], found[1]]), steps)
    assert (np.sort(seen[2].reshape(-1, 64)) == steps[:64]).all()


def test_a_fault_leaves_no_lock_taken(webgpu):
    main = kernel("places: In, a: InOut", "a[places[vy.global_id()]] += 0.5")
    places, a = np.zeros(COUNT, "i4"), np.zeros(1)
    places[COUNT // 2 :: 3] = 1
    with pytest.raises(vy.KernelFault):
        main[COUNT](places, a.copy())
    main[COUNT](places * 0, a)
    assert a[0] == COUNT / 2 and has_locks(main, places, a)
