"""Unsigned 64-bit arithmetic on two 32-bit words.

It leans on the IR's shifts: a count that is too large, or has wrapped below zero, gives zero.
"""

from __future__ import annotations

from dataclasses import dataclass

from vyre.ir import ops
from vyre.ir.nodes import Const, Region, Value
from vyre.ir.types import I32, U32, U64
from vyre.passes.formulas import Formula
from vyre.passes.routines import Words, routine


@dataclass(frozen=True)
class Pair:
    low: Formula
    high: Formula

    @staticmethod
    def of(number: Formula) -> Pair:
        """The words of an unsigned number."""
        high = (number >> 32).to(U32) if number.type is U64 else number.like(0)
        return Pair(number.to(U32), high)

    @property
    def values(self) -> tuple[Value, Value]:
        return self.low.value, self.high.value

    @property
    def words(self) -> Words:
        return self.low, self.high

    @property
    def zero(self) -> Pair:
        return Pair.of(self.low.like(0))

    def joined(self) -> Formula:
        return self.low.to(U64) | self.high.to(U64) << 32

    def is_zero(self) -> Formula:
        return (self.low | self.high).equals(0)

    def is_negative(self) -> Formula:
        return self.high.to(I32) < 0

    def where(self, condition: Formula, otherwise: Pair) -> Pair:
        low = self.low.where(condition, otherwise.low)
        return Pair(low, self.high.where(condition, otherwise.high))

    def bitwise(self, code: ops.OpCode, other: Pair) -> Pair:
        return Pair(self.low.apply(code, other.low), self.high.apply(code, other.high))

    def __or__(self, other: Pair) -> Pair:
        return self.bitwise(ops.OR, other)

    def __invert__(self) -> Pair:
        return Pair(~self.low, ~self.high)

    def __add__(self, other: Pair) -> Pair:
        low = self.low + other.low
        return Pair(low, self.high + other.high + (low < self.low).to(U32))

    def __sub__(self, other: Pair) -> Pair:
        return Pair(self.low - other.low, self.high - other.high - (self.low < other.low).to(U32))

    def __neg__(self) -> Pair:
        return self.zero - self

    def __mul__(self, other: Pair) -> Pair:
        lows = product(self.low, other.low)
        return Pair(lows.low, lows.high + self.low * other.high + self.high * other.low)

    def __lt__(self, other: Pair) -> Formula:
        return (self.low < other.low).where(self.high.equals(other.high), self.high < other.high)

    def __lshift__(self, count: Formula) -> Pair:
        """`count` is a word, and at most 64."""
        moved = self.low >> 32 - count | self.low << count - 32
        return Pair(self.low << count, self.high << count | moved)

    def __rshift__(self, count: Formula) -> Pair:
        moved = self.high << 32 - count | self.high >> count - 32
        return Pair(self.low >> count | moved, self.high >> count)


def product(a: Formula, b: Formula) -> Pair:
    return Pair(a * b, a.apply(ops.MULHI, b))


def full_product(a: Pair, b: Pair) -> tuple[Pair, Pair]:
    """The low half and the high half."""
    lows = product(a.low, b.low)
    first = product(a.high, b.low) + Pair.of(lows.high)
    second = product(a.low, b.high) + Pair.of(first.low)
    high = product(a.high, b.high) + Pair.of(first.high) + Pair.of(second.high)
    return Pair(lows.low, second.low), high


@routine
def u64_divmod(dividend: Words, divisor: Words) -> Words:
    """The quotient and the remainder, which mean nothing if the divisor is zero."""
    a, b = Pair(*dividend), Pair(*divisor)
    builder = a.low.builder

    def pairs(values: tuple[Value, ...]) -> tuple[Pair, Pair]:
        words = [Formula(builder, value) for value in values]
        return Pair(*words[:2]), Pair(*words[2:])

    is_short = (a.high | b.high).equals(0)
    with builder.inside(Region()) as short:
        quotient, rest = (Pair.of(a.low.apply(code, b.low)) for code in (ops.FLOORDIV, ops.MOD))
        short.yields = *quotient.values, *rest.values
    # Long division: the dividend leaves a pair at the top as the quotient enters at the bottom.
    with builder.inside(Region((Value(I32), *(Value(U32) for _ in range(4))))) as step:
        digits, rest = pairs(step.params[1:])
        one = a.low.like(1)
        grown = rest << one | Pair.of(digits.high >> 31)
        fits = rest.is_negative() | ~(grown < b)
        digits = digits << one | Pair.of(fits.to(U32))
        step.yields = *digits.values, *(grown - b).where(fits, grown).values
    with builder.inside(Region()) as long:
        bounds = Const(I32, 0), Const(I32, 64), Const(I32, 1)
        long.yields = builder.for_(*bounds, [*a.values, *a.zero.values], step)
    return [Formula(builder, value) for value in builder.if_(is_short.value, short, long)]
