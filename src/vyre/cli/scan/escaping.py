"""Make names and matches safe to print: each stays on its line, and cannot drive a terminal."""

from __future__ import annotations

import codecs
import json
from collections.abc import Callable, Iterable, Iterator

from vyre.cli.scan.events import END, SEPARATOR, START, Matches

_UNDECODED = range(0xDC80, 0xDD00)  # Where surrogateescape puts the bytes that are not UTF-8.


def _as_text(character: str) -> str:
    code = ord(character)
    if character.isprintable():
        return character
    if code in _UNDECODED:
        return f"\\x{code & 0xFF:02x}"
    return f"\\u{code:04x}" if 0x80 <= code <= 0xFF else repr(character)[1:-1]


def _as_json(character: str) -> str:
    return json.dumps(character, ensure_ascii=not character.isprintable())[1:-1]


class _Table(dict[int, str]):
    def __init__(self, spell: Callable[[str], str]) -> None:
        self._spell = spell

    def __missing__(self, code: int) -> str:
        self[code] = self._spell(chr(code))
        return self[code]


class Escaper:
    def __init__(self, is_json: bool, harmless: str = "") -> None:
        spell = _as_json if is_json else _as_text
        kept = {} if is_json else {ord(character): character for character in harmless}
        self._table, self._line_table = _Table(spell), _Table(spell)
        self._line_table[0xDC00 + SEPARATOR] = "\n"
        self._table.update(kept)
        self._plain = bytes(byte for byte in range(127) if self._table[byte] == chr(byte))

    def __call__(self, data: bytes) -> bytes:
        if not data.translate(None, self._plain):
            return data
        return data.decode(errors="surrogateescape").translate(self._table).encode()

    def portions(self, portions: Iterable[bytes]) -> Iterator[bytes]:
        """A character may lie in two of them."""
        for text in codecs.iterdecode(portions, "utf-8", "surrogateescape"):
            yield text.translate(self._table).encode()

    def lines(self, matches: Matches) -> bytes:
        """The text of each match, on a line of its own."""
        rows, texts = matches
        separator = bytes([SEPARATOR])
        if len(texts.translate(None, self._plain)) == len(rows):
            return texts.replace(separator, b"\n")
        if texts.count(separator) == len(rows):
            return texts.decode(errors="surrogateescape").translate(self._line_table).encode()
        ends = (rows[:, END] - rows[:, START] + 1).cumsum().tolist()
        spans = zip([0, *ends], ends, strict=False)
        return b"".join(self(texts[start : end - 1]) + b"\n" for start, end in spans)
