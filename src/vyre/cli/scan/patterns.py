"""Gather the patterns from -e and -f, and tell a mistake in one by its file and line."""

from __future__ import annotations

import argparse
import os
import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from vyre.cli.messages import complain
from vyre.cli.scan import marks
from vyre.errors import Code, InputError, Location, brief, printable
from vyre.scanner.patterns import MAX_PATTERNS, MAX_TOTAL_LENGTH, Written
from vyre.scanner.scanner import Scanner
from vyre.scanner.syntax import literal_tree, parse
from vyre.scanner.syntax.cursor import PatternError
from vyre.scanner.syntax.dialects import Dialect

_MAX_FILE_BYTES = 4 * MAX_TOTAL_LENGTH + 2 * MAX_PATTERNS
_BYTE_ORDER_MARK = "\ufeff"
_LINE_EDGES, _WORD_EDGES = ("^", "$"), (r"\b{start-half}", r"\b{end-half}")
_QUOTE = re.compile(r"(?s)\\Q.*?\\E|(\\Q).*|\\.")  # The group is a \Q that is never closed.


class _Origin(NamedTuple):
    first: int  # The number of its first pattern.
    file: str | None
    lines: Sequence[int]


def _contents(path: str, name: str) -> bytes:
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        message = f"cannot read the pattern file {name!r}: {error.strerror}"
        fix = "check the path. To give a pattern itself, use -e."
        raise InputError(Code.UNREADABLE_PATTERNS, message, fix) from None
    if len(data) > _MAX_FILE_BYTES:
        message = f"the pattern file {name!r} has more than {_MAX_FILE_BYTES:,} bytes"
        fix = "check that it is the right file, or share the patterns among several runs."
        raise InputError(Code.PATTERN_SET_LIMIT, message, fix)
    return data


def _decoded(data: bytes, name: str) -> str:
    encoding, data = marks.split(data)
    try:
        text, byte = data.decode(encoding or "utf-8"), None
    except UnicodeDecodeError as error:
        text, byte = data[: error.start].decode(error.encoding), data[error.start]
    if "\0" in text:  # It is valid, but nearly always comes of UTF-16 without its mark.
        text, byte = text.partition("\0")[0], 0
    if byte is not None:
        wanted = (encoding or "utf-8").upper()
        raise InputError(
            Code.PATTERNS_NOT_UTF8,
            f"this pattern file must be {wanted} text, and this line has the byte 0x{byte:02x}",
            r"save it as UTF-8. Write a NUL in a pattern as \x00.",
            Location(name, len(f"{text}.".encode().splitlines())),
        )
    return text


def _read(path: str, name: str) -> dict[int, str]:
    """A file's patterns, by line."""
    text = _decoded(_contents(path, name), name).replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined have a mark at the start of each.
    lines = (line.removeprefix(_BYTE_ORDER_MARK) for line in text.split("\n"))
    found = {number: line for number, line in enumerate(lines, 1) if line and not line.isspace()}
    if padded := [n for n, line in found.items() if line[0].isspace() or line[-1].isspace()]:
        others = f", as on {len(padded) - 1:,} more" if len(padded) > 1 else ""
        warning = f"the space at the edge of {brief(found[padded[0]])} is part of the pattern"
        complain(printable(f"vyre: {name}:{padded[0]}: warning: {warning}{others}"))
    return found


def _typed(text: str) -> list[str | bytes]:
    """A pattern for each line, as in grep. One that is not UTF-8 matches its bytes."""
    patterns: list[str | bytes] = []
    for line in [line for line in os.fsencode(text).split(b"\n") if line] or [b""]:
        try:
            patterns.append(line.decode())
        except UnicodeDecodeError:
            patterns.append(line)
    return patterns


def _placed(error: PatternError, pattern: str | bytes, origin: _Origin) -> InputError:
    placed = InputError(error.code, f"the pattern {brief(pattern)}: {error.problem}", error.fix)
    placed.notes = error.notes
    if origin.file is not None:
        placed.at(Location(origin.file, origin.lines[error.pattern - origin.first]))
    return placed


def _enclosed(pattern: str | bytes, is_literal: bool, before: str, after: str) -> str | bytes:
    """A valid pattern, as a regular expression between two anchors."""
    if isinstance(pattern, bytes):
        enclosed = _enclosed(pattern.decode("latin-1"), is_literal, before, after)
        return str(enclosed).encode("latin-1")
    if is_literal:
        pattern = re.escape(pattern)
    elif _QUOTE.findall(pattern)[-1:] == ["\\Q"]:
        pattern += r"\E"
    return f"{before}(?:{pattern}){after}"


def compile(options: argparse.Namespace) -> Scanner:
    literal, ignore_case = options.fixed_strings, options.ignore_case
    edges = _LINE_EDGES if options.line_regexp else _WORD_EDGES if options.word_regexp else None
    patterns: list[str | bytes] = []
    origins = []
    for option, value in options.given:
        is_file = option == "file"
        name = "(standard input)" if value == "-" else value
        lines = _read(value, name) if is_file else dict(enumerate(_typed(value)))
        origins.append(_Origin(len(patterns), name if is_file else None, list(lines)))
        patterns += lines.values()
    if not patterns:
        message = f"there are no patterns in {', '.join(repr(origin.file) for origin in origins)}"
        raise InputError(Code.NO_PATTERNS, message, "put a pattern on each line.")
    try:
        for number, pattern in enumerate([] if literal and not edges else patterns):
            data = pattern.encode() if isinstance(pattern, str) else pattern
            if literal:
                literal_tree(pattern, number, ignore_case)
            # The scanner takes escaped punctuation for text unparsed, and grep's anchors look so.
            elif edges or b"\\`" in data or data.endswith(b"\\'"):
                parse(pattern, number, ignore_case, Dialect.GREP)
        texts = [_enclosed(pattern, literal, *edges) for pattern in patterns] if edges else patterns
        return Scanner(Written(tuple(texts), Dialect.GREP), literal and not edges, ignore_case)
    except PatternError as error:
        origin = origins[bisect_right([origin.first for origin in origins], error.pattern) - 1]
        raise _placed(error, patterns[error.pattern], origin) from None
