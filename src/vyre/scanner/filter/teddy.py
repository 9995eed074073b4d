"""The CPU's sieve for a few strings, which Hyperscan calls Teddy.

Three probes lie at fixed distances, and each string is laid over them where its bytes are rarest.
The strings share eight buckets. For each probe, two shuffles of 16 bytes give the buckets that
admit a byte's low half and its high half. Where it costs few false marks, the later probes take
only the low half. A lone string is simply compared.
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
    prefetch,
    shared,
    subgroup_ballot,
    table_shuffle,
    u8,
    u32,
)
from vyre.library import Int32
from vyre.scanner.filter import rarity
from vyre.scanner.filter.atoms import Atom, try_record
from vyre.scanner.filter.buckets import TEDDY
from vyre.scanner.filter.marks import AHEAD, DEPTH, TILE, WITH_SUMMARY, bytes_at, summarise, take
from vyre.scanner.filter.table import FIRST_SIEVE, GRAM_SIEVES, Table
from vyre.scanner.hits import BATCH, Batch, Hits

MOST_STRINGS = 24
_WIDEST, _SEEN = 16, 48  # The bytes that the probes may span, and those of a string that they try.
_BUCKETS = 8
_WORTH_HIGH_HALVES = 1 / 500  # The share of places that the later probes' high halves must turn away.
_NEIGHBOURLY = 0.75  # A probe beside another tells only so much.
# Its part of the table: its method; the distances of two probes from the first; for each
# probe, a value and the bits that it ignores, or two tables; the bounds of each bucket's entries.
_METHOD, _SECOND, _THIRD, _PROBES = range(4)
_COMPARING, _LOW_HALVES, _BOTH_HALVES = range(3)
_BOUNDS = _PROBES + 3 * 32


def _placed(atoms: list[Atom], rarities: Any, later: Any) -> tuple[float, Any, Any]:
    """The share of places that pass, the distances of the probes, and for each string the offset
    of the first. `later` has the rarities for the other two probes."""
    bits = np.full((2, len(atoms), _SEEN + _WIDEST), -np.inf)
    for k, atom in enumerate(atoms):
        seen = list(atom.value[:_SEEN])
        bits[:, k, : len(seen)] = rarities[seen], later[seen]
    widest = min(_WIDEST, *(len(atom.value) for atom in atoms))
    distances = np.array([(0, *pair) for pair in combinations(range(1, widest), 2)])
    weights = np.where(np.diff(distances) == 1, _NEIGHBOURLY, 1)
    told = (bits[1][:, np.arange(_SEEN)[:, None, None] + distances[:, 1:]] * weights).sum(3)
    told += bits[0, :, :_SEEN, None]
    shares = np.exp2(-told.max(1)).sum(0)
    return shares.min(), distances[shares.argmin()], told[:, :, shares.argmin()].argmax(1)


def build(table: Table, atoms: list[Atom], records: list[int], rarities: Any) -> int:
    share, distances, offsets = _placed(atoms, rarities, rarities)
    method = _BOTH_HALVES
    if 1 < len(atoms) <= _BUCKETS:
        more, *placed = _placed(atoms, rarities, rarity.of_low_halves(rarities))
        if more - share < _WORTH_HIGH_HALVES:
            method, (distances, offsets) = _LOW_HALVES, placed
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
    method = _COMPARING if len(kinds) == 1 else method
    return table.add([method, *distances[1:], *probes.ravel(), *bounds])


@func
def _probes(table: Any, teddy: Int32, method: Any) -> Any:
    """For each probe, a value and the bits that it ignores, or one table, or two."""
    probes: Any = ()
    for first in (_PROBES, _PROBES + 32, _PROBES + 64):
        probe: Any = (bytes_at(table, teddy + first, 2 if method == _COMPARING else 16),)
        if method == _BOTH_HALVES or (method == _LOW_HALVES and first == _PROBES):
            probe += (bytes_at(table, teddy + first + 16, 16),)
        probes += (probe,)
    return probes


@func
def _admitting(probes: Any, a: Any, b: Any, c: Any) -> Any:
    """The buckets that admit three bytes."""
    if len(probes[0]) == 1:
        is_equal = True
        for ((value, ignored),), byte in zip(probes, (a, b, c)):  # noqa: B905
            is_equal &= byte | ignored == value
        return u8(255) if is_equal else u8(0)
    buckets = u8(255)
    for halves, byte in zip(probes, (a, b, c)):  # noqa: B905
        buckets &= table_shuffle(halves[0], byte)
        if len(halves) == 2:
            buckets &= table_shuffle(halves[1], byte >> 4)
    return buckets


@func
def _keep(lists: Any, probes: Any, w: Int32, a: Any, b: Any, c: Any) -> None:
    (marks, admitting, _), buckets = lists, _admitting(probes, a, b, c)
    marks[w & TILE - 1] = subgroup_ballot(buckets != 0)
    if len(probes[0]) == 2:
        admitting[32 * (w & TILE - 1) + local_id()] = buckets


@func
def _mark(text: Any, probes: Any, distances: Any, begin: Int32, words: Int32, lists: Any) -> None:
    (second, third), last = distances, Int32(len(text) - 1)
    whole = min(max(last + 1 - _WIDEST - begin, 0) >> 5, words) & -2
    for pair in range(0, whole, 2):
        prefetch(text, begin + Int32(32 * pair) + AHEAD)
        for w in (Int32(pair), Int32(pair + 1)):
            k = begin + 32 * w + Int32(local_id())
            _keep(lists, probes, w, text[k], text[k + second], text[k + third])
    for rest in range(whole, words):  # These rows may pass the text's end.
        k = begin + Int32(32 * rest + local_id())
        a, b, c = text[min(k, last)], text[min(k + second, last)], text[min(k + third, last)]
        _keep(lists, probes, Int32(rest), a, b, c)


@func
def _confirm(
    text: Any, bounds: Any, table: Any, teddy: Int32, begin: Int32, lists: Any, batch: Any
) -> None:
    (marks, admitting, places), is_comparing = lists, table[teddy + _METHOD] == _COMPARING
    while (count := take(marks, places)) > 0 and batch.has_room():
        for k in range(count):
            buckets = 1 if is_comparing else i32(admitting[places[k]])
            while buckets != 0:
                bucket, buckets = teddy + _BOUNDS + ctz(buckets), buckets & buckets - 1
                for entry in range(table[bucket], table[bucket + 1], 2):
                    start = begin + places[k] - table[entry]
                    try_record(text, bounds, table, table[entry + 1], start, batch)


@kernel(workgroup=32)
def sift_few(text: In[u8], bounds: In[i32], table: In[i32], span: Int32, hits: Hits) -> None:
    lists = shared(u32, WITH_SUMMARY), shared(u8, 32 * TILE), shared(i32, DEPTH)
    batch, first = Batch(hits, shared(i32, (BATCH + 1, 3))), Int32(group_id()) * span
    end = first + min(span, Int32(len(text)) - first)
    for k in range(table[GRAM_SIEVES]):
        teddy = table[table[FIRST_SIEVE + k] + TEDDY]
        for tile in range(first, end if teddy else first, 32 * TILE):
            begin = Int32(tile)
            words = min(end - begin + 31 >> 5, TILE)
            distances = table[teddy + _SECOND] & _WIDEST - 1, table[teddy + _THIRD] & _WIDEST - 1
            for method in (_COMPARING, _LOW_HALVES, _BOTH_HALVES):
                if table[teddy + _METHOD] == method:
                    _mark(text, _probes(table, teddy, method), distances, begin, words, lists)
            barrier()
            has_marks = summarise(lists[0], words)
            barrier()
            if local_id() == 0:
                if has_marks:
                    _confirm(text, bounds, table, teddy, begin, lists, batch)
            barrier()
    if local_id() == 0:
        batch.flush()
