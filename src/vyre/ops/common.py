"""Ways for a kernel to walk an array."""

from __future__ import annotations

from typing import Any

from vyre import clz, func, i32, local_id
from vyre.library import Int32

LANES = 32  # Of a subgroup.
GROUP = tuple(range(8))  # The steps of a loop that `in_groups` takes at once.


@func
def bit_length(x: Any) -> Any:
    return 8 * x.dtype.itemsize - i32(clz(x))


@func
def for_lanes(array: Any, start: Int32, count: Int32) -> Any:
    """An element from `start` on for each lane of a subgroup. Any past `count` get the first."""
    lane = i32(local_id())
    if count >= LANES:
        return array[start + lane]
    return array[start + lane] if lane < count else array[start]


@func
def in_groups(step: Any, start: Int32, end: Int32, length: Int32, args: Any) -> None:
    """Call `step` with tuples of the indices from `start` to `end`, which is within `length`.

    A processor may make a load wait until it knows where all earlier stores go. So a step that
    scatters finds all its places before it stores at any.
    """
    # The clamps change nothing but spare the code its checks.
    for k in range(max(start, 0), min(end - GROUP[-1], length - GROUP[-1]), len(GROUP)):
        group: Any = ()
        for j in GROUP:
            group += (k + j,)
        step(group, *args)
    for k in range(end - (end - start) % len(GROUP), end):
        step((k,), *args)
