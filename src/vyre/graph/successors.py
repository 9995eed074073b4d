"""One step from a frontier: its distinct successors, in order.

Successors are marked in a set, which removes duplicates and sorts them. Each block of the set has
a count, so listing them reads only the blocks that are not empty, and clears those for the next
query. A sparse frontier therefore costs its edges, and one step for each block of vertices.

A frontier is pushed, from a queue. If it has so many edges that most vertices will soon find one
of them, a CPU makes it a set instead, and each vertex pulls until its first hit.
"""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

import numpy as np

from vyre.api import temporaries
from vyre.api.kernel import kernel
from vyre.api.program import program
from vyre.api.recorded_launch import specialised
from vyre.errors import Code, InputError, brief
from vyre.frontend.annotations import In, InOut, Out, i32, u8, u32
from vyre.frontend.intrinsics import atomic_add, atomic_or, global_id, local, popcount
from vyre.frontend.source import func
from vyre.graph.bits import bit, claim, has, lowest, words_for
from vyre.graph.checking import as_numbers, vertices
from vyre.graph.edges import NOTHING, Step, on_all_lanes, queued_row, sift, walk, walk_twice
from vyre.graph.frontier import (
    OWN,
    STATE_SIZE,
    TAIL,
    append,
    cut_rows,
    flush,
    my_pieces,
    publish,
    room_for_pieces,
)
from vyre.graph.graph import MAX_KINDS, Graph, place_of
from vyre.graph.place import Place
from vyre.graph.rows import degree
from vyre.graph.schedule import share, turns
from vyre.ops.common import Int32, Static, runs
from vyre.runtime.array import Array, Memory

EDGES, PULLING = range(OWN, OWN + 2)
NO_VERTEX = -1  # Pads a frontier inside a program.
BLOCK_WORDS = 32
BLOCK = 32 * BLOCK_WORDS
# An edge that is pushed, with its atomic, costs about as much as this many that are pulled.
PULL_ADVANTAGE = 6
ALL_KINDS = (1 << MAX_KINDS) - 1


class Marks(NamedTuple):
    """Working memory. Between queries it is all zeros, apart from the queue."""

    members: Array  # The frontier, as a set.
    found: Array
    counts: Array  # Of the vertices found in each block.
    queue: Array
    state: Array

    @classmethod
    def make(cls, place: Place, num_nodes: int) -> Marks:
        zeros, words, blocks = place.zeros, words_for(num_nodes), runs(num_nodes, BLOCK) or 1
        sets = zeros(words, u32), zeros(words, u32), zeros(blocks, i32)
        return cls(*sets, zeros(num_nodes, i32), zeros(STATE_SIZE, i32))


@func
def is_allowed(kinds: Any, edge: Int32, mask: Any) -> Any:
    return mask >> (kinds[edge] if len(kinds) else 0) & 1 != 0


