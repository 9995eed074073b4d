"""The sieve for classes, and for a few strings: bit planes.

A plane has a bit for each byte of text, set if the byte is in a class. An atom may start wherever
the planes of its probes, each shifted by its offset, all have a bit. The cost grows with the number
of classes, but is a few instructions for 32 bytes. planes_gpu.py has the kernels for GPUs.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from vyre import (
    In,
    barrier,
    clz,
    ctz,
    func,
    group_id,
    i32,
    kernel,
    local_id,
    prefetch,
    shared,
    subgroup_ballot,
    table_shuffle,
    u8,
    u32,
)
from vyre.library import Int32
from vyre.scanner.blocks import piece_at
from vyre.scanner.filter import rarity
from vyre.scanner.filter.atoms import CASE_BIT, LENGTH, PATTERN, Atom, Probe, confirms
from vyre.scanner.filter.marks import TILE, nibbles_at, packed
from vyre.scanner.filter.table import FIRST_SIEVE, GRAM_SIEVES, PLANE_SIEVES, Table
from vyre.scanner.hits import BATCH, Batch, Hits

MAX_OFFSET = 64
MIN_MARGIN = MAX_OFFSET + 1  # No atom is longer, with the byte that follows it.
_MAX_PROBES = 16
_MAX_PLANES = 24  # In one sieve, whose memory is an eighth of the text's for each.
_MAX_ATOMS = 24
_RANGES = 3
_TABLES = 1 + 3 * _RANGES  # A class's row has ranges, then two tables.
_CLASS = _TABLES + 8
ALL = 0xFFFFFFFF
# A plane has one word in front of the text's, and enough behind them for any probe.
PADDING = 3 + MAX_OFFSET // 32
# A sieve's part of the table has its numbers of classes, of classes for edge probes, which come
# first, and of atoms. Then come the rows of the atoms, and those of the classes.
CLASSES, EDGES, ATOMS, _FIRST_ATOM = range(4)
# An atom's row has these fields, and then a plane and an offset for each probe.
RECORD, PROBES, FIRST_PROBE = range(3)
_ATOM = FIRST_PROBE + 2 * _MAX_PROBES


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
def nibbles(members: int) -> list[int]:
    """Tables for the low and the high half of a byte, whose entries share a bit for each member.

    High halves that have the same low ones get the same bit, and so do all after the eighth kind.
    """
    low, high, kinds = [0] * 16, [0] * 16, dict[int, int]()
    for upper in range(16):
        if lower := members >> 16 * upper & 0xFFFF:
            high[upper] = bit = 1 << min(kinds.setdefault(lower, len(kinds)), 7)
            low = [entry | bit * (lower >> k & 1) for k, entry in enumerate(low)]
    return packed(low + high)


@func
def sieve_at(table: Any, number: Int32) -> Int32:
    return Int32(table[FIRST_SIEVE + table[GRAM_SIEVES] + number])


@func
def atom_at(sieve: Int32, atom: Int32) -> Int32:
    return sieve + _FIRST_ATOM + _ATOM * atom


@func
def class_at(table: Any, sieve: Int32, plane: Int32) -> Int32:
    return Int32(atom_at(sieve, table[sieve + ATOMS]) + _CLASS * plane)


@func
def _passes(byte: Any, test: Any) -> Any:
    if len(test) == 2:
        return table_shuffle(test[0], byte) & table_shuffle(test[1], byte >> 4) != 0
    return (byte | test[0]) - test[1] <= test[2]


@func
def _range(table: Any, row: Int32, k: Int32) -> Any:
    return u8(table[row + 3 * k + 1]), u8(table[row + 3 * k + 2]), u8(table[row + 3 * k + 3])


@func
def is_member(table: Any, row: Int32, byte: Any) -> Any:
    a, b, c = _range(table, row, 0), _range(table, row, 1), _range(table, row, 2)
    return _passes(byte, a) | _passes(byte, b) | _passes(byte, c)


@func
def shifted(planes: Any, plane: Int32, offset: Int32, w: Any) -> Any:
    """A plane's bits for the bytes that lie `offset` after those of the text's word `w`."""
    bit = offset + 32
    low, high = planes[plane, w + (bit >> 5)], planes[plane, w + (bit >> 5) + 1]
    return low >> (bit & 31) | high << 1 << (31 - (bit & 31))


@func
def try_mark(
    text: Any, bounds: Any, table: Any, record: Int32, first: Int32, marks: Any, hits: Any
) -> tuple[Any, bool]:
    """Try the first of a word's marks. Returns those that are left, and whether there was room."""
    start, length = first + Int32(ctz(marks)), table[record + LENGTH]
    if not confirms(text, bounds, table, record, start):
        return marks & marks - 1, True
    # The window of an expression may as well cover the word's other marks.
    last = start + length if length else first + 31 - Int32(clz(marks))
    return marks & marks - 1 if length else u32(0), hits.add(table[record + PATTERN], start, last)


@func
def _row(text: Any, test: Any, first: Int32) -> Any:
    return subgroup_ballot(_passes(text[first + Int32(local_id())], test))


