"""Share a scan among workers, and put their events back in the order of one scan.

A task only reads, and its result is printed once, when its turn comes. Dask may therefore run it
again when a worker dies. Only a few tasks for each worker are out at a time, which bounds memory.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain, count, groupby
from typing import Any, NamedTuple, Protocol

from vyre.cli.scan import local, marks, ranges, tasks
from vyre.cli.scan.events import End, Event, Query, Tally, Want
from vyre.cli.scan.ranges import FILE_START, Border, Shift
from vyre.cli.scan.sources import Source
from vyre.cli.scan.tasks import File, Result, Sizes
from vyre.errors import Code, InputError
from vyre.scanner.scanner import Scanner

SIZES = Sizes()
# Each machine, or each process, has its own.
_PRIVATE = b"/dev/", b"/proc/", b"/sys/"


class _Work(NamedTuple):
    """Whole files, or the range of one from `start`. With no `files`, it is the client's own."""

    sources: list[Source]
    files: list[tuple[Any, ...]]  # The fields of a `File` for each.
    start: int | None = None


_Job = tuple[_Work, Callable[..., Any] | None, tuple[Any, ...]]
_ENDED_WELL = End(None)


class Workers(Protocol):
    def in_order(self, jobs: Iterable[Any]) -> Iterator[tuple[Any, Any]]: ...


def _shared(source: Source, sizes: Sizes) -> tuple[Any, ...] | None:
    if (path := source.path) is None or source.is_live:
        return None
    try:
        if not sizes.is_one_machine:
            path = os.path.join(b"" if os.path.isabs(path) else os.getcwdb(), path)
        if path.startswith(_PRIVATE) and not path.startswith(b"/dev/shm/"):
            return None
        status = os.stat(path)
    except OSError:
        return None
    return path, status.st_size, source.reading, int(status.st_mtime), source.name


def _can_be_cut(file: File, query: Query) -> bool:
    """Not if the output depends on the file's start, or its text is not the bytes that it holds."""
    is_raw, skips_binary, expansion = file.reading
    is_whole = query.want is Want.LINES or query.most is not None or query.has_rules
    if is_whole or skips_binary or expansion is not None:
        return False
    try:
        with open(file.path, "rb") as opened:
            return is_raw or marks.split(opened.read(marks.LONGEST))[0] is None
    except OSError:
        return False


def _jobs(sources: Iterable[Source], query: Query, sizes: Sizes) -> Iterator[_Job]:
    def job(work: _Work) -> _Job:
        return work, tasks.scan_files if work.files else None, (work.files, query, sizes)

    batch, filled, largest = _Work([], []), 0, max(sizes.range, sizes.batch)
    for source in sources:
        fields = _shared(source, sizes)
        size = fields[1] if fields else 0
        is_full = filled + size > sizes.batch or len(batch.sources) == sizes.files
        if batch.sources and (is_full or bool(fields) != bool(batch.files)):
            yield job(batch)
            batch, filled = _Work([], []), 0
        if fields and size > largest and _can_be_cut(file := File(*fields), query):
            for start in range(0, size, sizes.range):
                stop = start + sizes.range if start + sizes.range < size else None
                work = _Work([source], [fields], start)
                yield work, tasks.scan_range, (file, start, stop, query.want, sizes)
                if not source.is_wanted:
                    break
        else:
            batch.sources.append(source)
            batch.files.extend([fields] if fields else [])
            filled += size
    if batch.sources:
        yield job(batch)


def _results(workers: Workers, jobs: Iterable[_Job]) -> Iterator[tuple[_Work, list[Any]]]:
    for work, results in workers.in_order(jobs):
        for fields, result in zip(work.files, results or (), strict=False):
            # If the client differs too, the file has changed, and the client reads what is there.
            if result and result.mismatch and not tasks.mismatch(file := File(*fields)):
                raise InputError(
                    Code.PATHS_DIFFER,
                    f"a worker cannot read {os.fsdecode(file.path)!r}: {result.mismatch}",
                    "give every worker the same files at the same paths, or scan on one machine.",
                )
        yield work, results or [Result()] * len(work.sources)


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
    scanner: Scanner,
    source: Source,
    results: Iterable[tuple[int, Result]],
    want: Want,
    sizes: Sizes,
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
                early = max(first - sizes.lead, 0)
                reader = Source(source.name, source.path, start=early)
                own = ranges.scan(scanner, reader, count(first, sizes.range), want)
                stack.enter_context(closing(own))
                for skipped in range(first, start + 1, sizes.range):
                    if (seen := (yield from _until_border(own, None))) is None:
                        return
                    if skipped == first:
                        shift = Shift(seen, true)
            border = yield from _until_border(own, shift)
        while border and own and source.is_wanted:  # The file has grown.
            border = yield from _until_border(own, shift)
    if border:
        yield End(None)


def _whole_files(
    scanner: Scanner, work: _Work, results: list[Result | None], query: Query
) -> Iterator[tuple[Source, Event]]:
    declined: list[Source] = []
    is_silent = query.want in (Want.MATCHES, Want.LINES)  # About a file with no match.
    if is_silent:
        sizes = (fields[1] for fields, own in zip(work.files, results, strict=False) if not own)
        yield work.sources[0], Tally(0, sum(sizes))
    for k, (source, result) in enumerate(zip(work.sources, results, strict=True)):
        if is_silent and not result:
            continue
        if result and not result.events:
            declined.append(source)
            continue
        if declined:
            yield from local.scan(scanner, declined, query)
            declined = []
        for event in result.events or () if result else (Tally(0, work.files[k][1]), _ENDED_WELL):
            yield source, event
    if declined:
        yield from local.scan(scanner, declined, query)


def scan(
    workers: Workers, scanner: Scanner, sources: Iterable[Source], query: Query, sizes: Sizes
) -> Generator[tuple[Source, Event], None, None]:
    results = _results(workers, _jobs(sources, query, sizes))
    for source, group in groupby(results, lambda pair: pair[0].sources[0]):
        work, first = next(group)
        if work.start is None:
            yield from _whole_files(scanner, work, first, query)
        else:
            starts = ((w.start or 0, r) for w, (r,) in chain([(work, first)], group))
            for event in _stitch(scanner, source, starts, query.want, sizes):
                yield source, event
