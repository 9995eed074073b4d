"""What a pattern means: a tree over bytes, after UTF-8 expansion and case folding.

Nodes never change, are compared by identity, and may be shared within a tree and between trees.
Each works out its measures from its children's when it is made, so asking for one costs nothing.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import TypeAlias


class Boundary(IntEnum):
    TEXT_START = 0
    TEXT_END = 1
    LINE_START = 2
    LINE_END = 3
    WORD = 4
    NOT_WORD = 5
    WORD_START = 6
    WORD_END = 7
    AFTER_NO_WORD = 8
    BEFORE_NO_WORD = 9
    # The next byte is past ASCII, and is in a word character, in another, or in none.
    AT_LETTER = 10
    AT_SIGN = 11
    AT_STRAY = 12


class _Measured:
    shortest: int  # No match has fewer bytes.
    longest: int | None  # No match has more; None if there is no bound.
    alphabet: int  # The set of bytes that a match can hold.
    size: int  # No fewer than the states of its automaton, in which repeats are written out.
    depth: int  # The levels of the tree.


@dataclass(eq=False)
class Bytes(_Measured):
    """One byte of a set, in which byte `b` is bit `b`. The empty set matches nothing."""

    members: int

    def __post_init__(self) -> None:
        self.shortest = self.longest = self.size = self.depth = 1
        self.alphabet = self.members


@dataclass(eq=False)
class Anchor(_Measured):
    kind: Boundary
    is_unicode: bool = False  # Whether words have letters past ASCII.

    def __post_init__(self) -> None:
        self.shortest = self.longest = self.alphabet = 0
        self.size = self.depth = 1


@dataclass(eq=False)
class Capture(_Measured):
    """Group k begins at slot 2k, and ends at the next. Only `groups.py` has trees with these."""

    slot: int

    def __post_init__(self) -> None:
        self.shortest = self.longest = self.alphabet = 0
        self.size = self.depth = 1


@dataclass(eq=False)
class Sequence(_Measured):
    """Its items, one after another. With none, it matches the empty text."""

    items: tuple[Node, ...]

    def __post_init__(self) -> None:
        lengths = _gather(self)
        self.shortest = sum([item.shortest for item in self.items])
        self.longest = None if lengths is None else sum(lengths)


@dataclass(eq=False)
class Choice(_Measured):
    """One of two or more items, in order of preference."""

    items: tuple[Node, ...]

    def __post_init__(self) -> None:
        lengths = _gather(self)
        self.shortest = min([item.shortest for item in self.items])
        self.longest = None if lengths is None else max(lengths)
        self.size += 2 * (len(self.items) - 1)


@dataclass(eq=False)
class Repeat(_Measured):
    """From `low` to `high` items, or any number from `low` if `high` is None."""

    item: Node
    low: int
    high: int | None
    greedy: bool

    def __post_init__(self) -> None:
        item, low, high = self.item, self.low, self.high
        self.shortest = item.shortest * low
        self.alphabet = item.alphabet
        self.depth = item.depth + 1
        if high is None:
            self.longest = 0 if item.longest == 0 else None
            self.size = item.size * max(low, 1) + 2
        else:
            self.longest = None if item.longest is None else item.longest * high
            self.size = item.size * high + high - low


Node: TypeAlias = Bytes | Anchor | Capture | Sequence | Choice | Repeat


def _gather(parent: Sequence | Choice) -> list[int] | None:
    """Set the measures that add up alike for both; return each item's longest, if all have one."""
    alphabet = size = depth = 0
    lengths = []
    for item in parent.items:
        alphabet |= item.alphabet
        size += item.size
        if item.depth > depth:
            depth = item.depth
        if item.longest is not None:
            lengths.append(item.longest)
    parent.alphabet, parent.size, parent.depth = alphabet, max(size, 1), depth + 1
    return lengths if len(lengths) == len(parent.items) else None


def sequence(items: Iterable[Node]) -> Node:
    """The items in turn, with no sequence directly inside another, and none of a single item."""
    flat: list[Node] = []
    for item in items:
        if isinstance(item, Sequence):
            flat += item.items
        else:
            flat.append(item)
    return flat[0] if len(flat) == 1 else Sequence(tuple(flat))


def choice(items: list[Node]) -> Node:
    return items[0] if len(items) == 1 else Choice(tuple(items))


def span(low: int, high: int) -> int:
    """The set of the bytes from `low` to `high`, both included."""
    return (2 << high) - (1 << low)


WORD_BYTES = span(48, 57) | span(65, 90) | span(95, 95) | span(97, 122)
