"""Lines, columns and matched text for a file that is scanned part by part.

A match can become final long after its start has gone by, so the text is kept from the first
position that a later match could have. Past a limit it waits in a temporary file.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from vyre.scanner.annotations import HostArray
from vyre.scanner.files import Part
from vyre.scanner.newlines import newlines

_MAX_HELD = 64 << 20
_NEWLINE = ord("\n")


@dataclass
class _Stretch:
    start: int
    end: int
    text: HostArray | int  # Or its place in the temporary file.
    line: int  # The number of the line that holds its first byte, and where that line starts.
    line_start: int

    def line_after(self, head: HostArray) -> tuple[int, int]:
        """The same for the byte after `head`. Counting breaks is far quicker than listing them."""
        count, after = newlines(head)
        return self.line + count, self.start + after if count else self.line_start


class Trail:
    """Give it each part of one file; it then answers for that part's matches."""

    def __init__(self) -> None:
        self._stretches: deque[_Stretch] = deque()
        self._tail: _Stretch | None = None  # What the next part will need of the latest one.
        self._settled = 0
        self._latest: HostArray = np.empty(0, np.uint8)
        self._spill: IO[bytes] | None = None

    def add(self, part: Part) -> None:
        stretches, line, line_start = self._stretches, 1, 0
        if self._tail:
            stretches[-1] = self._tail
            line, line_start = self._tail.line_after(self._text(self._tail))
        while stretches and stretches[0].end <= self._settled:
            stretches.popleft()
        self._trim_spill()
        if stretches and part.offset - stretches[0].start > _MAX_HELD:
            self._spill_out(stretches[-1])
        end = part.offset + part.size
        stretches.append(whole := _Stretch(part.offset, end, part.text, line, line_start))
        self._settled, self._latest = part.settled, part.text_and_margin
        if not part.is_last:
            passed, kept = np.split(part.text, [max(part.settled - part.offset, 0)])
            self._tail = _Stretch(end - len(kept), end, kept.copy(), *whole.line_after(passed))

    def locate(self, starts: HostArray) -> tuple[HostArray, HostArray]:
        """The line, and the column in bytes, of each of some rising offsets. Both count from 1."""
        lines, columns = np.empty((2, len(starts)), np.int64)
        for stretch in self._stretches:
            own = slice(*starts.searchsorted([stretch.start, stretch.end]))
            if own.start < own.stop:
                text = self._text(stretch)[: starts[own][-1] - stretch.start]
                first = starts[own.start]
                line, line_start = stretch.line_after(text[: first - stretch.start])
                firsts = np.flatnonzero(text[first - stretch.start :] == _NEWLINE) + first + 1
                passed = firsts.searchsorted(starts[own], "right")
                lines[own] = line + passed
                columns[own] = starts[own] - np.append(line_start, firsts)[passed] + 1
        return lines, columns

    def read(self, start: int, end: int) -> Iterator[bytes]:
        """The text of a match, in portions of at most a block."""
        *earlier, last = (
            self._stretches if start < self._stretches[-1].start else [self._stretches[-1]]
        )
        for stretch in earlier:
            if stretch.start < end and start < stretch.end:
                yield self._text(
                    stretch, max(start, stretch.start), min(end, stretch.end)
                ).tobytes()
        if end > last.start:
            yield self._latest[max(start - last.start, 0) : end - last.start].tobytes()

    def close(self) -> None:
        self._stretches.clear()
        self._tail = None
        self._trim_spill()

    def _text(self, stretch: _Stretch, start: int | None = None, end: int = 0) -> HostArray:
        start, end = (stretch.start, stretch.end) if start is None else (start, end)
        if not isinstance(stretch.text, int):
            return stretch.text[start - stretch.start : end - stretch.start]
        assert self._spill
        self._spill.seek(stretch.text + start - stretch.start)
        return np.frombuffer(self._spill.read(end - start), np.uint8)

    def _spill_out(self, stretch: _Stretch) -> None:
        text = self._text(stretch)
        self._spill = self._spill or TemporaryFile()
        stretch.text = self._spill.seek(0, 2)
        self._spill.write(text.data)

    def _trim_spill(self) -> None:
        if self._spill and not any(isinstance(s.text, int) for s in self._stretches):
            self._spill.close()
            self._spill = None
