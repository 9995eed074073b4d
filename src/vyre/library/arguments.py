"""Check the arguments of a library's function.

Types and ranks are checked while tracing, and sizes by the host as it runs the program. Elements
are known only on the device, so kernels assert what they need of them, as "problem; fix".
"""

from __future__ import annotations

import numbers
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from vyre.api import temporaries
from vyre.api.program import Program
from vyre.array import views
from vyre.array.faults import Fault, ValueFault
from vyre.errors import (
    ArgumentError,
    AssertionFault,
    Code,
    Error,
    IndexFault,
    InputError,
    KernelFault,
    brief,
)
from vyre.frontend.source import Helper, Source
from vyre.ir.types import BY_DTYPE
from vyre.runtime.arguments import refuse_masked
from vyre.runtime.device import Array
from vyre.runtime.foreign import as_resident
from vyre.trace import conversions
from vyre.trace.combiners import combiner
from vyre.trace.current import current, tracing
from vyre.trace.steps import as_scalar
from vyre.trace.values import Scalar, Traced, element_of, wrap


def as_array(value: Any) -> Any:
    """One of the program's arrays. A number becomes one with no axes, of the type NumPy gives."""
    return conversions.as_array(value)


def _any_traced(values: Any) -> bool:
    return tracing.get(None) is not None and any(isinstance(value, Traced) for value in values)


def as_numbers(name: str, values: Any, code: Code, ranks: tuple[int, ...] = (1,)) -> Any:
    """A resident array as it is, and anything else as a NumPy array that a kernel can read.

    What is not real numbers with one of the `ranks` is an InputError that has the `code`.
    """
    refuse_masked(name, values, InputError, code)
    array: Any = None
    if isinstance(values, Traced):
        array = as_array(values)
    elif isinstance(values, list | tuple) and _any_traced(values):
        items = [as_numbers(f"{name}[{k}]", v, code, (0,)) for k, v in enumerate(values)]
        for k, item in enumerate(items):
            if item.dtype == np.bool_:
                fix = "give numbers; np.flatnonzero turns a mask into them."
                raise InputError(code, f"{name}[{k}] holds bools", fix)
        are_whole = all(item.dtype.kind != "f" for item in items)
        array = temporaries.empty(len(items), np.int64 if are_whole else np.float64)
        for k, item in enumerate(items):
            array[k] = item.astype(array.dtype) if isinstance(item, Traced) else item.item()
    elif not isinstance(values, np.ndarray):
        array = as_resident(name, values)
    if array is None:
        try:
            array = np.asarray(list(values) if isinstance(values, set | frozenset) else values)
        except (TypeError, ValueError):
            fix = "give numbers, in rows of one length."
            raise InputError(code, f"{name} is not an array: {brief(values)}", fix) from None
    if array.ndim not in ranks:
        wanted = "1 axis" if ranks == (1,) else f"{' or '.join(map(str, ranks))} axes"
        fix = "reshape it." if array.ndim else "give an array, not a single value."
        raise InputError(code, f"{name} must have {wanted}, not {array.ndim}", fix)
    if code is Code.BAD_VERTEX and isinstance(array, np.ndarray) and not array.size:
        return np.empty(array.shape, np.int32)  # NumPy makes [] f64.
    if array.dtype in BY_DTYPE:
        return array
    if array.dtype.kind in "iuf" and array.dtype.itemsize <= 8:
        return array.astype(
            np.promote_types(array.dtype, "f4" if array.dtype.kind == "f" else "u1")
        )
    for index, value in np.ndenumerate(array):
        if isinstance(value, np.timedelta64):  # NumPy calls it an integer, of some unit.
            message = f"{_element(name, index)} is {value}, which is a time and not a number"
            raise InputError(code, message, 'divide by a unit, such as np.timedelta64(1, "s").')
        is_huge = isinstance(value, int) and abs(value) > sys.float_info.max
        if is_huge or not isinstance(value, numbers.Real):
            plain = value.item() if isinstance(value, np.generic) else value
            message = f"{_element(name, index)} is {brief(plain)}, which is not a usable number"
            hint = "; g.index(label) is a label's number" if code is Code.BAD_VERTEX else ""
            raise InputError(code, message, f"give real numbers{hint}.")
    return array.astype(np.float64)


