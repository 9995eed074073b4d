"""Give a loop on arrays a second form, one serial kernel, for when those arrays are tiny."""

from __future__ import annotations

from dataclasses import replace

from vyre.array.sizes import ONE, ZERO, Size, less, minimum
from vyre.lower.dependence import ranges_of
from vyre.lower.expressions import Buffer, Fold, Load, Reduce, free_in, is_positive
from vyre.lower.host import is_on_host
from vyre.lower.schedule import MAX_SERIAL, is_small
from vyre.lower.slots import host_steps, users_of
from vyre.lower.statements import (
    Block,
    Branch,
    Define,
    Grid,
    Launch,
    Loop,
    Move,
    Statement,
    Store,
    over,
    rehomed,
    walk,
    with_blocks,
)

# A launch takes about as long as so many scalar operations, and a term of a sum as the second.
_LAUNCH, _TERM = 250, 4
_LARGE = 1 << 12  # No length counts for more, so that the estimate cannot overflow.


def with_tiny_forms(whole: Block) -> Block:
    users = users_of(whole)

    def visit(old: Statement) -> Statement:
        if isinstance(old, Grid) or is_small(old):
            return old
        if isinstance(old, Loop):
            steps = set(old.walk())
            own = [b for s in old.walk() for b in s.targets if steps.issuperset(users[b])]
            own = [buffer for buffer in dict.fromkeys(own) if buffer.is_temporary]
            if _can_be_serial(old, own) and (is_tiny := _is_tiny(old) * _can_start(old, own)) != 0:
                return Branch(is_positive(is_tiny), _serial(old, own), (old,), is_ours=True)
        return with_blocks(old, lambda block: list(map(visit, block)))

    return tuple(map(visit, whole))


def _terms(statement: Statement) -> list[Size]:
    sums = (expr for expr in statement.expressions if isinstance(expr, Fold | Reduce))
    return [each.stop if isinstance(each, Fold) else each.count for each in sums]


def _can_be_serial(loop: Loop, own: list[Buffer]) -> bool:
    """`own` are the buffers that nothing outside it uses. No size may change from step to step."""
    steps = list(loop.walk())
    grids = [step for step in steps if isinstance(step, Grid)]
    for step in steps:
        if isinstance(step, Launch) or (isinstance(step, Define) and step.buffer not in own):
            return False
        if isinstance(step, Move):
            has_memory = step.target in own or any(step.target in grid.reads for grid in grids)
            if step.source.shape != step.target.shape or not has_memory:
                return False
    sizes = *_terms(loop), *(each.shape for each in grids), *(each.shape for each in own)
    is_steady = is_on_host(sizes) and free_in(sizes).isdisjoint(ranges_of(loop))
    is_flat = not any(isinstance(step, Loop) for step in walk(grids))
    return is_steady and is_flat and is_on_host(loop.count) and len(loop.expressions) <= MAX_SERIAL


def _is_tiny(loop: Loop) -> Size:
    """1 if scalar code would be quicker than launches, and otherwise 0."""
    steps, work = [s for s in host_steps(loop.body) if isinstance(s, Grid | Store)], ZERO
    for step in steps:
        cells = ONE
        for count in step.shape if isinstance(step, Grid) else ():
            cells = minimum(cells * minimum(count, _LARGE), _LARGE)
        terms = sum((minimum(count, _LARGE) for count in _terms(step)), ZERO)
        work += cells * (terms * _TERM + len(step.expressions))
    return less(work, _LAUNCH * sum(isinstance(s, Grid) or bool(_terms(s)) for s in steps))


def _can_start(loop: Loop, own: list[Buffer]) -> Size:
    """The kernel takes all its arrays at once, and some may make sense only if their step runs."""
    least = loop.count - 1 if loop.count is not None else ZERO
    for count in dict.fromkeys(count for buffer in own for count in buffer.shape):
        least = minimum(least, count)
    return less(-1, least)


def _serial(loop: Loop, own: list[Buffer]) -> Block:
    def flat(block: Block) -> Block:
        result: list[Statement] = []
        for old in block:
            if isinstance(old, Move):
                result += _copy(old.source, old.target)
            elif not (isinstance(old, Define) and old.buffer.shape):
                result.append(with_blocks(old, flat))
        return tuple(result)

    homes = {old: replace(old) for old in own}
    arrays = (Define(home) for home in homes.values() if home.shape)
    return *arrays, rehomed(Grid((), (), flat((loop,))), homes)


def _copy(source: Buffer, target: Buffer) -> Block:
    return over(source.shape, lambda at: [Store(target, at, Load(source, at))])
