"""The system's libhs, with the callback of hyperscan.c."""

from __future__ import annotations

import ctypes
import subprocess
import threading
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p, c_int64, c_size_t, c_uint, c_void_p
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.suite import Unavailable

CASELESS, UTF8, UCP, STARTS = 1, 32, 64, 256  # Its flags.
_BLOCK_MODE = 1
_ROWS = 1 << 20  # It only counts the matches past so many.


@cache
def _library() -> ctypes.CDLL:
    with TemporaryDirectory() as folder:
        source, path = Path(__file__).with_suffix(".c"), f"{folder}/scan.so"
        command = ["cc", "-O2", "-shared", "-fPIC", source, "-o", path, "-lhs"]
        try:
            subprocess.run(command, check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError):
            raise Unavailable("it needs `cc` and Hyperscan, as in libhyperscan-dev.") from None
        library = ctypes.CDLL(path)
    library.scan.restype, library.hs_version.restype = c_int64, c_char_p
    return library


def version() -> str:
    return _library().hs_version().decode().split()[0]


class Database:
    """Its rows are a pattern, a start (0 without STARTS), an end and a text, for every end."""

    def __init__(self, patterns: Sequence[bytes], is_literal: bool, flags: int = 0) -> None:
        count, self._handle, self._own = len(patterns), c_void_p(), threading.local()
        given = [(c_char_p * count)(*patterns), (c_uint * count)(*[flags] * count)]
        given.append((c_uint * count)(*range(count)))
        compile = _library().hs_compile_lit_multi if is_literal else _library().hs_compile_multi
        given += [(c_size_t * count)(*map(len, patterns))] * is_literal
        if compile(*given, count, _BLOCK_MODE, None, byref(self._handle), byref(c_void_p())):
            raise ValueError("Hyperscan refused the patterns")

    def bound(self, text: bytes, bounds: Sequence[int] = ()) -> Callable[[], int]:
        """A call that scans the text, or its parts, on this thread, and counts the matches."""
        own = self._own
        if not hasattr(own, "scratch"):
            own.scratch, own.rows = c_void_p(), np.zeros((_ROWS, 4), np.int64)
            own.room = own.rows.ctypes.data_as(c_void_p), c_int64(_ROWS)
            _library().hs_alloc_scratch(self._handle, byref(own.scratch))
        bounds = bounds or (0, len(text))
        parts = (c_int64 * len(bounds))(*bounds), c_int64(len(bounds) - 1)
        return partial(_library().scan, self._handle, own.scratch, text, *parts, *own.room)

    def search(self, text: bytes, bounds: Sequence[int] = ()) -> Any:
        """The rows last until this thread's next scan."""
        count = self.bound(text, bounds)()
        if not 0 <= count <= _ROWS:
            raise ValueError("Hyperscan failed, or found more than there is room for")
        return self._own.rows[:count]
