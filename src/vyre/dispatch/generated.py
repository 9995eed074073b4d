"""Write a shortcut out as Python, since loops over arguments and guards cost twice as much."""

from __future__ import annotations

from functools import lru_cache
from types import CodeType
from typing import Any

from vyre.dispatch.cache import Entry
from vyre.float_mode import is_default_mode
from vyre.guards import ABSENT, Guard, Lookup, refreshed
from vyre.runtime.device import Array


class Scope:
    """Objects reach a shortcut's text only as names, so many kernels share one text."""

    def __init__(self, **names: Any) -> None:
        self.names = {"ABSENT": ABSENT, "Array": Array, "is_default_mode": is_default_mode, **names}

    def name(self, value: object) -> str:
        self.names[name := f"known{len(self.names)}"] = value
        return name

    def guard_test(self, guard: Guard) -> str:
        """It raises ValueError if a captured variable has been deleted."""
        if not guard.is_repeatable:
            return f"{self.name(refreshed)}({self.name([guard])})"
        return f"{self.look_up(guard)} is {self.name(guard.value)}"

    def look_up(self, guard: Guard) -> str:
        holder, key = self.name(guard.holder), self.name(guard.key)
        if guard.lookup is Lookup.ATTRIBUTE:
            return f"getattr({holder}, {key}, ABSENT)"
        return f"{holder}.get({f'{key}, ' * (guard.lookup is Lookup.ITEM)}ABSENT)"

    def function(self, text: str, **names: Any) -> Entry:
        """`text` defines `entry`."""
        scope = self.names | names
        exec(_compiled(text), scope)
        entry: Entry = scope.pop("entry")
        return entry


@lru_cache(256)
def _compiled(text: str) -> CodeType:
    return compile(text, "<vyre shortcut>", "exec")
