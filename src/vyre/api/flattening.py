"""Take vectors, structs, small floats and complex numbers apart, into arguments that the IR has.

A kernel that takes them is a front for plain kernels, one for each set of layouts that it meets.
So shortcuts, programs and devices see only numbers and arrays of numbers.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from vyre.dispatch import records
from vyre.dispatch.arguments import is_array
from vyre.errors import ArgumentError, Code, a_or_an, brief
from vyre.frontend import layouts
from vyre.frontend.annotations import ArraySpec, ConstSpec, NumberSpec, Spec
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
from vyre.frontend.small_arrays import common_class, numbers_in
from vyre.frontend.values import NONE, Complex, Half, Term, Tuple, Vector, View
from vyre.ir import small_floats
from vyre.ir.types import BY_DTYPE, F32, F64, Space
from vyre.runtime.arguments import checked_scalar, host_view, refuse_masked
from vyre.runtime.array import Array
from vyre.runtime.foreign import as_resident

# By the name that NumPy, PyTorch and JAX all give a dtype.
_BY_NAME: dict[str, NumberType] = {
    **{dtype.name: type for dtype, type in BY_DTYPE.items()},
    "float16": layouts.F16,
    "bfloat16": layouts.BF16,
    "complex64": layouts.C64,
    "complex128": layouts.C128,
}


@lru_cache(256)
def _number_type(dtype: Any) -> NumberType | None:
    return _BY_NAME.get(str(dtype).removeprefix("torch."))


def _is_traced(value: Any) -> bool:
    return hasattr(type(value), "is_weak")


def holds_compound(spec: ArraySpec, value: Any) -> bool:
    """Whether an array of any type, or of any float type, holds one that the IR lacks."""
    dtype = getattr(value, "dtype", None)
    found = _number_type(dtype) if dtype is not None and dtype.__hash__ else None
    if isinstance(found, HalfType):
        return spec.family is not int
    return isinstance(found, ComplexType) and spec.family is None


def take_apart(name: str, wanted: Layout | None, value: Any, flat: list[Any]) -> Layout:
    """Add the plain arguments that `value` is made of to `flat`, and return its full layout."""
    wanted = wanted or _inferred(name, value)
    match wanted:
        case ArraySpec(access, None) if holds_compound(wanted, value):
            return ViewType(access, _columns(name, None, value, flat, []))
        case ViewType(access, element):
            shapes: list[tuple[str, Sequence[Any]]] = []
            layout = ViewType(access, _columns(name, element, value, flat, shapes))
            _check_shapes(shapes)
            return layout
        case StructType():
            return _struct(name, wanted, value, flat)
        case SmallType():
            return _small(name, wanted, value, flat)
        case ComplexType():
            is_number = _is_traced(value) or isinstance(value, int | float | complex | np.number)
            if not is_number or np.ndim(value):
                raise _wrong(name, title(wanted), value)
            flat += value.real, value.imag
        case HalfType():
            flat.append(_rounded(name, value, wanted))
        case _:
            flat.append(value)
    return wanted


def _wrong(name: str, wanted: str, value: Any) -> ArgumentError:
    shape = getattr(value, "shape", ())
    what = f"an array of shape {tuple(shape)}" if shape and is_array(value) else brief(value)
    fix = "pass such a value, or change the annotation."
    return ArgumentError(Code.ARGUMENT_TYPE, f"{name} must be {wanted}, not {what}", fix)


def _class_of(value: Any) -> type:
    kind: type = value.python_type if _is_traced(value) else type(value)
    return kind


def _inferred(name: str, value: Any) -> Layout:
    """For a field or a helper's parameter that has no annotation of vyre's."""
    kind = _class_of(value)
    if isinstance(value, tuple) and not hasattr(value, "_fields"):
        return StructType(None, (None,) * len(value))
    if kind is np.ndarray or is_array(value):
        is_writeable = _is_traced(value) or _outline(name, value).flags.writeable
        return ArraySpec("inout" if is_writeable else "in", None)
    is_value = isinstance(value, tuple) or common_class([kind])
    return (layout_of(kind) if is_value else None) or ConstSpec(None)


def _outline(name: str, value: Any) -> Any:
    array = _viewed(name, value)
    return array._outline(name) if isinstance(array, Array) else array


def _viewed(name: str, value: Any) -> Any:
    if _is_traced(value):
        return value
    resident = None if isinstance(value, np.ndarray) else as_resident(name, value)
    return host_view(name, value) if resident is None else resident


def _rounded(name: str, value: Any, type: HalfType) -> Any:
    if _is_traced(value):
        from vyre.trace.conversions import convert

        return convert(convert(value, small_floats.dtype_of(type.name)), F32.dtype)
    if isinstance(layout_of(value.__class__), HalfType):
        value = float(value)
    real = np.asarray(checked_scalar(name, value, F64))
    nearest = small_floats.rounded(type.name, real)
    if np.isfinite(real) and not np.isfinite(nearest):
        fix = "pass a smaller number, or give the parameter a wider type."
        raise ArgumentError(Code.ARGUMENT_RANGE, f"{name} is {type}, and {value} does not fit", fix)
    return float(nearest)


def _field_names(struct: StructType) -> Sequence[str]:
    return struct.named._fields if struct.named else list(map(str, range(len(struct.fields))))


def _struct(name: str, wanted: StructType, value: Any, flat: list[Any]) -> StructType:
    names, named = _field_names(wanted), wanted.named
    if isinstance(value, np.void) and value.dtype.names and set(value.dtype.names) == set(names):
        value = [value[field] for field in names]
    elif isinstance(value, named or tuple):
        named = named and type(value)
    else:
        raise _wrong(name, a_or_an(str(wanted)), value)
    parts = zip(names, wanted.fields, value, strict=True)
    fields = [take_apart(f"{name}.{field}", own, item, flat) for field, own, item in parts]
    return StructType(named, tuple(fields))


def _small(name: str, wanted: SmallType, value: Any, flat: list[Any]) -> SmallType:
    given = value
    if not (isinstance(value, tuple | list) or _is_traced(value)) and is_array(value):
        given = np.asarray(_viewed(name, value))
    numbers = numbers_in(given, wanted.shape)
    kind = numbers and common_class(map(_class_of, numbers))
    element = wanted.element or (layout_of(kind) if kind else None)
    if not (numbers and kind and isinstance(element, NumberType)):
        raise _wrong(name, f"a {wanted}", value)
    for number in numbers:
        take_apart(name, element, number, flat)
    return SmallType(wanted.shape, element)


def _columns(
    name: str,
    wanted: Layout | None,
    value: Any,
    flat: list[Any],
    shapes: list[tuple[str, Sequence[Any]]],
) -> Layout:
    """Of an array of `wanted`. `shapes` gets that of each field, without its vector's axes."""
    if isinstance(wanted, StructType):
        fields = zip(wanted.named._fields, wanted.fields, _fields(name, wanted, value), strict=True)
        found = [
            _columns(f"{name}.{field}", own or _subarray(value, field), column, flat, shapes)
            for field, own, column in fields
        ]
        return StructType(wanted.named, tuple(found))
    if not hasattr(value, "dtype") or not hasattr(value, "shape"):
        value = _viewed(name, value)
    inner = wanted.shape if isinstance(wanted, SmallType) else ()
    shape, rank = tuple(value.shape), len(value.shape) - len(inner)
    if rank < 1 or tuple(map(operator.index, shape[rank:])) != inner:
        example = ", ".join(["n", *map(str, inner)]) + "," * (not inner)
        message = f"{name} holds {title(wanted)}, so it needs a shape like ({example}), not {shape}"
        raise ArgumentError(Code.BAD_SHAPE, message, "reshape it, or change the annotation.")
    shapes.append((name, shape[:rank]))
    number, own = (
        _number_type(value.dtype),
        wanted.element if isinstance(wanted, SmallType) else wanted,
    )
    if number is None or not layouts.admits(own, number):
        holds = f"{title(own)}{'s' * isinstance(own, NumberSpec)}" if own else "numbers"
        message = f"{name} must hold {holds}, not {number or value.dtype}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "make it so, or change the annotation.")
    is_plain = not isinstance(number, HalfType | ComplexType)
    flat += [value] if is_plain else _planes(_viewed(name, value), number)
    return SmallType(inner, number) if inner else number


