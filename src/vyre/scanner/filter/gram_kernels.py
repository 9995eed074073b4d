"""The sieve for many strings: hash a few bytes at each sample, and test the hash in a table.

Every string has `stride` grams at consecutive offsets in the table, so one of them meets a sample.
grams.py builds the tables.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, InOut, Out, i32, u8, u32
from vyre.frontend.intrinsics import ctz, group_id, local_id, subgroup_ballot, unpack
from vyre.frontend.source import func
from vyre.ops.common import Static, own_run, runs
from vyre.scanner.filter.atoms import FULL, LENGTH, PATTERN, WORDS, confirms, finish, peek, report
from vyre.scanner.filter.work import Work

TAG_FACTOR = 0x2C1B3C6D
# The index starts with a factor for each word of a gram, and then has the bounds of the buckets.
FACTORS = 4
# An entry of a bucket names a record, and may lead to another entry. With a negative record it
# stands for that many entries, in order of their strings, which start at `NEXT`.
HASH, OFFSET, RECORD, NEXT, ENTRY = range(5)


@func
def _sample(w: int, lane: int, stride: int, period: int, phase_bits: int) -> int:
    """The position of a mark. Strides of 1 and 2 interleave words, so that lanes read in a row."""
    return ((w >> phase_bits) * 32 + lane) * period + (w & (1 << phase_bits) - 1) * stride


@kernel(workgroup=32)
def _mark(
    text: In[u8],
    slots: In[u32],
    index: In[i32],
    fold: int,
    shift: u32,
    period: Static,
    phase_bits: int,
    gram_words: Static,
    rows: int,
    marks: Out[u32],
) -> None:
    factors = index[0], index[1], index[2], index[3]
    stride = period >> phase_bits
    for w in range(group_id() * rows, min(group_id() * rows + rows, len(marks))):
        at = _sample(w, local_id(), stride, period, phase_bits)
        total = 0
        for k in (0, 1, 2, 3)[:gram_words]:
            total += (unpack(i32, text, at + 4 * k) | fold) * factors[k]
        hash = u32(total)
        # A slot holds the bits that none of its grams' tags has.
        tag = (hash ^ hash >> 16) * TAG_FACTOR
        marks[w] = subgroup_ballot(slots[hash >> (shift & 31)] & tag == 0)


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
    gram_words: int,
    marked: int,
    words: int,
    run: int,
    batch: int,
    hits: InOut[i32],
) -> None:
    """Only `marked` of the `words` have marks. The rest are near the text's end, and all count."""
    row = 0
    for w in range(*own_run(words, run)):
        word = marks[w] if w < marked else u32(0xFFFFFFFF)
        while word != 0 and row != FULL:
            at = _sample(w, int(ctz(word)), period >> phase_bits, period, phase_bits)
            word &= word - 1
            hash = 0
            for k in range(gram_words):
                hash += (peek(text, at + 4 * k) | fold) * index[k]
            bucket = FACTORS + int(u32(hash) >> shift)
            for entry in range(index[bucket], index[bucket + 1], ENTRY):
                start = at - index[entry + OFFSET]
                if index[entry + HASH] != hash or start < 0:
                    continue
                found = entry
                if index[entry + RECORD] < 0:
                    found = _search(text, start, index, entry, records, fold)
                while found != 0:
                    record, found = index[found + RECORD], index[found + NEXT]
                    if confirms(text, bounds, records, guards, record, start):
                        row = report(hits, row, batch, records[record + PATTERN], start, start)
    finish(hits, row, batch)


class Sieve(NamedTuple):
    slots: Any
    index: Any
    fold: int  # Bits that are set in every word before it is hashed.
    bucket_bits: int
    gram_words: int
    stride: int

    def run(self, work: Work, records: Any, guards: Any) -> None:
        text, schedule = work.text, work.schedule
        phase_bits = {1: 2, 2: 1}.get(self.stride, 0)
        period = self.stride << phase_bits
        shape = period, phase_bits, self.gram_words
        words = runs(len(text), 32 * period) << phase_bits
        marked = max(len(text) - 4 * self.gram_words, 0) // (32 * period) << phase_bits
        marks = work.empty(max(marked, 1), u32)
        if marked:
            shift = 33 - len(self.slots).bit_length()
            _mark[32 * runs(marked, schedule.rows)](
                text, self.slots, self.index, self.fold, shift, *shape, schedule.rows, marks
            )
        run = max(schedule.run // self.stride, 1)
        _confirm[runs(words, run)](
            *(text, work.bounds, marks, self.index, records, guards),
            *(self.fold, 32 - self.bucket_bits, *shape, marked, words, run, schedule.batch),
            work.hits,
        )
