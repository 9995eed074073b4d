"""The future of a job.

The ring gives a job its outcome, in native code. A Future's lock, lists and notifications cost
several times as much as a tiny job, so it gets them only when something other than `result` asks.
From then on it is watched: the collector settles it as soon as it has ended.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from concurrent.futures._base import CANCELLED_AND_NOTIFIED, FINISHED, PENDING
from contextvars import Context
from functools import partial
from time import monotonic
from typing import Any

from vyre.devices.cpu.native.ring_records import Ending, Slot, State
from vyre.runtime.interrupts import heed, timed_out

_SLICE_SECONDS = 0.05
_OUTPUTS = list, bytes
_MAX_NESTED_CALLBACKS = 8


class _Nesting(threading.local):
    depth = 0


_nesting = _Nesting()


class _Watching:
    """A job's `_condition`, which every method of Future, `wait` and `as_completed` use first."""

    def __get__(self, job: Job, _: object = None) -> threading.Condition:
        job._is_watched, fields = True, vars(job)
        fields.setdefault("_waiters", [])
        fields.setdefault("_done_callbacks", [])
        if job._outcome is None:
            job._ring.collector.watched.add(job)
            job._ring.watch(job)
        condition: threading.Condition = fields.setdefault("_condition", threading.Condition())
        job._settle()
        return condition


class Job(Future[Any]):
    """What `server.submit` returns."""

    __init__ = object.__init__
    _condition = _Watching()
    _state = PENDING
    _result = None
    _exception: BaseException | None = None
    _is_watched = False

    _ring: Any = None
    _stamp = 0
    # A list of outputs, the bytes that `_unpack` makes one of, an exception, or else an Ending.
    _outcome: Any = None
    _unpack: Any = None
    _finish: Callable[[list[Any]], Any] | None = None  # Makes the result of the outputs.
    _retry: Callable[[], object] | None = None  # If it is declined.
    _wants_host = False  # Whether its outputs stay on the host, even if an input is resident.
    _written: Sequence[int] = ()  # The ids of the arguments that may hold what it writes.
    _seconds = 0.0
    _reason: BaseException | None = None  # Why the server has stopped it.

    def result(self, timeout: float | None = None) -> Any:
        if self._outcome is None:
            self._ring.wait(self)
        if type(self._outcome) in _OUTPUTS and not self._is_watched:
            return self._value()
        self._await(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if self._outcome is None:
            self._ring.wait(self)
        self._await(timeout)
        return super().exception()

    def cancel(self) -> bool:
        """Cancel the job, unless it has started. One that is cancelled has had no effect."""
        if self._outcome is None:
            self._ring.cancel(self)
        self._settle()
        return self.cancelled()

    def add_done_callback(self, fn: Callable[[Future[Any]], object]) -> None:
        collector, depth = self._ring and self._ring.collector, _nesting.depth
        is_open = collector and collector.is_open
        # A brief job is done by now, so callbacks that each submit the next would nest for ever.
        if is_open and depth >= _MAX_NESTED_CALLBACKS:
            collector.defer(partial(Future.add_done_callback, self, fn))
            return
        try:
            _nesting.depth = depth + 1
            super().add_done_callback(fn)
            if is_open and not depth:
                collector.catch_up()
        finally:
            _nesting.depth = depth

    def running(self) -> bool:
        return not self.done() and self._ring.field(self, Slot.STATE) == State.RUNNING

    def _value(self) -> Any:
        unpack, outcome = self._unpack, self._outcome
        if finish := self._finish:
            self._result = finish(outcome if type(outcome) is list else unpack(outcome))
            self._finish = self._retry = self._unpack = None
        return self._result

    def _await(self, timeout: float | None) -> None:
        end = math.inf if timeout is None else monotonic() + timeout
        try:
            while True:
                self._settle()
                with self._condition:
                    if self._state != PENDING:
                        return
                    if (left := end - monotonic()) <= 0:
                        raise TimeoutError
                    is_notified = self._condition.wait(min(left, _SLICE_SECONDS))
                if not is_notified:  # The collector may be in a callback, even in this one.
                    heed()
                    self._ring.collector.tend()
        except KeyboardInterrupt:
            if self._ring:
                self._ring.collector.interrupt()
            raise

    def _settle(self) -> None:
        """Bring the Future up to date with the outcome, if there is one."""
        if (outcome := self._outcome) is None or outcome == Ending.DECLINED:
            return
        with self._condition:
            if self._ring:
                self._ring.collector.watched.discard(self)
            if self._state != PENDING:
                return
            tell = "add_exception"
            if outcome == Ending.CANCELLED:
                tell = "add_cancelled"
            elif type(outcome) is int:
                self._exception = self._reason or timed_out(self._seconds)
            elif isinstance(outcome, BaseException):
                self._exception = outcome
            else:
                try:
                    Context().run(self._value)  # Away from the timeout of whoever has asked.
                    tell = "add_result"
                except Exception as error:
                    self._exception = error
            self._finish = self._retry = self._unpack = None
            self._state = CANCELLED_AND_NOTIFIED if outcome == Ending.CANCELLED else FINISHED
            for waiter in self._waiters:
                getattr(waiter, tell)(self)
            self._condition.notify_all()
        self._invoke_callbacks()  # type: ignore[attr-defined]

    def _fail_in_child(self, error: BaseException) -> None:
        """After a fork. Its lock may be another thread's, and its callbacks are the parent's."""
        vars(self)["_condition"] = threading.Condition()
        if self._state == PENDING:
            self._outcome, self._exception, self._state = error, error, FINISHED


def harvest(jobs: list[Any], count: int, results: list[Any], spare: list[Job]) -> None:
    """Take the results of the first jobs, which nothing else can see, and free them for reuse."""
    for job in jobs[:count]:
        if type(outputs := job._outcome) is list and not (job._is_watched or job._reason):
            results.append(job._finish(outputs))
            spare.append(job)
        else:
            results.append(job.result())
    del jobs[:count]
    for job in spare:
        job._outcome = job._ring = None
