"""Gen/kill dataflow, by sending only what has changed.

A cell is one word of one vertex's facts. Cells only gain bits, so each is queued at most 32 times
whatever the graph's shape, and the work is linear. An intersection is solved as a union of the
complements: a fact is missing where it is killed and not generated, or missing from a predecessor.

Lanes merge into `inputs` with atomics, and compare with `outputs`, which lags by a step. A cell
whose output would change joins the next frontier.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre import In, InOut, Out, atomic_or, func, global_id, i32, kernel, program, u32
from vyre.errors import ArgumentError, Code, InputError, brief
from vyre.graph.checking import vertices
from vyre.graph.graph import Graph, place_of
from vyre.graph.hops import Search
from vyre.library import Int32, Place, Static, Traced, as_numbers, enters_devices
from vyre.toolkit import Edge, queue, select, traverse

FULL = u32(0xFFFFFFFF)


@func
def transfer(gen: Any, kill: Any, cell: Any, facts: Any, inverted: Any) -> Any:
    if inverted:
        return (facts | kill[cell]) & ~gen[cell]
    return gen[cell] | (facts & ~kill[cell])


@kernel
def open_cells(entered: In[u32], inverted: Static, inputs: Out[u32]) -> None:
    """Nothing holds before a vertex that no edge enters, so there every fact is missing."""
    vertex = global_id(0)
    inputs[vertex, global_id(1)] = (
        FULL if inverted and not entered[vertex >> 5] >> (vertex & 31) & 1 else 0
    )


@kernel
def open_entries(entries: In[i32], inputs: Out[u32]) -> None:
    inputs[entries[global_id(0)], global_id(1)] = FULL


class Cells(NamedTuple):
    """The graph of cells: each word of a vertex leads to the same word of its successors."""

    offsets: In[i32]
    targets: In[i32]
    words: Int32

    @property
    def num_nodes(self) -> Any:
        offsets: Any = self.offsets
        return (offsets.size - 1) * self.words

    @property
    def num_arcs(self) -> Any:
        targets: Any = self.targets
        return targets.size * self.words

    def span(self, cell: Any) -> Any:
        vertex = u32(cell) // u32(self.words)
        return self.offsets[vertex], self.offsets[vertex + 1]

    def target(self, cell: Any, position: int) -> Any:
        return self.targets[position] * self.words + i32(u32(cell) % u32(self.words))


class Flow(NamedTuple):
    """Its arrays are flat."""

    gen: In[u32]
    kill: In[u32]
    inputs: InOut[u32]
    outputs: InOut[u32]
    inverted: Static

    def output(self, cell: int, facts: Any) -> Any:
        return transfer(self.gen, self.kill, cell, facts, self.inverted)

    def keeps(self, cell: int) -> Any:
        self.outputs[cell] = 0
        return self.output(cell, self.inputs[cell]) != 0

    def enter(self, cell: int, step: int) -> None:
        self.outputs[cell] = self.output(cell, self.inputs[cell])

    def visit(self, edge: Edge) -> Any:
        cell, facts = edge.target, self.outputs[edge.source]
        if edge.is_alone:
            self.inputs[cell] = self.inputs[cell] | facts
        else:
            atomic_or(self.inputs, cell, facts)
        return self.output(cell, facts) & ~self.outputs[cell] != 0


@program
def solve(
    offsets: Any,
    targets: Any,
    entered: Any,
    entries: Any,
    gen: Any,
    kill: Any,
    inputs: Any,
    outputs: Any,
    inverted: Static,
    schedule: Static,
) -> None:
    open_cells[gen.shape](entered, inverted, inputs)
    if inverted:
        open_entries[entries.size, gen.shape[1]](entries, inputs)
    flow = Flow(gen.ravel(), kill.ravel(), inputs.reshape(-1), outputs.reshape(-1), inverted)
    changed = queue(gen.size)
    select(gen.size, flow, changed, schedule=schedule)
    traverse(Cells(offsets, targets, gen.shape[1]), changed, flow, schedule=schedule)
    if inverted:
        inputs[:], outputs[:] = ~inputs, ~outputs


@kernel
def enter_dead(entries: In[i32], occupied: In[u32], entered: Out[u32]) -> None:
    entered[global_id()] = FULL if len(entries) else occupied[global_id()]


@kernel
def spare_dead(entries: In[i32], levels: In[i32], kill: In[u32], live_kill: Out[u32]) -> None:
    cell = global_id(0), global_id(1)
    live_kill[cell] = 0 if len(entries) and levels[cell[0]] < 0 else kill[cell]


@kernel
def apply_transfer(gen: In[u32], kill: In[u32], inputs: In[u32], outputs: Out[u32]) -> None:
    cell = global_id(0), global_id(1)
    outputs[cell] = transfer(gen, kill, cell, inputs[cell], False)


def _without_dead(
    g: Graph, place: Place, backward: bool, entries: Any, occupied: Any, kill: Any
) -> tuple[Any, Any]:
    """The `entered` and `kill` under which no fact is missing where `entries` do not reach.

    A program's entries may turn out to be empty, and then nothing is dead.
    """
    levels, entered = place.empty(g.num_nodes, i32), place.empty(occupied.size, u32)
    live_kill = place.empty(kill.shape, u32)
    Search(g, place, backward)(entries, levels)
    enter_dead[entered.size](entries, occupied, entered)
    spare_dead[kill.shape](entries, levels, kill, live_kill)
    return entered, live_kill


@kernel
def check_shapes(gen: In[u32], kill: In[u32], num_nodes: i32) -> None:
    assert gen.shape == kill.shape and len(gen) == num_nodes, "gen and kill need a row a vertex"


@enters_devices
def dataflow(
    g: Graph, gen: Any, kill: Any, *, backward: bool = False, meet: str = "union", entries: Any = ()
) -> tuple[Any, Any]:
    """The facts that hold `(before, after)` each vertex.

    `gen`, `kill` and the results are u32, with a row for each vertex: fact k is bit k % 32 of word
    k // 32. Going forward, `after = gen | (before & ~kill)`, and `before` is the `meet`, "union" or
    "intersection", of the predecessors' `after`. Going `backward`, before and after change places,
    as do predecessors and successors. A union gives the least solution, and an intersection the
    greatest. The empty set flows into each of `entries`, or if there are none, into each vertex
    that nothing else flows into. A vertex that `entries` do not reach has no part in any
    intersection, and every fact flows into it. A union takes facts from all vertices.
    """
    if not (isinstance(meet, str) and meet in ("union", "intersection")):
        fix = 'use "union" or "intersection".'
        raise ArgumentError(Code.ARGUMENT_RANGE, f"meet cannot be {brief(meet)}", fix)
    gen = as_numbers("gen", gen, Code.BAD_GRAPH, ranks=(2,))
    kill = as_numbers("kill", kill, Code.BAD_GRAPH, ranks=(2,))
    entries = as_numbers("entries", entries, Code.BAD_VERTEX, ranks=(0, 1))
    place = place_of(g, gen, kill, entries)
    shape = g.num_nodes, gen.shape[1]
    for name, sets in ("gen", gen), ("kill", kill):
        fix = "give a row for each vertex, in which fact k is bit k % 32 of word k // 32."
        if place.is_traced and sets.dtype != u32:
            raise InputError(Code.BAD_GRAPH, f"{name} must be uint32, not {sets.dtype}", fix)
        if not place.is_traced and (sets.dtype != u32 or sets.shape != shape):
            message = f"{name} must be uint32 of shape {shape}, not {sets.dtype} of {sets.shape}"
            raise InputError(Code.BAD_GRAPH, message, fix)
    if place.is_traced:
        gen, kill = place.hold(gen), place.hold(kill)
        shape = g.num_nodes, gen.shape[1]
        check_shapes[1](gen, kill, g.num_nodes)
    inverted = meet == "intersection"
    may_have_dead = inverted and g._has_nodes() and (isinstance(entries, Traced) or entries.size)
    entries = vertices(place, "entries", entries, g.num_nodes)
    ahead, behind = g._rows(place, backward), g._rows(place, not backward)
    inputs, outputs = place.empty(shape, u32), place.empty(shape, u32)
    with place.device:
        entered, live_kill = behind.occupied, kill
        if may_have_dead:
            gen, kill = place.hold(gen), place.hold(kill)
            entered, live_kill = _without_dead(g, place, backward, entries, entered, kill)
        problem = ahead.offsets, ahead.targets, entered, entries, gen, live_kill
        solve(*problem, inputs, outputs, inverted, g._schedule(place))
        if may_have_dead:
            apply_transfer[shape](gen, kill, inputs, outputs)
    before, after = (outputs, inputs) if backward else (inputs, outputs)
    return place.result(before), place.result(after)
