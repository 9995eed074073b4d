"""A set of patterns, compiled to tables.

The filter finds literals outright. For a regular expression it finds windows, and the exact matcher
turns those into matches.
"""

from __future__ import annotations

import numpy as np

from vyre.scanner.filter.literals import Literal, Literals
from vyre.scanner.filter.planes import MIN_MARGIN
from vyre.scanner.filter.sieves import Sieves
from vyre.scanner.patterns import Patterns

_FOLDING_GROWTH = 3  # A character can have so many times the bytes of another of its cases.


class Engine:
    def __init__(self, patterns: Patterns) -> None:
        count, trees = len(patterns.literals) + len(patterns.trees), list(patterns.trees.values())
        self.first_literal = len(trees)  # The sieves number the expressions first.
        self.groups = patterns.groups
        plain, caseless = list[Literal](), list[Literal]()
        for literal in patterns.literals:
            is_caseless = literal.ignores_case and isinstance(literal.text, str)
            (caseless if is_caseless else plain).append(literal)
        cases: dict[int, int] = {}
        if caseless:
            from vyre.scanner.filter.folding import Folding

            self.folding = Folding(set("".join([str(literal.text) for literal in caseless])))
            cases = self.folding.canonical
        if not cases:
            plain, caseless = patterns.literals, []
        caseless = [
            Literal(number, str(text).translate(cases), True) for number, text, _ in caseless
        ]
        self.plain = Literals(plain, count, self.first_literal)
        self.caseless = Literals(caseless, count, 0)
        self.margin = max(MIN_MARGIN, self.plain.longest, _FOLDING_GROWTH * self.caseless.longest)

        atoms = self.plain.take_atoms()
        if trees:
            from vyre.scanner.exact import Matcher
            from vyre.scanner.filter import factors
            from vyre.scanner.filter.windows import Windows

            self.matcher = Matcher(trees)
            self.expressions = np.array(list(patterns.trees))
            chosen = factors.choose(trees)
            self.windows = Windows(chosen)
            atoms += [atom for factor in chosen for atom in factor.atoms]
        self.sieves = Sieves(atoms) if atoms else None
        folded = self.caseless.take_atoms()
        self.folded_sieves = Sieves(folded) if folded else None
        # Gram sieves need a bit of scratch memory for each byte of text. The rest need whole bytes.
        has_planes = self.plain.has_planes or (self.sieves and self.sieves.has_planes)
        self.is_light = not (trees or caseless or has_planes)
