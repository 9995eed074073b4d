"""The thread that runs submitted calls, in order. Each call uses every core.

Ctrl-C cancels every call that is not done, if it arrives in a wait for one of them or if nothing
catches it. An endless call would otherwise hold up all later ones, and the end of the process.
"""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import Any

from vyre.runtime import interrupts

_interruptions = 0


@contextmanager
def _cancelling() -> Iterator[None]:
    """Around a wait for submitted calls."""
    global _interruptions
    try:
        yield
    except KeyboardInterrupt:
        _interruptions += 1
        raise


class _Worker:
    """Not a ThreadPoolExecutor, which hangs at exit if Ctrl-C arrives as it starts its thread."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._serving = threading.Lock()

    def add(self, call: Callable[[], object]) -> None:
        if not self._serving.locked():
            threading.Thread(target=self._serve, name="vyre", daemon=True).start()
        self._calls.put(call)

    def _serve(self) -> None:
        if self._serving.acquire(blocking=False):  # If several threads were started, one stays.
            while True:
                with suppress(BaseException):  # Such as a callback's SystemExit.
                    self._calls.get()()

    def finish(self) -> None:
        try:
            with _cancelling():
                self._wait()
        except KeyboardInterrupt:  # An exit would free the arrays of a call that has yet to stop.
            self._wait()
            raise

    def _wait(self) -> None:
        if self._serving.locked() or not self._calls.empty():
            (pending := threading.Lock()).acquire()
            self._calls.put(pending.release)
            interrupts.acquire(pending)


_worker = _Worker()
# Like a thread, the calls end before exit handlers run, and in a child of `multiprocessing`, which
# runs none. What other threads submit after the main one has ended is left to the second hook.
with suppress(RuntimeError):
    threading._register_atexit(_worker.finish)  # type: ignore[attr-defined]
atexit.register(_worker.finish)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=partial(_Worker.__init__, _worker))


class Submitted(Future[Any]):
    """Runs `call` in a copy of this context, and so on the caller's device."""

    def __init__(self, call: Callable[[], Any]) -> None:
        super().__init__()
        self._interrupted = _interruptions, interrupts.uncaught_interrupt()
        self._deadlines = tuple(replace(each) for each in interrupts.deadlines.get(()))
        _worker.add(partial(copy_context().run, self._run, call))

    def _run(self, call: Callable[[], Any]) -> None:
        if self._is_unwanted():
            self.cancel()
        if self.set_running_or_notify_cancel():
            interrupts.stop_check.set(self._check)
            interrupts.deadlines.set(self._deadlines)  # These outlast their blocks.
            try:
                interrupts.heed()
                result = call()
            except BaseException as error:
                self.set_exception(error)
            else:
                self.set_result(result)

    def _is_unwanted(self) -> bool:
        count, uncaught = self._interrupted
        return count != _interruptions or interrupts.uncaught_interrupt() not in (None, uncaught)

    def _check(self) -> None:
        if self._is_unwanted():
            raise CancelledError("stopped by Ctrl-C")

    def result(self, timeout: float | None = None) -> Any:
        self.exception(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        with _cancelling():
            return super().exception(timeout)
