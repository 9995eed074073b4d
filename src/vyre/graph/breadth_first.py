"""Direction-optimising breadth-first search, for a few fast lanes.

Each vertex enters one queue, once. A level is walked by one lane if it has few edges, pulled if it
has a large part of those that remain, and otherwise pushed. A pull looks at every vertex that is
still unseen, so it is chosen only when the level's edges pay for that: the whole search is linear.

Lanes read `seen`, the set as it was before the level, and compete for a vertex in `claimed`. So an
edge to an old vertex, which most are, costs no atomic.
"""

from __future__ import annotations

from typing import Any

from vyre.api.kernel import kernel
from vyre.api.temporaries import empty, zeros
from vyre.frontend.annotations import In, InOut, Out, i32, u32
from vyre.frontend.intrinsics import atomic_add, global_id, local, popcount, prefetch
from vyre.frontend.source import func
from vyre.graph.bits import bit, claim, has, lowest, words_for
from vyre.graph.frontier import (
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
from vyre.graph.rows import degree
from vyre.graph.schedule import Schedule, share
from vyre.ops.common import Int32, Static

# The newest level: where it starts in the queue, its depth, and how many edges leave it.
HEAD, DEPTH, EDGES, EDGES_DONE, PULLING, SETTLED = range(OWN, OWN + 6)
# Pushing an edge costs about as much as this many vertices and edges that a pull might look at.
PULL_ADVANTAGE = 14
LOOKAHEAD = 4


@kernel
def start(
    sources: In[i32],
    offsets: In[i32],
    claimed: InOut[u32],
    levels: Out[i32],
    queue: Out[i32],
    state: InOut[i32],
) -> None:
    vertex = sources[global_id()]
    if claim(claimed, vertex):
        levels[vertex] = 0
        queue[atomic_add(state, TAIL, 1)] = vertex
        atomic_add(state, EDGES, degree(offsets, vertex))


@kernel
def settle(
    queue: In[i32], state: In[i32], claimed: In[u32], seen: Out[u32], schedule: Static
) -> None:
    """Bring `seen` up to date with the newest levels."""
    if state[TAIL] - state[SETTLED] > len(seen):
        begin, end = share(0, len(seen), schedule)
        for word in range(begin, end):
            seen[word] = claimed[word]
    else:
        begin, end = share(state[SETTLED], state[TAIL], schedule)
        for k in range(begin, end):
            seen[queue[k] >> 5] = claimed[queue[k] >> 5]


@func
def walk_level(rows: Any, levels: Any, queue: Any, level: Any, depth: Int32, schedule: Any) -> Any:
    """Queue the next level, and return its end. If that takes too many edges, undo it for -1."""
    (offsets, targets), (head, end) = rows, level
    tail, budget = end, i32(schedule.narrow)
    for k in range(head, end):
        first, last = offsets[queue[k]], offsets[queue[k] + 1]
        budget -= last - first
        if budget < 0:
            for j in range(end, tail):
                levels[queue[j]] = -1
            return -1
        if not schedule.is_fine:
            prefetch(targets, offsets[queue[min(i32(k + LOOKAHEAD), end - 1)]])
        for edge in range(first, last):
            vertex = targets[edge]
            if levels[vertex] < 0:
                levels[vertex], queue[tail] = depth, vertex
                tail += 1
    return tail


@kernel
def steer(
    offsets: In[i32],
    targets: In[i32],
    deepest: i32,
    seen: InOut[u32],
    claimed: Out[u32],
    levels: InOut[i32],
    queue: InOut[i32],
    state: InOut[i32],
    schedule: Static,
) -> None:
    """Walk the narrow levels, then choose a direction for the next wide one."""
    head, tail, depth = state[HEAD], state[TAIL], state[DEPTH]
    edges, done = state[EDGES], state[EDGES_DONE]
    if 0 < edges <= schedule.narrow and tail - head <= schedule.narrow:
        first, edges, rows = head, i32(0), (offsets, targets)
        while head < tail and depth < deepest:
            end = walk_level(rows, levels, queue, (head, tail), depth + 1, schedule)
            if end < 0:
                break
            head, tail, depth = tail, end, depth + 1
        # Only a wide level needs the sets and the counts, so they catch up only for one.
        for k in range(first, tail if head < tail else first):
            vertex = queue[k]
            seen[vertex >> 5] = claimed[vertex >> 5] = seen[vertex >> 5] | bit(vertex)
            if k < head:
                done += degree(offsets, vertex)
            else:
                edges += degree(offsets, vertex)
    to_scan = (len(targets) - done) // PULL_ADVANTAGE + (len(levels) - tail) // PULL_ADVANTAGE
    pulling = edges > to_scan + len(seen)
    publish(state, head, head if pulling or not edges else tail)
    state[RUNNING], state[PULLING] = int(edges > 0 and depth < deepest), int(pulling)
    state[HEAD] = state[TAIL] = state[SETTLED] = tail
    state[DEPTH] = depth + 1
    state[EDGES], state[EDGES_DONE] = 0, done + edges


@func
def any_seen(sources: Any, seen: Any, first: Int32, last: Int32) -> bool:
    """If so it is in the newest level, or the row's vertex would have been seen already."""
    for edge in range(first, last):
        if has(seen, sources[edge]):
            return True
    return False


@kernel
def push(
    offsets: In[i32],
    targets: In[i32],
    pieces: In[i32],
    seen: In[u32],
    claimed: InOut[u32],
    levels: Out[i32],
    queue: Out[i32],
    state: InOut[i32],
    schedule: Static,
) -> None:
    begin, end = my_pieces(state, schedule)
    if begin < end:
        batch, held, edges, depth = local(i32, schedule.batch), 0, i32(0), state[DEPTH]
        for k in range(begin, end):
            for edge in range(pieces[k, 1], pieces[k, 2]):
                vertex = targets[edge]
                if not has(seen, vertex) and claim(claimed, vertex):
                    levels[vertex] = depth
                    edges += degree(offsets, vertex)
                    held = append(vertex, batch, held, queue, state, TAIL)
        flush(batch, held, queue, state, TAIL)
        if edges:
            atomic_add(state, EDGES, edges)


@func
def glance(in_offsets: Any, sources: Any, seen: Any, word: Int32, unseen: Any) -> Any:
    """Those of a word's vertices, whose rows are not empty, that their first edge reaches.

    That is often most of them. No branch waits for a row, so the rows are all fetched at once.
    """
    found = u32(0)
    while unseen:
        vertex = lowest(word, unseen)
        found |= u32(has(seen, sources[in_offsets[vertex]])) << (vertex & 31)
        unseen &= unseen - 1
    return found


@kernel
def pull(
    offsets: In[i32],
    in_offsets: In[i32],
    sources: In[i32],
    enterable: In[u32],
    seen: In[u32],
    claimed: InOut[u32],
    levels: Out[i32],
    queue: Out[i32],
    state: InOut[i32],
    schedule: Static,
) -> None:
    """A lane owns whole words of the sets, so it has nothing to compete for."""
    if not state[PULLING]:
        return
    begin, end = share(0, len(seen), schedule)
    count = i32(0)
    for word in range(begin, end):
        unseen = enterable[word] & ~seen[word]
        found = glance(in_offsets, sources, seen, word, unseen)
        unseen &= ~found
        while unseen:
            vertex = lowest(word, unseen)
            if any_seen(sources, seen, in_offsets[vertex], in_offsets[vertex + 1]):
                found |= bit(vertex)
            unseen &= unseen - 1
        claimed[word] = claimed[word] | found
        count += i32(popcount(found))
    if count:
        slot, edges, depth = atomic_add(state, TAIL, count), i32(0), state[DEPTH]
        for word in range(begin, end):
            found = claimed[word] & ~seen[word]
            while found:
                vertex = lowest(word, found)
                levels[vertex], queue[slot] = depth, vertex
                slot, edges = slot + 1, edges + degree(offsets, vertex)
                found &= found - 1
        atomic_add(state, EDGES, edges)


def search_coarsely(
    edges: tuple[Any, ...], sources: Any, levels: Any, deepest: int, schedule: Schedule
) -> None:
    """Inside a program."""
    offsets, targets, in_offsets, in_sources, enterable = edges
    lanes, state, queue = schedule.lanes, zeros(STATE_SIZE, i32), empty(levels.size, i32)
    seen, claimed = zeros(words_for(levels.size), u32), zeros(words_for(levels.size), u32)
    pieces = room_for_pieces(levels.size, targets.size, schedule)
    progress = seen, claimed, levels, queue, state, schedule

    def prepare() -> None:
        settle[lanes](queue, state, claimed, seen, schedule)
        steer[1](offsets, targets, deepest, *progress)

    def wide_level() -> None:
        cut_rows[lanes](offsets, queue, state, pieces, schedule)
        pull[lanes](offsets, in_offsets, in_sources, enterable, *progress)
        push[lanes](offsets, targets, pieces, *progress)
        prepare()

    levels[:] = -1
    start[sources.size](sources, offsets, claimed, levels, queue, state)
    prepare()
    while_set(state, wide_level)
