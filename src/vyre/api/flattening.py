"""Take vectors, structs, small floats and complex numbers apart, into arguments that the IR has.

A kernel that takes them is a front for plain kernels, one for each set of layouts that it meets.
So devices and programs see only numbers and arrays of numbers. Each step is also written down as
Python, which makes the shortcut for the next launch that is like this one.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from vyre.api.plain_parameters import Plane, Undeclared
from vyre.dispatch import Cache, records
from vyre.dispatch.arguments import is_array
from vyre.dispatch.cache import Entry
from vyre.dispatch.generated import Scope
from vyre.errors import ArgumentError, Code, a_or_an, brief
from vyre.frontend import layouts
from vyre.frontend.annotations import ArraySpec, ConstSpec, NumberSpec
from vyre.frontend.layouts import (
    ComplexType,
    HalfType,
    Layout,
    NumberType,
    SmallType,
    StructType,
    ViewType,
    layout_of,
    title,
)
from vyre.frontend.small_arrays import common_class, has_items
from vyre.frontend.values import check_tuple_class
from vyre.guards import Guard
from vyre.ir import small_floats
from vyre.ir.types import BY_DTYPE, F32, F64
from vyre.runtime import pytorch
from vyre.runtime.arguments import checked_scalar, refuse_masked
from vyre.runtime.device import Array
from vyre.runtime.foreign import as_array

# By the name that NumPy, PyTorch and JAX all give a dtype.
_BY_NAME: dict[str, NumberType] = {
    **{dtype.name: type for dtype, type in BY_DTYPE.items()},
    "float16": layouts.F16,
    "bfloat16": layouts.BF16,
    "complex64": layouts.C64,
    "complex128": layouts.C128,
}

_SHORTCUT = """
def entry(grid, /, *args, **keywords):
    if not keywords and {tests}:
        return plain.entry(grid, {codes})
    return fallback(grid, *args, **keywords)
