"""Write the recipes for what a traced function returned and changed.

Arrays that shared memory in the function share it afterwards too, with each other and with the
arguments.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from vyre.array import views
from vyre.array.nodes import Value
from vyre.array.sizes import Size, size
from vyre.array.views import IndexMap
from vyre.dispatch import trees
from vyre.trace import outside, small_floats
from vyre.trace.current import current
from vyre.trace.lists import List
from vyre.trace.memory import Storage
from vyre.trace.merging import OrNone
from vyre.trace.mixed import Mixed
from vyre.trace.ranges import Range
from vyre.trace.recording import OUTSIDE
from vyre.trace.refusals import unsupported
from vyre.trace.results import (
    Chosen,
    Either,
    Fixed,
    Given,
    Number,
    Output,
    Recipe,
    Rows,
    Tree,
    View,
)
from vyre.trace.values import Array, DType, Flat, Scalar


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
            return Number(self._output(_packed(item.parts, item.dtype)), item.python_type)
        if isinstance(item, Array):
            return self._array(item)
        if isinstance(item, OrNone):
            return Either(self._output(item.flag), self._recipe(item.value), Fixed(None))
        if isinstance(item, List):
            self.lists.append(item)
            columns = (
                Output(self._output(_packed(x.parts, x.dtype)), x.dtype) for x in item.columns
            )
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
            return Output(self._output(_packed(array.parts, array.dtype)), array.dtype)
        if not is_input and storages not in self._packed:
            self._packed[storages] = self._output(
                _packed([s.read() for s in storages], array.dtype)
            )
        if not is_input and len(storages) == 2:
            map = IndexMap(map.shape, (*map.indices, size(0)))
        number = self._inputs[storages[0]] if is_input else self._packed[storages]
        return self._view(array, number, is_input, map)

    def _view(self, array: Array, number: int, is_input: bool, map: IndexMap) -> Recipe:
        ordered = sorted(map.symbols, key=lambda symbol: symbol.key)
        symbols = tuple((s, self._output(current().scalar(s))) for s in ordered)
        return View(number, is_input, map, symbols, array.dtype, array.is_writeable)


def _packed(parts: Sequence[Value], dtype: DType) -> Value:
    """An array leaves as it comes in: small floats as u16, complex numbers with one more axis."""
    if len(parts) == 1:
        return small_floats.packed(parts[0], dtype)
    recording, shape = current(), parts[0].shape
    both = recording.empty(parts[0].element, (*shape, size(2)))
    for k, part in enumerate(parts):
        both = recording.update(both, part_of(shape, k), part)
    return both


def part_of(shape: tuple[Size, ...], number: int) -> IndexMap:
    return IndexMap.of(shape, [*views.positions(len(shape)), number])
