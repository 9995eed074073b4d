"""What a random program means: each step run at once, by NumPy or by a plain launch.

It shares nothing with the tracer or lowering, whose mistakes fused and unfused runs would share.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from vyre.api.kernel import Kernel
from vyre.conform.programs.kernels import KERNELS
from vyre.errors import Code, DivisionFault, Error, IndexFault, LimitError, Location
from vyre.ir.evaluate import maximum, minimum


def ordered_sum(values: Any) -> Any:
    """A sum in the order that docs/reference/numpy.md describes."""
    values = np.ravel(values)
    values = values if values.dtype.kind == "f" else values.astype(np.int64)
    zero = np.zeros(1, values.dtype)
    while True:
        blocks = np.concatenate([values, zero.repeat(-len(values) % 4096)]).reshape(-1, 128, 32)
        values = np.add.accumulate(blocks + zero, axis=1)[:, -1].ravel()
        if len(values) <= 128:
            return np.add.accumulate(np.concatenate([zero, values]))[-1]


def _extreme(choose: Callable[..., Any], values: Any) -> Any:
    values = np.ravel(values)
    while len(values) > 1:
        half = (len(values) + 1) // 2
        values = choose(values[:half], values[-half:])
    return values[0]


def _latest(_: object, values: Any, start: int) -> Any:
    return np.concatenate([np.array([start], values.dtype), values[values != 0]])[-1]


def _at_caller(error: Error) -> Error:
    frame = sys._getframe(2)
    return error.at(Location(frame.f_code.co_filename, frame.f_lineno))


def _outside(array: Any, index: int) -> IndexFault:
    fault = IndexFault(Code.INDEX_FAULT, "the index is out of range", "")
    fault.index, fault.length = index, len(array)
    return fault


def _get(array: Any, index: int) -> Any:
    if index >= len(array):
        raise _at_caller(_outside(array, index))
    return array[index]


def _put(array: Any, index: int, value: Any) -> None:
    if index >= len(array):
        raise _at_caller(_outside(array, index))
    array[index] = value


def _floordiv(a: int, b: Any) -> Any:
    if not b.all():
        raise _at_caller(DivisionFault(Code.DIVISION_FAULT, "division by zero", ""))
    return a // b


def _while_loop(flag: Any, body: Callable[[], None], max_steps: int) -> None:
    for _ in range(max_steps):
        if flag[0]:
            body()
    if flag[0]:
        raise _at_caller(LimitError(Code.TOO_MANY_STEPS, "the flag is still set", ""))


class _Watched:
    """Notes in `unfinished` the array that a kernel was writing when it faulted."""

    def __init__(self, kernel: Kernel, unfinished: list[Any]) -> None:
        self.kernel = kernel
        self.unfinished = unfinished

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        def launch(*args: Any) -> None:
            self.unfinished.append(args[-1])
            self.kernel[grid](*args)
            self.unfinished.pop()

        return launch


def vocabulary(unfinished: list[Any]) -> dict[str, Any]:
    return {
        **{name: _Watched(kernel, unfinished) for name, kernel in KERNELS.items()},
        **{"program": lambda function: function, "while_loop": _while_loop, "keep": np.array},
        **{"empty": np.empty, "zeros": np.zeros, "where": np.where},
        **{"total": ordered_sum, "reduce": _latest, "latest": None},
        **{"least": partial(_extreme, minimum), "greatest": partial(_extreme, maximum)},
        **{"get": _get, "put": _put, "floordiv": _floordiv},
    }
