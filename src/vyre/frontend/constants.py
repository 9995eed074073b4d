"""The numbers that are known at compile time, even if they have passed through variables."""

from __future__ import annotations

import numpy as np

from vyre.errors import Code, CompileError
from vyre.frontend.values import Choice, Literal, Scalar, Term
from vyre.ir import ops
from vyre.ir.nodes import Const, Value

# Bounds the work for an expression that turns out to depend on a run-time value.
_MAX_DEPTH = 6


def _evaluated(value: Value, depth: int) -> Const | None:
    op = value.op
    if isinstance(value, Const) or not (op and op.code.meaning and depth):
        return value if isinstance(value, Const) else None
    lanes = []
    for arg in op.args:
        if (operand := _evaluated(arg, depth - 1)) is None:
            return None
        lanes.append(np.array([operand.value], operand.scalar.dtype))
    if op.code in (ops.FLOORDIV, ops.MOD) and not lanes[1].item():
        return None
    with np.errstate(all="ignore"):
        return Const(value.scalar, op.code.evaluate(value.scalar, *lanes).item())


def as_literal(term: Term) -> Literal | None:
    if isinstance(term, Scalar) and (constant := _evaluated(term.value, _MAX_DEPTH)):
        return Literal(constant.value)
    if isinstance(term, Choice) and len(term.options) == 1:
        return Literal(*term.options)
    return term if isinstance(term, Literal) else None


def known_integer(term: Term) -> int | None:
    literal = as_literal(term)
    return int(literal.value) if literal and isinstance(literal.value, int) else None


def constant_integer(term: Term, what: str) -> int:
    if (value := known_integer(term)) is None:
        raise CompileError(
            Code.NOT_CONSTANT,
            f"{what} must be an integer that is known at compile time",
            "use a literal, a captured constant or a vy.Const[int] parameter.",
        )
    return value
