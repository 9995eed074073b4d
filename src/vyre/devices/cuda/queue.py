"""A device's one queue: steps go onto its stream, and a wait reads back their fault.

A wait holds the lock. So a call that reads back gets the fault of its own steps, whatever other
threads do, and afterwards nothing on the stream can refer to the staging ring or a dead module.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeGuard, TypeVar, assert_never

from vyre.devices.cuda import driver
from vyre.devices.cuda.allocator import Allocator
from vyre.devices.cuda.binary import Binary
from vyre.devices.cuda.context import LOCK_SECONDS, Context
from vyre.devices.cuda.copy_stream import CopyStream
from vyre.devices.cuda.events import Stopwatch
from vyre.devices.cuda.hardware import Gpu
from vyre.devices.cuda.modules import CudaExecutable, Modules, prints
from vyre.devices.cuda.output import Output
from vyre.devices.cuda.record import Record, is_stopped
from vyre.devices.cuda.replays import MAX_NODES, Replays
from vyre.devices.cuda.scripts import Scripts
from vyre.devices.cuda.staging import Staging
from vyre.devices.cuda.transfers import MIN_BYTES, Transfers
from vyre.devices.cuda.waits import WINDOW, Waits
from vyre.errors import Code, DeviceError, Error
from vyre.runtime.backend import DeviceLost, Event
from vyre.runtime.bystanders import Bystanders
from vyre.runtime.host import Finished
from vyre.runtime.interrupts import reentered
from vyre.runtime.scripts import unrolled
from vyre.runtime.steps import Download, Fill, Launch, Run, Step, Upload
from vyre.runtime.variant import Variant

# How many dead modules, or dead graphs, may pile up in a program that never waits.
MAX_RETIRED = 32

T = TypeVar("T")


def _stopped() -> DeviceError:
    message = "Ctrl-C or a timeout stopped the GPU's work, and the arrays it writes are part done"
    return DeviceError(Code.STOPPED, message, "fill them again, and repeat the launches.")


def _can_overlap(step: Step) -> TypeGuard[Upload]:
    return type(step) is Upload and step.is_first and len(step.source) >= MIN_BYTES


class Queue:
    """It is also the Event of the steps that it does not wait for."""

    def __init__(self, gpu: Gpu) -> None:
        self.context = Context(gpu)
        self._modules = Modules(gpu.arch)
        self._replays = Replays(self.context)
        self.bystanders = Bystanders()
        self._launch_kernel = self.context.cuda.cuLaunchKernel
        self._is_open = self._is_busy = False
        self._queued = 0  # The steps since the last wait.
        self._may_have_faulted = False  # Whether the record may hold what no wait has raised.
        self._is_finalizing = sys.is_finalizing  # Globals may be gone by the time it is true.

    def locked(self, work: Callable[..., T], *args: Any) -> T:
        """Call `work` under the lock, with the context current. The first use opens it."""
        context = self.context
        with context.lock:
            if context.lost:
                context.refuse()
            if self._is_busy:
                raise reentered("cuda")
            pushed = False
            try:
                self._is_busy = True
                if not self._is_open:
                    self._open()
                pushed = context.bind()
                return work(*args)
            except DeviceLost as error:
                context.lose(error)
            finally:
                self._is_busy = False
                if pushed:
                    context.cuda.cuCtxPopCurrent()

    def _open(self) -> None:
        context = self.context
        with context.opening() as undo:
            self._record = Record(context, undo)
            self.waits = Waits(context, self._record, self._warn_bystanders, undo)
            transfers = Transfers(context)
            self._allocator = Allocator(context, self.waits, undo)
            fresh = self._allocator.fresh
            self._copies = CopyStream(context, transfers, self.waits, fresh, self.locked, undo)
            self._scripts = Scripts(context, self.waits)
            self._staging = Staging(context, self.waits, transfers)
            self._output = Output(context, self._record.address, self._staging, self.waits)
        self._is_open = True

    def _warn_bystanders(self) -> None:
        """This thread has the exception that stops the work."""
        self._may_have_faulted = True
        self.bystanders.after_wait(_stopped())

    def load(self, variant: Variant, compiled: Binary) -> CudaExecutable:
        return self.locked(self._load, variant, compiled)

    def _load(self, variant: Variant, compiled: Binary) -> CudaExecutable:
        # Loading a module may wait for running kernels, where Ctrl-C would not be heard.
        if self._may_have_faulted or len(self._modules.retired) >= MAX_RETIRED:
            self._tidy()
        return self._modules.load(variant, compiled, self._record.address)

    def allocate(self, nbytes: int) -> int:
        return self.locked(lambda: self._allocator.allocate(nbytes))

    def free(self, address: int) -> None:
        """Never waits. What it cannot do at once, the next allocation or wait does."""
        context = self.context
        if context.lost or self._is_finalizing():
            return
        self._copies.drop(address)
        self._allocator.freed.append(address)
        if context.lock.acquire(blocking=False):
            try:
                if not self._is_busy:
                    self.locked(partial(self._allocator.release, may_wait=False))
            finally:
                context.lock.release()

    def forget(self, address: int) -> None:
        if self._is_finalizing():  # A finaliser may yet upload to it, and must then wait.
            self._copies.drop(address)
        else:
            self._copies.note_last_use(address)

    def run(self, steps: Sequence[Step], timed: bool = False) -> Event:
        kind = type(steps[0]) if len(steps) == 1 and not timed else None
        if kind is Launch or kind is Run:
            self.locked(self._step, steps[0])
        elif kind and _can_overlap(step := steps[0]):
            self._copies.upload(step)
        elif steps:
            return self.locked(self._run_all, steps, timed)
        return self

    def wait(self) -> None:
        self.locked(self._finish)

    def drain(self) -> None:
        if self._may_have_faulted and self.context.lock.acquire(timeout=LOCK_SECONDS):
            self.context.lock.release()
            self.wait()

    @property
    def is_idle(self) -> bool:
        """Whether every step so far is known to have run."""
        return not self._queued

    def seconds(self) -> Sequence[float]:
        return ()

    def _run_all(self, steps: Sequence[Step], timed: bool) -> Event:
        try:
            if timed:
                return self._run_timed(steps)
            self._enqueue(steps)
            if Download not in map(type, steps):
                return self
            self._finish()
            return Finished()
        except BaseException:
            self._staging.abandon()
            raise

    def _admit(self, is_launch: bool) -> None:
        """Before a step goes onto the stream."""
        self._queued += 1
        if not self._queued % WINDOW:
            self.waits.keep_up()
        if is_launch:
            self._may_have_faulted = True
            self.bystanders.note()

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
                if kind is Launch and len(part) > 1 and not prints(part):
                    self._admit(is_launch=True)
                    if self._replays.replay(part):
                        continue
                for step in part:
                    self._step(step)

    def _step(self, step: Step) -> None:
        self._admit(type(step) is Launch or type(step) is Run)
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
        if not self._scripts.launch(run, self._record.address):
            self._enqueue(unrolled([run], self._run_and_wait))

    def _run_and_wait(self, steps: Sequence[Step]) -> None:
        self._enqueue(steps)
        self._finish()

    def _launch(self, step: Launch, is_watched: bool = False) -> None:
        executable: CudaExecutable = step.executable  # type: ignore[assignment]
        if executable.formats is not None and not is_watched:
            self._output.collect(executable.formats, partial(self._launch, step, is_watched=True))
            return
        parameters, stream = executable.parameters, self.context.stream
        gx, gy, gz, bx, by, bz = parameters.hold(step.grid, step.args)
        (status,) = self._launch_kernel(
            executable.function, gx, gy, gz, bx, by, bz, 0, stream, parameters.pointers, 0
        )
        if status:
            raise driver.failure("cuLaunchKernel", status)

    def _settle(self) -> Error | None:
        """The one synchronisation. Returns the fault that the record holds."""
        if self._may_have_faulted:
            self._record.request()
        self.waits.for_stream()
        self._queued = 0
        self._allocator.shrink()
        self._staging.deliver()
        if not self._may_have_faulted or not any((record := self._record.contents())[:4]):
            return None
        if is_stopped(record):  # A second Ctrl-C kept the first from clearing it.
            return _stopped()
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
            self._record.clear()
        self._may_have_faulted = False
        self._unload_retired()
        if error := self.bystanders.after_wait(fault):
            raise error

    def _unload_retired(self) -> None:
        self._scripts.release(is_fault_pending=False)
        while self._modules.retired:
            tag = self._modules.retired.popleft()
            self._replays.forget(tag)
            self._modules.unload(tag)