"""


@lru_cache(256)
def _number_type(dtype: Any) -> NumberType | None:
    return _BY_NAME.get(str(dtype).removeprefix("torch."))


def _is_traced(value: Any) -> bool:
    return hasattr(type(value), "is_weak")


def holds_compound(spec: ArraySpec, value: Any) -> bool:
    """Whether an array of any type, or of any float type, holds one that the IR lacks."""
    dtype = None if records.names(value) else getattr(value, "dtype", None)
    found = _number_type(dtype) if dtype is not None and dtype.__hash__ else None
    if isinstance(found, HalfType):
        return spec.family is not int
    return isinstance(found, ComplexType) and spec.family is None


class _Given(NamedTuple):
    """A part of an argument. `name` is for messages, and `code` finds it in a shortcut."""

    name: str
    code: str
    value: Any


@dataclass
class FlatShortcut:
    plain: Cache[Any]
    text: str
    scope: Scope
    settings: Sequence[Guard] = ()

    def same_as(self, other: Any) -> bool:
        return False  # An equal one would have taken the launch that made this one.

    def entry(self, fallback: Entry) -> Entry:
        return self.scope.function(self.text, plain=self.plain, fallback=fallback)


class Flattening:
    """`values` are the plain arguments, and `layouts` say how they make up the given ones."""

    def __init__(self, given: Sequence[tuple[str, Layout | None, Any]], count: int = 0) -> None:
        """The first `count` were passed, in order, and the others are defaults."""
        self.values: list[Any] = []
        self._codes: list[str] = []
        self._scope, self._tests = Scope(), [f"len(args) == {count}"]
        self._is_repeatable = True
        self.layouts = tuple(
            self._any(_Given(name, f"args[{k}]" if k < count else self._scope.name(x), x), wanted)
            for k, (name, wanted, x) in enumerate(given)
        )

    def shortcut(self, plain: Cache[Any]) -> FlatShortcut | None:
        text = _SHORTCUT.format(tests=" and ".join(self._tests), codes=", ".join(self._codes))
        return FlatShortcut(plain, text, self._scope) if self._is_repeatable else None

    def _add(self, code: str, value: Any) -> None:
        self._codes.append(code)
        self.values.append(value)

    def _seen(self, given: _Given) -> _Given:
        """Test that a later one has the same class, dtype and rank, or length."""
        code, value, name = f"x{len(self._tests)}", given.value, self._scope.name
        self._tests.append(f"type({code} := {given.code}) is {name(type(value))}")
        if isinstance(value, tuple | list):
            self._tests.append(f"len({code} := tuple({code})) == {len(tuple(value))}")
        elif type(value) in (np.ndarray, np.void, Array) or pytorch.is_tensor(value):
            self._tests += f"{code}.dtype == {name(value.dtype)}", f"{code}.ndim == {value.ndim}"
        elif type(value) not in (bytes, bytearray) and (_is_traced(value) or is_array(value)):
            self._is_repeatable = False
        return _Given(given.name, code, value)

    def _any(self, given: _Given, wanted: Layout | None) -> Layout:
        is_open = isinstance(wanted, ArraySpec) and wanted.element is None
        if is_open or not wanted or isinstance(wanted, layouts.Compound):
            given = self._seen(given)
        name, code, value = given
        match wanted := wanted or self._inferred(given):
            case ArraySpec(access, None) if holds_compound(wanted, value):
                return ViewType(access, self._columns(given, None, []))
            case ViewType(access, element):
                shapes: list[_Given] = []
                layout = ViewType(access, self._columns(given, element, shapes))
                self._check_shapes(shapes)
                return layout
            case StructType():
                return self._struct(given, wanted)
            case SmallType():
                return self._small(given, wanted)
            case ComplexType():
                if not common_class([_class_of(value)]):
                    raise _wrong(name, title(wanted), value)
                self._add(f"{code}.real", value.real)
                self._add(f"{code}.imag", value.imag)
            case HalfType():
                self._tests.append("is_default_mode()")
                self._call(_rounded, given, wanted)
            case _:
                self._add(code, value)
        return wanted

    def _call(self, function: Any, given: _Given, type: NumberType) -> None:
        """Add the values that a function makes of `given`."""
        known = self._scope.name
        self._codes.append(f"*{known(function)}({known(given.name)}, {given.code}, {known(type)})")
        self.values += function(given.name, given.value, type)

    def _inferred(self, given: _Given) -> Layout:
        """For a field or a helper's parameter that has no annotation of vyre's."""
        (name, code, value), kind = given, _class_of(given.value)
        if isinstance(value, tuple) and not hasattr(value, "_fields"):
            return StructType(None, (None,) * len(value))
        if kind is not np.ndarray and not is_array(value):
            is_struct = isinstance(value, tuple) or hasattr(kind, "_struct_class")
            is_value = is_struct or common_class([kind])
            return (layout_of(kind) if is_value else None) or ConstSpec(None)
        is_writeable = _is_writeable(name, value)
        test = f"{self._scope.name(_is_writeable)}('', {code})"
        self._tests.append(f"{test} is {is_writeable}")
        return Undeclared("inout", None) if is_writeable else ArraySpec("in", None)

    def _fields(self, given: _Given, names: Sequence[str]) -> list[_Given]:
        """Of a tuple, or of a structured array or scalar."""
        name, code, value = given
        if isinstance(value, tuple):
            check_tuple_class(type(value))
        keys: Sequence[Any] = range(len(names)) if isinstance(value, tuple) else names
        held = tuple(value) if isinstance(value, tuple) else value
        pairs = zip(names, keys, strict=True)
        return [_Given(f"{name}.{field}", f"{code}[{key!r}]", held[key]) for field, key in pairs]

    def _struct(self, given: _Given, wanted: StructType) -> StructType:
        if hasattr(given.value, "_struct_class"):
            given = self._seen(_Given(given.name, f"{given.code}._struct", given.value._struct))
        value, named = given.value, wanted.named
        if named and isinstance(value, named):
            named = type(value)
        elif named:
            if not (isinstance(value, np.void) and set(records.names(value)) == set(wanted.names)):
                raise _wrong(given.name, a_or_an(str(wanted)), value)
        elif not (isinstance(value, tuple) and len(value) == len(wanted.fields)):
            raise _wrong(given.name, f"a tuple of {len(wanted.fields)}", value)
        fields = map(self._any, self._fields(given, wanted.names), wanted.fields)
        return StructType(named, tuple(fields))

    def _numbers(self, given: _Given, shape: Sequence[int]) -> list[_Given]:
        """Row by row. There are none of a value that has another shape."""
        name, code, value = given
        if not shape:
            return [] if has_items(value) else [given]
        if not has_items(value) or len(value) != shape[0]:
            return []
        self._tests.append(f"len({code}) == {shape[0]}")
        rows = (self._seen(_Given(name, f"{code}[{k}]", value[k])) for k in range(shape[0]))
        numbers = [self._numbers(row, shape[1:]) for row in rows]
        return [number for row in numbers for number in row] if all(numbers) else []

    def _small(self, given: _Given, wanted: SmallType) -> SmallType:
        name, _, value = given
        if not (isinstance(value, tuple | list | np.ndarray) or _is_traced(value)):
            self._is_repeatable = False
            given = given._replace(value=np.asarray(_viewed(name, value)) if is_array(value) else 0)
        numbers = self._numbers(given, wanted.shape)
        kind = common_class(_class_of(number.value) for number in numbers) if numbers else None
        element = wanted.element or (layout_of(kind) if kind else None)
        if not (kind and isinstance(element, NumberType)):
            raise _wrong(name, f"a {wanted}", value)
        for number in numbers:
            self._any(number, element)
        return SmallType(wanted.shape, element)

    def _columns(self, given: _Given, wanted: Layout | None, shapes: list[_Given]) -> Layout:
        """Of an array of `wanted`. `shapes` gets that of each field, without its vector's axes."""
        name, code, value = given
        if isinstance(wanted, StructType):
            _check_fields(name, wanted, value)
            columns = map(self._seen, self._fields(given, wanted.names))
            found = [
                self._columns(column, own or _subarray(value, column.value), shapes)
                for column, own in zip(columns, wanted.fields, strict=True)
            ]
            return StructType(wanted.named, tuple(found))
        if not (hasattr(value, "dtype") and hasattr(value, "shape")):
            value, self._is_repeatable = _viewed(name, value), False
        inner, own = (
            (wanted.shape, wanted.element) if isinstance(wanted, SmallType) else ((), wanted)
        )
        shape, rank = tuple(value.shape), len(value.shape) - len(inner)
        if rank < 1 or tuple(map(operator.index, shape[rank:])) != inner:
            example = ", ".join(["n", *map(str, inner)]) + "," * (not inner)
            message = (
                f"{name} holds {title(wanted)}, so it needs a shape like ({example}), not {shape}"
            )
            raise ArgumentError(Code.BAD_SHAPE, message, "reshape it, or change the annotation.")
        self._tests += (f"{code}.shape[{k}] == {size}" for k, size in enumerate(inner, rank))
        shapes.append(_Given(name, f"{code}.shape[:{rank}]", shape[:rank]))
        number = _number_type(value.dtype)
        if number is None or not layouts.admits(own, number):
            holds = f"{title(own)}{'s' * isinstance(own, NumberSpec)}" if own else "numbers"
            message = f"{name} must hold {holds}, not {number or value.dtype}"
            raise ArgumentError(
                Code.ARGUMENT_TYPE, message, "make it so, or change the annotation."
            )
        if not isinstance(number, HalfType | ComplexType):
            self._add(code, value)
        elif type(value) is np.ndarray or (pytorch.is_tensor(value) and value.is_cpu):
            # The plain kernel's shortcut reads a plane in less time than making its view takes.
            for _ in range(layouts.width(number)):
                self._add(code, value)
        else:
            self._call(_planes, given, number)
        return SmallType(inner, number) if inner else number

    def _check_shapes(self, shapes: Sequence[_Given]) -> None:
        first, *others = shapes
        for name, code, shape in others:
            if len(shape) != len(first.value) or any(map(operator.ne, shape, first.value)):
                message = f"{first.name} has {first.value} elements, and {name} has {shape}"
                raise ArgumentError(Code.BAD_SHAPE, message, "give each field the same shape.")
            self._tests.append(f"{code} == {first.code}")


