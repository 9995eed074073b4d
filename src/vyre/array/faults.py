"""What a failed `check` raises: a vyre error that is also the exception of NumPy or Python."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.linalg import LinAlgError

from vyre.errors import (
    ArgumentError,
    AssertionFault,
    Code,
    DivisionFault,
    Error,
    IndexFault,
    KernelFault,
    LimitError,
    Location,
    OverflowFault,
)
from vyre.immutable import immutable


class ShapeError(ArgumentError, ValueError):
    """Sizes do not suit an operation."""


class ValueFault(KernelFault, ValueError):
    """The elements of an array do not suit an operation."""


class MatrixFault(KernelFault, LinAlgError):
    """A matrix is singular, or is not positive definite."""


class NameFault(KernelFault, UnboundLocalError):
    """A variable was read on a path that had not assigned it."""


class TypeFault(KernelFault, TypeError):
    """A value was used on a path where it is None, or the program raised a TypeError."""


class RaisedFault(KernelFault, RuntimeError):
    """The program raised a RuntimeError, or a plain Exception."""


KINDS: dict[str, tuple[type[Error], Code]] = {
    "index": (IndexFault, Code.INDEX_FAULT),
    "division": (DivisionFault, Code.DIVISION_FAULT),
    "assertion": (AssertionFault, Code.ASSERTION_FAULT),
    "overflow": (OverflowFault, Code.OVERFLOW_FAULT),
    "shape": (ShapeError, Code.BAD_SHAPE),
    "value": (ValueFault, Code.VALUE_FAULT),
    "matrix": (MatrixFault, Code.MATRIX_FAULT),
    "name": (NameFault, Code.NAME_FAULT),
    "type": (TypeFault, Code.TYPE_FAULT),
    "runtime": (RaisedFault, Code.RAISED_FAULT),
    "steps": (LimitError, Code.TOO_MANY_STEPS),
}


@immutable
class Fault:
    """The values of a check replace each `{}` of `message` in turn.

    Those of an "index" fault are the index and the length.
    """

    kind: str
    message: str
    fix: str

    def error(self, values: Sequence[int], location: Location | None) -> Error:
        message = self.message
        for value in values:
            message = message.replace("{}", str(value), 1)
        kind, code = KINDS[self.kind]
        error = kind(code, message, self.fix, location)
        if isinstance(error, IndexFault):
            error.index, error.length = values
        return error
