"""Check a launch's grid and arguments, and view its arrays without copying them."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from contextlib import suppress
from itertools import combinations
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from vyre.errors import ArgumentError, Code, Error, LimitError, brief
from vyre.ir import small_floats
from vyre.ir.limits import MAX_ELEMENTS
from vyre.ir.nodes import Const
from vyre.ir.types import BOOL, BY_DTYPE, F32, ScalarType
from vyre.runtime import columns, pytorch
from vyre.runtime.steps import Span
from vyre.runtime.views import Outline

HostArray: TypeAlias = NDArray[Any]

F32_MAX = (2 - 2**-23) * 2.0**127
# How hard NumPy may work to tell whether two strided views overlap.
_OVERLAP_WORK: Any = 1_000_000


def checked_grid(grid: object, workgroup: int | None) -> tuple[int, ...]:
    sizes = grid if isinstance(grid, tuple) else (grid,)
    is_size = [isinstance(n, numbers.Integral) and not isinstance(n, bool) for n in sizes]
    if not (1 <= len(sizes) <= 3 and all(is_size) and min(sizes) >= 0):
        raise ArgumentError(
            Code.BAD_GRID,
            f"{brief(grid)} is not a grid",
            "give one to three integers that are not negative, as in kernel[n] or kernel[h, w].",
        )
    sizes = tuple(map(int, sizes))
    if max(*sizes, math.prod(sizes)) > MAX_ELEMENTS:
        raise LimitError(
            Code.TOO_MANY_ELEMENTS,
            f"the grid {brief(grid)} has more than {MAX_ELEMENTS:,} invocations",
            "launch it in parts, or give each invocation several elements.",
        )
    if workgroup and sizes[-1] % workgroup:
        raise ArgumentError(
            Code.BAD_GRID,
            f"the grid's last size, {sizes[-1]}, is not a multiple of the workgroup, {workgroup}",
            f"round it up to {-(-sizes[-1] // workgroup) * workgroup}, "
            "and test vy.global_id() in the kernel.",
        )
    return sizes


def checked_scalar(name: str, value: Any, type: ScalarType) -> Any:
    """`value` as the Python number that a parameter of `type` receives."""
    if value.__class__ is float and type.is_float and -F32_MAX <= value <= F32_MAX:
        return float(type.dtype.type(value))
    if value.__class__ is int and type.is_integer and type.min <= value <= type.max:
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    kinds: Any = bool | np.bool_
    if type is not BOOL:
        kinds |= numbers.Real if type.is_float else numbers.Integral
    if not isinstance(value, kinds) or isinstance(value, np.timedelta64):
        what = "an array" if isinstance(value, np.ndarray) else brief(value)
        fix = "pass a number of that type, or change the parameter's annotation."
        raise ArgumentError(Code.ARGUMENT_TYPE, f"{name} must be {type}, not {what}", fix)
    if isinstance(value, np.generic):
        value = value.item()  # NumPy would compare in the scalar's own narrow type.
    if type.is_float:
        with suppress(OverflowError):
            real = Const(type, float(value)).value
            if math.isfinite(real) or value != value or abs(value) == math.inf:
                return real
    elif type.min <= int(value) <= type.max:
        return bool(value) if type is BOOL else int(value)
    fix = "pass a smaller number, or give the parameter a wider type."
    raise ArgumentError(
        Code.ARGUMENT_RANGE, f"{name} is {type}, and {brief(value)} does not fit", fix
    )


def holds_numbers(dtype: np.dtype[Any]) -> bool:
    """Whether its elements are scalars of the IR, small floats or complex numbers."""
    return small_floats.stored(dtype) in BY_DTYPE or dtype in (np.complex64, np.complex128)


def checked_element(given: Any) -> np.dtype[Any]:
    """The type of a new array's elements."""
    with suppress(TypeError, ValueError):
        if holds_numbers(dtype := np.dtype(given)):
            return BY_DTYPE[dtype].dtype if dtype in BY_DTYPE else np.dtype(dtype.type)
    message = f"an array cannot hold {brief(given)}"
    fix = "use bools, integers, floats or complex numbers, in this machine's byte order."
    raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)


def refuse_masked(name: str, value: Any, kind: type[Error], code: Code) -> None:
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        message = f"{name} is a masked array, and its mask would be ignored"
        fix = f"pass {name}.compressed() to leave the masked elements out, or pass the mask too."
        raise kind(code, message, fix)


def unshareable(name: str, reason: Exception) -> ArgumentError:
    message = f"cannot share the memory of {name}: {reason}"
    fix = "pass a plain array of bools, integers or floats; detach a tensor that has gradients."
    return ArgumentError(Code.ARGUMENT_TYPE, message, fix)


def read_only(name: str) -> ArgumentError:
    message = f"{name} is written, and its buffer is read-only"
    return ArgumentError(Code.READ_ONLY, message, "pass a writable array or a bytearray.")


