"""Make a product in strips of rows, if all that is wanted of it is reduced along those rows.

The product, the steps on its rows and a second product that takes them run in a loop on the host,
and the arrays between them hold one strip. So attention never has its whole matrix of scores.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from vyre.array.sizes import ONE, ZERO, Shape, Size, Symbol, maximum, minimum, product, size
from vyre.lower.dependence import accesses, can_fault, commute
from vyre.lower.expressions import Buffer, Fold, Reduce, length
from vyre.lower.rows import keeps_to_rows
from vyre.lower.schedule import is_small
from vyre.lower.search import Search
from vyre.lower.slots import users_of
from vyre.lower.statements import (
    Block,
    Define,
    Grid,
    Loop,
    Statement,
    Substitution,
    rehomed,
    with_blocks,
)

# A strip should stay in the last cache, and still be worth sharing among many threads.
_BYTES = 2 << 20
# Each strip packs the right operands again, so it is at least so many times as large as they are.
_SHARE = 2
_REACH = 40

Users = Mapping[Buffer, Sequence[Statement]]


def mine_strips(whole: Block, search: Search) -> Block:
    users = users_of(whole)

    def visit(block: Block) -> Block:
        done, waiting = list[Statement](), list(block)
        while waiting:
            if found := _run_at(waiting, users, search):
                before, run, waiting = found
                done = _in_strips(run, [*done, *visit(tuple(before))], users)
            elif isinstance(first := waiting.pop(0), Grid) or is_small(first):
                done.append(first)
            else:
                done.append(with_blocks(first, visit))
        return tuple(done)

    return visit(whole)


def _products(statement: Statement) -> list[Fold]:
    return [expr for expr in statement.expressions if isinstance(expr, Fold)]


def _run_at(
    block: Sequence[Statement], users: Users, search: Search
) -> tuple[list[Statement], list[Grid], list[Statement]] | None:
    """The run that the first statement begins, between what can go before it and the rest."""
    first = block[0]
    if not isinstance(first, Grid) or len(first.axes) < 2 or can_fault(first):
        return None
    if not _products(first) or not all(buffer.is_temporary for buffer in first.writes):
        return None
    kept, before, run = first.shape[:-1], list[Statement](), [first]
    passed: list[Statement] = []
    for later in block[1:_REACH]:
        if all(commute(member, later) for member in run):
            passed.append(later)
        elif isinstance(later, Grid) and _fits(later, run, kept):
            run.append(later)
            before = list(passed)
            if _products(later):
                break
        else:
            break
    is_reduced = any(isinstance(expr, Reduce) for grid in run[1:] for expr in grid.expressions)
    is_inside = all(set(users[buffer][1:]) <= set(run) for buffer in first.writes)
    if not (is_reduced and is_inside) or search.spend():
        return None
    return before, run, list(block[len(before) + len(run) :])


def _fits(grid: Grid, run: Sequence[Grid], kept: Shape) -> bool:
    if grid.shape[: len(kept)] != kept or can_fault(grid):
        return False
    axes = run[0].axes[: len(kept)]
    *earlier, later = (_inner(each, tuple(map(size, axes))) for each in (*run, grid))
    return keeps_to_rows(Grid(axes, kept, tuple(earlier)), Grid(axes, kept, (later,)))


def _inner(grid: Grid, place: Sequence[Size]) -> Grid:
    body = Substitution(dict(zip(grid.axes, place, strict=False)))(grid.body)
    return Grid(grid.axes[len(place) :], grid.shape[len(place) :], body)


def _extents(run: Sequence[Grid]) -> Shape:
    """Of a strip. It takes several places on an axis only if it has the whole of the later ones."""
    *kept, columns = map(length, run[0].shape)
    width = length(maximum(columns, 1))
    rows = size(_BYTES // _products(run[0])[0].type.size) // width
    packed = (fold.stop * product(g.shape[len(kept) :]) for g in run for fold in _products(g))
    wanted, extents = maximum(rows, sum(packed, ZERO) // width * _SHARE), list[Size]()
    for count in reversed(kept):
        extents.insert(0, extent := length(maximum(minimum(wanted, count), ONE)))
        wanted = rows = rows // extent
    return tuple(extents)


def _in_strips(run: Sequence[Grid], before: Sequence[Statement], users: Users) -> list[Statement]:
    kept, extents = run[0].shape[:-1], _extents(run)
    numbers = [Symbol() for _ in kept]
    firsts = [length(extent * number) for extent, number in zip(extents, numbers, strict=True)]
    lengths = [length(minimum(e, n - at)) for e, n, at in zip(extents, kept, firsts, strict=True)]

    def leading(buffer: Buffer) -> list[int]:
        return [k for k, count in enumerate(buffer.shape) if count != 1][: len(kept)]

    def is_inside(buffer: Buffer) -> bool:
        if not (buffer.is_temporary and buffer.shape and set(users[buffer][1:]) <= set(run)):
            return False
        return all(
            a.indices and [a.indices[k].atom for k in leading(buffer)] == [*g.axes[: len(kept)]]
            for g in run
            for a in accesses(g)
            if a.buffer is buffer
        )

    def with_leading(buffer: Buffer, sizes: Shape, new: Sequence[Size]) -> Shape:
        changed = dict(zip(leading(buffer), new, strict=True))
        return tuple(changed.get(k, old) for k, old in enumerate(sizes))

    made = [s.buffer for s in before if isinstance(s, Define) and is_inside(s.buffer)]
    homes = {b: Buffer(b.element, with_leading(b, b.shape, extents), b.name) for b in made}

    def strip(grid: Grid) -> Grid:
        own = [size(axis) for axis in grid.axes[: len(kept)]]
        place = [first + index for first, index in zip(firsts, own, strict=True)]
        moved = Grid(grid.axes, (*lengths, *grid.shape[len(kept) :]), _inner(grid, place).body)
        return rehomed(moved, homes, lambda buffer, indices: with_leading(buffer, indices, own))

    body: Block = (*map(Define, homes.values()), *map(strip, run))
    for number, count, extent in reversed(list(zip(numbers, kept, extents, strict=True))):
        body = (Loop(number, length((count - 1) // extent + 1), body),)
    return [*(s for s in before if not (isinstance(s, Define) and s.buffer in homes)), *body]
