"""A device's one queue: a call's steps become one command buffer, and a wait reads their fault.

A wait holds the lock, so a call that reads back gets the fault of its own steps.
"""

from __future__ import annotations

import itertools
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import wgpu

from vyre.devices.webgpu import abi, scripts
from vyre.devices.webgpu.adapters import forked, immortalise, refuse_if_forked
from vyre.devices.webgpu.commands import Commands
from vyre.devices.webgpu.downloads import REOPEN, Reader
from vyre.devices.webgpu.executable import Target, WebGpuExecutable
from vyre.devices.webgpu.launches import Dispatch, Launcher, prepare
from vyre.devices.webgpu.resources import Resources
from vyre.devices.webgpu.uploads import Writer
from vyre.errors import Code, DeviceError, Error, KernelFault
from vyre.runtime.backend import DeviceLost, Event
from vyre.runtime.bystanders import Bystanders
from vyre.runtime.host import Finished
from vyre.runtime.interrupts import heed, reentered
from vyre.runtime.scripts import endless
from vyre.runtime.steps import Download, Fill, Launch, Run, Step, Upload
from vyre.runtime.variant import Variant

# How far a program that never waits may run ahead of the device, which holds memory for all of it.
MAX_SUBMISSIONS = 1024
MAX_WRITTEN_BYTES = 64 << 20
MAX_DROPPED_BYTES = 64 << 20
# wgpu copies an upload first, and loses the device if it has no memory for that.
UPLOAD_BYTES = 16 << 20

T = TypeVar("T")


def _failure(error: Exception) -> DeviceError:
    detail = " ".join(str(error).split())[:400]
    if isinstance(error, wgpu.GPUOutOfMemoryError) or "not enough memory" in detail.lower():
        fix = "free some arrays, or work on the data in parts."
        return DeviceError(Code.OUT_OF_MEMORY, f"webgpu is out of memory: {detail}", fix)
    if "is lost" in detail:
        message = f"the GPU has failed, and its arrays are lost: {detail}"
        return DeviceLost(Code.DEVICE_FAILED, message, REOPEN)
    fix = "update the GPU's driver, or use another device."
    return DeviceError(Code.DEVICE_FAILED, f"webgpu failed: {detail}", fix)


