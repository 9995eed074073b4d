"""A pandas Series or an Arrow column as a NumPy array. Nothing here imports either library."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.errors import ArgumentError, Code


def _is(value: object, module: str, *kinds: str) -> bool:
    return any(isinstance(value, getattr(sys.modules.get(module), kind, ())) for kind in kinds)


def is_column(value: object) -> bool:
    return _is(value, "pandas", "Series", "Index") or _is(value, "pyarrow", "Array", "ChunkedArray")


def refuse_table(name: str, value: object) -> None:
    if _is(value, "pandas", "DataFrame") or _is(value, "pyarrow", "Table", "RecordBatch"):
        message = f"{name} is a {type(value).__name__}, whose operations are not NumPy's"
        fix = "pass its columns, one by one or in a dict."
        raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)


def view(name: str, column: Any) -> NDArray[Any]:
    """It is read-only, since it may be a copy. To pandas a NaN is a null too."""
    if hasattr(type(column), "null_count"):
        nulls, fix = column.null_count, f"pass {name}.drop_null(), or {name}.fill_null(0)."
    else:
        is_whole = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biu"
        nulls = 0 if is_whole else int(np.count_nonzero(column.isna()))
        fix = f"pass {name}.dropna() or {name}.fillna(0), or {name}.to_numpy(float) for NaNs."
    if nulls:
        message = f"{name} has {nulls:,} null{'s' * (nulls > 1)}, which an array cannot hold"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)
    array: NDArray[Any] = np.asarray(column).view()
    array.flags.writeable = False
    return array


def check_aligned(names: Sequence[str], values: Sequence[Any]) -> None:
    """pandas pairs the rows of two Series by their labels, and arrays go by position."""
    first: dict[int, tuple[str, Any]] = {}
    for name, value in zip(names, values, strict=True) if "pandas" in sys.modules else ():
        if type(value) is not np.ndarray and _is(value, "pandas", "Series"):
            other, labels = first.setdefault(len(value), (name, value.index))
            if not labels.equals(value.index):
                message = f"the Series {other} and {name} have different indexes"
                fix = f"align them, or pass {name}.to_numpy() to pair their rows by position."
                raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)


def refuse_default_ddof(names: Sequence[str], values: Sequence[Any]) -> None:
    for name, value in zip(names, values, strict=True):
        if _is(value, "pandas", "Series"):
            message = f"{name} is a Series, and .std() and .var() mean other things in pandas"
            fix = "write ddof=1 in them for pandas' meaning, or ddof=0 for NumPy's."
            raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)
