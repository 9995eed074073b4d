"""Find the matches of rules, and write the rows that they add.

A lane tries the rules at each of its rows, and backtracks through their steps. It passes over a
match whose rows have not changed since the rule last ran. It looks up the right side of any other,
and writes only what the graph lacks, so matches are never stored. New rows land in any order, but
a scan over their counts gives their ids, so no id depends on timing.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from vyre.api.kernel import kernel
from vyre.egraph.columns import Columns
from vyre.egraph.engine import Engine
from vyre.egraph.ordering import scan
from vyre.egraph.rows import (
    CLASS,
    DEAD,
    EQUAL,
    FIRST_OPERATOR,
    LEFT,
    LINK,
    NOTHING,
    OP,
    PRICE,
    RIGHT,
    SLOT,
    STAMP,
    UNPLACED,
    UNPRICED,
    WIDTH,
    look_up,
)
from vyre.egraph.rules import (
    BUILD,
    END,
    LOOKS_UP,
    MATCH,
    RESULT,
    ROOT,
    SPARE,
    TO_CLASS,
    TO_LEFT,
    TO_RIGHT,
    RuleBook,
)
from vyre.frontend.annotations import In, InOut, Out, i32
from vyre.frontend.intrinsics import atomic_add, local
from vyre.frontend.source import func
from vyre.ops.common import Int32, Static, own_run

# A lane adds to a rule's total at its first match in a row, and then after so many.
_REPORT_EVERY = 256
UNLIMITED = 2**31 - 1
# What a lane keeps of its output: its next row, the end of those that it has reserved, the row at
# which it is matching, and how many rows that has added.
_NEXT, _END, _START, _ADDED = range(4)
# The columns of `bounds`: the most new matches that a rule may have, and the stamp of new rows.
_CAP, _SINCE = range(2)


@func
def candidates(rows: Any, table: Any, spans: Any, steps: Any, step: Int32, held: Any) -> Any:
    """The first row that may suit `step`, and a bound on the last."""
    op, left = steps[step, OP], held[steps[step, LEFT]]
    if steps[step, LOOKS_UP]:
        row = look_up(rows, table, op, left, held[steps[step, RIGHT]])
        return row, row + Int32(row >= 0)
    owner = held[steps[step, CLASS]]
    least = left if steps[step, TO_LEFT] == SPARE else NOTHING
    low, high = spans[owner, 0], spans[owner, 1]
    while low < high:
        middle = (low + high) >> 1
        is_before = (rows[middle, OP] < op) | (rows[middle, OP] == op) & (
            rows[middle, LEFT] < least
        )
        low, high = middle + 1 if is_before else low, high if is_before else middle
    return low, spans[owner, 1]


@func
def emit(output: Any, op: Int32, left: Int32, right: Int32, owner: Int32) -> None:
    """Write a row, if it fits. Until `number_rows`, its SLOT is the row at which it matched."""
    out, counts, tray, lane = output
    if lane[_NEXT] == lane[_END] and lane[_END] <= len(out):
        lane[_NEXT] = atomic_add(counts, len(counts) - 1, tray)
        lane[_END] = lane[_NEXT] + tray
    if lane[_END] <= len(out):
        row, lane[_NEXT] = lane[_NEXT], lane[_NEXT] + 1
        out[row, OP], out[row, LEFT], out[row, RIGHT] = op, left, right
        out[row, CLASS], out[row, SLOT] = owner, lane[_START]
    lane[_ADDED] += 1


@func
def apply(graph: Any, rules: Any, steps: Any, rule: Int32, held: Any, output: Any) -> None:
    """Add what the graph lacks of a match's right side. New ids count from `ids` at each row."""
    (rows, table, ids), lane = graph, output[-1]
    root, result = held[rules[rule, ROOT]], rules[rule, RESULT]
    for step in range(rules[rule, BUILD], rules[rule, END]):
        op, left, right = steps[step, OP], held[steps[step, LEFT]], held[steps[step, RIGHT]]
        row = look_up(rows, table, op, left, right) if max(left, right) < ids else -1
        if row >= 0:
            owner = rows[row, CLASS]
        else:
            owner = root if steps[step, CLASS] == result else ids + lane[_ADDED]
            emit(output, op, left, right, owner)
        held[steps[step, CLASS]] = owner
    if held[result] != root:
        emit(output, EQUAL, root, held[result], NOTHING)


@func
def try_rule(graph: Any, book: Any, rule: Int32, limits: Any, stack: Any, output: Any) -> None:
    """Apply a rule at the lane's row, and add its new matches to its count."""
    (rows, table, spans), (rules, steps), (cap, since, quota) = graph, book, limits
    (held, cursors, stops), (_, counts, _, lane) = stack, output
    first, last = rules[rule, MATCH], rules[rule, BUILD] - 1
    step, row, stop = first, lane[_START], lane[_START] + 1
    changed = UNLIMITED  # The first step that holds a changed row.
    found = reported = Int32(0)
    while True:
        if changed >= step == last:
            while row < stop and rows[row, STAMP] < since and rows[row, OP] == steps[step, OP]:
                row += 1
        is_over = row == stop
        if not is_over:
            held[steps[step, TO_LEFT]] = left = rows[row, LEFT]
            # Rows are in order, so the first with another operator or left child ends the step.
            is_other = (step > first) & (rows[row, OP] != steps[step, OP])
            is_over = is_other | (held[steps[step, LEFT]] != left)
        if is_over:
            if step == first:
                break
            step -= 1
            row, stop = cursors[step - first], stops[step - first]
            continue
        held[steps[step, TO_RIGHT]] = right = rows[row, RIGHT]
        held[steps[step, TO_CLASS]] = owner = rows[row, CLASS]
        if changed >= step:
            changed = step if rows[row, STAMP] >= since else UNLIMITED
        row += 1
        if held[steps[step, RIGHT]] != right or held[steps[step, CLASS]] != owner:
            continue
        if step < last:
            cursors[step - first], stops[step - first] = row, stop
            step += 1
            row, stop = candidates(rows, table, spans, steps, step, held)
            continue
        before = lane[_ADDED]
        apply((rows, table, Int32(len(spans))), rules, steps, rule, held, output)
        if lane[_ADDED] != before:
            found += 1
            if found % _REPORT_EVERY == 1:
                total = atomic_add(counts, rule, found - reported) + found - reported
                reported = found
                if total > cap:
                    break
            if found == quota:
                break
    if found > reported:
        atomic_add(counts, rule, found - reported)


