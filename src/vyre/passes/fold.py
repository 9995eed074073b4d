"""Fold constants and known conditions, and turn short pure branches into selects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from vyre.analysis.conditions import implied
from vyre.analysis.effects import is_slow
from vyre.ir import ops
from vyre.ir.nodes import FALSE, Const, Kernel, Op, Region, Undefined, Value
from vyre.ir.ops import Effect, OpCode
from vyre.ir.rewriter import Rewriter
from vyre.ir.types import BOOL, ScalarType
from vyre.passes.identities import evaluated, simplified

# A branch costs about as much as this many operations, once it is mispredicted now and then.
_SELECT_BUDGET = 16
_SLOW_COST = 8


class _Folder(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        # The conditions whose truth is known here. Leaving a region removes those that it added.
        self.known: dict[Value, bool] = {}

    def __getitem__(self, old: Value) -> Value:
        value = self.mapping.get(old, old)
        while self.known:
            if value in self.known:
                return Const(BOOL, self.known[value])
            choice = value.made_by(ops.SELECT)
            if choice is None or choice.args[0] not in self.known:
                break
            value = choice.args[1 if self.known[choice.args[0]] else 2]
        return value

    def learn(self, condition: Value, truth: bool) -> None:
        for value, holds in implied(condition, truth):
            self.known.setdefault(value, holds)

    def scoped(self, old: Region, condition: Value = FALSE, truth: bool = False) -> Region:
        count = len(self.known)
        self.learn(condition, truth)
        new = self.region(old)
        while len(self.known) > count:
            self.known.popitem()
        return new

    def make(
        self, code: OpCode, *args: Value, type: ScalarType | None = None, attr: Any = None
    ) -> Value:
        if code.commutes and isinstance(args[0], Const):
            args = args[::-1]
        if type is None:
            type = BOOL if code in (ops.EQ, ops.NE, ops.LT, ops.LE) else args[-1].scalar
        simpler: Value | None = None if code is ops.SELECT else evaluated(code, args, type)
        simpler = simpler or simplified(self.make, code, args, type)
        return simpler or self.append(code, args, [type], attr).result

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code.meaning:
            return [self.make(op.code, *self.all(op.args), type=op.result.scalar, attr=op.attr)]
        if op.code is ops.DIM and (size := op.args[0].array.shape[op.attr]) is not None:
            return [Const(op.result.scalar, size)]
        if op.code is ops.IF:
            return self.branch(op)
        if op.is_loop:
            return self.repeat(op)
        if op.code is ops.EXIT:
            self.leave(op)
            return ()
        return self.copy(op)

    def branch(self, op: Op) -> Sequence[Value]:
        condition = self[op.args[0]]
        if isinstance(condition, Const):
            return self.splice(op.regions[not condition.value])
        arms = [self.scoped(arm, condition, k == 0) for k, arm in enumerate(op.regions)]
        pairs = list(zip(arms[0].yields, arms[1].yields, strict=True))
        inside = arms[0].ops + arms[1].ops
        if all(inner.code.effect is Effect.PURE for inner in inside) and (
            sum(_SLOW_COST if is_slow(inner) else 1 for inner in inside) <= _SELECT_BUDGET
        ):
            self.current.ops += inside
            return [self.make(ops.SELECT, condition, *pair) for pair in pairs]
        made = {result for inner in inside for result in inner.results}
        results = self.if_(condition, *arms)
        return [
            result if made.intersection(pair) else self.make(ops.SELECT, condition, *pair)
            for pair, result in zip(pairs, results, strict=True)
        ]

    def repeat(self, op: Op) -> Sequence[Value]:
        results = self.copy(op, [self.scoped(op.body)])
        loop = self.current.ops[-1]
        exits = loop.exits

        def is_unchanged(k: int) -> bool:
            sources = [loop.body.yields[k], *(leave.args[1 + k] for leave in exits)]
            return all(s is loop.carried[k] or isinstance(s, Undefined) for s in sources)

        return [loop.initial[k] if is_unchanged(k) else result for k, result in enumerate(results)]

    def leave(self, op: Op) -> None:
        condition = self[op.args[0]]
        if condition == FALSE:
            return
        count = len(self.known)
        self.learn(condition, True)
        values = self.all(op.args[1:])
        while len(self.known) > count:
            self.known.popitem()
        self.append(ops.EXIT, [condition, *values])
        self.learn(condition, False)


def fold(kernel: Kernel) -> Kernel:
    return _Folder().run(kernel)
