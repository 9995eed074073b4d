"""Apply rules until nothing changes or a limit is reached.

An iteration finds all matches in the graph as it stands, applies them together, and rebuilds.
Only new matches count here: those that would add a node or unite two classes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vyre.egraph.columns import Columns, arranged, grown, packed
from vyre.egraph.engine import Engine
from vyre.egraph.matching import UNLIMITED, Found, Matcher, Query
from vyre.egraph.rows import MAX_ROWS
from vyre.errors import Code, LimitError

# An iteration may write this many rows, or twice the graph's if that is more.
ROWS_PER_ITERATION = 1 << 22
# Nor does it write more than this many for each node that the graph may have.
_ROWS_PER_NODE = 64
# A search has room for this many new rows for each old one, and is repeated if it finds more.
_GROWTH = 256
_FIRST_BAN = 2  # Iterations.


@dataclass(frozen=True)
class Saturation:
    """What `EGraph.saturate` did. The two tables, by rule name, leave out zeros."""

    stop_reason: str
    iterations: int
    num_nodes: int
    num_classes: int
    matches: dict[str, int]
    bans: dict[str, int]


class Limits(NamedTuple):
    iterations: int
    nodes: int
    matches: int


class Saturator:
    """Iterate over it for the graph after each iteration, and then ask for its `report`."""

    def __init__(
        self, engine: Engine, graph: Columns, matcher: Matcher, operators: int, limits: Limits
    ) -> None:
        self._engine, self._graph, self._matcher = engine, graph, matcher
        self._operators, self._limits = operators, limits
        self._kept = len(graph.labels)  # The caller may know these ids, so they stay.
        self._iterations, self._stop_reason = 0, "max_iterations"
        counts = np.zeros((4, len(matcher.sizes)), np.int64)
        self._matches, self._bans, self._banned_until, self._since = counts

    def __iter__(self) -> Iterator[Columns]:
        if self._graph.num_nodes > self._limits.nodes:
            self._stop_reason = "max_nodes"
        while self._goes_on():
            self._iterations += 1
            if (found := self._find()) is None:
                self._stop_reason = "saturated"
                return
            graph, places = self._applied(found)
            if graph.num_nodes > self._limits.nodes:
                self._stop_reason, found = "max_nodes", self._sure_to_fit(found.query, places)
                if not found.totals.any():
                    return
                graph, _ = self._applied(found)
            if found.query.quota == UNLIMITED:
                self._since[found.query.caps >= 0] = graph.clock
            self._matches += found.totals
            if self._goes_on():
                self._graph = arranged(self._engine, graph, self._operators)
            else:
                self._graph = packed(self._engine, graph)
            yield self._graph

    def _goes_on(self) -> bool:
        return self._stop_reason == "max_iterations" and self._iterations < self._limits.iterations

    def report(self, names: list[str]) -> Saturation:
        def by_name(counts: Any) -> dict[str, int]:
            named: dict[str, int] = {}
            for rule in np.flatnonzero(counts).tolist():
                named[names[rule]] = named.get(names[rule], 0) + int(counts[rule])
            return named

        sizes = self._graph.num_nodes, self._graph.num_classes
        tables = by_name(self._matches), by_name(self._bans)
        return Saturation(self._stop_reason, self._iterations, *sizes, *tables)

    def _find(self) -> Found | None:
        """This iteration's matches. A ban is lifted early if no other rule has any."""
        graph, sizes = self._graph, self._matcher.sizes
        budget = min(ROWS_PER_ITERATION, _ROWS_PER_NODE * self._limits.nodes)
        budget = max(budget, 2 * graph.live)
        while True:
            is_active = self._banned_until < self._iterations
            allowed = min(self._limits.matches, MAX_ROWS) << np.minimum(self._bans, 30)
            caps = np.where(is_active, np.minimum(allowed, budget // sizes), -1)
            query = Query(caps, self._since, UNLIMITED, graph.live)
            found = self._matcher.find(graph, query, min(_GROWTH * graph.live, budget // 2))
            # Past its cap, a total depends on timing; that it is past does not.
            is_explosive = (found.totals > allowed) & (allowed <= budget // sizes)
            if is_explosive.any():
                length = _FIRST_BAN << np.minimum(self._bans, 30)
                self._banned_until[is_explosive] = (self._iterations + length - 1)[is_explosive]
                self._bans += is_explosive
            elif found.totals @ sizes > budget:
                return self._rationed(query, budget)
            elif found.totals.any():
                return found
            elif is_active.all():
                return None
            else:
                self._banned_until[:] = 0

    def _rationed(self, query: Query, budget: int) -> Found:
        """A share for each row and rule that keeps within `budget`, but at least one match."""
        uncapped = np.where(query.caps < 0, -1, UNLIMITED)
        found = self._matcher.find(self._graph, query._replace(caps=uncapped, quota=1), 0)
        while True:
            more = self._matcher.find(self._graph, query._replace(quota=4 * found.query.quota), 0)
            if more.totals @ self._matcher.sizes > budget:
                return found
            found = more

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
        rows, places, ids = self._matcher.joined(graph, found, graph.clock)
        return grown(self._engine, graph, rows, ids, self._kept), places
