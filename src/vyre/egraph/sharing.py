"""Extraction that pays once for a shared term. The best choice is NP-hard, so this is a search.

It starts from the cheapest trees. Each class then takes the node that makes its own term cheapest,
which is the greedy method. From both of those choices, classes take any node that makes the roots
cheaper. Last, branch and bound looks for a better choice than the better of the two, and ends with
the best there is unless its work runs out. If it does, the best choice is improved under slightly
wrong costs and then under the right ones, which leads out of a local minimum. One lane does it all,
and no choice ever has a cycle.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from vyre import In, InOut, f64, i32
from vyre.egraph.columns import Columns
from vyre.egraph.engine import Engine
from vyre.egraph.rows import CLASS, LEFT, NOTHING, RIGHT
from vyre.library import Int32, on_host

# In classes visited. One walk may pass either.
IMPROVING_WORK, PROVING_WORK, SHAKING_WORK = 1 << 27, 1 << 21, 1 << 23
_SWEEPS, _SHAKES = 16, 32


class Priced(NamedTuple):
    rows: In[i32]
    spans: In[i32]
    costs: In[f64]  # Of each row. It is infinite if the row is in no term.
    roots: In[i32]
    order: In[i32]  # The classes that have a term, children first.


class Walker(NamedTuple):
    """Walk `k` marks a class with `2 * k` while it is below it, and with one more afterwards."""

    marks: InOut[i32]
    stack: InOut[i32]
    walks: InOut[i32]

    def total(self, graph: Any, chosen: Any, roots: Any, bound: float) -> Any:
        """The cost of what `roots` need, and the work. A cycle, or `bound`, makes it infinite."""
        marks, stack, mark = self.marks, self.stack, 2 * self.walks[0] + 2
        self.walks[0] = mark // 2
        total, work = 0.0, Int32(1)
        for root in roots:
            stack[0], size = root, Int32(1)
            while size > 0:
                owner = stack[size - 1]
                if marks[owner] >= mark or chosen[owner] < 0:
                    marks[owner], size = mark + 1, size - 1
                    continue
                marks[owner], row, work = mark, chosen[owner], work + 1
                total += graph.costs[row]
                left, right = graph.rows[row, LEFT], graph.rows[row, RIGHT]
                if total >= bound or marks[left] == mark or marks[right] == mark:
                    return math.inf, work
                stack[size], stack[size + 1], size = left, right, size + 2
        return total, work


class Solution(NamedTuple):
    chosen: InOut[i32]  # The row of each class.
    cost: InOut[f64]
    left: InOut[i32]  # The work that may still be spent on it.


@vy.kernel
def improve(graph: Priced, walker: Walker, solution: Solution, is_greedy: bool) -> None:
    """Give each class its best node: for its own term if greedy, or else for the roots."""
    chosen, cost, left = solution
    roots, order, work = graph.roots, graph.order, left[0]
    used, is_moving, sweeps = Int32(0), True, 0
    while is_moving and sweeps < _SWEEPS:
        is_moving, sweeps, work = False, sweeps + 1, work - Int32(len(order))
        best, _ = walker.total(graph, chosen, roots, math.inf)
        used = 2 * walker.walks[0]  # A class that the roots need has at least this mark.
        for k in range(len(order)):
            owner, kept = order[k], chosen[order[k]]
            first, end = graph.spans[owner, 0], graph.spans[owner, 1]
            if work <= 0 or end - first == 1 or not (is_greedy or walker.marks[owner] >= used):
                continue
            if is_greedy:
                best, steps = walker.total(graph, chosen, order[k : k + 1], math.inf)
                work -= steps
            for row in range(first, end):
                if row != kept and graph.costs[row] < best and work > 0:
                    chosen[owner] = row
                    total, steps = walker.total(graph, chosen, order[k : k + 1], best)
                    if total < best and not is_greedy:
                        total, more = walker.total(graph, chosen, roots, best)
                        steps += more
                    if total < best:
                        best, kept, is_moving = total, Int32(row), True
                    work -= steps
            chosen[owner] = kept
    cost[0], left[0] = walker.total(graph, chosen, roots, math.inf)[0], work


class Branches(NamedTuple):
    """The classes that the choices so far need, in the order in which they are decided."""

    needed: InOut[i32]
    places: InOut[i32]  # Of each class in `needed`, plus one; or 0.
    counts: InOut[i32]  # At each depth: how many are needed,
    bounds: InOut[f64]  # and the least that they can cost.
    trial: InOut[i32]  # The row of each class that is decided, or -1.
    least: InOut[f64]  # The cost of each class's cheapest row.


@vy.kernel
def prove(graph: Priced, walker: Walker, branches: Branches, solution: Solution) -> None:
    """Try every choice that could cost less than `solution`, and leave the cheapest there."""
    needed, places, counts, bounds, trial, least = branches
    chosen, cost, left = solution
    roots, best, work = graph.roots, cost[0], left[0]
    for owner in range(len(trial)):
        trial[owner], least[owner] = -1, math.inf
    for row in range(len(graph.rows)):
        least[graph.rows[row, CLASS]] = min(least[graph.rows[row, CLASS]], graph.costs[row])
    places[NOTHING], counts[0], bounds[0] = -1, len(roots), 0.0
    for k in range(len(roots)):
        root = roots[k]
        needed[k], places[root], bounds[0] = root, k + 1, bounds[0] + least[root]
    depth, count = Int32(0), counts[0]
    while depth >= 0 and work > 0:
        while count > counts[depth]:
            count -= 1
            places[needed[count]] = 0
        owner, work = needed[depth], work - 1
        row = trial[owner] = max(trial[owner] + 1, graph.spans[owner, 0])
        if row == graph.spans[owner, 1]:
            trial[owner], depth = -1, depth - 1
            continue
        bound, may_loop = bounds[depth] + (graph.costs[row] - least[owner]), False
        for side in (LEFT, RIGHT):
            child = graph.rows[row, side]
            may_loop |= trial[child] >= 0
            if places[child] == 0:
                needed[count], places[child], count = child, count + 1, count + 1
                bound += least[child]
        if not bound < best:
            continue
        if may_loop:
            total, steps = walker.total(graph, trial, needed[depth : depth + 1], math.inf)
            work -= steps
            if total == math.inf:
                continue
        if depth + 1 < count:
            depth += 1
            counts[depth], bounds[depth] = count, bound
        else:
            best, work = bound, work - count
            for each in needed[:count]:
                chosen[each] = trial[each]
    cost[0], left[0] = best, work


def shared(engine: Engine, graph: Columns, costs: Any, trees: Any, order: Any, roots: Any) -> Any:
    """A row for each class that the distinct `roots` need. All arrays are the host's.

    `trees` has the rows of the cheapest trees, and `order` their classes, children first.
    """
    ids, given = len(trees), (costs, np.array(roots, np.int32), order.astype(np.int32))
    priced = Priced(graph.rows, graph.spans, *map(engine.hold, given))

    def walker() -> Walker:
        return Walker(engine.cleared(ids), engine.ints(2 * ids + 2), engine.cleared(1))

    def work(amount: int) -> Any:
        return engine.hold(np.full(1, amount, np.int32))

    def improved(start: Any, *phases: tuple[Priced, bool, Any]) -> tuple[float, Any]:
        chosen, cost = engine.hold(on_host(start).copy()), engine.empty(1, np.float64)
        for prices, is_greedy, left in phases:
            improve[1](prices, walker(), Solution(chosen, cost, left), is_greedy)
        return float(on_host(cost)[0]), chosen

    starts = (
        improved(trees, *((priced, is_greedy, work(IMPROVING_WORK)) for is_greedy in phases))
        for phases in ([False], [True, False])
    )
    best, chosen = min(starts, key=lambda found: found[0])
    kinds = np.int32, np.int32, np.int32, np.float64, np.int32, np.float64
    branches = Branches(*(engine.hold(np.zeros(ids, kind)) for kind in kinds))
    cost, left = engine.hold(np.full(1, best)), work(PROVING_WORK)
    prove[1](priced, walker(), branches, Solution(chosen, cost, left))
    if engine.element(left, 0) > 0:
        return on_host(chosen)
    best, left, noise = float(on_host(cost)[0]), work(SHAKING_WORK), np.random.PCG64(0)
    for shake in range(_SHAKES):
        if engine.element(left, 0) <= 0:
            break
        factors = (noise.random_raw(len(costs)) % 16 + 2) / 16
        wrong = priced._replace(costs=engine.hold(costs * factors))
        found = improved(chosen, (wrong, shake % 2 == 1, left), (priced, False, left))
        best, chosen = min(found, (best, chosen), key=lambda found: found[0])
    return on_host(chosen)