def _element(name: str, index: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def need(holds: Any, problem: str, fix: str) -> None:
    """Fault unless something holds for the sizes, or for every element."""
    conversions.check(holds, Fault("value", problem, fix))


def as_long_as(a: Any, b: Any, problem: str, fix: str) -> Any:
    """The vector `b`, with its length written as that of `a`. It is a fault if they differ."""
    current().require_equal(a.lengths[0], b.lengths[0], Fault("value", problem, fix))
    return wrap(b.viewed(views.identity(a.lengths)).value)


def size_of(value: Any, name: str) -> Any:
    """A count of elements: an int, or an integer of a program."""
    if isinstance(value, Scalar) and value.kind in "iu":
        return value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        message = f"{name} must be an integer, not {brief(value)}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "pass an int, or a size such as x.size.")
    if not 0 <= int(value) < 2**31:
        message = f"{name} cannot be {brief(value)}"
        raise ArgumentError(Code.ARGUMENT_RANGE, message, "pass a number from 0 to 2**31 - 1.")
    return int(value)


def start_of(identity: Any, a: Any) -> Any:
    """The identity of a fold of `a`, in its type."""
    element = element_of(a.dtype)
    if isinstance(identity, Scalar) and identity.kind == "i" and element.is_integer:
        number: Any = identity
        fits = (number >= element.min) & (number <= element.max)
        need(fits, f"the identity does not fit in {element}", "pass a number of that type.")
    return as_scalar("the identity", identity, element)


def combining(op: Any, a: Any) -> Any:
    """The kernel of a helper that combines two of the elements of `a` into a third."""
    if not isinstance(op, Helper):
        raise ArgumentError(
            Code.ARGUMENT_TYPE, f"{brief(op)} is not a helper", "declare it with @vy.func."
        )
    try:
        kernel, guards = combiner(op, element_of(a.dtype))
    except Error as error:
        raise error.at(current().location or op._source.locate(op._source.tree)) from None
    current().guards += guards
    return kernel


def check_operator(op: Any, a: Any, identity: Any = 0) -> Any:
    """Refuse a helper that does not combine two elements of `a`. Returns `identity` as one."""
    combining(op, a)
    return start_of(identity, a)


class _Checked(Program):
    waits = True

    @property
    def _folders(self) -> list[str]:
        return [os.path.dirname(file) for file in (self._function.__code__.co_filename, __file__)]

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if tracing.get(None):
            return super().__call__(*args, **keywords)
        try:
            result = super().__call__(*args, **keywords)
            first = result[0] if isinstance(result, tuple) else result
            if isinstance(first, Array) and self.waits:
                first.device.synchronize()
        except KernelFault as fault:
            if fault.file and os.path.dirname(fault.file) not in self._folders:
                raise
            if isinstance(fault, ValueFault):
                raise ArgumentError(Code.ARGUMENT_RANGE, fault.message, fault.fix) from None
            if isinstance(fault, AssertionFault):
                problem, _, fix = fault.message.removeprefix("assertion failed: ").partition("; ")
                raise ArgumentError(Code.ARGUMENT_RANGE, problem, f"{fix}.") from None
            if isinstance(fault, IndexFault):
                fault.location = None
                fault.fix = "keep each index below the array's size, and at least minus that size."
            raise
        return result


def checked(function: Callable[..., Any], waits: bool = True) -> Program:
    """A program that, called by itself, blames its arguments for the checks that fail in it.

    A failed `need`, or a kernel's assertion whose message has the form "problem; fix", is then an
    ArgumentError. The call waits for its device to learn of them, unless `waits` is False.
    """
    program = _Checked(function, Source(function, {}, runs=True))
    program.waits = waits
    return program
