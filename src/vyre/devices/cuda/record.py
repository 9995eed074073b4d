"""The host's side of the fault record: read it, clear it, and claim it to stop running kernels."""

from __future__ import annotations

from contextlib import ExitStack

from vyre.devices.cuda import driver
from vyre.devices.cuda.abi import FAULT_BYTES
from vyre.devices.cuda.context import Context
from vyre.devices.cuda.printing import WORD

# In the first word, in place of a site's number.
_STOPPED = b"\xff" * 4


def is_stopped(contents: bytes) -> bool:
    return contents.startswith(_STOPPED)


class Record:
    """Its methods need the lock and the context."""

    def __init__(self, context: Context, undo: ExitStack) -> None:
        self._context = context
        self.address = int(driver.call("cuMemAlloc", FAULT_BYTES + WORD))  # See printing.py.
        undo.callback(driver.attempt, "cuMemFree", self.address)
        self._copy_address, self._copy = driver.pinned(FAULT_BYTES + len(_STOPPED))
        self._copy[FAULT_BYTES:] = list(_STOPPED)  # The source of the copy that stops kernels.
        undo.callback(driver.attempt, "cuMemFreeHost", self._copy_address)
        self._side_stream = context.new_stream()
        undo.callback(driver.attempt, "cuStreamDestroy", self._side_stream)
        self._written = context.event()
        undo.callback(driver.attempt, "cuEventDestroy", self._written)
        undo.callback(driver.attempt, "cuStreamSynchronize", context.stream)
        self.clear()

    def request(self) -> None:
        """Once the stream has been waited for, `contents` is what the steps so far have left."""
        stream = self._context.stream
        driver.call("cuMemcpyDtoHAsync", self._copy_address, self.address, FAULT_BYTES, stream)

    def contents(self) -> bytes:
        return self._copy.tobytes()[:FAULT_BYTES]

    def stop(self) -> None:
        """A copy takes no multiprocessor, so it lands even while a kernel fills them all."""
        source, stream = self._copy_address + FAULT_BYTES, self._side_stream
        driver.call("cuMemcpyHtoDAsync", self.address, source, len(_STOPPED), stream)
        driver.call("cuEventRecord", self._written, stream)
        driver.attempt("cuStreamQuery", stream)  # A driver may hold work back until it is asked.

    def clear(self) -> None:
        """After the steps so far, and after any `stop`."""
        stream = self._context.stream
        driver.call("cuStreamWaitEvent", stream, self._written, 0)
        driver.call("cuMemsetD8Async", self.address, 0, FAULT_BYTES, stream)
