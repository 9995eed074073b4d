"""The host's side of capture groups. A pattern's tables are built when it first has a match."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from vyre import Array
from vyre.errors import ArgumentError, Code
from vyre.library import current_device, enters_devices
from vyre.scanner.annotations import HostArray
from vyre.scanner.exact import captures, tables
from vyre.scanner.exact.symbols import LOOKS_BEHIND
from vyre.scanner.hosting import place
from vyre.scanner.many import Batch
from vyre.scanner.patterns import Written
from vyre.scanner.syntax.parser import tree_with_captures

_STRETCH = 1 << 24  # The matches that start within so many bytes share a launch.
_MOST_ROWS = 1 << 22  # Of all the lanes' memory.
MAX_MATCH = 1 << 30  # The kernel's positions have 31 bits.
_FIX = "pass rows of what this scanner found in this data."


def _columns(matches: Any, *names: str) -> HostArray:
    fields = getattr(getattr(matches, "dtype", None), "names", None) or ()
    if not set(names) <= set(fields) or matches.ndim != 1:
        message = f"matches must be an array with the fields {', '.join(names)}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "pass what scan gave, or a slice of it.")
    return np.stack([matches[name] for name in names]).astype(np.int64)


def _refuse_any(is_wrong: HostArray, rows: HostArray, problem: str, fix: str = _FIX) -> None:
    if is_wrong.any():
        message = f"matches[{rows[is_wrong.argmax()]}] {problem}"
        raise ArgumentError(Code.ARGUMENT_RANGE, message, fix)


class Groups:
    def __init__(self, patterns: Written, ignore_case: bool, counts: dict[int, int]) -> None:
        self._patterns, self._ignore_case, self._counts = patterns, ignore_case, counts
        self._most = max(counts.values(), default=0)
        self._tables: dict[tuple[int, Any], Any] = {}

    def in_text(self, text: Any, matches: Any) -> HostArray:
        columns = _columns(matches, "pattern", "start", "end")
        spans, rows = self._blank(columns), np.arange(len(matches))
        self._fill(spans, rows, text, columns, np.zeros_like(rows), np.full_like(rows, len(text)))
        return spans

    def in_batches(self, batches: Iterable[Batch], matches: Any) -> HostArray:
        columns = _columns(matches, "pattern", "start", "end", "text")
        spans, order, count = self._blank(columns), columns[3].argsort(kind="stable"), 0
        owners = columns[3, order]
        for first, text, bounds in batches:
            count = first + len(bounds) - 1
            rows = order[slice(*owners.searchsorted([first, count]))]
            own = columns[3, rows] - first
            self._fill(spans, rows, text, columns[:3, rows], bounds[own], bounds[own + 1])
        _refuse_any((owners < 0) | (owners >= count), order, f"is in none of the {count:,} texts")
        return spans

    def _blank(self, columns: HostArray) -> HostArray:
        spans = np.full((columns.shape[1], self._most + 1, 2), captures.ABSENT, np.int64)
        spans[:, 0] = columns[1:3].T
        return spans

    def _fill(
        self,
        spans: HostArray,
        rows: HostArray,
        text: Any,
        columns: HostArray,
        lows: HostArray,
        highs: HostArray,
    ) -> None:
        """Each of these rows has its offsets counted within `text[low:high]`."""
        numbers, starts, ends = columns
        is_unknown = (numbers < 0) | (numbers >= len(self._patterns.texts))
        _refuse_any(is_unknown, rows, "names no pattern of the scanner")
        is_outside = (starts < 0) | (ends < starts) | (ends > highs - lows)
        _refuse_any(is_outside, rows, "lies outside the data")
        places = np.stack([lows, lows + starts, lows + ends, highs], 1)
        wanted = np.flatnonzero(np.isin(numbers, list(self._counts)))
        is_long, fix = (ends - starts)[wanted] > MAX_MATCH, "leave that row out."
        _refuse_any(is_long, rows[wanted], f"has groups, and more than {MAX_MATCH:,} bytes", fix)
        keys = numbers[wanted] << 32 | places[wanted, 1] // _STRETCH
        order = keys.argsort(kind="stable")
        for own in np.split(wanted[order], np.flatnonzero(np.diff(keys[order])) + 1):
            if len(own):
                number = int(numbers[own[0]])
                low = max(int(places[own, 1].min()) - LOOKS_BEHIND, 0)
                part = text[low : int(places[own, 2].max()) + LOOKS_BEHIND]
                found = self._spans(number, part, (places[own] - low).clip(0, len(part)))
                is_wrong = found[:, 0, 0] == captures.NO_MATCH
                _refuse_any(is_wrong, rows[own], f"is no match of pattern {number} in the data")
                shifted = found + (low - lows[own, None, None])
                spans[rows[own], 1 : found.shape[1] + 1] = np.where(found < 0, found, shifted)

    @enters_devices
    def _spans(self, number: int, text: Any, places: HostArray) -> HostArray:
        with text.device if isinstance(text, Array) else current_device() as chosen:
            if (number, chosen) not in self._tables:
                pattern, dialect = self._patterns.texts[number], self._patterns.dialect
                tree = tree_with_captures(pattern, number, self._ignore_case, dialect)
                self._tables[number, chosen] = place(chosen, tables.build([tree], [number]))
            patterns, states, sets, _ = self._tables[number, chosen]
            spans = np.empty((len(places), self._counts[number], 2), np.int32)
            each, most = captures.PARTS * len(states), 4096 if chosen.capabilities.is_gpu else 64
            lanes = max(min(spans.size // 2, _MOST_ROWS // each, most), 1)
            text = text if isinstance(text, Array) else place(chosen, np.ascontiguousarray(text))
            memory = chosen.empty((lanes * each, 3), np.int32)
            arguments = text, places.astype(np.int32), lanes, memory, spans
            captures.find_spans[lanes](patterns, states, sets, *arguments)
        return spans
