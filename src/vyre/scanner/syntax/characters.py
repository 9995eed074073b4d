"""Sets of characters, and the trees that match their bytes."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import TypeAlias

from vyre.scanner.tree import Bytes, Node, choice, sequence, span

# Sorted ranges of code points, both ends included, that neither overlap nor touch.
Characters: TypeAlias = tuple[tuple[int, int], ...]

LAST = 0x10FFFF
_FOLLOWER = 0x80  # The first byte that continues a character; each carries six bits.
# For each length past one: the code points, the first leading byte, and the bytes that follow it.
_FORMS = ((0x80, 0x7FF, 0xC0, 1), (0x800, 0xFFFF, 0xE0, 2), (0x10000, LAST, 0xF0, 3))


def union(ranges: Iterable[tuple[int, int]]) -> Characters:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    return tuple(merged)


def complement(characters: Characters) -> Characters:
    lows = [0, *(high + 1 for _, high in characters)]
    highs = [*(low - 1 for low, _ in characters), LAST]
    return tuple((low, high) for low, high in zip(lows, highs, strict=True) if low <= high)


def within(characters: Characters, first: int, last: int) -> Characters:
    return tuple(
        (max(low, first), min(high, last))
        for low, high in characters
        if low <= last and high >= first
    )


@lru_cache(maxsize=4096)
def encode(characters: Characters, utf8: bool) -> Node:
    """A tree for one of the characters, as UTF-8 or as a single byte.

    The items of each of its choices begin with different bytes.
    """
    single = sum(span(*pair) for pair in within(characters, 0, 0x7F if utf8 else 0xFF))
    items: list[Node] = [Bytes(single)] if single else []
    if utf8 and characters and characters[-1][1] >= 0x80:
        # RE2 checks only the form of a character if any past ASCII will do. It then takes
        # overlong ones of three and four bytes, and those of four bytes past the last.
        lax = characters[-1][0] <= 0x80 and characters[-1][1] == LAST
        for first, last, leader, following in _FORMS:
            part = within(characters, first, last)
            if lax and following > 1:
                part = ((0, last | 0x3FFFF if following == 3 else last),)
            items += _branches(part, leader, following)
    return choice(items) if items else Bytes(0)


def _branches(numbers: Characters, base: int, following: int) -> list[Node]:
    """Trees for a byte from `base` with the numbers' top bits, then `following` for the rest."""
    width = 6 * following
    mask = (1 << width) - 1
    rests: dict[int, list[tuple[int, int]]] = {}
    for low, high in numbers:
        for top in range(low >> width, (high >> width) + 1):
            offset = top << width
            rests.setdefault(top, []).append((max(low - offset, 0), min(high - offset, mask)))
    leaders: dict[Characters, int] = {}
    for top, ranges in rests.items():
        rest = tuple(ranges)
        leaders[rest] = leaders.get(rest, 0) | 1 << base + top
    return [sequence([Bytes(first), _tail(rest, following)]) for rest, first in leaders.items()]


@lru_cache(maxsize=4096)
def _tail(numbers: Characters, length: int) -> Node:
    if length == 1:
        return Bytes(sum(span(*pair) for pair in numbers) << _FOLLOWER)
    return choice(_branches(numbers, _FOLLOWER, length - 1))
