from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from devices.cpu.processes import script
from kernel_text import kernel

import vyre as vy
from vyre.devices.cpu import executable

# `work` gives each invocation a different amount to do. `wait` runs until flags[1] is set.
PRELUDE = """
import os, signal, sys, threading, time, warnings
import numpy as np
import vyre as vy
from vyre import InOut, Out, i32, i64

os.environ["VYRE_NUM_THREADS"] = "3"
warnings.simplefilter("ignore", DeprecationWarning)  # Of a fork while there are threads.

@vy.kernel
def work(out: Out[i64]):
    i, total = vy.global_id(), i64(0)
    for k in range(i):
        total += k
    out[i] = total

@vy.kernel
def wait(flags: InOut[i32]):
    vy.atomic_add(flags, 0, 1)
    while vy.atomic_add(flags, 1, 0) == 0:
        pass

def works(n=5000):
    out, i = np.zeros(n, np.int64), np.arange(n)
    work[n](out)
    return bool((out == i * (i - 1) // 2).all())

def until_running(flags, count):
    while flags[0] < count:
        time.sleep(0.001)

def waiting_thread(count):
    flags = np.zeros(2, np.int32)
    thread = threading.Thread(target=wait[count], args=[flags], daemon=True)
    thread.start()
    until_running(flags, count)
    return thread, flags
"""

UNEVEN = """
i, total = vy.global_id(), i64(0)
for k in range(200_000 if i % 997 == 0 else i % 5):
    total += k
out[i] += total + 1
"""


def uneven_sums(n):
    i = np.arange(n)
    trips = np.where(i % 997 == 0, 200_000, i % 5)
    return trips * (trips - 1) // 2 + 1


@pytest.fixture(params=[1, 2, 7])
def threads(request, monkeypatch):
    monkeypatch.setenv("VYRE_NUM_THREADS", str(request.param))


def test_uneven_work_runs_exactly_once_on_any_number_of_threads(threads):
    main = kernel("out: InOut[i64]", UNEVEN)
    for n in (1, 6, 113, 20_011):
        out = np.zeros(n + 1, "i8")
        main[n](out)
        assert out.tolist() == [*uneven_sums(n), 0]


def test_chunks_that_cut_across_rows_cover_the_grid_once(threads):
    place = "vy.global_id(0), vy.global_id(1), vy.global_id(2)"
    main = kernel("out: InOut[u8]", f"out[{place}] += 1")
    for grid in ((3, 5, 40_001), (211, 997, 3), (1, 1, 500_009)):
        out = np.zeros(grid, "u1")
        main[grid](out)
        assert (out == 1).all()


def test_threads_that_stream_padded_rows_write_those_rows_alone(threads):
    body = "i, j = vy.global_id(0), vy.global_id(1)\nif j > 0:\n    out[i, j] = x[i + j - 1]"
    rows, columns = 4096, 1027  # Just over the size at which stores pass the caches.
    x, found = np.arange(rows + columns - 2, dtype="i4"), np.full((rows + 2, columns + 4), -1, "i4")
    expected = found.copy()
    expected[1:-1, 2:-3] = np.lib.stride_tricks.sliding_window_view(x, columns - 1)
    with vy.device("cpu"):
        kernel("x: In, out: Out", body)[rows, columns](x, found[1:-1, 1:-3])
    assert np.array_equal(found, expected)


def test_each_thread_has_its_own_shared_memory(threads):
    body = """
    tile = vy.shared(i32, 64)
    tile[vy.local_id()] += vy.global_id()
    vy.barrier()
    out[vy.global_id()] = tile[63 - vy.local_id()]
    """
    out = np.zeros(1 << 19, "i4")
    kernel("out: Out[i32]", body, "", "workgroup=64")[out.size](out)
    assert (out == np.arange(out.size) ^ 63).all()


def test_no_atomic_update_is_lost(threads):
    counts = np.zeros(3, "i4")
    kernel("counts: InOut[i32]", "vy.atomic_add(counts, vy.global_id() % 3, 1)")[600_000](counts)
    assert counts.tolist() == [200_000] * 3


def test_the_lowest_fault_is_reported(threads):
    main = kernel("out: Out[u8]", "out[vy.global_id()] = 1")
    for _ in range(20):
        with pytest.raises(IndexError) as caught:
            main[4_000_000](np.zeros(1_000_003, "u1"))
        assert caught.value.index == 1_000_003


def test_eight_python_threads_launch_at_once(monkeypatch):
    monkeypatch.setenv("VYRE_NUM_THREADS", "3")
    main = kernel("out: InOut[i64]", UNEVEN)

    def launches(number):
        out = np.zeros(3000 + number, "i8")
        for _ in range(10):
            main[out.size](out)
            with pytest.raises(IndexError, match=f"of length {number}"):
                main[3000](np.zeros(number, "i8"))
        return (out == 10 * uneven_sums(out.size)).all()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(launches, range(8))) == [True] * 8


