"""What the search decided."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum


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
