"""Find the matches of rules, and write the rows that they add.

A lane tries the rules at each of its rows, and backtracks through their steps. It passes over a
match whose rows have not changed since the rule last ran, or that fails a condition. It looks up
the right side of any other, and writes only what the graph lacks, so matches are never stored. New
rows land in any order, but a scan over their counts gives their ids, so no id depends on timing.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from vyre import In, InOut, Out, i32, i64, u32
from vyre.egraph.analysis import Lattice
from vyre.egraph.columns import Columns
from vyre.egraph.engine import Engine, Int32, Static, own_run
from vyre.egraph.facts import FIELDS, FOLDED, ROUND, fields_at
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
    ANY,
    BACK,
    BUILD,
    BY_LEFT,
    END,
    IN_TABLE,
    MATCH,
    RESULT,
    RESUME,
    ROOT,
    SOURCE,
    SPARE,
    TEST,
    TO_CLASS,
    TO_LEFT,
    TO_RIGHT,
    RuleBook,
)
from vyre.errors import Code, CompileError, InputError, brief

UNLIMITED = 2**31 - 1
# A lane adds to a rule's matches at its first in a row, and then after so many.
_REPORT_EVERY = 256
# Work is counted in batches of steps. Where each row's first batch ends is spread evenly.
BATCH, MAX_BATCHES = 256, 1 << 30
_ONLY_ID = "The graph has no analysis, so a class has only an id."


class Graph(NamedTuple):
    """For joins, the rows come twice more: in order of operator and left child, and of right."""

    rows: In[i32]
    table: In[i32]
    spans: In[i32]
    facts: In[i64]

    def first_from(self, low: Int32, high: Int32, op: Int32, side: Any, child: Int32) -> Int32:
        """The first row between the bounds that is not before this operator and child."""
        rows = self.rows
        while low < high:
            middle = (low + high) >> 1
            found = rows[middle, OP]
            is_before = (found < op) | (found == op) & (rows[middle, side] < child)
            low, high = middle + 1 if is_before else low, high if is_before else middle
        return low


class Language(NamedTuple):
    """All that a search is compiled for."""

    registers: int
    joins: bool
    lattice: Lattice
    conditions: tuple[Any, ...]


class Book(NamedTuple):
    rules: In[i32]
    steps: In[i32]
    groups: In[i32]
    universal: Int32
    language: Static


# The columns of `Bounds.rules`. A rule with a negative cap is not tried.
CAP, SHARE, SINCE = range(3)


class Bounds(NamedTuple):
    """A rule that passes a bound is given up, which spoils the output."""

    rules: In[i32]  # The most new matches and batches of work of each, and the stamp of new rows.
    quota: Int32  # The most new matches of a rule at one row. This one spoils nothing.
    patience: Int32  # The most batches of all rules together.


_MATCHES, _WORK = range(2)


class Output(NamedTuple):
    rows: Out[i32]
    added: Out[i32]  # How many of those the matches at each row add.
    counts: InOut[i32]  # Each rule's new matches and work; then rows reserved, and all the work.
    tray: Int32  # A lane reserves so many rows at a time.


class Pen(NamedTuple):
    """Where a lane writes."""

    row: Int32
    end: Int32  # Of the rows that it has reserved.
    start: Int32  # The row at which it is matching,
    added: Int32  # and how many rows that has added.


@vy.func
def is_folded(graph: Any, book: Any, owner: Int32) -> Any:
    """Rules match only the leaves of such a class, or they would find every way to write it."""
    return book.language.lattice.folds is not None and graph.facts[owner, FOLDED] != 0


@vy.func
def candidates(graph: Any, book: Any, step: Int32, held: Any) -> Any:
    """The first row that may suit `step`, and a bound on the last."""
    steps = book.steps
    op, left, source = steps[step, OP], held[steps[step, LEFT]], steps[step, SOURCE]
    if source == IN_TABLE:
        row = look_up(graph.rows, graph.table, op, left, held[steps[step, RIGHT]])
        return row, row + Int32(row >= 0)
    least = left if steps[step, TO_LEFT] == SPARE else NOTHING
    if book.language.joins and source >= BY_LEFT:
        count = Int32(len(graph.rows) // 3)
        if source == BY_LEFT:
            return graph.first_from(count, 2 * count, op, LEFT, least), 2 * count
        right = held[steps[step, RIGHT]]
        row = graph.first_from(2 * count, 3 * count, op, RIGHT, right)
        return row, graph.first_from(row, 3 * count, op, RIGHT, right + 1)
    owner = held[steps[step, CLASS]]
    end = graph.spans[owner, 1]
    row = end if is_folded(graph, book, owner) else graph.spans[owner, 0]
    return graph.first_from(row, end, op, LEFT, least), end


@vy.func
def passes(graph: Any, book: Any, rule: Int32, held: Any) -> bool:
    """Whether the rule's conditions hold. None does of a class that has no fact."""
    steps, lattice, holds = book.steps, book.language.lattice, True
    step = book.rules[rule, TEST]
    while holds and step < book.rules[rule, BUILD]:
        which = steps[step, SOURCE]
        for number, (condition, kinds) in enumerate(book.language.conditions):
            if number == which:
                arguments: Any = ()
                for place, is_class in enumerate(kinds):
                    if is_class:
                        owner = held[steps[step + place, CLASS]]
                        arguments += (lattice.seen(owner, *fields_at(lattice, graph.facts, owner)),)
                        holds = holds and (lattice.make is None or graph.facts[owner, ROUND] != 0)
                    else:
                        arguments += (int(steps[step + place, CLASS]),)
                holds, step = holds and bool(condition(*arguments)), step + len(kinds)
    return holds


