"""What one block of a stream leaves to the next: live threads.

A match is final once no live thread of its pattern started at or before its start. No text is
kept, so a match may be as long as the stream.
"""

from __future__ import annotations

import numpy as np

from vyre.scanner.annotations import HostArray
from vyre.scanner.blocks import Block
from vyre.scanner.exact.symbols import END, LOOKS_BEHIND, remembered


class Carry:
    """Its threads are rows of a pattern, a start and a state. Starts count from the next block."""

    def __init__(self) -> None:
        self.byte_before = END
        self._threads: HostArray = np.empty((0, 3), np.int64)
        self._starts = self.patterns = np.empty(0, np.int64)  # The distinct ones, in order.

    @property
    def undecided(self) -> int:
        """No match that is still to come starts more than this many bytes back."""
        return -int(self._starts[0]) if len(self._starts) else 0

    def threads(self) -> HostArray:
        """For a kernel, in which a start is a negative index into the distinct ones."""
        rows = self._threads.astype(np.int32)
        rows[:, 1] = self._starts.searchsorted(self._threads[:, 1]) - len(self._starts)
        return rows

    def advance(self, matches: HostArray, alive: HostArray, block: Block) -> None:
        """Take in a block's threads, and give its matches from earlier threads their starts."""
        for starts in (matches[:, 1], alive[:, 1]) if len(self._starts) else ():
            early = np.flatnonzero(starts < 0)
            starts[early] = self._starts[starts[early]]
        self._threads = alive[alive[:, 0].argsort(kind="stable")] - (0, block.stop, 0)
        self.patterns, self._starts = (
            np.array(sorted({*column}), np.int64) for column in self._threads.T[:2].tolist()
        )
        if not block.goes_on:
            self.byte_before = END
            return
        latest = block.text[max(block.stop - LOOKS_BEHIND, int(block.bounds[-2])) : block.stop]
        earlier = END if len(block.bounds) > 2 else self.byte_before
        self.byte_before = remembered(earlier, np.asarray(latest).tobytes())
