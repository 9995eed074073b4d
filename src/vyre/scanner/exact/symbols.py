"""The kind of a byte, as anchors see it. Past ASCII, that depends on the character that holds it.

Only patterns with Unicode words or stray bytes ask, and they ask only about bytes past ASCII.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre import func
from vyre.library import Int32
from vyre.scanner.exact.automaton import EDGE, LETTER, NEWLINE, PLAIN, STRAY, WORD
from vyre.scanner.exact.tables import DECODES, LOOKS_BACK, WIDE, WORD_ROWS, WORDS, Tables

END = 256  # Stands for a byte at the end of a text.
LOOKS_BEHIND = 4


class Piece(NamedTuple):
    """`text[begin:end]` is what a block has of one text."""

    text: Any
    begin: Int32
    end: Int32
    earlier: Int32  # What `remembered` made of the bytes before that.


def remembered(earlier: int, latest: bytes) -> int:
    """The last byte; or, if that is past ASCII, up to four such, with the last in the low bits."""
    for byte in latest:
        goes_on = earlier & byte & 0x80
        earlier = (earlier << 8 & 0xFFFFFFFF if goes_on else 0) | byte
    return earlier - (earlier >> 31 & 1) * (1 << 32) if latest else earlier


@func
def holds(sets: Any, number: Int32, byte: Int32) -> bool:
    return byte != END and bool(sets[number, byte >> 5] >> (byte & 31) & 1)


@func
def _byte(piece: Piece, position: Int32) -> Int32:
    """Outside the text it gives a byte of ASCII, which is part of no longer character."""
    if position < piece.begin:
        return piece.earlier >> 8 * (piece.begin - 1 - position) & 255
    return Int32(piece.text[position]) if position < piece.end else 0


@func
def kind_of(byte: Int32) -> Int32:
    is_word = 97 <= byte | 32 <= 122 or 48 <= byte <= 57 or byte == 95
    return WORD if is_word else NEWLINE if byte == 10 else EDGE if byte == END else PLAIN


@func
def decode(tables: Tables, pattern: Int32, piece: Piece, position: Int32) -> tuple[Int32, Int32]:
    """For a byte past ASCII: its kind, and where the character that holds it ends."""
    first, leader = position, _byte(piece, position)
    while leader >> 6 == 2 and position - first < 3:
        first -= 1
        leader = _byte(piece, first)
    following = Int32(1 if leader < 0xE0 else 2 if leader < 0xF0 else 3)
    is_sound = 0xC2 <= leader <= 0xF4 and position - first <= following
    code = leader & 63 >> following
    for k in range(1, following + 1):
        byte = _byte(piece, first + Int32(k))
        is_sound = is_sound and byte >> 6 == 2
        code = code << 6 | byte & 63
    least = 0x80 if following == 1 else 0x800 if following == 2 else 0x10000
    if not (is_sound and least <= code <= 0x10FFFF) or 0xD800 <= code <= 0xDFFF:
        return STRAY, position + 1
    row = Int32(len(tables.sets)) - WORD_ROWS + (code >> 8)
    is_letter = tables.patterns[pattern, DECODES] == WORDS and holds(tables.sets, row, code & 255)
    return LETTER if is_letter else PLAIN, first + following + 1


@func
def column_shift(tables: Tables, pattern: Int32, kind: Int32) -> Int32:
    """How far the column for a byte past ASCII lies from that of its class."""
    return Int32(tables.patterns[pattern, WIDE]) * Int32(
        3 if kind == STRAY else 2 if kind == LETTER else 1
    )


@func
def looking_back(tables: Tables, pattern: Int32, kind: Int32) -> Int32:
    """Kinds that the pattern cannot tell apart count as one, which makes for fewer states."""
    return kind if tables.patterns[pattern, LOOKS_BACK] >> kind & 1 else PLAIN


@func
def kind_before(tables: Tables, pattern: Int32, piece: Piece, position: Int32) -> Int32:
    is_first = position == piece.begin and piece.earlier == END
    byte = END if is_first else _byte(piece, position - 1)
    kind = kind_of(byte)
    if byte >> 7 == 1 and tables.patterns[pattern, DECODES] == WORDS:
        kind = decode(tables, pattern, piece, position - 1)[0]
    return Int32(looking_back(tables, pattern, kind))
