"""A set of steps that would run as one kernel: whether it may, and what it would cost.

The members run one after another in each invocation. That is right if they have one grid and, for
each array that one writes and another touches, every invocation keeps to an element of its own.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from vyre.analysis.footprint import Index, is_private
from vyre.planner.plan import Reason

# Within what every device takes, since a plan is made for none in particular.
MAX_OPERATIONS = 1200
MAX_ARGUMENT_WORDS = 400
# WGSL promises 8 KiB, and fusing adds a local element for each temporary that a branch writes.
MAX_LOCAL_BYTES = 6 << 10
# Each recomputed step is built inside its reader, and so adds to its nesting.
MAX_RECOMPUTED_DEPTH = 16

# Costs are in bytes moved, or what takes as long.
LAUNCH_COST = 20_000
OPERATION_COST = 0.25
# A reduction reads in C order, so it must divide to find each element of a grid with several axes.
_UNRAVEL_COST = 40


class Usage(NamedTuple):
    """How a group uses one array."""

    indices: frozenset[Index]
    reads: bool  # Before it has certainly written.
    writes: bool
    fills: bool  # Every invocation certainly writes its element.
    atomic: bool
    users: int  # How many members touch it.

    def then(self, later: Usage) -> Usage:
        return Usage(
            self.indices | later.indices,
            self.reads or (later.reads and not self.fills),
            self.writes or later.writes,
            self.fills or later.fills,
            self.atomic or later.atomic,
            self.users + later.users,
        )


@dataclass(frozen=True)
class Group:
    members: tuple[int, ...]
    grid: tuple[int, ...]
    workgroup: int | None
    usage: dict[int, Usage]
    invocations: int  # For costs: sizes that can grow are taken to be large.
    size: int
    work: float
    scalars: frozenset[int]
    local_bytes: int
    is_collective: bool
    may_fault: bool
    changes_arguments: bool
    # Whether any member is a reduction that keeps order, or one that does not.
    reductions: frozenset[bool]
    # Whether its arrays could all be treated as having one axis.
    is_flat: bool
    # The longest chain of recomputed steps that a member reads from.
    depth: int = 0

    def then(self, later: Group) -> Group:
        usage = self.usage | later.usage
        for array in self.usage.keys() & later.usage.keys():
            usage[array] = self.usage[array].then(later.usage[array])
        return Group(
            self.members + later.members,
            self.grid,
            self.workgroup,
            usage,
            max(self.invocations, later.invocations),
            self.size + later.size,
            self.work + later.work,
            self.scalars | later.scalars,
            self.local_bytes + later.local_bytes,
            self.is_collective or later.is_collective,
            self.may_fault or later.may_fault,
            self.changes_arguments or later.changes_arguments,
            self.reductions | later.reductions,
            self.is_flat and later.is_flat,
            max(self.depth, later.depth),
        )

    def compute_cost(self) -> float:
        unravels = bool(self.reductions) and len(self.grid) > 1 and not self.is_flat
        return LAUNCH_COST + self.invocations * (
            OPERATION_COST * self.work + _UNRAVEL_COST * unravels * len(self.usage)
        )

    @property
    def cells(self) -> int:
        return math.prod(self.grid)


def conflict(first: Group, second: Group, merged_arguments: frozenset[int]) -> Reason | None:
    """Why `second` may not follow `first` within each invocation, if it may not."""
    shared = [
        (array, first.usage[array], second.usage[array])
        for array in sorted(first.usage.keys() & second.usage.keys())
        if first.usage[array].writes or second.usage[array].writes
    ]
    if (
        first.is_collective
        or second.is_collective
        or any(a.atomic or b.atomic for _, a, b in shared)
    ):
        return Reason.BARRIER_OR_ATOMIC
    feeds = any(a.writes for _, a, _ in shared)
    if (first.grid, first.workgroup) != (second.grid, second.workgroup):
        if any(None in a.indices for _, a, _ in shared if a.writes and first.reductions):
            return Reason.OTHER_INVOCATION
        return Reason.DIFFERENT_GRID if feeds or first.grid == second.grid else Reason.NOT_PRODUCER
    for array, a, b in shared:
        index, *others = a.indices | b.indices
        if others or not is_private(index, len(first.grid)):
            if array in merged_arguments:
                return Reason.ALIASING
            return Reason.OTHER_INVOCATION if a.writes else Reason.NOT_PRODUCER
    if len(first.reductions | second.reductions) > 1:
        return Reason.DIFFERENT_GRID
    # Apart, one step ends before the other starts, so a fault shows all of one or none of it.
    for a_group, b_group in ((first, second), (second, first)):
        if a_group.may_fault and (b_group.may_fault or b_group.changes_arguments):
            return Reason.FAULT_ORDER
    return None
