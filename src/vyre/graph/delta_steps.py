"""A wide step of the search for shortest paths.

`divide` sorts the pending vertices into near and far ones, `relax` follows the near ones' edges,
and `settle` makes the far ones, with those that came closer, pending.

On a GPU, one walk both divides and relaxes.

Each vertex has two cells. Lanes read the first, its distance before the step, and compete in the
second, which is then in the cache already. Cells and bounds hold the bits of floats: those of
floats that are not negative are in the floats' order.
"""

from __future__ import annotations

import math
from typing import Any

from vyre import (
    In,
    InOut,
    Out,
    atomic_add,
    atomic_min,
    barrier,
    bitcast,
    func,
    i32,
    kernel,
    local,
    local_id,
    prefetch,
    shared,
)
from vyre.library import Int32, Static
from vyre.library.schedule import share
from vyre.toolkit import turns
from vyre.toolkit.edges import NOTHING, Step, walk
from vyre.toolkit.frontier import BEGIN, END, OWN, TAIL, WALKED, append, flush, my_pieces

KNOWN, BEST = range(2)
# Places in `state`, and in `bounds`.
FAR, CREDIT, UNSORTED, SWEPT = range(OWN, OWN + 4)
NEAREST, LIMIT, DELTA, WIDEST = range(4)
# A sweep over all vertices is worth it once one in this many is pending and out of order.
SWEEP = 16
SHORT = 6
AHEAD = 6  # A CPU prefetches the edges of the piece that comes so much later.


@func
def bits(array: Any, number: Any) -> Any:
    return bitcast(array.dtype, number)


@kernel
def divide(
    pending: In[i32],
    cells: In[Any],
    near: Out[i32],
    far: Out[i32],
    bounds: InOut[Any],
    state: InOut[i32],
    schedule: Static,
    infinity: Static,
) -> None:
    begin, end = share(0, state[TAIL], schedule)
    if begin < end:
        limit, count, nearest = bounds[LIMIT], i32(0), cells.dtype(infinity)
        for k in range(begin, end):
            key = cells[pending[k], KNOWN]
            count += i32(key <= limit)
            nearest = min(nearest, nearest if key <= limit else key)
        to_near = atomic_add(state, END, count)
        to_far = atomic_add(state, FAR, end - begin - count)
        atomic_min(bounds, NEAREST, nearest)
        for k in range(begin, end):
            if cells[pending[k], KNOWN] <= limit:
                near[to_near], to_near = pending[k], to_near + 1
            else:
                far[to_far], to_far = pending[k], to_far + 1


@func
def farthest(targets: Any, cells: Any, first: Int32, last: Int32) -> Any:
    """In so short a loop many reads wait together, so it also fetches the cells quickly."""
    found = cells.dtype(0)
    for edge in range(first, last):
        found = max(found, cells[targets[edge], KNOWN])
    return found


@kernel
def relax(
    targets: In[i32],
    weights: In[Any],
    pieces: In[i32],
    cells: InOut[Any],
    far: Out[i32],
    bounds: InOut[Any],
    state: InOut[i32],
    schedule: Static,
    infinity: Static,
) -> None:
    begin, end = my_pieces(state, schedule)
    if begin < end:
        batch, held, edges = local(i32, schedule.batch), 0, i32(0)
        limit, nearest = bounds[LIMIT], cells.dtype(infinity)
        for k in range(begin, end):
            base, first, last = cells[pieces[k, 0], KNOWN], pieces[k, 1], pieces[k, 2]
            edges += last - first
            later = min(i32(k + AHEAD), end - 1)
            prefetch(targets, pieces[later, 1])
            prefetch(weights, pieces[later, 1])
            prefetch(cells, (pieces[later, 0], KNOWN))
            if last - first > SHORT and farthest(targets, cells, first, last) <= base:
                continue
            for edge in range(first, last):
                distance = bits(cells, bitcast(weights.dtype, base) + weights[edge])
                vertex, known = targets[edge], cells[targets[edge], KNOWN]
                if distance < known:
                    nearest = min(nearest, distance)
                    is_first = atomic_min(cells, (vertex, BEST), distance) == known
                    # Past the limit, a vertex that has been reached at all is pending already.
                    if is_first and not limit < known < infinity:
                        held = append(vertex, batch, held, far, state, FAR)
        flush(batch, held, far, state, FAR)
        atomic_add(state, WALKED, edges)
        atomic_min(bounds, NEAREST, nearest)


