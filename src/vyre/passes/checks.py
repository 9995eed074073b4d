"""Remove checks that can never fire.

Besides each value's range, it uses what the enclosing branches, loops and earlier checks say, as
facts of the form a <= b + constant.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from vyre.analysis.conditions import implied
from vyre.analysis.ranges import Interval, Ranges
from vyre.ir import ops
from vyre.ir.nodes import TRUE, Const, Kernel, Op, Region, Value
from vyre.ir.rewriter import without
from vyre.ir.types import I32

_ZERO = Const(I32, 0)
_PROOF_DEPTH = 3
_FACTS_TRIED = 6
_MAX_TERMS = 8


class _Prover:
    def __init__(self, kernel: Kernel) -> None:
        self.ranges = Ranges(kernel)
        self.above: defaultdict[Value, list[tuple[Value, int]]] = defaultdict(list)
        self.floors: defaultdict[Value, list[int]] = defaultdict(list)
        self.checked: defaultdict[tuple[Value, Value], list[tuple[int, int]]] = defaultdict(list)
        self.undo: list[list[Any]] = []
        self.proven: set[Op] = set()
        self.region(kernel.body)

    def split(self, value: Value, may_wrap: bool = False) -> tuple[Value, int]:
        """`value` as another plus a constant."""
        offset = 0
        for _ in range(_MAX_TERMS):
            if isinstance(value, Const):
                return _ZERO, offset + value.value
            op = value.made_by(ops.ADD, ops.CAST)
            if op is None or not op.args[0].scalar.is_integer:
                break
            exact = self.ranges.is_exact(value)
            if op.code is ops.CAST and exact:
                value, may_wrap = op.args[0], False
            elif op.code is ops.ADD and isinstance(op.args[1], Const) and (exact or may_wrap):
                value, offset = op.args[0], offset + op.args[1].value
            else:
                break
        return value, offset

    def note(self, a: Value, b: Value, gap: int) -> None:
        """Note that a <= b + gap."""
        (a, a_offset), (b, b_offset) = self.split(a), self.split(b)
        gap += b_offset - a_offset
        self.floors[b].append(max(self.interval(b).low, self.interval(a).low - gap))
        self.above[a].append((b, gap))
        self.undo += [self.floors[b], self.above[a]]

    def interval(self, value: Value) -> Interval:
        low, high = self.ranges[value]
        floors = self.floors.get(value)
        return Interval(floors[-1] if floors else low, high)

    def at_most(self, a: Value, b: Value, gap: int, depth: int = _PROOF_DEPTH) -> bool:
        (a, a_offset), (b, b_offset) = self.split(a), self.split(b)
        gap += b_offset - a_offset
        if a == b:
            return gap >= 0
        if self.interval(a).high <= self.interval(b).low + gap:
            return True
        if depth == 0:
            return False
        for side, operands in ((a, ops.MIN), (b, ops.MAX)):
            if op := side.made_by(ops.MIN, ops.MAX):
                pairs = [(arg, b) if side is a else (a, arg) for arg in op.args]
                proofs = (self.at_most(*pair, gap, depth - 1) for pair in pairs)
                if any(proofs) if op.code is operands else all(proofs):
                    return True
        facts = self.above.get(a, [])[-_FACTS_TRIED:] if a != _ZERO else []
        return any(self.at_most(bound, b, gap - slack, depth - 1) for bound, slack in facts)

    def assume(self, condition: Value, truth: bool) -> None:
        for value, holds in implied(condition, truth):
            if (op := value.made_by(ops.LT, ops.LE)) and op.args[0].scalar.is_integer:
                a, b = op.args if holds else op.args[::-1]
                self.note(a, b, -((op.code is ops.LT) == holds))

    def region(self, region: Region, condition: Value = TRUE, truth: bool = True) -> None:
        count = len(self.undo)
        self.assume(condition, truth)
        for op in region.ops:
            self.operation(op)
        self.forget(count)

    def forget(self, count: int) -> None:
        while len(self.undo) > count:
            self.undo.pop().pop()

    def operation(self, op: Op) -> None:
        match op.code:
            case ops.IF:
                for k, arm in enumerate(op.regions):
                    self.region(arm, op.args[0], k == 0)
            case ops.FOR | ops.LOOP:
                count = len(self.undo)
                if op.code is ops.FOR:
                    self.index_facts(op.body.params[0], *op.args[:3])
                self.region(op.body)
                self.forget(count)
            case ops.EXIT:
                self.assume(op.args[0], False)
            case ops.MOD if self.interval(op.args[1]).low > 0:
                self.note(op.result, op.args[1], -1)
            case ops.ASSERT:
                if op.args[0] == TRUE:
                    self.proven.add(op)
                self.assume(op.args[0], True)
            case ops.CHECK_DIVISOR:
                low, high = self.interval(op.args[0])
                if low > 0 or high < 0:
                    self.proven.add(op)
                elif low == 0:
                    self.note(_ZERO, op.args[0], -1)
            case ops.CHECK_INDEX:
                self.check_index(op)

    def index_facts(self, index: Value, start: Value, stop: Value, step: Value) -> None:
        if self.interval(step).low >= 0:
            self.note(start, index, 0)
            self.note(index, stop, -1)
        elif self.interval(step).high <= 0:
            self.note(stop, index, -1)
            self.note(index, start, 0)

    def check_index(self, op: Op) -> None:
        (index, length), span = op.args, op.attr[1]
        # A sum that is shown to be in range cannot have wrapped, if its type holds any length.
        base, offset = self.split(index, may_wrap=index.scalar.bits >= 32)
        earlier = self.checked[base, length][-_FACTS_TRIED:]
        # A negative index is out of range too, so both ends need proof.
        starts = any(low <= offset for low, _ in earlier) or self.at_most(_ZERO, base, offset)
        ends = any(offset + span <= high for _, high in earlier)
        if starts and (ends or self.at_most(base, length, -span - offset)):
            self.proven.add(op)
            return
        # A check speaks only for its own index, so that a load with another index may leave a
        # loop while the check stays.
        base, offset = self.split(index)
        self.checked[base, length].append((offset, offset + span))
        self.undo.append(self.checked[base, length])


def drop_proven_checks(kernel: Kernel) -> Kernel:
    proven = _Prover(kernel).proven
    return without(kernel, proven.__contains__) if proven else kernel
