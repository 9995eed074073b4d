"""What a kernel, a program or an artifact has compiled, and the shortcuts to the latest of it.

Shortcuts form a chain that ends in the full call. Each takes only a call that it can cheaply see to
be right, so every error comes from the one place that checks everything.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from vyre.guards import Guard, refreshed
from vyre.runtime.lru import Lru

T = TypeVar("T")
Entry = Callable[..., Any]

_MAX_KEYS = _MAX_VERSIONS = 64
_MAX_SHORTCUTS = 4


@dataclass(eq=False)
class Version(Generic[T]):
    """Something compiled, which is right for as long as its guards hold."""

    value: T
    guards: Sequence[Guard]


class Shortcut(Protocol):
    @property
    def settings(self) -> Sequence[Guard]:
        """Guards on what `entry` builds in."""

    def same_as(self, other: Any) -> bool: ...

    def entry(self, fallback: Entry) -> Entry: ...


class Cache(Generic[T]):
    """Calls begin at `entry`, and reach `full` if no shortcut takes them."""

    def __init__(self, full: Entry) -> None:
        self._full = full
        self._versions: Lru[Hashable, list[Version[T]]] = Lru(_MAX_KEYS)
        self._chain([])

    def find(self, key: Hashable) -> Iterator[Version[T]]:
        """The versions that are not stale, newest first."""
        for version in self._versions.get(key) or ():
            if (guards := refreshed(version.guards)) is not None:
                version.guards = guards
                yield version

    def add(
        self, key: Hashable, value: T, guards: Sequence[Guard], named: Iterable[object] = ()
    ) -> Version[T]:
        """`named` are the objects whose identities are in the key, which dies with any of them."""
        version = Version(value, guards)
        self._versions.put(key, [version, *self.find(key)][:_MAX_VERSIONS], named)
        return version

    def remember(self, shortcut: Shortcut) -> None:
        shortcuts, _ = self._newest
        if not any(shortcut.same_as(known) for known in shortcuts):
            # Every entry is made again, for today's settings, so one that tests for others must go.
            current = (known for known in shortcuts if refreshed(known.settings) is not None)
            self._chain([*current, shortcut][-_MAX_SHORTCUTS:])

    def _chain(self, shortcuts: list[Shortcut]) -> None:
        def last(*args: Any, **keywords: Any) -> Any:
            # What `launch = kernel[n]` kept may be older than the shortcut for this call.
            newest, head = self._newest
            return (self._full if newest is shortcuts else head)(*args, **keywords)

        entry: Entry = last
        for known in shortcuts:
            entry = known.entry(entry)
        self._newest: tuple[list[Shortcut], Entry] = shortcuts, entry
        self.entry = entry
