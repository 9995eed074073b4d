"""A binary heap of vertices, for one lane."""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre import i32
from vyre.library import Int32


class Heap(NamedTuple):
    items: Any
    slots: Any  # A vertex's place in `items` while it is there, and anything otherwise.
    keys: Any  # By vertex.

    def rise(self, slot: Int32, vertex: Int32) -> None:
        """Put `vertex` at `slot`, or as far above it as its key belongs."""
        items, slots, keys = self
        while slot > 0 and keys[items[(slot - 1) >> 1]] > keys[vertex]:
            above = items[(slot - 1) >> 1]
            items[slot], slots[above] = above, slot
            slot = (slot - 1) >> 1
        items[slot], slots[vertex] = vertex, slot

    def drop_top(self, size: Int32) -> None:
        """Remove the first of `size` vertices."""
        (items, slots, keys), slot, last = self, i32(0), size - 1
        while slot < last >> 1:
            child = 2 * slot + 1
            child += i32(keys[items[min(child + 1, last - 1)]] < keys[items[child]])
            below = items[child]
            items[slot], slots[below] = below, slot
            slot = child
        self.rise(slot, items[last])
