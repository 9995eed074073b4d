"""Congruence closure, in passes over all rows for as long as each pass finds much to do.

A pass unites the classes that EQUAL rows name, rewrites every id to its representative, and hashes
the rows that changed. Of twins one stays, and the others become the next EQUAL rows.
Which one stays depends on timing, but the closure is unique, and a class's representative is its
smallest id, so nothing that can be observed does.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import vyre as vy
from vyre import In, InOut, Out, i32
from vyre.egraph.cascade import Indexed, cascade
from vyre.egraph.engine import Engine
from vyre.egraph.ordering import compacted
from vyre.egraph.rows import (
    CLASS,
    DEAD,
    EMPTY,
    EQUAL,
    LEFT,
    NO_ID,
    OP,
    PRICE,
    RIGHT,
    SLOT,
    STAMP,
    UNPLACED,
    UNPRICED,
    VACATED,
    holder,
    probes,
)
from vyre.library import Int32, own_run
from vyre.toolkit import join

# A pass of `shorten` divides the depth of every tree by this.
_HOPS = 16
_NARROW_PASSES = 2  # Most closures end within so many, for less than listing the uses costs.
_AHEAD = 32  # A lane starts to fetch what so many rows need, before it waits for any.


@vy.kernel
def unite(rows: In[i32], forest: InOut[i32], run: int) -> None:
    begin, end = own_run(len(rows), run)
    for row in range(begin, end):
        if rows[row, OP] == EQUAL:
            join(forest, rows[row, LEFT], rows[row, RIGHT])


@vy.kernel
def shorten(forest: In[i32], labels: Out[i32], is_deep: Out[i32]) -> None:
    """Point each id at its root, or nearer to it. An id past the forest's end is a root."""
    name = vy.global_id()
    below, above, hops = Int32(name), forest[name] if name < len(forest) else Int32(name), Int32(0)
    while above != below and hops < _HOPS:
        below, above, hops = above, forest[above], hops + 1
    labels[name] = above
    if above != below:
        is_deep[0] = 1


def flattened(engine: Engine, forest: Any, ids: int) -> Any:
    """The root of each of `ids` ids, in a new array."""
    while True:
        labels, is_deep = engine.ints(ids), engine.cleared(1)
        shorten[ids](forest, labels, is_deep)
        if not engine.element(is_deep, 0):
            return labels
        forest = labels


class Renamed(NamedTuple):
    live: InOut[i32]
    unplaced: InOut[i32]  # The live rows that have no slot.


@vy.kernel
def rename(graph: Indexed, labels: In[i32], stamp: Int32, counts: Renamed, run: int) -> None:
    """Rewrite each id to its label, and take rows whose children change out of the table, if any.

    The labels must hold what the EQUAL rows ask for.
    """
    rows, table = graph
    begin, end = own_run(len(rows), run)
    live = unplaced = Int32(0)
    for row in range(begin, end):
        if rows[row, OP] == EQUAL:
            rows[row, OP] = DEAD
        if rows[row, OP] == DEAD:
            continue
        left, right, owner = rows[row, LEFT], rows[row, RIGHT], rows[row, CLASS]
        has_moved = (labels[left] != left) | (labels[right] != right)
        if has_moved | (labels[owner] != owner):
            rows[row, LEFT], rows[row, RIGHT] = labels[left], labels[right]
            rows[row, CLASS], rows[row, STAMP] = labels[owner], stamp
            if has_moved and len(table) and rows[row, SLOT] != UNPLACED:
                table[rows[row, SLOT]], rows[row, SLOT] = VACATED, UNPLACED
        live, unplaced = live + 1, unplaced + Int32(rows[row, SLOT] == UNPLACED)
    vy.atomic_add(counts.live, 0, live)
    vy.atomic_add(counts.unplaced, 0, unplaced)


class Entered(NamedTuple):
    twins: InOut[i32]
    unions: InOut[i32]  # The twins that were in different classes.
    later: InOut[i32]  # The rows that were left out.


@vy.func
def settle(graph: Any, row: Int32, entry: Int32) -> Int32:
    """Go on from a row's first probe, which met `entry`. Returns its twin, or -1."""
    rows, table = graph
    op, left, right = rows[row, OP], rows[row, LEFT], rows[row, RIGHT]
    slot, stride, base = probes(table, op, left, right)
    while entry != EMPTY:
        if (twin := holder(rows, table, entry, base, op, left, right)) >= 0:
            return Int32(twin)
        slot = (slot + stride) & i32(len(table) - 1)
        entry = vy.atomic_cas(table, slot, EMPTY, base + row)
    rows[row, SLOT] = slot
    return -1


