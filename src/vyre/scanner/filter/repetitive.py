"""Long literals whose start recurs within them, such as a row of ten thousand dashes.

Comparing one in full at each candidate could read the same text thousands of times. The sieves
therefore look for its head alone, and the Z algorithm checks the rest in linear time.
"""

from __future__ import annotations

import numpy as np

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, Out, i32, u8
from vyre.frontend.intrinsics import global_id
from vyre.runtime.arguments import HostArray
from vyre.scanner.blocks import piece_at
from vyre.scanner.filter.atoms import Atom
from vyre.scanner.filter.overlaps import by_pattern
from vyre.scanner.filter.work import Resident, Work


def _common_prefixes(value: bytes) -> list[int]:
    """How many bytes each suffix shares with the start of the whole."""
    shared, low, high = [len(value)] * len(value), 0, 0
    for k in range(1, len(value)):
        count = min(shared[k - low], high - k) if k < high else 0
        while k + count < len(value) and value[count] == value[k + count]:
            count += 1
        shared[k] = count
        if k + count > high:
            low, high = k, k + count
    return shared


@kernel
def _verify(
    text: In[u8],
    bounds: In[i32],
    spelling: In[u8],
    prefixes: In[i32],
    found: In[i32],
    is_there: Out[bool],
) -> None:
    """Rows have a literal's place in the tables, a start and an end. The first of each tangle walks
    them all, and knows that the text from `low` to `high` is a prefix of the literal."""
    k = first = global_id()
    place, low, high = found[k, 0], 0, 0
    if k > 0 and found[k - 1, 0] == place and found[k - 1, 2] > found[k, 1]:
        return
    while k == first or (k < len(found) and found[k, 0] == place and found[k - 1, 2] > found[k, 1]):
        start, end = found[k, 1], found[k, 2]
        if start >= high or prefixes[place + start - low] >= high - start:
            low, high = start, max(start, high)
            limit = min(end, bounds[piece_at(bounds, start) + 1])
            while high < limit:
                at = place + high - low
                if (text[high] ^ spelling[at, 0]) & spelling[at, 1] != 0:
                    break
                high += 1
            is_there[k] = high == end
        k += 1


class Repetitive:
    def __init__(self, atoms: dict[int, Atom], count: int) -> None:
        """`atoms` holds the whole literals, by their numbers among `count` patterns."""
        values, cares = [a.value for a in atoms.values()], [a.care for a in atoms.values()]
        self._places = np.full(count, -1)
        self._places[list(atoms)] = np.cumsum([0, *map(len, values)])[:-1]
        spelling = np.stack(
            [np.frombuffer(b"".join(part), np.uint8) for part in (values, cares)], 1
        )
        prefixes = np.concatenate([_common_prefixes(value) for value in values], dtype=np.int32)
        self._tables = Resident([spelling, prefixes])

    def mistaken(self, work: Work, found: HostArray) -> HostArray:
        """Which rows of (pattern, start, end), in order of their starts, are not matches."""
        doubtful = np.flatnonzero(self._places[found[:, 0]] >= 0)
        order, rows = by_pattern(found.take(doubtful, 0))
        rows[:, 0], is_there = self._places[rows[:, 0]], np.zeros(len(rows), bool)
        _verify[len(rows)](work.text, work.bounds, *self._tables.on(work.device), rows, is_there)
        return doubtful[order[~is_there]]
