"""What a function reads from outside itself: variables, attributes and captured arrays.

A derivative runs the function again, so it is right only if those are as the function found them.
"""

from __future__ import annotations

import threading
from collections.abc import Hashable
from typing import Any

import numpy as np

from vyre.errors import Code, CompileError
from vyre.guards import Guard, Lookup, refreshed
from vyre.trace.inputs import is_array
from vyre.trace.traces import Captured, Trace


def _place(guard: Guard) -> Hashable:
    return guard.lookup, id(guard.holder), guard.key


def _contents(array: Any) -> Any:
    """Nothing counts the writes to an array, so only its elements can show one."""
    return (array.dtype, array.shape, np.asarray(array).tobytes()) if is_array(array) else array


def _is_same(a: Any, b: Any) -> bool:
    return bool(a == b) if type(a) is type(b) is tuple else a is b


class Readings:
    """A stamp is a number that goes up whenever one of them is seen to have changed."""

    def __init__(self, name: str) -> None:
        self._name, self._stamp, self._lock = name, 0, threading.RLock()
        self._guards: dict[Hashable, Guard] = {}
        self._arrays: dict[Hashable, tuple[Captured, Any]] = {}
        self._volatile: str | None = None

    def add(self, trace: Trace) -> None:
        with self._lock:
            self._volatile = self._volatile or trace.volatile
            if self._volatile:
                return
            for guard in trace.guards:
                if guard.lookup is not Lookup.CONTEXT:  # A backward pass may have its own thread.
                    self._guards.setdefault(_place(guard), guard)
            for each in trace.captured:
                place = _place(each.source) if each.source else id(each.array)
                self._arrays.setdefault(place, (each, _contents(each.fetch())))

    def stamp(self) -> int:
        with self._lock:
            if refreshed(list(self._guards.values())) is None:
                self._guards = {place: guard.retake() for place, guard in self._guards.items()}
                self._stamp += 1
            for place, (each, old) in self._arrays.items():
                if not _is_same(new := _contents(each.fetch()), old):
                    self._arrays[place] = each, new
                    self._stamp += 1
            return self._stamp

    def confirm(self, stamp: int) -> None:
        """That the function would do what it did at the time of the stamp."""
        if self._volatile:
            message = f"{self._name} may not do the same when it runs again, since {self._volatile}"
        elif self.stamp() != stamp:
            message = f"a variable or array that {self._name} reads has changed since it was called"
        else:
            return
        fix = "pass what changes as an argument, which is saved for the gradient."
        raise CompileError(Code.NO_DERIVATIVE, message, fix)
