"""The notation of rules.py, and what a rule means at particular types.

A side is a tree of IR operations, such as `(add (mul ?a #c) 1)`. `?a` is any value and `#c` any
constant. `BITS`, `LAST` and `MAX` are the type's width, one less, and its greatest value.
`(T<S ?a)` converts from the type S to T. The root has the type T, as have the operands of a
comparison.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any, NamedTuple, TypeAlias, TypeVar

from vyre.ir import ops
from vyre.ir.nodes import Const
from vyre.ir.ops import OPCODES, OpCode
from vyre.ir.types import BOOL, ScalarType

R = TypeVar("R")

# In a rule that has a condition, these constants are counts of bits, below the type's width.
COUNTS = "s", "t"
COMPARISONS = ops.EQ, ops.NE, ops.LT, ops.LE


class Bounds(NamedTuple):
    low: int
    high: int
    nonzero: bool

    @classmethod
    def of(cls, low: int, high: int, nonzero: bool = False) -> Bounds:
        return cls(low, high, nonzero or low > 0 or high < 0)

    @property
    def is_constant(self) -> bool:
        return self.low == self.high


class Operator(NamedTuple):
    code: OpCode
    type: ScalarType
    operand: ScalarType  # The type of the last one.

    def __str__(self) -> str:
        return f"{self.code}.{self.type}.{self.operand}"


class Variable(NamedTuple):
    name: str
    type: ScalarType
    is_constant: bool


class Tree(NamedTuple):
    operator: Operator
    children: tuple[Pattern, ...]


Pattern: TypeAlias = Tree | Variable | Const


def integers(T: ScalarType) -> bool:
    return T.is_integer


@dataclass(frozen=True)
class Rewrite:
    """`lhs` equals `rhs` at all `types` that the function accepts, if all of `when` is true.

    The functions take what their parameters name: a type, the number `#c`, or the `Bounds` of `?a`.
    Without a `find`, `when` may only add, multiply and compare them, and raise 2 to a constant.
    `find` proposes the constants that only `rhs` has. It needs no proof, since `when` checks them.
    A rule that `explores` matches nearly everywhere, and so is given few turns.
    """

    name: str
    lhs: str
    rhs: str
    when: Callable[..., Sequence[Any]] | None = None
    find: Callable[..., Mapping[str, int] | None] | None = None
    types: Callable[..., bool] = integers
    explores: bool = False

    def instances(self, among: Iterable[ScalarType]) -> Iterator[Instance]:
        names = _parameters(self.types)
        for chosen in product(among, repeat=len(names)):
            if self.types(*chosen):
                yield self.at(dict(zip(names, chosen, strict=True)))

    def at(self, types: Mapping[str, ScalarType]) -> Instance:
        left, right = _read(self.lhs), _read(self.rhs)
        root = BOOL if _is_test(left) else types["T"]
        return Instance(self, types, _typed(left, root, types), _typed(right, root, types))


class Instance(NamedTuple):
    rule: Rewrite
    types: Mapping[str, ScalarType]
    lhs: Pattern
    rhs: Pattern

    def ask(self, function: Callable[..., R], bound: Mapping[str, Any]) -> R:
        """Call the rule's `when` or `find`."""
        return function(*(self.types.get(name) or bound[name] for name in _parameters(function)))

    def witnesses(self, bound: Mapping[str, Any]) -> Mapping[str, int] | None:
        """The constants that `find` proposes, or None if the rule does not hold for this match."""
        find, when, type = self.rule.find, self.rule.when, self.types["T"]
        found = self.ask(find, bound) if find else {}
        if found is None or not all(type.min <= number <= type.max for number in found.values()):
            return None
        known = {**bound, **found}
        if not all(0 <= known[name] < type.bits for name in COUNTS if name in known):
            return None
        return found if when is None or all(self.ask(when, known)) else None


def variables(pattern: Pattern) -> list[Variable]:
    if isinstance(pattern, Tree):
        return list(dict.fromkeys(v for child in pattern.children for v in variables(child)))
    return [pattern] if isinstance(pattern, Variable) else []


def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    return function.__code__.co_varnames[: function.__code__.co_argcount]


@cache
def _read(text: str) -> Any:
    open_lists: list[list[Any]] = [[]]
    for token in re.findall(r"[()]|[^\s()]+", text):
        if token == "(":
            open_lists.append([])
        else:
            item = open_lists.pop() if token == ")" else token
            open_lists[-1].append(item)
    return open_lists[0][0]


def _is_test(tree: Any) -> bool:
    if isinstance(tree, str):
        return False
    code = OPCODES.get(tree[0])
    return code in COMPARISONS or (code in (ops.AND, ops.OR, ops.NOT) and _is_test(tree[1]))


def _typed(tree: Any, type: ScalarType, types: Mapping[str, ScalarType]) -> Pattern:
    if isinstance(tree, str):
        if tree[0] in "?#":
            return Variable(tree[1:], type, tree[0] == "#")
        named = {"BITS": type.bits, "LAST": type.bits - 1, "MAX": type.max, "true": 1, "false": 0}
        return Const(type, named[tree] if tree in named else int(tree))
    head, *rest = tree
    if "<" in head:
        target, operand = (types[name] for name in head.split("<"))
        assert target is type, f"{head} stands where {type} is needed"
        code = ops.CAST
    else:
        code = OPCODES[head]
        operand = types["T"] if code in COMPARISONS else type
    children = (
        _typed(child, BOOL if code is ops.SELECT and k == 0 else operand, types)
        for k, child in enumerate(rest)
    )
    return Tree(Operator(code, type, operand), tuple(children))
