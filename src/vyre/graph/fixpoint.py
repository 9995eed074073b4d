"""Gen/kill dataflow, by sending only what has changed.

A cell is one word of one vertex's facts. Cells only gain bits, so each is queued at most 32 times
whatever the graph's shape, and the work is linear. An intersection is solved as a union of the
complements: a fact is missing where it is killed and not generated, or missing from a predecessor.

Lanes merge into `inputs` with atomics, and compare with `outputs`, which lags by a step. The lane
that first makes the two disagree queues the cell.
"""

from __future__ import annotations

from typing import Any

from vyre.api.kernel import kernel
from vyre.api.program import program
from vyre.api.temporaries import empty, zeros
from vyre.errors import ArgumentError, Code, InputError, brief
from vyre.frontend.annotations import In, InOut, Out, i32, u32
from vyre.frontend.intrinsics import atomic_or, global_id, local
from vyre.frontend.source import func
from vyre.graph.bits import has, words_for
from vyre.graph.checking import as_numbers, vertices
from vyre.graph.edges import NOTHING, Step, lead, on_all_lanes, on_the_team, sift, walk, walk_twice
from vyre.graph.frontier import (
    BEGIN,
    END,
    RUNNING,
    STATE_SIZE,
    TAIL,
    append,
    flush,
    publish,
    room_for_pieces,
    while_set,
)
from vyre.graph.graph import Graph, place_of
from vyre.graph.hops import search_from
from vyre.graph.place import Place
from vyre.graph.rows import degree
from vyre.graph.schedule import share, turns
from vyre.ops.common import Int32, Static
from vyre.runtime.device import enters_devices
from vyre.trace.values import Traced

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
    inputs[vertex, global_id(1)] = FULL if inverted and not has(entered, vertex) else 0


@kernel
def open_entries(entries: In[i32], inputs: Out[u32]) -> None:
    inputs[entries[global_id(0)], global_id(1)] = FULL


@func
def first_output(data: Any, k: Int32) -> Any:
    (gen, kill, inputs, outputs), inverted = data
    cell = divmod(k, i32(gen.shape[1]))
    outputs[cell] = 0
    return k if transfer(gen, kill, cell, inputs[cell], inverted) else NOTHING


def start(
    gen: In[u32],
    kill: In[u32],
    inputs: In[u32],
    outputs: Out[u32],
    changed: Out[i32],
    state: InOut[i32],
    inverted: Static,
    schedule: Static,
) -> None:
    if schedule.is_fine:
        sift(
            first_output,
            ((gen, kill, inputs, outputs), inverted),
            gen.size,
            changed,
            state,
            schedule,
        )
        return
    begin, end = share(0, len(gen), schedule)
    batch, held, words = local(i32, schedule.batch), 0, gen.shape[1]
    for vertex in range(begin, end):
        for word in range(words):
            outputs[vertex, word] = 0
            if transfer(gen, kill, (vertex, word), inputs[vertex, word], inverted):
                held = append(i32(vertex * words + word), batch, held, changed, state, TAIL)
    flush(batch, held, changed, state, TAIL)


@func
def update(sets: Any, changed: Any, active: Any, span: Any, inverted: Any) -> None:
    """Bring the outputs of the changed cells up to date, and make those cells the active ones."""
    gen, kill, inputs, outputs = sets
    for k in range(*span):
        active[k], cell = changed[k], divmod(changed[k], i32(gen.shape[1]))
        outputs[cell] = transfer(gen, kill, cell, inputs[cell], inverted)


@func
def merge(sets: Any, cell: Any, facts: Any, inverted: Any, alone: Any) -> Any:
    """Add `facts` to a cell's input. Returns whether that is the first to change its output."""
    gen, kill, inputs, outputs = sets
    if alone:
        old = inputs[cell]
        inputs[cell] = old | facts
    else:
        old = atomic_or(inputs, cell, facts)
    before = transfer(gen, kill, cell, old, inverted)
    return before == outputs[cell] and before != transfer(gen, kill, cell, old | facts, inverted)


