"""The floats in a nest of containers, as the values of the IR that a derivative deals in.

A complex number is two values. As in JAX, its cotangent is the conjugate of theirs.
"""

from __future__ import annotations

from collections.abc import (
    Callable,
    Iterable,
    Iterator,
    Mapping,
    MappingView,
    MutableSequence,
    Sequence,
)
from functools import partial
from types import MethodType
from typing import Any

import numpy as np

from vyre.array import views
from vyre.array.faults import Fault
from vyre.array.nodes import Const, Value
from vyre.dispatch import records, trees
from vyre.errors import brief
from vyre.runtime.device import Array as Resident
from vyre.trace.conversions import convert, result_type
from vyre.trace.current import current
from vyre.trace.merging import OrNone
from vyre.trace.refusals import bad_type, bad_value, unsupported
from vyre.trace.small_floats import rounded
from vyre.trace.values import Array, Listed, Scalar, Traced, is_number, new_array, traced

_LENGTHS = Fault(
    "shape", "a derivative has the length {} where its value has {}", "make the shapes agree."
)
NO_TANGENT = "give None as its tangent, or make it a float."
# The tracer does not know when one of these was made.
_NATIVE_HOLDERS = Iterator, MutableSequence, Mapping, MappingView, MethodType, partial


def _as_dict(item: Any) -> Any:
    """The derivative of a structured array is a dict of its fields."""
    fields = records.names(item)
    return {name: item[name] for name in fields} if fields else item


def mapped(change: Callable[[Any], Any], nest: Any, makes_dicts: bool = False) -> Any:
    """New containers around what `change` makes of each item that is not one."""
    nest = _as_dict(nest) if makes_dicts else nest
    nest = current().lists.get(id(nest), nest)
    if isinstance(nest, Listed | OrNone):
        what = "a list that a loop builds" if isinstance(nest, Listed) else "what may be None"
        raise unsupported(f"passing {what} into or out of a derivative", "make it an array.")
    if isinstance(nest, Scalar) and nest.options:
        return change(convert(nest, result_type(*nest.options)))
    if (tree := records.split(nest) if records.names(nest) else trees.split(nest)) is None:
        return change(nest)
    items = [mapped(change, item, makes_dicts) for item in tree[1]]
    return current().note_birth(tree[0].build(items))


def leaves_of(nest: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, nest)
    return found


def is_float(item: Any) -> bool:
    return isinstance(item, Traced) and item.kind in "fc"


def _holds_floats(item: Any) -> bool:
    held = trees.split(item, any_object=True)
    return any(map(is_float, leaves_of(with_traced_floats(held[1] if held else item))))


def refuse_hiding_places(nest: Any, start: int) -> None:
    """An object that was made since `start` may hold floats that no derivative would see."""
    for item in leaves_of(nest):
        is_new = current().birth(item) >= start or isinstance(item, _NATIVE_HOLDERS)
        if is_new and not isinstance(item, Traced):
            what = f"returning {described(item)} from a function that is differentiated"
            raise unsupported(what, "return its values in a tuple, a list, a dict or a dataclass.")


def with_traced_floats(nest: Any) -> Any:
    def change(item: Any) -> Any:
        is_inexact = is_number(item) and not isinstance(item, int | np.integer | np.bool_)
        return traced(item) if is_inexact or isinstance(item, np.ndarray | Resident) else item

    return mapped(change, nest)


def like(x: Traced, parts: Sequence[Value]) -> Any:
    if isinstance(x, Array):
        return new_array(parts, like=x)
    return Scalar(parts, x.is_weak, like=x)


def taken(x: Traced, values: Iterator[Value]) -> list[Value]:
    return [next(values) for _ in range(1 + (x.kind == "c"))]


def floats_in(nest: Any) -> list[Value]:
    return [part for x in leaves_of(nest) if is_float(x) for part in x.parts]


def with_floats(nest: Any, values: Iterable[Value]) -> Any:
    """The same nest, with other values for its floats."""
    rest = iter(values)
    return mapped(lambda x: like(x, taken(x, rest)) if is_float(x) else x, nest)


def _conjugated(parts: Sequence[Value]) -> list[Value]:
    zero = Const(parts[0].element, 0)
    return [parts[0], *(current().map("sub", zero, part) for part in parts[1:])]


def as_derivatives(nest: Any, values: Iterable[Value], are_cotangents: bool) -> Any:
    """The derivative of each float in its place, and None in the place of anything else."""
    rest = iter(values)

    def change(x: Any) -> Any:
        if not is_float(x):
            return None
        parts = [rounded(part, x.dtype) for part in taken(x, rest)]
        return like(x, _conjugated(parts) if are_cotangents else parts)

    return mapped(change, nest, makes_dicts=True)


def derivatives_in(nest: Any, given: Any, what: str, are_cotangents: bool) -> list[Value]:
    """The values in `given`, which has a derivative for each float of `nest`. None is zero."""
    recording, nest, given = current(), _as_dict(nest), _as_dict(given)
    if tree := trees.split(nest):
        kind, items = tree
        other = (kind, [None] * len(items)) if given is None else trees.split(given)
        if other and isinstance(kind.keys, tuple) and isinstance(other[0].keys, tuple):
            held = dict(zip(other[0].keys, other[1], strict=True))
            other = (
                (kind, [held[key] for key in kind.keys]) if held.keys() == {*kind.keys} else None
            )
        if not other or other[0].keys != kind.keys:
            message = f"{what} must be in containers like those of its values, not {brief(given)}"
            raise bad_value(message, "give one for each value, or None for zero.")
        pairs = zip(items, other[1], strict=True)
        return [value for pair in pairs for value in derivatives_in(*pair, what, are_cotangents)]
    if not is_float(nest):
        if not are_cotangents and given is not nest and _holds_floats(given):
            raise not_a_float(nest, NO_TANGENT)
        return []
    if given is None:
        return [recording.broadcast(Const(part.element, 0), nest.lengths) for part in nest.parts]
    x = traced(given)
    if x.ndim != nest.ndim:
        message = f"{what} has {x.ndim} axes where its value has {nest.ndim}"
        raise bad_value(message, "make the shapes agree.")
    if x.kind == "c" != nest.kind:
        raise bad_type(f"{what} is complex where its value is real", "take its .real.")
    for length, wanted in zip(x.lengths, nest.lengths, strict=True):
        recording.require_equal(length, wanted, _LENGTHS)
    parts = [
        recording.view(part, views.identity(nest.lengths)) for part in convert(x, nest.dtype).parts
    ]
    return _conjugated(parts) if are_cotangents else parts


def described(item: Any) -> str:
    if isinstance(item, Array):
        return f"an array of {item.dtype}"
    kind = item.python_type if isinstance(item, Scalar) else type(item)
    return (
        "None"
        if item is None
        else f"{'an' if issubclass(kind, int | np.signedinteger) else 'a'} {kind.__name__}"
    )


def not_a_float(arg: Any, fix: str) -> Exception:
    return bad_type(f"a derivative with respect to {described(arg)} does not exist", fix)
