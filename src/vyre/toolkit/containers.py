"""Structs that all the invocations of a kernel may fill at once."""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

import numpy as np

import vyre.library as library
from vyre.errors import ArgumentError, Code, brief
from vyre.frontend.annotations import InOut, i32, u32, u64
from vyre.frontend.intrinsics import atomic_add, atomic_and, atomic_cas, mulhi
from vyre.runtime import registry
from vyre.toolkit.bits import bit, claim, has, words_for

_GOLDEN, _STIR = 0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93


class Queue(NamedTuple):
    """Its items are `items[: length[0]]`, in no promised order."""

    items: InOut[Any]
    length: InOut[i32]

    def push(self, item: Any) -> Any:
        """Append the item, and return its place."""
        place = atomic_add(self.length, 0, 1)
        assert place < len(self.items), "the queue is full"
        self.items[place] = item
        return place


class Bitset(NamedTuple):
    """A set of small integers. k is bit k % 32 of word k // 32, as in `vy.ops.bitset`."""

    words: InOut[u32]

    def has(self, k: Any) -> Any:
        """For a launch that does not change the set."""
        return has(self.words, k)

    def add(self, k: Any) -> Any:
        """Of all the invocations that add a new member, exactly one gets True."""
        return claim(self.words, k)

    def remove(self, k: Any) -> Any:
        """Of all the invocations that remove a member, exactly one gets True."""
        return atomic_and(self.words, k >> 5, ~bit(k)) & bit(k) != 0


class HashTable(NamedTuple):
    """Gives each distinct integer a slot, which can index arrays as long as `keys`.

    It probes linearly, and never moves a key. Every integer can be a key: 0 marks a free slot, so
    the key 0 has the last slot to itself, and `has_zero` says whether it is there.
    """

    keys: InOut[int]
    has_zero: InOut[i32]

    def _start(self, key: Any) -> Any:
        assert self.keys.dtype(key) == key, "the key does not fit the table's dtype"
        mixed = u64(key) * _GOLDEN
        mixed = (mixed ^ (mixed >> 32)) * _STIR
        return i32(mulhi(u32(mixed >> 32), u32(len(self.keys) - 1)))

    def insert(self, key: Any) -> Any:
        """Returns `(slot, is_new)`. Of all that insert a new key, exactly one gets True."""
        slot, last = self._start(key), i32(len(self.keys) - 1)
        if key == 0:
            return last, atomic_cas(self.has_zero, 0, 0, 1) == 0
        for _ in range(last):
            old = atomic_cas(self.keys, slot, 0, self.keys.dtype(key))
            if old == 0 or old == key:
                return slot, old == 0
            slot = slot + 1 if slot + 1 < last else 0
        assert False, "the hash table is full"  # noqa: B011

    def find(self, key: Any) -> Any:
        """The key's slot, or -1. For a launch that does not insert."""
        last = i32(len(self.keys) - 1)
        if key == 0 or self.keys.dtype(key) != key:
            return last if key == 0 and self.has_zero[0] else -1
        slot = self._start(key)
        for _ in range(last):
            if self.keys[slot] == key:
                return slot
            if self.keys[slot] == 0:
                break
            slot = slot + 1 if slot + 1 < last else 0
        return -1

    def holds(self, slot: Any) -> Any:
        """Whether `keys[slot]` is a key. For a launch that does not insert."""
        return self.keys[slot] != 0 or (slot == len(self.keys) - 1 and self.has_zero[0] != 0)


def _make(kind: str, size: Any, dtype: Any, device: Any) -> Any:
    if library.is_tracing():
        return library.call(getattr(np, kind), size, dtype)
    return getattr(np if device is None else registry.device(device), kind)(size, dtype)


def queue(capacity: Any, dtype: Any = i32, *, device: Any = None) -> Queue:
    """An empty queue, of a program's arrays, or else of NumPy's or the `device`'s."""
    items = _make("empty", library.size_of(capacity, "capacity"), dtype, device)
    return Queue(items, _make("zeros", 1, i32, device))


def bitset(size: Any, *, device: Any = None) -> Bitset:
    """An empty set with room for the integers below `size`."""
    return Bitset(_make("zeros", words_for(library.size_of(size, "size")), u32, device))


def hash_table(capacity: Any, dtype: Any = i32, *, device: Any = None) -> HashTable:
    """An empty table that `capacity` keys fill by half."""
    if not issubclass(np.dtype(dtype).type, numbers.Integral):
        message = f"a table's keys must be integers, not {brief(np.dtype(dtype).name)}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "insert their bits, with vy.bitcast.")
    keys = _make("zeros", 2 * library.size_of(capacity, "capacity") + 1, dtype, device)
    return HashTable(keys, _make("zeros", 1, i32, device))
