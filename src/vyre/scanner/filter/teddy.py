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
from vyre.scanner.filter.marks import AHEAD, DEPTH, Marks, bytes_at, nibbles_at, packed
from vyre.scanner.filter.table import FIRST_SIEVE, GRAM_SIEVES, Table
from vyre.scanner.hits import BATCH, Batch, Hits

MOST_STRINGS = 24
_WIDEST, _SEEN = 16, 48  # The bytes that the probes may span, and those of a string that they try.
_BUCKETS = 8
_TILE = 1024  # Its rows are so quick that a usual tile would not repay loading the probes.
_WORTH_HIGH_HALVES = 1 / 500  # They must turn away this share of places, in the later probes.
_NEIGHBOURLY = 0.75  # A probe beside another tells only so much.
# Its part of the table: its method; the distances of two probes from the first; for each probe, a
# lone string's value and the bits that it ignores; each probe's two tables; the bounds of each
# bucket's entries.
_METHOD, _SECOND, _THIRD, _VALUES = range(4)
_PROBES = _VALUES + 2
_COMPARING, _LOW_HALVES, _BOTH_HALVES = range(3)
_BOUNDS = _PROBES + 3 * 8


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
    probes = np.zeros((3, 32), np.uint8)
    for kind, bucket in zip(probed, buckets, strict=True):
        for row, (value, care) in zip(probes, kind, strict=True):
            row[[value & 15, 16 + (value >> 4), 16 + ((value & care) >> 4)]] |= 1 << bucket
    values = [byte for value, care in probed[0] for byte in (value, ~care & 255)]
    entries = sorted(zip(buckets, offsets.tolist(), records, strict=True))
    first = table.add([entry[1:] for entry in entries])
    bounds = first + 2 * np.searchsorted(sorted(buckets), range(_BUCKETS + 1))
    method = _COMPARING if len(kinds) == 1 else method
    return table.add([method, *distances[1:], *packed([*values, 0, 0, *probes.ravel()]), *bounds])


@func
def _probes(table: Any, first: Int32) -> Any:
    return nibbles_at(table, first), nibbles_at(table, first + 8), nibbles_at(table, first + 16)


@func
def _is_marked(probes: Any, method: Any, a: Any, b: Any, c: Any) -> Any:
    """Whether some bucket admits three bytes."""
    if method == _COMPARING:
        is_equal = True
        for (value, ignored), byte in zip(probes, (a, b, c)):  # noqa: B905
            is_equal &= byte | ignored == value
        return is_equal
    first, second, third = probes
    buckets = table_shuffle(first[0], a) & table_shuffle(first[1], a >> 4)
    buckets &= table_shuffle(second[0], b) & table_shuffle(third[0], c)
    if method == _BOTH_HALVES:
        buckets &= table_shuffle(second[1], b >> 4) & table_shuffle(third[1], c >> 4)
    return buckets != 0


@func
def _mark(text: Any, table: Any, teddy: Int32, tile: Any, marks: Any) -> None:
    (begin, words, (second, third)), last = tile, Int32(len(text) - 1)
    whole = min(max(last + 1 - _WIDEST - begin, 0) >> 5, min(words, _TILE)) & -2
    one, two, three = text[begin:], text[begin + second :], text[begin + third :]
    tables, values = _probes(table, teddy + _PROBES), bytes_at(table, teddy + _VALUES, 6)
    for method in (_COMPARING, _LOW_HALVES, _BOTH_HALVES):
        for pair in range(0, whole if table[teddy + _METHOD] == method else 0, 2):
            prefetch(text, begin + 32 * Int32(pair) + AHEAD)
            probes = (values[:2], values[2:4], values[4:]) if method == _COMPARING else tables
            for w in (pair, pair + 1):
                k = 32 * w + local_id()
                marks[w] = subgroup_ballot(_is_marked(probes, method, one[k], two[k], three[k]))
    for rest in range(whole, words):  # These rows may pass the text's end.
        k = begin + Int32(32 * rest + local_id())
        a, b, c = text[min(k, last)], text[min(k + second, last)], text[min(k + third, last)]
        marks[rest] = subgroup_ballot(_is_marked(tables, _BOTH_HALVES, a, b, c))


@func
def _buckets(text: Any, table: Any, teddy: Int32, distances: Any, at: Int32) -> Int32:
    """Those that admit a marked place."""
    if at + distances[1] >= len(text):
        return 0
    buckets = Int32(255)
    for first, distance in ((0, Int32(0)), (8, distances[0]), (16, distances[1])):
        byte = Int32(text[at + distance])
        for place in (byte & 15, 16 + (byte >> 4)):
            buckets &= table[teddy + _PROBES + first + (place >> 2)] >> 8 * (place & 3)
    return buckets


@func
def _confirm(
    text: Any, bounds: Any, table: Any, teddy: Int32, tile: Any, marks: Any, batch: Any
) -> None:
    begin, words, distances, admitting = tile
    while (count := marks.take(words)) > 0 and batch.has_room():
        for k in range(min(count, DEPTH)):
            admitting[k] = _buckets(text, table, teddy, distances, begin + marks.places[k])
        for k in range(min(count, DEPTH)):
            buckets = admitting[k]
            while buckets != 0:
                bucket, buckets = teddy + _BOUNDS + ctz(buckets), buckets & buckets - 1
                for entry in range(table[bucket], table[bucket + 1], 2):
                    start = begin + marks.places[k] - table[entry]
                    try_record(text, bounds, table, table[entry + 1], start, batch)


@kernel(workgroup=32)
def sift_few(text: In[u8], bounds: In[i32], table: In[i32], span: Int32, hits: Hits) -> None:
    marks = Marks(shared(u32, _TILE), shared(u32, _TILE // 32), shared(i32, DEPTH))
    batch, first = Batch(hits, shared(i32, (BATCH + 1, 3))), Int32(group_id()) * span
    end, admitting = first + min(span, Int32(len(text)) - first), shared(i32, DEPTH)
    for k in range(table[GRAM_SIEVES]):
        teddy = table[table[FIRST_SIEVE + k] + TEDDY]
        for start in range(first, end if teddy else first, 32 * _TILE):
            begin = Int32(start)
            words = min(end - begin + 31 >> 5, _TILE)
            distances = table[teddy + _SECOND] & _WIDEST - 1, table[teddy + _THIRD] & _WIDEST - 1
            _mark(text, table, teddy, (begin, words, distances), marks.words)
            barrier()
            has_marks = marks.summarise(words)
            barrier()
            if local_id() == 0:
                if has_marks:
                    tile = begin, words, distances, admitting
                    _confirm(text, bounds, table, teddy, tile, marks, batch)
            barrier()
    if local_id() == 0:
        batch.flush()
