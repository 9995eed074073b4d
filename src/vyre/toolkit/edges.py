"""How the lanes of a device share the edges of many rows.

On a CPU a lane takes the first piece of each of its rows, and a second launch shares the others.

On a GPU a workgroup takes a row for each lane, and lays the rows end to end in a table. Lane k then
takes the k-th edge, and finds its row by bisection. So no lane waits for a long row, and none is
idle on a short one. A table with too many edges is cut into pieces, which a second launch shares
among all workgroups. What the lanes find is gathered in shared memory, and a workgroup appends it
to the queue with one atomic.

A deep graph has thousands of steps that are too small to repay launches. One large workgroup, the
team, takes those in a loop, with barriers between them and the counters in its shared memory.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from vyre.api.kernel import kernel
from vyre.frontend.annotations import i32
from vyre.frontend.intrinsics import (
    atomic_add,
    barrier,
    group_id,
    local,
    local_id,
    shared,
    subgroup_shuffle,
    subgroup_sum,
)
from vyre.frontend.source import func
from vyre.library import Int32
from vyre.library.schedule import Schedule, share
from vyre.toolkit.frontier import (
    BEGIN,
    END,
    PIECES,
    RUNNING,
    STATE_SIZE,
    TAIL,
    count_pieces,
    cut,
    flush,
)

NOTHING = -1
NO_ROW = 0, 0, 0, NOTHING
# The team leaves a step to launches if it has more rows than this for each lane, or more edges.
TEAM_ROWS, TEAM_EDGES = 4, 8
SIFTED = 16  # Choosing items is so quick that it needs batches this many times as large.
_HALVES = 512, 256, 128, 64, 32, 16, 8, 4, 2, 1


class Step(NamedTuple):
    """An algorithm's part in a walk. An item is for the queue, unless it is NOTHING.

    `row(data, state, k)` gives `(name, first edge, end, item)`. Only a GPU takes that item, and
    its team may drop what it gives.
    `visit(data, state, name, edge)` gives an item.
    """

    row: Any
    visit: Any
    data: Any
    queue: Any = None


class Table(NamedTuple):
    names: Any
    ends: Any  # How many edges this row and those before it have.
    shifts: Any  # From a position among those edges to the edge.
    sums: Any  # The edges of each subgroup.


@func
def tabulate(name: Int32, first: Int32, last: Int32, table: Any) -> Any:
    """Enter each lane's row. Returns the number of edges in all."""
    lane, subgroup, end = local_id() & 31, local_id() >> 5, last - first
    for distance in 1, 2, 4, 8, 16:
        before = subgroup_shuffle(end, (lane - distance) & 31)
        end += before if lane >= distance else 0
    if lane == 31:
        table.sums[subgroup] = end
    barrier()
    end += subgroup_sum(table.sums[lane] if lane < subgroup else 0)
    assert end >= 0, "a step has too many edges to count"
    table.names[local_id()], table.ends[local_id()] = name, end
    table.shifts[local_id()] = last - end
    barrier()
    return table.ends[len(table.ends) - 1]


@func
def visit_at(position: Int32, step: Any, table: Any, state: Any, schedule: Any) -> Any:
    row = i32(0)
    for half in _HALVES:
        if half < schedule.group:
            row += half if table.ends[row + half - 1] <= position else 0
    return step.visit(step.data, state, table.names[row], position + table.shifts[row])


@func
def keep(item: Int32, items: Any, counters: Any, counter: Int32, start: Int32) -> None:
    if item != NOTHING:
        items[atomic_add(counters, counter, 1) - start] = item


@func
def hand_in(
    items: Any, counters: Any, start: Int32, queue: Any, state: Any, tail: Int32, schedule: Any
) -> Any:
    """Queue the workgroup's items. `counters[0]` has counted them from `start`, and is returned."""
    barrier()
    count = counters[0] - start
    if count:
        if local_id() == 0:
            counters[1] = atomic_add(state, tail, count)
        barrier()
        assert counters[1] + count <= len(queue), "the queue is full"
        for k in range(local_id(), count, schedule.group):
            queue[counters[1] + i32(k)] = items[k]
    return start + count


