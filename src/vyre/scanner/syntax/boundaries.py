"""Find an ASCII word boundary that stands beside a letter which it takes for punctuation.

The search is over an outline of the pattern: a tree with one byte for each character.
"""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from vyre.scanner.tree import Anchor, Bytes, Choice, Node, Repeat, Sequence

LETTER, OTHER = Bytes(1), Bytes(2)  # A class with a letter past ASCII, and any other.


class _End(NamedTuple):
    """What can be at one end of a node's match."""

    has_letter: bool = False
    boundary: Anchor | None = None

    def either(self, other: _End) -> _End:
        return _End(self.has_letter or other.has_letter, self.boundary or other.boundary)


def beside_a_letter(outline: Node, boundaries: Container[Anchor]) -> Anchor | None:
    found: list[Anchor] = []

    def meet(left: _End, right: _End) -> None:
        for one, other in (left, right), (right, left):
            if one.boundary and other.has_letter:
                found.append(one.boundary)

    def ends(node: Node) -> tuple[_End, _End]:
        first = last = _End(node is LETTER)
        match node:
            case Anchor() if node in boundaries:
                first = last = _End(boundary=node)
            case Repeat(item, _, high):
                first, last = ends(item)
                if high != 1:
                    meet(last, first)
            case Choice(items):
                for head, tail in map(ends, items):
                    first, last = first.either(head), last.either(tail)
            case Sequence(items):
                can_be_first = True
                for item in items:
                    head, tail = ends(item)
                    meet(last, head)
                    first = first.either(head) if can_be_first else first
                    last = tail if item.shortest else last.either(tail)
                    can_be_first &= not item.shortest
        return first, last

    ends(outline)
    return found[0] if found else None
