"""Each vertex's distinct neighbours in increasing order, without itself."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vyre import In, i32, i64, program, u8
from vyre.graph.building import sources_of
from vyre.graph.graph import Graph, part
from vyre.library import Place, Static, enters_devices

OUT, IN, BOTH = "out", "in", "both"


class Neighbours(NamedTuple):
    offsets: In[i32]
    targets: In[i32]
    ways: In[u8]  # 2 where `BOTH` of a directed graph found an edge each way, and otherwise 1.

    def span(self, vertex: Any) -> Any:
        return self.offsets[vertex], self.offsets[vertex + 1]

    def degree(self, vertex: Any) -> Any:
        return self.offsets[vertex + 1] - self.offsets[vertex]

    def target(self, vertex: Any, position: Any) -> Any:
        return self.targets[position]

    @property
    def num_nodes(self) -> Any:
        offsets: Any = self.offsets
        return offsets.size - 1

    @property
    def num_arcs(self) -> Any:
        targets: Any = self.targets
        return targets.size


@program
def simplify(src: Any, dst: Any, num_nodes: int, both_ways: Static) -> Any:
    """A key holds a vertex, its neighbour, and a bit for the direction."""
    src, dst = src.astype(i64), dst.astype(i64)
    keys = src << 32 | dst << 1
    keys = np.sort(np.concatenate([keys, dst << 32 | src << 1 | 1]) if both_ways else keys)
    pairs = keys >> 1
    is_last = pairs != np.concatenate([pairs[1:], np.full_like(pairs[:1], -1)])
    kept = keys[is_last & (keys >> 32 != pairs & 0x7FFFFFFF)]
    offsets = np.searchsorted(kept, np.arange(num_nodes + 1, dtype=i64) << 32).astype(i32)
    ways = np.ones_like(kept, dtype=u8)
    if both_ways:
        ways += keys[np.searchsorted(keys, kept & ~1)] != kept
    return offsets, (kept >> 1 & 0x7FFFFFFF).astype(i32), ways


@enters_devices
def _find(g: Graph, place: Place, side: str) -> Any:
    rows = g._rows(place)
    ends = sources_of(place, rows), rows.targets
    src, dst = ends[::-1] if side == IN else ends
    with place.device:
        return tuple(map(place.result, simplify(src, dst, g.num_nodes, side == BOTH)))


for _side in OUT, IN, BOTH:
    part(f"neighbours, {_side}")(partial(_find, side=_side))


def neighbours(g: Graph, place: Place, side: str = BOTH) -> Neighbours:
    """The graph keeps them."""
    found = g._derived(place, f"neighbours, {side if g.directed else OUT}")
    return Neighbours(*map(place.hold, found))
