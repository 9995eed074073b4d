"""Connected components, by a forest in which every vertex points to a smaller one.

As in Afforest, a few edges of each vertex are joined first. On most graphs that leaves one giant
tree, and only the vertices outside it have edges that still matter. Lanes compare `labels`,
each vertex's root as of the last flattening, and touch the forest only where two differ.

In a dense graph a few levels of a breadth-first search find the giant sooner, as they read a set
that fits the cache where joining would wait for an atomic on the forest.
"""

from __future__ import annotations

from typing import Any

from vyre.api.kernel import kernel
from vyre.api.program import program
from vyre.api.temporaries import empty, zeros
from vyre.frontend.annotations import In, InOut, Out, i32, u32
from vyre.frontend.intrinsics import global_id, local, random_u32, subgroup_max, subgroup_shuffle
from vyre.frontend.source import func
from vyre.graph.bits import has, words_for
from vyre.graph.edges import NO_ROW, NOTHING, Step, walk, walk_twice
from vyre.graph.frontier import (
    END,
    OWN,
    PIECES,
    STATE_SIZE,
    append,
    cut_rows,
    flush,
    my_pieces,
    room_for_pieces,
    while_set,
)
from vyre.graph.graph import Graph, place_of
from vyre.graph.hops import search
from vyre.graph.rows import degree
from vyre.graph.schedule import share
from vyre.ops.common import Int32, Static
from vyre.ops.forests import join
from vyre.runtime.device import enters_devices

GIANT = OWN
# A pass of flattening divides the depth of every tree by this.
HOPS = 8
SAMPLES = 32  # One subgroup.
# With more edges a vertex than this, most graphs' vertices are within DEEPEST of a hub.
DENSE, DEEPEST = 7, 12


@func
def lower(least: Int32, offsets: Any, targets: Any, vertex: Int32) -> Any:
    """To a neighbour at either end of the vertex's row, if one is smaller."""
    begin, end = offsets[vertex], offsets[vertex + 1]
    return min(least, targets[begin], targets[end - 1]) if begin < end else least


@kernel
def plant(
    offsets: In[i32],
    targets: In[i32],
    in_offsets: In[i32],
    sources: In[i32],
    both_ways: Static,
    forest: Out[i32],
) -> None:
    vertex = global_id()
    parent = lower(vertex, offsets, targets, vertex)
    forest[vertex] = lower(parent, in_offsets, sources, vertex) if both_ways else parent


@func
def sample(targets: Any) -> Any:
    return targets[random_u32(0, global_id()) % u32(len(targets))]


@func
def best_sample(value: Int32, score: Int32) -> Any:
    return subgroup_max(value if score == subgroup_max(score) else 0)


@kernel(workgroup=SAMPLES)
def find_hub(offsets: In[i32], targets: In[i32], hub: Out[i32]) -> None:
    """The vertex of the highest degree at the ends of a few edges."""
    vertex = sample(targets)
    hub[0] = best_sample(vertex, degree(offsets, vertex))


@kernel
def list_reached(levels: In[i32], reached: Out[i32]) -> None:
    reached[global_id()] = global_id() if levels[global_id()] >= 0 else len(levels)


@kernel
def gather(levels: In[i32], root: In[i32], forest: InOut[i32]) -> None:
    """Hang all that the search reached under the smallest of them."""
    vertex = global_id()
    forest[vertex] = root[0] if levels[vertex] >= 0 else forest[vertex]


@kernel
def climb(forest: In[i32], labels: Out[i32], is_deep: Out[i32]) -> None:
    vertex, hops = forest[global_id()], i32(1)
    while forest[vertex] != vertex:
        if hops == HOPS:
            is_deep[0] = 1
            break
        vertex, hops = forest[vertex], hops + 1
    labels[global_id()] = vertex


@kernel
def finish_climbing(is_deep: In[i32], forest: InOut[i32], labels: InOut[i32]) -> None:
    """On one lane. A parent is smaller than its children, so its own root is known by then."""
    for vertex in range(len(labels) if is_deep[0] else 0):
        forest[vertex] = labels[vertex] = labels[labels[vertex]]


@kernel
def join_one_edge(offsets: In[i32], targets: In[i32], labels: In[i32], forest: InOut[i32]) -> None:
    vertex = global_id()
    begin, end = offsets[vertex], offsets[vertex + 1]
    if end - begin > 2:
        join(forest, labels[vertex], labels[targets[begin + 1]])


@kernel(workgroup=SAMPLES)
def find_giant(targets: In[i32], labels: In[i32], state: Out[i32]) -> None:
    """The commonest label at the ends of a few edges. A wrong guess costs only time."""
    own, count = labels[sample(targets)] if len(targets) else 0, 0
    for k in range(SAMPLES):
        count += int(subgroup_shuffle(own, k) == own)
    state[GIANT] = best_sample(own, count)


@kernel
def mark_giant(labels: In[i32], state: In[i32], members: Out[u32]) -> None:
    first, word = i32(32 * global_id()), u32(0)
    for k in range(min(32, Int32(len(labels) - first))):
        word |= u32(labels[first + i32(k)] == state[GIANT]) << k
    members[global_id()] = word


