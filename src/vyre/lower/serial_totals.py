"""A serial kernel's sums: one loop over the terms, with the 32 columns' totals in a local array.

Walking down each column in turn would start a loop for every few terms, and read them out of order.
"""

from __future__ import annotations

from collections.abc import Callable

from vyre.array.orders import COLUMNS, ROWS
from vyre.array.sizes import Size, Symbol, minimum, size
from vyre.ir.types import BOOL
from vyre.lower.dependence import ranges_of
from vyre.lower.expressions import (
    Buffer,
    Either,
    Expr,
    Load,
    Reduce,
    apply,
    as_expr,
    as_size,
    is_below,
    length,
    number,
)
from vyre.lower.reductions import (
    BLOCK,
    PASSES,
    blocks_in,
    fold,
    has_free_order,
    later_passes,
    start_of,
)
from vyre.lower.statements import (
    Block,
    Branch,
    Define,
    Grid,
    Loop,
    Statement,
    Store,
    Substitution,
    assign,
    repeat,
    variable,
    with_blocks,
)


def sum_serially(block: Block) -> Block:
    return tuple(
        with_blocks(s, sum_serially) if not isinstance(s, Grid) else s if s.axes else _kernel(s)
        for s in block
    )


def _kernel(grid: Grid) -> Grid:
    arrays: list[Buffer] = []

    def visit(block: Block) -> Block:
        result: list[Statement] = []
        for old in block:
            totals: dict[Expr, Expr] = {}
            for reduce in _sums_in(old):
                totals[reduce], steps = _summed(Substitution({}, totals.get)(reduce), arrays)
                result += steps
            result.append(Substitution({}, totals.get)(old) if totals else with_blocks(old, visit))
        return tuple(result)

    body = visit(grid.body)
    return Grid((), (), (*map(Define, arrays), *body))


def _sums_in(statement: Statement) -> list[Reduce]:
    """Those that it is sure to compute, once. One that is inside another comes first."""
    if not isinstance(statement, Store) or any(type(e) is Either for e in statement.expressions):
        return []
    inner = ranges_of(statement).keys()
    found = (e for e in statement.expressions if isinstance(e, Reduce) and not has_free_order(e))
    return sorted((e for e in found if inner.isdisjoint(e.free)), key=lambda e: e.key)


def _summed(reduce: Reduce, arrays: list[Buffer]) -> tuple[Expr, Block]:
    function, count, start = (
        reduce.function,
        length(reduce.count),
        start_of(reduce.function, reduce.type),
    )
    # The first 32 are the current block's totals. Each later pass keeps 32 more.
    arrays.append(totals := Buffer(reduce.type, (size(COLUMNS * PASSES),)))
    blocks, (total, setup) = blocks_in(count), variable(start)

    def term(k: Size) -> Expr:
        return Substitution({reduce.index: k})(reduce.term)

    def at(column: Size, level: Size | int = 0) -> Load:
        return Load(totals, (column + level * COLUMNS,))

    def add(to: Expr, value: Expr) -> Statement:
        return assign(to, apply(function, to, value), reduce.origin)

    def each_column(step: Callable[[Size], Statement]) -> Statement:
        return repeat(size(COLUMNS), lambda column: [step(column)])

    def carried(block: Size) -> tuple[Expr, Block]:
        """The totals go up through the passes as a carry does through the digits of `block`."""
        level, (is_through, first) = Symbol(), variable(number(BOOL, True))
        digits, second = variable(as_expr(block))
        digit, own = apply("and", digits, as_expr(ROWS - 1)), size(level) + 1
        is_last = apply("or", apply("eq", digit, as_expr(ROWS - 1)), is_below(blocks - 2, block))
        step = (
            Branch(is_below(0, as_size(digit)), (each_column(lambda c: add(at(c), at(c, own))),)),
            each_column(lambda c: assign(at(c, own), at(c))),
            assign(is_through, is_last),
            assign(digits, apply("floordiv", digits, as_expr(ROWS))),
        )
        return is_through, (*first, *second, Loop(level, later_passes(blocks), step, is_through))

    def one_block(block: Size) -> Block:
        first, (is_through, carry) = length(block * BLOCK), carried(block)

        left = length(minimum(count - first, BLOCK))
        rows = length(left // COLUMNS)

        def one_row(row: Size, columns: Size) -> Statement:
            start = length(first + row * COLUMNS)
            return repeat(columns, lambda c: [add(at(c), term(start + c))])

        return (
            each_column(lambda c: assign(at(c), start)),
            repeat(rows, lambda row: [one_row(row, size(COLUMNS))]),
            one_row(rows, length(left - rows * COLUMNS)),
            *carry,
            Branch(is_through, (each_column(lambda c: add(total, at(c))),)),
        )

    short = assign(total, fold(function, count, term), reduce.origin)
    return total, (*setup, Branch(is_below(COLUMNS, count), (repeat(blocks, one_block),), (short,)))
