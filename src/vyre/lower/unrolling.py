"""Unroll a short loop of element-wise steps, so that its iterations fuse into one pass."""

from __future__ import annotations

from collections.abc import Sequence

from vyre.array import primitives as p
from vyre.array.nodes import Const, Op, Program, Value
from vyre.array.rewriter import Rewriter
from vyre.ir.types import I64
from vyre.lower.fusion import own_cost
from vyre.lower.launches import usage

_MAX_COST = 600


def unroll(program: Program) -> Program:
    has_any = any(map(_is_worthwhile, program.body.walk()))
    return _Unroller().run(program) if has_any else program


class _Unroller(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if not _is_worthwhile(op):
            return super().rewrite(op)
        carried = self.all(op.args)
        for index in range(op.attr.constant):
            self.bind(op.body.params, [Const(I64, index), *carried])
            carried = self.splice(op.body)
        return carried


def _is_worthwhile(loop: Op) -> bool:
    """Whether each element that it carries comes only from the same element a step earlier."""
    if loop.primitive is not p.FOR or loop.attr.constant is None:
        return False
    changing = {param for param in loop.body.params if param.rank}
    for op in loop.body.ops:
        own = _own_operands(op)
        if own is None or any(arg in changing and k not in own for k, arg in enumerate(op.args)):
            return False
        if not changing.isdisjoint(op.args):
            changing.update(op.results)
    cost = sum(max(own_cost(op), 1) for op in loop.body.ops)
    return bool(changing) and 0 < loop.attr.constant * cost <= _MAX_COST


def _own_operands(op: Op) -> Sequence[int] | None:
    """Those that it reads element by element, or None if it does not fuse at all."""
    if op.primitive is p.LAUNCH:
        launch = usage(op)
        return sorted(launch.own) if launch.is_map and not launch.may_fault else None
    if op.primitive is p.UPDATE:
        return (0, 1) if op.attr.is_identity(op.result.shape) else None
    if op.primitive in (p.MAP, p.CAST):
        return range(len(op.args))
    return () if op.primitive in (p.VIEW, p.IOTA, p.EMPTY) else None
