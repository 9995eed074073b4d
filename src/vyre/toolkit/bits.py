"""Sets of vertices, 32 to a word."""

from __future__ import annotations

from typing import Any

from vyre.frontend.annotations import i32, u32
from vyre.frontend.intrinsics import atomic_or, ctz
from vyre.frontend.source import func


def words_for(count: Any) -> Any:
    return (count + 31) // 32


@func
def bit(vertex: Any) -> Any:
    """The vertex's bit, in word `vertex >> 5`."""
    return u32(1) << (vertex & 31)


@func
def lowest(word: Any, members: Any) -> Any:
    """The first vertex among some `members` of a word."""
    return 32 * i32(word) + i32(ctz(members))


@func
def has(words: Any, vertex: Any) -> Any:
    return words[vertex >> 5] & bit(vertex) != 0


@func
def claim(words: Any, vertex: Any) -> Any:
    """Add `vertex`. Of all the lanes that do so, the first gets True."""
    return atomic_or(words, vertex >> 5, bit(vertex)) & bit(vertex) == 0
