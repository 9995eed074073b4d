"""Calls: of helpers, of types, and of the functions that the front end knows."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from types import FunctionType
from typing import Any

from vyre.errors import Code, CompileError
from vyre.frontend import (
    advice,
    coercion,
    linear,
    methods,
    numeric,
    numpy_functions,
    parallel,
    structs,
)
from vyre.frontend.annotations import NumberSpec, is_int_or_float
from vyre.frontend.context import Context
from vyre.frontend.layouts import NumberType, SmallType, is_struct
from vyre.frontend.lifting import Lowering, is_lifted
from vyre.frontend.printing import lower_print
from vyre.frontend.reductions import Step
from vyre.frontend.source import Helper
from vyre.frontend.values import (
    Literal,
    Scalar,
    Static,
    Term,
    Tuple,
    Vector,
    cannot_use,
    check_tuple_class,
    defined_by,
    describe,
)

# Their functions are not written for kernels, so advice helps more than an error inside one.
_LIBRARIES = {"vyre", "numpy", "scipy", "numba", "torch", "jax", *sys.stdlib_module_names}


def bind(
    name: str, signature: inspect.Signature, args: Sequence[Any], keywords: Mapping[str, Any]
) -> inspect.BoundArguments:
    try:
        return signature.bind(*args, **keywords)
    except TypeError as error:
        parameters = (p for p in signature.parameters.values() if p.name != "ctx")
        names = ", ".join("..." if p.kind is p.VAR_POSITIONAL else p.name for p in parameters)
        fix = f"call it as {name}({names})."
        raise CompileError(Code.BAD_CALL, f"cannot call {name}: {error}", fix) from None


def _named_tuple(
    ctx: Context, named: Any, args: Sequence[Term], keywords: Mapping[str, Term]
) -> Term:
    check_tuple_class(named)
    for name in ("__new__", "__init__"):
        if defined_by(named, name) is not None:
            raise cannot_use(named, name)
    given = bind(named.__name__, inspect.signature(named), args, keywords).arguments
    return structs.made(ctx, named, given)


def _ordinal(ctx: Context, character: Term, /) -> Term:
    text = character.object if isinstance(character, Static) else None
    if not (isinstance(text, str | bytes) and len(text) == 1):
        message = "ord needs one constant character"
        raise CompileError(Code.BAD_CALL, message, 'call it as in ord("a").')
    return Literal(ord(text))


_LOWERINGS: dict[object, Lowering] = {
    ord: _ordinal,
    print: lower_print,
    **numeric.LOWERINGS,
    **parallel.LOWERINGS,
    **numpy_functions.LOWERINGS,
    **linear.LOWERINGS,
}
_BY_ID = {id(function): lowering for function, lowering in _LOWERINGS.items()}
_signature = cache(inspect.signature)


def built_in_method(term: Term, name: str) -> Lowering | None:
    """It takes `term` first."""
    if name in ("conj", "conjugate") and (is_lifted(term) or isinstance(term, Scalar | Literal)):
        return numpy_functions.conjugate
    if isinstance(term, Vector):
        return linear.METHODS.get(name)
    is_replace = isinstance(term, Tuple) and term.named and name == "_replace"
    return structs.replaced if is_replace else None


def lower(
    ctx: Context, name: str, lowering: Lowering, args: Sequence[Term], keywords: Mapping[str, Term]
) -> Term:
    bind(name, _signature(lowering), [ctx, *args], keywords)
    return lowering(ctx, *args, **keywords)


def _is_users(target: FunctionType) -> bool:
    return str(target.__module__).partition(".")[0] not in _LIBRARIES


def call(ctx: Context, callee: Term, args: Sequence[Term], keywords: Mapping[str, Term]) -> Term:
    target = callee.object if isinstance(callee, Static) else None
    if isinstance(target, FunctionType) and _is_users(target):
        if target.__name__ == "<lambda>":
            raise CompileError(
                Code.BAD_CALL, "a kernel cannot call a lambda", "define it with def."
            )
        target = ctx.helper(target, {})
    if isinstance(target, Helper):
        return ctx.call_helper(target, args, keywords)
    if isinstance(target, Step):
        return target.lowering(ctx, *args)
    target = NumberSpec(target) if is_int_or_float(target) else target
    if isinstance(target, NumberType | SmallType):
        if keywords:
            message = f"{describe(callee)} takes no keywords"
            raise CompileError(Code.BAD_CALL, message, "give its numbers in order.")
        return coercion.construct(ctx, target, args)
    if is_struct(target):
        return _named_tuple(ctx, target, args, keywords)
    if (result := methods.call(ctx, callee, "__call__", args, keywords)) is not None:
        return result
    name = describe(callee)
    if lowering := _BY_ID.get(id(target)):
        return lower(ctx, name, lowering, args, keywords)
    fix = advice.instead_of(callee, name, _LOWERINGS)
    raise CompileError(Code.BAD_CALL, f"a kernel cannot call {name}", fix)