@func
def defer(table: Any, slot: Int32, edges: Int32, pieces: Any, state: Any, schedule: Any) -> None:
    """Store the table from `pieces[slot]` on. Its pieces go at the far end of that array."""
    lane, count = i32(local_id()), (edges - 1) // schedule.piece + 1
    if lane == 0:
        table.sums[0] = atomic_add(state, PIECES, count)
    pieces[slot + lane, 0], pieces[slot + lane, 1] = table.names[lane], table.ends[lane]
    pieces[slot + lane, 2] = table.shifts[lane]
    barrier()
    for k in range(lane, count, schedule.group):
        to, first = i32(len(pieces) - 1 - table.sums[0] - k), i32(k * schedule.piece)
        pieces[to, 0], pieces[to, 1] = slot, first
        pieces[to, 2] = first + min(schedule.piece, edges - first)


@func
def resume(piece: Int32, table: Any, pieces: Any) -> Any:
    """Fetch a piece's table, and return its range of positions."""
    lane, at = i32(local_id()), i32(len(pieces) - 1 - piece)
    slot = pieces[at, 0]
    table.names[lane], table.ends[lane] = pieces[slot + lane, 0], pieces[slot + lane, 1]
    table.shifts[lane] = pieces[slot + lane, 2]
    barrier()
    return pieces[at, 1], pieces[at, 2]


@func
def walk(
    step: Any, begin: Int32, end: Int32, pieces: Any, state: Any, is_rest: bool, schedule: Any
) -> None:
    """Visit each edge of the rows from `begin` to `end`, in the two launches of `walk_twice`."""
    if schedule.is_fine:
        walk_finely(step, begin, end, pieces, state, is_rest, schedule)
    else:
        walk_coarsely(step, begin, end, pieces, state, is_rest, schedule)


@func
def walk_coarsely(
    step: Any, begin: Int32, end: Int32, pieces: Any, state: Any, is_rest: bool, schedule: Any
) -> None:
    low, high = share(0, state[PIECES], schedule) if is_rest else share(begin, end, schedule)
    if low >= high:
        return
    batch, held = local(i32, schedule.batch + schedule.piece), i32(0)
    for k in range(low, high):
        if is_rest:
            name, first, last = pieces[k, 0], pieces[k, 1], pieces[k, 2]
        else:
            name, first, last, _ = step.row(step.data, state, k)
            if last - first > schedule.piece:
                rest = first + schedule.piece
                slot = atomic_add(state, PIECES, count_pieces(last - rest, schedule))
                assert slot + count_pieces(last - rest, schedule) <= len(pieces), "a vertex repeats"
                cut(name, rest, last, pieces, slot, schedule)
                last = rest
        for edge in range(first, last):
            item = step.visit(step.data, state, name, edge)
            if step.queue is not None and item != NOTHING:
                batch[held], held = item, held + 1
        if step.queue is not None and held >= schedule.batch:
            flush(batch, held, step.queue, state, TAIL)
            held = i32(0)
    if step.queue is not None:
        flush(batch, held, step.queue, state, TAIL)


