"""What a Python expression stands for while it is being compiled.

Only scalars and arrays reach the IR. Composites are flattened, and literals stay exact Python
numbers until a use gives them a type.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import IntEnum
from types import FunctionType
from typing import Any, Self, TypeAlias

import numpy as np

from vyre.errors import Code, CompileError, a_or_an
from vyre.frontend.annotations import NumberSpec, is_int_or_float, scalar_type
from vyre.frontend.layouts import ComplexType, HalfType, NumberType, SmallType, value_type
from vyre.guards import fingerprint
from vyre.immutable import entity
from vyre.ir.nodes import Const, Value
from vyre.ir.types import BY_DTYPE, F32, ScalarType, Space


@entity
class Literal:
    value: Any

    @property
    def options(self) -> tuple[Any, ...]:
        return (self.value,)


@entity
class Choice:
    """One of several literals, as in `1 if c else 0`. It too has no type yet."""

    index: Value
    options: tuple[Any, ...]


Untyped: TypeAlias = Literal | Choice


class Origin(IntEnum):
    """All but the first are Python's ints and floats, which a value's type only holds."""

    NAMED = 0
    LITERAL = 1  # Only literals have reached it, so an f32 on another path may round it.
    COMPUTED = 2
    WIDE = 3  # It comes from data of 64 bits, which an f32 beside it must not round away.


@entity
class Scalar:
    value: Value
    origin: Origin = Origin.NAMED
    # In a variable: the literal that a branch assigned, which may still take the older type.
    literal: Untyped | None = None
    # In a loop's variable after the loop: whether the loop ran.
    valid: Value | None = None

    @property
    def type(self) -> ScalarType:
        return self.value.scalar

    @property
    def unnamed(self) -> bool:
        return self.origin is not Origin.NAMED


@entity
class Array:
    value: Value
    access: Space
    depth: int = 0  # Of the region that allocates it.
    elements: Origin = Origin.NAMED  # Those of `vy.local(float, n)` can be stored in an f32.


@entity
class Composite:
    """Terms that go through variables, branches, loops and calls together."""

    items: tuple[Term, ...]
    named: Any = None

    def holding(self, items: Iterable[Term]) -> Self:
        return type(self)(tuple(items), self.named)

    def is_like(self, other: Composite) -> bool:
        is_same_kind = type(self) is type(other) and self.named == other.named
        return is_same_kind and len(self.items) == len(other.items)


class Tuple(Composite):
    """`named` is the NamedTuple class, if any."""


class Vector(Tuple):
    """Numbers of one type, or the rows of a matrix."""

    @property
    def shape(self) -> tuple[int, ...]:
        first = self.items[0]
        return len(self.items), *(first.shape if isinstance(first, Vector) else ())


class Half(Composite):
    """One f32, which the small float type `named` holds exactly."""


class Complex(Composite):
    """The real and the imaginary part."""


class Slice(Composite):
    """The start, stop and step in a subscript."""


class View(Composite):
    """A tuple of arrays, which hold elements of the layout `named`, and then `axes`."""

    @property
    def axes(self) -> tuple[Term, ...]:
        """Each is an index, None for a whole axis, or a slice's start, length and step."""
        return self.items[1:]

    @property
    def free_axes(self) -> list[int]:
        return [k for k, axis in enumerate(self.axes) if not isinstance(axis, Scalar)]

    @property
    def rank(self) -> int:
        return len(self.free_axes)


@entity
class Static:
    """Any other Python object: a helper, a type, a module, a string or None."""

    object: Any


@entity
class Conflict:
    """A variable that cannot be read, which is an error only if it is."""

    error: CompileError


Number: TypeAlias = Literal | Choice | Scalar
Term: TypeAlias = Literal | Choice | Scalar | Array | Composite | Static | Conflict

NONE = Static(None)

_HARMLESS = "__new__ __init__ __repr__ __str__ __hash__ __reduce__ __getnewargs__".split()
_OTHER_OPERATORS = ["__bool__", "__iadd__", "__radd__"]


def defined_by(kind: type, name: str) -> object:
    """What a subclass of tuple has under `name`, unless tuple or namedtuple gave it that."""
    for owner in kind.__mro__:
        if name in vars(owner) and owner not in (tuple, object):
            found = vars(owner)[name]
            module = getattr(getattr(found, "__func__", found), "__module__", None) or ""
            is_field = name in vars(owner).get("_fields", ())
            is_generated = is_field or module == "collections" or module.startswith("namedtuple_")
            return None if is_generated else found
    return None


def cannot_use(kind: type, name: str) -> CompileError:
    message = f"{kind.__name__} defines {name}, which a kernel cannot use here"
    fix = "write what it does with the fields, or in a @vy.func."
    return CompileError(Code.UNSUPPORTED_SYNTAX, message, fix)


def check_tuple_class(kind: type) -> None:
    """A kernel holds a tuple as its items, so nothing may change how those are found."""
    if hasattr(kind, "_fields"):
        names = ["__iter__", "__getattribute__", *kind._fields]
        changed = [name for name in names if defined_by(kind, name) is not None]
    else:  # The class itself is not kept, so none of its operators could be.
        names = [name for name in dir(tuple) if name not in _HARMLESS] + _OTHER_OPERATORS
        changed = [name for name in names if isinstance(defined_by(kind, name), FunctionType)]
    if changed:
        raise cannot_use(kind, changed[0])


