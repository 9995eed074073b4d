"""Follow edges from frontier to frontier, until one is empty.

A step visits the frontier's edges and queues their targets. Then those vertices enter, in a phase
of their own, so that a visit may read what `enter` wrote. One lane takes the steps that are too
narrow to repay a launch, so a deep graph costs linear time.

Lanes compete for a vertex in `claimed`. If a vertex may enter only once, they first read `seen`,
the set as it was before the step, so an edge to an old vertex costs no atomic. A step with a large
part of the remaining edges is then pulled, as in Beamer's search: each unseen vertex looks for one
edge from a seen vertex.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre.api.kernel import kernel
from vyre.api.temporaries import empty, while_loop, zeros
from vyre.errors import ArgumentError, Code
from vyre.frontend.annotations import InOut, i32, u32
from vyre.frontend.intrinsics import atomic_add, barrier, local_id, popcount, prefetch, shared
from vyre.frontend.source import func
from vyre.library import Int32, Static, need, size_of
from vyre.library.schedule import Schedule, schedule_for, share, turns
from vyre.toolkit.bits import bit, claim, has, lowest, words_for
from vyre.toolkit.containers import Queue
from vyre.toolkit.edges import (
    NO_ROW,
    NOTHING,
    Step,
    lead,
    on_all_lanes,
    on_the_team,
    sift,
    walk,
    walk_twice,
)
from vyre.toolkit.frontier import BEGIN, END, OWN, RUNNING, STATE_SIZE, TAIL, publish
from vyre.toolkit.rows import Edge
from vyre.toolkit.steps import Items, items_of, need_method, need_program, room_to_defer, rows_of

# The newest frontier starts at HEAD in the queue, enters in step STEP, and has EDGES edges.
HEAD, STEP, EDGES, EDGES_DONE, PULLING = range(OWN, OWN + 5)
# Pushing an edge costs about as much as this many vertices and edges that a pull might look at.
PULL_ADVANTAGE, GPU_PULL_ADVANTAGE = 14, 8
# A pull mostly ends within a vertex's first edges, so on a GPU its own lane tries this many.
GLANCE = 8
AHEAD = 6  # A push fetches the row that comes so much later.
ENDLESS = 2**31 - 1


class Traversal(NamedTuple):
    rows: Any
    reverse: Any  # None if no step is pulled.
    visitor: Any
    queue: InOut[i32]
    seen: InOut[u32]
    claimed: InOut[u32]
    steps: Int32
    once: Static
    has_enter: Static
    has_proceeds: Static
    has_prefetch: Static


@func
def admit(data: Any, k: Int32) -> Any:
    t, sources = data
    vertex = sources.at(k)
    assert vertex < t.rows.num_nodes, "a source is not a vertex of the graph"
    return vertex if vertex != NOTHING and claim(t.claimed, vertex) else NOTHING


def start(t: Traversal, sources: Items, state: InOut[i32], schedule: Static) -> None:
    sift(admit, (t, sources), sources.number(), t.queue, state, TAIL, schedule)


@func
def enter(t: Any, vertex: Int32, step: Int32, updates_sets: Any) -> Any:
    """Returns the vertex's first edge, and their number. Lanes store equal words in the sets."""
    if not t.once:
        t.claimed[vertex >> 5] = 0
    elif updates_sets:
        t.seen[vertex >> 5] = t.claimed[vertex >> 5]
    if t.has_enter:
        t.visitor.enter(vertex, step)
    first, last = t.rows.span(vertex)
    return first, last - first


@func
def enter_own(t: Any, state: Any, updates_sets: Any, schedule: Any) -> Any:
    """This lane's part of the newest frontier. Returns the number of its edges."""
    edges, step = i32(0), state[STEP]
    for k in range(*turns(state[HEAD], state[TAIL], schedule)):
        edges += enter(t, t.queue[k], step, updates_sets)[1]
    return edges


def settle(t: Traversal, state: InOut[i32], schedule: Static) -> None:
    is_dense = t.once and state[TAIL] - state[HEAD] > len(t.seen)
    if is_dense:
        for word in range(*turns(0, len(t.seen), schedule)):
            t.seen[word] = t.claimed[word]
    edges = enter_own(t, state, not is_dense, schedule)
    if schedule.is_fine:
        total = shared(i32, 1)
        if edges:
            atomic_add(total, 0, edges)
        barrier()
        edges = total[0] if local_id() == 0 else 0
    if edges:
        atomic_add(state, EDGES, edges)


@func
def settle_as_team(t: Any, state: Any, schedule: Any) -> None:
    if edges := enter_own(t, state, True, schedule):
        atomic_add(state, EDGES, edges)


@func
def following(t: Any, head: Int32, tail: Int32) -> Int32:
    """Where the next frontier starts. If vertices may return, frontiers take the halves in turn."""
    if t.once:
        return tail
    return t.rows.num_nodes if head == 0 else 0


