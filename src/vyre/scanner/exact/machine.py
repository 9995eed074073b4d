"""The kernel that runs patterns over their windows.

Most bytes cost one look-up in the cache of steps. The starts of the live groups of threads lie in
a ring, oldest first, so dropping the oldest and seeding a new one take no branch. A task's matches
form a stack, because a preferred thread that matches later replaces all those since its start.
"""

from __future__ import annotations

from typing import Any

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, InOut, Out, i32, i64, u8, u32
from vyre.frontend.intrinsics import atomic_add, global_id, local
from vyre.frontend.source import func
from vyre.scanner.exact.cache import (
    KEY,
    KEY_END,
    MOVE,
    SCATTERED,
    WINNER,
    forget_idle_states,
    has_threads,
    intern,
    is_plain,
    is_steady,
)
from vyre.scanner.exact.memory import FLUSHES, IDLE, Memory, memory_of
from vyre.scanner.exact.pike import (
    BEFORE,
    END,
    MATCHED,
    NO_MATCH,
    PATTERN,
    SEEDED,
    THREADS,
    kind_before,
    step,
)
from vyre.scanner.exact.shares import (
    CARRIED,
    CARRIED_END,
    HIGH,
    LOW,
    NOWHERE,
    OWNER,
    WINDOW,
    WINDOWS_END,
    Block,
    extent,
    piece_at,
)
from vyre.scanner.exact.tables import CLASS_COUNT, CLASS_MAP, UNBOUNDED, Tables

# A task's result: where its pairs begin; how many are (start, end) of a match; and how many after
# those are (start, state) of a thread that is alive at the block's end.
FIRST_PAIR, MATCHES, ALIVE = range(3)
# In place of the number of matches.
NOT_RUN, NO_ROOM = -1, -2
# A loop on a class with this many printable characters is likely to run for long.
_BROAD = 64


@func
def _start_of(memory: Memory, group: int) -> int:
    """The place in the ring for a group, counted from the task's first."""
    return memory.ring + (group & memory.buckets - memory.ring - 1)


@func
def _enter(
    memory: Memory, pattern: int, before: int, carried: Any, threads: Any, width: int
) -> int:
    """The state with a range of the carried threads, whose starts go to the front of the ring."""
    words, end, groups = memory.words, memory.draft + THREADS, 0
    words[memory.draft + PATTERN], words[memory.draft + BEFORE] = pattern, before
    words[memory.draft + MATCHED] = NO_MATCH
    for k in range(threads[0], threads[1]):
        if k == threads[0] or carried[0, k] != carried[0, k - 1]:
            words[_start_of(memory, groups)] = carried[0, k]
            words[end], end, groups = ~groups, end + 1, groups + 1
        words[end], end = carried[1, k], end + 1
    return intern(memory, end, 2 * width)


@func
def _learn(
    tables: Tables, memory: Memory, classes: Any, width: int, state: int, column: int, byte: int
) -> int:
    """Take a step that the cache lacks, and return the state after it."""
    words, is_seeding = memory.words, column >= width
    flushes = words[memory.first + FLUSHES]
    draft_end = step(tables, memory, words[state + KEY], state + KEY_END, byte, is_seeding)
    following = intern(memory, draft_end, 2 * width)
    if words[memory.first + FLUSHES] == flushes:
        is_quick = is_plain(memory, following) and (is_seeding or has_threads(memory, following))
        if is_quick and following == state and byte != END and is_steady(memory, state):
            alike = 0
            for other in range(32, 127):
                alike += classes[other] == classes[byte]
            is_quick = alike < _BROAD
        words[state + column] = following if is_quick else -following
    return following


@func
def _regroup(memory: Memory, state: int, oldest: int, position: int) -> int:
    """Keep the starts of the groups that live on in `state`, and return the oldest's number."""
    words, move = memory.words, memory.words[state + MOVE]
    if move != SCATTERED:
        oldest, kept = oldest + (move >> 16), move & 0xFFFF
    else:
        kept = 0
        for k in range(words[state + KEY] + THREADS, state + KEY_END):
            if 0 <= ~words[k] < SEEDED:
                words[_start_of(memory, oldest + kept)] = words[
                    _start_of(memory, oldest + ~words[k])
                ]
                kept += 1
    words[_start_of(memory, oldest + kept)] = position
    return oldest


@func
def _save(memory: Memory, state: int, oldest: int, pairs: Any, top: int, room: int) -> int:
    """Write out the threads of `state` as far as they fit, and return how many there are."""
    group, count = oldest - 1, 0
    for k in range(memory.words[state + KEY] + THREADS, state + KEY_END):
        if memory.words[k] < 0:
            group += 1
        else:
            if top + 2 * count < room:
                pairs[top + 2 * count] = memory.words[_start_of(memory, group)]
                pairs[top + 2 * count + 1] = memory.words[k]
            count += 1
    return count


