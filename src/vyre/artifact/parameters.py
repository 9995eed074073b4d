"""What an artifact takes: the types, ranks, containers and constants that it was compiled for."""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from vyre.artifact.constants import ADDRESS, describe
from vyre.dispatch import Arguments, Parameters, trees
from vyre.dispatch import arguments as forms
from vyre.errors import ArgumentError, Code, brief
from vyre.frontend.annotations import ArraySpec, ConstSpec, NumberSpec, Spec, is_int_or_float
from vyre.ir import small_floats
from vyre.ir.types import BY_DTYPE

OURS = "vyre."


def type_name(dtype: np.dtype[Any]) -> str:
    return small_floats.name_of(dtype) or str(BY_DTYPE.get(dtype, dtype))


class Array(NamedTuple):
    dtype: np.dtype[Any]
    rank: int

    def __str__(self) -> str:
        return f"{type_name(self.dtype)} array of rank {self.rank}"


class Number(NamedTuple):
    kind: type

    def __str__(self) -> str:
        is_numpys = issubclass(self.kind, np.generic)
        return type_name(np.dtype(self.kind)) if is_numpys else self.kind.__name__


class Constant(NamedTuple):
    """One that `is_marked` with vy.Const is converted to its `kind`, and may be a number."""

    description: str
    is_marked: bool = False
    kind: type | None = None

    def __str__(self) -> str:
        return self.description.replace(ADDRESS, "")


class Container(NamedTuple):
    """`name` is that of its class. That of an object with parts has `OURS` in front."""

    name: str
    keys: tuple[str, ...] | None
    items: tuple[Form, ...]

    def __str__(self) -> str:
        if self.name.startswith(OURS):
            return self.name.removeprefix(OURS)
        labels = [f"{key}: " for key in self.keys] if self.keys else [""] * len(self.items)
        return (
            f"{self.name}({', '.join(f'{a}{b}' for a, b in zip(labels, self.items, strict=False))})"
        )


class Again(NamedTuple):
    """A container that an earlier argument holds too."""

    container: int

    def __str__(self) -> str:
        return "a container that is passed twice"


Form = Array | Number | Constant | Container | Again


class Parameter(NamedTuple):
    """`default` has the value, if a call may leave it out."""

    name: str
    form: Form
    default: tuple[Any, ...] = ()


def walk(form: Form) -> Iterator[Form]:
    """In the order in which `Arguments` numbers leaves and containers."""
    yield form
    for item in form.items if isinstance(form, Container) else ():
        yield from walk(item)


def leaves(parameters: Sequence[Parameter]) -> list[tuple[str, Array | Number]]:
    found = ((name, each) for name, form, _ in parameters for each in walk(form))
    return [(name, form) for name, form in found if isinstance(form, Array | Number)]


def containers(parameters: Sequence[Parameter]) -> list[str]:
    """The parameter that each is in."""
    return [name for name, form, _ in parameters for f in walk(form) if isinstance(f, Container)]


def form_of(arguments: Arguments, form: forms.Form, spec: Spec | None = None) -> Form:
    match form:
        case forms.ArrayForm(_, dtype, rank):
            return Array(dtype, rank)
        case forms.NumberForm(_, kind):
            return Number(kind if kind.__module__ == "builtins" else np.dtype(kind).type)
        case forms.ConstantForm(number):
            kind = spec.kind if isinstance(spec, ConstSpec) else None
            is_number = kind in (bool, int, float, *(dtype.type for dtype in BY_DTYPE))
            description = describe(arguments.constants[number])
            return Constant(description, isinstance(spec, ConstSpec), kind if is_number else None)
        case forms.TreeForm(number, trees.Kind(kind, tuple(keys))) if number in arguments.opened:
            items = tuple(form_of(arguments, child) for child in form.children)
            return Container(OURS + kind.__name__, keys, items)
        case forms.TreeForm(_, trees.Kind(kind, keys), _, children):
            keys = getattr(kind, "_fields", keys)
            told = None if isinstance(keys, int) else tuple(map(describe, keys))
            return Container(kind.__name__, told, tuple(form_of(arguments, c) for c in children))
    return Again(form[0])


def _spec(form: Form) -> Spec | None:
    match form:
        case Array(dtype) if dtype in BY_DTYPE:
            return ArraySpec("in", BY_DTYPE[dtype])
        case Number(kind):
            return NumberSpec(kind) if is_int_or_float(kind) else BY_DTYPE.get(np.dtype(kind))
        case Constant(_, True, kind):
            return ConstSpec(kind)
    return None


def binder(name: str, parameters: Sequence[Parameter]) -> Parameters:
    """Each is positional. One whose name is taken, or is no identifier, is named by its place."""
    specs: dict[str, Spec | None] = {}
    signature = []
    for position, (key, form, default) in enumerate(parameters):
        try:
            made = inspect.Parameter(key, inspect.Parameter.POSITIONAL_ONLY)
        except (ValueError, IndexError):
            made = inspect.Parameter(f"argument{position}", inspect.Parameter.POSITIONAL_ONLY)
        while made.name in specs:
            made = made.replace(name=f"{made.name}_{position}")
        specs[made.name] = _spec(form)
        signature.append(made.replace(default=default[0]) if default else made)
    bound = Parameters(name, inspect.Signature(signature), specs)
    found = (each for _, form, _ in parameters for each in walk(form))
    opened = (f.keys or () for f in found if isinstance(f, Container) and f.name.startswith(OURS))
    bound.parts = dict(enumerate(opened))
    return bound


def check(
    parameters: Sequence[Parameter],
    arguments: Arguments,
    describe_constant: Callable[[Any], str] = describe,
    takes_any_int: bool = False,
) -> None:
    """Refuse what the specs have let through, and the artifact was not compiled for."""
    # A closure that called itself would be a cycle, and keep the caller's arrays after the call.
    pairs = zip(parameters, arguments.signature, strict=True)
    pending = deque((name, wanted, form) for (name, wanted, _), form in pairs)

    def compare(name: str, wanted: Form, form: forms.Form) -> None:
        given = form_of(arguments, form)
        match wanted, given, form:
            case Array(), Array(), _ if wanted == given:
                return
            case Array(dtype, rank), Array(), _ if dtype == given[0]:
                message = f"{name} must have {rank} axes, not {given[1]}"
                fix = "reshape it, or compile the program for this rank."
                raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)
            case Number(kind), _, forms.NumberForm(leaf):
                number = arguments.leaves[leaf]
                if np.asarray(number).dtype == kind or (kind is given[0] and takes_any_int):
                    return
                if kind is given[0]:
                    message = f"{name} is {brief(number)}, which does not fit i64"
                    fix = "pass a smaller number, or compile the program for an np.uint64."
                    raise ArgumentError(Code.ARGUMENT_RANGE, message, fix)
            case Constant(description), _, forms.ConstantForm(place):
                value = arguments.constants[place]
                if isinstance(value, np.generic) and not description.startswith("np."):
                    value = value.item()
                if describe_constant(value) == description:
                    return
            case Container(_, _, items), Container(), forms.TreeForm(children=children):
                if wanted[:2] == given[:2] and len(items) == len(children):
                    for k, (item, child) in enumerate(zip(items, children, strict=True)):
                        pending.append((f"{name}[{wanted[1][k] if wanted[1] else k}]", item, child))
                    return
            case Again(), Again(), _ if wanted == given:
                return
        sign = "=" if isinstance(wanted, Constant) else ": "
        message = f"{arguments.parameters.name} was compiled for {name}{sign}{wanted}, not {given}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "compile it again for this value.")

    while pending:
        compare(*pending.popleft())
