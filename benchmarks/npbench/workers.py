"""A process for one side, which may crash or run out of time without ending the suite."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from typing import Any, Self, TypeVar

from benchmarks.probes import new_process

T = TypeVar("T")
LIMIT = 60


class LeftOut(Exception):
    """A peer gives no figure. The text completes a sentence that begins with its name."""


@contextmanager
def time_limit() -> Iterator[None]:
    """Ends the process, since nothing else stops a compiler. Other work on the machine is free."""
    signal.setitimer(signal.ITIMER_PROF, LIMIT)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


class Worker:
    """It lasts from one program to the next, so that a peer is imported once."""

    def __init__(self) -> None:
        self._process = new_process()

    def call(self, function: Callable[..., T], *args: Any) -> T:
        try:
            return self._process.submit(function, *args).result()
        except BrokenExecutor:
            self._process.shutdown()
            self._process = new_process()
            raise LeftOut(f"crashes or takes over {LIMIT} s") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.shutdown()
