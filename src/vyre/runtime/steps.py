"""The work that a backend is given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vyre.errors import Location
from vyre.ir.types import ScalarType
from vyre.runtime.executable import Executable

# Whatever a backend's `allocate` returns.
Buffer: TypeAlias = Any
# Contiguous host memory, as one axis of u8. It is never empty.
HostBytes: TypeAlias = NDArray[np.uint8]


class Span(NamedTuple):
    """An array in a buffer. The offset, of its first element, and the strides count bytes."""

    buffer: Buffer
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)


class Upload(NamedTuple):
    """The caller may change `source` as soon as `run` returns."""

    buffer: Buffer
    offset: int
    source: HostBytes
    is_first: bool = False  # Whether no step has used the buffer since `allocate` or `forget`.


class Download(NamedTuple):
    """`target` is filled by the time that the event's `wait` returns."""

    buffer: Buffer
    offset: int
    target: HostBytes


class Fill(NamedTuple):
    """Set `nbytes`, which is not zero, to one byte value."""

    buffer: Buffer
    offset: int
    nbytes: int
    byte: int


class Launch(NamedTuple):
    """A grid that is not empty. Each argument is a Python number or a Span, which may be empty."""

    executable: Executable
    grid: tuple[int, ...]
    args: Sequence[Any]


class Slot(NamedTuple):
    """In a script, stands for a number or, as a span's buffer, for where an array starts."""

    number: int


class Repeat(NamedTuple):
    """While the first element of `flag` is not zero. After `max_steps`, that is an error."""

    flag: Span
    body: Sequence[Launch | Repeat]
    max_steps: int
    location: Location | None


class Script:
    """The launches and loops of a program, which run many times with different slots.

    `slot_types` has the type of each slot that holds a number, and None for an array's.
    """

    def __init__(
        self, steps: Sequence[Launch | Repeat], slot_types: Sequence[ScalarType | None]
    ) -> None:
        self.steps = steps
        self.slot_types = slot_types
        self.launches = _count(steps)
        # For the backend, to keep whatever it makes of the script.
        self.prepared: Any = None


def _count(steps: Sequence[Launch | Repeat]) -> int:
    return sum(_count(step.body) if isinstance(step, Repeat) else 1 for step in steps)


class Run(NamedTuple):
    """Only for a backend that `runs_scripts`. An array's slot holds what a launch would take."""

    script: Script
    slots: Sequence[Any]


Step: TypeAlias = Upload | Download | Fill | Launch | Run
