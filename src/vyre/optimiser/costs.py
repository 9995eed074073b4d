"""What operations and whole kernels cost on each kind of device, in simple 32-bit operations."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from vyre.analysis.effects import constant_range
from vyre.analysis.ranges import Ranges
from vyre.analysis.uniformity import Uniformity
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Region
from vyre.ir.ops import Effect, OpCode
from vyre.optimiser.patterns import Operator
from vyre.passes.interior import specialise_interior
from vyre.passes.pipeline import optimise

TRIPS = 16  # Of a loop whose bounds are not known.
# Prices are rough, so a smaller saving may be a loss.
_LEAST_SAVING = 0.03


@dataclass(frozen=True)
class Prices:
    """Each pair is for operands of up to 32 bits, and for 64."""

    operations: Mapping[OpCode, tuple[float, float]]
    by_constant: tuple[float, float]  # A division.
    by_variable: tuple[float, float]
    flooring: tuple[float, float]  # What a division adds if an operand may be negative.
    gather: float
    scalar: float  # The share of its price that work common to neighbouring invocations pays.
    has_interior: bool  # Whether most invocations run what passes/interior.py makes.

    def of(self, operator: Operator, is_constant: bool = True, is_signed: bool = True) -> float:
        """The flags say whether the last operand is a constant, and whether any may be negative."""
        code, type, operand = operator
        wide = max(type.bits, operand.bits) == 64
        if code in (ops.FLOORDIV, ops.MOD):
            price = (self.by_constant if is_constant else self.by_variable)[wide]
            price += self.flooring[wide] * (is_signed and type.is_signed)
            return price + (self.operations[ops.MUL][wide] + 1 + wide) * (code is ops.MOD)
        if code in (ops.CAST, ops.BITCAST) and type.bits == operand.bits:
            return 0
        price = (1.0, 2.0)[wide]
        if not type.is_float or code in (ops.DIV, ops.SQRT):
            price = self.operations.get(code, (1, 2))[wide]
        return price * (2 if code in (ops.SHL, ops.SHR, ops.ROTL) and not is_constant else 1)


_COUNTING = ops.POPCOUNT, ops.CLZ, ops.CTZ
# By the kinds of device that api/optimising.py tells apart.
PRICES = {
    "simd": Prices(
        {
            **{ops.MUL: (2, 10), ops.MULHI: (6, 24), ops.ROTL: (3, 6), ops.SELECT: (1.5, 3)},
            **dict.fromkeys((ops.MIN, ops.MAX, ops.ABS), (1, 5)),
            **dict.fromkeys((ops.DIV, ops.SQRT), (8, 16)),
            **dict.fromkeys(_COUNTING, (8, 16)),
        },
        by_constant=(7, 30),
        by_variable=(24, 80),
        flooring=(9, 24),
        gather=16,
        scalar=0.25,
        has_interior=True,
    ),
    "gpu": Prices(
        {
            **{ops.MUL: (1.5, 6), ops.MULHI: (3, 12), ops.ROTL: (1, 4)},
            **dict.fromkeys((ops.DIV, ops.SQRT), (8, 32)),
            **dict.fromkeys(_COUNTING, (2, 4)),
        },
        by_constant=(5, 16),
        by_variable=(24, 100),
        flooring=(6, 12),
        gather=8,
        scalar=1,
        has_interior=False,
    ),
}


class Cost(NamedTuple):
    """Of an invocation in the grid's interior, and of one at its edges; and counts for both."""

    interior: float
    edge: float
    checks: int
    gathers: int

    @property
    def total(self) -> float:
        return (3 * self.interior + self.edge) / 4

    def beats(self, other: Cost) -> bool:
        is_no_worse = all(mine <= theirs for mine, theirs in zip(self, other, strict=True))
        return is_no_worse and self.total < (1 - _LEAST_SAVING) * other.total


class _Meter:
    def __init__(self, kernel: Kernel, prices: Prices) -> None:
        self.prices = prices
        self.checks = self.gathers = 0
        self.ranges = Ranges(kernel)
        self.stride = Uniformity(kernel, self.ranges).stride

    def region(self, region: Region) -> float:
        return sum(map(self.operation, region.ops))

    def operation(self, op: Op) -> float:
        prices, code = self.prices, op.code
        if op.regions:
            known = constant_range(op)
            trips = 1 if not op.is_loop else TRIPS if known is None else len(known[:4096])
            return trips * (1 + sum(map(self.region, op.regions)))
        if code.effect in (Effect.READ, Effect.WRITE):
            *rows, step = map(self.stride, op.indices)
            if step is None or any(row != 0 for row in rows):
                self.gathers += 1
                return prices.gather
            return min(prices.gather, 2 * max(abs(step), 1))
        self.checks += code.effect is Effect.CHECK
        is_even = all(self.stride(value) is not None for value in op.results or op.args)
        share = prices.scalar if is_even else 1
        if code.meaning is None:
            return 0 if code.effect is Effect.PURE else 3 * share
        last = op.args[-1]
        is_signed = code in (ops.FLOORDIV, ops.MOD) and any(self.ranges[a].low < 0 for a in op.args)
        operator = Operator(code, op.result.scalar, last.scalar)
        return share * prices.of(operator, isinstance(last, Const), is_signed)


def estimate(kernel: Kernel, prices: Prices) -> float:
    """The cost of an invocation of `kernel` as it stands, with each shared value counted once."""
    return _Meter(kernel, prices).region(kernel.body)


def measure(kernel: Kernel, prices: Prices) -> Cost:
    """The cost of what the plain passes make of `kernel`.

    So it shows a check that they can no longer remove, an access that is no longer consecutive,
    and work that no longer leaves a loop.
    """
    versions = [optimise(kernel)]
    if prices.has_interior and not kernel.workgroup:
        versions.append(specialise_interior(versions[0]).kernel)
    meters = [_Meter(version, prices) for version in versions]
    totals = [meter.region(version.body) for meter, version in zip(meters, versions, strict=True)]
    counts = sum(meter.checks for meter in meters), sum(meter.gathers for meter in meters)
    return Cost(totals[-1], totals[0], *counts)
