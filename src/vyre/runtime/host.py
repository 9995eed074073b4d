"""The half of the contract that is the same for every device that works in host memory."""

from __future__ import annotations

import time
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vyre.errors import Code, DeviceError
from vyre.runtime.backend import Backend, Event, Interop
from vyre.runtime.executable import Executable
from vyre.runtime.steps import Buffer, Download, Fill, Launch, Span, Step, Upload

DLPACK_CPU = 1
_ALIGNMENT = 64


class HostExecutable(Executable):
    @abstractmethod
    def launch(self, grid: tuple[int, ...], args: Sequence[Any]) -> None:
        """Run to the end, on Python numbers, NumPy arrays and spans."""


class Finished(NamedTuple):
    """The event of steps that have run already."""

    times: Sequence[float] = ()

    def wait(self) -> None:
        pass

    def seconds(self) -> Sequence[float]:
        return self.times


_UNTIMED = Finished()


class _HostInterop(Interop):
    """Other libraries' host arrays are borrowed as NumPy arrays, so this only exports."""

    dlpack_device = DLPACK_CPU, 0

    def address(self, buffer: Buffer) -> int:
        return int(buffer.ctypes.data)


def out_of_memory(nbytes: int) -> DeviceError:
    message = f"cannot allocate {nbytes:,} bytes of host memory"
    fix = "free some arrays, or work on the data in parts."
    return DeviceError(Code.OUT_OF_MEMORY, message, fix)


def as_numpy(value: Any) -> Any:
    if not isinstance(value, Span):
        return value
    offset = value.offset if all(value.shape) else 0
    return np.ndarray(value.shape, value.dtype, value.buffer, offset, value.strides)


class HostBackend(Backend):
    """A buffer is a NumPy array of bytes, and steps have run by the time that `run` returns."""

    interop = _HostInterop()

    def allocate(self, nbytes: int) -> Buffer:
        try:
            raw = np.empty(nbytes + _ALIGNMENT, np.uint8)
        except (MemoryError, ValueError):
            raise out_of_memory(nbytes) from None
        start = -raw.ctypes.data % _ALIGNMENT
        return raw[start : start + nbytes]

    def free(self, buffer: Buffer) -> None:
        """Dropping the last reference does it."""

    def run(self, steps: Sequence[Step], timed: bool = False) -> Event:
        if not timed:
            for step in steps:
                self.step(step)
            return _UNTIMED
        times = []
        for step in steps:
            began = time.perf_counter()
            self.step(step)
            times.append(time.perf_counter() - began)
        return Finished(times)

    def step(self, step: Step) -> None:
        match step:
            case Launch(executable, grid, args):
                assert isinstance(executable, HostExecutable)
                executable.launch(grid, args)
            case Upload(buffer, offset, source):
                buffer[offset : offset + len(source)] = source
            case Download(buffer, offset, target):
                target[:] = buffer[offset : offset + len(target)]
            case Fill(buffer, offset, nbytes, byte):
                buffer[offset : offset + nbytes] = byte
