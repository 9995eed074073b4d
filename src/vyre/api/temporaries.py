"""The functions of vyre's own that a program's body calls."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from vyre.errors import Code, CompileError
from vyre.trace import steps
from vyre.trace.current import tracing
from vyre.trace.outside import reachable
from vyre.trace.recording import Recording, now
from vyre.trace.values import Array, Traced, call


def _recording(name: str, outside: str) -> Recording:
    if recording := tracing.get(None):
        return recording
    raise CompileError(Code.BAD_TRACE, f"vy.{name} works only inside a @vy.program", outside)


def empty(shape: Any, dtype: Any = np.float32) -> Any:
    """In a program, `np.empty` with f32 as the default dtype."""
    _recording("empty", "use np.empty, or a device's .empty.")
    return call(np.empty, shape, dtype)


def zeros(shape: Any, dtype: Any = np.float32) -> Any:
    """In a program, `np.zeros` with f32 as the default dtype."""
    _recording("zeros", "use np.zeros, or a device's .zeros.")
    return call(np.zeros, shape, dtype)


def empty_like(array: Any, dtype: Any = None) -> Any:
    """In a program, an unwritten array with the shape and, by default, the dtype of `array`."""
    _recording("empty_like", "use np.empty_like.")
    return call(np.empty_like, array, dtype)


def zeros_like(array: Any, dtype: Any = None) -> Any:
    """In a program, an array of zeros with the shape and, by default, the dtype of `array`."""
    _recording("zeros_like", "use np.zeros_like.")
    return call(np.zeros_like, array, dtype)


def while_loop(flag: Any, body: Callable[[], object], max_steps: Any) -> None:
    """Run `body()` for as long as the first element of `flag` is not zero.

    If the flag is still set after `max_steps` runs, the program raises LimitError. None is
    no limit.

    It works only inside a program, and suits a flag that a kernel writes. The flag may be the
    result of a reduction, which `flag[...] = value` then updates.
    """
    recording = _recording("while_loop", "put it in a function decorated with @vy.program.")
    if not isinstance(flag, Traced) or flag.is_weak:
        message = "a while_loop's flag must be an array"
        raise CompileError(Code.BAD_TRACE, message, "make it with vy.zeros, or write `while`.")
    try:
        inspect.signature(body).bind()
    except (TypeError, ValueError):
        message = "a while_loop's body must be a function that takes no arguments"
        fix = "pass it without calling it, and let it name the arrays that it uses."
        raise CompileError(Code.BAD_TRACE, message, fix) from None

    def step() -> None:
        start = now()
        arrays = (x for x in reachable(recording.call(body)) if isinstance(x, Array))
        if any(array.windows[0].storage.born > start for array in arrays):
            message = "what a while_loop's body returns would be lost"
            raise CompileError(Code.BAD_TRACE, message, "update arrays in place: x[:] = ...")

    steps.while_loop(flag, step, max_steps)