@vy.func
def emit(out: Any, pen: Any, op: Int32, left: Int32, right: Int32, owner: Int32) -> Any:
    """Write a row, if it fits. Until `number_rows`, its SLOT is the row at which it matched."""
    rows, (row, end, start, added) = out.rows, pen
    if row == end and end <= len(rows):
        row = vy.atomic_add(out.counts, (len(out.counts) - 1, _MATCHES), out.tray)
        end = row + out.tray
    if end <= len(rows):
        rows[row, OP], rows[row, LEFT], rows[row, RIGHT] = op, left, right
        rows[row, CLASS], rows[row, SLOT], row = owner, start, row + 1
    return Pen(row, end, start, added + 1)


@vy.func
def apply(graph: Any, book: Any, rule: Int32, held: Any, out: Any, pen: Any) -> Any:
    """Add what the graph lacks of a match's right side. New ids count from `ids` at each row."""
    rules, steps, ids = book.rules, book.steps, Int32(len(graph.spans))
    root, result = held[rules[rule, ROOT]], rules[rule, RESULT]
    for step in range(rules[rule, BUILD], rules[rule, END]):
        op, left, right = steps[step, OP], held[steps[step, LEFT]], held[steps[step, RIGHT]]
        row = look_up(graph.rows, graph.table, op, left, right) if max(left, right) < ids else -1
        if row >= 0:
            owner = graph.rows[row, CLASS]
        else:
            owner = root if steps[step, CLASS] == result else ids + pen.added
            pen = emit(out, pen, op, left, right, owner)
        held[steps[step, CLASS]] = owner
    if held[result] != root:
        pen = emit(out, pen, EQUAL, root, held[result], NOTHING)
    return pen


@vy.func
def may_go_on(bounds: Any, rule: Int32, out: Any, batches: Int32) -> Any:
    own = vy.atomic_add(out.counts, (rule, _WORK), batches) + batches
    total = vy.atomic_add(out.counts, (len(out.counts) - 1, _WORK), batches) + batches
    return own <= bounds.rules[rule, SHARE] and total <= bounds.patience


