"""The tree of shortest paths, from their distances.

An edge is tight if it ends a shortest path. Edges of no length can be tight both ways, so a parent
must also be one step nearer in a search along the tight edges. Then parents never form a cycle.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from vyre import In, InOut, Out, atomic_min, empty, func, global_id, i32, kernel, program
from vyre.library import Static
from vyre.toolkit import Edge, Rows, for_edges, traverse


@func
def is_tight(edge: Any, distances: Any) -> Any:
    distance = distances[edge.source] + distances.dtype(edge.weight)
    return distance == distances[edge.target] and distance < math.inf


class Steps(NamedTuple):
    distances: In[float]
    steps: Out[i32]

    def visit(self, edge: Edge) -> Any:
        return is_tight(edge, self.distances)

    def enter(self, vertex: int, step: int) -> None:
        self.steps[vertex] = step


class Parents(NamedTuple):
    distances: In[float]
    steps: In[i32]
    parents: InOut[i32]

    def begin(self, vertex: int, first: int, last: int) -> Any:
        return first if self.steps[vertex] >= 0 else last

    def visit(self, edge: Edge) -> None:
        is_next = self.steps[edge.target] == self.steps[edge.source] + 1
        if is_next and is_tight(edge, self.distances):
            atomic_min(self.parents, edge.target, edge.source)


@kernel
def start_parents(steps: In[i32], parents: Out[i32]) -> None:
    vertex = global_id()
    parents[vertex] = len(steps) if steps[vertex] > 0 else vertex if steps[vertex] == 0 else -1


@program
def find_parents(rows: Rows, sources: Any, distances: Any, parents: Any, schedule: Static) -> None:
    steps = empty(parents.size, i32)
    steps[:] = -1
    traverse(rows, sources, Steps(distances, steps), once=True, schedule=schedule)
    start_parents[parents.size](steps, parents)
    for_edges(rows, Parents(distances, steps, parents), schedule=schedule)
