"""Scan a range of a large file, so that ranges join to exactly the result of one scan.

What a pattern matches from a border on depends on one fact about the text before: where its match
across that border ends, if it has one. A worker starts a little early, and reports the matches that
it believes cross its first border. The range before it says which truly do. If the two agree, the
worker's result is exact, however long the matches are. If not, the client scans the range itself.

Lines and columns count from where a scan started, until `Shift` moves them to their true place.
"""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from vyre.cli.scan.describing import describe
from vyre.cli.scan.events import COLUMN, LINE, START, End, Event, LongMatch, Matches, Tally, Want
from vyre.cli.scan.local import file_stream
from vyre.cli.scan.sources import Source
from vyre.runtime.arguments import HostArray
from vyre.scanner import files
from vyre.scanner.files import Part
from vyre.scanner.jobs import structured
from vyre.scanner.scanner import Scanner
from vyre.scanner.trail import Trail
from vyre.scanner.waiting import NO_MATCHES


class Border(NamedTuple):
    crossing: frozenset[tuple[int, int]]  # The pattern and the end of each match across it.
    line: int
    column: int


FILE_START = Border(frozenset(), 1, 1)


class Shift(NamedTuple):
    """One border, as a scan `seen` it and as it truly is."""

    seen: Border
    true: Border

    def _moved(self, places: HostArray) -> HostArray:
        moved = places.copy()
        moved[places[:, LINE] == self.seen.line, COLUMN] += self.true.column - self.seen.column
        moved[:, LINE] += self.true.line - self.seen.line
        return moved

    def event(self, event: Event) -> Event:
        if isinstance(event, Matches | LongMatch):
            return event._replace(rows=self._moved(event.rows))
        return event

    def border(self, border: Border) -> Border:
        return Border(border.crossing, *self._moved(np.array([border[1:]]))[0].tolist())


def _described(matches: HostArray, part: Part, trail: Trail | None, origin: int) -> Iterator[Event]:
    for event in describe(matches, part, trail) if trail else ():
        event.rows[:, START:] += origin
        yield event
    yield Tally(len(matches), 0)


def scan(
    scanner: Scanner, source: Source, borders: Iterable[int], want: Want
) -> Generator[Event | Border, None, None]:
    """The events from `source.start` on, with a `Border` once all before each one are given."""
    origin, ahead = source.start, (border - source.start for border in borders)
    border = next(ahead, None)
    crossing = structured(NO_MATCHES)
    with closing(Trail()) as whole_trail, closing(source):
        trail = whole_trail if want is Want.MATCHES else None
        for part in files.scan(file_stream(scanner), [source]):
            if trail:
                trail.add(part)
            matches = part.matches
            while border is not None and border < part.settled:
                before, matches = np.split(matches, [matches["start"].searchsorted(border)])
                yield from _described(before, part, trail, origin)
                crossing = np.concatenate([m[m["end"] > border] for m in (crossing, before)])
                ends = frozenset((pattern, origin + end) for pattern, _, end in crossing.tolist())
                place = trail.locate(np.array([border])) if trail else ([1], [1])
                yield Border(ends, *(int(each[0]) for each in place))
                border = next(ahead, None)
            yield from _described(matches, part, trail, origin)
            if border is not None:
                crossing = np.concatenate([crossing, matches[matches["end"] > border]])
            yield Tally(0, part.size)
            if part.is_last:
                yield End(part.error)
