"""Turn a loop's products of a vector and a fixed matrix into products of matrices.

In `for t in ...: x[t] @ w` nothing that the loop writes goes into the product, so one product of
matrices serves a strip of iterations, and reads `w` once for them all. Every sum keeps its order.
"""

from __future__ import annotations

from vyre.array.sizes import Size, Symbol, maximum, minimum, size
from vyre.lower.dependence import can_fault
from vyre.lower.expressions import Buffer, Expr, Fold, Load, free_in, length
from vyre.lower.host import is_on_host
from vyre.lower.products import factors_of
from vyre.lower.schedule import is_small
from vyre.lower.statements import (
    Block,
    Define,
    Grid,
    Loop,
    Statement,
    Store,
    Substitution,
    over,
    repeat,
    with_blocks,
    with_resized,
)

_ROWS, _MOST_BYTES = 48, 2 << 20


def batch_products(block: Block) -> Block:
    def visit(old: Statement) -> Statement:
        if isinstance(old, Grid) or is_small(old):
            return old
        new = with_blocks(old, batch_products)
        return (isinstance(new, Loop) and _batched(new)) or new

    return tuple(map(visit, block))


def _batched(loop: Loop) -> Statement | None:
    if loop.count is None or loop.condition or not is_on_host(loop.count):
        return None
    for grid in loop.body:
        if can_fault(grid):  # What follows a check relies on it.
            return None
        if (
            isinstance(grid, Grid)
            and len(grid.axes) == 1
            and all(type(s) is Store for s in grid.body)
        ):
            for fold in (e for e in grid.expressions if isinstance(e, Fold)):
                for skew in (0, 1):
                    if _is_batch(loop, grid, fold, skew):
                        return _in_strips(loop, grid, fold, skew)
    return None


def _is_batch(loop: Loop, grid: Grid, fold: Fold, skew: int) -> bool:
    """With a `skew` of 1, each iteration starts a column later, as in a triangle."""
    (axis,), (count,), index = grid.axes, grid.shape, loop.index
    if not (factors := factors_of(fold)) or fold.free & loop.writes:
        return False
    left, right = factors
    slope, rest = (count + size(index) * skew).split(index)
    is_steady = is_on_host((rest, fold.stop)) and index not in free_in((rest, fold.stop))
    is_fixed = index not in Substitution({axis: size(axis) - size(index) * skew})(right).free
    is_row = index in left.free and axis not in left.free and axis in right.free
    return is_steady and is_fixed and is_row and slope in (0, 1)


def _in_strips(loop: Loop, grid: Grid, fold: Fold, skew: int) -> Statement:
    (axis,), (columns,), index, count = grid.axes, grid.shape, loop.index, loop.count
    assert count is not None

    def end(row: Size) -> Size:
        return (columns + size(index) * skew).substitute({index: row})

    row_bytes = maximum(end(count - 1), 1) * fold.type.size
    each = length(maximum(minimum(size(_MOST_BYTES) // row_bytes, _ROWS), 1))

    def strip(number: Size) -> Block:
        first, step = number * each, Symbol()
        rows = length(minimum(count - first, each))
        totals = Buffer(fold.type, (rows, length(end(first + rows - 1) - first * skew)), "product")

        def product(at: tuple[Size, ...]) -> list[Statement]:
            sizes = {index: first + at[0], axis: at[1] - at[0] * skew}
            return [Store(totals, at, Substitution(sizes)(fold), grid.origins[0])]

        found: dict[Expr, Expr] = {fold: Load(totals, (size(step), size(axis) + size(step) * skew))}
        body = tuple(Substitution({}, found.get)(s) if s is grid else s for s in loop.body)
        body = with_resized(body, {index: first + step})
        steps = Loop(step, rows, body)
        return Define(totals), *over(totals.shape, product), steps

    return repeat((count + each - 1) // each, strip)