@pytest.mark.parametrize("setting", ["0", "-1", "two", "1025"])
def test_a_bad_thread_count_is_refused(setting, monkeypatch):
    monkeypatch.setenv("VYRE_NUM_THREADS", setting)
    with pytest.raises(vy.DeviceError, match="VYRE_NUM_THREADS"):
        kernel("out: Out[u8]", "out[0] = 1")[1](np.zeros(1, "u1"))


def test_python_and_other_launches_run_while_a_kernel_holds_every_thread(tmp_path):
    program = """
    thread, flags = waiting_thread(3)
    print(works(), thread.is_alive())
    flags[1] = 1
    thread.join()
    print(flags[0])
    """
    assert script(tmp_path, PRELUDE, program) == "True True\n3\n"


def test_a_fault_stops_the_endless_loops_of_other_threads(tmp_path):
    program = """
    @vy.kernel
    def fail(flags: InOut[i32], culprit: i32):
        vy.atomic_add(flags, 0, 1)
        while True:
            assert vy.atomic_add(flags, 0, 0) < 3 or vy.global_id() != culprit

    for culprit in range(3):
        try:
            fail[3](np.zeros(1, np.int32), culprit)
        except AssertionError:
            print(works())
    """
    assert script(tmp_path, PRELUDE, program) == "True\n" * 3


def test_ctrl_c_stops_an_endless_kernel_and_leaves_vyre_usable(tmp_path):
    program = """
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupt(flags, count):
        until_running(flags, count)
        os.kill(os.getpid(), signal.SIGINT)

    for count in (1, 3, 3):
        flags = np.zeros(2, np.int32)
        threading.Thread(target=interrupt, args=[flags, count]).start()
        try:
            wait[count](flags)
        except KeyboardInterrupt:
            print(works())
    """
    assert script(tmp_path, PRELUDE, program) == "True\n" * 3


def test_ctrl_c_stops_a_scalar_loop_that_lanes_share(tmp_path):
    program = r"""
    from devices.cpu.forcing import forced
    from kernel_text import kernel

    signal.signal(signal.SIGINT, signal.default_int_handler)
    body = "for k in range(i64(x[0]) + 2**62):\n  flags[x[(vy.global_id() + k) & 63]] = 1"
    flags = np.zeros(1, i32)

    def interrupt():
        until_running(flags, 1)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    try:
        with forced(8, serial=True):
            kernel("x: In, flags: Out", body)[96](np.zeros(64, i32), flags)
    except KeyboardInterrupt:
        print("stopped")
    """
    assert script(tmp_path, PRELUDE, program) == "stopped\n"


def test_a_forked_child_gets_threads_of_its_own(tmp_path):
    program = """
    def fork():
        if (child := os.fork()) == 0:
            waiting_thread(3)[1][1] = 1
            os._exit(0 if works() else 1)
        print(os.waitpid(child, 0)[1], works(), flush=True)

    works()
    fork()
    thread, flags = waiting_thread(3)
    fork()
    flags[1] = 1
    thread.join()
    """
    assert script(tmp_path, PRELUDE, program) == "0 True\n" * 2


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_workers_launch_kernels(method, tmp_path):
    program = f"""
    if __name__ == "__main__":
        import multiprocessing
        works()
        with multiprocessing.get_context({method!r}).Pool(2) as pool:
            print(pool.map(works, [4000, 5000, 6000]))
    """
    assert script(tmp_path, PRELUDE, program) == "[True, True, True]\n"


@pytest.mark.parametrize("ending", ["", "waiting_thread(3)"], ids=["idle", "busy"])
def test_the_interpreter_exits_cleanly(ending, tmp_path):
    program = "import atexit\natexit.register(lambda: print(works()))\nworks()"
    assert script(tmp_path, PRELUDE, program, ending) == "True\n"


def test_going_back_to_an_earlier_thread_count_takes_effect(monkeypatch):
    main, out, used = kernel("out: Out[u8]", "out[1] = 1"), np.zeros(2, "u1"), []
    # A fault is reported by the very program that ran, whichever way it was launched.
    report = executable._Program.report
    monkeypatch.setattr(
        executable._Program, "report", lambda p, record: (used.append(p.threads), report(p, record))
    )
    for count in "12121":
        monkeypatch.setenv("VYRE_NUM_THREADS", count)
        main[1](out)
        with pytest.raises(IndexError):
            main[1](out[:1])
    assert used == [1, 2, 1, 2, 1]


def test_a_thread_that_has_run_the_last_chunk_runs_others_whole(monkeypatch):
    """A kernel this long is cut into functions, after each of which it looks at its fuel."""
    monkeypatch.setenv("VYRE_NUM_THREADS", "2")
    head = "@vy.kernel\ndef long(x: In[u32], y: Out[u32]):\n    h = x[vy.global_id()]\n"
    step = "    h = (h ^ h >> 3) * 5 + 1\n"
    long = vy.from_source(head + step * 170 + "    y[vy.global_id()] = h\n")
    x = expected = np.arange(1 << 20, dtype=np.uint32)
    for _ in range(170):
        expected = (expected ^ expected >> 3) * 5 + 1
    for _ in range(30):
        with vy.device("cpu"):
            long[x.size](x, found := np.zeros_like(x))
        assert np.array_equal(found, expected)
