"""A gram sieve on a GPU. It has the tables of gram_kernels.py and buckets.py, and finds the same.

A lane reads a chunk of 16 or 24 bytes in wide loads, beside its neighbours' chunks, and takes all
the chunk's samples from registers. Its word of marks covers several such chunks. A scattered read
of the slots would cost more than the text does, so the samples first meet a screen, which is a
small table in shared memory.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any, NamedTuple

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, InOut, Out, i32, u8, u32, u64
from vyre.frontend.intrinsics import barrier, ctz, global_id, local_id, shared
from vyre.frontend.source import func
from vyre.ops.common import Int32, Static, runs
from vyre.scanner.filter.atoms import FULL
from vyre.scanner.filter.buckets import ENTRY, FACTORS, hash_at, may_be_entry, try_entry
from vyre.scanner.filter.gram_kernels import SCREEN_BITS, TAG_FACTOR, Sieve, tag_offset
from vyre.scanner.filter.work import WORKGROUP, Work

_TOGETHER = 0, 1  # A lane loads two chunks before it waits for the first.
_RUN = 16  # The words of marks that one lane confirms.


class _Chunk(NamedTuple):
    stride: int
    samples: tuple[int, ...]  # Their offsets. A word has the marks of a whole number of chunks.
    loads: tuple[int, ...]  # The words of eight bytes that they need, some from the next chunk.
    gram: tuple[int, ...]  # The offsets of a gram's words.
    tag: int  # The offset of the word that makes the tag, or -1 if the hash makes it.
    screen_has_tags: bool


@cache
def _chunk(gram: int, stride: int, has_long_tags: bool, screen_has_tags: bool) -> _Chunk:
    samples = tuple(range(0, max(math.lcm(stride, 8), 16), stride))
    words, tag = tuple(range(0, gram, 4)), tag_offset(gram) if has_long_tags else -1
    loads = tuple(range(runs(samples[-1] + max(words[-1], tag) + 4, 8)))
    return _Chunk(stride, samples, loads, words, tag, screen_has_tags)


@func
def _position(w: Int32, mark: Int32, stride: Int32, sample_bits: Int32) -> Int32:
    """A chunk has `2**sample_bits` samples, and a subgroup's chunks lie side by side."""
    row, sample = mark >> sample_bits, mark & (1 << sample_bits) - 1
    return ((w & -32) * 32 + (32 * row + (w & 31) << sample_bits) + sample) * stride


@func
def _word_at(words: Any, offset: Any) -> Any:
    low, shift = words[offset // 4], 8 * (offset % 4)
    return low >> shift | words[min(offset // 4 + 1, len(words) - 1)] << 32 - shift


@func
def _marks(eights: Any, chunk: Any, hashing: Any, screen: Any, slots: Any) -> Any:
    """A bit for each of a chunk's samples."""
    fold, factors, shift = hashing
    words: Any = ()
    for eight in eights:
        words += (u32(eight) | fold, u32(eight >> 32) | fold)
    found = u32(0)
    for sample in chunk.samples:
        hash = u32(0)
        for offset in chunk.gram:
            hash += _word_at(words, sample + offset) * factors[offset // 4]
        mixed = hash ^ hash >> 16 if chunk.tag < 0 else _word_at(words, sample + chunk.tag)
        screened = screen[hash >> 32 - SCREEN_BITS]
        if chunk.screen_has_tags:
            is_marked = screened & mixed * TAG_FACTOR == 0
        else:
            passes = screened >> (hash >> 27 - SCREEN_BITS & 31) & 1 != 0
            # With no branch, the chunk's reads wait together. Most lanes share slot 0.
            slot = slots[hash >> shift if passes else 0]
            is_marked = passes & (slot & mixed * TAG_FACTOR == 0)
        found |= u32(is_marked) << sample // chunk.stride
    return found


@kernel(workgroup=WORKGROUP, checks="quiet")
def _mark(
    text: In[u64],
    screen: In[u32],
    slots: In[u32],
    index: In[i32],
    fold: u32,
    shift: Int32,
    chunk: Static,
    lanes: Int32,
    marks: Out[u32],
) -> None:
    table = shared(u32, 1 << SCREEN_BITS)
    for k in range(0, len(table), WORKGROUP):
        table[k + local_id()] = screen[k + local_id()]
    barrier()
    factors = u32(index[0]), u32(index[1]), u32(index[2]), u32(index[3])
    hashing = fold, factors, shift & 31
    count, size = len(chunk.samples), len(chunk.samples) * chunk.stride // 8
    for w in range(global_id(), len(marks), max(lanes, 1)):
        first, found = Int32(((w & -32) * (32 // count) + (w & 31)) * size), u32(0)
        for row in range(0, 32 // count, len(_TOGETHER)):
            loaded: Any = ()
            for other in _TOGETHER:
                at = first + Int32(32 * size * (row + other))
                eights: Any = ()
                for load in chunk.loads:
                    eights += (text[at + load],)
                loaded += ((other, at, eights),)
            for other, at, eights in loaded:
                own = _marks(eights, chunk, hashing, table, slots)
                if at > len(text) - len(chunk.loads):  # It lacked the text's last few bytes.
                    own = u32((1 << count) - 1 if at <= len(text) else 0)
                found |= own << count * (row + other)
        marks[w] = found


@kernel
def _confirm(
    text: In[u8],
    bounds: In[i32],
    marks: In[u32],
    index: In[i32],
    records: In[i32],
    guards: In[u32],
    fold: Int32,
    shift: u32,
    stride: Int32,
    sample_bits: Int32,
    hits: InOut[i32],
) -> None:
    """A lane first lists its words that have marks, so that a subgroup takes its marks in step."""
    first, pending = Int32((global_id() & -32) * _RUN + (global_id() & 31)), u32(0)
    for k in range(_RUN):
        w = first + 32 * Int32(k)
        pending |= u32((marks[min(w, len(marks) - 1)] != 0) & (w < len(marks))) << k
    row, w, word = 0, 0, u32(0)
    while pending | word != 0 and row != FULL:
        if word == 0:
            w, pending = first + 32 * Int32(ctz(pending)), pending & pending - 1
            word = marks[w]
        at, word = _position(w, Int32(ctz(word)), stride, sample_bits & 7), word & word - 1
        hash = hash_at(text, at, index, fold)
        bucket = FACTORS + Int32(u32(hash) >> (shift & 31))
        for entry in range(index[bucket], index[bucket + 1], ENTRY):
            if may_be_entry(text, at, hash, index, entry, fold):
                tables = index, records, guards
                row = try_entry(text, bounds, tables, fold, at, entry, hits, row, 1)


def run(sieve: Sieve, work: Work, records: Any, guards: Any) -> None:
    text, stride = work.text, sieve.stride
    chunk = _chunk(sieve.gram, stride, sieve.has_long_tags, sieve.screen_has_tags)
    marks = work.empty(32 * runs(len(text), 32 * 32 * stride), u32)
    lanes = WORKGROUP * runs(min(len(marks), work.schedule.lanes), WORKGROUP)
    shift = 33 - len(sieve.slots).bit_length()
    _mark[lanes](
        *(work.eights, sieve.screen, sieve.slots, sieve.index, sieve.fold, shift),
        *(chunk, lanes, marks),
    )
    _confirm[32 * runs(len(marks), 32 * _RUN)](
        *(text, work.bounds, marks, sieve.index, records, guards),
        *(sieve.fold, 32 - sieve.bucket_bits, stride, len(chunk.samples).bit_length() - 1),
        work.hits,
    )
