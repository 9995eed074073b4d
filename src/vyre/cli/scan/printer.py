"""The forms of the output: plain, coloured and JSON."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import NamedTuple

from vyre.cli.scan.escaping import Escaper
from vyre.cli.scan.events import LongMatch, Matches
from vyre.cli.scan.filling import NUMBER, TEXT, filled, with_numbers


class _Style(NamedTuple):
    """What comes before the path, and what comes after it in each kind of line."""

    opening: bytes
    match: bytes
    count_: bytes
    name: bytes


def _style(*forms: str) -> _Style:
    return _Style(*(form.encode().replace(b"#", NUMBER).replace(b"@", TEXT) for form in forms))


_PLAIN = _style("", ":#:#:@\n", ":#\n", "\n")
_COLOURED = _style(
    "\x1b[35m", "\x1b[m:\x1b[32m#\x1b[m:#:\x1b[1;31m@\x1b[m\n", "\x1b[m:#\n", "\x1b[m\n"
)
_JSON = _style(
    '{"path":"',
    '","line":#,"column":#,"pattern":#,"start":#,"end":#,"match":"@"}\n',
    '","count":#}\n',
    '"}\n',
)


def is_terminal(descriptor: int) -> bool:
    return os.isatty(descriptor) and os.environ.get("TERM") != "dumb"


class Printer:
    """It writes UTF-8 whatever the locale, and holds nothing back."""

    def __init__(self, is_json: bool, colour: str, before_writing: Callable[[], None]) -> None:
        if colour == "auto" and is_terminal(1) and not os.environ.get("NO_COLOR"):
            colour = "always"
        self._style = _JSON if is_json else _COLOURED if colour == "always" else _PLAIN
        self._escape = Escaper(is_json)
        self._before_writing = before_writing

    def _write(self, data: bytes | memoryview) -> None:
        if sys.stdout is None:  # It was closed before the command began.
            return
        self._before_writing()
        rest = memoryview(data)
        while rest:  # Without a buffer, as under `python -u`, a write may be short.
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()

    def _path(self, name: str) -> bytes:
        return self._style.opening + self._escape(os.fsencode(name))

    def matches(self, name: str, matches: Matches) -> None:
        template = self._path(name) + self._style.match
        self._write(filled(template, matches.rows, self._escape.lines(matches)))

    def long_match(self, name: str, match: LongMatch) -> None:
        before, after = self._style.match.split(TEXT)
        self._write(self._path(name) + with_numbers(before, match.rows[0].tolist()))
        for portion in self._escape.portions(match.portions):
            self._write(portion)
        self._write(after)

    def count(self, name: str, count: int) -> None:
        self._write(self._path(name) + with_numbers(self._style.count_, [count]))

    def name(self, name: str) -> None:
        self._write(self._path(name) + self._style.name)
