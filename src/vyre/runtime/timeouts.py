"""Limits on time, which reach running work in the way that Ctrl-C does."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from numbers import Real
from typing import Any

from vyre.errors import ArgumentError, Code, TimeLimit, brief
from vyre.runtime import interrupts, shutdown


def checked_seconds(seconds: Any) -> float:
    if not isinstance(seconds, Real) or isinstance(seconds, bool):
        message = f"a timeout cannot be {brief(seconds)}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "give a number of seconds.")
    if not seconds >= 0:  # type: ignore[operator]
        message = f"a timeout cannot be {brief(seconds)}"
        raise ArgumentError(Code.ARGUMENT_RANGE, message, "give 0 seconds or more.")
    return math.inf if seconds > 1e9 else float(seconds)  # type: ignore[operator]


def timeout(seconds: float | None) -> AbstractContextManager[None]:
    """Stop the kernels, programs and library calls of a `with` block once `seconds` have passed.

    The call that is running, and any later one in the block, raises a `vy.LimitError` that is also
    a `TimeoutError`. The arrays that it writes are left part done, and the device stays usable.
    The limit holds for this thread or asyncio task, and for the work that it submits. Blocks nest,
    and None sets no limit. The end of the block waits for the launches that it left on a GPU.
    A task that starts in the block has the limit until the block ends.
    """
    return _limited(math.inf if seconds is None else checked_seconds(seconds))


@contextmanager
def _limited(seconds: float) -> Iterator[None]:
    if seconds == math.inf:
        yield
        return
    own = interrupts.Deadline(time.monotonic() + seconds, seconds)
    outer = (each for each in interrupts.deadlines.get(()) if each.moment < math.inf)
    token = interrupts.deadlines.set((own, *outer))
    interrupts.open_timeouts.value += 1
    try:
        try:
            yield
        except TimeLimit:
            _wait_for_launches()
            raise
        _wait_for_launches()
    finally:
        own.moment = math.inf  # A task that the block has started keeps a copy of its context.
        interrupts.open_timeouts.value -= 1
        interrupts.deadlines.reset(token)


def _wait_for_launches() -> None:
    """A wait that passes the deadline stops them."""
    for backend in list(shutdown.backends):
        if backend._owes_this_thread():
            backend.run(()).wait()
