"""Put the command together: patterns and sources become events, and events become output."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, closing

from vyre.cli.messages import complain
from vyre.cli.scan import local, patterns, sources
from vyre.cli.scan.events import End, Event, Matches, Tally, Want
from vyre.cli.scan.printer import Printer
from vyre.cli.scan.progress import Progress
from vyre.cli.scan.sources import Source
from vyre.runtime import registry

_MATCHED, _NO_MATCH, _FAILED = range(3)


def scan(options: argparse.Namespace) -> int:
    stops_early = options.quiet or options.files_with_matches
    want = Want.FIRST if stops_early else Want.COUNT if options.count else Want.MATCHES
    with ExitStack() as stack:
        is_alone = options.scheduler is None
        if is_alone and options.device is not None:  # Otherwise it names the workers' device.
            stack.enter_context(registry.device(options.device))
        scanner = patterns.compile(options.given, options.fixed_strings, options.ignore_case)
        files = sources.find(options.paths, options.raw)
        if is_alone:
            events = local.scan(scanner, files, want)
        else:
            from vyre.cli.scan import remote
            from vyre.cluster.jobs import connect

            workers = stack.enter_context(connect(options.scheduler, scanner, options.device))
            events = remote.scan(workers, scanner, files, want)
        stack.enter_context(closing(events))
        progress = stack.enter_context(closing(Progress(options.paths)))
        return _report(events, want, options, progress)


def _report(
    events: Iterator[tuple[Source, Event]],
    want: Want,
    options: argparse.Namespace,
    progress: Progress,
) -> int:
    printer = Printer(options.json, options.color, progress.erase)
    count, has_matched, has_failed = 0, False, False
    for source, event in events:
        # Every file has two events, and a match statement is slow to tell them apart.
        if isinstance(event, Tally):
            if event.matches and options.quiet:
                return _MATCHED
            if event.matches and not count and want is Want.FIRST:
                printer.name(source.name)
                source.is_wanted = False
            count += event.matches
            progress.advance(event.size)
        elif isinstance(event, End):
            if event.error:
                progress.erase()
                complain(f"vyre: {event.error}")
                has_failed = True
            elif want is Want.COUNT:
                printer.count(source.name, count)
            has_matched, count = has_matched or count > 0, 0
        elif isinstance(event, Matches):
            printer.matches(source.name, event)
        else:
            printer.long_match(source.name, event)
    return _FAILED if has_failed else _MATCHED if has_matched else _NO_MATCH
