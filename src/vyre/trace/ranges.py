"""Sequences that a loop of the program can count through: ranges, arrays, and zips of them."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vyre.array import sizes, views
from vyre.array.faults import Fault
from vyre.array.sizes import Size, size
from vyre.trace.conversions import listed, size_of
from vyre.trace.current import current
from vyre.trace.dispatch import implements
from vyre.trace.values import Array, Listed, Scalar, Traced, integer, traced

_ZERO_STEP = Fault("value", "the step must not be zero", "use another step.")


class Counted(NamedTuple):
    """`steps` may be negative, for none, or None, for no end."""

    steps: Size | None
    item: Callable[[Size], Any]


def step_count(start: Size, stop: Size, step: Size) -> Size:
    """The length of a range, or something negative if it is empty."""
    recording = current()
    if recording.facts.assumes(step - 1):
        return (stop - start + step - 1) // step
    if recording.facts.assumes(-step - 1):
        return (start - stop - step - 1) // -step
    recording.check(recording.map("not", recording.compare("eq", step, 0)), _ZERO_STEP)
    return -((start - stop) // step)


class Range:
    """A range whose bounds are not known yet."""

    python_type = range

    def __init__(self, start: Size, stop: Size, step: Size) -> None:
        self.steps = step_count(start, stop, step)
        self.start, self.stop, self.step = map(integer, (start, stop, step))

    def item(self, index: Size) -> Any:
        return integer(size_of(self.start) + size_of(self.step) * index)

    def specialised(self) -> range:
        return range(self.start, self.stop, self.step)

    def __iter__(self) -> Iterator[int]:
        return iter(self.specialised())

    def __reversed__(self) -> Iterator[int]:
        return reversed(self.specialised())

    def __len__(self) -> int:
        return len(self.specialised())

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and key == slice(None, None, -1):
            last, step = size_of(self.item(self.steps - 1)), size_of(self.step)
            return Range(last, size_of(self.start) - step, -step)
        return self.specialised()[key]


@implements(range)
def range_(*bounds: Any) -> Any:
    if not any(isinstance(bound, Traced) for bound in bounds) or len(bounds) > 3:
        return range(*bounds)
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    return Range(size_of(start), size_of(stop), size_of(step))


def counted(items: Any) -> Counted | None:
    if isinstance(items, range):
        items = Range(size(items.start), size(items.stop), size(items.step))
    if isinstance(items, Range):
        return Counted(items.steps, items.item)
    if isinstance(items, Array) and items.ndim:
        return Counted(items.lengths[0], lambda index: items[integer(index)])
    if isinstance(items, Listed):
        return Counted(size_of(items.count), partial(_unchanged_item, items, items.count))
    return items if isinstance(items, Counted) else None


def _unchanged_item(items: Any, count: Any, index: Size) -> Any:
    """A loop over a list that it appends to would have to go on to the new items."""
    if items.count is not count:
        items.refuse()
    return items[integer(index)]


def stepped(items: Counted) -> Iterator[Any]:
    """The items one by one, which specialises the program on their number."""
    indices = itertools.count() if items.steps is None else range(integer(items.steps))
    return (items.item(size(index)) for index in indices)


def combined(function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Counted | None:
    """What `function` makes of counted sequences, for a loop to go through at once."""
    facts = current().facts
    if function is itertools.count and not keywords:
        first, step = args[0] if args else 0, args[1] if args[1:] else 1
        if all(type(x) is int or (isinstance(x, Scalar) and x.python_type is int) for x in args):
            return Counted(None, lambda index: first + step * integer(index))
    if function is np.ndenumerate and isinstance(x := args[0], Array):
        places = combined(np.ndindex, [x.shape], {})
        return places and Counted(places.steps, lambda k: (key := places.item(k), x[key]))
    if function is np.ndindex:
        lengths = listed(args[0]) if len(args) == 1 else args
        function, args = itertools.product, [range_(length) for length in lengths]
    sources = [counted(arg) for arg in (args[:1] if function is enumerate else args)]
    parts = [part for part in sources if part and part.steps is not None]
    counts = [part.steps for part in parts if part.steps is not None]
    if not parts or len(parts) < len(sources):
        return None
    if function is enumerate:
        start = size_of(args[1] if args[1:] else keywords.get("start", 0))
        return Counted(counts[0], lambda index: (integer(start + index), parts[0].item(index)))
    if function is reversed:
        return Counted(counts[0], lambda index: parts[0].item(counts[0] - 1 - index))
    if function is zip:
        for count in counts[1:] if keywords.get("strict") else ():
            fault = Fault("value", "zip was given {} items and {}", "make the lengths equal.")
            current().require_equal(facts.maximum(counts[0], 0), facts.maximum(count, 0), fault)
        shortest = functools.reduce(facts.minimum, counts)
        return Counted(shortest, lambda index: tuple(part.item(index) for part in parts))
    if function is itertools.product and not keywords:
        shape = tuple(facts.maximum(count, 0) for count in counts)

        def item(index: Size) -> tuple[Any, ...]:
            places = views.unflattened(shape, index)
            return tuple(map(operator.call, (part.item for part in parts), places))

        return Counted(sizes.product(shape), item)
    return None


COMBINERS = enumerate, reversed, zip, itertools.count, itertools.product, np.ndindex, np.ndenumerate


@implements(np.ndindex)
def ndindex(*lengths: Any) -> Iterator[tuple[int, ...]]:
    return itertools.product(*map(range, listed(lengths[0]) if len(lengths) == 1 else lengths))


@implements(np.ndenumerate)
def ndenumerate(arr: Any) -> Iterator[tuple[Any, Any]]:
    return ((key, traced(arr)[key]) for key in ndindex(traced(arr).shape))
