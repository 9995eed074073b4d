"""Literals need no automaton: a confirmed atom is a match, unless an earlier one overlaps it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from vyre.runtime.arguments import HostArray
from vyre.scanner.filter import overlaps
from vyre.scanner.filter.atoms import CASE_BIT, Atom
from vyre.scanner.filter.sieves import Hits
from vyre.scanner.filter.work import Work

_HEAD = 64  # The bytes of a repetitive literal that the sieves look for.
_CARE = bytes(255 - CASE_BIT * bytes([byte]).isalpha() for byte in range(256))


class Literal(NamedTuple):
    number: int
    text: str | bytes
    ignores_case: bool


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
        self._lengths = np.zeros(count, np.int64)
        self._lengths[numbers] = lengths = [len(atom.value) for atom in atoms]
        self.longest = max(lengths, default=0)
        self.may_overlap = np.zeros(count, bool)
        self.may_overlap[numbers] = [overlaps.may_overlap_itself(atom.value) for atom in atoms]
        whole = {}
        for k in np.flatnonzero(self.may_overlap[numbers]).tolist():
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

    def occurrences(self, work: Work, hits: Hits) -> HostArray:
        """Rows of a pattern, a start and an end, in order. Some may overlap."""
        keys = np.sort(hits.first.astype(np.int64) << 32 | hits.pattern)
        found = np.empty((len(keys), 3), np.int64)
        found[:, 0] = numbers = (keys & 0xFFFFFFFF) - self._offset
        found[:, 1] = starts = keys >> 32
        found[:, 2] = starts + self._lengths[numbers]
        return self._repetitive.verified(work, found) if self._repetitive else found
