"""f16 and bf16. No IR has them: a value is an f32 that the type holds exactly, stored as a u16."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

NAMES = "f16", "bf16"
F16 = np.dtype(np.float16)


def name_of(dtype: np.dtype[Any]) -> str | None:
    """None unless it is a small float. Only a process that has imported ml_dtypes can meet bf16."""
    if dtype.itemsize != 2 or not dtype.isnative:
        return None
    if dtype.type is np.float16:
        return "f16"
    return "bf16" if dtype.type is getattr(sys.modules.get("ml_dtypes"), "bfloat16", None) else None


def dtype_of(name: str) -> np.dtype[Any]:
    """Raises ImportError for bf16 if ml_dtypes is not installed."""
    if name == "f16":
        return F16
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def kind_of(dtype: np.dtype[Any]) -> str:
    """NumPy's letter, by which bf16 would not be a float."""
    return "f" if name_of(dtype) else dtype.kind


def stored(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that compiled code takes such elements for."""
    return np.dtype(np.uint16) if name_of(dtype) else dtype


def pack(name: str, x: Any) -> Any:
    """The bits of the nearest small float, in NumPy."""
    with np.errstate(all="ignore"):
        if name == "f16":
            return np.asarray(x).astype(F16).view(np.uint16)
        bits = (single := np.asarray(x).astype(np.float32)).view(np.uint32)
        # Rounding an f64 to an odd f32 cannot make a tie, or spoil one.
        bits = np.where(single == x, bits, (bits - (abs(single) > abs(x))) | 1)
        nearest = (bits + (bits >> 16 & 1) + 0x7FFF) >> 16
        return np.where(np.isnan(x), bits >> 16 | 0x40, nearest).astype(np.uint16)


def unpack(name: str, bits: Any) -> Any:
    """The f32 that some bits stand for, in NumPy."""
    if name == "f16":
        return np.asarray(bits, np.uint16).view(F16).astype(np.float32)
    return np.asarray(np.asarray(bits, np.uint32) << 16).view(np.float32)


def rounded(name: str, x: Any) -> Any:
    """The nearest small float, in the type of `x`."""
    return unpack(name, pack(name, x)).astype(x.dtype)
