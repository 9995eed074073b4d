"""Spell out the bounds check that each access implies, as a fault or as a quiet branch."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from vyre.ir import ops
from vyre.ir.builder import Builder
from vyre.ir.nodes import Const, Kernel, Op, Region, Value
from vyre.ir.ops import Effect
from vyre.ir.rewriter import Rewriter
from vyre.ir.types import I32


def places_for(b: Builder, length: Value, span: int) -> Value:
    """At how many indices `span` neighbouring elements fit into `length`."""
    if span == 1:
        return length
    return b.emit(ops.MAX, b.emit(ops.SUB, length, Const(I32, span - 1)), Const(I32, 0))


class _Checker(Rewriter):
    def __init__(self, quiet: bool) -> None:
        super().__init__()
        self.quiet = quiet

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code is ops.CHECK_DIVISOR and self.quiet:
            return ()
        if op.code.effect not in (Effect.READ, Effect.WRITE):
            return super().rewrite(op)
        array = self[op.args[0]]
        tests: list[Value] = []
        for axis, index in enumerate(self.all(op.indices)):
            size = array.array.shape[axis]
            length = self.emit(ops.DIM, array, attr=axis) if size is None else Const(I32, size)
            if self.quiet:
                tests += self.in_range(index, length, op.span)
            else:
                self.do(ops.CHECK_INDEX, index, length, attr=(array.axis_title(axis), op.span))
        if not tests:
            return self.copy(op)
        with self.inside(Region()) as access:
            access.yields = self.copy(op)
        zeros = Region(yields=tuple(Const(result.scalar, 0) for result in op.results))
        return self.if_(reduce(lambda a, b: self.emit(ops.AND, a, b), tests), access, zeros)

    def in_range(self, index: Value, length: Value, span: int) -> list[Value]:
        type = I32 if I32.holds(index.scalar) else index.scalar
        index = self.cast(index, type)
        below = self.emit(ops.LT, index, self.cast(places_for(self, length, span), type))
        return [self.emit(ops.LE, Const(type, 0), index), below] if type.is_signed else [below]


def spell_out_checks(kernel: Kernel) -> Kernel:
    return _Checker(kernel.checks == "quiet").run(kernel)
