"""The operation that NVIDIA's tensor cores run.

It is not in the table of operations, so no kernel's text can hold it. Only lowering writes it, and
only for a device that has `Capabilities.has_tensor_cores`.
"""

from __future__ import annotations

from vyre.ir import ops
from vyre.ir.builder import Builder
from vyre.ir.nodes import Const, Value
from vyre.ir.ops import Effect, OpCode
from vyre.ir.rules import structural
from vyre.ir.types import F32, U32

_DROPPED = 1 << 13  # TF32 lacks the last 13 bits of an f32.
_OVERFLOWS = 2.0**128 - 2.0**116  # From here on, the nearest would be infinite.


class _Private(OpCode):
    def __reduce__(self) -> str:  # type: ignore[override]
        return self.name.upper()


# A subgroup computes A @ B + C, for A of 16 x 8 and B of 8 x 8. Lane 4 * g + t gives
#     A[g, t], A[g + 8, t], A[g, t + 4], A[g + 8, t + 4], then B[t, g], B[t + 4, g],
#     then C[g, 2 * t], C[g, 2 * t + 1], C[g + 8, 2 * t], C[g + 8, 2 * t + 1],
# and gets those four elements of the result. A and B must be rounded to TF32.
MMA = _Private("mma", Effect.COLLECTIVE, structural)


def round_tf32(b: Builder, x: Value) -> Value:
    """To the nearest, and a tie away from zero. A finite number stays finite.

    Adding zero to a NaN sets the first bit of its payload, so it stays a NaN without the last.
    """
    rounded = b.emit(ops.ADD, b.emit(ops.BITCAST, x, type=U32), Const(U32, _DROPPED // 2))
    kept = b.emit(ops.BITCAST, b.emit(ops.ADD, x, Const(F32, 0.0)), type=U32)
    fits = b.emit(ops.LT, b.emit(ops.ABS, x), Const(F32, _OVERFLOWS))
    bits = b.emit(ops.SELECT, fits, rounded, kept)
    return b.emit(ops.BITCAST, b.emit(ops.AND, bits, Const(U32, 2**32 - _DROPPED)), type=F32)
