"""Let Ctrl-C reach work that Python's signal handlers cannot.

They run only in the main thread, and only between bytecodes. So a long call of a C library goes to
another thread, and work that the main thread has handed over asks now and then whether to stop.
"""

from __future__ import annotations

import atexit
import ctypes
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from vyre.errors import Code, DeviceError, TimeLimit
from vyre.runtime.headroom import has_room

T = TypeVar("T")

# A thread's stack, and the heap that glibc reserves for it. Without that heap each of its
# allocations takes a whole page, and one that cannot even start leaves `Thread.start` waiting.
_THREAD_BYTES = 256 << 20
# The longest that the main thread sleeps without a look at its signals.
SLICE_SECONDS = 0.1


@dataclass
class Deadline:
    moment: float  # By `time.monotonic`. It is infinite once its block has ended.
    seconds: float  # As the user gave them.


deadlines: ContextVar[tuple[Deadline, ...]] = ContextVar("vyre.deadlines")
# The `vy.timeout` blocks that any thread is in. While there is none, a CPU launch need not heed.
open_timeouts = ctypes.c_int64()
# Raises if the work of this context is to stop.
stop_check: ContextVar[Callable[[], None]] = ContextVar("vyre.stop_check")

_busy: set[threading.Thread] = set()


def heed() -> None:
    """Called before a launch, and several times a second by a kernel or a loop that runs long."""
    for limit in deadlines.get(()):
        if time.monotonic() >= limit.moment:
            raise timed_out(limit.seconds)
    if check := stop_check.get(None):
        check()


def timed_out(seconds: float) -> TimeLimit:
    message = f"the work was stopped at its timeout of {seconds:g} s"
    fix = "allow more time, or look for a loop that never ends. Fill the written arrays again."
    return TimeLimit(Code.TIMED_OUT, message, fix)


def reentered(device: str) -> DeviceError:
    message = f"a signal handler or finaliser used {device} in the middle of another call"
    fix = "set a flag there, and use the device once that call has returned."
    return DeviceError(Code.DEVICE_FAILED, message, fix)


def uncaught_interrupt() -> KeyboardInterrupt | None:
    """The Ctrl-C that has ended the program, or the latest command at a prompt."""
    error = getattr(sys, "last_value", None)
    return error if isinstance(error, KeyboardInterrupt) else None


def is_ending_by_signal() -> bool:
    """For an exit handler: whether Ctrl-C has ended the program. A prompt outlives it."""
    return uncaught_interrupt() is not None and not hasattr(sys, "ps1")


def acquire(lock: threading.Lock) -> None:
    """A signal that goes to another thread, or comes just before a wait, does not end the wait."""
    while not lock.acquire(timeout=SLICE_SECONDS):
        pass


def interruptibly(function: Callable[..., T], *args: Any) -> T:
    """Call a function that releases the GIL. After Ctrl-C it runs on, and its result is dropped."""
    if threading.current_thread() is not threading.main_thread():
        return function(*args)
    result: T = in_threads([partial(function, *args)], 1)[0]
    return result


def in_threads(calls: Sequence[Callable[[], Any]], count: int) -> list[Any]:
    """The result of each call, or the earliest's error. After that or Ctrl-C, no more start."""
    count = min(count, len(calls))
    if not has_room(count * _THREAD_BYTES):
        return [call() for call in calls]
    pending = deque(enumerate(calls))
    results: list[Any] = [None] * len(calls)
    errors: dict[int, BaseException] = {}

    def work(running: threading.Lock) -> None:
        with suppress(IndexError):
            while not errors:
                number, call = pending.popleft()
                try:
                    results[number] = call()
                except BaseException as error:
                    errors[number] = error
        _busy.discard(threading.current_thread())
        running.release()

    # Ctrl-C in `Thread.join` can mark a live thread as ended.
    locks = [threading.Lock() for _ in range(count)]
    try:
        for running in locks:
            running.acquire()
            task = partial(copy_context().run, work, running)
            _busy.add(thread := threading.Thread(target=task, name="vyre-compile", daemon=True))
            try:
                thread.start()
            except RuntimeError:  # Python is shutting down, or has no more threads.
                _busy.discard(thread)
                work(running)
        for running in locks:
            acquire(running)
    finally:
        pending.clear()
    if errors:
        raise errors.pop(min(errors))
    return results


@atexit.register
def _finish() -> None:
    """An exit destroys the library's state under such a call, unless it is an exit by SIGINT."""
    for thread in () if is_ending_by_signal() else list(_busy):
        if thread.is_alive():
            thread.join()