@func
def walk_finely(
    step: Any, begin: Int32, end: Int32, pieces: Any, state: Any, is_rest: bool, schedule: Any
) -> None:
    size = schedule.group
    table = Table(shared(i32, size), shared(i32, size), shared(i32, size), shared(i32, 32))
    items = shared(i32, 1 if step.queue is None else size + schedule.piece)
    counters, start = shared(i32, 2), i32(0)
    count = state[PIECES] if is_rest else (end - begin + size - 1) // size
    assert not is_rest or count <= len(pieces) - (end - begin) - size + 1, "a vertex repeats"
    for turn in range(group_id(), count, schedule.lanes // size):
        if is_rest:
            low, high = resume(turn, table, pieces)
        else:
            k = Int32(turn * size + local_id())
            name, first, last, item = NO_ROW
            if k < end - begin:
                name, first, last, item = step.row(step.data, state, begin + k)
            low, high = i32(0), tabulate(name, first, last, table)
            keep(item, items, counters, 0, start)
            if high > schedule.piece:
                defer(table, i32(turn * size), high, pieces, state, schedule)
                high = i32(0)
        for k in range(local_id(), high - low, size):
            keep(visit_at(i32(low + k), step, table, state, schedule), items, counters, 0, start)
        if step.queue is None:
            barrier()
        else:
            start = hand_in(items, counters, start, step.queue, state, TAIL, schedule)


@func
def sift(
    choose: Any, data: Any, count: Int32, queue: Any, state: Any, tail: Int32, schedule: Any
) -> None:
    """Queue the item `choose(data, k)` for each k below `count`, on any device."""
    if not schedule.is_fine:
        begin, end = share(0, count, schedule)
        room = SIFTED * schedule.batch
        batch = local(i32, room)
        for first in range(begin, end, room):
            held = i32(0)
            for k in range(first, first + min(room, end - first)):
                batch[held] = item = choose(data, k)  # No branch waits for the answer.
                held += i32(item != NOTHING)
            flush(batch, held, queue, state, tail)
        return
    items, counters, start = shared(i32, schedule.group), shared(i32, 2), i32(0)
    for first in range(i32(group_id() * schedule.group), count, schedule.lanes):
        k = Int32(first + local_id())
        item = choose(data, k) if local_id() < i32(count - first) else NOTHING
        barrier()
        keep(item, items, counters, 0, start)
        start = hand_in(items, counters, start, queue, state, tail, schedule)


@func
def walk_as_team(step: Any, table: Any, state: Any, schedule: Any) -> bool:
    """Take the published rows. If that is too much, leave the rest published and return False."""
    begin, end, size = state[BEGIN], state[END], schedule.group
    if end - begin > TEAM_ROWS * size:
        return False
    for start in range(begin, end, size):
        name, first, last, item = NO_ROW
        if local_id() < i32(end - start):
            name, first, last, item = step.row(step.data, state, i32(start + local_id()))
        edges = tabulate(name, first, last, table)
        if edges > TEAM_EDGES * size:
            if local_id() == 0:
                state[BEGIN] = start
            return False
        keep(item, step.queue, state, TAIL, 0)
        for position in range(local_id(), edges, size):
            keep(visit_at(position, step, table, state, schedule), step.queue, state, TAIL, 0)
    barrier()
    return True


@func
def copy_counters(source: Any, target: Any) -> None:
    barrier()
    if local_id() < len(target):
        target[local_id()] = source[local_id()]
    barrier()


@func
def lead(step: Any, steer: Any, settle: Any, state: Any, schedule: Any) -> None:
    """Take steps as the team, until none is left or one is published that is worth launches.

    Both helpers take `(data, state, schedule)`. One lane runs `steer`, which publishes the rows of
    a step. All run `settle` after the step.
    """
    size, own = schedule.group, shared(i32, STATE_SIZE)
    table = Table(shared(i32, size), shared(i32, size), shared(i32, size), shared(i32, 32))
    copy_counters(state, own)
    while True:
        if local_id() == 0:
            steer(step.data, own, schedule)
        barrier()
        if not (own[RUNNING] and walk_as_team(step, table, own, schedule)):
            break
        settle(step.data, own, schedule)
        barrier()
    copy_counters(own, state)


@cache
def _as_kernel(function: Any, workgroup: int) -> Any:
    return kernel(workgroup=workgroup or None)(function)


def on_all_lanes(function: Any, schedule: Schedule, *args: Any) -> None:
    """Launch `function(*args, schedule)` as a kernel, in workgroups if the schedule has them."""
    _as_kernel(function, schedule.group)[schedule.lanes](*args, schedule)


def on_the_team(function: Any, schedule: Schedule, *args: Any) -> None:
    on_all_lanes(function, schedule._replace(lanes=schedule.team, group=schedule.team), *args)


def walk_twice(function: Any, schedule: Schedule, *args: Any) -> None:
    """Launch `function(*args, is_rest, schedule)` for the rows, and then for the pieces."""
    on_all_lanes(function, schedule, *args, False)
    on_all_lanes(function, schedule, *args, True)
