"""Upload large new arrays on a stream of their own, while the queue's kernels run.

No step refers to a new array, but earlier steps may use the array that had its buffer before. So a
buffer that has been uploaded to gets an event, which is recorded on the queue's stream whenever the
buffer goes back to the pool. One that is fresh from the allocator waits for nothing, and any other
for the whole stream. An upload has arrived when it returns, so later steps need not wait for it.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from vyre.devices.cuda import driver
from vyre.devices.cuda.context import LOCK_SECONDS, Context
from vyre.devices.cuda.transfers import Transfers
from vyre.devices.cuda.waits import Waits
from vyre.errors import DeviceError
from vyre.runtime.backend import DeviceLost
from vyre.runtime.steps import Upload


class CopyStream:
    """Its methods are called without the lock, which a thread that waits for kernels holds."""

    def __init__(
        self,
        context: Context,
        transfers: Transfers,
        waits: Waits,
        fresh: set[int],
        locked: Callable[..., Any],
        undo: ExitStack,
    ) -> None:
        self._context, self._transfers = context, transfers
        self._waits, self._fresh, self._locked = waits, fresh, locked
        self._stream = context.new_stream()
        undo.callback(driver.attempt, "cuStreamDestroy", self._stream)
        self._last_uses: dict[int, Any] = {}
        self._spare_events: list[Any] = []

    def upload(self, step: Upload) -> None:
        context = self._context
        try:
            with context.retained():
                self._wait_until_unused(step.buffer)
                self._transfers.upload(step.buffer + step.offset, step.source, self._stream, True)
        except DeviceError as error:
            if context.lost or isinstance(error, DeviceLost):
                self._locked(context.lose, error)
            raise

    def _wait_until_unused(self, buffer: int) -> None:
        """With the lock, it would keep other threads from launching, and from hearing Ctrl-C."""
        if (event := self._last_uses.get(buffer)) is None:
            try:
                event = self._spare_events.pop()
            except IndexError:
                event = self._context.event()
            self._last_uses[buffer] = event
            if buffer in self._fresh:
                return
            driver.call("cuEventRecord", event, self._context.stream)
        self._waits.poll("cuEventQuery", event, self._stop)

    def _stop(self) -> None:
        """If another thread keeps the lock, it is waiting for that work."""
        if self._context.lock.acquire(timeout=LOCK_SECONDS):
            try:
                self._locked(self._waits.stop)
            finally:
                self._context.lock.release()

    def note_last_use(self, buffer: int) -> None:
        """The buffer goes back to the pool. The collector may call this at any moment."""
        self._fresh.discard(buffer)
        if (event := self._last_uses.get(buffer)) is not None:
            with suppress(DeviceError), self._context.current():
                driver.call("cuEventRecord", event, self._context.stream)
                return
            self.drop(buffer)

    def drop(self, buffer: int) -> None:
        """From now on nothing is known of the memory at that address."""
        self._fresh.discard(buffer)
        if (event := self._last_uses.pop(buffer, None)) is not None:
            self._spare_events.append(event)
