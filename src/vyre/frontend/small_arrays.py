"""Vectors and matrices as Python sees them.

They never change, so a kernel can capture one. Their items may be Python's numbers, NumPy's, or a
program's stand-ins, and arithmetic is that of the items.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cache, reduce
from math import prod
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from vyre.errors import ArgumentError, Code, CompileError, brief
from vyre.frontend.annotations import NumberSpec
from vyre.frontend.layouts import COMPONENTS, NumberType, SmallType, layout_of

_PYTHON_NUMBERS = bool, int, float, complex


def usage(layout: SmallType) -> str:
    """How to make one, for a message."""
    rows = f"{layout.shape[0]} rows, " if layout.shape[1:] else ""
    return f"give it {rows}{prod(layout.shape)} numbers, one number for all, or nothing for zeros."


def has_items(value: Any) -> bool:
    return isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0


def _numbers_in(value: Any, shape: Sequence[int]) -> list[Any] | None:
    """Those of nested sequences or of an array, row by row. None if it has another shape."""
    if not shape:
        return None if has_items(value) else [value]
    if not has_items(value) or len(value) != shape[0]:
        return None
    rows = [_numbers_in(value[k], shape[1:]) for k in range(shape[0])]
    return None if any(row is None for row in rows) else [x for row in rows for x in row or ()]


def common_class(kinds: Iterable[type]) -> type | None:
    """The class in which numbers of these classes are added. None if one is not a number's."""
    first, *others = distinct = set(kinds)
    if not all(kind in _PYTHON_NUMBERS or issubclass(kind, np.generic) for kind in distinct):
        return None
    return type(sum((kind(0) for kind in others), first(0))) if others else first


class Small(tuple[Any, ...]):
    __slots__ = ()
    _layout: ClassVar[SmallType]
    _convert: ClassVar[Any] = None
    _fields: ClassVar[tuple[str, ...]]  # A program takes it apart as it does a NamedTuple.

    def __new__(cls, *args: Any) -> Self:
        shape, count = cls._layout.shape, prod(cls._layout.shape)
        given = args[0] if len(args) == 1 else args or 0.0
        if not has_items(given):
            given = [given] * count
        numbers = _numbers_in(given, shape) or _numbers_in(given, [count])
        if numbers is None or not all(_is_number(x) for x in numbers):
            message = f"cannot make a {cls._layout} of {brief(given)}"
            raise ArgumentError(Code.BAD_SHAPE, message, usage(cls._layout))
        if convert := cls._convert or common_class(map(type, numbers)):
            numbers = [_converted(x, convert) for x in numbers]
        if shape[1:]:
            row, step = BY_SHAPE[shape[1:]], shape[1]
            numbers = [row._make(numbers[k : k + step]) for k in range(0, count, step)]
        made: Self = BY_SHAPE[shape]._make(numbers)
        return made

    @classmethod
    def _make(cls, items: Iterable[Any]) -> Any:
        return tuple.__new__(cls, items)

    def __class_getitem__(cls, element: Any) -> Any:
        return _typed(BY_SHAPE[cls._layout.shape], element)

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self))})"

    def __getattr__(self, name: str) -> Any:
        if name in self._fields:
            return self[self._fields.index(name)]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __getitem__(self, key: Any) -> Any:
        return reduce(operator.getitem, key, self) if type(key) is tuple else tuple(self)[key]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def T(self) -> Self:
        """The transpose of a matrix. A vector is its own."""
        return type(self)(*zip(*self, strict=True)) if self.shape[1:] else self

    def __lt__(self, other: Any) -> NoReturn:
        """A tuple's order would be a wrong answer, where a kernel compares each component."""
        message = f"outside a kernel, a {self._layout} has no order"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "compare np.array(v) instead.")

    __le__ = __gt__ = __ge__ = __lt__

    def __neg__(self) -> Self:
        return type(self)(*(-x for x in self))

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Self:
        return type(self)(*map(abs, self))

    def __matmul__(self, other: Any) -> Any:
        if not isinstance(other, Small):
            return NotImplemented
        if self.shape[1:]:
            rows = [row @ other for row in self]
            return BY_SHAPE[other.shape](*rows)
        return reduce(operator.add, (a * b for a, b in zip(self, other, strict=True)))


