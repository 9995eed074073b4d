"""A server's rings and threads: workers take the jobs, and one more thread attends to their ends.

Whichever thread wants a result collects it from the ring itself. The collector's own thread is for
what nobody is asking about: callbacks, errors, and jobs that time out before they have started. It
looks a few hundred times a second while jobs come, and otherwise sleeps until the bell rings.
"""

from __future__ import annotations

import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any

from vyre.devices.cpu.native.ring_records import Ending, Slot
from vyre.devices.cpu.ring import Pipe, Ring
from vyre.errors import Code, DeviceError, Error, ServerClosed
from vyre.float_mode import default_mode
from vyre.forks import new_lock
from vyre.runtime import interrupts
from vyre.runtime.device import Device
from vyre.runtime.serving import Serves
from vyre.serving.batches import Batches
from vyre.serving.job import Job

_TICK_MILLISECONDS = 5
_NAP_SECONDS = 0.0005
# A GPU cannot ring the bell, so the end of a watched job there is looked for this often.
_POLL_SECONDS = 0.00005


def closed() -> Error:
    return ServerClosed(Code.CLOSED, "the server is closed", "open another with vy.serve.")


def _forked() -> Error:
    message = "the server and its jobs belong to the process that this one was forked from"
    return ServerClosed(Code.CLOSED, message, "open another with vy.serve, in the child.")


def stopped(cause: str) -> Error:
    message = f"{cause} stopped the job, and the arrays that it writes may be part done"
    return DeviceError(Code.STOPPED, message, "fill them again, and submit it again.")


