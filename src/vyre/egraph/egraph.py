"""The e-graph that users hold: it checks their arguments, and decides when the device must run."""

from __future__ import annotations

import functools
import math
import numbers
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from vyre.egraph import columns, mending, serialized, terms
from vyre.egraph.choices import Choice, Choices
from vyre.egraph.columns import Columns
from vyre.egraph.costs import Cost, Costs, Prices, by_name
from vyre.egraph.engine import Engine
from vyre.egraph.matching import Matcher
from vyre.egraph.operators import Operators, name_of
from vyre.egraph.rows import (
    CLASS,
    FIRST_OPERATOR,
    LINK,
    MAX_ROWS,
    NOTHING,
    OP,
    PRICE,
    UNPRICED,
    folded,
    new_rows,
    unfolded,
)
from vyre.egraph.rules import Rule, checked_rules, rule_book
from vyre.egraph.saturation import Limits, Saturation, Saturator
from vyre.egraph.staging import Staging
from vyre.egraph.terms import Node
from vyre.errors import ArgumentError, Code, InputError, brief
from vyre.runtime import container, registry
from vyre.runtime.device import Device, enters_devices

_FIND_COST = 64  # Finding one id in Python takes as long as flattening the labels of so many.

Method = TypeVar("Method", bound=Callable[..., Any])


def _alone(method: Method) -> Method:
    """Calls from several threads take turns, as even those that only ask may move the rows."""

    @functools.wraps(method)
    def locked(self: EGraph, *args: Any, **options: Any) -> Any:
        with self._lock:
            return method(self, *args, **options)

    return cast(Method, locked)


