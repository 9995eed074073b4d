"""Fuse a reduction along rows with the grids around it, so that a row is used while it is cached.

Grids that share their leading axes, and whose rows depend only on one another, become one grid of
those axes. Its body takes one row through all the steps, and subgroups.py gives it its lanes.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

from vyre.array.sizes import Shape, Size, less, size
from vyre.lower.dependence import Dependence, accesses, commute
from vyre.lower.expressions import Buffer, Fold, Invoke, Reduce, free_in, length
from vyre.lower.schedule import is_small
from vyre.lower.search import Search
from vyre.lower.siblings import contract_temporaries, is_within_limits
from vyre.lower.slots import users_of, with_own_scalars
from vyre.lower.statements import (
    Block,
    Define,
    Grid,
    Statement,
    Store,
    Substitution,
    either,
    rehomed,
    with_blocks,
)
from vyre.lower.subgroups import MAX_ROW_ON_GPU, row_totals, with_subgroups

_REACH = 12


def fuse_rows(block: Block, search: Search, is_gpu: bool) -> Block:
    fused = _fused(block, search)
    return _with_lanes(contract_temporaries(fused), is_gpu) if _has_rows(fused) else block


def _has_rows(block: Block) -> bool:
    return any(row_totals(s) if isinstance(s, Grid) else _has_rows(s.inner) for s in block)


def _fused(block: Block, search: Search) -> Block:
    done: list[Statement] = []
    for old in block:
        if isinstance(old, Grid):
            _add(old, done, search)
        else:
            done.append(old if is_small(old) else with_blocks(old, lambda b: _fused(b, search)))
    return tuple(done)


def _add(grid: Grid, done: list[Statement], search: Search) -> None:
    """Append it, after taking in the recent grids that it can be fused with."""
    passed: list[Statement] = []
    while done and len(passed) < _REACH:
        other = done.pop()
        is_free = isinstance(other, Grid) and all(commute(other, each) for each in passed)
        if isinstance(other, Grid) and is_free and (both := _joined(other, grid, search)):
            grid = both
        else:
            passed.insert(0, other)
    done += *passed, grid


def _joined(first: Grid, second: Grid, search: Search) -> Grid | None:
    if not any(buffer.shape for buffer in first.buffers & second.buffers):
        return None
    anchor = first if row_totals(first) else second
    if not (totals := row_totals(anchor)):
        return None
    count, place = totals[0].count, tuple(map(size, anchor.axes))
    parts = [_as_row(grid, anchor.shape, place, count) for grid in (first, second)]
    if not all(parts) or search.spend():
        return None
    earlier, later = (Grid(anchor.axes, anchor.shape, part) for part in parts)
    both = Grid(anchor.axes, anchor.shape, earlier.body + later.body)
    is_possible = keeps_to_rows(earlier, later) and row_totals(both) and is_within_limits(both)
    return both if is_possible else None


def keeps_to_rows(earlier: Grid, later: Grid) -> bool:
    """Of two grids with the same axes: whether each place depends only on itself."""
    dependence = Dependence([earlier, later], {})
    pairs = product(dict.fromkeys(accesses(earlier)), dict.fromkeys(accesses(later)))
    clashes = ((a, b) for a, b in pairs if a.buffer is b.buffer and (a.is_write or b.is_write))
    return all(dependence.meet_only_at_same(a, b, earlier.axes) for a, b in clashes)


def _as_row(grid: Grid, kept: Shape, place: Sequence[Size], count: Size) -> Block:
    """What the grid does at one place in `kept`, or nothing if it has another form."""
    body = grid.body
    if grid.shape == (*kept, count):
        stores = (s for s in body if isinstance(s, Store) and s.indices)
        has_loops = any(isinstance(expr, Reduce | Fold | Invoke) for expr in grid.expressions)
        if has_loops or any(grid.axes[-1] not in free_in(s.indices[-1]) for s in stores):
            return ()
        body = (Grid(grid.axes[-1:], (count,), body),)
    elif grid.shape != kept:
        return ()
    return Substitution(dict(zip(grid.axes, place, strict=False)))(body)


def _with_lanes(whole: Block, is_gpu: bool) -> Block:
    users = users_of(whole)

    def visit(block: Block) -> Block:
        result: list[Statement] = []
        for old in block:
            if is_small(old):
                result.append(old)
            elif not isinstance(old, Grid):
                result.append(with_blocks(old, visit))
            elif row_totals(old):
                made = (s.buffer for s in result if isinstance(s, Define))
                fresh = [b for b in made if b in old.writes and users[b][1] is old]
                grid, gone = _in_place(old, fresh, [b for b in fresh if len(users[b]) == 2])
                result = [s for s in result if not (isinstance(s, Define) and s.buffer in gone)]
                result += _on_gpu(grid) if is_gpu else with_subgroups(grid)
            else:
                result.append(old)
        return tuple(result)

    return visit(whole)


def _on_gpu(grid: Grid) -> Block:
    """Very long rows may be few, so they get a launch for each step and each pass."""
    is_long = less(MAX_ROW_ON_GPU, length(row_totals(grid)[0].count))
    return either(is_long, _apart(grid), with_subgroups(grid, is_gpu=True))


def _apart(grid: Grid) -> Block:
    scalars = (step.buffer for step in grid.body if isinstance(step, Define))
    homes = {scalar: Buffer(scalar.element, grid.shape, "totals") for scalar in scalars}
    steps: list[Statement] = []
    for step in rehomed(grid, homes, lambda *_: tuple(map(size, grid.axes))).body:
        if isinstance(step, Grid) and free_in(step.shape).isdisjoint({*grid.axes, *homes.values()}):
            step = with_own_scalars(Grid(grid.axes + step.axes, grid.shape + step.shape, step.body))
        elif not isinstance(step, Define):
            step = with_own_scalars(Grid(grid.axes, grid.shape, (step,)))
        steps.append(step)
    return tuple(steps)


def _in_place(grid: Grid, fresh: list[Buffer], own: list[Buffer]) -> tuple[Grid, set[Buffer]]:
    """An array that only this grid uses is kept in a new one, which a later step fills from it."""
    gone: set[Buffer] = set()
    for source in (buffer for buffer in own if buffer.is_temporary):
        last = max(k for k, step in enumerate(grid.body) if source in step.buffers)
        step = grid.body[last]
        store = step.body[0] if isinstance(step, Grid) and len(step.body) == 1 else None
        if not isinstance(store, Store) or (target := store.buffer) is source:
            continue
        is_alike = (target.element, target.shape) == (source.element, source.shape)
        is_unused = target in fresh and not any(target in s.buffers for s in grid.body[:last])
        is_own = all(a.indices == store.indices for a in accesses(step) if a.buffer is source)
        if is_alike and is_unused and is_own:
            grid = rehomed(grid, {source: target})
            gone.add(source)
    return grid, gone