@kernel
def list_rows(
    labels: In[i32], queue: Out[i32], state: InOut[i32], may_skip: Static, schedule: Static
) -> None:
    begin, end = share(0, len(labels), schedule)
    batch, held, giant = local(i32, schedule.batch), 0, state[GIANT]
    for vertex in range(begin, end):
        if not may_skip or labels[vertex] != giant:
            held = append(vertex, batch, held, queue, state, END)
    flush(batch, held, queue, state, END)


@kernel
def join_pieces(
    targets: In[i32],
    pieces: In[i32],
    labels: In[i32],
    members: In[u32],
    forest: InOut[i32],
    state: In[i32],
    schedule: Static,
) -> None:
    begin, end = my_pieces(state, schedule)
    for k in range(begin, end):
        own = last = labels[pieces[k, 0]]
        is_giant = own == state[GIANT]
        for edge in range(pieces[k, 1], pieces[k, 2]):
            if is_giant and has(members, targets[edge]):  # The set fits the cache; labels may not.
                continue
            other = labels[targets[edge]]
            if other != last and other != own:
                join(forest, own, other)
                last = other


@func
def open_row(data: Any, state: Any, vertex: Int32) -> Any:
    """A row is named by its label."""
    offsets, _, labels, _, _, may_skip = data
    if may_skip and labels[vertex] == state[GIANT]:
        return NO_ROW
    return labels[vertex], offsets[vertex], offsets[vertex + 1], NOTHING


@func
def join_ends(data: Any, state: Any, own: Int32, edge: Int32) -> Any:
    _, targets, labels, members, forest, _ = data
    if not (own == state[GIANT] and has(members, targets[edge])):
        join(forest, own, labels[targets[edge]])
    return NOTHING


def join_edges(
    offsets: In[i32],
    targets: In[i32],
    labels: In[i32],
    members: In[u32],
    forest: InOut[i32],
    may_skip: bool,
    pieces: InOut[i32],
    state: InOut[i32],
    is_rest: bool,
    schedule: Static,
) -> None:
    step = Step(open_row, join_ends, (offsets, targets, labels, members, forest, may_skip))
    walk(step, 0, len(labels), pieces, state, is_rest, schedule)


@program
def label(
    offsets: Any,
    targets: Any,
    in_offsets: Any,
    in_sources: Any,
    enterable: Any,
    labels: Any,
    may_skip: Static,
    directed: Static,
    is_dense: Static,
    schedule: Static,
) -> None:
    """The giant's rows may be skipped only if an edge that leaves it is seen from its other end."""
    lanes, count = schedule.lanes, labels.size
    state, forest, queue = zeros(STATE_SIZE, i32), empty(count, i32), empty(count, i32)
    pieces, is_deep = room_for_pieces(count, targets.size, schedule), empty(1, i32)
    members = empty(words_for(count), u32)

    def shorten() -> None:
        is_deep[0] = 0
        climb[count](forest, labels, is_deep)
        forest[:] = labels

    def flatten() -> None:
        if schedule.is_fine:
            is_deep[0] = 1
            while_set(is_deep, shorten)
        else:
            shorten()
            finish_climbing[1](is_deep, forest, labels)

    def join_rows(offsets: Any, targets: Any) -> None:
        state[PIECES] = 0
        if schedule.is_fine:
            data = offsets, targets, labels, members, forest, may_skip
            walk_twice(join_edges, schedule, *data, pieces, state)
        else:
            cut_rows[lanes](offsets, queue, state, pieces, schedule)
            join_pieces[lanes](targets, pieces, labels, members, forest, state, schedule)

    both_ways = may_skip and directed and not is_dense
    plant[count](offsets, targets, in_offsets, in_sources, both_ways, forest)
    if may_skip and is_dense:
        hub, levels = empty(1, i32), empty(count, i32)
        find_hub[SAMPLES](offsets, targets, hub)
        search(offsets, targets, in_offsets, in_sources, enterable, hub, levels, DEEPEST, schedule)
        list_reached[count](levels, queue)
        gather[count](levels, queue.min(), forest)
    flatten()
    if not (may_skip and is_dense):
        join_one_edge[count](offsets, targets, labels, forest)
        flatten()
    find_giant[SAMPLES](targets, labels, state)
    mark_giant[members.size](labels, state, members)
    if not schedule.is_fine:
        list_rows[lanes](labels, queue, state, may_skip, schedule)
    join_rows(offsets, targets)
    if may_skip and directed:
        join_rows(in_offsets, in_sources)
    flatten()


@enters_devices
def connected_components(g: Graph) -> Any:
    """For each vertex, the smallest vertex of its component. Edges' directions are ignored."""
    place = place_of(g)
    out, labels = g._rows(place), place.empty(g.num_nodes, i32)
    # Sorting out the incoming edges would take longer than looking at all the outgoing ones.
    may_skip = g._in is not None
    into = g._rows(place, backward=True) if may_skip and g.directed else out
    edges = out.offsets, out.targets, into.offsets, into.targets, into.occupied
    is_dense = len(g._out.targets) > DENSE * g.num_nodes
    with place.device:
        label(*edges, labels, may_skip, g.directed, is_dense, g._schedule(place))
    return place.result(labels)
