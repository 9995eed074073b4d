"""Upload large new arrays on a stream of their own, while the queue's kernels run.

No step refers to a new array, but earlier steps may use the array that had its buffer before. So a
buffer that has been uploaded to gets an event, which is recorded on the queue's stream whenever the
buffer goes back to the pool. Any other buffer waits for the whole stream, which its allocation is
also on. An upload has arrived when it returns, so later steps have nothing to wait for.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from vyre.devices.cuda import driver
from vyre.devices.cuda.context import Context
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
        locked: Callable[..., Any],
        undo: ExitStack,
    ) -> None:
        self._context, self._transfers = context, transfers
        self._waits, self._locked = waits, locked
        self._stream = context.new_stream()
        undo.callback(driver.attempt, "cuStreamDestroy", self._stream)
        self._last_uses: dict[int, Any] = {}
        self._spare_events: list[Any] = []

    def upload(self, step: Upload) -> None:
        context = self._context
        try:
            with context.retained():
                event = self._last_uses.get(step.buffer)
                if event is None or context.cuda.cuEventQuery(event)[0]:
                    self._locked(self._wait_until_unused, step.buffer)
                self._transfers.upload(step.buffer + step.offset, step.source, self._stream, True)
        except DeviceError as error:
            if context.lost or isinstance(error, DeviceLost):
                self._locked(context.lose, error)
            raise

    def _wait_until_unused(self, buffer: int) -> None:
        if (event := self._last_uses.get(buffer)) is not None:
            self._waits.for_event(event)
            return
        self._waits.for_stream()
        spare = self._spare_events
        self._last_uses[buffer] = spare.pop() if spare else self._context.event()

    def note_last_use(self, buffer: int) -> None:
        """The buffer goes back to the pool. The collector may call this at any moment."""
        if (event := self._last_uses.get(buffer)) is not None:
            with suppress(DeviceError), self._context.current():
                driver.call("cuEventRecord", event, self._context.stream)
                return
            self.drop(buffer)

    def drop(self, buffer: int) -> None:
        """From now on nothing is known of the memory at that address."""
        if (event := self._last_uses.pop(buffer, None)) is not None:
            self._spare_events.append(event)
