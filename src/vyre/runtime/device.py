"""Devices as users see them, and the arrays that stay on them. Each leads to the other."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import lru_cache, wraps
from typing import Any, ParamSpec, Self, TypeVar

import numpy as np

from vyre.errors import ArgumentError, Code, LimitError, brief
from vyre.float_mode import in_default_mode
from vyre.ir.limits import MAX_ELEMENTS
from vyre.runtime import interop
from vyre.runtime.arguments import HostArray, checked_element, host_view
from vyre.runtime.buffers import BufferView, Memory
from vyre.runtime.queue import Queue
from vyre.runtime.steps import Fill, Span
from vyre.runtime.submission import Submission
from vyre.runtime.views import dense_strides, sliced

P = ParamSpec("P")
R = TypeVar("R")

# The devices of the enclosing `with` blocks, innermost last.
entered: ContextVar[tuple[Device, ...]] = ContextVar("vyre.device")


@lru_cache(maxsize=64)
def _shared(devices: tuple[Device, ...]) -> tuple[Device, ...]:
    """The same object for equal tuples, so that shortcuts recognise it."""
    return devices


def enters_devices(function: Callable[P, R]) -> Callable[P, R]:
    """For library code that writes `with device:`. Its caller's device never changes.

    Ctrl-C can arrive before the first line of any `__exit__`, so it runs in a copy of the context.
    """

    @wraps(function)
    @in_default_mode
    def contained(*args: P.args, **keywords: P.kwargs) -> R:
        return copy_context().run(function, *args, **keywords)

    return contained


@dataclass(frozen=True)
class Stats:
    """Counts since the device was opened. Memory that the pool reuses is not an allocation."""

    allocations: int
    uploads: int
    launches: int
    downloads: int
    uploaded_bytes: int
    downloaded_bytes: int


class Device(Queue):
    """`with device:` runs launches on host arrays there."""

    def __repr__(self) -> str:
        return f"<vyre device {self.name}>"

    def __enter__(self) -> Self:
        entered.set(_shared((*entered.get(()), self)))
        return self

    def __exit__(self, *exception: object) -> None:
        entered.set(_shared(entered.get()[:-1]))

    @property
    def stats(self) -> Stats:
        """The counts at this moment."""
        return Stats(self._pool.allocations, launches=self._launches.value, **self._counts)

    def empty(self, shape: int | Iterable[int], dtype: Any = np.float32) -> Array:
        """An array whose elements are whatever the memory held."""
        nbytes, span = _dense(_sizes(shape), checked_element(dtype))
        return Array(self, Memory(self._pool.take(nbytes)), span)

    def zeros(self, shape: int | Iterable[int], dtype: Any = np.float32) -> Array:
        """An array on this device, filled with zeros."""
        array = self.empty(shape, dtype)
        if array.size:
            self._submit([Fill(array._borrow()[1].buffer, 0, array.nbytes, 0)], wait=False)
        return array

    @in_default_mode
    def array(self, source: Any) -> Array:
        """A copy of a host array, or of an array on this device."""
        source = self._as_source(source)
        array = self.empty(source.shape, source.dtype)
        work = Submission(self)
        work.overwrite(array, source, is_first=True)
        work.run()
        return array

    @in_default_mode
    def run(
        self,
        launches: Iterable[tuple[Any, Any, Sequence[Any]]] = (),
        *,
        upload: Iterable[tuple[Array, Any]] = (),
        read: Iterable[Array] = (),
    ) -> list[HostArray]:
        """Do each `(array, source)` upload, then each `(kernel, grid, args)` launch, then read.

        Everything is checked before anything runs, and the device is waited for at most once.
        """
        work = Submission(self)
        for array, source in _records(upload, "(array, source)"):
            work.overwrite(array, self._as_source(source))
        for kernel, grid, args in _records(launches, "(kernel, grid, args)"):
            if not (hasattr(kernel, "_enqueue") and isinstance(args, tuple | list)):
                fix = "write it as (saxpy, n, (2.0, x, y, out))."
                raise ArgumentError(Code.ARGUMENT_TYPE, "a launch is (kernel, grid, args)", fix)
            kernel._enqueue(self, work, grid, args)
        results = [work.read(array) for array in _listed(read, "arrays")]
        work.run()
        return results

    def _as_source(self, value: Any) -> Array | HostArray:
        """What can be copied into a resident array: any array, or nested lists."""
        if isinstance(value, Array):
            return value
        if isinstance(value, list | tuple):
            try:
                return np.asarray(value)
            except ValueError:
                message, fix = "the source's rows differ in length", "pad them to one length."
                raise ArgumentError(Code.ARGUMENT_TYPE, message, fix) from None
        found = not isinstance(value, np.ndarray) and interop.adopt(
            "the source",
            value,
            lambda type: [self] if type == self.backend.dlpack_type else [],
            f"another device than {self.name}",
        )
        return Array(*found) if found else host_view("the source", value)


class Array(BufferView):
    """An array on a device. Make one with the device's `array`, `empty` or `zeros`."""

    __slots__ = ("__weakref__",)
    _device: Device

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

    @in_default_mode
    def numpy(self) -> HostArray:
        """A copy on the host, once the work so far is done. Raises any fault of that work."""
        work = Submission(self._device)
        result = work.read(self)
        work.run()
        return result

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("a resident array reaches NumPy only as a copy; use np.from_dlpack")
        return np.asarray(self.numpy(), dtype)

    @in_default_mode
    def copy_from(self, source: Any) -> None:
        """Overwrite the elements with those of an array of the same shape and dtype."""
        if not self._memory.writable:
            fix = "make a copy with the device's .array, and write that."
            raise ArgumentError(Code.READ_ONLY, "the array is read-only", fix)
        work = Submission(self._device)
        work.overwrite(self, self._device._as_source(source))
        work.run()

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

    def _restrided(self, offset: int, dtype: Any, shape: Any, strides: Any) -> Array:
        """Another view of the same memory, which starts `offset` bytes further on."""
        span = Span(None, self._layout.offset + offset, dtype, tuple(shape), tuple(strides))
        return Array(self._device, self._memory, span)


