"""Decide what each launch runs.

Afterwards every grid that the host meets is one kernel, and one without axes is a serial kernel:
a single invocation that runs small statements, loops and branches included. The loops and branches
that remain are the host's, around launches.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from vyre.array.orders import COLUMNS
from vyre.array.sizes import Size, Symbol, less
from vyre.lower.columns import down_columns, outer_axes
from vyre.lower.dependence import commute, ranges_of
from vyre.lower.expressions import (
    Either,
    Expr,
    Load,
    Reduce,
    apply,
    as_expr,
    free_in,
    is_below,
    length,
    subexpressions,
)
from vyre.lower.host import is_on_host
from vyre.lower.reductions import as_block, as_loops, as_passes, as_row, has_free_order, is_short
from vyre.lower.slots import host_steps
from vyre.lower.statements import (
    Barrier,
    Block,
    Branch,
    Check,
    Define,
    Grid,
    Launch,
    Loop,
    Move,
    Statement,
    Store,
    Substitution,
    assign,
    either,
    variable,
    walk,
    with_blocks,
)

# So many elements take about as long in one invocation as a launch does.
_SMALL = 64
# The expressions and statements of one serial kernel.
MAX_SERIAL = 1500
# On a GPU, the totals of the first pass down shorter columns would add much to the bytes moved.
_TALL = 256


def split_reductions(block: Block, is_gpu: bool) -> Block:
    """Give a grid to each pass of a reduction, unless it is in a small loop or a wide grid."""
    result: list[Statement] = []
    for statement in block:
        if isinstance(statement, Loop | Branch) and not is_small(statement):
            result.append(with_blocks(statement, lambda inner: split_reductions(inner, is_gpu)))
        elif isinstance(statement, Grid | Store):
            result += _split(statement, is_gpu)
        else:
            result.append(statement)
    return tuple(result)


def _split(statement: Grid | Store, is_gpu: bool) -> list[Statement]:
    grid = statement if isinstance(statement, Grid) else Grid((), (), (statement,))
    if len(grid.body) != 1 or not isinstance(grid.body[0], Store):
        return [statement]
    before: list[Statement] = []
    inner = ranges_of(grid).keys() - set(grid.axes)

    totals = [e for e in grid.expressions if isinstance(e, Reduce) and not is_short(e.count)]
    if not is_gpu and grid.axes and len({total.count for total in totals}) == 1:
        is_even = free_in(totals[0].count).isdisjoint(grid.axes)
        if is_even and all(not t.free & inner and outer_axes(t, grid) is not None for t in totals):
            return list(down_columns(grid, totals))

    counts: set[Size] = set()  # Of the reductions down columns that were split.

    def split(expr: Expr) -> Expr | None:
        if not isinstance(expr, Reduce) or is_short(expr.count) or expr.free & inner:
            return None
        is_along_rows = _is_along_rows(expr, grid.axes, is_gpu)
        has_work_enough = len(grid.axes) > 1 and not is_along_rows and not is_gpu
        if free_in(expr.count) & set(grid.axes) or has_work_enough:
            return None
        counts.update([] if is_along_rows else [expr.count])
        passes, total = as_passes(expr, grid.axes, grid.shape, is_along_rows, is_gpu)
        before.extend(passes)
        return total

    remainder = Substitution({}, split)(statement)
    if not is_gpu or len(counts) != 1 or {total.count for total in totals} != counts:
        return [*before, remainder]
    is_tall = less(_TALL, length(counts.pop()))
    return list(either(is_tall, (*before, remainder), (_within_one_block(statement, totals),)))


def _within_one_block(statement: Statement, totals: Sequence[Reduce]) -> Statement:
    def shortened(expr: Expr) -> Expr | None:
        if not (isinstance(expr, Reduce) and expr in totals):
            return None
        total = Reduce(expr.function, expr.index, expr.count, copy(expr.term), expr.origin)
        if has_free_order(total):
            return as_row(total)
        return Either(is_below(COLUMNS, length(total.count)), as_block(total), as_row(total))

    copy = Substitution({}, shortened)
    return copy(statement)


def _is_along_rows(reduce: Reduce, axes: Sequence[Symbol], is_gpu: bool) -> bool:
    """Whether its own index is the one that more of its arrays hold in neighbouring elements."""
    loads = (e for e in subexpressions(reduce.term) if isinstance(e, Load) and e.indices)
    lasts = [free_in(load.indices[-1]) for load in loads]
    across = max((sum(axis in last for last in lasts) for axis in axes), default=0)
    margin = len(axes) > 1 and not is_gpu
    return not across or sum(reduce.index in last for last in lasts) > across + margin


def is_small(statement: Statement) -> bool:
    """Whether no step of it is worth a launch of its own."""
    if len(statement.expressions) > MAX_SERIAL:
        return False
    # A length that changes from step to step is that of a row of a triangle or a sparse matrix.
    changing = {*ranges_of(statement), *statement.writes}
    for inner in statement.walk():
        if isinstance(inner, Launch | Move | Barrier) or (
            isinstance(inner, Define) and inner.buffer.shape
        ):
            return False
        if isinstance(inner, Grid) and (inner.writes or not free_in(inner.shape) & changing):
            lengths = [n.constant for n in inner.shape]
            if None in lengths or prod(n or 0 for n in lengths) > _SMALL:
                return False
    counts = (expr.count for expr in statement.expressions if isinstance(expr, Reduce))
    return all(
        count.constant <= _SMALL if count.constant is not None else free_in(count) & changing
        for count in counts
    )


def _uses_index(loop: Loop) -> bool:
    return any(loop.index in free_in(inner.operands) for inner in walk(loop.body))


def count_on_device(block: Block) -> Block:
    """Fold a `while` loop's limit into its flag, if that is all that its index is for."""
    result: list[Statement] = []
    for old in block:
        loop = old if isinstance(old, Grid) else with_blocks(old, count_on_device)
        if not isinstance(loop, Loop) or loop.overrun or _uses_index(loop):
            result.append(loop)
        elif loop.condition and loop.count:
            left, setup = variable(as_expr(loop.count))
            goes_on = apply("and", loop.condition, apply("lt", as_expr(0), left))
            flag, first = variable(goes_on)
            step = assign(left, apply("sub", left, as_expr(1))), assign(flag, goes_on)
            result += *setup, *first, Loop(loop.index, None, loop.body + step, flag)
        else:
            result.append(loop)
    return tuple(result)