@func
def unsorted(state: Any) -> Any:
    """How many vertices have become pending since the last sweep."""
    return state[UNSORTED] + state[FAR] - (state[TAIL] - state[END])


@kernel
def settle(
    far: In[i32],
    cells: InOut[Any],
    pending: Out[i32],
    bounds: In[Any],
    state: InOut[i32],
    schedule: Static,
    infinity: Static,
) -> None:
    """A sweep finds the same vertices as are in `far`, but in order, so later steps stream."""
    if min(unsorted(state), state[FAR]) > len(cells) // SWEEP:
        begin, end = share(0, len(cells), schedule)
        batch, held, limit = local(i32, schedule.batch), 0, bounds[LIMIT]
        for vertex in range(begin, end):
            best = cells[vertex, BEST]
            if (best < cells[vertex, KNOWN]) | ((limit < best) & (best < infinity)):
                cells[vertex, KNOWN] = best
                held = append(vertex, batch, held, pending, state, SWEPT)
        flush(batch, held, pending, state, SWEPT)
    else:
        begin, end = share(0, state[FAR], schedule)
        for k in range(begin, end):
            pending[k] = vertex = far[k]
            cells[vertex, KNOWN] = cells[vertex, BEST]


@func
def near_row(data: Any, state: Any, k: Int32) -> Any:
    offsets, _, _, cells, pending, _, _, bounds = data
    vertex = pending[k]
    if cells[vertex, KNOWN] > bounds[LIMIT]:
        return vertex, 0, 0, vertex
    return vertex, offsets[vertex], offsets[vertex + 1], NOTHING


@func
def relax_edge(data: Any, state: Any, source: Int32, edge: Int32) -> Any:
    _, targets, weights, cells, _, _, _, bounds = data
    distance = bits(cells, bitcast(weights.dtype, cells[source, KNOWN]) + weights[edge])
    vertex, known = targets[edge], cells[targets[edge], KNOWN]
    if distance >= known or atomic_min(cells, (vertex, BEST), distance) != known:
        return NOTHING
    is_pending = bounds[LIMIT] < known < bits(cells, weights.dtype(math.inf))
    return NOTHING if is_pending else vertex


@func
def make_pending(
    cells: Any, pending: Any, far: Any, bounds: Any, state: Any, schedule: Any
) -> None:
    """`bounds` is in shared memory."""
    for k in range(*turns(0, state[FAR], schedule)):
        pending[k] = vertex = far[k]
        cells[vertex, KNOWN] = best = cells[vertex, BEST]
        atomic_min(bounds, NEAREST, best)


def relax_near(
    offsets: In[i32],
    targets: In[i32],
    weights: In[Any],
    cells: InOut[Any],
    pending: In[i32],
    far: Out[i32],
    bounds: In[Any],
    state: InOut[i32],
    pieces: InOut[i32],
    is_rest: bool,
    schedule: Static,
) -> None:
    data = offsets, targets, weights, cells, pending, far, None, bounds
    step = Step(near_row, relax_edge, data, far, FAR)
    walk(step, state[BEGIN], state[END], pieces, state, is_rest, schedule)


def settle_far(
    cells: InOut[Any],
    pending: Out[i32],
    far: In[i32],
    bounds: InOut[Any],
    state: In[i32],
    infinity: Static,
    schedule: Static,
) -> None:
    own = shared(bounds.dtype, NEAREST + 1)
    if local_id() == 0:
        own[NEAREST] = infinity
    barrier()
    make_pending(cells, pending, far, own, state, schedule)
    barrier()
    if local_id() == 0 and own[NEAREST] < infinity:
        atomic_min(bounds, NEAREST, own[NEAREST])
