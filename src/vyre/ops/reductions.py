"""Reduce all the elements of an array, in C order, to the same bits on every device."""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre import program
from vyre.library import fold
from vyre.ops.arguments import array, checked_early


@program
def sum(a: Any) -> Any:
    """The sum. As in NumPy, integers and bools are added in 64 bits."""
    return np.sum(array(a, "a"))


@program
def min(a: Any) -> Any:
    """The least element, or NaN if there is one. An empty array is an ArgumentError."""
    return np.min(array(a, "a"))


@program
def max(a: Any) -> Any:
    """The greatest element, or NaN if there is one. An empty array is an ArgumentError."""
    return np.max(array(a, "a"))


@program
def argmin(a: Any) -> Any:
    """The flat index of the first least element, or of the first NaN. `a` must not be empty."""
    return np.argmin(array(a, "a"))


@program
def argmax(a: Any) -> Any:
    """The flat index of the first greatest element, or of the first NaN. `a` must not be empty."""
    return np.argmax(array(a, "a"))


@program
def any(a: Any) -> Any:
    """Whether some element is not zero."""
    return np.any(array(a, "a"))


@program
def all(a: Any) -> Any:
    """Whether no element is zero."""
    return np.all(array(a, "a"))


@checked_early
def reduce(op: Any, a: Any, identity: Any) -> Any:
    """Combine `identity`, once, and the elements, with an associative @vy.func.

    The elements keep their order, so `op` need not commute.
    """
    return fold(op, array(a, "a"), identity)
