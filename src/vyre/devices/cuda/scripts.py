"""Run a program's script as one CUDA graph, with a WHILE node for each loop.

A script keeps a graph for each of the last few values of its slots, because a caller who holds one
result while asking for the next alternates between buffers. Beyond that, a graph's nodes are
updated in place. cuda.h does not promise that for a node in a loop's body, so a change to a slot
that a loop uses gets a new graph.
"""

from __future__ import annotations

import itertools
import struct
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from vyre.devices.cuda import abi, driver, loops
from vyre.devices.cuda.context import Context
from vyre.devices.cuda.graphs import Call, Chain, Graph, packed
from vyre.devices.cuda.modules import prints
from vyre.devices.cuda.waits import Waits
from vyre.errors import LimitError
from vyre.runtime.scripts import endless, filled
from vyre.runtime.steps import Launch, Repeat, Run, Script, Slot, Span

MAX_GRAPHS = 4


def _walk(steps: Sequence[Launch | Repeat]) -> Iterator[Launch | Repeat]:
    for step in steps:
        yield step
        if isinstance(step, Repeat):
            yield from _walk(step.body)


def _slots_of(step: Launch | Repeat) -> set[int]:
    if isinstance(step, Repeat):
        return {step.flag.buffer.number}.union(*map(_slots_of, step.body))
    uses = (arg.buffer if isinstance(arg, Span) else arg for arg in step.args)
    return {use.number for use in uses if isinstance(use, Slot)}


def _call(launch: Launch, slots: Sequence[Any]) -> Call:
    return packed(launch._replace(args=[filled(arg, slots) for arg in launch.args]))


def _changed(old: bytes, new: bytes) -> set[int]:
    pairs = zip(memoryview(old).cast("Q"), memoryview(new).cast("Q"), strict=True)
    return {slot for slot, (a, b) in enumerate(pairs) if a != b}


class _Prepared:
    """It outlives its script, and keeps the executables loaded, until the stream is past it."""

    def __init__(self, script: Script, numbers: Iterator[int]) -> None:
        self.steps = script.steps
        self.prints = prints(step for step in _walk(script.steps) if isinstance(step, Launch))
        self.uses = [_slots_of(step) for step in script.steps]
        self.looped: set[int] = set().union(
            *(_slots_of(step) for step in script.steps if isinstance(step, Repeat))
        )
        self.loops = {next(numbers): s for s in _walk(script.steps) if isinstance(s, Repeat)}
        # Slots are compared as bits, since 0.0 equals -0.0 and NaN equals nothing.
        letters = (
            "d" if type and type.is_float else "q" if type and type.is_signed else "Q"
            for type in script.slot_types
        )
        self.pack = struct.Struct("".join(letters)).pack
        # By packed slots, oldest use first: a graph, and its node for each of `steps`.
        self.graphs: dict[bytes, tuple[Graph, list[Any]]] = {}


class Scripts:
    """Its methods need the lock and the context."""

    def __init__(self, context: Context, waits: Waits) -> None:
        self._context = context
        self._waits = waits
        self._control: loops.Control | None = None
        self._numbers = itertools.count()
        self._loops: dict[int, Repeat] = {}
        # These wait for the stream: a graph owns the conditions that its queued launches set.
        self._replaced: list[Graph] = []
        self._dead: deque[_Prepared] = deque()

    @property
    def retired(self) -> int:
        return len(self._replaced) + len(self._dead)

    def launch(self, run: Run, record: int) -> bool:
        """Queue it and return True, unless the host has to come between its steps."""
        script, slots = run
        if not script.steps:
            return True
        prepared: _Prepared = script.prepared or self._prepare(script)
        if prepared.prints:
            return False
        key = prepared.pack(*[s.buffer + s.offset if type(s) is Span else s for s in slots])
        graphs = prepared.graphs
        found = graphs.pop(key, None)
        try:
            found = found or self._updated(prepared, key, slots)
            found = found or self._built(prepared, slots, record)
        except driver.NotSupported:  # It has no conditional nodes.
            return False
        graphs[key] = found
        found[0].launch()
        return True

    def _prepare(self, script: Script) -> _Prepared:
        prepared = _Prepared(script, self._numbers)
        weakref.finalize(script, self._dead.append, prepared).atexit = False
        self._loops |= prepared.loops
        script.prepared = prepared
        return prepared

    def _updated(
        self, prepared: _Prepared, key: bytes, slots: Sequence[Any]
    ) -> tuple[Graph, list[Any]] | None:
        """If the script has all the graphs that it may, take one and update it or retire it."""
        graphs = prepared.graphs
        if len(graphs) < MAX_GRAPHS:
            return None
        old = next((old for old in graphs if not _changed(old, key) & prepared.looped), None)
        graph, nodes = graphs.pop(next(iter(graphs)) if old is None else old)
        self._replaced.append(graph)  # For good, should an update fail halfway.
        if old is None:
            return None
        changed = _changed(old, key)
        for step, uses, node in zip(prepared.steps, prepared.uses, nodes, strict=True):
            if isinstance(step, Launch) and not changed.isdisjoint(uses):
                graph.update(node, _call(step, slots))
        return self._replaced.pop(), nodes

    def _built(
        self, prepared: _Prepared, slots: Sequence[Any], record: int
    ) -> tuple[Graph, list[Any]]:
        if prepared.loops and not self._control:
            self._waits.for_stream()  # Or loading its module might, and not hear Ctrl-C.
            self._control = loops.Control(self._context, record)
        graph = Graph(self._context)
        with graph.building() as chain:
            nodes = self._add(chain, prepared.steps, slots, iter(prepared.loops), 0)
        return graph, nodes

    def _add(
        self,
        chain: Chain,
        steps: Sequence[Launch | Repeat],
        slots: Sequence[Any],
        numbers: Iterator[int],
        depth: int,
    ) -> list[Any]:
        nodes = []
        for step in steps:
            if isinstance(step, Launch):
                nodes.append(chain.add_kernel(_call(step, slots)))
                continue
            assert self._control
            condition = chain.new_condition()
            loop = int(condition), filled(step.flag, slots), step.max_steps, next(numbers), depth
            nodes.append(chain.add_kernel(self._control.call(*loop, is_entering=True)))
            body = chain.add_while(condition)
            self._add(body, step.body, slots, numbers, depth + 1)
            body.add_kernel(self._control.call(*loop, is_entering=False))
        return nodes

    def fault(self, record: bytes) -> LimitError | None:
        if abi.fault_tag(record) != loops.TAG:
            return None
        return endless(self._loops[abi.fault_index(record)])

    def release(self, is_fault_pending: bool) -> None:
        """The stream has been waited for. A fault in the record may name a dead script's loop."""
        while self._replaced:
            self._replaced.pop().destroy()
        for _ in range(len(self._dead)):
            prepared = self._dead.popleft()
            while prepared.graphs:
                prepared.graphs.popitem()[1][0].destroy()
            if is_fault_pending:
                self._dead.append(prepared)
            else:
                for number in prepared.loops:
                    del self._loops[number]
