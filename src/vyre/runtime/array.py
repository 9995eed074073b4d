"""Arrays that stay on a device."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from vyre.errors import ArgumentError, Code
from vyre.runtime import interop
from vyre.runtime.arguments import HostArray
from vyre.runtime.pool import Block
from vyre.runtime.steps import Span
from vyre.runtime.views import Outline, outline, sliced

if TYPE_CHECKING:
    from vyre.runtime.device import Device

# Where a device has no addresses, each block gets a range of made-up ones, larger than any array.
_MADE_UP_BASE = 1 << 62
_MADE_UP_RANGE = 1 << 35


class Memory:
    """What an array and its views share. `block` is None once they are freed."""

    __slots__ = ("block", "writable")

    def __init__(self, block: Block, writable: bool = True) -> None:
        self.block: Block | None = block
        self.writable = writable


class Array:
    """An array on a device. Make one with the device's `array`, `empty` or `zeros`."""

    __slots__ = ("__weakref__", "_device", "_kind", "_layout", "_lent", "_memory")
    _lent: interop.Loan  # Set once a consumer has taken the CUDA array interface.

    def __init__(self, device: Device, memory: Memory, span: Span) -> None:
        self._device = device
        self._memory = memory
        # Without its buffer, which `free` must be able to release.
        self._layout = span if span.buffer is None else span._replace(buffer=None)
        contiguous = (
            not span.shape or span.shape[-1] <= 1 or span.strides[-1] == span.dtype.itemsize
        )
        # Arrays of one kind suit the same compiled code.
        self._kind = device, span.dtype, span.ndim, contiguous

    @property
    def device(self) -> Device:
        return self._device

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._layout.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def ndim(self) -> int:
        return self._layout.ndim

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        state = "" if self._memory.block else ", freed"
        return f"<vyre Array {self.shape} of {self.dtype} on {self._device.name}{state}>"

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy())

    def __eq__(self, other: object) -> bool:
        if isinstance(other, numbers.Number):  # `flag[0] == 0` must not be quietly false.
            message = "a resident array cannot be compared with a number"
            raise ArgumentError(Code.ARGUMENT_TYPE, message, "compare its .numpy() instead.")
        return NotImplemented

    __hash__ = object.__hash__

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: object) -> Array:
        """A view of the same memory."""
        self._borrow()
        return Array(self._device, self._memory, sliced(self._layout, key))

    def numpy(self) -> HostArray:
        """A copy on the host, once the work so far is done. Raises any fault of that work."""
        return self._device.run(read=[self])[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("a resident array reaches NumPy only as a copy; use np.from_dlpack")
        return np.asarray(self.numpy(), dtype)

    def copy_from(self, source: Any) -> None:
        """Overwrite the elements with those of an array of the same shape and dtype."""
        if not self._memory.writable:
            fix = "make a copy with the device's .array, and write that."
            raise ArgumentError(Code.READ_ONLY, "the array is read-only", fix)
        self._device.run(upload=[(self, source)])

    def free(self) -> None:
        """Release the memory of this array and of all its views. Work already launched is safe."""
        self._memory.block = None

    def __reduce__(self) -> Any:
        message = "a resident array cannot be pickled or copied"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "use its .numpy() instead.")

    def __dlpack_device__(self) -> tuple[int, int]:
        return interop.sharing(self._device).dlpack_device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> object:
        own = self._device.backend.interop
        if dl_device == interop.HOST and not (own and own.dlpack_device == dl_device):
            if copy is False:
                raise BufferError(
                    f"an array on {self._device.name} reaches the host only as a copy"
                )
            return interop.capsule(self.numpy(), max_version, is_copy=True)
        if dl_device is not None and dl_device != self.__dlpack_device__():
            raise BufferError(f"an array on {self._device.name} can move only to the host")
        source = self._device.array(self) if copy else self
        return interop.to_dlpack(source, stream, max_version, bool(copy))

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        shared = self._device.backend.interop
        if shared is None or shared.dlpack_device[0] != interop.DLPACK_CUDA:
            raise AttributeError("__cuda_array_interface__")
        return interop.to_cuda_interface(self)

    def _borrow(self, name: str = "the array") -> tuple[Block, Span]:
        """The memory, which stays valid while the caller holds the block."""
        block = self._memory.block
        if block is None:
            fix = "call .free() only after its last use."
            raise ArgumentError(Code.FREED, f"{name} has been freed", fix)
        # A NamedTuple's own constructor is three times as slow.
        _, offset, dtype, shape, strides = self._layout
        return block, tuple.__new__(Span, (block.buffer, offset, dtype, shape, strides))

    def _restrided(self, offset: int, dtype: Any, shape: Any, strides: Any) -> Array:
        """Another view of the same memory, which starts `offset` bytes further on."""
        span = Span(None, self._layout.offset + offset, dtype, tuple(shape), tuple(strides))
        return Array(self._device, self._memory, span)

    def _outline(self, name: str) -> Outline:
        self._device._refuse_if_lost()
        block, span = self._borrow(name)
        shared = self._device.backend.interop
        made_up = _MADE_UP_BASE + block.number * _MADE_UP_RANGE
        address = shared.address(block.buffer) if shared else made_up
        return outline(span, address, self._memory.writable)
