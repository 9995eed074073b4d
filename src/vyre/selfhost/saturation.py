"""Put a kernel's terms in an e-graph, and apply the rules.

The engine matches every rule, and applies those that have no condition. For the others it adds a
marker node that holds the match. Between its turns, this module works out each class's facts, folds
constants, and applies the marked rules whose conditions hold.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from vyre.egraph import EGraph, Rule
from vyre.ir.nodes import Const, Value
from vyre.ir.types import BOOL, I32, SCALAR_TYPES, ScalarType
from vyre.selfhost.facts import Fact, derive
from vyre.selfhost.patterns import Instance, Operator, Pattern, Tree, Variable, variables
from vyre.selfhost.rules import RULES
from vyre.selfhost.terms import Node, Terms

_TURNS = 6  # Before one in which the rules that explore join in, and one to tidy up.
_ITERATIONS = 2  # In a turn.
# A turn may add this many nodes, and some for each of the kernel's terms.
_ROOM, _ROOM_PER_TERM = 300, 3
_MARKER = "matched"
_AS_NAME = str.maketrans("() ", "[],")
_rule = cache(Rule)  # Books for different types have most of their rules in common.


class _Book(NamedTuple):
    plain: list[Rule]
    all: list[Rule]
    marked: dict[str, list[Instance]]
    operators: dict[str, Operator]


@lru_cache(16)
def _book(types: frozenset[ScalarType]) -> _Book:
    book, markers = _Book([], [], {}, {}), dict[str, str]()

    def text(pattern: Pattern) -> str:
        if isinstance(pattern, Tree):
            book.operators[str(pattern.operator)] = pattern.operator
            return f"({pattern.operator} {' '.join(map(text, pattern.children))})"
        if isinstance(pattern, Const):
            return f"({pattern.type} {int(pattern.value)})"
        return f"({pattern.type} ?{pattern.name})" if pattern.is_constant else f"?{pattern.name}"

    ordered = [type for type in SCALAR_TYPES.values() if type in types]
    for instance in (each for rule in RULES for each in rule.instances(ordered)):
        rule, lhs, rhs = instance.rule, text(instance.lhs), text(instance.rhs)
        if rule.when is None:
            (book.all if rule.explores else book.plain).append(_rule(lhs, rhs, rule.name))
            continue
        if lhs not in markers:
            markers[lhs] = marker = _MARKER + lhs.translate(_AS_NAME)
            held = " ".join(map(text, variables(instance.lhs)))
            book.plain.append(_rule(lhs, f"({marker} {held})", _MARKER))
        book.marked.setdefault(markers[lhs], []).append(instance)
    book.all.extend(book.plain)
    return book


class Saturated:
    """`classes` and `facts` are by class, and `owners` has the class of each of the terms."""

    def __init__(self, terms: Terms) -> None:
        self._book = _book(frozenset({*terms.types, I32, BOOL}))
        self._leaves = terms.leaves
        self._heads: dict[str, Operator | Value] = dict(self._book.operators)
        self._names: dict[Operator | Value, str] = {}
        for number, (head, _) in enumerate(terms.nodes):
            if not isinstance(head, Const):
                self._names[head] = str(head) if isinstance(head, Operator) else f"leaf{number}"
                self._heads[self._names[head]] = head
        self.fired: Counter[str] = Counter()
        self.classes = {number: [node] for number, node in enumerate(terms.nodes)}
        self.facts: dict[int, Fact] = {}
        self.owners = list(self.classes)
        self._room = _ROOM + _ROOM_PER_TERM * len(terms.nodes)
        self._restart()
        for rules, turns in (self._book.plain, _TURNS), (self._book.all, 1), (self._book.plain, 1):
            for _ in range(turns):
                if not self._turn(rules):
                    break
        self._read()
        del self.fired[_MARKER]

    def _restart(self) -> None:
        """Copy `classes` to a new graph, in which a class of one value holds only that constant.

        Its other nodes would go on matching, and fill the graph with ways to write each number.
        """
        self._graph = graph = EGraph("cpu")
        ids: dict[int, int] = {}
        waiting: dict[int, list[tuple[int, Node]]] = {}
        pending = [(owner, node) for owner, nodes in self.classes.items() for node in nodes]
        for owner, (head, children) in pending:
            fact = self.facts.get(owner)
            if fact and fact.bounds.is_constant:
                type = head.type if isinstance(head, Operator) else head.scalar
                new = self._constant(Const(type, fact.bounds.low))
            elif isinstance(head, Const):
                new = self._constant(head)
            elif missing := [child for child in children if child not in ids]:
                waiting.setdefault(missing[0], []).append((owner, Node(head, children)))
                continue
            else:
                name = self._names.get(head) or str(head)
                new = graph.add_node(name, *(ids[child] for child in children))
            if ids.setdefault(owner, new) != new:
                graph.union(ids[owner], new)
            pending += waiting.pop(owner, ())
        self.owners = [ids[owner] for owner in self.owners]

    def _turn(self, rules: list[Rule]) -> bool:
        """Returns whether the graph changed."""
        size = self._graph.num_nodes, self._graph.num_classes
        result = self._graph.saturate(rules, _ITERATIONS, size[0] + self._room)
        self.fired.update(result.matches)
        if sum(self._apply(*marker) for marker in self._read()):
            self._read(passes=1)
        self._restart()
        return size != (self._graph.num_nodes, self._graph.num_classes)

    def _constant(self, constant: Const) -> int:
        """Its digits are a child, so that a pattern can ask for any constant."""
        return self._graph.add_node(constant.scalar.name, self._graph.add_node(int(constant.value)))

    def _read(self, passes: int = 2) -> list[tuple[int, str, tuple[int, ...]]]:
        """Bring `classes` and `facts` up to date, and return the markers."""
        found, markers = self._graph.classes(), []
        self.classes, self.facts = {}, {}
        self.owners = [self._graph.find(owner) for owner in self.owners]
        for owner, nodes in found.items():
            for name, children in nodes:
                if name in self._heads:
                    node = Node(self._heads[name], tuple(children))
                elif name in SCALAR_TYPES:
                    node = Node(Const(SCALAR_TYPES[name], int(found[children[0]][0].op)))
                else:
                    markers += [(owner, name, tuple(children))] * (name in self._book.marked)
                    continue
                self.classes.setdefault(owner, []).append(node)
        # Classes are oldest first, so a second pass adds what was learned from newer ones.
        for _ in range(passes):
            for owner, members in self.classes.items():
                for node in members:
                    self._learn(owner, node)
        return markers

    def _learn(self, owner: int, node: Node) -> None:
        facts, (head, children) = self.facts, node
        known = facts.get(owner)
        if known and known.bounds.is_constant:
            return
        if not isinstance(head, Operator):
            fact = Fact.of(head) if isinstance(head, Const) else self._leaves[head]
        elif all(child in facts for child in children):
            fact = derive(head, [facts[child] for child in children])
        else:
            return
        facts[owner] = fact if known in (None, fact) else fact.meet(facts[owner])

    def _apply(self, owner: int, marker: str, children: tuple[int, ...]) -> int:
        count, graph, instances = 0, self._graph, self._book.marked[marker]
        if (
            not all(k in self.facts for k in (owner, *children))
            or self.facts[owner].bounds.is_constant
        ):
            return 0
        held = dict(zip(variables(instances[0].lhs), children, strict=True))
        bounds = {variable: self.facts[child].bounds for variable, child in held.items()}
        known = {v.name: each.low if v.is_constant else each for v, each in bounds.items()}
        for instance in instances:
            if (found := instance.witnesses(known)) is None:
                continue
            result = self._build(instance.rhs, held, found)
            if graph.find(result) != graph.find(owner):
                graph.union(owner, result)
                self.fired[instance.rule.name] += 1
                count += 1
        return count

    def _build(self, rhs: Pattern, held: Mapping[Variable, int], found: Mapping[str, int]) -> int:
        if isinstance(rhs, Tree):
            children = (self._build(child, held, found) for child in rhs.children)
            return self._graph.add_node(str(rhs.operator), *children)
        if isinstance(rhs, Const):
            return self._constant(rhs)
        return held[rhs] if rhs in held else self._constant(Const(rhs.type, found[rhs.name]))

    def cheapest(self, price: Callable[[Operator], float]) -> dict[int, Node]:
        """For each class, the root of its cheapest tree."""

        def cost(name: str) -> float:
            head = self._heads.get(name)
            if isinstance(head, Operator):
                return price(head)
            return float("inf") if name in self._book.marked else 0

        chosen = self._graph.choose(None, cost)
        return {
            owner: Node(self._heads[op], children)
            if op in self._heads
            else Node(Const(SCALAR_TYPES[op], int(chosen[children[0]].op)))
            for owner, (op, children, _) in chosen.items()
            if owner in self.classes
        }
