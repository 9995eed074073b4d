"""Share keys out among buckets of about the same size, however they are distributed.

A sorted sample gives the floors: the least rank that each bucket takes. A key's bucket is found
from an index of cells, which are equal steps along a scale, and then by a binary search among the
floors in its cell. Floors are the roundest numbers that will do, so evenly spread keys have none
inside a cell, and need no search. A poor sample costs time, but never changes the sort's result.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre.api.kernel import kernel
from vyre.api.temporaries import empty, empty_like, zeros
from vyre.frontend.annotations import In, InOut, Out, f32, i32, u8, u16, u32
from vyre.frontend.intrinsics import bitcast, ctz, global_id, mulhi
from vyre.frontend.source import func
from vyre.ops.common import bit_length
from vyre.ops.ordering import rank, rank_type
from vyre.ops.radix import sort_buckets

_DRAWS, _CELLS = 32, 48  # For each bucket.
# Multiples of the golden ratio spread evenly, and fall in step with no period of the keys.
_GOLDEN = 0x9E3779B9


class Scale(NamedTuple):
    least: Any
    greatest: Any
    is_logarithmic: Any
    shift: Any


@func
def _position(r: Any, scale: Any) -> Any:
    if scale.is_logarithmic:  # The bits of a float grow as its logarithm does.
        return r.dtype(bitcast(u32, f32((r - scale.least) | 1))) >> scale.shift
    return r >> scale.shift


@func
def _cell(r: Any, scale: Any) -> Any:
    r = min(max(r, scale.least), scale.greatest)
    return i32(_position(r, scale) - _position(scale.least, scale))


@kernel
def _draw(keys: In[Any], sample: Out[Any]) -> None:
    k = mulhi(u32(global_id()) * _GOLDEN, u32(len(keys)))
    sample[global_id()] = rank(keys[k]) if len(keys) > 0 else 0


@func
def _find_floors(sample: Any, floors: Any) -> int:
    """Returns the last bucket that has a floor. A very common key gets a bucket of its own."""
    last = 0
    for k in range(0, len(sample) - 1, _DRAWS):
        low, high = sample[k], sample[k + _DRAWS]
        if low == high:
            floor = low + 1
        elif k + 2 * _DRAWS < len(sample) and high == sample[k + 2 * _DRAWS]:
            floor = high
        else:
            free = bit_length(low ^ high) - 1
            floor = high >> free << free
        if floor > floors[last]:
            last += 1
            floors[last] = floor
    return last


@func
def _fit(scale: Any, cells: int, floors: Any, last: int) -> tuple[int, int]:
    """The shift that fits a scale into `cells`, and the steps that a search will then take."""
    span = _position(scale.greatest, scale) - _position(scale.least, scale)
    shift = max(bit_length(span) - bit_length(i32(cells - 2)) + 1, 0)
    scale = Scale(scale.least, scale.greatest, scale.is_logarithmic, shift)
    inside = most = 0
    for bucket in range(1, last + 1):
        cell = _cell(floors[bucket], scale)
        inside = inside if cell == _cell(floors[bucket - 1], scale) else 0
        inside += cell == _cell(floors[bucket] - 1, scale)
        most = max(most, inside)
    return shift, bit_length(i32(most))


@kernel
def _choose(sample: In[Any], floors: InOut[Any], index: Out[u16], plan: Out[i32]) -> None:
    last, ends = _find_floors(sample, floors), (sample[0], sample[len(sample) - 1])
    shift, steps = _fit(Scale(*ends, False, 0), len(index), floors, last)
    other = _fit(Scale(*ends, True, 0), len(index), floors, last)
    is_logarithmic = other[1] < steps
    if is_logarithmic:
        shift, steps = other
    elif steps == 0:  # The index need be no finer than the floors are.
        bits = floors.dtype(0)
        for bucket in range(last + 1):
            bits |= floors[bucket]
        shift = i32(ctz(bits))
    plan[0], plan[1], plan[2], plan[3] = is_logarithmic, shift, steps, last
    scale, bucket = Scale(*ends, is_logarithmic, shift), 0
    for cell in range(_cell(scale.greatest, scale) + 1):
        while bucket < last and _cell(floors[bucket + 1] - 1, scale) < cell:
            bucket += 1
        index[cell] = u16(bucket)


@kernel
def _classify(
    keys: In[Any],
    sample: In[Any],
    floors: In[Any],
    index: In[u16],
    plan: In[i32],
    buckets: Out[u16],
) -> None:
    scale = Scale(sample[0], sample[len(sample) - 1], plan[0] != 0, plan[1])
    steps, last = plan[2], plan[3]
    r = rank(keys[global_id()])
    bucket = i32(index[_cell(r, scale)])
    for step in range(steps - 1, -1, -1):
        probe = min(bucket + (i32(1) << step), last)
        bucket = probe if floors[probe] <= r else bucket
    buckets[global_id()] = u16(bucket)


def share_out(keys: Any, count: Any) -> tuple[Any, Any]:
    """Which of `count` buckets each key goes to, and their floors, as `sort_buckets` takes them."""
    ranks = rank_type(keys.dtype)
    sample, whole = empty((count - 1) * _DRAWS + 1, ranks), zeros(2, i32)
    _draw[sample.size](keys, sample)
    whole[1] = sample.size
    none = empty(0, u8), empty(0, u8)
    sort_buckets[1](sample, none[0], empty_like(sample), none[1], False, whole, zeros(2, ranks), 1)
    floors, index, plan = zeros(count + 1, ranks), empty(count * _CELLS, u16), empty(4, i32)
    _choose[1](sample, floors, index, plan)
    buckets = empty(keys.size, u16)
    _classify[keys.size](keys, sample, floors, index, plan, buckets)
    return buckets, floors
