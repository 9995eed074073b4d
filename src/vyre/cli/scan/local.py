"""Scan sources in this process."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple, cast

import numpy as np

from vyre.cli.scan import marks
from vyre.cli.scan.describing import describe
from vyre.cli.scan.events import LINE, START, End, Event, LongMatch, Matches, Query, Tally, Want
from vyre.cli.scan.sources import Source
from vyre.devices.cpu.executable import thread_count
from vyre.errors import InputError
from vyre.runtime import registry
from vyre.scanner import files
from vyre.scanner.files import Part
from vyre.scanner.scanner import Scanner, new_stream
from vyre.scanner.stream import Stream
from vyre.scanner.trail import Trail

_ENDED_WELL = End(None)
_LINE_BREAK = ord("\n")
_CACHED_BLOCK = 4 << 20


def file_stream(scanner: Scanner) -> Stream:
    """A lone thread gains nothing from a large block, and a small one stays in its cache."""
    stream = new_stream(scanner)
    if thread_count() == 1 and registry.current()[0].name == "cpu":
        stream.block_size = min(stream.block_size, max(_CACHED_BLOCK, stream.margin))
    return stream


def _parts(scanner: Scanner, sources: Iterable[Source]) -> Iterator[Part]:
    for is_live, run in groupby(sources, attrgetter("is_live")):
        if is_live:
            from vyre.cli.scan import live

            for source in run:
                yield from live.parts(scanner, source)
        else:
            yield from files.scan(file_stream(scanner), run)


class _NulsAsLineBreaks(NamedTuple):
    """In little-endian text a line break ends with a NUL, and `^` must match after that."""

    name: str
    file: Any

    def readinto(self, target: memoryview) -> int:
        count: int = self.file.readinto(target)
        text = np.frombuffer(target[:count], np.uint8)
        text[text == 0] = _LINE_BREAK
        return count


def _check_bytes(scanner: Scanner, source: Source, undecoded: Any) -> InputError | None:
    """ASCII that was appended to UTF-16 may decode as other characters, and so hide a match."""
    for part in files.scan(new_stream(scanner), [_NulsAsLineBreaks(source.name, undecoded)]):
        for _, start, end in part.matches.tolist():
            found = part.text_and_margin[max(start - part.offset, 0) : max(end - part.offset, 0)]
            # Single bytes between NULs are to be expected among wide characters.
            if re.search(b"..", found.data):
                return marks.not_text(source.name, "only its undecoded bytes have a match")
    return part.error


class _Quota:
    """It passes the matches that start on a file's first few lines with a match."""

    def __init__(self, lines: int) -> None:
        self._left, self._line, self._start = lines, 0, 0
        self.is_done = lines == 0

    def cut(self, events: Iterable[Matches | LongMatch]) -> Iterator[Matches | LongMatch]:
        for event in events:
            ranks = np.cumsum(np.diff(event.rows[:, LINE], prepend=self._line) > 0)
            if count := int(ranks.searchsorted(self._left, "right")):
                self._line, self._start = event.rows[count - 1, [LINE, START]].tolist()
                self._left -= int(ranks[count - 1])
                yield event.first(count) if isinstance(event, Matches) else event
            if count < len(ranks):
                self.is_done = True
                return

    def passed(self, part: Part) -> None:
        """Once the last such line has ended, a pipe need not wait for another match."""
        start, stop = (max(place - part.offset, 0) for place in (self._start, part.settled))
        self.is_done |= not self._left and bool((part.text[start:stop] == _LINE_BREAK).any())


def _matches(parts: Iterable[Part], query: Query) -> Iterator[tuple[Part, Event]]:
    """The events of one file, but for its end."""
    quota = None if query.most is None else _Quota(query.most)
    with closing(Trail()) as trail:
        for part in parts:
            count, is_whole = 0, part.is_last and not part.offset
            if not (quota and quota.is_done):
                if not is_whole:
                    trail.add(part)
                events = describe(part.matches, part, None if is_whole else trail)
                for event in quota.cut(events) if quota else events:
                    count += len(event.rows)
                    if query.want is Want.MATCHES:
                        yield part, event
            if quota:
                quota.passed(part)
                part.source.is_wanted &= not quota.is_done
            yield part, Tally(count, part.size)


def _lines(parts: Iterable[Part], query: Query) -> Iterator[tuple[Part, Event]]:
    from vyre.cli.scan.lines import Context

    context = None
    for part in parts:
        source, count = part.source, 0
        context = context or Context(source.name, query.before, query.after, query.most)
        if not context.is_done:
            count = len(part.matches)
            yield from ((part, lines) for lines in context.add(part))
        source.is_wanted &= not context.is_done
        source.error = source.error or context.error
        yield part, Tally(count, part.size)


def _tallies(parts: Iterable[Part], query: Query) -> Iterator[tuple[Part, Event]]:
    for part in parts:
        if len(part.matches) and query.want is Want.FIRST:
            part.source.is_wanted = False
        yield part, Tally(len(part.matches), part.size)


def _of_one_file(part: Part, following: Iterator[Part]) -> Iterator[Part]:
    while True:
        part.source.has_matched |= len(part.matches) > 0
        yield part
        if part.is_last:
            return
        part = next(following)


def scan(
    scanner: Scanner, sources: Iterable[Source], query: Query
) -> Generator[tuple[Source, Event], None, None]:
    if query.has_rules:
        from vyre.cli.scan import secrets

        yield from secrets.in_files(cast(Any, scanner), sources, query)
        return
    needs_places = query.want is Want.MATCHES or query.most is not None
    events = _lines if query.want is Want.LINES else _matches if needs_places else _tallies
    parts = _parts(scanner, sources)
    for first in parts:
        source, part = first.source, first
        if first.is_last and not len(first.matches):  # Most files are so, and must cost little.
            yield source, Tally(0, first.size)
        else:
            for part, event in events(_of_one_file(first, parts), query):  # noqa: B007
                yield source, event
        error = source.error or part.error
        if undecoded := source.undecoded():
            with closing(undecoded):
                if not (error or source.has_matched or source.is_binary):
                    error = _check_bytes(scanner, source, undecoded)
        yield source, End(error, source.is_binary) if error or source.is_binary else _ENDED_WELL