def _is_number(value: Any) -> bool:
    return isinstance(value, (*_PYTHON_NUMBERS, np.generic)) or hasattr(value, "is_weak")


def _converted(number: Any, kind: Any) -> Any:
    """A program's stand-in stays one."""
    return (np.True_ * number).astype(kind) if hasattr(number, "is_weak") else kind(number)


def _elementwise(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    if any(has_items(x) and not isinstance(x, tuple) for x in (a, b)):
        return NotImplemented  # The array's own operator takes a tuple.
    shapes = [
        x.shape if isinstance(x, Small) else np.shape(x) if has_items(x) else () for x in (a, b)
    ]
    shape = np.broadcast_shapes(*shapes)
    sides = (x if own == shape else [x] * shape[0] for x, own in zip((a, b), shapes, strict=True))
    return BY_SHAPE[shape](*map(function, *sides))


def _define_operators() -> None:
    def define(name: str, function: Callable[[Any, Any], Any]) -> None:
        setattr(Small, f"__{name}__", lambda a, b: _elementwise(function, a, b))
        setattr(Small, f"__r{name}__", lambda a, b: _elementwise(function, b, a))

    for name in "add sub mul truediv floordiv mod pow".split():
        define(name, getattr(operator, name))


_define_operators()


def typed_layout(layout: SmallType, element: Any) -> SmallType:
    """What `vec3[element]` stands for."""
    number = element if isinstance(element, NumberSpec) else layout_of(element)
    if not isinstance(number, NumberType):
        message = f"a {SmallType(layout.shape)} cannot hold {brief(element)}"
        raise CompileError(Code.BAD_ANNOTATION, message, "use a type of number, such as f32.")
    return SmallType(layout.shape, number)


@cache
def _typed(kind: type[Small], element: Any) -> type[Small]:
    layout = typed_layout(kind._layout, element)
    convert = element.type if isinstance(element, np.dtype) else element
    body = {"__slots__": (), "__module__": __name__, "_layout": layout, "_convert": convert}
    return type(repr(layout), (kind,), body)


class vec2(Small):
    """Two numbers of one type. `vec2[T]` names the type."""

    __slots__ = ()
    _layout, _fields = SmallType((2,)), COMPONENTS[:2]


class vec3(Small):
    """Three numbers of one type. `vec3[T]` names the type.

    Make one as `vec3(x, y, z)`, from one number for all three, or as `vec3()` for zeros. As an
    annotation it takes a vec3, a tuple, a list or an array. In a kernel it behaves as a NumPy array
    of shape (3,), but is copied on assignment. Outside one, it is a tuple with `.x`, `.y`, `.z`,
    `@` and arithmetic, whose `==` gives one bool.
    """

    __slots__ = ()
    _layout, _fields = SmallType((3,)), COMPONENTS[:3]


class vec4(Small):
    """Four numbers of one type. `vec4[T]` names the type."""

    __slots__ = ()
    _layout, _fields = SmallType((4,)), COMPONENTS


class mat2(Small):
    """Two rows of two numbers of one type. `mat2[T]` names the type."""

    __slots__ = ()
    _layout, _fields = SmallType((2, 2)), ("row0", "row1")


class mat3(Small):
    """Three rows of three numbers of one type. `mat3[T]` names the type."""

    __slots__ = ()
    _layout, _fields = SmallType((3, 3)), ("row0", "row1", "row2")


class mat4(Small):
    """Four rows of four numbers of one type. `mat4[T]` names the type."""

    __slots__ = ()
    _layout, _fields = SmallType((4, 4)), ("row0", "row1", "row2", "row3")


BY_SHAPE: dict[tuple[int, ...], type[Small]] = {
    kind._layout.shape: kind for kind in (vec2, vec3, vec4, mat2, mat3, mat4)
}
