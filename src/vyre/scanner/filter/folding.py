"""Ignoring case beyond ASCII, for literals: scan a copy of the text that has one case of each letter.

The copy is made only if the text has a character that needs replacing. Cases can differ in length,
as `k` and the Kelvin sign do, so each such place is noted, and offsets are mapped back.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, Out, i32, u8, u32
from vyre.frontend.intrinsics import clz, global_id, unpack
from vyre.frontend.source import func
from vyre.ops.common import own_run, runs
from vyre.runtime.arguments import HostArray
from vyre.scanner.filter.atoms import peek, piece_at
from vyre.scanner.filter.work import Resident, Work
from vyre.scanner.syntax.unicode import fold

_FACTOR = 0x9E3779B1
_SLOT_BITS = 13  # Unicode has under 3,000 characters with cases.
_SLOTS = 1 << _SLOT_BITS
_SKIP = 32  # Bytes of ASCII are passed this many at a time.


@func
def _length(word: Any) -> int:
    """Of the character whose first byte is the word's lowest."""
    return max(int(clz(~u32(word) << 24)), 1)


@func
def _is_ascii(text: Any, at: int) -> bool:
    bits = u32(0)
    for k in (28, 24, 20, 16, 12, 8, 4, 0):
        bits |= unpack(u32, text, at + k)
    return bool(bits & 0x80808080 == 0)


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
def _measure(text: In[u8], bounds: In[i32], table: In[i32], run: int, counts: Out[i32]) -> None:
    """For each run: its bytes in the copy, its changes of length, and its replacements."""
    start, end = own_run(len(text), run)
    start, end = _character_start(text, start), _character_start(text, end)
    size, changes, replaced = end - start, 0, 0
    for first in range(start, end, _SKIP):
        if first > end - _SKIP or not _is_ascii(text, first):
            for at in range(first, min(first + _SKIP, end)):
                new = _replacement(text, bounds, table, at) if text[at] >= 0xC0 else 0
                if new != 0:
                    growth = _length(new) - _length(text[at])
                    size, changes, replaced = size + growth, changes + (growth != 0), replaced + 1
    lane = global_id()
    counts[lane, 0], counts[lane, 1], counts[lane, 2] = size, changes, replaced


@kernel
def _copy(
    text: In[u8],
    bounds: In[i32],
    table: In[i32],
    run: int,
    places: In[i32],
    copy: Out[u8],
    changes: Out[i32],
) -> None:
    """A change is where a character ends in the text, and where in the copy."""
    at, end = own_run(len(text), run)
    at, end = _character_start(text, at), _character_start(text, end)
    filled, change = places[global_id(), 0], places[global_id(), 1] + 1
    while at < end:
        byte = text[at]
        new = _replacement(text, bounds, table, at) if byte >= 0xC0 else 0
        if new == 0:
            copy[filled] = byte
            at, filled = at + 1, filled + 1
            continue
        for k in range(_length(new)):
            copy[filled + k] = u8(new >> 8 * k)
        at, filled = at + _length(byte), filled + _length(new)
        if _length(byte) != _length(new):
            changes[change, 0], changes[change, 1] = at, filled
            change += 1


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
        table = np.zeros((_SLOTS, 2), np.uint32)
        for pair in self.canonical.items():
            old, new = (int.from_bytes(chr(code).encode(), "little") for code in pair)
            slot = (old * _FACTOR & 0xFFFFFFFF) >> 32 - _SLOT_BITS
            while table[slot, 0]:
                slot = (slot + 1) % _SLOTS
            table[slot] = old, new
        self._table = Resident(table.view(np.int32))

    def apply(self, work: Work) -> Folded:
        run = 32 * work.schedule.run
        lanes, arguments = runs(len(work.text), run), (work.text, work.bounds)
        table, counts = self._table.on(work.device), np.empty((lanes, 3), np.int32)
        _measure[lanes](*arguments, table, run, counts)
        size, changed, replaced = counts.sum(0).tolist()
        changes = np.zeros((changed + 1, 2), np.int32)
        if not replaced:
            return Folded(work, changes)
        places, copy = counts.cumsum(0, np.int32) - counts, work.empty(size, np.uint8)
        _copy[lanes](*arguments, table, run, places, copy, changes)
        bounds = _mapped(work.host_bounds, *changes.T)
        return Folded(Work(work.device, work.schedule, copy, bounds), changes)
