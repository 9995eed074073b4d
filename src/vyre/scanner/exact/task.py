"""Run one pattern over a stretch of its windows.

The starts of the live groups of threads lie in a ring, so dropping the oldest and seeding a new one
move nothing. Matches form a stack of pairs, because a preferred thread that matches later replaces
all those since its start.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre.frontend.source import func
from vyre.ops.common import Int32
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
from vyre.scanner.exact.cruising import GLIDE, Scratch, forget_runs, glide, skip
from vyre.scanner.exact.memory import IDLE, Memory, start_of
from vyre.scanner.exact.pike import BEFORE, MATCHED, NO_MATCH, PATTERN, SEEDED, THREADS, step
from vyre.scanner.exact.shares import (
    CARRIED,
    CARRIED_END,
    HIGH,
    LOW,
    OWNER,
    WINDOW,
    WINDOWS_END,
    Block,
)
from vyre.scanner.exact.symbols import END, Piece, column_shift, kind_before, kind_of
from vyre.scanner.exact.tables import CLASS_COUNT, UNBOUNDED, Tables

NO_ROOM = -2  # In place of a number of matches.
# A loop on a class with this many printable characters is likely to run for long.
_BROAD = 80


class Worker(NamedTuple):
    tables: Tables
    memory: Memory
    scratch: Scratch


class Output(NamedTuple):
    """A task may write `pairs[bottom:room]`."""

    pairs: Any
    bottom: Int32
    room: Int32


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
        if k == first or carried[0, k] != carried[0, k - 1]:
            words[start_of(memory, groups)] = carried[0, k]
            words[end], end, groups = ~groups, end + 1, groups + 1
        words[end], end = carried[1, k], end + 1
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
def _save(memory: Memory, state: Int32, oldest: Int32, output: Output) -> Int32:
    """Write (start, state) for as many threads as fit, and return how many there are."""
    group, top = oldest - 1, output.bottom
    for k in range(memory.words[state + KEY] + THREADS, state + KEY_END):
        if memory.words[k] < 0:
            group += 1
        else:
            if top < output.room:
                output.pairs[top] = memory.words[start_of(memory, group)]
                output.pairs[top + 1] = memory.words[k]
            top += 2
    return (top - output.bottom) >> 1


@func
def _piece(block: Block, number: Int32) -> Piece:
    goes_on = block.goes_on and number == len(block.bounds) - 2
    end = len(block.text) if goes_on else block.bounds[number + 1]
    return Piece(block.text, block.bounds[number], end, block.byte_before if number == 0 else END)


@func
def run(
    worker: Worker, block: Block, share: Int32, position: Int32, end: Int32, output: Output
) -> tuple[Int32, Int32]:
    """Seed threads in the windows from `position` to `end`, and follow them until all are dead.

    Returns the number of matches, and of the threads that are alive where the stream goes on.
    """
    tables, memory, scratch = worker
    text, bounds, windows, words = block.text, block.bounds, block.windows, memory.words
    pairs, bottom, room = output
    pattern, window = block.shares[share, OWNER], block.shares[share, WINDOW]
    windows_end = block.shares[share, WINDOWS_END]
    width = tables.patterns[pattern, CLASS_COUNT] + 1
    threads = block.shares[share, CARRIED], block.shares[share, CARRIED_END]
    state = oldest = piece = Int32(0)  # While nothing is alive, there is no state.
    top = bottom

    while True:
        while window < windows_end and windows[HIGH, window] <= position:
            window += 1
        low = high = Int32(UNBOUNDED)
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
            before = kind_before(tables, pattern, _piece(block, piece), position)
            state = words[memory.first + IDLE + before]
            if state == 0 or is_resuming:
                state, oldest = _enter(worker, pattern, before, block.carried, threads, width), 0
                words[memory.first + IDLE + before] = 0 if is_resuming else state
                threads = 0, 0

        # Up to `stop`, every position is seeded or none is. A piece's end is a step on no byte.
        is_seeding, is_at_end = position >= low, position == bounds[piece + 1]
        half, stop = width if is_seeding else 0, min(high if is_seeding else low, bounds[piece + 1])
        if is_at_end and block.goes_on and piece == len(bounds) - 2:
            break
        here = _piece(block, piece)
        while state != 0 and (position < stop or is_at_end):
            near, cursor = min(stop, position + GLIDE), (state, oldest, position)
            state, oldest, position, kind = glide(
                tables, pattern, here, memory, scratch, half, cursor, near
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
                while top > bottom and pairs[top - 2] >= start:
                    top -= 2
                if top == room:
                    return NO_ROOM, 0
                pairs[top], pairs[top + 1], top = start, position, top + 2
            oldest = _regroup(memory, state, oldest, position)
            position += not is_at_end
            state = 0 if is_over else state

    alive = _save(memory, state, oldest, Output(pairs, top, room)) if state else 0
    return ((top - bottom) >> 1, alive) if top + 2 * alive <= room else (NO_ROOM, 0)
