"""Steps of a program that NumPy has no spelling for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from vyre.array.primitives import ORDERED_REDUCE
from vyre.library.arguments import combining, start_of
from vyre.trace import control
from vyre.trace.current import current
from vyre.trace.library import indexing
from vyre.trace.values import wrap


def branch(test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """`then() if test else otherwise()`, as a branch of the program."""
    return control.branch(test, then, otherwise)


def repeat(count: Any, body: Callable[[Any], object]) -> None:
    """`for k in range(count): body(k)`, as a loop of the program that changes only arrays."""
    control.repeat(count, body)


def gathered(a: Any, indices: Any) -> Any:
    """`a[indices]`, for a vector and i64 indices that never count from its end."""
    return indexing.gathered(a, indices)


def fold(op: Any, a: Any, identity: Any) -> Any:
    """Combine `identity` and the elements of a program's array in order, with a helper."""
    kernel, start = combining(op, a), start_of(identity, a)
    return wrap(current().emit(ORDERED_REDUCE, a.value, start.value, attr=kernel))
