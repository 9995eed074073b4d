"""A program runs as one graph launch, and its loops are decided on the device."""

import gc
import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from devices.cuda import stand_in
from devices.cuda.samples import held_when_idle, numbers, scale
from devices.cuda.stand_in import isolated

import vyre as vy
from vyre import In, InOut, Out, f32, i32
from vyre.devices.cuda import queue, scripts
from vyre.errors import Code
from vyre.runtime.steps import Repeat, Run, Script, Slot, Span


@vy.kernel
def count_down(left: InOut[i32], total: InOut[i32], amount: i32):
    left[0] -= 1
    total[0] += amount


@vy.kernel
def put(a: Out[i32], value: i32):
    a[0] = value


@vy.program
def multiply(left, total, amount, offset):
    vy.while_loop(left, lambda: count_down[1](left, total, amount), max_steps=50)
    scale[1](total, 1, offset)


def product(device, steps, amount, offset=0):
    left, total = device.array(np.int32([steps])), device.zeros(1, i32)
    multiply(left, total, amount, offset)
    return total


def counted(*names):
    return np.array([stand_in.count(name) for name in names])


@pytest.mark.parametrize("steps", [0, 1, 49, 50])
def test_a_loop_runs_until_its_flag_is_clear(cuda, steps):
    assert product(cuda, steps, 3, 7).numpy().tolist() == [3 * steps + 7]


def test_reaching_max_steps_stops_later_stages_and_is_raised_once_by_the_next_wait(cuda):
    total = product(cuda, 51, 3, 7)
    with pytest.raises(vy.LimitError, match="max_steps=50") as caught:
        cuda.synchronize()
    assert caught.value.code == Code.TOO_MANY_STEPS
    assert "vy.while_loop(left" in caught.value.location.text
    assert total.numpy().tolist() == [150]
    assert product(cuda, 50, 1).numpy().tolist() == [50]


def test_an_inner_loop_counts_its_steps_afresh_each_time(cuda):
    @vy.program
    def nested(outer, total, width):
        inner = vy.empty(1, i32)

        def row():
            put[1](inner, width)
            vy.while_loop(inner, lambda: count_down[1](inner, total, 1), max_steps=4)
            count_down[1](outer, total, 100)

        vy.while_loop(outer, row, max_steps=6)

    def run(height, width):
        nested(np.int32([height]), total := np.int32([0]), width)
        return total[0]

    assert [run(6, 4), run(3, 0), run(0, 9)] == [624, 300, 0]
    for sizes, limit in ((6, 5), 4), ((7, 4), 6):
        with pytest.raises(vy.LimitError, match=f"max_steps={limit}"):
            run(*sizes)


def test_a_fault_ends_its_loop_and_is_what_gets_raised(cuda):
    @vy.kernel
    def mark(at: InOut[i32], marks: Out[i32]):
        marks[at[0]] = 1
        at[0] += 1

    @vy.program
    def overrun(at, marks):
        vy.while_loop(at, lambda: mark[1](at, marks), max_steps=2**31 - 1)
        put[1](marks, 9)

    marks = cuda.zeros(4, i32)
    overrun(cuda.array(np.int32([1])), marks)
    with pytest.raises(IndexError, match=r"index 4 is out of range for marks"):
        cuda.synchronize()
    assert marks.numpy().tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("dtype", [*"?bBhHiIqQfd"])
def test_any_bit_of_a_flag_sets_it_except_the_sign_of_a_float(cuda, dtype):
    dtype = np.dtype(dtype)
    size = dtype.itemsize
    script = Script([Repeat(Span(Slot(0), 0, dtype, (1,), (size,)), [], 3, None)], [None])

    def is_endless(bits):
        raw = b"\xff" * size + bits.to_bytes(size, "little") + b"\xff" * size
        flags = cuda.array(np.frombuffer(raw, dtype))
        try:
            cuda.backend.run([Run(script, [flags[1:2]._borrow()[1]])]).wait()
        except vy.LimitError:
            return True
        return False

    for bits in (0, *(1 << k for k in range(8 * size))):
        value = np.frombuffer(bits.to_bytes(size, "little"), dtype)[0]
        assert is_endless(bits) == bool(value != 0), bits


def test_a_program_may_have_no_launches(cuda):
    @vy.program
    def nothing(a):
        scale[a.size](a, 2, 0)

    before = cuda.stats.launches
    nothing(cuda.empty(0, i32))
    cuda.synchronize()
    assert cuda.stats.launches == before


def test_calls_follow_their_pointers_and_scalars_without_waiting_in_between(cuda):
    rng = np.random.default_rng(0)
    lefts = [cuda.zeros(1, i32) for _ in range(2)]
    totals, expected = cuda.zeros(3, i32), np.zeros(3, np.int32)
    choice = np.zeros(4, int)
    for _ in range(150):
        choice[rng.choice(4, p=[0.1, 0.1, 0.1, 0.7])] = rng.integers(1000)
        left, at, amount, offset = lefts[choice[0] % 2], choice[1] % 3, *map(int, choice[2:])
        put[1](left, 2)
        multiply(left, totals[at : at + 1], amount, -offset)
        expected[at] += 2 * amount - offset
    assert totals.numpy().tolist() == expected.tolist()


