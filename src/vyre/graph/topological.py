"""Topological levels, by Kahn's algorithm: a vertex is ready when its last predecessor is done."""

from __future__ import annotations

from typing import Any

from vyre.api.kernel import kernel
from vyre.api.program import program
from vyre.api.temporaries import empty, zeros
from vyre.errors import Code, InputError, brief
from vyre.frontend.annotations import In, InOut, Out, i32
from vyre.frontend.intrinsics import atomic_add, local
from vyre.frontend.source import func
from vyre.graph.edges import (
    NOTHING,
    Step,
    lead,
    on_all_lanes,
    on_the_team,
    queued_row,
    sift,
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
    append,
    cut_rows,
    flush,
    my_pieces,
    publish,
    room_for_pieces,
    while_set,
)
from vyre.graph.graph import Graph, place_of
from vyre.graph.place import on_host
from vyre.graph.rows import degree
from vyre.ops.common import Int32, Static
from vyre.runtime.device import enters_devices

DEPTH, ON_CYCLE = range(OWN, OWN + 2)


@func
def count_waiting(data: Any, vertex: Int32) -> Any:
    in_offsets, waiting, levels = data
    waiting[vertex] = count = degree(in_offsets, vertex)
    levels[vertex] = -1 if count else 0
    return NOTHING if count else vertex


def start(
    in_offsets: In[i32],
    waiting: Out[i32],
    levels: Out[i32],
    queue: Out[i32],
    state: InOut[i32],
    schedule: Static,
) -> None:
    sift(count_waiting, (in_offsets, waiting, levels), len(levels), queue, state, schedule)


@func
def walk_narrow_levels(data: Any, state: Any, schedule: Any) -> None:
    """Walk the narrow levels, then publish the next wide one."""
    offsets, targets, queue, waiting, levels = data
    head, tail, depth = state[END], state[TAIL], state[DEPTH] + 1
    while 0 < tail - head <= schedule.narrow:
        edges, end = i32(0), tail
        for k in range(head, end):
            edges += degree(offsets, queue[k])
        if edges > schedule.narrow:
            break
        for k in range(head, end):
            for edge in range(offsets[queue[k]], offsets[queue[k] + 1]):
                vertex = targets[edge]
                waiting[vertex] = waiting[vertex] - 1
                if waiting[vertex] == 0:
                    levels[vertex], queue[tail] = depth, vertex
                    tail += 1
        head, depth = end, depth + 1
    publish(state, head, tail)
    state[RUNNING], state[TAIL], state[DEPTH] = int(head < tail), tail, depth


@kernel
def steer(
    offsets: In[i32],
    targets: In[i32],
    queue: InOut[i32],
    waiting: InOut[i32],
    levels: Out[i32],
    state: InOut[i32],
    schedule: Static,
) -> None:
    walk_narrow_levels((offsets, targets, queue, waiting, levels), state, schedule)


@kernel
def release(
    targets: In[i32],
    pieces: In[i32],
    waiting: InOut[i32],
    levels: Out[i32],
    queue: Out[i32],
    state: InOut[i32],
    schedule: Static,
) -> None:
    begin, end = my_pieces(state, schedule)
    if begin < end:
        batch, held, depth = local(i32, schedule.batch), 0, state[DEPTH]
        for k in range(begin, end):
            for edge in range(pieces[k, 1], pieces[k, 2]):
                vertex = targets[edge]
                if atomic_add(waiting, vertex, -1) == 1:
                    levels[vertex] = depth
                    held = append(vertex, batch, held, queue, state, TAIL)
        flush(batch, held, queue, state, TAIL)


@func
def arrive(data: Any, state: Any, source: Int32, edge: Int32) -> Any:
    _, targets, _, waiting, levels = data
    vertex = targets[edge]
    if atomic_add(waiting, vertex, -1) != 1:
        return NOTHING
    levels[vertex] = state[DEPTH]
    return vertex


def narrow_levels(
    offsets: In[i32],
    targets: In[i32],
    queue: InOut[i32],
    waiting: InOut[i32],
    levels: Out[i32],
    state: InOut[i32],
    schedule: Static,
) -> None:
    step = Step(queued_row, arrive, (offsets, targets, queue, waiting, levels), queue)
    lead(step, walk_narrow_levels, None, state, schedule)


def wide_level(
    offsets: In[i32],
    targets: In[i32],
    queue: InOut[i32],
    waiting: InOut[i32],
    levels: Out[i32],
    state: InOut[i32],
    pieces: InOut[i32],
    is_rest: bool,
    schedule: Static,
) -> None:
    step = Step(queued_row, arrive, (offsets, targets, queue, waiting, levels), queue)
    walk(step, state[BEGIN], state[END], pieces, state, is_rest, schedule)


@kernel
def find_cycle(
    in_offsets: In[i32], sources: In[i32], levels: In[i32], waiting: InOut[i32], state: InOut[i32]
) -> None:
    """A vertex without a level has a predecessor without one, so walking back comes round."""
    vertex = -1
    if state[TAIL] < len(levels):
        vertex = 0
        while levels[vertex] >= 0:
            vertex += 1
        while waiting[vertex]:
            waiting[vertex], edge = 0, in_offsets[vertex]
            while levels[sources[edge]] >= 0:
                edge += 1
            vertex = sources[edge]
    state[ON_CYCLE] = vertex


@program
def peel(
    offsets: Any, targets: Any, in_offsets: Any, in_sources: Any, levels: Any, schedule: Static
) -> Any:
    """Returns a vertex on a cycle, or -1."""
    lanes, state = schedule.lanes, zeros(STATE_SIZE, i32)
    waiting, queue = empty(levels.size, i32), empty(levels.size, i32)
    pieces = room_for_pieces(levels.size, targets.size, schedule)
    progress = offsets, targets, queue, waiting, levels, state

    def prepare() -> None:
        if schedule.is_fine:
            on_the_team(narrow_levels, schedule, *progress)
        else:
            steer[1](*progress, schedule)

    def level() -> None:
        if schedule.is_fine:
            walk_twice(wide_level, schedule, *progress, pieces)
        else:
            cut_rows[lanes](offsets, queue, state, pieces, schedule)
            release[lanes](targets, pieces, waiting, levels, queue, state, schedule)
        prepare()

    on_all_lanes(start, schedule, in_offsets, waiting, levels, queue, state)
    prepare()
    while_set(state, level)
    find_cycle[1](in_offsets, in_sources, levels, waiting, state)
    return state[ON_CYCLE]


@kernel
def refuse_cycle(on_cycle: In[i32]) -> None:
    assert on_cycle[0] < 0, "the graph has a cycle"


@enters_devices
def topological_levels(g: Graph) -> Any:
    """For each vertex, the number of edges on the longest path that ends there.

    So every edge leads to a higher level. A cycle is an InputError that names a vertex on it.
    """
    place = place_of(g)
    out, into = g._rows(place), g._rows(place, backward=True)
    levels = place.empty(g.num_nodes, i32)
    with place.device:
        on_cycle = peel(*out[:2], *into[:2], levels, g._schedule(place))
    if place.is_traced:
        refuse_cycle[1](on_cycle)
    elif (vertex := int(on_host(on_cycle))) >= 0:
        name = vertex if g._labels is None else g.labels[vertex : vertex + 1].tolist()[0]
        fix = "remove one of its edges." if g.directed else "make the graph directed."
        raise InputError(Code.CYCLE, f"the graph has a cycle through vertex {brief(name)}", fix)
    return place.result(levels)
