"""Read the result of extraction: the chosen node of each class, children first."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from vyre.egraph.columns import Columns
from vyre.egraph.costs import FINITE, MAX_WORDS, TOO_LARGE, Cost, Prices
from vyre.egraph.engine import Engine
from vyre.egraph.extraction import cheapest
from vyre.egraph.operators import Operators
from vyre.egraph.rows import LEFT, LINK, NOTHING, OP, RIGHT, unfolded
from vyre.errors import Code, InputError, LimitError

_MAX_WORTH_WORDS = 1 << 27  # For all classes together.


class Choice(NamedTuple):
    """The root of a class's cheapest tree, and what the whole tree costs."""

    op: str
    children: tuple[int, ...]
    cost: Cost


class Choices:
    """The cheapest trees of one graph, whose rows are in order, under one set of prices."""

    def __init__(
        self, engine: Engine, graph: Columns, operators: Operators, prices: Prices
    ) -> None:
        self._engine, self._graph, self._prices = engine, graph, prices
        self._operators = list(operators.listed)
        self._rows = engine.read(graph.rows)
        self._most_words = min(MAX_WORDS, _MAX_WORTH_WORDS // len(graph.labels))
        self._solve(min(prices.words, self._most_words))

    def _solve(self, words: int) -> None:
        table = self._prices.table(words)
        self._worths, self._chosen = cheapest(
            self._engine, self._graph, table, len(self._operators)
        )

    def _widen_for(self, classes: Any) -> None:
        while (self._worths[classes, -1] == TOO_LARGE).any():
            words = self._worths.shape[1] - 2
            if (more := min(4 * words, self._most_words)) <= words:
                message = f"a tree's cost needs more than {32 * words:,} bits"
                fix = "use smaller costs or whole ones, or extract its parts."
                raise LimitError(Code.EGRAPH_LIMIT, message, fix)
            self._solve(more)

    def _reached(self, roots: Iterable[int]) -> Any:
        rows, chosen = memoryview(self._rows), memoryview(self._chosen)
        seen, todo = {NOTHING}, list(roots)
        while todo:
            if (owner := todo.pop()) not in seen:
                seen.add(owner)
                todo += rows[chosen[owner], LEFT], rows[chosen[owner], RIGHT]
        return np.array(sorted(seen)[1:], np.intp)

    def below(self, roots: list[int] | None) -> dict[int, Choice]:
        """The choices that `roots` need, or those of every class that has a tree."""
        self._widen_for(slice(None) if roots is None else roots)
        for root in roots or ():
            if self._worths[root, -1] != FINITE:
                message = f"class {root} has no term: each of its nodes is forbidden or endless"
                fix = "give its operators finite costs, or unite it with a term."
                raise InputError(Code.NO_TERM, message, fix)
        classes = np.flatnonzero(self._chosen >= 0) if roots is None else self._reached(roots)
        classes = classes[np.argsort(self._worths[classes, 0], kind="stable")]
        rows = self._rows[self._chosen[classes], OP : RIGHT + 1].tolist()
        costs = self._prices.costs(self._worths[classes])
        links, found = dict[int, tuple[int, int]](), dict[int, Choice]()
        for owner, (op, left, right), cost in zip(classes.tolist(), rows, costs, strict=True):
            if op == LINK:
                links[owner] = left, right
            else:
                name, arity = self._operators[op]
                found[owner] = Choice(name, unfolded(left, right, arity, links.__getitem__), cost)
        return found
