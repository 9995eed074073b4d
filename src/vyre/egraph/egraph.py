"""The e-graph that users hold. It checks their arguments, and lets their threads take turns."""

from __future__ import annotations

import functools
import math
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import numpy as np

from vyre.egraph import serialized, terms
from vyre.egraph.analysis import Analysis, checked_analysis
from vyre.egraph.arguments import (
    class_id,
    class_ids,
    common_length,
    duration,
    is_many,
    limit,
    listed_ids,
    pair_of_ids,
)
from vyre.egraph.choices import Choice
from vyre.egraph.contents import Contents
from vyre.egraph.costs import Cost, Costs, by_name, total
from vyre.egraph.engine import Engine
from vyre.egraph.operators import name_of
from vyre.egraph.rules import Rule, checked_rules, rule_book
from vyre.egraph.saturation import MAX_WORK, Limits, Saturation
from vyre.egraph.terms import Node
from vyre.errors import ArgumentError, Code, brief
from vyre.library import enters_devices, file_name, flag

FilePath = str | bytes | os.PathLike[Any]
Method = TypeVar("Method", bound=Callable[..., Any])


def _alone(method: Method) -> Method:
    """Calls from several threads take turns, as even those that only ask may move the rows."""

    @functools.wraps(method)
    @enters_devices
    def locked(self: EGraph, *args: Any, **options: Any) -> Any:
        with self._lock:
            return method(self, *args, **options)

    return cast(Method, locked)


