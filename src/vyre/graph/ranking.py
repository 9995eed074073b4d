"""PageRank, by pulling along the incoming edges in one fixed order.

The edges are also cut into tiles, without regard to rows. A tile that lies within one row is summed
by a lane of its own, so no lane is held up by a vertex of high degree, and long sums stay accurate.
A GPU gives a tile or a long row to four neighbouring lanes, one for each running sum.

An undirected graph's matrix has real eigenvalues. So if its ranks are slow to settle, each step
overshoots from the ranks of two steps before, which is the second-order Richardson iteration.
"""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any, NamedTuple, cast

import numpy as np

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
from vyre.graph.by_degree import ByDegree
from vyre.graph.graph import Graph, place_of
from vyre.graph.rows import degree, row_of
from vyre.graph.staging import fill
from vyre.graph.weighted_ranks import general_ranks
from vyre.library import MAX_ELEMENTS, Int32, Static, Traced, as_array, enters_devices, specialised

GROUP = 64
TILE = 256
# On a GPU, a row with this many edges is worth four lanes.
LONG = 16
# The ranks have converged when their changes add up to no more than a few roundings of f32.
TOLERANCE = 5e-7
# A small part of a graph hardly shows in that sum, so each rank's own error is limited too: to the
# fraction of it that makes `NEGLIGIBLE` for an average rank, up to `LOOSEST`.
NEGLIGIBLE, LOOSEST = 5e-9, 5e-3
ANY_ERROR = 1e30
# Overshooting starts when a step's change is this part of the last one's. It ends above the noise
# of rounding, and its first steps may lose ground.
SLOW, NOISE, SPARE_STEPS = 0.6, 1e-5, 16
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


class Ranks(NamedTuple):
    new: InOut[f32]
    old: InOut[f32]  # What `new` was computed from. Empty unless the change is wanted.
    older: InOut[f32]  # Empty unless steps may overshoot.
    overshoot: InOut[f32]  # One element, as has `change`.
    change: InOut[f32]


class Sums(NamedTuple):
    offsets: In[i32]
    sources: In[i32]
    is_inner: In[bool]  # Whether a tile lies within one row.
    shares: In[f32]
    tiles: InOut[f32]

    def over(self, begin: Int32, end: Int32) -> Any:
        return sum_shares(self.shares, self.sources, begin, end)


class Plan(NamedTuple):
    damping: f32
    teleport: f32
    iterations: int
    error: f32  # That a rank may have, as a part of itself.
    tolerance: f32

    @property
    def fraction(self) -> Any:
        """The steps to come may change a rank by 1 / teleport times as much as the last did."""
        return TOLERANCE + self.error * self.teleport


@kernel
def give(out_degrees: In[i32], ranks: Ranks, shares: Out[f32], dangling: Out[f32]) -> None:
    vertex = global_id()
    rank, count = ranks.new[vertex], out_degrees[vertex]
    if len(ranks.older):
        rank = max(rank + ranks.overshoot[0] * (rank - ranks.older[vertex]), 0)
        ranks.older[vertex] = ranks.old[vertex]
    if len(ranks.old):
        ranks.old[vertex] = rank
    shares[vertex], dangling[vertex] = rank / max(count, 1), 0.0 if count else rank


@kernel
def sum_tiles(sums: Sums) -> None:
    tile = i32(global_id())
    if sums.is_inner[tile]:
        sums.tiles[tile] = sums.over(tile * TILE, (tile + 1) * TILE)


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
def sum_long_row(sums: Any, begin: Int32, end: Int32) -> Any:
    first, last = inner_tiles(begin, end)
    before, after = sums.over(begin, first * TILE), sums.over(last * TILE, end)
    return add_tiles(before, after, sums.tiles, first, last)


@kernel
def take(sums: Sums, base: f32, damping: f32, ranks: Out[f32]) -> None:
    begin, end = sums.offsets[global_id()], sums.offsets[global_id() + 1]
    total = sums.over(begin, end) if end - begin < TILE else sum_long_row(sums, begin, end)
    ranks[global_id()] = base + damping * total