class Collector:
    def __init__(self, device: Device, capacity: int) -> None:
        self.device = device
        self.attention: list[Job] = []
        self._due: deque[Callable[[], object]] = deque()  # Each of these may run callbacks.
        self.watched: set[Job] = set()
        self.bell = Pipe()
        os.set_blocking(self.bell.writer, False)  # A long callback may leave it unread.
        self._closing = new_lock()
        self.is_open = True
        self.refused = 0  # The jobs that failed outside any ring.
        self.declined: deque[Job] = deque()
        self._resolved = 0  # The declined jobs that have been posted again, or refused.
        self.has_ended = False
        self.calls = Ring(capacity, self)
        backend = device.backend
        resident = backend._resident(device, self.calls) if isinstance(backend, Serves) else None
        self.resident = resident
        # A ring's jobs may move to a later one.
        self.rings: list[Ring] = list(
            dict.fromkeys([resident.ring if resident else self.calls, self.calls])
        )
        self.copies = len(self.rings) > 1  # Whether jobs are copied to the device and back.
        self._crews = {self.calls: resident.threads if resident else 1}
        # The ring of the jobs that change their programs' state. It has one worker.
        self.in_turn = self.calls
        if self._crews[self.calls] > 1:
            self.in_turn = Ring(capacity, self, payload_bytes=0)
            self.rings.append(self.in_turn)
            self._crews[self.in_turn] = 1
        self.turns = 0
        self.state = threading.RLock()  # A trace changes that state too, and then puts it back.
        is_batching = device.capabilities.is_gpu and not resident
        self.batches = Batches(device, capacity) if is_batching else None
        self._thread = threading.Thread(target=self._attend, name="vyre-collector", daemon=True)
        self._workers = [
            threading.Thread(target=self._work, args=[ring], name="vyre-worker", daemon=True)
            for ring, count in self._crews.items()
            for _ in range(count)
        ]

    def start(self) -> None:
        for thread in self._thread, *self._workers:
            thread.start()

    def _work(self, ring: Ring) -> None:
        with default_mode(), self.device:
            ring.take_jobs()

    def call(
        self,
        job: Job,
        function: Callable[[], list[Any]],
        priority: int,
        limit: int,
        ring: Ring | None = None,
    ) -> bool:
        """Post a job that is an ordinary call."""
        ring = ring or self.calls
        return ring.post(partial(self._run, ring, job, function), job, None, priority, limit)

    def _run(self, ring: Ring, job: Job, function: Callable[[], list[Any]]) -> list[Any]:
        def check() -> None:
            if ring.field(job, Slot.DEADLINE) <= time.clock_gettime_ns(time.CLOCK_MONOTONIC):
                raise interrupts.timed_out(job._seconds)

        token = interrupts.stop_check.set(check)
        interrupts.open_timeouts.value += 1
        try:
            return function()
        except BaseException:
            self.device.synchronize()  # Which stops the launches that it has left behind.
            raise
        finally:
            interrupts.open_timeouts.value -= 1
            interrupts.stop_check.reset(token)

    def refuse(self, job: Job, error: BaseException) -> None:
        self.refused += 1
        job._outcome, job._finish = error, None

    def wait_for_room(self) -> None:
        if not (self.is_open or self._is_retrying()):
            raise closed()
        self.device._refuse_if_lost()
        interrupts.heed()
        self._nap()

    def _is_retrying(self) -> bool:
        return threading.current_thread() is self._thread and self.unresolved > 0

    def _nap(self) -> None:
        time.sleep(_NAP_SECONDS)
        self.tend()

    @property
    def unresolved(self) -> int:
        resolved = self._resolved
        return self.rings[0].endings[Ending.DECLINED] - resolved

    def tend(self) -> None:
        """Keep jobs moving. Any thread may, even in a callback, so it runs none itself."""
        for ring in self.rings:
            ring.answer()
        try:
            if (resident := self.resident) and not self.has_ended:
                resident.tend()
        except Error as error:
            self._stop(
                self.rings[0].jobs(), partial(type(error), error.code, error.message, error.fix)
            )
        if threading.current_thread() is self._thread:
            self._sort_ended()

    def defer(self, function: Callable[[], object]) -> None:
        self._due.append(function)
        self._ring_bell()
        if self.has_ended:
            self._call_back()

    def _ring_bell(self) -> None:
        with suppress(BlockingIOError):
            os.write(self.bell.writer, b"\0")

    def _call_back(self) -> None:
        for _ in range(len(self._due)):
            with suppress(BaseException):  # Such as a callback's SystemExit.
                self._due.popleft()()

    def catch_up(self) -> None:
        """Lend a hand with slow callbacks, or their jobs' results would pile up without limit."""
        for job in self._ended(leaving=self.calls.capacity):
            Context().run(job._settle)

    def _ended(self, leaving: int = 0) -> Iterator[Job]:
        with suppress(IndexError):  # Another thread has taken the last.
            while len(self.attention) > leaving:
                if (job := self.attention.pop(0))._outcome == Ending.DECLINED:
                    self.declined.append(job)
                else:
                    yield job

    def _sort_ended(self) -> None:
        for job in self._ended():
            self._due.append(job._settle)
        while self.declined and self.calls.occupied < self.calls.capacity:
            job = self.declined.popleft()
            try:
                self._retry(job)
            except BaseException as error:
                self.refuse(job, error)
            self._due.append(job._settle)  # It may have ended before it was watched.
            self._resolved += 1

    def _retry(self, job: Job) -> None:
        if job._reason:
            raise job._reason
        assert job._retry
        job._is_watched, job._outcome = True, None  # So `map` does not use it for another.
        job._retry()
        self.calls.watch(job)
        if job._reason:  # It was stopped on its way.
            self.calls.stop(job, Ending.FAILED)

    def _attend(self) -> None:
        (bell := select.poll()).register(self.bell.reader, select.POLLIN)
        seen = 0
        while not self.has_ended:
            self.tend()
            self._call_back()
            earlier, seen = seen, sum(ring.posted for ring in self.rings)
            patience: int | None = _TICK_MILLISECONDS
            if seen == earlier:
                for ring in self.rings:
                    ring.doze()
                if not (self.unresolved or self.attention or any(r.pending for r in self.rings)):
                    patience = None
            if self.copies and self.watched and self.rings[0].pending:
                time.sleep(_POLL_SECONDS)
                patience = 0
            if bell.poll(0 if self._due else patience):
                os.read(self.bell.reader, 64)

    def _stop(self, jobs: list[Job], reason: Callable[[], Error]) -> None:
        for job in jobs:
            job._reason = job._reason or reason()
            if ring := job._ring:
                ring.stop(job, Ending.FAILED)

    def stop_all(self, cause: str) -> None:
        for ring in self.rings:
            self._stop(ring.jobs(), partial(stopped, cause))
        self._stop([*self.attention, *self.declined], partial(stopped, cause))

    def abandon(self, jobs: Iterable[Job]) -> None:
        """Stop some jobs, and wait until they no longer touch their arguments."""
        posted = [job for job in jobs if job._ring]
        for job in posted:
            job._reason = stopped("An error in map")
            job._ring.stop(job, Ending.CANCELLED)
        while any(job._outcome in (None, Ending.DECLINED) for job in posted):
            self._nap()

    def interrupt(self) -> None:
        self.stop_all("Ctrl-C")

    def close(self, cause: str | None = None) -> None:
        """Wait for the jobs, after stopping them if there is a `cause`, and end the threads."""
        self.is_open = False
        for ring in self.rings:
            ring.close()
            while not self.has_ended and (ring.pending or self.unresolved):
                if cause:
                    self.stop_all(cause)
                else:
                    interrupts.heed()
                self._nap()
        with self._closing:
            if self.has_ended:
                return
            for ring, count in self._crews.items():
                ring.dismiss(count)
            if self.resident:
                self.resident.close()
            self.has_ended = True
        self._ring_bell()
        for thread in self._thread, *self._workers:
            if thread.is_alive() and thread is not threading.current_thread():
                thread.join()
        for ring in self.rings:
            ring.collect()
            ring.abandon()
            ring.retire(closed)
        self.resident = None
        self._sort_ended()
        self._call_back()

    def leave_to_parent(self) -> None:
        """In the child of a fork, which has none of the threads."""
        self.is_open, self.has_ended = False, True
        for ring in self.rings:
            ring.retire(_forked)
        moving = (job for job in self.attention if job._outcome == Ending.DECLINED)
        for job in [*self.watched, *self.declined, *moving]:
            job._fail_in_child(_forked())
