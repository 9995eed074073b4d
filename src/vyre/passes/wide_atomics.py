"""Atomics on 64-bit elements, from atomics on their two words.

Where an array only gathers, no invocation sees a value on the way. Its words are then updated one
at a time, with a carry, and are exact once all have finished.

Otherwise an element is updated under a lock. One iteration of a loop tries to take the lock,
updates the element and gives the lock back, and it has no branch: an invocation that failed makes
the same accesses, with operands that change nothing. So no lock is ever held across a branch, a
barrier or a wait, and lanes in lock step cannot keep each other from finishing.

The device's atomics order nothing, so each step takes an operand from the result of the step before
it. For that, the upper half of a word of locks is always zero, which no compiler can know.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op, Region, Undefined, Value
from vyre.ir.types import U32, U64
from vyre.passes.formulas import Formula
from vyre.passes.pairs import Pair

_GATHERING = {"add"}, {"and"}, {"or"}, {"xor"}


def needing_locks(kernel: Kernel) -> set[Op]:
    """The 64-bit atomics of the arrays that do more than gather integers in one way."""
    used = set(kernel.body.yields)
    groups: defaultdict[Hashable, list[Op]] = defaultdict(list)
    for op in kernel.body.walk():
        used.update(op.args, *(region.yields for region in op.regions))
        if op.code in (ops.ATOMIC, ops.ATOMIC_CAS) and op.result.scalar.bits == 64:
            type = op.args[0].array
            if type.space != "local":  # Any two arguments may turn out to be the same array.
                groups[type.is_argument or op.args[0]].append(op)

    def only_gathers(group: list[Op]) -> bool:
        is_blind = all(op.result not in used and op.result.scalar.is_integer for op in group)
        return is_blind and {op.attr for op in group} in _GATHERING

    return {op for group in groups.values() if not only_gathers(group) for op in group}


def _atomic(kind: str, words: Value, index: Formula, operand: Formula) -> Formula:
    builder = index.builder
    return Formula(builder, builder.emit(ops.ATOMIC, words, index.value, operand.value, attr=kind))


@dataclass(frozen=True)
class Locks:
    """An array of words that start and end as zeros. `length` is a power of two."""

    words: Value
    length: int


@dataclass(frozen=True)
class WideCell:
    """`index` is that of the low word."""

    words: Value
    index: Formula

    def _both(self, kind: str, operand: Pair) -> Pair:
        low = _atomic(kind, self.words, self.index, operand.low)
        return Pair(low, _atomic(kind, self.words, self.index + 1, operand.high))

    def gather(self, kind: str, operand: Pair) -> None:
        if kind != "add":
            self._both(kind, operand)
            return
        builder = self.index.builder
        low = _atomic(kind, self.words, self.index, operand.low) + operand.low
        high = operand.high + (low < operand.low).to(U32)
        with builder.inside(Region()) as carrying:
            _atomic(kind, self.words, self.index + 1, high)
        builder.if_(high.differs(0).value, carrying, Region())

    def update(self, locks: Locks, change: Callable[[Formula], Formula]) -> Formula:
        """`change` takes and gives a u64, without a branch. Returns the old element."""
        builder, element = self.index.builder, self.index >> 1
        place = element & locks.length - 1
        bit = 1 << (element >> locks.length.bit_length() - 1 & 15)
        with builder.inside(Region((Value(U64),), yields=(Undefined(U64),))) as attempt:
            taken = _atomic("or", locks.words, place, bit)
            is_mine, zero = (taken & bit).equals(0), taken >> 16
            old = self._both("or", Pair(zero, zero)).joined()
            done = self._both("xor", Pair.of((old ^ change(old)).where(is_mine, 0)))
            freed = bit.where(is_mine, 0) | (done.low | done.high) & zero
            _atomic("and", locks.words, place, ~freed)
            builder.append(ops.EXIT, [is_mine.value, old.value])
        return Formula(builder, builder.loop([Undefined(U64)], attempt)[0])
