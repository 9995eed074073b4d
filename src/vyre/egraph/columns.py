"""The resident graph. Each step makes a new one, so a step that fails leaves the last intact."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from vyre.api.kernel import kernel
from vyre.egraph.congruence import Closure, closed, flattened, hashed, renamed
from vyre.egraph.engine import Engine
from vyre.egraph.ordering import compacted, in_order, scan
from vyre.egraph.rows import CLASS, DEAD, LINK, OP, WIDTH
from vyre.frontend.annotations import In, InOut, Out, i32
from vyre.frontend.intrinsics import atomic_add, global_id
from vyre.ops.common import own_run


class Columns(NamedTuple):
    rows: Any
    labels: Any  # The representative of each id.
    table: Any  # None in a graph that is still as its file had it, which may hold twins.
    spans: Any  # Where each class's rows begin and end. None unless the rows are in order.
    live: int  # The rows that are not dead, links among them.
    num_nodes: int
    num_classes: int

    @property
    def nbytes(self) -> int:
        return sum(a.nbytes for a in self[:4] if a is not None)


@kernel
def mark_classes(rows: In[i32], is_class: Out[i32], links: InOut[i32], run: int) -> None:
    begin, end = own_run(len(rows), run)
    count = 0
    for row in range(begin, end):
        if rows[row, OP] != DEAD:
            is_class[rows[row, CLASS]] = 1
            count += int(rows[row, OP] == LINK)
    if count:
        atomic_add(links, 0, count)


@kernel
def delimit(rows: In[i32], spans: Out[i32]) -> None:
    row = global_id()
    owner = rows[row, CLASS]
    if row == 0 or rows[row - 1, CLASS] != owner:
        spans[owner, 0] = row
    if row == len(rows) - 1 or rows[row + 1, CLASS] != owner:
        spans[owner, 1] = row + 1


def as_given(engine: Engine, rows: Any, ids: int, links: int) -> Columns:
    """A host array of rows whose classes are all the ids, taken without looking for twins."""
    labels = engine.hold(np.arange(ids, dtype=np.int32))
    sizes = len(rows), len(rows) - links, ids - 1 - links
    return Columns(engine.hold(rows), labels, None, None, *sizes)


def with_room(engine: Engine, graph: Columns, count: int) -> Any:
    """A copy of the graph's rows, with `count` more for the caller to fill."""
    rows = engine.empty((len(graph.rows) + count, WIDTH))
    engine.copy(graph.rows, rows[: len(graph.rows)])
    return rows


def _census(engine: Engine, closure: Closure) -> tuple[Any, Columns]:
    """How many classes come before each id and before the end, and the graph with its sizes."""
    rows, live, labels, table = closure
    ranks, links = engine.zeros(len(labels) + 1), engine.zeros(1)
    lanes, run = engine.divide(len(rows))
    mark_classes[lanes](rows, ranks, links, run)
    scan(engine, ranks[None])
    hidden, classes = int(engine.read(links)[0]), int(engine.read(ranks[-1:])[0])
    return ranks, Columns(rows, labels, table, None, live, live - hidden, classes - hidden)


def rebuilt(engine: Engine, graph: Columns, rows: Any, ids: int) -> Columns:
    """The closure of `rows`, which came from `with_room` and name `ids` ids."""
    rows, live, labels, table = closed(engine, rows, flattened(engine, graph.labels, ids))
    if len(rows) > 2 * live:
        rows, table = compacted(engine, rows, live), None
    if table is None:
        table = hashed(engine, rows, live)[0]
    return _census(engine, Closure(rows, live, labels, table))[1]


def grown(engine: Engine, graph: Columns, rows: Any, ids: int, kept: int) -> Columns:
    """As `rebuilt`, without a table. The classes from id `kept` on are renumbered without gaps."""
    ranks, graph = _census(engine, closed(engine, rows, flattened(engine, graph.labels, ids)))
    before, total = (int(engine.read(ranks[k : k + 1])[0]) for k in (kept, ids))
    renamed(engine, graph.rows, ranks, kept, kept - before)
    labels = flattened(engine, graph.labels[:kept], kept + total - before)
    return graph._replace(labels=labels, table=None)


def arranged(engine: Engine, graph: Columns, operators: int, hashes: bool = True) -> Columns:
    """The graph with its rows in order, as matching and extraction need them."""
    if graph.spans is not None:
        return graph
    ids = len(graph.labels)
    rows, spans = in_order(engine, graph.rows, graph.live, ids, operators), engine.zeros((ids, 2))
    delimit[len(rows)](rows, spans)
    table = hashed(engine, rows, graph.live)[0] if hashes else None
    return graph._replace(rows=rows, table=table, spans=spans)
