"""Run the first iterations on a small graph in one launch, as the host would take longer over each.

The kernel decides nothing but that an iteration is an ordinary one. It leaves any other to the
host: one in which a rule passes a bound, a limit is passed, or the graph stops being small.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from vyre import In, InOut, i32, i64
from vyre.egraph.columns import Columns
from vyre.egraph.congruence import Table
from vyre.egraph.engine import Engine
from vyre.egraph.matching import (
    BATCH,
    MAX_BATCHES,
    WORK_PER_ROW,
    Book,
    Bounds,
    Graph,
    Matcher,
    Output,
    Totals,
    search_rows,
)
from vyre.egraph.rows import WIDTH
from vyre.egraph.small import New, Old, absorb_rows
from vyre.library import Int32, on_host

_TRAY = 16


class Stops(NamedTuple):
    iterations: Int32
    nodes: Int32
    work: int
    budget: Int32  # The most rows that an iteration may write.
    kept: Int32  # The ids below this stay as they are.
    one: Int32  # The classes of the goal, or zeros.
    other: Int32


class State(NamedTuple):
    """The graph after the last iteration, and what it took."""

    live: InOut[i32]
    ids: InOut[i32]
    slots: InOut[i32]
    classes: InOut[i32]
    nodes: InOut[i32]
    clock: InOut[i32]
    iterations: InOut[i32]
    work: InOut[i32]
    is_saturated: InOut[i32]


class Ledger(NamedTuple):
    """For each rule."""

    sizes: In[i64]
    caps: In[i64]
    credits: In[i64]
    since: InOut[i64]
    matches: InOut[i64]


class Scratch(NamedTuple):
    rows: InOut[i32]
    added: InOut[i32]
    matches: InOut[i32]
    batches: InOut[i32]
    totals: Totals
    facts: In[i64]


@vy.func
def _copy(source: Any, target: Any) -> None:
    for k in range(len(source)):
        if source.ndim == 1:
            target[k] = source[k]
        else:
            for column in range(source.shape[1]):
                target[k, column] = source[k, column]


@vy.kernel
def iterate(
    now: New, new: New, state: State, book: Book, ledger: Ledger, stops: Stops, scratch: Scratch
) -> None:
    rows, added, matches, batches, totals, facts = scratch
    while state.iterations[0] < stops.iterations and state.work[0] < stops.work:
        live, ids, work = state.live[0], state.ids[0], int(state.work[0])
        if stops.one != 0 and now.labels[stops.one] == now.labels[stops.other]:
            return
        for rule in range(len(matches)):
            matches[rule] = batches[rule] = 0
        added[0] = totals.reserved[0] = totals.batches[0] = 0
        old = Old(now.rows[:live], now.table[: state.slots[0]], now.labels[:ids])
        left = Int32(min((stops.work - work) // BATCH + 1, MAX_BATCHES))
        endless = Int32(MAX_BATCHES)
        bounds = Bounds(ledger.caps, ledger.credits, ledger.since, left, endless, endless, live)
        out = Output(rows[live:], added, matches, batches, totals, Int32(_TRAY))
        search_rows(Graph(old.rows, old.table, now.spans[:ids], facts), book, bounds, out, 0, live)
        most = sum(ledger.sizes[rule] * matches[rule] for rule in range(len(matches)))
        more, work = totals.reserved[0], work + BATCH * int(totals.batches[0])
        if totals.is_spoilt[0] or max(most, 2 * live) > stops.budget or work > stops.work:
            return
        if most == 0:
            state.iterations[0], state.work[0] = state.iterations[0] + 1, work
            state.is_saturated[0] = 1
            return
        if live + ids + 2 * more > len(rows):
            return
        slots, clock = Int32(2) << 32 - vy.clz(live + more), state.clock[0] + 1
        part = New(new.rows, new.table[:slots], new.labels[: ids + more], new.spans)
        sizes = absorb_rows(old, rows[: live + more], added[: live + 1], stops.kept, clock, part)
        if sizes.live - sizes.links > stops.nodes:
            return
        _copy(new.rows[: sizes.live], now.rows)
        _copy(part.table, now.table)
        _copy(new.labels[: sizes.ids], now.labels)
        _copy(new.spans[: sizes.ids], now.spans)
        state.live[0], state.ids[0], state.slots[0] = sizes.live, sizes.ids, slots
        state.nodes[0], state.classes[0] = sizes.live - sizes.links, sizes.classes - sizes.links
        state.iterations[0], state.clock[0] = state.iterations[0] + 1, clock
        state.work[0] = work + WORK_PER_ROW * (live + most)
        for rule in range(len(matches)):
            ledger.since[rule], ledger.matches[rule] = clock, ledger.matches[rule] + matches[rule]


def iterated(
    engine: Engine, graph: Columns, matcher: Matcher, ledger: Ledger, stops: Stops
) -> tuple[Columns, Any]:
    """The graph, which must be small and in order, after its ordinary iterations; and the state."""
    assert graph.table
    ints, most, rules = engine.ints, engine.most_small, len(ledger.sizes)
    given = graph.rows, graph.table.entries, graph.labels, graph.spans
    shapes = (most, WIDTH), max(4 * most, len(given[1])), most, (most, 2)
    now, new = New(*map(ints, shapes)), New(*map(ints, shapes))
    for source, target in zip(given, now, strict=True):
        engine.copy(source, target[: len(source)])
    sizes = graph.live, len(graph.labels), len(given[1]), graph.num_classes, graph.num_nodes
    state = State(*(engine.hold(np.array([k], i32)) for k in (*sizes, graph.clock, 0, 0, 0)))
    counts = ints(rules), ints(rules), engine.counters(Totals)
    scratch = Scratch(ints((most, WIDTH)), ints(most + 1), *counts, matcher.no_facts)
    iterate[1](now, new, state, matcher.book, ledger, stops, scratch)
    state = engine.counted(state)
    lengths = state.live, state.slots, state.ids, state.ids
    rows, table, labels, spans = (
        engine.hold(on_host(array[:length]).copy())
        for array, length in zip(now, lengths, strict=True)
    )
    arrays = rows, labels, Table(table, state.slots * 3 // 4 - state.live), spans
    return Columns(*arrays, state.live, state.nodes, state.classes, state.clock), state
