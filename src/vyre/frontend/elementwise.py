"""The kernels of element-wise expressions, which follow the same rules as a kernel's own."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from vyre.frontend import calls, comparisons, conversions, operators
from vyre.frontend.context import Context, Unit
from vyre.frontend.conversions import Kind
from vyre.frontend.lower import blank_function
from vyre.frontend.source import Helper
from vyre.frontend.values import Literal, Number, Scalar, Static, Term, number
from vyre.guards import Guard
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Value
from vyre.ir.types import BOOL, F64, I32, I64, ArrayType, ScalarType

Operation = Callable[..., Term]


class Operand(NamedTuple):
    """An array or a scalar of `type`; else a Python number, known now only if it is a `literal`."""

    type: ScalarType | None
    is_array: bool = False
    value: Any = None  # The literal, or any number of the same Python type.
    is_literal: bool = False


def _binary(kind: type[ast.operator], ctx: Context, a: Term, b: Term) -> Term:
    return operators.binary(ctx, kind, a, b)


def _unary(kind: type[ast.unaryop], ctx: Context, a: Term) -> Term:
    # On an array of bools, NumPy's ~ is `not`.
    is_not = kind is ast.Invert and isinstance(a, Scalar) and a.type is BOOL
    return operators.unary(ctx, ast.Not if is_not else kind, a)


def _compare(kind: type[ast.cmpop], ctx: Context, a: Term, b: Term) -> Term:
    return comparisons.compare(ctx, kind, a, b)


def _logical(kind: type[ast.operator], ctx: Context, *terms: Term) -> Term:
    return _binary(kind, ctx, *(conversions.truth(ctx, term) for term in terms))


def calling(function: object) -> Operation:
    """The operation that calls a helper, a type or a built-in function."""
    return lambda ctx, *terms: calls.call(ctx, Static(function), terms, {})


def _where(ctx: Context, condition: Term, *sides: Term) -> Term:
    kind = conversions.common_kind([number(side) for side in sides], "choose between")
    test = conversions.convert(ctx, number(condition), BOOL)
    arms = (conversions.promote(ctx, number(side), kind.type) for side in sides)
    return kind.of(ctx.emit(ops.SELECT, test, *arms))


_BINARY = {
    **{"add": ast.Add, "subtract": ast.Sub, "multiply": ast.Mult, "divide": ast.Div},
    **{"floor_divide": ast.FloorDiv, "remainder": ast.Mod, "power": ast.Pow},
    **{"bitwise_and": ast.BitAnd, "bitwise_or": ast.BitOr, "bitwise_xor": ast.BitXor},
    **{"left_shift": ast.LShift, "right_shift": ast.RShift},
}
_UNARY = {"negative": ast.USub, "positive": ast.UAdd, "invert": ast.Invert, "logical_not": ast.Not}
COMPARISONS = {
    **{"less": ast.Lt, "less_equal": ast.LtE, "greater": ast.Gt, "greater_equal": ast.GtE},
    **{"equal": ast.Eq, "not_equal": ast.NotEq},
}
_LOGICAL = {"logical_and": ast.BitAnd, "logical_or": ast.BitOr, "logical_xor": ast.BitXor}
_REAL = """
    cbrt copysign cos cosh degrees exp exp2 expm1 fabs hypot isfinite isinf isnan log log10 log1p
    log2 nextafter radians sin sinh sqrt tan tanh
"""
_FUNCTIONS = {
    **{name: getattr(math, name) for name in [*_REAL.split(), "ceil", "floor", "trunc"]},
    **{
        f"arc{name}": getattr(math, f"a{name}")
        for name in "cos cosh sin sinh tan tanh tan2".split()
    },
    **{"absolute": abs, "maximum": max, "minimum": min, "rint": round},
}

# By the names of NumPy's functions.
OPERATIONS: dict[str, Operation] = {
    **{name: partial(_binary, kind) for name, kind in _BINARY.items()},
    **{name: partial(_unary, kind) for name, kind in _UNARY.items()},
    **{name: partial(_compare, kind) for name, kind in COMPARISONS.items()},
    **{name: partial(_logical, kind) for name, kind in _LOGICAL.items()},
    **{name: calling(function) for name, function in _FUNCTIONS.items()},
    "square": lambda ctx, a: _binary(ast.Mult, ctx, a, a),
    "where": _where,
    "copy": lambda ctx, a: a,
}


def _stored_as(kind: Kind) -> ScalarType:
    """As in NumPy, an array of Python's integers has 64 bits."""
    return I64 if kind.is_exact and kind.type is I32 else kind.type


def _type_of_number(
    name: str, value: Any, others: Sequence[ScalarType], is_alone: bool
) -> ScalarType:
    """The type that a literal would take. Comparisons and true division never lack room for one.

    Among Python numbers alone it has 64 bits, as in NumPy, so that np.sqrt(n) loses nothing.
    """
    if isinstance(value, bool):
        return BOOL
    is_exact = isinstance(value, int) or not any(type.is_float for type in others)
    if is_alone or (name in COMPARISONS and is_exact):
        return F64 if isinstance(value, float) else I64
    terms: list[Number] = [Literal(value), *(Scalar(Value(type)) for type in others)]
    if name == "divide":
        return conversions.real_kind(terms).type
    return _stored_as(conversions.common_kind(terms, "combine"))


def lower_elementwise(
    name: str, operation: Operation | Helper, operands: Sequence[Operand], into: ScalarType | None
) -> tuple[Kernel, list[Guard]]:
    """A kernel that takes each operand that is not a literal, then the result.

    The result has the type `into`, if that is given, which must then hold it exactly.
    """
    unit = Unit(grid_rank=1, workgroup=None, fast_math=False)
    ctx = blank_function(unit)
    index, params = ctx.emit(ops.GLOBAL_ID, attr=0), []
    terms: list[Term] = []
    known = [operand.type for operand in operands[name == "where" :] if operand.type]
    known = known or ([into] if into else [])
    is_alone = not (known or operands[0].type)
    for operand in operands:
        if operand.is_literal:
            terms.append(Literal(operand.value))
            continue
        type = operand.type or _type_of_number(name, operand.value, known, is_alone)
        params.append(Value(ArrayType(type, (None,), "in") if operand.is_array else type))
        terms.append(
            Scalar(ctx.emit(ops.LOAD, params[-1], index) if operand.is_array else params[-1])
        )
    term = (calling(operation) if isinstance(operation, Helper) else operation)(ctx, *terms)
    into = into or _stored_as(conversions.common_kind([number(term)], "store"))
    result = conversions.lossless(ctx, term, into, f"an array of {into}")
    params.append(Value(ArrayType(result.scalar, (None,), "out")))
    ctx.do(ops.STORE, params[-1], index, result)
    ctx.body.params = tuple(params)
    return Kernel(name, ctx.body), list(unit.captures.guards.values())
