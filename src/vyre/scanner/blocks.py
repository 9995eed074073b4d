"""Blocks: the stretches of text that one round of launches scans.

All of a scan's input is one stream of pieces, such as files. No match crosses from one piece to the
next. A block holds many small pieces, or part of a large one and a margin of what follows it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import cycle
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from vyre import Array, func
from vyre.library import Int32
from vyre.scanner.annotations import HostArray
from vyre.scanner.hosting import as_text

# It fills the start of a buffer with a piece's next bytes, and returns their number: 0 at the end.
Reader: TypeAlias = Callable[[memoryview], int]


class Block(NamedTuple):
    text: Any
    bounds: HostArray  # Where pieces meet, with 0 and the text's length.
    stop: int  # The block reports matches that start before this. The rest is the margin.
    offset: int  # Of the text, in the stream.
    resident: Any = None  # A copy of a host's text that is on the device already.

    @property
    def goes_on(self) -> bool:
        """Whether a piece continues into the next block."""
        return bool(self.bounds[self.bounds.searchsorted(self.stop)] != self.stop)

    def head(self, size: int, margin: int) -> Block:
        """The first `size` bytes as a block of their own, whose text has no gaps.

        The margin ends with its piece, so that no character seems to go on in the next one.
        """
        stop = min(size, self.stop)
        end = min(stop + margin, int(self.bounds[self.bounds.searchsorted(stop)]))
        text, resident = self._texts(slice(end))
        if resident is None and not isinstance(text, Array):
            text = np.ascontiguousarray(text)
        bounds = np.append(self.bounds[self.bounds < end], end)
        return Block(text, bounds, stop, self.offset, resident)

    def after(self, size: int) -> Block:
        bounds = np.append(0, self.bounds[self.bounds > size] - size)
        text, resident = self._texts(slice(size, None))
        return Block(text, bounds, self.stop - size, self.offset + size, resident)

    def _texts(self, part: slice) -> tuple[Any, Any]:
        return self.text[part], None if self.resident is None else self.resident[part]


@func
def piece_at(bounds: Any, position: Int32) -> Int32:
    """The last piece that begins at or before `position`."""
    low, high = Int32(0), Int32(len(bounds) - 1)
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if bounds[middle] <= position else (low, middle)
    return low


def whole(text: Any) -> Block:
    return Block(text, np.array([0, len(text)]), len(text), 0)


def cut(text: HostArray, size: int, margin: int) -> Iterator[Block]:
    for offset in range(0, len(text), size):
        part = text[offset : offset + size + margin]
        yield Block(part, np.array([0, len(part)]), min(size, len(part)), offset)


def chunk_reader(chunks: Iterable[Any]) -> Reader:
    remaining = iter(chunks)
    rest: Any = b""

    def read(target: memoryview) -> int:
        nonlocal rest
        while not len(rest):
            rest = b""  # The chunk's owner may want to resize it.
            chunk = next(remaining, remaining)
            if chunk is remaining:
                return 0
            rest = as_text("chunk", chunk)
        count = min(len(rest), len(target))
        np.asarray(target)[:count], rest = rest[:count], rest[count:]
        return count

    return read


def gather(readers: Iterable[Reader], size: int, margin: int, kept: int = 0) -> Iterator[Block]:
    """Read each piece in turn into blocks of `size` bytes. The last block may be empty.

    Each block overwrites an earlier one, since new memory takes as long to get as to fill. The
    latest `kept` blocks are spared.
    """
    texts = cycle(np.empty(size + margin, np.uint8) for _ in range(kept + 1))
    text, bounds, filled, offset = next(texts), [0], 0, 0
    memory = text.data
    for read in readers:
        while count := read(memory[filled:]):
            filled += count
            if filled == len(text):
                stop = max(size, bounds[-1])
                yield Block(text, np.array([*bounds, filled]), stop, offset)
                bounds, filled, offset = [0], filled - stop, offset + stop
                rest, text = text[stop:], next(texts)
                text[:filled], memory = rest, text.data
        if filled > bounds[-1]:
            bounds.append(filled)
    yield Block(text[:filled], np.array(bounds), filled, offset)
