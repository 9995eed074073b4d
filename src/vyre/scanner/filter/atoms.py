"""Atoms, which the sieves look for, and the step that confirms a place that a sieve has marked.

An atom is a whole literal, or a part of a regular expression with a guard on each side.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from vyre.frontend.annotations import i32
from vyre.frontend.intrinsics import atomic_add, unpack
from vyre.frontend.source import func
from vyre.ops.common import Int32
from vyre.runtime.arguments import HostArray
from vyre.scanner.blocks import piece_at
from vyre.scanner.filter import guards as guarding
from vyre.scanner.filter.guards import Guard, allows

CASE_BIT = 0x20


class Probe(NamedTuple):
    """The byte at `offset` from an atom's start is one of `members`."""

    offset: int
    members: int
    is_edge: bool = False  # It lies beside the match, so the text may end there instead.


class Atom(NamedTuple):
    pattern: int
    value: bytes  # With `CASE_BIT` set wherever it is ignored.
    care: bytes  # The bits of each byte that must agree.
    ahead: Guard = ()
    behind: Guard = ()
    probes: tuple[Probe, ...] = ()  # An atom made of classes has these, and no value.
    probed: Atom | None = None  # Such an atom, which can stand in for this one and its siblings.


# A record holds these fields, and then a word of value and a word of care for every four bytes.
PATTERN, LENGTH, _AHEAD, _BEHIND, WORDS = range(5)


class Records(NamedTuple):
    table: HostArray
    guards: HostArray
    starts: HostArray  # Where each atom's record is.


def tabulate(atoms: list[Atom]) -> Records:
    patterns, values, cares, ahead, behind, *_ = zip(*atoms, strict=True)
    guards, rows = guarding.tabulate([*ahead, *behind])
    lengths = np.fromiter(map(len, values), np.int64, len(atoms))
    sizes = WORDS + (lengths + 3) // 4 * 2
    starts = np.cumsum(sizes) - sizes
    table = np.empty(sizes.sum(), np.int32)
    is_word = np.ones(len(table), bool)
    fields = patterns, lengths, [rows[guard] for guard in ahead], [rows[guard] for guard in behind]
    for k, field in enumerate(fields):
        table[starts + k], is_word[starts + k] = field, False
    padded = (b"".join([s + b"\0\0\0"[: -len(s) & 3] for s in part]) for part in (values, cares))
    table[is_word] = np.stack([np.frombuffer(part, "<i4") for part in padded], 1).ravel()
    return Records(table, guards, starts)


@func
def peek(text: Any, at: Int32) -> Int32:
    """Four bytes, with zeros past the end."""
    if at <= len(text) - 4:
        return Int32(unpack(i32, text, at))
    word = Int32(0)
    for k in range(Int32(len(text)) - at):
        word |= Int32(text[at + Int32(k)]) << 8 * Int32(k)
    return word


@func
def confirms(
    text: Any, bounds: Any, records: Any, guards: Any, record: Int32, start: Int32
) -> bool:
    """Whether the atom is at `start`, within one piece, and its guards allow what is around it."""
    length = records[record + LENGTH]
    if start < 0 or start > len(text) - max(length, 1):
        return False
    for k in range(0, length, 4):
        word = record + WORDS + Int32(k >> 1)
        if (peek(text, start + Int32(k)) ^ records[word]) & records[word + 1] != 0:
            return False
    piece = piece_at(bounds, start)
    low, high, end = bounds[piece], bounds[piece + 1], start + length
    return bool(
        end <= high
        and allows(guards, records[record + _AHEAD], text, end, high - end, 1)
        and allows(guards, records[record + _BEHIND], text, start - 1, start - low, -1)
    )


# Hits are rows of a pattern, a first position and a last. Element 0 of `hits` counts the rows that
# lanes have taken, `batch` at a time. A lane's `row` is the next that it will fill.
FULL = -1


@func
def report(hits: Any, row: Int32, batch: Int32, pattern: Int32, first: Int32, last: Int32) -> Int32:
    """Returns the lane's next row, or `FULL`, after which the lane may as well stop."""
    if row == FULL:
        return FULL
    if row & (batch - 1) == 0:
        row = atomic_add(hits, 0, batch)
        if row + batch > (len(hits) - 1) // 3:
            return FULL
    hits[3 * row + 1], hits[3 * row + 2], hits[3 * row + 3] = pattern, first, last
    return row + 1


@func
def finish(hits: Any, row: Int32, batch: Int32) -> None:
    """Mark the rest of the lane's batch as unused."""
    if row != FULL:
        for unused in range(row, (row + batch - 1) & -batch):
            hits[3 * Int32(unused) + 1] = -1
