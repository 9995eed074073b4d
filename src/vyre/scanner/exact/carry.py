"""What one block of a stream leaves to the next: live threads, and matches that they may replace.

A match is final once no live thread of its pattern started at or before its start. No text is
kept, so a match may be as long as the stream.
"""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.scanner.exact.shares import Columns
from vyre.scanner.exact.symbols import END

_NEVER = 2**63 - 1


def no_rows() -> Columns:
    return np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0, np.int64)


class Carry:
    """Its offsets count from the start of the first block. Each block's call updates it."""

    def __init__(self) -> None:
        self.byte_before = END
        self.patterns, self._starts, self._states = no_rows()
        self._consumed = 0
        # For each pattern, arrays of shape (2, matches), in order.
        self._held: dict[int, deque[NDArray[np.int64]]] = {}

    @property
    def undecided(self) -> int:
        """No match that is still to come starts more than this many bytes back."""
        return self._consumed - int(self._starts.min(initial=self._consumed))

    def threads(self) -> NDArray[np.int32]:
        """Starts and states for a kernel. A start is a negative index into the distinct ones."""
        if not len(self.patterns):
            return np.empty((2, 0), np.int32)
        distinct, rank = np.unique(self._starts, return_inverse=True)
        return np.array([rank - len(distinct), self._states], np.int32)

    def advance(self, matches: Columns, alive: Columns, begin: int, end: int) -> Columns:
        """Take in a block's matches and threads, and return the matches that are now final."""
        shift = self._consumed - begin
        if len(self.patterns):
            distinct = np.unique(self._starts) - shift
            for starts in matches[1], alive[1]:
                early = np.flatnonzero(starts < 0)
                starts[early] = distinct[starts[early]]
        self.patterns, self._starts, self._states = alive[0], alive[1] + shift, alive[2]
        self._consumed += end - begin
        if not (len(self.patterns) or self._held):
            return matches

        owners, firsts = np.unique(self.patterns, return_index=True)
        oldest = dict(zip(owners.tolist(), self._starts[firsts].tolist(), strict=True))
        patterns, starts, ends = matches
        lasts = patterns.searchsorted(owners, "right") - 1
        unsettled = set(self._held)
        if len(patterns):
            at_risk = (patterns[lasts] == owners) & (starts[lasts] + shift >= self._starts[firsts])
            unsettled.update(owners[at_risk].tolist())
        if not unsettled:
            return matches

        parts: list[tuple[Any, ...]] = []
        done = 0
        for pattern in sorted(unsettled):
            first, last = patterns.searchsorted(np.array([pattern, pattern + 1], patterns.dtype))
            parts.append(tuple(column[done:first] for column in matches))
            limit = oldest.get(pattern, _NEVER)
            held = self._held.pop(pattern, deque())
            if first < last:
                _drop_from(held, starts[first] + shift)
            for spans in _take_before(held, limit):
                parts.append((np.full(spans.shape[1], pattern, np.int32), *(spans - shift)))
            final = first + starts[first:last].searchsorted(min(limit - shift, _NEVER))
            parts.append(tuple(column[first:final] for column in matches))
            if final < last:
                held.append(np.array([starts[final:last], ends[final:last]]) + shift)
            if held:
                self._held[pattern] = held
            done = last
        parts.append(tuple(column[done:] for column in matches))
        return joined(parts)


def joined(parts: list[Any]) -> Columns:
    first, second, third = (np.concatenate(column) for column in zip(*parts, strict=True))
    return first, second, third


def _drop_from(held: deque[NDArray[np.int64]], start: int) -> None:
    while held and held[-1][0, -1] >= start:
        spans = held.pop()
        if kept := spans[0].searchsorted(start):
            held.append(spans[:, :kept])


def _take_before(held: deque[NDArray[np.int64]], start: int) -> list[NDArray[np.int64]]:
    taken = []
    while held and held[0][0, 0] < start:
        spans = held.popleft()
        count = spans[0].searchsorted(start)
        taken.append(spans[:, :count])
        if count < spans.shape[1]:
            held.appendleft(spans[:, count:])
    return taken
