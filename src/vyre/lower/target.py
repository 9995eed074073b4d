"""What a program is lowered for."""

from __future__ import annotations

from enum import Enum, IntEnum, auto
from typing import NamedTuple


class Clearing(IntEnum):
    """Which of the arrays that `empty` makes are filled with zeros."""

    NONE = auto()
    # All but those that go straight to a kernel, for a device that faults on reading a blank.
    UPDATED = auto()


class Layout(Enum):
    """How an input arrives."""

    NUMBER = auto()  # A scalar that the host has, and that is not written.
    DENSE = auto()
    DENSE_ROWS = auto()
    STRIDED = auto()


class Target(NamedTuple):
    """All that a routine depends on besides its program and its budget.

    Routines are kept on disk by these, so lowering must not ask the machine anything else.
    """

    layouts: tuple[Layout, ...]
    clearing: Clearing = Clearing.NONE
    is_gpu: bool = False
    keeps_running: bool = False
    has_tensor_cores: bool = False
