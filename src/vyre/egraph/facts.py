"""The facts of an analysis: the least that hold of every class, found from the leaves up.

In each round, a node whose child changed in the round before offers its fact to its class. Rounds
are passes over all classes while many change, and then run on one lane through the lists of uses,
so depth costs no more passes. Facts depend only on what the graph holds, not on how it came to.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from vyre import In, InOut, Out, f64, i32, i64
from vyre.egraph.analysis import Analysis
from vyre.egraph.cascade import Uses, user, uses
from vyre.egraph.columns import Columns, arranged, grown
from vyre.egraph.engine import Engine
from vyre.egraph.operators import Operators, name_of
from vyre.egraph.rows import (
    CLASS,
    FIRST_OPERATOR,
    LEFT,
    LINK,
    NOTHING,
    OP,
    RIGHT,
    STAMP,
    WIDTH,
    new_rows,
)
from vyre.errors import Code, CompileError, InputError, brief
from vyre.library import Int32, Static, on_host, own_run
from vyre.toolkit import Queue

# Before a class's fields: the round in which they last changed, or 0 if it has no fact; how often
# they have; and whether it folds.
ROUND, _CHANGES, FOLDED, FIELDS = range(4)
# Before a leaf's fields, an operator has its arity, its `node.op`, and whether it is a literal.
_ARITY, _CODE, _IS_LITERAL = range(FIELDS)
MAX_CHANGES = 10_000
_CONFLICT = 2 * MAX_CHANGES  # Plus the row that conflicts, in place of a count of changes.
_UNNAMED = -1  # It folds, and lacks its literal.


@vy.func
def fields_at(lattice: Any, words: Any, k: Int32) -> Any:
    found: Any = ()
    for column, (kind, is_float) in enumerate(lattice.fields):
        word = words[k, FIELDS + column]
        found += (kind(vy.bitcast(f64, word) if is_float else word),)
    return found


@vy.func
def fact_at(lattice: Any, words: Any, k: Int32) -> Any:
    return lattice.data(*fields_at(lattice, words, k))


@vy.func
def keep(lattice: Any, fact: Any, words: Any, k: Int32) -> bool:
    """Store a fact, and return whether that changed any bit."""
    differs = False
    for column, (value, (kind, is_float)) in enumerate(zip(fact, lattice.fields)):  # noqa: B905
        word = vy.bitcast(i64, f64(kind(value))) if is_float else i64(kind(value))
        if is_float and value != value:
            word = i64(0x7FF8 << 48)  # Devices differ in the other bits of a NaN.
        differs |= words[k, FIELDS + column] != word
        words[k, FIELDS + column] = word
    return differs


class Known(NamedTuple):
    """The graph, and its facts as the last round left them."""

    rows: In[i32]
    spans: In[i32]
    operators: In[i64]
    lattice: Static


class Node(NamedTuple):
    """What `make` is given."""

    op: Any
    arity: Any
    row: Any
    graph: Any
    facts: Any

    def child(self, k: int) -> Any:
        """The fact of a child."""
        assert 0 <= k < self.arity, "make asked for a child past node.arity"
        rows, row, count = self.graph.rows, self.row, self.arity
        while True:
            half = max(count // 2, 1)
            owner = rows[row, LEFT if k < half else RIGHT]
            k, count = (k, half) if k < half else (k - half, count - half)
            if count == 1:
                return fact_at(self.graph.lattice, self.facts, owner)
            row = self.graph.spans[owner, 0]


@vy.func
def made(graph: Any, row: Int32, facts: Any) -> Any:
    operators, op = graph.operators, graph.rows[row, OP]
    if operators[op, _ARITY] == 0:
        return fact_at(graph.lattice, operators, op)
    node = Node(Int32(operators[op, _CODE]), Int32(operators[op, _ARITY]), row, graph, facts)
    return graph.lattice.make(node)


@vy.func
def offer(graph: Any, row: Int32, old: Any, new: Any, now: Int32) -> bool:
    """Merge a row's fact into `new`. Returns whether this is its class's first change `now`."""
    rows, lattice = graph.rows, graph.lattice
    op, owner = rows[row, OP], rows[row, CLASS]
    left, right = old[rows[row, LEFT], ROUND], old[rows[row, RIGHT], ROUND]
    if min(left, right) == 0 or max(left, right) != now - 1 or new[owner, _CHANGES] > MAX_CHANGES:
        return False
    if op != LINK:  # A link has no fact, and only passes on that a child has changed.
        fact = made(graph, row, old)
        if new[owner, ROUND] != 0:
            known = fact_at(lattice, new, owner)
            if lattice.conflict is not None and lattice.conflict(known, fact):
                new[owner, _CHANGES] = _CONFLICT + row
                return False
            fact = lattice.merge(known, fact)
        if not keep(lattice, fact, new, owner) and new[owner, ROUND] != 0:
            return False
    if new[owner, ROUND] == now:
        return False
    new[owner, ROUND], new[owner, _CHANGES] = now, new[owner, _CHANGES] + i64(op != LINK)
    return True


class Facts(NamedTuple):
    old: InOut[i64]  # As the last round left them.
    new: InOut[i64]


@vy.kernel
def derive(graph: Known, facts: Facts, now: Int32, changed: Queue, run: int) -> None:
    """One round. It queues the classes that change."""
    begin, end = own_run(len(graph.spans), run)
    for owner in range(begin, end):
        for row in range(graph.spans[owner, 0], graph.spans[owner, 1]):
            if offer(graph, row, facts.old, facts.new, now):
                changed.push(owner)


@vy.kernel
def follow(
    graph: Known,
    uses: Uses,
    facts: Facts,
    changed: Queue,
    following: InOut[i32],
    clock: InOut[i32],
    narrow: Int32,
) -> None:
    """Rounds on one lane, for as long as at most `narrow` classes change in each."""
    (old, new), size, now = facts, changed.length[0], clock[0]
    while 0 < size <= narrow:
        count, now = Int32(0), now + 1
        for k in range(size):
            use = uses.heads[changed.items[k]]
            while use != 0:
                if offer(graph, user(use), old, new, now):
                    following[count], count = graph.rows[user(use), CLASS], count + 1
                use = uses.nexts[use]
        for k in range(count):
            owner = changed.items[k] = following[k]
            for column in range(old.shape[1]):
                old[owner, column] = new[owner, column]
        size = count
    changed.length[0], clock[0] = size, now


@vy.kernel
def review(graph: Known, facts: InOut[i64], is_done: Out[i32], run: int) -> None:
    """Mark the classes that fold. The facts are done unless one lacks its literal, or is stuck."""
    begin, end = own_run(len(graph.spans), run)
    for owner in range(begin, end):
        first, last = graph.spans[owner, 0], graph.spans[owner, 1]
        if facts[owner, _CHANGES] > MAX_CHANGES:
            is_done[0] = 0
        if graph.lattice.folds is not None and facts[owner, _CHANGES] > 0:
            if graph.lattice.folds(fact_at(graph.lattice, facts, owner)):
                ops = graph.rows[first:last, OP]
                is_named = any(graph.operators[op, _IS_LITERAL] != 0 for op in ops)
                facts[owner, FOLDED] = 1 if is_named else _UNNAMED
                if not is_named:
                    is_done[0] = 0


@vy.kernel
def restate(graph: Known, row: Int32, facts: In[i64], out: InOut[i64]) -> None:
    keep(graph.lattice, made(graph, row, facts), out, 0)


class Analyser:
    """An analysis, with what it says of the operators of one graph."""

    def __init__(self, engine: Engine, analysis: Analysis, operators: Operators) -> None:
        self.analysis, self.lattice = analysis, analysis._lattice
        self._engine, self._operators = engine, operators
        self._table = np.zeros((FIRST_OPERATOR, FIELDS + len(self.lattice.fields)), np.int64)

    def _described(self) -> Any:
        analysis, blank = self.analysis, [0] * len(self.lattice.fields)
        rows = [
            [arity, analysis._code(name), 0, *blank] if arity else [0, 0, 0, *analysis._words(name)]
            for name, arity in self._operators.listed[len(self._table) :]
        ]
        if rows:
            self._table = np.concatenate([self._table, np.array(rows, np.int64)])
        return self._table

    def _settled(self, known: Known) -> Any:
        engine, ids = self._engine, len(known.spans)
        start = np.zeros((ids, self._table.shape[1]), np.int64)
        start[NOTHING, ROUND] = now = 1
        facts = Facts(engine.hold(start), engine.hold(start.copy()))
        (lanes, run), narrow = engine.divide(ids), engine.narrow(len(known.rows))
        classes, lists = engine.cleared(ids), None
        is_small = engine.is_small(len(known.rows), ids)
        while True:
            if is_small:  # One lane starts from NOTHING, so `make` is compiled into one kernel.
                changed, narrow = Queue(classes, engine.hold(np.ones(1, i32))), ids
            else:
                changed, now = Queue(classes, engine.cleared(1)), now + 1
                derive[lanes](known, facts, now, changed, run)
                engine.copy(facts.new, facts.old)
            if 0 < engine.element(changed.length, 0) <= narrow:
                lists = lists or uses(engine, known.rows, ids, with_leaves=True)
                clock = engine.hold(np.full(1, now, i32))
                follow[1](known, lists, facts, changed, engine.ints(ids), clock, narrow)
                now = engine.element(clock, 0)
            if not engine.element(changed.length, 0):
                return facts.new

    def _blamed(self, error: CompileError) -> Exception:
        """An error at a line of this file comes of what the user's helpers return."""
        if not error.location or error.location.file != __file__:
            return error
        message = f"the analysis's helpers do not fit its data: {error.message}"
        fix = f"make and merge must return {self.lattice.data.__name__}(...), and conflict a bool."
        return InputError(Code.BAD_ANALYSIS, message, fix)

    def _check(self, known: Known, facts: Any) -> None:
        engine, words = self._engine, on_host(facts)
        for owner in np.flatnonzero(words[:, _CHANGES] > MAX_CHANGES)[:1].tolist():
            fact, row = self.fact(words[owner]), int(words[owner, _CHANGES]) - _CONFLICT
            if row < 0:
                message = f"the fact of a class has changed {MAX_CHANGES:,} times, to {fact}"
                fix = "write merge so that a fact can change only a few times, and never back."
                raise InputError(Code.BAD_ANALYSIS, message, fix)
            other = engine.hold(np.zeros_like(words[:1]))
            restate[1](known, row, facts, other)
            one, two = sorted(map(self._shown, (fact, self.fact(on_host(other)[0]))))
            fix = "unite only terms that are equal, and give rules the conditions that they need."
            raise InputError(Code.CONFLICT, f"a class is both {one} and {two}", fix)

    def _shown(self, fact: Any) -> str:
        folds, literal = self.lattice.folds, self.analysis._literal
        return brief(literal(fact)) if folds and literal and folds(fact) else str(fact)

    def _literals(self, words: Any, stamp: int) -> Any:
        """A row for each class that lacks its literal."""
        assert self.analysis._literal
        owners, ops = np.flatnonzero(words[:, FOLDED] == _UNNAMED), dict[bytes, int]()
        facts = words[owners]
        keys = [each.tobytes() for each in facts[:, FIELDS:]]
        for key, each in zip(keys, facts, strict=True):
            if key not in ops:
                ops[key] = self._operators[name_of(self.analysis._literal(self.fact(each))), 0]
        self._described()[list(ops.values()), _IS_LITERAL] = 1
        rows = new_rows([ops[key] for key in keys], NOTHING, NOTHING, owners, len(owners))
        rows[:, STAMP] = stamp
        return rows

    def fact(self, words: Any) -> Any:
        return self.analysis._fact(words[FIELDS:])

    def analysed(self, graph: Columns, kept: int) -> Columns:
        """The graph in order, with its facts and literals. Only the ids below `kept` stay."""
        engine = self._engine
        while True:
            graph = arranged(engine, graph, self._operators.count)
            known = Known(graph.rows, graph.spans, engine.hold(self._described()), self.lattice)
            try:
                facts, is_done = self._settled(known), engine.hold(np.ones(1, i32))
            except CompileError as error:
                raise self._blamed(error) from None
            lanes, run = engine.divide(len(facts))
            review[lanes](known, facts, is_done, run)
            if engine.element(is_done, 0):
                return graph._replace(facts=facts)
            self._check(known, facts)
            literals = self._literals(on_host(facts), graph.clock)
            rows = engine.ints((graph.live + len(literals), WIDTH))
            engine.copy(literals, rows[graph.live :])
            graph = grown(engine, graph, rows, len(graph.labels), kept)
