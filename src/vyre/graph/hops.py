"""`bfs`: the levels of a breadth-first search, and a tree that does not depend on its schedule."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from vyre.api.kernel import kernel
from vyre.api.program import program
from vyre.api.temporaries import zeros
from vyre.frontend.annotations import In, InOut, Out, i32
from vyre.frontend.intrinsics import atomic_min, global_id
from vyre.frontend.source import func
from vyre.graph.breadth_first import search
from vyre.graph.frontier import STATE_SIZE, defer_rest, my_pieces, own_edges, room_for_pieces
from vyre.graph.graph import Graph
from vyre.graph.place import Place
from vyre.graph.queries import Queries
from vyre.ops.common import Static


@func
def smallest_parent(sources: Any, levels: Any, vertex: int, first: int, last: int) -> int:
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


@program
def choose_parents(
    in_offsets: Any, sources: Any, levels: Any, parents: Any, schedule: Static
) -> None:
    pieces, state = room_for_pieces(0, sources.size, schedule), zeros(STATE_SIZE, i32)
    propose_parents[levels.size](in_offsets, sources, levels, parents, pieces, state, schedule)
    improve_parents[schedule.lanes](sources, levels, parents, pieces, state, schedule)


def search_from(g: Graph, place: Place) -> Callable[[Any, Any], None]:
    """A function that takes checked sources, and fills in an array of levels."""
    out, into = g._rows(place), g._rows(place, backward=True)
    edges = out.offsets, out.targets, into.offsets, into.targets, into.occupied
    return partial(search, *edges, deepest=g.num_nodes, schedule=g._schedule(place))


def bfs(g: Graph, sources: Any, *, parents: bool = False) -> Any:
    """Each vertex's number of edges from the nearest source, or -1 if it is not reached.

    `sources` is a vertex or several. With two axes, each row is a search and has a row of results.
    With `parents`, returns `(levels, parents)`: a parent is the smallest predecessor one level up,
    a source is its own, and an unreached vertex has -1.
    """
    queries = Queries(g, sources)
    walk = search_from(g, queries.place)
    if not parents:
        return queries.run(walk, [i32])[0]
    into = g._rows(queries.place, backward=True)

    def with_parents(starts: Any, levels: Any, tree: Any) -> None:
        walk(starts, levels)
        choose_parents(into.offsets, into.targets, levels, tree, g._schedule(queries.place))

    return tuple(queries.run(with_parents, [i32, i32]))
