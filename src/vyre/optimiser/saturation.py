"""Put a kernel's terms in an e-graph, and apply the rules.

The engine keeps the facts, folds constants and tests conditions. A right side cannot hold a number
that has yet to be worked out, so the few rules that find their own are applied here, between turns.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from vyre.egraph import EGraph, Rule
from vyre.ir.nodes import Const, Value
from vyre.ir.ops import OPCODES
from vyre.ir.types import BOOL, I32, SCALAR_TYPES, ScalarType
from vyre.optimiser.conditions import conditions
from vyre.optimiser.facts import RANGES, constant_name, fact_of, leaf_name
from vyre.optimiser.patterns import Instance, Operator, Pattern, Rewrite, Tree, Variable
from vyre.optimiser.rules import RULES
from vyre.optimiser.terms import Fact, Node, Terms

_TURNS = 6  # Before one in which the rules that explore join in, and one to tidy up.
_ITERATIONS = 2  # In a turn.
# A turn may add this many nodes, and some for each of the kernel's terms.
_ROOM, _ROOM_PER_TERM = 300, 3
_Held = Mapping[Variable, int]


class _Book(NamedTuple):
    plain: list[Rule]
    all: list[Rule]
    finding: dict[Operator, list[Instance]]  # By the root of the left side.


def _text(pattern: Pattern) -> str:
    if isinstance(pattern, Tree):
        return f"({pattern.operator} {' '.join(map(_text, pattern.children))})"
    return _name(pattern) if isinstance(pattern, Const) else f"?{pattern.name}"


def _name(constant: Const) -> str:
    return constant_name(constant.scalar, int(constant.value))


@cache  # Books for different types have most of their rules in common.
def _rule(rewrite: Rewrite, *types: tuple[str, ScalarType]) -> Rule:
    instance = rewrite.at(dict(types))
    sides = _text(instance.lhs), _text(instance.rhs)
    return Rule(*sides, instance.rule.name, list(conditions(instance)))


@lru_cache(16)
def _book(types: frozenset[ScalarType]) -> _Book:
    book, ordered = _Book([], [], {}), [type for type in SCALAR_TYPES.values() if type in types]
    for instance in (each for rule in RULES for each in rule.instances(ordered)):
        if instance.rule.find:
            assert isinstance(instance.lhs, Tree)
            book.finding.setdefault(instance.lhs.operator, []).append(instance)
        else:
            rules = book.all if instance.rule.explores else book.plain
            rules.append(_rule(instance.rule, *instance.types.items()))
    book.all.extend(book.plain)
    return book


@cache
def _operator(name: str) -> Operator:
    code, type, operand = name.split(".")
    return Operator(OPCODES[code], SCALAR_TYPES[type], SCALAR_TYPES[operand])


class _Facts(dict[int, Fact]):
    """Each is fetched when it is first wanted."""

    def __init__(self, graph: EGraph) -> None:
        self._graph = graph

    def __missing__(self, owner: int) -> Fact:
        fact = self[owner] = fact_of(self._graph.data(owner))
        return fact


class Saturated:
    """`classes` and `facts` are by class, and `owners` has the class of each of the terms."""

    def __init__(self, terms: Terms) -> None:
        self._book = _book(frozenset({*terms.types, I32, BOOL}))
        self._graph = EGraph("cpu", analysis=RANGES)
        self._leaves: dict[str, Value] = {}
        self.fired: Counter[str] = Counter()
        self.owners: list[int] = []
        for number, (head, children) in enumerate(terms.nodes):
            name = _name(head) if isinstance(head, Const) else str(head)
            if not isinstance(head, Const | Operator):
                self._leaves[name := leaf_name(number, head.scalar, terms.leaves[head])] = head
            self.owners.append(self._graph.add_node(name, *(self.owners[k] for k in children)))
        self._room = _ROOM + _ROOM_PER_TERM * len(terms.nodes)
        for rules, turns in (self._book.plain, _TURNS), (self._book.all, 1), (self._book.plain, 1):
            for _ in range(turns):
                if not self._turn(rules):
                    break
        self._read()
        self.owners = [self._graph.find(owner) for owner in self.owners]

    def _turn(self, rules: list[Rule]) -> bool:
        """Returns whether the graph changed."""
        graph = self._graph
        size = graph.num_nodes, graph.num_classes
        self.fired.update(graph.saturate(rules, _ITERATIONS, size[0] + self._room).matches)
        self._read()
        for owner, instance, held, found in list(self._findings()):
            result = self._build(instance.rhs, held, found)
            if graph.find(result) != graph.find(owner):
                graph.union(owner, result)
                self.fired[instance.rule.name] += 1
        return size != (graph.num_nodes, graph.num_classes)

    def _node(self, name: str, children: Sequence[int]) -> Node:
        if children:
            return Node(_operator(name), tuple(children))
        type, value, *_ = name.split(":")
        return Node(self._leaves.get(name) or Const(SCALAR_TYPES[type], int(value)))

    def _read(self) -> None:
        """Bring `classes` and `facts` up to date. A class of one value keeps only that constant."""
        self.classes: dict[int, list[Node]] = {}
        for owner, listed in self._graph.classes().items():
            nodes = [self._node(*each) for each in listed]
            self.classes[owner] = [each for each in nodes if isinstance(each.head, Const)] or nodes
        self.facts = _Facts(self._graph)

    def _matches(self, todo: Sequence[tuple[Pattern, int]], held: _Held) -> Iterator[_Held]:
        """The ways in which each pattern matches its class."""
        if not todo:
            yield held
            return
        (pattern, owner), *rest = todo
        if isinstance(pattern, Variable):
            suits = not pattern.is_constant or isinstance(self.classes[owner][0].head, Const)
            if suits and held.get(pattern, owner) == owner:
                yield from self._matches(rest, {**held, pattern: owner})
            return
        assert isinstance(pattern, Tree)
        for head, children in self.classes[owner]:
            if head == pattern.operator:
                yield from self._matches(
                    [*zip(pattern.children, children, strict=True), *rest], held
                )

    def _findings(self) -> Iterator[tuple[int, Instance, _Held, Mapping[str, int]]]:
        for owner, nodes in self.classes.items():
            heads = dict.fromkeys(head for head, _ in nodes if isinstance(head, Operator))
            for instance in (each for head in heads for each in self._book.finding.get(head, ())):
                for held in self._matches([(instance.lhs, owner)], {}):
                    bounds = {variable: self.facts[k].bounds for variable, k in held.items()}
                    known = {v.name: b.low if v.is_constant else b for v, b in bounds.items()}
                    if (found := instance.witnesses(known)) is not None:
                        yield owner, instance, held, found

    def _build(self, rhs: Pattern, held: _Held, found: Mapping[str, int]) -> int:
        if isinstance(rhs, Tree):
            children = (self._build(child, held, found) for child in rhs.children)
            return self._graph.add_node(str(rhs.operator), *children)
        if isinstance(rhs, Variable) and rhs in held:
            return held[rhs]
        constant = rhs if isinstance(rhs, Const) else Const(rhs.type, found[rhs.name])
        return self._graph.add_node(_name(constant))

    def cheapest(self, price: Callable[[Operator], float]) -> dict[int, Node]:
        """For each class, the root of its cheapest tree."""
        chosen = self._graph.choose(None, lambda op: 0 if ":" in op else price(_operator(op)))
        return {
            owner: first if isinstance(first.head, Const) else self._node(*chosen[owner][:2])
            for owner, (first, *_) in self.classes.items()
        }
