"""Let Ctrl-C reach work that Python's signal handlers cannot.

They run only in the main thread, and only between bytecodes. So a long call of a C library goes to
another thread, and work that the main thread has handed over asks now and then whether to stop.
"""

from __future__ import annotations

import atexit
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from vyre.errors import Code, DeviceError
from vyre.runtime.headroom import has_room

T = TypeVar("T")

# A thread's stack, and the heap that glibc reserves for it. Without that heap each of its
# allocations takes a whole page, and one that cannot even start leaves `Thread.start` waiting.
_THREAD_BYTES = 256 << 20

# Raises if the work of this context is to stop.
stop_check: ContextVar[Callable[[], None]] = ContextVar("vyre.stop_check")

_busy: set[threading.Thread] = set()


def heed() -> None:
    """A kernel or a loop that runs for long calls this several times a second."""
    if check := stop_check.get(None):
        check()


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


def interruptibly(function: Callable[..., T], *args: Any) -> T:
    """Call a function that releases the GIL. After Ctrl-C it runs on, and its result is dropped."""
    if threading.current_thread() is not threading.main_thread() or not has_room(_THREAD_BYTES):
        return function(*args)
    results: list[T] = []
    errors: list[BaseException] = []
    running = threading.Lock()  # Ctrl-C in `Thread.join` can mark a live thread as ended.

    def call() -> None:
        try:
            results.append(function(*args))
        except BaseException as error:
            errors.append(error)
        _busy.discard(thread)
        running.release()

    running.acquire()
    _busy.add(thread := threading.Thread(target=call, name="vyre-compile", daemon=True))
    try:
        thread.start()
    except RuntimeError:  # Python is shutting down, or the process may have no more threads.
        call()
    running.acquire()
    if errors:
        raise errors.pop()
    return results[0]


@atexit.register
def _finish() -> None:
    """An exit destroys the library's state under such a call, unless it is an exit by SIGINT."""
    for thread in () if is_ending_by_signal() else list(_busy):
        if thread.is_alive():
            thread.join()
