"""Bitonic sorting networks, for a workgroup that is one subgroup.

An item is a tuple of unsigned integers, which are compared in order, and `items` has an array for
each of them. The steps do not depend on the data, and every shuffle is known at compile time.
"""

from __future__ import annotations

from typing import Any

from vyre import barrier, func, i32, i64, local_id, subgroup_shuffle
from vyre.library import Int32
from vyre.ops.common import LANES


def _steps(*differences: int, lane_of: Any = int) -> tuple[tuple[int, int], ...]:
    """In a step, items meet whose positions differ in some bits. The highest marks the greater."""
    return tuple((lane_of(bits), lane_of(1 << bits.bit_length() - 1)) for bits in differences)


def _lane_of(position: Any) -> Any:
    """Near positions meet most often, so they lie far apart: in different vectors of a CPU."""
    return (position & 1) << 4 | (position & 2) << 2 | position >> 2


_SORT = _steps(1, 3, 1, 7, 2, 1, 15, 4, 2, 1, 31, 8, 4, 2, 1, lane_of=_lane_of)
_MERGE = _steps(16, 8, 4, 2, 1)
_holder = func(_lane_of)


@func
def load(items: Any, k: Any) -> Any:
    item: Any = ()
    for part in items:
        item += (part[i32(k)],)
    return item


@func
def store(items: Any, k: Any, item: Any) -> None:
    for j in (0, 1)[: len(items)]:
        items[j][i32(k)] = item[j]


@func
def _with_sign(item: Any, type: Any) -> Any:
    """Converts to signed integers in the same order, which x86 compares sooner, and back."""
    found: Any = ()
    for part in item:
        found += (type(part) ^ type(1) << 8 * part.dtype.itemsize - 1,)
    return found


@func
def _signed(item: Any) -> Any:
    return _with_sign(item, i64 if item[0].dtype.itemsize == 8 else i32)


@func
def _shuffled(item: Any, lane: Any) -> Any:
    found: Any = ()
    for part in item:
        found += (subgroup_shuffle(part, lane),)
    return found


@func
def _chosen(a: Any, b: Any, is_upper: Any) -> Any:
    """The lesser of two items, or the greater."""
    if len(a) == 2:
        is_less = (b[0] < a[0]) | ((b[0] == a[0]) & (b[1] < a[1]))
    elif a[0].dtype.itemsize == 8:
        is_less = b[0] < a[0]
    else:
        return (max(a[0], b[0]) if is_upper else min(a[0], b[0]),)
    return b if is_less != is_upper else a


@func
def _through(steps: Any, given: Any) -> Any:
    item, lane = _signed(given), i32(local_id())
    for bits, upper in steps:
        item = _chosen(item, _shuffled(item, lane ^ bits), lane & upper != 0)
    return _with_sign(item, given[0].dtype)


@func
def sorted_lanes(item: Any) -> Any:
    """Lane k gets the k-th least of the lanes' items."""
    return _shuffled(_through(_SORT, item), _holder(i32(local_id())))


@func
def _exchange_rows(items: Any, low: Int32, high: Int32, flip: Any) -> None:
    """`flip` is 31 to take the higher row backwards, or else 0."""
    lane, type = i32(local_id()), items[0].dtype
    a, b = _signed(load(items, low + lane)), _signed(load(items, high + lane))
    b = _shuffled(b, lane ^ flip) if flip else b
    store(items, low + lane, _with_sign(_chosen(a, b, False), type))
    upper = _with_sign(_chosen(a, b, True), type)
    store(items, high + lane, _shuffled(upper, lane ^ flip) if flip else upper)


@func
def sort_range(items: Any, start: Int32, end: Int32) -> None:
    """Sort in place, in rows of 32. The last row may reach beyond `end`, and is sorted whole."""
    lane, size = i32(local_id()), end - start
    barrier()
    for k in range(start, end, LANES):
        store(items, k + lane, sorted_lanes(load(items, k + lane)))
    run = i32(LANES)
    while 0 < run < size:
        for k in range(run, size, LANES):
            if k & run != 0:
                low = i32(k) ^ 2 * run - LANES
                _exchange_rows(items, start + low, start + i32(k), LANES - 1)
        gap = run >> 1
        while gap >= LANES:
            for k in range(gap, size, LANES):
                if k & gap != 0:
                    _exchange_rows(items, start + i32(k) - gap, start + i32(k), 0)
            gap >>= 1
        for k in range(start, end, LANES):
            store(items, k + lane, _through(_MERGE, load(items, k + lane)))
        run *= 2
    barrier()
