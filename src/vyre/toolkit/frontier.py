"""What the traversals share: queues of vertices, and an even division of their edges.

A traversal keeps its counters in one small `state` array, so its loop never leaves the device. One
lane steers, and by itself takes the steps that are too narrow to repay a launch. For a wide step
it publishes a range of the queue, and all lanes share those rows, as edges.py describes. So neither
a deep graph nor a vertex of high degree is slow.
"""

from __future__ import annotations

from typing import Any

from vyre.api.kernel import kernel
from vyre.api.temporaries import empty
from vyre.frontend.annotations import In, InOut, Out, i32
from vyre.frontend.intrinsics import atomic_add
from vyre.frontend.source import func
from vyre.library import Int32, Static
from vyre.library.schedule import Schedule, share

# Places in `state`. The loop tests the first. An algorithm's own start at OWN.
RUNNING, BEGIN, END, TAIL, PIECES, WALKED, OWN = range(7)
STATE_SIZE = 16


@func
def flush(batch: Any, held: Int32, queue: Any, state: Any, tail: Int32) -> None:
    """Append the lane's batch to the queue whose length is `state[tail]`."""
    if held:
        first = atomic_add(state, tail, held)
        for k in range(held):
            queue[first + i32(k)] = batch[k]


@func
def append(item: Int32, batch: Any, held: Int32, queue: Any, state: Any, tail: Int32) -> Int32:
    """Add `item` to the lane's batch. Returns how many that now holds."""
    batch[held] = item
    if held + 1 < len(batch):
        return held + 1
    flush(batch, len(batch), queue, state, tail)
    return 0


@func
def publish(state: Any, begin: Int32, end: Int32) -> None:
    """Name the range of the queue whose rows the next step is to take."""
    state[BEGIN], state[END], state[PIECES] = begin, end, 0


def room_for_pieces(vertices: Any, edges: Any, schedule: Schedule) -> Any:
    if schedule.is_fine:  # Only a table with more edges than a piece is cut.
        return empty((vertices + schedule.group + 2 * (edges // schedule.piece), 3), i32)
    return empty((vertices + edges // schedule.piece, 3), i32)


@func
def count_pieces(edges: Any, schedule: Any) -> Any:
    return (edges - 1) // schedule.piece + 1


@func
def cut(vertex: Int32, first: Int32, last: Int32, pieces: Any, slot: Int32, schedule: Any) -> Int32:
    """List some of a vertex's edges from `slot` on, and return the next slot."""
    while first < last:
        stop = first + min(schedule.piece, last - first)
        pieces[slot, 0], pieces[slot, 1], pieces[slot, 2] = vertex, first, stop
        first, slot = stop, slot + 1
    return slot


@kernel
def cut_rows(
    offsets: In[i32], queue: In[i32], state: InOut[i32], pieces: Out[i32], schedule: Static
) -> None:
    """List the edges of the published vertices, as pieces `(vertex, first edge, end)`."""
    begin, end = share(state[BEGIN], state[END], schedule)
    count = i32(0)
    for k in range(begin, end):
        count += count_pieces(offsets[queue[k] + 1] - offsets[queue[k]], schedule)
    if count:
        slot = atomic_add(state, PIECES, count)
        for k in range(begin, end):
            vertex = queue[k]
            slot = cut(vertex, offsets[vertex], offsets[vertex + 1], pieces, slot, schedule)


@func
def my_pieces(state: Any, schedule: Any) -> Any:
    return share(0, state[PIECES], schedule)
