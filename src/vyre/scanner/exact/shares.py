"""Divide windows among workers, without guessing.

A share is a fixed number of windows, and has a task for each of their patterns. A task starts at
the first point that it finds in its share across which no thread can live, and runs up to the next
task's. So a share with no such point goes to the task before it, and results do not depend on cuts.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre import func
from vyre.library import Int32
from vyre.scanner.blocks import piece_at
from vyre.scanner.exact.symbols import holds
from vyre.scanner.exact.tables import ALPHABET, LONGEST, UNBOUNDED, Tables

OWNER, LOW, HIGH = range(3)  # A window's row.
NOWHERE = -1
AHEAD = 8  # The text of a window is fetched from memory so many windows before its turn.
_BYTES_TRIED = 2048


class Block(NamedTuple):
    """The text of a launch, and what is to be done with it. See `pipeline.Context`."""

    text: Any
    bounds: Any  # Piece k is text[bounds[k]:bounds[k + 1]].
    stop: Int32
    windows: Any  # In order of pattern and position, with no overlaps.
    grain: Int32  # The windows of a share.
    carried: Any
    byte_before: Int32
    goes_on: bool

    def is_of(self, window: Int32, pattern: Int32) -> Any:
        return 0 <= window < len(self.windows) and self.windows[window, OWNER] == pattern


@func
def _fresh_start(tables: Tables, block: Block, window: Int32) -> Int32:
    """In a share that continues a pattern: a position that no earlier thread passes, or NOWHERE."""
    windows, pattern, following = block.windows, block.windows[window, OWNER], window + block.grain
    begin = max(windows[window, LOW], 1)
    limit = windows[following, LOW] if block.is_of(following, pattern) else block.stop
    k = window
    while k < following and block.is_of(k, pattern):
        low: Int32 = windows[k, LOW]
        if begin <= low < limit and low - windows[k - 1, HIGH] >= tables.patterns[pattern, LONGEST]:
            return low
        k += 1
    for position in range(begin, min(begin + _BYTES_TRIED, limit)):
        byte = block.text[Int32(position) - 1]
        if not holds(tables.sets, tables.patterns[pattern, ALPHABET], byte):
            return position
    next_piece: Int32 = block.bounds[piece_at(block.bounds, begin - 1) + 1]
    return next_piece if next_piece < limit else NOWHERE


@func
def extent(tables: Tables, block: Block, window: Int32) -> tuple[Int32, Int32]:
    """For a share's first window of a pattern: where its task begins, or NOWHERE if it has none;
    and where the next task does."""
    pattern, k = block.windows[window, OWNER], window
    begin, end = Int32(0), Int32(UNBOUNDED)
    if not block.is_of(window - 1, pattern):
        k = (window // max(block.grain, 1) + 1) * block.grain
    while block.is_of(k, pattern) and begin != NOWHERE and end == UNBOUNDED:
        found = _fresh_start(tables, block, k)
        if k == window:
            begin = found
        elif found != NOWHERE:
            end = found
        k += block.grain
    return begin, end
