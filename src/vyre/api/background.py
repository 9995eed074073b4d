"""The thread that runs submitted calls, in order. Each call uses every core.

Ctrl-C cancels every call that is not done, if it arrives in a wait for one of them or if nothing
catches it. An endless call would otherwise hold up all later ones, and the end of the process.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from vyre.runtime import interrupts

_interruptions = 0
_thread = ThreadPoolExecutor(1, "vyre")


def _replace_thread() -> None:
    global _thread
    _thread = ThreadPoolExecutor(1, "vyre")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_thread)


class _Submitted(Future[Any]):
    def __init__(self, call: Callable[[], Any]) -> None:
        super().__init__()
        self._interrupted = _interruptions, interrupts.uncaught_interrupt()
        _thread.submit(copy_context().run, self._run, call)

    def _run(self, call: Callable[[], Any]) -> None:
        if self._is_unwanted():
            self.cancel()
        if self.set_running_or_notify_cancel():
            interrupts.stop_check.set(self._check)
            try:
                self.set_result(call())
            except BaseException as error:
                self.set_exception(error)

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
        global _interruptions
        try:
            return super().exception(timeout)
        except KeyboardInterrupt:
            _interruptions += 1
            raise


def submit(call: Callable[[], Any]) -> Future[Any]:
    """Run `call` in a copy of this context, and so on the caller's device."""
    return _Submitted(call)
