"""Blocks: the stretches of text that one round of launches scans.

All of a scan's input is one stream of pieces, such as files. No match crosses from one piece to the
next. A block holds many small pieces, or part of a large one and a margin of what follows it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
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
        text = self.text[:end]
        if not isinstance(text, Array):
            text = np.ascontiguousarray(text)
        return Block(text, np.append(self.bounds[self.bounds < end], end), stop, self.offset)

    def after(self, size: int) -> Block:
        bounds = np.append(0, self.bounds[self.bounds > size] - size)
        return Block(self.text[size:], bounds, self.stop - size, self.offset + size)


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


def gather(readers: Iterable[Reader], size: int, margin: int) -> Iterator[Block]:
    """Read each piece in turn into blocks of `size` bytes. The last block may be empty.

    Each block overwrites the one before it, since new memory takes as long to get as to fill.
    """
    text, bounds, filled, offset = np.empty(size + margin, np.uint8), [0], 0, 0
    memory = text.data
    for read in readers:
        while count := read(memory[filled:]):
            filled += count
            if filled == len(text):
                stop = max(size, bounds[-1])
                yield Block(text, np.array([*bounds, filled]), stop, offset)
                bounds, filled, offset = [0], filled - stop, offset + stop
                text[:filled] = text[stop:]
        if filled > bounds[-1]:
            bounds.append(filled)
    yield Block(text[:filled], np.array(bounds), filled, offset)
