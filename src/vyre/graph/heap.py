"""A binary heap of vertices for one lane, ordered by `keys[vertex, 0]`.

`slots[vertex]` is the vertex's place in the heap while it is there, and anything otherwise.
"""

from __future__ import annotations

from typing import Any

from vyre import func, i32
from vyre.library import Int32


@func
def rise(heap: Any, slots: Any, keys: Any, slot: Int32, vertex: Int32) -> None:
    """Put `vertex` at `slot`, or as far above it as its key belongs."""
    while slot > 0 and keys[heap[(slot - 1) >> 1], 0] > keys[vertex, 0]:
        above = heap[(slot - 1) >> 1]
        heap[slot], slots[above] = above, slot
        slot = (slot - 1) >> 1
    heap[slot], slots[vertex] = vertex, slot


@func
def drop_top(heap: Any, slots: Any, keys: Any, size: Int32) -> None:
    """Remove the first of `size` vertices."""
    slot, last = i32(0), size - 1
    while slot < last >> 1:
        child = 2 * slot + 1
        child += i32(keys[heap[min(child + 1, last - 1)], 0] < keys[heap[child], 0])
        below = heap[child]
        heap[slot], slots[below] = below, slot
        slot = child
    rise(heap, slots, keys, slot, heap[last])
