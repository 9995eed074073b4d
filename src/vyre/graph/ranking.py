"""PageRank, by pulling along the incoming edges in one fixed order.

The edges are also cut into tiles, without regard to rows. A tile that lies within one row is summed
by a lane of its own, so no lane is held up by a vertex of high degree, and long sums stay accurate.
A GPU gives a tile or a long row to four neighbouring lanes, one for each running sum.
"""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any

from vyre import (
    In,
    InOut,
    Out,
    empty,
    f32,
    func,
    global_id,
    group_id,
    i32,
    kernel,
    local_id,
    program,
    subgroup_shuffle,
    while_loop,
)
from vyre.errors import ArgumentError, Code, brief
from vyre.graph.graph import Graph, place_of
from vyre.graph.rows import degree, row_of
from vyre.graph.staging import fill
from vyre.graph.weighted_ranks import general_ranks
from vyre.library import MAX_ELEMENTS, Int32, Static, Traced, enters_devices, specialised
from vyre.toolkit.edges import on_all_lanes

RUNNING, REMAINING, LONG_ROWS = range(3)
TILE = 256
# On a GPU, a row with this many edges is worth four lanes.
LONG = 16
# The ranks have converged when their changes add up to no more than a few roundings of f32.
TOLERANCE = 5e-7
# A small part of a graph hardly shows in that sum, so each rank's own error is limited too: to the
# fraction of it that makes `NEGLIGIBLE` for an average rank, up to `LOOSEST`.
NEGLIGIBLE, LOOSEST = 5e-9, 5e-3
ANY_ERROR = 1e30
FINE_TOLERANCE = 1e-10  # For ranks in f64.


@func
def sum_shares(shares: Any, sources: Any, begin: Int32, end: Int32) -> Any:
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
    begin = i32(global_id() * TILE)
    is_inner[global_id()] = in_offsets[row_of(in_offsets, begin) + 1] >= begin + TILE


@kernel
def give(out_degrees: In[i32], ranks: In[f32], shares: Out[f32], dangling: Out[f32]) -> None:
    vertex = global_id()
    count = out_degrees[vertex]
    shares[vertex] = ranks[vertex] / max(count, 1)
    dangling[vertex] = 0.0 if count else ranks[vertex]


@kernel
def sum_tiles(sources: In[i32], is_inner: In[bool], shares: In[f32], tiles: Out[f32]) -> None:
    tile = i32(global_id())
    if is_inner[tile]:
        tiles[tile] = sum_shares(shares, sources, tile * TILE, (tile + 1) * TILE)


@func
def inner_tiles(begin: Int32, end: Int32) -> tuple[Int32, Int32]:
    return (begin - 1) // TILE + 1, end // TILE


@func
def add_tiles(total: Any, lost: Any, tiles: Any, first: Int32, last: Int32) -> Any:
    for tile in range(first, last):  # Kahan's summation.
        term = tiles[tile] + lost
        total, lost = total + term, term - ((total + term) - total)
    return total + lost


@func
def sum_long_row(shares: Any, sources: Any, tiles: Any, begin: Int32, end: Int32) -> Any:
    first, last = inner_tiles(begin, end)
    before = sum_shares(shares, sources, begin, first * TILE)
    return add_tiles(before, sum_shares(shares, sources, last * TILE, end), tiles, first, last)


@kernel
def take(
    in_offsets: In[i32],
    sources: In[i32],
    shares: In[f32],
    tiles: In[f32],
    base: In[f32],
    damping: f32,
    ranks: Out[f32],
) -> None:
    vertex = global_id()
    begin, end = in_offsets[vertex], in_offsets[vertex + 1]
    if end - begin < TILE:
        total = sum_shares(shares, sources, begin, end)
    else:
        total = sum_long_row(shares, sources, tiles, begin, end)
    ranks[vertex] = base[0] + damping * total


@func
def sum_in_fours(shares: Any, sources: Any, begin: Int32, end: Int32) -> Any:
    """The first of four lanes gets the bits of `sum_shares`, as adding 0 changes none."""
    own, rest, total = i32(local_id() & 3), end - ((end - begin) & 3), 0.0
    odd = shares[sources[rest + own]] if own < end - rest else 0.0
    for edge in range(begin + own, rest, 4):
        total += shares[sources[edge]]
    odds = odd, subgroup_shuffle(odd, local_id() + 1), subgroup_shuffle(odd, local_id() + 2)
    if own == 0:
        total = total + odds[0] + odds[1] + odds[2]
    total += subgroup_shuffle(total, local_id() + 1)
    return total + subgroup_shuffle(total, local_id() + 2)


