"""Atoms, which the sieves look for, and the step that confirms a place that a sieve has marked.

An atom is a whole literal, or a part of a regular expression with a guard on each side.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from vyre import func, i32, unpack
from vyre.library import Int32
from vyre.scanner.annotations import HostArray
from vyre.scanner.blocks import piece_at
from vyre.scanner.filter import guards as guarding
from vyre.scanner.filter.guards import Guard, allows
from vyre.scanner.filter.table import Table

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
    is_whole: bool = False  # It is a literal, whose hit lasts to its end.


# A record holds these fields, and then a word of value and a word of care for every four bytes.
PATTERN, LENGTH, _SPAN, _AHEAD, _BEHIND, WORDS = range(6)


def tabulate(target: Table, atoms: list[Atom]) -> HostArray:
    """Add their records, and return the address of each."""
    patterns, values, cares, ahead, behind, *_, are_whole = zip(*atoms, strict=True)
    rows = guarding.tabulate(target, [*ahead, *behind])
    lengths = np.fromiter(map(len, values), np.int64, len(atoms))
    sizes = WORDS + (lengths + 3) // 4 * 2
    starts = np.cumsum(sizes) - sizes
    table = np.empty(sizes.sum(), np.int32)
    is_word = np.ones(len(table), bool)
    fields = (
        patterns,
        lengths,
        lengths * are_whole,
        *([rows[g] for g in side] for side in (ahead, behind)),
    )
    for k, field in enumerate(fields):
        table[starts + k], is_word[starts + k] = field, False
    padded = (b"".join([s + b"\0\0\0"[: -len(s) & 3] for s in part]) for part in (values, cares))
    table[is_word] = np.stack([np.frombuffer(part, "<i4") for part in padded], 1).ravel()
    addresses: HostArray = starts + target.add(table)
    return addresses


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
def confirms(text: Any, bounds: Any, table: Any, record: Int32, start: Int32) -> bool:
    """Whether the atom is at `start`, within one piece, and its guards allow what is around it."""
    length = table[record + LENGTH]
    if start < 0 or start > len(text) - max(length, 1):
        return False
    for k in range(0, length, 4):
        word = record + WORDS + Int32(k >> 1)
        if (peek(text, start + Int32(k)) ^ table[word]) & table[word + 1] != 0:
            return False
    piece = piece_at(bounds, start)
    low, high, end = bounds[piece], bounds[piece + 1], start + length
    return bool(
        end <= high
        and allows(table, table[record + _AHEAD], text, end, high - end, 1)
        and allows(table, table[record + _BEHIND], text, start - 1, start - low, -1)
    )


@func
def try_record(text: Any, bounds: Any, table: Any, record: Int32, start: Int32, hits: Any) -> bool:
    """Add a hit if the atom is there. Returns False if there was no room for it."""
    if confirms(text, bounds, table, record, start):
        return bool(hits.add(table[record + PATTERN], start, start + table[record + _SPAN]))
    return True
