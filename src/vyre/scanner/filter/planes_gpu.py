"""The bit planes on a GPU, where a lane makes and reads whole words of them."""

from __future__ import annotations

from typing import Any

import vyre as vy
from vyre import (
    In,
    InOut,
    Out,
    atomic_or,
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
from vyre.library import Int32, runs
from vyre.scanner.filter.planes import (
    ALL,
    ATOMS,
    CLASSES,
    EDGES,
    FIRST_PROBE,
    PADDING,
    PROBES,
    RECORD,
    atom_at,
    class_at,
    is_member,
    shifted,
    sieve_at,
    try_mark,
)
from vyre.scanner.hits import Hits
from vyre.scanner.schedule import WORKGROUP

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
def _classify(
    text: In[u64], sieves: In[i32], number: Int32, lanes: Int32, planes: Out[u32]
) -> None:
    """Each row of the grid fills eight planes, from a table with a bit for each of them."""
    first, table, bits = 8 * Int32(global_id(0)), shared(u8, WORKGROUP), Int32(0)
    sieve = sieve_at(sieves, number)
    count = min(sieves[sieve + CLASSES] - first, 8)
    for k in range(count):
        row = class_at(sieves, sieve, first + Int32(k))
        bits |= Int32(is_member(sieves, row, u8(local_id()))) << k
    table[local_id()] = u8(bits)
    barrier()
    for w in range(global_id(1), planes.shape[1] if count > 0 else 0, max(lanes, 1)):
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
def _open_edges(bounds: In[i32], table: In[i32], number: Int32, planes: InOut[u32]) -> None:
    """In the planes for edge probes, admit the bytes on each side of a bound."""
    bit = bounds[global_id()] + 32
    for plane in range(table[sieve_at(table, number) + EDGES]):
        for side in (bit - 1, bit):
            atomic_or(planes, (plane, side >> 5), u32(1) << (side & 31))


@kernel
def _confirm(
    text: In[u8], bounds: In[i32], planes: In[u32], table: In[i32], number: Int32, hits: Hits
) -> None:
    """A lane first lists the atoms with marks in its word, so that a subgroup works in step."""
    w, pending, sieve = Int32(global_id()), u32(0), sieve_at(table, number)
    for k in range(table[sieve + ATOMS]):
        pending |= u32(_marks(planes, table, atom_at(sieve, k), w) != 0) << k
    has_room, atom, word = True, Int32(0), u32(0)
    while pending | word != 0 and has_room:
        if word == 0:
            atom, pending = atom_at(sieve, Int32(ctz(pending))), pending & pending - 1
            word = _marks(planes, table, atom, w)
        word, has_room = try_mark(text, bounds, table, table[atom + RECORD], 32 * w, word, hits)


@func
def _marks(planes: Any, table: Any, atom: Int32, w: Int32) -> Any:
    found = u32(ALL)
    for k in range(atom + FIRST_PROBE, atom + FIRST_PROBE + 2 * table[atom + PROBES], 2):
        found &= shifted(planes, table[k], table[k + 1], w)
        if found == 0:
            break
    return found


def sift(text: Any, table: Any, form: Any, most_lanes: int, hits: Hits) -> None:
    """Steps of a program. `text` is a `sieves.Text`, and `form` a `sieves.Form`."""
    words = runs(text.bytes.size, 32)
    width = 32 * runs(words + PADDING, 32)
    lanes = WORKGROUP * runs(library.call(min, width, most_lanes), WORKGROUP)

    def one_sieve(number: Any) -> None:
        planes = vy.empty((form.classes, width), u32)
        _classify[runs(form.classes, 8), lanes](text.eights, table, number, lanes, planes)
        if form.has_edges:
            _open_edges[text.bounds.size](text.bounds, table, number, planes)
        _confirm[words](text.bytes, text.bounds, planes, table, number, hits)

    if form.planes == 1:  # A loop would cost launches of its own.
        one_sieve(0)
    else:
        library.repeat(form.planes, one_sieve)
