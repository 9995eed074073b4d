"""Read a kernel's integer and boolean arithmetic as terms.

Everything else that gives a value, such as a load, a loop or a float operation, is a leaf. Nothing
is known of a leaf but its range, so an equality between terms holds wherever both can be computed.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from vyre.analysis.ranges import Ranges
from vyre.analysis.uniformity import Uniformity
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Region, Undefined, Value
from vyre.ir.types import ScalarType
from vyre.optimiser.patterns import Bounds, Operator


@dataclass
class Scope:
    """A region, which ends before the position `end`."""

    depth: int  # In loops.
    end: int = 0


class Site(NamedTuple):
    """Where a value is defined. Positions count through the kernel's text."""

    position: int
    scope: Scope

    def reaches(self, other: Site) -> bool:
        return self.position < other.position < self.scope.end


class Fact(NamedTuple):
    bounds: Bounds
    varies: bool  # Between neighbouring invocations.
    depth: int  # Of the innermost loop in which it changes.


class Node(NamedTuple):
    """An operation on earlier terms or on classes, or else a constant or a leaf."""

    head: Operator | Value
    children: tuple[int, ...] = ()


def is_term(op: Op) -> bool:
    values = (*op.args, *op.results)
    return op.code.meaning is not None and not any(
        value.scalar.is_float or isinstance(value, Undefined) for value in values
    )


class Terms:
    """`nodes` are in the kernel's order, and the other tables name them by their indices."""

    def __init__(self, kernel: Kernel) -> None:
        self.nodes: list[Node] = []
        self.sites: list[Site] = []
        self.leaves: dict[Value, Fact] = {}
        self.numbers: dict[Value, int] = {}
        self.roots: list[int] = []  # What other operations use,
        self.addresses: list[int] = []  # and those that say where, or whether, to access memory.
        # The leaf that stands for a divisor after its check, where it cannot be zero.
        self.divisors: dict[Op, Value] = {}
        self.types: set[ScalarType] = set()
        self._faults = kernel.checks == "fault"
        self._ranges = Ranges(kernel)
        self._uniformity = Uniformity(kernel, self._ranges)
        self._clock = count(1)
        self._checked: dict[Value, Value] = {}
        self._everywhere = Site(0, Scope(0))
        self._region(kernel.body, 0)
        self._everywhere.scope.end = next(self._clock)

    def _add(self, value: Value, node: Node, site: Site) -> None:
        self.numbers[value] = len(self.nodes)
        self.nodes.append(node)
        self.sites.append(site)
        self.types.add(value.scalar)

    def _leaf(self, value: Value, like: Value, scope: Scope, nonzero: bool = False) -> None:
        if isinstance(value.type, ScalarType) and not value.type.is_float:
            bounds = Bounds.of(*self._ranges[like], nonzero)
            # An id or a size is the same in every iteration, wherever it is asked for.
            is_fixed = like.made_by(ops.GLOBAL_ID, ops.LOCAL_ID, ops.GROUP_ID, ops.DIM)
            varies = not self._uniformity.is_uniform(like)
            self.leaves[value] = Fact(bounds, varies, 0 if is_fixed else scope.depth)
            self._add(value, Node(value), Site(next(self._clock), scope))

    def _number(self, value: Value) -> int:
        if isinstance(value, Const) and value not in self.numbers:
            self._add(value, Node(value), self._everywhere)
        return self.numbers[self._checked.get(value, value)]

    def _used(self, values: tuple[Value, ...]) -> list[int]:
        return [self.numbers[value] for value in values if value in self.numbers]

    def _region(self, region: Region, depth: int) -> None:
        scope, outer = Scope(depth), dict(self._checked)
        for param in region.params:
            self._leaf(param, param, scope)
        for op in region.ops:
            if is_term(op):
                # Between integers, a bitcast is a cast.
                code = ops.CAST if op.code is ops.BITCAST else op.code
                operator = Operator(code, op.result.scalar, op.args[-1].scalar)
                node = Node(operator, tuple(map(self._number, op.args)))
                self._add(op.result, node, Site(next(self._clock), scope))
            else:
                self._other(op, scope)
        self.roots += self._used(region.yields)
        scope.end, self._checked = next(self._clock), outer

    def _other(self, op: Op, scope: Scope) -> None:
        self.roots += self._used(op.args)
        if op.code.effect in (ops.Effect.READ, ops.Effect.WRITE):
            self.addresses += self._used(op.indices)
        elif op.code.effect in (ops.Effect.CHECK, ops.Effect.CONTROL):
            self.addresses += self._used(op.args[: 3 if op.code is ops.FOR else 1])
        for inner in op.regions:
            self._region(inner, scope.depth + op.is_loop)
        for result in op.results:
            self._leaf(result, result, scope)
        if op.code is ops.CHECK_DIVISOR and self._faults:
            (divisor,) = op.args
            low, high = self._ranges[divisor]
            # To say that a certain zero is not zero would let the rules prove anything.
            if low <= 0 <= high and low < high and divisor not in self._checked:
                self._checked[divisor] = self.divisors[op] = Value(divisor.type)
                self._leaf(self.divisors[op], divisor, scope, nonzero=True)
