"""The sieve for many strings: hash a few bytes at each sample, and test the hash in a table.

Every string has `stride` grams at consecutive offsets in the table, so one of them meets a sample.
The hash picks a slot, which holds the bits that none of its grams' tags has; a sample is marked if
its own tag avoids them. Where it is cheap, the tag also covers the two bytes after the gram, each
in its own eight bits, so that long strings are told apart better than the short ones beside them.
grams.py builds the tables.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, InOut, Out, i32, u8, u32
from vyre.frontend.intrinsics import ctz, group_id, local, local_id, subgroup_ballot, unpack
from vyre.frontend.source import func
from vyre.ops.common import Static, own_run, runs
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
from vyre.scanner.filter.work import Work

TAG_FACTOR = 0x2C1B3C6D
COMPARED = (2, 5, 8, 12)  # The numbers of grams for which there is a kernel that compares.
_NUMBERS = {count: tuple(range(count)) for count in COMPARED}
IN_A_ROW = 4  # With samples this far apart, the words that lanes read are one vector.
# The index starts with a factor for each word of a gram, and then has the bounds of the buckets.
FACTORS = 4
# An entry of a bucket names a record. Its key is its gram's hash, plus the string's four bytes that
# lie `NEXT` from the gram, if it has four. With a negative record it stands for a list of that many
# entries, in order of their strings, which starts at `NEXT`; there, `NEXT` leads to a prefix.
KEY, OFFSET, RECORD, NEXT, ENTRY = range(5)


def tag_offset(gram: int) -> int:
    """Where the four bytes of a short gram's tag start: the slot tells its first bytes apart."""
    return max(gram - 2, 0)


@func
def _sample(w: int, lane: int, period: int, phase_bits: int) -> int:
    """The position of a mark. Strides of 1 and 2 interleave words, so that lanes read in a row."""
    phase = w & (1 << phase_bits) - 1
    return ((w >> phase_bits) * 32 + lane) * period + phase * (period >> phase_bits)


@func
def _own_rows(marks: Any, rows: int, whole: int) -> tuple[int, int]:
    """The workgroup's words. Those from `whole` on are near the text's end, and get every mark."""
    first, end = group_id() * rows, min(group_id() * rows + rows, len(marks))
    for w in range(max(first, whole), end):
        marks[w] = 0xFFFFFFFF
    return first, min(end, whole)


@kernel(workgroup=32)
def _mark(
    text: In[u8],
    slots: In[u32],
    index: In[i32],
    fold: int,
    shift: u32,
    period: int,
    phase_bits: int,
    tag_offset: int,
    gram_words: Static,
    is_in_a_row: Static,
    rows: int,
    marks: Out[u32],
) -> None:
    assert len(slots) > 0  # With the clamps, this shows the compiler that every slot is in range.
    shift, factors = min(max(shift, 1), 31), (index[0], index[1], index[2], index[3])
    period, phase_bits = (IN_A_ROW, phase_bits & 3) if is_in_a_row else (period, 0)
    whole = max(len(text) - 4 * gram_words - 4, 0) // (32 * period) << phase_bits
    for w in range(*_own_rows(marks, rows, whole)):
        at = _sample(w, local_id(), period, phase_bits)
        total = 0
        for k in (0, 1, 2, 3)[:gram_words]:
            total += (unpack(i32, text, at + 4 * k) | fold) * factors[k]
        hash = u32(total)
        if is_in_a_row and gram_words == 1:
            mixed = u32(unpack(i32, text, at + tag_offset) | fold)
        else:
            mixed = hash ^ hash >> 16
        slot = slots[min(int(hash >> shift), len(slots) - 1)]
        marks[w] = subgroup_ballot(slot & mixed * TAG_FACTOR == 0)


