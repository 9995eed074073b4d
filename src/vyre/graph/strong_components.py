"""Strongly connected components.

Most large graphs have one giant component: all that a hub both reaches and is reached from. Two
parallel searches find it. One lane then finds the others with Tarjan's algorithm, which is linear
on any graph, where more searches would be quadratic on a chain of small cycles.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from vyre import In, InOut, Out, empty, global_id, i32, kernel, program, zeros
from vyre.graph.checking import ALL_KINDS
from vyre.graph.components import connected_components
from vyre.graph.graph import Graph, place_of
from vyre.graph.hops import search
from vyre.library import Static, enters_devices
from vyre.toolkit import Rows

OPEN = -1


@kernel
def list_giant(ahead: In[i32], behind: In[i32], members: Out[i32]) -> None:
    vertex = global_id()
    members[vertex] = vertex if min(ahead[vertex], behind[vertex]) >= 0 else len(members)


@kernel
def label_easy(out: Rows, into: Rows, members: In[i32], giant: i32, labels: Out[i32]) -> None:
    """A vertex that no edge enters, or none leaves, is a component by itself."""
    vertex = global_id()
    is_alone = min(out.degree(vertex), into.degree(vertex)) == 0
    labels[vertex] = giant if members[vertex] == vertex else vertex if is_alone else OPEN


class Tarjan(NamedTuple):
    rows: Rows
    labels: InOut[i32]
    heights: InOut[i32]  # 1 more than a vertex's place in `stack`, or 0 before it is met.
    lows: InOut[i32]  # The least height that it is known to reach.
    cursors: InOut[i32]  # Its next edge.
    parents: InOut[i32]
    stack: InOut[i32]

    def open(self, vertex: int, parent: int, height: int) -> Any:
        self.stack[height], self.parents[vertex] = vertex, parent
        self.heights[vertex] = self.lows[vertex] = height + 1
        self.cursors[vertex] = self.rows.offsets[vertex]
        return height + 1

    def close(self, vertex: int, height: int) -> Any:
        """Label the component that `vertex` is the root of, which is the top of the stack."""
        bottom, smallest = self.heights[vertex] - 1, vertex
        for k in range(bottom, height):
            smallest = min(smallest, self.stack[k])
        for k in range(bottom, height):
            self.labels[self.stack[k]] = smallest
        return bottom

    def search(self, vertex: Any) -> None:
        height = self.open(vertex, -1, i32(0))
        while vertex >= 0:
            position = self.cursors[vertex]
            if position < self.rows.offsets[vertex + 1]:
                self.cursors[vertex], target = position + 1, self.rows.targets[position]
                if self.labels[target] != OPEN:
                    continue
                if self.heights[target]:
                    self.lows[vertex] = min(self.lows[vertex], self.heights[target])
                else:
                    vertex, height = target, self.open(target, vertex, height)
                continue
            low, parent = self.lows[vertex], self.parents[vertex]
            if low == self.heights[vertex]:
                height = self.close(vertex, height)
            else:
                self.lows[parent] = min(self.lows[parent], low)
            vertex = parent


@kernel
def label_rest(tarjan: Tarjan) -> None:
    for vertex in range(len(tarjan.labels)):
        if tarjan.labels[vertex] == OPEN:
            tarjan.search(i32(vertex))


@program
def label(out: Rows, into: Rows, schedule: Static) -> Any:
    count = out.num_nodes
    hub = np.argmax(np.minimum(np.diff(out.offsets), np.diff(into.offsets)))
    ahead, behind, members, labels = (empty(count, i32) for _ in range(4))
    search(out, into, hub, ahead, count, ALL_KINDS, schedule)
    search(into, out, hub, behind, count, ALL_KINDS, schedule)
    list_giant[count](ahead, behind, members)
    label_easy[count](out, into, members, members.min(), labels)
    label_rest[1](Tarjan(out, labels, zeros(count, i32), *(empty(count, i32) for _ in range(4))))
    return labels


@enters_devices
def strongly_connected_components(g: Graph) -> Any:
    """For each vertex, the smallest vertex that it both reaches and is reached from."""
    place = place_of(g)
    if not (g.directed and g._has_nodes()):
        return connected_components(g)
    out, into = g._rows(place).rows(), g._rows(place, backward=True).rows()
    with place.device:
        return place.result(label(out, into, g._schedule(place)))
