"""Large copies between the host and the device, shared among several threads.

One core moves bytes to or from pinned memory at a fraction of the speed of the bus. So each thread
takes pieces of a copy in turn, and has two pinned buffers: the device works on one while the thread
works on the other. No kernel is ahead on the stream, so every wait here is short.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

from vyre.devices.cuda import driver
from vyre.devices.cuda.context import Context
from vyre.runtime.steps import HostBytes

MIN_BYTES = 4 << 20
PIECE_BYTES = 4 << 20
_SMALLEST_PIECE = 1 << 20
MAX_THREADS = 8


def _threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_THREADS)


class _Buffer(NamedTuple):
    address: int
    view: HostBytes
    event: Any  # Follows the device's last use of it.


class _Lane:
    """What one thread copies through. Each piece is a device address and the host's bytes."""

    def __init__(self, context: Context) -> None:
        self._buffers: deque[_Buffer] = deque()
        with ExitStack() as undo:
            for _ in range(2):
                undo.callback(driver.attempt, "cuEventDestroy", event := context.event())
                address, view = driver.pinned(PIECE_BYTES)
                undo.callback(driver.attempt, "cuMemFreeHost", address)
                self._buffers.append(_Buffer(address, view, event))
            undo.pop_all()

    def _next_buffer(self) -> _Buffer:
        self._buffers.rotate()
        return self._buffers[0]

    def upload(self, stream: Any, pieces: Iterator[tuple[int, HostBytes]]) -> None:
        for address, source in pieces:
            buffer = self._next_buffer()
            driver.call("cuEventSynchronize", buffer.event)
            buffer.view[: len(source)] = source
            driver.call("cuMemcpyHtoDAsync", address, buffer.address, len(source), stream)
            driver.call("cuEventRecord", buffer.event, stream)

    def download(self, stream: Any, pieces: Iterator[tuple[int, HostBytes]]) -> None:
        arriving: deque[tuple[_Buffer, HostBytes]] = deque()

        def deliver() -> None:
            buffer, target = arriving.popleft()
            driver.call("cuEventSynchronize", buffer.event)
            target[:] = buffer.view[: len(target)]

        for address, target in pieces:
            buffer = self._next_buffer()
            driver.call("cuMemcpyDtoHAsync", buffer.address, address, len(target), stream)
            driver.call("cuEventRecord", buffer.event, stream)
            arriving.append((buffer, target))
            if len(arriving) == len(self._buffers):
                deliver()
        if arriving:
            deliver()


class _Copy:
    """One copy, whose pieces the threads take until there is none left or it has failed."""

    def __init__(self, address: int, host: HostBytes, piece_bytes: int) -> None:
        self._left = deque(
            (address + at, host[at : at + piece_bytes]) for at in range(0, len(host), piece_bytes)
        )
        self._helping: list[threading.Lock] = []
        self._errors: list[BaseException] = []

    def _pieces(self) -> Iterator[tuple[int, HostBytes]]:
        with suppress(IndexError):
            while True:
                yield self._left.popleft()

    def help(self, move: Callable[..., None], context: Context) -> None:
        with (busy := threading.Lock()):
            self._helping.append(busy)
            try:
                if self._left:  # If not, the caller may have gone on without this thread.
                    driver.call("cuCtxSetCurrent", context.handle)
                    move(self._pieces())
            except BaseException as error:
                self._left.clear()
                self._errors.append(error)

    def lead(self, move: Callable[..., None], recruit: Callable[[], None]) -> None:
        """However it ends, no thread touches the host's array afterwards."""
        try:
            recruit()
            move(self._pieces())
            self._join()
        except BaseException:
            self._left.clear()
            self._join()
            raise
        if self._errors:
            raise self._errors.pop()

    def _join(self) -> None:
        for busy in self._helping:
            with busy:
                pass


class Transfers:
    """Its methods need the context, and a stream with no kernel on it. Threads may share it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._idle: list[_Lane] = []
        self._made = 0

    def upload(self, address: int, source: HostBytes, stream: Any, waits: bool = False) -> None:
        """If it `waits`, the bytes have arrived when it returns."""
        self._share(_Lane.upload, address, source, stream, waits)

    def download(self, address: int, target: HostBytes, stream: Any) -> None:
        self._share(_Lane.download, address, target, stream, waits=False)

    def _share(
        self, move: Callable[..., None], address: int, host: HostBytes, stream: Any, waits: bool
    ) -> None:
        lanes: list[_Lane] = []
        try:
            self._take(lanes, min(_threads(), len(host) // _SMALLEST_PIECE))
            size = min(max(len(host) // (2 * len(lanes)), _SMALLEST_PIECE), PIECE_BYTES)
            copy = _Copy(address, host, size // 4096 * 4096)
            own, *others = (partial(move, lane, stream) for lane in lanes)
            jobs = [partial(copy.help, other, self._context) for other in others]
            copy.lead(own, partial(_hand_out, jobs))
            if waits:
                driver.call("cuStreamSynchronize", stream)
        except BaseException:  # Another stream may be the next to use the array, or the lanes.
            driver.attempt("cuStreamSynchronize", stream)
            raise
        finally:
            self._idle += lanes

    def _take(self, lanes: list[_Lane], wanted: int) -> None:
        """No copy waits for another's lanes. It makes do with fewer, but gets at least one."""
        while len(lanes) < wanted:
            try:
                lanes.append(self._idle.pop())
            except IndexError:
                if lanes and self._made >= _threads():
                    return
                lanes.append(_Lane(self._context))
                self._made += 1


_jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
_helpers: list[threading.Thread] = []


def _hand_out(jobs: Sequence[Callable[[], None]]) -> None:
    """Not by a ThreadPoolExecutor, which takes no work once Python has begun to exit."""
    with suppress(RuntimeError):  # The process may have no more threads, and a copy needs none.
        while len(_helpers) < len(jobs):
            (thread := threading.Thread(target=_serve, name="vyre-copy", daemon=True)).start()
            _helpers.append(thread)
    for job in jobs[: len(_helpers)]:
        _jobs.put(job)


def _serve() -> None:
    while True:
        _jobs.get()()
