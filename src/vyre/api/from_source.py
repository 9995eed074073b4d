"""Define kernels from text."""

from __future__ import annotations

import hashlib
import linecache
import math
import sys
import textwrap
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from vyre.api.kernel import Kernel
from vyre.errors import Code, CompileError, Error, Location, nearest
from vyre.float_mode import in_default_mode
from vyre.forks import new_lock
from vyre.ir.limits import too_deep

# The texts that are being run. Threads that run the same text share its entry in linecache.
_running: list[str] = []
_lock = new_lock()


@in_default_mode
def from_source(text: str) -> Kernel:
    """Run `text` as Python, and return the last kernel that it defines.

    vyre's public names, `vy` and `math` are in scope. Like `exec`, this runs whatever it is given.
    """
    if not isinstance(text, str):
        message = f"from_source needs text, not {type(text).__name__}"
        raise CompileError(Code.NO_SOURCE, message, "pass a str, such as Path(name).read_text().")
    text = textwrap.dedent(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    file = f"<source {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}>"
    lines = [line + "\n" for line in text.split("\n")]
    vyre = sys.modules["vyre"]
    # A name that loads on first use is fetched only if the text may want it.
    names = (name for name in vyre.__all__ if name in vars(vyre) or name in text)
    module = {name: getattr(vyre, name) for name in names}
    module.update(vy=vyre, math=math, __name__="__vyre_source__")
    try:
        with _readable(file, lines):
            exec(compile(text, file, "exec", dont_inherit=True), module)
    except Error:
        raise
    except (RecursionError, MemoryError):
        raise too_deep() from None
    except SyntaxError as error:
        raise _syntax_error(error, file, lines) from None
    except Exception as error:
        numbers = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file
        ]
        place = _whole_line(file, lines, numbers[-1] if numbers else 1)
        known = dir(error.obj) if isinstance(error, AttributeError) else module
        fix = nearest(getattr(error, "name", None) or "", known, "correct this line.")
        raise CompileError(Code.SYNTAX, f"{type(error).__name__}: {error}", fix, place) from error
    kernels = [value for value in module.values() if isinstance(value, Kernel)]
    if not kernels:
        fix = "put @vy.kernel above a def."
        raise CompileError(Code.NO_SOURCE, "the text defines no kernel", fix)
    return max(kernels, key=lambda kernel: kernel._serial)


@contextmanager
def _readable(file: str, lines: list[str]) -> Iterator[None]:
    """Kernels and helpers take their lines as they are defined, so linecache can then forget."""
    with _lock:
        _running.append(file)
        linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
    try:
        yield
    finally:
        with _lock:
            _running.remove(file)
            if file not in _running:
                linecache.cache.pop(file, None)


def _whole_line(file: str, lines: list[str], number: int | None) -> Location:
    line = lines[min(number or 1, len(lines)) - 1]
    return Location(file, number or 1, len(line) - len(line.lstrip()), len(line.rstrip()), line)


def _syntax_error(error: SyntaxError, file: str, lines: list[str]) -> Error:
    place = _whole_line(file, lines, error.lineno)
    if error.offset:
        place = place._replace(column=error.offset - 1, end=(error.end_offset or 0) - 1)
    if error.msg.startswith("too many"):  # Python's own limits on nesting.
        return too_deep().at(place)
    return CompileError(Code.SYNTAX, error.msg, "correct the Python syntax.", place)
