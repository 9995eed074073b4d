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
from vyre.scanner.filter import alphabet
from vyre.scanner.filter.buckets import (
    ALPHABET,
    BUCKET_BITS,
    BUCKETS,
    ENTRY,
    FOLD,
    GRAM,
    RECORD,
    SLOT_BITS,
    SLOTS,
    STRIDE,
    TEDDY,
    bucket_of,
    hash_at,
    may_be_entry,
    try_entry,
)
from vyre.scanner.filter.marks import AHEAD, DEPTH, TILE, Marks
from vyre.scanner.filter.planes import PADDING
from vyre.scanner.filter.table import FIRST_SIEVE, GRAM_SIEVES
from vyre.scanner.hits import BATCH, Batch, Hits

# A tag is the complement of a product, or zeros would have no bit to avoid and mark every sample.
TAG_FACTOR = 0x2C1B3C6D
IN_A_ROW = 4  # With samples this far apart, the words that lanes read are one vector.
SCREEN_BITS = 11  # Of an index into a screen, which fits any GPU's shared memory.
_RECORD_WORDS = 12  # Those of a string of 16 bytes.
_SAMPLES_A_MARK = 16  # Confirming a mark costs as much as hashing so many.


def tag_offset(gram: int) -> int:
    """Where the four bytes of a short gram's tag start: the slot tells its first bytes apart."""
    return max(gram - 2, 0)


@func
def _mark(
    text: Any, table: Any, sieve: Int32, rows: Any, marks: Any, words: Any, is_in_a_row: Any
) -> None:
    """A row is `32 * period` bytes, and has `1 << phases` words of marks."""
    begin, count, period, phases = rows
    assert len(table) > 0  # With the clamps, this shows the compiler that every slot is in range.
    slots, fold = min(max(table[sieve + SLOTS], 0), 1 << 29), table[sieve + FOLD]
    shift = min(max(32 - table[sieve + SLOT_BITS], 8), 31)
    factors = table[sieve], table[sieve + 1], table[sieve + 2], table[sieve + 3]
    tag = max(table[sieve + GRAM] - 2, 0)
    period = IN_A_ROW if is_in_a_row else max(period, 1)
    for phase in range(1 << phases):
        first = begin + Int32(phase) * table[sieve + STRIDE]
        ahead = begin + 32 * period * count if phases else begin + AHEAD
        for row in range(count):
            at = first + Int32(row) * 32 * period + Int32(local_id()) * period
            for line in (0, 64) if is_in_a_row else ():  # Each phase fetches its share.
                prefetch(text, ahead + (Int32(phase * count + row) * 128 + line >> phases))
            total = Int32(0)
            for k in (0, 1, 2, 3)[:words]:
                total += (unpack(i32, text, at + 4 * k) | fold) * factors[k]
            hash = u32(total)
            if is_in_a_row and words == 1:
                mixed = u32(unpack(i32, text, at + tag) | fold)
            else:
                mixed = hash ^ hash >> 16
            slot = u32(table[min(slots + Int32(hash >> shift), len(table) - 1)])
            w = (Int32(row) << phases) + Int32(phase) & TILE - 1
            marks[w] = subgroup_ballot(slot & ~(mixed * TAG_FACTOR) == 0)


@func
def _is_marked_near_end(text: Any, table: Any, sieve: Int32, at: Int32, period: Int32) -> Any:
    """The same test, with zeros past the end of a text that has at least four bytes."""
    gram, fold, hash, word = table[sieve + GRAM], table[sieve + FOLD], u32(0), u32(0)
    words = gram + 3 >> 2
    has_long_tags = (words == 1) & (period == IN_A_ROW)
    for k in range(words + Int32(has_long_tags)):
        first = at + (Int32(4 * k) if k < words else max(gram - 2, 0))
        inside = min(first, Int32(len(text) - 4))
        word = unpack(u32, text, inside) >> 8 * (first - inside) | u32(fold)
        hash += word * u32(table[sieve + k])  # The factors after a gram's are zero.
    mixed = word if has_long_tags else hash ^ hash >> 16
    slot = u32(table[table[sieve + SLOTS] + Int32(hash >> (-table[sieve + SLOT_BITS] & 31))])
    return slot & ~(mixed * TAG_FACTOR) == 0


