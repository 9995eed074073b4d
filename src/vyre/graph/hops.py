"""`bfs`: the levels of a breadth-first search, and a tree that does not depend on its schedule."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from vyre import (
    InOut,
    Out,
    atomic_cas,
    atomic_min,
    empty,
    global_id,
    i32,
    kernel,
    prefetch,
    program,
    u32,
    zeros,
)
from vyre.graph.batched_hops import WIDTH, search_together
from vyre.graph.building import transpose
from vyre.graph.checking import ALL_KINDS, mask_of
from vyre.graph.graph import Graph, part
from vyre.graph.queries import Queries
from vyre.graph.rows import Stored
from vyre.library import Place, Static, enters_devices, on_host
from vyre.toolkit import Edge, Rows, traverse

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


class Tree(NamedTuple):
    """A push offers every parent. A pull stops at the first, so its rows must be sorted."""

    levels: Levels
    parents: InOut[i32]

    def visit(self, edge: Edge) -> Any:
        if not self.levels.visit(edge):
            return False
        if edge.is_alone:
            self.parents[edge.target] = i32(min(u32(self.parents[edge.target]), u32(edge.source)))
        elif atomic_cas(self.parents, edge.target, -1, edge.source) > edge.source:
            atomic_min(self.parents, edge.target, edge.source)
        return True

    def enter(self, vertex: int, step: int) -> None:
        self.levels.enter(vertex, step)
        if step == 0:
            self.parents[vertex] = vertex

    def prefetch(self, vertex: int) -> None:
        prefetch(self.parents, vertex)


@program
def grow_tree(
    out: Rows, into: Rows, sources: Any, results: Any, deepest: Any, kinds: u32, schedule: Static
) -> None:
    levels, parents = results
    levels[:], parents[:] = -1, -1
    visitor = Tree(Levels(levels, kinds), parents)
    traverse(out, sources, visitor, once=True, reverse=into, steps=deepest, schedule=schedule)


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
def _sort_rows(g: Graph, place: Place, backward: bool) -> Stored:
    """Turning the rows of the other direction round sorts them."""
    with place.device:
        if on_host(has_disorder(g._rows(place, backward).rows())):
            return transpose(place, g._rows(place, not backward)).moved(place.result)
    return g._edges(place, backward)


part("sorted edges")(partial(_sort_rows, backward=False))
part("sorted incoming edges")(partial(_sort_rows, backward=True))


def _sorted_rows(g: Graph, place: Place, backward: bool) -> Stored:
    name = "sorted incoming edges" if backward and g.directed else "sorted edges"
    return Stored(*map(place.hold, g._derived(place, name)))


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
        self._sorting = g, place, not backward

    def sorted_into(self) -> Rows:
        return _sorted_rows(*self._sorting).rows(kinds=self.into.kinds is not None)

    def __call__(self, sources: Any, levels: Any, parents: Any = None) -> None:
        if parents is None:
            search(self.out, self.into, sources, levels, self.deepest, *self.options)
        else:
            results = levels, parents
            grow_tree(self.out, self.sorted_into(), sources, results, self.deepest, *self.options)

    @enters_devices
    def run(self, queries: Queries, parents: bool) -> list[Any]:
        """The levels and perhaps the parents of all the queries, as arrays of their place."""
        place, count, dtypes = queries.place, len(queries.sources), [i32] * (1 + parents)
        if not (queries.is_batch and count > WORTH_SHARING and self.deepest):
            return queries.run(self, dtypes)
        results, done, shares = [place.empty(queries.shape, dtype) for dtype in dtypes], 0, False
        with place.device:
            while done < count:
                if shares and count - done >= WORTH_SHARING:
                    some = slice(done, min(done + WIDTH, count))
                    into = self.sorted_into() if parents else self.into
                    sources, own = place.hold(queries.given[some]), tuple(r[some] for r in results)
                    too_deep = int(on_host(search_together(into, sources, own, *self.options)))
                    for k in range(done, some.stop):
                        if too_deep >> k - done & 1:
                            self(queries.sources[k], *(result[k] for result in results))
                    done = some.stop
                else:
                    own = tuple(result[done] for result in results)
                    self(queries.sources[done], *own)
                    shares = shares or (done < PROBES and bool(on_host(is_shallow(own[0]))))
                    done += 1
        return results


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
    results = [queries.place.result(result) for result in find.run(queries, bool(parents))]
    return tuple(results) if parents else results[0]
