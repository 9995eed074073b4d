"""A traced function: its program, the calls that it is right for, and how to make their results."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from vyre.array.nodes import Program
from vyre.dispatch import Arguments, trees
from vyre.errors import ArgumentError, Code
from vyre.guards import Guard
from vyre.immutable import entity
from vyre.runtime import columns, pytorch
from vyre.runtime.arguments import checked_array, find_aliases
from vyre.runtime.device import Array, Device
from vyre.trace.inputs import as_input, form, identity, is_array, view_of, wants_tensors
from vyre.trace.recording import Decision, Kind, Place
from vyre.trace.results import Recipe, Run


class Captured(NamedTuple):
    """An array that the function found by itself: always `array`, or whatever `source` finds."""

    form: object
    array: Any
    source: Guard | None = None

    def fetch(self) -> Any:
        return self.source.retake().value if self.source else self.array


@entity
class Trace:
    """The inputs are the leaves of the arguments that it `takes`, then the arrays `captured`."""

    program: Program
    takes: Sequence[int]
    captured: Sequence[Captured]
    guards: Sequence[Guard]
    decisions: Sequence[Decision]
    volatile: str | None  # Why the function must be traced again for each call.
    result: Recipe
    assignments: Sequence[tuple[Place, Recipe]] = ()  # To what is outside the function.
    # What the arguments' containers hold afterwards.
    refills: Sequence[tuple[int, trees.Kind, Sequence[Recipe]]] = ()
    shared: Sequence[tuple[int, Any]] = ()  # The inputs that were captured arrays too.
    kind: Kind | None = None  # Of the devices that it is for, unless it is for all.
    knows_layout: bool = True  # If not, it is right whichever arguments are dense.
    identities: Sequence[tuple[int, int, bool]] = ()  # What `is` said of two of the leaves.
    met: Mapping[int, object] = field(default_factory=dict)  # The captured containers, by id.
    assumes_ddof: bool = False

    def without(self, objects: Iterable[object]) -> Trace:
        """The same, but it does not keep those alive."""
        proxies = {}
        for each in objects:
            with suppress(TypeError):
                proxies[id(each)] = weakref.proxy(each)

        def loose(guard: Guard) -> Guard:
            return guard._replace(holder=proxies.get(id(guard.holder), guard.holder))

        def place(old: Place) -> Place:
            holder = proxies.get(id(old.holder), old.holder)
            return Place(holder, old.key, old.born, old.is_attribute)

        return replace(
            self,
            guards=list(map(loose, self.guards)),
            captured=[c._replace(source=c.source and loose(c.source)) for c in self.captured],
            assignments=[(place(old), recipe) for old, recipe in self.assignments],
        )

    def bound(self, arguments: Arguments) -> Call:
        """For arguments that have the signature of the traced ones."""
        captured = [each.fetch() for each in self.captured]
        leaves = [*(arguments.leaves[k] for k in self.takes), *captured]
        homes = (leaf.device for leaf in leaves if isinstance(leaf, Array))
        return Call(self, arguments, captured, leaves, next(homes, arguments.device))

    def finish(self, run: Run) -> Any:
        """Do what the function did to Python's objects, and give what it returned."""
        # What the function keeps for itself is never a tensor, since it could not capture one.
        given = (
            replace(run, made={}, export=pytorch.as_tensor) if wants_tensors(run.leaves) else run
        )
        for number, kind, items in self.refills:
            kind.fill(run.containers[number], [given.make(item) for item in items])
        for place, recipe in self.assignments:
            place.set(run.make(recipe))
        return given.make(self.result)


@dataclass(eq=False)
class Call:
    trace: Trace
    arguments: Arguments
    captured: Sequence[Any]
    leaves: Sequence[Any]  # One for each input.
    device: Device

    @cached_property
    def inputs(self) -> list[Any]:
        return list(map(as_input, self.leaves))

    def is_suited(self) -> bool:
        """The trace's guards are for its cache to check."""
        trace, leaves = self.trace, self.leaves
        if trace.kind not in (None, Kind.of(self.device)):
            return False
        if [form(x) for x in self.captured] != [each.form for each in trace.captured]:
            return False
        if any(identity(leaves[k]) != identity(array) for k, array in trace.shared):
            return False
        arrays = list(map(identity, filter(is_array, leaves))) if self.captured else []
        return (
            len(set(arrays)) == len(arrays)
            and trace.program.bind(self.inputs) is not None
            and all(decision.holds_for(self.inputs) for decision in trace.decisions)
        )

    def check(self) -> None:
        """That what it captured is on its device, and that what it writes can be written."""
        if self.trace.assumes_ddof:
            columns.refuse_default_ddof(self.arguments.names, self.arguments.given)
        for array in self.captured:
            if isinstance(array, Array) and array.device is not self.device:
                here, there = self.device.name, array.device.name
                message = f"the program runs on {here}, and uses an array or a graph on {there}"
                fix = f"copy the array, or move the graph with g.to({here!r})."
                raise ArgumentError(Code.WRONG_DEVICE, message, fix)
        if written := set(self.trace.program.writes):
            views = {k: view_of(x) for k, x in enumerate(self.leaves) if is_array(x)}
            names = {k: param.name for k, param in enumerate(self.trace.program.params)}
            for k in written:
                checked_array(
                    names[k], np.atleast_1d(view_of(as_input(self.leaves[k]))), None, True
                )
            find_aliases(views, written, names, are_allowed=False)

    def run(self, outputs: Sequence[Any]) -> Run:
        given = [*self.arguments.given, *self.captured]
        return Run(given, self.arguments.containers, self.inputs, outputs, {})
