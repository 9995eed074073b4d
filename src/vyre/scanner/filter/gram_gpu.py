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

import vyre as vy
from vyre import (
    In,
    Out,
    barrier,
    ctz,
    func,
    global_id,
    i32,
    kernel,
    library,
    local_id,
    shared,
    u8,
    u32,
    u64,
)
from vyre.library import Int32, Static, runs
from vyre.scanner.filter.buckets import (
    ENTRY,
    FOLD,
    SCREEN,
    SLOT_BITS,
    SLOTS,
    bucket_of,
    hash_at,
    may_be_entry,
    try_entry,
)
from vyre.scanner.filter.gram_kernels import SCREEN_BITS, TAG_FACTOR, tag_offset
from vyre.scanner.filter.table import FIRST_SIEVE
from vyre.scanner.hits import Hits
from vyre.scanner.schedule import WORKGROUP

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
def _marks(eights: Any, chunk: Any, hashing: Any, screen: Any, table: Any) -> Any:
    """A bit for each of a chunk's samples."""
    fold, factors, shift, slots = hashing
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
            is_marked = screened & ~(mixed * TAG_FACTOR) == 0
        else:
            passes = screened >> (hash >> 27 - SCREEN_BITS & 31) & 1 != 0
            # With no branch, the chunk's reads wait together. Most lanes share slot 0.
            slot = u32(table[slots + (Int32(hash >> shift) if passes else 0)])
            is_marked = passes & (slot & ~(mixed * TAG_FACTOR) == 0)
        found |= u32(is_marked) << sample // chunk.stride
    return found


@kernel(workgroup=WORKGROUP, checks="quiet")
def _mark(
    text: In[u64], table: In[i32], number: Int32, chunk: Static, lanes: Int32, marks: Out[u32]
) -> None:
    screen, sieve = shared(u32, 1 << SCREEN_BITS), table[FIRST_SIEVE + number]
    first = table[sieve + SCREEN] + Int32(local_id())
    for k in range(0, len(screen), WORKGROUP):
        screen[k + local_id()] = u32(table[first + Int32(k)])
    barrier()
    factors = u32(table[sieve]), u32(table[sieve + 1]), u32(table[sieve + 2]), u32(table[sieve + 3])
    hashing = (
        u32(table[sieve + FOLD]),
        factors,
        -table[sieve + SLOT_BITS] & 31,
        table[sieve + SLOTS],
    )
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
                own = _marks(eights, chunk, hashing, screen, table)
                if at > len(text) - len(chunk.loads):  # It lacked the text's last few bytes.
                    own = u32((1 << count) - 1 if at <= len(text) else 0)
                found |= own << count * (row + other)
        marks[w] = found


@kernel
def _confirm(
    text: In[u8],
    bounds: In[i32],
    marks: In[u32],
    table: In[i32],
    number: Int32,
    stride: Int32,
    sample_bits: Int32,
    hits: Hits,
) -> None:
    """A lane first lists its words that have marks, so that a subgroup takes its marks in step."""
    first, pending = Int32((global_id() & -32) * _RUN + (global_id() & 31)), u32(0)
    for k in range(_RUN):
        w = first + 32 * Int32(k)
        pending |= u32((marks[min(w, len(marks) - 1)] != 0) & (w < len(marks))) << k
    has_room, w, word = True, 0, u32(0)
    while pending | word != 0 and has_room:
        if word == 0:
            w, pending = first + 32 * Int32(ctz(pending)), pending & pending - 1
            word = marks[w]
        at, word = _position(w, Int32(ctz(word)), stride, sample_bits & 7), word & word - 1
        sieve = table[FIRST_SIEVE + number]
        hash, fold = hash_at(text, at, table, sieve), table[sieve + FOLD]
        low, high = bucket_of(table, sieve, hash)
        for entry in range(low, high, ENTRY):
            if may_be_entry(text, at, hash, table, entry, fold):
                has_room &= try_entry(text, bounds, table, fold, at, entry, hits)


def sift(text: Any, table: Any, number: int, form: Any, most_lanes: int, hits: Hits) -> None:
    """Steps of a program. `text` is a `sieves.Text`, and `form` has the arguments of `_chunk`."""
    chunk = _chunk(*form)
    words = 32 * runs(text.bytes.size, 32 * 32 * chunk.stride)
    marks = vy.empty(words, u32)
    lanes = WORKGROUP * runs(library.call(min, words, most_lanes), WORKGROUP)
    _mark[lanes](text.eights, table, number, chunk, lanes, marks)
    layout = chunk.stride, len(chunk.samples).bit_length() - 1
    _confirm[32 * runs(words, 32 * _RUN)](
        text.bytes, text.bounds, marks, table, number, *layout, hits
    )
