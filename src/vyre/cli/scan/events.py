"""What a scan has to say about a file, whichever machine scans it."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias

from vyre.errors import InputError
from vyre.runtime.arguments import HostArray

LINE, COLUMN, PATTERN, START, END = range(5)
SEPARATOR = 0xFF  # No UTF-8 text holds it.


class Want(Enum):
    MATCHES = auto()
    COUNT = auto()
    FIRST = auto()
    LINES = auto()


class Query(NamedTuple):
    want: Want
    most: int | None = None  # Of the lines with a match, in each file.
    before: int = 0  # Lines of context.
    after: int = 0
    has_rules: bool = False  # If so, a `Rules` stands in for the scanner.
    reveals: bool = False


class Matches(NamedTuple):
    rows: HostArray  # A line, column, pattern, start and end for each.
    texts: bytes  # Each is followed by the separator.

    def first(self, count: int) -> Matches:
        rows = self.rows[:count]
        return Matches(rows, self.texts[: int((rows[:, END] - rows[:, START]).sum()) + count])


class LongMatch(NamedTuple):
    """Read its portions before asking for the next event. It may be larger than memory."""

    rows: HostArray
    portions: Iterable[bytes]


class Line(NamedTuple):
    number: int
    column: int  # Of its first match. A line of context has 0.
    text: bytes
    mask: bytes  # A 1 for each byte of a match.


class Lines(NamedTuple):
    lines: list[Line]


class Findings(NamedTuple):
    findings: list[Any]  # Of vyre.secrets, which only --rules loads.


class Tally(NamedTuple):
    """The matches found and the bytes scanned since the last tally."""

    matches: int
    size: int


class End(NamedTuple):
    error: InputError | None
    is_binary: bool = False  # If so, -I has left it out.


Event: TypeAlias = Matches | LongMatch | Lines | Findings | Tally | End
