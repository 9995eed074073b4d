"""Connected components, by a forest in which every vertex points to a smaller one.

As in Afforest, a few edges of each vertex are joined first. On most graphs that leaves one giant
tree, and only the vertices outside it have edges that still matter. Lanes compare `labels`,
each vertex's root as of the last flattening, and touch the forest only where two differ.

In a dense graph a few levels of a breadth-first search find the giant sooner, as they read a set
that fits the cache where joining would wait for an atomic on the forest.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre import (
    In,
    InOut,
    Out,
    empty,
    func,
    global_id,
    i32,
    kernel,
    program,
    random_u32,
    subgroup_max,
    subgroup_shuffle,
    u32,
    while_loop,
)
from vyre.graph.checking import ALL_KINDS
from vyre.graph.graph import Graph, either, place_of
from vyre.graph.hops import search
from vyre.graph.rows import degree
from vyre.library import Int32, Static, enters_devices, own_run, runs
from vyre.toolkit import Bitset, Edge, Rows, for_edges, join

# A pass of flattening divides the depth of every tree by this.
HOPS = 8
RUN, GLANCE = 1 << 15, 4  # A lane plants so many vertices, by so many edges of each.
SAMPLES = 32  # One subgroup.
# With more edges a vertex than this, most graphs' vertices are within DEEPEST of a hub.
DENSE, DEEPEST = 7, 12


@func
def lower(least: Int32, offsets: Any, targets: Any, vertex: Int32) -> Any:
    """To a neighbour at either end of the vertex's row, if one is smaller."""
    begin, end = offsets[vertex], offsets[vertex + 1]
    return min(least, targets[begin], targets[end - 1]) if begin < end else least


class Planting(NamedTuple):
    out: Rows
    into: Rows
    both_ways: Static
    forest: InOut[i32]

    def parent(self, vertex: Int32) -> Any:
        parent = lower(vertex, self.out.offsets, self.out.targets, vertex)
        if self.both_ways:
            return lower(parent, self.into.offsets, self.into.targets, vertex)
        return parent

    def root(self, vertex: Int32, begin: Int32) -> Any:
        """The last ancestor from `begin` on. Halving the path keeps later ways short."""
        while begin <= self.forest[vertex] < vertex:
            parent = self.forest[vertex]
            above = self.forest[parent]
            parent = above if above >= begin else parent
            self.forest[vertex], vertex = parent, parent
        return vertex


@kernel
def plant(job: Planting) -> None:
    job.forest[global_id()] = job.parent(global_id())


@kernel
def plant_runs(job: Planting) -> None:
    """A lane joins the edges within its own run, with no atomics. In a mesh those are most."""
    begin, end = own_run(len(job.forest), RUN)
    for vertex in range(begin, end):
        (position, last), own = job.out.span(vertex), i32(vertex)
        last = position + min(last - position, GLANCE)
        while position < last:
            if begin <= (other := job.out.targets[position]) < vertex:
                root = job.root(other, begin)
                if own != vertex and root != own:
                    job.forest[max(own, root)] = min(own, root)
                own = min(own, root)
            position += 1
        job.forest[vertex] = own if own < vertex else job.parent(vertex)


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
        own, first, second = labels[vertex], labels[targets[begin]], labels[targets[begin + 1]]
        join(forest, own, second if first == own else first)


@kernel(workgroup=SAMPLES)
def find_giant(targets: In[i32], labels: In[i32], giant: Out[i32]) -> None:
    """The commonest label at the ends of a few edges. A wrong guess costs only time."""
    own, count = labels[sample(targets)] if len(targets) else 0, 0
    for k in range(SAMPLES):
        count += int(subgroup_shuffle(own, k) == own)
    giant[0] = best_sample(own, count)


@kernel
def mark_giant(labels: In[i32], giant: In[i32], members: Out[u32]) -> None:
    first, word = i32(32 * global_id()), u32(0)
    for k in range(min(32, Int32(len(labels) - first))):
        word |= u32(labels[first + i32(k)] == giant[0]) << k
    members[global_id()] = word


class Joining(NamedTuple):
    labels: In[i32]
    giant: In[i32]
    members: Bitset  # Of the giant. The set fits the cache, and the labels may not.
    forest: InOut[i32]
    may_skip: Static

    def begin(self, vertex: int, first: int, last: int) -> Any:
        return last if self.may_skip and self.labels[vertex] == self.giant[0] else first

    def visit(self, edge: Edge) -> None:
        own = self.labels[edge.source]
        if not (own == self.giant[0] and self.members.has(edge.target)):
            join(self.forest, own, self.labels[edge.target])


@program
def label(
    out: Rows,
    into: Rows,
    labels: Any,
    may_skip: Static,
    directed: Static,
    is_dense: Static,
    schedule: Static,
) -> None:
    """The giant's rows may be skipped only if an edge that leaves it is seen from its other end."""
    count, (offsets, targets, *_) = labels.size, out
    forest, members = empty(count, i32), empty(out.occupied.size, u32)
    is_deep, giant = empty(1, i32), empty(1, i32)

    def shorten() -> None:
        is_deep[0] = 0
        climb[count](forest, labels, is_deep)
        forest[:] = labels

    def flatten() -> None:
        if schedule.is_fine:
            is_deep[0] = 1
            while_loop(is_deep, shorten, count + 1)
        else:
            shorten()
            finish_climbing[1](is_deep, forest, labels)

    both_ways = may_skip and directed and not is_dense
    if is_dense or schedule.is_fine:
        plant[count](Planting(out, into, both_ways, forest))
    else:
        plant_runs[runs(count, RUN)](Planting(out, into, both_ways, forest))
    if may_skip and is_dense:
        hub, levels, reached = empty(1, i32), empty(count, i32), empty(count, i32)
        find_hub[SAMPLES](offsets, targets, hub)
        search(out, into, hub, levels, DEEPEST, ALL_KINDS, schedule)
        list_reached[count](levels, reached)
        gather[count](levels, reached.min(), forest)
    flatten()
    if not (may_skip and is_dense):
        join_one_edge[count](offsets, targets, labels, forest)
        flatten()
    find_giant[SAMPLES](targets, labels, giant)
    mark_giant[members.size](labels, giant, members)
    joining = Joining(labels, giant, Bitset(members), forest, may_skip)
    for_edges(out, joining, schedule=schedule)
    if may_skip and directed:
        for_edges(into, joining, schedule=schedule)
    flatten()


@enters_devices
def connected_components(g: Graph) -> Any:
    """For each vertex, the smallest vertex of its component. Edges' directions are ignored."""
    place = place_of(g)
    out, labels = g._rows(place), place.empty(g.num_nodes, i32)
    # Sorting out the incoming edges would take longer than looking at all the outgoing ones.
    may_skip = g._in is not None
    into = g._rows(place, backward=True) if may_skip and g.directed else out
    edges = out.rows(), into.rows()
    is_dense, schedule = g._out.targets.size > DENSE * g.num_nodes, g._schedule(place)
    with place.device:
        either(is_dense, lambda known: label(*edges, labels, may_skip, g.directed, known, schedule))
    return place.result(labels)
