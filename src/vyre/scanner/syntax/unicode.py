"""Unicode's categories, scripts and simple case folding, as of version 15.1, which RE2 has.

Python's own tables change with its version and have no scripts. `unicodedataplus` also knows when
each character was added, so later ones can be left out. Patterns in ASCII never load it.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from functools import cache, lru_cache
from itertools import groupby
from typing import Any

from vyre.scanner.syntax.characters import LAST, Characters, union

VERSION = 15.1
_CASED_END = 0x20000  # Only the first two planes have cased letters.
# Planes 4 to 13 are empty.
_PLANES = (range(0x40000), range(0xE0000, LAST + 1))
_FORMER_VALUES = {"category": {0x1171E: "Mn"}, "script": {}}  # A later version changed these.
_BEYOND_ASCII = {"k": 0x212A, "s": 0x17F}  # The Kelvin sign and the long s.


def _database() -> Any:
    import unicodedataplus

    return unicodedataplus


@cache
def _is_known(age: str) -> bool:
    return age[0].isdigit() and float(age) <= VERSION


@cache
def _assigned() -> list[range]:
    age = _database().age
    found = []
    for plane in _PLANES:
        first = plane.start
        for added, run in groupby(map(age, map(chr, plane))):
            end = first + len(list(run))
            if _is_known(added):
                found.append(range(first, end))
            first = end
    return found


@cache
def _classes(of: str) -> dict[str, Characters]:
    """The characters with each value of a property."""
    value_of = getattr(_database(), of)
    former = _FORMER_VALUES[of]
    found: dict[str, list[tuple[int, int]]] = {}
    for codes in _assigned():
        first = codes.start
        values: Any = map(former.get, codes, map(value_of, map(chr, codes)))
        for value, run in groupby(values):
            end = first + len(list(run))
            found.setdefault(value, []).append((first, end - 1))
            first = end
    return {value: union(ranges) for value, ranges in found.items()}


def names() -> list[str]:
    categories = [name for name in _classes("category") if name != "Cn"]
    scripts = [name for name in _classes("script") if name != "Unknown"]
    return ["Any", *categories, *{name[0] for name in categories}, *scripts]


@lru_cache(maxsize=256)
def named(name: str) -> Characters | None:
    """The category or script of that name, if there is one."""
    if name == "Any":
        return ((0, LAST),)
    if name in ("", "Cn", "Unknown"):
        return None
    if len(name) > 2 or name == "Yi":
        return _classes("script").get(name)
    parts = [
        part for key, part in _classes("category").items() if name in (key, key[0]) and key != "Cn"
    ]
    return union(pair for part in parts for pair in part) or None


@cache
def _cases() -> tuple[list[int], dict[int, list[int]]]:
    """The characters that have other cases, in order, and all the cases of each."""
    age = _database().age
    alike: dict[str, list[int]] = {}
    for first in range(0, _CASED_END, 256):
        page = "".join(map(chr, range(first, first + 256)))
        if page.casefold() != page or page.upper() != page:
            for character in page:
                if _is_known(age(character)):
                    alike.setdefault(character.casefold(), []).append(ord(character))
    cases = {code: codes for codes in alike.values() if len(codes) > 1 for code in codes}
    return sorted(cases), cases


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
            for code in cased[bisect_left(cased, low) : bisect_right(cased, high)]:
                others += cases[code]
    return union([*characters, *((code, code) for code in others)])