@kernel
def search(
    rows: In[i32],
    table: In[i32],
    spans: In[i32],
    rules: In[i32],
    steps: In[i32],
    groups: In[i32],
    universal: Int32,
    bounds: In[i32],
    quota: Int32,
    counts: InOut[i32],
    added: Out[i32],
    out: Out[i32],
    run: int,
    tray: Int32,
    registers: Static,
) -> None:
    """Write to `out` what the rules add at each row, and to `added` how many rows that is.

    `counts` gets each rule's new matches, and then the rows of `out` that lanes asked for. A row
    has at most `quota` new matches of a rule. A rule that passes its cap is given up, which spoils
    the output, and one with a negative cap is not tried.
    """
    stack = local(i32, registers), local(i32, registers), local(i32, registers)
    lane = local(i32, 4)
    begin, end = own_run(len(added) - 1, run)
    for start in range(begin, end):
        op, lane[_START], lane[_ADDED] = rows[start, OP], start, 0
        leads = universal > 0 and op != LINK and spans[rows[start, CLASS], 0] == start
        for k in range(groups[op, 0] - (universal if leads else 0), groups[op, 1]):
            rule = Int32(k) if k >= groups[op, 0] else groups[op, 0] - 1 - Int32(k)
            if bounds[rule, _CAP] >= 0:
                limits = bounds[rule, _CAP], bounds[rule, _SINCE], quota
                output = out, counts, tray, lane
                try_rule((rows, table, spans), (rules, steps), rule, limits, stack, output)
        added[start] = lane[_ADDED]
    for row in range(lane[_NEXT], min(lane[_END], len(out))):
        out[row, OP] = DEAD


@kernel
def number_rows(rows: InOut[i32], places: In[i32], ids: Int32, stamp: Int32, run: int) -> None:
    """Move the new ids of each row past those of the rows before the one at which it matched."""
    begin, end = own_run(len(rows), run)
    for row in range(begin, end):
        if rows[row, OP] != DEAD:
            for column in (LEFT, RIGHT, CLASS):
                old = rows[row, column]
                rows[row, column] = old + (places[rows[row, SLOT]] if old >= ids else 0)
            rows[row, PRICE], rows[row, STAMP], rows[row, SLOT] = UNPRICED, stamp, UNPLACED


class Query(NamedTuple):
    caps: Any  # For each rule: the most new matches that it may have, or -1 to leave it out.
    since: Any  # For each rule: rows with a lower stamp have not changed since it last ran.
    quota: int
    rows: int  # The rules are tried at so many of the first rows.


class Found(NamedTuple):
    query: Query
    totals: Any  # The new matches of each rule.
    added: Any  # How many rows the matches at each row add.
    rows: Any  # Space for the graph's rows, and then the new ones. None if those did not fit.


class Matcher:
    """A book of rules on the device, with its operators numbered as one graph has them."""

    def __init__(self, engine: Engine, book: RuleBook, codes: list[int], operators: int) -> None:
        self._engine = engine
        self.sizes = book.sizes
        steps, groups = book.steps.copy(), np.zeros((operators, 2), np.int32)
        steps[:, OP] = np.array([*range(FIRST_OPERATOR), *codes])[np.maximum(steps[:, OP], 0)]
        groups[codes] = book.groups
        self._book = *map(engine.hold, (book.rules, steps, groups)), book.universal
        # Few sizes, as each is another kernel.
        self._registers = next(size for size in (32, 128, 1024) if book.registers <= size)

    def find(self, graph: Columns, query: Query, room: int) -> Found:
        """Keeps the new rows if there are at most `room`."""
        assert graph.table
        engine, known, tray = self._engine, len(graph.rows), self._engine.schedule.tray
        lanes, run = engine.divide(query.rows, engine.schedule.search_run)
        rows = engine.empty((known + room + lanes * (tray - 1), WIDTH))
        counts, added = engine.zeros(len(self.sizes) + 1), engine.zeros(query.rows + 1)
        bounds = engine.hold(np.array([query.caps, query.since], np.int32).T.copy())
        given = graph.rows, graph.table.entries, graph.spans, *self._book, bounds, query.quota
        search[lanes](*given, counts, added, rows[known:], run, tray, self._registers)
        totals = engine.read(counts).astype(np.int64)
        end = known + int(totals[-1])
        return Found(query, totals[:-1], added, rows[:end] if end <= len(rows) else None)

    def joined(self, graph: Columns, found: Found, stamp: int) -> tuple[Any, Any, int]:
        """The old and new rows, where each old row's new ids start, and how many ids there are."""
        engine, known = self._engine, len(graph.rows)
        if found.rows is None:
            found = self.find(graph, found.query, int(found.totals @ self.sizes))
        rows, places, ids = found.rows, found.added, len(graph.labels)
        engine.copy(graph.rows, rows[:known])
        scan(engine, places[None])
        lanes, run = engine.divide(len(rows) - known)
        number_rows[lanes](rows[known:], places, ids, stamp, run)
        return rows, places, ids + int(engine.read(places[-1:])[0])
