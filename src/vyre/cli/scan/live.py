"""Scan a pipe without waiting for a block to fill, so that `tail -f log | vyre scan` keeps up.

A block needs a margin of what follows it, chiefly for the literals that start near its end. The
command's literals hold no line break, so a block that ends with one can do without. The exact
matcher carries its threads on, and so a regular expression may still span such blocks.
"""

from __future__ import annotations

import mmap
import select
import time
from collections.abc import Iterator

import numpy as np

from vyre.cli.scan.sources import Source
from vyre.scanner.blocks import Block
from vyre.scanner.files import Part, unreadable
from vyre.scanner.jobs import structured
from vyre.scanner.scanner import Scanner, new_stream

_PATIENCE = 0.05  # The seconds that a line waits for others to share its block.


class _Lines(Block):
    """Whole lines, with no margin, of a text that goes on."""

    @property
    def goes_on(self) -> bool:
        return True

    def head(self, size: int, margin: int) -> Block:
        return self if size >= self.stop else super().head(size, margin)

    def after(self, size: int) -> Block:
        return _Lines(*super().after(size))


def _blocks(source: Source, size: int, margin: int) -> Iterator[Block]:
    # Unlike a bytearray, a map costs nothing until it is written, and most input is short.
    text, filled, offset = mmap.mmap(-1, size + margin, mmap.MAP_PRIVATE), 0, 0
    deadline = None  # Set while whole lines are waiting.

    def take(kind: type[Block], end: int, stop: int) -> Block:
        nonlocal filled, offset, deadline
        block = kind(np.frombuffer(text, np.uint8, end).copy(), np.array([0, end]), stop, offset)
        text[: filled - stop] = text[stop:filled]
        filled, offset = filled - stop, offset + stop
        deadline = time.monotonic() if text.find(b"\n", 0, filled) >= 0 else None
        return block

    try:
        while source.is_wanted:
            wait = None if deadline is None else deadline - time.monotonic()
            if wait is not None and wait <= 0:
                end = text.rfind(b"\n", 0, filled) + 1
                yield take(_Lines, end, end)
            elif source.is_ready or select.select([source], [], [], wait)[0]:
                if not (count := source.readinto(memoryview(text)[filled:])):
                    break
                if deadline is None and text.find(b"\n", filled, filled + count) >= 0:
                    deadline = time.monotonic() + _PATIENCE
                filled += count
                if filled == len(text):
                    yield take(Block, filled, size)
    except OSError as error:
        source.error = unreadable(source.name, error)
    finally:
        source.close()
    if filled:
        yield take(Block, filled, filled)
    else:  # An empty block is not scanned, so end the text by starting another, of one byte.
        yield Block(np.zeros(1, np.uint8), np.array([0, 0, 1]), 1, offset)


def parts(scanner: Scanner, source: Source) -> Iterator[Part]:
    stream = new_stream(scanner)
    for block, matches, settled in stream.scan(_blocks(source, stream.block_size, stream.margin)):
        size = min(block.stop, int(block.bounds[1]))
        found = structured(matches[: matches[:, 1].searchsorted(block.offset + size)])
        is_last = not block.goes_on
        yield Part(source, block.offset, size, block.text, 0, found, settled, is_last, None)
