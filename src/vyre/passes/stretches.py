"""Run a body for several consecutive values of its index at once, behind a single test.

Most checks depend only on the index and on values from outside the body, and so do guards such as
`if i < n`. One test decides them for the whole stretch. What is left has no branch between its
loads, so they can wait for memory together. A stretch that fails the test has done nothing yet and
runs the plain body instead, so a fault is the same.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial, reduce

from vyre.ir import ops
from vyre.ir.builder import Builder
from vyre.ir.nodes import TRUE, Const, Op, Region, Value
from vyre.ir.ops import Effect
from vyre.ir.rewriter import Rewriter
from vyre.ir.types import U32, U64
from vyre.passes.explicit_checks import places_for

# With the index's step and the length of a stretch below this too, a value that grows evenly moves
# by less than 2**30 along a stretch. If both of its ends are in range, it has not wrapped between.
MAX_SLOPE = 1 << 12


def _terms(condition: Value) -> list[Value]:
    """Values that all hold exactly if `condition` does."""
    found, pending = [], [condition]
    for value in pending:
        both = value.made_by(ops.AND) if len(pending) < 16 else None
        pending += both.args if both else ()
        found += [] if both else [value]
    return found


class Stretch(Rewriter):
    """A body in three parts. Its first parameter is the index, and the others are carried.

    `early` is the arithmetic that needs no memory and nothing carried, `tests` are the checks and
    conditions that need only that, and `rest` is what remains once they have passed.
    """

    def __init__(self, body: Region) -> None:
        super().__init__()
        self.index, *self.carried = body.params
        self.early: list[Op] = []
        self.tests: list[Op | Value] = []
        self.rest: list[Op] = []
        self._late = set(self.carried)
        self._slopes: dict[Value, int | None] = {self.index: 1}
        self.yields = self._take(body)

    def slope(self, value: Value) -> int | None:
        """How much `value` grows with each unit of the index, if that is a constant."""
        return None if value in self._late else self._slopes.get(value, 0)

    def is_early(self, *values: Value) -> bool:
        return self._late.isdisjoint(values)

    def walks_a_row(self, access: Op) -> bool:
        *outer, last = map(self.slope, access.indices)
        return last == 1 and all(slope == 0 for slope in outer)

    def _take(self, region: Region) -> list[Value]:
        for op in region.ops:
            is_early = self.is_early(*self.all(op.args))
            if is_early and op.code is ops.IF and self._is_guard(op):
                self.tests += _terms(self[op.args[0]])
                self.bind(op.results, self._take(op.regions[0]))
                continue
            self.visit(op)
            new = self.current.ops.pop()
            if is_early and op.code.effect is Effect.PURE:
                self.early.append(new)
                self._slopes[new.result] = self._growth(new)
            elif is_early and op.code in (ops.CHECK_INDEX, ops.ASSERT):
                self.tests.append(new.args[0] if op.code is ops.ASSERT else new)
            else:
                self.rest.append(new)
                self._late.update(new.results)
        return self.all(region.yields)

    def _is_guard(self, branch: Op) -> bool:
        """Whether it keeps something below a fixed limit, and does nothing past that."""
        orders = (term.made_by(ops.LT, ops.LE) for term in _terms(self[branch.args[0]]))
        slopes = (map(self.slope, order.args) for order in orders if order)
        is_limit = any(low is not None and low >= 0 and high == 0 for low, high in slopes)
        return is_limit and not branch.regions[1].ops

    def _growth(self, op: Op) -> int | None:
        slopes = [self.slope(arg) for arg in op.args]
        if all(slope == 0 for slope in slopes):
            return 0
        a, b, last, type = slopes[0], slopes[-1], op.args[-1], op.result.scalar
        if a is None or b is None or not type.is_integer or type.bits < 32:
            return None
        slope = None
        if op.code in (ops.ADD, ops.SUB):
            slope = a + b if op.code is ops.ADD else a - b
        elif op.code is ops.MUL and isinstance(last, Const):
            slope = a * last.value
        elif op.code is ops.CAST and (last is self.index or last.scalar.bits == type.bits):
            slope = a
        return slope if slope is not None and abs(slope) < MAX_SLOPE else None


class Copies:
    """The stretch written into `builder`, once for each of `indices`, which grow evenly."""

    def __init__(self, stretch: Stretch, builder: Builder, indices: Sequence[Value]) -> None:
        self._stretch, self._builder = stretch, builder
        self.each = [Rewriter() for _ in indices]
        for copy, index in zip(self.each, indices, strict=True):
            copy.bind([stretch.index], [index])
            self.write(copy, stretch.early)

    def write(self, copy: Rewriter, operations: Sequence[Op]) -> None:
        with copy.inside(self._builder.current):
            for op in operations:
                copy.visit(op)

    def test(self) -> Value:
        """Whether every copy passes all the tests."""
        found = (each for test in self._stretch.tests for each in self._conditions(test))
        return reduce(partial(self._builder.emit, ops.AND), [TRUE, *found])

    def _conditions(self, test: Op | Value) -> Iterator[Value]:
        b, slope, ends = self._builder, self._stretch.slope, (self.each[0], self.each[-1])
        if isinstance(test, Op):
            index, length = test.args
            word = U64 if index.scalar.bits == 64 else U32
            is_even = slope(index) is not None and slope(length) == 0
            for copy in ends if is_even else self.each:
                # As an unsigned number, a negative index is above every length.
                limit = places_for(b, copy[length], test.attr[1])
                yield b.emit(ops.LT, b.cast(copy[index], word), b.cast(limit, word))
            return
        order = test.made_by(ops.LT, ops.LE)
        moving = [arg for arg in order.args if slope(arg) != 0] if order else []
        is_even = len(moving) == 1 and (slope(moving[0]) or 0) > 0
        if is_even:  # It must not wrap between the ends.
            yield b.emit(ops.LT, *(copy[moving[0]] for copy in ends))
        yield from (copy[test] for copy in (ends if is_even else self.each))