def _planes(array: Any, number: NumberType) -> list[Any]:
    """The bits of small floats, or the two parts of complex numbers."""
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


def _fields(name: str, wanted: StructType, value: Any) -> Sequence[Any]:
    """Those of a structured array, or of a struct that has an array for each."""
    if isinstance(value, wanted.named):
        return list(value)
    refuse_masked(name, value, ArgumentError, Code.ARGUMENT_TYPE)
    names = records.names(value)
    if set(names) == set(wanted.named._fields):
        return [value[field] for field in wanted.named._fields]
    own = ", ".join(wanted.named._fields)
    found = f"the fields {', '.join(names)}" if names else "no fields"
    message = f"{name} holds {wanted}, whose fields are {own}, and has {found}"
    fix = f"make it with the dtype {_dtype_text(wanted)}, or pass {a_or_an(str(wanted))} of arrays."
    raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)


def _subarray(value: Any, field: str) -> SmallType | None:
    """A field that has a shape in a structured array is a vector or a matrix."""
    is_numbers = field in records.names(value) and not records.names(value[field])
    shape = tuple(map(operator.index, value[field].shape[value.ndim :])) if is_numbers else ()
    return SmallType(shape) if 0 < len(shape) <= 2 and all(shape) else None


def _dtype_text(layout: Layout | None) -> str:
    if isinstance(layout, StructType):
        fields = zip(layout.named._fields, map(_dtype_text, layout.fields), strict=True)
        return f"[{', '.join(f'({name!r}, {text})' for name, text in fields)}]"
    if isinstance(layout, SmallType):
        return f"{_dtype_text(layout.element)}, {layout.shape}"
    text = title(layout or F32)
    return text if text in ("bool", "int", "float", "complex") else f"vy.{text}"


