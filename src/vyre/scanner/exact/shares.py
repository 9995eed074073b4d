"""Divide windows among workers, without guessing.

The host cuts each pattern's windows into shares of about equal work. A task starts at the first
point that it finds in its share across which no thread can live, and runs up to the next task's.
So a share with no such point goes to the task before it, and results do not depend on the cuts.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vyre.frontend.source import func
from vyre.ops.common import Int32
from vyre.scanner.blocks import piece_at
from vyre.scanner.exact.symbols import holds
from vyre.scanner.exact.tables import ALPHABET, LONGEST, UNBOUNDED, Tables

Columns: TypeAlias = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]

LOW, HIGH = range(2)
# A share's row: its pattern; whether it is that pattern's first; the positions that it covers; the
# window where it begins; the end of that pattern's windows; and the carried threads it resumes.
OWNER, IS_FIRST, BEGIN, LIMIT, WINDOW, WINDOWS_END, CARRIED, CARRIED_END = range(8)
NOWHERE = -1
_WINDOW_COST = 24  # In bytes that take as long.
_BYTES_TRIED, _GAPS_TRIED = 2048, 64


class Block(NamedTuple):
    """The text of a launch, and what is to be done with it."""

    text: Any
    bounds: Any  # Piece k is text[bounds[k]:bounds[k + 1]].
    windows: Any  # (2, windows), in order of pattern and position, with no overlaps.
    shares: Any
    carried: Any  # (2, threads): the start and the state of each thread from the last block.
    byte_before: Int32  # Of the first piece, as `symbols.remembered` gives it.
    goes_on: bool  # Whether the last piece continues in another block.


def plan(
    given: Columns, carried_patterns: NDArray[Any], begin: int, end: int, grain: int
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The windows and the shares of a `Block` from `begin` to `end`, which has some work."""
    patterns, lows, highs = given
    if len(carried_patterns):
        # An empty window at the block's start gives carried threads a share.
        resumed = np.unique(carried_patterns)
        places, at_start = np.searchsorted(patterns, resumed), np.full(len(resumed), begin)
        patterns = np.insert(patterns, places, resumed)
        lows, highs = np.insert(lows, places, at_start), np.insert(highs, places, at_start)
    owners = patterns.astype(np.int64) << 32
    lows = np.maximum(lows, begin)
    lows, highs = owners + lows, owners + np.maximum(np.minimum(highs, end), lows)
    if (lows[1:] < lows[:-1]).any():
        order = np.argsort(lows, kind="stable")
        lows, highs = lows[order], highs[order]
    if (lows[1:] < highs[:-1]).any():
        np.maximum.accumulate(highs, out=highs)
        np.maximum(lows[1:], highs[:-1], out=lows[1:])
    windows = np.empty((2, len(lows)), np.int32)
    windows[LOW], windows[HIGH] = lows, highs  # Which drops the owners.

    owners = lows >> 32
    edges = np.concatenate([[0], (owners[1:] != owners[:-1]).nonzero()[0] + 1, [len(owners)]])
    work = np.zeros(len(lows) + 1, np.int64)  # What comes before each window.
    np.cumsum(highs - lows + _WINDOW_COST, out=work[1:])
    counts = (work[edges[1:]] - work[edges[:-1]] + (grain - 1)) // grain
    run = np.repeat(np.arange(len(counts)), counts)
    rank = np.arange(len(run)) - (np.cumsum(counts) - counts)[run]
    cuts = work[edges[run]] + rank * grain
    window = np.searchsorted(work, cuts, "right") - 1

    shares = np.empty((len(run), 8), np.int32)
    shares[:, OWNER], shares[:, IS_FIRST] = owners[window], rank == 0
    shares[:, BEGIN] = windows[LOW, window] + np.maximum(cuts - work[window] - _WINDOW_COST, 0)
    shares[:, LIMIT] = end
    np.copyto(shares[:-1, LIMIT], shares[1:, BEGIN], where=rank[1:] != 0)
    shares[:, WINDOW], shares[:, WINDOWS_END] = window, edges[run + 1]
    shares[:, CARRIED] = carried_patterns.searchsorted(owners[window], "left")
    shares[:, CARRIED_END] = carried_patterns.searchsorted(owners[window], "right") * (rank == 0)
    return windows, shares


@func
def _fresh_start(tables: Tables, block: Block, share: Int32) -> Int32:
    """A position in the share that no thread from before it can pass, or NOWHERE."""
    shares, windows = block.shares, block.windows
    begin: Int32 = shares[share, BEGIN]
    if shares[share, IS_FIRST]:
        return begin
    pattern, limit, window = shares[share, OWNER], shares[share, LIMIT], shares[share, WINDOW]
    begin = max(begin, block.bounds[0] + 1)

    for k in range(window + 1, min(window + _GAPS_TRIED, shares[share, WINDOWS_END])):
        low: Int32 = windows[LOW, k]
        if begin <= low < limit and low - windows[HIGH, k - 1] >= tables.patterns[pattern, LONGEST]:
            return low
    for position in range(begin, min(begin + _BYTES_TRIED, limit)):
        byte = block.text[Int32(position) - 1]
        if not holds(tables.sets, tables.patterns[pattern, ALPHABET], byte):
            return position
    next_piece: Int32 = block.bounds[piece_at(block.bounds, begin - 1) + 1]
    return next_piece if next_piece < limit else NOWHERE


@func
def extent(tables: Tables, block: Block, share: Int32) -> tuple[Int32, Int32]:
    """Where the share's task begins, or NOWHERE if it has none; and where the next task does."""
    shares = block.shares
    begin, end, k = NOWHERE, UNBOUNDED, share
    while k < len(shares) and shares[k, OWNER] == shares[share, OWNER]:
        found = _fresh_start(tables, block, k)
        if k == share:
            begin = found
        elif found != NOWHERE:
            end = found
        if begin == NOWHERE or end != UNBOUNDED:
            break
        k += 1
    return begin, end