@func
def add(vertex: Int32, found: Any, counts: Any) -> None:
    if claim(found, vertex):
        atomic_add(counts, vertex // BLOCK, 1)


@func
def any_member(
    sources: Any, kinds: Any, mask: Any, members: Any, first: Int32, last: Int32
) -> bool:
    for edge in range(first, last):
        if has(members, sources[edge]) and is_allowed(kinds, edge, mask):
            return True
    return False


@func
def first_time(data: Any, k: Int32) -> Any:
    frontier, members = data
    return frontier[k] if frontier[k] != NO_VERTEX and claim(members, frontier[k]) else NOTHING


def enlist(
    frontier: In[i32],
    offsets: In[i32],
    members: InOut[u32],
    queue: Out[i32],
    state: InOut[i32],
    schedule: Static,
) -> None:
    """Queue each vertex of the frontier once. A CPU also counts their edges."""
    if schedule.is_fine:
        sift(first_time, (frontier, members), len(frontier), queue, state, schedule)
        return
    begin, end = share(0, len(frontier), schedule)
    if begin < end:
        batch, held, edges = local(i32, schedule.batch), 0, i32(0)
        for k in range(begin, end):
            if first_time((frontier, members), k) != NOTHING:
                edges += degree(offsets, frontier[k])
                held = append(frontier[k], batch, held, queue, state, TAIL)
        flush(batch, held, queue, state, TAIL)
        atomic_add(state, EDGES, edges)


@kernel
def steer(pull_above: i32, state: InOut[i32]) -> None:
    pulling = state[EDGES] > pull_above
    state[PULLING] = int(pulling)
    publish(state, 0, 0 if pulling else state[TAIL])


@kernel
def push(
    targets: In[i32],
    kinds: In[u8],
    mask: u32,
    pieces: In[i32],
    found: InOut[u32],
    counts: InOut[i32],
    state: In[i32],
    schedule: Static,
) -> None:
    begin, end = my_pieces(state, schedule)
    for k in range(begin, end):
        for edge in range(pieces[k, 1], pieces[k, 2]):
            if is_allowed(kinds, edge, mask):
                add(targets[edge], found, counts)


@kernel
def pull(
    in_offsets: In[i32],
    sources: In[i32],
    kinds: In[u8],
    mask: u32,
    members: In[u32],
    found: Out[u32],
    counts: InOut[i32],
    state: In[i32],
    schedule: Static,
) -> None:
    begin, end = share(0, len(found) if state[PULLING] else 0, schedule)
    for word in range(begin, end):
        first, hits = Int32(32 * word), u32(0)
        for vertex in range(first, min(first + 32, len(in_offsets) - 1)):
            row = in_offsets[vertex], in_offsets[vertex + 1]
            if any_member(sources, kinds, mask, members, *row):
                hits |= bit(vertex)
        found[word] = hits
        atomic_add(counts, word // BLOCK_WORDS, i32(popcount(hits)))


@func
def add_target(data: Any, state: Any, source: Int32, edge: Int32) -> Any:
    _, targets, _, kinds, mask, found, counts = data
    vertex = targets[edge]
    if is_allowed(kinds, edge, mask) and not atomic_or(found, vertex >> 5, 0) & bit(vertex):
        add(vertex, found, counts)
    return NOTHING


def push_edges(
    offsets: In[i32],
    targets: In[i32],
    queue: In[i32],
    kinds: In[u8],
    mask: u32,
    found: InOut[u32],
    counts: InOut[i32],
    pieces: InOut[i32],
    state: InOut[i32],
    is_rest: bool,
    schedule: Static,
) -> None:
    step = Step(queued_row, add_target, (offsets, targets, queue, kinds, mask, found, counts))
    walk(step, 0, state[TAIL], pieces, state, is_rest, schedule)


@kernel
def dismiss(queue: In[i32], members: Out[u32], state: In[i32], schedule: Static) -> None:
    for k in range(*turns(0, state[TAIL], schedule)):
        members[queue[k] >> 5] = 0


@kernel
def collect(ends: In[i32], found: InOut[u32], counts: InOut[i32], successors: Out[i32]) -> None:
    block = i32(global_id())
    slot, word = ends[block] - counts[block], block * BLOCK_WORDS
    counts[block] = 0
    while slot < ends[block]:
        hits, found[word] = found[word], 0
        while hits:
            successors[slot] = lowest(word, hits)
            slot, hits = slot + 1, hits & (hits - 1)
        word += 1


@program
def follow(
    frontier: Any,
    offsets: Any,
    targets: Any,
    kinds: Any,
    in_offsets: Any,
    in_sources: Any,
    in_kinds: Any,
    members: Any,
    found: Any,
    counts: Any,
    queue: Any,
    state: Any,
    mask: u32,
    is_padded: Static,
    schedule: Static,
) -> Any:
    """Returns the successors, with their count if they are padded."""
    lanes, pieces = schedule.lanes, room_for_pieces(queue.size, targets.size, schedule)
    on_all_lanes(enlist, schedule, frontier, offsets, members, queue, state)
    if schedule.is_fine:
        data = offsets, targets, queue, kinds, mask, found, counts
        walk_twice(push_edges, schedule, *data, pieces, state)
    else:
        steer[1]((targets.size + queue.size) // PULL_ADVANTAGE, state)
        cut_rows[lanes](offsets, queue, state, pieces, schedule)
        push[lanes](targets, kinds, mask, pieces, found, counts, state, schedule)
        pull[lanes](in_offsets, in_sources, in_kinds, mask, members, found, counts, state, schedule)
    dismiss[lanes](queue, members, state, schedule)
    state[:] = 0
    ends = np.cumsum(counts, dtype=i32)
    count = ends[-1]
    successors = np.full_like(queue, NO_VERTEX) if is_padded else temporaries.empty(count, i32)
    collect[ends.size](ends, found, counts, successors)
    return (successors, count) if is_padded else successors


def _mask_of(kinds: Any) -> int:
    if kinds is None:
        return ALL_KINDS
    fix = f"list the kinds to follow, as integers from 0 to {MAX_KINDS - 1}."
    kinds = specialised(kinds)
    if not np.iterable(kinds):
        raise InputError(Code.BAD_GRAPH, f"kinds must be a list, not {brief(kinds)}", fix)
    mask = 0
    for position, kind in enumerate(map(specialised, kinds)):
        is_integer = isinstance(kind, numbers.Integral) and not isinstance(kind, bool)
        if not (is_integer and 0 <= kind < MAX_KINDS):
            message = f"kinds[{position}] is {brief(kind)}, which is not a kind"
            raise InputError(Code.BAD_GRAPH, message, fix)
        mask |= 1 << int(kind)
    return mask


def _nothing(g: Graph, place: Place) -> Any:
    """An empty result. On a resident graph it borrows a buffer, which its `free` leaves alone."""
    if not place.is_resident:
        return np.empty(0, i32)
    if g._home is None:
        return place.empty(0, i32)
    block, span = g._out.offsets[:0]._borrow()
    return Array(place.device, Memory(block), span)


def advance(g: Graph, frontier: Any, *, backward: bool = False, kinds: Any = None) -> Any:
    """The distinct vertices that one edge leads to from `frontier`, in increasing order.

    `backward` follows edges against their direction. `kinds` lists the kinds of edge to follow; in
    a graph that was given none, every edge is of kind 0.

    Inside a program it returns `(successors, count)`, with room for every vertex and padded
    with -1, which a frontier may hold there too.
    """
    frontier = as_numbers("frontier", frontier, Code.BAD_VERTEX, ranks=(0, 1))
    place, mask = place_of(g, frontier), _mask_of(kinds)
    if not (place.is_traced or frontier.size):
        return _nothing(g, place)
    frontier = vertices(place, "frontier", frontier, g.num_nodes, least=NO_VERTEX)
    ahead, schedule = g._rows(place, backward), g._schedule(place)
    behind = ahead if schedule.is_fine else g._rows(place, not backward)
    edges = ahead.offsets, ahead.targets, ahead.kinds, behind.offsets, behind.targets, behind.kinds
    if place.is_traced:
        return follow(frontier, *edges, *Marks.make(place, g.num_nodes), mask, True, schedule)
    # Taking is atomic, so threads never share marks. Those of a query that fails are not put back.
    spare = g._spare.setdefault(place.device, [])
    try:
        marks = spare.pop()
    except IndexError:
        marks = Marks.make(place, g.num_nodes)
    successors = follow(frontier, *edges, *marks, mask, False, schedule)
    spare.append(marks)
    return place.result(successors)
