"""The tests that an integer operation has not wrapped.

Where it costs little, a test is made of plain comparisons, which other passes can decide for a
whole span of invocations or for a launch of known sizes.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce

from vyre.analysis.ranges import Interval
from vyre.ir import ops
from vyre.ir.nodes import Const, Op
from vyre.ir.ops import OpCode
from vyre.ir.types import I32, U64
from vyre.passes.formulas import Formula


def words(op: Op) -> tuple[str, str]:
    """The message and the fix, if `op` fails its test."""
    type = op.result.scalar
    if op.args[0].scalar.is_float:
        message = "a float is NaN, or its integer needs more than 64 bits"
        return message, "test it first, or write i64(x), which saturates and gives 0 for NaN."
    if type is U64:
        message = "an integer that is held in a u64 is negative, or needs more than 64 bits"
        return message, "use i64(x) on the u64 if it can be negative, or u64(n) to let it wrap."
    if op.code is ops.CAST:
        effect = "be rounded" if type.is_float else "wrap"
        fix = f"use a type that holds it, or write {type}(n) to let it {effect}."
        return f"an integer does not fit {type}", fix
    fix = "compute it with floats, or name a type in which it wraps, as in u64(n)."
    return "an integer does not fit 64 bits with a sign", fix


def _between(x: Formula, known: Interval, low: int, high: int) -> list[Formula]:
    above = [x >= low] if known.low < low else []
    return above + ([x <= high] if known.high > high else [])


def _every(tests: Sequence[Formula]) -> Formula:
    return reduce(operator.and_, tests)


def is_exact_cast(x: Formula, known: Interval | None, result: Formula) -> Formula:
    type = result.type
    if known is None:
        return (x >= float(type.min)) & (x < float(type.max + 1))
    if type.is_float:  # Converting back saturates, which could undo a rounding upward.
        fits = result.to(x.type).equals(x) & (result < float(x.type.max + 1))
        return _every(_between(x, known, type.min, type.max)) | fits
    return _every(_between(x, known, type.min, type.max))


def _sum(code: OpCode, a: Formula, b: Formula, known: Sequence[Interval], r: Formula) -> Formula:
    type, (x, y) = a.type, known
    if isinstance(b.value, Const):
        step = y.low if code is ops.ADD else -y.low
        return _every(_between(a, x, type.min - step, type.max - step))
    if not type.is_signed:
        return r >= a if code is ops.ADD else a >= b
    if not a.value.made_by(ops.ADD, ops.SUB, ops.MUL, ops.SHL):  # It is data, and not an index.
        return (r < a if code is ops.ADD else r > a).equals(b < 0)
    up, down = b.apply(ops.MAX, 0), b.apply(ops.MIN, 0)
    if code is ops.ADD:
        return (a <= type.max - up) & (a >= type.min - down)
    return (a <= down + type.max) & (a >= up + type.min)


def _product(a: Formula, b: Formula, known: Sequence[Interval], r: Formula) -> Formula:
    type, (x, y) = a.type, known
    if isinstance(b.value, Const):
        low, high = (type.min, type.max) if y.low > 0 else (type.max, type.min)
        return _every(_between(a, x, -(-low // y.low), high // y.low))
    small = _between(a, x, I32.min, I32.max) + _between(b, y, I32.min, I32.max)
    return _every(small) | a.apply(ops.MULHI, b).equals(r >> 63 if type.is_signed else 0)


def is_exact(
    code: OpCode, operands: Sequence[Formula], known: Sequence[Interval], result: Formula
) -> Formula:
    """For 64-bit operands, whose `known` intervals leave it open."""
    if code.commutes and known[0].high - known[0].low < known[1].high - known[1].low:
        operands, known = operands[::-1], known[::-1]
    a, b, type = operands[0], operands[-1], result.type
    match code:
        case ops.ADD | ops.SUB:
            return _sum(code, a, b, known, result)
        case ops.MUL:
            return _product(a, b, known, result)
        case ops.SHL:
            return (result >> b).equals(a)
        case ops.FLOORDIV:
            return a.differs(type.min) | b.differs(-1)
        case ops.SUBGROUP_SUM:
            # A 32nd of each lane cannot overflow, and their sum is less than 32 too small.
            rough = (a >> 5).apply(code)
            return ((result >> 5) - rough).to(type.unsigned) < ops.SUBGROUP_SIZE
    return a > type.min  # Negation, or the absolute value.
