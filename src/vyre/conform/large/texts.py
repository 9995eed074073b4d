"""The scanner on megabytes of text, beside Python's `re`."""

from __future__ import annotations

import re
from functools import partial

import numpy as np

from vyre.conform.checks import expect
from vyre.conform.large.inputs import Checks
from vyre.runtime.device import Device
from vyre.scanner.scanner import Scanner

_MOST_BYTES = 2**22 + 1013
_ALPHABET = np.frombuffer(b"etaoinshrdlucmfwypeta    0123AB_\n\0\xff", np.uint8)
_EXPRESSIONS = [rb"tok_[0-9]{4}", rb"\b[a-z]+ing\b", rb"(?s)BEGIN.*?END", rb"[A-Z]{3}[0-9]+"]
_PLANTED = [b"tok_1234", b" scanning ", b"BEGIN", b"END", b"tok_123"]


def _words(count: int, shortest: int, longest: int) -> list[bytes]:
    rng = np.random.default_rng(count)
    lengths = rng.integers(shortest, longest + 1, count)
    return [rng.choice(_ALPHABET, length).tobytes() for length in lengths]


def _text(size: int, words: list[bytes]) -> bytes:
    """Words lie at random, across each multiple of 4,096, in a dense stretch, and at both ends."""
    rng = np.random.default_rng(0)
    text = bytearray(rng.choice(_ALPHABET, size).tobytes())
    places = [*rng.integers(0, size, size // 500), *range(size // 3, size // 3 + size // 50, 20)]
    places += [max(0, start - k % 19) for k, start in enumerate(range(0, size, 4096))]
    for place, number in zip(places, rng.integers(0, len(words), len(places)), strict=True):
        text[place : place + len(words[number])] = words[number]
    return bytes(text) + words[0]


def _scans(patterns: list[bytes], planted: list[bytes], device: Device, size: int) -> None:
    is_literal = patterns is planted
    scanner, text = Scanner(patterns, is_literal), _text(min(size, _MOST_BYTES), planted)
    searches = [re.compile(re.escape(each) if is_literal else each) for each in patterns]
    resident = device.array(text)
    for key in np.s_[:], np.s_[3:-1]:
        part = text[key]
        spans = sorted(
            (match.start(), number, match.end())
            for number, search in enumerate(searches)
            for match in search.finditer(part)
        )
        for name, source in ("resident", resident[key]), ("host", part):
            found = scanner.scan(source)
            rows = np.stack([found["start"], found["pattern"], found["end"]], 1)
            what = f"in {len(part):,} bytes of {name} text, the table of matches"
            expect(rows, np.array(spans, rows.dtype).reshape(-1, 3), what)


def checks() -> Checks:
    for count, shortest, longest in (5, 5, 8), (6, 2, 3), (200, 4, 12), (150, 16, 40):
        words = _words(count, shortest, longest)
        yield f"{count} literals of {shortest} to {longest} bytes", partial(_scans, words, words)
    yield "regular expressions", partial(_scans, _EXPRESSIONS, _PLANTED)
