"""Literal scans of resident text, and of text on the host."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

import vyre as vy
from benchmarks.cuda import Prepared
from benchmarks.cuda.timing import host_seconds
from benchmarks.rows import Row, beside, memory, speed
from benchmarks.scanner_texts import literal_sets
from benchmarks.suite import Run, WrongResult

_TARGET = 1e12  # Bytes a second.
_RESIDENT, _ON_HOST, _TINY = 1 << 30, 1 << 28, 20_000


def _search(words: Sequence[str], text: bytes) -> Any:
    """Each word's own matches, which do not overlap, in the scanner's order."""
    patterns = [word.encode() for word in words]
    shortest, by_prefix = min(map(len, patterns)), defaultdict(list)
    for number, pattern in enumerate(patterns):
        by_prefix[pattern[:shortest]].append(number)
    found, resume = [], [0] * len(patterns)
    for start in range(len(text)):
        for number in by_prefix.get(text[start : start + shortest], ()):
            if start >= resume[number] and text.startswith(patterns[number], start):
                resume[number] = start + len(patterns[number])
                found.append((number, start, resume[number]))
    return np.array(found, np.int64).reshape(-1, 3)


def _checked(scanner: Any, text: Any, once: Any, period: int, title: str) -> str:
    shifts = np.arange(0, len(text), period)[:, None, None] * [0, 1, 1]
    found, expected = scanner.scan(text), (once + shifts).reshape(-1, 3)
    if not np.array_equal(np.stack([found[key] for key in found.dtype.names], 1), expected):
        raise WrongResult(f"{title}: the matches differ from those of a plain search")
    return f"{title}, {len(found):,} matches in {memory(len(text))}"


def _resident(title: str, scanner: Any, text: vy.Array, run: Run) -> Row:
    cost = host_seconds(partial(scanner.scan, text), run) / len(text)
    row = Row(f"{title} of resident text, with the host", speed(cost))
    return row.judged(f"at least {speed(1 / _TARGET)}", cost <= 1 / _TARGET)


def _on_host(title: str, scanner: Any, text: Any, target: vy.Array, run: Run) -> Row:
    calls = partial(scanner.scan, text), partial(target.copy_from, text)
    ours, upload = (host_seconds(call, run) / len(text) for call in calls)
    return beside(f"{title} of host text, with the host", ours, {"an upload": upload}, show=speed)


def prepare(name: str, run: Run) -> Iterator[Prepared]:
    source, book, sets = literal_sets()
    yield f"The scanner's text was {source}."
    # No word holds a line break, so no match spans two copies.
    book = (book[:_TINY] if run.quick else book) + b"\n"
    copies = [2 if run.quick else size // len(book) for size in (_RESIDENT, _ON_HOST)]
    whole = np.tile(np.frombuffer(book, np.uint8), copies[0])
    resident, on_host = vy.device("cuda").array(whole), whole[: copies[1] * len(book)]
    for title, words in list(sets.items())[: 1 if run.quick else None]:
        scanner = vy.Scanner(words, literal=True)
        check = partial(_checked, scanner, once=_search(words, book), period=len(book), title=title)
        yield partial(_resident, check(resident), scanner, resident, run)
        yield partial(_on_host, check(on_host), scanner, on_host, resident[: len(on_host)], run)
