import ctypes
import gc
import weakref

import numpy as np
import pytest
from runtime.samples import assert_same, counting, double, floats, increment, refused
from runtime.tiny_device import Tiny

import vyre as vy
from vyre.runtime import interop


class Producer:
    """Offers an array through DLPack alone."""

    def __init__(self, array, where=None):
        self.array, self.where = array, where

    def __dlpack_device__(self):
        return self.where or self.array.__dlpack_device__()

    def __dlpack__(self, *, stream=None, **options):
        self.stream = stream
        return self.array.__dlpack__(**options)


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class Sharing(Tiny):
    """The tiny device, with a kind of memory of its own that other libraries can use."""

    dlpack_type = 12
    stream = 77

    def __init__(self, index):
        super().__init__(index)
        self.interop, self.dlpack_device, self.calls = self, (12, index), []

    def address(self, buffer):
        return self.memory[buffer].ctypes.data

    def adopt(self, address, nbytes):
        raw = ctypes.c_uint8 * nbytes
        self.memory[address, nbytes] = np.frombuffer(raw.from_address(address), np.uint8)
        return address, nbytes

    def precede(self, stream):
        self.calls.append(("precede", stream))

    def quiesce(self):
        self.calls.append("quiesce")


@pytest.fixture
def sharing(install):
    install(sharing=Sharing)
    return vy.device("sharing")


@pytest.mark.parametrize("dtype", "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split())
def test_numpy_views_any_array_in_place(host_device, dtype):
    host = np.arange(24).reshape(4, 6).astype(dtype)
    array = host_device.array(host)
    with counting(host_device) as changes:
        for key in np.s_[:], np.s_[1:, ::-2], np.s_[2, 3], np.s_[:0], np.s_[:, None, 1]:
            assert_same(np.from_dlpack(array[key]), host[key])
    assert changes == {}


def test_writes_show_on_both_sides(host_device):
    array = host_device.zeros(4)
    view = np.from_dlpack(array)
    view[:] = floats(4)
    increment[4](array)
    assert_same(view, floats(4) + 1)
    with refused("VY0305"):
        double[3](view[1:], array)


def test_exported_memory_is_reused_only_after_its_consumer_ends(host_device):
    array = host_device.array(floats(777))
    view = np.from_dlpack(array)
    address = view.ctypes.data
    array.free()
    del array
    gc.collect()
    others = [host_device.zeros(777) for _ in range(3)]
    assert_same(view, floats(777))
    del others, view
    assert np.from_dlpack(host_device.empty(777)).ctypes.data == address


def test_the_cuda_interface_keeps_its_memory_after_free(cuda):
    array = cuda.zeros(777)
    address = array.__cuda_array_interface__["data"]
    array.free()
    assert cuda.zeros(777).__cuda_array_interface__["data"] != address


def test_only_a_cuda_array_has_the_cuda_interface(device):
    assert hasattr(device.zeros(1), "__cuda_array_interface__") == (device.name == "cuda")


def test_a_consumer_can_ask_for_a_copy_on_the_host(device):
    array = device.array(floats(6))
    copied = np.from_dlpack(array[::-2], device="cpu", copy=True)
    increment[6](array)
    assert_same(copied, floats(6)[::-2])
    capsule = array.__dlpack__(max_version=(1, 0), dl_device=(1, 0), copy=True)
    assert interop._opened(capsule)[1] == 2  # DLPACK_FLAG_BITMASK_IS_COPIED


def test_a_device_that_cannot_share_says_so(tiny):
    with refused("VY0701", "cannot share", kind=BufferError):
        np.from_dlpack(tiny.zeros(1))
    with pytest.raises(BufferError, match="only as a copy"):
        np.from_dlpack(tiny.zeros(1), device="cpu", copy=False)


def test_a_host_producer_is_an_argument_and_a_source(device):
    out = np.zeros(8, np.float32)
    double[4](OldProducer(floats(4)), Producer(out[::-2]))
    assert out.tolist() == [0, 6, 0, 4, 0, 2, 0, 0]
    assert_same(device.array(Producer(out)), out)


def test_a_producer_on_a_device_is_used_there_in_place(sharing):
    host = floats(8)
    source, target = OldProducer(host[:4], (12, 0)), Producer(host[:3:-1], (12, 0))
    with counting(sharing) as changes:
        double[4](source, target)
    assert changes == {"launches": 1}
    assert host.tolist() == [0, 1, 2, 3, 6, 4, 2, 0]
    assert target.stream == Sharing.stream


def test_a_producer_is_released_after_the_launch(sharing):
    host = floats(4)
    alive = weakref.ref(host)
    increment[4](Producer(host, (12, 1)))
    del host
    assert alive() is None
    assert vy.device("sharing:1").stats.launches == 1


@pytest.mark.usefixtures("sharing")
def test_a_producer_on_a_device_is_checked_like_any_argument():
    host, frozen = floats(4), floats(4)
    frozen.flags.writeable = False
    for code, target, where in [
        ("VY0304", frozen, (12, 0)),
        ("VY0305", host[::-1], (12, 0)),
        ("VY0302", np.zeros(4, "f2"), (12, 0)),
        ("VY0302", np.zeros(4, "O"), (12, 0)),
        ("VY0308", floats(4), (12, 1)),
        ("VY0308", floats(4), (12, 9)),
        ("VY0308", floats(4), (4, 0)),
    ]:
        with refused(code, "out"):
            double[4](Producer(host, (12, 0)), Producer(target, where))


def test_an_export_orders_the_consumer_and_later_launches_are_waited_for(sharing):
    array = sharing.zeros(4)
    increment[4](array)
    assert array.__dlpack_device__() == (12, 0)
    capsules = [array.__dlpack__(stream=5), array.__dlpack__(stream=-1)]
    waits = sharing.backend.waits
    increment[4](array)
    assert sharing.backend.waits == waits + 1
    array.free()
    assert sharing.backend.calls == [("precede", 5)]
    capsules.clear()
    assert sharing.backend.calls == [("precede", 5), "quiesce", "quiesce"]


def test_an_export_raises_a_pending_fault(sharing):
    array = sharing.zeros(4)
    increment[5](array)
    with pytest.raises(vy.KernelFault):
        array.__dlpack__()
