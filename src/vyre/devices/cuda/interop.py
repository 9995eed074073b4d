"""Order our stream with those of other libraries that share device memory with us."""

from __future__ import annotations

import sys
from typing import Any

from vyre.devices.cuda import driver
from vyre.devices.cuda.allocator import Borrowed
from vyre.devices.cuda.queue import Queue
from vyre.runtime.interop import DLPACK_CUDA
from vyre.runtime.steps import Buffer

# Both protocols number the legacy and per-thread default streams 1 and 2, as the driver does.
_LEGACY = 1
_UNKNOWN_POINTER = "INVALID_VALUE", "INVALID_CONTEXT"


class CudaInterop:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._context = queue.context
        self._is_finalizing = sys.is_finalizing  # Globals may be gone by the time it is true.
        self._event: Any = None
        self.dlpack_device = DLPACK_CUDA, queue.context.gpu.ordinal

    @property
    def stream(self) -> int:
        return self._queue.locked(lambda: int(self._context.stream))

    def address(self, buffer: Buffer) -> int:
        return int(buffer)

    def adopt(self, address: int, nbytes: int) -> Buffer:
        return Borrowed(address)

    def owns(self, address: int) -> bool:
        return self._queue.locked(self._owns, address)

    def _owns(self, address: int) -> bool:
        cuda = self._context.cuda
        key = cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        status, ordinal = cuda.cuPointerGetAttribute(key, address)
        if status and driver.reason(status) not in _UNKNOWN_POINTER:
            raise driver.failure("cuPointerGetAttribute", status)
        return not status and ordinal == self._context.gpu.ordinal

    def precede(self, stream: int | None) -> None:
        if stream is not None and (not isinstance(stream, int) or not 0 <= stream < 1 << 64):
            raise BufferError("a CUDA stream is given as the integer value of its handle")
        self._queue.locked(self._order, None, self._context.cuda.CUstream(stream or _LEGACY))

    def follow(self, stream: int) -> None:
        if not isinstance(stream, int) or not 0 < stream < 1 << 64:
            raise BufferError("its stream is not the handle of a CUDA stream")
        self._queue.locked(self._order, self._context.cuda.CUstream(stream), None)

    def _order(self, first: Any, second: Any) -> None:
        """None stands for our own stream, which may not have been made until now."""
        context = self._context
        if self._event is None:
            self._event = context.event()
        (status,) = context.cuda.cuEventRecord(
            self._event, context.stream if first is None else first
        )
        if not status:
            waiter = context.stream if second is None else second
            driver.call("cuStreamWaitEvent", waiter, self._event, 0)
        elif driver.reason(status) == "INVALID_HANDLE":
            # Only a stream of our own context can record our event, so the host has to wait.
            self._queue.waits.for_stream(first)
        else:
            raise driver.failure("cuEventRecord", status)

    def quiesce(self) -> None:
        """A finaliser calls this, so it does without the lock, and the host does not wait."""
        context = self._context
        if self._is_finalizing():
            return
        with context.current():
            event = context.event()
            try:
                driver.call("cuCtxRecordEvent", context.handle, event)
                driver.call("cuStreamWaitEvent", context.stream, event, 0)
            finally:
                driver.attempt("cuEventDestroy", event)
