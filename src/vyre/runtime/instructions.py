"""A whole program as instructions for the host, which compute its sizes and start its kernels.

An operand is the number of a register. A register holds a number, or stands for some memory, and
is then called a slot. The first two hold 0 and 1. The next describe the inputs: one for a number,
and for an array its slot, its sizes and its strides. The register after any other slot is the
interpreter's own.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from vyre.errors import ArgumentError, Code, Error, LimitError, Location, brief
from vyre.immutable import entity
from vyre.ir.limits import MAX_ELEMENTS
from vyre.ir.types import I64, ScalarType
from vyre.runtime.variant import Variant

ZERO, ONE = 0, 1

# On i64, as in the kernel IR. A bool is 0 or 1.
OPERATIONS: Mapping[str, Callable[[int, int], int]] = {
    "add": lambda a, b: I64.wrap(a + b),
    "sub": lambda a, b: I64.wrap(a - b),
    "mul": lambda a, b: I64.wrap(a * b),
    "floordiv": lambda a, b: I64.wrap(a // b) if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "min": min,
    "max": max,
    "lt": lambda a, b: int(a < b),
    "le": lambda a, b: int(a <= b),
    "eq": lambda a, b: int(a == b),
    "ne": lambda a, b: int(a != b),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda a, b: I64.wrap(a << b) if 0 <= b < 64 else 0,
}


class Compute(NamedTuple):
    operation: str
    target: int
    left: int
    right: int


class Jump(NamedTuple):
    """Go to the instruction at `place` if a register is zero."""

    unless: int
    place: int


class Read(NamedTuple):
    """The first element of a slot, once the kernels so far have run."""

    target: int
    slot: int
    type: ScalarType


class Reserve(NamedTuple):
    """Give a slot room for an array. For a `result`, that is a new array for the caller."""

    slot: int
    type: ScalarType
    shape: tuple[int, ...]
    result: int | None = None


class Swap(NamedTuple):
    first: int
    second: int


class ArrayOperand(NamedTuple):
    slot: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Start(NamedTuple):
    """Launch a kernel, unless the grid is empty. Numbers wrap or round to its parameters' types."""

    kernel: int
    grid: tuple[int, ...]
    args: tuple[int | ArrayOperand, ...]


Refusal: TypeAlias = Callable[[Sequence[int]], Error | None]


class Require(NamedTuple):
    """If a register is zero, raise any error that some others give, unless a kernel has faulted."""

    holds: int
    error: Refusal
    values: tuple[int, ...] = ()


class Steady(NamedTuple):
    """A hint, just before a loop that runs while the first element in a slot is not zero.

    Its body does the same in every iteration. It lies from `first` to below `end`, counted from
    here, and two more instructions close the loop. If it has a `limit`, to stop there is an error.
    """

    slot: int
    first: int
    end: int
    type: ScalarType
    limit: int | None
    location: Location | None


Instruction: TypeAlias = Compute | Jump | Read | Reserve | Swap | Start | Require | Steady


@entity
class Routine:
    instructions: Sequence[Instruction]
    kernels: Sequence[Variant]
    # The first value of every register.
    registers: Sequence[float]
    # The type and rank of each input, or None for the rank of a number. Those that are written, and
    # the slots that are neither inputs, results nor constants.
    inputs: Sequence[tuple[ScalarType, int | None]]
    writes: Sequence[int]
    temporaries: Sequence[int]
    # By slot, the arrays that are part of the program.
    constants: Mapping[int, Any]
    results: int


def element_count(shape: Sequence[int], what: str) -> int:
    """Of an array or a grid, which must be within the limit."""
    count = math.prod(shape)
    if shape and (count > MAX_ELEMENTS or min(shape) < 0 or max(shape) > MAX_ELEMENTS):
        subject = f"{what} of shape {brief(tuple(shape))}"
        if min(shape) < 0:
            message = f"{subject} has a negative size"
            raise ArgumentError(Code.BAD_SHAPE, message, "keep every size at 0 or more.")
        message = f"{subject} has more than {MAX_ELEMENTS:,} elements"
        raise LimitError(Code.TOO_MANY_ELEMENTS, message, "work on the data in parts.")
    return count
