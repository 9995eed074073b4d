from typing import NamedTuple

import numpy as np
import pytest

import vyre as vy
from vyre import In, InOut, Out, i32
from vyre.toolkit import Bitset, HashTable, Queue, bitset, hash_table, queue


@vy.kernel
def tally(keys: In[int], table: HashTable, counts: InOut[i32], distinct: Queue):
    key = keys[vy.global_id()]
    slot, is_new = table.insert(key)
    counts[slot] += 1
    if is_new:
        distinct.push(key)


@vy.kernel
def look_up(keys: In[int], table: HashTable, counts: In[i32], found: Out[i32]):
    slot = table.find(keys[vy.global_id()])
    found[vy.global_id()] = counts[slot] if slot >= 0 and table.holds(slot) else -1


@vy.program
def census(keys, asked, capacity):
    table, distinct = hash_table(capacity, keys.dtype), queue(keys.size, keys.dtype)
    counts, found = np.zeros(table.keys.size, i32), np.empty(asked.size, i32)
    tally[keys.size](keys, table, counts, distinct)
    look_up[asked.size](asked, table, counts, found)
    return np.sort(distinct.items[: distinct.length[0]]), found


@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
def test_a_table_gives_each_key_one_slot(device, dtype):
    limits = np.iinfo(dtype)
    keys = np.array([0, limits.min, limits.max, *range(64, 4096, 64)] * 3, dtype)[:-7]
    expected, counts = np.unique(keys, return_counts=True)
    table, distinct = hash_table(len(expected), dtype), queue(len(expected), dtype)
    tallies, found = np.zeros(len(table.keys), i32), np.empty(len(expected) + 1, i32)
    tally[len(keys)](keys, table, tallies, distinct)
    look_up[len(found)](np.append(expected, dtype(5)), table, tallies, found)
    assert sorted(distinct.items[: distinct.length[0]]) == list(expected)
    assert found.tolist() == [*counts, -1]


def test_a_program_makes_its_own():
    distinct, found = census(np.int32([7, -1, 7, 3]), np.int64([7, 0, 3, 7 + 2**32]), 3)
    assert (distinct.tolist(), found.tolist()) == ([-1, 3, 7], [2, -1, 1, -1])
    with pytest.raises(vy.KernelFault, match="the hash table is full"):
        census(np.int32([1, 2, 3, 4]), np.int64([7, 0, 3, 9]), 1)


def test_a_full_queue_and_a_key_that_does_not_fit_are_faults():
    with pytest.raises(vy.KernelFault, match="the queue is full"):
        tally[3](np.int32([1, 2, 3]), hash_table(3), np.zeros(7, i32), queue(2))
    with pytest.raises(vy.KernelFault, match="does not fit"):
        tally[1](np.int64([2**32]), hash_table(3), np.zeros(7, i32), queue(2, np.int64))


@vy.kernel
def toggle(members: Bitset, added: In[i32], removed: In[i32], changes: InOut[i32]):
    changes[0] += i32(members.add(added[vy.global_id()]))
    changes[1] += i32(members.remove(removed[vy.global_id()]))


def test_one_invocation_adds_or_removes_each_member(device):
    members, changes = bitset(70, device=device), np.zeros(2, i32)
    toggle[4](members, np.int32([3, 69, 3, 32]), np.int32([9] * 4), changes)
    toggle[4](members, np.int32([3, 4, 4, 4]), np.int32([69, 69, 9, 69]), changes)
    assert changes.tolist() == [4, 1]
    assert members.words.numpy().tolist() == [0b11000, 1, 0]


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: queue(-1), "capacity cannot be -1"),
        (lambda: bitset(1.5), "size must be an integer"),
        (lambda: hash_table(4, np.float32), "must be integers, not 'float32'"),
    ],
)
def test_a_bad_size_or_type_is_named(make, text):
    with pytest.raises(vy.ArgumentError, match=text):
        make()


class Squares(NamedTuple):
    groups: vy.In[vy.i32]

    def key(self, k):
        return self.groups[k]

    def values(self, k):
        return k, k * k


def test_items_are_grouped_in_their_order():
    groups = np.int32([2, -1, 0, 2, 0])
    found = vy.toolkit.group_by(Squares(groups), 5, 4, [np.int32, np.float32])
    assert [a.tolist() for a in found] == [[0, 2, 2, 4, 4], [2, 4, 0, 3], [4, 16, 0, 9]]
    with pytest.raises(vy.KernelFault, match="key is not a group"):
        vy.toolkit.group_by(Squares(groups), 5, 2, [np.int32, np.float32])
