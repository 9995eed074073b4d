"""Share device memory with other libraries, through DLPack and the CUDA array interface.

NumPy makes the capsules, so that no deleter of ours has to run while Python is shutting down.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from vyre.errors import ArgumentError, Code, DeviceError, Error, UnsupportedError
from vyre.ir import small_floats
from vyre.runtime import columns, pytorch
from vyre.runtime.arguments import HostArray, unshareable
from vyre.runtime.backend import Interop
from vyre.runtime.buffers import BufferView, Memory
from vyre.runtime.pool import Block
from vyre.runtime.queue import Queue
from vyre.runtime.steps import Span
from vyre.runtime.views import dense_strides, interface, is_dense, outline

Q = TypeVar("Q", bound=Queue)

HOST = 1, 0
DLPACK_CUDA = 2
_HOST_TYPES = 1, 3  # Plain and pinned host memory.
_VERSION = 1, 0
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_BFLOAT = 4
_READ_ONLY, _IS_COPY = 1, 2
_NO_SYNCHRONISATION = -1


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)


def dlpack_type(dtype: np.dtype[Any]) -> int:
    """The code, the bits and the lanes of a `DLDataType`, as one little-endian integer."""
    codes = {kind: code for code, kind in _KINDS.items()}
    code = _BFLOAT if small_floats.name_of(dtype) == "bf16" else codes[dtype.kind]
    return code | 8 * dtype.itemsize << 8 | 1 << 16


def _dtype_of(tensor: _Tensor) -> np.dtype[Any]:
    with suppress(ImportError):
        if (tensor.code, tensor.bits, tensor.lanes) == (_BFLOAT, 16, 1):
            return small_floats.dtype_of("bf16")
    if tensor.code not in _KINDS or tensor.lanes != 1 or tensor.bits % 8:
        raise BufferError("NumPy has no name for the type of its elements")
    return np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")


def _opened(capsule: object) -> tuple[_Tensor, int]:
    """The tensor in a capsule, and its flags."""
    name = _capsule_name(capsule)
    address = pytorch.capsule_pointer(capsule, name)
    if name == b"dltensor":
        return _Tensor.from_address(address), 0
    if name != b"dltensor_versioned" or _Versioned.from_address(address).version[0] != _VERSION[0]:
        raise BufferError("it is not a DLPack capsule of version 0 or 1")
    managed = _Versioned.from_address(address)
    return managed.tensor, managed.flags


class CannotShare(UnsupportedError, BufferError):
    """Consumers of DLPack expect a BufferError."""


def capsule(array: HostArray, version: Any, is_copy: bool) -> object:
    if small_floats.name_of(array.dtype) == "bf16":  # NumPy does not know its code.
        made = capsule(array.view(np.uint16), version, is_copy)
        _opened(made)[0].code = _BFLOAT
        return made
    # NumPy 2.0 has no `max_version`, and a producer may always answer with the older form.
    if version is None or np.__version__.startswith("2.0."):
        return array.__dlpack__()
    made = array.__dlpack__(max_version=version)
    if is_copy and (name := _capsule_name(made)) == b"dltensor_versioned":
        _Versioned.from_address(pytorch.capsule_pointer(made, name)).flags |= _IS_COPY
    return made


def sharing(device: Queue) -> Interop:
    if device.backend.interop is None:
        message = f"{device.name} cannot share its memory with other libraries"
        raise CannotShare(Code.UNSUPPORTED, message, "copy the array with .numpy().")
    return device.backend.interop


class Loan:
    """While it lives, another library may use the block, so vyre waits for each launch on it."""

    def __init__(self, block: Block, shared: Interop) -> None:
        self._shared = shared
        block.exported += 1
        self._block = block

    def __del__(self) -> None:
        # The borrower's work may still be queued. A finaliser has no one to tell of a lost device.
        with suppress(DeviceError):
            if block := getattr(self, "_block", None):
                self._shared.quiesce()
                block.exported -= 1


def _refuse_backwards(span: Span, may_reach_pytorch: Callable[[], bool]) -> None:
    if min(span.strides, default=0) < 0 and may_reach_pytorch():
        message = "PyTorch cannot take a view that runs backwards, and may abort if given one"
        fix = "export the copy view.device.array(view), or use another library's from_dlpack."
        raise CannotShare(Code.UNSUPPORTED, message, fix)


def to_dlpack(array: BufferView, stream: int | None, version: Any, is_copy: bool) -> object:
    (block, span), shared = array._borrow(), sharing(array._device)
    # A capsule that has no version may be on its way to anyone.
    _refuse_backwards(span, pytorch.is_importing if version else pytorch.is_loaded)
    loan = Loan(block, shared)
    array._device.backend.lend(block.buffer)
    # Another library's use is a readback too, so a fault must not get past it.
    array._device.synchronize()
    if stream != _NO_SYNCHRONISATION:
        shared.precede(stream)
    view = outline(span, shared.address(block.buffer), array._memory.writable, keep=loan)
    made = capsule(view, version, is_copy)
    tensor, _ = _opened(made)
    tensor.device_type, tensor.device_id = shared.dlpack_device
    return made


class _AddressKey(str):
    """The key "data" of a CUDA array interface, which notices being looked up, even from C.

    A consumer drops the dict and holds only the array, so the array then has to hold the loan. But
    `hasattr` looks at no key, and its loan ends with the dict.
    """

    array: BufferView
    loan: Loan

    def __eq__(self, other: object) -> bool:
        if is_equal := str.__eq__(self, other):
            self.array._lent = self.loan
        return is_equal

    __hash__ = str.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        self.array._lent = self.loan
        return str, ("data",)


def to_cuda_interface(array: BufferView) -> dict[str, Any]:
    (block, span), shared = array._borrow(), sharing(array._device)
    _refuse_backwards(span, pytorch.is_loaded)
    key = _AddressKey("data")
    key.array, key.loan = array, getattr(array, "_lent", None) or Loan(block, shared)
    array._device.synchronize()
    described = interface(span, shared.address(block.buffer), array._memory.writable)
    address, is_read_only = described.pop("data")
    described[key] = address if all(span.shape) else 0, is_read_only
    return described | {"strides": None if is_dense(span) else span.strides, "stream": None}


class Foreign(NamedTuple):
    """Another library's array. `span` has no buffer, and its offset is an address."""

    span: Span
    writable: bool
    owner: object

    def adopted(self, shared: Interop) -> tuple[Memory, Span]:
        span = self.span
        reaches = [
            stride * (size - 1) for size, stride in zip(span.shape, span.strides, strict=True)
        ]
        low, high = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
        nbytes = high - low + span.dtype.itemsize if all(span.shape) else 0
        block = Block(shared.adopt(span.offset + low, nbytes), nbytes, None, self.owner)
        return Memory(block, self.writable), span._replace(offset=-low)


