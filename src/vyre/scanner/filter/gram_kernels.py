"""The sieve for many strings: hash a few bytes at each sample, and test the hash in a table.

Every string has `stride` grams at consecutive offsets in the table, so one of them meets a sample.
The hash picks a slot, which holds the bits that none of its grams' tags has; a sample is marked if
its own tag avoids them. Where it is cheap, the tag also covers the two bytes after the gram, each
in its own eight bits, so that long strings are told apart better than the short ones beside them.
grams.py builds the tables, and buckets.py confirms the marks. gram_gpu.py is for GPUs.
"""

from __future__ import annotations

from typing import Any

from vyre import (
    In,
    barrier,
    ctz,
    func,
    group_id,
    i32,
    kernel,
    local_id,
    prefetch,
    shared,
    subgroup_ballot,
    u8,
    u32,
    unpack,
)
from vyre.library import Int32
from vyre.scanner.filter.buckets import (
    ENTRY,
    FOLD,
    GRAM,
    SLOT_BITS,
    SLOTS,
    STRIDE,
    TEDDY,
    bucket_of,
    hash_at,
    may_be_entry,
    try_entry,
)
from vyre.scanner.filter.table import FIRST_SIEVE, GRAM_SIEVES
from vyre.scanner.hits import BATCH, Batch, Hits

TAG_FACTOR = 0x2C1B3C6D
IN_A_ROW = 4  # With samples this far apart, the words that lanes read are one vector.
SCREEN_BITS = 11  # Of an index into a screen, which fits any GPU's shared memory.
_DEPTH = 256  # The words of marks that are confirmed together.


def tag_offset(gram: int) -> int:
    """Where the four bytes of a short gram's tag start: the slot tells its first bytes apart."""
    return max(gram - 2, 0)


@func
def _keep(marked: Any, count: Int32, row: Int32, is_marked: bool) -> Int32:
    """List a word of marks by its first sample, if it has any."""
    marks = subgroup_ballot(is_marked)
    marked[count & _DEPTH - 1, 0], marked[count & _DEPTH - 1, 1] = row, i32(marks)
    barrier()  # The next word may take the same place.
    return count + Int32(marks != 0)


@func
def _mark(
    text: Any, table: Any, sieve: Int32, rows: Any, marked: Any, words: Any, is_in_a_row: Any
) -> Int32:
    """Sample from one position to another, and return how many words have marks."""
    first, end, period = rows
    assert len(table) > 0  # With the clamps, this shows the compiler that every slot is in range.
    slots, fold = min(max(table[sieve + SLOTS], 0), 1 << 29), table[sieve + FOLD]
    shift = min(max(32 - table[sieve + SLOT_BITS], 8), 31)
    factors = table[sieve], table[sieve + 1], table[sieve + 2], table[sieve + 3]
    tag, count = max(table[sieve + GRAM] - 2, 0), Int32(0)
    period = IN_A_ROW if is_in_a_row else max(period, 1)
    for phase in range(0, period, max(table[sieve + STRIDE], 1)):
        for row in range(first + Int32(phase), end, 32 * period):
            at = Int32(row) + Int32(local_id()) * period
            total = Int32(0)
            for k in (0, 1, 2, 3)[:words]:
                total += (unpack(i32, text, at + 4 * k) | fold) * factors[k]
            hash = u32(total)
            if is_in_a_row and words == 1:
                mixed = u32(unpack(i32, text, at + tag) | fold)
            else:
                mixed = hash ^ hash >> 16
            slot = u32(table[min(slots + Int32(hash >> shift), len(table) - 1)])
            count = _keep(marked, count, row, slot & mixed * TAG_FACTOR == 0)
    return count


