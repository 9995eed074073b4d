"""vy.timeout stops work that would never end, and leaves the device usable."""

import asyncio
import pickle
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from devices.cuda import stand_in, wiring

import vyre as vy
from vyre import InOut, i32


@vy.kernel
def spin(a: InOut[i32]):
    while vy.atomic_add(a, a[1], 0) == 0:
        pass


@vy.kernel
def bump(a: InOut[i32]):
    a[vy.global_id()] += 1


@vy.program
def count_while(flag, count):
    vy.while_loop(flag, lambda: bump[1](count), max_steps=1 << 62)


@pytest.fixture
def running(device):
    """The stand-in's kernels have to run beside the host, as a GPU's do."""
    is_simulated = device.name == "cuda" and not wiring.real_gpu()
    if is_simulated:
        stand_in.configure("background", 1)
    yield device
    device.synchronize()
    if is_simulated:
        stand_in.configure("background", 0)


@contextmanager
def stopped(seconds=0.05):
    with pytest.raises(TimeoutError) as caught, vy.timeout(seconds):
        yield
    assert isinstance(caught.value, vy.LimitError) and caught.value.code == "VY0508"
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    bump[2](a := np.array([3, 4], i32))
    assert a.tolist() == [4, 5]


def test_endless_work_is_stopped(running):
    count, on, off = np.zeros(1, i32), np.ones(1, i32), np.zeros(1, i32)
    count_while(off, count)
    with stopped():
        count_while(on, count)
    for a in np.zeros(2, i32), running.zeros(2, i32):
        with stopped():
            while True:  # No launch is long enough to look at the time by itself.
                bump[2](a)
    if running.name in ("reference", "cpu", "cuda"):  # The others cannot stop a kernel.
        spin[1](np.array([1, 0], i32))
        for a in np.zeros(2, i32), running.zeros(2, i32):
            with stopped():
                spin[1](a)


def test_library_calls_and_submitted_calls_are_stopped():
    keys, scanner = np.arange(1000, dtype=i32), vy.Scanner(["a+b"])
    for call in lambda: vy.ops.sort(keys), lambda: scanner.scan(b"caab" * 100):
        call()
        with stopped(0):
            call()
    artifact = vy.compile(count_while, np.zeros(1, i32), count := np.zeros(1, i32))
    with vy.timeout(0.05):
        future = artifact.submit(np.ones(1, i32), count)
    assert future.exception(120).code == "VY0508"


def test_the_nearest_limit_holds_and_only_in_its_own_thread():
    a = np.zeros(2, i32)
    with stopped(0), vy.timeout(1000), vy.timeout(None):
        (other := threading.Thread(target=bump[2], args=[a])).start()
        other.join()
        bump[2](a)
    with vy.timeout(1000):
        with stopped(0):
            bump[2](a)
        bump[2](a)
    assert a.tolist() == [2, 2]


def test_a_task_that_outlives_the_block_is_free_of_its_limit():
    async def later():
        with vy.timeout(1000):
            bump[2](a)

    async def main():
        with vy.timeout(0):
            task = asyncio.create_task(later())
        await task

    a = np.zeros(2, i32)
    asyncio.run(main())
    assert a.tolist() == [1, 1]


@pytest.mark.parametrize("seconds", [-1, float("nan"), "1", True])
def test_a_timeout_must_be_a_number_of_seconds(seconds):
    with pytest.raises(vy.ArgumentError, match="a timeout cannot be"):
        vy.timeout(seconds)
