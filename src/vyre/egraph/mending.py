"""Rebuild after a few changes, in place and on one lane, touching only the rows that they reach.

Uniting two classes hangs the larger id under the smaller, and the rows that use it move to new
slots, where they may meet twins. The labels stay a forest and a row's CLASS may be any id of its
class, until something that reads all rows anyway puts both right.

No single store changes what the rows and the forest mean together. So wherever this stops, at its
budget or at Ctrl-C, passes over all rows can finish the work.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre.api.kernel import kernel
from vyre.egraph.cascade import add_use, move, use_of, user, uses_for
from vyre.egraph.columns import Columns, Store
from vyre.egraph.congruence import Table
from vyre.egraph.engine import Engine
from vyre.egraph.rows import CLASS, DEAD, EQUAL, LEFT, LINK, NOTHING, OP, PRICE, RIGHT, SLOT
from vyre.frontend.annotations import InOut, i32
from vyre.frontend.source import func
from vyre.ops.common import Int32

# What `mend` counts: the changes in three sizes, the slots filled, and the classes still to visit.
_LIVE, _NODES, _CLASSES, _FILLED, _WAITING, _COUNTS = range(6)
# The budget, as a number of passes over all rows. Rebuilding without it takes more.
_PASSES = 4


@func
def root(forest: Any, name: Int32) -> Int32:
    while (above := forest[name]) != name:
        forest[name] = forest[above]
        name = forest[above]
    return name


@func
def join(forest: Any, one: Int32, other: Int32, is_link: bool, gone: Any, counts: Any) -> None:
    one, other = root(forest, one), root(forest, other)
    if one != other:
        forest[max(one, other)] = min(one, other)
        gone[counts[_WAITING]] = max(one, other)
        counts[_WAITING] += 1
        counts[_CLASSES] -= Int32(not is_link)


@func
def repair(rows: Any, table: Any, forest: Any, row: Int32, gone: Any, counts: Any) -> None:
    """Put a row in the table under its children's representatives, or merge it with its twin."""
    left, right = root(forest, rows[row, LEFT]), root(forest, rows[row, RIGHT])
    if rows[row, SLOT] >= 0 and left == rows[row, LEFT] and right == rows[row, RIGHT]:
        return
    twin, is_link = move(rows, table, row, left, right), rows[row, OP] == LINK
    if twin < 0:
        counts[_FILLED] += 1
        return
    join(forest, rows[row, CLASS], rows[twin, CLASS], is_link, gone, counts)
    rows[twin, PRICE] = min(rows[twin, PRICE], rows[row, PRICE])
    rows[row, OP] = DEAD
    counts[_LIVE] -= 1
    counts[_NODES] -= Int32(not is_link)


@kernel
def mend(
    rows: InOut[i32],
    first: Int32,
    table: InOut[i32],
    forest: InOut[i32],
    heads: InOut[i32],
    nexts: InOut[i32],
    gone: InOut[i32],
    counts: InOut[i32],
) -> None:
    """Take in the rows from `first` on, and all that follows, in at most `len(gone)` steps."""
    for row in range(first, len(rows)):
        if rows[row, OP] == EQUAL:
            join(forest, rows[row, LEFT], rows[row, RIGHT], False, gone, counts)
            rows[row, OP] = DEAD
            continue
        counts[_LIVE] += 1
        for size in (_NODES, _CLASSES):
            counts[size] += Int32(rows[row, OP] != LINK)
        repair(rows, table, forest, row, gone, counts)
        for side in (LEFT, RIGHT):
            if rows[row, OP] != DEAD and rows[row, side] != NOTHING:
                add_use(heads, nexts, rows[row, side], use_of(row, side))
    steps = Int32(len(rows)) - first
    while counts[_WAITING] > 0 and steps < len(gone):
        name = gone[counts[_WAITING] - 1]
        if (use := heads[name]) == 0:
            counts[_WAITING] -= 1
            continue
        heads[name], steps = nexts[use], steps + 1
        if rows[user(use), OP] != DEAD:
            add_use(heads, nexts, root(forest, name), use)
            repair(rows, table, forest, user(use), gone, counts)


def is_few(engine: Engine, graph: Columns, count: int) -> bool:
    """Whether `count` more rows are worth mending, and leave the graph at least half alive."""
    rows = len(graph.rows) + count
    fits = graph.store and graph.table and graph.table.takes(count, rows)
    return bool(fits) and count <= engine.narrow(rows) and rows <= 2 * graph.live


def _at_least(engine: Engine, array: Any, length: int) -> Any:
    if len(array) >= length:
        return array
    longer = engine.empty((length + length // 8, *array.shape[1:]))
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


def mended(engine: Engine, before: Columns, graph: Columns) -> Columns:
    """Close `graph`, which was opened from `before`. It stays open if the budget runs out."""
    assert before.table and graph.store
    (table, room), (rows, labels), (*_, heads, nexts) = before.table, graph[:2], graph.store
    gone = engine.empty(min(_PASSES * engine.narrow(len(rows)), room))
    counts = engine.zeros(_COUNTS)
    mend[1](rows, len(before.rows), table, labels, heads, nexts, gone, counts)
    live, nodes, classes, filled, waiting = engine.read(counts).tolist()
    return graph._replace(
        table=Table(table, room - filled),
        live=graph.live + live,
        num_nodes=graph.num_nodes + nodes,
        num_classes=graph.num_classes + classes,
        is_open=waiting > 0,
        is_flat=False,
    )
