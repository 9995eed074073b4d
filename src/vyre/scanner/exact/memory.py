"""The working memory of the kernel: each worker has a stretch of one array, which starts zeroed."""

from __future__ import annotations

from itertools import accumulate
from typing import Any, NamedTuple

from vyre.frontend.source import func
from vyre.ops.common import Int32
from vyre.scanner.exact.automaton import KINDS
from vyre.scanner.exact.tables import MOST_CLASSES

# A worker's first words: how much of its cache is used; the stamp of the latest step; and the
# current pattern's state with no threads, after each kind of byte.
USED, STAMP, IDLE = range(3)
_FIRST_WORDS = IDLE + KINDS
# What a state takes besides its threads and groups: a header, and two columns for each class.
_LARGEST_OVERHEAD = 16 + 2 * (MOST_CLASSES + 1)


def layout(states: int, cache: int) -> list[int]:
    """Where the parts of a `Memory` begin, from `ring` to `end`, within a worker's stretch.

    No list of threads is longer than the `states` of the largest pattern. The cache has at least
    `cache` words, and room for any one state. The ring and the buckets are powers of two.
    """
    largest = 2 * states + _LARGEST_OVERHEAD
    ring, buckets = 1 << states.bit_length(), 1 << (cache // 128).bit_length()
    sizes = [_FIRST_WORDS, ring, buckets, states, states, states, largest, max(cache, largest)]
    return list(accumulate(sizes))


class Memory(NamedTuple):
    """A worker's view. Each part ends where the next begins."""

    words: Any
    first: Int32
    ring: Int32  # Where each group of live threads started.
    buckets: Int32  # The cache's hash table.
    visited: Int32  # For each state of the automaton, the stamp of the last walk that came by.
    taken: Int32  # The same, for the last step that gave it a thread.
    stack: Int32
    draft: Int32  # The key of the state that is being made.
    cache: Int32
    end: Int32


@func
def memory_of(worker: Int32, words: Any, offsets: Any) -> Memory:
    first = worker * offsets[7]
    ring, buckets, visited = first + offsets[0], first + offsets[1], first + offsets[2]
    taken, stack, draft = first + offsets[3], first + offsets[4], first + offsets[5]
    cache, end = first + offsets[6], first + offsets[7]
    return Memory(words, first, ring, buckets, visited, taken, stack, draft, cache, end)


@func
def clear(memory: Memory, begin: Int32, end: Int32) -> None:
    for k in range(begin, end):
        memory.words[k] = 0


@func
def start_of(memory: Memory, group: Int32) -> Int32:
    """Where a group's start is kept. Live groups have consecutive numbers, oldest first."""
    return memory.ring + (group & memory.buckets - memory.ring - 1)
