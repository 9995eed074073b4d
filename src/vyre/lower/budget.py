"""What the search for a plan is allowed to spend."""

from __future__ import annotations

import math
from dataclasses import dataclass

from vyre.errors import ArgumentError, Code, brief


@dataclass(frozen=True)
class Budget:
    """How far the search for a plan may go. Without the last two, the result is reproducible.

    `candidates` bounds the plans considered, the unfused one included, and `work` the steps and
    fusions examined. `seconds` stops the search by the clock. `measurements` is how many of the
    best plans are run on the example arguments, to keep the fastest.

    The first candidate is the unfused plan, and the second fuses greedily by estimated costs. With
    `measurements`, plans that recompute more or less are candidates too. Once the budget is spent,
    the remaining steps stay unfused. The plan's `stop_reason` is "exhausted", "candidates", "work",
    "seconds" or "fusion is off".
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
