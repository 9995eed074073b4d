"""Give matches their lines, columns and text, in batches of modest size."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from vyre.api.kernel import kernel
from vyre.cli.scan.events import COLUMN, END, LINE, PATTERN, SEPARATOR, START, LongMatch, Matches
from vyre.frontend.annotations import In, InOut, Out, i64, u8, u64
from vyre.frontend.intrinsics import clz, popcount, unpack
from vyre.frontend.source import func
from vyre.library import Int32
from vyre.runtime import registry
from vyre.runtime.arguments import HostArray
from vyre.scanner.files import Part
from vyre.scanner.trail import Trail

_ROWS, _TEXT = 1 << 14, 1 << 18  # The most that a batch holds.
_WINDOW = 8 << 20  # Of the text of earlier parts.
# A cursor: an offset, its line and where that starts, then the rows and bytes of the last batch.
_AT, _LINE, _LINE_START, _DONE, _USED = range(5)
_NEWLINE = ord("\n")
_NEWLINES, _LOW_BITS = 0x0101010101010101 * _NEWLINE, 0x7F7F7F7F7F7F7F7F


@func
def _breaks(text: In[u8], at: Int32, stop: Int32) -> tuple[Int32, Int32]:
    """How many line breaks lie between two places, and the place after the last."""
    count = after = Int32(0)
    while at + 8 <= stop:
        word = unpack(u64, text, at) ^ _NEWLINES
        zeros = ~((word & _LOW_BITS) + _LOW_BITS | word | _LOW_BITS)  # Top bits of its 0 bytes.
        count += Int32(popcount(zeros))
        at += 8
        after = at - (Int32(clz(zeros)) >> 3) if zeros != 0 else after
    for k in range(at, stop):
        if text[k] == _NEWLINE:
            count, after = count + 1, k + 1
    return count, after


@kernel
def _describe(
    text: In[u8], origin: i64, matches: In[i64], cursor: InOut[i64], rows: Out[i64], texts: Out[u8]
) -> None:
    """It stops at a match that passes the end of `text`, or finds `texts` full."""
    at, line, line_start = Int32(cursor[_AT] - origin), cursor[_LINE], cursor[_LINE_START]
    done = used = Int32(0)
    while done < len(rows):
        start, end = matches[done, 1], matches[done, 2]
        stop = Int32(min(start - origin, len(text)))
        count, after = _breaks(text, at, stop)
        at, line, line_start = stop, line + count, origin + after if count else line_start
        rows[done, LINE], rows[done, COLUMN] = line, start - line_start + 1
        rows[done, PATTERN], rows[done, START], rows[done, END] = matches[done, 0], start, end
        if end - origin > len(text) or used + end - start >= len(texts):
            break
        length = Int32(end - start)
        for k in range(length):
            texts[used + k] = text[at + k]
        texts[used + length] = SEPARATOR
        done, used = done + 1, used + length + 1
    cursor[_AT], cursor[_LINE], cursor[_LINE_START] = origin + at, line, line_start
    cursor[_DONE], cursor[_USED] = done, used


def describe(found: HostArray, part: Part, trail: Trail | None) -> Iterator[Matches | LongMatch]:
    """Some of the matches of `part`. The trail has been given it, unless it is the whole file."""
    if not len(found):
        return
    matches = found.view(np.int64).reshape(-1, 3)
    at, line, line_start = 0, 1, 0
    if trail:
        (line,), (column,) = trail.locate(matches[:1, 1])
        at = int(matches[0, 1])
        line_start = at - column + 1
    cursor, texts = np.array([at, line, line_start, 0, 0]), np.empty(_TEXT, np.uint8)
    origin, text = 0, texts[:0]
    while len(matches):
        if not trail or at >= part.offset:
            origin, text = part.offset, part.text_and_margin
        elif at + _TEXT > origin + len(text):
            origin, text = at, np.frombuffer(b"".join(trail.read(at, at + _WINDOW)), np.uint8)
        rows = np.empty((min(len(matches), _ROWS), 5), np.int64)
        with registry.device("cpu"):
            _describe[1](text, origin, matches, cursor, rows, texts)
        at, _, _, done, used = cursor.tolist()
        if done:
            yield Matches(rows if done == len(rows) else rows[:done].copy(), texts[:used].tobytes())
        elif (end := int(rows[0, END])) - at >= _TEXT and rows[0, START] == at:
            portions = trail.read(at, end) if trail else [text[at:end].tobytes()]
            yield LongMatch(rows[:1].copy(), portions)
            done = 1
        matches = matches[done:]
