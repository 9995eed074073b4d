"""Ignoring case beyond ASCII, for literals: scan a copy that has one case of each letter.

The copy is made only if the text has a character that needs replacing. Cases can differ in length,
as `k` and the Kelvin sign do, so each such place is noted, and offsets are mapped back.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, InOut, Out, i32, u8, u32, u64
from vyre.frontend.intrinsics import (
    clz,
    ctz,
    global_id,
    group_id,
    local_id,
    subgroup_ballot,
)
from vyre.frontend.source import func
from vyre.ops.common import Int32, own_run, runs
from vyre.runtime.arguments import HostArray
from vyre.scanner.blocks import piece_at
from vyre.scanner.filter.atoms import peek
from vyre.scanner.filter.work import Resident, Work
from vyre.scanner.syntax.unicode import fold

_FACTOR = 0x9E3779B1
_SLOT_BITS = 13  # Unicode has under 3,000 characters with cases.
_SLOTS = 1 << _SLOT_BITS
_MOST_LANES = 1 << 16  # The host adds up their counts.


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
    shift, change = places[global_id(), 0], places[global_id(), 1] + 1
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


class Folded(NamedTuple):
    work: Work
    changes: HostArray

    def original(self, positions: HostArray) -> HostArray:
        return _mapped(positions, *self.changes.T[::-1])

    def positions(self, original: HostArray) -> HostArray:
        return _mapped(original, *self.changes.T)


def _mapped(positions: HostArray, sources: HostArray, targets: HostArray) -> HostArray:
    if len(sources) == 1:
        return positions
    shifted: HostArray = (
        positions + (targets - sources)[sources.searchsorted(positions, "right") - 1]
    )
    return shifted


class Folding:
    """The cases of the letters that some literals have."""

    def __init__(self, characters: set[str]) -> None:
        self.canonical: dict[int, int] = {}  # For `str.translate`. ASCII keeps its case.
        for code in map(ord, characters):
            cases = [c for low, high in fold(((code, code),), True) for c in range(low, high + 1)]
            # Lower case is the commoner, and so needs the fewest replacements.
            kept = min(cases, key=lambda case: (not chr(case).islower(), case))
            self.canonical |= {case: kept for case in cases if case != kept and case >= 0x80}
        pairs, table = np.zeros((64, 64), bool), np.zeros((_SLOTS, 2), np.uint32)
        for pair in self.canonical.items():
            old, new = (int.from_bytes(chr(code).encode(), "little") for code in pair)
            slot = (old * _FACTOR & 0xFFFFFFFF) >> 32 - _SLOT_BITS
            while table[slot, 0]:
                slot = (slot + 1) % _SLOTS
            table[slot], pairs[old & 63, old >> 8 & 63] = (old, new), True
        bits = np.packbits(pairs, bitorder="little").view("<u4")
        self._table = Resident([bits, table.view(np.int32)])

    def apply(self, work: Work) -> Folded:
        text, rows = work.text, work.schedule.rows
        pairs, table = self._table.on(work.device)
        marks = work.empty(runs(len(text), 32), u32)
        if work.schedule.is_gpu:
            _mark_on_gpu[len(marks)](text, work.eights, pairs, marks)
        else:
            _mark[32 * runs(len(marks), rows)](text, pairs, rows, marks)
        run = max(work.schedule.run, runs(len(marks), _MOST_LANES))
        arguments, lanes = (text, work.bounds, marks, table, run), runs(len(marks), run)
        counts = np.empty((lanes, 3), np.int32)
        _measure[lanes](*arguments, counts)
        gained, changed, replaced = counts.sum(0).tolist()
        changes = np.zeros((changed + 1, 2), np.int32)
        if not replaced:
            return Folded(work, changes)
        places, copy = counts.cumsum(0, np.int32) - counts, work.empty(len(text) + gained, u8)
        _fill[min(len(text), len(copy))](text, copy)
        _replace[lanes](*arguments, places, copy, changes)
        bounds = _mapped(work.host_bounds, *changes.T)
        return Folded(Work(work.device, work.schedule, copy, bounds), changes)
