"""Read the result of extraction: the chosen node of each class, children first."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from vyre.egraph import sharing
from vyre.egraph.columns import Columns
from vyre.egraph.costs import FINITE, INFINITE, MAX_WORDS, TOO_LARGE, Cost, Prices
from vyre.egraph.engine import Engine
from vyre.egraph.extraction import cheapest
from vyre.egraph.operators import Operators
from vyre.egraph.rows import LEFT, LINK, NOTHING, OP, RIGHT, unfolded
from vyre.errors import Code, InputError, LimitError
from vyre.library import on_host

_MAX_WORTH_WORDS = 1 << 27  # For all classes together.


class Choice(NamedTuple):
    """The root of a class's term, and what the whole tree costs; in a DAG, what the node does."""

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
        self._rows = on_host(graph.rows)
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

    def _reached(self, roots: list[int], choices: Any) -> Any:
        """The classes that `roots` need, children first."""
        rows, chosen = memoryview(self._rows), memoryview(choices)
        seen, found, todo = {NOTHING}, [], list(roots)
        while todo:
            if (owner := todo.pop()) < 0:
                found.append(~owner)
            elif owner not in seen:
                seen.add(owner)
                todo += ~owner, rows[chosen[owner], RIGHT], rows[chosen[owner], LEFT]
        return np.array(found, np.intp)

    def _listed(self, classes: Any, chosen: Any, costs: Iterable[Cost]) -> dict[int, Choice]:
        rows = self._rows[chosen[classes], OP : RIGHT + 1].tolist()
        links, found = dict[int, tuple[int, int]](), dict[int, Choice]()
        for owner, (op, left, right), cost in zip(classes.tolist(), rows, costs, strict=True):
            if op == LINK:
                links[owner] = left, right
            else:
                name, arity = self._operators[op]
                found[owner] = Choice(name, unfolded(left, right, arity, links.__getitem__), cost)
        return found

    def _check(self, roots: list[int]) -> None:
        for root in roots:
            if self._worths[root, -1] == INFINITE:
                message = f"class {root} has no term: each of its nodes is forbidden or endless"
                fix = "give its operators finite costs, or unite it with a term."
                raise InputError(Code.NO_TERM, message, fix)

    def below(self, roots: list[int] | None) -> dict[int, Choice]:
        """The cheapest trees of `roots`, or of every class that has one."""
        self._widen_for(slice(None) if roots is None else roots)
        self._check(roots or [])
        chosen = self._chosen
        classes = np.flatnonzero(chosen >= 0) if roots is None else self._reached(roots, chosen)
        classes = classes[np.lexsort((classes, self._worths[classes, 0]))]
        return self._listed(classes, chosen, self._prices.costs(self._worths[classes]))

    def shared(self, roots: list[int]) -> dict[int, Choice]:
        """Terms for `roots` that are cheap when each class is paid for once."""
        self._check(roots)
        if not roots:
            return {}
        try:
            self._widen_for(slice(None))
            worths, trees = self._worths, self._chosen
        except LimitError:  # Any trees will do to start from.
            free = self._prices.table(1, is_free=True)
            worths, trees = cheapest(self._engine, self._graph, free, len(self._operators))
        kinds, has_term = self._prices.kinds(self._rows), worths[:, -1] == FINITE
        is_usable = has_term[self._rows[:, LEFT]] & has_term[self._rows[:, RIGHT]]
        costs = np.where(is_usable, self._prices.doubles()[kinds], np.inf)
        order = np.flatnonzero(trees >= 0)
        order = order[np.argsort(worths[order, 0], kind="stable")]
        chosen = sharing.shared(self._engine, self._graph, costs, trees, order, sorted({*roots}))
        classes = self._reached(roots, chosen)
        return self._listed(classes, chosen, map(self._prices.cost, kinds[chosen[classes]]))
