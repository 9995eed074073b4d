"""The kernel of the exact search."""

from __future__ import annotations

from typing import Any

import vyre as vy
from vyre import In, InOut, atomic_add, global_id, i32, kernel, library, local, u8, u32
from vyre.library import Int32
from vyre.scanner.exact import task
from vyre.scanner.exact.cache import forget_idle_states
from vyre.scanner.exact.cruising import GLIDE, Scratch
from vyre.scanner.exact.memory import memory_of
from vyre.scanner.exact.shares import NOWHERE, OWNER, Block, extent
from vyre.scanner.exact.tables import CLASS_MAP, MOST_STATES, Tables
from vyre.scanner.hits import Hits

# A block's place in its stream: matches start before STOP; what `symbols.remembered` made of the
# bytes before the first piece; and whether the last piece continues in another block.
STOP, BYTE_BEFORE, GOES_ON = range(3)
_STACKS = 2  # All the workers' stacks together hold so many times the capacity.


# With one invocation in a workgroup, no worker waits for the branches of a neighbour.
@kernel(workgroup=1)
def run_tasks(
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
) -> None:
    """Each worker claims shares of the first `count[0]` windows, until none is left."""
    if count[0] > len(windows):
        found.overflow()
        return
    stop, byte_before, goes_on = place[STOP], place[BYTE_BEFORE], place[GOES_ON] != 0
    tables = Tables(patterns, states, sets, class_maps)
    block = Block(text, bounds, stop, windows[: count[0]], grain, carried, byte_before, goes_on)
    memory = memory_of(words, Int32(global_id()) * each, each, patterns[0, MOST_STATES])
    scratch = Scratch(local(u8, 256), local(i32, GLIDE), local(i32, GLIDE), local(i32, 256))
    worker, output = (
        task.Worker(tables, memory, scratch),
        task.Output(stacks[global_id()], found, alive),
    )
    pattern, has_room = Int32(-1), True
    while (first := atomic_add(claimed, 0, grain)) < count[0] and has_room:
        for window in range(first, min(first + grain, count[0])):
            owner = windows[window, OWNER]
            if owner >= len(patterns) or (window > first and windows[window - 1, OWNER] == owner):
                continue
            begin, end = extent(tables, block, window)
            if begin != NOWHERE and has_room:
                if owner != pattern:
                    pattern = owner
                    forget_idle_states(memory)
                    row = class_maps[patterns[pattern, CLASS_MAP]]
                    for byte in range(256):
                        scratch.classes[byte] = row[byte]
                has_room = task.run(worker, block, window, begin, end, output)
    if not has_room:
        found.overflow()


def run(
    tables: Tables,
    text: Any,
    context: Any,
    windows: Any,
    grain: int,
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
    block = text, context.bounds, context.place, windows, count, grain, context.carried
    run_tasks[workers](*tables, *block, scratch, each, stacks, claimed, found, alive)
