"""The resident graph. Each step here makes a new one, so one that fails leaves the last intact."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from vyre import In, InOut, Out, i32
from vyre.egraph.cascade import Indexed, uses
from vyre.egraph.congruence import Closure, Renamed, Table, closed, flattened, hashed, rename
from vyre.egraph.engine import Engine
from vyre.egraph.ordering import compacted, in_order
from vyre.egraph.rows import CLASS, DEAD, LEFT, LINK, NO_ID, OP, RIGHT, STAMP, WIDTH, restamp
from vyre.egraph.small import New, Old, Sizes, absorb
from vyre.library import Int32, on_host, own_run


class Store(NamedTuple):
    """For rebuilds in place: the arrays whose first parts a graph is, and each class's uses."""

    rows: Any
    labels: Any
    heads: Any
    nexts: Any


class Columns(NamedTuple):
    rows: Any
    labels: Any  # The representative of each id.
    table: Table | None  # None in a graph that is still as its file had it, which may hold twins.
    spans: Any  # Where each class's rows begin and end. None unless the rows are in order.
    live: int  # The rows that are not dead, links among them.
    num_nodes: int
    num_classes: int
    clock: int = 0  # The stamp of the rows that changed last.
    store: Store | None = None
    is_flat: bool = True  # If not, `labels` is a forest, and CLASS is any id of the row's class.
    is_open: bool = False  # A rebuild has begun, and nothing but another may read the graph.
    facts: Any = None  # An analysis's, for each class. Only a graph that is in order has them.

    @property
    def nbytes(self) -> int:
        stored = self.store or (self.rows, self.labels)
        arrays = *stored, self.table and self.table.entries, self.spans, self.facts
        return sum(array.nbytes for array in arrays if array is not None)


@vy.kernel
def mark_classes(rows: In[i32], follows_class: Out[i32], links: InOut[i32], run: int) -> None:
    begin, end = own_run(len(rows), run)
    count = Int32(0)
    for row in range(begin, end):
        if rows[row, OP] != DEAD:
            follows_class[rows[row, CLASS] + 1] = 1
            count += Int32(rows[row, OP] == LINK)
    if count:
        vy.atomic_add(links, 0, count)


@vy.kernel
def close_gaps(
    old: Old, rows: InOut[i32], ranks: In[i32], kept: Int32, stamp: Int32, run: int
) -> None:
    """Number the classes from id `kept` on without gaps. They stay in order."""
    begin, end = own_run(len(rows), run)
    for row in range(begin, end):
        if rows[row, STAMP] == stamp:
            restamp(rows, row, old)
        for column in (LEFT, RIGHT, CLASS):
            if rows[row, column] >= kept:
                rows[row, column] = kept + ranks[rows[row, column]] - ranks[kept]


@vy.kernel
def delimit(rows: In[i32], spans: Out[i32]) -> None:
    row = vy.global_id()
    owner = rows[row, CLASS]
    if row == 0 or rows[row - 1, CLASS] != owner:
        spans[owner, 0] = row
    if row == len(rows) - 1 or rows[row + 1, CLASS] != owner:
        spans[owner, 1] = row + 1


def empty(engine: Engine) -> Columns:
    no_table = Table(engine.cleared(1), 0)
    no_rows = engine.ints((1, WIDTH))[:0]  # NumPy's own has no strides, and needs other kernels.
    return Columns(no_rows, engine.cleared(1), no_table, None, 0, 0, 0)


def as_given(engine: Engine, rows: Any, ids: int, links: int) -> Columns:
    """A host array of rows whose classes are all the ids, taken without looking for twins."""
    labels = engine.hold(np.arange(ids, dtype=np.int32))
    sizes = len(rows), len(rows) - links, ids - 1 - links
    return Columns(engine.hold(rows), labels, None, None, *sizes)


def _census(engine: Engine, closure: Closure, clock: int) -> tuple[Any, Columns]:
    """How many classes come before each id and before the end, and the graph with its sizes."""
    rows, live, labels, table = closure
    marks, links = engine.cleared(len(labels) + 1), engine.cleared(1)
    lanes, run = engine.divide(len(rows))
    mark_classes[lanes](rows, marks, links, run)
    ranks = vy.ops.cumsum(marks, dtype=np.int32)
    hidden, classes = engine.element(links, 0), engine.element(ranks, -1)
    return ranks, Columns(rows, labels, table, None, live, live - hidden, classes - hidden, clock)


def _closed(engine: Engine, graph: Columns, rows: Any, ids: int, fresh: int = NO_ID) -> Closure:
    table = None
    if graph.table and graph.table.takes(len(rows) - len(graph.rows), len(rows)):
        table = Table(engine.ints(len(graph.table.entries)), graph.table.room)
        engine.copy(graph.table.entries, table.entries)
    return closed(engine, rows, flattened(engine, graph.labels, ids), table, graph.clock, fresh)


