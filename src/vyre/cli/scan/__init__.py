"""Search files for many patterns at once, and print each match as path:line:column:match."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from functools import partial

_USAGE = """%(prog)s [OPTION]... PATTERN [PATH]...
       %(prog)s [OPTION]... [-e PATTERN]... [-f FILE]... [PATH]..."""
_EPILOG = """Patterns have RE2's syntax, with Unicode's \\w, \\d, \\s and \\b.
A PATH is a file, a folder, or - for standard input.
The status is 0 if something matched, 1 if nothing did, and 2 after an error.
grep's -r, -n, -o, -H, -a and -E are accepted: they ask for what is always done."""
_FLAGS = {
    "F": ("fixed-strings", "patterns are plain text"),
    "i": ("ignore-case", "ignore case, in all of Unicode"),
    "c": ("count", "print the number of matches in each file"),
    "l": ("files-with-matches", "print the name of each file that has a match"),
    "q": ("quiet", "print nothing, and stop at the first match"),
}
_IMPLIED = "rnoHaE"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage, parser.epilog = _USAGE, _EPILOG
    parser.set_defaults(parse=partial(_parse, parser))
    add = parser.add_argument
    add("-e", "--regexp", metavar="PATTERN", help="a pattern; repeat it for several")
    add("-f", "--file", help="a text file with a pattern on each line; - is standard input")
    for letter, (name, about) in _FLAGS.items():
        add(f"-{letter}", f"--{name}", action="store_true", help=about)
    for letter in _IMPLIED:
        add(f"-{letter}", action="store_true", help=argparse.SUPPRESS)
    add("--json", action="store_true", help="print a JSON object on each line")
    add("--raw", action="store_true", help="scan the bytes of files with a byte-order mark too")
    when = ["auto", "always", "never"]
    add("--color", choices=when, default="auto", help="auto means on a terminal only")
    add("--device", metavar="NAME", help="where to run; see vyre devices")
    add("--scheduler", metavar="ADDRESS", help="share the work among a Dask cluster's workers")


def _parse(parser: argparse.ArgumentParser, words: Sequence[str]) -> argparse.Namespace:
    """As grep does. argparse refuses `-e -----BEGIN`, and an option between two paths."""
    import getopt

    long = "help", "regexp=", "file=", "json", "raw", "color=", "device=", "scheduler="
    words = ["--color=auto" if word == "--color" else word for word in words]
    try:
        pairs, paths = getopt.gnu_getopt(
            words,
            f"he:f:{''.join(_FLAGS)}{_IMPLIED}",
            [*long, *(name for name, _ in _FLAGS.values())],
        )
    except getopt.GetoptError as error:
        parser.error(error.msg)
    given, rest = [], []
    for option, value in pairs:
        if option in ("-e", "--regexp", "-f", "--file"):
            given.append((option in ("-f", "--file"), value))
        else:
            rest.append(f"{option}={value}" if f"{option[2:]}=" in long else option)
    options, _ = argparse.ArgumentParser.parse_known_args(parser, rest)
    if not (given or paths):
        parser.error("give a pattern, or a file of them with -f")
    options.given = given or [(False, paths.pop(0))]
    options.paths = paths or _default_paths(options)
    if (True, "-") in options.given and "-" in options.paths:
        parser.error("standard input holds the patterns, so name the files to scan")
    return options


def _default_paths(options: argparse.Namespace) -> list[str | None]:
    """Standard input, if something is there. None stands for the current folder."""
    return [None] if options.r or os.isatty(0) else ["-"]


def run(options: argparse.Namespace) -> int:
    from vyre.cli.scan.command import scan  # The other commands do not need the scanner.

    return scan(options)
