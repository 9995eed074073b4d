"""`bfs`: the levels of a breadth-first search, and a tree that does not depend on its schedule."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from vyre import In, InOut, Out, atomic_min, empty, global_id, i32, kernel, program, u32, zeros
from vyre.graph.batched_hops import WIDTH, search_together
from vyre.graph.checking import ALL_KINDS, mask_of
from vyre.graph.graph import Graph
from vyre.graph.queries import Queries
from vyre.library import Place, Static, enters_devices, on_host
from vyre.toolkit import Edge, Rows, for_edges, traverse

# Rows are often sorted, and then a parent among this many first edges rules out all the others.
GLANCE = 8
# Searches share their passes if there are this many, and one of the first shows that the graph is
# shallow: it reaches a large part of the vertices within this many levels.
WORTH_SHARING, PROBES, SHALLOW = 16, 4, 16


class Levels(NamedTuple):
    levels: Out[i32]
    kinds: u32  # A bit for each kind of edge to follow.

    def visit(self, edge: Edge) -> Any:
        return edge.rows.kinds is None or self.kinds >> edge.kind & 1 != 0

    def enter(self, vertex: int, step: int) -> None:
        self.levels[vertex] = step


@program
def search(
    out: Rows, into: Rows, sources: Any, result: Any, deepest: Any, kinds: u32, schedule: Static
) -> Any:
    """Fill in the levels, as far as the level `deepest`."""
    # A GPU would build its loop anew for each result, if the loop used that.
    levels = empty(result.size, i32) if schedule.is_fine else result
    levels[:] = -1
    visitor = Levels(levels, kinds)
    traverse(out, sources, visitor, once=True, reverse=into, steps=deepest, schedule=schedule)
    if schedule.is_fine:
        result[:] = levels


class Parents(NamedTuple):
    """It visits incoming edges, so an edge's source is the child."""

    rows: Rows
    levels: In[i32]
    proposed: InOut[i32]  # The best of a row's first edges.
    parents: InOut[i32]
    kinds: u32
    is_sorted: bool  # Then a row's first parent is its smallest.
    glance: Static

    def is_better(self, position: int, parent: int, level: int) -> Any:
        other = self.rows.targets[position]
        if other >= parent or self.levels[other] != level - 1:
            return False
        return self.rows.kinds is None or self.kinds >> self.rows.kinds[position] & 1 != 0

    def begin(self, vertex: int, first: int, last: int) -> Any:
        level = self.levels[vertex]
        if level <= 0:
            self.parents[vertex] = vertex if level == 0 else -1
            return last
        parent, rest = i32(len(self.levels)), first + min(self.glance, last - first)
        for position in range(first, rest):
            if self.is_better(position, parent, level):
                parent = self.rows.targets[position]
                if self.is_sorted:
                    rest = last
                    break
        self.parents[vertex] = parent
        if rest < last:
            self.proposed[vertex] = parent
        return rest

    def visit(self, edge: Edge) -> None:
        if self.is_better(edge.position, self.proposed[edge.source], self.levels[edge.source]):
            atomic_min(self.parents, edge.source, edge.target)


@program
def choose_parents(
    into: Rows, levels: Any, parents: Any, is_sorted: bool, kinds: u32, schedule: Static
) -> None:
    glance = GLANCE if schedule.is_fine else schedule.piece
    visitor = Parents(into, levels, empty(levels.size, i32), parents, kinds, is_sorted, glance)
    for_edges(into, visitor, schedule=schedule)


@program
def is_shallow(levels: Any) -> Any:
    return (levels.max() <= SHALLOW) & (8 * (levels >= 0).sum() > levels.size)


@kernel
def find_disorder(rows: Rows, is_found: Out[i32]) -> None:
    first, last = rows.span(global_id())
    if any(rows.targets[k - 1] > rows.targets[k] for k in range(first + 1, last)):
        is_found[0] = 1


@program
def has_disorder(rows: Rows) -> Any:
    find_disorder[rows.num_nodes](rows, is_found := zeros(1, i32))
    return is_found[0]


@enters_devices
def _are_sorted(g: Graph, place: Place, backward: bool) -> Any:
    @enters_devices
    def look(builder: Place) -> bool:
        with builder.device:
            return not on_host(has_disorder(g._rows(builder, backward).rows()))

    return g._derived(place, ("sorted", backward), look)


class Search:
    """Called with checked sources, it fills in levels and perhaps parents."""

    def __init__(
        self, g: Graph, place: Place, backward: bool = False, kinds: int = ALL_KINDS
    ) -> None:
        is_choosy = kinds != ALL_KINDS and g._has("kinds")
        self.out, self.into = (
            g._rows(place, way).rows(kinds=is_choosy) for way in (backward, not backward)
        )
        self.deepest = g.num_nodes if is_choosy or kinds & 1 else 0
        self.options = kinds, g._schedule(place)
        self.is_sorted = partial(_are_sorted, g, place, not backward)

    def __call__(self, sources: Any, levels: Any, parents: Any = None) -> None:
        search(self.out, self.into, sources, levels, self.deepest, *self.options)
        if parents is not None:
            self.find_parents(levels, parents)

    def find_parents(self, levels: Any, parents: Any) -> None:
        choose_parents(self.into, levels, parents, self.is_sorted(), *self.options)

    @enters_devices
    def batch(self, queries: Queries, with_parents: bool) -> list[Any]:
        place, count, done, shares = queries.place, len(queries.sources), 0, False
        levels, *parents = results = [
            place.empty(queries.shape, i32) for _ in range(1 + with_parents)
        ]
        with place.device:
            while done < count:
                if shares and count - done >= WORTH_SHARING:
                    part = slice(done, min(done + WIDTH, count))
                    search_together(
                        self.out, place.hold(queries.given[part]), levels[part], *self.options
                    )
                    done = part.stop
                else:
                    self(queries.sources[done], levels[done])
                    shares = shares or (done < PROBES and bool(on_host(is_shallow(levels[done]))))
                    done += 1
            for k in range(count if with_parents else 0):
                self.find_parents(levels[k], parents[0][k])
        return [place.result(result) for result in results]


def bfs(
    g: Graph, sources: Any, *, parents: bool = False, backward: bool = False, kinds: Any = None
) -> Any:
    """Each vertex's number of edges from the nearest source, or -1 if it is not reached.

    `sources` is a vertex or several. With two axes, each row is a search and has a row of results.
    With `parents`, returns `(levels, parents)`: a parent is the smallest predecessor one level up,
    a source is its own, and an unreached vertex has -1. `backward` follows edges against their
    direction, and `kinds` lists the kinds of edge to follow.
    """
    queries = Queries(g, sources)
    find = Search(g, queries.place, bool(backward), mask_of(kinds))
    if queries.is_batch and len(queries.sources) > WORTH_SHARING and find.deepest:
        results = find.batch(queries, bool(parents))
    else:
        results = queries.run(find, [i32, i32] if parents else [i32])
    return tuple(results) if parents else results[0]
