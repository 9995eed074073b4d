"""Run one pattern over a stretch of its windows.

The starts of the live groups of threads lie in a ring, so dropping the oldest and seeding a new one
move nothing. Matches form a stack of pairs, because a preferred thread that matches later replaces
all those since its start.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre import func, prefetch
from vyre.library import Int32
from vyre.scanner.blocks import piece_at
from vyre.scanner.exact.cache import (
    KEY,
    KEY_END,
    MOVE,
    SCATTERED,
    WINNER,
    has_threads,
    intern,
    is_plain,
    is_steady,
)
from vyre.scanner.exact.cruising import GLIDE, Scratch, forget_runs, glide, push, skip
from vyre.scanner.exact.memory import IDLE, Memory, start_of
from vyre.scanner.exact.pike import BEFORE, MATCHED, NO_MATCH, PATTERN, SEEDED, THREADS, step
from vyre.scanner.exact.shares import AHEAD, HIGH, LOW, OWNER, Block
from vyre.scanner.exact.symbols import END, Piece, column_shift, kind_before, kind_of
from vyre.scanner.exact.tables import CLASS_COUNT, NUMBER, UNBOUNDED, Tables

# A loop on a class with this many printable characters is likely to run for long.
_BROAD = 80


class Worker(NamedTuple):
    tables: Tables
    memory: Memory
    scratch: Scratch


class Output(NamedTuple):
    pairs: Any  # The worker's stack.
    found: Any
    alive: Any  # The threads that live on where the stream does, as a start and a state.


@func
def _settle(worker: Worker, draft_end: Int32, width: Int32) -> tuple[Int32, bool]:
    """The state that was drafted, and whether earlier ones are still in the cache."""
    memory = worker.memory
    state, has_flushed = intern(memory, draft_end, 2 * width)
    if has_flushed:
        forget_runs(worker.scratch)
    return state, not has_flushed


@func
def _enter(
    worker: Worker, pattern: Int32, before: Int32, carried: Any, threads: Any, width: Int32
) -> Int32:
    """The state with a range of the carried threads, whose groups are numbered from 0."""
    memory, (first, last) = worker.memory, threads
    words, end, groups = memory.words, memory.draft + THREADS, Int32(0)
    words[memory.draft + PATTERN], words[memory.draft + BEFORE] = pattern, before
    words[memory.draft + MATCHED] = NO_MATCH
    for k in range(first, last):
        if k == first or carried[k, 1] != carried[k - 1, 1]:
            words[start_of(memory, groups)] = carried[k, 1]
            words[end], end, groups = ~groups, end + 1, groups + 1
        words[end], end = carried[k, 2], end + 1
    return Int32(_settle(worker, end, width)[0])


@func
def _learn(
    worker: Worker, width: Int32, state: Int32, column: Int32, byte: Int32, kind: Int32
) -> Int32:
    """Take a step that the cache lacks, and return the state after it. `kind` is `glide`'s."""
    tables, memory, scratch = worker
    words, is_seeding = memory.words, column >= width
    kind = kind if byte >> 7 == 1 else kind_of(byte)
    draft_end = step(tables, memory, words[state + KEY], state + KEY_END, byte, kind, is_seeding)
    following, can_link = _settle(worker, draft_end, width)
    if can_link:
        glides = is_plain(memory, following) and (is_seeding or has_threads(memory, following))
        if glides and following == state and byte != END and is_steady(memory, state):
            alike = 0
            for other in range(32, 127):
                alike += scratch.classes[other] == scratch.classes[byte]
            glides = alike < _BROAD
        words[state + column] = following if glides else -following
    return Int32(following)


@func
def _regroup(memory: Memory, state: Int32, oldest: Int32, position: Int32) -> Int32:
    """Keep the starts of the groups that live on in `state`, and return the oldest's number."""
    words, move = memory.words, memory.words[state + MOVE]
    if move != SCATTERED:
        oldest, kept = oldest + (move >> 16), move & 0xFFFF
    else:
        kept = Int32(0)
        for k in range(words[state + KEY] + THREADS, state + KEY_END):
            if 0 <= ~words[k] < SEEDED:
                start = words[start_of(memory, oldest + ~words[k])]
                words[start_of(memory, oldest + kept)] = start
                kept += 1
    words[start_of(memory, oldest + kept)] = position
    return oldest


@func
def _save(memory: Memory, pattern: Int32, state: Int32, oldest: Int32, alive: Any) -> bool:
    """Add the state's threads to a list, in order. Returns whether there was room."""
    words, group, count = memory.words, oldest - 1, Int32(0)
    for k in range(words[state + KEY] + THREADS, state + KEY_END):
        count += Int32(words[k] >= 0)
    if (place := alive.reserve(count)) < 0:
        return False
    for k in range(words[state + KEY] + THREADS, state + KEY_END):
        if words[k] < 0:
            group += 1
        else:
            alive.put(place, pattern, words[start_of(memory, group)], words[k])
            place += 1
    return True


