"""Find distances that should be whole numbers, and may have been rounded.

Rounding keeps the order of numbers, so a distance that comes out below `exact_below` of its type
was never rounded, and neither was any weight on its path.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from vyre import In, InOut, atomic_min, func, global_id, i32, kernel
from vyre.library import Place, Static, enters_devices


def exact_below(dtype: Any) -> int:
    """A float type tells apart all the whole numbers below this."""
    return 2 << int(np.finfo(dtype).nmant)


@func
def is_in_doubt(distances: Any, vertex: int, bound: Any) -> Any:
    return distances.dtype(bound) <= distances[vertex] < math.inf


@kernel
def find_doubt(distances: In[Any], bound: Static, first: InOut[i32]) -> None:
    if is_in_doubt(distances, global_id(), bound):
        atomic_min(first, 0, global_id())


@kernel
def refuse_doubt(distances: In[Any], are_whole: bool, bound: Static) -> None:
    assert not (are_whole and is_in_doubt(distances, global_id(), bound)), (
        "a distance is too large to be exact; 32-bit integer weights allow up to 2**53, "
        "and float weights allow rounding"
    )


@enters_devices
def first_in_doubt(place: Place, distances: Any, are_whole: Any) -> int | None:
    """The first vertex whose distance may have been rounded. In a program, that is a fault."""
    if are_whole is False:
        return None
    bound = float(exact_below(distances.dtype))
    if place.is_traced:
        refuse_doubt[distances.size](distances, are_whole, bound)
        return None
    first = np.array([len(distances)], i32)
    with place.device:
        find_doubt[len(distances)](distances, bound, first)
    return int(first[0]) if first[0] < len(distances) else None
