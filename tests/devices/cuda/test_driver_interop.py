"""Sharing memory with another library, whose work is on streams of its own."""

import ctypes
import pickle
import sys
from operator import itemgetter
from types import SimpleNamespace

import pytest
from devices.cuda import stand_in
from devices.cuda.samples import Described, Library, copy, numbers, scale
from devices.cuda.stand_in import isolated

import vyre as vy
from vyre.runtime import interop
from vyre.runtime.steps import Span
from vyre.runtime.views import outline

ONES = 0x01010101


class Tensor:
    """A DLPack producer, which makes the consumer's stream wait for its own."""

    def __init__(self, library, address, n, is_versioned=True):
        self.library, self.is_versioned = library, is_versioned
        self.span = Span(None, address, numbers(0).dtype, (n,), (4,))

    def __dlpack_device__(self):
        return 2, self.library.index

    def __dlpack__(self, *, stream, max_version=None):
        library = self.library
        event = library.call("cuEventCreate", 2)
        library.call("cuEventRecord", event, library.stream)
        library.call("cuStreamWaitEvent", library.cuda.CUstream(stream), event, 0)
        library.call("cuEventDestroy", event)
        capsule = interop.capsule(
            outline(self.span, 0), max_version if self.is_versioned else None, False
        )
        tensor, _ = interop._opened(capsule)
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        return capsule


@pytest.mark.parametrize("protocol", ["dlpack", "own stream", "legacy", "per-thread"])
def test_a_launch_follows_the_producer_and_finishes_before_it_goes_on(cuda, protocol):
    library = Library()
    number = {"legacy": 1, "per-thread": 2}.get(protocol, int(library.stream))
    stream = library.cuda.CUstream(number)
    address = library.filled(3, 1, stream)
    theirs = Tensor(library, address, 3) if protocol == "dlpack" else Described(address, 3, number)
    before = cuda.stats
    scale[3](theirs, 1, 5)
    assert library.read(address, 3, stream) == [ONES + 5] * 3
    assert (cuda.stats.uploads, cuda.stats.downloads) == (before.uploads, before.downloads)


@pytest.mark.parametrize("stream", [None, 1, 2, "own"])
def test_a_consumer_of_dlpack_sees_the_work_so_far(cuda, stream):
    library, a = Library(), cuda.array(numbers(3))
    stream = int(library.stream) if stream == "own" else stream
    scale[3](a, 2, 1)
    capsule = a.__dlpack__(stream=stream)
    tensor, _ = interop._opened(capsule)
    assert (tensor.device_type, tensor.device_id) == a.__dlpack_device__() == (2, 0)
    assert library.read(tensor.data, 3, library.cuda.CUstream(stream or 1)) == [1, 3, 5]


def test_precede_orders_a_stream_without_a_wait_on_the_host(cuda):
    library, a = Library(), cuda.array(numbers(3))
    scale[3](a, 2, 1)
    cuda.backend.interop.precede(int(library.stream))
    assert library.read(a._borrow()[1].buffer, 3) == [1, 3, 5]


def test_shared_memory_is_not_reused_under_the_consumer(cuda):
    size = 23_456  # No other array in the pool is like it.
    library, a = Library(), cuda.array(numbers(size))
    address = a.__cuda_array_interface__["data"][0]
    library.call("cuMemsetD8Async", address, 1, 12, library.stream)
    del a
    b = cuda.array(numbers(size))
    assert b.__cuda_array_interface__["data"][0] == address
    assert library.read(address, 3) == [0, 1, 2]


@pytest.mark.parametrize(("shift", "strides"), [(1, None), (0, (6,))])
def test_misaligned_memory_is_refused_before_it_can_end_the_context(cuda, shift, strides):
    library = Library()
    theirs = Described(library.filled(8, 0) + shift, 3, int(library.stream), strides)
    with pytest.raises(vy.ArgumentError, match="aligned"):
        scale[3](theirs, 1, 5)
    assert cuda.array(numbers(2)).numpy().tolist() == [0, 1]


def test_host_memory_that_claims_to_be_on_a_gpu_is_refused(cuda):
    host = numbers(3)
    with pytest.raises(vy.ArgumentError, match="cannot use"):
        scale[3](Described(host.ctypes.data, 3), 1, 5)


def test_a_stream_that_is_not_a_handle_is_refused(cuda):
    a = cuda.array(numbers(3))
    with pytest.raises(BufferError, match="integer"):
        a.__dlpack__(stream="default")
    with pytest.raises(vy.ArgumentError, match="not the handle"):
        scale[3](Described(a.__cuda_array_interface__["data"][0], 3, -5), 1, 0)


@isolated
def test_memory_is_used_on_the_gpu_that_holds_it_whichever_stream_wrote_it():
    first, second = Library(0), Library(1)
    out = vy.device("cuda:1").empty(3, vy.i32)
    for writer in (second, first):
        address = second.filled(3, 0)
        second.call("cuStreamSynchronize", second.stream)
        writer.call("cuMemsetD8Async", address, 1, 12, writer.stream)
        copy[3](Described(address, 3, int(writer.stream)), out)
        assert out.numpy().tolist() == [ONES] * 3


