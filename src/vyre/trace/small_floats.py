"""Record the steps between f32 values and f16 or bf16.

The parts of a small float are f32 values that its type holds exactly. Only the program's inputs and
results are u16. These functions leave a value alone if `dtype` is any other type.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre.array import primitives as p
from vyre.array.functions import FUNCTIONS
from vyre.array.nodes import Const, Value
from vyre.ir.small_floats import name_of
from vyre.ir.types import F32, F64
from vyre.trace.current import current


def _step(name: str, value: Value) -> Value:
    if isinstance(value, Const):  # These are exact, so NumPy gives what a device would.
        function = FUNCTIONS[name]
        return Const(function.result or value.element, function.meaning(value.data).item())
    return current().map(name, value)


def _operand(value: Value, name: str) -> Value | None:
    op = value.made_by(p.MAP)
    return op.args[0] if op and op.attr.name == name else None


def rounded(value: Value, dtype: np.dtype[Any]) -> Value:
    """A value of any type, as the f32 that is the nearest small float."""
    if not (name := name_of(dtype)):
        return value
    # Rounding to f32 first would move some large integers onto a tie between two bf16.
    is_wide = name == "bf16" and value.element.size > 2
    real = value if value.element.is_float else current().cast(value, F64 if is_wide else F32)
    return current().cast(_step(f"round_{name}", real), F32)


def packed(value: Value, dtype: np.dtype[Any]) -> Value:
    if not (name := name_of(dtype)):
        return value
    if bits := _operand(value, f"unpack_{name}"):
        return bits
    return _step(f"pack_{name}", _operand(value, f"round_{name}") or value)


def unpacked(value: Value, dtype: np.dtype[Any]) -> Value:
    return _step(f"unpack_{name}", value) if (name := name_of(dtype)) else value