@func
def classify(text: Any, test: Any, begin: Int32, words: Int32, target: Any, beyond: Any) -> None:
    """Fill a plane for some words of the text. `beyond` stands for what lies outside it.

    Meanwhile each of the tile's `count` planes fetches its share of the next tile.
    """
    planes, plane, count = target
    pace = 32 // max(count, 1)
    ahead = begin + 32 * words + 32 * words * plane // max(count, 1)
    first, size = Int32(begin == 0), Int32(len(text))
    whole = min(words + PADDING, (size - begin >> 5) + 1)
    if begin == 0:
        planes[plane, 0] = beyond
    for pair in range(first, whole - 1, 2):
        prefetch(text, ahead + Int32(pair) * pace)
        for w in (pair, pair + 1):
            planes[plane, w] = _row(text, test, begin - 32 + Int32(32 * w))
    if whole > first:
        planes[plane, whole - 1] = _row(text, test, begin - 64 + 32 * whole)
    if whole < words + PADDING:
        at, outside = begin - 32 + 32 * whole + Int32(local_id()), u32(ALL) << (size & 31)
        marks = subgroup_ballot(_passes(text[min(at, size - 1)], test))
        planes[plane, whole] = marks & ~outside | beyond & outside
    for w in range(whole + 1, words + PADDING):
        planes[plane, w] = beyond


@func
def _open_edges(bounds: Any, begin: Int32, words: Int32, planes: Any, edges: Int32) -> None:
    """In the planes for edge probes, admit the bytes on each side of a bound."""
    k = piece_at(bounds, begin)
    while k < len(bounds) and bounds[k] - begin < 32 * (words + PADDING - 1):
        for bit in (bounds[k] - begin + 31, bounds[k] - begin + 32):
            for plane in range(edges if bit >= 0 else 0):
                planes[plane, bit >> 5] = planes[plane, bit >> 5] | u32(1) << (bit & 31)
        k += 1


@func
def _combine(table: Any, atom: Int32, words: Int32, planes: Any, marks: Any, summary: Any) -> Any:
    """A bit of `summary` says that a word has marks. Most have none after a few probes."""
    has_any = u32(0)
    for first in range(0, min(words, TILE), 32):
        w = first + local_id()
        found, is_alive = u32(ALL if w < words else 0), True
        last = atom + FIRST_PROBE + 2 * table[atom + PROBES] - 2
        for pair in range(atom + FIRST_PROBE, last + 1, 4):
            for k in (Int32(pair), min(Int32(pair) + 2, last)):
                found &= shifted(planes, table[k], min(max(table[k + 1], -1), MAX_OFFSET), w)
            if not (is_alive := subgroup_ballot(found != 0) != 0):
                break
        marks[w], marked = found, u32(0)
        if is_alive:
            marked = subgroup_ballot(found != 0)
        summary[first >> 5] = marked
        has_any |= marked
    return has_any != 0


@kernel(workgroup=32)
def sift_planes(text: In[u8], bounds: In[i32], table: In[i32], span: Int32, hits: Hits) -> None:
    """A workgroup takes a span of the text through every sieve, a tile at a time."""
    planes = shared(u32, (_MAX_PLANES, TILE + PADDING))
    marks, summary = shared(u32, TILE), shared(u32, TILE // 32)
    batch, first = Batch(hits, shared(i32, (BATCH + 1, 3))), Int32(group_id()) * span
    end = first + min(span, Int32(len(text)) - first)
    for number in range(table[PLANE_SIEVES]):
        sieve = sieve_at(table, number)
        for tile in range(first, end, 32 * TILE):
            begin = Int32(tile)
            words = min((end - begin + 31) >> 5, TILE)
            for plane in range(table[sieve + CLASSES]):
                row = class_at(table, sieve, plane)
                beyond = u32(ALL if plane < table[sieve + EDGES] else 0)
                target = planes, Int32(plane), table[sieve + CLASSES]
                if table[row] <= 1:
                    classify(text, _range(table, row, 0), begin, words, target, beyond)
                else:
                    classify(text, nibbles_at(table, row + _TABLES), begin, words, target, beyond)
            barrier()
            if local_id() == 0:
                if table[sieve + EDGES] and len(bounds) > 2:
                    _open_edges(bounds, begin, words, planes, table[sieve + EDGES])
            barrier()
            for k in range(table[sieve + ATOMS]):
                atom = atom_at(sieve, k)
                has_marks = _combine(table, atom, words, planes, marks, summary)
                barrier()
                if local_id() == 0:
                    record = table[atom + RECORD]
                    for group in range((words + 31) >> 5 if has_marks else 0):
                        marked = summary[group]
                        while marked != 0 and batch.has_room():
                            w, marked = Int32(32 * group) + Int32(ctz(marked)), marked & marked - 1
                            word, at = marks[w], begin + 32 * w
                            while word != 0:
                                word = try_mark(text, bounds, table, record, at, word, batch)[0]
                barrier()
    if local_id() == 0:
        batch.flush()


def build(table: Table, atoms: list[Atom], records: list[int]) -> tuple[int, int, int]:
    """A sieve's address, its number of classes, and how many of those are for edge probes."""
    keys = sorted({(not p.is_edge, p.members) for atom in atoms for p in atom.probes})
    rows = np.zeros((len(atoms), _ATOM), np.int32)
    for row, atom, record in zip(rows, atoms, records, strict=True):
        fields = [record, len(atom.probes)]
        for probe in atom.probes:
            fields += keys.index((not probe.is_edge, probe.members)), probe.offset
        row[: len(fields)] = fields
    edges = sum(not is_inner for is_inner, _ in keys)
    address = table.add([len(keys), edges, len(atoms)])
    table.add(rows)
    table.add([_ranges(members) + nibbles(members) for _, members in keys])
    return address, len(keys), edges


def batches(atoms: list[Atom]) -> Iterator[list[Atom]]:
    """The atoms of each sieve, in order."""
    batch: list[Atom] = []
    classes: set[tuple[int, bool]] = set()
    for atom in atoms:
        own = {(probe.members, probe.is_edge) for probe in atom.probes}
        if len(batch) == _MAX_ATOMS or len(classes | own) > _MAX_PLANES:
            yield batch
            batch, classes = [], set()
        batch.append(atom)
        classes |= own
    if batch:
        yield batch
