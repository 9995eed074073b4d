"""What the traversals share: queues of vertices, and an even division of their edges.

A traversal keeps its counters in one small `state` array, so its loop never leaves the device. One
lane steers, and by itself takes the steps that are too narrow to repay a launch. For a wide step
it publishes a range of the queue, `cut_rows` turns that into pieces of bounded length, and all
lanes share the pieces. So neither a deep graph nor a vertex of high degree is slow. A GPU's lanes
share the published rows in another way, which edges.py has.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from vyre.api.kernel import kernel
from vyre.api.temporaries import empty
from vyre.frontend.annotations import In, InOut, Out, i32
from vyre.frontend.intrinsics import atomic_add
from vyre.frontend.source import func
from vyre.graph.rows import degree
from vyre.graph.schedule import Schedule, share
from vyre.ops.common import Int32, Static
from vyre.trace.control import repeat_while

# Places in `state`. `while_set` tests the first. An algorithm's own start at OWN.
RUNNING, BEGIN, END, TAIL, PIECES, WALKED, OWN = range(7)
STATE_SIZE = 16


def while_set(flags: Any, step: Callable[[], None]) -> None:
    """`while flags[0]: step()`, as a loop of the program. Every loop here ends by itself."""
    repeat_while(lambda: flags[0] != 0, step)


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


@func
def own_edges(offsets: Any, vertex: Int32, schedule: Any) -> tuple[Int32, Int32]:
    """The first piece of a row, which is as much as a lane should take by itself."""
    first = offsets[vertex]
    return first, first + min(degree(offsets, vertex), schedule.piece)


@func
def defer_rest(
    offsets: Any, vertex: Int32, name: Int32, pieces: Any, state: Any, schedule: Any
) -> None:
    """Leave the other pieces of a row to the next kernel, under this `name`."""
    first, last = own_edges(offsets, vertex, schedule)[1], offsets[vertex + 1]
    if first < last:
        slot = atomic_add(state, PIECES, count_pieces(last - first, schedule))
        cut(name, first, last, pieces, slot, schedule)


@kernel
def cut_rows(
    offsets: In[i32], queue: In[i32], state: InOut[i32], pieces: Out[i32], schedule: Static
) -> None:
    """List the edges of the published vertices, as pieces `(vertex, first edge, end)`."""
    begin, end = share(state[BEGIN], state[END], schedule)
    count = i32(0)
    for k in range(begin, end):
        count += count_pieces(degree(offsets, queue[k]), schedule)
    if count:
        slot = atomic_add(state, PIECES, count)
        for k in range(begin, end):
            vertex = queue[k]
            slot = cut(vertex, offsets[vertex], offsets[vertex + 1], pieces, slot, schedule)


@func
def my_pieces(state: Any, schedule: Any) -> Any:
    return share(0, state[PIECES], schedule)
