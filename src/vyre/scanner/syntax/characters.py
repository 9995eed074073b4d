"""Sets of characters."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

# Sorted ranges of code points, both ends included, that neither overlap nor touch.
Characters: TypeAlias = tuple[tuple[int, int], ...]

LAST = 0x10FFFF
STRAY = LAST + 1  # A byte that is part of no UTF-8 character. It is in every class's opposite.
ANY: Characters = ((0, STRAY),)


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
    highs = [*(low - 1 for low, _ in characters), STRAY]
    return tuple((low, high) for low, high in zip(lows, highs, strict=True) if low <= high)


def within(characters: Characters, first: int, last: int) -> Characters:
    return tuple(
        (max(low, first), min(high, last))
        for low, high in characters
        if low <= last and high >= first
    )


def difference(characters: Characters, others: Characters) -> Characters:
    return complement(union([*complement(characters), *others]))
