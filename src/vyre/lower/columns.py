"""Reduce down the columns of an array on a CPU, reading it in the order of memory.

Lanes lie along a row. A processor fetches ahead in only a few rows at once, so a long reduction
takes a few rows in each launch, and carries its partial totals on to the next. A short one takes a
few whole columns of array/orders.py in each launch, and carries only its total.
"""

from __future__ import annotations

from vyre.array.orders import COLUMNS, ROWS
from vyre.array.sizes import Size, Symbol, less, maximum, minimum, product, size
from vyre.array.views import flat_index, unflattened
from vyre.lower.expressions import (
    Buffer,
    Either,
    Expr,
    Fold,
    Load,
    Reduce,
    apply,
    free_in,
    is_below,
    is_positive,
    length,
    subexpressions,
)
from vyre.lower.grids import remaining_divisions
from vyre.lower.reductions import BLOCK, Partials, Place, as_columns, start_of
from vyre.lower.statements import (
    Block,
    Branch,
    Define,
    Grid,
    Statement,
    Substitution,
    assign,
    over,
    repeat,
    variable,
)

_ROWS_AT_ONCE = 8
# Up to this count, the partial totals would be a large part of all that is read.
_SHORT = 3 * COLUMNS
# Rows of at least so many bytes are worth a launch for every few, up to this count.
_WIDE_BYTES, _SHORT_IF_WIDE = 8 << 10, 12 * COLUMNS


def outer_axes(total: Reduce, grid: Grid) -> int | None:
    """How many axes lie outside the reduced one, if it reads a new element at every step."""
    for load in subexpressions(total.term):
        if isinstance(load, Load) and {total.index, *grid.axes} <= load.free:
            used = [free_in(index) for index in load.indices]
            depth = next(k for k, symbols in enumerate(used) if total.index in symbols)
            if grid.axes[-1] in used[-1] and total.index not in used[-1]:
                return sum(axis in free_in(load.indices[:depth]) for axis in grid.axes[:-1])
    return None


def down_columns(grid: Grid, totals: list[Reduce]) -> Block:
    """The `totals` have one count."""

    passes: list[Statement] = []
    found: dict[Expr, Expr] = {}
    for total in totals:
        outer = outer_axes(total, grid)
        partials = Partials(total.function, total.type, grid.shape, total.count, outer)
        passes += Define(partials.buffer), _first_pass(total, grid, partials)
        passes += partials.later_passes()
        found[total] = partials.total(tuple(map(size, grid.axes)))
    row = product(grid.shape[outer_axes(totals[0], grid) :])
    is_wide = less(_WIDE_BYTES // totals[0].type.size - 1, row)
    limit = _SHORT + is_wide * (_SHORT_IF_WIDE - _SHORT)
    short, long = _by_columns(grid, totals, is_wide), (*passes, Substitution({}, found.get)(grid))
    if (is_long := less(limit, length(totals[0].count))).constant is not None:
        return long if is_long.constant else short
    return (Branch(is_positive(is_long), long, short),)


def _by_columns(grid: Grid, totals: list[Reduce], is_wide: Size) -> Block:
    count = length(totals[0].count)
    columns, depth = length(minimum(count, COLUMNS)), length(maximum(count - 1, 0) // COLUMNS + 1)
    each = length(maximum(size(_ROWS_AT_ONCE) // depth, 1) + (1 - is_wide) * COLUMNS)
    turns, place = length(maximum(columns - 1, 0) // each + 1), tuple(map(size, grid.axes))
    shape = length(less(1, turns) * grid.shape[0]), *grid.shape[1:]
    buffers = [Buffer(total.type, shape, "partials") for total in totals]

    def one_turn(turn: Size) -> Block:
        first, setup = length(turn * each), list[Statement]()
        found: dict[Expr, Expr] = {}
        for total, buffer in zip(totals, buffers, strict=True):
            start = start_of(total.function, total.type)
            start = Either(is_below(0, turn), Load(buffer, place), start)
            value = as_columns(total, start, first, length(minimum(columns - first, each)))
            found[total], block = variable(value)
            setup += block
        carried = (assign(Load(b, place), found[t]) for t, b in zip(totals, buffers, strict=True))
        ending = Substitution({}, found.get)(grid.body)
        body = *setup, Branch(is_below(turn, turns - 1), tuple(carried), ending)
        return (Grid(grid.axes, grid.shape, body),)

    return *map(Define, buffers), repeat(turns, one_turn)


def _first_pass(total: Reduce, grid: Grid, partials: Partials) -> Statement:
    function, count = total.function, partials.count
    outer, inner = grid.shape[: partials.outer], (size(COLUMNS), *grid.shape[partials.outer :])
    whole, rest = length(count // COLUMNS), length(count % COLUMNS)
    turns = length((minimum(whole, ROWS) - 1) // _ROWS_AT_ONCE + 1)

    def body(turn: Size, before: Place, block: Size, after: Place) -> Block:
        kept, column, row = (*before, *after[1:]), after[0], Symbol()

        def term(first: Size) -> Expr:
            places = (*grid.axes, total.index), (*kept, first + column)
            return Substitution(dict(zip(*places, strict=True)))(total.term)

        held, done = partials.at(kept, block, column), length(block * ROWS + turn * _ROWS_AT_ONCE)
        left = length(minimum(whole - done, _ROWS_AT_ONCE))
        first = Either(is_below(0, turn), held, start_of(function, total.type))
        each = term(length(done * COLUMNS) + size(row) * COLUMNS)
        value, setup = variable(Fold(function, first, row, left, 1, (), (each,)))
        # The values after the last whole row end the last block's last turn.
        is_last = less(turns - 2, turn) * less(length(count // BLOCK) - 1, block)
        has_more = is_below(flat_index(inner, after), is_last * rest * product(inner[1:]))
        more = assign(value, apply(function, value, term(length(whole * COLUMNS))))
        return *setup, Branch(has_more, (more,)), assign(held, value, total.origin)

    def one_turn(turn: Size) -> Block:
        """A block of a dense array is one run of memory, so lanes can cross its short rows."""
        shape, lane = (*outer, partials.rows), Symbol()

        def each(place: Place, after: Place) -> Block:
            return body(turn, place[: len(outer)], place[len(outer)], after)

        def flat(place: Place) -> Block:
            return each(place, tuple(unflattened(inner, place[-1])))

        trial = flat((*(size(Symbol()) for _ in shape), size(lane)))
        if any(lane in free_in(call) for step in trial for call in remaining_divisions(step)):
            return over((*shape, *inner), lambda place: each(place, place[len(shape) :]))
        return over((*shape, length(product(inner))), flat)

    return repeat(turns, one_turn)