class Queue:
    """It is also the Event of the steps that it does not wait for."""

    def __init__(
        self, device: Any, target: Target, max_buffer_bytes: int, on_loss: Callable[[], None]
    ) -> None:
        self.lost: DeviceError | None = None
        self._on_loss = on_loss
        self._target = target
        # A signal handler or a finaliser runs on the thread that holds it, and must not wait.
        self._lock = threading.RLock()
        self._is_busy = False
        self._resources = Resources(device, max_buffer_bytes)
        self._commands = Commands(self._resources)
        self._launcher = Launcher(self._resources, self._commands, target.slots)
        self._writer = Writer(self._resources, self._commands)
        self._reader = Reader(device, self._commands)
        self._record = np.empty(abi.RECORD.size, np.uint8)
        self.bystanders = Bystanders()
        self._tags = itertools.count(1)
        immortalise(self)

    def _locked(self, work: Callable[..., T], *args: Any) -> T:
        if forked:
            refuse_if_forked()
        with self._lock:
            if lost := self.lost:
                raise DeviceError(lost.code, lost.message, lost.fix)
            if self._is_busy:
                raise reentered("webgpu")
            try:
                self._is_busy = True
                return work(*args)
            except BaseException as error:
                self._commands.discard()
                self._reader.discard()
                failure = _failure(error) if isinstance(error, wgpu.GPUError) else error
                if isinstance(failure, DeviceLost):
                    self._on_loss()
                    self.lost = DeviceError(failure.code, failure.message, failure.fix)
                    failure = DeviceError(failure.code, failure.message, failure.fix)
                if failure is error:
                    raise
                raise failure from error
            finally:
                self._is_busy = False

    def load(self, variant: Variant) -> WebGpuExecutable:
        executable = WebGpuExecutable(variant, self._target, next(self._tags))
        weakref.finalize(executable, self._resources.retired.append, executable.tag)
        self._locked(self._resources.release)
        if len(executable.signature.arrays) <= self._target.slots:
            self._locked(self._resources.pipeline, executable, executable.usual_slots)
        else:  # Its slots depend on its arguments, so this only checks its limits.
            executable.source(executable.usual_slots)
        return executable

    def allocate(self, nbytes: int) -> int:
        return self._locked(self._allocate, nbytes)

    def _allocate(self, nbytes: int) -> int:
        self._resources.release()
        if self._resources.dropped_bytes >= MAX_DROPPED_BYTES:
            self._settle()
        return self._resources.allocate(nbytes)

    def free(self, buffer: int) -> None:
        """Never waits for the lock. If it is held, the next allocation or wait does the rest."""
        self._resources.freed.append(buffer)
        if not forked and self._lock.acquire(blocking=False):
            try:
                if not self._is_busy:
                    self._locked(self._resources.release)
            finally:
                self._lock.release()

    def run(self, steps: Sequence[Step], timed: bool = False) -> Event:
        return self._locked(self._run_timed if timed else self._run, steps)

    def _run(self, steps: Sequence[Step]) -> Event:
        if not {Launch, Run}.isdisjoint(map(type, steps)):
            self.bystanders.note()
        if len(steps) == 1 and type(step := steps[0]) is Launch:
            self._launcher.issue(prepare(step))
        elif self._run_all(steps):
            return Finished()
        commands = self._commands
        commands.submit()
        if commands.submissions >= MAX_SUBMISSIONS or commands.written_bytes >= MAX_WRITTEN_BYTES:
            self._settle()  # A fault stays in the record, for the next wait.
        return self

    def wait(self) -> None:
        self._locked(self._finish)

    def seconds(self) -> Sequence[float]:
        return ()

    def _run_all(self, steps: Sequence[Step]) -> bool:
        """Whether it has waited. What was written before a program stopped still comes back."""
        reads, error = False, None
        for step in steps:
            reads |= type(step) is Download
            if error is None or type(step) is Download:
                error = self._step(step) or error
        if reads or error:
            self._finish()
        if error:
            raise error
        return reads

    def _run_timed(self, steps: Sequence[Step]) -> Event:
        """Core WebGPU has no clock, so each step is timed from the host. None is a script."""
        self._settle()
        times = []
        for step in steps:
            began = time.perf_counter()
            self._step(step)
            self._settle()
            times.append(time.perf_counter() - began)
        self._finish()
        return Finished(times)

    def _step(self, step: Step) -> Error | None:
        match step:
            case Launch():
                self._launcher.issue(prepare(step))
            case Run():
                return self._follow(scripts.stages(step))
            case Upload(buffer, offset, source):
                for start in range(0, len(source), UPLOAD_BYTES):
                    if self._commands.written_bytes >= MAX_WRITTEN_BYTES:
                        self._settle()
                    self._writer.upload(buffer, offset + start, source[start:][:UPLOAD_BYTES])
            case Fill():
                self._writer.fill(*step)
            case Download(buffer, offset, target):
                self._reader.request(self._resources.buffers[buffer], offset, target)
                self._commands.used.add(buffer)
        return None

    def _follow(self, stages: Sequence[Dispatch | scripts.Loop]) -> Error | None:
        """The host tests each loop's flag. Returns what stopped the program early."""
        for stage in stages:
            if isinstance(stage, Dispatch):
                self._launcher.issue(stage)
                continue
            flag = np.empty(1, stage.flag.dtype)
            for count in itertools.count():
                self._step(Download(stage.flag.buffer, stage.flag.offset, flag.view(np.uint8)))
                if fault := self._settle():
                    return fault
                if not flag[0]:
                    break
                if count == stage.repeat.max_steps:
                    return endless(stage.repeat)
                heed()
                if error := self._follow(stage.body):
                    return error
        return None

    def _settle(self) -> KernelFault | None:
        """The one synchronisation. Returns the fault that the record holds."""
        self._reader.request(self._resources.record, 0, self._record)
        self._reader.deliver()
        self._launcher.trim()
        self._resources.release()
        self._commands.submissions = self._commands.written_bytes = 0
        self._resources.dropped_bytes = 0
        number, tag, index, length = abi.RECORD.unpack(self._record.data)
        if number:
            executable: WebGpuExecutable = self._launcher.launched[tag]
            self._launcher.launched = {tag: executable}
            return executable.sites[int(number) - 1].error(executable.variant, index, length)
        self._launcher.launched.clear()
        return None

    def _finish(self) -> None:
        if fault := self._settle():
            self._commands.write(self._resources.record, 0, bytes(abi.RECORD.size))
        if error := self.bystanders.after_wait(fault):
            raise error

    def drain(self) -> None:
        """A driver may crash if the process ends under a shader. But Ctrl-C means not to wait."""
        if self._commands.submissions and not (self._reader.is_waiting or self._is_busy):
            self.wait()
