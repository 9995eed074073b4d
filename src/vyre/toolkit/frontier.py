"""What the traversals share: queues of vertices, and an even division of their edges.

A traversal keeps its counters in one small `state` array, so its loop never leaves the device. One
lane steers, and by itself takes the steps that are too narrow to repay a launch. For a wide step
it publishes a range of the queue, and all lanes share those rows, as edges.py describes. So neither
a deep graph nor a vertex of high degree is slow.
"""

from __future__ import annotations

from typing import Any

from vyre.api.temporaries import empty
from vyre.frontend.annotations import i32
from vyre.frontend.intrinsics import atomic_add
from vyre.frontend.source import func
from vyre.library import Int32
from vyre.library.schedule import Schedule

# Places in `state`. The loop tests the first. An algorithm's own start at OWN.
RUNNING, BEGIN, END, TAIL, PIECES, OWN = range(6)
STATE_SIZE = 16


@func
def flush(batch: Any, held: Int32, queue: Any, state: Any, tail: Int32) -> None:
    """Append the lane's batch to the queue whose length is `state[tail]`."""
    if held:
        first = atomic_add(state, tail, held)
        assert first + held <= len(queue), "the queue is full"
        for k in range(held):
            queue[first + i32(k)] = batch[k]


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
