"""The bit planes on a GPU, where a lane makes and reads whole words of them."""

from __future__ import annotations

from typing import Any

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, InOut, Out, i32, u8, u32, u64
from vyre.frontend.intrinsics import barrier, clz, ctz, global_id, local_id, shared
from vyre.frontend.source import func
from vyre.ops.common import Int32, runs
from vyre.scanner.filter.atoms import FULL, PATTERN, confirms, report
from vyre.scanner.filter.planes import (
    ALL,
    FIRST_PROBE,
    MERGES,
    PADDING,
    PROBES,
    RECORD,
    Sieve,
    is_member,
    shifted,
)
from vyre.scanner.filter.work import WORKGROUP, Work

_EIGHT = tuple(range(8))


@func
def _transposed(rows: Any) -> Any:
    """Eight words, in each of whose bytes bit `j` of word `k` becomes bit `k` of word `j`."""
    for distance, mask in ((4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
        swapped: Any = ()
        for k in _EIGHT:
            own, other = rows[k], rows[k ^ distance]
            if k & distance:
                swapped += (own & ~u32(mask) | other >> distance & u32(mask),)
            else:
                swapped += (own & u32(mask) | other << distance & ~u32(mask),)
        rows = swapped
    return rows


@kernel(workgroup=WORKGROUP, checks="quiet")
def _classify(text: In[u64], classes: In[u8], lanes: Int32, planes: Out[u32]) -> None:
    """Each row of the grid fills eight planes, from a table with a bit for each of them."""
    first, table, bits = 8 * Int32(global_id(0)), shared(u8, WORKGROUP), Int32(0)
    count = min(Int32(len(classes)) - first, 8)
    for k in range(count):
        bits |= Int32(is_member(classes, first + Int32(k), u8(local_id()))) << k
    table[local_id()] = u8(bits)
    barrier()
    for w in range(global_id(1), planes.shape[1], max(lanes, 1)):
        eights: Any = ()
        for k in (0, 1, 2, 3):
            eights += (text[4 * Int32(w) - 4 + Int32(k)],)
        rows: Any = ()
        for k in _EIGHT:
            row = u32(0)
            for j in (0, 1, 2, 3):
                row |= u32(table[u8(eights[j] >> 8 * k)]) << 8 * j
            rows += (row,)
        rows = _transposed(rows)
        # Words that are not wholly within the text say that anything may be there.
        is_within = 0 < w <= len(text) // 4
        for k in _EIGHT:
            if k < count:
                planes[first + Int32(k), w] = rows[k] if is_within else ALL


@kernel
def _confirm(
    text: In[u8],
    bounds: In[i32],
    planes: In[u32],
    atoms: In[i32],
    records: In[i32],
    guards: In[u32],
    hits: InOut[i32],
) -> None:
    """A lane first lists the atoms with marks in its word, so that a subgroup works in step."""
    w, pending = Int32(global_id()), u32(0)
    for atom in range(len(atoms)):
        pending |= u32(_marks(planes, atoms, atom, w) != 0) << atom
    row, atom, word = 0, 0, u32(0)
    while pending | word != 0 and row != FULL:
        if word == 0:
            atom, pending = Int32(ctz(pending)), pending & pending - 1
            word = _marks(planes, atoms, atom, w)
        record, start = atoms[atom, RECORD], 32 * w + Int32(ctz(word))
        if confirms(text, bounds, records, guards, record, start):
            last = start
            if atoms[atom, MERGES] != 0:  # The window may as well cover the word's other marks.
                last, word = 32 * w + 31 - Int32(clz(word)), u32(0)
            row = report(hits, row, 1, records[record + PATTERN], start, last)
        word &= word - 1


@func
def _marks(planes: Any, atoms: Any, atom: Int32, w: Int32) -> Any:
    found = u32(ALL)
    for k in range(FIRST_PROBE, FIRST_PROBE + 2 * atoms[atom, PROBES], 2):
        found &= shifted(planes, atoms[atom, k], atoms[atom, k + 1], w)
        if found == 0:
            break
    return found


def run(sieve: Sieve, work: Work, records: Any, guards: Any) -> None:
    words, count = runs(len(work.text), 32), len(sieve.classes)
    planes = work.empty((count, 32 * runs(words + PADDING, 32)), u32)
    lanes = WORKGROUP * runs(min(planes.shape[1], work.schedule.lanes), WORKGROUP)
    _classify[runs(count, 8), lanes](work.eights, sieve.classes, lanes, planes)
    sieve.open_edges(work, planes)
    _confirm[words](work.text, work.bounds, planes, sieve.atoms, records, guards, work.hits)
