"""A device's one queue: a call's steps become one command buffer, and a wait reads their fault.

A wait holds the lock, so a call that reads back gets the fault of its own steps.
"""

from __future__ import annotations

import atexit
import itertools
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import wgpu

from vyre.devices.webgpu import abi, crowding
from vyre.devices.webgpu.adapters import forked, immortalise, refuse_if_forked
from vyre.devices.webgpu.commands import Commands
from vyre.devices.webgpu.executable import Target, WebGpuExecutable
from vyre.devices.webgpu.resources import Resources
from vyre.devices.webgpu.transfers import Reader, Writer
from vyre.errors import Code, DeviceError, Error, KernelFault, LimitError
from vyre.runtime.backend import Event
from vyre.runtime.host import Finished
from vyre.runtime.steps import Download, Fill, Launch, Step, Upload
from vyre.runtime.variant import Variant

# How far a program that never waits may run ahead of the device, which holds memory for all of it.
MAX_SUBMISSIONS = 1024
MAX_WRITTEN_BYTES = 256 << 20


def _failure(error: Exception) -> DeviceError:
    detail = " ".join(str(error).split())[:400]
    if isinstance(error, wgpu.GPUOutOfMemoryError) or "not enough memory" in detail.lower():
        fix = "free some arrays, or work on the data in parts."
        return DeviceError(Code.OUT_OF_MEMORY, f"webgpu is out of memory: {detail}", fix)
    fix = "update the GPU's driver, or use another device."
    return DeviceError(Code.DEVICE_FAILED, f"webgpu failed: {detail}", fix)


