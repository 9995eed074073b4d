"""Ctrl-C stops the work on a GPU, and an exit neither hangs on it nor hides its fault."""

import functools
import signal
import textwrap
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from devices.cuda import stand_in, wiring
from devices.cuda.samples import adding, numbers, scale

import vyre as vy
from vyre import InOut, i32
from vyre.devices.cuda import staging, transfers
from vyre.runtime.interrupts import stop_check

# More threads than any GPU holds at once.
CROWD = 1 << 20
LARGE = np.zeros(transfers.MIN_BYTES, np.uint8)


@vy.kernel
def spin(a: InOut[i32]):
    while vy.atomic_add(a, a[1], 0) == 0:
        pass


@vy.program
def endless(flag):
    vy.while_loop(flag, lambda: scale[1](flag, 1, 0), 2**62)


@pytest.fixture
def gpu(cuda):
    """The stand-in's kernels have to run beside the host, as a GPU's do."""
    scale[2](cuda.zeros(2, i32), 1, 0)
    spin[1](cuda.array(numbers(2)[::-1]))
    cuda.synchronize()
    if wiring.real_gpu():
        yield cuda
        return
    stand_in.configure("background", 1)
    yield cuda
    cuda.synchronize()
    stand_in.configure("background", 0)


@contextmanager
def interrupted(is_own_wait=True):
    """Ctrl-C arrives once this thread has waited a while, for the GPU or else for anything."""
    timer = threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    token = stop_check.set(start := functools.cache(timer.start))
    try:
        with pytest.raises(KeyboardInterrupt):
            if not is_own_wait:
                start()
            yield
    finally:
        timer.cancel()
        stop_check.reset(token)


def assert_usable(device):
    a = device.array(numbers(4))
    scale[4](a, 2, 1)
    assert a.numpy().tolist() == [1, 3, 5, 7]


def _copy_round_the_ring(device, a):
    host = np.zeros(transfers.MIN_BYTES - 1, np.uint8)
    for _ in range(3 * staging.CHUNKS):
        device.array(host)


def _launch_on(device, a):
    for _ in range(100_000):
        scale[1](a, 1, 0)


HOLD_UPS = {
    "readback": lambda device, a: a.numpy(),
    "large upload": lambda device, a: device.empty(len(LARGE), vy.u8).copy_from(LARGE),
    "small uploads": _copy_round_the_ring,
    "launches": _launch_on,
    "new kernel": lambda device, a: adding(1)[1](a),
    "export": lambda device, a: a.__dlpack__(),
    "full memory": lambda device, a: device.backend.allocate(1 << 40),
}


@pytest.mark.parametrize("hold_up", HOLD_UPS)
def test_it_stops_a_kernel_that_fills_the_gpu_wherever_the_host_is_held_up(gpu, hold_up):
    a, later = gpu.zeros(2, i32), gpu.array(numbers(2))
    spin[CROWD if wiring.real_gpu() else 2](a)
    scale[2](later, 0, 9)
    with interrupted():
        HOLD_UPS[hold_up](gpu, a)
    assert later.numpy().tolist() == [0, 1]
    assert_usable(gpu)


def test_it_stops_a_kernel_whose_memory_an_upload_is_waiting_for(gpu):
    a = gpu.array(LARGE.view(i32))
    spin[1](a)
    a.free()
    with interrupted():
        gpu.array(LARGE)
    assert_usable(gpu)


def test_it_stops_a_kernel_whose_memory_another_thread_is_waiting_to_upload_to(gpu):
    a, is_waiting = gpu.array(LARGE.view(i32)), threading.Event()
    spin[1](a)
    a.free()

    def upload():
        stop_check.set(is_waiting.set)
        return gpu.array(LARGE + 1)

    with ThreadPoolExecutor(1) as other:
        uploaded = other.submit(upload)
        assert is_waiting.wait(60)
        with interrupted():
            gpu.synchronize()
        assert (uploaded.result().numpy() == 1).all()
    assert_usable(gpu)


def test_it_stops_a_while_loop(gpu):
    flag = gpu.zeros(1, i32)
    endless(flag)
    flag.copy_from(np.ones(1, i32))
    endless(flag)
    with interrupted():
        gpu.synchronize()
    assert_usable(gpu)


