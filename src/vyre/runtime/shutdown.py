"""At exit, report the faults that nothing has waited for, and leave no kernel running."""

from __future__ import annotations

import atexit
import ctypes
import sys
import time
from contextlib import suppress
from contextvars import copy_context
from weakref import WeakSet

from vyre.errors import DeviceError, Error
from vyre.runtime import interrupts
from vyre.runtime.backend import Backend

# Nothing will read the results, so only the chance of a fault is worth any wait.
GRACE_SECONDS = 3.0
_FAILED = 1  # As after an uncaught exception.

backends: WeakSet[Backend] = WeakSet()


class _Late(Exception):
    pass


@atexit.register
def _finish() -> None:
    is_interrupted = interrupts.is_ending_by_signal()
    deadline = time.monotonic() + (0 if is_interrupted else GRACE_SECONDS)

    def check() -> None:
        if time.monotonic() > deadline:
            raise _Late

    context = copy_context()
    context.run(interrupts.stop_check.set, check)
    for backend in list(backends):
        try:
            with suppress(DeviceError):  # What a lost device or a stop did has been said already.
                context.run(backend.drain)
        except _Late:
            if not is_interrupted:
                _say("stopped the GPU's work, which was still running at exit")
        except Error as error:
            _fail_at_last()
            _say(f"nothing waited for a launch that failed:\n{error}")


def _fail_at_last() -> None:
    """Python has chosen its status by now, and `os._exit` would skip handlers and buffers.

    So C's `exit` is called again once Python has finished. It carries on with the handlers that
    remain, flushes C's streams, and ends with the newer status.
    """
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc.exit, ctypes.c_void_p(_FAILED), None)


def _say(text: str) -> None:
    print(f"vyre: {text}", file=sys.stderr)