@func
def prepare_for(t: Any, vertex: Int32) -> None:
    """In a deep graph a vertex's neighbours often have numbers near its own."""
    prefetch(t.rows.targets, t.rows.span(vertex)[0])
    prefetch(t.claimed, vertex >> 5)
    if t.once:
        prefetch(t.seen, vertex >> 5)
    if t.has_prefetch:
        t.visitor.prefetch(vertex)


@func
def walk_alone(t: Any, head: Int32, tail: Int32, end: Int32, step: Int32) -> Int32:
    """Queue the next frontier from `end` on, and return where it ends."""
    for k in range(head, tail):
        if i32(tail - k) > AHEAD:
            prepare_for(t, t.queue[k + AHEAD])
        source = t.queue[k]
        position, last = t.rows.span(source)
        while position < last:
            target = t.rows.target(source, position)
            if not (t.once and has(t.seen, target)):
                edge = Edge(source, target, position, step, t.rows, True)
                if t.visitor.visit(edge) and not has(t.claimed, target):
                    t.claimed[target >> 5] = t.claimed[target >> 5] | bit(target)
                    t.queue[end], end = target, end + 1
            position += 1
    return end


@func
def is_due(t: Any, step: Int32, edges: Int32) -> bool:
    """Whether the frontier that has entered is to be visited."""
    if edges == 0 or step == t.steps:
        return False
    if t.has_proceeds:
        return bool(t.visitor.proceeds(step, edges))
    return True


@func
def choose_step(t: Any, state: Any, schedule: Any) -> None:
    """Take the narrow steps, then publish the next wide one and choose its direction."""
    head, tail, step = state[HEAD], state[TAIL], state[STEP]
    edges, done = state[EDGES], state[EDGES_DONE]
    while (goes_on := is_due(t, step, edges)) and max(tail - head, edges) <= schedule.narrow:
        begin, step = following(t, head, tail), step + 1
        head, tail = begin, walk_alone(t, head, tail, begin, step)
        edges, done = i32(0), done + edges
        for k in range(head, tail):
            first, count = enter(t, t.queue[k], step, True)
            prefetch(t.rows.targets, first)
            edges += count
    publish(state, head, tail)
    if t.reverse is not None:
        advantage = GPU_PULL_ADVANTAGE if schedule.is_fine else PULL_ADVANTAGE
        to_scan = (t.rows.num_arcs - done) // advantage + (t.rows.num_nodes - tail) // advantage
        state[PULLING] = int(edges > to_scan + len(t.seen))
    state[RUNNING] = int(goes_on)
    state[HEAD] = state[TAIL] = following(t, head, tail)
    state[STEP], state[EDGES], state[EDGES_DONE] = step + 1, 0, done + edges


@kernel
def steer(t: Traversal, state: InOut[i32], schedule: Static) -> None:
    choose_step(t, state, schedule)


@func
def pushed_row(t: Any, state: Any, k: Int32) -> Any:
    first, last = t.rows.span(t.queue[k])
    return t.queue[k], first, last, NOTHING


@func
def fetched_row(t: Any, state: Any, k: Int32) -> Any:
    prefetch(t.rows.targets, t.rows.span(t.queue[k + min(AHEAD, state[END] - 1 - k)])[0])
    return pushed_row(t, state, k)


@func
def pushed_to(t: Any, step: Int32, source: Int32, position: Int32) -> Any:
    """The edge's target, and whether the visitor accepts it."""
    target = t.rows.target(source, position)
    if t.once and has(t.seen, target):
        return target, False
    return target, bool(t.visitor.visit(Edge(source, target, position, step, t.rows, False)))


@func
def push_edge(t: Any, state: Any, source: Int32, position: Int32) -> Any:
    target, is_reached = pushed_to(t, state[STEP], source, position)
    return target if is_reached and claim(t.claimed, target) else NOTHING


def narrow_steps(t: Traversal, state: InOut[i32], schedule: Static) -> None:
    lead(Step(pushed_row, push_edge, t, t.queue), choose_step, settle_as_team, state, schedule)


@func
def is_pulled_by(t: Any, step: Int32, target: Int32, position: Int32, is_alone: Any) -> Any:
    source = t.reverse.targets[position]
    edge = Edge(source, target, position, step, t.reverse, is_alone)
    return has(t.seen, source) and bool(t.visitor.visit(edge))


@func
def is_pulled(t: Any, step: Int32, target: Int32, first: Int32, last: Int32) -> bool:
    for position in range(first, last):
        if is_pulled_by(t, step, target, position, True):
            return True
    return False


@func
def either_row(t: Any, state: Any, k: Int32) -> Any:
    """A push takes the k-th vertex of the queue, and a pull takes vertex k."""
    if not state[PULLING]:
        return pushed_row(t, state, k)
    if has(t.seen, k):
        return NO_ROW
    first, last = t.reverse.span(k)
    rest = first + min(GLANCE, last - first)
    if not is_pulled(t, state[STEP], k, first, rest):
        return k, rest, last, NOTHING
    return k, 0, 0, k if claim(t.claimed, k) else NOTHING


