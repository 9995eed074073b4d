"""The kernels of the exact search."""

from __future__ import annotations

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, InOut, Out, i32, i64, u8, u32
from vyre.frontend.intrinsics import atomic_add, global_id, local
from vyre.ops.common import Int32
from vyre.scanner.exact import task
from vyre.scanner.exact.cache import forget_idle_states
from vyre.scanner.exact.cruising import GLIDE, Scratch
from vyre.scanner.exact.memory import memory_of
from vyre.scanner.exact.shares import NOWHERE, OWNER, Block, extent
from vyre.scanner.exact.tables import CLASS_MAP, Tables

# A share's result: where its pairs begin; how many are (start, end) of a match; and how many after
# those are (start, state) of a thread that is alive at the block's end.
FIRST_PAIR, MATCHES, ALIVE = range(3)
NOT_RUN = -1


# With one invocation in a workgroup, no worker waits for the branches of a neighbour.
@kernel(workgroup=1)
def run_tasks(
    patterns: In[i32],
    states: In[i32],
    sets: In[u32],
    class_maps: In[u8],
    text: In[u8],
    bounds: In[i32],
    windows: In[i32],
    shares: In[i32],
    carried: In[i32],
    byte_before: Int32,
    goes_on: bool,
    offsets: In[i32],
    words: InOut[i32],
    pairs: InOut[i32],
    room_each: Int32,
    claimed: InOut[i32],
    results: InOut[i32],
) -> None:
    """Each worker claims shares that have no result yet, until half of its pairs are used."""
    tables = Tables(patterns, states, sets, class_maps)
    block = Block(text, bounds, windows, shares, carried, byte_before, goes_on)
    memory = memory_of(global_id(), words, offsets)
    scratch = Scratch(local(u8, 256), local(i32, GLIDE), local(i32, 256))
    worker = task.Worker(tables, memory, scratch)
    top, pattern = Int32(global_id()) * room_each, -1
    room = top + room_each
    while room - top > room_each >> 1:
        share = atomic_add(claimed, 0, 1)
        if share >= len(shares):
            break
        if results[share, MATCHES] >= 0:
            continue
        begin, end = extent(tables, block, share)
        matches = alive = Int32(0)
        if begin != NOWHERE:
            if shares[share, OWNER] != pattern:
                pattern = shares[share, OWNER]
                forget_idle_states(memory)
                for byte in range(256):
                    scratch.classes[byte] = class_maps[patterns[pattern, CLASS_MAP], byte]
            output = task.Output(pairs, top, room)
            matches, alive = task.run(worker, block, share, begin, end, output)
        results[share, FIRST_PAIR], results[share, MATCHES] = top, matches
        results[share, ALIVE] = alive
        top = room if matches == task.NO_ROOM else top + 2 * (matches + alive)


@kernel(workgroup=1)
def gather(pairs: In[i32], copies: In[i32], firsts: Out[i64], seconds: Out[i64]) -> None:
    """A column of `copies` is where some pairs lie, how many they are, and where they go."""
    source, count, target = copies[0, global_id()], copies[1, global_id()], copies[2, global_id()]
    for k in range(count):
        row, pair = target + Int32(k), source + 2 * Int32(k)
        firsts[row], seconds[row] = pairs[pair], pairs[pair + 1]
