"""Follow a few unions to their end on one lane, touching only the rows that they change.

Each class has a list of its uses. Of two classes that meet, the one with fewer uses is renamed, so
a row is hashed again only a logarithmic number of times. The unions stay behind as EQUAL rows, and
the next pass over all rows gives each class its smallest id.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from vyre import In, InOut, Out, i32
from vyre.egraph.engine import Engine
from vyre.egraph.rows import (
    CLASS,
    EQUAL,
    LEFT,
    LINK,
    NOTHING,
    OP,
    PRICE,
    RIGHT,
    SLOT,
    STAMP,
    UNPLACED,
    VACATED,
    place,
)
from vyre.library import Int32, own_run

# A use is twice its row, plus 2 for the left child or 3 for the right. A list ends in 0.
_FIRST_USE = 2


class Indexed(NamedTuple):
    rows: InOut[i32]
    table: InOut[i32]

    def move(self, row: Int32, left: Int32, right: Int32) -> Any:
        """Give a row new children. Returns its twin, or a negative number if it took a new slot."""
        rows, table = self.rows, self.table
        if rows[row, SLOT] != UNPLACED:
            table[rows[row, SLOT]] = VACATED
        rows[row, LEFT], rows[row, RIGHT] = left, right
        return place(rows, table, row)


class Uses(NamedTuple):
    heads: InOut[i32]  # The first use of each class.
    nexts: InOut[i32]  # The use that follows each use.

    def add(self, name: Int32, use: Int32) -> None:
        self.nexts[use], self.heads[name] = self.heads[name], use


@vy.func
def user(use: Int32) -> Int32:
    return (use - _FIRST_USE) >> 1


@vy.func
def use_of(row: Int32, side: Int32) -> Int32:
    return _FIRST_USE + 2 * row + side - LEFT


def uses_for(rows: int) -> int:
    return _FIRST_USE + 2 * rows


@vy.kernel
def chain_uses(
    rows: In[i32], heads: InOut[i32], nexts: Out[i32], with_leaves: bool, run: int
) -> None:
    """List each class's uses. The list of NOTHING has the EQUAL rows, and the leaves if asked."""
    begin, end = own_run(len(rows), run)
    for row in range(begin, end):
        op, left, right = rows[row, OP], rows[row, LEFT], rows[row, RIGHT]
        use = use_of(row, LEFT)
        if op == EQUAL or (op >= LINK and (left != NOTHING or with_leaves)):
            nexts[use] = vy.atomic_exchange(heads, NOTHING if op == EQUAL else left, use)
        if op >= LINK and right != NOTHING and right != left:
            nexts[use + 1] = vy.atomic_exchange(heads, right, use + 1)


def uses(engine: Engine, rows: Any, ids: int, spare: int = 0, with_leaves: bool = False) -> Uses:
    """With room for `spare` more rows."""
    heads, nexts = engine.cleared(ids), engine.ints(uses_for(len(rows) + spare))
    lanes, run = engine.divide(len(rows))
    chain_uses[lanes](rows, heads, nexts, with_leaves, run)
    return Uses(heads, nexts)


@vy.func
def leader(renamed: Any, name: Int32) -> Int32:
    while renamed[name] != NOTHING:
        above = renamed[name]
        if renamed[above] != NOTHING:
            above = renamed[name] = renamed[above]
        name = above
    return name


@vy.func
def race(nexts: Any, one: Int32, other: Int32, most: Int32) -> Any:
    """Walk two lists together, for at most `most` steps. Returns which of them have ended."""
    while one != 0 and other != 0 and most > 0:
        one, other, most = nexts[one], nexts[other], most - 1
    return one == 0, other == 0


@vy.kernel
def follow_unions(
    graph: Indexed,
    uses: Uses,
    renamed: InOut[i32],
    stamp: Int32,
    narrow: Int32,
    free: InOut[i32],
) -> None:
    """Stops early if it fills the table's `free` slots, or sees more than `narrow` steps ahead."""
    rows, (heads, nexts), room = graph.rows, uses, free[0]
    waiting, backlog = heads[NOTHING], Int32(0)
    while waiting != 0 and room > 0 and backlog <= narrow:
        gone = leader(renamed, rows[user(waiting), LEFT])
        kept = leader(renamed, rows[user(waiting), RIGHT])
        waiting, backlog = nexts[waiting], backlog - 1
        if gone == kept:
            continue
        is_short, other_is_short = race(nexts, heads[gone], heads[kept], narrow)
        if not (is_short or other_is_short):
            break
        if not is_short:
            gone, kept = kept, gone
        renamed[gone], use = kept, heads[gone]
        while use != 0 and room > 0:
            row, following = user(use), nexts[use]
            left, right = rows[row, LEFT], rows[row, RIGHT]
            if rows[row, OP] >= LINK and (left == gone or right == gone):
                left, right = kept if left == gone else left, kept if right == gone else right
                twin, rows[row, STAMP] = graph.move(row, left, right), stamp
                if twin < 0:
                    uses.add(kept, use)
                    room -= 1
                else:
                    rows[twin, PRICE] = min(rows[twin, PRICE], rows[row, PRICE])
                    rows[row, OP], rows[row, LEFT] = EQUAL, rows[row, CLASS]
                    rows[row, RIGHT] = rows[twin, CLASS]
                    nexts[use], waiting, backlog = waiting, use, backlog + 1
            use = following
    free[0] = room


def cascade(engine: Engine, graph: Indexed, room: int, ids: int, stamp: int) -> int:
    """Returns how much of the table's `room` is left."""
    lists, free = uses(engine, graph.rows, ids), engine.hold(np.full(1, room, i32))
    follow_unions[1](graph, lists, engine.cleared(ids), stamp, engine.narrow(len(graph.rows)), free)
    return engine.element(free, 0)
