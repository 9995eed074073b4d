"""The nodes and unions that wait on the host for the next rebuild.

`add`, `union` and `find` launch nothing. They consult a copy of the resident graph, fetched once,
and two dicts of what has changed since. The changes then go to the device as one array of rows.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from vyre.egraph.columns import Columns
from vyre.egraph.rows import (
    BLANK,
    CLASS,
    EMPTY,
    EQUAL,
    LEFT,
    MAX_ROWS,
    NOTHING,
    OP,
    RIGHT,
    WIDTH,
    hashes,
    new_rows,
)
from vyre.errors import Code, LimitError
from vyre.library import on_host


class Staging:
    def __init__(self, graph: Columns) -> None:
        self._graph = graph
        self.ids = self._resident_ids = len(graph.labels)
        self.blocks: list[Any] = []  # Rows that came as arrays. Nothing here looks inside them.
        self._words: list[int] = []  # The other rows, one after another.
        self._added: dict[tuple[int, int, int], int] = {}
        self._merged: dict[int, int] = {}

    def __bool__(self) -> bool:
        return bool(self._words or self.blocks or self._graph.is_open)

    @cached_property
    def labels(self) -> Any:
        return memoryview(on_host(self._graph.labels))

    @cached_property
    def _index(self) -> tuple[Any, Any]:
        assert self._graph.table
        rows, table = map(on_host, (self._graph.rows, self._graph.table.entries))
        return memoryview(rows), memoryview(table)

    def find(self, name: int) -> int:
        merged, path = self._merged, []
        while True:
            above: int = merged.get(name) or (
                self.labels[name] if name < self._resident_ids else name
            )
            if above == name:
                break
            path.append(name)
            name = above
        for below in path[:-1]:
            merged[below] = name
        return name

    def union(self, one: int, other: int) -> int:
        low, high = sorted((self.find(one), self.find(other)))
        if low != high:
            self._merged[high] = low
            self._words += EQUAL, low, high, NOTHING, *BLANK
        return low

    def add(self, op: int, left: int, right: int) -> int:
        """The class of a row whose children are representatives."""
        key = op, left, right
        owner = self._added.get(key)
        if owner is None and left < self._resident_ids > right and self._graph.live:
            owner = self._look_up(op, left, right)
        if owner is not None:
            return self.find(owner)
        self._added[key] = owner = self._new_ids(1)
        self._words += op, left, right, owner, *BLANK
        return owner

    def _look_up(self, op: int, left: int, right: int) -> int | None:
        rows, table = self._index
        (slot, stride), mask = hashes(op, left, right), len(table) - 1
        while (entry := table[slot & mask]) != EMPTY:
            row = (entry & mask) - 1
            if row >= 0 and (rows[row, LEFT], rows[row, RIGHT], rows[row, OP]) == (left, right, op):
                return int(rows[row, CLASS])
            slot += stride
        return None

    def _new_ids(self, count: int) -> int:
        if self.ids + count > MAX_ROWS:
            message = f"an e-graph gives out at most {MAX_ROWS:,} ids"
            raise LimitError(Code.EGRAPH_LIMIT, message, "split the work among several graphs.")
        self.ids += count
        return self.ids - count

    def add_many(self, count: int, op: Any, left: Any, right: Any) -> Any:
        """Returns a new class for each row."""
        owners = self._new_ids(count) + np.arange(count, dtype=np.int32)
        self.blocks += [new_rows(op, left, right, owners, count)] * bool(count)
        return owners

    def union_many(self, count: int, ones: Any, others: Any) -> None:
        self.blocks += [new_rows(EQUAL, ones, others, NOTHING, count)] * bool(count)

    def image(self) -> Any:
        rows = np.array(self._words, np.int32).reshape(-1, WIDTH)
        return np.concatenate([rows, *self.blocks]) if self.blocks else rows
