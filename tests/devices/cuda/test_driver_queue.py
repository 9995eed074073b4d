"""Launches, copies and waits: what they give on any driver, then what they ask of it."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from devices.cuda import stand_in
from devices.cuda.samples import Library, adding, copy, numbers, scale
from devices.cuda.stand_in import isolated

import vyre as vy
from vyre.devices.cuda import queue, staging, transfers, waits
from vyre.devices.cuda.driver import call

RING = staging.CHUNKS * staging.CHUNK_BYTES
LARGE = transfers.MIN_BYTES


def test_a_fault_is_raised_once_by_the_next_wait(cuda):
    a = cuda.array(numbers(4))
    scale[5](a, 1, 0)
    with pytest.raises(IndexError, match="index 4 is out of range for a, of length 4"):
        cuda.synchronize()
    scale[4](a, 2, 0)
    assert a.numpy().tolist() == [0, 2, 4, 6]


def test_a_fault_names_the_line_of_a_kernel_that_has_been_dropped(cuda):
    a = cuda.array(numbers(4))
    scale[4](a, 1, 0)
    adding(1)[5](a)
    gc.collect()
    for _ in range(queue.MAX_RETIRED + 2):
        adding(1).inspect(4, a)
        gc.collect(1)
    scale[4](a, 1, 0)
    with pytest.raises(vy.KernelFault) as caught:
        a.numpy()
    assert (caught.value.line, caught.value.location.text.strip()) == (4, "a[i] += 1")


@pytest.mark.parametrize("nbytes", [1, LARGE - 1, LARGE, 3 * LARGE + 1, 2 * RING + 12_345])
def test_copies_of_any_size_arrive_whole(cuda, nbytes):
    host = np.random.default_rng(nbytes).integers(0, 256, nbytes, np.uint8)
    assert np.array_equal(cuda.array(host).numpy(), host)


def test_a_source_may_change_as_soon_as_its_upload_is_queued(cuda):
    host, arrays = np.empty(3_000_001, np.uint8), []
    for k in range(30):  # Round the ring twice, without a readback.
        host.fill(k)
        arrays.append(cuda.array(host))
    assert [np.unique(found).tolist() for found in cuda.run(read=arrays)] == [
        [k] for k in range(30)
    ]


def test_threads_get_their_own_results_and_their_own_faults(cuda):
    def work(thread):
        faults = 0
        for k in range(40):
            host = numbers(8)
            try:
                with cuda:
                    scale[8 + (thread == 0)](host, thread, k)
            except IndexError:
                faults += 1
            else:
                assert host.tolist() == [thread * i + k for i in range(8)]
        return faults

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(work, range(4))) == [40, 0, 0, 0]
    finally:
        sys.setswitchinterval(interval)


def test_a_profile_has_the_device_time_of_each_step(cuda):
    a = cuda.empty(50_000, vy.i32)
    with vy.profile() as profile:
        cuda.run([(scale, 50_000, (a, 2, 1))] * 2, upload=[(a, numbers(50_000))], read=[a])
    assert [entry.name for entry in profile.entries] == ["[upload]", "scale", "scale", "[download]"]
    assert all(entry.device_time > 0 for entry in profile.entries)


@isolated
def test_launches_do_not_wait_and_a_run_waits_once():
    device = vy.device("cuda")
    a, b = device.array(numbers(4)), device.zeros(4, vy.i32)
    copy.inspect(2, a, b)  # Loading a kernel waits for the launches before it.
    for _ in range(3):
        scale[4](a, 1, 1)
    assert (stand_in.count("waits"), stand_in.count("kernels run")) == (0, 0)
    calls = stand_in.count("calls")
    scale[4](a, 1, 1)
    assert stand_in.count("calls") - calls == 2
    launches = [(scale, 4, (a, 2, 0)), (copy, 2, (a, b))]
    found = device.run(launches, upload=[(b, -numbers(4))], read=[a, b[1:]])
    assert [array.tolist() for array in found] == [[8, 10, 12, 14], [10, -2, -3]]
    assert (stand_in.count("waits"), stand_in.count("pageable copies")) == (1, 0)


@isolated
def test_pinned_memory_is_bounded_and_grows_only_when_needed():
    device = vy.device("cuda")
    for _ in range(20):
        device.array(np.zeros(1 << 20, np.uint8)).numpy()
    assert stand_in.count("pinned bytes") < staging.CHUNK_BYTES + 4096
    device.run(read=[device.array(np.zeros(LARGE - 1, np.uint8)) for _ in range(20)])
    assert RING <= stand_in.count("pinned bytes") < RING + 4096
    transfers._threads = lambda: transfers.MAX_THREADS
    host = np.random.default_rng(0).integers(0, 256, 3 * RING + 1, np.uint8)
    for _ in range(2):
        assert np.array_equal(device.array(host).numpy(), host)
    lanes = 2 * transfers.MAX_THREADS * transfers.PIECE_BYTES
    assert RING + lanes <= stand_in.count("pinned bytes") < RING + lanes + 4096
    assert stand_in.count("pageable copies") == 0


@isolated
@pytest.mark.parametrize("call", ["cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync"])
def test_a_failure_in_any_thread_fails_a_large_copy(call):
    transfers._threads = lambda: 4
    host = np.random.default_rng(0).integers(0, 256, 2 * LARGE, np.uint8)
    device = vy.device("cuda")
    for after in range(8):
        stand_in.fail(call, stand_in.UNKNOWN, after)
        with pytest.raises(vy.DeviceError, match=call):
            device.array(host).numpy()
        assert np.array_equal(device.array(host).numpy(), host)


@isolated
def test_large_arrays_are_mapped_once_and_a_bounded_amount_stays_mapped():
    stand_in.configure("capacity", capacity := 256 << 20)
    device = vy.device("cuda")
    held = device.empty(capacity // 2, vy.u8)
    for size in 60, 60, 41, 59:
        device.empty(size << 20, vy.u8).free()
        device.synchronize()
    assert (stand_in.count("mappings"), device.stats.allocations) == (2, 5)
    held.free()
    device.synchronize()
    assert stand_in.count("mapped bytes") == capacity // 4


@isolated
def test_the_host_runs_only_so_far_ahead_of_the_device():
    a, launches = vy.device("cuda").zeros(1, vy.i32), 10 * waits.WINDOW
    for _ in range(launches):
        scale[1](a, 1, 1)
    pending = launches - stand_in.count("kernels run")
    assert 2 * waits.WINDOW < pending <= (waits.WINDOWS + 1) * waits.WINDOW
    assert a.numpy().tolist() == [launches]


@isolated
def test_memory_may_be_freed_under_queued_steps():
    for name, allocator in (("cuda", "cuMemFreeAsync"), ("cuda:1", "cuMemFree")):
        device = vy.device(name)
        big, out = device.empty(device.capabilities.pool_bytes, vy.i32), device.empty(3, vy.i32)
        big[:3].copy_from(numbers(3))
        copy[3](big, out)
        big.free()
        assert out.numpy().tolist() == [0, 1, 2]
        assert stand_in.count(allocator) == 1
    assert stand_in.count("refusals") == 0


@isolated
def test_the_collector_may_free_memory_in_the_middle_of_any_call():
    for device in (vy.device("cuda"), vy.device("cuda:1")):
        a, backend = device.array(numbers(4)), device.backend
        scale[4](a, 1, 0)
        held = stand_in.count("allocations")
        buffers = [backend.allocate(16) for _ in range(6000)]

        def free_one(frame, event, argument, backend=backend, buffers=buffers):
            if "cuda" in frame.f_code.co_filename:
                backend.free(buffers.pop())
                backend.interop.quiesce()

        sys.setprofile(free_one)
        scale[4](a, 2, 0)
        found = a.numpy()
        sys.setprofile(None)
        assert found.tolist() == [0, 2, 4, 6] and len(buffers) < 5950
        while buffers:
            backend.free(buffers.pop())
        device.synchronize()
        assert stand_in.count("allocations") == held


@isolated
def test_modules_are_unloaded_after_their_launches_even_without_a_wait():
    device = vy.device("cuda")
    a = device.zeros(2, vy.i32)
    gc.freeze()
    for _ in range(3 * queue.MAX_RETIRED):
        adding(1)[2](a)
        gc.collect()
        assert stand_in.count("modules") <= queue.MAX_RETIRED + 1
    assert a.numpy().tolist() == [3 * queue.MAX_RETIRED] * 2
    assert stand_in.count("modules") == 0


@isolated
def test_the_context_of_another_library_stays_current():
    for theirs in (0, 1):
        library = Library(theirs)
        call("cuCtxSetCurrent", library.context)
        for name in ("cuda", "cuda:1"):
            a = vy.device(name).array(numbers(3))
            for _ in range(2):
                scale[3](a, 2, 0)
            assert a.numpy().tolist() == [0, 4, 8]
            assert int(call("cuCtxGetCurrent")) == int(library.context)
        call("cuCtxPopCurrent")
        assert int(call("cuCtxGetCurrent")) == 0
    vy.device("cuda:1").synchronize()
    assert int(call("cuCtxGetCurrent")) == 0


@isolated
def test_each_gpu_has_its_own_arrays_and_faults():
    first, second = (vy.device(name).array(numbers(3)) for name in ("cuda", "cuda:1"))
    scale[3](first, 2, 0)
    scale[4](second, 3, 0)
    assert first.numpy().tolist() == [0, 2, 4]
    with pytest.raises(IndexError):
        second.numpy()
    with pytest.raises(vy.ArgumentError, match="is on cuda:1"):
        copy[3](first, second)


@isolated
def test_the_largest_grids_are_within_the_limits_of_a_launch():
    def idle(grid):
        ids = (f"vy.global_id({axis})" for axis in range(np.size(grid)))
        return vy.from_source(f"@vy.kernel\ndef idle(a: In[i32]):\n    ids = {', '.join(ids)}\n")

    a = vy.device("cuda").empty(1, vy.i32)
    grids = 2**31 - 1, (2**31 - 1, 1), (1, 2**31 - 1), (2**15 - 1, 2**16, 1), (2**25 - 1, 64)
    kernels = {grid: idle(grid) for grid in grids}
    for grid, kernel in kernels.items():
        kernel.inspect(grid, a)  # Loading a kernel would wait for the launches before it.
    for grid, kernel in kernels.items():
        kernel[grid](a)  # Nothing waits, so the stand-in checks these and never runs them.
    assert stand_in.count("cuLaunchKernel") == len(grids)
    stand_in.lose(0, stand_in.LAUNCH_TIMEOUT)  # Or the exit would wait for them.
