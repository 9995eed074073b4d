"""A set of patterns as the arrays that the kernels read."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyre.scanner.exact.automaton import (
    ALWAYS,
    EDGE,
    LETTER,
    NEWLINE,
    NEXT,
    ON_WORDS,
    OTHER,
    STATE_BYTES,
    TEST,
    WORD,
    Writer,
    anchor_test,
)
from vyre.scanner.syntax import unicode
from vyre.scanner.tree import WORD_BYTES, Boundary, Node, Repeat, Sequence, span

UNBOUNDED = 2**31 - 1
# A pattern's row: its first state; its row of `classes` and how many it has; the set of the bytes
# that a match can hold; the length of its longest match; a bit for each kind of byte that its
# anchors tell from a plain one, when it lies before them; and the three numbers of `_last_count`.
ENTRY, CLASS_MAP, CLASS_COUNT, ALPHABET, LONGEST, LOOKS_BACK, COPIES, COPIES_END, PERIOD = range(9)
# Then what it needs to know of the character that holds a byte past ASCII. If anything, such bytes
# have the last WIDE classes to themselves. Their columns in the cache stay empty, so that ASCII
# pays nothing, and three more rounds of columns serve them: for a sign, a letter and a stray byte.
DECODES, WIDE = range(9, 11)
# Then its number in the scanner, and the states of the largest pattern. windows.py has the rest.
NUMBER, MOST_STATES, FRONT = range(11, 14)
NOTHING, FORM, WORDS = range(3)
WORD_ROWS = 0x1100  # The last sets have a bit for each code point, if a pattern needs the WORDS.
MOST_CLASSES = 256 + 3 * 128

_BITS = bytes.maketrans(b"01", b"\0\1")
_NEWLINE, _PAST_ASCII = span(10, 10), span(0x80, 0xFF)
# For each anchor: the bytes that it treats apart, the kinds that it looks back for, and DECODES.
_NEEDS = {
    anchor_test(Boundary.TEXT_START): (0, 1 << EDGE, NOTHING),
    anchor_test(Boundary.LINE_START): (_NEWLINE, 1 << EDGE | 1 << NEWLINE, NOTHING),
    anchor_test(Boundary.LINE_END): (_NEWLINE, 0, NOTHING),
    anchor_test(Boundary.AT_LETTER): (0, 0, WORDS),
    anchor_test(Boundary.AT_SIGN): (0, 0, WORDS),
    anchor_test(Boundary.AT_STRAY): (0, 0, FORM),
    **{anchor_test(kind): (WORD_BYTES, 1 << WORD, NOTHING) for kind in ON_WORDS},
    **{anchor_test(kind, True): (WORD_BYTES, 1 << WORD | 1 << LETTER, WORDS) for kind in ON_WORDS},
}


class Tables(NamedTuple):
    patterns: Any  # i32, with a row for each
    states: Any  # i32 (states, 3), as automaton.py describes
    sets: Any  # u32 (sets, 8), with a bit for each byte
    classes: Any  # u8 (maps, 256): a pattern cannot tell bytes with the same number apart


def build(trees: list[Node], numbers: list[int]) -> Tables:
    writer = Writer()
    codes = [writer.write(tree) for tree in trees]
    alphabets = [writer.set_number(tree.alphabet) for tree in trees]
    sets = list(writer.sets)
    maps: dict[bytes, int] = {}
    rows, entry, most = [], 0, max(map(len, codes)) // STATE_BYTES
    for tree, code, alphabet, number in zip(trees, codes, alphabets, numbers, strict=True):
        tests = memoryview(code).cast("i")[TEST::3]
        distinguished, looks_back, decodes = set(), 0, NOTHING
        for test in set(tests):
            members, kinds, needs = (sets[test], 0, 0) if test >= 0 else _NEEDS.get(test, (0, 0, 0))
            distinguished.add(members)
            looks_back, decodes = looks_back | kinds, max(decodes, needs)
        classes, count = _classes(frozenset(distinguished | {_PAST_ASCII if decodes else 0}))
        wide = len(set(classes[0x80:])) if decodes else 0
        longest = UNBOUNDED if tree.longest is None else tree.longest
        row = entry, maps.setdefault(classes, len(maps)), count + 3 * wide, alphabet, longest
        last_count = _last_count(writer, tree, len(tests))
        rows.append((*row, looks_back, *last_count, decodes, wide, number, most))
        entry += len(tests)
    states = _joined(codes, np.int32, 3)
    _shorten_jumps(states)
    bits = [members.to_bytes(32, "little") for members in sets]
    if any(row[DECODES] == WORDS for row in rows):
        bits.append(_word_bits())
    return Tables(
        np.array(rows, np.int32),
        states,
        _joined(bits, np.uint32, 8),
        _joined(maps, np.uint8, 256),
    )


@cache
def _word_bits() -> bytes:
    is_word = np.zeros(WORD_ROWS << 8, bool)
    for low, high in unicode.word():
        is_word[low : high + 1] = True
    return np.packbits(is_word, bitorder="little").tobytes()


def _last_count(writer: Writer, tree: Node, states: int) -> tuple[int, int, int]:
    """If the pattern ends in `x{n}`, `x{n,}` or `x{n,m}`: the state at which the first `n` copies
    of `x` begin, that at which they end, and the states of one copy."""
    last = tree.items[-1] if isinstance(tree, Sequence) else tree
    if not (isinstance(last, Repeat) and last.low > 1 and last.item.shortest):
        return 0, 0, 1
    first, period = states - 1 - writer.count_states(last), writer.count_states(last.item)
    return first, first + last.low * period, period


def _joined(rows: Iterable[bytes], dtype: Any, width: int) -> NDArray[Any]:
    return np.frombuffer(bytearray().join(rows), dtype).reshape(-1, width).copy()


@lru_cache(maxsize=1024)
def _classes(sets: frozenset[int]) -> tuple[bytes, int]:
    """A number for each byte, shared by those that no set tells apart; and how many there are."""
    parts = [span(0, 255)]
    for members in sets:
        parts = [half for part in parts for half in (part & members, part & ~members) if half]
    numbers = sum(number * _spread(part) for number, part in enumerate(sorted(parts)))
    return numbers.to_bytes(256, "little"), len(parts)


@lru_cache(maxsize=4096)
def _spread(members: int) -> int:
    """Each bit moved to a byte of its own."""
    return int.from_bytes(f"{members:b}".encode().translate(_BITS))


def _shorten_jumps(states: NDArray[np.int32]) -> None:
    """Point past states that only jump, so that threads with the same future are equal."""
    here = np.arange(len(states), dtype=np.int32)
    only_jumps = (states[:, TEST] == ALWAYS) & (states[:, OTHER] == 0)
    arrival = np.where(only_jumps, here + states[:, NEXT], here)
    while only_jumps[arrival].any():
        arrival = arrival[arrival]
    for way in NEXT, OTHER:
        jumps = states[:, way]
        jumps[:] = np.where(jumps, arrival[here + jumps] - here, 0)