@func
def _mark_any(text: Any, table: Any, sieve: Int32, rows: Any, marks: Any) -> None:
    (begin, count, period, phases), gram = rows, table[sieve + GRAM]
    last, words = Int32(len(text)) - gram, gram + 3 >> 2
    whole = min(max(last - 7 - begin, 0) // (32 * period), count)
    for each in (1, 2, 3, 4):
        if words == each and period == IN_A_ROW:
            _mark(text, table, sieve, (begin, whole, period, phases), marks, each, True)
        elif words == each:
            _mark(text, table, sieve, (begin, whole, period, phases), marks, each, False)
    for w in range(whole << phases, count << phases):
        at, is_marked = _position(Int32(32 * w + local_id()), begin, period, phases), True
        if len(text) >= 4:
            is_marked = _is_marked_near_end(text, table, sieve, at, period)
        marks[w] = subgroup_ballot(is_marked & (at <= last))


@func
def _position(place: Int32, begin: Int32, period: Int32, phases: Int32) -> Int32:
    row, phase = place >> 5 + phases, place >> 5 & (Int32(1) << phases) - 1
    return begin + (32 * row + (place & 31)) * period + phase * (period >> phases)


@func
def _confirm(
    text: Any, bounds: Any, table: Any, sieve: Int32, layout: Any, lists: Any, batch: Any
) -> None:
    """Marks pass through each step together. The early steps have no branches that depend on what
    they load, so the processor waits for many cache misses at once."""
    (marks, chosen, tried), fold = lists, table[sieve + FOLD]
    begin, words, period, phases = layout
    buckets, shift = table[sieve + BUCKETS], -table[sieve + BUCKET_BITS] & 31
    while (count := marks.take(words)) > 0 and batch.has_room():
        for k in range(min(count, DEPTH)):  # Hash their grams.
            chosen[k, 0] = at = _position(marks.places[k], begin, period, phases & 3)
            chosen[k, 1] = hash = hash_at(text, at, table, sieve)
            prefetch(table, buckets + Int32(u32(hash) >> shift))
        for k in range(min(count, DEPTH)):  # Find their buckets.
            entry, last = bucket_of(table, sieve, chosen[k, 1])
            chosen[k, 2], chosen[k, 3] = entry, last
            prefetch(table, entry)
            prefetch(table, last - 1)
        next = Int32(0)
        while next < count:
            likely = Int32(0)
            while (next < count) & (likely < DEPTH):  # Try each entry's key.
                own = chosen[next & DEPTH - 1]
                at, hash, entry, last = own[0], own[1], own[2], own[3]
                is_likely = may_be_entry(text, at, hash, table, entry, fold) & (entry < last)
                record = table[entry + RECORD] & -Int32(is_likely)
                prefetch(table, record)
                prefetch(table, record + _RECORD_WORDS)
                tried[likely & DEPTH - 1, 0], tried[likely & DEPTH - 1, 1] = at, entry
                own[2], likely = entry + ENTRY, likely + Int32(is_likely)
                next += Int32(entry + ENTRY >= last)
            for k in range(likely):
                try_entry(text, bounds, table, fold, tried[k, 0], tried[k, 1], batch)


@kernel(workgroup=32)
def sift_grams(text: In[u8], bounds: In[i32], table: In[i32], span: Int32, hits: Hits) -> None:
    """A workgroup takes a span of the text through every sieve, while it is in the cache."""
    marks = Marks(shared(u32, TILE), shared(u32, TILE // 32), shared(i32, DEPTH))
    lists = marks, shared(i32, (DEPTH, 4)), shared(i32, (DEPTH, 2))
    plane = shared(u32, (1, TILE + PADDING))
    batch, first = Batch(hits, shared(i32, (BATCH + 1, 3))), Int32(group_id()) * span
    end = first + min(span, Int32(len(text)) - first)
    for k in range(table[GRAM_SIEVES]):
        sieve = table[FIRST_SIEVE + k]
        stride, gram = max(table[sieve + STRIDE], 1), table[sieve + GRAM]
        # Strides of 1 and 2 take several words for a row, so that lanes read one vector.
        period, phases = max(stride, IN_A_ROW), max(3 - stride, 0) & 3
        row, has_few_runs = 32 * period, True
        at = (first + row - 1) // row * row
        while at < end and table[sieve + TEDDY] == 0:
            rows = (end - at + row - 1) // row
            words = min(rows, TILE // period) * period
            layout, size = (at, words, Int32(1), Int32(0)), 32 * words
            if has_few_runs:
                part = table[sieve + ALPHABET]
                count = alphabet.mark(text, table, part, gram, at, words, (marks.words, plane))
                has_few_runs = count * _SAMPLES_A_MARK * stride <= size
                barrier()
            if not has_few_runs:
                rows = min(rows, Int32(TILE) >> phases)
                _mark_any(text, table, sieve, (at, rows, period, phases), marks.words)
                layout, size = (at, rows << phases, period, phases), rows * row
            barrier()
            has_marks, at = marks.summarise(layout[1]), at + size
            barrier()
            if local_id() == 0:
                if has_marks:
                    _confirm(text, bounds, table, sieve, layout, lists, batch)
            barrier()
    if local_id() == 0:
        batch.flush()
