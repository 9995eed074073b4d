"""Arrange a grid's axes for a launch, which has at most three and runs lanes along the last."""

from __future__ import annotations

from vyre.array.sizes import Atom, Call, Size, Symbol, less, maximum, minimum, product, size
from vyre.array.views import flat_index, unflattened
from vyre.ir import ops
from vyre.lower.dependence import Access, accesses, ranges_of
from vyre.lower.expressions import Buffer, Index, Invoke, Length, Window, free_in, is_below, length
from vyre.lower.statements import (
    Barrier,
    Block,
    Branch,
    Grid,
    Statement,
    Store,
    Substitution,
    with_blocks,
)

_MAX_RANK = 3
_MIN_ROW = 16


def arrange_grids(block: Block, is_gpu: bool) -> Block:
    def visit(old: Statement) -> Statement:
        if not isinstance(old, Grid):
            return with_blocks(old, lambda inner: arrange_grids(inner, is_gpu))
        grid = _arranged(old)
        return grid if is_gpu or has_subgroups(grid) else _within_rank(_cut_at_rows(grid))

    return tuple(map(visit, block))


def _cut_at_rows(grid: Grid) -> Grid:
    """Lanes that divide their positions to find a row must gather, so rows get an axis."""
    calls = [
        call
        for call in (remaining_divisions(grid) if grid.axes else ())
        if call.left == size(grid.axes[-1])
        and free_in(call.right).isdisjoint({*ranges_of(grid), *grid.writes})
        if call.right.constant is None or call.right.constant >= _MIN_ROW
    ]
    if not calls:
        return grid
    # The longest rows come first, and the divisions that remain then find rows within them.
    call = max(calls, key=lambda c: (sum(c.right.divided(d.right)[1] == 0 for d in calls), c.key))
    row, column, count, width = Symbol(), Symbol(), grid.shape[-1], call.right
    place = size(row) * width + column
    body = Substitution({grid.axes[-1]: place}, calls={call: size(row)})(grid.body)
    if count.divided(width)[1] != 0:
        body = (Branch(is_below(column, length(count - size(row) * width)), body),)
    # A division by zero gives zero, so then there is one row.
    columns = length(minimum(width, count) + less(width, 1) * (count - width))
    shape = length((count - 1) // maximum(columns, 1) + 1), columns
    return _cut_at_rows(Grid((*grid.axes[:-1], row, column), (*grid.shape[:-1], *shape), body))


def has_subgroups(grid: Grid) -> bool:
    """Whether its last axis is the invocations of a workgroup, which a barrier says."""
    return any(isinstance(statement, Barrier) for statement in grid.body)


def _arranged(grid: Grid) -> Grid:
    if len(grid.axes) < 2:
        return grid
    if has_subgroups(grid):
        return _within_rank(grid)
    grid = _in_order_of_memory(grid)
    flat = _merged(grid, len(grid.axes))
    if not any(flat.axes[0] in free_in(call) for call in remaining_divisions(flat)):
        return flat
    return _within_rank(grid)


def _within_rank(grid: Grid) -> Grid:
    surplus = len(grid.axes) - _MAX_RANK
    return _merged(grid, surplus + 1) if surplus > 0 else grid


def _in_order_of_memory(grid: Grid) -> Grid:
    store = next((s for s in grid.body if isinstance(s, Store) and s.indices), None)
    if store is None:
        return grid
    used = [free_in(index) for index in store.indices]

    def depth(pair: tuple[Symbol, Size]) -> int:
        return max((k for k, symbols in enumerate(used) if pair[0] in symbols), default=-1)

    axes, shape = zip(*sorted(zip(grid.axes, grid.shape, strict=True), key=depth), strict=True)
    return Grid(axes, shape, grid.body)


def _merged(grid: Grid, count: int) -> Grid:
    """With one axis in place of the first `count`."""
    axis, shape = Symbol(), grid.shape[:count]
    places = dict(zip(grid.axes, unflattened(shape, size(axis)), strict=False))
    lengths = (length(product(shape)), *grid.shape[count:])
    return Grid((axis, *grid.axes[count:]), lengths, Substitution(places)(grid.body))


def divisions(*sizes: Size) -> set[Call]:
    """Those that are in the sizes themselves, or in the lengths that they mention."""
    pending = list(sizes)
    seen: set[Atom] = set()
    while pending:
        seen |= (atoms := pending.pop().atoms - seen)
        for atom in atoms:
            if isinstance(atom, Call):
                pending += atom.left, atom.right
            elif isinstance(atom, Length):
                pending.append(atom.size)
    return {atom for atom in seen if isinstance(atom, Call) and atom.function == "floordiv"}


def flat_place(access: Access) -> Size | None:
    """Its position in C order, if that is where the element is."""
    if access.indices is None or not access.buffer.is_dense:
        return None
    return flat_index(access.buffer.shape, access.indices)


def remaining_divisions(statement: Statement) -> set[Call]:
    """Those that finding its elements takes, even where arrays are seen with one axis."""
    places: list[Size] = []
    for access in accesses(statement):
        flat = flat_place(access)
        places += (access.indices or ()) if flat is None else (flat,)
    for expr in statement.expressions:
        if isinstance(expr, Invoke) and _uses_ids(expr):
            places += expr.ids
        elif isinstance(expr, Index):
            places.append(expr.size)
    return divisions(*places)


def _uses_ids(invoke: Invoke) -> bool:
    """For more than to index its own elements."""
    pairs = zip(invoke.kernel.params, invoke.operands, strict=True)
    own = {param for param, operand in pairs if not isinstance(operand, Buffer | Window)}
    for op in invoke.kernel.body.walk():
        is_own = op.code in (ops.LOAD, ops.STORE) and op.args[0] in own
        used = op.args[1 + op.args[0].array.rank :] if is_own else op.args
        yields = (value for region in op.regions for value in region.yields)
        if any(value.made_by(ops.GLOBAL_ID) for value in (*used, *yields)):
            return True
    return False
