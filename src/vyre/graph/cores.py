"""Core numbers, by peeling: remove the vertices of the least degree, and all that then fall to it.

A round looks only at the vertices that remain. A vertex remains for no more rounds than it has
neighbours, so all the rounds together take linear time.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from vyre import In, InOut, atomic_add, atomic_min, empty, i32, program, while_loop
from vyre.graph.graph import Graph, place_of
from vyre.graph.neighbours import neighbours
from vyre.library import Static, enters_devices
from vyre.toolkit import Edge, queue, select, traverse


class Remaining(NamedTuple):
    """Keeps the vertices that have no number yet, and finds their least degree."""

    degrees: In[i32]
    cores: In[i32]
    least: InOut[i32]

    def keeps(self, vertex: int) -> Any:
        if self.cores[vertex] >= 0:
            return False
        atomic_min(self.least, 0, self.degrees[vertex])
        return True


class Side(NamedTuple):
    degrees: In[i32]
    least: In[i32]
    is_above: bool

    def keeps(self, vertex: int) -> Any:
        return (self.degrees[vertex] > self.least[0]) == self.is_above


class Peeling(NamedTuple):
    degrees: InOut[i32]
    cores: InOut[i32]
    least: In[i32]

    def enter(self, vertex: int, step: int) -> None:
        self.cores[vertex] = self.least[0]

    def visit(self, edge: Edge) -> Any:
        if self.cores[edge.target] >= 0:
            return False
        if not edge.is_alone:
            return atomic_add(self.degrees, edge.target, -1) == self.least[0] + 1
        self.degrees[edge.target] = degree = self.degrees[edge.target] - 1
        return degree == self.least[0]


@program
def peel(rows: Any, schedule: Static) -> Any:
    count, degrees, least = rows.num_nodes, np.diff(rows.offsets), empty(1, i32)
    cores, above, rest, seeds = np.full_like(degrees, -1), queue(count), queue(count), queue(count)

    def one_round() -> None:
        least[0] = count
        select(above, Remaining(degrees, cores, least), rest, schedule=schedule)
        select(rest, Side(degrees, least, False), seeds, schedule=schedule)
        select(rest, Side(degrees, least, True), above, schedule=schedule)
        traverse(rows, seeds, Peeling(degrees, cores, least), once=True, schedule=schedule)

    least[0] = -1
    select(count, Side(degrees, least, True), above, schedule=schedule)
    while_loop(above.length, one_round, count + 1)
    return cores


@enters_devices
def core_numbers(g: Graph) -> Any:
    """For each vertex, the largest k such that it is in a subgraph where all have k neighbours.

    Directions, duplicate edges and self-loops are ignored.
    """
    place = place_of(g)
    with place.device:
        return place.result(peel(neighbours(g, place), g._schedule(place)))
