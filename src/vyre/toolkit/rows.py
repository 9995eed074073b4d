"""A graph's edges, as kernels see them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from vyre.frontend.annotations import In, i32, u32

if TYPE_CHECKING:  # The host holds real arrays in these fields.
    Integers: TypeAlias = Any
    Words: TypeAlias = Any
else:
    Integers, Words = In[i32], In[u32]


class Rows(NamedTuple):
    """Compressed sparse rows: the edges of v are those from `offsets[v]` up to `offsets[v + 1]`."""

    offsets: Integers
    targets: Integers
    weights: Any  # None if the graph has none, as is `kinds`.
    kinds: Any
    occupied: Words  # The set of vertices whose rows are not empty.

    @property
    def num_nodes(self) -> Any:
        return self.offsets.size - 1

    @property
    def num_arcs(self) -> Any:
        """An undirected edge counts at both its ends."""
        return self.targets.size

    def span(self, vertex: Any) -> Any:
        """The position of its first edge, and the end of its row."""
        return self.offsets[vertex], self.offsets[vertex + 1]

    def degree(self, vertex: Any) -> Any:
        """The number of edges that leave the vertex."""
        return self.offsets[vertex + 1] - self.offsets[vertex]

    def target(self, vertex: Any, position: Any) -> Any:
        """Where the edge at `position`, which is one of the vertex's, leads."""
        return self.targets[position]


class Edge(NamedTuple):
    """The edge that a traversal gives to its visitor's `visit`."""

    source: Any
    target: Any
    position: Any  # In `rows`.
    step: Any  # The step in which the target would enter.
    rows: Any
    is_alone: Any  # Known at compile time: no other lane visits the target, so it needs no atomic.

    @property
    def weight(self) -> Any:
        if self.rows.weights is None:
            return 1
        return self.rows.weights[self.position]

    @property
    def kind(self) -> Any:
        if self.rows.kinds is None:
            return 0
        return self.rows.kinds[self.position]
