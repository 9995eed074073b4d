"""What one lowering spends of its budget, and the fusions that it refuses."""

from __future__ import annotations

import time
from dataclasses import dataclass

from vyre.array.nodes import Op
from vyre.lower.budget import Budget
from vyre.lower.plan import Reason, Stop

# What storing an element and loading it again is worth, in simple instructions.
STORE_COST = 10


@dataclass(frozen=True)
class Measured(Budget):
    """A budget together with what timing chose, so that the same plan can be made again."""

    # None stands for the unfused plan.
    store_cost: int | None = STORE_COST
    considered: int = 2
    timed: int = 0
    has_more_candidates: bool = False


class Search:
    """With no budget, nothing is fused."""

    def __init__(self, budget: Budget | None) -> None:
        self.budget = budget
        self.measured = budget if isinstance(budget, Measured) else None
        self.store_cost = self.measured.store_cost if self.measured else STORE_COST
        self.work = 0
        # An operation, a later one that is not in its kernel, and why.
        self.refusals: list[tuple[Op, Op, Reason]] = []
        self._stop: Stop | None = None
        self._began = time.monotonic()
        if budget is None:
            self._stop = Stop.FUSION_OFF
        elif budget.candidates == 1:
            self._stop = Stop.CANDIDATES

    def spend(self) -> Reason | None:
        """Pay for examining one fusion, or give the reason not to."""
        if self.budget and not self._stop:
            seconds = self.budget.seconds
            if self.store_cost is None:
                return Reason.NOT_PROFITABLE
            if seconds is not None and time.monotonic() - self._began >= seconds:
                self._stop = Stop.SECONDS
            elif self.work >= self.budget.work:
                self._stop = Stop.WORK
            else:
                self.work += 1
        return Reason.BUDGET if self._stop else None

    @property
    def stop_reason(self) -> Stop:
        is_cut_short = self.measured and self.measured.has_more_candidates
        return self._stop or (Stop.CANDIDATES if is_cut_short else Stop.EXHAUSTED)

    @property
    def candidates(self) -> int:
        """The unfused plan is the first."""
        return self.measured.considered if self.measured else 1 + bool(self.work)

    @property
    def measurements(self) -> int:
        return self.measured.timed if self.measured else 0
