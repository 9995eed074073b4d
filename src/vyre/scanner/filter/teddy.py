"""The CPU's sieve for a few strings, which Hyperscan calls Teddy.

Three probes lie at fixed distances, and each string is laid over them where its bytes are rarest.
The strings share eight buckets. For each probe, two shuffles of 16 bytes give the buckets that
admit a byte's low half and its high half. A lone string is simply compared.
"""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np

from vyre import (
    In,
    barrier,
    ctz,
    func,
    group_id,
    i32,
    kernel,
    local_id,
    shared,
    subgroup_ballot,
    table_shuffle,
    u8,
)
from vyre.library import Int32
from vyre.scanner.filter.atoms import Atom, try_record
from vyre.scanner.filter.buckets import TEDDY
from vyre.scanner.filter.table import FIRST_SIEVE, GRAM_SIEVES, Table
from vyre.scanner.hits import BATCH, Batch, Hits

MOST_STRINGS = 24
_WIDEST, _SEEN = 16, 48  # The bytes that the probes may span, and those of a string that they try.
_BUCKETS, _DEPTH = 8, 128
_NEIGHBOURLY = 0.75  # A probe beside another tells only so much.
# Its part of the table: whether it compares; the distances of two probes from the first; for each
# probe, a value and the bits that it ignores, or two tables; the bounds of each bucket's entries.
_COMPARES, _SECOND, _THIRD, _PROBES = range(4)
_BOUNDS = _PROBES + 3 * 32
_SIXTEEN = tuple(range(16))


def _placed(atoms: list[Atom], rarities: Any) -> tuple[Any, Any]:
    """The distances of the probes, and for each string the offset of the first."""
    bits = np.full((len(atoms), _SEEN + _WIDEST), -np.inf)
    for row, atom in zip(bits, atoms, strict=True):
        row[: len(atom.value[:_SEEN])] = rarities[list(atom.value[:_SEEN])]
    widest = min(_WIDEST, *(len(atom.value) for atom in atoms))
    distances = np.array([(0, *pair) for pair in combinations(range(1, widest), 2)])
    weights = np.where(np.diff(distances, prepend=-2) == 1, _NEIGHBOURLY, 1)
    told = (bits[:, np.arange(_SEEN)[:, None, None] + distances] * weights).sum(3)
    best = np.exp2(-told.max(1)).sum(0).argmin()
    return distances[best], told[:, :, best].argmax(1)


