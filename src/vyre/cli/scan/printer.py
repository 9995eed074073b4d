"""The forms of the output: plain, coloured and JSON."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from vyre.cli.scan.escaping import Escaper
from vyre.cli.scan.events import Line, Lines, LongMatch, Matches
from vyre.cli.scan.filling import NUMBER, TEXT, filled, with_numbers


class _Style(NamedTuple):
    """What stands around the path, and what follows that in each kind of line."""

    opening: bytes
    closing: bytes
    match: bytes
    count_: bytes
    name: bytes
    line: bytes
    context: bytes


def _style(*forms: str) -> _Style:
    return _Style(*(form.encode().replace(b"#", NUMBER).replace(b"@", TEXT) for form in forms))


_RED, _GREEN, _PURPLE, _NORMAL = "\x1b[1;31m", "\x1b[32m", "\x1b[35m", "\x1b[m"
_PLAIN = _style("", "", ":#:#:@\n", ":#\n", "\n", ":%d:%d:%b\n", "-%d-%b\n")
_COLOURED = _style(
    *(_PURPLE, _NORMAL, f":{_GREEN}#{_NORMAL}:#:{_RED}@{_NORMAL}\n", ":#\n", "\n"),
    *(f":{_GREEN}%d{_NORMAL}:%d:%b\n", f"-{_GREEN}%d{_NORMAL}-%b\n"),
)
_JSON = _style(
    *('{"path":"', '"', ',"line":#,"column":#,"pattern":#,"start":#,"end":#,"match":"@"}\n'),
    *(',"count":#}\n', "}\n"),
    *(',"line":%d,"column":%d,"text":"%b"}\n', ',"line":%d,"text":"%b"}\n'),
)


def is_terminal(descriptor: int) -> bool:
    return os.isatty(descriptor) and os.environ.get("TERM") != "dumb"


def _runs(line: Line) -> Iterator[tuple[bytes, bool]]:
    """The stretches of a line, and whether each is part of a match."""
    at, marked = 0, 0
    while at < len(line.text):
        end = line.mask.find(1 - marked, at)
        end = len(line.text) if end < 0 else end
        yield line.text[at:end], bool(marked)
        at, marked = end, 1 - marked


class Printer:
    """It writes UTF-8 whatever the locale, and holds nothing back."""

    def __init__(self, options: argparse.Namespace, before_writing: Callable[[], None]) -> None:
        colour, is_json = options.color, options.json
        if colour == "auto" and is_terminal(1) and not os.environ.get("NO_COLOR"):
            colour = "always"
        style = _JSON if is_json else _COLOURED if colour == "always" else _PLAIN
        self._is_coloured, self._is_json = style is _COLOURED, is_json
        self._escape, self._escape_line = Escaper(is_json), Escaper(is_json, "\t")
        self._has_exact_names = options.null and not (is_json or os.isatty(1))
        if options.null and not is_json:  # The NUL takes the place of what follows a name.
            style = _Style(style.opening, style.closing + b"\0", *(form[1:] for form in style[2:]))
        self._style = style
        self._before_writing = before_writing
        self._next_line: tuple[object, int] | None = None

    def write(self, data: bytes | memoryview) -> None:
        if sys.stdout is None:  # It was closed before the command began.
            return
        self._before_writing()
        rest = memoryview(data)
        while rest:  # Without a buffer, as under `python -u`, a write may be short.
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()

    def path(self, name: str) -> bytes:
        exact = os.fsencode(name)
        shown = exact if self._has_exact_names else self._escape(exact)
        return self._style.opening + shown + self._style.closing

    def matches(self, name: str, matches: Matches) -> None:
        lines = self._escape.lines(matches)
        self.write(filled(self.path(name), self._style.match, matches.rows, lines))

    def long_match(self, name: str, match: LongMatch) -> None:
        before, after = self._style.match.split(TEXT)
        self.write(self.path(name) + with_numbers(before, match.rows[0].tolist()))
        for portion in self._escape.portions(match.portions):
            self.write(portion)
        self.write(after)

    def _text(self, line: Line) -> bytes:
        """A tab and the CR of a line's end do no harm, and are too common to escape."""
        end = b"\r" if line.text.endswith(b"\r") and not self._is_json else b""
        if not (self._is_coloured and line.column):
            return self._escape_line(line.text.removesuffix(end)) + end
        marks = {False: b"%b", True: f"{_RED}%b{_NORMAL}".encode()}
        runs = _runs(line._replace(text=line.text.removesuffix(end)))
        return b"".join([marks[is_match] % self._escape_line(run) for run, is_match in runs]) + end

    def lines(self, name: str, file: object, lines: Lines, shows_gaps: bool) -> None:
        path, style, out = self.path(name), self._style, []
        for line in lines.lines:
            if shows_gaps and self._next_line not in (None, (file, line.number)):
                out.append(b"" if self._is_json else b"--\n")
            self._next_line = file, line.number + 1
            if line.column:
                out += path, style.line % (line.number, line.column, self._text(line))
            else:
                out += path, style.context % (line.number, self._text(line))
        self.write(b"".join(out))

    def count(self, name: str, count: int) -> None:
        self.write(self.path(name) + with_numbers(self._style.count_, [count]))

    def name(self, name: str) -> None:
        self.write(self.path(name) + self._style.name)
