"""Whole lines around the matches of a file that is scanned part by part.

Beside the text that may yet be printed lies a mask, with a 1 for each byte of a match. A line is
decided once it has ended and no later match can start in it.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

import vyre as vy
from vyre import In, Out, i64, u8
from vyre.cli.scan.events import Line, Lines
from vyre.errors import Code, InputError
from vyre.scanner.files import Part

_MAX_HELD = 64 << 20
_BATCH = 1 << 18  # About the bytes of one event.


@vy.kernel
def _mark(matches: In[i64], origin: i64, mask: Out[u8]) -> None:
    reach = i64(0)
    for row in range(len(matches)):
        start, end = matches[row, 1] - origin, matches[row, 2] - origin
        for k in range(max(start, reach), end):
            mask[k] = 1
        reach = max(reach, end)


class Context:
    """Give it each part of one file, until it `is_done` or has an `error`."""

    def __init__(self, name: str, before: int, after: int, most: int | None) -> None:
        self._name, self._before, self._after, self._left = name, before, after, most
        self._text, self._mask = bytearray(), bytearray()
        self._origin = 0  # Of both, in the file.
        self._is_cut = False  # Whether text that might have been printed is lost before that.
        self._at, self._line = 0, 1  # The first line that is not decided.
        self._owed = 0  # Lines that are still to follow a match.
        self.error: InputError | None = None

    @property
    def is_done(self) -> bool:
        return self.error is not None or (self._left == 0 and not self._owed)

    def add(self, part: Part) -> Iterator[Lines]:
        batch: list[Line] = []
        size = 0
        try:
            for line in self._lines(part):
                batch.append(line)
                if (size := size + len(line.text) + 64) > _BATCH:
                    yield Lines(batch)
                    batch, size = [], 0
        except InputError as error:
            self.error = error.with_traceback(None)
        if batch:
            yield Lines(batch)

    def _too_long(self) -> InputError:
        message = f"{self._name!r} has a line that takes over {_MAX_HELD:,} bytes with its context"
        return InputError(Code.SCAN_LIMIT, message, "print only its matches, or pass -I.")

    def _take(self, part: Part) -> None:
        self._text += part.text.data
        matches = part.matches
        reach = int(matches["end"].max(initial=0)) - self._origin
        self._mask += bytes(max(max(len(self._text), reach) - len(self._mask), 0))
        if len(matches):
            if matches["start"][0] < self._origin:
                raise self._too_long()
            with vy.device("cpu"):
                _mark[1](matches.view(np.int64).reshape(-1, 3), self._origin, self._mask)

    def _back(self, at: int, floor: int) -> tuple[int, int]:
        """Where the context of the line at `at` begins, and how many lines it has."""
        count = 0
        while count < self._before and at > floor:
            at, count = max(self._text.rfind(b"\n", floor, at - 1) + 1, floor), count + 1
        return at, count

    def _lines(self, part: Part) -> Iterator[Line]:
        self._take(part)
        text, mask, at = self._text, self._mask, self._at
        settled = max(part.settled - self._origin, 0)
        stop = len(text) if part.is_last else max(text.rfind(b"\n", at, settled) + 1, at)
        floor = 0  # What lies before this has been printed.
        while at < stop and not self.is_done:
            if not self._owed:
                if (first := mask.find(1, at, stop)) < 0:
                    break
                start, count = self._back(here := text.rfind(b"\n", 0, first) + 1, floor)
                self._line += text.count(b"\n", at, here) - count
                at, self._owed = start, count + 1
            if self._is_cut and at == 0:
                raise self._too_long()
            end = text.find(b"\n", at, stop) + 1 or stop
            column = max(mask.find(1, at, end) + 1 - at, 0) if self._left != 0 else 0
            self._owed = self._after if column else self._owed - 1
            if column and self._left:
                self._left -= 1
            own = bytes(text[at:end]).removesuffix(b"\n")
            yield Line(self._line, column, own, bytes(mask[at : at + len(own)]) if column else b"")
            at, floor, self._line = end, end, self._line + 1
        if not (part.is_last or self.is_done):
            self._line += text.count(b"\n", at, stop)
            self._forget(stop, self._back(stop, floor)[0])

    def _forget(self, at: int, needed: int) -> None:
        """Drop what comes before `needed`, and more if too much would be left."""
        dropped = max(needed, len(self._text) - _MAX_HELD)
        if dropped > at:
            if self._owed or self._mask.find(1, at, dropped) >= 0:
                raise self._too_long()
            self._line += self._text.count(b"\n", at, dropped)
        if dropped:
            self._is_cut = dropped > needed
        del self._text[:dropped], self._mask[:dropped]
        self._origin, self._at = self._origin + dropped, max(at - dropped, 0)
