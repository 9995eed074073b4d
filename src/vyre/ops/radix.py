"""A stable radix sort.

A pass cuts the keys into runs, and takes three steps: count each run's digits, add up the counts,
and move each run's keys to their places. Passes go from the lowest digit to the highest.

Moving keys all over a large array is slow, so it is done only once if the highest digit splits
them evenly enough. Each bucket then goes through the lower digits by itself, within the cache.

Each run or bucket is a workgroup of one, which keeps its table of digits in one piece. A GPU takes
the same passes in tiles (radix_tiles.py), with no split.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from vyre.api.kernel import kernel
from vyre.api.temporaries import empty
from vyre.frontend.annotations import In, InOut, Out, i32, u8
from vyre.frontend.intrinsics import global_id, local
from vyre.frontend.source import func
from vyre.ops import digits, radix_tiles
from vyre.ops.common import Static, for_gpu, own_run, runs
from vyre.ops.digits import SPLIT, TABLE, WIDE, Digit, bit_length, digit_at, digit_of, share

# A run has at most this many keys for each value of a digit: about a cache line of them.
_KEYS_PER_VALUE = 16
# A bucket may hold a 64th of the keys, or this many if that is more.
_BUCKET = 1 << 16


class Pairs(NamedTuple):
    keys: Any
    values: Any  # None if there are only keys.


@func
def _pairs(keys: Any, values: Any, paired: Any) -> Any:
    return Pairs(keys, values if paired else None)


@func
def _tally(keys: Any, start: int, end: int, digit: Any, tally: Any) -> None:
    for k in range(start, end):
        tally[digit_of(keys[k], digit)] += 1


@func
def _scatter(old: Any, new: Any, start: int, end: int, digit: Any, places: Any) -> None:
    """Move each key to the next free place for its digit."""
    for k in range(start, end):
        key = old.keys[k]
        d = digit_of(key, digit)
        place = places[d]
        places[d] = place + 1
        new.keys[place] = key
        if old.values is not None:
            new.values[place] = old.values[k]


@kernel(workgroup=1)
def _count(
    given: In[Any],
    keys: In[Any],
    least: In[Any],
    plan: In[i32],
    row: int,
    run: int,
    counts: Out[i32],
) -> None:
    digit = digit_at(least, plan, row)
    if digit.values > 0:
        start, end = own_run(len(keys), run)
        tally = local(i32, TABLE)
        if row == SPLIT or digit.shift == 0:
            _tally(given, start, end, digit, tally)
        else:
            _tally(keys, start, end, digit, tally)
        for d in range(digit.values):
            counts[global_id(), d] = tally[d]


@kernel
def _add_up(least: In[Any], plan: In[i32], row: int, counts: InOut[i32]) -> None:
    """Replace each count by the sum of those above it. The spare last row gets the totals."""
    d, total = global_id(), 0
    if d < digit_at(least, plan, row).values:
        for run in range(len(counts) - 1):
            counts[run, d], total = total, total + counts[run, d]
        counts[len(counts) - 1, d] = total


@kernel(workgroup=1)
def _move(
    given_keys: In[Any],
    given_values: In[Any],
    keys: In[Any],
    values: In[Any],
    new_keys: Out[Any],
    new_values: Out[Any],
    paired: Static,
    least: In[Any],
    plan: In[i32],
    row: int,
    run: int,
    counts: In[i32],
) -> None:
    digit = digit_at(least, plan, row)
    if digit.values > 0:
        places, below = local(i32, TABLE), 0
        for d in range(digit.values):
            places[d], stop = below + counts[global_id(), d], below + counts[global_id() + 1, d]
            below += counts[len(counts) - 1, d]
            # Stores that come together wait for their cache lines together, not one by one.
            if places[d] < stop:
                new_keys[stop - 1] = new_keys.dtype(0)
                if paired:
                    new_values[stop - 1] = new_values.dtype(0)
        start, end = own_run(len(keys), run)
        new = Pairs(new_keys, new_values)
        if row == SPLIT or digit.shift == 0:
            _scatter(_pairs(given_keys, given_values, paired), new, start, end, digit, places)
        else:
            _scatter(_pairs(keys, values, paired), new, start, end, digit, places)


@func
def _pass_alone(old: Any, new: Any, start: int, end: int, digit: Any) -> None:
    places, place = local(i32, TABLE), start
    _tally(old.keys, start, end, digit, places)
    for d in range(digit.values):
        places[d], place = place, place + places[d]
    _scatter(old, new, start, end, digit, places)


@kernel(workgroup=1)
def _sort_buckets(
    keys: InOut[Any],
    values: InOut[Any],
    new_keys: InOut[Any],
    new_values: InOut[Any],
    paired: Static,
    least: In[Any],
    plan: In[i32],
    starts: In[i32],
) -> None:
    split = digit_at(least, plan, SPLIT)
    if global_id() >= split.values:
        return
    start, end = starts[global_id()], starts[global_id() + 1]
    # This brings both copies into the cache, and lets the passes begin with either.
    for k in range(start, end):
        new_keys[k] = keys[k]
        if paired:
            new_values[k] = values[k]
    old, new = _pairs(keys, values, paired), _pairs(new_keys, new_values, paired)
    passes, width = share(split.shift, min(max(bit_length(end - start), 4), WIDE))
    for k in range(passes):
        digit = Digit(split.least, k * width, 1 << width)
        if (passes - k) % 2 == 1:
            _pass_alone(old, new, start, end, digit)
        else:
            _pass_alone(new, old, start, end, digit)


def radix_sort(keys: Any, values: Any = None) -> Pairs:
    """Sorted copies of a program's `keys`, and of the `values` that go with them."""
    paired, count = values is not None, keys.size
    given = Pairs(keys, values if paired else empty(0, u8))
    result, spare = (Pairs(*(empty(a.size, a.dtype) for a in given)) for _ in range(2))
    last = keys.dtype.itemsize
    sides = {
        row: (result, spare) if (last - row) % 2 else (spare, result) for row in range(1, last + 1)
    }
    if for_gpu():
        least, plan = digits.choose_digits(keys, 0)
        for row, (old, new) in sides.items():
            radix_tiles.one_pass(given, old, new, paired, least, plan, row)
        return result
    least, plan = digits.choose_digits(keys, count)
    columns = 2 ** digits.widest_digit(count)
    run = np.minimum(count // 64 + 64, _KEYS_PER_VALUE * columns)
    grid = runs(count, run)
    counts, starts = empty((grid + 1, columns), i32), empty(columns + 1, i32)

    def one_pass(row: int, old: Pairs, new: Pairs) -> None:
        _count[grid](keys, old.keys, least, plan, row, run, counts)
        _add_up[columns](least, plan, row, counts)
        if row == SPLIT:
            digits.settle[1](counts, np.maximum(count // 64, _BUCKET), plan, starts)
        _move[grid](*given, *old, *new, paired, least, plan, row, run, counts)

    one_pass(SPLIT, result, spare)
    _sort_buckets[columns](*spare, *result, paired, least, plan, starts)
    for row, (old, new) in sides.items():
        one_pass(row, old, new)
    return result
