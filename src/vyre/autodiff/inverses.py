"""Undo an index map, to send the cotangent of a view back to the array that it shows."""

from __future__ import annotations

from collections.abc import Collection
from itertools import permutations

from vyre.array import views
from vyre.array.facts import Facts
from vyre.array.nodes import symbols_of
from vyre.array.sizes import ONE, ZERO, Call, Shape, Size, Symbol, axis, product
from vyre.array.views import IndexMap

_MAX_NESTED = 4


def _axes_in(value: Size, rank: int) -> list[int]:
    return [k for k in range(rank) if axis(k) in value.symbols]


def _slopes(index: Size, axes: Collection[int]) -> dict[int, Size] | None:
    """How far the index moves for a step along each of `axes`, if that is always the same."""
    symbols = {axis(k) for k in axes}
    slopes = {k: index.split(axis(k))[0] for k in axes if axis(k) in index.symbols}
    is_bent = any(isinstance(atom, Call) and atom.symbols & symbols for atom in index.atoms)
    return None if is_bent or symbols_of(tuple(slopes.values())) & symbols else slopes


def inverse(map: IndexMap, source: Shape) -> IndexMap | None:
    """The view of the view that is the source again, for a transposed or reshaped source."""
    flat = views.flat_index(source, map.indices)
    slopes, order, covered = _slopes(flat, range(map.rank)), [], ONE
    while slopes and (k := next((k for k in slopes if slopes[k] == covered), None)) is not None:
        order.append(k)
        flat, covered = flat - slopes.pop(k) * axis(k), covered * map.shape[k]
    if slopes != {} or flat != 0 or not covered == product(source) == product(map.shape):
        return None
    order += [k for k in range(map.rank) if k not in order]
    in_order = views.transpose(map.shape, order[::-1])
    return in_order.then(views.reshape(in_order.shape, source))


def splitting(map: IndexMap, facts: Facts) -> tuple[IndexMap, IndexMap]:
    """Cut in two each axis that the indices divide, as in a reshape, a tiling or a repetition.

    It gives the view of the view that has the new axes, and the map from those to the source.
    """
    cut = views.identity(map.shape)
    while found := _division(map, facts):
        k, count, length = found
        shape = (*map.shape[:k], count, length, *map.shape[k + 1 :])
        places = list(views.positions(len(shape)))
        step = IndexMap.of(
            shape, [*places[:k], places[k] * length + places[k + 1], *places[k + 2 :]]
        )
        with facts.scope():
            for j, n in enumerate(shape):
                facts.learn_index(axis(j), n)
            indices = [facts.simplified(index) for index in map.at(step.indices)]
        if _divisions(IndexMap.of(shape, indices)) >= _divisions(map):
            break
        cut, map = cut.then(step), IndexMap.of(shape, indices)
    return cut, map


def _calls(map: IndexMap) -> set[Call]:
    atoms = (atom for index in map.indices for atom in index.atoms)
    return {atom for atom in atoms if isinstance(atom, Call) and atom.function == "floordiv"}


def _divisions(map: IndexMap) -> int:
    return sum(bool(_axes_in(call.left, map.rank)) for call in _calls(map))


def _division(map: IndexMap, facts: Facts) -> tuple[int, Size, Size] | None:
    """An axis, and two factors of its length, of which the second is its largest divisor."""

    def magnitude(call: Call) -> tuple[object, ...]:
        monomial, factor = call.right.ordered[0]
        return len(monomial), factor, call.key

    for call in sorted(_calls(map), key=magnitude, reverse=True):
        for k in _axes_in(call.left, map.rank):
            count, rest = map.shape[k].divided(call.right)
            is_fixed = not _axes_in(call.right, map.rank) and call.left.atom is axis(k)
            if is_fixed and rest == 0 and facts.proves(call.right):
                return k, count, call.right
    return None


def without_repeats(map: IndexMap) -> tuple[list[int], IndexMap]:
    """The axes that no index mentions, and the map without them."""
    mentioned = symbols_of(map.indices)
    kept = [k for k in range(map.rank) if axis(k) in mentioned]
    places: dict[Symbol, Size] = {
        axis(k): views.positions(len(kept))[j] for j, k in enumerate(kept)
    }
    indices = [index.substitute(places) for index in map.indices]
    repeated = [k for k in range(map.rank) if k not in kept]
    return repeated, IndexMap.of([map.shape[k] for k in kept], indices)


def is_one_to_one(map: IndexMap, source: Shape, facts: Facts) -> bool:
    """Whether it is sure to select no element twice."""
    unknown = set(range(map.rank))
    indices = (*map.indices, views.flat_index(source, map.indices))
    with facts.scope():
        facts.learn(*(length - 1 for length in map.shape))
        for _ in range(map.rank):
            for index in indices:
                slopes = _slopes(index, unknown)
                if slopes and len(slopes) <= _MAX_NESTED and _are_digits(slopes, map.shape, facts):
                    unknown -= slopes.keys()
    return not unknown


def _are_digits(slopes: dict[int, Size], shape: Shape, facts: Facts) -> bool:
    """Whether in some order each axis steps over all that the ones before it can reach."""
    steps = {k: slope if facts.proves(slope) else -slope for k, slope in slopes.items()}

    def is_nested(order: tuple[int, ...]) -> bool:
        reach = ZERO
        for k in order:
            if not facts.proves(steps[k] - reach - 1):
                return False
            reach += steps[k] * (shape[k] - 1)
        return True

    return any(map(is_nested, permutations(steps)))
