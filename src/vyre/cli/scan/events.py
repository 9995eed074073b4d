"""What a scan has to say about a file, whichever machine scans it."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from vyre.errors import InputError
from vyre.runtime.arguments import HostArray

LINE, COLUMN, PATTERN, START, END = range(5)
SEPARATOR = 0xFF  # No UTF-8 text holds it.


class Want(Enum):
    MATCHES = auto()
    COUNT = auto()
    FIRST = auto()


class Matches(NamedTuple):
    rows: HostArray  # A line, column, pattern, start and end for each.
    texts: bytes  # Each is followed by the separator.


class LongMatch(NamedTuple):
    """Read its portions before asking for the next event. It may be larger than memory."""

    rows: HostArray
    portions: Iterable[bytes]


class Tally(NamedTuple):
    """The matches found and the bytes scanned since the last tally."""

    matches: int
    size: int


class End(NamedTuple):
    error: InputError | None


Event: TypeAlias = Matches | LongMatch | Tally | End
