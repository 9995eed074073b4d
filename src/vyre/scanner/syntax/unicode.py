"""Unicode's categories, scripts and simple case folding, as of version 15.1, which RE2 has.

Python's own tables change with its version and have no scripts. `elementpath` keeps the categories
of each version, and `fonttools` has the scripts. Both are pure Python, so they install anywhere
without a compiler. They take long to load, so patterns in ASCII never do, and the sets for `\\w`
and `\\d` are kept in the disk cache.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from functools import cache, lru_cache
from itertools import pairwise, permutations

import numpy as np
from numpy.typing import NDArray

from vyre.runtime.cache import fetch
from vyre.scanner.syntax.characters import (
    ANY,
    LAST,
    Characters,
    complement,
    difference,
    union,
    within,
)

VERSION = "15.1.0"
# Every general category but Cn, the unassigned.
_CATEGORIES = """
    Cc Cf Co Cs Ll Lm Lo Lt Lu Mc Me Mn Nd Nl No Pc Pd Pe Pf Pi Po Ps Sc Sk Sm So Zl Zp Zs
""".split()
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


@cache
def _categories() -> dict[str, Characters]:
    from elementpath.regex import UnicodeData

    data = UnicodeData(VERSION)
    found = {
        name: union(
            (run, run) if isinstance(run, int) else (run[0], run[1] - 1)
            for run in data.category(name).codepoints
        )
        for name in _CATEGORIES
    }
    return found | {
        major: union(run for name in found if name[0] == major for run in found[name])
        for major in "CLMNPSZ"
    }


@cache
def _unassigned() -> Characters:
    return complement(union(run for runs in _categories().values() for run in runs))


@cache
def _scripts() -> dict[str, Characters]:
    """The table is of a later version, so what has been added since is left out."""
    from fontTools.unicodedata import Scripts

    found: dict[str, list[tuple[int, int]]] = {}
    for code, (first, end) in zip(
        Scripts.VALUES, pairwise([*Scripts.RANGES, LAST + 1]), strict=True
    ):
        found.setdefault(Scripts.NAMES[code], []).append((first, end - 1))
    del found["Unknown"]
    known = {
        name: complement(union([*complement(union(runs)), *_unassigned()]))
        for name, runs in found.items()
    }
    return {name: runs for name, runs in known.items() if runs}


def _kept(*categories: str) -> Characters:
    def build() -> bytes:
        runs = union(run for name in categories for run in _categories()[name])
        return np.array(runs, "<i4").tobytes()

    ends = np.frombuffer(fetch(f"unicode {VERSION} {categories}", build), "<i4").tolist()
    return tuple(zip(ends[::2], ends[1::2], strict=True))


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
    for low, high in within(complement(_unassigned()), 0, _CASED_END - 1):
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
