"""The working memory of the kernel: each worker has a stretch of one array, which starts zeroed."""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre import clz, func
from vyre.library import Int32
from vyre.scanner.exact.automaton import KINDS
from vyre.scanner.exact.tables import MOST_CLASSES

# A worker's first words: how much of its cache is used; the stamp of the latest step; and the
# current pattern's state with no threads, after each kind of byte.
USED, STAMP, IDLE = range(3)
_FIRST_WORDS = IDLE + KINDS
# What a state takes besides its threads and groups: a header, and two columns for each class.
_LARGEST_OVERHEAD = 16 + 2 * (MOST_CLASSES + 1)


def words_for(states: int, cache: int) -> int:
    """The length of a worker's stretch. No list of threads is longer than the `states` of the
    largest pattern. The cache has at least `cache` words, and room for any state."""
    largest = 2 * states + _LARGEST_OVERHEAD
    others = _FIRST_WORDS + 5 * states + largest + max(cache, largest)
    return others + others // 32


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
def memory_of(words: Any, first: Int32, size: Int32, states: Int32) -> Memory:
    """The ring and the buckets are powers of two."""
    ring, end = first + _FIRST_WORDS, first + size
    buckets = ring + (Int32(1) << 32 - clz(states))
    visited = buckets + (Int32(1) << 32 - clz(size >> 7))
    taken, stack, draft = visited + states, visited + 2 * states, visited + 3 * states
    cache = draft + 2 * states + _LARGEST_OVERHEAD
    return Memory(words, first, ring, buckets, visited, taken, stack, draft, cache, end)


@func
def clear(memory: Memory, begin: Int32, end: Int32) -> None:
    for k in range(begin, end):
        memory.words[k] = 0


@func
def start_of(memory: Memory, group: Int32) -> Int32:
    """Where a group's start is kept. Live groups have consecutive numbers, oldest first."""
    return memory.ring + (group & memory.buckets - memory.ring - 1)
