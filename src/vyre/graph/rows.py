"""Compressed sparse rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from vyre.frontend.annotations import i32, u8
from vyre.frontend.source import func


class Rows(NamedTuple):
    """The edges of vertex v are those from `offsets[v]` up to `offsets[v + 1]`."""

    offsets: Any
    targets: Any
    weights: Any  # Empty if the graph has none, as is `kinds`.
    kinds: Any
    occupied: Any  # The set of vertices whose rows are not empty.

    def moved(self, move: Callable[[Any], Any]) -> Rows:
        return Rows(*map(move, self))


@func
def degree(offsets: Any, vertex: Any) -> Any:
    return offsets[vertex + 1] - offsets[vertex]


@func
def row_of(offsets: Any, edge: Any) -> Any:
    """The vertex whose row holds `edge`."""
    low, high = i32(0), i32(len(offsets) - 1)
    while high - low > 1:
        middle = low + (high - low) // 2
        low, high = (middle, high) if offsets[middle] <= edge else (low, middle)
    return low


@func
def copy_edge(weights: Any, kinds: Any, edge: Any, to_weights: Any, to_kinds: Any, to: Any) -> None:
    if len(weights):
        to_weights[to] = to_weights.dtype(weights[edge])
    if len(kinds):
        to_kinds[to] = u8(kinds[edge])
