"""Sixteen searches by weight at once, by Bellman and Ford's method.

A vertex's distances lie side by side, so one read of an edge serves all the searches, as the lanes
of a CPU's vector. A step pulls into one block of the vertices, from those that have changed since
that block's last turn. So a sweep already uses what its earlier blocks found.

It takes about a sweep for every two edges on the longest of the shortest paths, so it pays only in
a shallow graph. Searches that have not ended after `SWEEPS` are left to run one by one. Any order
of relaxation ends at the same bits: see delta_steps.py.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from vyre import In, InOut, empty, global_id, i32, kernel, prefetch, program, u8, while_loop, zeros
from vyre.graph.checking import as_type
from vyre.graph.delta_steps import search
from vyre.graph.graph import Graph
from vyre.graph.path_trees import Steps
from vyre.graph.queries import Queries
from vyre.library import MAX_ELEMENTS, Static, enters_devices, on_host, runs
from vyre.toolkit import Rows, traverse

WIDTH = 16
WORTH_SHARING = 12  # So many searches at the end of a batch repay the sweeps.
PROBES, DEEPEST = 4, 40  # One of the first searches must show that the graph is shallow.
BLOCKS, SWEEPS = 8, 30  # The number of a step fits a byte.
FIRST_STEP = BLOCKS + 1
AHEAD = 16  # Distances are fetched for the edge that comes so much later.


class Searches(NamedTuple):
    into: Rows
    best: InOut[Any]  # A row for each vertex.
    pulled: InOut[Any]  # A row for each vertex of a block.
    changed: InOut[u8]  # The last step in which a vertex did.
    latest: InOut[i32]  # The last step in which any did.

    def vertex(self, step: Any) -> Any:
        return i32(step % BLOCKS * len(self.pulled) + global_id(0))


@kernel
def seed(sources: In[i32], s: Searches) -> None:
    vertex = sources[global_id(0), global_id(1)]
    s.best[vertex, global_id(0)], s.changed[vertex] = 0, FIRST_STEP - 1


@kernel
def pull(s: Searches, step: i32) -> None:
    into, vertex, lane = s.into, s.vertex(step), global_id(1)
    if vertex < len(s.best):
        least = s.best[vertex, lane]
        for edge in range(*into.span(vertex)):
            prefetch(s.best, (into.targets[min(edge + AHEAD, len(into.targets) - 1)], 0))
            if s.changed[source := into.targets[edge]] >= step - BLOCKS:
                distance = s.best[source, lane] + into.weights[edge]
                least = distance if distance < least else least
        s.pulled[global_id(0), lane] = least


@kernel
def settle(s: Searches, step: i32) -> None:
    vertex, lane = s.vertex(step), global_id(1)
    if vertex < len(s.best) and s.pulled[global_id(0), lane] < s.best[vertex, lane]:
        s.best[vertex, lane] = s.pulled[global_id(0), lane]
        s.changed[vertex], s.latest[0] = u8(step), step


@program
def search_together(into: Rows, sources: Any, distances: Any) -> Any:
    """Each row of the checked `sources` is a search. Returns whether some are unfinished."""
    count, real = into.num_nodes, distances.dtype
    best, pulled = empty((count, WIDTH), real), empty((runs(count, BLOCKS), WIDTH), real)
    s = Searches(into, best, pulled, zeros(count, u8), zeros(1, i32))
    step, goes_on = empty(1, i32), empty(1, bool)

    def one_step() -> None:
        pull[pulled.shape](s, step[0])
        settle[pulled.shape](s, step[0])
        step[:] += 1
        goes_on[:] = (s.latest >= step - BLOCKS) & (step < FIRST_STEP + BLOCKS * SWEEPS)

    best[:], step[:], s.latest[:], goes_on[:] = math.inf, FIRST_STEP, FIRST_STEP - 1, True
    seed[sources.shape](sources.astype(i32), s)
    while_loop(goes_on, one_step, None)
    distances[:] = best.T
    return s.latest[0] >= step[0] - BLOCKS


@program
def survey(rows: Rows, sources: Any, distances: Any, schedule: Static) -> Any:
    """Whether a finished search went deep, and whether it reached a large part of the vertices."""
    steps = empty(distances.size, i32)
    steps[:] = -1
    visitor = Steps(distances, steps)
    traverse(rows, sources, visitor, once=True, steps=DEEPEST + 1, schedule=schedule)
    return steps.max() > DEEPEST, 8 * (steps >= 0).sum() > steps.size


@enters_devices
def share_sweeps(g: Graph, rows: Rows, queries: Queries, distances: Any) -> int:
    """Fill in as many of a batch's first rows as is quicker this way, and return their number."""
    place, count, done = queries.place, len(queries.sources), 0
    if count < WIDTH or not 0 < g.num_nodes * WIDTH <= MAX_ELEMENTS:
        return 0
    if place.device.capabilities.is_gpu:  # The few lanes with a hub's row would hold up the rest.
        return 0
    with place.device:
        for done, sources in enumerate(queries.sources[:PROBES], 1):
            probe = rows, sources, distances[done - 1], g._schedule(place)
            search(*probe)
            is_deep, is_wide = map(on_host, survey(*probe))
            if is_deep or is_wide:
                break
        if is_deep or not is_wide:
            return done
        turned = g.reversed()._rows(place)
        into = turned.rows()._replace(weights=as_type(place, turned.weights, distances.dtype))
        while count - done >= WORTH_SHARING:
            end = min(done + WIDTH, count)
            some = slice(end - WIDTH, end)
            if on_host(search_together(into, place.hold(queries.given[some]), distances[some])):
                return some.start  # It has overwritten even the rows that were done.
            done = end
    return done
