"""Test for memory before a compiler runs, because LLVM ends the process when it finds none."""

from __future__ import annotations

import mmap

from vyre.errors import Code, DeviceError

_LEAST_TO_COMPILE = 32 << 20


def has_room(nbytes: int) -> bool:
    """The pages are never touched, so this costs only two system calls."""
    try:
        mmap.mmap(-1, nbytes, access=mmap.ACCESS_COPY).close()
    except (OSError, MemoryError):
        return False
    return True


def need_room_to_compile(extra_bytes: int = 0) -> None:
    if not has_room(nbytes := _LEAST_TO_COMPILE + extra_bytes):
        message = f"compiling needs {nbytes >> 20} MiB of memory, which this process cannot get"
        fix = "free some arrays, or raise the limit that `ulimit -v` or `ulimit -d` shows."
        raise DeviceError(Code.OUT_OF_MEMORY, message, fix)
