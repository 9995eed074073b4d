"""Make an assignment safe where it reads the buffer that it writes.

A read needs no protection if it is of the element being written, or of none that is. One that
ignores an axis of the grid, as `a[k, :]` does in an update of all `a`, is copied by itself. Only
otherwise is the whole value computed first.
"""

from __future__ import annotations

from vyre.array.nodes import Op
from vyre.array.sizes import Size, less, size
from vyre.lower.dependence import Access, Dependence, Ranges, accesses, ranges_of
from vyre.lower.expressions import Buffer, Expr, Load, free_in
from vyre.lower.statements import (
    Block,
    Define,
    Grid,
    Statement,
    Store,
    Substitution,
    over,
    variable,
)


def protected(block: Block, ranges: Ranges, producer: Op | None = None) -> Block:
    """`block` is a grid of stores, which are meant to happen after all of its reads.

    If their value has to be computed first, that is put down to its `producer`.
    """
    grid = block[0] if isinstance(block[0], Grid) else Grid((), (), block)
    before: list[Statement] = []
    stores = [store for store in grid.body if isinstance(store, Store)]
    if conflicts := _conflicts(grid, stores, ranges):
        early: list[Expr] = [Load(a.buffer, a.indices) for a in conflicts if a.indices is not None]
        origin = None
        if len(early) < len(conflicts) or not all(_is_smaller(load, grid) for load in early):
            early, origin = [store.value for store in stores], producer
        copies = {value: _copied(value, grid, before, origin) for value in dict.fromkeys(early)}
        grid = Substitution({}, copies.get)(grid)
    body = _reads_first(grid.body)
    return (*before, Grid(grid.axes, grid.shape, body)) if grid.axes else (*before, *body)


def _conflicts(grid: Grid, stores: list[Store], ranges: Ranges) -> list[Access]:
    reads = [a for a in accesses(grid) if not a.is_write and a.buffer in grid.writes]
    if not (grid.axes and reads):
        return []
    dependence = Dependence([grid], ranges)
    return [
        read
        for read in reads
        for store in stores
        if store.buffer is read.buffer
        and store.indices != read.indices
        and not dependence.are_apart(Access(store.buffer, store.indices, True), read)
    ]


def _is_smaller(load: Expr, grid: Grid) -> bool:
    bound = load.free & ranges_of(grid).keys()
    return bound < set(grid.axes)


def _copied(value: Expr, grid: Grid, before: list[Statement], origin: Op | None) -> Expr:
    """Store `value` over the axes that it depends on, and return its load."""
    lengths = {a: n for a, n in zip(grid.axes, grid.shape, strict=True) if a in free_in(value)}
    # Where the grid is empty, the load may be out of range.
    gate = size(1)
    for axis, count in zip(grid.axes, grid.shape, strict=True):
        gate *= 1 if axis in lengths else less(0, count)
    copy = Buffer(value.type, tuple(lengths.values()), "copy")

    def body(place: tuple[Size, ...]) -> list[Statement]:
        own = place[1:]
        element = Substitution(dict(zip(lengths, own, strict=True)))(value)
        return [Store(copy, own, element, origin)]

    before += Define(copy), *over((gate, *copy.shape), body)
    return Load(copy, tuple(map(size, lengths)))


def _reads_first(stores: Block) -> Block:
    """Of several stores, none may see another's."""
    if len(stores) < 2:
        return stores
    first: list[Statement] = []
    last: list[Statement] = []
    for store in stores:
        assert isinstance(store, Store)
        value, setup = variable(store.value)
        first += setup
        last.append(Store(store.buffer, store.indices, value, store.origin))
    return (*first, *last)