@kernel(workgroup=32)
def _compare(
    text: In[u8], grams: In[u8], fold: u8, numbers: Static, rows: int, marks: Out[u32]
) -> None:
    """For a few grams of three bytes, comparing each with the text is quicker than hashing."""
    wanted: Any = ()
    for k in numbers:
        wanted += ((grams[k, 0], grams[k, 1], grams[k, 2]),)
    for w in range(*_own_rows(marks, rows, max(len(text) - 2, 0) // 32)):
        at = 32 * w + local_id()
        c, b, a = text[at + 2] | fold, text[at + 1] | fold, text[at] | fold
        is_there = False
        for first, second, third in wanted:
            is_there |= (a == first) & (b == second) & (c == third)
        marks[w] = subgroup_ballot(is_there)


@func
def _precedes(text: Any, start: int, records: Any, record: int, fold: int) -> bool:
    """Whether a record's string sorts before the text from `start`, or is a prefix of it."""
    length = records[record + LENGTH]
    for k in range(0, length, 4):
        own, other = records[record + WORDS + (k >> 1)] | fold, peek(text, start + k) | fold
        if own != other:
            shift = ctz(own ^ other) & 24
            is_less = (own >> shift & 255) < (other >> shift & 255)
            return bool(k + (shift >> 3) >= length or is_less)
    return True


@func
def _search(text: Any, start: int, index: Any, entry: int, records: Any, fold: int) -> int:
    """The last of the sorted entries that precedes the text, or 0. It leads to its prefixes."""
    first, low, high = index[entry + NEXT], 0, -index[entry + RECORD]
    while low < high:
        middle = (low + high) >> 1
        if _precedes(text, start, records, index[first + ENTRY * middle + RECORD], fold):
            low = middle + 1
        else:
            high = middle
    return int(first + ENTRY * (low - 1) if low > 0 else 0)


@func
def list_marks(marks: Any, w: int, end: int, pending: Any, count: int) -> tuple[int, int]:
    """Add the words that have marks to `pending`, until it is nearly full."""
    while w < end and count <= len(pending) // 2:
        stop = min(end, w + len(pending) - count)
        for k in range(w, stop):
            word = marks[k]
            pending[count, 0], pending[count, 1] = k, i32(word)
            count += word != 0
        w = stop
    return w, count


@func
def _hash(text: Any, at: int, index: Any, fold: int) -> int:
    hash = 0
    if at <= len(text) - 4 * FACTORS:
        for k in (3, 2, 1, 0):
            hash += (unpack(i32, text, at + 4 * k) | fold) * index[k]
    else:
        for k in range(FACTORS):
            hash += (peek(text, at + 4 * k) | fold) * index[k]
    return hash


@kernel
def _confirm(
    text: In[u8],
    bounds: In[i32],
    marks: In[u32],
    index: In[i32],
    records: In[i32],
    guards: In[u32],
    fold: int,
    shift: u32,
    period: int,
    phase_bits: int,
    run: int,
    depth: Static,
    batch: int,
    hits: InOut[i32],
) -> None:
    """Marks pass through each step `depth` at a time. The early steps have no branches that depend
    on what they load, so the processor waits for many cache misses at once."""
    pending, chosen, tried = local(i32, (depth, 2)), local(i32, (depth, 4)), local(i32, (depth, 2))
    w, end = own_run(len(marks), run)
    row, waiting = 0, 0
    while (w < end or waiting > 0) and row != FULL:
        w, waiting = list_marks(marks, w, end, pending, waiting)
        count, waiting = waiting, 0
        for k in range(count):  # Take one mark of each word, and keep the words that have more.
            own, word = pending[k, 0], pending[k, 1]
            chosen[k, 0] = _sample(own, ctz(word), period, phase_bits & 3)
            pending[waiting, 0], pending[waiting, 1] = own, word & word - 1
            waiting += word & word - 1 != 0
        for k in range(count):  # Only fetch their text: in a short loop, more misses overlap.
            at = min(chosen[k, 0], len(text) - 1)
            chosen[k, 1] = text[max(at - 8, 0)] | text[min(at + 15, len(text) - 1)]
        left = 0
        for k in range(count):
            chosen[k, 1] = _hash(text, chosen[k, 0], index, fold)
        for k in range(count):  # Find their buckets.
            at, hash = chosen[k, 0], chosen[k, 1]
            bucket = FACTORS + int(u32(hash) >> (shift & 31))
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
                key, word = index[entry + KEY], peek(text, max(at + index[entry + NEXT], 0)) | fold
                tried[likely, 0], tried[likely, 1] = at, entry
                likely += (key == hash + word) | (key == hash)
                chosen[left, 0], chosen[left, 1] = at, hash
                chosen[left, 2], chosen[left, 3] = entry + ENTRY, last
                left += entry + ENTRY < last
            for k in range(likely):
                entry = tried[k, 1]
                start, is_list = tried[k, 0] - index[entry + OFFSET], index[entry + RECORD] < 0
                if is_list and start >= 0:
                    entry = _search(text, start, index, entry, records, fold)
                while entry != 0 and start >= 0:
                    record, entry = index[entry + RECORD], index[entry + NEXT] if is_list else 0
                    if confirms(text, bounds, records, guards, record, start):
                        row = report(hits, row, batch, records[record + PATTERN], start, start)
    finish(hits, row, batch)


class Sieve(NamedTuple):
    table: Any  # The slots or, for a sieve that compares, a row for each gram.
    index: Any
    fold: int  # Bits that are set in every word before it is hashed.
    bucket_bits: int
    gram: int
    stride: int
    compares: bool

    def run(self, work: Work, records: Any, guards: Any) -> None:
        text, schedule = work.text, work.schedule
        phase_bits = 0 if self.compares else {1: 2, 2: 1}.get(self.stride, 0)
        period = self.stride << phase_bits
        marks = work.empty(runs(len(text), 32 * period) << phase_bits, u32)
        grid, filled = 32 * runs(len(marks), schedule.rows), (schedule.rows, marks)
        if self.compares:
            _compare[grid](text, self.table, self.fold & 255, _NUMBERS[len(self.table)], *filled)
        else:
            _mark[grid](
                *(text, self.table, self.index, self.fold, 33 - len(self.table).bit_length()),
                *(period, phase_bits, tag_offset(self.gram), runs(self.gram, 4)),
                *(period == IN_A_ROW, *filled),
            )
        run = schedule.run_for(len(marks))
        _confirm[runs(len(marks), run)](
            *(text, work.bounds, marks, self.index, records, guards),
            *(self.fold, 32 - self.bucket_bits, period, phase_bits),
            *(run, schedule.depth, schedule.batch, work.hits),
        )
