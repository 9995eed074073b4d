"""Simplify a pattern to a chain of repeated classes, which matches all that the pattern does.

`(?:GET|PUT) /\\w+` becomes `[GP][EU]T /\\w+`. A chain has no choices, so it is easy to find its
rarest part and to test the text around that.
"""

from __future__ import annotations

from functools import cache, lru_cache
from itertools import chain, takewhile
from typing import NamedTuple

from vyre.scanner.tree import (
    WORD_BYTES,
    Anchor,
    Boundary,
    Bytes,
    Choice,
    Node,
    Repeat,
    Sequence,
    span,
)

ANY, _PAST_ASCII = span(0, 255), span(0x80, 0xFF)
_MAX_ITEMS = 128  # What lies past these is taken to be anything.
_MAX_COPIES = 4
_MAX_BLENDED = 8


class Step(NamedTuple):
    """From `low` to `high` bytes of a class."""

    members: int
    low: int = 1
    high: int | None = 1

    def without(self, count: int) -> Step:
        return Step(self.members, self.low - count, self.high and self.high - count)


class Chain(NamedTuple):
    steps: list[Step]
    # The byte on each side of the steps is in these classes, unless the text ends there.
    before: int
    after: int
    lead: list[Step]  # What a match may hold in front of the steps.


def items_of(*nodes: Node) -> list[Node]:
    """The nodes in a row, with sequences and the first copies of repeated groups written out."""
    items: list[Node] = []
    pending = list(reversed(nodes))
    while pending and len(items) < _MAX_ITEMS:
        match node := pending.pop():
            case Sequence():
                pending += reversed(node.items[: _MAX_ITEMS + 1])
            case Repeat(item, low, high) if low and item.shortest > 1:
                copies = min(low, _MAX_COPIES)
                if high != copies:
                    rest = Repeat(item, low - copies, high and high - copies, True)
                    pending.append(Repeat(Bytes(item.alphabet), rest.shortest, rest.longest, True))
                pending += [item] * copies
            case _:
                items.append(node)
    if pending:
        least = sum(node.shortest for node in nodes) - sum(item.shortest for item in items)
        items.append(Repeat(Bytes(ANY), least, None, True))
    return items


def alternatives(item: Node) -> list[Node]:
    """Nodes that between them match all that `item` does, if it has such parts."""
    match item:
        case Repeat(inner, 0, 1):
            return [*(alternatives(inner) or [inner]), Sequence(())]
        case Choice(items):
            return [part for inner in items for part in alternatives(inner) or [inner]]
    return []


def by_width(items: list[Node]) -> tuple[list[Node], list[Node]] | None:
    """Share out the matches, if the first items have choices between ASCII and other bytes.

    One row of items keeps to ASCII there. The other matches a start of each match that does not.
    """
    firsts = 0

    @cache
    def narrow(node: Node) -> Node:
        nonlocal firsts
        match node:
            case Choice((Bytes(members) as first, *others)) if not members & _PAST_ASCII and all(
                other.shortest and not other.alphabet & ~_PAST_ASCII for other in others
            ):
                for other in others:
                    firsts |= next(s.members for s in chain_of(items_of(other)).steps if s.low)
                return first
            case Choice(parts) | Sequence(parts):
                return type(node)(tuple(map(narrow, parts)))
            case Repeat(item, low, high, greedy):
                return Repeat(narrow(item), low, high, greedy)
        return node

    head = Sequence(tuple(takewhile(lambda item: item.longest is not None, items)))
    in_ascii = items_of(narrow(head), *items[len(head.items) :])
    front = Repeat(Bytes(head.alphabet), 0, head.longest, True)
    return (in_ascii, [front, Bytes(firsts)]) if firsts else None


@lru_cache(maxsize=4096)
def _steps(item: Node) -> tuple[Step, ...]:
    if item.longest == 0:
        return ()
    if isinstance(item, Bytes):
        return (Step(item.members),)
    heads = [0] * min(item.shortest, _MAX_BLENDED) if isinstance(item, Choice) else []
    for option in alternatives(item) if heads else ():
        known = _leading_classes(option)
        for k in range(len(heads)):
            heads[k] |= known[k] if k < len(known) else option.alphabet
    rest = Step(item.alphabet, item.shortest, item.longest).without(len(heads))
    return (*map(Step, heads), *([rest] if rest.high != 0 else []))


def _leading_classes(node: Node) -> list[int]:
    classes: list[int] = []
    for item in node.items if isinstance(node, Sequence) else (node,):
        if len(classes) >= _MAX_BLENDED or not (isinstance(item, Bytes) or item.longest == 0):
            break
        classes += [item.alphabet] * item.shortest
    return classes


def _adjacent(node: Node, inner: int, side: int) -> int:
    """The bytes that can be next to one of the class `inner`, if `node` comes before it (for a
    `side` of -1) or after it (for 0)."""
    match node:
        case Bytes(members):
            return members
        case Sequence(items) if items:
            return _adjacent(items[side], inner, side)
        case Repeat(item, low) if low:
            return _adjacent(item, inner, side)
        case Choice(items):
            members = 0
            for item in items:
                members |= _adjacent(item, inner, side)
            return members
        case Anchor(kind) if kind is (Boundary.TEXT_START if side else Boundary.TEXT_END):
            return 0
        case Anchor(kind) if kind is (Boundary.LINE_START if side else Boundary.LINE_END):
            return 1 << ord("\n")
        case Anchor(Boundary.WORD) if not inner & ~WORD_BYTES:
            return ANY & ~WORD_BYTES
        case Anchor(Boundary.WORD, False) if not inner & WORD_BYTES:
            return WORD_BYTES
    return ANY


def _strip_edge(items: list[Node], side: int) -> tuple[int, list[Node]]:
    """Remove the anchors and the like from the front (for a `side` of -1) or the back (for 0).

    Returns the class of the byte beyond what is left, and what was removed.
    """
    inward = items[:] if side else items[::-1]
    count = next((k for k, item in enumerate(inward) if item.shortest), 0)
    if not count:
        return ANY, []
    members = _adjacent(inward[count - 1], _steps(inward[count])[~side].members, side)
    if members == ANY:
        return ANY, []
    del items[slice(count) if side else slice(-count, None)]
    return members, inward[:count]


def chain_of(items: list[Node]) -> Chain:
    items = list(items)
    before, lead = _strip_edge(items, -1)
    after, _ = _strip_edge(items, 0)
    steps, lead_steps = (list(chain.from_iterable(map(_steps, part))) for part in (items, lead))
    return Chain(steps, before, after, lead_steps)
