"""What one block of a stream leaves to the next: live threads.

A match is final once no live thread of its pattern started at or before its start. No text is
kept, so a match may be as long as the stream.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.scanner.exact.shares import Columns
from vyre.scanner.exact.symbols import END


def no_rows() -> Columns:
    return np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0, np.int64)


class Carry:
    """Its offsets count from the start of the first block. Each block's call updates it."""

    def __init__(self) -> None:
        self.byte_before = END
        self.patterns, self._starts, self._states = no_rows()
        self._consumed = 0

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

    def advance(self, matches: Columns, alive: Columns, begin: int, end: int) -> None:
        """Take in a block's threads, and give its matches from earlier threads their starts."""
        shift = self._consumed - begin
        if len(self.patterns):
            distinct = np.unique(self._starts) - shift
            for starts in matches[1], alive[1]:
                early = np.flatnonzero(starts < 0)
                starts[early] = distinct[starts[early]]
        self.patterns, self._starts, self._states = alive[0], alive[1] + shift, alive[2]
        self._consumed += end - begin


def joined(parts: list[Any]) -> Columns:
    first, second, third = (np.concatenate(column) for column in zip(*parts, strict=True))
    return first, second, third
