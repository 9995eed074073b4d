"""The kernels of the exact search. A worker is a workgroup, and has a cache of its own.

On a CPU it is one invocation. On a GPU it is a warp, whose lanes work in rounds. First each tries
a task with the cache as it is. Then, between barriers, one of those that failed runs its task
alone, and so teaches the cache the steps that the others are likely to lack too.
"""

from __future__ import annotations

from typing import Any

import vyre as vy
from vyre import (
    Const,
    In,
    InOut,
    atomic_add,
    atomic_max,
    barrier,
    func,
    group_id,
    i32,
    kernel,
    library,
    local,
    local_id,
    shared,
    u8,
    u32,
)
from vyre.library import Int32
from vyre.scanner.exact import task
from vyre.scanner.exact.cache import forget_idle_states
from vyre.scanner.exact.cruising import GLIDE, Scratch
from vyre.scanner.exact.following import RING, STACK, UNKNOWN_STEP, follow
from vyre.scanner.exact.memory import Memory, memory_of
from vyre.scanner.exact.shares import NOWHERE, OWNER, Block, extent
from vyre.scanner.exact.tables import CLASS_MAP, MOST_STATES, NUMBER, Tables
from vyre.scanner.hits import Hits
from vyre.scanner.schedule import Division

# A block's place in its stream: matches start before STOP; what `symbols.remembered` made of the
# bytes before the first piece; and whether the last piece continues in another block.
STOP, BYTE_BEFORE, GOES_ON = range(3)
_STACKS = 2  # All the workers' stacks together hold so many times the capacity.
WARP = 32
# The highest vote counts. A lane whose task is still to be done votes for itself, past these.
_FINISHED, _BUSY, _FIRST_LANE = range(3)


@func
def _task_at(tables: Tables, block: Block, first: Int32, window: Int32) -> tuple[Int32, Int32]:
    """The `extent` of any window in the share that starts at `first`."""
    owner = block.windows[window, OWNER]
    begin = end = Int32(NOWHERE)
    if owner < len(tables.patterns) and not (window > first and block.is_of(window - 1, owner)):
        begin, end = extent(tables, block, window)
    return begin, end


@func
def _turn_to(worker: task.Worker, pattern: Int32) -> None:
    forget_idle_states(worker.memory)
    row = worker.tables.classes[worker.tables.patterns[pattern, CLASS_MAP]]
    for byte in range(256):
        worker.scratch.classes[byte] = row[byte]


@func
def _work_alone(
    tables: Tables, memory: Memory, block: Block, claimed: Any, workers: Int32, output: task.Output
) -> bool:
    scratch = Scratch(local(u8, 256), local(i32, GLIDE), local(i32, GLIDE), local(i32, 256))
    worker, count = task.Worker(tables, memory, scratch), Int32(len(block.windows))
    pattern, has_room = Int32(-1), True
    while (first := atomic_add(claimed, 0, block.grain)) < count and has_room:
        for window in range(first, min(first + block.grain, count)):
            begin, end = _task_at(tables, block, first, window)
            if begin != NOWHERE and has_room:
                if block.windows[window, OWNER] != pattern:
                    _turn_to(worker, pattern := block.windows[window, OWNER])
                has_room = task.run(worker, block, window, begin, end, output)
    return has_room


@func
def _report(found: Any, number: Int32, pairs: Any, top: Int32) -> bool:
    place = found.reserve(top >> 1) if top else 0
    for k in range(top >> 1 if place >= 0 else 0):
        found.put(place + k, number, pairs[2 * k], pairs[2 * k + 1])
    return bool(place >= 0)