@func
def either_edge(t: Any, state: Any, vertex: Int32, position: Int32) -> Any:
    if state[PULLING]:
        target, is_reached = vertex, is_pulled_by(t, state[STEP], vertex, position, False)
    else:
        target, is_reached = pushed_to(t, state[STEP], vertex, position)
    return target if is_reached and claim(t.claimed, target) else NOTHING


def wide_step(
    t: Traversal, pieces: InOut[i32], state: InOut[i32], is_rest: bool, schedule: Static
) -> None:
    if schedule.is_fine and t.reverse is not None:
        begin, end = (0, t.rows.num_nodes) if state[PULLING] else (state[BEGIN], state[END])
        walk(
            Step(either_row, either_edge, t, t.queue), begin, end, pieces, state, is_rest, schedule
        )
    else:
        step = Step(fetched_row, push_edge, t, t.queue)
        begin = state[END] if state[PULLING] else state[BEGIN]
        walk(step, begin, state[END], pieces, state, is_rest, schedule)


@kernel
def pull(t: Traversal, state: InOut[i32], schedule: Static) -> None:
    """On a CPU a lane owns whole words of the sets, so it has nothing to compete for."""
    begin, end = share(0, len(t.seen) if state[PULLING] else 0, schedule)
    count, step = i32(0), state[STEP]
    for word in range(begin, end):
        # The first edges often reach most. No branch waits for them, so all are fetched at once.
        found, unseen = u32(0), t.reverse.occupied[word] & ~t.seen[word]
        rest = unseen
        while rest:
            vertex = lowest(word, rest)
            is_hit = is_pulled_by(t, step, vertex, t.reverse.offsets[vertex], True)
            found |= u32(is_hit) << (vertex & 31)
            rest &= rest - 1
        rest = unseen & ~found
        while rest:
            vertex = lowest(word, rest)
            first, last = t.reverse.span(vertex)
            if is_pulled(t, step, vertex, first + 1, last):
                found |= bit(vertex)
            rest &= rest - 1
        t.claimed[word] = t.claimed[word] | found
        count += i32(popcount(found))
    if count:
        slot = atomic_add(state, TAIL, count)
        for word in range(begin, end):
            found = t.claimed[word] & ~t.seen[word]
            while found:
                t.queue[slot] = lowest(word, found)
                slot, found = slot + 1, found & (found - 1)


def traverse(
    graph: Any,
    sources: Any,
    visitor: Any,
    *,
    once: bool = False,
    reverse: Any = None,
    steps: Any = None,
    schedule: Schedule | None = None,
) -> Queue | None:
    """Follow edges from `sources` until a frontier is empty, or for at most `steps` steps.

    `visitor.visit(edge)` says whether the edge's target joins the next frontier, which has each
    vertex once. If there is a `visitor.enter(vertex, step)`, it runs for each vertex of a frontier
    before any of their edges is visited. Then one lane asks `visitor.proceeds(step, edges)`, if
    there is one, whether to visit that many edges or to stop.

    With `once`, a vertex joins one frontier at most, and the result is a queue of those that did,
    by step. Then `reverse`, the reversed graph, lets a dense step be pulled.
    """
    need_program("traverse")
    need_method(visitor, "visitor", "visit(self, edge)")
    rows, given = rows_of(graph, "graph"), items_of(sources, "sources")
    count = rows.num_nodes
    if reverse is not None:
        if not once:
            fix = "pass once=True, or leave it out."
            raise ArgumentError(Code.ARGUMENT_RANGE, "reverse needs once=True", fix)
        reverse = rows_of(reverse, "reverse")
        is_alike = (reverse.num_nodes == count) & (reverse.num_arcs == rows.num_arcs)
        need(is_alike, "reverse is not of the graph's size", "pass g.reversed().")
    schedule = schedule or schedule_for(count + rows.num_arcs)
    state, pieces = zeros(STATE_SIZE, i32), room_to_defer(count, rows.num_arcs, schedule)
    t = Traversal(
        rows,
        reverse,
        visitor,
        queue=empty(count if once else 2 * count, i32),
        seen=zeros(words_for(count) if once else 0, u32),
        claimed=zeros(words_for(count), u32),
        steps=ENDLESS if steps is None else size_of(steps, "steps"),
        once=bool(once),
        has_enter=hasattr(type(visitor), "enter"),
        has_proceeds=hasattr(type(visitor), "proceeds"),
        has_prefetch=hasattr(type(visitor), "prefetch"),
    )

    def prepare() -> None:
        on_all_lanes(settle, schedule, t, state)
        if schedule.is_fine:
            on_the_team(narrow_steps, schedule, t, state)
        else:
            steer[1](t, state, schedule)

    def step() -> None:
        if reverse is not None and not schedule.is_fine:
            pull[schedule.lanes](t, state, schedule)
        walk_twice(wide_step, schedule, t, pieces, state)
        prepare()

    on_all_lanes(start, schedule, t, given, state)
    prepare()
    while_loop(state, step, None)
    return Queue(t.queue, state[TAIL : TAIL + 1]) if once else None
