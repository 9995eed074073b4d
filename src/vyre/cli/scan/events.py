"""What a scan has to say about a file, whichever machine scans it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

import numpy as np

from vyre.errors import InputError
from vyre.runtime.arguments import HostArray
from vyre.scanner.files import Part
from vyre.scanner.trail import Trail

LINE, COLUMN, PATTERN, START, END = range(5)
SEPARATOR = 0xFF  # No UTF-8 text holds it.

_LONG = 1 << 16
# A batch of matches has about this much text at most, and lies within this much of its file.
_BATCH_TEXT, _BATCH_SPAN = 1 << 18, 8 << 20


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


def _joined(text: HostArray, starts: HostArray, lengths: HostArray) -> bytes:
    ends = (lengths + 1).cumsum()
    places = np.arange(ends[-1]) + (starts + lengths + 1 - ends).repeat(lengths + 1)
    joined = text.take(places, mode="clip")
    joined[ends - 1] = SEPARATOR
    return joined.tobytes()


def describe(matches: HostArray, part: Part, trail: Trail) -> Iterator[Matches | LongMatch]:
    """Some of the matches of `part`, which the trail has been given, in batches of modest size."""
    if not len(matches):
        return
    starts = np.ascontiguousarray(matches["start"])
    ends = matches["end"]
    lengths = ends - starts
    rows = np.stack([*trail.locate(starts), matches["pattern"], starts, ends], 1)
    totals, long = (lengths + 1).cumsum(), np.flatnonzero(lengths > _LONG)
    first = 0
    while first < len(rows):
        start = int(starts[first])
        if lengths[first] > _LONG:
            yield LongMatch(rows[first : first + 1], trail.read(start, int(ends[first])))
            first += 1
            continue
        last = min(
            totals.searchsorted(totals[first] + _BATCH_TEXT),
            starts.searchsorted(start + _BATCH_SPAN),
            *long[long.searchsorted(first) :][:1],
        )
        own = slice(first, last)
        if start >= part.offset:
            text = part.text_and_margin[start - part.offset :]
        else:
            text = np.frombuffer(b"".join(trail.read(start, int(ends[own].max()))), np.uint8)
        yield Matches(rows[own], _joined(text, starts[own] - start, lengths[own]))
        first = int(last)
