"""Give each invocation of a matrix product several rows, which share their loads of the columns."""

from __future__ import annotations

from dataclasses import replace

from vyre.array.sizes import Symbol, minimum, size
from vyre.ir.types import I32
from vyre.lower.expressions import Apply, Expr, Fold, apply, as_expr, cast, free_in, length
from vyre.lower.statements import (
    Block,
    Branch,
    Grid,
    Loop,
    Statement,
    Store,
    Substitution,
    assign,
    variable,
    with_blocks,
)

_ROWS = 4
_PANEL_BYTES = 256
_MAX_EXPRESSIONS = 60


def tile_products(block: Block) -> Block:
    return tuple(_tiled(s) if isinstance(s, Grid) else with_blocks(s, tile_products) for s in block)


def _tiled(grid: Grid) -> Grid:
    store = grid.body[0] if len(grid.body) == 1 else None
    if not isinstance(store, Store) or len(grid.expressions) > _MAX_EXPRESSIONS:
        return grid
    folds = [expr for expr in grid.expressions if isinstance(expr, Fold)]
    if (
        len(grid.axes) < 2
        or not folds
        or not all(_is_product(fold, grid.axes[-2]) for fold in folds)
    ):
        return grid
    *batch, row, column = grid.axes
    tile, count = Symbol(), length(grid.shape[-2])
    # Past the end, a tile repeats the last row, and stores the same value again.
    rows = [
        Substitution({row: length(minimum(size(tile) * _ROWS + k, count - 1))})
        for k in range(_ROWS)
    ]
    body: list[Statement] = []
    totals: dict[Expr, Expr] = {}
    for fold in folds:
        steps = []
        for copy in (at_row(fold) for at_row in rows):
            total, setup = variable(copy.first)
            totals[copy] = total
            body += setup
            steps.append(assign(total, Apply("fma", copy.type, (*copy.terms, total))))
        body.append(Loop(fold.index, fold.stop, tuple(steps)))
    stores = []
    for each in (Substitution({}, totals.get)(at_row(store)) for at_row in rows):
        value, setup = variable(each.value)
        body += setup
        stores.append(replace(each, value=value))
    # All the tiles take one panel of columns before the next, so that it stays in the cache.
    panel, lane, columns = Symbol(), Symbol(), length(grid.shape[-1])
    width = _PANEL_BYTES // folds[0].type.size
    place = size(panel) * width + lane
    is_inside = apply(
        "lt", cast(as_expr(lane), I32), cast(as_expr(columns - size(panel) * width), I32)
    )
    inner = Branch(is_inside, Substitution({column: place})((*body, *stores)))
    panels, tiles = length((columns - 1) // width + 1), length((count - 1) // _ROWS + 1)
    shape = (*grid.shape[:-2], panels, tiles, length(minimum(columns, width)))
    return Grid((*batch, panel, tile, lane), shape, (inner,))


def _is_product(fold: Fold, row: Symbol) -> bool:
    return fold.function == "fma" and row not in free_in((fold.stop, fold.terms[1]))
