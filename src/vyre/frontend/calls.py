"""Calls: conversions, NamedTuples, built-in functions and `print`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints

from vyre.errors import Code, CompileError, a_or_an
from vyre.frontend import advice, conversions, methods, numeric, parallel
from vyre.frontend.annotations import ArraySpec, ConstSpec, NumberSpec, interpret, is_int_or_float
from vyre.frontend.constants import as_literal
from vyre.frontend.context import Context
from vyre.frontend.indexing import accessible
from vyre.frontend.printing import lower_print
from vyre.frontend.source import Helper
from vyre.frontend.values import (
    Array,
    Choice,
    Literal,
    Scalar,
    Static,
    Term,
    Tuple,
    cannot_use,
    check_tuple_class,
    defined_by,
    describe,
    from_python,
    number,
    spelled,
)
from vyre.ir.types import F32, F64, ScalarType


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


def annotated(ctx: Context, term: Term, annotation: object, what: str) -> Term:
    """`term`, checked against an annotation and converted to it. Unknown ones ask for nothing."""
    spec = interpret(annotation)
    if isinstance(spec, ScalarType | NumberSpec):
        wanted = spec.kind if isinstance(spec, NumberSpec) else spec
        if not isinstance(term, Literal | Choice | Scalar):
            raise _disagreement(what, spelled(wanted), term)
        return conversions.declared(ctx, term, wanted, f"{what}, which is {spelled(wanted)},")
    if isinstance(spec, ArraySpec):
        if not isinstance(term, Array):
            raise _disagreement(what, "an array", term)
        array = accessible(term, read=spec.access != "out", write=spec.access != "in")
        if not spec.admits(array.array.element):
            message = f"{what} is an array of {spec.holds}, not of {array.array.element}"
            raise CompileError(Code.WRONG_TYPE, message, "leave out [T] to accept any type.")
        return replace(term, access=spec.access)
    if isinstance(spec, ConstSpec):
        return _constant(term, spec.kind, what)
    if _is_named_tuple(annotation) and not (isinstance(term, Tuple) and term.named is annotation):
        raise _disagreement(what, a_or_an(getattr(annotation, "__name__", "")), term)
    parts = get_args(annotation)
    if get_origin(annotation) is tuple and isinstance(term, Tuple):
        parts = parts[:1] * len(term.items) if Ellipsis in parts else parts
        if len(parts) != len(term.items):
            raise _disagreement(what, f"a tuple of {len(parts)}", term)
        pairs = zip(term.items, parts, strict=True)
        return Tuple(tuple(annotated(ctx, item, part, what) for item, part in pairs), term.named)
    return term


def _disagreement(what: str, wanted: str, term: Term) -> CompileError:
    message = f"{what} is {wanted}, not {describe(term)}"
    return CompileError(Code.WRONG_TYPE, message, "make the annotation and the value agree.")


def _constant(term: Term, kind: type | None, what: str) -> Term:
    if isinstance(term, Tuple):
        return Tuple(tuple(_constant(item, None, what) for item in term.items), term.named)
    if isinstance(term, Static):
        return term
    if (literal := as_literal(term)) is None:
        fix = "pass a literal, a captured constant or a vy.Const parameter."
        raise CompileError(Code.NOT_CONSTANT, f"{what} must be known at compile time", fix)
    return literal if kind in (int, bool) else term


def _is_named_tuple(target: object) -> bool:
    return isinstance(target, type) and issubclass(target, tuple) and hasattr(target, "_fields")


def _named_tuple(
    ctx: Context, named: Any, args: Sequence[Term], keywords: Mapping[str, Term]
) -> Term:
    check_tuple_class(named)
    for name in ("__new__", "__init__"):
        if defined_by(named, name) is not None:
            raise cannot_use(named, name)
    given = bind(named.__name__, inspect.signature(named), args, keywords).arguments
    try:
        hints = get_type_hints(named)
    except NameError as error:
        message = f"cannot evaluate the annotations of {named.__name__}: {error}"
        raise CompileError(Code.BAD_ANNOTATION, message, "define it at module level.") from None
    items = []
    for name in named._fields:
        term = given[name] if name in given else from_python(named._field_defaults[name])
        items.append(annotated(ctx, term, hints.get(name), f"the field {name}"))
    return Tuple(tuple(items), named)


def _ordinal(ctx: Context, character: Term, /) -> Term:
    text = character.object if isinstance(character, Static) else None
    if not (isinstance(text, str | bytes) and len(text) == 1):
        message = "ord needs one constant character"
        raise CompileError(Code.BAD_CALL, message, 'call it as in ord("a").')
    return Literal(ord(text))


_LOWERINGS: dict[object, Callable[..., Term]] = {
    ord: _ordinal,
    print: lower_print,
    **numeric.LOWERINGS,
    **parallel.LOWERINGS,
}
_signature = cache(inspect.signature)


def call(ctx: Context, callee: Term, args: Sequence[Term], keywords: Mapping[str, Term]) -> Term:
    target = callee.object if isinstance(callee, Static) else None
    if isinstance(target, Helper):
        return ctx.call_helper(target, args, keywords)
    if isinstance(target, ScalarType) or is_int_or_float(target):
        if len(args) != 1 or keywords:
            message = f"{spelled(target)} converts exactly one number"
            raise CompileError(Code.BAD_CALL, message, f"call it as {spelled(target)}(x).")
        return _conversion(ctx, target, args[0])
    if _is_named_tuple(target):
        return _named_tuple(ctx, target, args, keywords)
    if (result := methods.call(ctx, callee, "__call__", args, keywords)) is not None:
        return result
    name = describe(callee)
    if inspect.isroutine(target) and (lowering := _LOWERINGS.get(target)):
        bind(name, _signature(lowering), [ctx, *args], keywords)
        return lowering(ctx, *args, **keywords)
    fix = advice.instead_of(callee, name, _LOWERINGS)
    raise CompileError(Code.BAD_CALL, f"a kernel cannot call {name}", fix)


def _conversion(ctx: Context, wanted: ScalarType | type, term: Term) -> Term:
    if wanted in (F32, F64, float) and isinstance(term, Static) and isinstance(term.object, str):
        with suppress(ValueError):
            term = Literal(float(term.object))
    if isinstance(wanted, ScalarType):
        return Scalar(conversions.convert(ctx, number(term), wanted))
    return conversions.python_number(ctx, number(term), wanted)