@func
def has_long_row(offsets: Any, cells: Any, count: Int32, words: Int32, schedule: Any) -> bool:
    for k in range(count):
        if degree(offsets, cells[k] // words) > schedule.narrow:
            return True
    return False


@func
def take_narrow_steps(data: Any, state: Any, schedule: Any) -> None:
    """Take the narrow steps, then publish the next wide one.

    A CPU updates the changed cells before each step, and a GPU after it.
    """
    offsets, targets, sets, changed, active, inverted = data
    outputs, count, words = sets[3], state[TAIL], i32(sets[0].shape[1])
    while 0 < count <= schedule.narrow:
        if schedule.is_fine and has_long_row(offsets, changed, count, words, schedule):
            break
        if not schedule.is_fine:
            update(sets, changed, active, (0, count), inverted)
        senders, count = count, i32(0)
        for k in range(senders):
            vertex, word = divmod(active[k], words)
            for edge in range(offsets[vertex], offsets[vertex + 1]):
                if merge(sets, (targets[edge], word), outputs[vertex, word], inverted, True):
                    changed[count], count = targets[edge] * words + word, count + 1
        if schedule.is_fine:
            update(sets, changed, active, (0, count), inverted)
    publish(state, 0, count)
    state[RUNNING], state[TAIL] = int(count > 0), 0


@kernel
def steer(
    offsets: In[i32],
    targets: In[i32],
    gen: In[u32],
    kill: In[u32],
    inputs: InOut[u32],
    outputs: InOut[u32],
    changed: InOut[i32],
    active: InOut[i32],
    state: InOut[i32],
    inverted: Static,
    schedule: Static,
) -> None:
    take_narrow_steps(
        (offsets, targets, (gen, kill, inputs, outputs), changed, active, inverted), state, schedule
    )


@kernel
def settle(
    gen: In[u32],
    kill: In[u32],
    inputs: In[u32],
    outputs: Out[u32],
    changed: In[i32],
    active: Out[i32],
    state: In[i32],
    inverted: Static,
    schedule: Static,
) -> None:
    span = turns(0, state[TAIL if schedule.is_fine else END], schedule)
    update((gen, kill, inputs, outputs), changed, active, span, inverted)


@kernel
def send(
    offsets: In[i32],
    targets: In[i32],
    gen: In[u32],
    kill: In[u32],
    inputs: InOut[u32],
    outputs: In[u32],
    changed: Out[i32],
    active: In[i32],
    state: InOut[i32],
    inverted: Static,
    schedule: Static,
) -> None:
    sets, words = (gen, kill, inputs, outputs), i32(gen.shape[1])
    begin, end = share(0, state[END], schedule)
    batch, held = local(i32, schedule.batch), 0
    for k in range(begin, end):
        vertex, word = divmod(active[k], words)
        for edge in range(offsets[vertex], offsets[vertex + 1]):
            if merge(sets, (targets[edge], word), outputs[vertex, word], inverted, False):
                held = append(targets[edge] * words + word, batch, held, changed, state, TAIL)
    flush(batch, held, changed, state, TAIL)


@func
def active_row(data: Any, state: Any, k: Int32) -> Any:
    offsets, _, sets, _, active, _ = data
    vertex = active[k] // i32(sets[0].shape[1])
    return active[k], offsets[vertex], offsets[vertex + 1], NOTHING


@func
def send_along(data: Any, state: Any, cell: Int32, edge: Int32) -> Any:
    _, targets, sets, _, _, inverted = data
    outputs, words = sets[3], i32(sets[0].shape[1])
    vertex, word = divmod(cell, words)
    is_new = merge(sets, (targets[edge], word), outputs[vertex, word], inverted, False)
    return targets[edge] * words + word if is_new else NOTHING


@func
def end_step(data: Any, state: Any, schedule: Any) -> None:
    _, _, sets, changed, active, inverted = data
    update(sets, changed, active, turns(0, state[TAIL], schedule), inverted)


def narrow_steps(
    offsets: In[i32],
    targets: In[i32],
    gen: In[u32],
    kill: In[u32],
    inputs: InOut[u32],
    outputs: InOut[u32],
    changed: InOut[i32],
    active: InOut[i32],
    state: InOut[i32],
    inverted: Static,
    schedule: Static,
) -> None:
    data = offsets, targets, (gen, kill, inputs, outputs), changed, active, inverted
    lead(Step(active_row, send_along, data, changed), take_narrow_steps, end_step, state, schedule)


def wide_step(
    offsets: In[i32],
    targets: In[i32],
    gen: In[u32],
    kill: In[u32],
    inputs: InOut[u32],
    outputs: In[u32],
    changed: InOut[i32],
    active: In[i32],
    state: InOut[i32],
    inverted: Static,
    pieces: InOut[i32],
    is_rest: bool,
    schedule: Static,
) -> None:
    data = offsets, targets, (gen, kill, inputs, outputs), changed, active, inverted
    step = Step(active_row, send_along, data, changed)
    walk(step, state[BEGIN], state[END], pieces, state, is_rest, schedule)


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
    lanes, state = schedule.lanes, zeros(STATE_SIZE, i32)
    changed, active = empty(gen.size, i32), empty(gen.size, i32)
    progress = gen, kill, inputs, outputs, changed, active, state, inverted
    if schedule.is_fine:
        pieces = room_for_pieces(gen.size, gen.shape[1] * targets.size, schedule)

    def prepare() -> None:
        if schedule.is_fine:
            settle[lanes](*progress, schedule)
            on_the_team(narrow_steps, schedule, offsets, targets, *progress)
        else:
            steer[1](offsets, targets, *progress, schedule)

    def step() -> None:
        if schedule.is_fine:
            walk_twice(wide_step, schedule, offsets, targets, *progress, pieces)
        else:
            settle[lanes](*progress, schedule)
            send[lanes](offsets, targets, *progress, schedule)
        prepare()

    open_cells[gen.shape](entered, inverted, inputs)
    if inverted:
        open_entries[entries.size, gen.shape[1]](entries, inputs)
    on_all_lanes(start, schedule, gen, kill, inputs, outputs, changed, state, inverted)
    prepare()
    while_set(state, step)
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
    levels, entered = place.empty(g.num_nodes, i32), place.empty(words_for(g.num_nodes), u32)
    live_kill = place.empty(kill.shape, u32)
    search_from(g, place, backward)(entries, levels)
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
    intersection.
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
    may_have_dead = inverted and g.num_nodes and (isinstance(entries, Traced) or entries.size)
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
