"""Compressed sparse rows, as a graph stores them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from vyre import func, i32, u32
from vyre.toolkit import Rows


class Stored(NamedTuple):
    """The fields of `Rows`, with an empty array where that has None."""

    offsets: Any
    targets: Any
    weights: Any
    kinds: Any
    occupied: Any

    def moved(self, move: Callable[[Any], Any]) -> Stored:
        return Stored(*map(move, self))

    def rows(self, weights: bool = False, kinds: bool = False) -> Rows:
        """A program that leaves out the weights is compiled once for all their types."""
        columns = self.weights if weights else None, self.kinds if kinds else None
        return Rows(self.offsets, self.targets, *columns, self.occupied)


@func
def bit(vertex: Any) -> Any:
    """Its bit in a set, in word `vertex >> 5`."""
    return u32(1) << (vertex & 31)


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
