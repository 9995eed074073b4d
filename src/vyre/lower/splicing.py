"""Copy the body of another kernel into the one being built: a user's, or a math function's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache

from vyre.frontend import mathlib
from vyre.frontend.elementwise import Operand, lower_elementwise
from vyre.ir import ops
from vyre.ir.builder import Builder
from vyre.ir.nodes import Const, Kernel, Op, Value
from vyre.ir.ops import Effect
from vyre.ir.rewriter import Rewriter
from vyre.ir.types import I32, ArrayType, ScalarType
from vyre.passes.inline import inline_calls
from vyre.passes.narrowing import narrow_integers

_FIRST = Const(I32, 0)


class _Splicer(Rewriter):
    def __init__(self, ids: Sequence[Value], grid: Sequence[Value]) -> None:
        super().__init__()
        self.ids, self.grid = ids, grid
        # The invocation's own element of an array: its value, or a local array that holds it.
        self.elements: dict[Value, Value] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        array = op.args[0] if op.args else None
        if op.code is ops.GLOBAL_ID:
            return [self.cast(self.ids[op.attr], op.result.scalar)]
        if array not in self.elements:
            if array and op.code.effect is Effect.READ and array.array.is_argument:
                self.check(op)
            return super().rewrite(op)
        if op.code is ops.DIM:
            return [self.grid[op.attr]]
        if op.code is ops.LOAD:
            return [self.element(array)]
        if isinstance(self.elements[array].type, ArrayType):
            self.do(ops.STORE, self.elements[array], _FIRST, self[op.stored[0]])
        else:
            self.elements[array] = self[op.stored[0]]
        return ()

    def check(self, access: Op) -> None:
        """A fault names the array as the kernel itself does."""
        array = access.args[0]
        for axis, index in enumerate(self.all(access.indices)):
            length = self.emit(ops.DIM, self[array], attr=axis)
            self.do(ops.CHECK_INDEX, index, length, attr=(array.axis_title(axis), access.span))

    def element(self, array: Value) -> Value:
        held = self.elements[array]
        return self.emit(ops.LOAD, held, _FIRST) if isinstance(held.type, ArrayType) else held


def splice(
    builder: Builder,
    kernel: Kernel,
    operands: Sequence[Value],
    ids: Sequence[Value],
    grid: Sequence[Value],
) -> Mapping[int, Value]:
    """Run one invocation, and return its own element of each array that is given as a scalar."""
    splicer = _Splicer(ids, grid)
    nested = (op for top in kernel.body.ops for region in top.regions for op in region.walk())
    stored_inside = {op.args[0] for op in nested if op.code is ops.STORE}
    with splicer.inside(builder.current):
        for param, operand in zip(kernel.params, operands, strict=True):
            if not isinstance(param.type, ArrayType) or isinstance(operand.type, ArrayType):
                splicer.bind([param], [operand])
            elif param in stored_inside:
                local = splicer.emit(ops.LOCAL, type=ArrayType(operand.scalar, (1,), "local"))
                splicer.do(ops.STORE, local, _FIRST, operand)
                splicer.elements[param] = local
            else:
                splicer.elements[param] = operand
        splicer.splice(kernel.body)
        own = ((k, param) for k, param in enumerate(kernel.params) if param in splicer.elements)
        return {k: splicer.element(param) for k, param in own}


@cache
def _math_kernel(name: str, type: ScalarType, arity: int) -> Kernel:
    operands = [Operand(type, is_array=True)] * arity
    kernel, _ = lower_elementwise(name, mathlib.find(name), operands, type)
    return inline_calls(narrow_integers(kernel))


def call_math(builder: Builder, name: str, args: Sequence[Value]) -> Value:
    type = args[0].scalar
    kernel, operands = _math_kernel(name, type, len(args)), [*args, Const(type, 0)]
    return splice(builder, kernel, operands, [_FIRST], [])[len(args)]