def _wrong(name: str, wanted: str, value: Any) -> ArgumentError:
    shape = getattr(value, "shape", ())
    what = f"an array of shape {tuple(shape)}" if shape and is_array(value) else brief(value)
    fix = "pass such a value, or change the annotation."
    return ArgumentError(Code.ARGUMENT_TYPE, f"{name} must be {wanted}, not {what}", fix)


def _class_of(value: Any) -> type:
    kind: type = value.python_type if _is_traced(value) else type(value)
    return kind


def _viewed(name: str, value: Any) -> Any:
    if type(value) is np.ndarray or _is_traced(value):
        return value
    return as_array(name, value)


def _is_writeable(name: str, value: Any) -> bool:
    array = _viewed(name, value)
    if isinstance(array, np.ndarray):
        return array.flags.writeable
    return bool(array._memory.writable if isinstance(array, Array) else array.is_writeable)


def _rounded(name: str, value: Any, type: HalfType) -> list[Any]:
    if _is_traced(value):
        from vyre.trace.conversions import convert

        return [convert(convert(value, small_floats.dtype_of(type.name)), F32.dtype)]
    if isinstance(layouts.value_type(value.__class__), HalfType):
        value = float(value)
    real = np.asarray(checked_scalar(name, value, F64))
    nearest = small_floats.rounded(type.name, real)
    if np.isfinite(real) and not np.isfinite(nearest):
        fix = "pass a smaller number, or give the parameter a wider type."
        raise ArgumentError(Code.ARGUMENT_RANGE, f"{name} is {type}, and {value} does not fit", fix)
    return [float(nearest)]


