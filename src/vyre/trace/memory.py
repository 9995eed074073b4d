"""NumPy's mutable memory, on top of values that never change.

A storage stands for one allocation, and holds its latest version. An array is an index map into a
storage, so views see each other's writes.

Sometimes only the running program knows whether two storages are one allocation: after
`a, b = b, a` in a loop, for one. They are then linked. If a flag of the program says whether they
are the same whole array, each write is repeated on the other under that flag. Otherwise a write
makes the other stale, and it is an error to use it again.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from vyre.array import primitives as p
from vyre.array import views
from vyre.array.builder import TRUE
from vyre.array.nodes import Region, Value
from vyre.array.sizes import ZERO, Call, Size, axis, product
from vyre.array.views import IndexMap
from vyre.errors import Code, CompileError
from vyre.ir.types import U16
from vyre.trace import small_floats
from vyre.trace.current import current
from vyre.trace.recording import Place, now

# A flag; or a function that may show that the two are apart; or None if nothing is known.
Link: TypeAlias = Value | Callable[[], bool] | None


class Storage:
    def __init__(self, value: Value, is_row_major: bool = True) -> None:
        self.value = value
        self.born = now()
        self.is_input = False
        self.small: np.dtype[Any] | None = None  # The dtype, if that is f16 or bf16.
        self.is_complex = False  # Whether it holds a part of a complex array, or both.
        # False if NumPy might lay it out otherwise, which decides whether a reshape is a view.
        self.is_row_major = is_row_major
        self.links: Mapping[Storage, Link] = {}
        self.stale: CompileError | None = None

    def set(self, field: str, value: object) -> None:
        current().assign(Place(self, field, self.born, is_attribute=True), value)

    def latest(self) -> Value:
        """A loop starts to carry a storage when it first uses it."""
        for scope in current().scopes:
            if scope.is_loop and self.born < scope.born and self not in scope.carried:
                scope.carried[self] = self.value, Value(self.value.type, self.value.name)
                self.value = scope.carried[self][1]
        return self.value

    def read(self) -> Value:
        if self.stale:
            raise self.stale
        return self.latest()

    def unpacked(self, elements: Value) -> Value:
        """Some of its elements, as they are computed with. An input has small floats as u16."""
        if self.small is None or elements.element is not U16:
            return elements
        return small_floats.unpacked(elements, self.small)

    def packed(self, elements: Value, version: Value) -> Value:
        """New elements, in the form that a version of this storage or of a linked one has."""
        if self.small is None or version.element is not U16:
            return elements
        return small_floats.packed(elements, self.small)

    def write(self, change: Callable[[Value], Value]) -> None:
        """`change` makes the next version of a value, with an update or a scatter."""
        self.set("value", change(self.read()))
        for other, link in self.links.items():
            if isinstance(link, Value):
                other.set("value", _changed_if(link, other.latest(), change))
            elif not (link and link()):
                other.make_stale()

    def make_stale(self) -> None:
        error = CompileError(
            Code.BAD_TRACE,
            "this writes an array that may or may not share its memory with one that is used later",
            "make one of the two with .copy(), or index the original array here.",
            current().location,
        )
        if self.is_input:
            raise error
        self.set("stale", error)

    def link(self, other: Storage, link: Link) -> None:
        self.set("links", {**self.links, other: link})
        other.set("links", {**other.links, self: link})


def _changed_if(flag: Value, value: Value, change: Callable[[Value], Value]) -> Value:
    if flag == TRUE:
        return change(value)
    with current().inside(Region()) as changed:
        changed.yields = (change(value),)
    return current().append(p.COND, [flag], (value.type,), [changed, Region(yields=(value,))])[0]


class Window(NamedTuple):
    """The elements of a storage that an array shows."""

    storage: Storage
    map: IndexMap

    @classmethod
    def onto(cls, value: Value) -> Window:
        return cls(Storage(value), views.identity(value.shape))

    @property
    def is_whole(self) -> bool:
        equal = current().facts.equal
        return self.map.substitute(equal).is_identity(
            self.storage.value.type.substitute(equal).shape
        )

    def then(self, map: IndexMap) -> Window:
        return Window(self.storage, self.map.then(map))

    def read(self) -> Value:
        return self.storage.unpacked(current().view(self.storage.read(), self.map))

    def write(self, new: Value) -> None:
        storage, map = self
        storage.write(lambda old: current().update(old, map, storage.packed(new, old)))

    def strides(self) -> list[Size] | None:
        """The step in elements along each axis, if the layout is known and the steps are even."""
        current().knows_layout = True
        shape, indices = self.storage.value.shape, self.map.indices
        if self.storage.is_input and self.storage.is_complex:
            shape, indices = shape[:-1], indices[:-1]
        flat = current().facts.normal(views.flat_index(shape, indices))
        if not self.storage.is_row_major or not is_affine(flat, self.map.rank):
            return None
        return [flat.split(axis(k))[0] for k in range(self.map.rank)]

    @property
    def is_row_major(self) -> bool:
        """Whether NumPy is sure to give C order to a new array that is computed from this one."""
        moving = [k for k, length in enumerate(self.map.shape) if length != 1]
        if len(moving) < 2:
            return True
        seen = [k for index in self.map.indices for k in moving if axis(k) in index.symbols]
        return self.storage.is_row_major and (seen == sorted(seen) or self.is_dense)

    @property
    def is_dense(self) -> bool:
        """Whether the storage's elements are sure to follow each other, in C order."""
        shape = tuple(map(current().facts.normal, self.map.shape))
        steps = [ZERO if n == 1 else product(shape[k + 1 :]) for k, n in enumerate(shape)]
        return self.strides() == steps


def is_affine(index: Size, rank: int) -> bool:
    axes = {axis(k) for k in range(rank)}
    return not any(isinstance(atom, Call) and atom.symbols & axes for atom in index.atoms)
