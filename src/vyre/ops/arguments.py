"""Check the arguments of an operation.

Types and ranks are checked while tracing, and sizes by the host as it runs the program. Elements
are known only on the device, so kernels assert what they need of them, as "problem; fix".
"""

from __future__ import annotations

import numbers
import os
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from vyre.api.program import Program
from vyre.array import views
from vyre.array.faults import Fault, ValueFault
from vyre.errors import ArgumentError, AssertionFault, Code, Error, IndexFault, KernelFault, brief
from vyre.frontend.source import Helper, Source
from vyre.ir.small_floats import name_of
from vyre.runtime.array import Array
from vyre.trace import conversions
from vyre.trace.combiners import combiner
from vyre.trace.current import tracing
from vyre.trace.recording import current
from vyre.trace.steps import as_scalar
from vyre.trace.values import Scalar, Traced, element_of, wrap


def refuse(code: Code, message: str, fix: str) -> NoReturn:
    raise ArgumentError(code, message, fix)


def need(holds: Any, problem: str, fix: str) -> None:
    """Fault unless something holds for the sizes, or for every element."""
    conversions.check(holds, Fault("value", problem, fix))


def as_long_as(a: Any, b: Any, problem: str, fix: str) -> Any:
    """The vector `b`, with its length written as that of `a`. It is a fault if they differ."""
    current().require_equal(a.lengths[0], b.lengths[0], Fault("value", problem, fix))
    return wrap(b.viewed(views.identity(a.lengths)).value)


def operand(value: Any, name: str) -> Any:
    """An array or a number, of a type that kernels have."""
    if not isinstance(value, Traced | np.ndarray | np.generic | Array | int | float):
        what = f"a {type(value).__name__}" if isinstance(value, list | tuple) else brief(value)
        message = f"{name} must be an array, not {what}"
        refuse(Code.ARGUMENT_TYPE, message, "pass a NumPy array or a vy.Array.")
    if getattr(value, "dtype", np.dtype(int)).kind == "c":
        fix = "take its .real and .imag, or use NumPy's function in a @vy.program."
        refuse(Code.ARGUMENT_TYPE, f"{name} must hold real numbers, not complex ones", fix)
    if name_of(getattr(value, "dtype", np.dtype(int))):
        fix = "convert it with .astype(vy.f32), or use NumPy's function in a @vy.program."
        refuse(Code.ARGUMENT_TYPE, f"{name} must not hold floats of 16 bits", fix)
    return value


def array(value: Any, name: str) -> Any:
    """One of the program's arrays. A number becomes one with no axes, of the type NumPy gives."""
    if type(value) is int and not -(2**63) <= value < 2**64:
        message = f"{name} is {brief(value)}, which does not fit in 64 bits"
        refuse(Code.ARGUMENT_RANGE, message, "make it a float.")
    return conversions.as_array(operand(value, name))


def vector(value: Any, name: str) -> Any:
    """An array that must have one axis."""
    a = array(value, name)
    if a.ndim != 1:
        fix = "flatten it with .ravel() before the call, or pass one row at a time."
        refuse(Code.BAD_SHAPE, f"{name} must have one axis, not {a.ndim}", fix)
    return a


def flat(value: Any, name: str) -> Any:
    """The elements of an array of any rank, in C order."""
    a = array(value, name)
    return a if a.ndim == 1 else a.flatten()


def integers(a: Any, name: str) -> Any:
    if a.dtype.kind == "f":
        fix = "if they are whole numbers, convert it with .astype(vy.i64)."
        refuse(Code.ARGUMENT_TYPE, f"{name} must hold integers, not {element_of(a.dtype)}", fix)
    return a


def size_of(value: Any, name: str) -> Any:
    """A count of elements: an int, or an integer of a program."""
    if isinstance(value, Scalar) and value.kind in "iu":
        return value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        message = f"{name} must be an integer, not {brief(value)}"
        refuse(Code.ARGUMENT_TYPE, message, "pass an int, or a size such as x.size.")
    if not 0 <= int(value) < 2**31:
        message = f"{name} cannot be {brief(value)}"
        refuse(Code.ARGUMENT_RANGE, message, "pass a number from 0 to 2**31 - 1.")
    return int(value)


def start_of(identity: Any, a: Any) -> Any:
    """The identity of a fold of `a`, in its type."""
    element = element_of(a.dtype)
    if isinstance(identity, Scalar) and identity.kind == "i" and element.is_integer:
        number: Any = identity
        fits = (number >= element.min) & (number <= element.max)
        need(fits, f"the identity does not fit in {element}", "pass a number of that type.")
    return as_scalar("the identity", identity, element)


def operator(op: Any, a: Any) -> Any:
    """The kernel of a helper that combines two of the elements of `a` into a third."""
    if not isinstance(op, Helper):
        refuse(Code.ARGUMENT_TYPE, f"{brief(op)} is not a helper", "declare it with @vy.func.")
    try:
        kernel, guards = combiner(op, element_of(a.dtype))
    except Error as error:
        raise error.at(current().location or op._source.locate(op._source.tree)) from None
    current().guards += guards
    return kernel


class _Checked(Program):
    waits = True

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if tracing.get(None):
            return super().__call__(*args, **keywords)
        try:
            result = super().__call__(*args, **keywords)
            first = result[0] if isinstance(result, tuple) else result
            if isinstance(first, Array) and self.waits:
                first.device.synchronize()
        except KernelFault as fault:
            if fault.file and os.path.dirname(fault.file) != os.path.dirname(__file__):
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


def checked(function: Callable[..., Any]) -> Program:
    """A program that, called by itself, waits for its checks and blames its arguments for them."""
    return _Checked(function, Source(function, {}, runs=True))


def checked_early(function: Callable[..., Any]) -> Program:
    """The same, without the wait, if the checks are over once the host knows all the sizes."""
    program = _Checked(function, Source(function, {}, runs=True))
    program.waits = False
    return program
