"""PageRank, by pulling along the incoming edges in one fixed order.

The edges are also cut into tiles, without regard to rows. A tile that lies within one row is summed
by a lane of its own, so no lane is held up by a vertex of high degree, and long sums stay accurate.
"""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any

from vyre.api.kernel import kernel
from vyre.api.program import program
from vyre.api.temporaries import empty, while_loop
from vyre.api.trace.values import Traced
from vyre.errors import ArgumentError, Code, brief
from vyre.frontend.annotations import In, InOut, Out, f32, i32
from vyre.frontend.intrinsics import global_id
from vyre.frontend.source import func
from vyre.graph.graph import Graph, place_of
from vyre.graph.rows import row_of
from vyre.graph.staging import fill
from vyre.ir.limits import MAX_ELEMENTS
from vyre.ops.common import Static
from vyre.runtime.device import enters_devices

RUNNING, REMAINING = range(2)
TILE = 256
# The ranks have converged when none changes by more than this fraction, a few roundings of f32.
TOLERANCE = 5e-7


@func
def sum_shares(shares: Any, sources: Any, begin: int, end: int) -> Any:
    """In four running sums, so that one addition need not wait for the last."""
    a = b = c = d = 0.0
    rest = end - ((end - begin) & 3)
    for edge in range(begin, rest, 4):
        a, b = a + shares[sources[edge]], b + shares[sources[edge + 1]]
        c, d = c + shares[sources[edge + 2]], d + shares[sources[edge + 3]]
    for edge in range(rest, end):
        a += shares[sources[edge]]
    return (a + b) + (c + d)


@kernel
def find_inner_tiles(in_offsets: In[i32], is_inner: Out[bool]) -> None:
    begin = global_id() * TILE
    is_inner[global_id()] = in_offsets[row_of(in_offsets, begin) + 1] >= begin + TILE


@kernel
def give(out_degrees: In[i32], ranks: In[f32], shares: Out[f32], dangling: Out[f32]) -> None:
    vertex = global_id()
    count = out_degrees[vertex]
    shares[vertex] = ranks[vertex] / max(count, 1)
    dangling[vertex] = 0.0 if count else ranks[vertex]


@kernel
def sum_tiles(sources: In[i32], is_inner: In[bool], shares: In[f32], tiles: Out[f32]) -> None:
    tile = global_id()
    if is_inner[tile]:
        tiles[tile] = sum_shares(shares, sources, tile * TILE, (tile + 1) * TILE)


@func
def sum_long_row(shares: Any, sources: Any, tiles: Any, begin: int, end: int) -> Any:
    first, last = (begin - 1) // TILE + 1, end // TILE
    total = sum_shares(shares, sources, begin, first * TILE)
    lost = sum_shares(shares, sources, last * TILE, end)
    for tile in range(first, last):  # Kahan's summation.
        term = tiles[tile] + lost
        total, lost = total + term, term - ((total + term) - total)
    return total + lost


@kernel
def take(
    in_offsets: In[i32],
    sources: In[i32],
    shares: In[f32],
    tiles: In[f32],
    base: In[f32],
    damping: float,
    ranks: Out[f32],
) -> None:
    vertex = global_id()
    begin, end = in_offsets[vertex], in_offsets[vertex + 1]
    if end - begin < TILE:
        total = sum_shares(shares, sources, begin, end)
    else:
        total = sum_long_row(shares, sources, tiles, begin, end)
    ranks[vertex] = base[0] + damping * total


@kernel
def set_count(
    damping: float,
    teleport: float,
    iterations: int,
    until_still: Static,
    count: int,
    state: Out[i32],
) -> None:
    assert damping >= 0 and teleport >= 0, "damping must be from 0 to 1"
    assert iterations >= 0, "iterations cannot be negative"
    if until_still:
        assert teleport > 0, "with damping=1 the ranks may never settle"
        # The total error shrinks by `damping` each time, and no rank is below teleport / count.
        allowed = TOLERANCE / 2 * teleport / count
        iterations = int(min(math.log(allowed) / math.log1p(-teleport), 2e9)) + 1
    state[RUNNING] = state[REMAINING] = iterations


@kernel
def count_down(is_moving: In[bool], state: InOut[i32]) -> None:
    state[REMAINING] -= 1
    state[RUNNING] = int(state[REMAINING] > 0 and is_moving[0])


@kernel
def restore_order(numbers: In[i32], ranks: In[f32], result: Out[f32]) -> None:
    result[global_id()] = ranks[numbers[global_id()]]


@program
def iterate(
    numbers: Any,
    out_degrees: Any,
    in_offsets: Any,
    sources: Any,
    far: Any,
    result: Any,
    damping: float,
    teleport: float,
    iterations: int,
    until_still: Static,
) -> None:
    count, state, is_moving = result.size, empty(2, i32), empty(1, bool)
    ranks, dangling, new = (empty(count, f32) for _ in range(3))
    shares = empty(count + far.size, f32)
    tiles, is_inner = empty(sources.size // TILE, f32), empty(sources.size // TILE, bool)

    def step() -> None:
        give[count](out_degrees, ranks, shares, dangling)
        fill[far.size](far, shares)
        sum_tiles[tiles.size](sources, is_inner, shares, tiles)
        base = (teleport + damping * dangling.sum()) / count
        take[count](
            in_offsets, sources, shares, tiles, base, damping, new if until_still else ranks
        )
        if until_still:
            is_moving[:] = (abs(new - ranks) - TOLERANCE * new).max() > 0
            ranks[:] = new
        count_down[1](is_moving, state)

    find_inner_tiles[tiles.size](in_offsets, is_inner)
    set_count[1](damping, teleport, iterations, until_still, count, state)
    ranks[:], is_moving[:] = 1 / count, True
    while_loop(state, step, max_steps=MAX_ELEMENTS)
    restore_order[count](numbers, ranks, result)


@enters_devices
def pagerank(g: Graph, damping: float = 0.85, iterations: int | None = None) -> Any:
    """Each vertex's rank, as f32. The ranks start equal, and add up to 1.

    A vertex shares its rank equally among its edges, whatever their weights, or among all vertices
    if it has no edge. Without `iterations`, it goes on until the ranks stop changing.
    """
    place = place_of(g)
    # A program's own numbers are checked as it runs.
    if not (isinstance(damping, Traced) or (isinstance(damping, Real) and 0 <= damping <= 1)):
        message = f"damping cannot be {brief(damping)}"
        raise ArgumentError(Code.ARGUMENT_RANGE, message, "use a number from 0 to 1.")
    if iterations is None and isinstance(damping, Real) and damping == 1:
        fix = "use less damping, or give a number of iterations."
        raise ArgumentError(Code.ARGUMENT_RANGE, "with damping=1 the ranks may never settle", fix)
    is_count = isinstance(iterations, Integral) and 0 <= iterations <= MAX_ELEMENTS
    if not (iterations is None or is_count or isinstance(iterations, Traced)):
        fix = f"use an integer from 0 to {MAX_ELEMENTS}, or None."
        raise ArgumentError(Code.ARGUMENT_RANGE, f"iterations cannot be {brief(iterations)}", fix)
    ranks = place.empty(g.num_nodes, f32)
    if g.num_nodes:
        edges, most = g._by_degree(place), 0 if iterations is None else iterations
        damping = damping if isinstance(damping, Traced) else float(damping)
        with place.device:
            iterate(*edges, ranks, damping, 1 - damping, most, iterations is None)
    return place.result(ranks)