def _listed(items: Any, what: str) -> list[Any]:
    if isinstance(items, Array) or not isinstance(items, Iterable):
        message = f"expected a list of {what}, not {type(items).__name__}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "put it in a list.")
    return list(items)


def _records(items: Any, form: str) -> list[Any]:
    records = _listed(items, form)
    if not all(isinstance(r, tuple | list) and len(r) == form.count(",") + 1 for r in records):
        raise ArgumentError(
            Code.ARGUMENT_TYPE, f"expected a list of {form}", "write each as such a tuple."
        )
    return records


def _sizes(shape: Any) -> tuple[int, ...]:
    try:
        is_several = type(shape) is tuple or (type(shape) is not int and np.iterable(shape))
        return tuple(map(operator.index, shape if is_several else [shape]))
    except TypeError:
        raise _not_a_shape(shape) from None


def _not_a_shape(shape: object) -> ArgumentError:
    fix = "give an integer that is not negative, or a tuple of them."
    return ArgumentError(Code.ARGUMENT_TYPE, f"{brief(shape)} is not a shape", fix)


@lru_cache(1024)
def _dense(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, Span]:
    """The bytes and the layout of a new array."""
    if min(shape, default=0) < 0 or len(shape) > 32:
        raise _not_a_shape(shape)
    if max((*shape, count := math.prod(shape))) > MAX_ELEMENTS:
        message = f"an array of shape {brief(shape)} has more than {MAX_ELEMENTS:,} elements"
        raise LimitError(Code.TOO_MANY_ELEMENTS, message, "split it into several arrays.")
    return count * dtype.itemsize, Span(None, 0, dtype, shape, dense_strides(shape, dtype.itemsize))