def absorbed(
    engine: Engine, graph: Columns, rows: Any, ids: int, kept: int, clock: int, added: Any = None
) -> Columns:
    """What `grown` and `arranged` give, for a small graph. A search gives `added`."""
    size = 2 << len(rows).bit_length()
    old = Old(graph.rows, graph.table.entries if graph.table else engine.cleared(1), graph.labels)
    new = New(engine.ints(rows.shape), engine.ints(size), engine.ints(ids), engine.ints((ids, 2)))
    sizes = engine.ints(len(Sizes._fields))
    absorb[1](old, rows, engine.ints(0) if added is None else added, kept, clock, new, sizes)
    live, ids, classes, links = on_host(sizes).tolist()
    arrays = new.rows[:live], new.labels[:ids], Table(new.table, size * 3 // 4 - live)
    return Columns(*arrays, new.spans[:ids], live, live - links, classes - links, clock)


def rebuilt(engine: Engine, graph: Columns, image: Any, ids: int) -> Columns:
    """The closure of the graph's rows and those of a host `image`, which name `ids` ids."""
    known, count = len(graph.rows), len(graph.rows) + len(image)
    space = engine.ints((count + count // 32, WIDTH))
    engine.copy(image, space[known:count])
    if engine.is_small(count, ids):
        return absorbed(engine, graph, space[:count], ids, ids, graph.clock)
    engine.copy(graph.rows, space[:known])
    rows, live, labels, table = _closed(engine, graph, space[:count], ids)
    if len(rows) > 2 * live:
        rows, table = compacted(rows), None
    if not table or len(table.entries) > 16 * live + 16:
        table = hashed(engine, rows, labels, live)[0]
    space = space if len(rows) == count else rows
    store = Store(space, labels, *uses(engine, rows, ids, len(space) - len(rows)))
    return _census(engine, Closure(rows, live, labels, table), graph.clock)[1]._replace(store=store)


def grown(engine: Engine, graph: Columns, rows: Any, ids: int, kept: int) -> Columns:
    """The closure of `rows`, which start with room for the graph's. Ids below `kept` stay."""
    if engine.is_small(len(rows), ids):
        return absorbed(engine, graph, rows, ids, kept, graph.clock)
    assert graph.table
    engine.copy(graph.rows, rows[: len(graph.rows)])
    old = Old(graph.rows, graph.table.entries, graph.labels)
    closure = _closed(engine, graph, rows, ids, fresh=len(graph.labels))
    ranks, graph = _census(engine, closure._replace(rows=compacted(closure.rows)), graph.clock)
    lanes, run = engine.divide(len(graph.rows))
    close_gaps[lanes](old, graph.rows, ranks, kept, graph.clock, run)
    before, total = engine.element(ranks, kept), engine.element(ranks, ids)
    labels = flattened(engine, graph.labels[:kept], kept + total - before)
    return graph._replace(labels=labels, table=None)


def flat(engine: Engine, graph: Columns) -> Columns:
    """The graph with a representative for each label and CLASS."""
    if graph.is_flat:
        return graph
    assert graph.store
    labels = flattened(engine, graph.labels, len(graph.labels))
    lanes, run = engine.divide(len(graph.rows))
    rows = Indexed(graph.rows, engine.ints(0))
    rename[lanes](rows, labels, graph.clock, engine.counters(Renamed), run)
    return graph._replace(labels=labels, store=graph.store._replace(labels=labels), is_flat=True)


def with_rows(engine: Engine, graph: Columns, rows: Any, hashes: bool = True) -> Columns:
    """The graph with its live rows as they stand in `rows`, and a table for them."""
    table = hashed(engine, rows, graph.labels, graph.live)[0] if hashes else None
    return graph._replace(rows=rows, table=table, spans=None, store=None, facts=None)


def packed(engine: Engine, graph: Columns, hashes: bool = True) -> Columns:
    graph = flat(engine, graph)
    return with_rows(engine, graph, compacted(graph.rows), hashes)


def arranged(engine: Engine, graph: Columns, operators: int, hashes: bool = True) -> Columns:
    """The graph with its rows in order, as matching and extraction need them."""
    if graph.spans is not None:
        return graph
    graph, ids = flat(engine, graph), len(graph.labels)
    if hashes and engine.is_small(len(graph.rows), ids):
        return absorbed(engine, graph, engine.ints(graph.rows.shape), ids, ids, graph.clock)
    bounds = {CLASS: ids, OP: operators, LEFT: ids, RIGHT: ids}
    rows = graph.rows if len(graph.rows) == graph.live else compacted(graph.rows)
    rows, spans = in_order(engine, rows, bounds), engine.cleared((ids, 2))
    delimit[len(rows)](rows, spans)
    return with_rows(engine, graph, rows, hashes)._replace(spans=spans)
