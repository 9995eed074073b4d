"""Sort edges into rows.

The sort is stable, so a row keeps the order of its edges on every device, and so does every sum
over it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre import In, Out, global_id, i32, kernel, u8, u32
from vyre.errors import Code, LimitError
from vyre.graph.rows import Stored, bit, degree, row_of
from vyre.library import MAX_ELEMENTS, Int32, Place, Static, enters_devices, own_run, runs
from vyre.toolkit import group_by


@kernel
def find_occupied(offsets: In[i32], occupied: Out[u32]) -> None:
    first, word = Int32(32 * global_id()), u32(0)
    for vertex in range(first, min(first + 32, len(offsets) - 1)):
        word |= bit(vertex) if degree(offsets, vertex) else 0
    occupied[global_id()] = word


@kernel
def list_sources(offsets: In[i32], sources: Out[i32], run: Static) -> None:
    begin, end = own_run(len(sources), run)
    vertex = row_of(offsets, begin)
    for edge in range(begin, end):
        if offsets[vertex + 1] <= edge:
            vertex += 1
            if offsets[vertex + 1] <= edge:  # There may be a long run of empty rows.
                vertex = row_of(offsets, edge)
        sources[edge] = vertex


class Ends(NamedTuple):
    """Each edge has one end or two, but the second of a self-loop is in no row."""

    src: In[Any]
    dst: In[Any]
    weights: Any  # None if there are none, as is `kinds`.
    kinds: Any
    both_ways: Static

    def edge(self, k: int) -> Any:
        """Its number, the vertex at this end, and the other."""
        if not self.both_ways:
            return k, i32(self.src[k]), i32(self.dst[k])
        u, v = i32(self.src[k >> 1]), i32(self.dst[k >> 1])
        return k >> 1, (-1 if u == v else v) if k & 1 else u, u if k & 1 else v

    def key(self, k: int) -> Any:
        return self.edge(k)[1]

    def values(self, k: int) -> Any:
        edge, _, target = self.edge(k)
        values: Any = (target,)
        if self.weights is not None:
            values += (self.weights[edge],)
        if self.kinds is not None:
            values += (self.kinds[edge],)
        return values


@enters_devices
def build(
    place: Place, num_nodes: int, edges: tuple[Any, ...], weight_type: Any, both_ways: bool
) -> Stored:
    """`edges` has the checked sources, targets, weights and kinds, of any types."""
    src, dst, *extras = edges
    if (size := len(src) << both_ways) > MAX_ELEMENTS:
        message = f"the graph has more than {MAX_ELEMENTS:,} edges, counting both directions"
        raise LimitError(Code.TOO_MANY_ELEMENTS, message, "split it.")
    weights, kinds = (column if len(column) else None for column in extras)
    typed = list(zip(extras, (weight_type, u8), strict=True))
    dtypes = [i32, *(dtype for column, dtype in typed if len(column))]
    ends = Ends(src, dst, weights, kinds, both_ways)
    offsets, targets, *rest = group_by(ends, size, num_nodes, dtypes, place)
    extras = [rest.pop(0) if len(column) else place.empty(0, dtype) for column, dtype in typed]
    occupied = place.empty(runs(num_nodes, 32), u32)
    with place.device:
        find_occupied[len(occupied)](offsets, occupied)
    return Stored._make((offsets, targets, *extras, occupied))


@enters_devices
def sources_of(place: Place, rows: Stored) -> Any:
    """The vertex that each edge leaves."""
    sources = place.empty(len(rows.targets), i32)
    run = place.schedule(len(sources)).run
    with place.device:
        list_sources[runs(len(sources), run)](rows.offsets, sources, run)
    return sources


def transpose(place: Place, rows: Stored, weighted: bool = False) -> Stored:
    """The rows of incoming edges."""
    weights = rows.weights if weighted else rows.weights[:0]
    edges = rows.targets, sources_of(place, rows), weights, rows.kinds
    return build(place, len(rows.offsets) - 1, edges, rows.weights.dtype, False)
