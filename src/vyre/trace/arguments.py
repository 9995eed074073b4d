"""Sort a call's arguments into a program's inputs, and the rest, which its trace depends on."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from vyre.array.nodes import Data
from vyre.errors import ArgumentError, Code
from vyre.guards import fingerprint
from vyre.ir.types import I64
from vyre.trace import trees


def is_input(item: object) -> bool:
    """Subclasses of Python's numbers, such as enums, are constants."""
    if type(item) is int:
        return I64.min <= item <= I64.max
    return type(item) in (bool, float, complex) or isinstance(
        item, np.ndarray | np.number | np.bool_
    )


def identity(array: Data) -> Hashable:
    """Equal for two arrays that show the same elements in the same places."""
    address = array.__array_interface__["data"][0] if array.size else id(array)
    return address, array.shape, array.strides, array.dtype


def form(item: Any) -> object:
    """All that a trace takes for granted about an array, apart from its sizes."""
    is_array = isinstance(item, np.ndarray)
    return is_array and (type(item), item.dtype, item.ndim, item.flags.c_contiguous)


class Arguments:
    """`leaves` are the arrays and numbers, each array once, and `containers` hold them.

    Calls with the same `signature` differ only in the sizes and the values of their leaves.
    """

    def __init__(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        self.leaves: list[Any] = []
        self.containers: list[Any] = []
        self.constants: list[Any] = []
        self._numbers: dict[Hashable, int] = {}
        self.signature = self._describe((tuple(args), dict(keywords)))

    def _describe(self, item: Any) -> Any:
        if isinstance(item, np.ndarray):
            number = self._numbers.setdefault(identity(item), len(self.leaves))
            self.leaves += [item] * (number == len(self.leaves))
            return "leaf", number, form(item)
        if is_input(item):
            self.leaves.append(item)
            return "leaf", len(self.leaves) - 1, type(item)
        if id(item) in self._numbers:
            return "again", self._numbers[id(item)]
        if (tree := trees.split(item)) is None:
            self.constants.append(item)
            key = (item.__func__, id(item.__self__)) if hasattr(item, "__func__") else item
            return "constant", len(self.constants) - 1, _constant_key(key)
        if not isinstance(item, tuple | slice):
            self._numbers[id(item)] = len(self.containers)
        self.containers.append(item)
        kind, number = tree[0], len(self.containers) - 1
        return "tree", number, kind, fingerprint(kind.keys), tuple(map(self._describe, tree[1]))

    def rebuilt(self, leaves: Sequence[Any]) -> tuple[Any, list[Any]]:
        """The positional and the keyword arguments around other leaves, and the new containers."""
        containers: list[Any] = [None] * len(self.containers)

        def build(description: Any) -> Any:
            what, number, *rest = description
            if what == "tree":
                containers[number] = rest[0].build(list(map(build, rest[2])))
            held: Any = {"leaf": leaves, "constant": self.constants}.get(what, containers)
            return held[number]

        return build(self.signature), containers


def _constant_key(item: Any) -> object:
    return (
        (type(item), item) if isinstance(item, range | np.dtype | frozenset) else fingerprint(item)
    )


def as_input(item: Any) -> Data:
    """A leaf as the program takes it. A complex array has one more axis, for its two parts."""
    array = np.asarray(item)
    if array.dtype.kind != "c":
        return array
    parts = array.real
    strides = (*array.strides, parts.itemsize)
    return np.lib.stride_tricks.as_strided(parts, (*array.shape, 2), strides)


def check_written(arrays: Sequence[Data], names: Sequence[str], writes: Sequence[int]) -> None:
    for k in writes:
        array = arrays[k]
        repeats = any(s == 0 and n > 1 for s, n in zip(array.strides, array.shape, strict=True))
        if not array.flags.writeable or (repeats and array.size):
            message = f"{names[k]} is read-only, but the program writes it"
            raise ArgumentError(Code.READ_ONLY, message, "pass a copy.")
        for j, other in enumerate(arrays):
            if j != k and np.shares_memory(array, other):
                message = f"{names[k]} is written, and overlaps {names[j]}"
                fix = "pass the whole array once, and take the views inside the program."
                raise ArgumentError(Code.OVERLAP, message, fix)
