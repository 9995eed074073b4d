"""Put the command together: patterns and sources become events, and events become output."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing

from vyre.cli.scan import local, patterns, sources
from vyre.cli.scan.events import End, Event, LongMatch, Matches, Tally, Want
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
        files = sources.find(options.paths)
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
        match event:
            case Matches():
                printer.matches(source.name, event)
            case LongMatch():
                printer.long_match(source.name, event)
            case Tally(matches, size):
                if matches and options.quiet:
                    return _MATCHED
                if matches and not count and want is Want.FIRST:
                    printer.name(source.name)
                    source.is_wanted = False
                count += matches
                progress.advance(size)
            case End(error):
                if error:
                    progress.erase()
                    print(f"vyre: {error}", file=sys.stderr)
                elif want is Want.COUNT:
                    printer.count(source.name, count)
                has_matched, has_failed = has_matched or count > 0, has_failed or bool(error)
                count = 0
    return _FAILED if has_failed else _MATCHED if has_matched else _NO_MATCH
