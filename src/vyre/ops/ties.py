"""Keep a sort of floats stable, although it moves only their ranks.

Both zeros have one rank, and so have all NaNs. If that loses a sign or a payload, those elements
are copied from the input to their places afterwards.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre import bitcast, func, i32, local_id, popcount, subgroup_ballot, subgroup_compress
from vyre.library import Int32
from vyre.ops.common import LANES, for_lanes
from vyre.ops.ordering import rank, unrank


class Ties(NamedTuple):
    zeros: Any
    nans: Any
    losses: Any  # How many of them `unrank` does not give back.


@func
def no_ties() -> Any:
    return Ties(i32(0), i32(0), i32(0))


@func
def _count(holds: Any, count: Int32) -> Any:
    return i32(popcount(subgroup_ballot(holds & (i32(local_id()) < count))))


@func
def with_ties(ties: Any, x: Any, count: Int32) -> Any:
    """Add those in the first `count` lanes."""
    if x.dtype.kind == "f" and subgroup_ballot(not abs(x) > 0) != 0:
        r = rank(x)
        is_lost = bitcast(r.dtype, x) != bitcast(r.dtype, unrank(r, x.dtype))
        more = _count(x == 0, count), _count(x != x, count), _count(is_lost, count)
        return Ties(ties[0] + more[0], ties[1] + more[1], ties[2] + more[2])
    return ties


@func
def first_zero(ordered: Any, low: Int32, high: Int32) -> Any:
    while low < high:
        middle = low + (high - low) // 2
        low, high = (middle + 1, high) if ordered[middle] < 0 else (low, middle)
    return low


@func
def copy_ties(keys: Any, start: Int32, end: Int32, result: Any, places: Any, counts: Any) -> None:
    """`places` and `counts` are those of the zeros and of the NaNs from `start` to `end`."""
    lane = i32(local_id())
    for kind in range(2):
        k, place = start, places[kind]
        stop = place + counts[kind]
        while place < stop:
            x = for_lanes(keys, k, end - k)
            is_tie = x == 0 if kind == 0 else x != x
            if (found := _count(is_tie, end - k)) > 0:
                packed = subgroup_compress(x, is_tie)
                if lane < found:
                    result[place + lane] = packed
            k, place = k + LANES, place + found
