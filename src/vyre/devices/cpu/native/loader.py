"""Compile the native runtime, or take it from the cache, and keep its pool alive."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from vyre.devices.cpu import binding, jit
from vyre.devices.cpu.abi import Record
from vyre.devices.cpu.native.records import Pool
from vyre.devices.cpu.target import host
from vyre.forks import new_lock
from vyre.runtime import cache

_PTHREAD_BYTES = 256  # More than a mutex or a condition takes on any system.
FASTCALL = 0x80 | 0x2  # METH_FASTCALL | METH_KEYWORDS


class Method(ctypes.Structure):
    """A PyMethodDef. It must outlive the functions that are made of it."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )

    def bound(self, owner: tuple[Any, ...]) -> Callable[..., Any]:
        signature = ctypes.PYFUNCTYPE(
            ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
        )
        make = signature(("PyCFunction_NewEx", ctypes.pythonapi))
        function: Callable[..., Any] = make(ctypes.addressof(self), owner, None)
        return function


def pack(layout: type[Record], fields: Mapping[str, int]) -> list[int]:
    """The words of a structure. Fields that are not given are zero."""
    words = [0] * (layout.SIZE // 8)
    for name, value in fields.items():
        words[getattr(layout, name) // 8] = value
    return words


def _build() -> bytes:
    from vyre.devices.cpu.native import entry, float_mode, pool, routine, translator

    hot = (
        "launch",
        "divide",
        "work",
        "work_on",
        "chunk_size",
        "run_routine",
        "perform",
        "calculate",
        "elements",
        "start",
    )
    return jit.object_code(translator.translate(pool, entry, routine, float_mode, hot=hot), host())


class Runtime:
    def __init__(self) -> None:
        key = f"runtime {host()} {binding.version()} {sys.version}"
        entries = "run", "run_routine", "enter"
        names = [f"vyre_{name}_in_default_mode" for name in entries]
        self._code = jit.Loaded(cache.fetch(key, _build), *names)
        run, run_routine, enter = (self._code.addresses[name] for name in names)
        self._libc = ctypes.CDLL(None)
        signature = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_char_p)
        # run(program, words) raises whatever the launch raises.
        self.run = signature(run)
        word = ctypes.c_int64
        self.run_routine = ctypes.PYFUNCTYPE(word, word, word, word)(run_routine)
        self._method = Method(b"launch", enter, FASTCALL)
        self._pool = (ctypes.c_int64 * (Pool.SIZE // 8 + 1))()
        self._mutex = ctypes.create_string_buffer(_PTHREAD_BYTES)
        self._condition = ctypes.create_string_buffer(_PTHREAD_BYTES)
        self.pool = ctypes.addressof(self._pool)
        self._reset_pool()
        # A child has none of the threads, and starts its own when it needs them.
        os.register_at_fork(after_in_child=self._reset_pool)
        # The threads run this code until the process ends, which is after Python does.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def _reset_pool(self) -> None:
        self._libc.pthread_mutex_init(self._mutex, None)
        self._libc.pthread_cond_init(self._condition, None)
        locks = {"MUTEX": self._mutex, "CONDITION": self._condition}
        words = pack(Pool, {name: ctypes.addressof(lock) for name, lock in locks.items()})
        self._pool[: len(words)] = [*words]

    def entry(self, owner: tuple[Any, ...]) -> Callable[..., None]:
        """A built-in function for the shortcut in `owner[0]`, which keeps all of `owner` alive."""
        return self._method.bound(owner)


_runtime: list[Runtime] = []
_starting = new_lock()


def runtime() -> Runtime:
    if not _runtime:
        with _starting:
            if not _runtime:
                _runtime.append(Runtime())
    return _runtime[0]
