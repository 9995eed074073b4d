"""Search files for many patterns at once, and print each match as path:line:column:match."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

_USAGE = """%(prog)s [OPTION]... PATTERN [PATH]...
       %(prog)s [OPTION]... [-e PATTERN]... [-f FILE]... [PATH]...
       %(prog)s [OPTION]... --rules FILE [PATH]..."""
_EPILOG = """Patterns have RE2's syntax, with Unicode's \\w, \\d, \\s and \\b.
A PATH is a file, a folder, or - for standard input.
The status is 0 if something matched, 1 if nothing did, and 2 after an error.
grep's -r, -n, -o, -H, -a and -E are accepted: they ask for what is always done."""
_IMPLIED = "rnoHaE"
# An option whose value may begin with a dash, after any flags that share its word.
_TAKES_TEXT = re.compile(
    r"(-[^-efgmABC]*[efg])(.+)?|(--(?:regexp|file|glob|include|exclude|exclude-dir))(?:=(.*))?",
    re.DOTALL,
)
# The options that each one rules out. Whole lines, for one, would show the secrets.
_CONFLICTS = {
    "files_with_matches": "files_without_match",
    "rules": "given fixed_strings ignore_case word_regexp line_regexp max_count "
    "lines after_context before_context context",
    "git": "globs gitignore skip_binary search_zip raw scheduler",
    "sarif": "json count files_with_matches files_without_match quiet null",
}
_SPELLINGS = {"given": "-e or -f", "globs": "-g, --include or --exclude"}
_SHIELD = "\0"  # No argument can hold it.


class _InOrder(argparse.Action):
    """Options that share a list, in which each value stands with its option's long name."""

    def __call__(self, _: Any, options: argparse.Namespace, value: Any, *__: Any) -> None:
        given = self.option_strings[-1].lstrip("-"), value.removeprefix(_SHIELD)
        setattr(options, self.dest, [*getattr(options, self.dest), given])


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise argparse.ArgumentTypeError(f"{text!r} is not a count, such as 0 or 3")
    return int(text)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage, parser.epilog, parser.allow_abbrev = _USAGE, _EPILOG, False
    parser.add_argument("paths", nargs="*", help=argparse.SUPPRESS)
    group: Any = parser

    def flag(*names: str, help: str = argparse.SUPPRESS) -> None:
        group.add_argument(*names, action="store_true", help=help)

    def count(*names: str, help: str, default: int | None = None) -> None:
        group.add_argument(*names, type=_count, metavar="N", default=default, help=help)

    def listed(dest: str, *names: str, metavar: str = "GLOB", help: str) -> None:
        group.add_argument(
            *names, action=_InOrder, dest=dest, default=[], metavar=metavar, help=help
        )

    for letter in _IMPLIED:
        flag(f"-{letter}")

    group = parser.add_argument_group("what to find")
    listed("given", "-e", "--regexp", metavar="PATTERN", help="a pattern; repeat it for several")
    listed("given", "-f", "--file", metavar="FILE", help="a file with a pattern on each line")
    flag("-F", "--fixed-strings", help="patterns are plain text")
    flag("-i", "--ignore-case", help="ignore case, in all of Unicode")
    flag("-w", "--word-regexp", help="match only whole words")
    flag("-x", "--line-regexp", help="match only whole lines")
    count("-m", "--max-count", help="stop reading a file after N lines with a match")

    group = parser.add_argument_group("where to look")
    listed("globs", "-g", "--glob", help="scan only such files, or with !GLOB leave them out")
    listed("globs", "--include", help="scan only files with such a name")
    listed("globs", "--exclude", help="leave out files with such a name")
    listed("globs", "--exclude-dir", help="leave out folders with such a name")
    flag("--gitignore", help="leave out .git, and what .gitignore files name")
    flag("-I", "--skip-binary", help="leave out files with a NUL near their start")
    flag("-z", "--search-zip", help="unpack gzip, bzip2, xz and Zstandard files")
    count("--max-expansion", default=200, help="with -z, a file may grow to N times its size (200)")
    flag("--raw", help="scan the bytes of files with a byte-order mark too")

    group = parser.add_argument_group("what to print")
    flag("--lines", help="print whole lines, not just the matches")
    count("-A", "--after-context", help="print whole lines, and N more after each")
    count("-B", "--before-context", help="print whole lines, and N more before each")
    count("-C", "--context", help="print whole lines, and N more on each side")
    flag("-c", "--count", help="print the number of matches in each file")
    flag("-l", "--files-with-matches", help="print the name of each file that has a match")
    flag("-L", "--files-without-match", help="print the name of each file that has none")
    flag("-q", "--quiet", help="print nothing, and stop at the first match")
    flag("-0", "--null", help="print names exactly, each followed by a NUL")
    flag("--json", help="print a JSON object on each line")
    when = ["auto", "always", "never"]
    group.add_argument("--color", choices=when, default="auto", help="auto means on a terminal")

    group = parser.add_argument_group("secrets")
    group.add_argument("--rules", metavar="FILE", help="find secrets with a gitleaks rule file")
    flag("--git", help="search the history of each PATH, which is a repository")
    flag("--sarif", help="print the findings as a SARIF log")
    flag("--reveal", help="print the secrets, which are otherwise redacted")

    add = parser.add_argument_group("where to run").add_argument
    add("--device", metavar="NAME", help="a device; see vyre devices")
    add("--scheduler", metavar="ADDRESS", help="share the work among a Dask cluster's workers")


def _shielded(words: Sequence[str]) -> Iterator[str]:
    """Hide from argparse the dashes that grep takes for text, as in `-e -----BEGIN`."""
    remaining = iter(words)
    for word in remaining:
        if word == "--":
            yield from (_SHIELD + rest for rest in remaining)
        elif found := _TAKES_TEXT.fullmatch(word):
            option, value = found.group(1, 2) if found[1] else found.group(3, 4)
            value = next(remaining, None) if value is None else value
            yield from [option] if value is None else [option, _SHIELD + value]
        else:
            yield "--color=auto" if word == "--color" else word


def _check_together(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    given = {name for name, value in vars(options).items() if value != parser.get_default(name)}
    for name, others in _CONFLICTS.items():
        for other in given.intersection(others.split() if name in given else ()):
            one, two = (_SPELLINGS.get(n, f"--{n.replace('_', '-')}") for n in (name, other))
            parser.error(f"{one} cannot be used with {two}")
    for name in () if "rules" in given else given & {"git", "sarif", "reveal"}:
        parser.error(f"--{name} needs --rules")


def parse(parser: argparse.ArgumentParser, words: Sequence[str]) -> argparse.Namespace:
    options = parser.parse_intermixed_args(list(_shielded(words)))
    _check_together(parser, options)
    paths = [path.removeprefix(_SHIELD) for path in options.paths]
    if not options.given and options.rules is None:
        if not paths:
            parser.error("give a pattern, or a file of them with -f")
        options.given = [("regexp", paths.pop(0))]
    # None stands for the current folder.
    options.paths = paths or ([None] if options.r or options.git or os.isatty(0) else ["-"])
    if ("file", "-") in options.given and "-" in options.paths:
        parser.error("standard input holds the patterns, so name the files to scan")
    return options


def run(options: argparse.Namespace) -> int:
    from vyre.cli.scan.command import scan  # The other commands do not need the scanner.

    return scan(options)
