"""Which type two numbers meet in, and when a number may change its type unasked."""

from __future__ import annotations

import ast
import math
from collections.abc import Sequence
from types import NoneType
from typing import Any

import numpy as np

from vyre.errors import Code, CompileError, brief
from vyre.frontend import methods
from vyre.frontend.context import Context
from vyre.frontend.source import Helper
from vyre.frontend.values import (
    Literal,
    Number,
    Scalar,
    Site,
    Static,
    Term,
    Tuple,
    Untyped,
    describe,
    number,
)
from vyre.ir import ops
from vyre.ir.nodes import Const, Value
from vyre.ir.types import BOOL, F32, F64, I32, I64, U32, U64, ScalarType


def quote(node: ast.AST | None) -> str:
    """An expression as the user would write it in a cast."""
    text = ast.unparse(node) if node and sum(1 for _ in ast.walk(node)) < 20 else "..."
    return text if len(text) <= 40 else "..."


def default_type(term: Untyped) -> ScalarType:
    if any(isinstance(option, float) for option in term.options):
        return F32
    return BOOL if all(isinstance(option, bool) for option in term.options) else I32


def float_for(type: ScalarType) -> ScalarType:
    """The float type that a number of `type` becomes where nothing else decides."""
    return type if type.is_float else F64 if type.bits == 64 else F32


def _fits(value: Any, type: ScalarType) -> bool:
    if isinstance(value, float) and not math.isfinite(value):
        return type.is_float
    if type.is_float:
        return abs(value) < 2**1024 - 2**970 and math.isfinite(Const(type, float(value)).value)
    return bool(value == int(value) and type.min <= value <= type.max)


def fits(term: Untyped, type: ScalarType) -> bool:
    """Whether the literal is in the range of `type`; a float type may round it."""
    return all(_fits(option, type) for option in term.options)


def roomy_type(term: Untyped) -> ScalarType:
    """A type for a literal that may not fit its default one."""
    default = default_type(term)
    wider = (F64,) if default.is_float else (U32, I64, U64)
    return next((type for type in (default, *wider) if fits(term, type)), wider[-1])


def starting_type(term: Untyped) -> ScalarType:
    """The same for a variable, which must not round a tolerance such as 1e-300 to zero."""
    tiny = (o for o in term.options if isinstance(o, float) and 0 < abs(o) < 1)
    return F64 if any(Const(F32, o).value == 0 for o in tiny) else roomy_type(term)


def does_not_fit(term: Untyped, type: ScalarType) -> CompileError:
    unfit = (o for o in term.options if not _fits(o, type))
    value = brief(next(unfit, min(term.options, key=lambda o: abs(o) or math.inf)))
    roomy = starting_type(term)
    fix = f"give it a type that holds it, as in {roomy}({value})."
    if not fits(term, roomy):
        fix = "use a smaller number."
    return CompileError(Code.LITERAL_RANGE, f"{value} does not fit {type}", fix)


def _constant(value: Any, type: ScalarType) -> Const:
    if isinstance(value, int) and not (type.is_float and abs(value) > F64.max):
        return Const(type, value)
    if isinstance(value, int) and type is F32 and abs(value) < 1 << 64:
        # Going through a Python float would round twice.
        return Const(type, math.copysign(float(np.uint64(abs(value)).astype(type.dtype)), value))
    try:
        lanes = np.array([float(value)])
    except OverflowError:
        raise does_not_fit(Literal(value), type) from None
    with np.errstate(all="ignore"):
        return Const(type, ops.CAST.evaluate(type, lanes).item())


def convert(ctx: Context, term: Number, type: ScalarType) -> Value:
    """The conversion that calling a type makes: integers wrap, and floats saturate."""
    if isinstance(term, Scalar):
        return ctx.cast(term.value, type)
    value: Value = _constant(term.options[-1], type)
    if not isinstance(term, Literal):
        for position, option in enumerate(term.options[:-1]):
            chosen = ctx.emit(ops.EQ, term.index, Const(I32, position))
            value = ctx.emit(ops.SELECT, chosen, _constant(option, type), value)
    return value


def promote(ctx: Context, term: Number, type: ScalarType) -> Value:
    """`term` as an operand of type `type`."""
    if not isinstance(term, Scalar) and not fits(term, type):
        raise does_not_fit(term, type)
    return convert(ctx, term, type)


def typed(ctx: Context, term: Term) -> Scalar:
    """`term`, with the default type if it is a literal."""
    term = number(term)
    return term if isinstance(term, Scalar) else Scalar(promote(ctx, term, default_type(term)))


def integer(ctx: Context, term: Term, what: str) -> Value:
    """An integer of whichever type it has."""
    term = number(term)
    if not isinstance(term, Scalar):
        term = Scalar(promote(ctx, term, roomy_type(term)))
    if term.type.is_float:
        fix = "divide with // instead of /, or drop the fraction with i64(x)."
        raise CompileError(Code.WRONG_TYPE, f"{what} must be an integer, not {term.type}", fix)
    return ctx.cast(term.value, I32) if term.type is BOOL else term.value


