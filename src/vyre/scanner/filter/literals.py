"""Literals need no automaton: a confirmed atom is a match, unless an earlier one overlaps it."""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre.scanner.filter import sieves
from vyre.scanner.filter.atoms import CASE_BIT, Atom

_EDGE = 16  # A literal is repetitive if so many of its first or last bytes recur within it.
_CARE = bytes(255 - CASE_BIT * bytes([byte]).isalpha() for byte in range(256))


class Literal(NamedTuple):
    """Several have one number if a pattern is a choice among them."""

    number: int
    text: str | bytes
    ignores_case: bool

    def atom(self, offset: int = 0) -> Atom:
        value = self.text.encode() if isinstance(self.text, str) else self.text
        care = value.translate(_CARE) if self.ignores_case else b"\xff" * len(value)
        value = value.lower() if self.ignores_case else value
        return Atom(offset + self.number, value, care, (), (), (), None, True)


class Filter(NamedTuple):
    """The forms or the tables of some sieves, and of the automata for repetitive literals."""

    sieves: Any
    repetitive: tuple[Any, ...]


def is_repetitive(value: bytes) -> bool:
    return len(value) > _EDGE and (
        value.find(value[:_EDGE], 1) > 0 or value.find(value[-_EDGE:]) < len(value) - _EDGE
    )


def build(literals: list[Literal], offset: int, others: list[Atom]) -> tuple[Filter, Filter, int]:
    """The forms, the tables and the length of the longest. Numbers are raised by `offset`."""
    atoms, longest = list[Atom](), 0
    groups: dict[bool, list[Atom]] = {}
    for literal in literals:
        atom = literal.atom(offset)
        longest = max(longest, len(atom.value))
        is_apart = is_repetitive(atom.value)
        (groups.setdefault(literal.ignores_case, []) if is_apart else atoms).append(atom)
    form, table = sieves.build(atoms + others)
    built = []
    for ignores_case, group in groups.items():
        from vyre.scanner.filter import repetitive

        built.append(repetitive.build(group, _EDGE, ignores_case))
    forms, tables = (tuple(each[k] for each in built) for k in (0, 1))
    return Filter(form, forms), Filter(table, tables), longest
