"""What is known of a class of equal terms: whatever any one of its nodes shows."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from vyre.analysis.ranges import Interval, Ranges
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Region, Value
from vyre.ir.types import BOOL
from vyre.passes.identities import evaluated
from vyre.selfhost.patterns import Operator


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


class Fact(NamedTuple):
    bounds: Bounds
    varies: bool  # Between neighbouring invocations.
    depth: int  # Of the innermost loop in which it changes.

    @classmethod
    def of(cls, constant: Const) -> Fact:
        return cls(Bounds.of(int(constant.value), int(constant.value)), False, 0)

    def meet(self, other: Fact) -> Fact:
        a, b = self.bounds, other.bounds
        bounds = Bounds.of(max(a.low, b.low), min(a.high, b.high), a.nonzero or b.nonzero)
        return Fact(bounds, self.varies and other.varies, min(self.depth, other.depth))


class _Operands(Ranges):
    """The range analysis of kernels, asked about one operation."""

    def __init__(self, op: Op, operands: tuple[Bounds, ...]) -> None:
        self._given = dict(zip(op.args, operands, strict=True))
        super().__init__(Kernel("", Region((), [op])))

    def __getitem__(self, value: Value) -> Interval:
        given = self._given.get(value)
        return Interval(given.low, given.high) if given else super().__getitem__(value)


@lru_cache(1 << 14)
def _bounds(operator: Operator, operands: tuple[Bounds, ...]) -> Bounds:
    code, type, operand = operator
    types = [BOOL if code is ops.SELECT and k == 0 else operand for k in range(len(operands))]
    if all(bounds.is_constant for bounds in operands):
        constants = [Const(t, bounds.low) for t, bounds in zip(types, operands, strict=True)]
        if (result := evaluated(code, constants, type)) is not None:
            return Fact.of(result).bounds
    op = Op(code, [Value(t) for t in types], [type])
    return Bounds.of(*_Operands(op, operands)[op.result])


def derive(operator: Operator, operands: list[Fact]) -> Fact:
    bounds, varies, depths = zip(*operands, strict=True)
    result = _bounds(operator, bounds)
    return Fact(result, False, 0) if result.is_constant else Fact(result, any(varies), max(depths))
