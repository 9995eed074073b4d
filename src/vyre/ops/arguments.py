"""Check the arguments of an operation.

Types and ranks are checked while tracing. Sizes and elements are known only on the device, so
kernels assert what they need of them, with a message of the form "problem; fix".
"""

from __future__ import annotations

import numbers
import os
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from vyre.api.kernel import kernel
from vyre.api.program import Program
from vyre.api.temporaries import empty
from vyre.api.trace.expressions import fold
from vyre.api.trace.values import Symbol
from vyre.api.tracer import tracing
from vyre.errors import ArgumentError, AssertionFault, Code, IndexFault, KernelFault, brief
from vyre.frontend.annotations import In, Out
from vyre.frontend.intrinsics import global_id
from vyre.frontend.source import Helper, Source
from vyre.ops.common import place
from vyre.runtime.array import Array


def refuse(code: Code, message: str, fix: str) -> NoReturn:
    tracer = tracing.get(None)
    raise ArgumentError(code, message, fix, tracer.here() if tracer else None)


def operand(value: Any, name: str) -> Any:
    """An array or a number. A program takes the other values here as constants, unchecked."""
    if value is None or isinstance(value, str | tuple) or callable(value):
        message = f"{name} must be an array, not {brief(value)}"
        refuse(Code.ARGUMENT_TYPE, message, "pass a NumPy array or a vy.Array.")
    return value


def array(value: Any, name: str) -> Any:
    """One of the program's arrays. A number becomes one with no axes, of the type NumPy gives."""
    if isinstance(value, Symbol | int | float | np.generic):
        if isinstance(value, Symbol):
            dtype = value.type.dtype if value.type else np.dtype(value.kind)
        else:
            dtype = value.dtype if isinstance(value, np.generic) else np.dtype(type(value))
        cell = empty((), dtype)
        cell[...] = value
        return cell
    return tracing.get().array(operand(value, name), name)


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
    if a.ndim == 1:
        return a
    result = empty(a.size, a.dtype)
    _flatten[a.size](a, result)
    return result


def integers(a: Any, name: str) -> Any:
    if a.dtype.kind == "f":
        message = f"{name} must hold integers, not {a.element}"
        refuse(
            Code.ARGUMENT_TYPE,
            message,
            "if they are whole numbers, convert it with .astype(vy.i64).",
        )
    return a


def size_of(value: Any, name: str) -> Any:
    """A count of elements: an int, or a program's symbolic size."""
    if isinstance(value, Symbol) and value.kind is int:
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        message = f"{name} must be an integer that is known before the call, not {brief(value)}"
        refuse(Code.ARGUMENT_TYPE, message, "pass an int, or a size such as x.size.")
    if not 0 <= int(value) < 2**31:
        message = f"{name} cannot be {brief(value)}"
        refuse(Code.ARGUMENT_RANGE, message, "pass a number from 0 to 2**31 - 1.")
    return int(value)


def helper(op: Any) -> Helper:
    if not isinstance(op, Helper):
        refuse(Code.ARGUMENT_TYPE, f"{brief(op)} is not a helper", "declare it with @vy.func.")
    return op


def operator(op: Any, a: Any) -> Any:
    """A helper that combines two of the elements of `a` into a third."""
    # Reducing nothing reports a wrong operator at the user's line, and not inside a kernel here.
    fold(tracing.get(), helper(op), empty(0, a.dtype), a.dtype.type(0))
    return op


@kernel
def _flatten(a: In[Any], result: Out[Any]) -> None:
    result[global_id()] = a[place(a, global_id())]


class _Checked(Program):
    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if tracing.get(None):
            return super().__call__(*args, **keywords)
        try:
            result = super().__call__(*args, **keywords)
            first = result[0] if isinstance(result, tuple) else result
            if isinstance(first, Array):
                first.device.synchronize()
        except KernelFault as fault:
            if os.path.dirname(fault.file or "") != os.path.dirname(__file__):
                raise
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
    return _Checked(Source(function, {}, runs=True))


def outside_program(name: str, wanted: str) -> None:
    """Refuse to read a size back from the device in the middle of a trace."""
    if tracing.get(None):
        message = f"the size of {name}'s result depends on the data, so a program needs a bound"
        refuse(Code.BAD_SHAPE, message, f"write {wanted}.")
