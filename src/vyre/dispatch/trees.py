"""Take containers apart, and put them together again around other items."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple


class Kind(NamedTuple):
    """All of a container but its items. `keys` are those of a dict, or an object's attributes."""

    type: Any
    keys: tuple[Any, ...] | int

    def build(self, items: Sequence[Any]) -> Any:
        if issubclass(self.type, tuple):
            return tuple.__new__(self.type, items)
        if self.type is slice:
            return slice(*items)
        container = self.type.__new__(self.type)
        self.fill(container, items)
        return container

    def fill(self, container: Any, items: Sequence[Any]) -> None:
        if isinstance(self.keys, int):
            container[:] = items
        else:
            held = container if isinstance(container, dict) else vars(container)
            held.clear()
            held.update(zip(self.keys, items, strict=True))


def split(item: Any, any_object: bool = False) -> tuple[Kind, list[Any]] | None:
    """None if `item` is no container. With `any_object`, an instance of any plain class is one."""
    kind = type(item)
    if kind in (tuple, list) or (isinstance(item, tuple) and hasattr(item, "_fields")):
        return Kind(kind, len(item)), list(item)
    if kind is slice:
        return Kind(kind, 3), [item.start, item.stop, item.step]
    if kind in (dict, OrderedDict):
        return Kind(kind, tuple(item)), list(item.values())
    is_record = kind is SimpleNamespace or dataclasses.is_dataclass(kind)
    if kind is SimpleNamespace or ((is_record or any_object) and _is_plain(kind)):
        return Kind(kind, tuple(vars(item))), list(vars(item).values())
    return None


def _is_plain(kind: Any) -> bool:
    """Whether all of an instance is in its `__dict__`."""
    has_slots = any(vars(base).get("__slots__") for base in kind.__mro__)
    is_ours = kind.__module__.startswith("vyre.")
    is_simple = kind.__new__ is object.__new__ and kind.__dictoffset__ != 0
    return is_simple and not has_slots and not is_ours
