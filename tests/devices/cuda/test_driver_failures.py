"""The driver fails: each failure is a DeviceError with a fix, and nothing is leaked."""

import gc
import itertools
import os
from functools import partial

import numpy as np
import pytest
from devices.cuda import stand_in
from devices.cuda.samples import adding, copy, held_when_idle, numbers, scale
from devices.cuda.stand_in import isolated

import vyre as vy
from vyre.devices.cuda.backend import CudaBackend
from vyre.errors import Code
from vyre.runtime.device import Device

on_both = pytest.mark.parametrize("name", ["cuda", "cuda:1"])


@isolated
@on_both
def test_running_out_of_memory_leaves_the_device_usable(name):
    stand_in.configure("capacity", 64 << 20)
    device = vy.device(name)
    held = device.zeros(40 << 20, vy.u8)
    before = stand_in.live()
    with pytest.raises(vy.DeviceError, match=r"cannot allocate 41,943,040 bytes .* free") as caught:
        device.empty(40 << 20, vy.u8)
    assert caught.value.code == Code.OUT_OF_MEMORY
    assert "free some arrays" in caught.value.fix
    assert stand_in.live() == before
    held.free()  # Its fill has not run, so neither has its free.
    assert not device.zeros(40 << 20, vy.u8)[-3:].numpy().any()


@isolated
def test_a_failure_while_opening_is_undone_and_can_be_retried():
    device = vy.device("cuda")
    calls = "cuDevicePrimaryCtxRetain cuStreamCreate cuMemAlloc cuMemHostAlloc cuMemsetD8Async"
    for name in [*calls.split(), "cuEventCreate", "cuMemPoolCreate"]:
        stand_in.fail(name, stand_in.OUT_OF_MEMORY)
        with pytest.raises(vy.DeviceError, match=name) as caught:
            device.synchronize()
        assert caught.value.code == Code.OUT_OF_MEMORY
        assert not any(stand_in.live().values())
    assert device.array(numbers(3)).numpy().tolist() == [0, 1, 2]


def exercise(device):
    """Allocates, loads, copies, fills, launches, builds and updates a graph, and times."""
    add, a, zeros = adding(1), device.array(numbers(3)), device.zeros(3, vy.i32)
    for n in (3, 3, 2):
        device.run([(add, n, (a,))] * 2)
    add[3](a)
    with vy.profile():
        add[3](zeros)
    assert a.numpy().tolist() == [7, 8, 7]
    assert zeros.numpy().tolist() == [1, 1, 1]


@isolated
@on_both
def test_whichever_call_fails_nothing_is_leaked_and_the_next_run_is_right(name):
    device = vy.device(name)
    exercise(device)
    gc.freeze()  # Or collecting would take most of the time.
    idle = held_when_idle(device)
    calls = """cuCtxGetCurrent cuMemsetD8Async cuMemcpyHtoDAsync cuMemcpyDtoHAsync cuModuleLoadData
        cuModuleGetFunction cuLaunchKernel cuStreamQuery cuEventCreate cuEventRecord
        cuEventElapsedTime cuGraphCreate cuGraphAddKernelNode cuGraphInstantiateWithFlags
        cuGraphExecKernelNodeSetParams cuGraphLaunch""".split()
    for call in [*calls, "cuMemAllocFromPoolAsync" if name == "cuda" else "cuMemAlloc"]:
        for after in itertools.count():
            refusals = stand_in.count("refusals")
            stand_in.fail(call, stand_in.UNKNOWN, after)
            try:
                exercise(device)
            except vy.DeviceError as error:
                assert error.code == Code.DEVICE_FAILED and "CUDA_ERROR_UNKNOWN" in error.message
            else:
                assert after and stand_in.count("refusals") == refusals, call
                stand_in.spare(call)
                break
            assert held_when_idle(device) == idle, (call, after)
        assert held_when_idle(device) == idle, call


@isolated
def test_a_free_that_fails_is_done_later():
    device = vy.device("cuda")
    idle = held_when_idle(device)
    big = device.empty(device.capabilities.pool_bytes)
    stand_in.fail("cuMemFreeAsync", stand_in.UNKNOWN)
    big.free()
    assert stand_in.count("refusals") == 1
    assert held_when_idle(device) == idle


@isolated
def test_a_failed_download_does_not_write_its_target_later():
    device, host = vy.device("cuda"), numbers(4)
    stand_in.fail("cuStreamQuery", stand_in.UNKNOWN)
    with pytest.raises(vy.DeviceError), device:
        scale[4](host, 2, 1)
    device.synchronize()
    assert host.tolist() == [0, 1, 2, 3]


