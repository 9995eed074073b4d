"""Annotations that check and convert terms, and the NamedTuples whose fields have them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args, get_origin

from vyre.errors import Code, CompileError, a_or_an, nearest
from vyre.frontend import coercion, views
from vyre.frontend.annotations import ArraySpec, ConstSpec, NumberSpec
from vyre.frontend.constants import as_literal
from vyre.frontend.context import Context
from vyre.frontend.layouts import (
    NumberType,
    SmallType,
    ViewType,
    admits,
    field_annotations,
    is_struct,
    layout_of,
    title,
)
from vyre.frontend.values import (
    Array,
    Choice,
    Complex,
    Composite,
    Half,
    Literal,
    Scalar,
    Static,
    Term,
    Tuple,
    View,
    arrays,
    describe,
    from_python,
)


def annotated(ctx: Context, term: Term, annotation: object, what: str) -> Term:
    """`term`, checked against an annotation and converted to it. Unknown ones ask for nothing."""
    if isinstance(annotation, type) and is_struct(annotation):
        if not (isinstance(term, Tuple) and issubclass(term.named or tuple, annotation)):
            raise _disagreement(what, a_or_an(annotation.__name__), term)
        return term
    spec = layout_of(annotation)
    if isinstance(spec, NumberType):
        if not isinstance(term, Literal | Choice | Scalar | Half | Complex):
            raise _disagreement(what, title(spec), term)
        what = f"{what}, which is {title(spec)},"
    if isinstance(spec, NumberType | SmallType):
        return coercion.coerce(ctx, term, spec, coercion.Rule.DECLARE, what)
    if isinstance(spec, ArraySpec | ViewType):
        return _array(term, spec, what)
    if isinstance(spec, ConstSpec):
        return _constant(term, spec.kind, what)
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


def _array(term: Term, spec: ArraySpec | ViewType, what: str) -> Term:
    if not isinstance(term, Array | View):
        raise _disagreement(what, "an array", term)
    view = views.as_view(term, read=spec.access != "out", write=spec.access != "in")
    family = spec.family if isinstance(spec, ArraySpec) else None
    if not admits(NumberSpec(family) if family else spec.element, view.named):
        holds = spec.holds if isinstance(spec, ArraySpec) else spec.element
        message = f"{what} is an array of {holds}, not of {view.named}"
        raise CompileError(Code.WRONG_TYPE, message, "leave out [T] to accept any type.")
    bases = [replace(base, access=spec.access) for base in arrays(term)]
    return bases[0] if isinstance(term, Array) else views.viewing(bases, view.axes, view.named)


def _constant(term: Term, kind: type | None, what: str) -> Term:
    if isinstance(term, Composite):
        return term.holding([_constant(item, None, what) for item in term.items])
    if isinstance(term, Static):
        return term
    if (literal := as_literal(term)) is None:
        fix = "pass a literal, a captured constant or a vy.Const parameter."
        raise CompileError(Code.NOT_CONSTANT, f"{what} must be known at compile time", fix)
    return literal if kind in (int, bool) else term


def made(ctx: Context, named: Any, given: Mapping[str, Term]) -> Term:
    hints, items = field_annotations(named), []
    for name in named._fields:
        term = given[name] if name in given else from_python(named._field_defaults[name])
        items.append(annotated(ctx, term, hints.get(name), f"the field {name}"))
    return Tuple(tuple(items), named)


def replaced(ctx: Context, struct: Tuple, /, **changes: Term) -> Term:
    """What `_replace` gives."""
    hints, items = (
        field_annotations(struct.named),
        dict(zip(struct.named._fields, struct.items, strict=True)),
    )
    for name, term in changes.items():
        if name not in items:
            fix = nearest(name, items, f"use one of {', '.join(items)}.")
            raise CompileError(Code.UNKNOWN_NAME, f"{describe(struct)} has no field {name}", fix)
        items[name] = annotated(ctx, term, hints.get(name), f"the field {name}")
    return struct.holding(items.values())
