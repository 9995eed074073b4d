"""Choose a node for each class that the kernel needs, counting a shared value once.

The engine's extraction minimises trees, which would repeat shared work and knows nothing of scope.
So the choice starts as the kernel was written. Each class in use then tries its other nodes, with
the engine's choices for classes that were not in use, and keeps a change only if the sum falls.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from vyre.ir import ops
from vyre.ir.nodes import Const
from vyre.optimiser.costs import TRIPS, Prices
from vyre.optimiser.patterns import Operator
from vyre.optimiser.saturation import Saturated
from vyre.optimiser.terms import Node, Site, Terms

_SWEEPS = 3
_NODES_TRIED = 24  # In a class.
_LONGEST_TERM = 12  # The deepest that a change may reach for classes to move or bring into use.
_ABSENT = object()


class Extraction:
    """No class in use depends on itself, or on one whose site is later than its own."""

    def __init__(
        self, terms: Terms, graph: Saturated, proposed: Mapping[int, Node], prices: Prices
    ) -> None:
        self._graph, self._proposed, self._prices = graph, proposed, prices
        self._chosen: dict[int, Node] = {}
        self._sites: dict[int, Site] = {}
        self._users: dict[int, int] = {}
        self._log: list[tuple[dict[int, Any], int, Any]] = []
        self._known_prices: dict[Node, float] = {}
        self._cost = 0.0
        self._frozen: set[int] = set()
        for (head, children), site, owner in zip(
            terms.nodes, terms.sites, graph.owners, strict=True
        ):
            self._chosen.setdefault(owner, Node(head, tuple(graph.owners[k] for k in children)))
            self._sites.setdefault(owner, site)
        for owner, node in proposed.items():
            if isinstance(node.head, Const):
                self._chosen[owner] = node
        self._count([graph.owners[root] for root in terms.roots], 1)

    def freeze(self, owners: Iterable[int]) -> None:
        """Keep these classes, and all that they depend on, as they were written."""
        pending = list(owners)
        for owner in pending:
            if owner not in self._frozen:
                self._frozen.add(owner)
                pending += self._chosen[owner].children

    def improved(self) -> dict[int, Node]:
        """The node of each class in use."""
        for _ in range(_SWEEPS):
            before = self._cost
            for owner in sorted(self._sites, key=lambda owner: self._sites[owner].position):
                self._improve(owner, lookahead=2)
                self._log.clear()
            if self._cost >= before:
                break
        return {owner: self._chosen[owner] for owner, users in self._users.items() if users}

    def _price(self, node: Node) -> float:
        if not isinstance(node.head, Operator):
            return 0
        if node not in self._known_prices:
            bounds, varies, depths = zip(
                *(self._graph.facts[k] for k in node.children), strict=True
            )
            price = self._prices.of(node.head, bounds[-1].is_constant, min(bounds).low < 0)
            share = 1 if any(varies) else self._prices.scalar
            self._known_prices[node] = price * share * TRIPS ** min(max(depths), 6)
        return self._known_prices[node]

    def _set(self, table: dict[int, Any], owner: int, value: Any) -> None:
        self._log.append((table, owner, table.get(owner, _ABSENT)))
        table[owner] = value

    def _undo(self, mark: int, cost: float) -> None:
        self._cost = cost
        while len(self._log) > mark:
            table, owner, value = self._log.pop()
            if value is _ABSENT:
                del table[owner]
            else:
                table[owner] = value

    def _count(self, owners: Iterable[int], change: int) -> list[int]:
        """Add or remove a user of each class, and return those that come into or go out of use."""
        pending, turned = list(owners), []
        for owner in pending:
            users = self._users.get(owner, 0)
            self._set(self._users, owner, users + change)
            if not (users and users + change):
                self._cost += change * self._price(self._chosen[owner])
                pending += self._chosen[owner].children
                turned.append(owner)
        return turned

    def _provide(self, owner: int, site: Site, path: tuple[int, ...]) -> bool:
        """Make a class available at `site`, for the classes on `path`, if that is possible."""
        if owner in path or len(path) > _LONGEST_TERM:
            return False
        node, own = self._chosen.get(owner) or self._proposed[owner], self._sites.get(owner)
        if not isinstance(node.head, Const):
            is_used = bool(self._users.get(owner))
            if own and own.reaches(site) and (is_used or not node.children):
                return True
            # A leaf cannot move, and a value in a region that has ended is out of reach.
            if not node.children or (is_used and own and own.position < site.position):
                return False
            if not all(self._provide(child, site, (*path, owner)) for child in node.children):
                return False
            self._set(self._sites, owner, site)
        self._set(self._chosen, owner, node)
        return True

    def _switch(self, owner: int, node: Node, lookahead: int) -> bool:
        if not all(self._provide(k, self._sites[owner], (owner,)) for k in node.children):
            return False
        old = self._chosen[owner]
        self._set(self._chosen, owner, node)
        self._cost += self._price(node) - self._price(old)
        fresh = self._count(node.children, 1)
        self._count(old.children, -1)
        # A remainder gains from being written with its quotient only once that has been improved.
        for new in fresh if lookahead else ():
            head = self._chosen[new].head
            if isinstance(head, Operator) and head.code in (ops.FLOORDIV, ops.MOD):
                self._improve(new, lookahead - 1)
        return True

    def _improve(self, owner: int, lookahead: int) -> None:
        if owner in self._frozen or not (self._users.get(owner) and self._chosen[owner].children):
            return
        for node in self._graph.classes[owner][:_NODES_TRIED]:
            old = self._chosen[owner]
            is_commuted = node == Node(old.head, old.children[::-1])
            if node == old or is_commuted or not node.children:
                continue
            mark, cost = len(self._log), self._cost
            if not (self._switch(owner, node, lookahead) and self._cost < cost):
                self._undo(mark, cost)
