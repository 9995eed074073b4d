"""How the values in an innermost `for` move from one iteration to the next."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from vyre.analysis.effects import written_arrays
from vyre.analysis.ranges import Ranges
from vyre.ir import ops
from vyre.ir.nodes import Const, Op, Value
from vyre.ir.ops import Effect
from vyre.ir.types import I32

_MAX_SLOPE = 1 << 16
_MAX_DEPTH = 6
_MAX_BODY = 300


def is_innermost_range(op: Op) -> bool:
    """Whether it is a `for` with a short fixed step and no loop inside, and is never left early."""
    if op.code is not ops.FOR or not isinstance(step := op.args[2], Const):
        return False
    if step.scalar.bits < 32 or not 0 < abs(step.value) < _MAX_SLOPE:
        return False
    return not any(inner.is_loop or inner.code is ops.EXIT for inner in op.body.walk())


def split_offset(index: Value, depth: int = _MAX_DEPTH) -> tuple[Hashable, int]:
    """A key and a constant. Indices with one key differ by their constants, modulo 2**32."""
    if isinstance(index, Const):
        return None, I32.wrap(index.value)
    op = index.made_by(ops.ADD, ops.SUB, ops.CAST)
    if not (op and depth and all(map(_is_word, (index, *op.args)))):
        return index, 0
    if op.code is ops.CAST:
        return split_offset(op.args[0], depth - 1)
    (a, first), (b, second) = (split_offset(arg, depth - 1) for arg in op.args)
    offset = I32.wrap(first + second if op.code is ops.ADD else first - second)
    return a if b is None else (op.code, a, b), offset


def _is_word(value: Value) -> bool:
    return value.scalar.is_integer and value.scalar.bits >= 32


class Induction:
    """A value is early if it needs no memory and nothing that the loop carries."""

    def __init__(self, loop: Op, ranges: Ranges) -> None:
        step = loop.args[2]
        assert isinstance(step, Const)
        self.index, self.step = loop.body.params[0], int(step.value)
        self.inside = list(loop.body.walk())
        self._late = set(loop.carried)
        self._slopes: dict[Value, int | None] = {self.index: 1}
        self._bent: set[Value] = set()
        for op in self.inside:
            if op.code.effect is not Effect.PURE or not self.is_early(*op.args):
                self._late.update(op.results)
            elif not self._slopes.keys().isdisjoint(op.args):
                if not (self._is_linear(op) and ranges.is_exact(op.result)):
                    self._bent.add(op.result)
                self._slopes[op.result] = self._growth(op)

    def is_early(self, *values: Value) -> bool:
        return self._late.isdisjoint(values)

    def is_fixed(self, value: Value) -> bool:
        return value not in self._late and value not in self._slopes

    def is_straight(self, value: Value) -> bool:
        """Whether it is exactly `a * index + b`, so that its extremes are at the loop's ends."""
        return value not in self._late and value not in self._bent

    def slope(self, value: Value) -> int | None:
        """Its growth with each unit of the index, modulo its width, if that is a constant."""
        return None if value in self._late else self._slopes.get(value, 0)

    def may_read_ahead(self) -> bool:
        """Whether its even accesses outside branches are in range, and its stores may wait."""
        checks = [op for op in self.inside if op.code.effect is Effect.CHECK]
        # A check of an index from memory says nothing of the others.
        if any(op.code is not ops.CHECK_INDEX or self.is_early(op.args[0]) for op in checks):
            return False
        return not (checks and any(a.array.is_argument for a in written_arrays(self.inside)))

    def computing(self, values: Iterable[Value]) -> list[Op]:
        """The loop's operations that these early values need, in order."""
        needed, found = set(values), []
        for op in reversed(self.inside):
            if not needed.isdisjoint(op.results):
                found.append(op)
                needed.update(op.args)
        return found[::-1]

    def _is_linear(self, op: Op) -> bool:
        scales = op.code is ops.MUL and any(map(self.is_fixed, op.args))
        is_sum = op.code in (ops.ADD, ops.SUB, ops.NEG, ops.CAST)
        return (scales or is_sum) and all(map(self.is_straight, op.args))

    def _growth(self, op: Op) -> int | None:
        first, last = op.args[0], op.args[-1]
        a, b, slope = self.slope(first), self.slope(last), None
        if a is None or b is None or not _is_word(op.result):
            return None
        if op.code in (ops.ADD, ops.SUB):
            slope = a + b if op.code is ops.ADD else a - b
        elif op.code is ops.NEG:
            slope = -a
        elif op.code is ops.MUL and isinstance(last, Const):
            slope = a * last.value
        elif op.code is ops.CAST:
            keeps = first.scalar.bits >= op.result.scalar.bits or self.is_straight(first)
            slope = a if keeps else None
        return slope if slope is not None and abs(slope) < _MAX_SLOPE else None


def walk_of(op: Op, ranges: Ranges) -> Induction | None:
    """How a loop's values move, if it is a plain one that counts up or down by one."""
    if not is_innermost_range(op) or op.args[2] not in (Const(I32, 1), Const(I32, -1)):
        return None
    loop = Induction(op, ranges)
    plain = (Effect.PURE, Effect.CHECK, Effect.CONTROL, Effect.READ, Effect.WRITE, Effect.HINT)
    is_plain = all(inner.code.effect in plain for inner in loop.inside)
    return loop if is_plain and len(loop.inside) <= _MAX_BODY else None