@vy.kernel
def enter(
    graph: Indexed, forest: InOut[i32], is_new: bool, fresh: Int32, counts: Entered, run: int
) -> None:
    """Put rows in the table and unite twins, but leave out rows with a child from `fresh` on."""
    rows, table = graph
    waiting, entries = vy.local(i32, _AHEAD), vy.local(i32, _AHEAD)
    cursor, end = own_run(len(rows), run)
    unions = twins = later = Int32(0)
    while cursor < end:
        count = Int32(0)
        while cursor < end and count < _AHEAD:
            row, cursor = cursor, cursor + 1
            op, left, right = rows[row, OP], rows[row, LEFT], rows[row, RIGHT]
            if op == DEAD or not (is_new or rows[row, SLOT] == UNPLACED):
                continue
            if max(left, right) >= fresh:
                rows[row, SLOT], later = UNPLACED, later + 1
                continue
            slot, _, base = probes(table, op, left, right)
            vy.prefetch(table, slot)
            rows[row, SLOT], waiting[count], entries[count] = slot, row, base + row
            count += 1
        for k in range(count):
            entries[k] = vy.atomic_cas(table, rows[waiting[k], SLOT], EMPTY, entries[k])
            vy.prefetch(rows, (max((entries[k] & i32(len(table) - 1)) - 1, 0), LEFT))
        for k in range(count):
            row = waiting[k]
            twin = -1 if entries[k] == EMPTY else settle(graph, row, entries[k])
            if twin < 0:
                continue
            # This row is not in the table, so no other lane reads it.
            own, other = rows[row, CLASS], rows[twin, CLASS]
            rows[row, OP] = DEAD if own == other else EQUAL
            rows[row, LEFT], rows[row, RIGHT] = own, other
            join(forest, own, other)
            unions, twins = unions + Int32(own != other), twins + 1
            if rows[row, PRICE] != UNPRICED:
                vy.atomic_min(rows, (twin, PRICE), rows[row, PRICE])
    if twins:
        vy.atomic_add(counts.unions, 0, unions)
        vy.atomic_add(counts.twins, 0, twins)
    if later:
        vy.atomic_add(counts.later, 0, later)


class Table(NamedTuple):
    entries: Any
    room: int  # How many more slots may be filled.

    def takes(self, more: int, rows: int) -> bool:
        """Whether there is room for `more` rows, and an entry can name any of the `rows`."""
        return more <= self.room and rows < len(self.entries)


def hashed(
    engine: Engine,
    rows: Any,
    forest: Any,
    count: int,
    table: Table | None = None,
    fresh: int = NO_ID,
) -> tuple[Table, Any]:
    """Enter the `count` rows that `table` lacks, or that many live rows in a new table."""
    if is_new := table is None:
        # Where most rows will prove twins, a table that barely takes them all misses less.
        wanted = 2 * count if fresh == NO_ID else (4 * count + 2) // 3
        size = 1 << max(wanted, len(rows), 15).bit_length()
        table = Table(engine.cleared(size), size * 3 // 4)
    assert table is not None
    counts, (lanes, run) = engine.counters(Entered), engine.divide(len(rows))
    enter[lanes](Indexed(rows, table.entries), forest, is_new, fresh, counts, run)
    counts = engine.counted(counts)
    return Table(table.entries, table.room - count + counts.twins + counts.later), counts


class Closure(NamedTuple):
    rows: Any  # Each is dead, or distinct and made of representatives.
    live: int
    labels: Any  # The representative of each id.
    table: Table | None


def closed(
    engine: Engine, rows: Any, forest: Any, table: Table | None, stamp: int, fresh: int
) -> Closure:
    """The closure of `rows` and of the unions in `forest`. All three arrays are used up.

    Most ids from `fresh` on are expected to merge at once, so their users sit the first pass out.
    """
    has_unions = True  # In EQUAL rows alone, and not yet in the forest.
    narrow_passes = 0
    while True:
        counts, (lanes, run) = engine.counters(Renamed), engine.divide(len(rows))
        if has_unions:
            unite[lanes](rows, forest, run)
        forest = flattened(engine, forest, len(forest))
        graph = Indexed(rows, table.entries if table else engine.ints(0))
        rename[lanes](graph, forest, stamp, counts, run)
        live, unplaced = engine.counted(counts)
        if len(rows) > 4 * live:
            rows, table = compacted(rows), None
        if not (table and table.takes(unplaced, len(rows))):
            table, unplaced = None, live
        unions = twins = later = 0
        if unplaced:
            table, (twins, unions, later) = hashed(engine, rows, forest, unplaced, table, fresh)
        fresh, has_unions = NO_ID, False
        if later:
            continue
        if not (table and unions):
            return Closure(rows, live - twins, forest, table)
        narrow_passes = narrow_passes + 1 if unions <= engine.narrow(len(rows)) else 0
        if narrow_passes > _NARROW_PASSES:
            room = cascade(engine, Indexed(rows, table.entries), table.room, len(forest), stamp)
            table, has_unions = Table(table.entries, room), True
