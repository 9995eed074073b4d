"""Keep a sweep over the edges within the cache, when the vertices' values outgrow it.

A sweep that misses the cache at one edge in ten waits for each miss by itself. So each far edge
gets a slot of its own after the vertices, and points there instead. Before a sweep, `fill` copies
the values into the slots. The slots are sorted by segment of vertices, so `fill` reads one segment
at a time, and then by edge, so the sweep reads them as a few streams. No sum changes its order.
"""

from __future__ import annotations

from typing import Any

from vyre import In, InOut, Out, f32, global_id, i32, kernel, local
from vyre.library import Place, on_host, own_run, runs
from vyre.ops import cumsum

SEGMENTS = 16
RUN = 1 << 14


@kernel
def count_far(sources: In[i32], shift: i32, counts: Out[i32]) -> None:
    begin, end = own_run(len(sources), RUN)
    tally = local(i32, SEGMENTS)
    for edge in range(begin, end):
        if sources[edge] < 0:
            tally[~sources[edge] >> shift] += 1
    for segment in range(SEGMENTS):
        counts[segment * (len(counts) // SEGMENTS) + global_id()] = tally[segment]


@kernel
def give_slots(
    sources: InOut[i32], shift: i32, counts: In[i32], ends: In[i32], num_nodes: i32, far: Out[i32]
) -> None:
    begin, end = own_run(len(sources), RUN)
    slots = local(i32, SEGMENTS)
    for segment in range(SEGMENTS):
        k = segment * (len(counts) // SEGMENTS) + global_id()
        slots[segment] = ends[k] - counts[k]
    for edge in range(begin, end):
        if (vertex := ~sources[edge]) >= 0:
            slot = slots[vertex >> shift]
            far[slot], sources[edge], slots[vertex >> shift] = vertex, num_nodes + slot, slot + 1


def stage(place: Place, sources: Any, num_nodes: int) -> Any:
    """Give a slot to each edge that holds `~vertex`. Returns each slot's vertex."""
    grid, shift = runs(len(sources), RUN), ((num_nodes - 1) // SEGMENTS).bit_length()
    counts = place.empty(SEGMENTS * grid, i32)
    count_far[grid](sources, shift, counts)
    ends = cumsum(counts, dtype=i32)
    far = place.empty(int(on_host(ends[-1])), i32)
    give_slots[grid](sources, shift, counts, ends, num_nodes, far)
    return far


@kernel
def fill(far: In[i32], values: InOut[f32]) -> None:
    values[i32(len(values) - len(far) + global_id())] = values[far[global_id()]]
