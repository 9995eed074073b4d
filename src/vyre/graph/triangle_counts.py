"""Triangles, and the clustering that they give.

Each edge is kept only at its end of lower degree, so no row has more than sqrt(2m) edges, and a
triangle is found once, from its lowest vertex. That vertex's lane credits the other two on the
edges that lead to them, which are its own, so counting needs no atomic. A graph without hubs is not
worth that preparation, and merges its sorted rows as they are.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from vyre import (
    In,
    InOut,
    Out,
    atomic_add,
    empty,
    f64,
    func,
    global_id,
    i32,
    i64,
    kernel,
    local,
    mulhi,
    program,
    u8,
    u16,
    u32,
    zeros,
)
from vyre.graph.graph import Graph, either, part, place_of
from vyre.graph.neighbours import Neighbours, neighbours
from vyre.library import Int32, Place, Static, enters_devices, on_host
from vyre.toolkit import turns

LOW_DEGREE = 16
MARKS = 1 << 13
SHARED = 0xFFFF  # The mark of a place that several of a row's vertices hash to.


@func
def is_above(rows: Any, other: Int32, vertex: Int32) -> Any:
    gap = rows.degree(other) - rows.degree(vertex)
    return (gap > 0) | ((gap == 0) & (other > vertex))


@kernel
def count_above(rows: Neighbours, lengths: Out[i32]) -> None:
    vertex, count = global_id(), i32(0)
    for position in range(*rows.span(vertex)):
        count += i32(is_above(rows, rows.targets[position], vertex))
    lengths[vertex + 1] = count


@kernel
def keep_above(rows: Neighbours, offsets: In[i32], targets: Out[i32], ways: Out[u8]) -> None:
    vertex, slot = global_id(), offsets[global_id()]
    for position in range(*rows.span(vertex)):
        if is_above(rows, rows.targets[position], vertex):
            targets[slot], ways[slot] = rows.targets[position], rows.ways[position]
            slot += 1


class Counting(NamedTuple):
    """With `by_ways`, a corner gets 2 if the side across from it has an edge each way."""

    rows: Neighbours
    credits: InOut[u32]  # For the target of each edge.
    counts: Out[i64]  # For the lowest corner.
    by_ways: Static

    def worth(self, position: int) -> Any:
        return u32(self.rows.ways[position]) if self.by_ways else u32(1)

    def bisect(self, vertex: int, first: Int32, last: Int32) -> Any:
        while last - first > 1:
            middle = first + (last - first) // 2
            first, last = (middle, last) if self.rows.targets[middle] <= vertex else (first, middle)
        return first

    def close(self, lowest: int, marks: Any) -> Any:
        """`marks` has 1 more than the place in the lowest corner's row of each of its vertices."""
        (first, last), targets, count = self.rows.span(lowest), self.rows.targets, i64(0)
        for near in range(first, last):
            credit = own = u32(0)
            for across in range(*self.rows.span(targets[near])):
                third = targets[across]
                if mark := marks[place_of_mark(third, marks)]:
                    far = self.bisect(third, first, last) if mark == SHARED else first + mark - 1
                    if targets[far] == third:
                        self.credits[far] = self.credits[far] + self.worth(near)
                        credit, own = credit + self.worth(far), own + self.worth(across)
            self.credits[near] = self.credits[near] + credit
            count += own
        return count


@func
def place_of_mark(vertex: Int32, marks: Any) -> Any:
    return mulhi(u32(vertex) * 0x9E3779B1, u32(len(marks)))


@kernel
def count_corners(job: Counting, size: Static, schedule: Static) -> None:
    marks = local(u16, size)
    for vertex in range(*turns(0, job.rows.num_nodes, schedule)):
        first, last = job.rows.span(vertex)
        for position in range(first, last):
            at = place_of_mark(job.rows.targets[position], marks)
            marks[at] = SHARED if marks[at] else u16(position - first + 1)
        job.counts[vertex] = job.close(vertex, marks)
        for position in range(first, last):
            marks[place_of_mark(job.rows.targets[position], marks)] = 0


@kernel
def merge_rows(rows: Neighbours, by_ways: Static, counts: InOut[i64], schedule: Static) -> None:
    """A triangle is found from its largest vertex."""
    targets = rows.targets
    for vertex in range(*turns(0, rows.num_nodes, schedule)):
        first, last = rows.span(vertex)
        for near in range(first + 1, last):
            middle, far = targets[near], first
            if middle > vertex:
                break
            across = rows.offsets[middle]
            while far < near and targets[across] < middle:
                other, third = targets[far], targets[across]
                if other == third:
                    for corner, side in (vertex, across), (middle, far), (third, near):
                        atomic_add(counts, corner, i64(rows.ways[side]) if by_ways else 1)
                far, across = far + i32(other <= third), across + i32(third <= other)


@program
def count(rows: Any, has_hubs: Static, by_ways: Static, schedule: Static) -> Any:
    size, half, counts = rows.num_nodes, rows.num_arcs // 2, zeros(rows.num_nodes, i64)
    if not has_hubs:
        merge_rows[schedule.lanes](rows, by_ways, counts, schedule)
        return counts
    lengths, targets, ways = zeros(size + 1, i32), empty(half, i32), empty(half, u8)
    count_above[size](rows, lengths)
    offsets = np.cumsum(lengths, dtype=i32)
    keep_above[size](rows, offsets, targets, ways)
    credits = zeros(half, u32)
    job = Counting(Neighbours(offsets, targets, ways), credits, counts, by_ways)
    # Only a lane that takes many edges by itself has the memory for many marks.
    count_corners[schedule.lanes](job, min(MARKS, schedule.narrow), schedule)
    np.add.at(counts, targets, credits.astype(i64))
    return counts


@program
def highest_degree(offsets: Any) -> Any:
    return np.diff(offsets).max(initial=0)


@part("has hubs")
@enters_devices
def _has_hubs(g: Graph, place: Place) -> bool:
    with place.device:
        return bool(on_host(highest_degree(neighbours(g, place).offsets)) > LOW_DEGREE)


@enters_devices
def _run(g: Graph, place: Place, counter: Any, by_ways: bool) -> Any:
    rows, schedule = neighbours(g, place), g._schedule(place)
    has_hubs = g._derived(place, "has hubs")
    with place.device:
        return place.result(either(has_hubs, lambda known: counter(rows, known, by_ways, schedule)))


@program
def coefficients(rows: Any, has_hubs: Static, directed: Static, schedule: Static) -> Any:
    links = count(rows, has_hubs, directed, schedule) * (1 if directed else 2)
    degrees = np.diff(rows.offsets).astype(f64)
    return links / np.maximum(degrees * (degrees - 1), 1)


def triangles(g: Graph) -> Any:
    """For each vertex, the number of triangles that it is in, as i64.

    Directions, duplicate edges and self-loops are ignored.
    """
    return _run(g, place_of(g), count, False)


def clustering(g: Graph) -> Any:
    """For each vertex, the part of the possible edges among its neighbours that exist, as f64.

    It is LDBC's LCC: a neighbour is joined by an edge either way, and edges among them count with
    their direction. Duplicate edges and self-loops are ignored.
    """
    return _run(g, place_of(g), coefficients, g.directed)
