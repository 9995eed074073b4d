"""Run a short task on cached steps alone, so that many lanes can share one cache.

It finds what `task.run` would, and writes nothing but its own two small arrays. It gives up as soon
as it needs more, and `task.run` then does the whole task.
"""

from __future__ import annotations

from typing import Any

from vyre import func
from vyre.library import Int32
from vyre.scanner.blocks import piece_at
from vyre.scanner.exact.cache import KEY, KEY_END, MOVE, SCATTERED, WINNER, has_threads, idle_state
from vyre.scanner.exact.cruising import push
from vyre.scanner.exact.memory import Memory
from vyre.scanner.exact.pike import NO_MATCH, SEEDED, THREADS
from vyre.scanner.exact.shares import OWNER, Block
from vyre.scanner.exact.symbols import END, column_shift, decode, kind_before
from vyre.scanner.exact.tables import CLASS_COUNT, CLASS_MAP, DECODES, UNBOUNDED, Tables
from vyre.scanner.exact.task import _next_window, _piece

RING, STACK = 64, 64  # The words of a lane's arrays. The ring is a power of two.
# Why it gave up: a step is not in the cache, or no cache would help.
UNKNOWN_STEP, UNSUITED = -1, -2
_MOST_BYTES = 1024  # The other lanes wait for the longest task.


@func
def _regroup(words: Any, ring: Any, state: Int32, oldest: Int32) -> tuple[Int32, Int32]:
    """The number of the oldest group that lives on in `state`, and how many do."""
    if (move := words[state + MOVE]) != SCATTERED:
        return oldest + (move >> 16), move & 0xFFFF
    kept = Int32(0)
    for k in range(words[state + KEY] + THREADS, state + KEY_END):
        if 0 <= ~words[k] < SEEDED:
            ring[oldest + kept & RING - 1] = ring[oldest + ~words[k] & RING - 1]
            kept += 1
    return oldest, kept


@func
def follow(
    tables: Tables,
    memory: Memory,
    block: Block,
    window: Int32,
    position: Int32,
    end: Int32,
    ring: Any,
    pairs: Any,
) -> Int32:
    """The top of the stack of matches in `pairs`, or why it gave up."""
    words, pattern = memory.words, block.windows[window, OWNER]
    row = tables.patterns[pattern]
    width, classes, decodes = row[CLASS_COUNT] + 1, tables.classes[row[CLASS_MAP]], row[DECODES]
    state = oldest = piece = top = low = high = taken = Int32(0)
    if position == 0 and len(block.carried) > 0:
        top = Int32(UNSUITED)

    while top >= 0:
        if high <= position:
            low, high, window = _next_window(block, pattern, window, position, end)
        if state == 0:
            if low == UNBOUNDED:
                break
            position = max(position, low)
            if position >= block.bounds[piece + 1]:
                piece = piece_at(block.bounds, position)
        here = _piece(block, piece)
        if state == 0:
            state = idle_state(memory, pattern, kind_before(tables, pattern, here, position))
            top = top if state else Int32(UNKNOWN_STEP)

        last = min(here.end, block.stop)
        is_seeding, is_at_end = position >= low, position == last
        half, stop = width if is_seeding else 0, min(high if is_seeding else low, last)
        if is_at_end and block.goes_on and piece == len(block.bounds) - 2:
            top = Int32(UNSUITED)
        while top >= 0 and state != 0 and (position < stop or is_at_end):
            byte = END if is_at_end else Int32(block.text[position])
            column = half + (width - 1 if is_at_end else Int32(classes[byte]))
            if decodes and byte >> 7 == 1:
                column += column_shift(tables, pattern, decode(tables, pattern, here, position)[0])
            if (state := abs(words[state + column])) == 0:
                top = Int32(UNKNOWN_STEP)
                break
            if (winner := words[state + WINNER]) != NO_MATCH:
                top = push(pairs, top, ring[oldest + winner & RING - 1], position)
            oldest, kept = _regroup(words, ring, state, oldest)
            ring[oldest + kept & RING - 1] = position
            position, taken = position + (not is_at_end), taken + 1
            if kept >= RING or top == STACK or taken > _MOST_BYTES:
                top = Int32(UNSUITED)
            if is_at_end or not (is_seeding or has_threads(memory, state)):
                state = Int32(0)
    return top