@func
def _mark_any(text: Any, table: Any, sieve: Int32, rows: Any, marked: Any) -> Int32:
    words, count = (table[sieve + GRAM] + 3) >> 2, Int32(0)
    for each in (1, 2, 3, 4):
        if words == each and rows[2] == IN_A_ROW:
            count = _mark(text, table, sieve, rows, marked, each, True)
        elif words == each:
            count = _mark(text, table, sieve, rows, marked, each, False)
    return count


@func
def _confirm(
    text: Any,
    bounds: Any,
    table: Any,
    sieve: Int32,
    period: Int32,
    lists: Any,
    waiting: Int32,
    batch: Any,
) -> None:
    """Marks pass through each step together. The early steps have no branches that depend on what
    they load, so the processor waits for many cache misses at once."""
    (marked, chosen, tried), fold = lists, table[sieve + FOLD]
    while waiting > 0 and batch.has_room():
        count, waiting, left = waiting, Int32(0), Int32(0)
        for k in range(count):  # Take one mark of each word, and keep the words that have more.
            row, word = marked[k, 0], marked[k, 1]
            chosen[k, 0] = at = row + ctz(word) * period
            chosen[k, 1] = hash_at(text, at, table, sieve)
            marked[waiting, 0], marked[waiting, 1] = row, word & word - 1
            waiting += Int32(word & word - 1 != 0)
        for k in range(count):  # Find their buckets.
            at, hash = chosen[k, 0], chosen[k, 1]
            entry, last = bucket_of(table, sieve, hash)
            prefetch(table, entry)
            chosen[left, 0], chosen[left, 1] = at, hash
            chosen[left, 2], chosen[left, 3] = entry, last
            left += Int32(entry < last)
        while left > 0:
            count, left, likely = left, Int32(0), Int32(0)
            for k in range(count):  # Try one entry of each bucket.
                at, hash, entry, last = chosen[k, 0], chosen[k, 1], chosen[k, 2], chosen[k, 3]
                is_likely = may_be_entry(text, at, hash, table, entry, fold)
                tried[likely, 0], tried[likely, 1] = at, entry
                likely += Int32(is_likely)
                chosen[left, 0], chosen[left, 1] = at, hash
                chosen[left, 2], chosen[left, 3] = entry + ENTRY, last
                left += Int32(entry + ENTRY < last)
            for k in range(likely):
                try_entry(text, bounds, table, fold, tried[k, 0], tried[k, 1], batch)


@kernel(workgroup=32)
def sift_grams(text: In[u8], bounds: In[i32], table: In[i32], span: Int32, hits: Hits) -> None:
    """A workgroup takes a span of the text through every sieve, while it is in the cache."""
    marked = shared(i32, (_DEPTH, 2))
    lists = marked, shared(i32, (_DEPTH, 4)), shared(i32, (_DEPTH, 2))
    batch, begin = Batch(hits, shared(i32, (BATCH + 1, 3))), Int32(group_id()) * span
    size = Int32(len(text))
    for k in range(table[GRAM_SIEVES]):
        sieve = table[FIRST_SIEVE + k]
        stride, gram = table[sieve + STRIDE], table[sieve + GRAM]
        # Strides of 1 and 2 take several words for a row, so that lanes read one vector.
        period = max(stride, IN_A_ROW)
        row = 32 * period
        at = (begin + row - 1) // row * row
        end, whole = begin + min(span, size - begin), max(size - gram - 7, 0) // row * row
        while at < end and table[sieve + TEDDY] == 0:
            if at < whole:
                stop = min(at + 32 * _DEPTH * stride, (end + row - 1) // row * row, whole)
                count = _mark_any(text, table, sieve, (at, stop, period), marked)
            else:  # Near the text's end, every sample is marked.
                stop, count = at + row, Int32(0)
                for first in range(at, at + period, max(stride, 1)):
                    count = _keep(marked, count, first, first + local_id() * period <= size - gram)
            if local_id() == 0:
                _confirm(text, bounds, table, sieve, period, lists, count, batch)
            barrier()
            at = stop
    if local_id() == 0:
        batch.flush()
