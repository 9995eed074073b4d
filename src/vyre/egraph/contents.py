"""All that an e-graph holds, on the host and on its device, and when the device must run.

Changes wait in the staging until a question needs them. The resident graph is then brought only as
far as that question needs: rebuilt, flattened, or with its rows in order. Arguments are trusted.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from vyre.egraph import columns, incremental, serialized
from vyre.egraph.analysis import NO_ANALYSIS, Analysis
from vyre.egraph.choices import Choice, Choices
from vyre.egraph.columns import Columns
from vyre.egraph.costs import Cost, Costs, Prices, by_name
from vyre.egraph.engine import Engine
from vyre.egraph.facts import ROUND, Analyser
from vyre.egraph.matching import Matcher
from vyre.egraph.operators import Operators
from vyre.egraph.rows import (
    CLASS,
    FIRST_OPERATOR,
    LINK,
    NOTHING,
    OP,
    PRICE,
    UNPRICED,
    folded,
    new_rows,
    unfolded,
)
from vyre.egraph.rules import RuleBook
from vyre.egraph.saturation import Limits, Saturation, Saturator
from vyre.egraph.staging import Staging
from vyre.errors import Code, InputError
from vyre.library import enters_devices, on_host

_FIND_COST = 64  # Finding one id in Python takes as long as flattening the labels of so many.


class Contents:
    def __init__(self, engine: Engine, analysis: Analysis | None) -> None:
        self.engine, self.operators = engine, Operators()
        self.analyser = Analyser(engine, analysis, self.operators) if analysis else None
        self.links: set[int] = set()  # The ids of links' classes, which are not the caller's.
        self.own_costs: list[Cost] = []  # What a row's PRICE ranks.
        self._adopt(columns.empty(engine))

    def _adopt(self, graph: Columns) -> None:
        self.graph, self.staging = graph, Staging(graph)
        self._extracted: tuple[Any, Choices] | None = None
        self._present: list[str] | None = None

    def settled(self) -> Columns:
        if self.staging or (self._lacks_literals() and self.graph.table):
            self.rebuild()
        return self.graph

    def _lacks_literals(self) -> bool:
        return bool(self.analyser and self.analyser.lattice.folds) and self.graph.facts is None

    @enters_devices
    def arranged(self) -> Columns:
        if (graph := self.settled()).spans is None:
            with self.engine.device:
                hashes = graph.table is not None
                self._adopt(columns.arranged(self.engine, graph, self.operators.count, hashes))
        return self.graph

    def up_to_date(self, adds: bool = False) -> Staging:
        """The staging, once it can answer for all that has been added and united."""
        graph = self.graph
        if self.staging.blocks or graph.is_open or (adds and graph.table is None):
            self.rebuild()
        return self.staging

    def rebuild(self) -> None:
        self._close()
        if self._lacks_literals():
            self.analysed()

    @enters_devices
    def analysed(self) -> Columns:
        """The graph in order, with its facts if it has an analysis."""
        self._close()
        if self.analyser and self.graph.facts is None:
            with self.engine.device:
                self._adopt(self.analyser.analysed(self.graph, len(self.graph.labels)))
        return self.arranged()

    def fact(self, name: int) -> Any:
        if not self.analyser:
            fix = "make it with one, as in EGraph(analysis=vy.egraph.Constants())."
            raise InputError(Code.BAD_ANALYSIS, "the e-graph has no analysis", fix)
        facts, owner = self.analysed().facts, self.staging.find(name)
        if not (words := on_host(facts[owner : owner + 1])[0])[ROUND]:
            message = f"class {name} has no fact, as each of its nodes is endless"
            raise InputError(Code.NO_TERM, message, "unite it with a term.")
        return self.analyser.fact(words)

    @enters_devices
    def _close(self) -> None:
        engine, graph = self.engine, self.graph
        if not (self.staging or graph.table is None):
            return
        with engine.device:
            image, ids = self.staging.image(), self.staging.ids
            if not graph.is_open and incremental.is_few(engine, graph, len(image)):
                # Repairing writes in place, so the graph is open for as long as it runs.
                self._adopt(incremental.opened(engine, graph, image, ids))
                self._adopt(incremental.repaired(engine, graph, self.graph))
                if not self.graph.is_open:
                    return
                image = image[:0]
            self._adopt(columns.rebuilt(engine, self.graph, image, ids))

    def names(self) -> list[str]:
        """The operators that have nodes. Rules may have named others."""
        graph = self.arranged()
        if self._present is None:
            ops = np.flatnonzero(np.bincount(on_host(graph.rows)[:, OP])).tolist()
            self._present = [self.operators.listed[op][0] for op in ops if op != LINK]
        return self._present

    def _link(self, left: int, right: int) -> int:
        self.links.add(link := self.staging.add(LINK, left, right))
        return link

    def add(self, name: str, children: Sequence[int]) -> int:
        op = self.operators[name, len(children)]
        return self.staging.add(op, *folded(children, self._link, NOTHING))

    def add_many(self, count: int, names: Sequence[str], children: Sequence[Any]) -> Any:
        def link(left: Any, right: Any) -> Any:
            links = self.staging.add_many(count, LINK, left, right)
            self.links.update(links.tolist())
            return links

        ops = [self.operators[name, len(children)] for name in names]
        return self.staging.add_many(count, ops, *folded(children, link, NOTHING))

    @enters_devices
    def find_many(self, ids: Any) -> Any:
        if not self.settled().is_flat and ids.size * _FIND_COST < self.staging.ids:
            found = [self.staging.find(k) for k in ids.ravel().tolist()]
            return np.array(found, np.int32).reshape(ids.shape)
        if not self.graph.is_flat:
            with self.engine.device:
                self._adopt(columns.flat(self.engine, self.graph))
        return np.asarray(self.staging.labels)[ids]

    @enters_devices
    def saturate(self, book: RuleBook, limits: Limits) -> Saturation:
        engine, graph, analyser = self.engine, self.analysed(), self.analyser
        codes = [self.operators[op] for op in book.operators]
        with engine.device:
            matcher = Matcher(engine, book, codes, analyser.lattice if analyser else NO_ANALYSIS)
            saturator = Saturator(engine, graph, matcher, self.operators, analyser, limits)
            try:
                for grown in saturator:
                    self._adopt(grown)
            finally:
                if self.graph.live > self.graph.num_nodes:
                    rows = on_host(self.graph.rows)
                    self.links.update(rows[rows[:, OP] == LINK, CLASS].tolist())
        return saturator.report()

    @enters_devices
    def choose(self, wanted: list[int] | None, costs: Costs, dag: bool) -> dict[int, Choice]:
        given, graph = by_name(costs, () if costs is None else self.names()), self.arranged()
        key = given, [type(cost) for cost in given.values()]
        with self.engine.device:
            if self._extracted is None or self._extracted[0] != key:
                names = [name for name, _ in self.operators.listed[FIRST_OPERATOR:]]
                prices = Prices(names, given, self.own_costs)
                self._extracted = key, Choices(self.engine, graph, self.operators, prices)
            choices, roots = self._extracted[1], wanted and [self.staging.find(k) for k in wanted]
            return choices.shared(roots or []) if dag else choices.below(roots)

    def entries(self) -> Iterator[serialized.Entry]:
        rows = on_host(self.arranged().rows)[:, : PRICE + 1].tolist()
        links = {owner: (left, right) for op, left, right, owner, _ in rows if op == LINK}
        for op, left, right, owner, price in rows:
            if op != LINK:
                name, arity = self.operators.listed[op]
                cost = 1.0 if price == UNPRICED else self.own_costs[price]
                children = unfolded(left, right, arity, links.__getitem__)
                yield serialized.Entry(owner, name, children, cost)

    def load(self, entries: Sequence[serialized.Entry]) -> None:
        """Fill an empty graph with a file's nodes, leaving their classes as they are."""
        self.own_costs = sorted({entry.cost for entry in entries})
        ranks = {cost: rank for rank, cost in enumerate(self.own_costs)}
        first_link = max((entry.owner for entry in entries), default=NOTHING) + 1
        links: dict[tuple[int, int], int] = {}

        def link(left: int, right: int) -> int:
            return links.setdefault((left, right), first_link + len(links))

        rows = [
            (self.operators[op, len(below)], *folded(below, link, NOTHING), owner, ranks[cost])
            for owner, op, below, cost in entries
        ]
        rows += [(LINK, *pair, owner, UNPRICED) for pair, owner in links.items()]
        self.links.update(links.values())
        ops, lefts, rights, owners, prices = np.array(rows, np.int32).reshape(-1, PRICE + 1).T
        image = new_rows(ops, lefts, rights, owners, len(rows))
        image[:, PRICE] = prices
        self._adopt(columns.as_given(self.engine, image, first_link + len(links), len(links)))

    @enters_devices
    def saved(self) -> tuple[Any, ...]:
        """What `restore` takes. It shares nothing that can change with this graph."""
        engine, graph = self.engine, self.settled()
        with engine.device:
            hashes, graph = graph.table is not None, columns.packed(engine, graph, hashes=False)
        graph = graph._replace(rows=on_host(graph.rows), labels=on_host(graph.labels).copy())
        operators = self.operators.listed[FIRST_OPERATOR:]
        return graph, hashes, operators, {*self.links}, self.own_costs

    @enters_devices
    def restore(self, saved: Sequence[Any]) -> None:
        graph, hashes, operators, self.links, self.own_costs = saved
        for op in operators:
            self.operators.__missing__(op)
        engine = self.engine
        with engine.device:
            graph = graph._replace(labels=engine.hold(graph.labels))
            self._adopt(columns.with_rows(engine, graph, engine.hold(graph.rows), hashes))
