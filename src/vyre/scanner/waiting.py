"""Matches wait here until no undecided one can precede or replace them.

Those that start in their own block form a queue, which goes to a temporary file past a limit. The
others are *late*: a block has at most one for each pattern, and it replaces that pattern's matches
that start within it.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np

from vyre.scanner.annotations import HostArray

NO_MATCHES = np.empty((0, 3), np.int64)
_MAX_HELD = 1 << 20  # Matches.


def in_order(parts: Sequence[HostArray]) -> HostArray:
    """Merge sets of matches, by start and then by pattern."""
    matches = np.concatenate(parts)
    if len(matches) == 0:
        return matches
    pattern, start = matches[:, 0], matches[:, 1] - matches[:, 1].min()
    # A stable sort is quick on runs that are in order already.
    return matches.take(np.argsort(start * (pattern.max() + 1) + pattern, kind="stable"), 0)


def _not_replaced(matches: HostArray, late: HostArray) -> HostArray:
    if not (len(matches) and len(late)):
        return matches
    low, high = matches[0, 1], matches[-1, 1] + 1
    edges = np.sort((late[:, 1:].clip(low, high) + late[:, :1] * (high - low)).ravel())
    # A pattern's late matches are disjoint, so a start in one is past an odd number of edges.
    passed = edges.searchsorted(matches[:, 1] + matches[:, 0] * (high - low), "right")
    return matches.compress(passed & 1 == 0, 0)


class _Batch(NamedTuple):
    """The matches that start from `low` to `high`, in one block."""

    low: int
    high: int
    size: int
    rows: HostArray | int  # Or their place in the temporary file.


class Waiting:
    def __init__(self) -> None:
        self.settled = 0  # The matches that start before this have been taken.
        self._batches: deque[_Batch] = deque()
        self._late = NO_MATCHES
        self._held = 0
        self._spill: IO[bytes] | None = None

    def add(self, matches: HostArray, low: int, high: int) -> None:
        """The matches, in order, of the block from `low` to `high`."""
        if count := matches[:, 1].searchsorted(low):
            late, matches = matches[:count], matches[count:]
            self._late = in_order([_not_replaced(self._late, late), late])
        if len(matches):
            self._batches.append(_Batch(low, high, len(matches), matches))
            self._held += len(matches)

    def take(self, settled: int) -> Iterator[tuple[HostArray, bool]]:
        """Those that start before `settled`, a block's at a time, and whether they are the last."""
        batches, is_last = self._batches, False
        while not is_last:
            matches, limit = NO_MATCHES, max(settled, self.settled)
            if batches and batches[0].low < settled:
                high, rows = batches[0].high, self._read(batches.popleft())
                matches, rest = np.split(rows, [rows[:, 1].searchsorted(settled)])
                if len(rest):
                    batches.appendleft(_Batch(int(rest[0, 1]), high, len(rest), rest.copy()))
                    self._held += len(rest)
                elif batches and batches[0].low < settled:
                    limit = high
            if len(late := self._late):
                first, last = late[:, 1].searchsorted([self.settled, limit])
                matches = _not_replaced(matches, late)
                matches = in_order([matches, late[first:last]]) if first < last else matches
                self._late = late[late[:, 2] > limit]
            self.settled, is_last = limit, limit >= settled
            yield matches, is_last
        if not batches:
            self.close()
        elif self._held > _MAX_HELD and not isinstance(batches[-1].rows, int):
            batches.append(self._written(batches.pop()))

    def close(self) -> None:
        if self._spill:
            self._spill.close()
            self._spill = None

    def _written(self, batch: _Batch) -> _Batch:
        rows = self._read(batch) - (0, batch.low, batch.low)
        self._spill = self._spill or TemporaryFile()
        place = self._spill.seek(0, 2)
        self._spill.write(rows.astype(np.int32).data)
        return batch._replace(rows=place)

    def _read(self, batch: _Batch) -> HostArray:
        """The rows of a batch that has left the queue."""
        if not isinstance(batch.rows, int):
            self._held -= len(batch.rows)
            return batch.rows
        assert self._spill
        self._spill.seek(batch.rows)
        rows = np.frombuffer(self._spill.read(12 * batch.size), np.int32).reshape(-1, 3)
        return rows + np.array([0, batch.low, batch.low], np.int64)
