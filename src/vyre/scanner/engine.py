"""A set of patterns, compiled to tables.

The filter finds literals outright. For a regular expression it finds windows, and the exact matcher
turns those into matches. In the filter the expressions have the first numbers, and a literal's is
raised by how many they are.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from vyre.scanner.exact.tables import MOST_STATES
from vyre.scanner.filter import literals, windows
from vyre.scanner.filter.atoms import Atom
from vyre.scanner.filter.literals import Filter, Literal
from vyre.scanner.filter.planes import MIN_MARGIN
from vyre.scanner.patterns import Patterns

_FOLDING_GROWTH = 3  # A character can have so many times the bytes of another of its cases.


class Form(NamedTuple):
    """All that a program knows of an engine. Many engines have the same."""

    plain: Filter
    folded: Filter | None  # For literals that are sought in a copy with one case of each letter.
    has_literals: bool
    has_expressions: bool


class Tables(NamedTuple):
    plain: Filter
    folded: Filter | None
    folding: Any
    matcher: Any
    literals: int | None  # How many there are, if the set has nothing else.
    words: int | None = None  # Of the memory of one of the matcher's workers.


class Engine:
    def __init__(self, patterns: Patterns) -> None:
        trees, self.groups = list(patterns.trees.values()), patterns.groups
        self.first_literal = len(trees)
        self.is_literal = np.ones(patterns.total, bool)
        self.is_literal[list(patterns.trees)] = False
        plain, caseless = list[Literal](), list[Literal]()
        for literal in patterns.literals:
            is_caseless = literal.ignores_case and isinstance(literal.text, str)
            (caseless if is_caseless else plain).append(literal)
        cases: dict[int, int] = {}
        if caseless:
            from vyre.scanner.filter import folding

            cases = folding.canonical(set("".join([str(literal.text) for literal in caseless])))

        atoms, matcher, self.reach = list[Atom](), None, np.empty(0, np.int32)
        if trees:
            from vyre.scanner.exact import tables
            from vyre.scanner.filter import factors

            chosen, matcher = factors.choose(trees), tables.build(trees, list(patterns.trees))
            rows = np.hstack([matcher.patterns, windows.columns(chosen)])
            matcher, self.reach = matcher._replace(patterns=rows), rows[:, windows.REACH]
            atoms = [atom for factor in chosen for atom in factor.atoms]
        self.most_states = int(matcher.patterns[0, MOST_STATES]) if matcher else 0

        form, sieves, longest = literals.build(
            plain if cases else patterns.literals, len(trees), atoms
        )
        self.form = Form(form, None, bool(patterns.literals), bool(trees))
        self.tables = Tables(sieves, None, None, matcher, None if trees else patterns.total)
        self.margin = max(MIN_MARGIN, longest)
        if cases:
            caseless = [Literal(k, str(text).translate(cases), True) for k, text, _ in caseless]
            form, sieves, longest = literals.build(caseless, len(trees), [])
            self.form = self.form._replace(folded=form)
            self.tables = self.tables._replace(folded=sieves, folding=folding.build(cases))
            self.margin = max(self.margin, _FOLDING_GROWTH * longest)
        # Gram sieves need a bit of scratch memory for each byte of text. The rest need whole bytes.
        self.is_light = not (trees or cases or form.repetitive or form.sieves.planes)
