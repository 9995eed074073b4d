"""A bounded mapping that forgets what was used least recently."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Lru(Generic[K, V]):
    """It takes no lock, so a fork cannot leave one held; a race between threads costs an entry."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[K, tuple[V, object]] = OrderedDict()

    def get(self, key: K) -> V | None:
        try:
            self._entries.move_to_end(key)
            return self._entries[key][0]
        except KeyError:
            return None

    def put(self, key: K, value: V, named: Iterable[object] = ()) -> None:
        """`named` are the objects whose identities are in the key. The entry dies with any."""
        entries = self._entries
        forget = partial(entries.pop, key)  # Ctrl-C could stop a Python function before it began.
        entries[key] = value, [_watch(each, forget) for each in named]
        with suppress(KeyError):
            while len(entries) > self._capacity:
                entries.popitem(last=False)


def _watch(named: object, forget: Callable[[Any], object]) -> object:
    try:
        return weakref.ref(named, forget)
    except TypeError:  # It must then be kept, or another object could take its identity.
        return named
