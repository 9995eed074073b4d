"""What `vyre scan` should print, worked out with RE2, and ways to run the command."""

import json
import subprocess
import sys

import pytest
from scanner.exact_cases import ATOMS, expected, random_patterns

from vyre.cli.main import main
from vyre.scanner import schedule

COMMAND = [sys.executable, "-m", "vyre", "scan"]


@pytest.fixture
def scan(capfdbinary, tmp_path, monkeypatch):
    """Run the command in this process and in an empty folder: its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = main(["scan", *map(str, arguments)])
        except SystemExit as exit:
            status = exit.code
        return status, *(text.decode() for text in capfdbinary.readouterr())

    return run


def small_blocks(monkeypatch, size):
    choose = schedule.choose
    monkeypatch.setattr(schedule, "choose", lambda device: choose(device)._replace(block=size))


def start(*arguments, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes | options)


def with_e(patterns):
    return [word for pattern in patterns for word in ("-e", pattern)]


def records(output):
    return [json.loads(line) for line in output.split("\n")[:-1]]


def random_byte_patterns(rng, count):
    """RE2 has neither Unicode words nor stray bytes, but it has what (?-u) means."""
    atoms = [atom for atom in ATOMS if atom.isascii()]
    return [f"(?-u){p}" for p in random_patterns(rng, count, atoms) if isinstance(p, str)]


def _for_re2(pattern):
    return f"(?m){pattern[5:]}".encode() if pattern.startswith("(?-u)") else f"(?m){pattern}"


def expected_records(patterns, path, text):
    found = expected(list(map(_for_re2, patterns)), text)
    result, line, at = [], 1, 0
    for pattern, start, end in sorted(found, key=lambda match: (match[1], match[0])):
        line, at = line + text.count(b"\n", at, start), start
        place = {"path": path, "line": line, "column": start - text.rfind(b"\n", 0, start)}
        match = text[start:end].decode(errors="surrogateescape")
        result.append(place | {"pattern": pattern, "start": start, "end": end, "match": match})
    return result
