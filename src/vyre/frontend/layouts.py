"""The types that no IR has: small floats, complex numbers, vectors, structs, and arrays of them.

A layout says how one such value is made of the IR's scalars, or one such array of the IR's arrays.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NoReturn, TypeAlias, get_args, get_origin, get_type_hints

import numpy as np

from vyre.errors import ArgumentError, Code, CompileError, brief
from vyre.frontend.annotations import ACCESS, ArraySpec, ConstSpec, NumberSpec, interpret
from vyre.ir import small_floats
from vyre.ir.types import F32, F64, ScalarType, Space


class _Named:
    """There is one of each, and its name is how a user writes it."""

    name: str

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()


class HalfType(_Named):
    """A value is an f32 that the type holds exactly. An array holds those, or their bits."""

    kind, itemsize = "f", 2

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, *args: object) -> NoReturn:
        """Where ml_dtypes is missing, this object is `vy.bf16`."""
        message = f"outside a kernel, {self.name} needs the package ml_dtypes"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "run pip install ml_dtypes.")


class ComplexType(_Named):
    """An array of them is two arrays, of the real and of the imaginary parts."""

    kind = "c"

    def __init__(self, name: str, part: ScalarType | NumberSpec) -> None:
        self.name, self.part = name, part
        self.itemsize = 8 if part is F32 else 16


F16, BF16 = HalfType("f16"), HalfType("bf16")
C64, C128 = ComplexType("c64", F32), ComplexType("c128", F64)
COMPLEX = ComplexType("complex", NumberSpec(float))

NumberType: TypeAlias = ScalarType | NumberSpec | HalfType | ComplexType


@dataclass(frozen=True, repr=False)
class SmallType:
    """A vector or a matrix. In an array, its axes are the last ones."""

    shape: tuple[int, ...]
    element: NumberType | None = None

    def __repr__(self) -> str:
        rows, *columns = self.shape
        name = f"mat{rows}" if columns else f"vec{rows}"
        name += f"x{columns[0]}" if columns and columns[0] != rows else ""
        return f"{name}[{title(self.element)}]" if self.element else name

    @property
    def item(self) -> SmallType | NumberType | None:
        """The type of `v[0]`."""
        return SmallType(self.shape[1:], self.element) if self.shape[1:] else self.element


@dataclass(frozen=True, repr=False)
class StructType:
    """A NamedTuple, or a plain tuple if `named` is None. An array of them is one for each field.

    A field with no layout takes whatever it is given.
    """

    named: Any
    fields: tuple[Layout | None, ...]

    def __repr__(self) -> str:
        return str(self.named.__name__) if self.named else "tuple"

    @property
    def names(self) -> tuple[str, ...]:
        return self.named._fields if self.named else tuple(map(str, range(len(self.fields))))


@dataclass(frozen=True)
class ViewType:
    """An array whose elements are not plain scalars."""

    access: Space
    element: Layout


Layout: TypeAlias = NumberType | SmallType | StructType | ViewType | ArraySpec | ConstSpec
Compound: TypeAlias = HalfType | ComplexType | SmallType | StructType | ViewType

COMPONENTS = "x", "y", "z", "w"

_BY_NAME = {"f16": F16, "bf16": BF16}
_BY_TYPE: dict[object, HalfType | ComplexType] = {
    np.float16: F16,
    np.complex64: C64,
    np.complex128: C128,
    complex: COMPLEX,
}


def title(layout: Layout | None) -> str:
    """For a message."""
    return layout.kind.__name__ if isinstance(layout, NumberSpec) else repr(layout)


def is_struct(kind: object) -> bool:
    is_named = isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields")
    return is_named and not value_type(kind)


def value_type(name: object) -> HalfType | ComplexType | SmallType | None:
    """What a Python type or a dtype stands for, if it is one of these."""
    if isinstance(name, HalfType | ComplexType | SmallType):
        return name
    if isinstance(name, np.dtype):
        half = small_floats.name_of(name)
        return _BY_NAME[half] if half else _BY_TYPE.get(name.type) if name.isnative else None
    if not isinstance(name, type):
        return None
    if name is getattr(sys.modules.get("ml_dtypes"), "bfloat16", None):
        return BF16
    small = getattr(name, "_layout", None)
    return small if isinstance(small, SmallType) else _BY_TYPE.get(name)


def field_annotations(named: Any) -> dict[str, Any]:
    try:
        return get_type_hints(named)
    except NameError as error:
        message = f"cannot evaluate the annotations of {named.__name__}: {error}"
        raise CompileError(Code.BAD_ANNOTATION, message, "define it at module level.") from None


@lru_cache(256)
def struct_type(named: Any) -> StructType:
    hints = field_annotations(named)
    try:
        return StructType(named, tuple(layout_of(hints.get(name)) for name in named._fields))
    except RecursionError:
        message = f"{named.__name__} contains itself"
        raise CompileError(Code.BAD_ANNOTATION, message, "refer to others by an index.") from None


def layout_of(annotation: object) -> Layout | None:
    """What `annotation` asks for, or None if it is not one of vyre's."""
    base, argument = get_origin(annotation), next(iter(get_args(annotation)), None)
    if isinstance(base, type) and base in ACCESS and (value_type(argument) or is_struct(argument)):
        return ViewType(ACCESS[base], element_type(argument))
    if is_struct(struct := getattr(annotation, "_struct_class", annotation)):  # As a Graph has.
        return struct_type(struct)
    if base is tuple and argument and Ellipsis not in get_args(annotation):
        return StructType(None, tuple(map(layout_of, get_args(annotation))))
    return value_type(annotation) or interpret(annotation)


def element_type(name: object) -> Layout:
    """The layout of a type that an array can hold."""
    layout = layout_of(name)
    if layout is None or not _is_element(layout):
        message = f"an array cannot hold {getattr(name, '__name__', brief(name))}"
        fix = "use a number, a vector, a matrix, or a NamedTuple of those."
        raise CompileError(Code.BAD_ANNOTATION, message, fix)
    return layout


def _is_element(layout: Layout | None) -> bool:
    if isinstance(layout, StructType):
        return bool(layout.named and layout.fields) and all(map(_is_element, layout.fields))
    return not isinstance(layout, ViewType | ArraySpec | ConstSpec)


def width(element: Layout | None) -> int:
    """How many of the IR's arrays make an array of these."""
    match element:
        case StructType():
            return sum(map(width, element.fields))
        case SmallType():
            return width(element.element)
    return 2 if isinstance(element, ComplexType) else 1


def admits(wanted: Layout | None, found: Layout | None) -> bool:
    """Whether an array of `found` suits one that is declared to hold `wanted`."""
    match wanted, found:
        case SmallType(), SmallType():
            return wanted.shape == found.shape and admits(wanted.element, found.element)
        case StructType(), StructType():
            return bool(issubclass(found.named, wanted.named))
        case NumberSpec(), ScalarType():
            return found.is_float if wanted.kind is float else found.is_integer
        case NumberSpec(), HalfType():
            return wanted.kind is float
    is_any_complex = wanted is COMPLEX and isinstance(found, ComplexType)
    return wanted is None or wanted == found or is_any_complex
