"""Where a call runs, and where its arrays live."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from vyre.errors import ArgumentError, Code
from vyre.library import schedule
from vyre.library.target import for_gpu, is_tracing
from vyre.runtime import registry
from vyre.runtime.buffers import Memory
from vyre.runtime.device import Array, Device
from vyre.runtime.foreign import as_array

_ANY_GPUS_WORKGROUP = 256


def view_of(name: str, value: Any) -> Any:
    """A buffer or any kind of array as a NumPy or resident array, on the same memory."""
    return as_array(name, value)


def as_words(array: Array, dtype: Any) -> Array | None:
    """A resident row of bytes as whole words, or None if it has gaps or is out of line."""
    outline, size = array._outline("the array"), np.dtype(dtype).itemsize
    if outline.ctypes.data % size or not outline.flags.c_contiguous:
        return None
    return array._restrided(0, np.dtype(dtype), (len(array) // size,), (size,))


def on_host(array: Any) -> Any:
    """A resident array as NumPy's, and anything else as it is."""
    return array.numpy() if isinstance(array, Array) else array


def read_only(array: Any) -> Any:
    """A view that cannot change a NumPy or resident array, and whose `free` leaves it alone."""
    if isinstance(array, np.ndarray):
        view = array.view()
        view.flags.writeable = False
        return view
    block, span = array._borrow()
    return Array(array.device, Memory(block, not array.size), span)


def _temporary(make: Any, shape: Any, dtype: Any) -> Any:
    from vyre.trace.values import call

    return call(make, shape, dtype)


class Place:
    """The device of a call. Its results are resident if any of the `given` arrays is.

    Inside a program, its arrays are the program's.
    """

    def __init__(self, home: Device | None, *given: Any) -> None:
        self.is_traced = is_tracing()
        devices = [array.device for array in given if isinstance(array, Array)]
        self.is_resident = bool(devices)
        self._is_fixed = bool(home or devices)
        self.device = home or (devices[0] if devices else registry.current_device())
        for other in devices:
            if other is not self.device:
                message = f"an array is on {other.name}, and the call runs on {self.device.name}"
                fix = "move them to one device, as g.to(device) does a graph, or pass NumPy arrays."
                raise ArgumentError(Code.WRONG_DEVICE, message, fix)
        self._in_place = self.device.capabilities.shares_host_memory

    def schedule(self, size: int) -> schedule.Schedule:
        """The sizes in which this device should divide about `size` items of work."""
        capabilities = self.device.capabilities
        if self.is_traced and not self._is_fixed:  # The trace may run on any device of its kind.
            is_gpu = for_gpu()
            capabilities = replace(capabilities, is_gpu=is_gpu, max_workgroup=_ANY_GPUS_WORKGROUP)
        return schedule.choose(capabilities, size)

    def hold(self, array: Any) -> Any:
        """`array`, in a form that several launches can use without moving it."""
        if self.is_traced:
            from vyre.trace.values import traced

            return traced(array)
        return array if self._in_place or isinstance(array, Array) else self.device.array(array)

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Any:
        """An array that may become a result."""
        if self.is_traced:
            return _temporary(np.empty, shape, dtype)
        if self._in_place and not self.is_resident:
            return np.empty(shape, dtype)
        return self.device.empty(shape, dtype)

    def zeros(self, shape: int, dtype: Any) -> Any:
        """Working memory, which suits every later call on this device."""
        if self.is_traced:
            return _temporary(np.zeros, shape, dtype)
        return np.zeros(shape, dtype) if self._in_place else self.device.zeros(shape, dtype)

    def result(self, array: Any) -> Any:
        """`array` as the caller should get it: resident only if an argument was."""
        return array if self.is_resident else on_host(array)
