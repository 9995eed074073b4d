"""NumPy's order of numbers: -0.0 equals 0.0, and every NaN comes last."""

from __future__ import annotations

from typing import Any

from vyre import bitcast, func, u32, u64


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


@func
def unrank(r: Any, dtype: Any) -> Any:
    """The number of that rank. Of zeros it is 0.0, and of NaNs it is NumPy's."""
    sign = r.dtype(1) << (8 * dtype.itemsize - 1)
    if dtype.kind == "f":
        nan = r.dtype(0x7FF8 << 48 if dtype.itemsize == 8 else 0x7FC0 << 16)
        return bitcast(dtype, nan if r == ~r.dtype(0) else r - sign if r >= sign else -r)
    return dtype(r - sign if dtype.kind == "i" else r)


def rank_type(dtype: Any) -> Any:
    return u64 if dtype.itemsize == 8 else u32


@func
def comes_before(a: Any, b: Any) -> Any:
    return (a < b) | ((b != b) & (a == a))
