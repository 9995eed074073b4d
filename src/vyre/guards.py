"""Facts about the Python program that a compiled kernel depends on.

A launch sees the current value of whatever its kernel captured, so each look-up made while
compiling is recorded, and is repeated before the compiled code is used again.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from contextvars import ContextVar
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

ABSENT: Any = object()


class Lookup(IntEnum):
    ITEM = 0  # holder[key], in a dict
    ATTRIBUTE = 1  # getattr(holder, key)
    CONTEXT = 2  # holder.get(), of a ContextVar


_ITEM, _CONTEXT = Lookup.ITEM, Lookup.CONTEXT


class Guard(NamedTuple):
    """The look-up of `key` in `holder` gave `value`, which may be ABSENT."""

    lookup: Lookup
    holder: Any
    key: Any
    value: Any

    @classmethod
    def take(cls, lookup: Lookup, holder: Any, key: Any = None) -> Guard:
        if lookup is Lookup.ITEM:
            return cls(lookup, holder, key, holder.get(key, ABSENT))
        if isinstance(holder, ContextVar):
            return cls(lookup, holder, key, holder.get(ABSENT))
        try:
            return cls(lookup, holder, key, getattr(holder, key))
        except (AttributeError, ValueError):  # An empty cell raises ValueError.
            return cls(lookup, holder, key, ABSENT)

    def retake(self) -> Guard:
        return self.take(self.lookup, self.holder, self.key)

    @property
    def is_repeatable(self) -> bool:
        """False if the look-up makes a new object each time."""
        return self.retake().value is self.retake().value


def refreshed(guards: Sequence[Guard]) -> Sequence[Guard] | None:
    """The guards as they are now, if each still finds an equal value."""
    found = guards
    for k, (lookup, holder, key, value) in enumerate(guards):
        if lookup is _ITEM and holder.get(key, ABSENT) is value:
            continue
        if lookup is _CONTEXT and holder.get(ABSENT) is value:
            continue
        if (now := guards[k].retake()).value is not value and not _same_items(now.value, value):
            if fingerprint(now.value) != fingerprint(value):
                return None
            found = [*found[:k], now, *found[k + 1 :]]
    return found


def _same_items(a: Any, b: Any) -> bool:
    return type(a) is type(b) is tuple and len(a) == len(b) and all(map(operator.is_, a, b))


def fingerprint(value: object) -> object:
    """A key, equal for constants that compile alike: 1, 1.0 and True differ, as do 0.0, -0.0."""
    if isinstance(value, tuple):
        return type(value), tuple(map(fingerprint, value))
    if isinstance(value, int | str | bytes):
        return type(value), value
    if isinstance(value, float | np.generic):
        return type(value), np.asarray(value).tobytes()
    return id(value)
