"""Apply rules until nothing changes, a goal is met or a limit is reached.

An iteration finds all matches in the graph as it stands, applies them together, and rebuilds.
Only new matches count here: those that would add a node or unite two classes.

How far a rule gets past one of its bounds depends on timing, but whether it passes one does not. So
such a rule is charged a fixed amount of work, and nothing but `seconds` depends on timing.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vyre.egraph.columns import Columns, arranged, grown, packed
from vyre.egraph.engine import Engine
from vyre.egraph.facts import Analyser
from vyre.egraph.matching import BATCH, CAP, MAX_BATCHES, SINCE, UNLIMITED, Found, Matcher, Query
from vyre.egraph.operators import Operators
from vyre.egraph.rows import MAX_ROWS
from vyre.errors import Code, InputError, LimitError, brief

MAX_WORK = 400_000_000
# An iteration may write this many rows, or twice the graph's if that is more.
ROWS_PER_ITERATION = 1 << 22
# Nor does it write more than this many for each node that the graph may have.
_ROWS_PER_NODE = 64
# A search has room for this many new rows for each old one, and is repeated if it finds more.
_GROWTH = 256
_FIRST_BAN = 2  # Iterations.
_WORK_PER_MATCH = 64  # A rule may do so much for each match that it may have, and for each row.
_WORK_PER_ROW = 16  # Of a rebuild.
_LEAST_PATIENCE = 64  # Batches.


@dataclass(frozen=True)
class Saturation:
    """What `EGraph.saturate` did. The two tables, by rule name, leave out zeros."""

    stop_reason: str
    iterations: int
    num_nodes: int
    num_classes: int
    matches: dict[str, int]
    bans: dict[str, int]
    work: int


class Limits(NamedTuple):
    iterations: int
    nodes: int
    matches: int
    work: int
    seconds: float
    goal: tuple[int, int] | None


class _Stopped(Exception):
    """A search could not finish. The argument is the reason."""


class Saturator:
    """Iterate over it for the graph after each iteration, and then ask for its `report`."""

    def __init__(
        self,
        engine: Engine,
        graph: Columns,
        matcher: Matcher,
        operators: Operators,
        analyser: Analyser | None,
        limits: Limits,
    ) -> None:
        self._engine, self._graph, self._matcher = engine, graph, matcher
        self._operators, self._analyser, self._limits = operators, analyser, limits
        self._kept = len(graph.labels)  # The caller may know these ids, so they stay.
        self._iterations, self._work, self._stop_reason = 0, 0, ""
        self._deadline, self._rate = time.perf_counter() + limits.seconds, 0.0
        counts = np.zeros((4, len(matcher.sizes)), np.int64)
        self._matches, self._bans, self._banned_until, self._since = counts

    def __iter__(self) -> Iterator[Columns]:
        self._stop_reason = self._reason(self._graph, self._graph.num_nodes > self._limits.nodes)
        try:
            while not self._stop_reason:
                yield self._iterate()
        except _Stopped as stop:
            self._stop_reason = stop.args[0]

    def _iterate(self) -> Columns:
        self._iterations += 1
        self._matcher.admit(self._operators.count)
        found = self._find()
        graph, places = self._applied(found)
        if is_full := graph.num_nodes > self._limits.nodes:
            found = self._sure_to_fit(found.query, places)
            if not found.totals.any():
                raise _Stopped("max_nodes")
            graph, _ = self._applied(found)
        if self._analyser:
            graph = self._analysed(self._analyser, graph, found)
        if found.query.quota == UNLIMITED:
            self._since[(found.query.bounds[:, CAP] >= 0) & ~self._matcher.reads_facts] = (
                graph.clock
            )
        self._matches += found.totals
        self._stop_reason = self._reason(graph, is_full or graph.num_nodes > self._limits.nodes)
        if self._stop_reason and graph.spans is None:
            self._graph = packed(self._engine, graph)
        else:
            self._graph = arranged(self._engine, graph, self._operators.count)
        return self._graph

    def _reason(self, graph: Columns, is_full: bool) -> str:
        """Why not to start another iteration, or nothing."""
        limits = self._limits
        if limits.goal:
            one, other = (self._engine.read(graph.labels[k : k + 1])[0] for k in limits.goal)
            if one == other:
                return "goal"
        if is_full:
            return "max_nodes"
        if self._iterations >= limits.iterations:
            return "max_iterations"
        if self._work >= limits.work:
            return "max_work"
        return "seconds" if time.perf_counter() >= self._deadline else ""

    def report(self) -> Saturation:
        def by_name(counts: Any) -> dict[str, int]:
            named, names = dict[str, int](), self._matcher.names
            for rule in np.flatnonzero(counts).tolist():
                named[names[rule]] = named.get(names[rule], 0) + int(counts[rule])
            return named

        sizes = self._graph.num_nodes, self._graph.num_classes
        tables = by_name(self._matches), by_name(self._bans)
        work = min(self._work, self._limits.work)
        return Saturation(self._stop_reason, self._iterations, *sizes, *tables, work)

    def _search(self, query: Query, room: int) -> Found:
        """A kernel cannot read a clock, so it is given the work that should fit the time left."""
        if self._deadline == math.inf:
            return self._matcher.find(self._graph, query, room)
        while True:
            start = time.perf_counter()
            patience = int(min(self._rate * (self._deadline - start), MAX_BATCHES))
            patience = max(patience, _LEAST_PATIENCE)
            found = self._matcher.find(self._graph, query, room, patience)
            if found.effort <= patience:
                return found
            if (now := time.perf_counter()) >= self._deadline:
                raise _Stopped("seconds")
            self._rate = found.effort / (now - start)

    def _spend(self, batches: Any) -> None:
        self._work += BATCH * int(batches.sum())
        if self._work > self._limits.work:
            raise _Stopped("max_work")

    def _batches_left(self) -> int:
        """One more than may be spent, so that a rule which is given up there ends saturation."""
        return min((self._limits.work - self._work) // BATCH + 1, MAX_BATCHES)

    def _query(self, caps: Any, shares: Any, quota: int) -> Query:
        bounds = np.empty((len(caps), SINCE + 1), np.int32)
        bounds.T[:] = caps, shares, self._since
        return Query(bounds, quota, self._graph.live)

    def _find(self) -> Found:
        """This iteration's matches. A ban is lifted early if no other rule has any."""
        graph, sizes = self._graph, self._matcher.sizes
        budget = min(ROWS_PER_ITERATION, _ROWS_PER_NODE * self._limits.nodes)
        budget = max(budget, 2 * graph.live)
        while True:
            is_active, left = self._banned_until < self._iterations, self._batches_left()
            allowed = min(self._limits.matches, MAX_ROWS) << np.minimum(self._bans, 30)
            may_ban = allowed <= budget // sizes
            caps = np.minimum(allowed, budget // sizes)
            fair = np.minimum((caps + graph.live) * _WORK_PER_MATCH // BATCH + 1, left)
            shares = np.where(may_ban, fair, left)
            query = self._query(np.where(is_active, caps, -1), shares, UNLIMITED)
            found = self._search(query, min(_GROWTH * graph.live, budget // 2))
            is_over = (found.totals > caps) | (found.batches > shares)
            self._spend(np.where(is_over, fair * may_ban, found.batches))
            if (is_explosive := is_over & may_ban).any():
                length = _FIRST_BAN << np.minimum(self._bans, 30)
                self._banned_until[is_explosive] = (self._iterations + length - 1)[is_explosive]
                self._bans += is_explosive
            elif is_over.any() or found.totals @ sizes > budget:
                return self._rationed(np.where(is_active, UNLIMITED, -1), budget)
            elif found.totals.any():
                return found
            elif is_active.all():
                raise _Stopped("saturated")
            else:
                self._banned_until[:] = 0

    def _rationed(self, caps: Any, budget: int) -> Found:
        """A share for each row and rule that keeps within `budget`, but at least one match."""
        quota, found = 1, None
        while quota < UNLIMITED:
            shares = np.full(len(caps), self._batches_left())
            more = self._search(self._query(caps, shares, quota), 0)
            self._spend(more.batches)
            if more.totals @ self._matcher.sizes > budget:
                break
            quota, found = 4 * quota, more
        return found or more

    def _sure_to_fit(self, query: Query, places: Any) -> Found:
        """The matches at the oldest classes, as far as they would fit with no node in common."""
        room = self._limits.nodes - self._graph.num_nodes
        rows = int(np.searchsorted(self._engine.read(places), room, side="right")) - 1
        return self._matcher.find(self._graph, query._replace(rows=rows), 0)

    def _applied(self, found: Found) -> tuple[Columns, Any]:
        """The next graph, and how many rows were added before those of each old row."""
        graph = self._graph._replace(clock=self._graph.clock + 1)
        if (most := graph.live + int(found.totals @ self._matcher.sizes)) > 4 * MAX_ROWS:
            message = f"an iteration may need {most:,} rows, and the limit is {4 * MAX_ROWS:,}"
            raise LimitError(Code.EGRAPH_LIMIT, message, "use fewer rules, or a lower max_nodes.")
        self._work += _WORK_PER_ROW * most
        rows, places, ids = self._matcher.joined(graph, found, graph.clock)
        return grown(self._engine, graph, rows, ids, self._kept), places

    def _analysed(self, analyser: Analyser, graph: Columns, found: Found) -> Columns:
        try:
            return analyser.analysed(graph, self._kept)
        except InputError as error:
            if error.code != Code.CONFLICT:
                raise
            suspects, conflict = np.flatnonzero(found.totals).tolist(), error
        for rule in suspects:
            bounds = found.query.bounds.copy()
            bounds[np.arange(len(bounds)) != rule, CAP] = -1
            alone = self._matcher.find(self._graph, found.query._replace(bounds=bounds), 0)
            try:
                analyser.analysed(self._applied(alone)[0], self._kept)
            except InputError as error:
                suspects, conflict = [rule], error
                break
        names = " and ".join(f"rule {brief(self._matcher.names[rule])}" for rule in suspects)
        raise InputError(conflict.code, f"after {names}, {conflict.message}", conflict.fix)
