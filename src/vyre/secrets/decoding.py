"""Replace each stretch of base64 or hex that stands for text with that text.

It is decoded where it stands, so that a rule still sees the name in `password: c2VjcmV0...`.
A stretch may also begin with other letters, as in a URL, or stand for binary data with text in it.
One that is not all text is therefore decoded at each alignment, and its long runs of text are kept.

No width tells a wrapped text from a list of short ones, so lines are read both joined and apart.
"""

from __future__ import annotations

import string
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vyre as vy
from vyre import In, InOut, Out, i32, u8, u32

_HEX, _BASE64 = range(2)
_NAMES, _BITS = ("hex", "base64"), (4, 6)
# With the quotes or the comment marks that a wrapped line has in source code.
_BREAK = r"""(?:[ \t\r"'\\]*\n[ \t"'#>]*)?"""
_FORMS = (  # A pattern's number is its encoding, and 2 more if it joins lines.
    *("[0-9A-Fa-f]{32,}", "[0-9A-Za-z_/+-]{16,}={0,2}"),
    f"[0-9A-Fa-f](?:{_BREAK}[0-9A-Fa-f]){{31,}}",
    f"[0-9A-Za-z_/+-](?:{_BREAK}[0-9A-Za-z_/+-]){{15,}}={{0,2}}",
)
_RUN = 20  # Random bytes seldom have so much text in a row.
_CHANCE = 4  # A word on the line before or after a stretch seldom decodes to so much text.
_ROOM = 6  # The bytes that a digit may give, in all readings together.
_UTF8, _UTF16, _ODD_UTF16 = range(3)  # The last begins with the second byte.
_NEWLINE = ord("\n")
# The columns of a run, and those that it gains in a layer.
_SPAN, _START, _END, _PLACE, _SIZE, _UNIT, _ENCODING, _GAP = range(8)
_IS_ALPHANUMERIC = np.array([bytes([byte]).isalnum() for byte in range(256)])
_NO_DIGIT = 255
_VALUES = np.full((2, 256), _NO_DIGIT, u8)
for _digits in b"0123456789abcdef", b"0123456789ABCDEF":
    _VALUES[_HEX, list(_digits)] = range(16)
for _last in "+/", "-_":
    _digits = (string.ascii_uppercase + string.ascii_lowercase + string.digits + _last).encode()
    _VALUES[_BASE64, list(_digits)] = range(64)


# For each code unit: whether a character starts with it, and how many more bytes that needs.
_CONTINUES, _STARTS = 4, 8
_KINDS = np.zeros((2, 0x801), u8)
_KINDS[:, [*range(9, 14), *range(32, 127)]] = _KINDS[_UTF16, 0xA0:0x800] = _STARTS
_KINDS[_UTF8, 0x80:0xC0] = _CONTINUES
_KINDS[_UTF8, 0xC2:0xF5] = _STARTS + np.digitize(range(0xC2, 0xF5), [0, 0xE0, 0xF0])


