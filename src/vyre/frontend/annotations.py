"""The names that annotate parameters, and what an annotation means."""

from __future__ import annotations

import builtins
import operator
from dataclasses import dataclass
from typing import Any, Generic, TypeGuard, TypeVar, get_args, get_origin

import numpy as np

from vyre.errors import ArgumentError, Code, CompileError, brief
from vyre.ir.types import BOOL, BY_DTYPE, F64, I32, I64, U64, ScalarType, Space

# The scalar types are NumPy's own, so that they also serve as dtypes and as typed constants.
i8 = np.int8
i16 = np.int16
i32 = np.int32
i64 = np.int64
u8 = np.uint8
u16 = np.uint16
u32 = np.uint32
u64 = np.uint64
f32 = np.float32
f16 = np.float16
f64 = np.float64
c64 = np.complex64
c128 = np.complex128

T = TypeVar("T")


class _ArrayParameter(Generic[T]):
    """What a type checker should know of an array inside a kernel."""

    dtype: Any
    shape: tuple[int, ...]
    ndim: int
    size: int

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, index: Any) -> Any:
        raise NotImplementedError

    def __setitem__(self, index: Any, value: Any) -> None:
        raise NotImplementedError


class In(_ArrayParameter[T]):
    """An array that the kernel only reads.

    Annotate a parameter as `x: In[f32]` for one dtype, `In[int]` or `In[float]` for any of that
    kind, or `In` for any at all. `Out` and `InOut` have the same forms.
    """


class Out(_ArrayParameter[T]):
    """An array that the kernel writes and never reads. What is not written keeps its value."""


class InOut(_ArrayParameter[T]):
    """An array that the kernel reads and writes."""


class Const(Generic[T]):
    """A compile-time parameter: each value compiles its own version of the kernel.

    Annotate a parameter as `radius: Const[int]`, or as `Const` for any number, tuple, type or
    helper. Its value can size a local array, or decide which branch is compiled.
    """


@dataclass(frozen=True)
class NumberSpec:
    """Python's `int` or `float`."""

    kind: type

    def holder(self, name: str, value: Any) -> ScalarType:
        """The type in which an argument is passed. Knowing that it is small spares many checks."""
        if self.kind is float:
            return F64
        try:
            whole = int(value) if isinstance(value, np.bool_) else operator.index(value)
        except TypeError:
            fix = "pass one, or change the parameter's annotation."
            message = f"{name} must be an integer, not {brief(value)}"
            raise ArgumentError(Code.ARGUMENT_TYPE, message, fix) from None
        for type in (I32, I64, U64):
            if type.min <= whole <= type.max:
                return type
        message = f"{name} is {brief(value)}, which does not fit 64 bits"
        raise ArgumentError(Code.ARGUMENT_RANGE, message, "pass a smaller number, or a float.")


@dataclass(frozen=True)
class ArraySpec:
    access: Space
    element: ScalarType | None
    family: type | None = None  # Of `In[int]` and `In[float]`, which have no one `element`.

    def admits(self, element: ScalarType) -> bool:
        if self.family:
            return element.is_float if self.family is float else element.is_integer
        return self.element in (None, element)

    @property
    def holds(self) -> str:
        """For a message."""
        if self.family:
            return "floats" if self.family is float else "integers"
        return str(self.element)


@dataclass(frozen=True)
class ConstSpec:
    kind: type | None


Spec = ScalarType | NumberSpec | ArraySpec | ConstSpec

ACCESS: dict[object, Space] = {In: "in", Out: "out", InOut: "inout"}
_PYTHON_TYPES: dict[object, ScalarType] = {builtins.bool: BOOL, int: I64, float: F64}


def is_int_or_float(name: object) -> TypeGuard[type]:
    """Whether it is one of Python's own two types. `in` would take their dtypes too."""
    return name is int or name is float


def scalar_type(name: object) -> ScalarType | None:
    """The scalar type that a Python object stands for as a dtype, if any."""
    if isinstance(name, ScalarType):
        return name
    if isinstance(name, np.dtype):
        return BY_DTYPE.get(name)
    if not isinstance(name, type):
        return None
    if name in np.sctypeDict.values():
        return BY_DTYPE.get(np.dtype(name))
    return _PYTHON_TYPES.get(name)


def interpret(annotation: object) -> Spec | None:
    """What `annotation` asks for, or None if it is not one of vyre's."""
    base = get_origin(annotation) or annotation
    argument = next(iter(get_args(annotation)), None)
    if base is Const:
        return ConstSpec(argument if isinstance(argument, type) else None)
    if is_int_or_float(base):
        return NumberSpec(base)
    if not (isinstance(base, type) and base in ACCESS):
        return scalar_type(annotation)
    if argument is None or argument is Any or isinstance(argument, TypeVar):
        return ArraySpec(ACCESS[base], None)
    if is_int_or_float(argument):
        return ArraySpec(ACCESS[base], None, argument)
    if (element := scalar_type(argument)) is None:
        raise CompileError(
            Code.BAD_ANNOTATION,
            f"an array cannot hold {brief(argument)}",
            "use a type of number such as f32, a vector or a matrix, or a NamedTuple.",
        )
    return ArraySpec(ACCESS[base], element)
