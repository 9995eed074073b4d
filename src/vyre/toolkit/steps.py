"""Single steps of a program: visit the edges of many vertices, or queue some of many items."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from vyre.api.temporaries import zeros
from vyre.errors import ArgumentError, Code, CompileError, brief
from vyre.frontend.annotations import InOut, i32
from vyre.frontend.source import func
from vyre.library import Int32, Static, as_array, size_of
from vyre.library.schedule import Schedule, schedule_for
from vyre.toolkit.containers import Queue
from vyre.toolkit.edges import NO_ROW, NOTHING, Step, on_all_lanes, sift, walk, walk_twice
from vyre.toolkit.frontier import STATE_SIZE, TAIL, room_for_pieces
from vyre.toolkit.rows import Edge
from vyre.trace.current import tracing
from vyre.trace.values import traced


class Items(NamedTuple):
    """The integers below `size`, or those of an array, or those of a queue."""

    size: Int32
    array: Any = None
    length: Any = None

    def number(self) -> Any:
        if self.length is None:
            return self.size
        return self.length[0]

    def at(self, k: Any) -> Any:
        if self.array is None:
            return i32(k)
        assert NOTHING <= self.array[k] < 2**31, "an item is below -1, or needs more than 31 bits"
        return i32(self.array[k])


def items_of(value: Any, name: str) -> Items:
    if isinstance(value, Queue):
        return items_of(value.items, name)._replace(length=value.length)
    array = traced(np.array(value) if isinstance(value, list | tuple) else value)
    if getattr(array, "kind", getattr(getattr(array, "dtype", None), "kind", "")) not in ("i", "u"):
        fix = "give integers; np.flatnonzero turns a mask into them."
        raise ArgumentError(Code.ARGUMENT_TYPE, f"{name} must hold integers", fix)
    array = as_array(array)
    return Items(array.size, array if array.ndim == 1 else array.flatten())


def need_program(name: str) -> None:
    if not tracing.get(None):
        message = f"vy.toolkit.{name} works only inside a @vy.program"
        raise CompileError(Code.BAD_TRACE, message, "put the call in one.")


def need_method(struct: Any, name: str, method: str) -> None:
    if not (hasattr(struct, "_fields") and hasattr(type(struct), method.partition("(")[0])):
        message = f"{name} must be a NamedTuple with the method {method}, not {brief(struct)}"
        fix = "define a NamedTuple that has the arrays as its fields, and pass an instance."
        raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)


def rows_of(graph: Any, name: str) -> Any:
    rows = getattr(graph, "rows", graph)
    if not (hasattr(rows, "_fields") and hasattr(type(rows), "span")):
        message = f"{name} must be a Graph or its rows, not {type(graph).__name__}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "make one with Graph.from_edges.")
    return rows


class Selection(NamedTuple):
    items: Items
    chooser: Any
    into: Queue


@func
def chosen(job: Any, k: Int32) -> Any:
    item = job.items.at(k)
    if item == NOTHING:
        return NOTHING
    return item | (i32(bool(job.chooser.keeps(item))) - 1)


def select_items(job: Selection, schedule: Static) -> None:
    sift(chosen, job, job.items.number(), job.into.items, job.into.length, 0, schedule)


def select(items: Any, chooser: Any, into: Queue, *, schedule: Schedule | None = None) -> None:
    """Replace what is in the queue with the items for which `chooser.keeps(item)` is true.

    `items` is another queue or an array, in which -1 is passed over, or a number n for `range(n)`.
    """
    need_program("select")
    need_method(chooser, "chooser", "keeps(self, item)")
    is_range = not isinstance(items, tuple | list) and not getattr(items, "ndim", 0)
    given = Items(size_of(items, "items")) if is_range else items_of(items, "items")
    _check_queue(into, items)
    traced(into.length)[:] = 0
    on_all_lanes(
        select_items, schedule or schedule_for(given.size), Selection(given, chooser, into)
    )


def _check_queue(into: Any, source: Any) -> None:
    if not isinstance(into, Queue) or into is source:
        what = "the queue that is being read" if into is source else brief(into)
        fix = "give it a queue of its own, from vy.toolkit.queue."
        raise ArgumentError(Code.ARGUMENT_TYPE, f"into cannot be {what}", fix)


class Visit(NamedTuple):
    rows: Any
    vertices: Items
    visitor: Any
    found: Any  # None if nothing is queued.
    has_begin: Static


@func
def open_row(job: Any, state: Any, k: Int32) -> Any:
    vertex = job.vertices.at(k)
    if vertex == NOTHING:
        return NO_ROW
    first, last = job.rows.span(vertex)
    if job.has_begin:
        first = min(max(i32(job.visitor.begin(vertex, first, last)), first), last)
    return vertex, first, last, NOTHING


@func
def visit_edge(job: Any, state: Any, source: Int32, position: Int32) -> Any:
    edge = Edge(source, job.rows.target(source, position), position, 1, job.rows, False)
    if job.found is None:
        job.visitor.visit(edge)
        return NOTHING
    return edge.target if job.visitor.visit(edge) else NOTHING


def visit_edges(
    job: Visit, pieces: InOut[i32], state: InOut[i32], is_rest: bool, schedule: Static
) -> None:
    step = Step(open_row, visit_edge, job, job.found)
    walk(step, 0, job.vertices.number(), pieces, state, is_rest, schedule)


def for_edges(
    graph: Any,
    visitor: Any,
    vertices: Any = None,
    *,
    into: Queue | None = None,
    schedule: Schedule | None = None,
) -> None:
    """Call `visitor.visit(edge)` for each edge that leaves `vertices`, which are all by default.

    The lanes share the edges evenly, whatever the degrees. `into` is emptied, and gets the target
    of each edge whose visit returns True. If there is a `visitor.begin(vertex, first, last)`, it
    runs before the visits of a row, and returns the position from which they start.
    """
    need_program("for_edges")
    need_method(visitor, "visitor", "visit(self, edge)")
    rows = rows_of(graph, "graph")
    given = Items(rows.num_nodes) if vertices is None else items_of(vertices, "vertices")
    schedule = schedule or schedule_for(rows.num_nodes + rows.num_arcs)
    if into is not None:
        _check_queue(into, vertices)
    found = None if into is None else into.items
    job = Visit(rows, given, visitor, found, hasattr(type(visitor), "begin"))
    state, pieces = zeros(STATE_SIZE, i32), room_to_defer(given.size, rows.num_arcs, schedule)
    walk_twice(visit_edges, schedule, job, pieces, state)
    if into is not None:
        traced(into.length)[0] = state[TAIL]


def room_to_defer(vertices: Any, edges: Any, schedule: Schedule) -> Any:
    """On a CPU a lane keeps the first piece of a row."""
    return room_for_pieces(vertices if schedule.is_fine else 0, edges, schedule)