@func
def _hand_in(output: Output, number: Int32, top: Int32, before: Int32) -> Int32:
    """Move the matches that start before a position off the stack. Returns its new top, or -1."""
    pairs, final = output.pairs, top
    while final > 0 and pairs[final - 2] >= before:
        final -= 2
    if final == 0:
        return top
    if (place := output.found.reserve(final >> 1)) < 0:
        return -1
    for k in range(final >> 1):
        output.found.put(place + k, number, pairs[2 * k], pairs[2 * k + 1])
    for k in range(final, top):
        pairs[k - final] = pairs[k]
    return top - final


@func
def _first_carried(carried: Any, pattern: Int32) -> Int32:
    low, high = Int32(0), Int32(len(carried))
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if carried[middle, 0] < pattern else (low, middle)
    return low


@func
def _next_window(
    block: Block, pattern: Int32, window: Int32, position: Int32, end: Int32
) -> tuple[Int32, Int32, Int32]:
    """The next stretch of windows between `position` and `end`, and the window after it."""
    windows, low, high = block.windows, Int32(UNBOUNDED), Int32(UNBOUNDED)
    while position < end and block.is_of(window, pattern):
        first, last = windows[window, LOW], min(windows[window, HIGH], end)
        if first > min(high, end - 1):
            break
        if last > max(position, first):
            low, high = min(low, first), last
        prefetch(block.text, windows[min(window + AHEAD, len(windows) - 1), LOW] - 1)
        prefetch(block.text, windows[min(window + AHEAD, len(windows) - 1), HIGH] + 16)
        window += 1
    return low, high, window


@func
def _piece(block: Block, number: Int32) -> Piece:
    earlier = block.byte_before if number == 0 else END
    return Piece(block.text, block.bounds[number], block.bounds[number + 1], earlier)


@func
def run(
    worker: Worker, block: Block, window: Int32, position: Int32, end: Int32, output: Output
) -> bool:
    """Seed threads in the windows from `position` to `end`, and follow them until all are dead.

    Returns whether there was room for the matches.
    """
    tables, memory, scratch = worker
    text, bounds, words, pairs = block.text, block.bounds, memory.words, output.pairs
    pattern = block.windows[window, OWNER]
    width, number = tables.patterns[pattern, CLASS_COUNT] + 1, tables.patterns[pattern, NUMBER]
    threads = Int32(0), Int32(0)
    if position == 0:
        threads = _first_carried(block.carried, pattern), _first_carried(block.carried, pattern + 1)
    state = oldest = piece = Int32(0)  # While nothing is alive, there is no state.
    top = low = high = Int32(0)

    while True:
        if high <= position:
            low, high, window = _next_window(block, pattern, window, position, end)

        if state == 0:
            is_resuming, oldest = threads[0] < threads[1], Int32(0)
            if not is_resuming:
                if low == UNBOUNDED:
                    break
                position = max(position, low)
                if position >= bounds[piece + 1]:
                    piece = piece_at(bounds, position)
            before = kind_before(tables, pattern, _piece(block, piece), position)
            state = words[memory.first + IDLE + before]
            if state == 0 or is_resuming:
                state = _enter(worker, pattern, before, block.carried, threads, width)
                words[memory.first + IDLE + before] = 0 if is_resuming else state
                threads = Int32(0), Int32(0)

        # Up to `stop`, every position is seeded or none is. A piece's end is a step on no byte.
        here = _piece(block, piece)
        last = min(here.end, block.stop)
        is_seeding, is_at_end = position >= low, position == last
        half, stop = width if is_seeding else 0, min(high if is_seeding else low, last)
        if is_at_end and block.goes_on and piece == len(bounds) - 2:
            break
        while state != 0 and (position < stop or is_at_end):
            if 2 * top >= len(pairs):  # The matches before every live thread are final.
                is_idle = not has_threads(memory, state)
                first = position if is_idle else words[start_of(memory, oldest)]
                top = _hand_in(output, number, top, first)
                if not 0 <= 4 * top <= len(pairs):
                    return False
            # A step stacks at most one match.
            near = min(stop, position + min(GLIDE, (Int32(len(pairs)) - top >> 1) - 1))
            state, oldest, position, top, kind = glide(
                tables,
                pattern,
                here,
                memory,
                scratch,
                half,
                (state, oldest, position, top),
                near,
                pairs,
            )
            if position == near and not is_at_end:
                continue

            byte = END if is_at_end else Int32(text[position])
            column = half + (width - 1 if is_at_end else Int32(scratch.classes[byte]))
            if byte >> 7 == 1:
                column += column_shift(tables, pattern, kind)
            known = abs(words[state + column])
            state = known if known else _learn(worker, width, state, column, byte, kind)
            is_over = is_at_end or not (is_seeding or has_threads(memory, state))
            if not is_over and is_steady(memory, state):
                position = skip(text, memory, scratch, half, state, position + 1, stop) - 1
            if words[state + WINNER] != NO_MATCH:
                start = words[start_of(memory, oldest + words[state + WINNER])]
                top = push(pairs, top, start, position)
            oldest = _regroup(memory, state, oldest, position)
            position += not is_at_end
            state = 0 if is_over else state

    has_room = state == 0 or _save(memory, pattern, state, oldest, output.alive)
    return bool(has_room and _hand_in(output, number, top, UNBOUNDED) == 0)