def test_what_a_stopped_kernel_has_printed_is_shown(gpu, capsys):
    @vy.kernel
    def chatter(a: InOut[i32]):
        print("waiting for", a[1])
        while vy.atomic_add(a, 0, 0) != a[1]:
            pass

    chatter[1](gpu.zeros(2, i32))
    with interrupted():
        chatter[1](gpu.array(numbers(2)))
    assert capsys.readouterr().out == "waiting for 0\nwaiting for 1\n"


def test_it_stops_a_submitted_call(gpu):
    flag = np.zeros(1, i32)
    compiled = vy.compile(endless, flag)
    compiled(flag)
    future = compiled.submit(flag + 1)
    with interrupted(is_own_wait=False):
        future.result()
    with pytest.raises(CancelledError):
        future.result(timeout=60)
    assert compiled.submit(flag).result(timeout=60) is None
    assert_usable(gpu)


def test_another_thread_whose_launch_was_stopped_is_told_once(gpu):
    a, theirs = gpu.zeros(2, i32), gpu.array(numbers(2))
    with ThreadPoolExecutor(1) as other:
        spin[1](a)
        other.submit(scale[2], theirs, 0, 9).result()
        with interrupted():
            gpu.synchronize()
        with pytest.raises(vy.DeviceError, match=r"Ctrl-C or .* \[VY0605\]"):
            other.submit(theirs.numpy).result()
        assert other.submit(theirs.numpy).result().tolist() == [0, 1]


def test_a_signal_handler_that_uses_the_gpu_during_a_wait_is_refused(gpu):
    a = gpu.zeros(2, i32)

    def handler(number, frame):
        with pytest.raises(vy.DeviceError, match="in the middle of another call"):
            a.numpy()
        raise KeyboardInterrupt

    spin[1](a)
    before = signal.signal(signal.SIGINT, handler)
    try:
        with interrupted():
            gpu.synchronize()
    finally:
        signal.signal(signal.SIGINT, before)
    assert_usable(gpu)


def run_to_exit(script):
    start = """
        import signal, vyre as vy
        from devices.cuda import stand_in
        from devices.cuda.samples import scale
        from devices.cuda.test_driver_ctrl_c import spin
        """
    if not wiring.real_gpu():
        start += "stand_in.install(); stand_in.configure('background', 1)\n"
    return stand_in.python("-c", textwrap.dedent(start) + textwrap.dedent(script))


@pytest.mark.usefixtures("cuda")
@pytest.mark.parametrize("is_caught", [False, True])
def test_an_exit_after_it_does_not_wait_for_the_kernel(is_caught):
    done = run_to_exit(f"""
        vy.runtime.shutdown.GRACE_SECONDS = {0.1 if is_caught else 1000}
        spin[1](vy.device("cuda").zeros(2, vy.i32))
        try:
            signal.raise_signal(signal.SIGINT)
        except {"KeyboardInterrupt" if is_caught else "()"}:
            pass
        """)
    assert done.returncode == (0 if is_caught else -signal.SIGINT)
    last = "vyre: stopped the GPU's work, which was still running at exit"
    assert done.stderr.splitlines()[-1] == (last if is_caught else "KeyboardInterrupt")


@pytest.mark.parametrize("name", ["cuda", "webgpu"])
def test_a_fault_that_nothing_waited_for_is_reported_at_exit(request, name):
    request.getfixturevalue(name)
    done = run_to_exit(f"""
        import atexit, ctypes
        atexit.unregister(vy.runtime.shutdown._finish)
        atexit.register(print, "from a later handler")
        atexit.register(vy.runtime.shutdown._finish)
        ctypes.CDLL(None).puts(b"from C")
        scale[5](vy.device({name!r}).zeros(4, vy.i32), 1, 0)
        """)
    assert done.returncode == 1
    assert sorted(done.stdout.splitlines()) == ["from C", "from a later handler"]
    assert done.stderr.count("vyre: nothing waited for a launch that failed") == 1
    assert "samples.py" in done.stderr and "index 4 is out of range for a" in done.stderr