def test_scalars_that_compare_equal_may_still_differ(cuda):
    @vy.kernel
    def times(x: In[f32], factor: f32, out: Out[f32]):
        out[0] = x[0] * factor

    program = vy.program(lambda x, factor, out: times[1](x, factor, out))
    x, out = cuda.array(np.float32([1])), cuda.empty(1)
    for factor in (0.0, -0.0, math.nan, 0.0):
        program(x, factor, out)
        assert str(out.numpy()[0]) == str(factor)


def test_threads_share_a_program(cuda):
    def work(amount):
        return [int(product(cuda, steps, amount).numpy()[0]) for steps in range(10)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [[k * n for n in range(10)] for k in range(8)]


@isolated
def test_a_call_is_one_graph_launch_and_one_wait_and_copies_only_its_ends():
    @vy.program
    def halve(x):
        y, flag = x.copy(), vy.empty(1, i32)
        flag[0] = 1

        def body():
            y[:] = y * 0.5
            flag[:] = y.max() > 1

        vy.while_loop(flag, body, max_steps=200)
        return y

    names = "cuGraphLaunch waits cuLaunchKernel cuMemcpyHtoDAsync cuMemcpyDtoHAsync".split()
    with vy.device("cuda:1"):
        halve(np.float32([0, 0]))  # The first loop of all waits, to load the kernel that steers it.
        for steps in (1, 5, 100):
            before = counted(*names)
            assert halve(np.float32([2.0**steps, 0])).tolist() == [1, 0]
            # The second copy to the host is of the fault record.
            assert (counted(*names) - before).tolist() == [1, 1, 0, 1, 2]


@isolated
def test_graphs_are_reused_then_updated_outside_loops_and_rebuilt_otherwise():
    device, many = vy.device("cuda"), scripts.MAX_GRAPHS
    left, total = device.zeros(1, i32), device.zeros(1, i32)
    names = "cuGraphCreate", "cuGraphExecKernelNodeSetParams"

    def cost(amount, offset):
        before = counted(*names)
        multiply(left, total, amount, offset)
        return tuple(counted(*names) - before)

    assert [cost(1, k) for k in range(many)] == [(1, 0)] * many
    calls = stand_in.count("calls")
    with mock.patch.object(scripts, "packed", None):  # No stage is looked at.
        assert [cost(1, k) for k in range(many)] == [(0, 0)] * many
    assert stand_in.count("calls") - calls == 2 * many  # Find the context, and launch.
    assert (cost(1, 100), cost(2, 100)) == ((0, 1), (1, 0))
    assert stand_in.count("waits") == 1  # To load the kernel that steers loops.
    for amount in range(3 * queue.MAX_RETIRED):
        cost(amount, 0)
        assert stand_in.count("graphs") <= many + queue.MAX_RETIRED
    assert total.numpy().tolist() == [2 * sum(range(many)) + 200]
    assert counted("graphs", "executable graphs").tolist() == [many, many]


def fresh_program():
    return vy.program(multiply.__wrapped__)


@isolated
def test_a_dead_program_finishes_reports_its_loop_and_then_leaves_nothing():
    device = vy.device("cuda")
    zero, total = device.array(numbers(1)), device.zeros(1, i32)
    multiply(zero, total, 1, 0)
    idle = held_when_idle(device)
    fresh_program()(device.array(np.int32([99])), total, 1, 0)
    gc.collect()
    queue.MAX_RETIRED = 1
    multiply(zero, total, 1, 0)  # This tidies up while the fault is in the record.
    with pytest.raises(vy.LimitError, match="max_steps=50"):
        device.synchronize()
    assert total.numpy().tolist() == [50]
    assert held_when_idle(device) == idle


@isolated
def test_whichever_call_fails_nothing_is_leaked_and_the_next_run_is_right():
    device, scripts.MAX_GRAPHS = vy.device("cuda"), 1
    left, total = device.empty(1, i32), device.empty(1, i32)

    def run(program, amount, offset):
        device.run(upload=[(left, np.int32([2])), (total, numbers(1))])
        program(left, total, amount, offset)
        assert total.numpy().tolist() == [2 * amount + offset]

    run(multiply, 1, 1)
    gc.freeze()  # Or collecting would take most of the time.
    idle = held_when_idle(device)
    calls = """cuGraphCreate cuGraphConditionalHandleCreate cuGraphAddKernelNode cuGraphAddNode
        cuGraphInstantiateWithFlags cuGraphExecKernelNodeSetParams cuGraphLaunch""".split()
    for call in calls:
        for after in itertools.count():
            program, failed = fresh_program(), []
            stand_in.fail(call, stand_in.UNKNOWN, after)
            for scalars in (1, 1), (1, 2), (3, 2):  # Build, update, rebuild.
                try:
                    run(program, *scalars)
                except vy.DeviceError as error:
                    failed.append(error.code)
                    run(program, *scalars)
            del program
            assert held_when_idle(device) == idle, (call, after)
            if not failed:
                break
            assert failed == [Code.DEVICE_FAILED]
        assert after, call
        stand_in.spare(call)


@isolated
def test_without_conditional_nodes_the_host_tests_the_flag():
    device = vy.device("cuda")
    stand_in.fail("cuGraphConditionalHandleCreate", stand_in.NOT_SUPPORTED)
    assert product(device, 5, 3, 7).numpy().tolist() == [22]
    assert counted("refusals", "graphs").tolist() == [1, 0]
