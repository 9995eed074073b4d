"""Arguments that an artifact takes part by part, as it does a graph.

Such an object's own class has two methods. `_part(name)` gives arrays, numbers and constants, which
it may have to derive first. `_stand_in(parts)` makes an object that behaves like any of its class
while a program is traced, by looking up parts. Only those that the program looks up become
arguments, and an artifact's file lists their names.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


def has_parts(kind: type) -> bool:
    """A subclass may override what the stand-in would not, so it does not count."""
    return "_stand_in" in vars(kind)


def is_stand_in(item: object) -> bool:
    return hasattr(type(item), "_stand_in") and isinstance(vars(item).get("_parts"), Parts)


class PartNeeded(BaseException):
    """Trace again, with this part too. No handler in the program may catch it."""

    def __init__(self, position: int, name: str) -> None:
        self.position, self.name = position, name


class Parts(dict[str, Any]):
    """What a stand-in keeps as `_parts`. `position` counts the arguments that have parts."""

    def __init__(self, position: int, items: Iterable[tuple[str, Any]]) -> None:
        super().__init__(items)
        self.position = position

    def __missing__(self, name: str) -> Any:
        raise PartNeeded(self.position, name)
