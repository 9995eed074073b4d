"""Describe a constant argument in words that are the same in every process."""

from __future__ import annotations

import enum
import hashlib
import numbers
from collections.abc import Iterator
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from vyre.dispatch import trees
from vyre.frontend.annotations import is_int_or_float, scalar_type
from vyre.frontend.edits import codes_in
from vyre.guards import ABSENT, Guard, Lookup
from vyre.trace.dispatch import title
from vyre.trace.outside import is_users, package_of

_TOLD_BY_REPR = numbers.Number, np.generic, np.dtype, str, bytes, range, enum.Enum, PurePath
# Starts the description of an object that only its address tells from others.
ADDRESS = "\0"


def describe(value: Any) -> str:
    return _Describer().describe(value)


def guards_of(value: Any) -> list[Guard]:
    """On the variables whose values are part of its description."""
    (describer := _Describer()).describe(value)
    return describer.guards


class _Describer:
    def __init__(self) -> None:
        self.guards: list[Guard] = []
        self._around: set[int] = set()
        self._definitions: dict[int, str] = {}

    def describe(self, value: Any) -> str:
        if id(value) in self._around:
            return "..."
        self._around.add(id(value))
        told = self._definitions.get(id(value)) or self._describe(value)
        self._around.remove(id(value))
        return told

    def _describe(self, value: Any) -> str:
        if not is_int_or_float(value) and (element := scalar_type(value)):
            return element.name
        if type(value) is int and value.bit_length() > 4096:  # Python would refuse it in decimal.
            return f"{value:#x}"
        if value is None or value is ... or isinstance(value, _TOLD_BY_REPR):
            return repr(value)
        if isinstance(value, np.ndarray):
            return f"{value.dtype}{value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
        if isinstance(value, frozenset | set):
            return f"{{{', '.join(sorted(map(self.describe, value)))}}}"
        if isinstance(value, partial):
            return f"partial{self.describe((value.func, value.args, value.keywords))}"
        if tree := trees.split(value):
            (kind, keys), items = tree
            told = f"({', '.join(map(self.describe, items))})"
            return told if kind is tuple else f"{kind.__name__}{self.describe(keys)}{told}"
        if isinstance(value, ModuleType):
            return value.__name__
        name = getattr(value, "__qualname__", getattr(value, "__name__", None))
        owner = getattr(value, "__self__", None)
        if not isinstance(name, str) or not isinstance(owner, ModuleType | np.ufunc | None):
            whose = value if owner is None else owner
            return f"{ADDRESS}{name or type(value).__name__} at {id(whose):#x}"
        if not (is_users(value) or _borrows_its_module(value)):
            return title(value)
        # A name says little: lambdas and closures share theirs, and a notebook defines one again.
        held = self.describe(tuple(self._definition(value)))
        digest = hashlib.sha256(held.encode()).hexdigest()[:16]
        told = self._definitions[id(value)] = f"{ADDRESS * (ADDRESS in held)}{name} ({digest})"
        return told

    def _definition(self, value: Any) -> Iterator[Any]:
        if isinstance(value, type):
            members = (getattr(each, "__func__", each) for each in vars(value).values())
            yield from (m for m in members if isinstance(m, FunctionType | numbers.Number))
            yield from value.__bases__
        elif isinstance(value, FunctionType):
            codes = list(codes_in(value.__code__))
            for code in codes:
                constants = (each for each in code.co_consts if not isinstance(each, CodeType))
                yield from (code.co_code, code.co_names, *constants)
            names = sorted({name for code in codes for name in code.co_names})
            found = [Guard.take(Lookup.ITEM, value.__globals__, name) for name in names]
            found += cell_guards(value)
            self.guards += found
            yield from (value.__defaults__, value.__kwdefaults__)
            yield from (guard.value for guard in found if guard.value is not ABSENT)
        else:
            yield getattr(value, "__wrapped__", None)


def _borrows_its_module(value: Any) -> bool:
    """As a function does that wraps one of NumPy's, or that `exec` made."""
    home = value.__globals__.get("__name__", "") if isinstance(value, FunctionType) else None
    return home is not None and home.partition(".")[0] != package_of(value)


def cell_guards(function: FunctionType) -> list[Guard]:
    cells = function.__closure__ or ()
    return [Guard.take(Lookup.ATTRIBUTE, cell, "cell_contents") for cell in cells]