@func
def _work_together(
    tables: Tables, memory: Memory, block: Block, claimed: Any, workers: Int32, output: task.Output
) -> bool:
    scratch = Scratch(shared(u8, 256), shared(i32, GLIDE), shared(i32, GLIDE), shared(i32, 256))
    worker, count = task.Worker(tables, memory, scratch), Int32(len(block.windows))
    votes, turned_to = shared(i32, 2), shared(i32, 1)  # That is a pattern's complement.
    ring, pairs, lane = local(i32, RING), local(i32, STACK), Int32(local_id())
    # Only one lane of a worker learns at a time, so a few shares go to as many workers as can be.
    has_more, has_room = lane * workers * block.grain < count, True
    first = last = window = end = top = parity = Int32(0)
    begin = Int32(NOWHERE)
    while True:
        while begin == NOWHERE and has_more and has_room:
            if (window := window + 1) >= last:
                first = window = atomic_add(claimed, 0, block.grain)
                last, has_more = min(first + block.grain, count), first < count
            if has_more:
                (begin, end), top = _task_at(tables, block, first, window), Int32(UNKNOWN_STEP)
        if begin != NOWHERE:
            if top == UNKNOWN_STEP:
                top = follow(tables, memory, block, window, begin, end, ring, pairs)
            if top >= 0:
                number = tables.patterns[block.windows[window, OWNER], NUMBER]
                begin, has_room = Int32(NOWHERE), _report(output.found, number, pairs, top)
            atomic_max(votes, parity, _BUSY if top >= 0 else _FIRST_LANE + lane)
        barrier()
        if (vote := votes[parity]) == _FINISHED:
            break
        if vote == _FIRST_LANE + lane:
            if (pattern := block.windows[window, OWNER]) != ~turned_to[0]:
                _turn_to(worker, pattern)
                turned_to[0] = ~pattern
            begin, has_room = Int32(NOWHERE), task.run(worker, block, window, begin, end, output)
        parity ^= 1
        if lane == 0:
            votes[parity] = _FINISHED
        barrier()
    return has_room


def _run_tasks(
    patterns: In[i32],
    states: In[i32],
    sets: In[u32],
    class_maps: In[u8],
    text: In[u8],
    bounds: In[i32],
    place: In[i32],
    windows: In[i32],
    count: In[i32],
    grain: Int32,
    carried: In[i32],
    words: InOut[i32],
    each: Int32,
    stacks: InOut[i32],
    claimed: InOut[i32],
    found: Hits,
    alive: Hits,
    in_warps: Const[bool],
) -> None:
    """Each worker claims shares of the first `count[0]` windows, until none is left."""
    if count[0] > len(windows):
        found.overflow()
        return
    stop, before, goes_on = place[STOP], place[BYTE_BEFORE], place[GOES_ON] != 0
    tables = Tables(patterns, states, sets, class_maps)
    block = Block(text, bounds, stop, windows[: count[0]], grain, carried, before, goes_on)
    memory = memory_of(words, Int32(group_id()) * each, each, patterns[0, MOST_STATES])
    output = task.Output(stacks[group_id()], found, alive)
    work = _work_together if in_warps else _work_alone
    if not work(tables, memory, block, claimed, Int32(len(stacks)), output):
        found.overflow()


# The disk cache cannot keep a kernel that is a closure, nor the trace of a program with one.
run_tasks = kernel(workgroup=1)(_run_tasks)
run_tasks_in_warps = kernel(workgroup=WARP)(_run_tasks)


def run(
    tables: Tables,
    text: Any,
    context: Any,
    windows: Any,
    division: Division,
    scratch: Any,
    each: Any,
    count: Any,
    claimed: Any,
    found: Hits,
    alive: Hits,
) -> None:
    """A step of a program. `scratch` has `each` words for a worker, and `claimed` holds a zero."""
    workers, capacity = scratch.size // each, windows.shape[0]
    room = library.call(min, capacity, _STACKS * capacity // library.call(max, workers, 1)) + 4
    stacks = vy.empty((workers, 2 * room), i32)
    block = text, context.bounds, context.place, windows, count, division.grain, context.carried
    launch = run_tasks_in_warps[workers * WARP] if division.in_warps else run_tasks[workers]
    launch(*tables, *block, scratch, each, stacks, claimed, found, alive, division.in_warps)
