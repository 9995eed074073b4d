"""The orders in which elements are combined. They depend on shapes and on nothing else.

Floats round at each step, so these orders are part of the meaning of `reduce`, `scan` and
`contract`. Each function here works along the last axis.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from vyre.array.nodes import Data
from vyre.ir.evaluate import fused_multiply_add

Combine = Callable[[Any, Any], Any]

ROWS, COLUMNS = 128, 32
ORDERED_RUN = 128
SCAN_RUN = 256


def reduced(combine: Combine, start: Data, x: Data) -> Data:
    """A pass folds each block of 128 rows of 32 down its columns.

    Passes repeat until at most 128 values are left, and those are folded from the left. Every fold
    begins with `start`, which is neutral, so the first pass changes nothing in up to 32 values.
    """
    most = COLUMNS
    while x.shape[-1] > most:
        blocks = np.split(x, range(ROWS * COLUMNS, x.shape[-1], ROWS * COLUMNS), axis=-1)
        x, most = np.concatenate([_columns(combine, start, b) for b in blocks], axis=-1), ROWS
    total = np.full(x.shape[:-1], start)
    for k in range(x.shape[-1]):
        total = combine(total, x[..., k])
    return np.asarray(total)


def _columns(combine: Combine, start: Data, block: Data) -> Data:
    totals = np.full((*block.shape[:-1], COLUMNS), start)
    for first in range(0, block.shape[-1], COLUMNS):
        row = block[..., first : first + COLUMNS]
        totals[..., : row.shape[-1]] = combine(totals[..., : row.shape[-1]], row)
    return totals


def reduced_in_order(combine: Combine, start: Data, x: Data) -> Data:
    """Of a vector, for a function that need not commute. A pass folds each run of 128.

    Passes repeat until at most 128 values are left, and those are folded onto `start`.
    """
    most = 0
    while len(x) > most:
        totals = x[::ORDERED_RUN].copy()
        for k in range(1, min(len(x), ORDERED_RUN)):
            later = x[k::ORDERED_RUN]
            totals[: len(later)] = combine(totals[: len(later)], later)
        x, most = totals, ORDERED_RUN
    total = start.reshape(1)
    for k in range(len(x)):
        total = combine(total, x[k : k + 1])
    return total.reshape(())


def scanned(combine: Combine, x: Data) -> Data:
    """Each run of 256 is folded from the left, onto a carry if it is not the first.

    The runs' totals make a level, the totals of its runs make the next, and so on. A carry is the
    fold, from the top level down, of the totals that come before it in their run on each level.
    """
    levels, totals = [], x
    while totals.shape[-1] > SCAN_RUN:
        totals = np.stack([_running(combine, run)[..., -1] for run in _runs(totals)], axis=-1)
        levels.append(np.concatenate([_running(combine, run) for run in _runs(totals)], axis=-1))
    scans = []
    for number, run in enumerate(_runs(x)):
        places = [(level, number // SCAN_RUN**k) for k, level in enumerate(levels)]
        before = [level[..., n - 1 : n] for level, n in reversed(places) if n % SCAN_RUN]
        scans.append(_running(combine, np.concatenate([*before, run], axis=-1))[..., len(before) :])
    return np.concatenate(scans, axis=-1)


def _runs(x: Data) -> list[Data]:
    return np.split(x, range(SCAN_RUN, x.shape[-1], SCAN_RUN), axis=-1)


def _running(combine: Combine, x: Data) -> Data:
    totals = x.copy()
    for k in range(1, x.shape[-1]):
        totals[..., k] = combine(totals[..., k - 1], x[..., k])
    return totals


def contracted(a: Data, b: Data) -> Data:
    """Each element is a chain of fused multiply-adds onto zero, in ascending k."""
    if a.dtype.kind != "f":
        return np.asarray(a @ b)
    shape = (*a.shape[:-1], b.shape[-1])
    total = np.zeros(shape, a.dtype).ravel()
    for k in range(a.shape[-1]):
        column, row = np.broadcast_arrays(a[..., :, k, None], b[..., None, k, :])
        total = fused_multiply_add(column.ravel(), row.ravel(), total)
    return total.reshape(shape)
