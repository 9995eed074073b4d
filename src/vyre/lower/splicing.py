"""Copy the body of another kernel into the one being built: a user's, or a math function's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from vyre.array.functions import FUNCTIONS
from vyre.ir import ops
from vyre.ir.builder import Builder
from vyre.ir.nodes import Const, Kernel, Op, Value
from vyre.ir.ops import Effect
from vyre.ir.rewriter import Rewriter
from vyre.ir.types import I32, ArrayType, ScalarType
from vyre.passes.inline import inline_calls

_FIRST = Const(I32, 0)


class Indirect(NamedTuple):
    """Stands for an array. Its functions take indices, and emit into the builder."""

    shape: Sequence[Value]
    load: Callable[[Sequence[Value]], Value]
    # The array that holds an element, and the indices there.
    place: Callable[[Sequence[Value]], Sequence[Value]]


class _Splicer(Rewriter):
    def __init__(
        self, builder: Builder, ids: Sequence[Value], grid: Sequence[Value], may_fault: bool
    ) -> None:
        super().__init__()
        self.builder, self.ids, self.grid, self.may_fault = builder, ids, grid, may_fault
        # The invocation's own element of an array: its value, or a local array that holds it.
        self.elements: dict[Value, Value] = {}
        self.indirect: dict[Value, Indirect] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        array = op.args[0] if op.args else None
        if op.code is ops.GLOBAL_ID and self.ids:
            return [self.cast(self.ids[op.attr], op.result.scalar)]
        if op.code is ops.PREFETCH and (array in self.indirect or array in self.elements):
            return ()
        if array in self.indirect:
            return self.redirect(op, self.indirect[array])
        if array not in self.elements:
            if array and op.code.effect is Effect.READ and array.array.is_argument:
                if self[array] is not array:
                    axes = range(array.array.rank)
                    self.check(op, [self.emit(ops.DIM, self[array], attr=k) for k in axes])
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

    def redirect(self, op: Op, array: Indirect) -> Sequence[Value]:
        if op.code is ops.DIM:
            return [array.shape[op.attr]]
        self.check(op, array.shape)
        indices = [self.cast(index, I32) for index in self.all(op.indices)]
        with self.builder.inside(self.current):
            if op.code is ops.LOAD:
                return [array.load(indices)]
            args = [*array.place(indices), *self.all(op.stored)]
        return self.append(op.code, args, [result.type for result in op.results], op.attr).results

    def check(self, access: Op, shape: Sequence[Value]) -> None:
        """A fault names the array as the kernel itself does."""
        for axis, index in enumerate(self.all(access.indices) if self.may_fault else ()):
            what = access.args[0].axis_title(axis), access.span
            self.do(ops.CHECK_INDEX, index, shape[axis], attr=what)

    def element(self, array: Value) -> Value:
        held = self.elements[array]
        return self.emit(ops.LOAD, held, _FIRST) if isinstance(held.type, ArrayType) else held


def splice(
    builder: Builder,
    kernel: Kernel,
    operands: Sequence[Value | Indirect],
    ids: Sequence[Value] = (),
    grid: Sequence[Value] = (),
    may_fault: bool = True,
) -> Mapping[int, Value]:
    """Run one invocation, and return its own element of each array that is given as a scalar.

    Without `ids`, the invocation is the builder's own.
    """
    splicer = _Splicer(builder, ids, grid, may_fault)
    nested = (op for top in kernel.body.ops for region in top.regions for op in region.walk())
    stored_inside = {op.args[0] for op in nested if op.code is ops.STORE}
    with splicer.inside(builder.current):
        for param, operand in zip(kernel.params, operands, strict=True):
            if isinstance(operand, Indirect):
                splicer.indirect[param] = operand
            elif not isinstance(param.type, ArrayType) or isinstance(operand.type, ArrayType):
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
    # Many programs need none of the front end.
    from vyre.frontend import mathlib
    from vyre.frontend.elementwise import lower_elementwise
    from vyre.passes.narrowing import narrow_integers

    kernel, _ = lower_elementwise(name, mathlib.find(name), type, arity, FUNCTIONS[name].result)
    return inline_calls(narrow_integers(kernel))


def call_math(builder: Builder, name: str, args: Sequence[Value]) -> Value:
    type = args[0].scalar
    result = FUNCTIONS[name].result or type
    kernel, operands = _math_kernel(name, type, len(args)), [*args, Const(result, 0)]
    return splice(builder, kernel, operands, [_FIRST])[len(args)]
