"""Congruence closure, in passes over all rows for as long as each pass finds much to do.

A pass unites the classes that EQUAL rows name, rewrites every id to its representative, and hashes
the rows. Of rows with the same contents one stays, and the others become the next EQUAL rows.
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
    EQUAL,
    LEFT,
    OP,
    PRICE,
    RIGHT,
    UNPRICED,
    holds,
    probes,
)
from vyre.frontend.annotations import In, InOut, Out, i32
from vyre.frontend.intrinsics import atomic_add, atomic_cas, atomic_min
from vyre.ops.common import own_run

# A pass of `shorten` divides the depth of every tree by this.
_HOPS = 16


@kernel
def unite(rows: InOut[i32], forest: InOut[i32], run: int) -> None:
    """Hang the larger id under the smaller, and then unite that with where it hung before."""
    begin, end = own_run(len(rows), run)
    for row in range(begin, end):
        if rows[row, OP] == EQUAL:
            rows[row, OP], one, other = DEAD, rows[row, LEFT], rows[row, RIGHT]
            while one != other:
                one, other = max(one, other), min(one, other)
                above = atomic_min(forest, one, other)
                one = other if above == one else above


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
    rows: InOut[i32], names: In[i32], first: int, shift: int, counts: InOut[i32], run: int
) -> None:
    """Give each id from `first` on its name plus `shift`, and count the live rows."""
    begin, end = own_run(len(rows), run)
    live = 0
    for row in range(begin, end):
        if rows[row, OP] != DEAD:
            live += 1
            for column in (LEFT, RIGHT, CLASS):
                old = rows[row, column]
                rows[row, column] = names[old] + shift if old >= first else old
    atomic_add(counts, 0, live)


def renamed(engine: Engine, rows: Any, names: Any, first: int = 0, shift: int = 0) -> int:
    """Rename the rows in place, and return how many are live."""
    counts, (lanes, run) = engine.zeros(1), engine.divide(len(rows))
    rename[lanes](rows, names, first, shift, counts, run)
    return int(engine.read(counts)[0])


@kernel
def enter(rows: InOut[i32], table: InOut[i32], counts: InOut[i32], run: int) -> None:
    """Put the rows in the table. Count those that meet a twin in another class, and all twins."""
    begin, end = own_run(len(rows), run)
    unions = twins = 0
    for row in range(begin, end):
        op, left, right = rows[row, OP], rows[row, LEFT], rows[row, RIGHT]
        if op == DEAD:
            continue
        slot, stride = probes(table, op, left, right)
        twin = atomic_cas(table, slot, 0, row + 1) - 1
        while twin >= 0 and not holds(rows, twin, op, left, right):
            slot = (slot + stride) & (len(table) - 1)
            twin = atomic_cas(table, slot, 0, row + 1) - 1
        if twin >= 0:  # This row is not in the table, so no other lane reads it.
            own, other = rows[row, CLASS], rows[twin, CLASS]
            rows[row, OP] = DEAD if own == other else EQUAL
            rows[row, LEFT], rows[row, RIGHT] = own, other
            unions, twins = unions + int(own != other), twins + 1
            if rows[row, PRICE] != UNPRICED:
                atomic_min(rows, (twin, PRICE), rows[row, PRICE])
    if twins:
        atomic_add(counts, 0, unions)
        atomic_add(counts, 1, twins)


def hashed(engine: Engine, rows: Any, live: int) -> tuple[Any, int, int]:
    """A table that is at most half full, the unions that it calls for, and its entries."""
    table, counts = engine.zeros(2 << max(live - 1, 3).bit_length()), engine.zeros(2)
    lanes, run = engine.divide(len(rows))
    enter[lanes](rows, table, counts, run)
    unions, twins = engine.read(counts).tolist()
    return table, unions, live - twins


class Closure(NamedTuple):
    rows: Any  # Each is dead, or distinct and made of representatives.
    live: int
    labels: Any  # The representative of each id.
    table: Any  # None if it is out of date.


def closed(engine: Engine, rows: Any, forest: Any) -> Closure:
    """The closure of `rows` and of the unions in `forest`. Both arrays are used up."""
    is_done = False
    while True:
        lanes, run = engine.divide(len(rows))
        unite[lanes](rows, forest, run)
        forest = flattened(engine, forest, len(forest))
        live = renamed(engine, rows, forest)
        if is_done:
            return Closure(rows, live, forest, None)
        if not engine.is_narrow(len(rows) - 2 * live, 0):
            rows = compacted(engine, rows, live)
        table, unions, live = hashed(engine, rows, live)
        if not unions:
            return Closure(rows, live, forest, table)
        if engine.is_narrow(unions, live):
            is_done = cascade(engine, rows, table, live, len(forest))