@vy.kernel(workgroup=1)
def _decode(
    text: In[u8], spans: In[i32], values: In[u8], kinds: In[u8], out: Out[u8], runs: InOut[i32]
) -> None:
    """A span has an encoding, a start, an end, a place in `out`, and its last line break.

    A run's row is its place divided by `_RUN`. Its unit is the bits of a code unit. No branch asks
    whether a byte is text, which in binary data a processor cannot guess.
    """
    span = i32(vy.global_id())
    encoding, first, stop, place = spans[span, 0], spans[span, 1], spans[span, 2], spans[span, 3]
    width, last_break, seems_wide = u32(4 if encoding == _HEX else 6), spans[span, 4], False
    for reading in range(6 if encoding == _HEX else 12):
        skipped, form = i32(reading // 3), i32(reading % 3)
        if form != _UTF8 and not seems_wide:
            continue
        unit = u32(8 if form == _UTF8 else 16)
        seems_wide, is_whole = form != _UTF8, skipped == 0
        # Big-endian text is read a byte late. The 0xFF in front of it, or in its mark, is no text.
        bits, held, zeros = u32(0xFF), u32(8 if form == _ODD_UTF16 else 0), u32(0)
        start = end = after = first  # `after` is where the next character starts.
        size = owed = sound = i32(0)  # The latest character needs more bytes, or all are sound.
        pairs = i32(0)  # Out of alignment, UTF-16 gives only characters of two bytes.
        line, sound_before, end_before = i32(-1), i32(0), first  # At the latest line break.
        for k in range(first, stop + 1):
            code = u32(0)  # It ends the last run.
            if k < stop:
                value = values[encoding, text[k]]
                if value == _NO_DIGIT or skipped:
                    if text[k] == _NEWLINE:
                        if line < 0 and size < _CHANCE and not is_whole:
                            size = owed = sound = pairs = i32(0)
                        line, sound_before, end_before = i32(k), sound, end
                    skipped -= i32(value != _NO_DIGIT)
                    after = after if held else i32(k + 1)
                    continue
                bits, held = bits << width | u32(value), held + width
                if held < unit:
                    continue
                held -= unit
                code = bits >> held & 0xFF
                zeros = zeros << 1 & 0x3FF | u32(code == 0)
                seems_wide |= zeros == 0x155  # Every other byte has been a NUL.
                if form != _UTF8:
                    code = code << 8 | bits >> held + 8 & 0xFF
                    is_mark = (code == 0xFEFF) | (code == 0xFF) & (size < 2) & (form == _ODD_UTF16)
                    code = u32(32) if is_mark else min(code, u32(0x800))
            elif held >= 8 and size:  # The last byte of big-endian text.
                held, is_whole = held - 8, is_whole and form == _ODD_UTF16
                out[place + size] = last = u8(bits >> held & 0x7F)
                size = sound = size + i32(last >= 32)
            kind = i32(kinds[min(form, _UTF16), code])
            goes_on = i32(kind & (_CONTINUES if owed else _STARTS) != 0)
            if (k == stop) | (sound * (1 - goes_on) >= _RUN):
                is_clean = k == stop and not owed and held < width
                is_whole &= is_clean
                if line >= 0 and line == last_break and sound - sound_before < _CHANCE:
                    if not is_clean or bits & (u32(1) << held) - 1:
                        sound, end = min(sound, sound_before), end_before
                        is_clean = is_whole = False
                if is_whole or sound - 2 * pairs >= _RUN:
                    row = place // _RUN
                    runs[row, _SPAN], runs[row, _START] = span, start
                    runs[row, _END], runs[row, _UNIT] = stop if is_clean else end, i32(unit)
                    runs[row, _PLACE], runs[row, _SIZE] = place, sound
                    place += sound
            is_whole &= (goes_on != 0) | (k == stop)
            size, owed, sound = size * goes_on, owed * goes_on, sound * goes_on
            pairs, sound_before = pairs * goes_on, sound_before * goes_on
            start += (after - start) * i32(size == 0)
            if form != _UTF8 and code > 0x7F and kind:
                out[place + size] = u8(0xC0 | code >> 6)
                code, size, pairs = 0x80 | code & 0x3F, size + 1, pairs + 1
            out[place + size] = u8(code)
            size += goes_on | kind >> 3
            owed += (kind & 3) - i32(owed > 0)
            is_sound = i32(owed == 0)
            sound, end = sound + (size - sound) * is_sound, end + (i32(k + 1) - end) * is_sound
            after = i32(k if held else k + 1)
        if is_whole:
            break


class Layer:
    """One round of decoding: the `text` that it made of an old one, and where its runs were."""

    def __init__(self, old: bytes, runs: NDArray[Any], out: memoryview, is_aside: bool) -> None:
        self.is_aside = is_aside  # Whether it keeps lines apart that another layer has joined.
        # Of runs that begin together the longest is kept, and none that lies within another.
        runs = runs[np.lexsort((-runs[:, _END], runs[:, _START]))]
        runs = runs[np.diff(np.maximum.accumulate(runs[:, _END]), prepend=0) > 0]
        self._old, self._runs, self._maps = old, runs, dict[int, Any]()
        between = np.maximum(runs[:, _START] - np.append(0, runs[:-1, _END]), 0)
        sizes = runs[:, _SIZE] + 2 * runs[:, _GAP]
        self._ends = np.cumsum(between + sizes)
        self._starts = self._ends - sizes
        new, at = bytearray(), 0
        columns = runs[:, [_START, _END, _PLACE, _SIZE, _GAP]].T.tolist()
        for start, end, place, size, gap in zip(*columns, strict=True):
            new += old[at:start]
            run = out[place : place + size]
            new += b" " + run + b" " if gap else run
            at = end
        self.text = bytes(new + old[at:])

    def undone(self, start: int, end: int) -> tuple[int, int, str | None]:
        """The span that a span came from, and the encoding of the first run that it touches."""
        first = int(self._ends.searchsorted(start, "right"))
        last = int(self._starts.searchsorted(end)) - 1
        shift = int(self._runs[first - 1, _END] - self._ends[first - 1]) if first else 0
        if first > last:
            return start + shift, end + shift, None
        start = start + shift if start < self._starts[first] else self._digit(first, start)
        past = int(end - self._ends[last])
        end = int(self._runs[last, _END]) + past if past >= 0 else self._digit(last, end - 1) + 1
        return start, max(end, start + 1), _NAMES[self._runs[first, _ENCODING]]

    def _digit(self, run: int, at: int) -> int:
        """Where the digit is that has the first bit of a byte of the new text."""
        _, start, end, _, size, unit, encoding, gap = self._runs[run].tolist()
        first = int(self._starts[run]) + gap
        if run not in self._maps:
            old = np.frombuffer(self._old, u8)[start:end]
            others = np.flatnonzero(_VALUES[encoding][old] == _NO_DIGIT)
            new = np.frombuffer(self.text, u8)[first : first + size * (unit > 8)]
            self._maps[run] = others - np.arange(len(others)), np.flatnonzero(new & 0xC0 == 0x80)
        digits_before_others, continuations = self._maps[run]
        at = min(max(at - first, 0), size - 1)
        digit = (at - continuations.searchsorted(at, "right")) * unit // _BITS[encoding]
        return int(start + digit + digits_before_others.searchsorted(digit, "right"))


@cache
def _stretches() -> vy.Scanner:
    return vy.Scanner(_FORMS, cache=True)


def decoded(texts: Sequence[bytes], joins: bool) -> Iterator[tuple[int, Layer]]:
    """The number and layer of each text that has something to decode.

    If it `joins` lines of a text, a second layer follows in which they are apart.
    """
    if not (texts and len(found := _stretches().scan_many(texts))):
        return
    whole = np.frombuffer(b"".join(texts), u8)
    origins = np.cumsum([0, *map(len, texts)])
    starts, ends = (origins[found["text"]] + found[edge] for edge in ("start", "end"))
    breaks = np.append(-1, np.flatnonzero(whole == _NEWLINE))
    lasts = breaks[breaks.searchsorted(ends) - 1]
    is_kept = (found["pattern"] < 2) | ((lasts > starts) & joins)
    spans = np.stack([found["pattern"] % 2, starts, ends, ends - starts, lasts], 1)[is_kept]
    room = _ROOM * spans[:, 3]
    spans[:, 3] = np.cumsum(room) - room
    out, runs = np.empty(room.sum(), u8), np.zeros((room.sum() // _RUN + 1, _UNIT + 1), i32)
    _decode[len(spans)](whole, spans.astype(i32), _VALUES, _KINDS, out, runs)
    runs = runs[runs[:, _SIZE] > 0]
    own, numbers = spans[runs[:, _SPAN]], found["text"][is_kept][runs[:, _SPAN]]
    start, end = runs[:, _START], runs[:, _END]
    # The digits beside a run, and the x of 0x, are no part of its words.
    follows = (start > origins[numbers]) & _IS_ALPHANUMERIC[whole[start - 1]]
    gaps = follows | (start != own[:, 1]) | (end != own[:, 2])
    is_apart, is_joined = own[:, 4] < own[:, 1], np.diff(breaks.searchsorted([start, end]).T)[:, 0]
    runs = np.column_stack([runs, own[:, 0], gaps])
    runs[:, [_START, _END]] -= origins[numbers, None]
    for low, high in pairwise(np.flatnonzero(np.diff(numbers, prepend=-1, append=-1)).tolist()):
        number, apart, joined = int(numbers[low]), is_apart[low:high], is_joined[low:high] > 0
        if has_joined := bool(joined.any()):
            yield number, Layer(texts[number], runs[low:high][apart | joined], out.data, False)
        if apart.any():
            yield number, Layer(texts[number], runs[low:high][apart], out.data, has_joined)
