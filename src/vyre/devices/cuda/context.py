"""A GPU's primary context, which every library in the process shares, and our stream in it."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn
from weakref import WeakSet

from vyre.devices.cuda import driver
from vyre.devices.cuda.hardware import Gpu
from vyre.errors import Code, DeviceError
from vyre.runtime.backend import DeviceLost

# A thread that holds the lock for longer is waiting for the device, perhaps for ever.
LOCK_SECONDS = 0.5


class Context:
    """The lock guards the stream and everything that belongs to it.

    It is reentrant so that a signal handler or a finaliser on its holder's thread can be refused,
    where it would otherwise wait for ever.
    """

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.cuda = driver.load()
        self.lock = threading.RLock()
        self.lost: DeviceError | None = None
        self.handle: Any = None
        self.stream: Any = None
        self._address = 0
        self.pool: Any = None  # It belongs to the GPU, so it would outlive the context.
        _contexts.add(self)

    @contextmanager
    def opening(self) -> Iterator[ExitStack]:
        """Open it, under the lock. If the block fails, its callbacks run and it is closed again."""
        try:
            self.handle = driver.call("cuDevicePrimaryCtxRetain", self.gpu.handle)
            self._address = int(self.handle)
            with self.current(), ExitStack() as undo:
                self.stream = self.new_stream()
                undo.callback(driver.attempt, "cuStreamDestroy", self.stream)
                yield undo
                undo.pop_all()
        except BaseException as error:
            self._release()
            is_failure = isinstance(error, DeviceError) and error.code == Code.DEVICE_FAILED
            if is_failure and (self.gpu.ordinal in _failed or isinstance(error, DeviceLost)):
                message = f"{self.gpu.model} has failed in this process, and cannot be opened again"
                raise DeviceError(Code.DEVICE_FAILED, message, driver.RESTART) from error
            raise

    def _release(self) -> None:
        if self.handle is not None:
            self.handle = None
            if (pool := self.pool) is not None:
                self.pool = None
                driver.attempt("cuMemPoolDestroy", pool)
            driver.attempt("cuDevicePrimaryCtxRelease", self.gpu.handle)

    def refuse(self) -> NoReturn:
        assert self.lost
        raise DeviceError(self.lost.code, self.lost.message, self.lost.fix) from None

    def bind(self) -> bool:
        """Make the context current. If this returns True, the caller must pop it."""
        status, found = self.cuda.cuCtxGetCurrent()
        if status:
            raise driver.failure("cuCtxGetCurrent", status)
        if (address := int(found)) == self._address:
            return False
        if address or self.gpu.ordinal:
            driver.call("cuCtxPushCurrent", self.handle)
            return True
        # To CUDA's runtime, a thread with no context is on GPU 0, so this changes nothing for it.
        driver.call("cuCtxSetCurrent", self.handle)
        return False

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make driver calls in the context, and then give the thread back the one that it had."""
        if self.lost:
            self.refuse()
        pushed = False
        try:
            pushed = self.bind()
            yield
        finally:
            if pushed:
                self.cuda.cuCtxPopCurrent()

    @contextmanager
    def retained(self) -> Iterator[None]:
        """As `current`. Pinned memory stays valid in it, even if another thread loses the GPU."""
        if self.lost:
            self.refuse()
        driver.call("cuDevicePrimaryCtxRetain", self.gpu.handle)
        try:
            with self.current():
                yield
        finally:
            driver.attempt("cuDevicePrimaryCtxRelease", self.gpu.handle)

    def lose(self, error: DeviceError) -> NoReturn:
        """No call can free anything now, but the driver does once no library holds the context.

        Its pinned memory goes with it, so this needs the lock.
        """
        if not self.lost:
            # Without the traceback, which would keep the arrays of the failed call alive.
            self.lost = DeviceError(error.code, error.message, error.fix)
            _failed.add(self.gpu.ordinal)
            self._release()
        self.refuse()

    def new_stream(self) -> Any:
        return driver.call("cuStreamCreate", self.cuda.CUstream_flags.CU_STREAM_NON_BLOCKING)

    def event(self, timed: bool = False) -> Any:
        flags = self.cuda.CUevent_flags
        return driver.call(
            "cuEventCreate", flags.CU_EVENT_DEFAULT if timed else flags.CU_EVENT_DISABLE_TIMING
        )


_contexts: WeakSet[Context] = WeakSet()
_failed: set[int] = set()  # The GPUs that have been lost, for which a driver may give any excuse.


def _after_fork() -> None:
    for context in _contexts:
        context.lost = driver.forked()
        context.lock = threading.RLock()  # The thread that held it does not exist here.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
