"""Describe a constant argument in words that are the same in every process."""

from __future__ import annotations

import enum
import hashlib
import numbers
from collections.abc import Iterator
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from vyre.dispatch import trees
from vyre.frontend.annotations import is_int_or_float, scalar_type
from vyre.guards import ABSENT, Guard, Lookup

_TOLD_BY_REPR = numbers.Number, np.generic, np.dtype, str, bytes, range, enum.Enum, PurePath
# Starts the description of an object that only its address tells from others.
ADDRESS = "\0"


def describe(value: Any, around: tuple[int, ...] = ()) -> str:
    """`around` are the containers and closures that hold it."""
    if id(value) in around:
        return "..."
    if not is_int_or_float(value) and (element := scalar_type(value)):
        return element.name
    if type(value) is int and value.bit_length() > 4096:  # Python would refuse it in decimal.
        return f"{value:#x}"
    if value is None or value is ... or isinstance(value, _TOLD_BY_REPR):
        return repr(value)
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    inside = (*around, id(value))
    if isinstance(value, frozenset | set):
        return f"{{{', '.join(sorted(describe(item, inside) for item in value))}}}"
    if isinstance(value, partial):
        return f"partial{describe((value.func, value.args, value.keywords), inside)}"
    if tree := trees.split(value):
        (kind, keys), items = tree
        told = f"({', '.join(describe(item, inside) for item in items)})"
        return told if kind is tuple else f"{kind.__name__}{describe(keys)}{told}"
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__qualname__", None)
    if not isinstance(name, str) or isinstance(value, MethodType):
        owner = value.__self__ if isinstance(value, MethodType) else value
        return f"{ADDRESS}{name or type(value).__name__} at {id(owner):#x}"
    function = getattr(value, "__wrapped__", value)
    if not (isinstance(function, FunctionType) and "<" in name):
        return name
    # Lambdas and closures share their names.
    cells = (guard.value for guard in cell_guards(function) if guard.value is not ABSENT)
    held = describe((*_parts(function.__code__), function.__defaults__, *cells), inside)
    return f"{ADDRESS * (ADDRESS in held)}{name} ({hashlib.sha256(held.encode()).hexdigest()[:16]})"


def _parts(code: CodeType) -> Iterator[Any]:
    yield from (code.co_code, code.co_names)
    for constant in code.co_consts:
        yield from _parts(constant) if isinstance(constant, CodeType) else (constant,)


def cell_guards(value: Any) -> list[Guard]:
    """On what a closure holds, which is part of its description."""
    function = getattr(value, "__wrapped__", value)
    cells = function.__closure__ if isinstance(function, FunctionType) else None
    return [Guard.take(Lookup.ATTRIBUTE, cell, "cell_contents") for cell in cells or ()]
