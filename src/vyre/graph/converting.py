"""Edges from tables and from NetworkX, with their labels."""

from __future__ import annotations

import os
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from vyre.errors import Code, InputError, UnsupportedError, brief, install_extra, nearest


def _arrow() -> Any:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        message = "making a graph of a table needs PyArrow"
        raise UnsupportedError(Code.MISSING_READER, message, install_extra("graph")) from None
    return pyarrow


def _opened(table: Any, names: list[Any]) -> tuple[Any, list[Any]]:
    """The table, and the names of all its columns. Of a file, only `names` are read."""
    if isinstance(table, str | os.PathLike):
        arrow = _arrow()
        try:
            with open(table, "rb") as file:  # Given a name, Arrow would also open addresses.
                parquet = arrow.parquet.ParquetFile(file)
                known = parquet.schema_arrow.names
                return parquet.read([name for name in known if name in names]), known
        except (OSError, arrow.ArrowException) as error:
            message = f"cannot read {os.fspath(table)} as Parquet: {error}"
            fix = "check the path; vy.graph.read takes files of text."
            raise InputError(Code.UNREADABLE_FILE, message, fix) from None
    if isinstance(table, dict) or hasattr(table, "iloc"):
        return table, list(table.keys())
    if not hasattr(table, "__arrow_c_stream__"):
        fix = "give a pandas or Arrow table, a dict of columns, or the path of a Parquet file."
        raise InputError(Code.BAD_GRAPH, f"expected a table, not {type(table).__name__}", fix)
    table = _arrow().table(table)
    return table, table.column_names


def _is_missing(value: Any) -> bool:
    try:
        return value is None or (not isinstance(value, np.ndarray) and bool(value != value))
    except TypeError:  # pandas' NA is neither equal nor unequal to itself.
        return True


def _column(table: Any, name: Any, known: list[Any], code: Code) -> Any:
    """As a NumPy array, in which nothing is missing."""
    if known.count(name) != 1:
        fix = nearest(str(name), map(str, known), f"use one of {brief(known)}.")
        how_many, fix = ("several columns", "rename them.") if name in known else ("no column", fix)
        raise InputError(Code.BAD_GRAPH, f"the table has {how_many} {brief(name)}", fix)
    column = table[name]
    if isinstance(column, list | tuple):
        values = label_array(column)
    elif hasattr(column, "is_null"):
        values = column.to_numpy(zero_copy_only=False)
    else:
        values = np.asarray(column)
    if values.ndim != 1:
        raise InputError(code, f"the column {brief(name)} must have one axis", "reshape it.")
    if hasattr(column, "isna"):
        is_missing = np.asarray(column.isna())
    elif hasattr(column, "is_null"):
        is_missing = np.asarray(column.is_null(nan_is_null=True))
    elif values.dtype == object:
        is_missing = np.fromiter(map(_is_missing, values), bool, len(values))
    else:
        is_missing = values != values
    if hasattr(column, "recordmask"):
        is_missing |= np.ma.getmaskarray(column)
    if is_missing.any():
        message = f"the column {brief(name)} has no value in row {is_missing.argmax()}"
        raise InputError(code, message, "drop or fill such rows; they count from 0.")
    return values


def label_array(labels: Any) -> Any:
    """NumPy by itself would turn [1, "a"] into text, and round [1, 2**63 + 1] to floats."""
    if set(map(type, labels)) in ({int}, {str}):
        array = np.array(labels)
        if array.dtype.kind != "f" and array.tolist() == list(labels):
            return array
    return np.fromiter(labels, object, len(labels))


def _items(values: Any) -> list[Any]:
    """`tolist` would turn times in nanoseconds into integers."""
    return list(values if values.dtype.kind in "Mm" else values.tolist())


def label_key(label: Any, dtype: Any) -> Any:
    """A time as `tolist` gives it from labels of `dtype`, whatever its own unit."""
    if dtype.kind in "Mm":
        with suppress(TypeError, ValueError):
            time = dtype.type(getattr(label, "asm8", label))  # That keeps pandas' nanoseconds.
            if time.astype(dtype) == time:
                return time.astype(dtype).item()
    return label


def _numbered(src: Any, dst: Any) -> tuple[Any, Any]:
    """The labels, sorted if they can be, and the number of each source and then each target."""
    if src.dtype.kind == dst.dtype.kind != "O":
        return np.unique(np.concatenate([src, dst]), return_inverse=True)
    ends = _items(src) + _items(dst)
    try:
        labels = list(dict.fromkeys(ends))
    except TypeError as error:
        message = f"labels cannot be looked up: {error}"
        raise InputError(Code.BAD_GRAPH, message, "use numbers, strings or tuples.") from None
    with suppress(TypeError):
        labels = sorted(labels)
    numbers = dict(zip(labels, range(len(labels)), strict=True))
    return labels, np.fromiter(map(numbers.__getitem__, ends), np.int64, len(ends))


def table_edges(table: Any, source: Any, target: Any, weight: Any) -> tuple[Any, Any, Any, Any]:
    """The sources, targets, weights and labels."""
    table, known = _opened(table, [source, target, weight])
    src, dst = (_column(table, name, known, Code.BAD_VERTEX) for name in (source, target))
    weights = None if weight is None else _column(table, weight, known, Code.BAD_WEIGHT)
    if weights is not None and len(weights) and isinstance(weights[0], Decimal):
        weights = [float(w) if isinstance(w, Decimal) else w for w in weights]
    labels, ends = _numbered(src, dst)
    return ends[: len(src)], ends[len(src) :], weights, labels


def networkx_edges(graph: Any, weight: Any) -> tuple[Any, Any, Any, Any]:
    if not all(hasattr(graph, name) for name in ("is_multigraph", "edges", "nodes")):
        message = f"expected a NetworkX graph, not {type(graph).__name__}"
        raise InputError(Code.BAD_GRAPH, message, "give a Graph, a DiGraph or a multigraph.")
    numbers = {label: k for k, label in enumerate(graph)}
    edges = list(graph.edges(data=True))
    src, dst = (np.fromiter((numbers[e[k]] for e in edges), np.int32, len(edges)) for k in (0, 1))
    is_weighted = weight is not None and any(weight in data for *_, data in edges)
    if edges and not is_weighted and weight not in (None, "weight"):
        names = {str(name) for *_, data in edges for name in data}
        fix = nearest(str(weight), names, "name one that holds the weights, or pass None.")
        raise InputError(Code.BAD_WEIGHT, f"no edge has the attribute {brief(weight)}", fix)
    weights = [data.get(weight, 1) for *_, data in edges] if is_weighted else None
    return src, dst, weights, list(numbers)
