"""The sieve for many strings: hash a few bytes at each sample, and test the hash in a table.

Every string has `stride` grams at consecutive offsets in the table, so one of them meets a sample.
The hash picks a slot, which holds the bits that none of its grams' tags has; a sample is marked if
its own tag avoids them. Where it is cheap, the tag also covers the two bytes after the gram, each
in its own eight bits, so that long strings are told apart better than the short ones beside them.
grams.py builds the tables, and buckets.py confirms the marks. gram_gpu.py is for GPUs.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, Out, i32, u8, u32
from vyre.frontend.intrinsics import group_id, local_id, subgroup_ballot, unpack
from vyre.frontend.source import func
from vyre.ops.common import Int32, Static, runs
from vyre.scanner.filter.buckets import confirm, sample
from vyre.scanner.filter.work import Work

TAG_FACTOR = 0x2C1B3C6D
COMPARED = (2, 5, 8, 12)  # The numbers of grams for which there is a kernel that compares.
_NUMBERS = {count: tuple(range(count)) for count in COMPARED}
IN_A_ROW = 4  # With samples this far apart, the words that lanes read are one vector.
SCREEN_BITS = 11  # Of an index into a screen, which fits any GPU's shared memory.


def tag_offset(gram: int) -> int:
    """Where the four bytes of a short gram's tag start: the slot tells its first bytes apart."""
    return max(gram - 2, 0)


@func
def _own_rows(marks: Any, rows: Int32, whole: Int32) -> tuple[Int32, Int32]:
    """The workgroup's words. Those from `whole` on are near the text's end, and get every mark."""
    first = Int32(group_id()) * rows
    end = min(first + rows, len(marks))
    for w in range(max(first, whole), end):
        marks[w] = 0xFFFFFFFF
    return first, min(end, whole)


@kernel(workgroup=32)
def _mark(
    text: In[u8],
    slots: In[u32],
    index: In[i32],
    fold: Int32,
    shift: Int32,
    period: Int32,
    phase_bits: Int32,
    tag_offset: Int32,
    gram_words: Static,
    is_in_a_row: Static,
    rows: Int32,
    marks: Out[u32],
) -> None:
    assert len(slots) > 0  # With the clamps, this shows the compiler that every slot is in range.
    shift, factors = min(max(shift, 1), 31), (index[0], index[1], index[2], index[3])
    period, phase_bits = (Int32(IN_A_ROW), phase_bits & 3) if is_in_a_row else (period, 0)
    whole = Int32(max(len(text) - 4 * gram_words - 4, 0)) // (32 * period) << phase_bits
    for w in range(*_own_rows(marks, rows, whole)):
        at = sample(w, local_id(), period, phase_bits)
        total = Int32(0)
        for k in (0, 1, 2, 3)[:gram_words]:
            total += (unpack(i32, text, at + 4 * k) | fold) * factors[k]
        hash = u32(total)
        if is_in_a_row and gram_words == 1:
            mixed = u32(unpack(i32, text, at + tag_offset) | fold)
        else:
            mixed = hash ^ hash >> 16
        slot = slots[min(Int32(hash >> shift), len(slots) - 1)]
        marks[w] = subgroup_ballot(slot & mixed * TAG_FACTOR == 0)


@kernel(workgroup=32)
def _compare(
    text: In[u8], grams: In[u8], fold: u8, numbers: Static, rows: Int32, marks: Out[u32]
) -> None:
    """For a few grams of three bytes, comparing each with the text is quicker than hashing."""
    wanted: Any = ()
    for k in numbers:
        wanted += ((grams[k, 0], grams[k, 1], grams[k, 2]),)
    for w in range(*_own_rows(marks, rows, max(len(text) - 2, 0) // 32)):
        at = Int32(32 * w + local_id())
        c, b, a = text[at + 2] | fold, text[at + 1] | fold, text[at] | fold
        is_there = False
        for first, second, third in wanted:
            is_there |= (a == first) & (b == second) & (c == third)
        marks[w] = subgroup_ballot(is_there)


class Sieve(NamedTuple):
    slots: Any
    compared: Any  # A row for each gram, if a CPU compares them instead of hashing; or None.
    # For a GPU: a few grams have fewer slots there. Many have a bit for the top of each hash.
    screen: Any
    screen_has_tags: bool
    index: Any
    fold: int  # Bits that are set in every word before it is hashed.
    bucket_bits: int
    gram: int
    stride: int
    has_long_tags: bool  # Whether they cover the bytes after the gram.

    def run(self, work: Work, records: Any, guards: Any) -> None:
        text, schedule = work.text, work.schedule
        if schedule.is_gpu:
            from vyre.scanner.filter import gram_gpu

            return gram_gpu.run(self, work, records, guards)
        compared = self.compared
        phase_bits = 0 if compared is not None else {1: 2, 2: 1}.get(self.stride, 0)
        period = self.stride << phase_bits
        marks = work.empty(runs(len(text), 32 * period) << phase_bits, u32)
        grid, filled = 32 * runs(len(marks), schedule.rows), (schedule.rows, marks)
        if compared is not None:
            _compare[grid](text, compared, self.fold & 255, _NUMBERS[len(compared)], *filled)
        else:
            _mark[grid](
                *(text, self.slots, self.index, self.fold, 33 - len(self.slots).bit_length()),
                *(period, phase_bits, tag_offset(self.gram), runs(self.gram, 4)),
                *(period == IN_A_ROW, *filled),
            )
        run = schedule.run_for(len(marks))
        confirm[runs(len(marks), run)](
            *(text, work.bounds, marks, self.index, records, guards),
            *(self.fold, 32 - self.bucket_bits, period, phase_bits),
            *(run, schedule.depth, schedule.batch, work.hits),
        )
