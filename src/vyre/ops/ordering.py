"""NumPy's order of numbers: -0.0 equals 0.0, and every NaN comes last."""

from __future__ import annotations

from typing import Any

from vyre.frontend.annotations import u32, u64
from vyre.frontend.intrinsics import bitcast
from vyre.frontend.source import func


@func
def rank(x: Any) -> Any:
    """An unsigned integer, of 32 bits or 64, that is ordered as `x` is."""
    wide = u64 if x.dtype.itemsize == 8 else u32
    sign = wide(1) << (8 * x.dtype.itemsize - 1)
    if x.dtype.kind == "f":
        size = bitcast(wide, abs(x))
        return ~wide(0) if x != x else sign - size if x < 0 else sign + size
    if x.dtype.kind == "i":
        return wide(x) + sign
    return wide(x)


def rank_type(dtype: Any) -> Any:
    return u64 if dtype.itemsize == 8 else u32


@func
def comes_before(a: Any, b: Any) -> Any:
    return (a < b) | ((b != b) & (a == a))
