"""Shortest paths: Dijkstra's algorithm while few vertices are pending, and delta-stepping if many.

A vertex is pending from when its distance falls until its edges are relaxed. A wide step relaxes
all those within `delta` of the nearest, and may have to relax some again. So delta is kept as small
as will still repay a step. Once such steps have used a fixed multiple of the graph's size, the heap
finishes the job, so no weights make it quadratic.

Rounding never reverses the order of two sums, so every order of relaxation ends at the same bits.
"""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np

from vyre import (
    In,
    InOut,
    Out,
    atomic_add,
    atomic_exchange,
    bitcast,
    empty,
    f32,
    f64,
    func,
    global_id,
    i32,
    i64,
    kernel,
    program,
    shared,
    while_loop,
    zeros,
)
from vyre.errors import Code, InputError, brief
from vyre.graph.checking import as_type
from vyre.graph.delta_steps import (
    BEST,
    CREDIT,
    DELTA,
    FAR,
    KNOWN,
    LIMIT,
    NEAREST,
    SWEPT,
    UNSORTED,
    WIDEST,
    bits,
    divide,
    make_pending,
    near_row,
    relax,
    relax_edge,
    relax_near,
    settle,
    settle_far,
    unsorted,
)
from vyre.graph.exactness import exact_below, first_in_doubt
from vyre.graph.graph import Graph
from vyre.graph.heap import drop_top, rise
from vyre.graph.hops import Search
from vyre.graph.path_trees import find_parents
from vyre.graph.queries import Queries
from vyre.graph.rows import degree
from vyre.library import Int32, Static
from vyre.toolkit.edges import Step, copy_counters, lead, on_all_lanes, on_the_team, walk_twice
from vyre.toolkit.frontier import (
    RUNNING,
    STATE_SIZE,
    TAIL,
    WALKED,
    cut_rows,
    publish,
    room_for_pieces,
)

SAMPLES = 64
# Delta is at most this many typical weights, divided by the mean degree.
WIDTH = 4
NARROWEST = 1 / 256  # Of the widest.
# A step repays its launches, and sorting the pending vertices, with this many edges for each.
PAYOFF = 2
# Wide steps may look at each vertex and edge this many times.
ALLOWANCE = 16
# A vertex costs the heap as much as this many edges cost a plain walk.
HEAP_COST = 128


