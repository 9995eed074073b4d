"""A helper of scalars, as the kernel that applies it to each element of vectors."""

from __future__ import annotations

from vyre.frontend import calls, conversions
from vyre.frontend.context import Unit
from vyre.frontend.lower import blank_function
from vyre.frontend.source import Helper
from vyre.frontend.values import Scalar, Static
from vyre.guards import Guard
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Value
from vyre.ir.types import ArrayType, ScalarType


def lower_elementwise(
    name: str, helper: Helper, type: ScalarType, arity: int, result_type: ScalarType | None = None
) -> tuple[Kernel, list[Guard]]:
    """The kernel takes the operands and then the result, which its type must hold exactly."""
    result_type = result_type or type
    unit = Unit(grid_rank=1, workgroup=None, fast_math=False)
    ctx = blank_function(unit)
    index = ctx.emit(ops.GLOBAL_ID, attr=0)
    operands = [Value(ArrayType(type, (None,), "in")) for _ in range(arity)]
    terms = [Scalar(ctx.emit(ops.LOAD, operand, index)) for operand in operands]
    term = calls.call(ctx, Static(helper), terms, {})
    result = conversions.lossless(ctx, term, result_type, f"an array of {result_type}")
    out = Value(ArrayType(result_type, (None,), "out"))
    ctx.do(ops.STORE, out, index, result)
    ctx.body.params = (*operands, out)
    return Kernel(name, ctx.body), list(unit.captures.guards.values())