def host_view(name: str, value: Any) -> HostArray:
    if type(value) in (np.ndarray, Outline):
        return cast(HostArray, value)
    refuse_masked(name, value, ArgumentError, Code.ARGUMENT_TYPE)
    try:
        if isinstance(value, np.ndarray):
            return np.asarray(value)
        if pytorch.is_tensor(value) and value.is_cpu:
            return pytorch.as_numpy(value)
        if columns.is_column(value):
            return columns.view(name, value)
        if isinstance(dtype := getattr(value, "dtype", None), np.dtype):
            if small_floats.name_of(dtype) == "bf16":  # NumPy's DLPack does not take it.
                return np.asarray(value, copy=False)
        if hasattr(value, "__dlpack__"):
            return np.from_dlpack(value)
        return np.asarray(memoryview(value))
    except Error:
        raise
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        if pytorch.is_tensor(value):
            raise unshareable(name, error) from None
        message = f"{name} must be an array, not {type(value).__name__}"
        failure = ArgumentError(Code.ARGUMENT_TYPE, message, "pass a NumPy array or a buffer.")
        if not isinstance(error, TypeError):
            failure.notes.append(f"Viewing its memory failed: {error}")
        raise failure from None


def need_an_axis(name: str, array: HostArray) -> HostArray:
    if array.ndim == 0:
        message = f"{name} must be an array with at least one axis"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, f"pass np.reshape({name}, 1).")
    return array


def checked_array(name: str, value: Any, element: ScalarType | None, written: bool) -> HostArray:
    """A view of `value`. With no `element`, any scalar type will do."""
    array = host_view(name, value)
    found = BY_DTYPE.get(array.dtype)
    if found is None or element not in (None, found):
        if array.dtype.isnative:
            message = (
                f"{name} must hold {element or 'bools, integers or floats'}, not {array.dtype}"
            )
        else:
            message = f"{name} has the wrong byte order for this machine ({array.dtype.str})"
        fix = conversion_fix(name, array.dtype, element, written)
        if element and not isinstance(value, np.ndarray) and array.dtype == np.uint8:
            fix = f"view the bytes with np.frombuffer({name}, np.{element.dtype.name})."
        raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)
    need_an_axis(name, array)
    if max(array.size, *array.shape) > MAX_ELEMENTS:
        message = f"{name} has more than {MAX_ELEMENTS:,} elements"
        raise LimitError(Code.TOO_MANY_ELEMENTS, message, "launch the kernel on slices of it.")
    if written and overlaps_itself(array):
        message = f"{name} is written, and some of its elements share memory"
        raise ArgumentError(
            Code.OVERLAP, message, f"pass a copy of {name}, and read the results from it."
        )
    if written and not array.flags.writeable:
        raise read_only(name)
    return array


def conversion_fix(
    name: str, dtype: np.dtype[Any], wanted: ScalarType | None, written: bool = False
) -> str:
    """How to pass an array of another dtype, and lose nothing of it."""
    if dtype.kind == "c":
        return f"pass {name}.real and {name}.imag as two arrays."
    if dtype.kind in "mM":
        unit = np.datetime_data(dtype)[0]
        return (
            f"pass {name}.view(np.int64) as i64. It counts in the unit {unit!r}, "
            "and NaT is the least i64."
        )
    if dtype.names:
        return f"pass each field as an array of its own, as in {name}[{dtype.names[0]!r}]."
    if dtype.kind not in "biuf":
        return "make an array of numbers from it, in a type that holds them all."
    own = BY_DTYPE.get(dtype.newbyteorder("=")) or (F32 if dtype.itemsize == 2 else None)
    if own is None:
        return f"round it with {name}.astype(np.float64), if the precision of f64 is enough."
    if wanted and not wanted.holds(own):
        return f"declare the parameter with {own}, since {wanted} cannot hold every {own}."
    new = (wanted or own).dtype.name
    if written:
        return f"make it with dtype=np.{new}; the results would go to a converted copy."
    return f"make it with dtype=np.{new}, or convert it with {name}.astype(np.{new})."


def overlaps_itself(array: HostArray) -> bool:
    """False if each axis steps over all the finer ones, as in any slice or transpose."""
    if array.flags.forc:
        return False
    extent = array.itemsize
    for step, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and step < extent:
            return True
        extent += step * (size - 1)
    return False


def is_contiguous(array: HostArray | Span) -> bool:
    """Whether the last axis has no gaps. NumPy gives an empty array strides of zero."""
    return array.strides[-1] == array.dtype.itemsize or array.shape[-1] <= 1 or 0 in array.shape


def identity(array: HostArray) -> object:
    """Equal for the very same view."""
    steps = [step for step, size in zip(array.strides, array.shape, strict=True) if size > 1]
    return array.__array_interface__["data"][0], array.dtype, array.shape, tuple(steps)


def overlap(a: HostArray, b: HostArray) -> bool:
    return bool(np.may_share_memory(a, b, max_work=_OVERLAP_WORK))


def find_aliases(
    arrays: Mapping[int, HostArray],
    written: set[int],
    names: Mapping[int, str],
    are_allowed: bool = True,
) -> dict[int, int]:
    """Map each later position of a written view to its first one, and refuse other overlap."""
    aliases: dict[int, int] = {}
    for (first, a), (second, b) in combinations(arrays.items(), 2):
        if not (written & {first, second} and np.may_share_memory(a, b)):
            continue
        if are_allowed and identity(a) == identity(b):
            same = (k for k, other in arrays.items() if identity(other) == identity(a))
            earliest, *later = same
            aliases.update(dict.fromkeys(later, earliest))
        elif overlap(a, b):
            raise ArgumentError(
                Code.OVERLAP,
                f"{names[first]} and {names[second]} overlap in memory, and one is written",
                "pass the very same view for both, or a copy of the one that is only read.",
            )
    return aliases
