"""Put the command together: patterns and sources become events, and events become output."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from vyre.cli.messages import complain
from vyre.cli.scan import patterns, pool, walking
from vyre.cli.scan.events import End, Event, Findings, Lines, Matches, Query, Tally, Want
from vyre.cli.scan.printer import Printer
from vyre.cli.scan.progress import Progress
from vyre.cli.scan.sources import Reading, Source
from vyre.runtime import registry

_MATCHED, _NO_MATCH, _FAILED = range(3)


def _query(options: argparse.Namespace) -> Query:
    most = options.max_count
    if options.quiet or options.files_with_matches or options.files_without_match:
        return Query(Want.FIRST, 0 if most == 0 else None)
    if options.count:
        return Query(Want.COUNT, most)
    sides = options.before_context, options.after_context
    if not options.lines and options.context is None and sides == (None, None):
        return Query(Want.MATCHES, most)
    before, after = ((options.context or 0) if side is None else side for side in sides)
    return Query(Want.LINES, most, before, after)


def scan(options: argparse.Namespace) -> int:
    query, selection = _query(options), None
    if options.globs or options.gitignore:
        from vyre.cli.scan.selection import Selection

        selection = Selection(options.globs, options.gitignore)
    expansion = options.max_expansion if options.search_zip else None
    reading = Reading(options.raw, options.skip_binary, expansion)
    find = partial(walking.find, options.paths, reading, selection)
    with ExitStack() as stack:
        if options.device is not None and options.scheduler is None:  # Or else it is the workers'.
            stack.enter_context(registry.device(options.device))
        progress = stack.enter_context(closing(Progress(find, not options.git)))
        printer = Printer(options, progress.erase)
        if options.rules is None:
            scanner: Any = patterns.compile(options)
            sources = find()
        else:
            from vyre.cli.scan import secrets
            from vyre.secrets import Rules

            scanner, query = (
                Rules(options.rules),
                query._replace(has_rules=True, reveals=options.reveal),
            )
            sources = find(partial(secrets.leaves_out, scanner))
        if options.git:
            events = secrets.in_histories(scanner, options.paths, query)
        elif options.scheduler is None:
            events = pool.scan(scanner, sources, query)
        else:
            from vyre.cli.scan import remote
            from vyre.cluster.jobs import connect

            workers = stack.enter_context(connect(options.scheduler, scanner, options.device))
            events = remote.scan(workers, scanner, sources, query, remote.SIZES)
        report = secrets.Report(scanner, options, printer) if query.has_rules else None
        stack.enter_context(closing(events))
        return _report(events, query, options, progress, printer, report)


def _report(
    events: Iterator[tuple[Source, Event]],
    query: Query,
    options: argparse.Namespace,
    progress: Progress,
    printer: Printer,
    secrets: Any,
) -> int:
    lists_others = options.files_without_match and not options.quiet
    count, has_matched, has_failed = 0, False, False
    for source, event in events:
        # Every file has two events, and a match statement is slow to tell them apart.
        if isinstance(event, Tally):
            if event.matches and options.quiet:
                return _MATCHED
            if event.matches and not count and query.want is Want.FIRST:
                if options.files_with_matches:
                    printer.name(source.name)
                source.is_wanted = False
            count += event.matches
            progress.advance(event.size)
        elif isinstance(event, End):
            if event.error:
                progress.erase()
                complain(f"vyre: {event.error}")
                has_failed = True
                if secrets:
                    secrets.failed(event.error)
            elif query.want is Want.COUNT and not event.is_binary:
                printer.count(source.name, count)
            elif lists_others and not (count or event.is_binary):
                printer.name(source.name)
            has_matched, count = has_matched or count > 0, 0
        elif isinstance(event, Matches):
            printer.matches(source.name, event)
        elif isinstance(event, Lines):
            printer.lines(source.name, source, event, query.before + query.after > 0)
        elif isinstance(event, Findings):
            secrets.add(event)
        else:
            printer.long_match(source.name, event)
    if secrets:
        secrets.finish()
    return _FAILED if has_failed else _MATCHED if has_matched else _NO_MATCH
