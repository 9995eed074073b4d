"""Reductions as folds, in the order of array/orders.py.

That order is a tree of passes. A reduction is either nested loops that walk the tree in one
invocation, or a grid for each pass, with the partial totals in a buffer.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from vyre.array.functions import FUNCTIONS, neutral
from vyre.array.orders import COLUMNS, ROWS
from vyre.array.sizes import Shape, Size, Symbol, less, minimum, size
from vyre.errors import Location
from vyre.ir.types import ScalarType
from vyre.lower.expressions import Buffer, Expr, Fold, Load, Reduce, length, number
from vyre.lower.statements import Block, Define, Statement, Store, Substitution, over

BLOCK = ROWS * COLUMNS
# After so many passes, the longest array has at most ROWS totals left.
_PASSES = 4

Place = tuple[Size, ...]


def start_of(function: str, type: ScalarType) -> Expr:
    return number(type, neutral(FUNCTIONS[function], type))


def fold(function: str, count: Size, term: Callable[[Size], Expr]) -> Expr:
    """The total of `term(k)` for k in `range(count)`, from the left."""
    index = Symbol()
    each = term(size(index))
    return Fold(function, start_of(function, each.type), index, count, 1, (), (each,))


def blocks_in(count: Size) -> Size:
    # Rounding up by adding first could pass 32 bits.
    return length((count - 1) // BLOCK + 1)


def _term_at(reduce: Reduce, index: Size) -> Expr:
    return Substitution({reduce.index: index})(reduce.term)


def has_free_order(reduce: Reduce) -> bool:
    is_short = reduce.count.constant is not None and reduce.count.constant <= COLUMNS
    return is_short or not (reduce.type.is_float and reduce.function in ("add", "mul"))


def as_loops(reduce: Reduce) -> Expr:
    """For one invocation. Above the last pass that the count needs, each loop has one step."""
    function, count = reduce.function, length(reduce.count)
    if has_free_order(reduce):
        return fold(function, count, lambda k: _term_at(reduce, k))
    # The first pass changes nothing in a short row, whose empty columns are left out.
    counts = [count, length(blocks_in(count) * minimum(count, COLUMNS))]
    steps = [size(COLUMNS)]
    while len(counts) <= _PASSES and not _is_last(counts[-1]):
        goes_on = less(ROWS, counts[-1])
        steps.append(length(1 + goes_on * (COLUMNS - 1)))
        counts.append(length(1 + goes_on * (blocks_in(counts[-1]) * COLUMNS - 1)))

    def total(level: int, place: Size) -> Expr:
        if level == 0:
            return _term_at(reduce, place)
        base = length(place // COLUMNS) * BLOCK
        first, step = length(base + place % COLUMNS), steps[level - 1]
        left = length(minimum(counts[level - 1] - base, BLOCK) - place % COLUMNS)
        if step.constant:
            index = Symbol()
            term = total(level - 1, first + index)
            start = start_of(function, term.type)
            return Fold(function, start, index, left, step.constant, (), (term,))
        rows = length(left + less(1, step) * ((left - 1) // COLUMNS + 1 - left))
        return fold(function, rows, lambda k: total(level - 1, length(first + k * step)))

    return fold(function, counts[-1], lambda k: total(len(counts) - 1, k))


def _is_last(count: Size) -> bool:
    return count.constant is not None and count.constant <= ROWS


class Partials:
    """The totals of every pass over `count` values, one pass after another, for each of `kept`.

    The totals' own axis is the last if `are_last`, and else the first. Neighbouring invocations
    follow the last axis.
    """

    def __init__(
        self, function: str, type: ScalarType, kept: Shape, count: Size, are_last: bool = True
    ) -> None:
        self.function, self.kept, self.are_last = function, kept, are_last
        self.count = length(count)
        self.columns = length(minimum(self.count, COLUMNS))
        self.counts = [length(blocks_in(self.count) * self.columns)]
        self.starts = [size(0)]
        # Where the values are that the last fold takes, and how many.
        first, left = self.starts[0], self.counts[0]
        while len(self.counts) < _PASSES and not _is_last(self.counts[-1]):
            goes_on = length(less(ROWS, self.counts[-1]))
            self.starts.append(length(self.starts[-1] + self.counts[-1]))
            self.counts.append(length(goes_on * blocks_in(self.counts[-1]) * COLUMNS))
            first = length(first + goes_on * self.counts[-2])
            left = length(left + self.counts[-1] - goes_on * self.counts[-2])
        self.first, self.left = first, left
        room = length(self.starts[-1] + self.counts[-1])
        self.buffer = Buffer(type, self._ordered(kept, room), "partials")

    def _ordered(self, kept: Place, *own: Size) -> Place:
        return (*kept, *own) if self.are_last else (*own, *kept)

    def at(self, kept: Place, place: Size) -> Load:
        return Load(self.buffer, self._ordered(kept, place))

    def one_pass(
        self, level: int, term: Callable[[Place, Size], Expr], location: Location | None
    ) -> Block:
        """`term` gives a value of the level below."""
        count = self.counts[level - 1] if level else self.count
        blocks = length(self.counts[level] // COLUMNS) if level else blocks_in(count)
        columns = size(COLUMNS) if level else self.columns

        def body(place: Place) -> list[Statement]:
            kept, own = (place[:-2], place[-2:]) if self.are_last else (place[2:], place[:2])
            (block, column), row = own, Symbol()
            left = length(minimum(count - block * BLOCK, BLOCK))
            # Ending just past the last row shows the compiler that a full block needs no test.
            stop = length((left - 1) // COLUMNS) * COLUMNS + 1
            offset = length(column + row)
            each = term(kept, length(block * BLOCK + offset))
            start = start_of(self.function, each.type)
            total = Fold(self.function, start, row, stop, COLUMNS, (offset, left), (each,))
            target = self.at(kept, self.starts[level] + block * COLUMNS + column)
            return [Store(self.buffer, target.indices, total, location)]

        return over(self._ordered(self.kept, blocks, columns), body)

    def later_passes(self) -> Block:
        """A pass that the count does not need has an empty grid."""
        passes: Block = ()
        for level in range(1, len(self.counts)):
            passes += self.one_pass(level, partial(self._of_level, level - 1), None)
        return passes

    def _of_level(self, level: int, kept: Place, place: Size) -> Expr:
        return self.at(kept, self.starts[level] + place)

    def total(self, kept: Place) -> Expr:
        return fold(self.function, self.left, lambda k: self.at(kept, self.first + k))


def as_passes(
    reduce: Reduce, axes: tuple[Symbol, ...], kept: Shape, are_last: bool, location: Location | None
) -> tuple[Block, Block, Expr]:
    """For a grid: the first pass, the later ones, and what is left for the grid itself to do."""
    partials = Partials(reduce.function, reduce.type, kept, reduce.count, are_last)

    def term(place: Place, index: Size) -> Expr:
        sizes = dict(zip((*axes, reduce.index), (*place, index), strict=True))
        return Substitution(sizes)(reduce.term)

    first = (Define(partials.buffer), *partials.one_pass(0, term, location))
    return first, partials.later_passes(), partials.total(tuple(map(size, axes)))
