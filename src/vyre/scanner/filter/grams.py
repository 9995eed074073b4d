"""Build the tables of a gram sieve.

Each string gives its rarest grams: by the guessed rarity of their bytes, and by how few of the
other strings have them, which steers away from shared parts such as `https://www.`. Where many
strings still share a gram, they are sorted and searched by halves.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from vyre.scanner.annotations import HostArray
from vyre.scanner.filter.buckets import ENTRY, FACTORS, KEY, NEXT, OFFSET, RECORD
from vyre.scanner.filter.gram_kernels import (
    IN_A_ROW,
    SCREEN_BITS,
    TAG_FACTOR,
    tag_offset,
)
from vyre.scanner.filter.table import Table

_FACTORS = (0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F)
_BATCH_BYTES = 1 << 20  # Strings choose their grams in batches, to bound the memory.
_LIKENESS = 0.05  # The share of the text that is taken to resemble the strings.
LEAK = 0.03  # The share of places with only a string's gram that pass for its tag too.
_MAX_UNSORTED = 6
_MAX_SLOT_BITS = 24


class Shape(NamedTuple):
    gram: int
    stride: int
    is_teddy: bool = False  # A CPU then uses teddy.py, and only a GPU hashes.

    @property
    def span(self) -> int:
        """The length that a string needs."""
        return self.gram + self.stride - 1

    @property
    def words(self) -> int:
        return (self.gram + 3) // 4

    @property
    def beyond(self) -> int:
        """The bytes after a gram that its tag covers."""
        return 2 if IN_A_ROW % self.stride == 0 and self.words == 1 else 0

    def factors(self) -> HostArray:
        """Shifting a word's factor makes the product ignore that word's last bytes."""
        ignored = [min(max(4 * k + 4 - self.gram, 0), 4) for k in range(FACTORS)]
        pairs = zip(_FACTORS, ignored, strict=True)
        return np.array([factor << 8 * n & 0xFFFFFFFF for factor, n in pairs], np.uint32)


class _Grams(NamedTuple):
    """The chosen grams, with a row for each string."""

    offsets: HostArray
    hashes: HostArray
    tags: HostArray
    # Four more of the string's bytes, from its farther end, and their distance from the gram.
    checks: HostArray
    distances: HostArray


def _sums(values: HostArray, count: int) -> HostArray:
    """The sum of the `count` values from each position."""
    padded = np.concatenate([values, np.zeros(count, values.dtype)])
    return sum((padded[k : k + len(values)] for k in range(1, count)), values)


def rarities_in(text: HostArray, rarities: Any) -> Any:
    bits = rarities[text]
    is_letter = (text[1:] | 32) - np.uint8(ord("a")) < 26
    bits[1:][(text[1:] == text[:-1]) & ~is_letter] /= 3  # Runs of zeros or dashes are common.
    return bits


def _rarest(strings: list[bytes], shape: Shape, fold: int, rarities: Any) -> _Grams:
    lengths = np.fromiter(map(len, strings), np.int64, len(strings))
    starts, size = np.cumsum(lengths) - lengths, int(lengths.sum())
    pool = np.frombuffer(b"".join([*strings, bytes(4 * FACTORS + 4)]), np.uint8) | fold
    words = np.ndarray(len(pool) - 3, "<u4", pool.data, 0, (1,))
    hashes = np.zeros(size, np.uint32)
    for k, factor in enumerate(shape.factors()[: shape.words]):
        hashes += words[4 * k :][:size] * factor
    offsets = np.arange(size, dtype=np.int32) - np.repeat(starts, lengths).astype(np.int32)
    left = np.repeat(lengths.astype(np.int32), lengths) - offsets - shape.gram
    bits = rarities_in(pool[: size + 4], rarities)
    in_gram = in_tag = _sums(bits, shape.gram)[:size]
    for k in range(shape.beyond):
        in_tag = in_tag + rarities[pool[shape.gram + k :][:size]] * (left > k)
    slots = hashes >> 32 - min(size.bit_length() + 3, 22)
    shared = np.bincount(slots).astype(np.float32)[slots] - 1
    rates = np.exp2(-in_tag) + np.exp2(-in_gram) * LEAK + shared * (_LIKENESS / size)
    rates = _sums(rates, shape.stride)
    rates[left < shape.stride - 1] = np.inf
    # Floats that are not negative sort as their bits do.
    best = np.minimum.reduceat(rates.view(np.int32).astype(np.int64) << 32 | offsets, starts)
    chosen = (starts + (best & 0xFFFFFFFF))[:, None] + np.arange(shape.stride)
    hashes = hashes[chosen]
    mixed, unknown = hashes ^ hashes >> 16, np.zeros(chosen.shape, np.uint32)
    if shape.beyond:
        mixed = words[chosen + tag_offset(shape.gram)]
        known = np.minimum(left[chosen] + shape.gram - tag_offset(shape.gram), 4)
        unknown = (-1 << 8 * known.astype(np.int64)).astype(np.uint32)
    offsets, left = offsets[chosen], left[chosen]
    distances = np.where(offsets > left, -offsets, left + shape.gram - 4)
    checks = words[chosen + distances] * (lengths >= 4)[:, None]
    return _Grams(offsets, hashes, ~(mixed * TAG_FACTOR) | unknown, checks, distances)


def _sorted_entries(strings: list[bytes], records: list[int], address: int) -> list[int]:
    """Entries for strings in order, each of which leads to the longest that is a prefix of it."""
    fields: list[int] = []
    prefixes: list[tuple[bytes, int]] = [(b"", 0)]
    for string, record in sorted(zip(strings, records, strict=True)):
        while not string.startswith(prefixes[-1][0]):
            prefixes.pop()
        fields += 0, 0, record, prefixes[-1][1]
        prefixes.append((string, address + len(fields) - ENTRY))
    return fields


def _slots(hashes: HostArray, tags: HostArray, count: int) -> HostArray:
    # A slot with up to two tags is rarely passed by chance. Small tables can afford to be sparser.
    wanted = max(count * 4 // 3, min(count * 3, 65_535), 2048)
    bits = min(wanted.bit_length(), _MAX_SLOT_BITS)
    slots = np.full(1 << bits, 0xFFFFFFFF, np.uint32)
    np.bitwise_and.at(slots, hashes >> 32 - bits, ~tags)
    return slots


def _screen(hashes: HostArray, slots: HostArray, count: int) -> tuple[HostArray, bool]:
    if count <= 1 << SCREEN_BITS - 2:
        return np.bitwise_and.reduce(slots.reshape(1 << SCREEN_BITS, -1), 1), True
    is_used = np.zeros(32 << SCREEN_BITS, bool)
    is_used[hashes >> 27 - SCREEN_BITS] = True
    return np.packbits(is_used, bitorder="little").view("<u4"), False


def build(
    table: Table, strings: list[bytes], records: Any, shape: Shape, fold: int, rarities: Any
) -> tuple[list[int], bool]:
    """A sieve's fields but the last, and whether its screen has tags. `fold` holds the bits of a
    byte that it ignores."""
    ends = np.cumsum(np.fromiter(map(len, strings), np.int64, len(strings)))
    cuts = [0, *(np.flatnonzero(np.diff(ends // _BATCH_BYTES)) + 1).tolist(), len(strings)]
    batches = (strings[a:b] for a, b in pairwise(cuts))
    chosen = [_rarest(batch, shape, fold, rarities) for batch in batches]
    grams = _Grams(*(np.concatenate(part).ravel() for part in zip(*chosen, strict=True)))
    keys = grams.hashes.astype(np.uint64) << 32 | grams.offsets.astype(np.uint64)
    order = np.argsort(keys)
    keys, owners = keys[order], order // shape.stride
    hashes = (keys >> 32).astype(np.uint32)
    entries = np.zeros((len(keys), ENTRY), np.int32)
    entries[:, KEY], entries[:, OFFSET] = hashes + grams.checks[order], keys
    entries[:, RECORD], entries[:, NEXT] = records[owners], grams.distances[order]

    firsts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    counts = np.diff(firsts, append=len(keys))
    is_long = counts > _MAX_UNSORTED
    is_kept = np.repeat(~is_long, counts)
    is_kept[firsts] = True
    kept = int(is_kept.sum())
    bucket_bits = min(kept.bit_length() + 1, _MAX_SLOT_BITS)
    address = table.end + (1 << bucket_bits) + ENTRY
    entries[firsts[is_long], KEY] = hashes[firsts[is_long]]
    entries[firsts[is_long], RECORD] = -counts[is_long]
    folding, lists = bytes(byte | fold for byte in range(256)), list[int]()
    for first, count in zip(firsts[is_long].tolist(), counts[is_long].tolist(), strict=True):
        group = owners[first : first + count]
        entries[first, NEXT] = own = address + ENTRY * kept + len(lists)
        folded = [strings[k].translate(folding) for k in group.tolist()]
        lists += _sorted_entries(folded, records[group].tolist(), own)

    entries, ordered = entries[is_kept], hashes[is_kept]
    sizes = np.bincount((ordered >> 32 - bucket_bits) + 1, minlength=(1 << bucket_bits) + ENTRY)
    buckets = table.add(address + ENTRY * np.cumsum(sizes))
    table.add(entries)
    table.add(lists)
    count = 1 + int(np.count_nonzero(np.diff(ordered)))
    slots = _slots(grams.hashes, grams.tags, count)
    screen, screen_has_tags = _screen(ordered, slots, count)
    table.add([0] * (-table.end % 32))  # A GPU then reads the screen in whole sectors.
    places = table.add(screen), table.add(slots)
    fields = [*shape.factors().tolist(), fold * 0x01010101, shape.gram, shape.stride]
    fields += places[1], len(slots).bit_length() - 1, buckets, bucket_bits, places[0]
    return fields, screen_has_tags
