"""Unicode's categories, scripts and simple case folding, as of version 15.1, which RE2 has.

Python's own tables change with its version and have no scripts, so unicode_table.py has them.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from functools import cache, lru_cache
from itertools import accumulate, permutations

import numpy as np
from numpy.typing import NDArray

from vyre.scanner.syntax import unicode_table
from vyre.scanner.syntax.characters import (
    ANY,
    LAST,
    Characters,
    difference,
    union,
    within,
)

_CASED_END = 0x20000  # Only the first two planes have cased letters.
_BEYOND_ASCII = {"k": 0x212A, "s": 0x17F}  # The Kelvin sign and the long s.
# The two joiners, and the letters in circles and squares, which count as alphabetic.
_ALSO_IN_WORDS = (
    (0x200C, 0x200D),
    (0x24B6, 0x24E9),
    (0x1F130, 0x1F149),
    (0x1F150, 0x1F169),
    (0x1F170, 0x1F189),
)
_OTHER_SPACES = 0x20, 0x85, 0xA0, 0x1680, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000


def _sets(table: str) -> dict[str, Characters]:
    found = {}
    for entry in table.split(";")[:-1]:
        name, _, lengths = entry.partition(":")
        edges = list(accumulate(int(length, 16) for length in lengths.split()))
        found[name.strip()] = tuple(zip(edges[::2], [e - 1 for e in edges[1::2]], strict=True))
    return found


@cache
def _categories() -> dict[str, Characters]:
    found = _sets(unicode_table.CATEGORIES)
    return found | {
        major: union(run for name in found if name[0] == major for run in found[name])
        for major in "CLMNPSZ"
    }


@cache
def _scripts() -> dict[str, Characters]:
    return _sets(unicode_table.SCRIPTS)


def _kept(*categories: str) -> Characters:
    return union(run for name in categories for run in _categories()[name])


@cache
def word() -> Characters:
    """As Unicode's Technical Standard 18 defines them, and ripgrep has them."""
    return union([*_kept("L", "M", "Nd", "Nl", "Pc"), *_ALSO_IN_WORDS])


@cache
def digit() -> Characters:
    return _kept("Nd")


@cache
def space() -> Characters:
    return union([(9, 13), (0x2000, 0x200A), *((code, code) for code in _OTHER_SPACES)])


def names() -> list[str]:
    return ["Any", *_categories(), *_scripts()]


def named(name: str) -> Characters | None:
    """The category or script of that name, if there is one."""
    if name == "Any":
        return ANY
    return _categories().get(name) or _scripts().get(name)


@cache
def _cases() -> tuple[list[int], NDArray[np.int64]]:
    """Each pair of cases of one character: the first ones, in order, and the second ones."""
    alike: dict[str, list[int]] = {}
    for low, high in within(_kept(*"CLMNPSZ"), 0, _CASED_END - 1):
        for code in range(low, high + 1):
            alike.setdefault(chr(code).casefold(), []).append(code)
    pairs = sorted(pair for codes in alike.values() if codes[1:] for pair in permutations(codes, 2))
    return [first for first, _ in pairs], np.array([second for _, second in pairs])


def has_wide_letter(characters: Characters) -> bool:
    """Whether the set names a word character past ASCII, other than as a case of one in ASCII."""
    if not characters or not 0x80 <= characters[-1][1] <= LAST:
        return False
    wide = difference(characters, fold(within(characters, 0, 0x7F), True))
    return bool(wide) and difference(wide, word()) != wide


@lru_cache(maxsize=4096)
def fold(characters: Characters, utf8: bool) -> Characters:
    """The characters in all their cases. Of single bytes, only ASCII letters have cases."""
    others: list[int] = []
    for low, high in characters:
        for letter in map(chr, range(max(low, ord("A")), min(high, ord("z")) + 1)):
            if letter.isalpha():
                others.append(ord(letter.swapcase()))
                if utf8 and letter.lower() in _BEYOND_ASCII:
                    others.append(_BEYOND_ASCII[letter.lower()])
        if utf8 and high >= 0x80:
            cased, cases = _cases()
            found = cases[bisect_left(cased, low) : bisect_right(cased, high)]
            others += found[(found < low) | (found > high)].tolist()  # A wide range has most.
    return union([*characters, *((code, code) for code in others)])