def sum_tiles_in_fours(
    sources: In[i32], is_inner: In[bool], shares: In[f32], tiles: Out[f32], schedule: Static
) -> None:
    for start in range(i32(group_id() * (schedule.group // 4)), len(tiles), schedule.lanes // 4):
        tile = i32(start + (local_id() >> 2))
        is_wanted = tile < len(tiles) and is_inner[tile]
        begin, end = (tile * TILE, (tile + 1) * TILE) if is_wanted else (0, 0)
        total = sum_in_fours(shares, sources, begin, end)
        if is_wanted and local_id() & 3 == 0:
            tiles[tile] = total


@kernel
def count_long_rows(in_offsets: In[i32], state: Out[i32]) -> None:
    """They come first."""
    row = global_id()
    is_short = row == len(in_offsets) - 1 or degree(in_offsets, row) < LONG
    if is_short and (row == 0 or degree(in_offsets, row - 1) >= LONG):
        state[LONG_ROWS] = row


def take_in_fours(
    in_offsets: In[i32],
    sources: In[i32],
    shares: In[f32],
    tiles: In[f32],
    base: In[f32],
    damping: f32,
    ranks: Out[f32],
    state: In[i32],
    schedule: Static,
) -> None:
    long_rows = state[LONG_ROWS]
    for start in range(i32(group_id() * (schedule.group // 4)), long_rows, schedule.lanes // 4):
        vertex = i32(start + (local_id() >> 2))
        begin, end = in_offsets[min(vertex, long_rows)], in_offsets[min(vertex + 1, long_rows)]
        first, last = inner_tiles(begin, end) if end - begin >= TILE else (0, 0)
        stop, resume = (first * TILE, last * TILE) if end - begin >= TILE else (end, end)
        before, after = (
            sum_in_fours(shares, sources, begin, stop),
            sum_in_fours(shares, sources, resume, end),
        )
        if vertex < long_rows and local_id() & 3 == 0:
            ranks[vertex] = base[0] + damping * add_tiles(before, after, tiles, first, last)
    # The last lanes had the least to do, so they start.
    for k in range(schedule.lanes - 1 - global_id(), i32(len(ranks) - long_rows), schedule.lanes):
        vertex = i32(long_rows + k)
        row = in_offsets[vertex], in_offsets[vertex + 1]
        ranks[vertex] = base[0] + damping * sum_shares(shares, sources, *row)


@kernel
def set_count(
    damping: f32,
    teleport: f32,
    iterations: i32,
    fraction: f32,
    tolerance: f32,
    until_still: Static,
    count: i32,
    state: Out[i32],
) -> None:
    assert damping >= 0 and teleport >= 0, "damping must be from 0 to 1"
    assert iterations >= 0, "iterations cannot be negative"
    if until_still:
        assert teleport > 0, "with damping=1 the ranks may never settle"
        # The total error shrinks by `damping` each time, and no rank is below teleport / count.
        allowed = min(tolerance, fraction * teleport / count, 1) / 2
        iterations = i32(min(math.log(allowed) / math.log1p(-teleport), 2e9)) + 1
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
    damping: f32,
    teleport: f32,
    iterations: int,
    error: float,
    tolerance: f32,
    until_still: Static,
    schedule: Static,
) -> None:
    count, state, is_moving = result.size, empty(3, i32), empty(1, bool)
    ranks, dangling, new = (empty(count, f32) for _ in range(3))
    shares = empty(count + far.size, f32)
    tiles, is_inner = empty(sources.size // TILE, f32), empty(sources.size // TILE, bool)
    # The steps to come may change a rank by 1 / teleport times as much as the last did.
    fraction = TOLERANCE + error * teleport

    def step() -> None:
        give[count](out_degrees, ranks, shares, dangling)
        fill[far.size](far, shares)
        if schedule.is_fine:
            on_all_lanes(sum_tiles_in_fours, schedule, sources, is_inner, shares, tiles)
        else:
            sum_tiles[tiles.size](sources, is_inner, shares, tiles)
        base = (teleport + damping * dangling.sum()) / count
        taken = in_offsets, sources, shares, tiles, base, damping, new if until_still else ranks
        if schedule.is_fine:
            on_all_lanes(take_in_fours, schedule, *taken, state)
        else:
            take[count](*taken)
        if until_still:
            change = abs(new - ranks)
            is_moving[:] = (change + (change > fraction * new)).sum() > tolerance
            ranks[:] = new
        count_down[1](is_moving, state)

    find_inner_tiles[tiles.size](in_offsets, is_inner)
    if schedule.is_fine:
        count_long_rows[count + 1](in_offsets, state)
    set_count[1](damping, teleport, iterations, fraction, tolerance, until_still, count, state)
    ranks[:], is_moving[:] = 1 / count, True
    while_loop(state, step, None)
    restore_order[count](numbers, ranks, result)


@enters_devices
def pagerank(
    g: Graph,
    damping: float = 0.85,
    iterations: int | None = None,
    *,
    tolerance: float | None = None,
    weighted: bool = False,
    personalization: Any = None,
) -> Any:
    """Each vertex's rank. The ranks start equal, and add up to 1.

    A vertex shares its rank among its edges, equally or by weight, or among all vertices if it has
    no edge. `personalization` has a number for each vertex, by which that rank and the jumps are
    shared. Ranks are f32, or f64 with either of those options. Without `iterations`, it goes on
    until they have converged, or until a step's changes add up to at most `tolerance`.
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
    if tolerance is not None and iterations is not None:
        message, fix = "iterations and tolerance both say when to stop", "give only one of them."
        raise ArgumentError(Code.ARGUMENT_RANGE, message, fix)
    tolerance = specialised(tolerance)
    if not (tolerance is None or (isinstance(tolerance, Real) and 1e-30 <= tolerance <= 2)):
        message = f"tolerance cannot be {brief(tolerance)}"
        raise ArgumentError(Code.ARGUMENT_RANGE, message, "use a number from 1e-30 to 2.")
    most, until_still = 0 if iterations is None else iterations, iterations is None
    damping = damping if isinstance(damping, Traced) else float(damping)
    if weighted or personalization is not None:
        limits = most, float(tolerance or FINE_TOLERANCE)
        return general_ranks(g, damping, limits, until_still, bool(weighted), personalization)
    ranks = place.empty(g.num_nodes, f32)
    if g.num_nodes:
        error = min(NEGLIGIBLE * g.num_nodes, LOOSEST) if tolerance is None else ANY_ERROR
        edges = g._by_degree(place)
        stopping = most, error, float(tolerance or TOLERANCE), until_still
        with place.device:
            iterate(*edges, ranks, damping, 1 - damping, *stopping, g._schedule(place))
    return place.result(ranks)