def build(table: Table, atoms: list[Atom], records: list[int], rarities: Any) -> int:
    distances, offsets = _placed(atoms, rarities)
    probed = [
        tuple((atom.value[at], atom.care[at]) for at in offset + distances)
        for atom, offset in zip(atoms, offsets, strict=True)
    ]
    kinds = {kind: k for k, kind in enumerate(sorted(set(probed)))}
    buckets = [kinds[kind] * min(_BUCKETS, len(kinds)) // len(kinds) for kind in probed]
    probes = np.zeros((3, 32), np.int32)
    for kind, bucket in zip(probed, buckets, strict=True):
        for row, (value, care) in zip(probes, kind, strict=True):
            if len(kinds) == 1:
                row[:2] = value, ~care & 255
            else:
                row[[value & 15, 16 + (value >> 4), 16 + ((value & care) >> 4)]] |= 1 << bucket
    entries = sorted(zip(buckets, offsets.tolist(), records, strict=True))
    first = table.add([entry[1:] for entry in entries])
    bounds = first + 2 * np.searchsorted(sorted(buckets), range(_BUCKETS + 1))
    return table.add([len(kinds) == 1, *distances[1:], *probes.ravel(), *bounds])


@func
def _bytes(table: Any, first: Int32, count: Any) -> Any:
    entries: Any = ()
    for k in _SIXTEEN[:count]:
        entries += (u8(table[first + k]),)
    return entries


@func
def _probes(table: Any, teddy: Int32, count: Any) -> Any:
    probes: Any = ()
    for first in (_PROBES, _PROBES + 32, _PROBES + 64):
        probes += ((_bytes(table, teddy + first, count), _bytes(table, teddy + first + 16, count)),)
    return probes


@func
def _admitting(probes: Any, a: Any, b: Any, c: Any) -> Any:
    """The buckets that admit three bytes."""
    if len(probes[0][0]) == 2:
        is_equal = True
        for ((value, ignored), _), byte in zip(probes, (a, b, c)):  # noqa: B905
            is_equal &= byte | ignored == value
        return u8(255) if is_equal else u8(0)
    buckets = u8(255)
    for (low, high), byte in zip(probes, (a, b, c)):  # noqa: B905
        buckets &= table_shuffle(low, byte) & table_shuffle(high, byte >> 4)
    return buckets


@func
def _keep(lists: Any, count: Int32, at: Int32, buckets: Any) -> Int32:
    marked, admitting = lists
    marks, k = subgroup_ballot(buckets != 0), count & _DEPTH - 1
    marked[k, 0], marked[k, 1], admitting[k, local_id()] = at, i32(marks), buckets
    barrier()  # The next row may take the same place.
    return count + Int32(marks != 0)


@func
def _mark(
    text: Any, probes: Any, distances: Any, at: Int32, end: Int32, lists: Any
) -> tuple[Int32, Int32]:
    """List rows of 32 bytes that have marks. Returns where it stopped, and how many there are."""
    (second, third), count = distances, Int32(0)
    whole = min(end - 63, Int32(len(text)) - 63 - _WIDEST)
    while at < whole and count <= _DEPTH // 2:
        stop = min(at + 16 * _DEPTH, whole)
        for pair in range(at, stop, 64):
            found: Any = ()
            for row in (0, 32):
                k = Int32(pair) + row + Int32(local_id())
                found += (_admitting(probes, text[k], text[k + second], text[k + third]),)
            if subgroup_ballot(found[0] | found[1] != 0):
                count = _keep(lists, _keep(lists, count, pair, found[0]), pair + 32, found[1])
        at += stop - at + 63 & -64
    while at < end and count <= _DEPTH // 2:  # At most three rows, which may pass the text's end.
        k, last = at + Int32(local_id()), Int32(len(text) - 1)
        a, b, c = text[min(k, last)], text[min(k + second, last)], text[min(k + third, last)]
        count, at = _keep(lists, count, at, _admitting(probes, a, b, c)), at + 32
    return at, count


@func
def _confirm(
    text: Any, bounds: Any, table: Any, teddy: Int32, lists: Any, count: Int32, batch: Any
) -> None:
    marked, admitting = lists
    for k in range(count):
        marks = marked[k, 1]
        while marks != 0 and batch.has_room():
            lane, marks = ctz(marks), marks & marks - 1
            buckets = i32(admitting[k, lane]) & (1 if table[teddy + _COMPARES] else 255)
            while buckets != 0:
                bucket, buckets = teddy + _BOUNDS + ctz(buckets), buckets & buckets - 1
                for entry in range(table[bucket], table[bucket + 1], 2):
                    start = marked[k, 0] + lane - table[entry]
                    try_record(text, bounds, table, table[entry + 1], start, batch)


@kernel(workgroup=32)
def sift_few(text: In[u8], bounds: In[i32], table: In[i32], span: Int32, hits: Hits) -> None:
    lists = shared(i32, (_DEPTH, 2)), shared(u8, (_DEPTH, 32))
    batch, begin = Batch(hits, shared(i32, (BATCH + 1, 3))), Int32(group_id()) * span
    end = begin + min(span, Int32(len(text)) - begin)
    for k in range(table[GRAM_SIEVES]):
        teddy, at = table[table[FIRST_SIEVE + k] + TEDDY], begin
        while teddy != 0 and at < end:
            distances = table[teddy + _SECOND] & _WIDEST - 1, table[teddy + _THIRD] & _WIDEST - 1
            if table[teddy + _COMPARES]:
                at, count = _mark(text, _probes(table, teddy, 2), distances, at, end, lists)
            else:
                at, count = _mark(text, _probes(table, teddy, 16), distances, at, end, lists)
            barrier()
            if local_id() == 0:
                _confirm(text, bounds, table, teddy, lists, count, batch)
            barrier()
    if local_id() == 0:
        batch.flush()
