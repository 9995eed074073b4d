"""Dataclasses that never change, for the compiler's own use.

Python compiles six methods for each frozen dataclass, which a first call would wait for, and
such an object takes three times as long to make. Here only mypy refuses an assignment.
"""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


def _text(self: Any) -> str:
    parts = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self))
    return f"{type(self).__qualname__}({', '.join(parts)})"


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def entity(kind: type[T]) -> type[T]:
    """An instance equals only itself."""
    kind.__doc__ = kind.__doc__ or kind.__name__  # Or one would be made of its signature.
    if "__repr__" not in vars(kind):
        kind.__repr__ = _text  # type: ignore[method-assign]
    return dataclass(kind, repr=False, eq=False)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def immutable(kind: type[T]) -> type[T]:
    """Instances of one class are equal if their fields are."""
    made: Any = entity(kind)
    key = attrgetter("__class__", *(each.name for each in fields(made) if each.compare))
    made.__eq__ = lambda a, b: key(a) == key(b) if type(a) is type(b) else NotImplemented
    if "__hash__" not in vars(kind):
        made.__hash__ = lambda self: hash(key(self))
    return kind
