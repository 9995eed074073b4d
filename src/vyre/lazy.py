"""Packages whose names load on first use, so that a plain kernel does not wait for the tracer.

A package whose modules are also imported directly needs this for threads too. If one thread imports
the package and another one of its modules, Python hands out a half-run module to avoid a deadlock.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any


def exports(package: str, homes: dict[str, str]) -> tuple[list[str], Callable[[str], Any]]:
    """Its `__all__` and `__getattr__`. `homes` has the names that each module of vyre gives."""
    modules = {name: module for module, names in homes.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}", name=name)
        value = getattr(import_module(f"vyre.{modules[name]}"), name)
        setattr(sys.modules[package], name, value)
        return value

    return sorted(modules), find
