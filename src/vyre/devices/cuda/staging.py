"""Copies between the host and the device, through a bounded ring of pinned memory.

The device can reach only pinned memory without blocking the host. Copies take consecutive pieces
of the ring, and wait only when they catch up with a chunk that the device may still be using.
A large copy goes round the ring, to the threads of transfers.py.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from vyre.devices.cuda import driver, transfers
from vyre.devices.cuda.context import Context
from vyre.devices.cuda.waits import Waits
from vyre.runtime.steps import HostBytes

CHUNK_BYTES = 8 << 20
CHUNKS = 4
_ALIGNMENT = 64


class _Chunk:
    def __init__(self, context: Context) -> None:
        self.event: Any = context.event()  # Follows the last copy, once the chunk is full.
        try:
            self.address, self.view = driver.pinned(CHUNK_BYTES)
        except BaseException:
            driver.attempt("cuEventDestroy", self.event)
            raise
        self.used = 0
        # Each download's target, and the piece that its bytes arrive in.
        self.arrivals: list[tuple[HostBytes, HostBytes]] = []

    def deliver(self) -> None:
        for target, piece in self.arrivals:
            target[:] = piece
        self.arrivals.clear()
        self.used = 0


class Staging:
    """Its methods need the lock and the context."""

    def __init__(self, context: Context, waits: Waits, large: transfers.Transfers) -> None:
        self._context = context
        self._waits = waits
        self._transfers = large
        self._ring: list[_Chunk] = []  # The chunk that is being filled is last.

    def upload(self, address: int, source: HostBytes) -> None:
        if len(source) >= transfers.MIN_BYTES:
            self._waits.for_stream()
            self._transfers.upload(address, source, self._stream)
            return
        for start, _, host, piece in self._pieces(len(source)):
            piece[:] = source[start : start + len(piece)]
            driver.call("cuMemcpyHtoDAsync", address + start, host, len(piece), self._stream)

    def download(self, address: int, target: HostBytes) -> None:
        """`target` is filled by the time that `deliver` returns."""
        if len(target) >= transfers.MIN_BYTES:
            self._waits.for_stream()
            self.deliver()
            self._transfers.download(address, target, self._stream)
            return
        for start, chunk, host, piece in self._pieces(len(target)):
            driver.call("cuMemcpyDtoHAsync", host, address + start, len(piece), self._stream)
            chunk.arrivals.append((target[start : start + len(piece)], piece))

    def deliver(self) -> None:
        """The stream has been waited for. Targets may overlap, so the oldest chunk goes first."""
        for chunk in self._ring:
            chunk.deliver()

    def abandon(self) -> None:
        """A call has failed, so its targets must not be written later."""
        for chunk in self._ring:
            chunk.arrivals.clear()

    @property
    def _stream(self) -> Any:
        return self._context.stream

    def _pieces(self, nbytes: int) -> Iterator[tuple[int, _Chunk, int, HostBytes]]:
        start = 0
        while start < nbytes:
            if not self._ring or self._ring[-1].used == CHUNK_BYTES:
                self._advance()
            chunk = self._ring[-1]
            at, size = chunk.used, min(nbytes - start, CHUNK_BYTES - chunk.used)
            chunk.used += size + -size % _ALIGNMENT
            yield start, chunk, chunk.address + at, chunk.view[at : at + size]
            start += size

    def _advance(self) -> None:
        ring = self._ring
        if ring:
            driver.call("cuEventRecord", ring[-1].event, self._stream)
        if not ring or (ring[0].used and len(ring) < CHUNKS):
            ring.append(_Chunk(self._context))
            return
        if ring[0].used:
            self._waits.for_event(ring[0].event)
            ring[0].deliver()
        ring[:] = [*ring[1:], ring[0]]
