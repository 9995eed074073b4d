"""The loops that take most bytes: those whose step is cached."""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre import func, i32, u32, unpack
from vyre.library import Int32
from vyre.scanner.exact.automaton import PLAIN
from vyre.scanner.exact.cache import MOVE, WINNER
from vyre.scanner.exact.memory import Memory, start_of
from vyre.scanner.exact.symbols import Piece, column_shift, decode
from vyre.scanner.exact.tables import DECODES, UNBOUNDED, Tables

GLIDE = 256  # The most bytes that one call of `glide` takes; a power of two.
_SHORT_RUN = 16
_NOBODY = -1 << 31


class Scratch(NamedTuple):
    """Small arrays of the worker's own, whose indices need no checks."""

    classes: Any  # The current pattern's class for each byte.
    seeds: Any  # For each recent position, the number that a group seeded there would have.
    winners: Any  # For each, the number of the group whose match ends there, or `_NOBODY`.
    stays: Any  # For each byte, a row in which it is known to lead back to the same state.


@func
def push(pairs: Any, top: Int32, start: Int32, end: Int32) -> Int32:
    """Stack a match in place of all those since its start, and return the new top."""
    while top > 0 and pairs[top - 2] >= start:
        top -= 2
    pairs[top], pairs[top + 1] = start, end
    return top + 2


@func
def glide(
    tables: Tables,
    pattern: Int32,
    piece: Piece,
    memory: Memory,
    scratch: Scratch,
    half: Int32,
    cursor: tuple[Int32, Int32, Int32, Int32],
    stop: Int32,
    pairs: Any,
) -> tuple[Int32, Int32, Int32, Int32, Int32]:
    """Move a cursor of (state, oldest group, position, top of the stack of `pairs`) along plain
    steps, as far as `stop`. If a byte past ASCII stops it, the last result is that byte's kind.

    The ring and the stack are brought up to date afterwards. A store to them in the loop would have
    an address that depends on the state, and some processors let no load pass such a store.
    """
    state, oldest, begin, top = cursor
    text, position, latest = piece.text, begin, Int32(_NOBODY)
    kind, shift, decoded = PLAIN, Int32(0), 0  # They hold up to the end of the latest character.
    while position < stop:
        column = half + i32(scratch.classes[text[position]])
        entry = memory.words[state + column]
        if entry <= 0:
            if text[position] < 0x80 or not tables.patterns[pattern, DECODES]:
                break
            if position >= decoded:
                kind, decoded = decode(tables, pattern, piece, position)
                shift = column_shift(tables, pattern, kind)
            entry = memory.words[state + column + shift]
            if entry <= 0:
                break
        state, move, winner = entry, memory.words[entry + MOVE], memory.words[entry + WINNER]
        winner = oldest + winner if winner >= 0 else Int32(_NOBODY)
        oldest, latest = oldest + (move >> 16), max(latest, winner)
        scratch.seeds[position & GLIDE - 1] = oldest + (move & 0xFFFF)
        scratch.winners[position & GLIDE - 1] = winner
        position += 1

    if latest != _NOBODY:
        for at in range(begin, position):
            if (winner := scratch.winners[at & GLIDE - 1]) != _NOBODY:
                top = push(pairs, top, memory.words[start_of(memory, winner)], at)
            memory.words[start_of(memory, scratch.seeds[at & GLIDE - 1])] = Int32(at)
        return state, oldest, position, top, kind

    # A live group started at the last position that gave out its number.
    group, back = UNBOUNDED, position
    while back > begin and group > oldest:
        back -= 1
        if scratch.seeds[back & GLIDE - 1] < group:
            group = scratch.seeds[back & GLIDE - 1]
            memory.words[start_of(memory, group)] = back
    return state, oldest, position, top, kind


@func
def skip(
    text: Any,
    memory: Memory,
    scratch: Scratch,
    half: Int32,
    state: Int32,
    position: Int32,
    stop: Int32,
) -> Int32:
    """The first position, up to `stop`, whose byte is not known to lead from `state` to itself."""
    words, classes, row = memory.words, scratch.classes, state + half
    near = min(stop, position + _SHORT_RUN)
    while position < near:
        if abs(words[row + i32(classes[text[position]])]) != state:
            break
        position += 1
    while position == near and position < stop:
        while position + 8 <= stop:
            differs = Int32(0)
            for offset in 0, 4:
                four = unpack(u32, text, position + offset)
                for shift in 0, 8, 16, 24:
                    differs |= scratch.stays[four >> shift & 255] ^ row
            if differs:
                break
            position += 8
        near = min(stop, position + 8)
        while position < near:
            if abs(words[row + i32(classes[text[position]])]) != state:
                break
            scratch.stays[text[position]] = row
            position += 1
    return position


@func
def forget_runs(scratch: Scratch) -> None:
    """Call it when the cache has been emptied, as rows then get new meanings."""
    for byte in range(256):
        scratch.stays[byte] = 0