def from_dlpack(value: Any, shared: Interop) -> Foreign:
    """The producer orders its work before our stream. Its capsule, unconsumed, keeps the memory."""
    try:
        given = value.__dlpack__(stream=shared.stream, max_version=_VERSION)
    except TypeError:  # A producer from before DLPack 1.0.
        given = value.__dlpack__(stream=shared.stream)
    tensor, flags = _opened(given)
    dtype = _dtype_of(tensor)
    shape = tuple(tensor.shape[: tensor.ndim]) if tensor.ndim else ()
    strides = dense_strides(shape, dtype.itemsize)
    if tensor.strides:
        strides = tuple(stride * dtype.itemsize for stride in tensor.strides[: tensor.ndim])
    span = Span(None, tensor.data + tensor.byte_offset, dtype, shape, strides)
    if _capsule_name(given) == b"dltensor":  # It has no flags, so only this can permit a write.
        described = getattr(value, "__cuda_array_interface__", None)
        return Foreign(span, described is not None and not described["data"][1], given)
    return Foreign(span, not flags & _READ_ONLY, given)


def from_cuda_interface(value: Any, described: dict[str, Any], shared: Interop) -> Foreign:
    if described.get("mask") is not None:
        raise BufferError("it has a mask, which a kernel would ignore")
    if (stream := described.get("stream")) == 0:
        raise BufferError("its stream is 0, which the CUDA array interface forbids")
    if stream is not None:
        shared.follow(stream)
    dtype, shape = np.dtype(described["typestr"]), tuple(described["shape"])
    strides = tuple(described.get("strides") or dense_strides(shape, dtype.itemsize))
    address, read_only = described["data"]
    return Foreign(Span(None, address or 0, dtype, shape, strides), not read_only, value)


class _Elsewhere(Exception):
    """It is on a device, but on none of those that were tried."""


def adopt(
    name: str, value: Any, homes: Callable[[int], Iterable[Q]], elsewhere: str
) -> tuple[Q, Memory, Span] | None:
    """The parts of a resident array that shows `value`, or None if that is not on a device.

    `homes` gives the devices to try for a type of DLPack's, and `elsewhere` describes any other.
    """
    if columns.is_column(value):  # Arrow refuses even to name the device of one with nulls.
        return None
    try:
        found = _locate(value, homes)
    except _Elsewhere:
        message, fix = f"{name} is on {elsewhere}", "copy it to the host first."
        raise ArgumentError(Code.WRONG_DEVICE, message, fix) from None
    except Error:
        raise
    except (BufferError, RuntimeError, TypeError, ValueError, KeyError) as error:
        raise unshareable(name, error) from None
    if found is None:
        return None
    device, foreign = found
    return device, *foreign.adopted(sharing(device))


def _locate(value: Any, homes: Callable[[int], Iterable[Q]]) -> tuple[Q, Foreign] | None:
    if pytorch.is_tensor(value) and pytorch.is_on_cuda(value):
        view, index = pytorch.view(value), value.get_device()
        for device in homes(DLPACK_CUDA):
            if (shared := sharing(device)).dlpack_device[1] == index:
                shared.follow(pytorch.current_stream(index))
                return device, Foreign(view.span, True, view)
    if hasattr(value, "__dlpack_device__"):
        type, index = map(int, value.__dlpack_device__())
        if type in _HOST_TYPES:
            return None
        for device in homes(type):
            if (shared := sharing(device)).dlpack_device == (type, index):
                return device, from_dlpack(value, shared)
    # Managed memory has a DLPack type of its own, and is found this way.
    if described := getattr(value, "__cuda_array_interface__", None):
        for device in homes(DLPACK_CUDA):
            shared, address = sharing(device), described["data"][0]
            if not address or shared.owns(address):
                return device, from_cuda_interface(value, described, shared)
    elif not hasattr(value, "__dlpack_device__"):
        return None
    raise _Elsewhere
