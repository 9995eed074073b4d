"""The tree that matches one character of a set."""

from __future__ import annotations

from functools import lru_cache

from vyre.scanner.syntax import unicode
from vyre.scanner.syntax.characters import LAST, STRAY, Characters, difference, within
from vyre.scanner.tree import Anchor, Boundary, Bytes, Node, choice, sequence, span

_FOLLOWER = 0x80  # The first byte that continues a character; each carries six bits.
# For each length past one: the code points, the first leading byte, and the bytes that follow it.
_FORMS = ((0x80, 0x7FF, 0xC0, 1), (0x800, 0xFFFF, 0xE0, 2), (0x10000, LAST, 0xF0, 3))
_SURROGATES: Characters = ((0xD800, 0xDFFF),)
_WELL_FORMED = difference(((0x80, LAST),), _SURROGATES)
_FEW_RANGES = 64


@lru_cache(maxsize=4096)
def as_byte(characters: Characters) -> Node:
    return Bytes(_members(within(characters, 0, 0xFF)))


@lru_cache(maxsize=4096)
def as_utf8(characters: Characters, takes_strays: bool, may_hold_words: bool) -> Node:
    """At most one item of each of its choices can match at a place."""
    single, wide = _members(within(characters, 0, 0x7F)), within(characters, 0x80, LAST)
    items: list[Node] = [Bytes(single)] if single else []
    # RE2 checks only the form of a character if any past ASCII will do. It then takes overlong
    # ones of three and four bytes, and those of four bytes past the last.
    is_lax = wide == ((0x80, LAST),) and not takes_strays
    if takes_strays:
        wide = difference(wide, _SURROGATES)
    if may_hold_words and len(wide) > _FEW_RANGES:
        # Spelled out, the word characters would take thousands of states. The matcher knows them.
        letters = within(unicode.word(), 0x80, LAST)
        signs = difference(_WELL_FORMED, letters)
        for kind, known in (Boundary.AT_LETTER, letters), (Boundary.AT_SIGN, signs):
            if not difference(known, wide):
                wide = difference(wide, known)
                items.append(sequence([Anchor(kind), _ANY_FORM]))
    items += _forms(wide, is_lax)
    if takes_strays and characters and characters[-1][1] == STRAY:
        items.append(sequence([Anchor(Boundary.AT_STRAY), Bytes(span(0x80, 0xFF))]))
    return choice(items) if items else Bytes(0)


def _members(characters: Characters) -> int:
    return sum(span(*pair) for pair in characters)


def _forms(wide: Characters, is_lax: bool) -> list[Node]:
    items: list[Node] = []
    for first, last, leader, following in _FORMS if wide else ():
        part = within(wide, first, last)
        if is_lax and following > 1:
            part = ((0, last | 0x3FFFF if following == 3 else last),)
        items += _branches(part, leader, following)
    return items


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
        return Bytes(_members(numbers) << _FOLLOWER)
    return choice(_branches(numbers, _FOLLOWER, length - 1))


_ANY_FORM = choice(_forms(((0x80, LAST),), is_lax=True))
