"""Rule out small files that have no match, at little more than the cost of reading them.

Making a `Source` and its events takes longer than scanning a file of a few pages, and in most
searches nearly every file is such. Any file about which there is a doubt is left for `local`.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from vyre.cli.scan import marks
from vyre.cli.scan.sources import OPENING
from vyre.scanner.annotations import HostArray
from vyre.scanner.blocks import Block
from vyre.scanner.scanner import Scanner, new_stream

_FIRST_BLOCK, _BLOCK = 256 << 10, 4 << 20  # The first tells whether sifting pays.
_LARGEST = 1 << 20


def _read(path: bytes, target: memoryview) -> int:
    try:
        descriptor = os.open(path, OPENING | os.O_NONBLOCK)
        try:
            return os.readv(descriptor, [target])
        finally:
            os.close(descriptor)
    except OSError:
        return -1


def _blocks(files: Iterable[tuple[int, Any]]) -> Iterator[tuple[list[int], HostArray, list[int]]]:
    """Whole files end to end: their numbers, their text, and where they meet."""
    text = np.empty(_BLOCK + _LARGEST + 1, np.uint8)
    memory, numbers, bounds, at, room = text.data, [], [0], 0, _FIRST_BLOCK
    for number, (path, size, reading, _, _) in files:
        # The spare byte shows whether the file has grown.
        if size > _LARGEST or _read(path, memory[at : at + size + 1]) != size:
            continue
        if reading.is_raw or not marks.may_begin(memory[at : at + size]):
            numbers.append(number)
            bounds.append(at := at + size)
            if at >= room:
                yield numbers, text[:at], bounds
                numbers, bounds, at, room = [], [0], 0, _BLOCK
    yield numbers, text[:at], bounds


def without_matches(scanner: Scanner, files: Mapping[int, Any]) -> Iterator[int]:
    """The numbers of some of the files, each of which is given as the fields of a `tasks.File`."""
    for numbers, text, bounds in _blocks(files.items()):
        edges, is_clear = np.array(bounds), np.ones(len(numbers), bool)
        block = Block(text, edges[np.diff(edges, prepend=-1) > 0], len(text), 0)
        for progress in new_stream(scanner).scan([block]):
            is_clear[edges.searchsorted(progress.matches[:, 1], "right") - 1] = False
        yield from np.array(numbers)[is_clear].tolist()
        if 2 * np.diff(edges)[is_clear].sum() < len(text):  # Most would be scanned twice.
            return