def _check_shapes(shapes: Sequence[tuple[str, Sequence[Any]]]) -> None:
    first_name, first = shapes[0]
    for name, shape in shapes[1:]:
        if len(shape) != len(first) or any(a != b for a, b in zip(shape, first, strict=True)):
            message = f"{first_name} has {first} elements, and {name} has {shape}"
            raise ArgumentError(Code.BAD_SHAPE, message, "give each field the same shape.")


def plain_parameters(name: str, layout: Layout | None) -> Iterator[tuple[str, Spec]]:
    """One for each argument that `take_apart` gives."""
    match layout:
        case ViewType(access, element):
            yield from _array_parameters(name, element, access)
        case StructType():
            for field, own in zip(_field_names(layout), layout.fields, strict=True):
                yield from plain_parameters(f"{name}.{field}", own)
        case SmallType():
            for index in product(*map(range, layout.shape)):
                yield from plain_parameters(f"{name}{list(index)}", layout.element)
        case ComplexType():
            yield from ((f"{name}.{part}", layout.part) for part in ("real", "imag"))
        case HalfType():
            yield name, F32
        case _:
            assert layout is not None
            yield name, layout


def _array_parameters(
    name: str, element: Layout | None, access: Space
) -> Iterator[tuple[str, Spec]]:
    match element:
        case StructType():
            for field, own in zip(_field_names(element), element.fields, strict=True):
                yield from _array_parameters(f"{name}.{field}", own, access)
        case SmallType():
            yield from _array_parameters(name, element.element, access)
        case ComplexType():
            yield from ((f"{name}.{part}", ArraySpec(access, None)) for part in ("real", "imag"))
        case _:
            yield name, ArraySpec(access, None)


def put_together(layout: Layout | None, plain: Iterator[Term]) -> Term:
    """What the kernel sees, from the terms of its plain parameters."""
    match layout:
        case ViewType(_, element):
            bases: Any = [next(plain) for _ in range(layouts.width(element))]
            first: Layout | None = element
            while isinstance(first, StructType):
                first = first.fields[0]
            inner = len(first.shape) if isinstance(first, SmallType) else 0
            axes = [NONE] * (bases[0].value.array.rank - inner)
            return View((Tuple(tuple(bases)), *axes), element)
        case StructType():
            return Tuple(tuple(put_together(own, plain) for own in layout.fields), layout.named)
        case SmallType():
            return Vector(tuple(put_together(layout.item, plain) for _ in range(layout.shape[0])))
        case ComplexType():
            return Complex((next(plain), next(plain)))
        case HalfType():
            return Half((next(plain),), layout)
    return next(plain)
