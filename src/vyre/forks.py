"""Keep vyre usable in the child of a fork, whatever the parent's other threads were doing.

Only the thread that forked lives on, so a lock that another one held would never be released. The
child treats that thread's work as interrupted: it frees the lock, and does the work again if it
needs it. Besides vyre's own locks, these are Python's, on imports and on cached properties.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from weakref import WeakSet

_locks: WeakSet[threading.RLock] = WeakSet()


def new_lock() -> threading.RLock:
    """For work that leaves nothing wrong if it stops halfway."""
    _locks.add(lock := threading.RLock())
    return lock


def _property_locks() -> Iterator[Any]:
    """Until Python 3.12, each cached property has one lock for all the objects of its class."""
    modules = (module for name, module in sys.modules.copy().items() if name.startswith("vyre."))
    for module in filter(None, modules):
        for owner in list(vars(module).values()):
            if isinstance(owner, type):
                yield from (p.lock for p in vars(owner).values() if type(p) is cached_property)  # type: ignore[attr-defined]


def _abandon_imports() -> None:
    """As after an import that fails, the next one starts the module again."""
    locks = getattr(sys.modules["_frozen_importlib"], "_module_locks", {})
    for name, reference in list(locks.items()):
        if getattr(reference(), "owner", None) not in (None, threading.get_ident()):
            del locks[name]
            if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
                del sys.modules[name]


def _in_child() -> None:
    for lock in (*_locks, *(_property_locks() if sys.version_info < (3, 12) else ())):
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()  # type: ignore[union-attr]
    _abandon_imports()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
