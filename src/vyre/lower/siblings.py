"""Merge nearby grids of one shape, and keep in registers what then stays inside one."""

from __future__ import annotations

from vyre.array.sizes import size
from vyre.lower.dependence import Dependence, accesses, commute, faults_clash
from vyre.lower.expressions import Buffer, Expr, Load
from vyre.lower.host import is_on_host
from vyre.lower.slots import users_of
from vyre.lower.statements import (
    Block,
    Check,
    Define,
    Grid,
    Statement,
    Store,
    Substitution,
    with_blocks,
)

_MAX_EXPRESSIONS, _MAX_BUFFERS = 400, 16
_REACH = 12


def merge_siblings(block: Block) -> Block:
    result: list[Statement] = []
    for statement in block:
        if not (isinstance(statement, Grid) and _join_earlier(statement, result)):
            is_grid = isinstance(statement, Grid)
            result.append(statement if is_grid else with_blocks(statement, merge_siblings))
    return tuple(result)


def _join_earlier(grid: Grid, earlier: list[Statement]) -> bool:
    """Merge it into a recent grid. The definitions and checks that it needs move up with it."""
    moved: list[Statement] = []
    passed: list[Statement] = []
    for place in range(len(earlier) - 1, max(len(earlier) - _REACH, 0) - 1, -1):
        other = earlier[place]
        if isinstance(other, Grid) and all(commute(other, each) for each in moved):
            if merged := _merged(other, grid):
                earlier[place:] = [*moved[::-1], merged, *passed[::-1]]
                return True
        if all(commute(other, each) for each in (grid, *moved)):
            passed.append(other)
        elif _is_for_host(other):
            moved.append(other)
        else:
            break
    return False


def _is_for_host(statement: Statement) -> bool:
    is_check = isinstance(statement, Check) and is_on_host(statement.operands)
    return is_check or (isinstance(statement, Define) and bool(statement.buffer.shape))


def _merged(first: Grid, second: Grid) -> Grid | None:
    if first.shape != second.shape or faults_clash(first, second):
        return None
    # A check guards all that follows it, and not only the same invocation.
    if any(isinstance(inner, Check) for inner in first.walk()):
        return None
    body = Substitution(dict(zip(second.axes, map(size, first.axes), strict=True)))(second.body)
    both = Grid(first.axes, first.shape, first.body + body)
    if len(both.expressions) > _MAX_EXPRESSIONS or len(both.buffers) > _MAX_BUFFERS:
        return None
    dependence = Dependence([both], {})
    later = dict.fromkeys(accesses(Grid(first.axes, first.shape, body)))
    is_safe = all(
        dependence.meet_only_at_same(a, b, first.axes) or dependence.are_apart(a, b)
        for a in dict.fromkeys(accesses(first))
        for b in later
        if a.buffer is b.buffer and (a.is_write or b.is_write)
    )
    return both if is_safe else None


def contract_temporaries(block: Block) -> Block:
    """An array that one grid writes and then reads, always at the same place, becomes a scalar."""
    users = users_of(block)
    gone: set[Buffer] = set()

    def visit(block: Block) -> Block:
        defined = {s.buffer for s in block if isinstance(s, Define) and len(users[s.buffer]) == 2}
        changed = [
            _contracted(s, defined, gone) if isinstance(s, Grid) else with_blocks(s, visit)
            for s in block
        ]
        return tuple(s for s in changed if not (isinstance(s, Define) and s.buffer in gone))

    return visit(block)


def _contracted(grid: Grid, candidates: set[Buffer], gone: set[Buffer]) -> Grid:
    touches, scalars = list(accesses(grid)), dict[Buffer, Buffer]()
    read: set[Buffer] = set()
    for statement in grid.body:
        read |= statement.reads
        if isinstance(statement, Store) and statement.buffer not in read:
            buffer, place = statement.buffer, statement.indices
            is_own = all(a.indices == place for a in touches if a.buffer is buffer)
            if buffer in candidates and buffer.is_temporary and buffer.shape and is_own:
                scalars.setdefault(buffer, Buffer(buffer.element))
    if not scalars:
        return grid
    gone.update(scalars)

    def load(expr: Expr) -> Expr | None:
        is_gone = isinstance(expr, Load) and expr.buffer in scalars
        return Load(scalars[expr.buffer], ()) if isinstance(expr, Load) and is_gone else None

    def stores(block: Block) -> Block:
        return tuple(
            Store(scalars[s.buffer], (), s.value, s.origin)
            if isinstance(s, Store) and s.buffer in scalars
            else with_blocks(s, stores)
            for s in block
        )

    body = stores(Substitution({}, load)(grid.body))
    return Grid(grid.axes, grid.shape, (*map(Define, scalars.values()), *body))