def is_steady(loop: Loop) -> bool:
    """Whether the host would do just the same in every iteration, and has only flags to test."""
    is_unlimited = loop.count is None or (loop.overrun and is_on_host(loop.count))
    if not (loop.condition and is_unlimited) or _uses_index(loop):
        return False
    for step in host_steps(loop.body):
        asked = step.grid if type(step) is Launch else step.operands
        if isinstance(step, Loop) and is_steady(step):
            asked = ()
        if isinstance(step, Move) or (isinstance(step, Define) and not step.buffer.is_temporary):
            return False
        if not is_on_host((tuple(buffer.shape for buffer in step.buffers), asked)):
            return False
    return True


def group_serial(block: Block) -> Block:
    """Gather small statements into serial kernels. A large one passes them if it can."""
    result: list[Statement] = []
    group: list[Statement] = []

    def finish() -> None:
        is_idle = all(isinstance(statement, Define) for statement in group)
        result.extend(group if is_idle else [Grid((), (), tuple(group))])
        group.clear()

    for statement in block:
        is_free = all(commute(member, statement) for member in group)
        if isinstance(statement, Check) and is_free and is_on_host(statement.operands):
            result.append(statement)
        elif isinstance(statement, Store | Check) or is_small(statement):
            if sum(len(each.expressions) + 1 for each in (*group, statement)) > MAX_SERIAL:
                finish()
            group.append(statement)
        else:
            if not is_free:
                finish()
            is_grid = isinstance(statement, Grid)
            result.append(statement if is_grid else with_blocks(statement, group_serial))
    finish()
    return tuple(result)


def expand_reductions(block: Block) -> Block:
    """The reductions that were not split become loops."""

    def expand(expr: Expr) -> Expr | None:
        if not isinstance(expr, Reduce):
            return None
        return as_loops(Reduce(expr.function, expr.index, expr.count, copy(expr.term), expr.origin))

    copy = Substitution({}, expand)
    return copy(block)