class Queue:
    """It is also the Event of the steps that it does not wait for."""

    def __init__(self, device: Any, target: Target, max_buffer_bytes: int) -> None:
        self._target = target
        self._max_buffer_bytes = max_buffer_bytes
        self._lock = threading.Lock()
        self._resources = Resources(device)
        self._commands = Commands(self._resources)
        self._writer = Writer(self._resources, self._commands)
        self._reader = Reader(device, self._commands)
        self._tags = itertools.count(1)
        # The executables whose fault may be in the record.
        self._launched: dict[int, WebGpuExecutable] = {}
        immortalise(self)
        atexit.register(self._drain)

    @contextmanager
    def _entered(self) -> Iterator[None]:
        refuse_if_forked()
        with self._lock:
            try:
                yield
            except BaseException as error:
                self._abandon(error)
                raise

    def _abandon(self, error: BaseException) -> None:
        self._commands.discard()
        self._reader.discard()
        if isinstance(error, wgpu.GPUError | RuntimeError) and not isinstance(error, Error):
            raise _failure(error) from error

    def load(self, variant: Variant) -> WebGpuExecutable:
        executable = WebGpuExecutable(variant, self._target, next(self._tags))
        weakref.finalize(executable, self._resources.retired.append, executable.tag)
        with self._entered():
            self._release()
            if len(executable.signature.arrays) <= self._target.slots:
                self._resources.pipeline(executable, executable.usual_slots)
            else:  # Its slots depend on its arguments, so this only checks its limits.
                executable.source(executable.usual_slots)
        return executable

    def allocate(self, nbytes: int) -> int:
        with self._entered():
            self._release()
            return self._allocate(nbytes, "an array")

    def _allocate(self, nbytes: int, what: str) -> int:
        if nbytes > self._max_buffer_bytes:
            message = f"webgpu cannot hold {what} of more than {self._max_buffer_bytes:,} bytes"
            raise LimitError(Code.ARRAY_TOO_LARGE, message, "work on the data in parts.")
        return self._resources.allocate(nbytes)

    def free(self, buffer: int) -> None:
        """Never waits for the lock. If it is held, the next allocation or wait does the rest."""
        self._resources.freed.append(buffer)
        if not forked and self._lock.acquire(blocking=False):
            try:
                self._release()
            finally:
                self._lock.release()

    def _release(self) -> None:
        if self._resources.freed or self._resources.retired:
            self._resources.release()

    def run(self, steps: Sequence[Step], timed: bool = False) -> Event:
        if forked:
            refuse_if_forked()
        # `_entered`, without the cost of its generator.
        with self._lock:
            try:
                if timed:
                    return self._run_timed(steps)
                reads = False
                for step in steps:
                    if type(step) is Launch:
                        self._launch(step.executable, step.grid, step.args)
                    else:
                        reads |= self._transfer(step)
                if reads:
                    self._finish()
                    return Finished()
                commands = self._commands
                commands.submit()
                if (
                    commands.submissions >= MAX_SUBMISSIONS
                    or commands.written_bytes >= MAX_WRITTEN_BYTES
                ):
                    self._settle()  # A fault stays in the record, for the next wait.
                return self
            except BaseException as error:
                self._abandon(error)
                raise

    def wait(self) -> None:
        with self._entered():
            self._finish()

    def seconds(self) -> Sequence[float]:
        return ()

    def _run_timed(self, steps: Sequence[Step]) -> Event:
        """Core WebGPU has no clock, so each step is timed from the host."""
        self._settle()
        times = []
        for step in steps:
            began = time.perf_counter()
            self._launch(*step) if isinstance(step, Launch) else self._transfer(step)
            self._settle()
            times.append(time.perf_counter() - began)
        self._finish()
        return Finished(times)

    def _transfer(self, step: Step) -> bool:
        """Whether it has to be waited for."""
        if isinstance(step, Upload):
            self._writer.upload(*step)
        elif isinstance(step, Fill):
            self._writer.fill(*step)
        else:
            assert isinstance(step, Download)
            self._reader.request(self._resources.buffers[step.buffer], step.offset, step.target)
            self._commands.used.add(step.buffer)
        return isinstance(step, Download)

    def _launch(self, executable: Any, grid: tuple[int, ...], args: Sequence[Any]) -> None:
        signature, resources = executable.signature, self._resources
        buffers = [args[k].buffer for k in signature.arrays]
        key = executable.tag, *buffers
        bound = resources.bound.get(key)
        if bound is None:
            distinct = list(dict.fromkeys(buffers))
            if len(distinct) > self._target.slots:
                return self._launch_crowded(executable, grid, args)
            slots = tuple(map(distinct.index, buffers))
            bound = resources.bind(key, resources.pipeline(executable, slots))
        across, down, header = abi.geometry(grid, signature.group_size)
        self._launched[executable.tag] = executable
        self._commands.dispatch(bound, signature.pack(executable.tag, header, args), across, down)
        self._commands.used.update(buffers)

    def _launch_crowded(self, executable: Any, grid: tuple[int, ...], args: Sequence[Any]) -> None:
        slots, buffers = self._target.slots, self._resources.buffers
        moves = crowding.plan_moves(executable.signature, args, slots)
        what = f"more than {slots} arrays in a launch, if the {len(moves)} smallest have a total"
        common = self._allocate(sum(len(move.extent) for move in moves), what)
        try:
            for buffer, extent, place, _ in (move for move in moves if move.extent):
                places = buffers[buffer], extent.start, buffers[common], place
                self._commands.encoder().copy_buffer_to_buffer(*places, len(extent))
                self._commands.used.add(buffer)
            self._launch(executable, grid, crowding.moved(args, moves, common))
            for buffer, extent, place, _ in (m for m in moves if m.extent and m.is_written):
                places = buffers[common], place, buffers[buffer], extent.start
                self._commands.encoder().copy_buffer_to_buffer(*places, len(extent))
                self._commands.used.add(buffer)
        finally:
            self._resources.freed.append(common)
            self._release()

    def _settle(self) -> KernelFault | None:
        """The one synchronisation. Returns the fault that the record holds."""
        record = np.empty(abi.RECORD.size, np.uint8)
        self._reader.request(self._resources.record, 0, record)
        self._reader.deliver()
        self._commands.submissions = self._commands.written_bytes = 0
        number, tag, index, length = abi.RECORD.unpack(record.data)
        if number:
            executable = self._launched[tag]
            self._launched = {tag: executable}
            site = executable.sites[number - 1]
            return site.error(executable.variant, index, length)  # type: ignore[no-any-return]
        self._launched.clear()
        self._release()
        return None

    def _finish(self) -> None:
        if fault := self._settle():
            self._commands.write(self._resources.record, 0, bytes(abi.RECORD.size))
            raise fault

    def _drain(self) -> None:
        """A driver may crash if the process ends under a running shader. One that was interrupted
        may never end, though."""
        if self._commands.submissions and not (self._reader.unfinished or self._lock.locked()):
            with suppress(Error):
                self.wait()