def _planes(name: str, value: Any, number: NumberType) -> list[Any]:
    """The bits of small floats, or the two parts of complex numbers."""
    array = _viewed(name, value)
    if isinstance(array, Array):
        _, _, dtype, shape, strides = array._layout
        if isinstance(number, HalfType):
            return [array._restrided(0, np.dtype(np.uint16), shape, strides)]
        size = dtype.itemsize // 2
        return [array._restrided(k, np.dtype(f"f{size}"), shape, strides) for k in (0, size)]
    if isinstance(number, ComplexType):
        return [array.real, array.imag]
    if not _is_traced(array):
        return [array.view(np.uint16)]
    single = type(array)(array.windows, array.is_writeable)
    single.dtype = F32.dtype  # A program reads and writes small floats as f32s.
    return [single]


def plane_of(name: str, spec: Plane, value: Any) -> Any:
    """`value` is that plane already, or the whole array."""
    if _number_type(value.dtype) is not spec.number:
        return value
    whole = name.rpartition(".")[0] if isinstance(spec.number, ComplexType) else name
    return _planes(whole, value, spec.number)[spec.part]


def plane_layout(spec: Plane, dtype: np.dtype[Any]) -> tuple[np.dtype[Any], int]:
    """For a plane that has this dtype: the whole array's, and the plane's offset in an element."""
    if isinstance(spec.number, HalfType):
        return small_floats.dtype_of(spec.number.name), 0
    return np.dtype(f"c{2 * dtype.itemsize}"), spec.part * dtype.itemsize


def _check_fields(name: str, wanted: StructType, value: Any) -> None:
    """It must be a structured array, or a struct that has an array for each field."""
    refuse_masked(name, value, ArgumentError, Code.ARGUMENT_TYPE)
    names = records.names(value)
    if not isinstance(value, wanted.named) and set(names) != set(wanted.names):
        found = f"the fields {', '.join(names)}" if names else "no fields"
        message = f"{name} must have the fields of {wanted}, and has {found}"
        fix = f"give it the dtype {_dtype_text(wanted)}, or pass {a_or_an(str(wanted))} of arrays."
        raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)


def _subarray(whole: Any, field: Any) -> SmallType | None:
    """A field that has a shape in a structured array is a vector or a matrix."""
    is_numbers = records.names(whole) and not records.names(field)
    shape = tuple(map(operator.index, field.shape[whole.ndim :])) if is_numbers else ()
    return SmallType(shape) if 0 < len(shape) <= 2 and all(shape) else None


def _dtype_text(layout: Layout | None) -> str:
    if isinstance(layout, StructType):
        fields = zip(layout.names, map(_dtype_text, layout.fields), strict=True)
        return f"[{', '.join(f'({name!r}, {text})' for name, text in fields)}]"
    if isinstance(layout, SmallType):
        return f"{_dtype_text(layout.element)}, {layout.shape}"
    text = title(layout or F32)
    return text if text in ("bool", "int", "float", "complex") else f"vy.{text}"
