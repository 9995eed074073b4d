"""Replace each stretch of base64 or hex that stands for text with that text.

It is decoded where it stands, so that a rule still sees the name in `password: c2VjcmV0...`.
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
from vyre import In, Out, i32, u8, u32

_HEX, _BASE64 = range(2)
_NAMES = "hex", "base64"
_DIGIT = "[A-Za-z0-9+/]"
# Of two that overlap, the earlier wins. The first two are wrapped as xxd, base64 and PEM wrap them.
_FORMS = {
    r"(?m)(?:[0-9A-Fa-f]{60}\r?\n)+(?:[0-9A-Fa-f]{2})+\r?$": _HEX,
    rf"(?m)(?:{_DIGIT}{{64}}(?:{_DIGIT}{{12}})?\r?\n[ \t]*)+(?:[A-Za-z0-9+/=]{{4}})+\r?$": _BASE64,
    r"[0-9A-Fa-f]{32,}": _HEX,
    r"[\w/+-]{16,}={0,2}": _BASE64,
}
_NO_DIGIT = 255
_VALUES = np.full((2, 256), _NO_DIGIT, u8)
for _digits in b"0123456789abcdef", b"0123456789ABCDEF":
    _VALUES[_HEX, list(_digits)] = range(16)
for _last in "+/", "-_":
    _digits = (string.ascii_uppercase + string.ascii_lowercase + string.digits + _last).encode()
    _VALUES[_BASE64, list(_digits)] = range(64)


@vy.kernel
def _decode(text: In[u8], spans: In[i32], values: In[u8], out: Out[u8], sizes: Out[i32]) -> None:
    """A span has an encoding, a start, an end and a place in `out`. What is not text has size 0."""
    span = vy.global_id()
    encoding, place = spans[span, 0], spans[span, 3]
    width = u32(4 if encoding == _HEX else 6)
    bits, held, size, is_text = u32(0), u32(0), i32(0), True
    owed = 0  # The bytes that the latest UTF-8 character still needs.
    for k in range(spans[span, 1], spans[span, 2]):
        value = values[encoding, text[k]]
        if value != _NO_DIGIT:
            bits, held = bits << width | u32(value), held + width
        if held >= 8:
            held -= 8
            byte = u8(bits >> held)
            if owed:
                is_text, owed = 0x80 <= byte < 0xC0, owed - 1
            else:
                is_text = 9 <= byte <= 13 or 32 <= byte < 127 or 0xC2 <= byte <= 0xF4
                owed = 3 if byte >= 0xF0 else 2 if byte >= 0xE0 else 1 if byte >= 0xC2 else 0
            if not is_text:
                break
            out[place + size] = byte
            size += 1
    sizes[span] = size if is_text and not owed and held < width else 0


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
    places = np.cumsum(np.append(0, found["end"] - found["start"]))
    spans = np.stack([kinds, origins + found["start"], origins + found["end"], places[:-1]], 1)
    out, sizes = np.empty(places[-1], u8), np.empty(len(found), i32)
    _decode[len(found)](np.frombuffer(b"".join(texts), u8), spans.astype(i32), _VALUES, out, sizes)
    rows = np.stack([found["text"], found["start"], found["end"], kinds, places[:-1], sizes], 1)
    for number, own in groupby(rows[sizes > 0].tolist(), lambda row: row[0]):
        text, layer, new, at = texts[number], Layer([], [], [], []), bytearray(), 0
        for _, start, end, kind, place, size in own:
            if start >= at:
                new += text[at:start] + out[place : place + size].tobytes()
                values = _NAMES[kind], (start, end), len(new) - size, len(new)
                for column, value in zip(layer, values, strict=True):
                    column.append(value)  # type: ignore[attr-defined]
                at = end
        yield number, bytes(new + text[at:]), layer