@func
def _run(
    tables: Tables, block: Block, memory: Memory, classes: Any, task: Any, pairs: Any, space: Any
) -> tuple[int, int]:
    """Seed threads in the windows from `position` to `end`, and follow them until all are dead."""
    text, bounds, windows, words = block.text, block.bounds, block.windows, memory.words
    share, position, end = task
    bottom, room = space
    pattern, window = block.shares[share, OWNER], block.shares[share, WINDOW]
    windows_end = block.shares[share, WINDOWS_END]
    width = tables.patterns[pattern, CLASS_COUNT] + 1
    threads = block.shares[share, CARRIED], block.shares[share, CARRIED_END]
    state, oldest, top, piece = 0, 0, bottom, 0

    while True:
        while window < windows_end and windows[HIGH, window] <= position:
            window += 1
        low = high = UNBOUNDED
        if window < windows_end and max(windows[LOW, window], position) < end:
            low, high = windows[LOW, window], min(windows[HIGH, window], end)

        if state == 0:
            is_resuming = threads[0] < threads[1]
            if not is_resuming:
                if low == UNBOUNDED:
                    break
                position = max(position, low)
                if position >= bounds[piece + 1]:
                    piece = piece_at(bounds, position)
            byte = block.byte_before if piece == 0 else END
            if position > bounds[piece]:
                byte = i32(text[position - 1])
            before = kind_before(tables, pattern, byte)
            state = words[memory.first + IDLE + before]
            if state == 0 or is_resuming:
                state, oldest = _enter(memory, pattern, before, block.carried, threads, width), 0
                words[memory.first + IDLE + before] = 0 if is_resuming else state
                threads = 0, 0

        is_seeding = position >= low
        half = width if is_seeding else 0
        stop = min(high if is_seeding else low, bounds[piece + 1])
        is_at_end = position == bounds[piece + 1]  # Where there is one more step, on no byte.
        if is_at_end and block.goes_on and piece == len(bounds) - 2:
            break
        while state != 0 and (position < stop or is_at_end):
            while position < stop:
                entry = words[state + (half + i32(classes[text[position]]))]
                if entry <= 0:
                    break
                state, move = entry, words[entry + MOVE]
                oldest += move >> 16
                words[_start_of(memory, oldest + (move & 0xFFFF))] = position
                position += 1
            if position == stop and not is_at_end:
                break

            byte = END if is_at_end else i32(text[position])
            column = half + (width - 1 if is_at_end else i32(classes[byte]))
            entry = abs(words[state + column])
            state = entry if entry else _learn(tables, memory, classes, width, state, column, byte)
            is_over = is_at_end or not (is_seeding or has_threads(memory, state))
            if not is_over and is_steady(memory, state):
                row, ahead = state + half, position + 1
                while ahead < stop and abs(words[row + i32(classes[text[ahead]])]) == state:
                    ahead += 1
                position = ahead - 1
            if words[state + WINNER] != NO_MATCH:
                start = words[_start_of(memory, oldest + words[state + WINNER])]
                while top > bottom and pairs[top - 2] >= start:
                    top -= 2
                if top == room:
                    return NO_ROOM, 0
                pairs[top], pairs[top + 1], top = start, position, top + 2
            oldest = _regroup(memory, state, oldest, position)
            position += not is_at_end
            state = 0 if is_over else state

    alive = _save(memory, state, oldest, pairs, top, room) if state else 0
    return ((top - bottom) >> 1, alive) if top + 2 * alive <= room else (NO_ROOM, 0)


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
    byte_before: int,
    goes_on: bool,
    offsets: In[i32],
    words: InOut[i32],
    pairs: InOut[i32],
    room_each: int,
    claimed: InOut[i32],
    results: InOut[i32],
) -> None:
    """Each worker claims shares that have no result yet, until half of its pairs are used."""
    tables = Tables(patterns, states, sets, class_maps)
    block = Block(text, bounds, windows, shares, carried, byte_before, goes_on)
    memory = memory_of(global_id(), words, offsets)
    classes = local(u8, 256)
    top, pattern = global_id() * room_each, -1
    room = top + room_each
    while room - top > room_each >> 1:
        share = atomic_add(claimed, 0, 1)
        if share >= len(shares):
            break
        if results[share, MATCHES] >= 0:
            continue
        begin, end = extent(tables, block, share)
        matches = alive = 0
        if begin != NOWHERE:
            if shares[share, OWNER] != pattern:
                pattern = shares[share, OWNER]
                forget_idle_states(memory)
                for byte in range(256):
                    classes[byte] = class_maps[patterns[pattern, CLASS_MAP], byte]
            task, space = (share, begin, end), (top, room)
            matches, alive = _run(tables, block, memory, classes, task, pairs, space)
        results[share, FIRST_PAIR], results[share, MATCHES] = top, matches
        results[share, ALIVE] = alive
        top = room if matches == NO_ROOM else top + 2 * (matches + alive)


@kernel(workgroup=1)
def gather(pairs: In[i32], copies: In[i32], firsts: Out[i64], seconds: Out[i64]) -> None:
    """A row of `copies` is where some pairs lie, how many they are, and where they go."""
    source, count, target = copies[global_id(), 0], copies[global_id(), 1], copies[global_id(), 2]
    for k in range(count):
        firsts[target + k], seconds[target + k] = pairs[source + 2 * k], pairs[source + 2 * k + 1]
