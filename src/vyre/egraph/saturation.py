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

from vyre.egraph.columns import Columns, arranged, packed
from vyre.egraph.engine import Engine
from vyre.egraph.facts import Analyser
from vyre.egraph.matching import (
    BATCH,
    MATCHES_PER_BATCH,
    MAX_BATCHES,
    UNLIMITED,
    WORK_PER_ROW,
    Bounds,
    Found,
    Matcher,
)
from vyre.egraph.operators import Operators
from vyre.egraph.rows import MAX_ROWS
from vyre.egraph.small_saturation import Ledger, Stops, iterated
from vyre.errors import Code, InputError, LimitError, brief
from vyre.library import on_host

MAX_WORK = 400_000_000
# An iteration may write this many rows, or twice the graph's if that is more.
ROWS_PER_ITERATION = 1 << 22
# Nor does it write more than this many for each node that the graph may have.
_ROWS_PER_NODE = 64
# A search has room for this many new rows for each old one, and is repeated if it finds more.
_GROWTH = 256
_FIRST_BAN = 2  # Iterations.
_ENDLESS = 1 << 40  # The credit of a rule that only the limit on all work stops.
_MAX_SMALL_WORK = 1 << 30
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


class _Allowance(NamedTuple):
    """What each rule may do in an iteration that may write `budget` rows."""

    budget: int
    caps: Any
    credits: Any
    catches_up: Any  # Whether it is tried, and need not try the same matches again.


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
        self._budget = min(ROWS_PER_ITERATION, _ROWS_PER_NODE * limits.nodes)
        counts = np.zeros((4, len(matcher.sizes)), np.int64)
        self._matches, self._bans, self._banned_until, self._since = counts
        self._unbanned: _Allowance | None = None  # Kept for as long as no rule has been banned.

    def __iter__(self) -> Iterator[Columns]:
        self._stop_reason = self._reason(self._graph, self._graph.num_nodes > self._limits.nodes)
        try:
            if not self._stop_reason and self._needs_no_host():
                yield self._iterate_while_small()
            while not self._stop_reason:
                yield self._iterate()
        except _Stopped as stop:
            self._stop_reason = stop.args[0]

    def _needs_no_host(self) -> bool:
        """Facts, joins and the clock need the host in each iteration, and conditions its errors."""
        language, graph = self._matcher.book.language, self._graph
        needs = self._analyser or language.joins or language.conditions or self._deadline < math.inf
        return not needs and self._engine.is_small(graph.live, len(graph.labels))

    def _iterate_while_small(self) -> Columns:
        limits, matcher = self._limits, self._matcher
        matcher.admit(self._operators.count)
        budget, caps, credits, _ = self._allowance(self._budget)
        ledger = Ledger(matcher.sizes, caps, credits, self._since, self._matches)
        work, goal = min(limits.work, _MAX_SMALL_WORK), limits.goal or (0, 0)
        stops = Stops(limits.iterations, limits.nodes, work, budget, self._kept, *goal)
        self._graph, state = iterated(self._engine, self._graph, matcher, ledger, stops)
        self._iterations, self._work = state.iterations, state.work
        self._stop_reason = "saturated" if state.is_saturated else self._reason(self._graph, False)
        return self._graph

    def _iterate(self) -> Columns:
        self._iterations += 1
        self._matcher.admit(self._operators.count)
        found, catches_up = self._find()
        graph = self._applied(found)
        if is_full := graph.num_nodes > self._limits.nodes:
            found = self._sure_to_fit(found)
            if not found.most:
                raise _Stopped("max_nodes")
            graph = self._applied(found)
        if self._analyser:
            graph = self._analysed(self._analyser, graph, found)
        self._since[catches_up] = graph.clock
        self._matches += found.matches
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
            one, other = (self._engine.element(graph.labels, k) for k in limits.goal)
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
            named: dict[str, int] = {}
            for name, count in zip(self._matcher.names, counts.tolist(), strict=True):
                if count:
                    named[name] = named.get(name, 0) + count
            return named

        sizes = self._graph.num_nodes, self._graph.num_classes
        tables = by_name(self._matches), by_name(self._bans)
        work = min(self._work, self._limits.work)
        return Saturation(self._stop_reason, self._iterations, *sizes, *tables, work)

    def _search(self, bounds: Bounds, room: int) -> Found:
        """A kernel cannot read a clock, so it is given the work that should fit the time left."""
        if self._deadline == math.inf:
            return self._matcher.find(self._graph, bounds, room)
        while True:
            start = time.perf_counter()
            patience = int(min(self._rate * (self._deadline - start), MAX_BATCHES))
            patience = max(patience, _LEAST_PATIENCE)
            found = self._matcher.find(self._graph, bounds._replace(patience=patience), room)
            if found.effort <= patience:
                return found._replace(bounds=bounds)
            if (now := time.perf_counter()) >= self._deadline:
                raise _Stopped("seconds")
            self._rate = found.effort / (now - start)

    def _spend(self, batches: int) -> None:
        self._work += BATCH * batches
        if self._work > self._limits.work:
            raise _Stopped("max_work")

    def _bounds(self, caps: Any, credits: Any, quota: int = UNLIMITED) -> Bounds:
        # One more than may be spent, so that a rule which is given up there ends saturation.
        left = min((self._limits.work - self._work) // BATCH + 1, MAX_BATCHES)
        return Bounds(caps, credits, self._since, left, UNLIMITED, quota, self._graph.live)

    def _allowance(self, budget: int) -> _Allowance:
        if self._unbanned and self._unbanned.budget == budget:
            return self._unbanned
        is_active = self._banned_until < max(self._iterations, 1)
        fit = budget // self._matcher.sizes
        allowed = min(self._limits.matches, MAX_ROWS) << np.minimum(self._bans, 30)
        caps = np.where(is_active, np.minimum(allowed, fit), -1)
        credits = np.where(allowed <= fit, allowed, _ENDLESS)
        allowance = _Allowance(budget, caps, credits, is_active & ~self._matcher.reads_facts)
        self._unbanned = None if np.count_nonzero(self._bans) else allowance
        return allowance

    def _find(self) -> tuple[Found, Any]:
        """This iteration's matches, and the rules that have found all theirs.

        A ban is lifted early if no other rule has any.
        """
        live, budget = self._graph.live, max(self._budget, 2 * self._graph.live)
        while True:
            _, caps, credits, catches_up = self._allowance(budget)
            found = self._search(self._bounds(caps, credits), min(_GROWTH * live, budget // 2))
            if not found.is_spoilt:
                self._spend(found.effort)
            elif self._has_banned(found):
                continue
            if found.is_spoilt or found.most > budget:
                return self._rationed(np.where(caps < 0, -1, UNLIMITED), budget), []
            if found.most:
                return found, catches_up
            if self._unbanned or (caps >= 0).all():
                raise _Stopped("saturated")
            self._banned_until[:] = 0

    def _has_banned(self, found: Found) -> bool:
        """Charge for a spoilt search, and ban the rules that passed bounds of their own."""
        bounds = found.bounds
        shares = np.minimum((bounds.credits + bounds.rows) // MATCHES_PER_BATCH + 1, bounds.left)
        is_over = (found.matches > np.maximum(bounds.caps, 0)) | (found.batches > shares)
        is_explosive = is_over & (bounds.credits != _ENDLESS)
        self._spend(int(np.where(is_over, shares * is_explosive, found.batches).sum()))
        length = _FIRST_BAN << np.minimum(self._bans, 30)
        self._banned_until[is_explosive] = (self._iterations + length - 1)[is_explosive]
        self._bans += is_explosive
        self._unbanned = None
        return bool(is_explosive.any())

    def _rationed(self, caps: Any, budget: int) -> Found:
        """A share for each row and rule that keeps within `budget`, but at least one match."""
        quota, found, credits = 1, None, np.full(len(caps), _ENDLESS)
        while quota < UNLIMITED:
            more = self._search(self._bounds(caps, credits, quota), 0)
            self._spend(int(more.batches.sum()))
            if more.most > budget:
                break
            quota, found = 4 * quota, more
        return found or more

    def _sure_to_fit(self, found: Found) -> Found:
        """The matches at the oldest classes, as far as they would fit with no node in common."""
        room, caps = self._limits.nodes - self._graph.num_nodes, found.bounds.caps
        rows = int(np.searchsorted(on_host(found.added).cumsum(), room, "right")) - 1
        bounds = found.bounds._replace(credits=np.full(len(caps), _ENDLESS), rows=rows)
        return self._matcher.find(self._graph, bounds, 0)

    def _applied(self, found: Found) -> Columns:
        if (most := self._graph.live + found.most) > 4 * MAX_ROWS:
            message = f"an iteration may need {most:,} rows, and the limit is {4 * MAX_ROWS:,}"
            raise LimitError(Code.EGRAPH_LIMIT, message, "use fewer rules, or a lower max_nodes.")
        self._work += WORK_PER_ROW * most
        return self._matcher.applied(self._graph, found, self._kept)

    def _analysed(self, analyser: Analyser, graph: Columns, found: Found) -> Columns:
        try:
            return analyser.analysed(graph, self._kept)
        except InputError as error:
            if error.code != Code.CONFLICT:
                raise
            suspects, conflict = np.flatnonzero(found.matches).tolist(), error
        for rule in suspects:
            caps = np.where(np.arange(len(found.matches)) == rule, found.bounds.caps, -1)
            alone = self._matcher.find(self._graph, found.bounds._replace(caps=caps), 0)
            try:
                analyser.analysed(self._applied(alone), self._kept)
            except InputError as error:
                suspects, conflict = [rule], error
                break
        names = " and ".join(f"rule {brief(self._matcher.names[rule])}" for rule in suspects)
        raise InputError(conflict.code, f"after {names}, {conflict.message}", conflict.fix)
