"""A large new array is uploaded while kernels run, but never under one that uses its memory.

The stand-in runs a stream's work only when something waits for it, so without a wait the upload
would come first.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from devices.cuda import stand_in
from devices.cuda.samples import Library, copy, held_when_idle, scale
from devices.cuda.stand_in import isolated

import vyre as vy
from vyre.devices.cuda import transfers

N = transfers.MIN_BYTES // 4


def filled(value):
    return np.full(N, value, np.int32)


@isolated
def test_an_upload_waits_only_for_the_kernels_that_used_its_memory():
    for device in map(vy.device, ["cuda", "cuda:1"]):
        out, have_run, first = device.zeros((6, 2), vy.i32), [], stand_in.count("kernels run")
        for k in range(6):
            block = device.array(filled(k + 1))  # Two buffers take turns.
            have_run.append(stand_in.count("kernels run") - first)
            copy[2](block[-2:], out[k])
        assert out.numpy().tolist() == [[k + 1] * 2 for k in range(6)]
        assert have_run == [0, 0, 1, 2, 3, 4]


@isolated
def test_new_memory_is_waited_for_only_if_the_stream_has_yet_to_free_some():
    device = vy.device("cuda")
    a = device.zeros(2, vy.i32)
    scale[2](a, 1, 1)
    first, second = device.array(filled(1)), device.array(filled(2))
    assert stand_in.count("kernels run") == 0
    copy[2](first, a)
    first.free()
    device._pool.trim(0)
    third = device.array(filled(3))
    assert stand_in.count("kernels run") == 2
    assert [x[:2].numpy().tolist() for x in (a, second, third)] == [[1, 1], [2, 2], [3, 3]]


@isolated
def test_memory_that_had_another_use_meanwhile_is_waited_for():
    device = vy.device("cuda")
    out = device.zeros(2, vy.i32)
    for was_uploaded_to in False, True:
        zeros = device.zeros(N, vy.i32)
        scale[2](zeros, 1, 7 + was_uploaded_to)
        copy[2](zeros, out)
        zeros.free()
        assert (device.array(filled(1)).numpy() == 1).all()
        assert out.numpy().tolist() == [7 + was_uploaded_to] * 2
    assert device.stats.allocations == 2


@isolated
def test_memory_that_another_library_was_using_is_waited_for():
    device, library = vy.device("cuda"), Library()
    lent = device.array(filled(1))
    address, _ = lent.__cuda_array_interface__["data"]
    library.call("cuMemsetD8Async", address, 0, 4 * N, library.stream)
    del lent
    array = device.array(filled(2))
    library.call("cuStreamSynchronize", library.stream)
    assert (array.numpy() == 2).all() and device.stats.allocations == 1


@isolated
def test_a_thread_uploads_while_another_waits_and_its_fault_is_kept():
    device = vy.device("cuda")
    a = device.zeros(2, vy.i32)
    device.array(filled(0))
    scale[3](a, 1, 1)
    with ThreadPoolExecutor(1) as other, device.backend._queue.context.lock:  # As in a wait.
        array = other.submit(device.array, filled(5)).result(timeout=60)
    assert stand_in.count("kernels run") == 0
    with pytest.raises(IndexError):
        a.numpy()
    assert (array.numpy() == 5).all()


@isolated
def test_threads_that_copy_at_once_keep_their_own_bytes():
    device = vy.device("cuda")

    def round_trips(thread):
        return all((device.array(filled(k)).numpy() == k).all() for k in range(thread, 24, 4))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(round_trips, range(4)))


@isolated
def test_whichever_call_fails_no_copy_lands_later_and_nothing_is_leaked():
    device = vy.device("cuda")
    device.run(read=[device.array(filled(0)), device.array(filled(0))])
    idle = held_when_idle(device)
    calls = "cuDevicePrimaryCtxRetain", "cuMemcpyHtoDAsync", "cuEventRecord", "cuStreamSynchronize"
    for call in calls:
        stand_in.fail(call, stand_in.UNKNOWN)
        with pytest.raises(vy.DeviceError, match=call):
            device.array(filled(1))
        zeros = device.zeros(N, vy.i32)
        device.synchronize()
        assert (device.array(filled(2)).numpy() == 2).all() and not zeros.numpy().any()
        zeros.free()
        assert held_when_idle(device) == idle, call
        device.array(filled(0))  # So that the next failure is the upload's, not an allocation's.
    held_when_idle(device)
    stand_in.fail("cuStreamSynchronize", stand_in.UNKNOWN)
    with pytest.raises(vy.DeviceError, match="cuStreamSynchronize"):
        device.empty(N, vy.i32)
    assert held_when_idle(device) == idle


@isolated
def test_a_last_use_that_could_not_be_recorded_is_still_waited_for():
    device = vy.device("cuda")
    out, array = device.zeros(2, vy.i32), device.array(filled(1))
    copy[2](array, out)
    stand_in.fail("cuEventRecord", stand_in.UNKNOWN)
    array.free()
    array = device.array(filled(2))
    assert out.numpy().tolist() == [1, 1]

    copy[2](array, out)
    device.backend._queue._is_finalizing = lambda: True
    array.free()
    device.array(filled(3))
    assert out.numpy().tolist() == [2, 2] and device.stats.allocations == 2


@isolated
def test_pinned_memory_outlasts_an_upload_during_which_the_gpu_is_lost():
    device, upload = vy.device("cuda"), transfers.Transfers.upload
    device.array(filled(0))

    def lose_first(*arguments):
        stand_in.lose(0, stand_in.ILLEGAL_ADDRESS)
        with ThreadPoolExecutor(1) as other:
            assert isinstance(other.submit(device.synchronize).exception(), vy.DeviceError)
        assert stand_in.count("pinned bytes")
        upload(*arguments)

    transfers.Transfers.upload = lose_first
    with pytest.raises(vy.DeviceError, match="its arrays are lost"):
        device.array(filled(1))
    assert not any(stand_in.live().values())


@isolated
def test_a_forked_child_is_refused():
    device, kept = vy.device("cuda"), []
    transfers._threads = lambda: 1
    kept += device.array(filled(0)), device.array(filled(0))
    kept.pop()
    if not (child := os.fork()):
        calls = stand_in.count("calls")
        kept.pop()
        try:
            device.array(filled(1))
        except vy.DeviceError as error:
            os._exit("fork" not in error.message or stand_in.count("calls") != calls)
        os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
