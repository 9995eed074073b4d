"""What the search decided."""

from __future__ import annotations

from dataclasses import dataclass, field

from vyre.lower.plan import Budget, Reason, Rejection, Stop

__all__ = ["Budget", "Choice", "Plan", "Reason", "Rejection", "Stop"]


@dataclass(frozen=True, order=True)
class Choice:
    """A way to run a graph. Numbers are those of its nodes.

    Each group is one kernel. A recomputed step has none: its readers repeat it.
    """

    groups: tuple[tuple[int, ...], ...]
    recomputed: tuple[int, ...] = ()


@dataclass(frozen=True)
class Plan:
    """`launches` counts each kernel once, though it be a reduction or inside a loop."""

    choice: Choice
    rejected: tuple[Rejection, ...]
    cost: int
    unfused_cost: int
    # What the search spent.
    candidates: int
    work: int
    measurements: int
    stop_reason: Stop
    # The cycle checks that ran on vy.graph. Where they ran makes no other difference.
    checks_on_graph: int = field(default=0, compare=False)

    @property
    def launches(self) -> int:
        return len(self.choice.groups)