def from_python(value: object) -> Term:
    if isinstance(value, np.generic) and value.dtype in BY_DTYPE:
        return Scalar(Const(BY_DTYPE[value.dtype], value.item()))
    match value_type(type(value)), value:
        case HalfType() as half, np.generic():
            return Half((Scalar(Const(F32, float(value.item()))),), half)
        case ComplexType(), complex() | np.complexfloating():
            return Complex((from_python(value.real), from_python(value.imag)))
        case SmallType(), tuple():
            return Vector(tuple(map(from_python, value)))
    for kind in (bool, int, float):
        if isinstance(value, kind):
            return Literal(kind(value))
    if isinstance(value, tuple):
        if type(value) is not tuple:
            check_tuple_class(type(value))
        named = type(value) if hasattr(value, "_fields") else None
        return Tuple(tuple(map(from_python, value)), named)
    if isinstance(value, np.ndarray | list | dict | set | bytearray):
        raise CompileError(
            Code.BAD_CAPTURE,
            f"a kernel cannot capture {a_or_an(type(value).__name__)}, whose contents may change",
            "pass its numbers as an array argument, or put them in a tuple.",
        )
    if is_int_or_float(value):
        return Static(value)
    return Static(value_type(value) or scalar_type(value) or value)


def describe(term: Term) -> str:
    """The kind of `term`, for a message."""
    match term:
        case Scalar(unnamed=True):
            return "a float" if term.type.is_float else "an integer"
        case Scalar():
            return term.type.name
        case Literal() | Choice():
            if all(isinstance(option, bool) for option in term.options):
                return "bool"
            return "a float" if any(isinstance(o, float) for o in term.options) else "an integer"
        case Array() | View():
            return "an array"
        case Half():
            return str(term.named)
        case Complex():
            return "a complex number"
        case Slice():
            return "a slice"
        case Vector():
            return f"a {SmallType(term.shape)}"
        case Tuple() if term.named:
            return a_or_an(term.named.__name__)
        case Composite():
            return f"a tuple of {len(term.items)}"
        case Static(None):
            return "None"
        case Static(ScalarType() | HalfType() | ComplexType() | SmallType() as named):
            return f"the type {named}"
        case Static(other) if is_int_or_float(other):
            return f"the type {other.__name__}"
        case Static(other):
            return str(getattr(other, "__name__", a_or_an(type(other).__name__)))
    raise term.error


def as_dtype(term: Term) -> ScalarType | None:
    return scalar_type(term.object) if isinstance(term, Static) else None


def type_named(term: Term) -> NumberType:
    if isinstance(term, Static) and is_int_or_float(term.object):
        return NumberSpec(term.object)
    if isinstance(term, Static) and isinstance(term.object, ScalarType | HalfType | ComplexType):
        return term.object
    message = f"expected a scalar type, not {describe(term)}"
    raise CompileError(Code.WRONG_TYPE, message, "pass a type such as f32 or x.dtype.")


def subscripted(array: Array | View) -> str:
    """An example of indexing `array`, for a message."""
    first = arrays(array)[0].value
    rank = array.rank if isinstance(array, View) else first.array.rank
    indices = ", ".join("ijk"[k] if rank <= 3 else f"i{k}" for k in range(rank))
    is_part = isinstance(array, View) and rank < len(array.axes)
    return f"{'row' if is_part else first.name or 'x'}[{indices}]"


def number(term: Term) -> Number:
    if isinstance(term, Literal | Choice | Scalar):
        return term
    match term:
        case Half():
            return number(term.items[0])
        case Array() | View():
            fix = f"index it, as in {subscripted(term)}."
        case Complex():
            message = "expected a real number, not a complex one"
            raise CompileError(Code.WRONG_TYPE, message, "use z.real, z.imag or abs(z).")
        case Vector():
            fix = "use one of its components, or combine them, as np.sum and np.all do."
        case Tuple():
            fix = "use one of its items."
        case Static(str() | bytes() as text) if len(text) == 1:
            fix = f"write ord({text!r}) for the character's number."
        case Static(other) if callable(other):
            fix = "call it, with parentheses."
        case _:
            fix = "use a number here."
    raise CompileError(Code.WRONG_TYPE, f"expected a number, not {describe(term)}", fix)


def leaves(term: Term) -> list[Value]:
    """The scalar IR values in `term`."""
    match term:
        case Scalar():
            return [term.value]
        case Choice():
            return [term.index]
        case Composite():
            return [leaf for item in term.items for leaf in leaves(item)]
    return []


def arrays(term: Term) -> list[Array]:
    if isinstance(term, Composite):
        return [array for item in term.items for array in arrays(item)]
    return [term] if isinstance(term, Array) else []


def rebuild(term: Term, values: Iterator[Value], moved: dict[Value, Array] | None = None) -> Term:
    """`term` with new leaves, and with the `moved` arrays replaced."""
    match term:
        case Scalar():
            return Scalar(next(values), term.origin)
        case Choice():
            return Choice(next(values), term.options)
        case Composite():
            return term.holding([rebuild(item, values, moved) for item in term.items])
        case Array() if moved is not None:
            return replace(moved[term.value], access=term.access)
    return term


def shape_of(term: Term) -> object:
    """A key, equal for terms that differ only in their IR values."""
    match term:
        case Scalar():
            return term.type, term.origin
        case Literal() | Choice():
            return type(term), fingerprint(term.options)
        case Array():
            return term.value.type, term.access, term.elements
        case Composite():
            return type(term), term.named, tuple(map(shape_of, term.items))
        case Static(SmallType() as small):
            return small
        case Static():
            return fingerprint(term.object)
    return Conflict


def plain(term: Term) -> Term:
    """`term` without what only a variable keeps."""
    if isinstance(term, Composite):
        return term.holding(map(plain, term.items))
    return Scalar(term.value, term.origin) if isinstance(term, Scalar) else term
