"""Count line breaks at the speed of memory."""

from __future__ import annotations

import numpy as np

import vyre as vy
from vyre import In, Out, u8
from vyre.library import enters_devices
from vyre.scanner.annotations import HostArray

_NEWLINE = ord("\n")
_ROWS, _LANES = 128, 64  # A lane counts a column of a tile, in one byte.
_TILE = _ROWS * _LANES
_FEW_TILES = 32  # They are not worth a launch.


@vy.kernel
def _count(tiles: In[u8], counts: Out[u8]) -> None:
    tile, lane = vy.global_id(0), vy.global_id(1)
    count = u8(0)
    for row in range(tiles.shape[1]):
        count += u8(tiles[tile, row, lane] == _NEWLINE)
    counts[tile, lane] = count


@enters_devices
def newlines(text: HostArray) -> tuple[int, int]:
    """How many line breaks there are, and the offset after the last, or 0."""
    tiles = len(text) // _TILE if len(text) >= _FEW_TILES * _TILE else 0
    rest = text[tiles * _TILE :].tobytes()
    count, last = rest.count(_NEWLINE), rest.rfind(_NEWLINE)
    if tiles:
        counts = np.empty((tiles, _LANES), u8)
        with vy.device("cpu"):
            _count[tiles, _LANES](text[: tiles * _TILE].reshape(tiles, _ROWS, _LANES), counts)
        count += int(counts.sum(dtype=np.uint32))
        if count and last < 0:
            tiles = int(np.flatnonzero(counts.any(axis=1))[-1])
            last = text[tiles * _TILE :][:_TILE].tobytes().rfind(_NEWLINE)
    return count, tiles * _TILE + last + 1 if count else 0
