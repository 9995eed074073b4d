"""Check the types and ranks of an operation's arguments."""

from __future__ import annotations

from functools import partial
from typing import Any, NoReturn

import numpy as np

from vyre import Array
from vyre.errors import ArgumentError, Code, brief
from vyre.library import Traced, as_array, checked

# For an operation whose checks are over once the host knows all the sizes.
checked_early = partial(checked, waits=False)


def refuse(code: Code, message: str, fix: str) -> NoReturn:
    raise ArgumentError(code, message, fix)


def operand(value: Any, name: str) -> Any:
    """An array or a number, of a type that kernels have."""
    if not isinstance(value, Traced | np.ndarray | np.generic | Array | int | float):
        what = f"a {type(value).__name__}" if isinstance(value, list | tuple) else brief(value)
        message = f"{name} must be an array, not {what}"
        refuse(Code.ARGUMENT_TYPE, message, "pass a NumPy array or a vy.Array.")
    dtype = getattr(value, "dtype", np.dtype(int))
    if dtype.kind == "c":
        fix = "take its .real and .imag, or use NumPy's function in a @vy.program."
        refuse(Code.ARGUMENT_TYPE, f"{name} must hold real numbers, not complex ones", fix)
    if dtype.itemsize == 2 and dtype.kind not in "iu":
        fix = "convert it with .astype(vy.f32), or use NumPy's function in a @vy.program."
        refuse(Code.ARGUMENT_TYPE, f"{name} must not hold floats of 16 bits", fix)
    return value


def array(value: Any, name: str) -> Any:
    if type(value) is int and not -(2**63) <= value < 2**64:
        message = f"{name} is {brief(value)}, which does not fit in 64 bits"
        refuse(Code.ARGUMENT_RANGE, message, "make it a float.")
    return as_array(operand(value, name))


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
        refuse(Code.ARGUMENT_TYPE, f"{name} must hold integers, not f{8 * a.dtype.itemsize}", fix)
    return a
