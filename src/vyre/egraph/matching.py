"""Find the matches of rules, and write the rows that they add.

A lane tries the rules at each of its rows, and backtracks through their steps. It looks up the
right side of each match, and most matches end there, as the graph already has it. The others are
counted in a first launch and written in a second, at places that a scan of the counts gives. So
matches are never stored, and no new id depends on timing.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre.api.kernel import kernel
from vyre.egraph.columns import Columns, with_room
from vyre.egraph.engine import Engine
from vyre.egraph.ordering import scan
from vyre.egraph.rows import (
    CLASS,
    EQUAL,
    FIRST_OPERATOR,
    LEFT,
    LINK,
    NOTHING,
    OP,
    RIGHT,
    UNPRICED,
    WIDTH,
    look_up,
    put,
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
from vyre.ops.common import Static, own_run

# A lane adds to a rule's total at its first match in a row, and then after so many.
_REPORT_EVERY = 256
UNLIMITED = 2**31 - 1


@func
def candidates(rows: Any, table: Any, spans: Any, steps: Any, step: int, held: Any) -> Any:
    """The first row that may suit `step`, and a bound on the last."""
    op, left = steps[step, OP], held[steps[step, LEFT]]
    if steps[step, LOOKS_UP]:
        row = look_up(rows, table, op, left, held[steps[step, RIGHT]])
        return row, row + int(row >= 0)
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
def apply(graph: Any, rules: Any, steps: Any, rule: int, held: Any, out: Any, place: int) -> int:
    """Write what a match adds, from `place` on, if `out` has rows. Returns the next place."""
    rows, table, ids = graph
    root, result = held[rules[rule, ROOT]], rules[rule, RESULT]
    for step in range(rules[rule, BUILD], rules[rule, END]):
        op, left, right = steps[step, OP], held[steps[step, LEFT]], held[steps[step, RIGHT]]
        row = look_up(rows, table, op, left, right) if max(left, right) < ids else -1
        if row >= 0:
            owner = rows[row, CLASS]
        else:
            owner = root if steps[step, CLASS] == result else ids + place
            if len(out):
                put(out, place, op, left, right, owner, UNPRICED)
            place += 1
        held[steps[step, CLASS]] = owner
    if held[result] != root:
        if len(out):
            put(out, place, EQUAL, root, held[result], NOTHING, UNPRICED)
        place += 1
    return place


@kernel
def search(
    rows: In[i32],
    table: In[i32],
    spans: In[i32],
    rules: In[i32],
    steps: In[i32],
    groups: In[i32],
    universal: int,
    caps: In[i32],
    quota: int,
    totals: InOut[i32],
    places: InOut[i32],
    out: Out[i32],
    run: int,
    registers: Static,
) -> None:
    """If `out` is empty, count the rows to add in `places`. Otherwise write them there.

    A row gets at most `quota` new matches of each rule. A rule whose total passes its cap is given
    up, and then the counts mean nothing. One with a negative cap is not tried.
    """
    held, cursors, stops = local(i32, registers), local(i32, registers), local(i32, registers)
    begin, end = own_run(len(places) - 1, run)
    for start in range(begin, end):
        place, op = places[start] if len(out) else 0, rows[start, OP]
        if op == LINK or (len(out) and place == places[start + 1]):
            continue
        leads = universal > 0 and spans[rows[start, CLASS], 0] == start
        for k in range(groups[op, 0] - (universal if leads else 0), groups[op, 1]):
            rule = k if k >= groups[op, 0] else groups[op, 0] - 1 - k
            first, last = rules[rule, MATCH], rules[rule, BUILD] - 1
            step, row, stop = first, start, start + int(caps[rule] >= 0)
            found = reported = 0
            while True:
                is_over = row == stop
                if not is_over:
                    held[steps[step, TO_LEFT]] = left = rows[row, LEFT]
                    # Rows are in order, so the first with another operator or left child ends it.
                    is_over = held[steps[step, LEFT]] != left or (
                        step > first and rows[row, OP] != steps[step, OP]
                    )
                if is_over:
                    if step == first:
                        break
                    step -= 1
                    row, stop = cursors[step - first], stops[step - first]
                    continue
                held[steps[step, TO_RIGHT]] = right = rows[row, RIGHT]
                held[steps[step, TO_CLASS]] = owner = rows[row, CLASS]
                row += 1
                if held[steps[step, RIGHT]] != right or held[steps[step, CLASS]] != owner:
                    continue
                if step < last:
                    cursors[step - first], stops[step - first] = row, stop
                    step += 1
                    row, stop = candidates(rows, table, spans, steps, step, held)
                    continue
                after = apply((rows, table, len(spans)), rules, steps, rule, held, out, place)
                if after != place:
                    place, found = after, found + 1
                    if found % _REPORT_EVERY == 1 and not len(out):
                        total = atomic_add(totals, rule, found - reported) + found - reported
                        reported = found
                        if total > caps[rule]:
                            break
                    if found == quota:
                        break
            if found > reported and not len(out):
                atomic_add(totals, rule, found - reported)
        if not len(out):
            places[start] = place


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
        self._nowhere = engine.empty((0, WIDTH))

    def _search(self, graph: Columns, caps: Any, quota: int, places: Any, out: Any) -> Any:
        engine = self._engine
        lanes, run = engine.divide(len(places) - 1, engine.schedule.search_run)
        totals = engine.zeros(len(caps))
        limits = engine.hold(caps.astype(np.int32)), quota, totals
        resident = graph.rows, graph.table, graph.spans
        search[lanes](*resident, *self._book, *limits, places, out, run, self._registers)
        return totals

    def count(self, graph: Columns, caps: Any, quota: int, rows: int) -> tuple[Any, Any]:
        """The new matches of each rule at the first `rows` rows, and the rows that each adds."""
        places = self._engine.zeros(rows + 1)
        totals = self._search(graph, caps, quota, places, self._nowhere)
        return self._engine.read(totals).astype(np.int64), places

    def write(self, graph: Columns, caps: Any, quota: int, places: Any) -> Any:
        """The graph's rows, followed by the new ones. `places` becomes where each row's begin."""
        scan(self._engine, places[None])
        rows = with_room(self._engine, graph, int(self._engine.read(places[-1:])[0]))
        self._search(graph, caps, quota, places, rows[len(graph.rows) :])
        return rows