class EGraph:
    """Classes of equal terms, resident on `device`: by default, where a launch would now run."""

    def __init__(self, device: str | Device | None = None) -> None:
        engine = Engine(registry.current()[0] if device is None else registry.device(device))
        self.roots: list[int] = []
        self._engine, self._operators = engine, Operators()
        self._links: set[int] = set()  # The ids of links' classes, which are not the caller's.
        self._own_costs: list[Cost] = []  # What a row's PRICE ranks.
        self._lock = threading.RLock()
        self._adopt(columns.empty(engine))

    @_alone
    @enters_devices
    def __getstate__(self) -> tuple[Any, ...]:
        """What `pickle` and `copy` take. It shares nothing that can change with this graph."""
        engine, graph = self._engine, self._settled()
        with engine.device:
            hashes, graph = graph.table is not None, columns.packed(engine, graph, hashes=False)
        graph = graph._replace(
            rows=engine.read(graph.rows), labels=engine.read(graph.labels).copy()
        )
        operators = self._operators.listed[FIRST_OPERATOR:]
        tables = [*self.roots], {*self._links}, self._own_costs
        return engine.device.name, graph, hashes, operators, *tables

    @enters_devices
    def __setstate__(self, state: tuple[Any, ...]) -> None:
        EGraph.__init__(self, state[0])
        _, graph, hashes, operators, self.roots, self._links, self._own_costs = state
        for op in operators:
            self._operators.__missing__(op)
        engine = self._engine
        with engine.device:
            graph = graph._replace(labels=engine.hold(graph.labels))
            self._adopt(columns.with_rows(engine, graph, engine.hold(graph.rows), hashes))

    def __repr__(self) -> str:
        return f"<vyre EGraph on {self._engine.device.name}>"

    def _adopt(self, graph: Columns) -> None:
        self._graph, self._staging = graph, Staging(self._engine, graph)
        self._extracted: tuple[Any, Choices] | None = None
        self._present: list[str] | None = None

    def _names(self) -> list[str]:
        """The operators that have nodes. Rules may have named others."""
        graph = self._arranged()
        if self._present is None:
            ops = np.flatnonzero(np.bincount(self._engine.read(graph.rows)[:, OP])).tolist()
            self._present = [self._operators.listed[op][0] for op in ops if op != LINK]
        return self._present

    def _settled(self) -> Columns:
        if self._staging:
            self.rebuild()
        return self._graph

    @enters_devices
    def _arranged(self) -> Columns:
        if (graph := self._settled()).spans is None:
            with self._engine.device:
                hashes = graph.table is not None
                self._adopt(columns.arranged(self._engine, graph, self._operators.count, hashes))
        return self._graph

    @property
    @_alone
    def num_nodes(self) -> int:
        return self._settled().num_nodes

    @property
    @_alone
    def num_classes(self) -> int:
        return self._settled().num_classes

    @property
    @_alone
    def nbytes(self) -> int:
        """The size of the resident arrays."""
        return self._settled().nbytes

    def _id(self, value: Any) -> int:
        if type(value) is not int:
            if isinstance(value, bool) or not isinstance(value, numbers.Integral):
                fix = "pass the id that add returned."
                raise ArgumentError(Code.ARGUMENT_TYPE, f"{brief(value)} is not a class id", fix)
            value = int(value)
        if not NOTHING < value < self._staging.ids or value in self._links:
            fix = "use an id that this graph gave out."
            raise InputError(Code.NO_SUCH_CLASS, f"the e-graph has no class {brief(value)}", fix)
        return int(value)

    def _ids(self, values: Any) -> Any:
        if not _is_many(values):
            return np.array(self._id(values))
        ids = np.asarray(values) if hasattr(values, "__array__") else None
        if ids is None or ids.dtype.kind not in "iu" or np.ma.is_masked(values):
            return np.array([self._id(value) for value in values], np.int32)
        if ids.size:
            links = self._links.intersection(ids.ravel().tolist()) if self._links else ()
            for suspect in ids.min(), ids.max(), *links:
                self._id(suspect)
        return ids

    def _listed_ids(self, values: Any) -> list[int]:
        return list(np.ravel(self._ids(_listed(values))).tolist())

    def _up_to_date(self, adds: bool = False) -> Staging:
        """The staging, once it can answer for all that has been added and united."""
        graph = self._graph
        if self._staging.blocks or graph.is_open or (adds and graph.table is None):
            self.rebuild()
        return self._staging

    def _link(self, left: int, right: int) -> int:
        self._links.add(link := self._staging.add(LINK, left, right))
        return link

    def _add(self, name: str, children: Sequence[int]) -> int:
        op = self._operators[name, len(children)]
        return self._staging.add(op, *folded(children, self._link, NOTHING))

    @_alone
    def add(self, term: str) -> int:
        """The class of a term such as "(+ a (* b 2))", which is added if it is new."""
        if not isinstance(term, str):
            fix = 'write it as "(+ a 2)", or use add_node.'
            raise ArgumentError(Code.ARGUMENT_TYPE, f"{brief(term)} is not a term's text", fix)
        nodes, found = terms.parse(term, "<term>").nodes, list[int]()
        self._up_to_date(adds=True)
        for name, children in nodes:
            found.append(self._add(name, [found[child] for child in children]))
        return found[-1]

    @_alone
    def add_node(self, op: str | int, *children: int) -> int:
        """The class of one node, whose children are class ids."""
        name, find = name_of(op), self._up_to_date(adds=True).find
        return self._add(name, [find(self._id(child)) for child in children])

    @_alone
    def add_nodes(self, op: Any, *children: Any) -> Any:
        """An array of ids for many nodes of one arity. Each argument is one value, or one each."""
        names = [name_of(each) for each in op] if _is_many(op) else [name_of(op)]
        below = [self._ids(child) for child in children]
        count = _common_length(np.empty(len(names) if _is_many(op) else ()), *below)

        def link(left: Any, right: Any) -> Any:
            links = self._staging.add_many(count, LINK, left, right)
            self._links.update(links.tolist())
            return links

        ops = [self._operators[name, len(children)] for name in names]
        return self._staging.add_many(count, ops, *folded(below, link, NOTHING))

    @_alone
    def union(self, a: Any, b: Any) -> Any:
        """Unite two classes and return their id, or unite arrays of them pair by pair."""
        if not (_is_many(a) or _is_many(b)):
            return self._up_to_date().union(self._id(a), self._id(b))
        pairs = self._ids(a), self._ids(b)
        self._staging.union_many(_common_length(*pairs), *pairs)
        return None

    @_alone
    @enters_devices
    def find(self, id: Any) -> Any:
        """The smallest id in the class. Given an array, this rebuilds and returns an array."""
        if not _is_many(id):
            return self._up_to_date().find(self._id(id))
        ids = self._ids(id)
        if not self._settled().is_flat and ids.size * _FIND_COST < self._staging.ids:
            found = [self._staging.find(k) for k in ids.ravel().tolist()]
            return np.array(found, np.int32).reshape(ids.shape)
        if not self._graph.is_flat:
            with self._engine.device:
                self._adopt(columns.flat(self._engine, self._graph))
        return np.asarray(self._staging.labels)[ids]

    @_alone
    @enters_devices
    def rebuild(self) -> None:
        """Unite the classes of nodes that have the same operator and equal children."""
        engine, graph = self._engine, self._graph
        if not (self._staging or graph.table is None):
            return
        with engine.device:
            image, ids = self._staging.image(), self._staging.ids
            if not graph.is_open and mending.is_few(engine, graph, len(image)):
                # Mending writes in place, so the graph is open for as long as it runs.
                self._adopt(mending.opened(engine, graph, image, ids))
                self._adopt(mending.mended(engine, graph, self._graph))
                if not self._graph.is_open:
                    return
                image = image[:0]
            self._adopt(columns.rebuilt(engine, self._graph, image, ids))

    @_alone
    @enters_devices
    def saturate(
        self,
        rules: Iterable[Rule],
        max_iterations: int = 100,
        max_nodes: int = 1_000_000,
        *,
        match_limit: float | None = None,
    ) -> Saturation:
        """Apply `rules` until they add nothing, or until a limit stops them.

        A rule with more than `match_limit` new matches in an iteration sits some iterations out.
        """
        book = rule_book(checked_rules(rules))
        max_nodes = _limit("max_nodes", max_nodes, 0)
        match_limit = max(max_nodes // 4, 1) if match_limit is None else match_limit
        iterations = _limit("max_iterations", max_iterations, 0)
        limits = Limits(iterations, max_nodes, _limit("match_limit", match_limit, 1))
        self.rebuild()
        engine, graph = self._engine, self._arranged()
        codes, operators = [self._operators[op] for op in book.operators], self._operators.count
        with engine.device:
            matcher = Matcher(engine, book, codes, operators)
            saturator = Saturator(engine, graph, matcher, operators, limits)
            try:
                for grown in saturator:
                    self._adopt(grown)
            finally:
                if self._graph.live > self._graph.num_nodes:
                    rows = engine.read(self._graph.rows)
                    self._links.update(rows[rows[:, OP] == LINK, CLASS].tolist())
        return saturator.report(book.names)

    @_alone
    @enters_devices
    def choose(self, roots: Iterable[int] | None = None, costs: Costs = None) -> dict[int, Choice]:
        """The cheapest node of each class that `roots` need, or of every class; children first."""
        wanted = None if roots is None else self._listed_ids(roots)
        given, graph = by_name(costs, () if costs is None else self._names()), self._arranged()
        key = given, [type(cost) for cost in given.values()]
        with self._engine.device:
            if self._extracted is None or self._extracted[0] != key:
                names = [name for name, _ in self._operators.listed[FIRST_OPERATOR:]]
                prices = Prices(names, given, self._own_costs)
                self._extracted = key, Choices(self._engine, graph, self._operators, prices)
            return self._extracted[1].below(wanted and [self._staging.find(k) for k in wanted])

    @_alone
    def extract(self, id: int, costs: Costs = None) -> tuple[Cost, str]:
        """The least cost of a tree in the class, and its text. By default each node costs 1."""
        choices, root = self.choose([self._id(id)], costs), self.find(id)
        return choices[root].cost, terms.write(choices, root)

    def _entries(self) -> Iterator[serialized.Entry]:
        rows = self._engine.read(self._arranged().rows)[:, : PRICE + 1].tolist()
        links = {owner: (left, right) for op, left, right, owner, _ in rows if op == LINK}
        for op, left, right, owner, price in rows:
            if op != LINK:
                name, arity = self._operators.listed[op]
                cost = 1.0 if price == UNPRICED else self._own_costs[price]
                children = unfolded(left, right, arity, links.__getitem__)
                yield serialized.Entry(owner, name, children, cost)

    @_alone
    def classes(self) -> dict[int, list[Node]]:
        """The nodes of every class, in order of id."""
        classes: dict[int, list[Node]] = {}
        for owner, op, children, _ in self._entries():
            classes.setdefault(owner, []).append(Node(op, children))
        return classes

    @classmethod
    def from_json(cls, path: container.FilePath, device: str | Device | None = None) -> EGraph:
        """Read an egraph-serialize file. Its classes stay as they are until the first rebuild."""
        entries, roots = serialized.read(container.file_name(path))
        self = cls(device)
        self.roots, self._own_costs = roots, sorted({entry.cost for entry in entries})
        ranks = {cost: rank for rank, cost in enumerate(self._own_costs)}
        first_link = max((entry.owner for entry in entries), default=NOTHING) + 1
        links: dict[tuple[int, int], int] = {}

        def link(left: int, right: int) -> int:
            return links.setdefault((left, right), first_link + len(links))

        rows = [
            (self._operators[op, len(below)], *folded(below, link, NOTHING), owner, ranks[cost])
            for owner, op, below, cost in entries
        ]
        rows += [(LINK, *pair, owner, UNPRICED) for pair, owner in links.items()]
        self._links.update(links.values())
        ops, lefts, rights, owners, prices = np.array(rows, np.int32).reshape(-1, PRICE + 1).T
        image = new_rows(ops, lefts, rights, owners, len(rows))
        image[:, PRICE] = prices
        self._adopt(columns.as_given(self._engine, image, first_link + len(links), len(links)))
        return self

    @_alone
    def to_json(self, path: container.FilePath, costs: Costs = None) -> None:
        """Write an egraph-serialize file, with `roots` as its root classes."""
        name, entries = container.file_name(path), list(self._entries())
        given = by_name(costs, [entry.op for entry in entries])
        priced = (
            entry
            if entry.cost == math.inf
            else entry._replace(cost=given.get(entry.op, entry.cost))
            for entry in entries
        )
        serialized.write(name, priced, [self.find(root) for root in self._listed_ids(self.roots)])


def _is_many(value: Any) -> bool:
    return isinstance(value, (list, tuple, range)) or getattr(value, "ndim", 0) > 0


def _listed(values: Any) -> Any:
    is_whole = isinstance(values, str) or hasattr(values, "ndim")
    return list(values) if isinstance(values, Iterable) and not is_whole else values


def _common_length(*arrays: Any) -> int:
    shapes = {array.shape for array in arrays} - {()} or {(1,)}
    if len(shapes) > 1 or len(min(shapes)) > 1:
        message = f"the arguments have the shapes {', '.join(map(str, sorted(shapes)))}"
        fix = "give single values, or lists and flat arrays of one length."
        raise ArgumentError(Code.BAD_SHAPE, message, fix)
    return int(shapes.pop()[0])


def _limit(name: str, value: Any, least: int) -> int:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not value >= least or (value != math.inf and value != int(value)):
        fix = f"give a whole number that is {least} or more, or math.inf."
        raise ArgumentError(Code.ARGUMENT_RANGE, f"{name} cannot be {brief(value)}", fix)
    return int(min(value, MAX_ROWS))
