"""What DLPack does not carry between vyre and PyTorch. Nothing here imports it.

A tensor is read from its own attributes. Through DLPack, PyTorch would refuse one that is not on
its current GPU, drop a negation that it has yet to apply, and never learn of a write.
"""

from __future__ import annotations

import ctypes
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from vyre.ir import small_floats
from vyre.runtime.steps import Span


def is_loaded() -> bool:
    return sys.modules.get("torch") is not None


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_importing() -> bool:
    """Whether PyTorch is the consumer that is asking for a capsule."""
    frames = traceback.walk_stack(sys._getframe())
    return any(frame.f_globals.get("__name__") == "torch.utils.dlpack" for frame, _ in frames)


def is_on_cuda(tensor: Any) -> bool:
    """A build for AMD's GPUs calls them "cuda" too."""
    return bool(tensor.is_cuda) and not sys.modules["torch"].version.hip


def current_stream(index: int) -> int:
    """As the CUDA array interface numbers it, where 1 is the default stream."""
    return int(sys.modules["torch"].cuda.current_stream(index).cuda_stream) or 1


@cache
def dtype_of(theirs: Any) -> np.dtype[Any]:
    if (name := str(theirs).removeprefix("torch.")) == "bfloat16":
        try:
            return small_floats.dtype_of("bf16")
        except ImportError:
            raise BufferError("bfloat16 needs the package ml_dtypes; install it") from None
    if name not in np.sctypeDict or np.dtype(name).kind not in "biufc":
        raise BufferError(f"NumPy has no {name}")
    return np.dtype(name)


@dataclass(slots=True)
class View:
    """`span` has no buffer, and its offset is an address."""

    span: Span
    tensor: Any

    @property
    def __array_interface__(self) -> dict[str, Any]:
        _, address, dtype, shape, strides = self.span
        data = address or dtype.itemsize, False  # An empty tensor has none, and NumPy insists.
        return {
            "version": 3,
            "data": data,
            "typestr": small_floats.stored(dtype).str,
            "shape": shape,
            "strides": strides,
        }


def tangent_of(tensor: Any) -> Any:
    """What it carries in forward mode, or None."""
    return sys.modules["torch"].autograd.forward_ad.unpack_dual(tensor).tangent


def view(tensor: Any) -> View:
    if tensor.requires_grad or tangent_of(tensor) is not None:
        raise BufferError("it has gradients; pass its .detach(), or use vy.to_torch")
    if tensor.is_neg() or tensor.is_conj():
        raise BufferError("its values are still to be negated or conjugated; pass its .clone()")
    dtype, address, shape = dtype_of(tensor.dtype), tensor.data_ptr(), tuple(tensor.shape)
    if not address and all(shape):
        raise BufferError("it has no memory of its own")
    strides = tuple([stride * dtype.itemsize for stride in tensor.stride()])
    # The alias keeps this storage whatever becomes of the tensor, and shares its count of writes.
    return View(Span(None, address, dtype, shape, strides), tensor.detach())


def as_numpy(tensor: Any) -> np.ndarray[Any, Any]:
    """For a tensor on the CPU. Its own `.numpy()` would forbid resizing it ever after."""
    array = np.asarray(seen := view(tensor))
    return array if array.dtype is seen.span.dtype else array.view(seen.span.dtype)


def try_as_numpy(tensor: Any) -> np.ndarray[Any, Any] | None:
    try:
        return as_numpy(tensor) if tensor.is_cpu else None
    except (TypeError, ValueError, BufferError, RuntimeError):
        return None


def _tensor_under(owner: object) -> Any:
    # `as_strided` puts an object that is no array into the chain.
    while (base := getattr(owner, "base", None)) is not None:
        owner = base
    tensor = owner.tensor if type(owner) is View else owner
    return tensor if tensor is not None and is_tensor(tensor) else None


def note_write(owner: object) -> None:
    """If `owner` holds a tensor's memory, a gradient from its old values is now PyTorch's error."""
    if (tensor := _tensor_under(owner)) is not None:
        sys.modules["torch"].autograd.graph.increment_version(tensor)


def as_tensor(array: Any) -> Any:
    """A NumPy array or scalar, or a resident array, as a tensor with the same memory.

    No tensor is read-only or runs backwards, so such a view is copied.
    """
    torch, is_host = sys.modules["torch"], isinstance(array, np.ndarray | np.generic)
    shown = np.asarray(array) if is_host else array._outline("a result")
    if not shown.flags.writeable or min(shown.strides, default=0) < 0:
        array = shown = shown.copy() if is_host else array.device.array(array)
    elif (base := _tensor_under(shown if is_host else array._borrow()[0].owner)) is not None:
        if base.is_complex() and shown.dtype.kind != "c":
            base = torch.view_as_real(base)
        if dtype_of(base.dtype) == shown.dtype:  # A view of PyTorch's own shares the write count.
            start = (shown.__array_interface__["data"][0] - base.data_ptr()) // shown.itemsize
            steps = [stride // shown.itemsize for stride in shown.strides]
            return base.as_strided(shown.shape, steps, base.storage_offset() + start)
    if not is_host:
        return torch.from_dlpack(array)
    if small_floats.name_of(shown.dtype) == "bf16":
        return torch.from_numpy(shown.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(shown)


class Exchange(NamedTuple):
    """What native code needs in order to take tensors."""

    types: tuple[type, type]
    describe: int  # The address of DLPack's `dltensor_from_py_object_no_sync`.
    is_neg: Callable[..., bool]
    is_conj: Callable[..., bool]
    increment_versions: Callable[..., None]
    forward_mode: object  # Its `_current_level` is -1 while no tensor has a tangent.


class _ExchangeTable(ctypes.Structure):
    """The start of DLPack's `DLPackExchangeAPI`."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("others", ctypes.c_void_p * 4),
        ("describe", ctypes.c_void_p),
    )


capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def exchange() -> Exchange | None:
    """None unless PyTorch has been imported, and is recent enough."""
    try:
        torch = sys.modules["torch"]
        table = _ExchangeTable.from_address(
            capsule_pointer(torch.Tensor.__dlpack_c_exchange_api__, b"dlpack_exchange_api")
        )
        found = Exchange(
            (torch.Tensor, torch.nn.Parameter),
            table.describe if table.version[0] == 1 else 0,
            torch.Tensor.is_neg,
            torch.Tensor.is_conj,
            torch._C._increment_version,
            torch.autograd.forward_ad,
        )
    except (KeyError, AttributeError, ValueError):
        return None
    return found if found.describe else None
