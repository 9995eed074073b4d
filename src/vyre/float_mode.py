"""Work in IEEE 754's default mode, whatever mode the calling thread is in.

A thread may flush subnormal numbers to zero or round in another direction. JAX's callbacks do the
first, and so does every thread once a library built with -ffast-math has been loaded. Python, NumPy
and LLVM all obey the mode, so it would reach results and, through folded constants, the disk cache.
A new thread inherits the mode, so those that vyre's work starts are in the default one too.
"""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import ParamSpec, TypeVar

from vyre.errors import Code, DeviceError

P = ParamSpec("P")
R = TypeVar("R")

# The least subnormal, then a quarter and three quarters of the gap above 1. Literals would not do,
# since Python reads them in the mode of the thread that imports this.
_PROBES: tuple[float, ...] = struct.unpack("3d", struct.pack("3Q", 1, 0x3C9 << 52, 0x3CA8 << 48))
_TINY, _QUARTER, _THREE_QUARTERS = _PROBES
_FENV_BYTES = 64  # More than a fenv_t takes on any system.


def is_default_mode() -> bool:
    """Only rounding to the nearest parts the two sums, and flushing makes the last one zero."""
    return 1.0 + _QUARTER < 1.0 + _THREE_QUARTERS and _TINY + _TINY > 0.0


@contextmanager
def default_mode() -> Iterator[None]:
    """The thread has its own mode again afterwards."""
    if is_default_mode():
        yield
        return
    if os.name != "posix":
        message = "this thread flushes subnormal numbers to zero, or does not round to the nearest"
        raise DeviceError(Code.BAD_SETTING, message, "restore the default floating-point mode.")
    libc, saved = ctypes.PyDLL(None), ctypes.create_string_buffer(_FENV_BYTES)
    default = ctypes.c_void_p(-1)  # FE_DFL_ENV
    if sys.platform == "darwin":
        default = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.in_dll(libc, "_FE_DFL_ENV")))
    libc.fegetenv(saved)
    try:
        libc.fesetenv(default)
        yield
    finally:
        libc.fesetenv(saved)


def in_default_mode(function: Callable[P, R]) -> Callable[P, R]:
    """For each way into vyre that compiles, converts a number or runs a kernel."""

    @wraps(function)
    def entered(*args: P.args, **keywords: P.kwargs) -> R:
        if is_default_mode():
            return function(*args, **keywords)
        with default_mode():
            return function(*args, **keywords)

    return entered
