"""Find the matches of rules, and write the rows that they add.

A lane tries the rules at each of its rows, and backtracks through their steps. It passes over a
match whose rows have not changed since the rule last ran, or that fails a condition. It looks up
the right side of any other, and writes only what the graph lacks, so matches are never stored.
New rows land in any order, but a scan over their counts gives their ids, whatever the timing.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from vyre import In, InOut, Out, i32, i64, u32
from vyre.egraph.analysis import Lattice, interned
from vyre.egraph.columns import Columns, absorbed, grown
from vyre.egraph.engine import Engine
from vyre.egraph.facts import FIELDS, FOLDED, ROUND, fields_at
from vyre.egraph.ordering import in_order
from vyre.egraph.rows import (
    CLASS,
    DEAD,
    EQUAL,
    FIRST_OPERATOR,
    LEFT,
    LINK,
    NOTHING,
    OP,
    RIGHT,
    SLOT,
    STAMP,
    WIDTH,
    look_up,
    number_row,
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
from vyre.library import Int32, Static, on_host, own_run

UNLIMITED = 2**31 - 1
# A lane keeps count of the first rules' new matches, and reports so many at a time.
_TALLIED, _REPORT_EVERY, _GIVEN_UP = 64, 256, -1
_MAX_TRAY = 128
# Work is counted in batches of steps. Where each row's first batch ends is spread evenly.
BATCH, MAX_BATCHES = 256, 1 << 30
MATCHES_PER_BATCH = 4  # A rule may do a batch for so many of its allowed matches, or of the rows.
WORK_PER_ROW = 16  # Of a rebuild.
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


class Bounds(NamedTuple):
    """A rule that passes a bound is given up, which spoils the output."""

    caps: In[i64]  # The most new matches of each rule. One with a negative cap is not tried.
    credits: In[i64]  # With the rows, these earn each its share of work.
    since: In[i64]  # The stamp from which a row is new to each.
    left: Int32  # The most batches of any rule,
    patience: Int32  # and of all together.
    quota: Int32  # The most new matches of a rule at one row. This one spoils nothing.
    rows: Int32  # The rules are tried at so many of the first rows.


class Totals(NamedTuple):
    reserved: InOut[i32]  # Rows of the output.
    batches: InOut[i32]
    is_spoilt: InOut[i32]


class Output(NamedTuple):
    rows: Out[i32]
    added: Out[i32]  # A zero, and then how many of those the matches at each row add.
    matches: InOut[i32]  # Of each rule,
    batches: InOut[i32]  # and its work.
    totals: Totals
    tray: Int32  # A lane reserves so many rows at a time.


class Stack(NamedTuple):
    held: Any  # The class in each register.
    cursors: Any  # For each step, its next row
    stops: Any  # and the end of its rows.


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
        row = vy.atomic_add(out.totals.reserved, 0, out.tray)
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
def unless_spoilt(out: Any, is_within: bool) -> bool:
    if not is_within:
        vy.atomic_max(out.totals.is_spoilt, 0, 1)
    return is_within


@vy.func
def report_work(bounds: Any, rule: Int32, out: Any, batches: Int32) -> Any:
    """Returns whether the rule may go on."""
    own = vy.atomic_add(out.batches, rule, batches) + batches
    total = vy.atomic_add(out.totals.batches, 0, batches) + batches
    share = min((bounds.credits[rule] + bounds.rows) // MATCHES_PER_BATCH + 1, bounds.left)
    return unless_spoilt(out, own <= share and total <= bounds.patience)


@vy.func
def report_matches(bounds: Any, rule: Int32, out: Any, count: Int32) -> Any:
    """Returns whether the rule may go on."""
    return unless_spoilt(out, vy.atomic_add(out.matches, rule, count) + count <= bounds.caps[rule])


@vy.func
def try_rule(
    graph: Any, book: Any, bounds: Any, rule: Int32, stack: Any, out: Any, pen: Any, tally: Int32
) -> Any:
    """Apply a rule at the pen's row. `tally` counts its new matches that are not yet reported."""
    rows, rules, steps, (held, cursors, stops) = graph.rows, book.rules, book.steps, stack
    first, last, since = rules[rule, MATCH], rules[rule, TEST] - 1, Int32(bounds.since[rule])
    resume, step, row, stop = rules[rule, RESUME], first, pen.start, pen.start + 1
    changed = UNLIMITED  # The first step that holds a changed row.
    quota, size = bounds.quota, rules[rule, END] - rules[rule, TEST]
    work = Int32(u32(pen.start + rule) * 0x9E3779B1 >> 24)
    while True:
        op, owners = steps[step, OP], steps[step, CLASS]
        lefts, rights = steps[step, LEFT], steps[step, RIGHT]
        to_left, to_right = steps[step, TO_LEFT], steps[step, TO_RIGHT]
        to_owner = steps[step, TO_CLASS]
        # Where only this row can make the match new, old rows are passed over in a tighter loop.
        skips = changed >= step == last == resume and to_left != SPARE
        while True:
            begun = row
            while skips and row < stop and rows[row, STAMP] < since and rows[row, OP] == op:
                row += 1
            work += ((row - begun) >> 2) + 1
            if work >= BATCH:
                if not report_work(bounds, rule, out, work // BATCH):
                    return pen, Int32(_GIVEN_UP)
                work %= BATCH
            is_over = row == stop
            if not is_over:
                held[to_left] = left = rows[row, LEFT]
                # Rows are in order, so the first with another operator or left child ends the step.
                is_over = (step > first) & (rows[row, OP] != op) | (held[lefts] != left)
            if is_over:
                if step == first:
                    return pen, tally
                step -= steps[step, BACK]
                row, stop = cursors[step - first], stops[step - first]
                break
            held[to_right] = right = rows[row, RIGHT]
            held[to_owner] = owner = rows[row, CLASS]
            if changed >= step:
                changed = step if rows[row, STAMP] >= since else UNLIMITED
            row += 1
            if held[rights] != right or held[owners] != owner:
                continue
            if is_folded(graph, book, owner) and rows[row - 1, LEFT] != NOTHING and op != ANY:
                continue
            if step < last:
                cursors[step - first], stops[step - first] = row, stop
                step += 1
                row, stop = candidates(graph, book, step, held)
                break
            before, work = pen.added, work + size
            if changed <= last and (
                len(book.language.conditions) == 0 or passes(graph, book, rule, held)
            ):
                pen = apply(graph, book, rule, held, out, pen)
            found = Int32(pen.added != before)
            quota, tally = quota - found, tally + found
            if tally == _REPORT_EVERY:
                tally = 0 if report_matches(bounds, rule, out, tally) else _GIVEN_UP
            if quota == 0 or tally == _GIVEN_UP:
                return pen, tally
            if resume < last:
                step = resume
                row, stop = cursors[step - first], stops[step - first]
                break


@vy.func
def search_rows(graph: Any, book: Any, bounds: Any, out: Any, begin: Int32, end: Int32) -> None:
    """Write what the rules add at each row."""
    size, groups, pen = book.language.registers, book.groups, Pen(0, 0, 0, 0)
    stack = Stack(vy.local(i32, size), vy.local(i32, size), vy.local(i32, size))
    tallies = vy.local(i32, _TALLIED)
    for start in range(begin, end):
        op, pen = graph.rows[start, OP], Pen(pen.row, pen.end, Int32(start), 0)
        owner = graph.rows[start, CLASS]
        leads = book.universal > 0 and op != LINK and graph.spans[owner, 0] == start
        for k in range(groups[op, 0] - (book.universal if leads else 0), groups[op, 1]):
            rule = Int32(k) if k >= groups[op, 0] else groups[op, 0] - 1 - Int32(k)
            tally = tallies[rule] if rule < _TALLIED else 0
            if bounds.caps[rule] >= 0 and tally != _GIVEN_UP:
                pen, tally = try_rule(graph, book, bounds, rule, stack, out, pen, tally)
                if rule < _TALLIED:
                    tallies[rule] = tally
                elif tally > 0:
                    report_matches(bounds, rule, out, tally)
        out.added[start + 1] = pen.added
    for k in range(min(len(out.matches), _TALLIED)):
        if tallies[k] > 0:
            report_matches(bounds, Int32(k), out, tallies[k])
        tallies[k] = 0
    for row in range(pen.row, min(pen.end, len(out.rows))):
        out.rows[row, OP] = DEAD


@vy.kernel
def search(graph: Graph, book: Book, bounds: Bounds, out: Output, run: int) -> None:
    search_rows(graph, book, bounds, out, *own_run(bounds.rows, run))


@vy.kernel
def number_rows(rows: InOut[i32], places: In[i32], ids: Int32, stamp: Int32, run: int) -> None:
    begin, end = own_run(len(rows), run)
    for row in range(begin, end):
        number_row(rows, row, places, ids, stamp)


class Found(NamedTuple):
    bounds: Bounds
    matches: Any  # The new matches of each rule,
    batches: Any  # and its work.
    effort: int  # The batches of all rules.
    is_spoilt: bool
    most: int  # A bound on the rows that the matches add.
    added: Any  # As in the output.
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
        tables = engine.hold(book.rules), engine.hold(steps), engine.ints((0, 2))
        self.book = Book(*tables, book.universal, interned(language))
        self.no_facts = engine.empty((0, FIELDS), np.int64)
        self._indexed: tuple[Any, Any] = None, None

    def admit(self, operators: int) -> None:
        """Prepare for a graph with so many operators. Folding brings new ones."""
        if len(self.book.groups) < operators:
            groups = np.zeros((operators, 2), np.int32)
            groups[self._codes] = self._groups
            self.book = self.book._replace(groups=self._engine.hold(groups))

    def _with_indexes(self, graph: Columns) -> Any:
        engine, count = self._engine, graph.live
        rows = engine.ints((3 * count, WIDTH))
        engine.copy(graph.rows, rows[:count])
        for side, part in (LEFT, rows[count : 2 * count]), (RIGHT, rows[2 * count :]):
            bounds = {OP: len(self.book.groups), side: len(graph.labels)}
            engine.copy(in_order(engine, graph.rows, bounds), part)
        return rows

    def _graph(self, graph: Columns) -> Graph:
        assert graph.table
        if self._indexed[0] is not graph.rows:
            is_joined = self.book.language.joins and graph.live
            self._indexed = graph.rows, self._with_indexes(graph) if is_joined else graph.rows
        facts = self.no_facts if graph.facts is None else graph.facts
        return Graph(self._indexed[1], graph.table.entries, graph.spans, facts)

    def find(self, graph: Columns, bounds: Bounds, room: int) -> Found:
        """Keeps the new rows if there are at most `room`."""
        engine, known, rules = self._engine, graph.live, len(self.sizes)
        lanes, run = engine.divide(bounds.rows, is_heavy=True)
        tray = min(run, _MAX_TRAY)
        rows = engine.ints((known + room + lanes * (tray - 1), WIDTH))
        counts = engine.cleared(bounds.rows + 1), engine.cleared(rules), engine.cleared(rules)
        out = Output(rows[known:], *counts, engine.counters(Totals), tray)
        given = self._graph(graph), self.book, bounds, out
        try:
            search[lanes](*given, run)
        except CompileError as error:
            raise self._blamed(error, *given) from None
        reserved, effort, is_spoilt = engine.counted(out.totals)
        matches, batches = on_host(out.matches), on_host(out.batches)
        kept = rows[: known + reserved] if known + reserved <= len(rows) else None
        most = int(self.sizes.dot(matches))
        return Found(bounds, matches, batches, effort, is_spoilt, most, out.added, kept)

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

    def applied(self, graph: Columns, found: Found, kept: int) -> Columns:
        """The closure of the old rows and the new. Only the ids below `kept` stay as they are."""
        if found.rows is None:
            found = self.find(graph, found.bounds, found.most)
        engine, rows, ids = self._engine, found.rows, len(graph.labels)
        clock, more = graph.clock + 1, len(rows) - graph.live
        if engine.is_small(len(rows), ids + more):
            return absorbed(engine, graph, rows, ids + more, kept, clock, found.added)
        places, (lanes, run) = vy.ops.cumsum(found.added, dtype=np.int32), engine.divide(more)
        number_rows[lanes](rows[graph.live :], places, ids, clock, run)
        return grown(
            engine, graph._replace(clock=clock), rows, ids + engine.element(places, -1), kept
        )
