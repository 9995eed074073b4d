"""Share keys out among buckets of about the same size, however they are distributed.

A sorted sample gives the floors: the least rank that each bucket takes. A key's bucket is found
from an index of cells, which are equal steps along a scale, and then by a binary search among the
floors in its cell. Floors are the roundest numbers that will do, so evenly spread keys have none
inside a cell, and need no search. A poor sample costs time, but never changes the sort's result.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre import (
    In,
    InOut,
    Out,
    bitcast,
    ctz,
    empty,
    f32,
    func,
    global_id,
    i32,
    kernel,
    local_id,
    mulhi,
    u16,
    u32,
    zeros,
)
from vyre.library import Int32, runs
from vyre.ops.common import LANES, bit_length
from vyre.ops.networks import sort_range
from vyre.ops.ordering import rank, rank_type

_DRAWS, _CELLS = 32, 64  # For each bucket.
_CROWD = 4 * _DRAWS
# Multiples of the golden ratio spread evenly, and fall in step with no period of the keys.
_GOLDEN = 0x9E3779B9


class Scale(NamedTuple):
    least: Any
    greatest: Any
    is_logarithmic: Any
    shift: Any


class Guide(NamedTuple):
    floors: Any
    index: Any  # The first bucket that reaches into each cell.
    scale: Any
    steps: Any  # Of the search within a cell.
    last: Any  # The last bucket that has a floor.


@func
def _position(r: Any, scale: Any) -> Any:
    shift = scale.shift & 8 * r.dtype.itemsize - 1
    if scale.is_logarithmic:  # The bits of a float grow as its logarithm does.
        return r.dtype(bitcast(u32, f32((r - scale.least) | 1))) >> shift
    return r >> shift


@func
def _cell(r: Any, scale: Any) -> Any:
    r = min(max(r, scale.least), scale.greatest)
    return i32(_position(r, scale) - _position(scale.least, scale))


@kernel
def _draw(keys: In[Any], count: i32, drawn: Out[Any]) -> None:
    k = mulhi(u32(global_id()) * _GOLDEN, u32(len(keys)))
    is_drawn = len(keys) > 0 and global_id() < count
    drawn[global_id()] = rank(keys[k]) if is_drawn else ~drawn.dtype(0)


@kernel(workgroup=LANES)
def _sort(drawn: InOut[Any]) -> None:
    sort_range((drawn,), 0, len(drawn))


@func
def _shift_for(scale: Any, cells: int) -> Any:
    span = _position(scale.greatest, scale) - _position(scale.least, scale)
    return max(bit_length(span) - bit_length(i32(cells - 2)) + 1, 0)


@func
def _grain(sample: Any, cells: int) -> Any:
    """The bits to clear in each floor, so that none is inside a cell, unless a cell is crowded."""
    shift = _shift_for(Scale(sample[0], sample[len(sample) - 1], False, 0), cells)
    for k in range(0, len(sample) - _CROWD, _DRAWS):
        if sample[k] >> shift == sample[k + _CROWD] >> shift:
            return 0
    return shift


@func
def _find_floors(sample: Any, grain: Any, floors: Any) -> int:
    """Returns the last bucket that has a floor. A very common key gets a bucket of its own."""
    last = 0
    if grain == 0 and len(sample) > 1 and 0 < sample[0] == sample[_DRAWS]:
        last, floors[1] = 1, sample[0]
    for k in range(0, len(sample) - 1, _DRAWS):
        low, high = sample[k], sample[k + _DRAWS]
        if low == high:
            floor = low + 1
        elif k + 2 * _DRAWS < len(sample) and high == sample[k + 2 * _DRAWS]:
            floor = high
        else:
            free = bit_length(low ^ high) - 1
            floor = high >> free << free
        floor = floor >> grain << grain
        if floor > floors[last]:
            last += 1
            floors[last] = floor
    return last


@func
def _fit(scale: Any, cells: int, floors: Any, last: int) -> tuple[int, int]:
    """The shift that fits a scale into `cells`, and the steps that a search will then take."""
    shift = _shift_for(scale, cells)
    scale = Scale(scale.least, scale.greatest, scale.is_logarithmic, shift)
    inside = most = 0
    for bucket in range(1, last + 1):
        cell = _cell(floors[bucket], scale)
        inside = inside if cell == _cell(floors[bucket - 1], scale) else 0
        inside += cell == _cell(floors[bucket] - 1, scale)
        most = max(most, inside)
    return shift, bit_length(i32(most))


@kernel
def _choose(sample: In[Any], floors: InOut[Any], index: Out[u16], plan: Out[Any]) -> None:
    last = _find_floors(sample, _grain(sample, len(index)), floors)
    ends = sample[0], sample[len(sample) - 1]
    shift, steps = _fit(Scale(*ends, False, 0), len(index), floors, last)
    other = _fit(Scale(*ends, True, 0), len(index), floors, last)
    is_logarithmic = other[1] < steps
    if is_logarithmic:
        shift, steps = other
    elif steps == 0:  # The index need be no finer than the floors are.
        bits = floors.dtype(0)
        for bucket in range(last + 1):
            bits |= floors[bucket]
        shift = min(i32(ctz(bits)), 8 * bits.dtype.itemsize - 1)
    plan[0], plan[1], plan[2] = *ends, is_logarithmic
    plan[3], plan[4], plan[5] = u32(shift), u32(steps), u32(last)
    scale, bucket = Scale(*ends, is_logarithmic, shift), 0
    for cell in range(_cell(scale.greatest, scale) + 1):
        while bucket < last and _cell(floors[bucket + 1] - 1, scale) < cell:
            bucket += 1
        index[cell] = u16(bucket)


@func
def guide_of(floors: Any, index: Any, plan: Any) -> Any:
    scale = Scale(plan[0], plan[1], plan[2] != 0, i32(plan[3]))
    return Guide(floors, index, scale, i32(plan[4]), u32(plan[5]))


@func
def find_buckets(ranks: Any, count: Int32, guide: Any, buckets: Any) -> None:
    """For a subgroup, whose lanes may go on beyond `count`."""
    lane, (least, greatest, is_logarithmic, shift) = local_id(), guide.scale
    for k in range(0, 0 if is_logarithmic else count, LANES):
        r = ranks[k + lane]
        buckets[k + lane] = u32(guide.index[_cell(r, Scale(least, greatest, False, shift))])
    for k in range(0, count if is_logarithmic else 0, LANES):
        r = ranks[k + lane]
        buckets[k + lane] = u32(guide.index[_cell(r, Scale(least, greatest, True, shift))])
    for step in range(guide.steps - 1, -1, -1):
        for k in range(0, count, LANES):
            probe = min(buckets[k + lane] + (u32(1) << step), guide.last)
            is_passed = guide.floors[probe] <= ranks[k + lane]
            buckets[k + lane] = probe if is_passed else buckets[k + lane]


def choose_floors(keys: Any, count: Any) -> tuple[Any, Any, Any]:
    """The arrays that `guide_of` takes, for at most `count + 1` buckets. Unused floors are zero."""
    ranks, size = rank_type(keys.dtype), (count - 1) * _DRAWS + 1
    drawn = empty(runs(size, LANES) * LANES, ranks)
    _draw[drawn.size](keys, size, drawn)
    _sort[LANES](drawn)
    guide = zeros(count + 2, ranks), empty(count * _CELLS, u16), empty(6, ranks)
    _choose[1](drawn[:size], *guide)
    return guide