class EGraph:
    """Classes of equal terms, resident on `device`: by default, where a launch would now run.

    With an `analysis`, each class has a fact, which `data` gives and the conditions of rules read.
    """

    def __init__(self, device: Any = None, *, analysis: Analysis | None = None) -> None:
        self.roots: list[int] = []
        self._contents = Contents(Engine(device), checked_analysis(analysis))
        self._lock = threading.RLock()

    @_alone
    def __getstate__(self) -> tuple[Any, ...]:
        contents = self._contents
        state = contents.engine.device.name, [*self.roots], contents.saved()
        return (*state, contents.analyser.analysis) if contents.analyser else state

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        device, roots, saved, *analysis = state
        EGraph.__init__(self, device, analysis=analysis[0] if analysis else None)
        self.roots = roots
        self._contents.restore(saved)

    def __repr__(self) -> str:
        return f"<vyre EGraph on {self._contents.engine.device.name}>"

    @property
    @_alone
    def num_nodes(self) -> int:
        return self._contents.settled().num_nodes

    @property
    @_alone
    def num_classes(self) -> int:
        return self._contents.settled().num_classes

    @property
    @_alone
    def nbytes(self) -> int:
        """The size of the resident arrays."""
        return self._contents.settled().nbytes

    @_alone
    def add(self, term: str) -> int:
        """The class of a term such as "(+ a (* b 2))", which is added if it is new."""
        if not isinstance(term, str):
            fix = 'write it as "(+ a 2)", or use add_node.'
            raise ArgumentError(Code.ARGUMENT_TYPE, f"{brief(term)} is not a term's text", fix)
        nodes, found = terms.parse(term, "<term>").nodes, list[int]()
        self._contents.up_to_date(adds=True)
        for name, children in nodes:
            found.append(self._contents.add(name, [found[child] for child in children]))
        return found[-1]

    @_alone
    def add_node(self, op: str | int, *children: int) -> int:
        """The class of one node, whose children are class ids."""
        name, find = name_of(op), self._contents.up_to_date(adds=True).find
        below = [find(class_id(self._contents, child)) for child in children]
        return self._contents.add(name, below)

    @_alone
    def add_nodes(self, op: Any, *children: Any) -> Any:
        """An array of ids for many nodes of one arity. Each argument is one value, or one each."""
        names = [name_of(each) for each in op] if is_many(op) else [name_of(op)]
        below = [class_ids(self._contents, child) for child in children]
        count = common_length(np.empty(len(names) if is_many(op) else ()), *below)
        return self._contents.add_many(count, names, below)

    @_alone
    def union(self, a: Any, b: Any) -> Any:
        """Unite two classes and return their id, or unite arrays of them pair by pair."""
        contents = self._contents
        if not (is_many(a) or is_many(b)):
            return contents.up_to_date().union(class_id(contents, a), class_id(contents, b))
        pairs = class_ids(contents, a), class_ids(contents, b)
        contents.staging.union_many(common_length(*pairs), *pairs)
        return None

    @_alone
    def find(self, id: Any) -> Any:
        """The smallest id in the class. Given an array, this rebuilds and returns an array."""
        if not is_many(id):
            return self._contents.up_to_date().find(class_id(self._contents, id))
        return self._contents.find_many(class_ids(self._contents, id))

    @_alone
    def rebuild(self) -> None:
        """Unite the classes of nodes that have the same operator and equal children."""
        self._contents.rebuild()

    @_alone
    def data(self, id: int) -> Any:
        """The fact that the analysis has of a class."""
        return self._contents.fact(class_id(self._contents, id))

    @_alone
    def saturate(
        self,
        rules: Iterable[Rule],
        max_iterations: int = 100,
        max_nodes: int = 1_000_000,
        *,
        match_limit: float | None = None,
        goal: tuple[int, int] | None = None,
        seconds: float | None = None,
        max_work: float = MAX_WORK,
    ) -> Saturation:
        """Apply `rules` until they add nothing, the classes of `goal` are one, or a limit is met.

        A rule with more than `match_limit` new matches in an iteration sits some iterations out.
        """
        book = rule_book(checked_rules(rules))
        max_nodes = limit("max_nodes", max_nodes, 0)
        match_limit = max(max_nodes // 4, 1) if match_limit is None else match_limit
        limits = Limits(
            iterations=limit("max_iterations", max_iterations, 0),
            nodes=max_nodes,
            matches=limit("match_limit", match_limit, 1),
            work=limit("max_work", max_work, 0, most=2**62),
            seconds=duration(seconds),
            goal=pair_of_ids(self._contents, goal),
        )
        return self._contents.saturate(book, limits)

    @_alone
    def choose(
        self, roots: Iterable[int] | None = None, costs: Costs = None, *, dag: bool = False
    ) -> dict[int, Choice]:
        """The cheapest node of each class that `roots` need, or of every class; children first.

        With `dag`, the roots pay once for what they share, and a choice's cost is its node's own.
        """
        if flag("dag", dag) and roots is None:
            fix = "give the classes that share their terms, as in choose([root], dag=True)."
            raise ArgumentError(Code.ARGUMENT_TYPE, "dag=True needs roots", fix)
        wanted = None if roots is None else listed_ids(self._contents, roots)
        return self._contents.choose(wanted, costs, dag)

    @_alone
    def extract(self, id: int, costs: Costs = None, *, dag: bool = False) -> tuple[Cost, str]:
        """The cost of a cheapest term in the class, and its text. By default each node costs 1.

        A shared subterm is paid for at each use, or with `dag` only once.
        """
        choices, root = self.choose([class_id(self._contents, id)], costs, dag=dag), self.find(id)
        cost = total([each.cost for each in choices.values()]) if dag else choices[root].cost
        return cost, terms.write(choices, root)

    @_alone
    def classes(self) -> dict[int, list[Node]]:
        """The nodes of every class, in order of id."""
        classes: dict[int, list[Node]] = {}
        for owner, op, children, _ in self._contents.entries():
            classes.setdefault(owner, []).append(Node(op, children))
        return classes

    @classmethod
    @enters_devices
    def from_json(
        cls,
        path: FilePath,
        device: Any = None,
        *,
        analysis: Analysis | None = None,
    ) -> EGraph:
        """Read an egraph-serialize file. Its classes stay as they are until the first rebuild."""
        entries, roots = serialized.read(file_name(path))
        self = cls(device, analysis=analysis)
        self.roots = roots
        self._contents.load(entries)
        return self

    @_alone
    def to_json(self, path: FilePath, costs: Costs = None) -> None:
        """Write an egraph-serialize file, with `roots` as its root classes."""
        name, entries = file_name(path), list(self._contents.entries())
        given = by_name(costs, [entry.op for entry in entries])
        priced = (
            entry
            if entry.cost == math.inf
            else entry._replace(cost=given.get(entry.op, entry.cost))
            for entry in entries
        )
        roots = [self.find(root) for root in listed_ids(self._contents, self.roots)]
        serialized.write(name, priced, roots)
