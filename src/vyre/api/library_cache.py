"""Keep the IR of vyre's own kernels on disk, because lowering them is most of a warm start.

A user's kernel may capture any object, and is lowered in every process. Ours capture only numbers,
helpers and the like, which a description identifies in any process. An entry lists what its kernel
looked up and what it found, and is used only if the same look-ups find the same again.
"""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import fields, is_dataclass
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from vyre.frontend.source import Helper, Source
from vyre.guards import ABSENT, Guard, Lookup
from vyre.ir.nodes import Kernel
from vyre.ir.types import ScalarType
from vyre.runtime import cache
from vyre.runtime.variant import canonical_text, known_texts

Lowered = tuple[Kernel, list[Guard]]
Record = tuple[str, str, str]  # A module of vyre's, one of its names, and what that held.

_PACKAGES = "vyre", "numpy", "math", "builtins", "typing"


class Foreign(Exception):
    """No description would identify this value in another process."""


def _global_name(value: Any) -> str:
    name = f"{value.__module__}.{value.__qualname__}"
    if name.partition(".")[0] not in _PACKAGES or "<" in name:
        raise Foreign
    return name


def _describe(value: Any) -> str:
    if isinstance(value, Helper):
        value = value._source
    if isinstance(value, Source):
        # The text that this process read, which the files may no longer hold.
        text = hashlib.sha256("".join(value.lines).encode()).hexdigest()
        return f"{_global_name(value.function)} {value.file} {text}"
    if isinstance(value, tuple):
        return f"{_global_name(type(value))}({', '.join(map(_describe, value))})"
    if isinstance(value, int | float | str | np.generic | np.dtype | ScalarType | None):
        return f"{_global_name(type(value))}({value!r})"
    if is_dataclass(value) and not isinstance(value, type):  # The layout of a parameter.
        return _describe((type(value), *(getattr(value, each.name) for each in fields(value))))
    if isinstance(value, type | FunctionType | BuiltinFunctionType):
        return _global_name(value)
    if isinstance(value, ModuleType) and value.__name__.partition(".")[0] in _PACKAGES:
        return value.__name__
    if value is ABSENT:
        return "absent"
    raise Foreign


def record(guard: Guard) -> Record:
    holder = vars(guard.holder) if isinstance(guard.holder, ModuleType) else guard.holder
    if not (isinstance(holder, dict) and str(holder.get("__name__")).startswith("vyre.")):
        raise Foreign
    return holder["__name__"], guard.key, _describe(guard.value)


def confirmed(records: Iterable[Record]) -> list[Guard]:
    guards = []
    for module, name, description in records:
        guards.append(
            Guard.take(Lookup.ITEM, getattr(sys.modules.get(module), "__dict__", {}), name)
        )
        if _describe(guards[-1].value) != description:
            raise Foreign
    return guards


def lowered(
    source: Source, specialisation: tuple[Any, ...], lower: Callable[[], Lowered]
) -> Lowered:
    """What `lower` returns, which depends on `source`, its captures and `specialisation` alone."""
    fresh: list[Lowered] = []

    def build() -> tuple[Kernel, str, list[Record]]:
        fresh.append(lower())
        kernel, guards = fresh[0]
        return kernel, canonical_text(kernel), list(map(record, guards))

    with suppress(Foreign):
        key = f"lowered {_describe((source, *specialisation))}"
        kernel, known_texts[kernel], records = cache.fetch_object(key, build)
        if not fresh:
            return kernel, confirmed(records)
    return fresh[0] if fresh else lower()
