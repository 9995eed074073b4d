"""The breadth-first search of a GPU.

Lanes compete for a vertex in `levels`. The set `seen` is brought up to date only before a level
that is worth launches, where it spares most edges that atomic, and is what a pull reads.
"""

from __future__ import annotations

from typing import Any

from vyre.api.kernel import kernel
from vyre.api.temporaries import empty, zeros
from vyre.frontend.annotations import In, InOut, Out, i32, u32
from vyre.frontend.intrinsics import (
    atomic_add,
    atomic_cas,
    atomic_or,
    barrier,
    global_id,
    local_id,
    shared,
)
from vyre.frontend.source import func
from vyre.graph.bits import bit, has, words_for
from vyre.graph.breadth_first import any_seen, walk_level
from vyre.graph.edges import (
    NO_ROW,
    NOTHING,
    Step,
    lead,
    on_all_lanes,
    on_the_team,
    queued_row,
    walk,
    walk_twice,
)
from vyre.graph.frontier import (
    BEGIN,
    END,
    OWN,
    RUNNING,
    STATE_SIZE,
    TAIL,
    publish,
    room_for_pieces,
    while_set,
)
from vyre.graph.rows import degree
from vyre.graph.schedule import Schedule, turns
from vyre.ops.common import Int32, Static

# EDGES leave the published level. The queue is in `seen` up to SETTLED, and soon up to SETTLING.
DEPTH, EDGES, EDGES_DONE, SETTLED, SETTLING = range(OWN, OWN + 5)
# Pushing an edge costs about as much as this many vertices and edges that a pull might look at.
PULL_ADVANTAGE = 8
# A pull mostly ends within a vertex's first edges, so its own lane tries this many.
GLANCE = 8


@func
def reach(vertex: Int32, levels: Any, depth: Int32) -> Any:
    return vertex if atomic_cas(levels, vertex, -1, depth) < 0 else NOTHING


@kernel
def start(sources: In[i32], levels: InOut[i32], queue: Out[i32], state: InOut[i32]) -> None:
    if reach(sources[global_id()], levels, 0) != NOTHING:
        queue[atomic_add(state, TAIL, 1)] = sources[global_id()]


@func
def steer(data: Any, state: Any, schedule: Any) -> None:
    """Walk the narrow levels, then publish the next."""
    offsets, targets, queue, levels, deepest = data
    head, tail, depth = state[END], state[TAIL], state[DEPTH]
    while 0 < tail - head <= schedule.narrow and depth < deepest:
        end = walk_level((offsets, targets), levels, queue, (head, tail), depth + 1, schedule)
        if end < 0:
            break
        head, tail, depth = tail, end, depth + 1
    publish(state, head, tail)
    state[RUNNING], state[TAIL], state[DEPTH] = (
        int(head < tail and depth < deepest),
        tail,
        depth + 1,
    )


@func
def reach_target(data: Any, state: Any, vertex: Int32, edge: Int32) -> Any:
    _, targets, _, levels, _ = data
    return reach(targets[edge], levels, state[DEPTH])


def narrow_levels(
    offsets: In[i32],
    targets: In[i32],
    queue: InOut[i32],
    levels: InOut[i32],
    deepest: i32,
    state: InOut[i32],
    schedule: Static,
) -> None:
    if local_id() == 0:
        state[EDGES], state[EDGES_DONE] = 0, state[EDGES_DONE] + state[EDGES]
        state[SETTLED] = state[SETTLING]
    step = Step(queued_row, reach_target, (offsets, targets, queue, levels, deepest), queue)
    lead(step, steer, None, state, schedule)


def settle(
    offsets: In[i32], queue: In[i32], seen: InOut[u32], state: InOut[i32], schedule: Static
) -> None:
    """If the team has found some of the next level, no edges count, so the level is not pulled."""
    total, edges, tail = shared(i32, 1), i32(0), state[TAIL]
    counted = state[BEGIN] if tail == state[END] else tail
    for k in range(*turns(state[SETTLED], tail, schedule)):
        atomic_or(seen, queue[k] >> 5, bit(queue[k]))
        edges += degree(offsets, queue[k]) if k >= counted else 0
    if edges:
        atomic_add(total, 0, edges)
    barrier()
    if local_id() == 0 and total[0]:
        atomic_add(state, EDGES, total[0])
    if global_id() == 0:
        state[SETTLING] = tail


@func
def wide_row(data: Any, state: Any, k: Int32) -> Any:
    """A push takes the k-th vertex of the queue, and a pull takes vertex k."""
    (offsets, targets, queue), (in_offsets, sources), seen, levels, is_pulled = data
    if not is_pulled:
        return queued_row((offsets, targets, queue), state, k)
    if has(seen, k):
        return NO_ROW
    first, last = in_offsets[k], in_offsets[k + 1]
    rest = first + min(GLANCE, last - first)
    if not any_seen(sources, seen, first, rest):
        return k, rest, last, NOTHING
    levels[k] = state[DEPTH]
    return k, 0, 0, k


@func
def wide_visit(data: Any, state: Any, vertex: Int32, edge: Int32) -> Any:
    (_, targets, _), (_, sources), seen, levels, is_pulled = data
    other = sources[edge] if is_pulled else targets[edge]
    if has(seen, other) != is_pulled:
        return NOTHING
    return reach(vertex if is_pulled else other, levels, state[DEPTH])


def wide_level(
    offsets: In[i32],
    targets: In[i32],
    in_offsets: In[i32],
    sources: In[i32],
    seen: In[u32],
    levels: InOut[i32],
    queue: InOut[i32],
    pieces: InOut[i32],
    state: InOut[i32],
    is_rest: bool,
    schedule: Static,
) -> None:
    edges_left, vertices_left = i32(len(targets) - state[EDGES_DONE]), i32(len(levels) - state[END])
    to_scan = edges_left // PULL_ADVANTAGE + vertices_left // PULL_ADVANTAGE + i32(len(seen))
    is_pulled = state[EDGES] > to_scan
    data = (offsets, targets, queue), (in_offsets, sources), seen, levels, is_pulled
    begin, end = (0, len(levels)) if is_pulled else (state[BEGIN], state[END])
    walk(Step(wide_row, wide_visit, data, queue), begin, end, pieces, state, is_rest, schedule)


def search_finely(
    edges: tuple[Any, ...], sources: Any, result: Any, deepest: int, schedule: Schedule
) -> None:
    """Inside a program. `edges` has the offsets and the other ends of both kinds of rows."""
    offsets, targets, *_ = edges
    count, state = result.size, zeros(STATE_SIZE, i32)
    # A GPU would build its loop anew for each result, if the loop used that.
    levels, queue, seen = empty(count, i32), empty(count, i32), zeros(words_for(count), u32)
    pieces = room_for_pieces(count, targets.size, schedule)

    def prepare() -> None:
        on_the_team(narrow_levels, schedule, offsets, targets, queue, levels, deepest, state)

    def level() -> None:
        on_all_lanes(settle, schedule, offsets, queue, seen, state)
        walk_twice(wide_level, schedule, *edges, seen, levels, queue, pieces, state)
        prepare()

    levels[:] = -1
    start[sources.size](sources, levels, queue, state)
    prepare()
    while_set(state, level)
    result[:] = levels
