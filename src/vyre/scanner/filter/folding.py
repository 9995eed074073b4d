"""Ignoring case beyond ASCII, for literals: scan a copy that has one case of each letter.

The copy is made only if the text has a character that needs replacing. Cases can differ in length,
as `k` and the Kelvin sign do, so each such place is noted, and offsets are mapped back.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import vyre as vy
from vyre import (
    In,
    InOut,
    Out,
    clz,
    ctz,
    func,
    global_id,
    group_id,
    i32,
    kernel,
    library,
    local_id,
    subgroup_ballot,
    u8,
    u32,
    u64,
)
from vyre.library import Int32, own_run, runs
from vyre.scanner.blocks import piece_at
from vyre.scanner.filter.atoms import peek
from vyre.scanner.filter.sieves import Text
from vyre.scanner.hits import Hits
from vyre.scanner.schedule import Division
from vyre.scanner.syntax.unicode import fold

_FACTOR = 0x9E3779B1
_SLOT_BITS = 13  # Unicode has under 3,000 characters with cases.
_SLOTS = 1 << _SLOT_BITS
_MOST_LANES = 1 << 14  # One lane adds up their counts.


@func
def _length(word: Any) -> Int32:
    """Of the character whose first byte is the word's lowest."""
    return max(Int32(clz(~u32(word) << 24)), 1)


@func
def _character_start(text: Any, at: Int32) -> Int32:
    """The first position from `at` that cannot be inside a character that starts earlier."""
    limit = min(at + 3, len(text))
    while 0 < at < limit and text[at] & 0xC0 == 0x80:
        at += 1
    return at


@func
def _replacement(text: Any, bounds: Any, table: Any, at: Int32) -> Int32:
    """The bytes that replace the character at a position, or 0."""
    word = peek(text, at)
    length = _length(word)
    character = word & ~(-1 << 8 * length)
    slot = Int32(u32(character) * _FACTOR >> 32 - _SLOT_BITS)
    while table[slot, 0] != 0 and table[slot, 0] != character:
        slot = (slot + 1) & (_SLOTS - 1)
    if table[slot, 0] == 0 or at + length > bounds[piece_at(bounds, at) + 1]:
        return 0
    return Int32(table[slot, 1])


@kernel(workgroup=32)
def _mark(text: In[u8], pairs: In[u32], rows: Int32, marks: Out[u32]) -> None:
    """A bit for each byte that may start a character to be replaced. `pairs` has one for each low
    six bits of a first byte and of a second."""
    first = Int32(group_id()) * rows
    end = min(first + rows, len(marks))
    last = len(marks) - 1
    for w in range(first, min(end, last)):
        at = Int32(32 * w + local_id())
        found = subgroup_ballot(text[at] >= 0xC0)
        if found != 0:
            pair = Int32(text[at] & 63) << 6 | Int32(text[at + 1] & 63)
            found &= subgroup_ballot(pairs[pair >> 5] >> (pair & 31) & 1 != 0)
        marks[w] = found
    if first <= last < end:
        marks[last] = u32(0xFFFFFFFF) >> (-len(text) & 31)


@kernel(checks="quiet")
def _mark_on_gpu(text: In[u8], eights: In[u64], pairs: In[u32], marks: Out[u32]) -> None:
    """The same, with a lane for each word. Most words have no first byte of a longer character."""
    w, leads, found = Int32(global_id()), u64(0), u32(0)
    for quarter in (0, 1, 2, 3):
        eight = eights[4 * w + quarter]
        leads |= eight & eight << 1 & 0x8080808080808080
    for k in range(32 if leads != 0 else 0):
        at = Int32(32 * w + k)
        byte = text[at]
        pair = Int32(byte & 63) << 6 | Int32(text[at + 1] & 63)
        found |= (u32(byte >= 0xC0) & pairs[pair >> 5] >> (pair & 31)) << k
    marks[w] = u32(0xFFFFFFFF) >> (-len(text) & 31) if w == len(marks) - 1 else found


@kernel
def _measure(
    text: In[u8], bounds: In[i32], marks: In[u32], table: In[i32], run: int, counts: Out[i32]
) -> None:
    """For each run of marks: the bytes that it gains, its changes of length, its replacements."""
    gained = changes = replaced = Int32(0)
    for w in range(*own_run(len(marks), run)):
        suspects = marks[w]
        while suspects != 0:
            at, suspects = Int32(32 * w + ctz(suspects)), suspects & suspects - 1
            new = _replacement(text, bounds, table, at)
            if new != 0:
                growth = _length(new) - _length(text[at])
                gained, changes, replaced = gained + growth, changes + (growth != 0), replaced + 1
    lane = global_id()
    counts[lane, 0], counts[lane, 1], counts[lane, 2] = gained, changes, replaced


@kernel
def _add_up(counts: InOut[i32]) -> None:
    """Each row gets the sum of those before it. The last is not a run's, and so has the totals."""
    total, column = Int32(0), global_id()
    for k in range(len(counts) - 1):
        counts[k, column], total = total, total + counts[k, column]
    counts[-1, column] = total


