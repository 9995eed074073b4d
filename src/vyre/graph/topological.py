"""Topological levels, by Kahn's algorithm: a vertex is ready when its last predecessor is done."""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre import In, InOut, Out, atomic_add, empty, i32, kernel, program
from vyre.errors import Code, InputError, brief
from vyre.graph.graph import Graph, place_of
from vyre.library import Static, enters_devices, on_host
from vyre.toolkit import Edge, Rows, queue, select, traverse


class Peeling(NamedTuple):
    in_offsets: In[i32]
    waiting: InOut[i32]  # For how many edges.
    levels: Out[i32]

    def keeps(self, vertex: int) -> Any:
        self.waiting[vertex] = count = self.in_offsets[vertex + 1] - self.in_offsets[vertex]
        self.levels[vertex] = -1
        return count == 0

    def visit(self, edge: Edge) -> Any:
        if not edge.is_alone:
            return atomic_add(self.waiting, edge.target, -1) == 1
        self.waiting[edge.target] = count = self.waiting[edge.target] - 1
        return count == 0

    def enter(self, vertex: int, step: int) -> None:
        self.levels[vertex] = step


@kernel
def find_cycle(
    into: Rows, levels: In[i32], peeled: In[i32], waiting: InOut[i32], on_cycle: Out[i32]
) -> None:
    """A vertex without a level has a predecessor without one, so walking back comes round."""
    vertex = -1
    if peeled[0] < len(levels):
        vertex = 0
        while levels[vertex] >= 0:
            vertex += 1
        while waiting[vertex]:
            waiting[vertex], edge = 0, into.offsets[vertex]
            while levels[into.targets[edge]] >= 0:
                edge += 1
            vertex = into.targets[edge]
    on_cycle[0] = vertex


@program
def peel(out: Rows, into: Rows, levels: Any, schedule: Static) -> Any:
    """Returns a vertex on a cycle, or -1."""
    peeling, ready = Peeling(into.offsets, empty(levels.size, i32), levels), queue(levels.size)
    select(levels.size, peeling, ready, schedule=schedule)
    peeled: Any = traverse(out, ready, peeling, once=True, schedule=schedule)
    on_cycle = empty(1, i32)
    find_cycle[1](into, levels, peeled.length, peeling.waiting, on_cycle)
    return on_cycle[0]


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
        on_cycle = peel(out.rows(), into.rows(), levels, g._schedule(place))
    if place.is_traced:
        refuse_cycle[1](on_cycle)
    elif (vertex := int(on_host(on_cycle))) >= 0:
        name = vertex if g._labels is None else g.labels[vertex : vertex + 1].tolist()[0]
        fix = "remove one of its edges." if g.directed else "make the graph directed."
        raise InputError(Code.CYCLE, f"the graph has a cycle through vertex {brief(name)}", fix)
    return place.result(levels)
