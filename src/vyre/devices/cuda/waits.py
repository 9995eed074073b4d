"""Wait for the stream so that Ctrl-C is heard, and stop the stream's work when it is.

Python runs no signal handler during a call of the driver, so no call may block behind a kernel.
The host polls instead, and never queues so much that the driver would make it wait for room.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from time import monotonic, sleep
from typing import Any

from vyre.devices.cuda import driver
from vyre.devices.cuda.context import Context
from vyre.devices.cuda.record import Record
from vyre.runtime.interrupts import heed

# The driver's own waits spin too. After this long, a nap adds at most a hundredth to a wait.
_SPIN_SECONDS = 0.1
_NAP_SECONDS = 0.001
# How long stopped work gets to leave. The stream may also be waiting for another library.
_STOP_SECONDS = 1.0
# The host stays within WINDOWS + 1 runs of WINDOW steps of the device.
WINDOW = 128
WINDOWS = 3


class Waits:
    """Its methods need the lock and the context. It calls `stopping` before it stops any work."""

    def __init__(
        self, context: Context, record: Record, stopping: Callable[[], object], undo: ExitStack
    ) -> None:
        self._context = context
        self._record = record
        self._stopping = stopping
        self.has_stopped = False  # Whether the work had left when the last wait was interrupted.
        self._marks: deque[Any] = deque()
        for _ in range(WINDOWS):
            self._marks.append(context.event())
            undo.callback(driver.attempt, "cuEventDestroy", self._marks[-1])
        self._not_ready = context.cuda.CUresult.CUDA_ERROR_NOT_READY

    def for_stream(self, stream: Any = None) -> None:
        """Ours, unless another is given."""
        self.poll("cuStreamQuery", self._context.stream if stream is None else stream, self.stop)

    def for_event(self, event: Any) -> None:
        self.poll("cuEventQuery", event, self.stop)

    def keep_up(self) -> None:
        """Call this after every WINDOW steps."""
        self.for_event(self._marks[0])
        driver.call("cuEventRecord", self._marks[0], self._context.stream)
        self._marks.rotate(-1)

    def poll(self, call: str, handle: Any, stop: Callable[[], None]) -> None:
        """It needs no lock, unless `stop` does."""
        query, not_ready = getattr(self._context.cuda, call), self._not_ready
        try:
            nap_from = monotonic() + _SPIN_SECONDS
            while (status := query(handle)[0]) == not_ready:
                if monotonic() > nap_from:
                    heed()
                    sleep(_NAP_SECONDS)
        except BaseException:  # From a signal handler, or from `heed`.
            stop()
            raise
        if status:
            raise driver.failure(call, status)

    def is_busy(self) -> bool:
        return bool(self._context.cuda.cuStreamQuery(self._context.stream)[0] == self._not_ready)

    def stop(self) -> None:
        self.has_stopped = not self.is_busy()
        if self.has_stopped:
            return
        self._stopping()
        deadline = monotonic() + _STOP_SECONDS
        try:
            while True:  # The stream may have had yet to clear the record of an earlier fault.
                self._record.stop()
                sleep(_NAP_SECONDS)
                self.has_stopped = not self.is_busy()
                if self.has_stopped or monotonic() > deadline:
                    break
        finally:
            self._record.clear()
