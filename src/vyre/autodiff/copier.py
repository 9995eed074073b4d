"""A rewriter that can copy a region many times over, and a way to build a loop."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Self

from vyre.array import primitives as p
from vyre.array.builder import Builder
from vyre.array.nodes import Op, Primitive, Region, Type, Value
from vyre.array.rewriter import Rewriter
from vyre.array.sizes import Size, size
from vyre.autodiff.marks import CUSTOM, FOLLOW
from vyre.ir import ops as kernel_ops
from vyre.ir.nodes import Kernel
from vyre.ir.rewriter import without
from vyre.ir.types import I64


class Copier(Rewriter):
    """A replay runs what has run before, so it checks nothing and prints nothing.

    Only a derivative that `is_nested` in another keeps the operations of marks.py.
    """

    def __init__(self, is_nested: bool, is_replay: bool = False) -> None:
        super().__init__()
        self.is_nested, self.is_replay = is_nested, is_replay

    def fork(self, is_replay: bool | None = None) -> Self:
        """One that appends to the current region too, and whose bindings are its own."""
        forked = copy.copy(self)
        forked.mapping, forked.sizes = dict(self.mapping), dict(self.sizes)
        forked.is_replay = self.is_replay if is_replay is None else is_replay
        return forked

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not self.is_nested and (op.primitive is CUSTOM or op.attr is FOLLOW):
            firsts = zip(self.all(op.args), op.results, strict=False)
            return [self.broadcast(arg, self.renamed(result.shape)) for arg, result in firsts]
        if self.is_replay and op.primitive is p.CHECK:
            return ()
        if self.is_replay and op.primitive is p.LAUNCH:
            launch = replace(self.renamed(op.attr), kernel=_silent(op.attr.kernel))
            return self.append(p.LAUNCH, self.all(op.args), launch)
        return super().rewrite(op)


@lru_cache(maxsize=256)
def _silent(kernel: Kernel) -> Kernel:
    prints = kernel.uses(kernel_ops.PRINT)
    return without(kernel, lambda op: op.code is kernel_ops.PRINT) if prints else kernel


Step = Callable[[Size, Sequence[Value]], Sequence[Value]]


def repeat(
    b: Builder,
    count: Size | None,
    firsts: Sequence[Value],
    step: Step,
    params: Sequence[Value] = (),
    primitive: Primitive = p.FOR,
) -> Sequence[Value]:
    """A loop. What it carries keeps its first type, apart from those that are given `params`."""
    index, location = Value(Type(I64), "index"), b.location
    params = (*params, *(Value(first.type) for first in firsts[len(params) :]))
    with b.inside(Region((index, *params))) as body:
        body.yields = tuple(step(size(index), params))
    b.location = location
    return b.append(primitive, firsts, count, [body])