@vy.func
def try_rule(
    graph: Any, book: Any, bounds: Any, rule: Int32, stack: Any, out: Any, pen: Any
) -> Any:
    """Apply a rule at the pen's row, and add its new matches and its work to its counts."""
    rows, rules, steps, (held, cursors, stops) = graph.rows, book.rules, book.steps, stack
    first, last, since = rules[rule, MATCH], rules[rule, TEST] - 1, bounds.rules[rule, SINCE]
    resume, step, row, stop = rules[rule, RESUME], first, pen.start, pen.start + 1
    changed = UNLIMITED  # The first step that holds a changed row.
    found = reported = Int32(0)
    work = Int32(u32(pen.start + rule) * 0x9E3779B1 >> 24)
    while True:
        if changed >= step == last == resume and steps[step, TO_LEFT] != SPARE:
            begun = row
            while row < stop and rows[row, STAMP] < since and rows[row, OP] == steps[step, OP]:
                row += 1
            work += (row - begun) >> 2
        work += 1
        if work >= BATCH:
            if not may_go_on(bounds, rule, out, work // BATCH):
                break
            work %= BATCH
        is_over = row == stop
        if not is_over:
            held[steps[step, TO_LEFT]] = left = rows[row, LEFT]
            # Rows are in order, so the first with another operator or left child ends the step.
            is_other = (step > first) & (rows[row, OP] != steps[step, OP])
            is_over = is_other | (held[steps[step, LEFT]] != left)
        if is_over:
            if step == first:
                break
            step -= steps[step, BACK]
            row, stop = cursors[step - first], stops[step - first]
            continue
        held[steps[step, TO_RIGHT]] = right = rows[row, RIGHT]
        held[steps[step, TO_CLASS]] = owner = rows[row, CLASS]
        if changed >= step:
            changed = step if rows[row, STAMP] >= since else UNLIMITED
        row += 1
        if held[steps[step, RIGHT]] != right or held[steps[step, CLASS]] != owner:
            continue
        if is_folded(graph, book, owner) and rows[row - 1, LEFT] != NOTHING:
            if steps[step, OP] != ANY:
                continue
        if step < last:
            cursors[step - first], stops[step - first] = row, stop
            step += 1
            row, stop = candidates(graph, book, step, held)
            continue
        before = pen.added
        if changed <= last and (
            len(book.language.conditions) == 0 or passes(graph, book, rule, held)
        ):
            pen = apply(graph, book, rule, held, out, pen)
        work += rules[rule, END] - rules[rule, TEST]
        if pen.added != before:
            found += 1
            if found % _REPORT_EVERY == 1:
                total = vy.atomic_add(out.counts, (rule, _MATCHES), found - reported)
                total, reported = total + found - reported, found
                if total > bounds.rules[rule, CAP]:
                    break
            if found == bounds.quota:
                break
        if resume < last:
            step = resume
            row, stop = cursors[step - first], stops[step - first]
    if found > reported:
        vy.atomic_add(out.counts, (rule, _MATCHES), found - reported)
    return pen


@vy.kernel
def search(graph: Graph, book: Book, bounds: Bounds, out: Output, run: int) -> None:
    """Write what the rules add at each row."""
    size, groups, pen = book.language.registers, book.groups, Pen(0, 0, 0, 0)
    stack = vy.local(i32, size), vy.local(i32, size), vy.local(i32, size)
    begin, end = own_run(len(out.added) - 1, run)
    for start in range(begin, end):
        op, pen = graph.rows[start, OP], Pen(pen.row, pen.end, Int32(start), 0)
        owner = graph.rows[start, CLASS]
        leads = book.universal > 0 and op != LINK and graph.spans[owner, 0] == start
        for k in range(groups[op, 0] - (book.universal if leads else 0), groups[op, 1]):
            rule = Int32(k) if k >= groups[op, 0] else groups[op, 0] - 1 - Int32(k)
            if bounds.rules[rule, CAP] >= 0:
                pen = try_rule(graph, book, bounds, rule, stack, out, pen)
        out.added[start] = pen.added
    for row in range(pen.row, min(pen.end, len(out.rows))):
        out.rows[row, OP] = DEAD


@vy.kernel
def number_rows(rows: InOut[i32], places: In[i32], ids: Int32, stamp: Int32, run: int) -> None:
    """Move the new ids of each row past those of the rows before the one at which it matched."""
    begin, end = own_run(len(rows), run)
    for row in range(begin, end):
        if rows[row, OP] != DEAD:
            for column in (LEFT, RIGHT, CLASS):
                old = rows[row, column]
                rows[row, column] = old + (places[rows[row, SLOT]] if old >= ids else 0)
            rows[row, PRICE], rows[row, STAMP], rows[row, SLOT] = UNPRICED, stamp, UNPLACED


@vy.program
def with_indexes(rows: Any) -> Any:
    ops = rows[:, OP].astype(i64) << 32
    by_left, by_right = np.argsort(ops + rows[:, LEFT]), np.argsort(ops + rows[:, RIGHT])
    return np.concatenate([rows, rows[by_left], rows[by_right]])


class Query(NamedTuple):
    bounds: Any  # What `Bounds.rules` holds.
    quota: int
    rows: int  # The rules are tried at so many of the first rows.


class Found(NamedTuple):
    query: Query
    totals: Any  # The new matches of each rule,
    batches: Any  # and its work.
    effort: int  # The batches of all rules.
    added: Any  # How many rows the matches at each row add.
    rows: Any  # Space for the graph's rows, and then the new ones. None if those did not fit.


class Matcher:
    """A book of rules on the device, with its operators numbered as one graph has them."""

    def __init__(self, engine: Engine, book: RuleBook, codes: list[int], lattice: Lattice) -> None:
        self._engine, self._conditions, self._codes = engine, book.conditions, codes
        self.names, self.sizes, self._groups = book.names, book.sizes, book.groups
        # A fact can change while no row does, so a rule that reads one tries old matches again.
        self.reads_facts = (book.rules[:, TEST] < book.rules[:, BUILD]) & bool(lattice.fields)
        steps = book.steps.copy()
        steps[:, OP] = np.array([*range(FIRST_OPERATOR), *codes, ANY])[steps[:, OP]]
        # Few sizes, as each is another kernel.
        registers = next(size for size in (32, 128, 1024) if book.registers <= size)
        language = Language(registers, book.joins, lattice, tuple(book.conditions))
        tables = engine.hold(book.rules), engine.hold(steps), engine.empty((0, 2))
        self._book = Book(*tables, book.universal, language)
        self._no_facts = engine.empty((0, FIELDS), np.int64)
        self._indexed: tuple[Any, Any] = None, None

    def admit(self, operators: int) -> None:
        """Prepare for a graph with so many operators. Folding brings new ones."""
        if len(self._book.groups) < operators:
            groups = np.zeros((operators, 2), np.int32)
            groups[self._codes] = self._groups
            self._book = self._book._replace(groups=self._engine.hold(groups))

    def _graph(self, graph: Columns) -> Graph:
        assert graph.table
        if self._indexed[0] is not graph.rows:
            is_joined = self._book.language.joins and graph.live
            self._indexed = graph.rows, with_indexes(graph.rows) if is_joined else graph.rows
        facts = self._no_facts if graph.facts is None else graph.facts
        return Graph(self._indexed[1], graph.table.entries, graph.spans, facts)

    def find(self, graph: Columns, query: Query, room: int, patience: int = UNLIMITED) -> Found:
        """Keeps the new rows if there are at most `room`."""
        engine, known, tray = self._engine, len(graph.rows), self._engine.schedule.tray
        lanes, run = engine.divide(query.rows, engine.schedule.search_run)
        rows = engine.empty((known + room + lanes * (tray - 1), WIDTH))
        counts, added = engine.zeros((len(self.sizes) + 1, 2)), engine.zeros(query.rows + 1)
        bounds = Bounds(engine.hold(query.bounds), query.quota, patience)
        given = self._graph(graph), self._book, bounds, Output(rows[known:], added, counts, tray)
        try:
            search[lanes](*given, run)
        except CompileError as error:
            raise self._blamed(error, *given) from None
        totals = engine.read(counts).astype(np.int64)
        end, effort = totals[-1].tolist()
        kept = rows[: known + end] if known + end <= len(rows) else None
        return Found(query, totals[:-1, _MATCHES], totals[:-1, _WORK], effort, added, kept)

    def _blamed(self, error: CompileError, graph: Graph, book: Book, *rest: Any) -> Exception:
        """The same error, under the name of a rule whose condition has it."""
        for condition, name in self._conditions.items():
            alone = book._replace(language=book.language._replace(conditions=(condition,)))
            try:
                search[0](graph, alone, *rest, 1)
            except CompileError as own:
                message = f"in the condition of rule {brief(name)}: {own.message}"
                fix = own.fix if book.language.lattice.fields else f"{own.fix} {_ONLY_ID}"
                return InputError(Code.BAD_RULE, message, fix, own.location)
        return error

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
