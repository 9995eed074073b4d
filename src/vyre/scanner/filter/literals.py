"""Literals need no automaton: a confirmed atom is a match, unless an earlier one overlaps it."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vyre.runtime.arguments import HostArray
from vyre.scanner.filter import overlaps
from vyre.scanner.filter.atoms import CASE_BIT, Atom
from vyre.scanner.filter.sieves import Hits
from vyre.scanner.filter.work import Resident, Work

if TYPE_CHECKING:
    from vyre.scanner.filter.repetitive import Repetitive

_EDGE = 16  # A literal is repetitive if so many of its first or last bytes recur within it.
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


def _is_repetitive(value: bytes) -> bool:
    return value.find(value[:_EDGE], 1) > 0 or value.find(value[-_EDGE:]) < len(value) - _EDGE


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
        self._repetitive: list[Repetitive] = []
        groups: dict[bool, list[Atom]] = {}
        long = np.flatnonzero(self._lengths[numbers] > _EDGE).tolist()
        apart = {k for k in long if _is_repetitive(atoms[k].value)}
        for k in sorted(apart):
            groups.setdefault(literals[k].ignores_case, []).append(atoms[k])
        for ignores_case, group in groups.items():
            from vyre.scanner.filter import repetitive

            self._repetitive.append(repetitive.Repetitive(group, _EDGE, ignores_case))
        self.has_planes = any(each.sieves.has_planes for each in self._repetitive)
        self._atoms = [atom for k, atom in enumerate(atoms) if k not in apart]

    def take_atoms(self) -> list[Atom]:
        """Only the sieves' builder needs them, and they are large."""
        atoms, self._atoms = self._atoms, []
        return atoms

    def with_repetitive(
        self, work: Work, hits: Hits, rows: int, numbers: HostArray, ends: HostArray
    ) -> Hits:
        """Add the literals that have no atom. Some `numbers` have matches from earlier blocks,
        which last until their `ends`."""
        if not self._repetitive:
            return hits
        taken = np.zeros(self._offset + len(self._lengths), np.int32)
        taken[self._offset + numbers] = ends
        found = [each.find(work, rows, taken) for each in self._repetitive]
        parts = [part for part in (hits, *found) if len(part)] or [hits]
        return Hits(np.concatenate([p.rows() for p in parts]).ravel()) if parts[1:] else parts[0]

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
        return Occurrences(found, is_risky)
