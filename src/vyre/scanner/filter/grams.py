"""Build the tables of a gram sieve.

Each string gives its rarest grams: by the guessed rarity of their bytes, and by how few of the
other strings have them, which steers away from shared parts such as `https://www.`. Where many
strings still share a gram, they are sorted and searched by halves.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from vyre.runtime.arguments import HostArray
from vyre.scanner.filter.gram_kernels import (
    ENTRY,
    FACTORS,
    HASH,
    NEXT,
    OFFSET,
    RECORD,
    TAG_FACTOR,
    Sieve,
)

_FACTORS = (0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F)
_BATCH_BYTES = 1 << 20  # Strings choose their grams in batches, to bound the memory.
_LIKENESS = 0.05  # The share of the text that is taken to resemble the strings.
_MAX_UNSORTED = 6
_MAX_SLOT_BITS = 24


class Shape(NamedTuple):
    gram: int
    stride: int

    @property
    def span(self) -> int:
        """The length that a string needs."""
        return self.gram + self.stride - 1

    @property
    def words(self) -> int:
        return (self.gram + 3) // 4

    def factors(self) -> HostArray:
        """Shifting a word's factor makes the product ignore that word's last bytes."""
        ignored = [min(max(4 * k + 4 - self.gram, 0), 4) for k in range(FACTORS)]
        pairs = zip(_FACTORS, ignored, strict=True)
        return np.array([factor << 8 * n & 0xFFFFFFFF for factor, n in pairs], np.uint32)


def _sums(values: HostArray, count: int) -> HostArray:
    """The sum of the `count` values from each position."""
    padded = np.concatenate([values, np.zeros(count, values.dtype)])
    return sum((padded[k : k + len(values)] for k in range(1, count)), values)


def _rarest(strings: list[bytes], shape: Shape, fold: int, rarities: Any) -> tuple[Any, Any]:
    """For each string, the hashes of its chosen grams, and the offset of the first."""
    lengths = np.fromiter(map(len, strings), np.int64, len(strings))
    starts, size = np.cumsum(lengths) - lengths, int(lengths.sum())
    pool = np.frombuffer(b"".join([*strings, bytes(4 * FACTORS)]), np.uint8) | fold
    hashes = np.zeros(size, np.uint32)
    for k, factor in enumerate(shape.factors()[: shape.words]):
        hashes += np.ndarray(size, "<u4", pool.data, 4 * k, (1,)) * factor
    bits = rarities[pool[:size]]
    bits[1:][pool[1:size] == pool[: size - 1]] /= 3  # Runs of one byte are common.
    slots = hashes >> 32 - min(size.bit_length() + 3, 22)
    shared = np.bincount(slots).astype(np.float32)[slots] - 1
    rates = _sums(np.exp2(-_sums(bits, shape.gram)) + shared * (_LIKENESS / size), shape.stride)
    offsets = np.arange(size) - np.repeat(starts, lengths)
    rates[offsets > np.repeat(lengths - shape.span, lengths)] = np.inf
    # Floats that are not negative sort as their bits do.
    offsets = np.minimum.reduceat(rates.view(np.int32).astype(np.int64) << 32 | offsets, starts)
    offsets &= 0xFFFFFFFF
    return hashes[(starts + offsets)[:, None] + np.arange(shape.stride)], offsets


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


def _slots(hashes: HostArray) -> HostArray:
    # A slot with up to two tags is rarely passed by chance. Small tables can afford to be sparser.
    bits = min(max((len(hashes) * 4 // 3).bit_length(), 12), _MAX_SLOT_BITS)
    slots = np.full(1 << bits, 0xFFFFFFFF, np.uint32)
    np.bitwise_and.at(slots, hashes >> 32 - bits, ~((hashes ^ hashes >> 16) * TAG_FACTOR))
    return slots


def build(strings: list[bytes], records: Any, shape: Shape, fold: int, rarities: Any) -> Sieve:
    """`fold` holds the bits of a byte that the sieve ignores."""
    ends = np.cumsum(np.fromiter(map(len, strings), np.int64, len(strings)))
    cuts = [0, *(np.flatnonzero(np.diff(ends // _BATCH_BYTES)) + 1).tolist(), len(strings)]
    batches = (strings[a:b] for a, b in zip(cuts, cuts[1:], strict=False))
    chosen = [_rarest(batch, shape, fold, rarities) for batch in batches]
    hashes, offsets = (np.concatenate(part) for part in zip(*chosen, strict=True))
    offsets = offsets[:, None] + np.arange(shape.stride)
    keys = (hashes.astype(np.uint64) << 32 | offsets.astype(np.uint64)).ravel()
    order = np.argsort(keys)
    keys, owners = keys[order], order // shape.stride
    entries = np.zeros((len(keys), ENTRY), np.int32)
    entries[:, HASH], entries[:, OFFSET], entries[:, RECORD] = keys >> 32, keys, records[owners]

    firsts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    counts = np.diff(firsts, append=len(keys))
    is_long = counts > _MAX_UNSORTED
    is_kept = np.repeat(~is_long, counts)
    is_kept[firsts] = True
    kept = int(is_kept.sum())
    bucket_bits = min(kept.bit_length() + 1, _MAX_SLOT_BITS)
    address = FACTORS + (1 << bucket_bits) + ENTRY
    folding, lists = bytes(byte | fold for byte in range(256)), list[int]()
    for first, count in zip(firsts[is_long].tolist(), counts[is_long].tolist(), strict=True):
        group = owners[first : first + count]
        entries[first, RECORD] = -count
        entries[first, NEXT] = own = address + ENTRY * kept + len(lists)
        folded = [strings[k].translate(folding) for k in group.tolist()]
        lists += _sorted_entries(folded, records[group].tolist(), own)

    entries = entries[is_kept]
    hashes = entries[:, HASH].view(np.uint32)
    sizes = np.bincount((hashes >> 32 - bucket_bits) + 1, minlength=(1 << bucket_bits) + ENTRY)
    parts = shape.factors(), address + ENTRY * np.cumsum(sizes), entries.ravel(), np.array(lists)
    index = np.concatenate(parts, dtype=np.int32, casting="unsafe")
    distinct = hashes[np.concatenate([[True], hashes[1:] != hashes[:-1]])]
    return Sieve(_slots(distinct), index, fold * 0x01010101, bucket_bits, shape.words, shape.stride)
