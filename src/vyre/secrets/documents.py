"""Texts of any length, cut into windows that fit in memory."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from vyre.errors import ArgumentError, Code

WINDOW, OVERLAP = 16 << 20, 1 << 20
_SUBSTITUTE = 0x1A
_STARTS_A_CHARACTER = bytes([*range(0x80), *range(0xC0, 0x100)])


@dataclass(eq=False)
class Document:
    """A text to search, as an iterable of bytes-like `chunks` that is read once, in its turn.

    Rules and allowlists test its `path` and `commit`. `line` is the number of its first line.
    With `added`, which has ranges of lines in order, only a match that touches one is reported.
    All lines count, though, if the rules tell `path` from each of the `old_paths` that it had.
    """

    chunks: Iterable[bytes] = field(repr=False)
    path: str = ""
    commit: str = ""
    line: int = 1
    added: Sequence[range] | None = None
    old_paths: Sequence[str] = ()


def well_formed(data: bytes) -> bytes:
    """To gitleaks a byte that is not UTF-8 is a character like any other, so make it one."""
    if data.isascii():
        return data
    marked = np.frombuffer(data.decode(errors="surrogateescape").encode(errors="replace"), np.uint8)
    return np.where(marked == np.frombuffer(data, np.uint8), marked, _SUBSTITUTE).tobytes()


@dataclass(eq=False)
class Window:
    """It reports the matches that start in `own`. The rest is there for their context."""

    document: Document
    data: bytes
    own: range
    line: int  # Of its first byte, and the bytes and characters before that on the same line.
    bytes_before: int = 0
    characters_before: int = 0

    @cached_property
    def text(self) -> bytes:
        return well_formed(self.data)

    @cached_property
    def _continuations(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.frombuffer(self.data, np.uint8) & 0xC0 == 0x80)

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.data)

    def touches(self, lines: Sequence[range], start: int, end: int) -> bool:
        first = self.line + self.lines.around(start, end)[0]
        last = first + self.data.count(b"\n", start, end)
        k = bisect_right(lines, first, key=lambda run: run.stop)
        return k < len(lines) and lines[k].start <= last

    def place(self, at: int) -> tuple[int, int, int]:
        """The line of an offset, and its column in bytes and in characters."""
        passed, start, _ = self.lines.around(at, at + 1)
        column = at - start + 1
        first, last = self._continuations.searchsorted([start, at]).tolist()
        before = (0, 0) if passed else (self.bytes_before, self.characters_before)
        return self.line + passed, before[0] + column, before[1] + column - (last - first)


class Lines:
    def __init__(self, text: bytes) -> None:
        breaks = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
        self._edges = np.concatenate([[-1], breaks, [len(text)]])

    def around(self, start: int, end: int) -> tuple[int, int, int]:
        """How many lines come before a span, and the start and end of those that it touches."""
        first, last = self._edges.searchsorted([start, max(end - 1, start)]).tolist()
        return first - 1, int(self._edges[first - 1]) + 1, int(self._edges[last])


def _as_bytes(chunk: bytes) -> memoryview:
    try:
        return memoryview(chunk).cast("B")
    except TypeError:
        message = f"a text to search must be bytes, not {type(chunk).__name__}"
        raise ArgumentError(
            Code.ARGUMENT_TYPE, message, "encode it, or read it as bytes."
        ) from None


def windows(document: Document) -> Iterator[Window]:
    """At least one."""
    held, lead, line, before = bytearray(), 0, document.line, (0, 0)
    for chunk in map(_as_bytes, document.chunks):
        for at in range(0, len(chunk), WINDOW):
            held += chunk[at : at + WINDOW]
            while len(held) > (stop := lead + WINDOW) + OVERLAP:
                yield Window(
                    document, bytes(held[: stop + OVERLAP]), range(lead, stop), line, *before
                )
                gone, lead = stop - OVERLAP, OVERLAP
                start = held.rfind(b"\n", 0, gone) + 1
                line, before = line + held.count(b"\n", 0, gone), (0, 0) if start else before
                characters = (
                    gone - start - len(held[start:gone].translate(None, _STARTS_A_CHARACTER))
                )
                before = before[0] + gone - start, before[1] + characters
                del held[:gone]
    yield Window(document, bytes(held), range(lead, len(held)), line, *before)
