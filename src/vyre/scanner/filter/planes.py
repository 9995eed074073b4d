"""The sieve for classes, and for a few strings: bit planes.

A plane has a bit for each byte of text, set if the byte is in a class. An atom may start wherever
the planes of its probes, each shifted by its offset, all have a bit. The cost grows with the number
of classes, but is a few instructions for 32 bytes. planes_gpu.py has the kernels for GPUs.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, InOut, Out, i32, u8, u32
from vyre.frontend.intrinsics import (
    atomic_or,
    clz,
    ctz,
    global_id,
    group_id,
    local_id,
    subgroup_ballot,
    table_shuffle,
)
from vyre.frontend.source import func
from vyre.ops.common import Int32, runs
from vyre.scanner.filter import rarity
from vyre.scanner.filter.atoms import CASE_BIT, FULL, PATTERN, Atom, Probe, confirms, finish, report
from vyre.scanner.filter.work import Work

MAX_OFFSET = 64
MIN_MARGIN = MAX_OFFSET + 1  # No atom is longer, with the byte that follows it.
_MAX_PROBES = 16
_MAX_PLANES = 24  # In one sieve, whose memory is an eighth of the text's for each.
_MAX_ATOMS = 24
_RANGES = 3
_TABLES, _SIXTEEN = 1 + 3 * _RANGES, tuple(range(16))  # A class's row has ranges, then two tables.
_NEAR = 32  # Hits of a regular expression that are as close as this become one.
ALL = 0xFFFFFFFF
# A plane has one word in front of the text's, and enough behind them for any probe.
PADDING = 3 + MAX_OFFSET // 32
# An atom's row has these fields, and then a plane and an offset for each probe.
RECORD, MERGES, PROBES, FIRST_PROBE = range(4)


def choose_probes(offered: list[Probe], rarities: list[float]) -> tuple[tuple[Probe, ...], float]:
    """The probes that repay their cost, and the cost of a byte with them."""
    # Among equals, those far apart come first, as they tell more.
    order = sorted(range(len(offered)), key=lambda k: (-rarities[k], k * 0.618 % 1))
    chosen: list[Probe] = []
    classes: set[int] = set()
    cost, wasted = rarity.MARKS_COST, rarity.PLANE_CANDIDATE_COST
    for k in order:
        members = offered[k].members
        # A new plane may pay only through several probes.
        uses = 1 if members in classes else min(sum(p.members == members for p in offered), 8)
        plane = rarity.PLANE_COST * (members not in classes)
        if (
            not chosen
            or wasted * (1 - 2 ** (-rarities[k] * uses)) > plane + rarity.PROBE_COST * uses
        ):
            chosen.append(offered[k])
            classes.add(members)
            cost, wasted = cost + plane + rarity.PROBE_COST, wasted * 2 ** -rarities[k]
        if len(chosen) == _MAX_PROBES or wasted < rarity.PROBE_COST:
            break
    return tuple(chosen), cost + wasted


def probe_string(atom: Atom, rarities: Any) -> tuple[tuple[Probe, ...], float]:
    pairs = list(zip(atom.value[:MAX_OFFSET], atom.care, strict=False))
    offered = [Probe(k, 1 << value | 1 << (value & care)) for k, (value, care) in enumerate(pairs)]
    return choose_probes(offered, [float(rarities[value]) for value, _ in pairs])


@lru_cache(maxsize=4096)
def _ranges(members: int) -> list[int]:
    """A count, and tests that cover a class: bits to set, the least result, and how much more."""
    flags = rarity.as_flags(members)
    paired = flags & flags[np.arange(256) ^ CASE_BIT]

    def tests(fold: int, kept: Any) -> list[list[int]]:
        ends = np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2)
        return [[fold, low, end - low - 1] for low, end in ends.tolist()]

    plain = tests(0, flags)
    folded = tests(CASE_BIT, paired & (np.arange(256) & CASE_BIT > 0)) + tests(0, flags & ~paired)
    found = folded if len(folded) < len(plain) and len(folded) <= _RANGES else plain
    while len(found) > _RANGES:  # Close the gap that lets the fewest bytes through.
        gaps = [(1 << b[1]) - (2 << a[1] + a[2]) for a, b in pairwise(found)]
        k = max(range(len(gaps)), key=lambda k: rarity.of_class(gaps[k]))
        found[k][2] = sum(found.pop(k + 1)[1:]) - found[k][1]
    never = [255, 0, 0]
    return [len(found), *(n for test in (found + [never] * _RANGES)[:_RANGES] for n in test)]


@lru_cache(maxsize=4096)
def _nibbles(members: int) -> list[int]:
    """Tables for the low and the high half of a byte, whose entries share a bit for each member.

    High halves that have the same low ones get the same bit, and so do all after the eighth kind.
    """
    low, high, kinds = [0] * 16, [0] * 16, dict[int, int]()
    for upper in range(16):
        if lower := members >> 16 * upper & 0xFFFF:
            high[upper] = bit = 1 << min(kinds.setdefault(lower, len(kinds)), 7)
            low = [entry | bit * (lower >> k & 1) for k, entry in enumerate(low)]
    return low + high


@func
def _table(classes: Any, plane: Int32, first: Int32) -> Any:
    entries: Any = ()
    for k in _SIXTEEN:
        entries += (classes[plane, first + k],)
    return entries


@func
def _passes(byte: Any, test: Any) -> Any:
    return (byte | test[0]) - test[1] <= test[2]


@func
def _test(classes: Any, plane: Int32, k: Int32) -> Any:
    return classes[plane, 3 * k + 1], classes[plane, 3 * k + 2], classes[plane, 3 * k + 3]


@func
def is_member(classes: Any, plane: Int32, byte: Any) -> Any:
    a, b, c = _test(classes, plane, 0), _test(classes, plane, 1), _test(classes, plane, 2)
    return _passes(byte, a) | _passes(byte, b) | _passes(byte, c)


@func
def shifted(planes: Any, plane: Int32, offset: Int32, w: Int32) -> Any:
    """A plane's bits for the bytes that lie `offset` after those of the text's word `w`."""
    bit = offset + 32
    low, high = planes[plane, w + (bit >> 5)], planes[plane, w + (bit >> 5) + 1]
    return low >> (bit & 31) | high << 1 << (31 - (bit & 31))


@kernel(workgroup=32)
def _classify(text: In[u8], classes: In[u8], rows: Int32, planes: Out[u32]) -> None:
    """A workgroup fills `rows` words of one plane. Its neighbours read the same text."""
    part, plane = divmod(Int32(group_id()), Int32(len(classes)))
    first, end = part * rows, min(part * rows + rows, planes.shape[1])
    low, high = max(first, 1), min(end, len(text) // 32 + 1)
    if classes[plane, 0] <= 1:
        a = _test(classes, plane, 0)
        for w in range(low, high):
            planes[plane, w] = subgroup_ballot(_passes(text[Int32(32 * w - 32 + local_id())], a))
    else:
        lower, upper = _table(classes, plane, _TABLES), _table(classes, plane, _TABLES + 16)
        for w in range(low, high):
            byte = text[Int32(32 * w - 32 + local_id())]
            kinds = table_shuffle(lower, byte) & table_shuffle(upper, byte >> 4)
            planes[plane, w] = subgroup_ballot(kinds != 0)
    # Words that are not wholly within the text say that anything may be there.
    if first == 0:
        planes[plane, 0] = ALL
    for w in range(max(low, high), end):
        planes[plane, w] = ALL


@kernel
def _open_edges(bounds: In[i32], planes: InOut[u32]) -> None:
    """In the first planes, which are for edge probes, admit the bytes on each side of a bound."""
    bit = bounds[global_id(1)] + 32
    for side in (bit - 1, bit):
        atomic_or(planes, (global_id(0), side >> 5), u32(1) << (side & 31))


@kernel(workgroup=32)
def _combine(
    planes: In[u32], atoms: In[i32], words: Int32, marks: Out[u32], summary: Out[u32]
) -> None:
    """A bit of `summary` says that a word has marks. Most stretches have none after a few probes,
    and their marks are not written."""
    atom, w = global_id(0), global_id(1)
    found, marked = u32(ALL if w < words else 0), u32(0)
    for k in range(FIRST_PROBE, FIRST_PROBE + 2 * atoms[atom, PROBES], 2):
        found &= shifted(planes, atoms[atom, k], atoms[atom, k + 1], w)
        marked = subgroup_ballot(found != 0)
        if marked == 0:
            break
    if marked != 0:
        marks[atom, w] = found
    summary[atom, group_id() % summary.shape[1]] = marked


@func
def _next_marked(summary: Any, atom: Int32, w: Int32, end: Int32) -> Int32:
    """The first word from `w` that has marks, or else one from `end`."""
    while w < end:
        if marked := summary[atom, w >> 5] >> (w & 31):
            return w + Int32(ctz(marked))
        w = (w | 31) + 1
    return w


@kernel
def _confirm(
    text: In[u8],
    bounds: In[i32],
    marks: In[u32],
    summary: In[u32],
    atoms: In[i32],
    records: In[i32],
    guards: In[u32],
    run: Int32,
    batch: Int32,
    hits: InOut[i32],
) -> None:
    part, atom = divmod(Int32(global_id()), Int32(len(atoms)))
    record, merges = atoms[atom, RECORD], atoms[atom, MERGES] != 0
    pattern = records[record + PATTERN]
    row, first, last = 0, Int32(-1), Int32(-1)
    w, end = part * run - 1, min(part * run + run, marks.shape[1])
    while (w := _next_marked(summary, atom, w + 1, end)) < end:
        word = marks[atom, w]
        while word != 0 and row != FULL:
            start = 32 * w + Int32(ctz(word))
            if confirms(text, bounds, records, guards, record, start):
                if first >= 0 and not (merges and start - last <= _NEAR):
                    row, first = report(hits, row, batch, pattern, first, last), -1
                first, last = start if first < 0 else first, start
                if merges:  # The window may as well cover the word's other marks.
                    last, word = 32 * w + 31 - Int32(clz(word)), u32(0)
            word &= word - 1
    if first >= 0:
        row = report(hits, row, batch, pattern, first, last)
    finish(hits, row, batch)


class Sieve(NamedTuple):
    classes: Any
    atoms: Any
    edges: int  # The number of planes for edge probes.

    def open_edges(self, work: Work, planes: Any) -> None:
        if self.edges and len(work.bounds) > 2:
            _open_edges[self.edges, len(work.bounds)](work.bounds, planes)

    def run(self, work: Work, records: Any, guards: Any) -> None:
        if work.schedule.is_gpu:
            from vyre.scanner.filter import planes_gpu

            return planes_gpu.run(self, work, records, guards)
        schedule, words = work.schedule, runs(len(work.text), 32)
        stretches = runs(words, 32)
        planes = work.empty((len(self.classes), 32 * stretches + PADDING), u32)
        groups = runs(planes.shape[1], schedule.rows) * len(self.classes)
        _classify[32 * groups](work.text, self.classes, schedule.rows, planes)
        self.open_edges(work, planes)
        marks = work.empty((len(self.atoms), 32 * stretches), u32)
        summary = work.empty((len(self.atoms), stretches), u32)
        _combine[marks.shape](planes, self.atoms, words, marks, summary)
        tables = summary, self.atoms, records, guards
        _confirm[runs(words, schedule.run) * len(self.atoms)](
            work.text, work.bounds, marks, *tables, schedule.run, schedule.batch, work.hits
        )


def _sieve(atoms: list[tuple[Atom, int]]) -> Sieve:
    keys = sorted({(not p.is_edge, p.members) for atom, _ in atoms for p in atom.probes})
    table = np.zeros((len(atoms), FIRST_PROBE + 2 * _MAX_PROBES), np.int32)
    for row, (atom, record) in zip(table, atoms, strict=True):
        fields = [record, not atom.value, len(atom.probes)]
        for probe in atom.probes:
            fields += keys.index((not probe.is_edge, probe.members)), probe.offset
        row[: len(fields)] = fields
    classes = np.array([_ranges(members) + _nibbles(members) for _, members in keys], np.uint8)
    return Sieve(classes, table, sum(not is_inner for is_inner, _ in keys))


def build(atoms: list[Atom], records: list[int]) -> Iterator[Sieve]:
    batch: list[tuple[Atom, int]] = []
    classes: set[tuple[int, bool]] = set()
    for atom, record in zip(atoms, records, strict=True):
        own = {(probe.members, probe.is_edge) for probe in atom.probes}
        if len(batch) == _MAX_ATOMS or len(classes | own) > _MAX_PLANES:
            yield _sieve(batch)
            batch, classes = [], set()
        batch.append((atom, record))
        classes |= own
    if batch:
        yield _sieve(batch)