@kernel
def estimate(weights: In[Any], num_nodes: Int32, bounds: Out[Any], state: Out[i32]) -> None:
    """Bound delta by a geometric mean, which a few huge weights cannot spoil."""
    total, count = f32(0), 0
    for k in range(min(SAMPLES, len(weights))):
        weight = f32(weights[k * max(len(weights) // SAMPLES, 1)])
        if 0 < weight < math.inf:
            total, count = total + math.log2(weight), count + 1
    widest = WIDTH * math.exp2(total / max(count, 1)) * num_nodes / max(len(weights), num_nodes)
    bounds[WIDEST] = bits(bounds, weights.dtype(widest))
    state[CREDIT] = num_nodes // 4 + len(weights) // 4 + SAMPLES


@kernel
def start(sources: In[i32], cells: InOut[Any], pending: Out[i32], state: InOut[i32]) -> None:
    vertex = sources[global_id()]
    if atomic_exchange(cells, (vertex, BEST), 0) != 0:
        cells[vertex, KNOWN] = 0
        pending[atomic_add(state, FAR, 1)] = vertex


@func
def next_delta(real: Any, bounds: Any, state: Any, schedule: Any) -> Any:
    delta, widest = bitcast(real, bounds[DELTA]), bitcast(real, bounds[WIDEST])
    repaid = state[WALKED] // PAYOFF - schedule.launch
    if repaid < state[TAIL]:
        delta *= 2
    elif repaid // 2 > state[TAIL]:
        delta /= 2
    return min(max(delta, widest * NARROWEST), widest)


@func
def choose_step(data: Any, state: Any, schedule: Any) -> None:
    """Run Dijkstra's algorithm for as long as that is the better way, then prepare a wide step."""
    offsets, targets, weights, cells, heap, _, slots, bounds = data
    size, few = state[FAR], max(schedule.narrow // HEAP_COST, 4)
    real, nearest = weights.dtype, bounds[NEAREST]
    credit = state[CREDIT] - (state[TAIL] // 4 + state[WALKED] // 4) // ALLOWANCE - 1
    if 0 < size <= few or (size and credit < 0):
        for k in range(size):
            rise(heap, slots, cells, k, heap[k])
        while size and (
            credit < 0 or (size <= 2 * few and degree(offsets, heap[0]) <= schedule.narrow)
        ):
            source = heap[0]
            drop_top(heap, slots, cells, size)
            size, base = size - 1, bitcast(real, cells[source, KNOWN])
            for edge in range(offsets[source], offsets[source + 1]):
                vertex, distance = targets[edge], bits(cells, base + weights[edge])
                if distance < cells[vertex, KNOWN]:
                    slot = slots[vertex]
                    if slot >= size or heap[slot] != vertex:
                        slot, size = size, size + 1
                    cells[vertex, KNOWN] = cells[vertex, BEST] = distance
                    rise(heap, slots, cells, slot, vertex)
        nearest = cells[heap[0], KNOWN]
    delta = next_delta(real, bounds, state, schedule)
    bounds[LIMIT] = max(bounds[LIMIT], bits(bounds, bitcast(real, nearest) + delta))
    bounds[NEAREST], bounds[DELTA] = bits(bounds, real(math.inf)), bits(bounds, delta)
    state[UNSORTED], state[SWEPT] = 0 if state[SWEPT] else min(unsorted(state), len(cells)), 0
    publish(state, 0, size if schedule.is_fine else 0)
    state[RUNNING], state[TAIL], state[FAR] = int(size > 0), size, 0
    state[WALKED], state[CREDIT] = 0, credit


@kernel
def steer(
    offsets: In[i32],
    targets: In[i32],
    weights: In[Any],
    cells: InOut[Any],
    heap: InOut[i32],
    slots: InOut[i32],
    bounds: InOut[Any],
    state: InOut[i32],
    schedule: Static,
) -> None:
    choose_step((offsets, targets, weights, cells, heap, None, slots, bounds), state, schedule)


@func
def end_step(data: Any, state: Any, schedule: Any) -> None:
    _, _, _, cells, pending, far, _, bounds = data
    make_pending(cells, pending, far, bounds, state, schedule)


def narrow_steps(
    offsets: In[i32],
    targets: In[i32],
    weights: In[Any],
    cells: InOut[Any],
    pending: InOut[i32],
    far: InOut[i32],
    bounds: InOut[Any],
    state: InOut[i32],
    slots: InOut[i32],
    schedule: Static,
) -> None:
    own = shared(bounds.dtype, 4)
    data = offsets, targets, weights, cells, pending, far, slots, own
    copy_counters(bounds, own)
    lead(Step(near_row, relax_edge, data, far, FAR), choose_step, end_step, state, schedule)
    copy_counters(own, bounds)


@kernel
def finish(cells: In[Any], distances: Out[Any]) -> None:
    distances[global_id()] = bitcast(distances.dtype, cells[global_id(), KNOWN])


@program
def search(
    offsets: Any, targets: Any, weights: Any, sources: Any, distances: Any, schedule: Static
) -> None:
    lanes, count, word = schedule.lanes, distances.size, i32 if weights.dtype == f32 else i64
    infinity = int(np.array(math.inf, weights.dtype).view(word))
    state, bounds, cells = zeros(STATE_SIZE, i32), zeros(4, word), empty((count, 2), word)
    pending, near, far = (empty(count, i32) for _ in range(3))
    slots, pieces = zeros(count, i32), room_for_pieces(count, targets.size, schedule)
    control = bounds, state, schedule
    progress = offsets, targets, weights, cells, pending, far, bounds, state

    def prepare() -> None:
        if schedule.is_fine:
            on_the_team(narrow_steps, schedule, *progress, slots)
        else:
            steer[1](offsets, targets, weights, cells, pending, slots, *control)
            divide[lanes](pending, cells, near, far, *control, infinity)
            cut_rows[lanes](offsets, near, state, pieces, schedule)

    def wide_step() -> None:
        if schedule.is_fine:
            walk_twice(relax_near, schedule, *progress, pieces)
            on_all_lanes(settle_far, schedule, cells, pending, far, bounds, state, infinity)
        else:
            relax[lanes](targets, weights, pieces, cells, far, *control, infinity)
            settle[lanes](far, cells, pending, *control, infinity)
        prepare()

    cells[:] = infinity
    estimate[1](weights, count, bounds, state)
    start[sources.size](sources, cells, pending, state)
    prepare()
    while_loop(state, wide_step, None)
    finish[count](cells, distances)


@kernel
def count_hops(levels: In[i32], distances: Out[Any]) -> None:
    level = levels[global_id()]
    distances[global_id()] = distances.dtype(level) if level >= 0 else math.inf


def _by_weight(g: Graph, queries: Queries, dtype: Any, more: list[Any]) -> Any:
    place = queries.place
    in_doubt: list[int] = []
    out = g._rows(place)
    weights = as_type(place, out.weights, dtype)

    def measure(starts: Any, distances: Any, *parents: Any) -> None:
        if in_doubt:
            return
        search(out.offsets, out.targets, weights, starts, distances, g._schedule(place))
        if g._has_whole_weights and (vertex := first_in_doubt(place, distances)) is not None:
            in_doubt.append(vertex)
        elif parents:
            find_parents(out.rows(weights=True), starts, distances, *parents, g._schedule(place))

    results = queries.run(measure, [dtype, *more])
    if not in_doubt:
        return results
    if dtype == f32:
        return _by_weight(g, queries, f64, more)
    message = f"the distance to {brief(g.labels[in_doubt].tolist()[0])} is too large to be exact"
    fix = "keep distances below 2**53, or allow rounding with float weights, such as 1.0 in a file."
    raise InputError(Code.BAD_WEIGHT, message, fix)


def sssp(g: Graph, sources: Any, *, parents: bool = False) -> Any:
    """Each vertex's distance from the nearest source, or `inf` if it is not reached.

    Float weights give distances of their type. Integers give exact distances, as floats, or an
    error. Without weights, every edge has length 1. `sources` is a vertex or several. With two
    axes, each row is a search and has a row of results.

    With `parents`, returns `(distances, parents)`. Of the shortest paths with the fewest edges, a
    parent is the smallest vertex before the last. A source is its own, and the unreached have -1.
    """
    queries = Queries(g, sources)
    if g._no_lengths:
        raise copy.copy(g._no_lengths)
    more = [i32] if parents else []
    if len(g._out.weights):
        results = _by_weight(g, queries, g._out.weights.dtype, more)
    else:
        results = _by_hops(g, queries, more)
    return tuple(results) if parents else results[0]


def _by_hops(g: Graph, queries: Queries, more: list[Any]) -> Any:
    place = queries.place
    walk, levels = Search(g, place), place.empty(g.num_nodes, i32)

    def by_hops(starts: Any, distances: Any, *parents: Any) -> None:
        walk(starts, levels, *parents)
        count_hops[g.num_nodes](levels, distances)

    exact = f32 if min(g.num_nodes, g.num_edges) <= exact_below(f32) else f64
    return queries.run(by_hops, [np.promote_types(g._out.weights.dtype, exact), *more])
