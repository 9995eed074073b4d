"""What the search is allowed to spend, and what it decided."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum

from vyre.errors import ArgumentError, Code, brief


@dataclass(frozen=True)
class Budget:
    """How far the search for a plan may go. Without the last two, the result is reproducible.

    `candidates` bounds the plans considered, the unfused one included, and `work` the steps and
    fusions examined. `seconds` stops the search by the clock. `measurements` is how many of the
    best plans are run on the example arguments, to keep the fastest.
    """

    candidates: int = 64
    work: int = 20_000
    seconds: float | None = None
    measurements: int = 0

    def __post_init__(self) -> None:
        for name, least in (("candidates", 1), ("work", 0), ("measurements", 0), ("seconds", 0)):
            value = getattr(self, name)
            kinds = (int, float, type(None)) if name == "seconds" else (int,)
            if type(value) not in kinds or not (value is None or least <= value < math.inf):
                message = f"a budget's {name} cannot be {brief(value)}"
                raise ArgumentError(
                    Code.ARGUMENT_RANGE, message, f"give a number of {least} or more."
                )


class Reason(StrEnum):
    """Why two steps were not fused. The texts never change."""

    NOT_PRODUCER = "not a producer and consumer"
    OUTLIVES = "the value outlives the program"
    OTHER_CONSUMERS = "other consumers"
    DIFFERENT_GRID = "different grid or workgroup"
    OTHER_INVOCATION = "reads what another invocation wrote"
    BARRIER_OR_ATOMIC = "a barrier or atomic"
    CYCLE = "would form a cycle"
    DEVICE_LIMIT = "a device limit"
    NOT_PROFITABLE = "not profitable"
    FAULT_ORDER = "would change what a fault does"
    BUDGET = "the budget was spent"


class Stop(StrEnum):
    """Why the search ended."""

    EXHAUSTED = "exhausted"
    CANDIDATES = "candidates"
    WORK = "work"
    SECONDS = "seconds"
    FUSION_OFF = "fusion is off"


@dataclass(frozen=True)
class Rejection:
    """A fusion that was refused. Steps are named as in `explain()`."""

    first: str
    second: str
    reason: Reason

    def __str__(self) -> str:
        return f"{self.first} with {self.second}: {self.reason}"


@dataclass(frozen=True)
class Plan:
    """`launches` counts each kernel once, though it be a reduction or inside a loop."""

    launches: int
    rejected: tuple[Rejection, ...]
    # What the search spent.
    candidates: int
    work: int
    measurements: int
    stop_reason: Stop
