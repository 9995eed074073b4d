"""Index maps: where each element of a view lies in the array that it shows.

Slices, transposes, broadcasts, diagonals and reshapes are all index maps, and a view of a view is
one substitution.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from vyre.array import sizes
from vyre.array.sizes import ONE, ZERO, Shape, Size, SizeLike, Symbol, axis, cached, product, size
from vyre.immutable import immutable


@cache
def positions(rank: int) -> tuple[Size, ...]:
    """The position along each axis of a view."""
    return tuple(size(axis(k)) for k in range(rank))


@immutable
class IndexMap:
    """A view of `shape`, whose element at `positions(rank)` is the source's at `indices`."""

    shape: Shape
    indices: tuple[Size, ...]

    @classmethod
    def of(cls, shape: Iterable[SizeLike], indices: Iterable[SizeLike]) -> IndexMap:
        """Spell the map in the one way that lets equal maps be recognised."""
        lengths = sizes.shape(shape)
        single: dict[Symbol, Size] = {axis(k): ZERO for k, n in enumerate(lengths) if n == 1}
        return cls(lengths, tuple(size(index).substitute(single) for index in indices))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @cached
    def symbols(self) -> frozenset[Symbol]:
        """All but the positions."""
        found = frozenset[Symbol]().union(*(part.symbols for part in self.shape + self.indices))
        return found - {axis(k) for k in range(self.rank)}

    def substitute(self, known: Mapping[Symbol, Size]) -> IndexMap:
        if all(known.keys().isdisjoint(part.symbols) for part in self.shape + self.indices):
            return self
        return IndexMap.of(*([s.substitute(known) for s in p] for p in (self.shape, self.indices)))

    def at(self, place: Sequence[Size]) -> tuple[Size, ...]:
        """The source's indices for the element at `place`."""
        known: dict[Symbol, Size] = {axis(k): index for k, index in enumerate(place)}
        return tuple(index.substitute(known) for index in self.indices)

    def then(self, outer: IndexMap) -> IndexMap:
        """The view `outer` of this view."""
        return IndexMap(outer.shape, self.at(outer.indices))

    def is_identity(self, source: Shape) -> bool:
        return self.shape == source and self == identity(source)

    def evaluate(self, known: Mapping[Symbol, Any]) -> tuple[tuple[int, ...], list[Any]]:
        """The shape, and for each axis of the source an index that broadcasts to that shape."""
        shape = tuple(length.evaluate(known) for length in self.shape)
        if shape:
            grids = np.indices(shape, np.int64, sparse=True)
            known = {symbol: known[symbol] for symbol in self.symbols}
            known.update((axis(k), grid) for k, grid in enumerate(grids))
        return shape, [index.evaluate(known) for index in self.indices]


def identity(shape: Shape) -> IndexMap:
    return IndexMap.of(shape, positions(len(shape)))


def transpose(shape: Shape, order: Sequence[int]) -> IndexMap:
    return IndexMap.of([shape[k] for k in order], [axis(order.index(k)) for k in range(len(shape))])


def broadcast(source: Shape, target: Shape) -> IndexMap:
    """Axes are matched from the last, and one whose length is written as 1 is repeated."""
    places = positions(len(target))[len(target) - len(source) :]
    return IndexMap.of(target, [ZERO if n == 1 else i for n, i in zip(source, places, strict=True)])


def flat_index(shape: Shape, indices: Sequence[Size]) -> Size:
    """The position in C order."""
    flat = ZERO
    for length, index in zip(shape, indices, strict=True):
        flat = flat * length + index
    return flat


def unflattened(shape: Shape, flat: Size) -> list[Size]:
    """The indices of the element at a position in C order."""
    above = [flat // product(shape[k + 1 :]) for k in range(len(shape))]
    return [above[k] - above[k - 1] * shape[k] if k else above[k] for k in range(len(shape))]


def reshape(source: Shape, target: Shape) -> IndexMap:
    """Runs of axes with equal products are matched, so that only merged axes need a division."""
    indices, places = [ZERO] * len(source), positions(len(target))
    old, new = ([k for k, n in enumerate(shape) if n != ONE] for shape in (source, target))
    while old:
        runs = ((i, j) for i in range(1, len(old) + 1) for j in range(1, len(new) + 1))
        matched = (
            (i, j)
            for i, j in runs
            if product(source[k] for k in old[:i]) == product(target[k] for k in new[:j]) != 0
        )
        i, j = next(matched, (len(old), len(new)))
        flat = flat_index(tuple(target[k] for k in new[:j]), [places[k] for k in new[:j]])
        for k, index in zip(
            old, unflattened(tuple(source[k] for k in old[:i]), flat), strict=False
        ):
            indices[k] = index
        old, new = old[i:], new[j:]
    return IndexMap.of(target, indices)
