"""Tile a loop of stencils in time, so that large arrays cross memory once for several steps.

The rows are cut into bands, and a band goes through several steps while it is in the cache. Each
launch lags behind the one before by as many rows as any stencil reaches, so all that it reads has
been written, and nothing that it overwrites is still needed.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from vyre.array.sizes import ONE, ZERO, Size, Symbol, less, maximum, minimum, product, size
from vyre.lower.dependence import accesses, can_fault, ranges_of
from vyre.lower.expressions import Buffer, free_in, is_positive, length
from vyre.lower.grids import has_subgroups
from vyre.lower.host import is_on_host
from vyre.lower.schedule import is_small
from vyre.lower.slots import private_to, with_own_scalars
from vyre.lower.statements import (
    Block,
    Branch,
    Define,
    Grid,
    Loop,
    Move,
    Statement,
    Store,
    Substitution,
    repeat,
    with_blocks,
)

# Arrays of more than the first are cut into bands of the second, which a last cache should hold.
CACHE_BYTES, BAND_BYTES = 8 << 20, 2 << 20
# After so many steps, two or three arrays that trade places are back where they began.
_STEPS = 6
_MOST_REACH = 8


class _Sweep(NamedTuple):
    """A grid that writes the rows from `first`, one for each index of `axis`, or else just one."""

    grid: Grid
    axis: Symbol | None
    first: Size
    reach: int

    @property
    def rows(self) -> Size:
        return self.grid.shape[self.grid.axes.index(self.axis)] if self.axis else ONE

    def within(self, low: Size, high: Size) -> Statement:
        """The part of it that writes the rows from `low` up to `high`."""
        grid, axis, first = with_own_scalars(self.grid), self.axis, self.first
        if axis is None:
            is_inside = less(low - 1, first) * less(first, high)
            return Branch(is_positive(is_inside), (grid,), is_ours=True)
        start, stop = (length(minimum(maximum(end - first, 0), self.rows)) for end in (low, high))
        shape = (
            length(stop - start) if a is axis else n
            for a, n in zip(grid.axes, grid.shape, strict=True)
        )
        return Grid(grid.axes, tuple(shape), Substitution({axis: size(axis) + start})(grid.body))


def tile_in_time(block: Block) -> Block:
    def visit(old: Statement) -> Statement:
        if isinstance(old, Grid) or is_small(old):
            return old
        return (isinstance(old, Loop) and _tiled(old)) or with_blocks(old, tile_in_time)

    return tuple(map(visit, block))


def _sweep(grid: Grid, changing: frozenset[Buffer], loop: Loop) -> _Sweep | None:
    """None unless each access to an array that changes is a few rows from the one written."""
    touches = [a for a in accesses(grid) if a.buffer in changing - private_to(grid)]
    rows = [a.indices[0] for a in touches if a.indices]
    written = {row for row, a in zip(rows, touches, strict=False) if a.is_write}
    if len(rows) < len(touches) or len(written) != 1 or has_subgroups(grid):
        return None
    (row,) = written
    axis = next((axis for axis in grid.axes if axis in free_in(row)), None)
    first, gaps = row - size(axis) if axis else row, [(each - row).constant for each in rows]
    sizes = first, grid.shape
    if None in gaps or not is_on_host(sizes) or free_in(sizes) & ranges_of(loop).keys():
        return None
    return _Sweep(grid, axis, first, max(abs(gap or 0) for gap in gaps))


def _apart(step: Statement, loop: Loop) -> Block:
    """Siblings that write rows far apart, such as the two edges, get their own grids again."""
    is_merged = isinstance(step, Grid) and all(type(inner) is Store for inner in step.body)
    if not (isinstance(step, Grid) and is_merged) or _sweep(step, loop.writes, loop):
        return (step,)
    return tuple(Grid(step.axes, step.shape, (store,)) for store in step.body)


def _come_back(moves: list[Move]) -> bool:
    """Whether the steps of a tile leave each array with the memory that it had."""
    holds: dict[Buffer, Buffer] = {end: end for move in moves for end in move.targets}
    for move in moves * _STEPS:
        holds[move.source], holds[move.target] = holds[move.target], holds[move.source]
    is_alike = all(move.source.shape == move.target.shape for move in moves)
    return is_alike and all(end is memory for end, memory in holds.items())


def _made(loop: Loop) -> list[Define]:
    """What it defines, and what it moves an array to before any other use."""
    made, seen = [step for step in loop.body if isinstance(step, Define)], set[Buffer]()
    has_any = bool(made)
    for step in loop.body:
        made += (
            [Define(step.target)]
            if has_any and isinstance(step, Move) and step.target not in seen
            else []
        )
        seen |= step.buffers
    return made


def _bytes_swept(loop: Loop, sweeps: list[_Sweep]) -> Size:
    """Of the arrays whose rows every step goes through again."""
    touches = [(s.axis, a) for s in sweeps for a in accesses(s.grid) if a.indices]
    swept = dict.fromkeys(
        a.buffer for axis, a in touches if a.indices and axis in free_in(a.indices[0])
    )
    moving = {a.buffer for _, a in touches if loop.index in free_in(a.indices)}
    return sum((product(b.shape) * b.element.size for b in swept if b not in moving), ZERO)


def _tiled(loop: Loop) -> Statement | None:
    count, moves = loop.count, [step for step in loop.body if isinstance(step, Move)]
    is_plain = all(isinstance(step, Grid | Move | Define) for step in loop.body)
    if count is None or loop.condition or not is_plain or can_fault(loop) or not _come_back(moves):
        return None
    body = [part for step in loop.body if type(step) is not Define for part in _apart(step, loop)]
    grids = [step for step in body if isinstance(step, Grid)]
    sweeps = [sweep for grid in grids if (sweep := _sweep(grid, loop.writes, loop))]
    sizes = count, *(buffer.shape for buffer in loop.buffers)
    if len(sweeps) < len(grids) or not is_on_host(sizes) or loop.index in free_in(sizes):
        return None
    nbytes, lag = _bytes_swept(loop, sweeps), max((sweep.reach for sweep in sweeps), default=0)
    if (is_large := less(CACHE_BYTES, nbytes)) == 0 or lag > _MOST_REACH:
        return None
    rows = length(reduce(maximum, (sweep.first + sweep.rows for sweep in sweeps), ONE))
    height = length(maximum(size(BAND_BYTES) // maximum(nbytes // rows, 1), 1))
    tiles = is_large * (count // _STEPS)

    def step(index: Size, bounds: Callable[[int], tuple[Size, Size]]) -> Block:
        parts = {s.grid: s.within(*bounds(n)) for n, s in enumerate(sweeps)}
        steps = (parts[s] if isinstance(s, Grid) else s for s in body)
        return Substitution({loop.index: index})(tuple(steps))

    def band(tile: Size, number: Size, k: Size) -> Block:
        def bounds(n: int) -> tuple[Size, Size]:
            low = number * height - (k * len(sweeps) + n) * lag
            return low, low + height

        return step(tile * _STEPS + k, bounds)

    def tile(number: Size) -> Block:
        bands = (rows + lag * len(sweeps) * _STEPS - 1) // height + 1
        return (repeat(bands, lambda b: [repeat(size(_STEPS), partial(band, number, b))]),)

    # The other steps take all the rows, from a zero that is not a constant, so as to share kernels.
    whole = less(rows, 0), rows
    rest = repeat(count - tiles * _STEPS, lambda k: step(tiles * _STEPS + k, lambda _: whole))
    return Branch(is_positive(count), (*_made(loop), repeat(tiles, tile), rest), is_ours=True)
