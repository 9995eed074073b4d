"""What a traced function returned and changed, as a recipe that makes it from a run's outputs.

Arrays that shared memory in the function share it afterwards too, with each other and with the
arguments.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vyre.array import views
from vyre.array.builder import invalid
from vyre.array.nodes import Value
from vyre.array.sizes import Size, Symbol, size
from vyre.array.views import IndexMap
from vyre.dispatch import trees
from vyre.runtime.array import Array as Resident
from vyre.runtime.views import dense_strides
from vyre.trace import outside
from vyre.trace.inputs import restrided, strides_of, view_of
from vyre.trace.lists import List
from vyre.trace.memory import Storage
from vyre.trace.merging import OrNone
from vyre.trace.mixed import Mixed
from vyre.trace.ranges import Range
from vyre.trace.recording import OUTSIDE, current
from vyre.trace.refusals import unsupported
from vyre.trace.values import Array, DType, Flat, Scalar


@dataclass(slots=True)
class Run:
    """One call: the arrays and the containers that it was given, and what the program gave."""

    leaves: Sequence[Any]
    containers: Sequence[Any]
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    made: dict[int, Any]

    def make(self, recipe: Recipe) -> Any:
        if id(recipe) not in self.made:
            self.made[id(recipe)] = recipe.make(self)
        return self.made[id(recipe)]


class Recipe:
    def make(self, run: Run) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class Fixed(Recipe):
    item: Any

    def make(self, run: Run) -> Any:
        return self.item


@dataclass(frozen=True)
class Given(Recipe):
    """An array or a container among the arguments, itself."""

    number: int
    is_leaf: bool

    def make(self, run: Run) -> Any:
        return (run.leaves if self.is_leaf else run.containers)[self.number]


@dataclass(frozen=True)
class Tree(Recipe):
    kind: trees.Kind
    children: tuple[Recipe, ...]

    def make(self, run: Run) -> Any:
        return self.kind.build([run.make(child) for child in self.children])


@dataclass(frozen=True)
class Number(Recipe):
    number: int
    type: Any

    def make(self, run: Run) -> Any:
        output = run.outputs[self.number]
        if issubclass(self.type, complex | np.complexfloating):
            output = _joined(output)
        if isinstance(output, Resident) and issubclass(self.type, np.generic):
            return output  # Reading it would wait for the device.
        return self.type(np.asarray(output)[()])


@dataclass(frozen=True)
class Either(Recipe):
    flag: int
    then: Recipe
    otherwise: Recipe

    def make(self, run: Run) -> Any:
        return run.make(self.then if run.outputs[self.flag] else self.otherwise)


@dataclass(frozen=True)
class Chosen(Recipe):
    tag: int
    options: tuple[Recipe, ...]

    def make(self, run: Run) -> Any:
        return run.make(self.options[int(np.asarray(run.outputs[self.tag]))])


@dataclass(frozen=True)
class Rows(Recipe):
    """A list that the program has kept, with a column for each field of its items."""

    first: tuple[Recipe, ...]
    columns: tuple[tuple[Recipe, bool], ...]  # Each with whether its numbers are Python's.
    is_tuple: bool

    def make(self, run: Run) -> Any:
        fields = []
        for recipe, is_weak in self.columns:
            rows = run.make(recipe)
            rows = np.asarray(rows) if rows.ndim == 1 else rows
            fields.append(rows.tolist() if is_weak else [rows[k] for k in range(len(rows))])
        items = list(zip(*fields, strict=True)) if self.is_tuple else fields[0]
        return [*map(run.make, self.first), *items[len(self.first) :]]


@dataclass(frozen=True)
class Output(Recipe):
    number: int
    dtype: DType

    def make(self, run: Run) -> Any:
        array = run.outputs[self.number]
        return _joined(array) if self.dtype.kind == "c" else array


def _joined(parts: Any) -> Any:
    dtype = np.dtype(f"c{2 * parts.dtype.itemsize}")
    if isinstance(parts, Resident):
        return restrided(parts, [], dtype, parts.shape[:-1], strides_of(parts)[:-1])
    return parts.view(dtype)[..., 0]


@dataclass(frozen=True)
class View(Recipe):
    """A strided view of an input or an output. Other outputs give the symbols of its map."""

    number: int
    is_input: bool
    map: IndexMap
    symbols: tuple[tuple[Symbol, int], ...]
    dtype: DType
    is_writeable: bool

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


class Results:
    """Makes recipes for some items. `values` are then what the program must yield."""

    def __init__(
        self, items: Sequence[Any], leaves: Sequence[Any], containers: Sequence[Any], inputs: Any
    ) -> None:
        self.values: list[Value] = []
        self.lists: list[List] = []
        self._inputs: dict[Storage, int] = inputs
        self._made: dict[int, tuple[object, Recipe]] = {}
        self._wholes: dict[Storage, Recipe] = {}
        for k, item in enumerate(containers):
            self._made[id(item)] = item, Given(k, is_leaf=False)
        for k, item in enumerate(leaves):
            if isinstance(item, Array):
                self._made[id(item)] = item, Given(k, is_leaf=True)
                self._wholes.setdefault(item.windows[0].storage, self._made[id(item)][1])
        self._users: Counter[Storage] = Counter()
        self._packed: dict[tuple[Storage, ...], int] = {}
        self._count(items, set())
        self.recipes = [self._recipe(item) for item in items]

    def _split(self, item: Any) -> tuple[trees.Kind, list[Any]] | None:
        birth = current().birth(item)
        return None if birth == OUTSIDE else trees.split(item, any_object=birth > 0)

    def _count(self, items: Sequence[Any], seen: set[int]) -> None:
        for item in (current().lists.get(id(item), item) for item in items):
            if isinstance(item, List):
                self._count(item.first, seen)
            elif id(item) not in seen:
                seen.add(id(item))
                if isinstance(item, Array):
                    self._users[item.windows[0].storage] += 1
                elif isinstance(item, OrNone):
                    self._count([item.value], seen)
                elif tree := self._split(item):
                    self._count(tree[1], seen)

    def _output(self, value: Value) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def _recipe(self, item: Any) -> Recipe:
        item = current().lists.get(id(item), item)
        if id(item) not in self._made:
            self._made[id(item)] = item, self._new_recipe(item)
        return self._made[id(item)][1]

    def _new_recipe(self, item: Any) -> Recipe:
        if isinstance(item, Mixed) and not current().is_for_a_file:
            return Chosen(self._output(item.tag), tuple(map(self._recipe, item.options)))
        if isinstance(item, Mixed) and item.form.fits:
            return self._recipe(item.options[0])
        if isinstance(item, Scalar):
            return Number(self._output(_packed(item.parts)), item.python_type)
        if isinstance(item, Array):
            return self._array(item)
        if isinstance(item, OrNone):
            return Either(self._output(item.flag), self._recipe(item.value), Fixed(None))
        if isinstance(item, List):
            self.lists.append(item)
            columns = (Output(self._output(_packed(x.parts)), x.dtype) for x in item.columns)
            first = tuple(map(self._recipe, item.first))
            return Rows(first, tuple(zip(columns, item.are_weak, strict=True)), item.is_tuple)
        if isinstance(item, Range):
            return Fixed(item.specialised())
        if tree := self._split(item):
            return Tree(tree[0], tuple(map(self._recipe, tree[1])))
        is_fixed = outside.is_immutable(item) or isinstance(item, frozenset)
        if current().birth(item) != OUTSIDE and not is_fixed and not isinstance(item, np.ndarray):
            fix = "use arrays and numbers, in tuples, lists, dicts or plain objects."
            raise unsupported(f"giving back a {type(item).__name__}", fix)
        return Fixed(item)

    def _array(self, array: Array) -> Recipe:
        """A branch or a loop may have made it an argument, or an array that was returned before."""
        (storage, map), recipe = array.windows[0], self._own(array)
        is_whole = array.windows[0].is_whole and not array.has_gaps
        for other, link in storage.links.items() if not isinstance(array, Flat) else ():
            if isinstance(link, Value) and storage not in self._inputs:
                if is_whole and other in self._wholes:
                    recipe = Either(self._output(link), self._wholes[other], recipe)
                elif other in self._inputs:
                    shown = self._view(array, self._inputs[other], True, map)
                    recipe = Either(self._output(link), shown, recipe)
        if is_whole:
            self._wholes.setdefault(storage, recipe)
        return recipe

    def _own(self, array: Array) -> Recipe:
        storages = tuple(window.storage for window in array.windows)
        map = array.windows[0].map
        is_input = storages[0] in self._inputs
        if isinstance(array, Flat) or (not is_input and self._users[storages[0]] == 1):
            return Output(self._output(_packed(array.parts)), array.dtype)
        if not is_input and storages not in self._packed:
            self._packed[storages] = self._output(_packed([s.read() for s in storages]))
        if not is_input and len(storages) == 2:
            map = IndexMap(map.shape, (*map.indices, size(0)))
        number = self._inputs[storages[0]] if is_input else self._packed[storages]
        return self._view(array, number, is_input, map)

    def _view(self, array: Array, number: int, is_input: bool, map: IndexMap) -> Recipe:
        ordered = sorted(map.symbols, key=lambda symbol: symbol.key)
        symbols = tuple((s, self._output(current().scalar(s))) for s in ordered)
        return View(number, is_input, map, symbols, array.dtype, array.is_writeable)


def _packed(parts: Sequence[Value]) -> Value:
    """A complex array leaves the program as it comes in, with one more axis."""
    if len(parts) == 1:
        return parts[0]
    recording, shape = current(), parts[0].shape
    both = recording.empty(parts[0].element, (*shape, size(2)))
    for k, part in enumerate(parts):
        both = recording.update(both, part_of(shape, k), part)
    return both


def part_of(shape: tuple[Size, ...], number: int) -> IndexMap:
    return IndexMap.of(shape, [*views.positions(len(shape)), number])
