"""Device memory. A buffer is its address."""

from __future__ import annotations

from collections import deque
from contextlib import ExitStack
from typing import Any

from vyre.devices.cuda import driver
from vyre.devices.cuda.context import Context
from vyre.devices.cuda.transfers import MIN_BYTES
from vyre.devices.cuda.waits import Waits
from vyre.errors import Code, DeviceError

# A narrow atomic updates the whole aligned word around its element.
_WORD = 4
# Mapping memory takes longer than a kernel takes to fill it, so up to this part of the GPU's stays
# mapped while unused. The driver takes it back for any library of this process, but for no other.
SPARE_FRACTION = 0.25


class Borrowed(int):
    """The address of another library's memory, which may be aligned in any way."""


class Allocator:
    """Any thread may add to `freed` at any moment. The methods need the lock and the context.

    It has a memory pool of its own, since the settings of the default pool are everyone's.
    Memory from it exists only once the stream that asked for it has come so far. So a large buffer
    is asked for on an idle stream, unless it might reuse what the queue's has yet to free.
    """

    def __init__(self, context: Context, waits: Waits, undo: ExitStack) -> None:
        self._context = context
        self._waits = waits
        self.freed: deque[int] = deque()
        # The large buffers that any stream may use at once. Whoever ends that takes them out.
        self.fresh: set[int] = set()
        self._sizes: dict[int, int] = {}
        self._used = 0
        self._may_shrink = False
        self._pool: Any = None
        if context.gpu.has_pools:
            self._idle_stream = context.new_stream()
            undo.callback(driver.attempt, "cuStreamDestroy", self._idle_stream)
            cuda = context.cuda
            properties = cuda.CUmemPoolProps()
            properties.allocType = cuda.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
            properties.location.type = cuda.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
            properties.location.id = context.gpu.ordinal
            self._pool = context.pool = driver.call("cuMemPoolCreate", properties)

    def allocate(self, nbytes: int) -> int:
        nbytes += -nbytes % _WORD
        self.release()
        address = self._try(nbytes)
        if address is None and self._pool is not None:
            # The driver may not reuse what the stream has yet to free.
            self._waits.for_stream()
            self.shrink()
            driver.call("cuMemPoolTrimTo", self._pool, 0)
            address = self._try(nbytes)
        if address is None:
            _, free, total = self._context.cuda.cuMemGetInfo()
            message = f"cannot allocate {nbytes:,} bytes on {self._context.gpu.model}"
            room = f", which has {free:,} of {total:,} free" if total else ""
            raise DeviceError(Code.OUT_OF_MEMORY, message + room, driver.MAKE_ROOM)
        return address

    def _try(self, nbytes: int) -> int | None:
        is_fresh = nbytes >= MIN_BYTES and not self._may_shrink
        try:
            if self._pool is None:
                address = int(driver.call("cuMemAlloc", nbytes))
            else:
                address = self._from_pool(nbytes, is_fresh)
        except DeviceError as error:
            if error.code != Code.OUT_OF_MEMORY:
                raise
            self._may_shrink = self._pool is not None
            return None
        if is_fresh:
            self.fresh.add(address)
        return address

    def _from_pool(self, nbytes: int, is_fresh: bool) -> int:
        self._expect(self._used + nbytes)
        stream = self._idle_stream if is_fresh else self._context.stream
        address = int(driver.call("cuMemAllocFromPoolAsync", nbytes, self._pool, stream))
        if is_fresh:
            try:
                driver.call("cuStreamSynchronize", stream)
            except BaseException:
                driver.attempt("cuMemFreeAsync", address, stream)
                driver.attempt("cuStreamSynchronize", stream)
                raise
        self._sizes[address] = nbytes
        self._used += nbytes
        return address

    def _expect(self, used: int) -> None:
        """The pool's release threshold counts the memory that is in use too."""
        cuda = self._context.cuda
        kept = cuda.cuuint64_t(used + int(SPARE_FRACTION * self._context.gpu.memory_bytes))
        key = cuda.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        driver.call("cuMemPoolSetAttribute", self._pool, key, kept)

    def release(self, may_wait: bool = True) -> None:
        """Hand `freed` to the driver, after the steps so far."""
        if not self.freed:
            return
        if self._pool is None:  # cuMemFree may wait, and does not promise to.
            if may_wait:
                self._waits.for_stream()
            elif self._waits.is_busy():
                return
        for _ in range(len(self.freed)):  # Finalisers may add more meanwhile.
            if self._pool is None:
                driver.call("cuMemFree", self.freed[0])
            else:
                driver.call("cuMemFreeAsync", self.freed[0], self._context.stream)
                self._may_shrink = True
            self._used -= self._sizes.pop(self.freed.popleft(), 0)

    def shrink(self) -> None:
        """The stream has been waited for. A pool gives memory back only in a synchronising call."""
        if self._may_shrink:
            self._expect(self._used)
            driver.call("cuStreamSynchronize", self._context.stream)
            self._may_shrink = False
