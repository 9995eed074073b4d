"""Move a loop inside the one grid that is its body, so that an invocation takes every step.

That is right if no invocation touches another's elements. It pays if the loop runs along the rows
of its arrays, or keeps to the same elements, which then stay in registers.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from vyre.lower.dependence import Access, Dependence, accesses, can_fault
from vyre.lower.expressions import Buffer, Load, free_in, is_positive
from vyre.lower.grids import has_subgroups
from vyre.lower.host import is_on_host
from vyre.lower.schedule import is_small
from vyre.lower.slots import private_to
from vyre.lower.statements import (
    Atomic,
    Block,
    Branch,
    Define,
    Grid,
    Loop,
    Statement,
    Store,
    rehomed,
    with_blocks,
)


def sink_loops(block: Block, is_gpu: bool) -> Block:
    def visit(old: Statement) -> Statement:
        if isinstance(old, Grid) or is_small(old):
            return old
        new = with_blocks(old, lambda inner: sink_loops(inner, is_gpu))
        return (isinstance(new, Loop) and _sunk(new, is_gpu)) or new

    return tuple(map(visit, block))


def _sunk(loop: Loop, is_gpu: bool) -> Statement | None:
    if loop.count is None or loop.condition or len(loop.body) != 1 or can_fault(loop):
        return None
    grid = loop.body[0]
    if not isinstance(grid, Grid) or not grid.axes or has_subgroups(grid):
        return None
    if loop.index in free_in(grid.shape) or not is_on_host((grid.shape, loop.count)):
        return None
    private, touches = private_to(grid), defaultdict[Buffer, dict[Access, None]](dict)
    for access in accesses(grid):
        if access.buffer not in private:
            touches[access.buffer][access] = None
    written = [list(same) for buffer, same in touches.items() if buffer in grid.writes]
    dependence = Dependence([loop], {})
    pairs = ((a, b) for same in written for a in same if a.is_write for b in same)
    if not all(dependence.meet_only_at_same(a, b, grid.axes) for a, b in pairs):
        return None
    if not is_gpu and _walks_columns([a for same in touches.values() for a in same], loop, grid):
        return None
    held = {
        first.buffer: first.indices
        for first, *others in written
        if first.indices and all(other.indices == first.indices for other in others)
        if free_in(first.indices).isdisjoint({*dependence.inner.keys() - grid.axes, *grid.writes})
        if all(s in grid.body and type(s) is not Atomic for s in _stores(grid, first.buffer))
    }
    scalars = {buffer: Buffer(buffer.element) for buffer in held}
    body = (
        *map(Define, scalars.values()),
        *(Store(scalars[b], (), Load(b, at)) for b, at in held.items() if b in grid.reads),
        replace(loop, body=rehomed(grid, scalars, lambda *_: ()).body),
        *(Store(b, at, Load(scalars[b], ())) for b, at in held.items()),
    )
    return Branch(is_positive(loop.count), (replace(grid, body=body),), is_ours=True)


def _stores(grid: Grid, buffer: Buffer) -> list[Statement]:
    return [each for each in grid.walk() if buffer in each.targets]


def _walks_columns(touches: list[Access], loop: Loop, grid: Grid) -> bool:
    """A processor fetches ahead along rows, but not down the columns of an array."""
    moving = [
        a.indices
        for a in touches
        if a.indices and {loop.index, grid.axes[-1]} <= free_in(a.indices)
    ]
    return 2 * sum(loop.index not in free_in(indices[-1]) for indices in moving) > len(moving)
