"""Ctrl-C stops long work, and the next call is right. benchmarks/endurance.py times it."""

import mmap
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError

import numpy as np
import pytest
from kernel_text import kernel

import vyre as vy
from vyre.devices.cpu import jit
from vyre.runtime import interrupts

PATIENCE = 100


def interrupt_when(condition):
    def watch():
        while not condition():
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=watch, daemon=True).start()


def is_waiting_in(function):
    frame, names = sys._current_frames()[threading.main_thread().ident], []
    while frame:
        frame, names = frame.f_back, [*names, frame.f_code.co_name]
    return names[0] == "wait" and function in names


@vy.program
def count_while(flag, count):
    vy.while_loop(flag, lambda: np.add(count, 1, out=count), max_steps=1 << 62)
    return count


@pytest.mark.parametrize(
    ("body", "options"),
    [
        ("vy.atomic_add(count, 0, 1)", ""),
        ("vy.atomic_add(count, 0, 1)\nvy.barrier()\nvy.atomic_max(count, 0, 0)", "workgroup=64"),
    ],
    ids=["plain", "workgroups"],
)
def test_a_huge_grid_with_no_loop_stops_early(body, options):
    main, count, grid = (
        kernel("count: InOut[u32]", body, "", options),
        np.zeros(1, "u4"),
        2**31 - 64,
    )
    with pytest.raises(KeyboardInterrupt):
        interrupt_when(lambda: count[0])
        main[grid](count)
    stopped_at = int(count[0])
    main[64](count)
    assert count[0] == stopped_at + 64 < grid


def test_a_wait_for_a_submitted_call_cancels_all_that_are_not_done(host_device):
    on, off, count = np.ones(1), np.zeros(1), np.zeros(1, "i8")
    artifact = vy.compile(count_while, off, count)
    running, queued = artifact.submit(on, count), artifact.submit(off, count)
    try:
        with pytest.raises(KeyboardInterrupt):
            interrupt_when(lambda: count[0] and is_waiting_in("result"))
            queued.result()
        assert artifact.submit(off, count).result(PATIENCE) is count
        assert isinstance(running.exception(), CancelledError) and queued.cancelled()
    finally:
        on[0] = 0


@pytest.mark.parametrize(
    ("steps", "ending", "expected"),
    [
        (2**62, "raise KeyboardInterrupt", b"CancelledError"),
        (2**62, "threading._register_atexit(signal.setitimer, 0, 0.2)", b"CancelledError"),
        (10**6, "atexit.register(os._exit, 0)", b"LimitError"),
    ],
    ids=["interrupted", "interrupted as it waits", "before exit handlers"],
)
def test_an_exit_waits_for_a_submitted_call_unless_it_is_by_ctrl_c(steps, ending, expected):
    program = f"""if True:
        import atexit, os, signal, threading, numpy as np, vyre as vy
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        spin = vy.program(lambda n: vy.while_loop(n, lambda: np.add(n, 1, out=n), {steps}))
        n = np.ones(1, "i8")
        future = vy.compile(spin, n).submit(n)
        future.add_done_callback(lambda f: print(type(f.exception()).__name__, flush=True))
        while n[0] == 1: pass
        {ending}
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=PATIENCE)
    assert done.stdout.strip() == expected


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_process_finishes_its_submitted_calls():
    @vy.program
    def count_down(n):
        vy.while_loop(n, lambda: np.subtract(n, 1, out=n), max_steps=10**7)

    n = np.frombuffer(mmap.mmap(-1, 8), "i8")
    artifact = vy.compile(count_down, n)
    artifact.submit(n).result()
    n[0] = 10**6
    child = multiprocessing.get_context("fork").Process(target=artifact.submit, args=(n,))
    child.start()
    child.join(PATIENCE)
    assert n[0] == 0


def test_leaving_a_prompt_waits_for_a_compile_that_ctrl_c_has_left():
    typed = (
        "import os, time; from vyre.runtime.interrupts import interruptibly\n"
        "interruptibly(lambda: [time.sleep(0.1), os.kill(os.getpid(), 2), time.sleep(0.2), "
        "os.write(1, b'finished')])\n"
    )
    command = [sys.executable, "-i"]
    done = subprocess.run(command, input=typed, capture_output=True, text=True, timeout=PATIENCE)
    assert "finished" in done.stdout and "KeyboardInterrupt" in done.stderr


def test_llvm_is_left_to_finish_and_holds_up_no_launch(monkeypatch, tmp_path):
    started, go_on, object_code = threading.Event(), threading.Event(), jit.object_code

    def endless(*args):
        with jit._compiler(args[1], 2):
            started.set()
            # Like LLVM, it is deaf to signals if it runs in the main thread.
            while not go_on.is_set() and threading.current_thread() is not threading.main_thread():
                time.sleep(0.001)
            return object_code(*args)

    main, out = kernel("out: Out[i32]", "out[0] = 918273"), np.zeros(1, "i4")
    assert vy.ops.sum(np.arange(5)) == 10
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit, "object_code", endless)
    try:
        with pytest.raises(KeyboardInterrupt):
            interrupt_when(started.is_set)
            main[1](out)
        assert jit._running
        assert (vy.ops.sum(np.arange(5)), vy.ops.sum(np.arange(1, 6))) == (10, 15)
    finally:
        go_on.set()
    main[1](out)
    assert out[0] == 918273


def test_a_signal_that_another_thread_receives_ends_the_wait_for_a_compile():
    go_on = threading.Event()

    def compiling():
        time.sleep(0.05)
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        finished.append(go_on.wait(PATIENCE))

    finished = []
    with pytest.raises(KeyboardInterrupt):
        interrupts.interruptibly(compiling)
    assert not finished
    go_on.set()
