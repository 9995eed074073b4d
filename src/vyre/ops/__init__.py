"""Operations on whole arrays. They fuse inside a program, and run by themselves outside one."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vyre.ops import bitset
    from vyre.ops.compaction import compress, flatnonzero, unique
    from vyre.ops.histograms import bincount
    from vyre.ops.reductions import all, any, argmax, argmin, max, min, reduce, sum
    from vyre.ops.scans import accumulate, cumsum
    from vyre.ops.searching import searchsorted, take, where
    from vyre.ops.segments import segment_reduce
    from vyre.ops.sorting import argsort, sort, sort_by_key

__all__ = [
    "accumulate",
    "all",
    "any",
    "argmax",
    "argmin",
    "argsort",
    "bincount",
    "bitset",
    "compress",
    "cumsum",
    "flatnonzero",
    "max",
    "min",
    "reduce",
    "searchsorted",
    "segment_reduce",
    "sort",
    "sort_by_key",
    "sum",
    "take",
    "unique",
    "where",
]

# Loaded on first use, so that a kernel that needs only `common` does not load the tracer.
_MODULES = {
    "compaction": "compress flatnonzero unique",
    "histograms": "bincount",
    "reductions": "all any argmax argmin max min reduce sum",
    "scans": "accumulate cumsum",
    "searching": "searchsorted take where",
    "segments": "segment_reduce",
    "sorting": "argsort sort sort_by_key",
}


def __getattr__(name: str) -> Any:
    if name == "bitset":
        return import_module("vyre.ops.bitset")
    for module, names in _MODULES.items():
        if name in names.split():
            globals()[name] = getattr(import_module(f"vyre.ops.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'vyre.ops' has no attribute {name!r}", name=name)


def __dir__() -> list[str]:
    return list(__all__)
