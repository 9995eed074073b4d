"""Scan sources in this process."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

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
_LINE_BREAK = ord("\n")


def _parts(scanner: Scanner, sources: Iterable[Source]) -> Iterator[Part]:
    for is_live, run in groupby(sources, attrgetter("is_live")):
        if is_live:
            from vyre.cli.scan import live

            for source in run:
                yield from live.parts(scanner, source)
        else:
            yield from files.scan(new_stream(scanner), run)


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


def scan(
    scanner: Scanner, sources: Iterable[Source], want: Want
) -> Generator[tuple[Source, Event], None, None]:
    trail = None  # A file that comes in one part needs none.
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
            source.has_matched |= count > 0
            yield source, Tally(count, part.size)
            if part.is_last:
                if trail:
                    trail.close()
                trail = None
                error = source.error or part.error
                if undecoded := source.undecoded():
                    with closing(undecoded):
                        if not (error or source.has_matched):
                            error = _check_bytes(scanner, source, undecoded)
                yield source, End(error) if error else _ENDED_WELL
    finally:
        if trail:
            trail.close()
