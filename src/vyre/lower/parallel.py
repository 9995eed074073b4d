"""Turn loops whose iterations are independent into grids, from the innermost outward."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from types import MappingProxyType

from vyre.array.sizes import maximum
from vyre.lower.dependence import Access, Dependence, Ranges, accesses, can_fault
from vyre.lower.expressions import Buffer, free_in
from vyre.lower.statements import Block, Define, Grid, Loop, Move, Statement, Store, with_blocks


def parallelise(block: Block, ranges: Ranges = MappingProxyType({})) -> Block:
    result: list[Statement] = []
    for statement in block:
        if isinstance(statement, Loop):
            inside = {**ranges, statement.index: statement.count}
            body = parallelise(statement.body, inside)
            result += _as_grids(replace(statement, body=body), ranges)
        elif isinstance(statement, Grid):
            result.append(statement)
        else:
            result.append(with_blocks(statement, lambda arm: parallelise(arm, ranges)))
    return tuple(result)


def _as_grids(loop: Loop, ranges: Ranges) -> Block:
    if loop.count is None or loop.condition or not is_independent(loop, ranges):
        return (loop,)
    is_length = any(loop.count in buffer.shape for buffer in loop.buffers)
    count = loop.count if is_length else maximum(loop.count, 0)
    grids = [Grid((), (), (s,)) if isinstance(s, Store) else s for s in loop.body]
    boxes = [g for g in grids if isinstance(g, Grid) and _is_steady(g, loop)]
    if len(boxes) == len(grids):
        return tuple(Grid((loop.index, *g.axes), (count, *g.shape), g.body) for g in boxes)
    # One invocation runs a whole iteration, which is too much if that has a grid of many axes.
    if all(len(inner.axes) <= 1 for inner in loop.walk() if isinstance(inner, Grid)):
        return (Grid((loop.index,), (count,), loop.body),)
    return (loop,)


def _is_steady(grid: Grid, loop: Loop) -> bool:
    return free_in(grid.shape).isdisjoint({loop.index, *loop.writes})


def is_independent(loop: Loop, ranges: Ranges) -> bool:
    """A loop that can fault is not, since later iterations must then leave no trace."""
    private = {inner.buffer for inner in loop.walk() if isinstance(inner, Define)}
    if any(isinstance(inner, Move) for inner in loop.walk()) or can_fault(loop):
        return False
    if any(buffer.shape for buffer in private):
        return False
    touches: defaultdict[Buffer, dict[Access, None]] = defaultdict(dict)
    for access in accesses(loop):
        if access.buffer in loop.writes and access.buffer not in private:
            touches[access.buffer][access] = None
    dependence = Dependence([loop], ranges)
    return all(
        dependence.meet_only_at_same(a, b, [loop.index]) or dependence.are_apart(a, b)
        for same in touches.values()
        for a in same
        for b in same
        if a.is_write
    )
