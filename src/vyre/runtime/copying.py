"""The kernel that copies between views with any strides, on any device."""

from __future__ import annotations

from functools import cache

from vyre.ir import ops
from vyre.ir.builder import Builder
from vyre.ir.nodes import Kernel, Value
from vyre.ir.types import ArrayType, ScalarType
from vyre.runtime.variant import Variant

COPY = "[copy]"


@cache
def copy_variant(element: ScalarType, rank: int) -> Variant:
    """Takes a source and a target of one shape. The grid is their number of elements."""
    source = Value(ArrayType(element, (None,) * rank, "in"), "source")
    target = Value(ArrayType(element, (None,) * rank, "out"), "target")
    builder = Builder(source, target)
    rest, indices = builder.emit(ops.GLOBAL_ID, attr=0), []
    for axis in range(rank - 1, 0, -1):
        size = builder.emit(ops.DIM, source, attr=axis)
        indices.append(builder.emit(ops.MOD, rest, size))
        rest = builder.emit(ops.FLOORDIV, rest, size)
    indices = [rest, *reversed(indices)]
    builder.do(ops.STORE, target, *indices, builder.emit(ops.LOAD, source, *indices))
    return Variant(Kernel(COPY, builder.body), frozenset(), {})
