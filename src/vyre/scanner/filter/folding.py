"""Ignoring case beyond ASCII, for literals: scan a copy that has one case of each letter.

The copy is made only if the text has a character that needs replacing. Cases can differ in length,
as `k` and the Kelvin sign do, so each such place is noted, and offsets are mapped back.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, Out, i32, u8, u16, u32
from vyre.frontend.intrinsics import clz, ctz, global_id, unpack
from vyre.frontend.source import func
from vyre.ops.common import own_run, runs
from vyre.runtime.arguments import HostArray
from vyre.scanner.filter.atoms import peek, piece_at
from vyre.scanner.filter.work import Resident, Work
from vyre.scanner.syntax.unicode import fold

_FACTOR = 0x9E3779B1
_SLOT_BITS = 13  # Unicode has under 3,000 characters with cases.
_SLOTS = 1 << _SLOT_BITS


@func
def _length(word: Any) -> int:
    """Of the character whose first byte is the word's lowest."""
    return max(int(clz(~u32(word) << 24)), 1)


@func
def _suspects(text: Any, first: int, end: int, pairs: Any) -> Any:
    """A bit for each of the 32 bytes from `first` that may start a character to be replaced."""
    found = u32(0)
    if first <= end - 32:
        for k in (28, 24, 20, 16, 12, 8, 4, 0):
            found |= unpack(u32, text, first + k) & 0x80808080
        if found == 0:
            return found
    found = u32(0)
    for at in range(first, min(first + 32, end, len(text) - 1)):
        found |= u32(pairs[unpack(u16, text, at)]) << (at - first & 31)
    return found


@func
def _character_start(text: Any, at: int) -> int:
    """The first position from `at` that cannot be inside a character that starts earlier."""
    limit = min(at + 3, len(text))
    while 0 < at < limit and text[at] & 0xC0 == 0x80:
        at += 1
    return at


@func
def _replacement(text: Any, bounds: Any, table: Any, at: int) -> int:
    """The bytes that replace the character at a position, or 0."""
    word = peek(text, at)
    length = _length(word)
    character = word & ~(-1 << 8 * length)
    slot = int(u32(character) * _FACTOR >> 32 - _SLOT_BITS)
    while table[slot, 0] != 0 and table[slot, 0] != character:
        slot = (slot + 1) & (_SLOTS - 1)
    if table[slot, 0] == 0 or at + length > piece_at(bounds, at)[1]:
        return 0
    return int(table[slot, 1])


@kernel
def _measure(
    text: In[u8], bounds: In[i32], pairs: In[u8], table: In[i32], run: int, counts: Out[i32]
) -> None:
    """For each run: its bytes in the copy, its changes of length, and its replacements."""
    start, end = own_run(len(text), run)
    start, end = _character_start(text, start), _character_start(text, end)
    size, changes, replaced = end - start, 0, 0
    for first in range(start, end, 32):
        suspects = _suspects(text, first, end, pairs)
        while suspects != 0:
            at, suspects = first + int(ctz(suspects)), suspects & suspects - 1
            new = _replacement(text, bounds, table, at)
            if new != 0:
                growth = _length(new) - _length(text[at])
                size, changes, replaced = size + growth, changes + (growth != 0), replaced + 1
    lane = global_id()
    counts[lane, 0], counts[lane, 1], counts[lane, 2] = size, changes, replaced


@kernel
def _copy(
    text: In[u8],
    bounds: In[i32],
    pairs: In[u8],
    table: In[i32],
    run: int,
    places: In[i32],
    copy: Out[u8],
    changes: Out[i32],
) -> None:
    """A change is where a character ends in the text, and where in the copy."""
    start, end = own_run(len(text), run)
    start, end = _character_start(text, start), _character_start(text, end)
    done, shift, change = start, places[global_id(), 0] - start, places[global_id(), 1] + 1
    for first in range(start, end, 32):
        suspects = _suspects(text, first, end, pairs)
        while suspects != 0:
            at, suspects = first + int(ctz(suspects)), suspects & suspects - 1
            new = _replacement(text, bounds, table, at)
            if new == 0:
                continue
            for k in range(done, at):
                copy[k + shift] = text[k]
            for k in range(_length(new)):
                copy[at + shift + k] = u8(new >> 8 * k)
            done = at + _length(text[at])
            if at + _length(new) != done:
                shift += at + _length(new) - done
                changes[change, 0], changes[change, 1] = done, done + shift
                change += 1
    for k in range(done, end):
        copy[k + shift] = text[k]


class Folded(NamedTuple):
    work: Work
    changes: HostArray

    def original(self, positions: HostArray) -> HostArray:
        return _mapped(positions, *self.changes.T[::-1])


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
        pairs, table = np.zeros(1 << 16, np.uint8), np.zeros((_SLOTS, 2), np.uint32)
        for pair in self.canonical.items():
            old, new = (int.from_bytes(chr(code).encode(), "little") for code in pair)
            slot = (old * _FACTOR & 0xFFFFFFFF) >> 32 - _SLOT_BITS
            while table[slot, 0]:
                slot = (slot + 1) % _SLOTS
            table[slot], pairs[old & 0xFFFF] = (old, new), 1
        self._table = Resident([pairs, table.view(np.int32)])

    def apply(self, work: Work) -> Folded:
        run = 32 * work.schedule.run
        arguments = work.text, work.bounds, *self._table.on(work.device), run
        lanes = runs(len(work.text), run)
        counts = np.empty((lanes, 3), np.int32)
        _measure[lanes](*arguments, counts)
        size, changed, replaced = counts.sum(0).tolist()
        changes = np.zeros((changed + 1, 2), np.int32)
        if not replaced:
            return Folded(work, changes)
        places, copy = counts.cumsum(0, np.int32) - counts, work.empty(size, np.uint8)
        _copy[lanes](*arguments, places, copy, changes)
        bounds = _mapped(work.host_bounds, *changes.T)
        return Folded(Work(work.device, work.schedule, copy, bounds), changes)
