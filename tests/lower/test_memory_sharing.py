import numpy as np
import pytest
from program_samples import floats, mirror, through

import vyre as vy
from vyre import In, InOut, i32


def test_a_chain_of_temporaries_takes_turns_in_two_buffers(device):
    @vy.program
    def chain(x):
        for _ in "1234567":
            x = through(mirror, x)
        return x

    artifact = vy.compile(chain, floats(10))
    assert "6 temporaries of 240 bytes share 2 buffers of 80 bytes" in artifact.explain()
    assert artifact(floats(3)).tolist() == [2, 1, 0]


def test_what_a_loop_reads_at_its_start_outlives_what_it_makes_later(host_device):
    @vy.program
    def repeated(x):
        kept, total, flag = through(mirror, x), vy.zeros_like(x), vy.zeros(1, vy.i32)
        flag[:] = 3

        def body():
            total[:] += kept
            total[:] = through(mirror, through(mirror, total + 1))
            flag[:] -= 1

        vy.while_loop(flag, body, max_steps=3)
        return total

    for fuse in (True, False):
        assert vy.compile(repeated, floats(3), fuse=fuse)(floats(3)).tolist() == [9, 6, 3]


def test_a_temporary_that_one_iteration_leaves_for_the_next_is_stored(host_device):
    @vy.program
    def fibonacci(x):
        older, flag = vy.zeros_like(x), vy.zeros(1, vy.i32)
        flag[:] = 5

        def body():
            new = x + older
            older[:] = x
            x[:] = new
            flag[:] -= 1

        vy.while_loop(flag, body, max_steps=5)

    fibonacci(x := floats(3))
    assert x.tolist() == [0, 8, 16]


@vy.kernel
def spread(seen: In[i32], reached: InOut[i32], count: InOut[i32]):
    i = vy.global_id()
    if seen[i] and i + 1 < len(seen) and not seen[i + 1]:
        vy.atomic_max(reached, i + 1, 1)
        vy.atomic_add(count, 0, 1)


def stages(artifact):
    return [line.split(": ")[1] for line in artifact.explain().splitlines() if " over " in line]


def test_kernels_write_arguments_and_their_views_in_place(device):
    @vy.program
    def step(rows, counts):
        spread[rows.shape[1]](rows[0], rows[1], counts[1:])

    rows, counts = np.array([[1, 0, 1, 0], [0] * 4], np.int32), np.array([7, 1], np.int32)
    artifact = vy.compile(step, rows, counts, optimise=False)
    assert stages(artifact) == ["spread#0"] and "0 temporaries" in artifact.explain()
    artifact(rows, counts)
    assert (rows[1].tolist(), counts.tolist()) == ([0, 1, 0, 1], [7, 3])


def test_a_view_has_its_own_bounds(host_device):
    x = floats(8)
    with pytest.raises(IndexError, match="index 3 is out of range for x, of length 3"):
        vy.program(lambda x: mirror[4](x[:3], x[4:]))(x)
    assert x[:4].tolist() == [0, 1, 2, 3]


def test_nested_loops_of_kernels_run_in_place_and_stay_on_the_device(device):
    @vy.program
    def flood(seen):
        reached, count, rounds = vy.zeros_like(seen), vy.zeros((), i32), vy.zeros(1, i32) + 2

        def step():
            reached[:], count[...] = 0, 0
            spread[seen.size](seen, reached, count)
            seen[:] |= reached

        def run():
            seen[1:], count[...] = 0, 1
            vy.while_loop(count, step, max_steps=seen.size)
            rounds[:] -= 1

        vy.while_loop(rounds, run, max_steps=2)
        return reached

    seen = np.eye(9, dtype=np.int32)[0]
    artifact = vy.compile(flood, seen, optimise=False)
    assert "copy#" not in artifact.explain() and "1 temporaries of 4 bytes" in artifact.explain()
    before = device.stats.downloads
    assert (artifact(seen).tolist(), seen.tolist()) == ([0] * 9, [1] * 9)
    assert device.stats.downloads - before <= 2 or not device.capabilities.runs_scripts


@vy.kernel
def count_down(state: InOut[i32]):
    vy.atomic_add(state, vy.global_id(), -1)


def test_a_loop_tests_its_flag_and_its_limit_with_no_kernel_of_its_own(device):
    @vy.program
    def drain(state, limit):
        vy.while_loop(state, lambda: count_down[state.size](state), max_steps=limit)

    drain(np.array([1, 1], np.int32), 1)
    before, state = device.stats.launches, np.array([50, 70], np.int32)
    drain(state, 50)
    assert state.tolist() == [0, 20] and device.stats.launches - before <= 51
    with pytest.raises(vy.LimitError, match="max_steps=3") as caught:
        drain(state := device.array(np.array([5, 5], np.int32)), 3)
        device.synchronize()
    assert state.numpy().tolist() == [2, 2] and caught.value.file == __file__


@vy.kernel
def _double_first(a: vy.InOut):
    a[0] = 2 * a[0]


def test_a_branch_works_in_an_array_that_nothing_needs_afterwards():
    @vy.program
    def doubled(x, n):
        work, total = vy.empty(n, x.dtype), x[0] * 0
        work[0] = x[0]
        if x[1] > 0:
            _double_first[1](work)
            total = work[0]
        return total

    with vy.device("reference"):  # A copy would read the elements that nothing wrote.
        assert [doubled(np.array([3, k]), 100) for k in (1, 0)] == [6, 0]
