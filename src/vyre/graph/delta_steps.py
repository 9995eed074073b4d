"""Shortest paths: Dijkstra's algorithm while few vertices are pending, and delta-stepping if many.

A vertex is pending from when its distance falls until its edges are relaxed. A round traverses from
those within `delta` of the nearest, and stops at that limit. It may relax a vertex several times,
so delta is kept as small as will still repay a round. Once rounds have used a fixed multiple of the
graph's size, the heap finishes the job, so no weights make it quadratic.

A deep graph's rounds have many steps that are each too small to share. So on a CPU a few lanes
first flood from their own part of the near vertices, without waiting for each other, and leave to
the traversal only what proves wide.

Distances are held as the bits of floats, which are in the floats' order as none is negative.
Rounding never reverses the order of two sums, so every order of relaxation ends at the same bits.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from vyre import (
    In,
    InOut,
    Out,
    atomic_add,
    atomic_exchange,
    atomic_min,
    bitcast,
    empty,
    f32,
    func,
    global_id,
    i32,
    i64,
    kernel,
    local,
    prefetch,
    program,
    while_loop,
    zeros,
)
from vyre.graph.heap import Heap
from vyre.library import Int32, Static
from vyre.toolkit import Edge, Queue, Rows, queue, select, traverse, turns

SAMPLES = 64
# Delta is at most this many typical weights, divided by the square of the mean degree.
WIDTH = 64
NARROWEST = 1 / 64  # Of the widest.
# A round repays its launches, and sorting the pending vertices, with this many edges for each.
PAYOFF = 2
# Rounds may look at each vertex and edge this many times.
ALLOWANCE = 16
# A vertex costs the heap as much as this many edges cost a plain walk.
HEAP_COST = 128
CLEARED = 256  # A round clears a set of the vertices, of which this many cost as much as an edge.
# So many lanes flood, each with a ring of this size. Each follows at most `FLOOD` edges.
FLOODERS, RING, BATCH, FLOOD = 8, 1 << 11, 64, 1 << 15
AHEAD = 8  # Memory is fetched for the vertex that comes so much later.


class Progress(NamedTuple):
    """Each array has one element."""

    done: InOut[Any]  # No vertex below this distance is pending.
    nearest: InOut[Any]
    limit: InOut[Any]
    delta: InOut[Any]
    widest: InOut[Any]
    walked: InOut[i64]  # By this round.
    credit: InOut[i64]
    is_listed: InOut[i32]  # Otherwise any vertex may be pending, not only those in the queue.


class Search(NamedTuple):
    rows: Rows
    best: InOut[Any]
    known: InOut[Any]  # `best` as it was when a vertex entered, which needs no atomic.
    pending: Queue
    progress: Progress
    infinity: Static
    is_fine: Static

    def plus(self, distance: Any, length: Any) -> Any:
        return bitcast(self.best.dtype, bitcast(self.rows.weights.dtype, distance) + length)

    def enter(self, vertex: int, step: int) -> None:
        self.known[vertex] = self.best[vertex]

    def proceeds(self, step: int, edges: int) -> Any:
        """So many edges pay for a sweep of all the vertices, which lists them in order."""
        p = self.progress
        p.walked[0] = p.walked[0] + edges
        if edges > len(self.best) // 2:
            p.is_listed[0] = 0
        return p.walked[0] <= p.credit[0]

    def visit(self, edge: Edge) -> Any:
        best, target = self.best, edge.target
        distance = self.plus(self.known[edge.source], edge.weight)
        if self.is_fine and distance >= self.known[target]:  # It spares a GPU most atomics.
            return False
        old = best[target] if edge.is_alone else atomic_min(best, target, distance)
        if distance >= old:
            return False
        if edge.is_alone:
            best[target] = distance
        is_near = distance <= self.progress.limit[0]
        if not is_near and old == self.infinity and self.progress.is_listed[0]:
            self.pending.push(target)
        return is_near


class Within(NamedTuple):
    best: In[Any]
    low: In[Any]
    high: In[Any]

    def keeps(self, vertex: int) -> Any:
        return (self.low[0] <= self.best[vertex]) & (self.best[vertex] <= self.high[0])


@kernel
def begin(s: Search) -> None:
    """Bound delta by a geometric mean, which a few huge weights cannot spoil."""
    weights, p, total, count = s.rows.weights, s.progress, f32(0), 0
    for k in range(min(SAMPLES, len(weights))):
        weight = f32(weights[k * max(len(weights) // SAMPLES, 1)])
        if 0 < weight < math.inf:
            total, count = total + math.log2(weight), count + 1
    degree = max(f32(len(weights)) / f32(len(s.best)), 1)
    p.widest[0] = weights.dtype(WIDTH * math.exp2(total / max(count, 1)) / (degree * degree))
    p.credit[0], p.is_listed[0] = ALLOWANCE * (len(s.best) + len(weights) + SAMPLES), 1


@kernel
def start(sources: In[i32], best: InOut[Any], pending: Queue) -> None:
    if atomic_exchange(best, sources[global_id()], 0) != 0:
        pending.push(sources[global_id()])


@func
def hand_over(items: Any, begin: Int32, end: Int32, into: Any) -> None:
    if begin < end:
        shift = atomic_add(into.length, 0, end - begin) - begin
        for k in range(begin, end):
            into.items[i32(k + shift)] = items[k & (len(items) - 1)]


@kernel
def flood(s: Search, near: Queue, rest: Queue, schedule: Static) -> None:
    """A vertex whose distance falls joins the lane's ring again, unless it is past the limit."""
    rows, count, limit = s.rows, near.length[0], s.progress.limit[0]
    each = max(count // FLOODERS + 1, schedule.run)
    first = min(i32(global_id()) * each, count)
    head, tail = i32(0), min(each, count - first)
    if tail == 0 or tail > RING // 2:
        shift = atomic_add(rest.length, 0, tail)
        for k in range(tail):
            rest.items[shift + k] = near.items[first + k]
        return
    ring, far, held, walked = local(i32, RING), local(i32, BATCH), i32(0), i32(0)
    for k in range(tail):
        ring[k] = near.items[first + k]
    while head < tail and walked < FLOOD:
        source = ring[head & (RING - 1)]
        if head + AHEAD < tail:
            later = rows.offsets[ring[(head + AHEAD) & (RING - 1)]]
            prefetch(rows.targets, later)
            prefetch(rows.weights, later)
        begin, end = rows.span(source)
        if end - begin > min(RING - (tail - head), BATCH):
            break
        head, walked = head + 1, walked + (end - begin)
        base = atomic_min(s.best, source, s.infinity)  # It reads while others may write.
        if held + (end - begin) > BATCH:
            hand_over(far, 0, held, s.pending)
            held = i32(0)
        for edge in range(begin, end):
            target, distance = rows.targets[edge], s.plus(base, rows.weights[edge])
            if distance < (old := atomic_min(s.best, target, distance)):
                if distance <= limit:
                    ring[tail & (RING - 1)], tail = target, tail + 1
                    prefetch(rows.offsets, target)
                elif old == s.infinity:
                    far[held], held = target, held + 1
    hand_over(far, 0, held, s.pending)
    hand_over(ring, head, tail, rest)
    atomic_add(s.progress.walked, 0, walked)


@kernel
def list_pending(source: Queue, into: Queue, is_listed: In[i32], schedule: Static) -> None:
    count = source.length[0] if is_listed[0] else i32(len(into.items))
    for k in range(*turns(0, count, schedule)):
        into.items[k] = source.items[k] if is_listed[0] else k
    if global_id() == 0:
        into.length[0] = count


@kernel
def find_nearest(pending: Queue, best: In[Any], nearest: InOut[Any], schedule: Static) -> None:
    first, last, stride = turns(0, pending.length[0], schedule)
    if first < last:
        least = best[pending.items[first]]
        for k in range(first, last, stride):
            least = min(least, best[pending.items[k]])
        atomic_min(nearest, 0, least)


@kernel
def steer(s: Search, slots: InOut[i32], schedule: Static) -> None:
    """Run Dijkstra's algorithm for as long as that is the better way, then set the next limit."""
    (rows, best, _, pending, p, _, _), few = s, max(schedule.narrow // HEAP_COST, 4)
    heap, size = Heap(pending.items, slots, best), pending.length[0]
    nearest, is_spent = p.nearest[0], p.walked[0] > p.credit[0]
    if is_spent or 0 < size <= few:
        for k in range(size):
            heap.rise(k, heap.items[k])
        while size and (
            is_spent or (size <= 2 * few and rows.degree(heap.items[0]) <= schedule.narrow)
        ):
            source = heap.items[0]
            heap.drop_top(size)
            size, base = size - 1, best[source]
            for edge in range(*rows.span(source)):
                vertex, distance = rows.targets[edge], s.plus(base, rows.weights[edge])
                if distance < best[vertex]:
                    slot = slots[vertex]
                    if slot >= size or heap.items[slot] != vertex:
                        slot, size = size, size + 1
                    best[vertex] = distance
                    heap.rise(slot, vertex)
        nearest = best[heap.items[0]] if size else nearest
    delta, walked = max(p.delta[0], p.widest[0] * NARROWEST), p.walked[0]
    if walked < PAYOFF * size:
        delta *= 2
    elif walked < 2 * schedule.launch:
        delta = min(2 * delta, p.widest[0])
    elif walked > 4 * PAYOFF * size:
        delta /= 2
    p.delta[0] = delta
    p.done[0], p.limit[0] = nearest, min(s.plus(nearest, delta), s.infinity - 1)
    p.credit[0] = p.credit[0] - p.walked[0] - size - len(best) // CLEARED - 1
    pending.length[0], p.walked[0], p.is_listed[0] = size, 0, 1


@kernel
def end_round(p: Progress, infinity: Static) -> None:
    """A round that ran out of credit leaves vertices pending within its limit."""
    if p.walked[0] > p.credit[0]:
        p.is_listed[0] = 0
    else:
        p.done[0] = p.limit[0] + 1
    p.nearest[0], p.limit[0] = infinity, infinity - 1


@kernel
def finish(best: In[Any], distances: Out[Any]) -> None:
    distances[global_id()] = bitcast(distances.dtype, best[global_id()])


@program
def search(rows: Rows, sources: Any, distances: Any, schedule: Static) -> None:
    count, real, lanes = distances.size, rows.weights.dtype, schedule.lanes
    word = i32 if real == f32 else i64
    infinity = int(np.array(math.inf, real).view(word))
    best, known = empty(count, word), empty(count, word)
    pending, near, slots = queue(count), queue(count), zeros(count, i32)
    p = Progress._make(zeros(1, kind) for kind in (word, word, word, real, real, i64, i64, i32))
    s = Search(rows, best, known, pending, p, infinity, schedule.is_fine)
    rest = near if schedule.is_fine else queue(count + FLOODERS * RING)
    within = Within(best, p.done, p.limit)

    def one_round() -> None:
        select(pending, within, near, schedule=schedule)
        if not schedule.is_fine:
            rest.length[0] = 0
            flood[FLOODERS](s, near, rest, schedule)
        traverse(rows, rest, s, schedule=schedule)
        end_round[1](p, infinity)
        list_pending[lanes](pending, near, p.is_listed, schedule)
        select(near, within, pending, schedule=schedule)
        find_nearest[lanes](pending, best, p.nearest, schedule)
        steer[1](s, slots, schedule)

    best[:] = infinity
    if schedule.is_fine:
        known[:] = infinity
    begin[1](s)
    start[sources.size](sources, best, pending)
    steer[1](s, slots, schedule)
    while_loop(pending.length, one_round, None)
    finish[count](best, distances)
