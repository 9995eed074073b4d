"""The buffer that kernels print to, which printing.py describes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from vyre.devices.cuda import driver
from vyre.devices.cuda.abi import FAULT_BYTES
from vyre.devices.cuda.context import Context
from vyre.devices.cuda.printing import BUFFER_BYTES, WORD, Formats
from vyre.devices.cuda.staging import Staging
from vyre.devices.cuda.waits import Waits


class Output:
    """It lasts as long as the context. Its methods need the lock and the context."""

    def __init__(self, context: Context, record: int, staging: Staging, waits: Waits) -> None:
        self._context = context
        self._record = record
        self._staging = staging
        self._waits = waits
        self._address = 0

    def collect(self, formats: Formats, launch: Callable[[], None]) -> None:
        """Launch a kernel, wait for it, and show what it printed, even if Ctrl-C has stopped it."""
        if not self._address:
            self._waits.for_stream()
            self._address = int(driver.call("cuMemAlloc", BUFFER_BYTES))
        pointer = np.array([self._address], np.uint64)
        self._staging.upload(self._record + FAULT_BYTES, pointer.view(np.uint8))
        driver.call("cuMemsetD8Async", self._address, 0, WORD, self._context.stream)
        launch()
        try:
            self._waits.for_stream()
        except BaseException:
            if self._waits.has_stopped:
                self._show(formats)
            raise
        if (count := self._show(formats)) > formats.capacity:
            raise formats.overflow(count)

    def _show(self, formats: Formats) -> int:
        count = int(self._read(0, 1)[0])
        if kept := min(count, formats.capacity):
            formats.show(self._read(1, kept * formats.width).reshape(kept, formats.width))
        return count

    def _read(self, start: int, count: int) -> NDArray[np.uint64]:
        words = np.empty(count, np.uint64)
        self._staging.download(self._address + start * WORD, words.view(np.uint8))
        self._waits.for_stream()
        self._staging.deliver()
        return words
