"""What a traced function returned and changed, as a recipe that makes it from a run's outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from vyre.array.builder import invalid
from vyre.array.sizes import Symbol, size
from vyre.array.views import IndexMap
from vyre.dispatch import trees
from vyre.immutable import immutable
from vyre.ir.small_floats import name_of
from vyre.runtime.device import Array as Resident
from vyre.runtime.views import dense_strides
from vyre.trace.inputs import restrided, strides_of, view_of


@dataclass(slots=True)
class Run:
    """One call: the arrays and the containers that it was given, and what the program gave."""

    leaves: Sequence[Any]
    containers: Sequence[Any]
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    made: dict[int, Any]
    export: Callable[[Any], Any] | None = None  # Makes another library's array of each new one.

    def make(self, recipe: Recipe) -> Any:
        if id(recipe) not in self.made:
            item = recipe.make(self)
            self.made[id(recipe)] = self.exported(item) if recipe.makes_array else item
        return self.made[id(recipe)]

    def exported(self, item: Any) -> Any:
        is_array = self.export and isinstance(item, np.ndarray | np.generic | Resident)
        return self.export(item) if self.export and is_array else item


class Recipe:
    makes_array: ClassVar[bool] = False  # Or a number.

    def make(self, run: Run) -> Any:
        raise NotImplementedError


@immutable
class Fixed(Recipe):
    item: Any

    def make(self, run: Run) -> Any:
        return self.item


@immutable
class Given(Recipe):
    """An array or a container among the arguments, itself."""

    number: int
    is_leaf: bool

    def make(self, run: Run) -> Any:
        return (run.leaves if self.is_leaf else run.containers)[self.number]


@immutable
class Tree(Recipe):
    kind: trees.Kind
    children: tuple[Recipe, ...]

    def make(self, run: Run) -> Any:
        return self.kind.build([run.make(child) for child in self.children])


@immutable
class Number(Recipe):
    number: int
    type: Any
    makes_array = True

    def make(self, run: Run) -> Any:
        output = typed(run.outputs[self.number], np.dtype(self.type))
        if isinstance(output, Resident) and issubclass(self.type, np.generic):
            return output  # Reading it would wait for the device.
        return self.type(np.asarray(output)[()])


@immutable
class Either(Recipe):
    flag: int
    then: Recipe
    otherwise: Recipe

    def make(self, run: Run) -> Any:
        return run.make(self.then if run.outputs[self.flag] else self.otherwise)


@immutable
class Chosen(Recipe):
    tag: int
    options: tuple[Recipe, ...]

    def make(self, run: Run) -> Any:
        return run.make(self.options[int(np.asarray(run.outputs[self.tag]))])


@immutable
class Rows(Recipe):
    """A list that the program has kept, with a column for each field of its items."""

    first: tuple[Recipe, ...]
    columns: tuple[tuple[Recipe, bool], ...]  # Each with whether its numbers are Python's.
    is_tuple: bool

    def make(self, run: Run) -> Any:
        fields = []
        for recipe, is_weak in self.columns:
            rows = recipe.make(run)
            rows = np.asarray(rows) if rows.ndim == 1 else rows
            fields.append(rows.tolist() if is_weak else list(map(run.exported, rows)))
        items = list(zip(*fields, strict=True)) if self.is_tuple else fields[0]
        return [*map(run.make, self.first), *items[len(self.first) :]]


@immutable
class Output(Recipe):
    number: int
    dtype: np.dtype[Any]
    makes_array = True

    def make(self, run: Run) -> Any:
        return typed(run.outputs[self.number], self.dtype)


def typed(output: Any, dtype: np.dtype[Any]) -> Any:
    """Undo what `as_input` does to complex numbers and small floats."""
    if dtype.kind != "c" and not name_of(dtype):
        return output
    rank = output.ndim - (dtype.kind == "c")
    if isinstance(output, Resident):
        return restrided(output, [], dtype, output.shape[:rank], strides_of(output)[:rank])
    return output.view(dtype)[..., 0] if dtype.kind == "c" else output.view(dtype)


@immutable
class View(Recipe):
    """A strided view of an input or an output. Other outputs give the symbols of its map."""

    number: int
    is_input: bool
    map: IndexMap
    symbols: tuple[tuple[Symbol, int], ...]
    dtype: np.dtype[Any]
    is_writeable: bool
    makes_array = True

    def make(self, run: Run) -> Any:
        base = (run.inputs if self.is_input else run.outputs)[self.number]
        known = {symbol: int(run.outputs[k]) for symbol, k in self.symbols}
        shape = [length.evaluate(known) for length in self.map.shape]
        if 0 in shape:
            return (base.device if isinstance(base, Resident) else np).empty(shape, self.dtype)

        def place(axis: int) -> list[int]:
            position = [size(int(k == axis and n > 1)) for k, n in enumerate(shape)]
            return [index.evaluate(known) for index in self.map.at(position)]

        first, strides = place(-1), strides_of(base)
        moves = [[i - j for i, j in zip(place(k), first, strict=True)] for k in range(len(shape))]
        if not _is_inside(view_of(base), first, moves, shape):  # A saved recipe may be anyone's.
            raise invalid("a view reaches outside its array")
        steps = [_dot(move, strides) for move in moves]
        return restrided(base, first, self.dtype, shape, steps, self.is_writeable)


def _dot(indices: Sequence[int], strides: Sequence[int]) -> int:
    return sum(index * stride for index, stride in zip(indices, strides, strict=True))


def _is_inside(base: Any, first: list[int], moves: list[list[int]], shape: list[int]) -> bool:
    """Only in a dense array may a view run on from the end of one row into the next."""
    lengths = base.shape
    if min(shape, default=1) < 0 or not all(
        0 <= i < n for i, n in zip(first, lengths, strict=True)
    ):
        return False
    if base.flags.c_contiguous:
        strides = dense_strides(lengths, 1)
        first, moves = [_dot(first, strides)], [[_dot(move, strides)] for move in moves]
        lengths = (base.size,)
    for axis, (start, length) in enumerate(zip(first, lengths, strict=True)):
        reaches = [move[axis] * (n - 1) for move, n in zip(moves, shape, strict=True)]
        if (
            start + sum(min(r, 0) for r in reaches) < 0
            or start + sum(max(r, 0) for r in reaches) >= length
        ):
            return False
    return True
