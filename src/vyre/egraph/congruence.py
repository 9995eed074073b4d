"""Congruence closure, in passes over all rows for as long as each pass finds much to do.

A pass unites the classes that EQUAL rows name, rewrites every id to its representative, and hashes
the rows that changed. Of twins one stays, and the others become the next EQUAL rows.
Which one stays depends on timing, but the closure is unique, and a class's representative is its
smallest id, so nothing that can be observed does.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre.api.kernel import kernel
from vyre.egraph.cascade import cascade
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
from vyre.frontend.annotations import In, InOut, Out, i32
from vyre.frontend.intrinsics import atomic_add, atomic_cas, atomic_min
from vyre.ops.common import Int32, own_run
from vyre.ops.forests import join

# A pass of `shorten` divides the depth of every tree by this.
_HOPS = 16


@kernel
def unite(rows: In[i32], forest: InOut[i32], run: int) -> None:
    begin, end = own_run(len(rows), run)
    for row in range(begin, end):
        if rows[row, OP] == EQUAL:
            join(forest, rows[row, LEFT], rows[row, RIGHT])


@kernel
def shorten(forest: In[i32], labels: Out[i32], is_deep: Out[i32], run: int) -> None:
    """Point each id at its root, or nearer to it. An id past the forest's end is a root."""
    begin, end = own_run(len(labels), run)
    for name in range(begin, end):
        above, hops = name, 0
        while above < len(forest) and forest[above] != above and hops < _HOPS:
            above, hops = forest[above], hops + 1
        labels[name] = above
        if hops == _HOPS:
            is_deep[0] = 1


def flattened(engine: Engine, forest: Any, ids: int) -> Any:
    """The root of each of `ids` ids, in a new array."""
    lanes, run = engine.divide(ids)
    while True:
        labels, is_deep = engine.empty(ids), engine.zeros(1)
        shorten[lanes](forest, labels, is_deep, run)
        if not engine.read(is_deep)[0]:
            return labels
        forest = labels


@kernel
def rename(
    rows: InOut[i32], labels: In[i32], table: Out[i32], stamp: Int32, counts: InOut[i32], run: int
) -> None:
    """Rewrite each id to its label, and take rows whose children change out of the table, if any.

    The labels must hold what the EQUAL rows ask for. Counts live rows, and those without a slot.
    """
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
            rows[row, CLASS], rows[row, STAMP] = labels[owner], max(rows[row, STAMP], stamp)
            if has_moved and len(table) and rows[row, SLOT] != UNPLACED:
                table[rows[row, SLOT]], rows[row, SLOT] = VACATED, UNPLACED
        live, unplaced = live + 1, unplaced + Int32(rows[row, SLOT] == UNPLACED)
    atomic_add(counts, 0, live)
    atomic_add(counts, 1, unplaced)


@kernel
def enter(
    rows: InOut[i32],
    table: InOut[i32],
    forest: InOut[i32],
    is_new: bool,
    fresh: Int32,
    counts: InOut[i32],
    run: int,
) -> None:
    """Put rows in the table and unite twins, but leave out rows with a child from `fresh` on.

    Counts those that meet a twin in another class, all twins, and those left out.
    """
    begin, end = own_run(len(rows), run)
    unions = twins = later = Int32(0)
    for row in range(begin, end):
        op, left, right = rows[row, OP], rows[row, LEFT], rows[row, RIGHT]
        if op == DEAD or not (is_new or rows[row, SLOT] == UNPLACED):
            continue
        if max(left, right) >= fresh:
            rows[row, SLOT], later = UNPLACED, later + 1
            continue
        (slot, stride, base), twin = probes(table, op, left, right), -1
        while (entry := atomic_cas(table, slot, EMPTY, base + Int32(row))) != EMPTY:
            if (twin := holder(rows, table, entry, base, op, left, right)) >= 0:
                break
            slot = (slot + stride) & i32(len(table) - 1)
        rows[row, SLOT] = slot
        if twin >= 0:  # This row is not in the table, so no other lane reads it.
            own, other = rows[row, CLASS], rows[twin, CLASS]
            rows[row, OP] = DEAD if own == other else EQUAL
            rows[row, LEFT], rows[row, RIGHT] = own, other
            join(forest, own, other)
            unions, twins = unions + Int32(own != other), twins + 1
            if rows[row, PRICE] != UNPRICED:
                atomic_min(rows, (twin, PRICE), rows[row, PRICE])
    if twins:
        atomic_add(counts, 0, unions)
        atomic_add(counts, 1, twins)
    if later:
        atomic_add(counts, 2, later)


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
) -> tuple[Table, int, int, int]:
    """Enter the `count` rows that `table` lacks, or that many live rows in a new table.

    Also returns the three counts of `enter`.
    """
    if is_new := table is None:
        # Where most rows will prove twins, a table that barely takes them all misses less.
        wanted = 2 * count if fresh == NO_ID else (4 * count + 2) // 3
        size = 1 << max(wanted, len(rows), 15).bit_length()
        table = Table(engine.zeros(size), size * 3 // 4)
    assert table is not None
    counts, (lanes, run) = engine.zeros(3), engine.divide(len(rows))
    enter[lanes](rows, table.entries, forest, is_new, fresh, counts, run)
    unions, twins, later = engine.read(counts).tolist()
    return Table(table.entries, table.room - count + twins + later), unions, twins, later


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
    while True:
        counts, (lanes, run) = engine.zeros(2), engine.divide(len(rows))
        if has_unions:
            unite[lanes](rows, forest, run)
        forest = flattened(engine, forest, len(forest))
        rename[lanes](rows, forest, table.entries if table else engine.empty(0), stamp, counts, run)
        live, unplaced = engine.read(counts).tolist()
        if len(rows) > 4 * live:
            rows, table = compacted(engine, rows, live), None
        if not (table and table.takes(unplaced, len(rows))):
            table, unplaced = None, live
        unions = twins = later = 0
        if unplaced:
            table, unions, twins, later = hashed(engine, rows, forest, unplaced, table, fresh)
        fresh, has_unions = NO_ID, False
        if later:
            continue
        if not (table and unions):
            return Closure(rows, live - twins, forest, table)
        if unions <= engine.narrow(len(rows)):
            room = cascade(engine, rows, table.entries, table.room, len(forest), stamp)
            table, has_unions = Table(table.entries, room), True
