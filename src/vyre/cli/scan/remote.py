"""Share a scan among a cluster's workers, and put their events back in the order of one scan.

A task only reads, and its result is printed once, when its turn comes. Dask may therefore run it
again when a worker dies. Only a few tasks for each worker are out at a time, which bounds memory.
"""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain, count, groupby
from typing import NamedTuple

from vyre.cli.scan import local, marks, ranges, tasks
from vyre.cli.scan.events import End, Event, Query, Want
from vyre.cli.scan.ranges import FILE_START, Border, Shift
from vyre.cli.scan.sources import Source
from vyre.cli.scan.tasks import File, Result, Sizes
from vyre.cluster.jobs import Job, Workers
from vyre.errors import Code, InputError
from vyre.scanner.scanner import Scanner

SIZES = Sizes()
# Each machine, or each process, has its own.
_PRIVATE = b"/dev/", b"/proc/", b"/sys/"


class _Piece(NamedTuple):
    source: Source
    file: File | None  # None if only the client can read it.
    start: int | None = None  # Of a range.


def _shared(source: Source) -> File | None:
    if source.path is None or source.is_live:
        return None
    try:
        path = os.path.join(b"" if os.path.isabs(source.path) else os.getcwdb(), source.path)
        if path.startswith(_PRIVATE) and not path.startswith(b"/dev/shm/"):
            return None
        status = os.stat(path)
    except OSError:
        return None
    size = status.st_size
    return File(path, size, source.reading, int(status.st_mtime)) if size else None


def _can_be_cut(file: File, query: Query) -> bool:
    """Not if the output depends on the file's start, or its text is not the bytes that it holds."""
    is_raw, skips_binary, expansion = file.reading
    if query.want is Want.LINES or query.most is not None or skips_binary or expansion is not None:
        return False
    try:
        with open(file.path, "rb") as opened:
            return is_raw or marks.split(opened.read(marks.LONGEST))[0] is None
    except OSError:
        return False


def _batch(pieces: list[_Piece], query: Query) -> Job[list[_Piece]]:
    files = [piece.file for piece in pieces if piece.file]
    return Job(pieces, tasks.scan_files if files else None, (files, query, SIZES))


def _jobs(sources: Iterable[Source], query: Query) -> Iterator[Job[list[_Piece]]]:
    pieces: list[_Piece] = []
    filled = 0
    for source in sources:
        file = _shared(source)
        size = file.size if file else 0
        if pieces and (filled + size > SIZES.batch or len(pieces) == SIZES.files):
            yield _batch(pieces, query)
            pieces, filled = [], 0
        if file and size > max(SIZES.range, SIZES.batch) and _can_be_cut(file, query):
            for start in range(0, size, SIZES.range):
                stop = start + SIZES.range if start + SIZES.range < size else None
                piece = _Piece(source, file, start)
                yield Job([piece], tasks.scan_range, (file, start, stop, query.want, SIZES))
                if not source.is_wanted:
                    break
        else:
            pieces.append(_Piece(source, file))
            filled += size
    if pieces:
        yield _batch(pieces, query)


def _results(
    workers: Workers, jobs: Iterable[Job[list[_Piece]]]
) -> Iterator[tuple[_Piece, Result]]:
    for pieces, results in workers.in_order(jobs):
        remaining = iter(results or ())
        for piece in pieces:
            result = next(remaining) if piece.file else Result()
            # If the client differs too, the file has changed, and the client reads what is there.
            if piece.file and result.mismatch and not tasks.mismatch(piece.file):
                raise InputError(
                    Code.PATHS_DIFFER,
                    f"a worker cannot read {os.fsdecode(piece.file.path)!r}: {result.mismatch}",
                    "give every worker the same files at the same paths, or scan on one machine.",
                )
            yield piece, result


def _until_border(
    events: Iterator[Event | Border], shift: Shift | None
) -> Generator[Event, None, Border | None]:
    """The next border's true place, or None at the file's end. With no `shift`, only skip to it."""
    for event in events:
        if isinstance(event, Border):
            return shift.border(event) if shift else event
        if shift or isinstance(event, End):
            yield shift.event(event) if shift else event
    return None


def _stitch(
    scanner: Scanner, source: Source, results: Iterable[tuple[int, Result]], want: Want
) -> Iterator[Event]:
    """The events of a file, from the start of each of its ranges and what a worker made of it."""
    border: Border | None = FILE_START
    anchor = 0, FILE_START  # The last range whose lead is known to give the truth.
    own, shift = None, None  # The client's scan, while it stands in for the workers'.
    with ExitStack() as stack:
        for start, result in results:
            if border is None or not source.is_wanted:
                break
            is_sound = result.entry is not None and result.entry.crossing == border.crossing
            if is_sound:
                anchor = start, border
            if is_sound and result.entry and result.events:
                stack.close()
                own, shift = None, Shift(result.entry, border)
                exit = [result.exit] if result.exit else []
                border = yield from _until_border(chain(result.events, exit), shift)
                continue
            if own is None:
                first, true = anchor
                early = max(first - SIZES.lead, 0)
                reader = Source(source.name, source.path, start=early)
                own = ranges.scan(scanner, reader, count(first, SIZES.range), want)
                stack.enter_context(closing(own))
                for skipped in range(first, start + 1, SIZES.range):
                    if (seen := (yield from _until_border(own, None))) is None:
                        return
                    if skipped == first:
                        shift = Shift(seen, true)
            border = yield from _until_border(own, shift)
        while border and own and source.is_wanted:  # The file has grown.
            border = yield from _until_border(own, shift)
    if border:
        yield End(None)


def scan(
    workers: Workers, scanner: Scanner, sources: Iterable[Source], query: Query
) -> Generator[tuple[Source, Event], None, None]:
    results = _results(workers, _jobs(sources, query))
    for source, group in groupby(results, lambda pair: pair[0].source):
        piece, result = next(group)
        if piece.start is not None:
            starts = ((p.start or 0, r) for p, r in chain([(piece, result)], group))
            yield from ((source, event) for event in _stitch(scanner, source, starts, query.want))
        elif result.events:
            yield from ((source, event) for event in result.events)
        else:
            yield from local.scan(scanner, [source], query)