def try_unsigned(
    ctx: Context, terms: Sequence[Term], type: ScalarType, error: CompileError
) -> bool:
    """Whether to go on, because `terms` may be variables like `h = 0` that turn out unsigned."""
    sites = [site for t in terms if isinstance(t, Scalar) and t.type is I32 for site in t.origins]
    if type not in (U32, U64) or not sites:
        return False
    ctx.inference.guess(sites, type, error.at(ctx.location))
    return ctx.inference.learned


def lossless(
    ctx: Context, term: Term, type: ScalarType, place: str, node: ast.AST | None = None
) -> Value:
    """`term` as a `type` that holds it exactly. `place` completes "cannot store f32 in"."""
    term = number(term)
    if isinstance(term, Scalar):
        exact = type.holds(term.type)
    elif not fits(term, type):
        raise does_not_fit(term, type)
    else:
        exact = all(isinstance(o, float) or _constant(o, type).value == o for o in term.options)
    if not exact:
        error = CompileError(
            Code.LOSSY_STORE,
            f"cannot store {describe(term)} in {place} without losing information",
            f"use a type that holds it, or accept the loss with {type}({quote(node)}).",
        )
        if not try_unsigned(ctx, [term], type, error):
            raise error
    return convert(ctx, term, type)


def declared(
    ctx: Context, term: Term, type: ScalarType, place: str, node: ast.AST | None = None
) -> Scalar:
    """`term` for something annotated with `type`. As in arithmetic, an integer suits a float."""
    term = number(term)
    if type.is_float and not (isinstance(term, Scalar) and term.type.is_float):
        return Scalar(promote(ctx, term, type))
    return Scalar(lossless(ctx, term, type, place, node))


def meet(a: ScalarType, b: ScalarType) -> ScalarType | None:
    """The type of an operation on `a` and `b`, or None for integers that do not mix."""
    if a.is_float != b.is_float:
        return a if a.is_float else b
    return a if a.holds(b) else b if b.holds(a) else None


def signed_first(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    return (a, b) if a.type.is_signed else (b, a)


def mixed_integers(
    verb: str, types: Sequence[ScalarType], nodes: Sequence[ast.AST | None]
) -> CompileError:
    left, right = (*nodes, None, None)[:2]
    first, second = types
    as_second = f"{second}({quote(left)})"
    fix = f"convert a side whose value fits, as in {as_second} or {first}({quote(right)})."
    if I64.holds(first) and I64.holds(second):
        fix = f"convert one side, as in i64({quote(right)}), or {as_second} if its value fits."
    return CompileError(Code.MIXED_INTEGERS, f"cannot {verb} {first} and {second}", fix)


def common_type(
    ctx: Context, terms: Sequence[Number], verb: str, nodes: Sequence[ast.AST | None] = ()
) -> ScalarType:
    """The type in which `terms` are combined. Literals take the type of the others."""
    scalars = [term for term in terms if isinstance(term, Scalar)]
    defaults = [default_type(term) for term in terms if not isinstance(term, Scalar)]
    # The widest goes first, so that the order of the operands cannot matter.
    widest = max(scalars, key=lambda s: (s.type.is_float, s.type.bits), default=None)
    for other in scalars:
        if widest and meet(widest.type, other.type) is None:
            types = [s.type for s in scalars if s is widest or s is other]
            error = mixed_integers(verb, types, nodes).at(ctx.location)
            signed, unsigned = signed_first(widest, other)
            ctx.inference.guess(signed.origins, unsigned.type, error)
            if not (signed.origins and ctx.inference.learned):
                raise error
            return unsigned.type  # The function is lowered again, so any type will do for now.
    type = widest.type if widest else BOOL
    if F32 in defaults:
        return float_for(type)
    return I32 if type is BOOL and I32 in defaults else type


def origins(terms: Sequence[Term], type: ScalarType) -> frozenset[Site]:
    """The sites to which a result of `type` owes its type, if it owes it to sites alone."""
    deciding = [t.origins for t in terms if isinstance(t, Scalar) and t.type is type]
    return frozenset().union(*deciding) if all(deciding) else frozenset()


def truth(ctx: Context, term: Term) -> Literal | Scalar:
    if isinstance(term, Tuple):
        own = methods.call(ctx, term, "__bool__") or methods.call(ctx, term, "__len__")
        return truth(ctx, own) if own else Literal(bool(term.items))
    if isinstance(term, Static) and isinstance(term.object, NoneType | str | Helper):
        return Literal(bool(term.object))
    term = number(term)
    if isinstance(term, Literal):
        return Literal(bool(term.value))
    return Scalar(convert(ctx, term, BOOL))
