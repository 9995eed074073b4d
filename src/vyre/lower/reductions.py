"""Reductions as folds, in the order of array/orders.py.

That order is a tree of passes. A reduction is either nested loops that walk the tree in one
invocation, or a grid for each pass, with the partial totals in a buffer.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from vyre.array.functions import FUNCTIONS, neutral
from vyre.array.nodes import Op
from vyre.array.orders import COLUMNS, ORDERED_RUN, ROWS
from vyre.array.sizes import ONE, ZERO, Shape, Size, Symbol, less, minimum, size
from vyre.ir.types import I32, I64, ScalarType
from vyre.lower.dependence import accesses, ranges_of
from vyre.lower.expressions import (
    Buffer,
    Either,
    Expr,
    Fold,
    Invoke,
    Load,
    Reduce,
    apply,
    as_expr,
    cast,
    free_in,
    length,
    number,
)
from vyre.lower.grids import divisions, remaining_divisions
from vyre.lower.launches import usage
from vyre.lower.statements import (
    Block,
    Branch,
    Define,
    Statement,
    Substitution,
    assign,
    over,
    repeat,
    variable,
)

BLOCK = ROWS * COLUMNS
# After so many passes, the longest array has at most ROWS totals left.
PASSES = 4
_MAX_DOUBLED = 100  # Expressions.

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


def is_short(count: Size) -> bool:
    return count.constant is not None and count.constant <= COLUMNS


def has_free_order(reduce: Reduce) -> bool:
    is_rounded = reduce.type.is_float and reduce.function in ("add", "mul")
    return is_short(reduce.count) or not is_rounded


def as_row(reduce: Reduce) -> Expr:
    """One loop, for at most 32 values or for a free order."""
    return fold(reduce.function, length(reduce.count), lambda k: _term_at(reduce, k))


def as_block(reduce: Reduce) -> Expr:
    """Two loops, for at most one block of values."""
    if has_free_order(reduce):
        return as_row(reduce)
    start = start_of(reduce.function, reduce.type)
    return as_columns(reduce, start, ZERO, length(minimum(reduce.count, COLUMNS)))


def as_columns(reduce: Reduce, start: Expr, first: Size, count: Size) -> Expr:
    """`start`, and then the totals of `count` columns of a reduction that has one block."""
    function, row, k = reduce.function, Symbol(), Symbol()
    column, empty = length(first + k), start_of(function, reduce.type)
    # The minimum changes nothing, but lets a compiler check all the indices ahead of the loops.
    term = _term_at(reduce, length(minimum(column + row, length(reduce.count - 1))))
    total = Fold(function, empty, row, length(length(reduce.count) - column), COLUMNS, (), (term,))
    return Fold(function, start, k, count, 1, (), (total,))


def later_passes(blocks: Size) -> Size:
    is_long = (less(ROWS**k * ROWS // COLUMNS, blocks) for k in range(PASSES - 1))
    return length(sum(is_long, size(0)))


def as_loops(reduce: Reduce) -> Expr:
    """For one invocation. Above the last pass that the count needs, each loop has one step."""
    function, count = reduce.function, length(reduce.count)
    if has_free_order(reduce):
        return as_row(reduce)
    # The first pass changes nothing in a short row, whose empty columns are left out.
    counts = [count, length(blocks_in(count) * minimum(count, COLUMNS))]
    steps = [size(COLUMNS)]
    while len(counts) <= PASSES and not _is_last(counts[-1]):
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
    """For each place in `kept`, a row of totals for each block of `count` values.

    A later pass folds 128 rows into the first of them. In memory and in grids, the totals' own
    axes come after the first `outer` of `kept`, or else last.
    """

    def __init__(
        self, function: str, type: ScalarType, kept: Shape, count: Size, outer: int | None = None
    ) -> None:
        self.function, self.kept, self.outer = function, kept, len(kept) if outer is None else outer
        self.are_last = self.outer == len(kept)
        self.count = length(count)
        self.rows, self.columns = blocks_in(self.count), length(minimum(self.count, COLUMNS))
        self.buffer = Buffer(type, self._ordered(kept, self.rows, self.columns), "partials")
        self.later = later_passes(self.rows)

    def _ordered(self, kept: Place, *own: Size) -> Place:
        return (*kept[: self.outer], *own, *kept[self.outer :])

    def at(self, kept: Place, row: Size, column: Size) -> Load:
        return Load(self.buffer, self._ordered(kept, row, column))

    def _over(self, rows: Size, body: Callable[[Place, Size, Size], Statement]) -> Block:
        def each(place: Place) -> list[Statement]:
            row, column, *inner = place[self.outer :]
            return [body((*place[: self.outer], *inner), row, column)]

        return over(self._ordered(self.kept, rows, self.columns), each)

    def first_pass(
        self, term: Callable[[Place, Size], Expr], origin: Op | None, is_gpu: bool
    ) -> Block:
        # Lanes that test their positions are slow, so the last few values get a grid of their own.
        # On a GPU that launch costs more than the last block of a single row does.
        has_tail = self.are_last and (bool(self.kept) or not is_gpu)
        whole = length(self.count // COLUMNS) * COLUMNS

        def body(kept: Place, block: Size, column: Size) -> Statement:
            row, count = Symbol(), whole if has_tail else self.count
            left = length(minimum(count - block * BLOCK, BLOCK))
            # Ending just past the last row shows the compiler that a full block needs no test.
            stop = length((left - 1) // COLUMNS) * COLUMNS + 1
            index = length(length(block * BLOCK + column) + row)
            each = term(kept, index)
            if self.are_last:
                each = _with_shared_division(each, index, length(block * BLOCK + row))
            below = () if has_tail else (column + row, left)
            start = start_of(self.function, each.type)
            total = Fold(self.function, start, row, stop, COLUMNS, below, (each,))
            return assign(self.at(kept, block, column), total, origin)

        def tail(place: Place) -> list[Statement]:
            kept, column = place[:-1], place[-1]
            total = self.at(kept, self.rows - 1, column)
            return [assign(total, apply(self.function, total, term(kept, whole + column)), origin)]

        block = (Define(self.buffer), *self._over(self.rows, body))
        rest = length(self.count - whole)
        return block + over((*self.kept, rest), tail) if has_tail and rest != 0 else block

    def _after(self, passes: Size) -> tuple[Size, Size]:
        """How far apart the rows are that so many later passes leave, and their number."""
        gap = _power(ROWS, passes)
        return gap, length((self.rows - 1) // gap + 1)

    def later_passes(self) -> Block:
        def one_pass(step: Size) -> Block:
            gap, rows = self._after(step)

            def body(kept: Place, block: Size, column: Size) -> Statement:
                first, count = block * ROWS, length(minimum(rows - block * ROWS, ROWS))
                total = fold(
                    self.function, count, lambda k: self.at(kept, (first + k) * gap, column)
                )
                return assign(self.at(kept, first * gap, column), total)

            return self._over(length((rows - 1) // ROWS + 1), body)

        return (repeat(self.later, one_pass),) if self.later != 0 else ()

    def total(self, kept: Place) -> Expr:
        gap, rows = self._after(self.later)

        def term(k: Size) -> Expr:
            return self.at(kept, length(k // COLUMNS) * gap, length(k % COLUMNS))

        return fold(self.function, length(rows * self.columns), term)


def _with_shared_division(term: Expr, index: Size, first: Size) -> Expr:
    """`index` is in the row of totals that starts at `first`.

    Finding an element of a view by its position in C order takes a division. Unless a row of the
    view ends among them, all the columns get one quotient, and then load neighbouring elements.
    """
    statement = assign(Load(Buffer(term.type), ()), term)
    is_needed = any(call.left == index for call in remaining_divisions(statement))
    if not is_needed or len(statement.expressions) > _MAX_DOUBLED:
        return term
    sizes = [i for access in accesses(statement) for i in access.indices or ()]
    calls = divisions(*sizes) | remaining_divisions(statement)
    varying = {*free_in(index), *ranges_of(statement)}
    fixed = (call for call in calls if free_in(call.right).isdisjoint(varying))
    shared = sorted((call for call in fixed if call.left == index), key=lambda call: call.key)
    if not shared:
        return term
    ends = ((first % call.right, call.right - (COLUMNS - 1)) for call in shared)
    tests = (apply("lt", *(cast(as_expr(side), I32) for side in sides)) for sides in ends)
    quick = Substitution({}, calls={call: length(first // call.right) for call in shared})(term)
    return Either(functools.reduce(functools.partial(apply, "and"), tests), quick, term)


def in_order(
    op: Op, count: Size, term: Callable[[Size], Expr], start: Expr, target: Buffer
) -> Block:
    """An ordered reduction. A later pass folds 128 totals into the first of them."""
    function = usage(op)

    def combined(total: Expr, element: Expr) -> Statement:
        operands = total, element, None
        both = Invoke(function.kernel, (ONE,), (ZERO,), operands, function.may_fault, 2)
        return assign(total, both, op)

    def folded(into: Load, count: Size, step: Callable[[Expr, Size], Block]) -> Block:
        total, setup = variable(start)
        return (*setup, repeat(count, lambda k: step(total, k)), assign(into, total, op))

    def one_pass(count: Size, term: Callable[[Size], Expr], gap: Size) -> Block:
        def body(place: Place) -> Block:
            first = length(place[0] * ORDERED_RUN)

            def step(total: Expr, k: Size) -> Block:
                # The loop takes the first element too, so that a GPU loads whole aligned rows.
                element, load = variable(term(length(first + k)))
                is_first = apply("eq", as_expr(k), as_expr(ZERO))
                arms = (assign(total, element, op),), (combined(total, element),)
                return (*load, Branch(is_first, *arms))

            into = Load(totals, (place[0] * gap,))
            return folded(into, length(minimum(count - first, ORDERED_RUN)), step)

        return over((length((count - 1) // ORDERED_RUN + 1),), body)

    def after(passes: Size) -> tuple[Size, Callable[[Size], Expr], Size]:
        gap = _power(ORDERED_RUN, passes)
        return length((runs - 1) // gap + 1), lambda k: Load(totals, (k * gap,)), gap * ORDERED_RUN

    count = length(count)
    runs = length((count - 1) // ORDERED_RUN + 1)
    totals = Buffer(start.type, (runs,), "partials")
    later = length(sum((less(ORDERED_RUN**k, runs) for k in range(1, PASSES)), ZERO))
    left, last, _ = after(later)
    return (
        Define(totals),
        *one_pass(count, term, ONE),
        *([repeat(later, lambda k: one_pass(*after(k)))] if later != 0 else []),
        *folded(Load(target, ()), left, lambda total, k: (combined(total, last(k)),)),
    )


def _power(base: int, exponent: Size) -> Size:
    """`base` is a power of two."""
    if exponent.constant is not None:
        return size(base**exponent.constant)
    return length(size(apply("shl", number(I64, 1), as_expr(exponent * (base.bit_length() - 1)))))


def as_passes(
    reduce: Reduce, axes: tuple[Symbol, ...], kept: Shape, are_last: bool, is_gpu: bool
) -> tuple[Block, Expr]:
    """For a reduction in a grid: its passes, and what is left for the grid itself to do."""
    partials = Partials(reduce.function, reduce.type, kept, reduce.count, None if are_last else 0)

    def term(place: Place, index: Size) -> Expr:
        sizes = dict(zip((*axes, reduce.index), (*place, index), strict=True))
        return Substitution(sizes)(reduce.term)

    passes = partials.first_pass(term, reduce.origin, is_gpu) + partials.later_passes()
    return passes, partials.total(tuple(map(size, axes)))
