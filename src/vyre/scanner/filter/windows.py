"""From the hits of regular expressions to windows, the ranges in which a match may start.

A window reaches back from its hit over the bytes that can precede the atom, but never into the
pattern's previous window, so no byte is walked twice.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, InOut, i32, u8, u32
from vyre.ops.common import Int32, own_run, runs
from vyre.runtime.arguments import HostArray
from vyre.scanner.filter.chains import ANY
from vyre.scanner.filter.planes import MIN_MARGIN
from vyre.scanner.filter.sieves import Hits
from vyre.scanner.filter.work import Resident, Work

if TYPE_CHECKING:  # Tables that come from the cache need none of it.
    from vyre.scanner.filter.factors import Factor

_FAR = 1 << 30
_NEAR = 16  # Walking this far would cost more than the matcher can save by it.


@kernel
def _reach_back(
    text: In[u8], fronts: In[u32], patterns: In[i32], floors: In[i32], run: int, lows: InOut[i32]
) -> None:
    """A pattern's row of `fronts` has the bits of its alphabet, and then its strays."""
    for k in range(*own_run(len(lows), run)):
        pattern, low = patterns[k], lows[k]
        strays = Int32(fronts[pattern, 8])
        for at in range(low - 1, floors[k] - 1, -1):
            strays -= Int32(~fronts[pattern, text[at] >> 5] >> (text[at] & 31) & 1)
            if strays < 0:
                break
            low = at
        lows[k] = low


class Windows:
    def __init__(self, factors: list[Factor]) -> None:
        self._nearest = np.array([min(factor.nearest, _FAR) for factor in factors])
        reaches = [_FAR if factor.reach is None else factor.reach for factor in factors]
        self._reach = np.minimum(reaches, _FAR)
        rows = (f.alphabet | min(f.strays, _FAR) << 256 for f in factors)
        packed = b"".join(row.to_bytes(36, "little") for row in rows)
        self._fronts = Resident(np.frombuffer(packed, "<u4").reshape(-1, 9))
        self._can_stop = np.array([factor.alphabet != ANY for factor in factors])

    def around(self, work: Work, hits: Hits, stop: int, goes_on: bool) -> tuple[Any, Any, Any]:
        """Sorted and disjoint windows before `stop`, as a pattern, a start and an end for each."""
        if is_sorted := len(hits) >= work.schedule.sorts_from:
            from vyre.scanner.filter import ordering

            pattern, first, last = ordering.by_pattern(work, hits.flat, len(self._reach))
        else:
            pattern, first, last = (column.astype(np.int64) for column in hits.rows().T)
        if goes_on:
            # A match that starts before `stop` could have its atom past the end of the text.
            unseen = max(len(work.text) - MIN_MARGIN, 0)
            far = np.flatnonzero(self._reach > unseen - stop)
            pattern = np.concatenate([pattern, far])
            first = np.concatenate([first, np.full(len(far), unseen)])
            last = np.concatenate([last, np.full(len(far), 2 * _FAR)])
        if not len(pattern):
            return pattern, first, last
        # A stable sort is quick on runs that are in order already.
        order = np.argsort(pattern << 32 | first, kind="stable" if is_sorted else None)
        pattern, first, last = pattern[order], first[order], last[order]
        end = last - self._nearest[pattern] + 1
        high = np.clip(end, 0, stop)
        covered = np.maximum.accumulate(pattern << 32 | high)
        previous = np.concatenate([[0], covered[:-1]]) - (pattern << 32)
        low = np.maximum(np.maximum(previous, first - self._reach[pattern]), 0)
        first = np.minimum(first, end)
        walks = np.flatnonzero((first - low > _NEAR) & (low < high) & self._can_stop[pattern])
        if len(walks):
            low[walks] = self._walk(work, pattern[walks], low[walks], first[walks])
        is_kept = low < high
        return pattern[is_kept], low[is_kept], high[is_kept]

    def _walk(self, work: Work, *columns: HostArray) -> HostArray:
        patterns, floors, lows = (column.astype(np.int32) for column in columns)
        fronts, run = self._fronts.on(work.device), runs(len(lows), work.schedule.lanes)
        _reach_back[runs(len(lows), run)](work.text, fronts, patterns, floors, run, lows)
        return lows