@func
def sum_in_fours(sums: Any, begin: Int32, end: Int32) -> Any:
    """The first of four lanes gets the bits of `sum_shares`, as adding 0 changes none."""
    shares, sources = sums.shares, sums.sources
    own, rest, total = i32(local_id() & 3), end - ((end - begin) & 3), 0.0
    odd = shares[sources[rest + own]] if own < end - rest else 0.0
    for edge in range(begin + own, rest, 4):
        total += shares[sources[edge]]
    odds = odd, subgroup_shuffle(odd, local_id() + 1), subgroup_shuffle(odd, local_id() + 2)
    if own == 0:
        total = total + odds[0] + odds[1] + odds[2]
    total += subgroup_shuffle(total, local_id() + 1)
    return total + subgroup_shuffle(total, local_id() + 2)


@kernel(workgroup=GROUP)
def sum_tiles_in_fours(sums: Sums, schedule: Static) -> None:
    tiles, is_inner = sums.tiles, sums.is_inner
    for start in range(i32(group_id() * (GROUP // 4)), len(tiles), schedule.lanes // 4):
        tile = i32(start + (local_id() >> 2))
        is_wanted = tile < len(tiles) and is_inner[tile]
        begin, end = (tile * TILE, (tile + 1) * TILE) if is_wanted else (0, 0)
        total = sum_in_fours(sums, begin, end)
        if is_wanted and local_id() & 3 == 0:
            tiles[tile] = total


@kernel
def count_long_rows(in_offsets: In[i32], count: Out[i32]) -> None:
    """They come first."""
    row = global_id()
    is_short = row == len(in_offsets) - 1 or degree(in_offsets, row) < LONG
    if is_short and (row == 0 or degree(in_offsets, row - 1) >= LONG):
        count[0] = row


@kernel(workgroup=GROUP)
def take_in_fours(
    sums: Sums, base: f32, damping: f32, ranks: Out[f32], long_rows: i32, schedule: Static
) -> None:
    in_offsets, tiles = sums.offsets, sums.tiles
    for start in range(i32(group_id() * (GROUP // 4)), long_rows, schedule.lanes // 4):
        vertex = i32(start + (local_id() >> 2))
        begin, end = in_offsets[min(vertex, long_rows)], in_offsets[min(vertex + 1, long_rows)]
        first, last = inner_tiles(begin, end) if end - begin >= TILE else (0, 0)
        stop, resume = (first * TILE, last * TILE) if end - begin >= TILE else (end, end)
        before, after = (
            sum_in_fours(sums, begin, stop),
            sum_in_fours(sums, resume, end),
        )
        if vertex < long_rows and local_id() & 3 == 0:
            ranks[vertex] = base + damping * add_tiles(before, after, tiles, first, last)
    # The last lanes had the least to do, so they start.
    for k in range(schedule.lanes - 1 - global_id(), i32(len(ranks) - long_rows), schedule.lanes):
        vertex = i32(long_rows + k)
        row = in_offsets[vertex], in_offsets[vertex + 1]
        ranks[vertex] = base + damping * sums.over(*row)


@kernel
def set_count(plan: Plan, ranks: Ranks, remaining: Out[i32]) -> None:
    assert plan.damping >= 0 and plan.teleport >= 0, "damping must be from 0 to 1"
    assert plan.iterations >= 0, "iterations cannot be negative"
    remaining[0], ranks.overshoot[0], ranks.change[0] = plan.iterations, 0, math.inf
    if len(ranks.old):
        assert plan.teleport > 0, "with damping=1 the ranks may never settle"
        # The total error shrinks by `damping` each time, and no rank is below teleport / count.
        allowed = min(plan.tolerance, plan.fraction * plan.teleport / i32(len(ranks.new)), 1) / 2
        steps = i32(min(math.log(allowed) / math.log1p(-plan.teleport), 2e9)) + 1
        remaining[0] = steps + (SPARE_STEPS if len(ranks.older) else 0)


@kernel
def pace(ranks: Ranks, change: f32, damping: f32) -> None:
    if change < NOISE:
        ranks.overshoot[0] = 0
    elif change > SLOW * ranks.change[0]:
        ranks.overshoot[0] = 2 / (1 + math.sqrt(1 - damping * damping)) - 1
    ranks.change[0] = change


@kernel
def restore_order(numbers: In[i32], ranks: In[f32], result: Out[f32]) -> None:
    result[global_id()] = ranks[numbers[global_id()]]


@program
def iterate(
    edges: ByDegree, result: Any, plan: Any, until_still: Static, directed: Static, schedule: Static
) -> None:
    count, tiles, overshoots = result.size, edges.sources.size // TILE, until_still and not directed
    sizes = count, count if until_still else 0, count if overshoots else 0, 1, 1
    ranks, dangling = Ranks._make(empty(size, f32) for size in sizes), empty(count, f32)
    shares, remaining, long_rows = empty(count + edges.far.size, f32), empty(1, i32), empty(1, i32)
    sums = Sums(edges.offsets, edges.sources, empty(tiles, bool), shares, empty(tiles, f32))

    def step() -> None:
        give[count](edges.out_degrees, ranks, shares, dangling)
        fill[edges.far.size](edges.far, shares)
        base = (plan.teleport + plan.damping * dangling.sum()) / count
        if schedule.is_fine:
            sum_tiles_in_fours[schedule.lanes](sums, schedule)
            taken = sums, base, plan.damping, ranks.new, long_rows[0]
            take_in_fours[schedule.lanes](*taken, schedule)
        else:
            sum_tiles[tiles](sums)
            take[count](sums, base, plan.damping, ranks.new)
        remaining[:] -= 1
        if until_still:
            change = abs(ranks.new - ranks.old)
            remaining[:] *= (change + (change > plan.fraction * ranks.new)).sum() > plan.tolerance
            if overshoots:
                pace[1](ranks, change.sum(), plan.damping)

    find_inner_tiles[tiles](edges.offsets, sums.is_inner)
    if schedule.is_fine:
        count_long_rows[count + 1](edges.offsets, long_rows)
    for values in ranks[:3]:
        values[:] = 1 / count
    set_count[1](plan, ranks, remaining)
    while_loop(remaining, step, None)
    restore_order[count](edges.numbers, ranks.new, result)


def _single(number: Any) -> Any:
    return as_array(number).astype(f32)[()] if isinstance(number, Traced) else f32(number)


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
    if not (
        tolerance is None or (isinstance(tolerance, Real) and 1e-30 <= cast(float, tolerance) <= 2)
    ):
        message = f"tolerance cannot be {brief(tolerance)}"
        raise ArgumentError(Code.ARGUMENT_RANGE, message, "use a number from 1e-30 to 2.")
    most, until_still = 0 if iterations is None else iterations, iterations is None
    damping = damping if isinstance(damping, Traced) else float(damping)
    if weighted or personalization is not None:
        limits = most, float(tolerance or FINE_TOLERANCE)
        return general_ranks(g, damping, limits, until_still, bool(weighted), personalization)
    ranks = place.empty(g.num_nodes, f32)
    if g._has_nodes():
        edges = ByDegree(*map(place.hold, g._derived(place, "edges by degree")))
        error = np.minimum(NEGLIGIBLE * g.num_nodes, LOOSEST) if tolerance is None else ANY_ERROR
        stopping = _single(error), f32(tolerance or TOLERANCE)
        plan = Plan(_single(damping), _single(1 - damping), most, *stopping)
        with place.device:
            iterate(edges, ranks, plan, until_still, g.directed, g._schedule(place))
    return place.result(ranks)
