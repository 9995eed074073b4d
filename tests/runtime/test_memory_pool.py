import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime.samples import assert_same, counting, floats, refused
from runtime.tiny_device import OUT_OF_MEMORY, Tiny

import vyre as vy
from vyre.backend import Capabilities

POOL_BYTES = Tiny.capabilities.pool_bytes


class Cycle:
    """Only the collector can free what this holds."""

    def __init__(self, held):
        self.held, self.itself = held, self


@pytest.fixture
def collector():
    thresholds = gc.get_threshold()
    yield gc
    gc.set_threshold(*thresholds)
    gc.enable()


def test_freed_and_dropped_memory_is_reused(device):
    device.empty(1000).free()
    with counting(device) as changes:
        for _ in range(5):
            device.empty(1000).free()
            device.empty((10, 99), np.int32)
    assert changes == {}


def test_idle_bytes_are_bounded(tiny):
    arrays = [tiny.empty(1000 + 50 * k) for k in range(60)]
    assert tiny.backend.used > 4 * POOL_BYTES
    arrays.clear()
    assert POOL_BYTES // 2 < tiny.backend.used <= POOL_BYTES


def test_the_number_of_idle_buffers_is_bounded(install):
    class Roomy(Tiny):
        capabilities = Capabilities("roomy", is_emulated=True)

    install(roomy=Roomy)
    roomy = vy.device("roomy")
    arrays = [roomy.empty(1) for _ in range(400)]
    arrays.clear()
    assert len(roomy.backend.memory) == 256


def test_a_large_array_bypasses_the_pool_and_wastes_nothing(tiny):
    tiny.empty(64)
    tiny.backend.capacity = 256 + (1 << 20) + 256
    tiny.empty((1 << 20) + 1, np.uint8).free()
    assert tiny.backend.used == 256
    assert tiny.stats.allocations == 2


def test_idle_memory_is_given_up_when_the_device_is_full(tiny):
    tiny.backend.capacity = 1 << 16
    tiny.empty(1 << 15, np.uint8)
    assert tiny.empty(1 << 16, np.uint8).nbytes == 1 << 16


def test_garbage_is_collected_when_the_device_is_full(tiny, collector):
    collector.disable()
    tiny.backend.capacity = 1 << 20
    Cycle(tiny.empty(1 << 20, np.uint8))
    assert tiny.empty(1 << 20, np.uint8).nbytes == 1 << 20


def test_a_full_device_raises_and_stays_usable(tiny):
    kept = tiny.array(floats(64))
    with refused(OUT_OF_MEMORY, kind=vy.DeviceError):
        tiny.empty(tiny.backend.capacity, np.uint8)
    assert_same(tiny.array(kept), floats(64))


def test_the_collector_may_return_memory_in_the_middle_of_an_allocation(tiny, collector):
    idle = [tiny.empty(64) for _ in range(100)]
    idle.clear()
    for delay in range(1, 60, 3):
        collector.disable()
        Cycle(tiny.empty(128))
        # Tuples that Python recycles do not count towards a collection, so use those up.
        pairs = [(k, k) for k in range(3000)]
        collector.set_threshold(collector.get_count()[0] + delay)
        collector.enable()
        live = [tiny.empty(128) for _ in range(3)]
        assert len({array._borrow()[1].buffer for array in live}) == 3
        pairs.clear()


def test_threads_and_the_collector_never_share_out_a_buffer(tiny, collector):
    def churn(mark):
        host, wrong = np.full(64, mark, np.int32), 0
        for _ in range(150):
            arrays = [tiny.array(host) for _ in range(3)]
            wrong += sum((found != mark).any() for found in tiny.run(read=arrays))
            Cycle(arrays.pop())
            arrays.pop().free()
        return wrong

    interval = sys.getswitchinterval()
    collector.set_threshold(7)
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(churn, range(4))) == [0] * 4
    finally:
        sys.setswitchinterval(interval)
    collector.collect()
    assert tiny.backend.used == sum(size for size, _ in tiny._pool._idle) <= POOL_BYTES


def test_arrays_that_outlive_the_program_end_quietly():
    program = """
import numpy as np, vyre as vy
array = vy.device("cpu").zeros(4)
np.kept = [array, np.from_dlpack(array[1:]), array.__dlpack__()]
np.kept.append(np.kept)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
