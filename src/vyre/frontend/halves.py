"""f16 and bf16. An operation is done in f32 and its result is rounded, as in NumPy."""

from __future__ import annotations

import ast
from collections.abc import Sequence

import numpy as np

from vyre.frontend import conversions
from vyre.frontend.context import Context
from vyre.frontend.layouts import BF16, HalfType
from vyre.frontend.values import Composite, Half, Literal, Origin, Scalar, Term, number
from vyre.ir import ops, small_floats
from vyre.ir.nodes import Const, Value
from vyre.ir.types import BOOL, F32, F64, I8, U8


def rounded(ctx: Context, term: Term, type: HalfType) -> Half:
    """The nearest value of the type."""
    if isinstance(term, Half) and term.named is type:
        return term
    given = number(term)
    held = conversions.type_of(given)
    # An integer that an f32 would round is beyond any f16, but must reach a bf16 in one rounding.
    is_wide = held is F64 or (type is BF16 and not F32.holds(held))
    value = conversions.convert(ctx, given, F64 if is_wide else F32)
    if isinstance(value, Const):
        nearest = small_floats.rounded(type.name, np.asarray(value.value, value.scalar.dtype))
        return Half((Scalar(Const(F32, float(nearest))),), type)
    result = conversions.typed(ctx, ctx.library(f"round_{type.name}", Scalar(value)))
    return Half((Scalar(ctx.cast(result.value, F32)),), type)


def lossless(ctx: Context, term: Term, type: HalfType, place: str, node: ast.AST | None) -> Half:
    """As for any store: an unnamed float is rounded, and an unnamed integer must fit exactly."""
    result, given = rounded(ctx, term, type), number(term)
    held = conversions.type_of(given)
    if isinstance(given, Scalar) and not given.unnamed:
        if result is not term and held not in (BOOL, I8, U8):
            raise conversions.lossy(term, type.name, place, node)
    elif not held.is_float:
        kept = number(result)
        assert isinstance(kept, Scalar)
        if not (isinstance(given, Literal) and isinstance(kept.value, Const)):
            whole = conversions.lossless(ctx, given, F32, place, node)
            words = f"an integer does not fit {type}", f"round it with {type}(...)."
            ctx.do(ops.ASSERT, ctx.emit(ops.EQ, whole, kept.value), attr=words)
        elif kept.value.value != given.value:
            raise conversions.lossy(term, type.name, place, node)
    return result


def common_type(terms: Sequence[Term]) -> HalfType | None:
    """The small float in which `terms` are combined, if it is one."""
    types = {term.named for term in terms if isinstance(term, Half)}
    floats = (term for term in terms if isinstance(term, Scalar) and term.type.is_float)
    if len(types) != 1 or any(term.origin in (Origin.NAMED, Origin.WIDE) for term in floats):
        return None
    type: HalfType = types.pop()
    return type


def holding(ctx: Context, result: Term, type: HalfType, is_exact: bool = False) -> Term:
    """`result`, with each f32 as the small float. If it `is_exact` it needs no rounding."""
    if isinstance(result, Scalar) and result.type is F32:
        return Half((Scalar(result.value),), type) if is_exact else rounded(ctx, result, type)
    if isinstance(result, Composite):
        return result.holding(holding(ctx, item, type, is_exact) for item in result.items)
    return result


def packed(ctx: Context, half: Half) -> Value:
    """Its bits, as a u16."""
    return conversions.typed(ctx, ctx.library(f"pack_{half.named.name}", number(half))).value


def unpacked(ctx: Context, bits: Value, type: HalfType) -> Half:
    return Half((ctx.library(f"unpack_{type.name}", Scalar(bits)),), type)
