"""The incoming edges of a graph whose vertices are renumbered by falling in-degree.

An algorithm that sweeps over every edge many times gains twice from it. Neighbouring rows have the
same length, so their loops are predictable and lanes stay in step. And where a few vertices have
most of the edges, their values come to share a few cache lines.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre import In, InOut, Out, clz, empty, global_id, i32, kernel, program, u8
from vyre.graph.graph import Graph, part
from vyre.graph.rows import degree, row_of
from vyre.graph.staging import stage
from vyre.library import MAX_ELEMENTS, Place, Static, enters_devices, own_run, runs
from vyre.ops import cumsum, sort_by_key

_EXACT = 224
_WORTH_STAGING = 4


class ByDegree(NamedTuple):
    numbers: Any  # Each vertex's new number. The other arrays are in the new order.
    out_degrees: Any
    offsets: Any
    sources: Any  # A vertex, or a slot after the vertices: see staging.py.
    far: Any  # Each slot's vertex.


@kernel
def make_keys(in_offsets: In[i32], keys: Out[u8], vertices: Out[i32]) -> None:
    """Above `_EXACT`, degrees of one bit length share a key."""
    vertex, count = global_id(), degree(in_offsets, global_id())
    rank = count if count < _EXACT else _EXACT + 31 - clz(count)
    keys[vertex], vertices[vertex] = u8(255 - rank), vertex


@kernel
def number(
    order: In[i32],
    offsets: In[i32],
    in_offsets: In[i32],
    numbers: Out[i32],
    out_degrees: Out[i32],
    lengths: Out[i32],
) -> None:
    new = global_id()
    old = order[new]
    numbers[old], out_degrees[new] = new, degree(offsets, old)
    lengths[new + 1] = degree(in_offsets, old)
    if new == 0:
        lengths[0] = 0


@kernel
def move_rows(
    order: In[i32],
    numbers: In[i32],
    in_offsets: In[i32],
    sources: In[i32],
    cached: i32,
    to_offsets: In[i32],
    to_sources: InOut[i32],
    run: Static,
) -> None:
    """An edge gets `~source` if it is far: not from a hub, nor between near numbers."""
    begin, end = own_run(len(sources), run)
    row = row_of(to_offsets, begin)
    while begin < end:
        stop, shift = min(end, to_offsets[row + 1]), in_offsets[order[row]] - to_offsets[row]
        for edge in range(begin, stop):
            to_sources[edge] = numbers[sources[i32(edge + shift)]]
        # A loop of its own, so that more of the reads above wait together.
        for edge in range(begin, stop if cached < len(order) else begin):
            is_near = abs(sources[i32(edge + shift)] - order[row]) < cached // 4
            source = to_sources[edge]
            to_sources[edge] = source ^ -i32((source >= cached) & (not is_near))
        begin, row = stop, row + 1


@program
def _renumber(offsets: Any, in_offsets: Any, sources: Any, cached: int, run: Static) -> Any:
    count = offsets.size - 1
    vertices, numbers, out_degrees = (empty(count, i32) for _ in range(3))
    keys, lengths, to_sources = empty(count, u8), empty(count + 1, i32), empty(sources.size, i32)
    make_keys[count](in_offsets, keys, vertices)
    _, order = sort_by_key(keys, vertices)
    number[count](order, offsets, in_offsets, numbers, out_degrees, lengths)
    to_offsets, spans = cumsum(lengths, dtype=i32), runs(sources.size, run)
    move_rows[spans](order, numbers, in_offsets, sources, cached, to_offsets, to_sources, run)
    return numbers, out_degrees, to_offsets, to_sources


@part("edges by degree")
@enters_devices
def renumber(g: Graph, place: Place) -> ByDegree:
    """For a graph that has a vertex."""
    offsets, into = place.hold(g._out.offsets), g._rows(place, backward=True)
    count, edges = len(offsets) - 1, len(into.targets)
    schedule = place.schedule(count + edges)
    is_staged = edges and count > _WORTH_STAGING * schedule.cached and count + edges <= MAX_ELEMENTS
    with place.device:
        cached = schedule.cached if is_staged else count
        *rest, sources = _renumber(offsets, *into[:2], cached, schedule.run)
        far = stage(place, sources, count) if is_staged else place.empty(0, i32)
    return ByDegree._make(map(place.result, (*rest, sources, far)))
