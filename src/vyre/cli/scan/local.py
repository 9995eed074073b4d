"""Scan sources in this process."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import groupby
from operator import attrgetter

from vyre.cli.scan import marks
from vyre.cli.scan.describing import describe
from vyre.cli.scan.events import End, Event, Tally, Want
from vyre.cli.scan.sources import Source
from vyre.errors import InputError
from vyre.scanner import files
from vyre.scanner.files import Part
from vyre.scanner.scanner import Scanner, new_stream
from vyre.scanner.trail import Trail

_ENDED_WELL = End(None)


def _parts(scanner: Scanner, sources: Iterable[Source]) -> Iterator[Part]:
    for is_live, run in groupby(sources, attrgetter("is_live")):
        if is_live:
            from vyre.cli.scan import live

            for source in run:
                yield from live.parts(scanner, source)
        else:
            yield from files.scan(new_stream(scanner), run)


def _check_bytes(scanner: Scanner, source: Source) -> InputError | None:
    """ASCII that was appended to UTF-16 may decode as other characters, and so hide a match."""
    if not source.wide_mark or source.is_live or source.path is None:
        return None
    with closing(Source(source.name, source.path, start=source.wide_mark)) as raw:
        for part in files.scan(new_stream(scanner), [raw]):
            for _, start, end in part.matches.tolist():
                found = part.text_and_margin[
                    max(start - part.offset, 0) : max(end - part.offset, 0)
                ]
                # One byte, or a stretch with a NUL, is to be expected among wide characters.
                if end - start > 1 and found.all():
                    return marks.not_text(source.name, "only its undecoded bytes have a match")
    return part.error


def scan(
    scanner: Scanner, sources: Iterable[Source], want: Want
) -> Generator[tuple[Source, Event], None, None]:
    trail = None  # A file that comes in one part needs none.
    has_matched = False
    try:
        for part in _parts(scanner, sources):
            source, count = part.source, len(part.matches)
            if want is Want.MATCHES and (trail or not part.is_last):
                trail = trail or Trail()
                trail.add(part)
            if count and want is Want.MATCHES:
                for event in describe(part.matches, part, trail):
                    yield source, event
            elif count and want is Want.FIRST:
                source.is_wanted = False
            has_matched |= count > 0
            yield source, Tally(count, part.size)
            if part.is_last:
                if trail:
                    trail.close()
                trail = None
                error = source.error or part.error
                if not (error or has_matched):
                    error = _check_bytes(scanner, source)
                has_matched = False
                yield source, End(error) if error else _ENDED_WELL
    finally:
        if trail:
            trail.close()
