"""`bfs`: the levels of a breadth-first search, and a tree that does not depend on its schedule."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from vyre.api.kernel import kernel
from vyre.api.program import program
from vyre.api.temporaries import empty, zeros
from vyre.frontend.annotations import In, InOut, Out, i32
from vyre.frontend.intrinsics import atomic_min, global_id
from vyre.frontend.source import func
from vyre.graph.breadth_first import search_coarsely
from vyre.graph.breadth_first_gpu import search_finely
from vyre.graph.edges import NO_ROW, NOTHING, Step, walk, walk_twice
from vyre.graph.frontier import STATE_SIZE, defer_rest, my_pieces, own_edges, room_for_pieces
from vyre.graph.graph import Graph
from vyre.graph.place import Place
from vyre.graph.queries import Queries
from vyre.ops.common import Int32, Static

# Rows are often sorted, and then a parent among this many first edges rules out all the others.
GLANCE = 8


@program
def search(
    offsets: Any,
    targets: Any,
    in_offsets: Any,
    in_sources: Any,
    enterable: Any,
    sources: Any,
    levels: Any,
    deepest: int,
    schedule: Static,
) -> None:
    """Fill in `levels`, as far as the level `deepest`."""
    edges = offsets, targets, in_offsets, in_sources
    if schedule.is_fine:
        search_finely(edges, sources, levels, deepest, schedule)
    else:
        search_coarsely((*edges, enterable), sources, levels, deepest, schedule)


@func
def smallest_parent(sources: Any, levels: Any, vertex: Int32, first: Int32, last: Int32) -> Int32:
    """Among the edges from `first` to `last`, or else a number above every vertex."""
    parent, above = len(levels), levels[vertex] - 1
    for edge in range(first, last):
        if sources[edge] < parent and levels[sources[edge]] == above:
            parent = sources[edge]
    return parent


@kernel
def propose_parents(
    in_offsets: In[i32],
    sources: In[i32],
    levels: In[i32],
    parents: Out[i32],
    pieces: Out[i32],
    state: InOut[i32],
    schedule: Static,
) -> None:
    vertex = global_id()
    parent = vertex if levels[vertex] == 0 else -1
    if levels[vertex] > 0:
        parent = smallest_parent(sources, levels, vertex, *own_edges(in_offsets, vertex, schedule))
        defer_rest(in_offsets, vertex, vertex, pieces, state, schedule)
    parents[vertex] = parent


@kernel
def improve_parents(
    sources: In[i32],
    levels: In[i32],
    parents: InOut[i32],
    pieces: In[i32],
    state: In[i32],
    schedule: Static,
) -> None:
    begin, end = my_pieces(state, schedule)
    for k in range(begin, end):
        parent = smallest_parent(sources, levels, pieces[k, 0], pieces[k, 1], pieces[k, 2])
        if parent < len(levels):
            atomic_min(parents, pieces[k, 0], parent)


@func
def propose_parent(data: Any, state: Any, vertex: Int32) -> Any:
    in_offsets, sources, levels, proposed, parents = data
    if levels[vertex] <= 0:
        parents[vertex] = vertex if levels[vertex] == 0 else -1
        return NO_ROW
    first, last = in_offsets[vertex], in_offsets[vertex + 1]
    rest = first + min(GLANCE, last - first)
    parents[vertex] = proposed[vertex] = smallest_parent(sources, levels, vertex, first, rest)
    return vertex, rest, last, NOTHING


@func
def improve_parent(data: Any, state: Any, vertex: Int32, edge: Int32) -> Any:
    _, sources, levels, proposed, parents = data
    if sources[edge] < proposed[vertex] and levels[sources[edge]] == levels[vertex] - 1:
        atomic_min(parents, vertex, sources[edge])
    return NOTHING


def find_parents(
    in_offsets: In[i32],
    sources: In[i32],
    levels: In[i32],
    proposed: InOut[i32],
    parents: InOut[i32],
    pieces: InOut[i32],
    state: InOut[i32],
    is_rest: bool,
    schedule: Static,
) -> None:
    step = Step(propose_parent, improve_parent, (in_offsets, sources, levels, proposed, parents))
    walk(step, 0, len(levels), pieces, state, is_rest, schedule)


@program
def choose_parents(
    in_offsets: Any, sources: Any, levels: Any, parents: Any, schedule: Static
) -> None:
    state = zeros(STATE_SIZE, i32)
    if schedule.is_fine:
        pieces, proposed = (
            room_for_pieces(levels.size, sources.size, schedule),
            empty(levels.size, i32),
        )
        walk_twice(
            find_parents, schedule, in_offsets, sources, levels, proposed, parents, pieces, state
        )
        return
    pieces = room_for_pieces(0, sources.size, schedule)
    propose_parents[levels.size](in_offsets, sources, levels, parents, pieces, state, schedule)
    improve_parents[schedule.lanes](sources, levels, parents, pieces, state, schedule)


def search_from(g: Graph, place: Place, backward: bool = False) -> Callable[[Any, Any], None]:
    """A function that takes checked sources, and fills in an array of levels."""
    out, into = g._rows(place, backward), g._rows(place, not backward)
    edges = out.offsets, out.targets, into.offsets, into.targets, into.occupied
    return partial(search, *edges, deepest=g.num_nodes, schedule=g._schedule(place))


def bfs(g: Graph, sources: Any, *, parents: bool = False) -> Any:
    """Each vertex's number of edges from the nearest source, or -1 if it is not reached.

    `sources` is a vertex or several. With two axes, each row is a search and has a row of results.
    With `parents`, returns `(levels, parents)`: a parent is the smallest predecessor one level up,
    a source is its own, and an unreached vertex has -1.
    """
    queries = Queries(g, sources)
    find_levels = search_from(g, queries.place)
    if not parents:
        return queries.run(find_levels, [i32])[0]
    into = g._rows(queries.place, backward=True)

    def with_parents(starts: Any, levels: Any, tree: Any) -> None:
        find_levels(starts, levels)
        choose_parents(into.offsets, into.targets, levels, tree, g._schedule(queries.place))

    return tuple(queries.run(with_parents, [i32, i32]))
