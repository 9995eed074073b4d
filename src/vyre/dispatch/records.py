"""A program takes a structured array as a container of its fields, which are plain arrays."""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np

from vyre.dispatch.trees import Kind
from vyre.errors import Code, CompileError


class StructuredArray:
    """What the function gets. Its `__dict__` has a None for each axis under "", then the fields."""

    @property
    def ndim(self) -> int:
        return len(self[""])

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(self[names(self)[0]].shape[: self.ndim])

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in vars(self):
                raise ValueError(f"no field of name {key}")
            return vars(self)[key]
        if not isinstance(key, slice):
            self._refuse()
        fields = [self[name][key] for name in names(self)]
        return Kind(StructuredArray, tuple(vars(self))).build([self[""], *fields])

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(key, str) or isinstance(self[key], StructuredArray):
            self._refuse()
        self[key][...] = value

    def __getattr__(self, name: str) -> Any:
        if name == "size":
            return math.prod(self.shape)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        self._refuse()

    def __repr__(self) -> str:
        return "a structured array"

    def __bool__(self) -> bool:
        self._refuse()

    def __eq__(self, other: object) -> bool:
        self._refuse()

    __hash__ = object.__hash__

    def _refuse(self) -> NoReturn:
        message = (
            "a program can only slice a structured array, take a field, or give it to a kernel"
        )
        raise CompileError(Code.BAD_TRACE, message, 'take a field first, as in a["mass"][i].')


def names(value: Any) -> tuple[str, ...]:
    """Of the fields of a structured array or of its stand-in. Anything else has none."""
    if isinstance(value, StructuredArray):
        return tuple(vars(value))[1:]
    return getattr(getattr(value, "dtype", None), "names", None) or ()


def split(array: Any) -> tuple[Kind, list[Any]]:
    fields = names(array)
    return Kind(StructuredArray, ("", *fields)), [
        (None,) * array.ndim,
        *(array[name] for name in fields),
    ]
