"""Label propagation. A vertex counts its neighbours' labels in a hash table of its own."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from vyre import In, InOut, Out, empty, global_id, i32, kernel, mulhi, program, u32, while_loop
from vyre.errors import ArgumentError, Code, brief
from vyre.graph.graph import Graph, place_of
from vyre.graph.neighbours import Neighbours, neighbours
from vyre.library import Traced, enters_devices


@kernel
def vote(
    rows: Neighbours, labels: In[i32], keys: InOut[i32], votes: InOut[u32], chosen: Out[i32]
) -> None:
    vertex = global_id()
    (first, last), best, most = rows.span(vertex), labels[vertex], u32(0)
    begin, end = 2 * first, 2 * last
    for slot in range(begin, end):
        votes[slot] = 0
    for position in range(first, last):
        label = labels[rows.targets[position]]
        slot = begin + i32(mulhi(u32(label) * 0x9E3779B1, u32(end - begin)))
        while votes[slot] and keys[slot] != label:
            slot = slot + 1 if slot + 1 < end else begin
        count = votes[slot] + rows.ways[position]
        keys[slot], votes[slot] = label, count
        if count > most or (count == most and label < best):
            best, most = label, count
    chosen[vertex] = best


@kernel
def check_count(iterations: int, remaining: Out[i32]) -> None:
    assert iterations >= 0, "iterations cannot be negative"
    remaining[0] = iterations


@program
def propagate(rows: Any, iterations: Any) -> Any:
    count, remaining = rows.num_nodes, empty(1, i32)
    labels, chosen = np.zeros_like(rows.offsets[1:]), empty(count, i32)
    keys, votes = empty(2 * rows.num_arcs, i32), empty(2 * rows.num_arcs, u32)

    def step() -> None:
        vote[count](rows, labels, keys, votes, chosen)
        remaining[:] = (remaining - 1) * (chosen != labels).any()
        labels[:] = chosen

    labels[:] = np.cumsum(labels + 1, dtype=i32) - 1
    check_count[1](iterations, remaining)
    while_loop(remaining, step, iterations)
    return labels


@enters_devices
def label_propagation(g: Graph, iterations: int) -> Any:
    """Each vertex's community after that many steps, as the number of a vertex: LDBC's CDLP.

    Each vertex starts with its own number. In a step, all take the commonest label of their
    neighbours, or the smallest of several. A neighbour counts twice if directed edges lead both
    ways. Duplicate edges and self-loops are ignored.
    """
    place = place_of(g)
    is_count = isinstance(iterations, Integral) and 0 <= iterations < 2**31
    if not (is_count or isinstance(iterations, Traced)):
        fix = f"use an integer from 0 to {2**31 - 1}."
        raise ArgumentError(Code.ARGUMENT_RANGE, f"iterations cannot be {brief(iterations)}", fix)
    with place.device:
        return place.result(propagate(neighbours(g, place), iterations))
