"""What a worker does for the command: a batch of files, or a range of a large one.

A result waits in memory, so a worker declines whatever would make it too large. It also declines
what it cannot read. The client then scans that itself, as a stream.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple

from vyre.cli.scan import local, ranges, sifting
from vyre.cli.scan.events import End, Event, Findings, Lines, LongMatch, Matches, Query, Tally, Want
from vyre.cli.scan.ranges import Border
from vyre.cli.scan.sources import Reading, Source
from vyre.scanner.scanner import Scanner

_LEAD = 64 << 10


class Sizes(NamedTuple):
    """How work is divided. No output depends on it."""

    batch: int = 32 << 20
    files: int = 1000  # In a batch.
    # With its lead and a little more, a range fills whole blocks.
    range: int = (64 << 20) - 2 * _LEAD
    lead: int = _LEAD  # How early a range's scan starts: at least a whole character.
    overrun: int = 32 << 20  # How far past its end a worker follows an undecided match.
    result: int = 128 << 20
    is_one_machine: bool = False  # If so, a worker surely sees the files that its client does.


class File(NamedTuple):
    path: bytes  # Absolute.
    size: int
    reading: Reading
    modified: int  # In whole seconds, which is all that some ways of copying keep.
    name: str


class Result(NamedTuple):
    events: list[Event] | None = None  # None if the worker declined.
    entry: Border | None = None
    exit: Border | None = None
    mismatch: str = ""  # How the worker's view of the file differs from the client's.


def mismatch(file: File) -> str:
    """Why this process does not see the file as described, if so."""
    try:
        size = os.stat(file.path).st_size
    except OSError as error:
        return str(error.strerror)
    if size != file.size:
        return f"it has {size:,} bytes there, not {file.size:,}"
    return "" if os.access(file.path, os.R_OK) else "Permission denied"


def _may_differ(file: File) -> bool:
    """A stale copy can have the right size, as when one key has replaced another."""
    try:
        return int(os.stat(file.path).st_mtime) != file.modified
    except OSError:
        return True


def _held(event: Event) -> tuple[Event, int]:
    """The event in a form that can be kept, and about how large that is."""
    if isinstance(event, LongMatch):
        portions = list(event.portions)
        return event._replace(portions=portions), sum(map(len, portions))
    if isinstance(event, Findings):
        return event, sum(len(finding.secret) + 300 for finding in event.findings)
    if isinstance(event, Lines):
        return event, sum(2 * len(line.text) + 200 for line in event.lines)
    return event, event.rows.nbytes + len(event.texts) if isinstance(event, Matches) else 0


def _refusal(file: File, sizes: Sizes) -> Result | None:
    if not sizes.is_one_machine and ((problem := mismatch(file)) or _may_differ(file)):
        return Result(mismatch=problem)
    return None


def _can_sift(reading: Reading, query: Query) -> bool:
    """Whether a file whose bytes have no match has nothing to report."""
    tells_binary = reading.skips_binary and query.want not in (Want.MATCHES, Want.LINES)
    return not (query.has_rules or tells_binary) and reading.expansion is None


def scan_files(
    scanner: Scanner, files: Sequence[tuple[Any, ...]], query: Query, sizes: Sizes
) -> list[Result | None]:
    """`files` are plain tuples, and one with nothing to report gives None: both pickle quickly."""
    results: list[Result | None] = [Result()] * len(files)
    left = dict(enumerate(files))
    for k, fields in () if sizes.is_one_machine else enumerate(files):
        if refusal := _refusal(File(*fields), sizes):
            results[k] = refusal
            del left[k]
    if _can_sift(File(*files[0]).reading, query):
        for k in list(sifting.without_matches(scanner, left)):
            results[k] = None
            del left[k]
    numbers = {Source(name, path, reading): k for k, (path, _, reading, _, name) in left.items()}
    kept: list[Event] = []
    room = sizes.result
    with closing(local.scan(scanner, numbers, query)) as events:
        for source, event in events:
            if isinstance(event, End):
                if not event.error:
                    is_plain = not (source.has_matched or event.is_binary)
                    results[numbers[source]] = None if is_plain else Result([*kept, event])
                kept = []
            elif isinstance(event, Tally):
                kept.append(event)
            else:
                event, size = _held(event)
                kept.append(event)
                if (room := room - size) < 0:
                    break
    return results


def scan_range(
    scanner: Scanner, file: File, start: int, stop: int | None, want: Want, sizes: Sizes
) -> list[Result]:
    """The last range has no `stop`, and goes to the end of the file, wherever that now is."""
    if refusal := _refusal(file, sizes):
        return [refusal]
    source = Source("", file.path, start=max(start - sizes.lead, 0))
    length = (stop or file.size) - start
    kept: list[Event] = [Tally(0, length)]
    entry, room, unread = None, sizes.result, sizes.lead + length + sizes.overrun
    with closing(ranges.scan(scanner, source, [start, stop] if stop else [start], want)) as events:
        for event in events:
            if isinstance(event, Border):
                if entry:
                    return [Result(kept, entry, event)]
                entry = event
            elif isinstance(event, End):
                if entry and not (stop or event.error):
                    return [Result([*kept, event], entry)]
            elif isinstance(event, Tally) and event.size:
                unread -= event.size
            elif entry:
                event, size = _held(event)
                kept.append(event)
                room -= size
            if min(room, unread) < 0:
                break
    return [Result(entry=entry)]
