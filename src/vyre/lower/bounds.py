"""Prove that a launch cannot fault at any sizes, by reading its kernel's integers as sizes."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from vyre.analysis.conditions import implied
from vyre.array.facts import Facts
from vyre.array.sizes import Shape, Size, Symbol, apply, size
from vyre.ir import ops
from vyre.ir.limits import MAX_ELEMENTS
from vyre.ir.nodes import Const, Kernel, Op, Region, Undefined, Value
from vyre.ir.ops import Effect

# Proofs about longer expressions take long, and rarely succeed.
_MAX_DEPTH = 12


def cannot_fault(kernel: Kernel, grid: Shape, args: Sequence[Shape | Size | None]) -> bool:
    """For a kernel without calls. `args` has each array's shape, and some integers' values."""
    return _Prover(kernel, grid, args).is_safe(kernel.body)


class _Prover:
    def __init__(self, kernel: Kernel, grid: Shape, args: Sequence[Shape | Size | None]) -> None:
        self.facts = Facts()
        self.given = dict(zip(kernel.params, args, strict=True))
        for length in (*grid, *(n for arg in args if isinstance(arg, tuple) for n in arg)):
            self.facts.learn(length, MAX_ELEMENTS - length)
        self.ids = [Symbol() for _ in grid]
        for id, length in zip(self.ids, grid, strict=True):
            self.facts.learn_index(id, length)
        # A condition may be what shows that a value does not wrap, so each region has its own.
        self.sizes: ChainMap[Value, Size] = ChainMap()

    @contextmanager
    def scope(self) -> Iterator[None]:
        self.sizes = self.sizes.new_child()
        with self.facts.scope():
            yield
        self.sizes = self.sizes.parents

    def is_safe(self, region: Region) -> bool:
        return all(map(self.passes, region.ops))

    def passes(self, op: Op) -> bool:
        if op.code.effect in (Effect.READ, Effect.WRITE):
            lengths = (self.length(op.args[0], axis) for axis in range(len(op.indices)))
            return all(self.is_index(i, next(lengths) - op.span + 1) for i in op.indices)
        if op.code is ops.CHECK_INDEX:
            return self.is_index(op.args[0], self.of(op.args[1]) - op.attr[1] + 1)
        if op.code is ops.CHECK_DIVISOR:
            return self.facts.proves(self.of(op.args[0]) - 1)
        for k, region in enumerate(op.regions):
            with self.scope():
                self.enter(op, is_first=k == 0)
                if not self.is_safe(region):
                    return False
        return op.code.effect not in (Effect.CHECK, Effect.OUTPUT)

    def is_index(self, index: Value, length: Size) -> bool:
        return self.facts.proves(self.of(index), length - 1 - self.of(index))

    def length(self, array: Value, axis: int) -> Size:
        shape = self.given.get(array)
        return shape[axis] if isinstance(shape, tuple) else size(array.array.shape[axis] or 0)

    def enter(self, op: Op, is_first: bool) -> None:
        if op.code is ops.FOR and isinstance(step := op.args[2], Const) and step.value > 0:
            start, stop, index = map(self.of, (*op.args[:2], op.body.params[0]))
            self.facts.learn(index - start, stop - 1 - index)
        for condition, holds in implied(op.args[0], is_first) if op.code is ops.IF else ():
            if (test := condition.made_by(ops.LT, ops.LE)) and test.args[0].scalar.is_integer:
                gap = self.of(test.args[1]) - self.of(test.args[0]) - (test.code is ops.LT)
                self.facts.learn(gap if holds else -gap - 1)

    def of(self, value: Value, depth: int = 0) -> Size:
        if isinstance(value, Const) and not isinstance(value, Undefined):
            return size(int(value.value))
        if value not in self.sizes:
            type, exact = value.scalar, self.exact(value, depth) if depth < _MAX_DEPTH else None
            if exact is None or not self.facts.proves(exact - type.min, type.max - exact):
                exact = size(Symbol())
                self.facts.learn(exact - type.min, type.max - exact)
            self.sizes[value] = exact
        return self.sizes[value]

    def exact(self, value: Value, depth: int) -> Size | None:
        """What it would be if it did not wrap."""
        op = value.op
        if op is None:
            return given if isinstance(given := self.given.get(value), Size) else None
        if op.code is ops.GLOBAL_ID:
            return size(self.ids[op.attr])
        if op.code is ops.DIM:
            return self.length(op.args[0], op.attr)
        known = ops.CAST, ops.ADD, ops.SUB, ops.MUL, ops.MIN, ops.MAX, ops.FLOORDIV, ops.MOD
        if op.code not in known or not op.args[0].scalar.is_integer:
            return None
        a, b = (self.of(op.args[k], depth + 1) for k in (0, -1))
        if op.code in (ops.FLOORDIV, ops.MOD) and not self.facts.proves(b - 1):
            return None
        if op.code is ops.MOD:
            self.facts.learn_index(remainder := Symbol(), b)
            return size(remainder)
        if op.code is ops.CAST:
            return a
        return a - b if op.code is ops.SUB else apply(op.code.name, a, b)
