"""Rebuild after a few changes, in place and on one lane, touching only the rows that they reach.

Uniting two classes hangs the larger id under the smaller, and the rows that use it move to new
slots, where they may meet twins. The labels stay a forest and a row's CLASS may be any id of its
class, until something that reads all rows anyway puts both right.

No single store changes what the rows and the forest mean together. So wherever this stops, at its
budget or at Ctrl-C, passes over all rows can finish the work.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from vyre import InOut, i32
from vyre.egraph.cascade import Indexed, Uses, use_of, user, uses_for
from vyre.egraph.columns import Columns, Store
from vyre.egraph.congruence import Table
from vyre.egraph.engine import Engine
from vyre.egraph.rows import CLASS, DEAD, EQUAL, LEFT, LINK, NOTHING, OP, PRICE, RIGHT, SLOT, root
from vyre.library import Int32
from vyre.toolkit import Queue

# The budget, as a number of passes over all rows. Rebuilding without it takes more.
_PASSES = 4


class Changes(NamedTuple):
    live: InOut[i32]
    nodes: InOut[i32]
    classes: InOut[i32]
    filled: InOut[i32]  # Slots of the table.


class Worklist(NamedTuple):
    """A forest, and the classes that it has absorbed whose uses are still to be repaired."""

    forest: InOut[i32]
    gone: Queue

    def join(self, one: Int32, other: Int32) -> Int32:
        """Returns how many classes that removes."""
        one, other = root(self.forest, one), root(self.forest, other)
        if one != other:
            self.forest[max(one, other)] = min(one, other)
            self.gone.push(max(one, other))
        return Int32(one != other)


@vy.func
def repair(graph: Any, row: Int32, work: Any, changes: Any) -> None:
    """Put a row in the table under its children's representatives, or merge it with its twin."""
    rows = graph.rows
    left, right = root(work.forest, rows[row, LEFT]), root(work.forest, rows[row, RIGHT])
    if rows[row, SLOT] >= 0 and left == rows[row, LEFT] and right == rows[row, RIGHT]:
        return
    twin, is_node = graph.move(row, left, right), Int32(rows[row, OP] != LINK)
    if twin < 0:
        changes.filled[0] += 1
        return
    changes.classes[0] -= is_node * work.join(rows[row, CLASS], rows[twin, CLASS])
    rows[twin, PRICE] = min(rows[twin, PRICE], rows[row, PRICE])
    rows[row, OP] = DEAD
    changes.live[0] -= 1
    changes.nodes[0] -= is_node


@vy.kernel
def repair_all(graph: Indexed, first: Int32, uses: Uses, work: Worklist, changes: Changes) -> None:
    """Take in the rows from `first` on, and all that follows, in as many steps as `work` holds."""
    rows, (gone, waiting) = graph.rows, work.gone
    for row in range(first, len(rows)):
        if rows[row, OP] == EQUAL:
            changes.classes[0] -= work.join(rows[row, LEFT], rows[row, RIGHT])
            rows[row, OP] = DEAD
            continue
        changes.live[0] += 1
        changes.nodes[0] += Int32(rows[row, OP] != LINK)
        changes.classes[0] += Int32(rows[row, OP] != LINK)
        repair(graph, row, work, changes)
        for side in (LEFT, RIGHT):
            if rows[row, OP] != DEAD and rows[row, side] != NOTHING:
                uses.add(rows[row, side], use_of(row, side))
    steps = Int32(len(rows)) - first
    while waiting[0] > 0 and steps < len(gone):
        name = gone[waiting[0] - 1]
        if (use := uses.heads[name]) == 0:
            waiting[0] -= 1
            continue
        uses.heads[name], steps = uses.nexts[use], steps + 1
        if rows[user(use), OP] != DEAD:
            uses.add(root(work.forest, name), use)
            repair(graph, user(use), work, changes)


def is_few(engine: Engine, graph: Columns, count: int) -> bool:
    """Whether `count` more rows are worth repairing, and leave the graph at least half alive."""
    rows = len(graph.rows) + count
    fits = graph.store and graph.table and graph.table.takes(count, rows)
    return bool(fits) and count <= engine.narrow(rows) and rows <= 2 * graph.live


def _at_least(engine: Engine, array: Any, length: int) -> Any:
    if len(array) >= length:
        return array
    longer = engine.ints((length + length // 8, *array.shape[1:]))
    engine.copy(array, longer[: len(array)])
    return longer


def opened(engine: Engine, graph: Columns, image: Any, ids: int) -> Columns:
    """The graph with the rows of `image` after its own. This writes only where `graph` is not."""
    assert graph.store
    known, count, first_id = len(graph.rows), len(graph.rows) + len(image), len(graph.labels)
    lengths = count, ids, ids, uses_for(count)
    store = Store(*(_at_least(engine, *each) for each in zip(graph.store, lengths, strict=True)))
    engine.copy(image, store.rows[known:count])
    engine.copy(np.arange(first_id, ids, dtype=np.int32), store.labels[first_id:ids])
    engine.copy(np.zeros(ids - first_id, np.int32), store.heads[first_id:ids])
    rows, labels = store.rows[:count], store.labels[:ids]
    return graph._replace(rows=rows, labels=labels, table=None, store=store, is_open=True)


def repaired(engine: Engine, before: Columns, graph: Columns) -> Columns:
    """Close `graph`, which was opened from `before`. It stays open if the budget runs out."""
    assert before.table and graph.store
    (table, room), (rows, labels), (*_, heads, nexts) = before.table, graph[:2], graph.store
    budget = min(_PASSES * engine.narrow(len(rows)), room)
    work = Worklist(labels, Queue(engine.ints(budget), engine.cleared(1)))
    changes = engine.counters(Changes)
    repair_all[1](Indexed(rows, table), len(before.rows), Uses(heads, nexts), work, changes)
    changes = engine.counted(changes)
    return graph._replace(
        table=Table(table, room - changes.filled),
        live=graph.live + changes.live,
        num_nodes=graph.num_nodes + changes.nodes,
        num_classes=graph.num_classes + changes.classes,
        is_open=engine.element(work.gone.length, 0) > 0,
        is_flat=False,
    )
