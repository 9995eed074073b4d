"""Literals need no automaton: a confirmed atom is a match, unless an earlier one overlaps it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from vyre.runtime.arguments import HostArray
from vyre.scanner.filter import overlaps
from vyre.scanner.filter.atoms import CASE_BIT, Atom
from vyre.scanner.filter.sieves import Hits
from vyre.scanner.filter.work import Resident, Work

_HEAD = 64  # The bytes of a repetitive literal that the sieves look for.
_CARE = bytes(255 - CASE_BIT * bytes([byte]).isalpha() for byte in range(256))


class Literal(NamedTuple):
    number: int
    text: str | bytes
    ignores_case: bool


class Occurrences(NamedTuple):
    rows: HostArray  # A pattern, a start and an end, in order.
    # True of each row that overlaps another of its pattern, in any block, and perhaps of others.
    is_risky: HostArray


_NONE = Occurrences(np.empty((0, 3), np.int64), np.empty(0, bool))


def _atom(pattern: int, text: str | bytes, ignores_case: bool) -> Atom:
    value = text.encode() if isinstance(text, str) else text
    if ignores_case:
        return Atom(pattern, value.lower(), value.translate(_CARE))
    return Atom(pattern, value, b"\xff" * len(value))


class Literals:
    """Some of `count` patterns. In a sieve, a literal's number is raised by `offset`."""

    def __init__(self, literals: list[Literal], count: int, offset: int) -> None:
        atoms = [_atom(offset + number, text, flag) for number, text, flag in literals]
        numbers = [literal.number for literal in literals]
        self._offset = offset
        self._lengths = np.zeros(count, np.int32)
        self._lengths[numbers] = lengths = [len(atom.value) for atom in atoms]
        self.longest = max(lengths, default=0)
        self._may_overlap = np.zeros(count, bool)
        self._may_overlap[numbers] = [overlaps.may_overlap_itself(atom.value) for atom in atoms]
        self._tables = Resident([self._lengths, self._may_overlap])
        whole = {}
        for k in np.flatnonzero(self._may_overlap[numbers]).tolist():
            pattern, value, care, *_ = atoms[k]
            if len(value) > 2 * _HEAD and value.find(value[:_HEAD], 1) > 0:
                whole[numbers[k]], atoms[k] = atoms[k], Atom(pattern, value[:_HEAD], care[:_HEAD])
        self._repetitive = None
        if whole:
            from vyre.scanner.filter.repetitive import Repetitive

            self._repetitive = Repetitive(whole, count)
        self._atoms = atoms

    def take_atoms(self) -> list[Atom]:
        """Only the sieves' builder needs them, and they are large."""
        atoms, self._atoms = self._atoms, []
        return atoms

    def occurrences(self, work: Work, hits: Hits, stop: int) -> Occurrences:
        """`stop` is where the block's margin begins."""
        if not len(hits):
            return _NONE
        if len(hits) >= work.schedule.sorts_from:
            from vyre.scanner.filter import ordering

            tables = self._tables.on(work.device)
            found, is_risky = ordering.occurrences(work, hits.flat, self._offset, tables, stop)
        else:
            rows = hits.rows()
            keys = np.sort(rows[:, 1].astype(np.int64) << 32 | rows[:, 0])
            found = np.empty((len(keys), 3), np.int64)
            found[:, 0] = numbers = (keys & 0xFFFFFFFF) - self._offset
            found[:, 1] = starts = keys >> 32
            found[:, 2] = starts + self._lengths[numbers]
            is_risky = self._may_overlap[numbers]
        if self._repetitive:
            mistaken = self._repetitive.mistaken(work, found)
            found, is_risky = np.delete(found, mistaken, 0), np.delete(is_risky, mistaken)
        return Occurrences(found, is_risky)
