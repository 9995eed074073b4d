"""Replace each stretch of base64 or hex that stands for text with that text.

It is decoded where it stands, so that a rule still sees the name in `password: c2VjcmV0...`.
A stretch may also begin with other letters, as in a URL, or stand for binary data with text in it.
One that is not all text is therefore decoded at each alignment, and its long runs of text are kept.
"""

from __future__ import annotations

import string
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

import vyre as vy
from vyre import In, InOut, Out, i32, u8, u32

_HEX, _BASE64 = range(2)
_NAMES = "hex", "base64"
_DIGIT = "[A-Za-z0-9+/]"
_FULL_LINE = f"{_DIGIT}{{60}}(?:{_DIGIT}{{4}}|{_DIGIT}{{16}})?"
# Of two that overlap, the earlier wins. The first two are wrapped as xxd, base64 and PEM wrap them.
_FORMS = {
    r"(?m)(?:[0-9A-Fa-f]{60}\r?\n)+(?:[0-9A-Fa-f]{2})+\r?$": _HEX,
    rf"(?m)(?:{_FULL_LINE}\r?\n[ \t]*)+(?:[A-Za-z0-9+/=]{{4}})+\r?$": _BASE64,
    r"[0-9A-Fa-f]{32,}": _HEX,
    r"[\w/+-]{16,}={0,2}": _BASE64,
}
_RUN = 20  # Random bytes seldom have so much text in a row.
_ROOM = 3  # The bytes that a digit may give, at all alignments together.
_NO_DIGIT = 255
_VALUES = np.full((2, 256), _NO_DIGIT, u8)
for _digits in b"0123456789abcdef", b"0123456789ABCDEF":
    _VALUES[_HEX, list(_digits)] = range(16)
for _last in "+/", "-_":
    _digits = (string.ascii_uppercase + string.ascii_lowercase + string.digits + _last).encode()
    _VALUES[_BASE64, list(_digits)] = range(64)


@vy.kernel
def _decode(text: In[u8], spans: In[i32], values: In[u8], out: Out[u8], runs: InOut[i32]) -> None:
    """A span has an encoding, a start, an end and a place in `out`.

    A run has its span, start, end, place and size. Its row is its place divided by `_RUN`.
    """
    span = i32(vy.global_id())
    encoding, first, stop, place = spans[span, 0], spans[span, 1], spans[span, 2], spans[span, 3]
    width = u32(4 if encoding == _HEX else 6)
    for skipped in range(2 if encoding == _HEX else 4):
        bits, held, is_whole = u32(0), u32(0), skipped == 0
        start = end = after = i32(first + skipped)  # `after` is where the next byte starts.
        size = owed = sound = i32(0)  # The latest character needs more bytes, or all are sound.
        for k in range(first + skipped, stop + 1):
            byte = u32(0)  # It ends the last run.
            if k < stop:
                value = values[encoding, text[k]]
                if value == _NO_DIGIT:
                    continue
                bits, held = bits << width | u32(value), held + width
                if held < 8:
                    continue
                held -= 8
                byte = bits >> held & 0xFF
            starts = 9 <= byte <= 13 or 32 <= byte < 127 or 0xC2 <= byte <= 0xF4
            goes_on = 0x80 <= byte < 0xC0 if owed else starts
            if not goes_on:
                is_whole = is_whole and k == stop and not owed and held < width
                if is_whole or sound >= _RUN:
                    row = place // _RUN
                    runs[row, 0], runs[row, 1] = span, start
                    runs[row, 2] = stop if is_whole else end
                    runs[row, 3], runs[row, 4] = place, sound
                    place += sound
                size = owed = sound = i32(0)
            if goes_on or starts:
                start = start if size else after
                out[place + size] = u8(byte)
                size += 1
                more = 3 if byte >= 0xF0 else 2 if byte >= 0xE0 else 1 if byte >= 0xC2 else 0
                owed = i32(owed - 1 if owed else more)
                if not owed:
                    sound, end = size, i32(k + 1)
            after = i32(k if held else k + 1)
        if is_whole:
            break


class Layer(NamedTuple):
    """One round of decoding: where each stretch was, and where its text now is."""

    encodings: list[str]
    old: list[tuple[int, int]]
    starts: list[int]
    ends: list[int]

    def undone(self, start: int, end: int) -> tuple[int, int, str | None]:
        """The span that a span came from, and the encoding of the first stretch that it touches."""
        first, last = bisect_right(self.ends, start), bisect_left(self.starts, end) - 1
        shift = self.old[first - 1][1] - self.ends[first - 1] if first else 0
        if first > last:
            return start + shift, end + shift, None
        start = min(start + shift, self.old[first][0])
        return start, self.old[last][1] + max(end - self.ends[last], 0), self.encodings[first]


@cache
def _stretches() -> vy.Scanner:
    return vy.Scanner(_FORMS)


def decoded(texts: Sequence[bytes]) -> Iterator[tuple[int, bytes, Layer]]:
    """The number, new form and layer of each text that has something to decode."""
    found = _stretches().scan_many(texts)
    if not len(found):
        return
    origins = np.cumsum([0, *map(len, texts)])[found["text"]]
    kinds = np.array(list(_FORMS.values()))[found["pattern"]]
    places = _ROOM * np.cumsum(np.append(0, found["end"] - found["start"]))
    spans = np.stack([kinds, origins + found["start"], origins + found["end"], places[:-1]], 1)
    out, runs = np.empty(places[-1], u8), np.zeros((places[-1] // _RUN + 1, 5), i32)
    _decode[len(found)](np.frombuffer(b"".join(texts), u8), spans.astype(i32), _VALUES, out, runs)
    runs = runs[runs[:, 4] > 0]
    runs = runs[runs[:, 1].argsort(kind="stable")]
    own = runs[:, 0]
    is_part = (runs[:, 1:3] != spans[own, 1:3]).any(1)
    edges = runs[:, 1:3] - origins[own, None]
    rows = np.column_stack([found["text"][own], edges, kinds[own], runs[:, 3:], is_part])
    for number, group in groupby(rows.tolist(), lambda row: row[0]):
        text, layer, new, at = texts[number], Layer([], [], [], []), bytearray(), 0
        for _, start, end, kind, place, size, is_cut in group:
            if start >= at:
                # The digits beside a run, and the x of 0x, are no part of its words.
                gap = b" " if is_cut or text[start - 1 : start].isalnum() else b""
                run = gap + out[place : place + size].tobytes() + gap
                new += text[at:start] + run
                values = _NAMES[kind], (start, end), len(new) - len(run), len(new)
                for column, value in zip(layer, values, strict=True):
                    column.append(value)  # type: ignore[attr-defined]
                at = end
        yield number, bytes(new + text[at:]), layer
