"""The cheapest tree of every class.

Passes over all classes lower each one's worth to that of its best row. Once few still change, one
lane finishes in order of worth, as in Dijkstra's algorithm, so depth costs no more passes. Of two
trees with one cost the lower is better, so a chosen row's children are always lower than it, and
the choices hold no cycle even where costs are zero.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from vyre import In, InOut, Out, i32, u32
from vyre.egraph.cascade import Uses, user, uses
from vyre.egraph.columns import Columns
from vyre.egraph.costs import FINITE, INFINITE, TOO_LARGE
from vyre.egraph.engine import Engine
from vyre.egraph.rows import CLASS, LEFT, NOTHING, OP, PRICE, RIGHT, UNPRICED
from vyre.library import Int32, on_host, own_run
from vyre.toolkit import Queue

_SMALL_PASSES = 32  # Most small graphs need no more, which spares compiling `settle`.


class Costed(NamedTuple):
    rows: In[i32]
    spans: In[i32]
    prices: In[u32]  # Of each operator, and then of each of a file's costs.
    operators: Int32


@vy.func
def add_words(a: u32, b: u32, c: u32, carry: u32) -> Any:
    first = a + b
    second = first + c
    third = second + carry
    return third, u32(first < a) + u32(second < c) + u32(third < carry)


@vy.func
def offer(graph: Any, row: Int32, old: Any, new: Any) -> bool:
    """Give the row's class the row's worth in `new`, if that is less. Children's are in `old`."""
    rows, _, prices, operators = graph
    op, left, right, owner = rows[row, OP], rows[row, LEFT], rows[row, RIGHT], rows[row, CLASS]
    price, top = op, old.shape[1] - 1
    if rows[row, PRICE] != UNPRICED:  # The caller's price wins, unless the file forbids the node.
        own = operators + rows[row, PRICE]
        price = own if prices[op, 0] == 0 or prices[own, top] == INFINITE else op
    state = max(prices[price, top], old[left, top], old[right, top])
    if state == INFINITE:
        return False
    height, carry = max(old[left, 0], old[right, 0]) + 1, u32(0)
    is_less = height < new[owner, 0]
    for k in range(1, top):
        word, carry = add_words(prices[price, k], old[left, k], old[right, k], carry)
        is_less = is_less if word == new[owner, k] else word < new[owner, k]
    state = u32(TOO_LARGE) if carry else state
    if not (state < new[owner, top] or (is_less and state == FINITE)):
        return False
    new[owner, 0], new[owner, top], carry = height if state == FINITE else u32(0), state, u32(0)
    for k in range(1, top):
        word, carry = add_words(prices[price, k], old[left, k], old[right, k], carry)
        new[owner, k] = word if state == FINITE else u32(0)
    return True


@vy.func
def is_below(these: Any, one: Int32, those: Any, other: Int32) -> Any:
    k = these.shape[1] - 1
    while k > 0 and these[one, k] == those[other, k]:
        k -= 1
    return these[one, k] < those[other, k]


@vy.kernel
def relax(
    graph: Costed, old: In[u32], new: InOut[u32], chosen: Out[i32], changed: Queue, run: int
) -> None:
    """Choose the first best row of each class, and queue the classes whose worth fell."""
    begin, end = own_run(len(graph.spans), run)
    top = new.shape[1] - 1
    for owner in range(begin, end):
        for k in range(top):
            new[owner, k] = 0
        new[owner, top], best = u32(FINITE if owner == NOTHING else INFINITE), -1
        for row in range(graph.spans[owner, 0], graph.spans[owner, 1]):
            if offer(graph, row, old, new):
                best = row
        chosen[owner] = best
        if is_below(new, owner, old, owner):
            changed.push(owner)


@vy.func
def lift(heap: Any, places: Any, worths: Any, slot: Int32, owner: Int32) -> None:
    """Put `owner` at `slot` of the heap or above. `places` holds each class's slot plus one."""
    while slot > 0 and is_below(worths, owner, worths, heap[(slot - 1) >> 1]):
        heap[slot] = heap[(slot - 1) >> 1]
        places[heap[slot]], slot = slot + 1, (slot - 1) >> 1
    heap[slot], places[owner] = owner, slot + 1


@vy.kernel
def settle(
    graph: Costed,
    uses: Uses,
    worths: InOut[u32],
    changed: Queue,
    places: InOut[i32],
    narrow: Int32,
) -> None:
    """Make a heap of the `changed` classes, and pass on their new worths, the least first.

    Stops early if more than `narrow` classes wait, or one has more uses than that.
    """
    rows, (heads, nexts), heap, size = graph.rows, uses, changed.items, changed.length[0]
    for slot in range(size):
        lift(heap, places, worths, slot, heap[slot])
    while 0 < size <= narrow:
        least, size, hole = heap[0], size - 1, Int32(0)
        while 2 * hole + 1 < size:
            child = 2 * hole + 1
            child += Int32(is_below(worths, heap[min(child + 1, size - 1)], worths, heap[child]))
            heap[hole] = heap[child]
            places[heap[hole]], hole = hole + 1, child
        lift(heap, places, worths, hole, heap[size])
        places[least], use, steps = 0, heads[least], Int32(0)
        while use != 0:
            if steps == narrow:
                return
            if offer(graph, user(use), worths, worths):
                owner = rows[user(use), CLASS]
                is_new = places[owner] == 0
                lift(heap, places, worths, size if is_new else places[owner] - 1, owner)
                size += Int32(is_new)
            use, steps = nexts[use], steps + 1


def cheapest(engine: Engine, graph: Columns, prices: Any, operators: int) -> tuple[Any, Any]:
    """Each class's worth and chosen row, on the host. The graph's rows must be in order."""
    ids, rows = len(graph.labels), graph.rows
    start = np.zeros((ids, prices.shape[1]), np.uint32)
    start[NOTHING + 1 :, -1] = INFINITE
    old, new = engine.hold(start), engine.empty(start.shape, np.uint32)
    costed = Costed(rows, graph.spans, engine.hold(prices), operators)
    chosen, classes = engine.ints(ids), engine.ints(ids)
    (lanes, run), passes = engine.divide(ids), 0
    while True:
        changed, passes = Queue(classes, engine.cleared(1)), passes + 1
        relax[lanes](costed, old, new, chosen, changed, run)
        old, new, size = new, old, engine.element(changed.length, 0)
        if not size:
            return on_host(old), on_host(chosen)
        # A worth can fall in every pass, so passes end once one lane could have done all the work.
        narrow = engine.narrow(len(rows))
        narrow = narrow if passes * narrow < len(rows) else ids + 2 * len(rows)
        if size <= narrow and (passes > _SMALL_PASSES or not engine.is_small(len(rows), ids)):
            settle[1](costed, uses(engine, rows, ids), old, changed, engine.cleared(ids), narrow)
