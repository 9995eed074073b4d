"""Up to 32 breadth-first searches in one traversal, with a bit for each.

An edge is followed once for all the searches that reach it in the same step. That pays in a shallow
graph, where there are few steps to choose from.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from vyre import In, InOut, Out, atomic_or, ctz, global_id, i32, kernel, program, u32, zeros
from vyre.library import Static
from vyre.toolkit import Edge, Rows, traverse

WIDTH = 32


class Searches(NamedTuple):
    arrived: InOut[u32]
    known: InOut[u32]  # `arrived`, as it was before the step.
    levels: Out[i32]
    kinds: u32

    def enter(self, vertex: int, step: int) -> None:
        new = self.arrived[vertex] & ~self.known[vertex]
        self.known[vertex] = self.arrived[vertex]
        while new:
            self.levels[ctz(new), vertex] = step
            new &= new - 1

    def visit(self, edge: Edge) -> Any:
        """A search that came to the source in an earlier step has come to the target too."""
        new = self.known[edge.source] & ~self.known[edge.target]
        if not new or (edge.rows.kinds is not None and not self.kinds >> edge.kind & 1):
            return False
        atomic_or(self.arrived, edge.target, new)
        return True


@kernel
def seed(sources: In[i32], arrived: InOut[u32]) -> None:
    atomic_or(arrived, sources[global_id(0), global_id(1)], u32(1) << global_id(0))


@program
def search_together(rows: Rows, sources: Any, levels: Any, kinds: u32, schedule: Static) -> None:
    """Each row of the checked `sources` is a search."""
    sources, arrived = sources.astype(i32), zeros(rows.num_nodes, u32)
    seed[sources.shape](sources, arrived)
    levels[:] = -1
    traverse(
        rows, sources, Searches(arrived, np.zeros_like(arrived), levels, kinds), schedule=schedule
    )
