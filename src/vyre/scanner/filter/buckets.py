"""Confirm the marks of a gram sieve: find the strings that have each one's gram, and compare them.

The hash of a gram picks a bucket of entries, and an entry's key turns most places away before its
string is read. grams.py builds the index.
"""

from __future__ import annotations

from typing import Any

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, InOut, i32, u8, u32
from vyre.frontend.intrinsics import ctz, local, unpack
from vyre.frontend.source import func
from vyre.ops.common import Int32, Static, own_run
from vyre.scanner.filter.atoms import (
    FULL,
    LENGTH,
    PATTERN,
    WORDS,
    confirms,
    finish,
    peek,
    report,
)

# The index starts with a factor for each word of a gram, and then has the bounds of the buckets.
FACTORS = 4
# An entry of a bucket names a record. Its key is its gram's hash, plus the string's four bytes that
# lie `NEXT` from the gram, if it has four. With a negative record it stands for a list of that many
# entries, in order of their strings, which starts at `NEXT`; there, `NEXT` leads to a prefix.
KEY, OFFSET, RECORD, NEXT, ENTRY = range(5)


@func
def sample(w: Int32, lane: Int32, period: Int32, phase_bits: Int32) -> Int32:
    """The position of a mark. Strides of 1 and 2 interleave words, so that lanes read in a row."""
    phase = w & (1 << phase_bits) - 1
    return ((w >> phase_bits) * 32 + lane) * period + phase * (period >> phase_bits)


@func
def _precedes(text: Any, start: Int32, records: Any, record: Int32, fold: Int32) -> bool:
    """Whether a record's string sorts before the text from `start`, or is a prefix of it."""
    length = records[record + LENGTH]
    for k in range(0, length, 4):
        own = records[record + WORDS + Int32(k >> 1)] | fold
        other = peek(text, start + Int32(k)) | fold
        if own != other:
            shift = ctz(own ^ other) & 24
            is_less = (own >> shift & 255) < (other >> shift & 255)
            return bool(Int32(k) + (shift >> 3) >= length or is_less)
    return True


@func
def _search(text: Any, start: Int32, index: Any, entry: Int32, records: Any, fold: Int32) -> Int32:
    """The last of the sorted entries that precedes the text, or 0. It leads to its prefixes."""
    first, low, high = index[entry + NEXT], Int32(0), -index[entry + RECORD]
    while low < high:
        middle = (low + high) >> 1
        if _precedes(text, start, records, index[first + ENTRY * middle + RECORD], fold):
            low = middle + 1
        else:
            high = middle
    return Int32(first + ENTRY * (low - 1) if low > 0 else 0)


@func
def _list_marks(
    marks: Any, w: Int32, end: Int32, pending: Any, count: Int32
) -> tuple[Int32, Int32]:
    """Add the words that have marks to `pending`, until it is nearly full."""
    while w < end and count <= len(pending) // 2:
        stop = min(end, w + Int32(len(pending)) - count)
        for k in range(w, stop):
            word = marks[k]
            pending[count, 0], pending[count, 1] = k, i32(word)
            count += word != 0
        w = stop
    return w, count


@func
def hash_at(text: Any, at: Int32, index: Any, fold: Int32) -> Int32:
    hash = Int32(0)
    if at <= len(text) - 4 * FACTORS:
        for k in (3, 2, 1, 0):
            hash += (unpack(i32, text, at + 4 * k) | fold) * index[k]
    else:
        for k in range(FACTORS):
            hash += (peek(text, at + Int32(4 * k)) | fold) * index[k]
    return hash


@func
def may_be_entry(text: Any, at: Int32, hash: Int32, index: Any, entry: Int32, fold: Int32) -> Any:
    key, word = index[entry + KEY], peek(text, max(at + index[entry + NEXT], 0)) | fold
    return (key == hash + word) | (key == hash)


@func
def try_entry(
    text: Any,
    bounds: Any,
    tables: Any,
    fold: Int32,
    at: Int32,
    entry: Int32,
    hits: Any,
    row: Int32,
    batch: Int32,
) -> Int32:
    """Report the entry's strings that have their gram at `at`, and return the lane's next row."""
    index, records, guards = tables
    start, is_list = at - index[entry + OFFSET], index[entry + RECORD] < 0
    if is_list and start >= 0:
        entry = _search(text, start, index, entry, records, fold)
    while entry != 0 and start >= 0:
        record, entry = index[entry + RECORD], index[entry + NEXT] if is_list else 0
        if confirms(text, bounds, records, guards, record, start):
            row = report(hits, row, batch, records[record + PATTERN], start, start)
    return row


@kernel
def confirm(
    text: In[u8],
    bounds: In[i32],
    marks: In[u32],
    index: In[i32],
    records: In[i32],
    guards: In[u32],
    fold: Int32,
    shift: u32,
    period: Int32,
    phase_bits: Int32,
    run: int,
    depth: Static,
    batch: Int32,
    hits: InOut[i32],
) -> None:
    """Marks pass through each step `depth` at a time. The early steps have no branches that depend
    on what they load, so the processor waits for many cache misses at once."""
    pending, chosen, tried = local(i32, (depth, 2)), local(i32, (depth, 4)), local(i32, (depth, 2))
    w, end = own_run(len(marks), run)
    row, waiting = 0, 0
    while (w < end or waiting > 0) and row != FULL:
        w, waiting = _list_marks(marks, w, end, pending, waiting)
        count, waiting = waiting, 0
        for k in range(count):  # Take one mark of each word, and keep the words that have more.
            own, word = pending[k, 0], pending[k, 1]
            chosen[k, 0] = sample(own, ctz(word), period, phase_bits & 3)
            pending[waiting, 0], pending[waiting, 1] = own, word & word - 1
            waiting += word & word - 1 != 0
        for k in range(count):  # Only fetch their text: in a short loop, more misses overlap.
            at = Int32(min(chosen[k, 0], len(text) - 1))
            chosen[k, 1] = text[max(at - 8, 0)] | text[min(at + 15, len(text) - 1)]
        left = 0
        for k in range(count):
            chosen[k, 1] = hash_at(text, chosen[k, 0], index, fold)
        for k in range(count):  # Find their buckets.
            at, hash = chosen[k, 0], chosen[k, 1]
            bucket = FACTORS + Int32(u32(hash) >> (shift & 31))
            entry, last = index[bucket], index[bucket + 1]
            chosen[left, 0], chosen[left, 1] = at, hash
            chosen[left, 2], chosen[left, 3] = entry, last
            left += entry < last
        for k in range(left):  # Fetch those too.
            tried[k, 0] = index[chosen[k, 2]]
        while left > 0:
            count, left, likely = left, 0, 0
            for k in range(count):  # Try one entry of each bucket.
                at, hash, entry, last = chosen[k, 0], chosen[k, 1], chosen[k, 2], chosen[k, 3]
                is_likely = may_be_entry(text, at, hash, index, entry, fold)
                tried[likely, 0], tried[likely, 1] = at, entry
                likely += is_likely
                chosen[left, 0], chosen[left, 1] = at, hash
                chosen[left, 2], chosen[left, 3] = entry + ENTRY, last
                left += entry + ENTRY < last
            for k in range(likely):
                at, entry, tables = tried[k, 0], tried[k, 1], (index, records, guards)
                row = try_entry(text, bounds, tables, fold, at, entry, hits, row, batch)
    finish(hits, row, batch)
