"""Sort edges into rows.

The sort is stable, so a row keeps the order of its edges on every device, and so does every sum
over it. A counting sort takes the least memory, but gives each row to one lane, so a GPU sorts the
edges' ends with `vy.ops` instead.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre import In, Out, empty, global_id, i32, kernel, program, u8, u32
from vyre.graph.counting_sort import by_counting
from vyre.graph.rows import Stored, bit, copy_edge, degree, row_of
from vyre.library import MAX_ELEMENTS, Int32, Place, Static, enters_devices, on_host, own_run, runs
from vyre.ops import sort_by_key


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


@kernel
def list_ends(
    src: In[Any], dst: In[Any], ways: i32, num_nodes: i32, keys: Out[i32], ends: Out[i32]
) -> None:
    """Each edge has one end or two. The second of a self-loop goes after the last row."""
    edge, is_second = divmod(i32(global_id()), ways)
    u, v = i32(src[edge]), i32(dst[edge])
    keys[global_id()] = (num_nodes if u == v else v) if is_second else u
    ends[global_id()] = global_id()


@kernel
def take_ends(
    src: In[Any],
    dst: In[Any],
    weights: In[Any],
    kinds: In[Any],
    ways: i32,
    ends: In[i32],
    to_targets: Out[i32],
    to_weights: Out[Any],
    to_kinds: Out[u8],
) -> None:
    edge, is_second = divmod(ends[global_id()], ways)
    to_targets[global_id()] = i32(src[edge]) if is_second else i32(dst[edge])
    copy_edge(weights, kinds, edge, to_weights, to_kinds, global_id())


@program
def sort_ends(src: Any, dst: Any, ways: int, offsets: Any) -> Any:
    keys, ends = empty(ways * src.size, i32), empty(ways * src.size, i32)
    list_ends[keys.size](src, dst, ways, offsets.size - 1, keys, ends)
    keys, ends = sort_by_key(keys, ends)
    offsets[:] = np.searchsorted(keys, np.arange(offsets.size, dtype=i32))
    return ends


def _by_sorting(place: Place, num_nodes: int, edges: Any, ways: int, columns: Any) -> Any:
    offsets = place.empty(num_nodes + 1, i32)
    ends = sort_ends(*edges[:2], ways, offsets)
    ordered = columns(int(on_host(offsets[-1:])[0]))
    take_ends[len(ordered[0])](*edges, ways, ends, *ordered)
    return offsets, ordered


@enters_devices
def build(
    place: Place, num_nodes: int, edges: tuple[Any, ...], weight_type: Any, both_ways: bool
) -> Stored:
    """`edges` has the checked sources, targets, weights and kinds, of any types."""
    (src, _, weights, kinds), ways = edges, 2 if both_ways else 1

    def columns(count: int) -> tuple[Any, Any, Any]:
        return (
            place.empty(count, i32),
            place.empty(count if len(weights) else 0, weight_type),
            place.empty(count if len(kinds) else 0, u8),
        )

    is_fine = place.schedule(num_nodes + len(src)).is_fine
    arrange = _by_sorting if is_fine and ways * len(src) <= MAX_ELEMENTS else by_counting
    with place.device:
        offsets, ordered = arrange(place, num_nodes, edges, ways, columns)
        occupied = place.empty(runs(num_nodes, 32), u32)
        find_occupied[len(occupied)](offsets, occupied)
    return Stored._make((offsets, *ordered, occupied))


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
