"""The table that leads from a function of NumPy, SciPy or Python to the one that traces it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

# SciPy's functions go by their names, so that it need not be installed.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}
PROPERTIES: dict[str, Callable[..., Any]] = {}
# Where to look for a compiled function, which does not say what module it is in.
_HOMES = "numpy", "scipy.special", "scipy.linalg.lapack", "scipy.linalg.blas"


def implements(*functions: Any, method: str = "", attribute: str = "") -> Callable[[F], F]:
    """Register a function, and perhaps also as the `method` or the `attribute` of an array."""

    def register(implementation: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        METHODS.update(dict.fromkeys(method.split(), implementation))
        PROPERTIES.update(dict.fromkeys(attribute.split(), implementation))
        return implementation

    return register


def title(function: Any) -> str:
    """The name by which users know a function, such as numpy.linalg.eig."""
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    if name is None:
        return title(type(function))
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"{title(owner)}.{function.__name__}"
    module = (
        getattr(function, "__module__", None) or type(getattr(function, "__self__", 0)).__module__
    )
    if isinstance(function, np.ufunc) or type(function).__name__ == "fortran":
        name, homes = name.removeprefix("function "), (m for m in _HOMES if m in sys.modules)
        module = next(
            (m for m in homes if getattr(sys.modules[m], name, None) is function),
            type(function).__name__,
        )
    public = [part for part in module.split("._")[0].split(".") if part != "builtins"]
    return ".".join([*public, name])


def implementation_of(function: Any) -> Callable[..., Any] | None:
    try:
        found = FUNCTIONS.get(function)
    except TypeError:  # It has no hash.
        return None
    if found is None and isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        method = FUNCTIONS.get(getattr(np.ufunc, function.__name__, None))
        if method and implementation_of(owner):
            return lambda *args, **keywords: method(owner, *args, **keywords)
    return found or FUNCTIONS.get(title(function))
