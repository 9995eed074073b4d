"""Levels of a search that are too wide for one of a GPU's lanes, and too narrow to repay launches.

One workgroup walks them, with barriers where the wide levels have launches. A road map has
thousands of such levels in a row.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, InOut, Out, i32, u32
from vyre.frontend.intrinsics import atomic_add, atomic_max, barrier, local_id, shared
from vyre.graph.bits import claim
from vyre.graph.frontier import OWN, TAIL
from vyre.graph.rows import degree
from vyre.ops.common import Static

# The newest level: where it starts in the queue, its depth, and how many edges leave it.
HEAD, DEPTH, EDGES, EDGES_DONE, PULLING, SETTLED = range(OWN, OWN + 6)
# The most vertices of a level for each lane of the team.
TURNS = 4


def walk_levels(
    offsets: In[i32],
    targets: In[i32],
    deepest: int,
    claimed: InOut[u32],
    levels: Out[i32],
    queue: InOut[i32],
    state: InOut[i32],
    schedule: Static,
) -> None:
    head, tail, depth = state[HEAD], state[TAIL], state[DEPTH]
    if tail - head > TURNS * schedule.team or state[EDGES] <= schedule.narrow:
        return
    found, longest, totals = shared(i32, 1), shared(i32, 1), shared(i32, 2)
    first, walked = tail, 0
    while True:
        edges = 0
        for k in range(head + local_id(), tail, schedule.team):
            count = degree(offsets, queue[k])
            edges += count
            if count > schedule.piece:
                atomic_max(longest, 0, count)
        barrier()
        if longest[0] or depth >= deepest or not 1 < tail - head <= TURNS * schedule.team:
            break
        walked, depth = walked + edges, depth + 1
        for k in range(head + local_id(), tail, schedule.team):
            for edge in range(offsets[queue[k]], offsets[queue[k] + 1]):
                vertex = targets[edge]
                if claim(claimed, vertex):
                    levels[vertex], queue[first + atomic_add(found, 0, 1)] = depth, vertex
        barrier()
        head, tail = tail, first + found[0]
    atomic_add(totals, 0, edges)
    atomic_add(totals, 1, walked)
    barrier()
    if local_id() == 0:
        state[HEAD], state[TAIL], state[DEPTH] = head, tail, depth
        state[EDGES], state[EDGES_DONE] = totals[0], state[EDGES_DONE] + totals[1]


@cache
def as_team(function: Any, size: int) -> Any:
    """`function` as a kernel, ready to launch on one workgroup."""
    return kernel(workgroup=size)(function)[size]
