"""The sizes and views at which a schedule changes its path."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from vyre.runtime.device import Device

Checks = Iterator[tuple[str, Callable[[Device, int], None]]]

_SIZES = 4095, 8192, 3 * 8192 + 1, 2**16, 2**16 + 257, 2**19 + 1, 2**21, 2**22 + 4099
_VIEWS = {
    "from 1": np.s_[1:],
    "from 3": np.s_[3:],
    "every other": np.s_[::2],
    "reversed": np.s_[::-1],
}
_VIEWED = 2**19 + 77


def sizes(largest: int) -> list[int]:
    return [*(size for size in _SIZES if size < largest), largest]


def numbers(dtype: Any, count: int, seed: int = 0) -> Any:
    """Integers from the whole range, or floats whose sum shows the order of its additions."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return rng.standard_normal(count, dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, count, dtype, endpoint=True)


def parts(device: Device, whole: Any) -> Iterator[tuple[str, Any, Any]]:
    """Views of several sizes, alignments and strides: a name, the host's, and the device's."""
    resident = device.array(whole)
    for size in sizes(len(whole)):
        yield f"{size:,} elements", whole[:size], resident[:size]
    for name, key in _VIEWS.items():
        view = whole[:_VIEWED][key]
        yield f"{len(view):,} elements, {name},", view, resident[:_VIEWED][key]
