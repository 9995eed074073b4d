"""A device's one queue: steps go onto its stream, and a wait reads back their fault.

A wait holds the lock. So a call that reads back gets the fault of its own steps, whatever other
threads do, and afterwards nothing on the stream can refer to the staging ring or a dead module.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, assert_never

from vyre.devices.cuda import driver
from vyre.devices.cuda.abi import FAULT_BYTES
from vyre.devices.cuda.allocator import Allocator
from vyre.devices.cuda.binary import Binary
from vyre.devices.cuda.context import Context
from vyre.devices.cuda.events import Stopwatch
from vyre.devices.cuda.hardware import Gpu
from vyre.devices.cuda.modules import CudaExecutable, Modules
from vyre.devices.cuda.replays import MAX_NODES, Replays
from vyre.devices.cuda.scripts import Scripts
from vyre.devices.cuda.staging import Staging, pinned
from vyre.errors import Error
from vyre.runtime.backend import Event
from vyre.runtime.bystanders import Bystanders
from vyre.runtime.host import Finished
from vyre.runtime.scripts import unrolled
from vyre.runtime.steps import Download, Fill, Launch, Run, Step, Upload
from vyre.runtime.variant import Variant

# How many dead modules, or dead graphs, may pile up in a program that never waits.
MAX_RETIRED = 32


class Queue:
    """It is also the Event of the steps that it does not wait for."""

    def __init__(self, gpu: Gpu) -> None:
        self.context = Context(gpu)
        self._allocator = Allocator(self.context)
        self._staging = Staging(self.context)
        self._modules = Modules(gpu.arch)
        self._replays = Replays(self.context)
        self._scripts = Scripts(self.context)
        self._bystanders = Bystanders()
        self._launch_kernel = self.context.cuda.cuLaunchKernel
        self._record = 0  # The fault record's address, once the context is open.
        self._is_finalizing = sys.is_finalizing  # Globals may be gone by the time it is true.

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Hold the lock, with the context current. The first use opens it."""
        context = self.context
        with context.lock:
            if not (self._record or context.lost):
                self._open()
            with context.current():
                yield

    def _open(self) -> None:
        with self.context.opening() as undo:
            record = int(driver.call("cuMemAlloc", FAULT_BYTES))
            undo.callback(driver.attempt, "cuMemFree", record)
            self._report_address, self._report = pinned(FAULT_BYTES)
            undo.callback(driver.attempt, "cuMemFreeHost", self._report_address)
            driver.call("cuMemsetD8Async", record, 0, FAULT_BYTES, self.context.stream)
        self._record = record

    def load(self, variant: Variant, compiled: Binary) -> CudaExecutable:
        with self.entered():
            if len(self._modules.retired) >= MAX_RETIRED:
                self._tidy()
            return self._modules.load(variant, compiled, self._record)

    def allocate(self, nbytes: int) -> int:
        with self.entered():
            return self._allocator.allocate(nbytes)

    def free(self, address: int) -> None:
        """Never waits for the lock. If it is held, the next allocation or wait does the rest."""
        context = self.context
        if context.lost or self._is_finalizing():
            return
        self._allocator.freed.append(address)
        if context.lock.acquire(blocking=False):
            try:
                with context.current():
                    self._allocator.release()
            finally:
                context.lock.release()

    def run(self, steps: Sequence[Step], timed: bool = False) -> Event:
        if len(steps) != 1 or timed or type(step := steps[0]) is not Launch:
            return self._run_all(steps, timed) if steps else self
        # `entered`, without the cost of its generators. A loaded kernel means an open context.
        context = self.context
        with context.lock:
            if context.lost:
                context.refuse()
            pushed = False
            try:
                pushed = context.bind()
                self._bystanders.note(steps)
                self._launch(step)
            except driver.DeviceLost as error:
                context.lose(error)
            finally:
                if pushed:
                    context.cuda.cuCtxPopCurrent()
        return self

    def wait(self) -> None:
        with self.entered():
            self._finish()

    def seconds(self) -> Sequence[float]:
        return ()

    def _run_all(self, steps: Sequence[Step], timed: bool) -> Event:
        with self.entered():
            self._bystanders.note(steps)
            try:
                if timed:
                    return self._run_timed(steps)
                self._enqueue(steps)
                if not any(type(step) is Download for step in steps):
                    return self
                self._finish()
                return Finished()
            finally:
                self._staging.abandon()

    def _run_timed(self, steps: Sequence[Step]) -> Event:
        with Stopwatch(self.context) as stopwatch:
            stopwatch.mark()
            for step in steps:
                self._step(step)
                stopwatch.mark()
            self._finish()
            return Finished(stopwatch.seconds())

    def _enqueue(self, steps: Sequence[Any]) -> None:
        for kind, group in itertools.groupby(steps, type):
            while part := list(itertools.islice(group, MAX_NODES)):
                if not (kind is Launch and self._replays.replay(part)):
                    for step in part:
                        self._step(step)

    def _step(self, step: Step) -> None:
        match step:
            case Launch():
                self._launch(step)
            case Run():
                self._run_script(step)
            case Upload(buffer, offset, source):
                self._staging.upload(buffer + offset, source)
            case Download(buffer, offset, target):
                self._staging.download(buffer + offset, target)
            case Fill(buffer, offset, nbytes, byte):
                driver.call("cuMemsetD8Async", buffer + offset, byte, nbytes, self.context.stream)
            case _:
                assert_never(step)

    def _run_script(self, run: Run) -> None:
        if self._scripts.retired >= MAX_RETIRED:
            self._tidy()
        try:
            self._scripts.launch(run, self._record)
        except driver.NotSupported:  # Without conditional nodes, the host has to test each flag.
            self._enqueue(unrolled([run], self._run_and_wait))

    def _run_and_wait(self, steps: Sequence[Step]) -> None:
        self._enqueue(steps)
        self._finish()

    def _launch(self, step: Launch) -> None:
        executable: CudaExecutable = step.executable  # type: ignore[assignment]
        parameters, stream = executable.parameters, self.context.stream
        gx, gy, gz, bx, by, bz = parameters.hold(step.grid, step.args)
        (status,) = self._launch_kernel(
            executable.function, gx, gy, gz, bx, by, bz, 0, stream, parameters.pointers, 0
        )
        if status:
            raise driver.failure("cuLaunchKernel", status)

    def _settle(self) -> Error | None:
        """The one synchronisation. Returns the fault that the record holds."""
        stream = self.context.stream
        driver.call("cuMemcpyDtoHAsync", self._report_address, self._record, FAULT_BYTES, stream)
        driver.call("cuStreamSynchronize", stream)
        self._staging.deliver()
        record = self._report.tobytes()
        return self._scripts.fault(record) or self._modules.fault(record)

    def _tidy(self) -> None:
        """A fault stays in the record for the next wait, and needs its source until then."""
        if self._settle():
            self._scripts.release(is_fault_pending=True)
        else:
            self._unload_retired()

    def _finish(self) -> None:
        self._allocator.release()
        fault = self._settle()
        if fault:
            driver.call("cuMemsetD8Async", self._record, 0, FAULT_BYTES, self.context.stream)
        self._unload_retired()
        if error := self._bystanders.after_wait(fault):
            raise error

    def _unload_retired(self) -> None:
        self._scripts.release(is_fault_pending=False)
        while self._modules.retired:
            tag = self._modules.retired.popleft()
            self._replays.forget(tag)
            self._modules.unload(tag)
