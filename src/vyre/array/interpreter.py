"""Run a program with NumPy, one primitive at a time. This is the reference for every pass."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vyre.array.builder import invalid
from vyre.array.nodes import Const, Data, Program, Region, Value
from vyre.array.sizes import Symbol
from vyre.array.versions import versions
from vyre.errors import ArgumentError, Code, LimitError, UnsupportedError
from vyre.float_mode import in_default_mode
from vyre.ir.nodes import Kernel
from vyre.ir.rules import Mismatch
from vyre.ir.types import I64

# Runs a kernel over a grid, and changes the arrays that it writes in place.
Launcher = Callable[[Kernel, tuple[int, ...], list[Data]], None]


def _no_launcher(kernel: Kernel, grid: tuple[int, ...], args: list[Data]) -> None:
    message = f"the interpreter has no device on which to launch {kernel.name}"
    raise UnsupportedError(Code.UNSUPPORTED, message, "pass it a function as `launch`.")


@in_default_mode
def interpret(
    program: Program,
    inputs: Sequence[Data],
    launch: Launcher = _no_launcher,
    max_steps: float = math.inf,
) -> list[Data]:
    """The results, as new arrays. The inputs that the program writes are changed in place."""
    known = program.bind(inputs)
    if known is None:
        message = f"{program.name} was made for inputs of other types or sizes"
        raise ArgumentError(Code.BAD_SHAPE, message, "trace it again for these.")
    machine = _Machine(known, versions(program), launch, max_steps)
    try:
        with np.errstate(all="ignore"):
            yields = machine.run(program.body, *inputs)
        return [np.array(array, order="C") for array in yields[: len(program.results)]]
    finally:
        for position in program.writes:
            inputs[position][...] = machine.latest[program.params[position]]


class _Machine:
    def __init__(
        self, known: dict[Symbol, Any], homes: dict[Value, Value], launch: Launcher, steps: float
    ) -> None:
        self.steps_left = steps
        self.known = known
        self.homes = homes
        self.launcher = launch
        self.arrays: dict[Symbol, Data] = {s: np.asarray(n, np.int64) for s, n in known.items()}
        self.latest: dict[Value, Data] = {}

    def launch(self, kernel: Kernel, grid: tuple[int, ...], args: list[Data]) -> None:
        self.launcher(kernel, grid, args)

    def read(self, values: Sequence[Value]) -> list[Data]:
        return [v.data if isinstance(v, Const) else self.arrays[v] for v in values]

    def define(self, values: Sequence[Value], arrays: Sequence[Data]) -> None:
        for value, array in zip(values, arrays, strict=True):
            self.arrays[value] = np.asarray(array)
            if not value.shape and value.element is I64:
                self.known[value] = int(array)
            if value in self.homes:
                self.latest[self.homes[value]] = array
        for value in values:
            array = self.arrays[value]
            shape = tuple([length.evaluate(self.known) for length in value.shape])
            if array.dtype != value.element.dtype or array.shape != shape:
                raise Mismatch(f"gives {array.dtype}{array.shape} for {value.element}{shape}")

    def run(self, region: Region, *args: Data) -> list[Data]:
        self.steps_left -= len(region.ops) + 1
        if self.steps_left < 0:
            message = "the interpreter has taken as many steps as it may"
            raise LimitError(Code.TOO_MANY_STEPS, message, "raise max_steps.")
        self.define(region.params, args)
        for op in region.ops:
            try:
                self.define(op.results, op.primitive.meaning(self, op, *self.read(op.args)))
            except Mismatch as mismatch:
                raise invalid(f"{op.primitive} {mismatch}", op.location) from None
        return self.read(region.yields)
