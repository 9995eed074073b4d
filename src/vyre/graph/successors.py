"""One step from a frontier: its distinct successors, in order.

Successors are marked in a set, which removes duplicates and sorts them. Each block of the set has
a count, so listing them reads only the blocks that are not empty, and clears those for the next
query. A sparse frontier therefore costs its edges, and one step for each block of vertices.

A frontier is pushed, from a queue. If it has so many edges that most vertices will soon find one
of them, a CPU makes it a set instead, and each vertex pulls until its first hit.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from vyre import (
    Array,
    In,
    InOut,
    Out,
    atomic_add,
    atomic_or,
    ctz,
    empty,
    func,
    global_id,
    i32,
    kernel,
    popcount,
    program,
    u32,
    zeros,
)
from vyre.errors import Code
from vyre.graph.checking import mask_of, vertices
from vyre.graph.graph import Graph, place_of
from vyre.graph.rows import bit
from vyre.library import Int32, Place, Static, as_numbers, read_only, runs
from vyre.toolkit import Bitset, Edge, Queue, Rows, for_edges, select, turns

NO_VERTEX = -1  # Pads a frontier inside a program.
BLOCK_WORDS = 32
BLOCK = 32 * BLOCK_WORDS
# An edge that is pushed, with its atomic, costs about as much as this many that are pulled.
PULL_ADVANTAGE = 6


class Marks(NamedTuple):
    """Working memory. Between queries it is all zeros, apart from the queue."""

    members: Array  # The frontier, as a set.
    found: Array
    counts: Array  # Of the vertices found in each block.
    queue: Array

    @classmethod
    def make(cls, place: Place, g: Graph) -> Marks:
        zeros, num_nodes = place.zeros, g.num_nodes
        words, blocks = runs(num_nodes, 32), runs(num_nodes, BLOCK) if g._has_nodes() else 1
        sets = zeros(words, u32), zeros(words, u32), zeros(blocks, i32)
        return cls(*sets, zeros(num_nodes, i32))


@func
def lowest(word: Any, members: Any) -> Any:
    return 32 * i32(word) + i32(ctz(members))


@func
def is_allowed(rows: Any, position: Int32, mask: Any) -> Any:
    if rows.kinds is None:
        return mask & 1 != 0
    return mask >> rows.kinds[position] & 1 != 0


class Distinct(NamedTuple):
    members: Bitset

    def keeps(self, vertex: int) -> Any:
        return self.members.add(vertex)


class Marking(NamedTuple):
    found: InOut[u32]
    counts: InOut[i32]
    mask: u32
    looks_first: Static  # On a GPU an atomic that changes nothing is much the quicker.

    def visit(self, edge: Edge) -> None:
        word, own = edge.target >> 5, bit(edge.target)
        if not is_allowed(edge.rows, edge.position, self.mask):
            return
        if self.looks_first and atomic_or(self.found, word, 0) & own:
            return
        if not atomic_or(self.found, word, own) & own:
            atomic_add(self.counts, edge.target // BLOCK, 1)


@kernel
def count_edges(rows: Rows, frontier: Queue, edges: InOut[i32], schedule: Static) -> None:
    count = i32(0)
    for k in range(*turns(0, frontier.length[0], schedule)):
        count += rows.degree(frontier.items[k])
    if count:
        atomic_add(edges, 0, count)


@func
def any_member(rows: Any, vertex: Int32, members: Any, mask: Any) -> bool:
    for position in range(*rows.span(vertex)):
        if members.has(rows.targets[position]) and is_allowed(rows, position, mask):
            return True
    return False


@kernel
def pull(behind: Rows, members: Bitset, marking: Marking, is_due: bool, schedule: Static) -> None:
    for word in range(*turns(0, len(marking.found) if is_due else 0, schedule)):
        hits, rest = u32(0), behind.occupied[word]
        while rest:
            if any_member(behind, lowest(word, rest), members, marking.mask):
                hits |= bit(lowest(word, rest))
            rest &= rest - 1
        marking.found[word] = hits
        atomic_add(marking.counts, word // BLOCK_WORDS, i32(popcount(hits)))


@kernel
def dismiss(frontier: Queue, members: Out[u32], schedule: Static) -> None:
    for k in range(*turns(0, frontier.length[0], schedule)):
        members[frontier.items[k] >> 5] = 0


@kernel
def collect(ends: In[i32], found: InOut[u32], counts: InOut[i32], successors: Out[i32]) -> None:
    block = i32(global_id())
    slot, word = ends[block] - counts[block], block * BLOCK_WORDS
    counts[block] = 0
    while slot < ends[block]:
        hits, found[word] = found[word], 0
        while hits:
            successors[slot] = lowest(word, hits)
            slot, hits = slot + 1, hits & (hits - 1)
        word += 1


@program
def follow(
    frontier: Any,
    ahead: Rows,
    behind: Rows,
    marks: Any,
    mask: u32,
    is_padded: Static,
    schedule: Static,
) -> Any:
    """Returns the successors, with their count if they are padded."""
    members, found, counts, queue = marks
    pushed = distinct = Queue(queue, empty(1, i32))
    marking = Marking(found, counts, mask, schedule.is_fine)
    select(frontier, Distinct(Bitset(members)), distinct, schedule=schedule)
    if not schedule.is_fine:
        edges = zeros(1, i32)
        count_edges[schedule.lanes](ahead, distinct, edges, schedule)
        is_pulled = edges[0] > (ahead.num_arcs + ahead.num_nodes) // PULL_ADVANTAGE
        pull[schedule.lanes](behind, Bitset(members), marking, is_pulled, schedule)
        pushed = Queue(queue, distinct.length * ~is_pulled)
    for_edges(ahead, marking, pushed, schedule=schedule)
    dismiss[schedule.lanes](distinct, members, schedule)
    ends = np.cumsum(counts, dtype=i32)
    count = ends[-1]
    successors = np.full_like(queue, NO_VERTEX) if is_padded else empty(count, i32)
    collect[ends.size](ends, found, counts, successors)
    return (successors, count) if is_padded else successors


def _nothing(g: Graph, place: Place) -> Any:
    """An empty result. On a resident graph it borrows a buffer, which its `free` leaves alone."""
    if not place.is_resident:
        return np.empty(0, i32)
    if g._home is None:
        return place.empty(0, i32)
    return read_only(g._out.offsets[:0])


def advance(g: Graph, frontier: Any, *, backward: bool = False, kinds: Any = None) -> Any:
    """The distinct vertices that one edge leads to from `frontier`, in increasing order.

    `backward` follows edges against their direction. `kinds` lists the kinds of edge to follow; in
    a graph that was given none, every edge is of kind 0.

    Inside a program it returns `(successors, count)`, with room for every vertex and padded
    with -1, which a frontier may hold there too.
    """
    frontier = as_numbers("frontier", frontier, Code.BAD_VERTEX, ranks=(0, 1))
    place, mask = place_of(g, frontier), mask_of(kinds)
    if not (place.is_traced or frontier.size):
        return _nothing(g, place)
    frontier = vertices(place, "frontier", frontier, g.num_nodes, least=NO_VERTEX)
    ahead, schedule = g._rows(place, backward), g._schedule(place)
    behind = ahead if schedule.is_fine else g._rows(place, not backward)
    edges = ahead.rows(kinds=g._has("kinds")), behind.rows(kinds=g._has("kinds"))
    if place.is_traced:
        return follow(frontier, *edges, Marks.make(place, g), mask, True, schedule)
    # Taking is atomic, so threads never share marks. Those of a query that fails are not put back.
    spare = g._spare.setdefault(place.device, [])
    try:
        marks = spare.pop()
    except IndexError:
        marks = Marks.make(place, g)
    successors = follow(frontier, *edges, marks, mask, False, schedule)
    spare.append(marks)
    return place.result(successors)