@isolated
def test_pinned_memory_that_cannot_be_had_is_out_of_memory():
    device = vy.device("cuda")
    a = device.empty(4, vy.i32)
    before = stand_in.live()
    stand_in.fail("cuMemHostAlloc", stand_in.OUT_OF_MEMORY)
    with pytest.raises(vy.DeviceError) as caught:
        a.copy_from(numbers(4))
    assert (caught.value.code, stand_in.live()) == (Code.OUT_OF_MEMORY, before)


@isolated
@pytest.mark.parametrize(
    ("status", "noticed_by", "fix"),
    [
        (stand_in.ILLEGAL_ADDRESS, "wait", "restart the process"),
        (stand_in.LAUNCH_TIMEOUT, "launch", "shorten the kernel"),
        (stand_in.ILLEGAL_ADDRESS, "finaliser", "restart the process"),
    ],
)
def test_a_lost_device_is_given_back_and_refuses_everything(status, noticed_by, fix):
    device = vy.device("cuda")
    a, big = device.array(numbers(4)), device.empty(device.capabilities.pool_bytes)
    for _ in range(2):
        scale[4](a, 2, 0)
    stand_in.lose(0, status)
    uses = {"wait": a.numpy, "launch": lambda: scale[4](a, 2, 0), "new": lambda: device.empty(999)}
    if noticed_by == "finaliser":
        big.free()
    for use in (uses.get(noticed_by, a.numpy), *uses.values()):
        with pytest.raises(vy.DeviceError, match="its arrays are lost") as caught:
            use()
        assert type(caught.value) is vy.DeviceError
        assert caught.value.code == Code.DEVICE_FAILED and fix in caught.value.fix
    assert not any(stand_in.live().values())
    assert vy.device("cuda:1").array(numbers(2)).numpy().tolist() == [0, 1]


@isolated
@pytest.mark.parametrize("recovers", [True, False])
def test_a_lost_device_is_opened_again_if_the_driver_allows_it(recovers):
    stand_in.configure("recovers", recovers)
    os.environ["VYRE_DEVICE"] = "cuda"
    double, lost = vy.program(lambda x: 2 * x), vy.device("cuda")
    old = lost.array(numbers(4))
    for _ in range(2):
        scale[4](old, 1, 0)
        assert double(numbers(2)).tolist() == [0, 2]
    stand_in.lose(0, stand_in.ILLEGAL_ADDRESS)
    with pytest.raises(vy.DeviceError, match="its arrays are lost"):
        lost.synchronize()
    if not recovers:
        for _ in range(2):
            with pytest.raises(vy.DeviceError, match=r"cannot be opened again.*\nFix: restart"):
                vy.device("cuda").zeros(4)
            stand_in.fail("cuDevicePrimaryCtxRetain", stand_in.DEVICE_UNAVAILABLE)
        assert not any(stand_in.live().values())
        return
    assert double(numbers(2)).tolist() == [0, 2]
    new = vy.device("cuda").array(numbers(4))
    for use in old.numpy, partial(copy[4], old, new), partial(new.copy_from, old), lost.synchronize:
        with pytest.raises(vy.DeviceError, match="its arrays are lost"):
            use()
    old.free()
    scale[4](new, 2, 1)
    assert new.numpy().tolist() == [1, 3, 5, 7]


@isolated
def test_arrays_that_outlive_the_interpreter_go_quietly():
    device = Device("cuda", CudaBackend(0))
    kept = [device.empty(device.capabilities.pool_bytes, vy.i8) for _ in range(3)]
    kept += [kept[0].__dlpack__(), add := adding(1), device.array(numbers(2)), kept]
    add[2](kept[-2])
    np.kept = kept
    assert stand_in.count("kernels run") == 0


@isolated
def test_a_launch_that_runs_out_of_memory_points_to_local_arrays():
    a = vy.device("cuda").array(numbers(2))
    stand_in.fail("cuLaunchKernel", stand_in.OUT_OF_MEMORY)
    with pytest.raises(vy.DeviceError) as caught:
        scale[2](a, 2, 1)
    assert caught.value.code == Code.OUT_OF_MEMORY and "vy.local" in caught.value.fix
    scale[2](a, 2, 1)
    assert a.numpy().tolist() == [1, 3]
