"""Merge nearby grids of one shape, and keep in registers what then stays inside one."""

from __future__ import annotations

from itertools import product

from vyre.analysis.footprint import footprint
from vyre.array.sizes import size
from vyre.lower.dependence import Dependence, accesses, can_fault, commute, faults_clash
from vyre.lower.expressions import Buffer, Invoke, Load
from vyre.lower.host import is_on_host
from vyre.lower.plan import Reason
from vyre.lower.search import Search
from vyre.lower.slots import users_of
from vyre.lower.statements import (
    Block,
    Check,
    Define,
    Grid,
    Move,
    Statement,
    Store,
    Substitution,
    rehomed,
    with_blocks,
)

# Within what every device takes. The last two count the users' kernels in a grid.
_MAX_EXPRESSIONS, _MAX_BUFFERS, _MAX_OPERATIONS, _MAX_LOCAL_BYTES = 400, 16, 1200, 6 << 10
# A CPU takes any number of arrays. The way back through a kernel has a few dozen, all in one step.
_MAX_CPU_BUFFERS = 48
_REACH = 12


def merge_siblings(block: Block, search: Search, is_gpu: bool) -> Block:
    most = _MAX_BUFFERS if is_gpu else _MAX_CPU_BUFFERS
    result: list[Statement] = []
    for statement in block:
        if not isinstance(statement, Grid):
            result.append(
                with_blocks(statement, lambda inner: merge_siblings(inner, search, is_gpu))
            )
        elif not _join_earlier(statement, result, search, most):
            result.append(statement)
    return tuple(result)


def _join_earlier(grid: Grid, earlier: list[Statement], search: Search, max_buffers: int) -> bool:
    """Merge it into a recent grid. The definitions and checks that it needs move up with it."""
    moved: list[Statement] = []
    passed: list[Statement] = []
    refused: dict[Grid, Reason] = {}
    is_blocked = False
    for place in range(len(earlier) - 1, max(len(earlier) - _REACH, 0) - 1, -1):
        other = earlier[place]
        if isinstance(other, Grid):
            if other.shape != grid.shape:
                feeds = other.writes & grid.reads
                refused[other] = Reason.DIFFERENT_GRID if feeds else Reason.NOT_PRODUCER
            elif is_blocked or not all(commute(other, each) for each in moved):
                refused[other] = Reason.CYCLE
            elif isinstance(merged := search.spend() or _merged(other, grid, max_buffers), Reason):
                refused[other] = merged
            else:
                earlier[place:] = [*moved[::-1], merged, *passed[::-1]]
                return True
        if not is_blocked and all(commute(other, each) for each in (grid, *moved)):
            passed.append(other)
        elif _is_for_host(other):
            moved.append(other)
        else:
            is_blocked = True
    related = (other for other in refused if any(b.shape for b in other.buffers & grid.buffers))
    if (nearest := next(related, None)) and nearest.origins and grid.origins:
        search.refusals.append((nearest.origins[-1], grid.origins[0], refused[nearest]))
    return False


def _is_for_host(statement: Statement) -> bool:
    is_check = isinstance(statement, Check) and is_on_host(statement.operands)
    return is_check or (isinstance(statement, Define) and bool(statement.buffer.shape))


def _merged(first: Grid, second: Grid, max_buffers: int) -> Grid | Reason:
    # A check guards all that follows it, and not only the same invocation.
    if faults_clash(first, second) or any(isinstance(inner, Check) for inner in first.walk()):
        return Reason.FAULT_ORDER
    body = Substitution(dict(zip(second.axes, map(size, first.axes), strict=True)))(second.body)
    both = Grid(first.axes, first.shape, first.body + body)
    if not is_within_limits(both, max_buffers):
        return Reason.DEVICE_LIMIT
    dependence = Dependence([both], {})
    later = dict.fromkeys(accesses(Grid(first.axes, first.shape, body)))
    for a, b in product(dict.fromkeys(accesses(first)), later):
        if a.buffer is b.buffer and (a.is_write or b.is_write):
            if not (dependence.meet_only_at_same(a, b, first.axes) or dependence.are_apart(a, b)):
                return Reason.OTHER_INVOCATION if a.is_write else Reason.NOT_PRODUCER
    return both


def is_within_limits(grid: Grid, max_buffers: int = _MAX_BUFFERS) -> bool:
    invoked = {expr.fields[:-1]: expr.kernel for expr in grid.expressions if type(expr) is Invoke}
    kernels = list(map(footprint, invoked.values()))
    return (
        len(grid.expressions) <= _MAX_EXPRESSIONS
        and not any(buffer.is_shared for buffer in grid.buffers)
        and len(grid.buffers) <= max_buffers
        and sum(kernel.size for kernel in kernels) <= _MAX_OPERATIONS
        and sum(kernel.local_bytes for kernel in kernels) <= _MAX_LOCAL_BYTES
    )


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


def update_in_place(block: Block) -> Block:
    """A grid writes over an array itself, if that would next get the memory of what it wrote."""
    users = users_of(block)

    def visit(block: Block) -> Block:
        result: list[Statement] = []
        for old in block:
            if not (isinstance(old, Move) and _take_move(old, users[old.source], result)):
                result.append(old if isinstance(old, Grid) else with_blocks(old, visit))
        return tuple(result)

    return visit(block)


def _take_move(move: Move, users: list[Statement], earlier: list[Statement]) -> bool:
    source, target = move.source, move.target
    if len(users) != 3 or users[0] not in earlier or source.shape != target.shape:
        return False
    place = max(k for k, each in enumerate(earlier) if {source, target} & each.buffers)
    grid = earlier[place]
    if not isinstance(grid, Grid) or grid.shape != source.shape or can_fault(*earlier[place:]):
        return False
    own = tuple(map(size, grid.axes))
    is_stored = any(type(each) is Store and each.buffer is source for each in grid.body)
    is_own = all(a.indices == own for a in accesses(grid) if a.buffer in (source, target))
    if not (is_stored and is_own and target in grid.reads):
        return False
    held = Buffer(source.element)
    body = rehomed(grid, {source: held}, lambda *_: ()).body
    body = Define(held), *body, Store(target, own, Load(held, ()))
    earlier[place] = Grid(grid.axes, grid.shape, body)
    earlier.remove(users[0])
    return True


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
    body = rehomed(grid, scalars, lambda *_: ()).body
    return Grid(grid.axes, grid.shape, (*map(Define, scalars.values()), *body))
