"""Up to 32 breadth-first searches at once, with a bit for each.

In a step, a vertex reads its incoming edges once for all the searches that have not come to it, and
stops when none is left. Each step sweeps all the vertices, so this pays only in a shallow graph.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre import (
    In,
    InOut,
    atomic_or,
    ctz,
    empty,
    func,
    global_id,
    i32,
    kernel,
    program,
    u32,
    while_loop,
    zeros,
)
from vyre.library import Int32, Static
from vyre.toolkit import Rows, turns

WIDTH, DEEPEST = 32, 32


class Searches(NamedTuple):
    into: Rows
    kinds: u32
    levels: InOut[i32]
    parents: Any  # None if they are not wanted.
    before: InOut[u32]  # The searches that had come to each vertex before the step.
    after: InOut[u32]


@func
def store(results: Any, searches: Any, vertex: Int32, value: Int32) -> None:
    while searches:
        results[ctz(searches), vertex] = value
        searches &= searches - 1


@kernel
def seed(sources: In[i32], s: Searches) -> None:
    search, vertex = global_id(0), sources[global_id(0), global_id(1)]
    atomic_or(s.before, vertex, u32(1) << search)
    s.levels[search, vertex] = 0
    if s.parents is not None:
        s.parents[search, vertex] = vertex


@kernel
def pull(s: Searches, step: i32, running: u32, advanced: InOut[u32], schedule: Static) -> None:
    into, found = s.into, u32(0)
    for vertex in range(*turns(0, len(s.before), schedule)):
        missing = wanted = running & ~s.before[vertex]
        position, last = into.span(vertex)
        while missing and position < last:
            new = missing & s.before[into.targets[position]]
            if into.kinds is None or s.kinds >> into.kinds[position] & 1:
                missing ^= new
                if s.parents is not None:
                    store(s.parents, new, vertex, into.targets[position])
            position += 1
        store(s.levels, wanted ^ missing, vertex, step)
        s.after[vertex] = s.before[vertex] | (wanted ^ missing)
        found |= wanted ^ missing
    if found:
        atomic_or(advanced, 0, found)


@program
def search_together(into: Rows, sources: Any, results: Any, kinds: u32, schedule: Static) -> Any:
    """Each row of the checked `sources` is a search. For parents, `into` must be sorted.

    Returns a bit for each search that proved too deep, and is unfinished.
    """
    levels, parents = (*results, None)[:2]
    s = Searches(into, kinds, levels, parents, *(zeros(into.num_nodes, u32) for _ in range(2)))
    running, advanced, left = empty(1, u32), empty(1, u32), empty(1, i32)

    def step() -> None:
        advanced[0] = 0
        pull[schedule.lanes](s, DEEPEST + 1 - left[0], running[0], advanced, schedule)
        s.before[:], running[:] = s.after, advanced
        left[:] = (left - 1) * (advanced != 0)

    for result in results:
        result[:] = -1
    seed[sources.shape](sources.astype(i32), s)
    running[0], left[0] = (1 << WIDTH) - 1, DEEPEST
    while_loop(left, step, DEEPEST)
    return running[0]