@kernel
def _fill(text: In[u8], copy: Out[u8]) -> None:
    copy[global_id()] = text[global_id()]


@kernel
def _replace(
    text: In[u8],
    bounds: In[i32],
    marks: In[u32],
    table: In[i32],
    run: int,
    places: In[i32],
    copy: InOut[u8],
    changes: Out[i32],
) -> None:
    """`copy` starts as the text, so bytes that stay in their places are left alone. A change is
    where a character ends in the text, and where in the copy."""
    first, end = own_run(len(marks), run)
    done = _character_start(text, 32 * first)
    shift, change = places[global_id(), 0], places[global_id(), 1]
    for w in range(first, end):
        suspects = marks[w]
        while suspects != 0:
            at, suspects = Int32(32 * w + ctz(suspects)), suspects & suspects - 1
            new = _replacement(text, bounds, table, at)
            if new == 0:
                continue
            for k in range(done if shift else at, at):
                copy[Int32(k) + shift] = text[k]
            for k in range(_length(new)):
                copy[at + shift + Int32(k)] = u8(new >> 8 * k)
            done = at + _length(text[at])
            if at + _length(new) != done:
                shift += at + _length(new) - done
                changes[change, 0], changes[change, 1] = done, done + shift
                change += 1
    if shift:
        for k in range(done, _character_start(text, min(32 * end, len(text)))):
            copy[Int32(k) + shift] = text[k]


@func
def _mapped(changes: Any, position: Int32, source: Any) -> Int32:
    """A position in the text (for a `source` of 0) or in the copy (for 1), in the other."""
    low, high = Int32(0), Int32(len(changes))
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if changes[middle, source] <= position else (low, middle)
    return position + (changes[low - 1, 1 - source] - changes[low - 1, source] if low else 0)


@kernel
def _into_copy(changes: In[i32], positions: In[i32], mapped: Out[i32]) -> None:
    mapped[global_id()] = _mapped(changes, positions[global_id()], 0)


@kernel
def _out_of_copy(changes: In[i32], lanes: Int32, hits: Hits) -> None:
    for k in range(global_id(), hits.size(), max(lanes, 1)):
        pattern, first, last = hits.get(k)
        hits.put(k, pattern, _mapped(changes, first, 1), _mapped(changes, last, 1))


def canonical(characters: set[str]) -> dict[int, int]:
    """For `str.translate`: the one case that stands for each of theirs. ASCII keeps its case."""
    found: dict[int, int] = {}
    for code in map(ord, characters):
        cases = [c for low, high in fold(((code, code),), True) for c in range(low, high + 1)]
        # Lower case is the commoner, and so needs the fewest replacements.
        kept = min(cases, key=lambda case: (not chr(case).islower(), case))
        found |= {case: kept for case in cases if case != kept and case >= 0x80}
    return found


def build(cases: dict[int, int]) -> tuple[Any, Any]:
    pairs, table = np.zeros((64, 64), bool), np.zeros((_SLOTS, 2), np.uint32)
    for pair in cases.items():
        old, new = (int.from_bytes(chr(code).encode(), "little") for code in pair)
        slot = (old * _FACTOR & 0xFFFFFFFF) >> 32 - _SLOT_BITS
        while table[slot, 0]:
            slot = (slot + 1) % _SLOTS
        table[slot], pairs[old & 63, old >> 8 & 63] = (old, new), True
    return np.packbits(pairs, bitorder="little").view("<u4").copy(), table.astype(np.int32)


def sift(
    division: Division,
    text: Text,
    tables: Any,
    taken: Any,
    hits: Hits,
    search: Callable[[Text, Any], None],
) -> None:
    """Steps of a program. `search(text, taken)` fills the empty `hits` from the folded text."""
    (pairs, table), size = tables, text.bytes.size
    words = runs(size, 32)
    marks = vy.empty(words, u32)
    if division.is_gpu:
        _mark_on_gpu[words](text.bytes, text.eights, pairs, marks)
    else:
        _mark[32 * runs(size, division.span)](text.bytes, pairs, division.span // 32, marks)
    run = library.call(max, division.span // 32, words // _MOST_LANES + 1)
    lanes = runs(words, run)
    arguments, counts = (text.bytes, text.bounds, marks, table, run), vy.empty((lanes + 1, 3), i32)
    _measure[lanes](*arguments, counts)
    _add_up[3](counts)

    def search_a_copy() -> None:
        copy = vy.empty(size + library.call(int, counts[-1, 0]), u8)
        changes = vy.empty((counts[-1, 1], 2), i32)
        _fill[library.call(min, size, copy.size)](text.bytes, copy)
        _replace[lanes](*arguments, counts, copy, changes)
        bounds, ends = np.empty_like(text.bounds), np.empty_like(taken.ends)
        _into_copy[bounds.size](changes, text.bounds, bounds)
        _into_copy[ends.size](changes, taken.ends, ends)
        search(Text.of(division, copy, bounds), taken._replace(ends=ends))
        _out_of_copy[_MOST_LANES](changes, _MOST_LANES, hits)

    library.branch(counts[-1, 2] > 0, search_a_copy, lambda: search(text, taken))