def test_a_capsule_without_flags_is_written_only_if_the_producer_says_so_otherwise(cuda):
    library, out = Library(), cuda.empty(3, vy.i32)
    theirs = Tensor(library, address := library.filled(3, 1), 3, is_versioned=False)
    copy[3](theirs, out)
    assert out.numpy().tolist() == [ONES] * 3
    for described in None, {"data": (address, True)}:
        theirs.__cuda_array_interface__ = described
        with pytest.raises(vy.ArgumentError, match="a is written, and its buffer is read-only"):
            scale[3](theirs, 1, 5)
    theirs.__cuda_array_interface__ = {"data": (address, False)}
    scale[3](theirs, 1, 5)
    assert library.read(address, 3) == [ONES + 5] * 3


def test_a_view_of_read_only_memory_stays_read_only(cuda):
    library, own = Library(), cuda.array(numbers(3))
    theirs = Tensor(library, address := library.filled(3, 1), 3, is_versioned=False)
    view = vy.program(lambda x: x[:])(theirs)
    assert view.__cuda_array_interface__["data"] == (address, True)
    assert interop._opened(capsule := view.__dlpack__(max_version=(1, 0)))[1] == 1, capsule
    with pytest.raises(BufferError):
        view.__dlpack__()
    scale[3](own, 1, 0)  # The next is then like a launch that has been checked.
    for write in lambda: scale[3](view, 1, 0), lambda: view.copy_from(own):
        with pytest.raises(vy.ArgumentError, match="read-only"):
            write()


def _from_c(described):
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return get(("PyDict_GetItemString", ctypes.pythonapi))(described, b"data")


@isolated
def test_launches_wait_only_while_a_consumer_may_have_the_memory():
    device = vy.device("cuda")

    def is_waited_for(array):
        device.synchronize()
        before = stand_in.count("kernels run")
        scale[3](array, 1, 1)
        return stand_in.count("kernels run") > before

    a = device.array(numbers(3))
    assert hasattr(a, "__cuda_array_interface__") and a.__cuda_array_interface__["shape"] == (3,)
    assert not is_waited_for(a)
    for export in a.__dlpack__, lambda: a.__cuda_array_interface__:
        held = export()
        assert is_waited_for(a)
        del held
        assert not is_waited_for(a)
    for consume in itemgetter("data"), _from_c, pickle.dumps, lambda d: {**d}.get("data"):
        view = a[:]
        assert consume(view.__cuda_array_interface__)
        assert is_waited_for(a)
        del view
        assert not is_waited_for(a)


@isolated
def test_the_end_of_an_export_orders_the_streams_and_the_host_does_not_wait():
    library, a = Library(), vy.device("cuda").array(numbers(3))
    capsule = a.__dlpack__(stream=int(library.stream))
    library.call("cuMemsetD8Async", interop._opened(capsule)[0].data, 1, 12, library.stream)
    waits = stand_in.count("waits")
    del capsule
    scale[3](a, 1, 5)
    assert stand_in.count("waits") == waits
    assert a.numpy().tolist() == [ONES + 5] * 3


@isolated
def test_a_tensor_is_used_on_its_own_gpu_after_that_gpus_current_stream():
    library = Library(1)
    address, written = library.filled(3, 1), []

    class OnSecondGpu:
        """The parts of a torch.Tensor that are read. Its DLPack would be refused."""

        __dlpack__ = None
        is_cpu = False
        is_cuda, requires_grad, dtype, shape = True, False, "torch.int32", (3,)
        is_neg = is_conj = staticmethod(lambda: False)
        get_device, data_ptr = staticmethod(lambda: 1), staticmethod(lambda: address)
        stride, detach = staticmethod(lambda: (1,)), lambda self: self

    streams = {1: SimpleNamespace(cuda_stream=int(library.stream))}
    sys.modules["torch"] = SimpleNamespace(
        Tensor=OnSecondGpu,
        version=SimpleNamespace(hip=None),
        cuda=SimpleNamespace(current_stream=streams.get),
        autograd=SimpleNamespace(
            graph=SimpleNamespace(increment_version=written.append),
            forward_ad=SimpleNamespace(unpack_dual=lambda _: SimpleNamespace(tangent=None)),
        ),
        from_dlpack=lambda array: ("tensor", array.__dlpack_device__(), array.numpy().tolist()),
    )
    scale[3](tensor := OnSecondGpu(), 1, 5)
    assert library.read(address, 3) == [ONES + 5] * 3 and written == [tensor]
    assert vy.program(lambda x: x - 5)(tensor) == ("tensor", (2, 1), [ONES] * 3)


def test_only_its_own_device_copies_an_array_of_another_library(cuda):
    library = Library()
    address = library.filled(3, 1, library.stream)
    for theirs in Tensor(library, address, 3), Described(address, 3, int(library.stream)):
        assert cuda.array(theirs).numpy().tolist() == [ONES] * 3
        with pytest.raises(vy.ArgumentError, match="on another device than reference"):
            vy.device("reference").array(theirs)
