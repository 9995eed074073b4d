"""What the host can compute by itself: sizes, and integers and bools made of them."""

from __future__ import annotations

from vyre.ir.types import BOOL, I64
from vyre.lower.expressions import Apply, Argument, Expr, Index, Number, subexpressions
from vyre.runtime.instructions import OPERATIONS

HOST_FUNCTIONS = frozenset([*OPERATIONS, "copy", "cast", "neg", "not", "select"])


def is_host_step(expr: Expr) -> bool:
    """Whether the host can compute it, given its parts."""
    if isinstance(expr, Apply):
        types = {expr.type, *(arg.type for arg in expr.args)}
        return expr.function in HOST_FUNCTIONS and types <= {I64, BOOL}
    return isinstance(expr, Number | Argument | Index)


def is_on_host(value: object) -> bool:
    """Of an expression, a size or a tuple of them. The symbols in it must be known there."""
    return all(map(is_host_step, subexpressions(value)))
