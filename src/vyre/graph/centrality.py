"""Betweenness, by Brandes's algorithm.

A search lists the vertices by level. One sweep down the levels counts shortest paths, and one back
up shares out the credit. A vertex sums over its neighbours in their order, so no result depends on
the schedule. It need not test their levels: a level's values appear only once the level is done,
so those of the wrong neighbours are still 0.

A road map has more shortest paths than an f64 can count, so a count has an exponent of its own.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vyre import (
    In,
    InOut,
    Out,
    empty,
    f64,
    func,
    global_id,
    i32,
    kernel,
    prefetch,
    program,
    while_loop,
    zeros,
)
from vyre.errors import Code
from vyre.graph.checking import ALL_KINDS, vertices
from vyre.graph.graph import Graph, place_of
from vyre.graph.hops import Levels
from vyre.graph.neighbours import IN, OUT, Neighbours, neighbours
from vyre.library import Int32, Static, as_numbers, call, enters_devices
from vyre.toolkit import Queue, Rows, traverse, turns

UNIT = 2.0**256  # The true number of paths is `paths * UNIT**scale`.
# A vertex costs a sweep as much as this many edges cost a plain walk.
VERTEX_COST = 8
AHEAD = 4  # A sweep fetches the row that comes so much later.


class Paths(NamedTuple):
    order: In[i32]
    starts: In[i32]  # Of each level in `order`.
    depth: In[i32]  # Its one element is the last level.
    paths: InOut[f64]
    scales: InOut[i32]
    is_scaled: InOut[i32]  # Whether any scale is above 0.
    shares: InOut[f64]  # The credit that each path to a vertex carries.
    pending: InOut[f64]  # By place in `order`.
    totals: InOut[f64]


@func
def scaled(value: Any, gap: Int32) -> Any:
    """What is two scales down is lost in any sum."""
    return value * (1.0 if gap == 0 else 1 / UNIT if gap == 1 else 0.0)


class Sweep(NamedTuple):
    rows: Neighbours  # Towards the level before.
    p: Paths
    is_upward: Static

    def plain_sum(self, values: Any, vertex: int) -> Any:
        total = f64(0)
        for position in range(*self.rows.span(vertex)):
            total += values[self.rows.targets[position]]
        return total

    def count_paths(self, vertex: int) -> Any:
        p, total, scale = self.p, f64(0), i32(0)
        if not p.is_scaled[0]:
            total = self.plain_sum(p.paths, vertex)
        else:
            position, last = self.rows.span(vertex)
            while position < last:
                if paths := p.paths[other := self.rows.targets[position]]:
                    top = max(scale, p.scales[other])
                    total = scaled(total, top - scale) + scaled(paths, top - p.scales[other])
                    scale = top
                position += 1
        p.scales[vertex] = scale + i32(total >= UNIT)
        return scaled(total, i32(total >= UNIT))

    def share_credit(self, vertex: int) -> Any:
        p, total = self.p, f64(0)
        if not p.is_scaled[0]:
            total = self.plain_sum(p.shares, vertex)
        else:
            position, last = self.rows.span(vertex)
            while position < last:
                if share := p.shares[other := self.rows.targets[position]]:
                    total += scaled(share, p.scales[other] - p.scales[vertex])
                position += 1
        credit = p.paths[vertex] * total
        p.totals[vertex] = p.totals[vertex] + credit
        return (1 + credit) / p.paths[vertex]

    def compute(self, k: int) -> None:
        vertex = self.p.order[k]
        self.p.pending[k] = (
            self.share_credit(vertex) if self.is_upward else self.count_paths(vertex)
        )

    def prepare_for(self, vertex: int) -> None:
        prefetch(self.rows.targets, self.rows.offsets[vertex])
        prefetch(self.p.paths, vertex)
        prefetch(self.p.scales, vertex)
        if self.is_upward:
            prefetch(self.p.shares, vertex)
            prefetch(self.p.totals, vertex)

    def reveal(self, k: int) -> None:
        p, vertex = self.p, self.p.order[k]
        if self.is_upward:
            p.shares[vertex] = p.pending[k]
        else:
            p.paths[vertex] = p.pending[k]
            if p.scales[vertex]:
                p.is_scaled[0] = 1


@kernel
def narrow_levels(sweep: Sweep, level: InOut[i32], is_first: bool, schedule: Static) -> None:
    """Take the levels after `level[0]` on one lane. Leave the next wide one there, or 0."""
    p, step = sweep.p, -1 if sweep.is_upward else 1
    own = (p.depth[0] if sweep.is_upward else i32(1)) if is_first else level[0] + step
    while 0 < own <= p.depth[0]:
        begin, end = p.starts[own], p.starts[own + 1]
        if end - begin > max(schedule.narrow // VERTEX_COST, 2):
            break
        for k in range(begin, end):
            if i32(end - k) > 2 * AHEAD:
                prefetch(sweep.rows.offsets, p.order[k + 2 * AHEAD])
                sweep.prepare_for(p.order[k + AHEAD])
            sweep.compute(k)
        for k in range(begin, end):
            sweep.reveal(k)
        own += step
    level[0] = own if own <= p.depth[0] else 0


@kernel
def wide_level(sweep: Sweep, level: In[i32], is_done: Static, schedule: Static) -> None:
    for k in range(*turns(sweep.p.starts[level[0]], sweep.p.starts[level[0] + 1], schedule)):
        if is_done:
            sweep.reveal(k)
        else:
            sweep.compute(k)


@kernel
def find_starts(reached: Queue, levels: In[i32], starts: Out[i32], depth: Out[i32]) -> None:
    k, count = global_id(), reached.length[0]
    if k < count:
        level = levels[reached.items[k]]
        if k == count - 1 or levels[reached.items[k + 1]] != level:
            starts[level + 1] = k + 1
        if k == count - 1:
            depth[0] = level


@program
def accumulate(
    rows: tuple[Rows, Rows], ahead: Any, behind: Any, sources: Any, part: float, schedule: Static
) -> Any:
    count, sources = ahead.num_nodes, np.unique(sources)
    totals, remaining = zeros(count, f64), empty(1, i32)

    def run(sweep: Sweep) -> None:
        def step() -> None:
            wide_level[schedule.lanes](sweep, level, False, schedule)
            wide_level[schedule.lanes](sweep, level, True, schedule)
            narrow_levels[1](sweep, level, False, schedule)

        level = empty(1, i32)
        narrow_levels[1](sweep, level, True, schedule)
        while_loop(level, step, count)

    def from_next_source() -> None:
        remaining[0] -= 1
        source, levels = sources[remaining[0]], empty(count, i32)
        visitor, (out, into) = Levels(levels, ALL_KINDS), rows
        reached: Any = traverse(out, source, visitor, once=True, reverse=into, schedule=schedule)
        starts, depth = empty(count + 1, i32), empty(1, i32)
        find_starts[count](reached, levels, starts, depth)
        counts = zeros(count, f64), zeros(count, i32), zeros(1, i32)
        p = Paths(
            reached.items, starts, depth, *counts, zeros(count, f64), empty(count, f64), totals
        )
        p.paths[source] = 1
        run(Sweep(behind, p, False))
        run(Sweep(ahead, p, True))

    remaining[0] = sources.size
    while_loop(remaining, from_next_source, count)
    return totals * part


@enters_devices
def betweenness(g: Graph, sources: Any = None) -> Any:
    """For each vertex, its part of the shortest paths between others, summed over pairs, as f64.

    Only paths from `sources` count, which are all vertices by default, and each takes a search.
    An undirected path counts a half from each end. Weights and duplicate edges are ignored.
    """
    arange = partial(call, np.arange) if place_of(g).is_traced else np.arange
    sources = arange(g.num_nodes, dtype=i32) if sources is None else sources
    sources = as_numbers("sources", sources, Code.BAD_VERTEX, ranks=(0, 1))
    place = place_of(g, sources)
    sources = vertices(place, "sources", sources, g.num_nodes)
    rows = g._rows(place).rows(), g._rows(place, backward=True).rows()
    sides = neighbours(g, place, OUT), neighbours(g, place, IN)
    with place.device:
        totals = accumulate(rows, *sides, sources, 1.0 if g.directed else 0.5, g._schedule(place))
    return place.result(totals)
