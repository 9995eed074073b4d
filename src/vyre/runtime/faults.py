"""The errors that a running kernel raises, worded once for every device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from vyre.errors import (
    AssertionFault,
    Code,
    DivisionFault,
    IndexFault,
    KernelFault,
    Location,
    OverflowFault,
)
from vyre.ir import ops
from vyre.runtime.program_faults import from_text


def fault(
    code: ops.OpCode, attr: Any, place: Location | None, values: Sequence[Any]
) -> KernelFault:
    """The error for a failed check, given its attribute and the values of its operands."""
    if error_of_program := from_text(attr, place, values):
        return cast(KernelFault, error_of_program)
    if code is ops.CHECK_DIVISOR:
        fix = 'test the divisor first, or use checks="quiet" to get 0.'
        return DivisionFault(Code.DIVISION_FAULT, "integer division by zero", fix, place)
    if code is ops.ASSERT and not isinstance(attr, str):
        return OverflowFault(Code.OVERFLOW_FAULT, attr[0], attr[1], place)
    if code is ops.ASSERT:
        fix = "correct the arguments, or the assertion."
        return AssertionFault(Code.ASSERTION_FAULT, f"assertion failed: {attr}", fix, place)
    (what, span), index, length = attr, int(values[0]), int(values[1])
    subject = f"index {index}" if span == 1 else f"reading {span} bytes at offset {index}"
    fix = "check the grid against the array's size, or test the index first."
    if index < 0:
        fix = "keep the index at 0 or more; in a kernel it does not count from the end."
    message = f"{subject} is out of range for {what}, of length {length}"
    error = IndexFault(Code.INDEX_FAULT, message, fix, place)
    error.index, error.length = index, length
    return error


def printed(attr: Sequence[str], values: Sequence[Any]) -> str:
    """The text of a `print`, given its attribute and NumPy scalars for its operands."""
    parts = [attr[0]]
    for value, spec, text in zip(values, attr[1::2], attr[2::2], strict=True):
        parts += [format(value, spec) if spec else str(value), text]
    return "".join(parts).encode(errors="backslashreplace").decode()  # Of a lone surrogate.
