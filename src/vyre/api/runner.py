"""Run a graph: fit its plan to each call's sizes, then submit the whole of it at once."""

from __future__ import annotations

import math
import time
from collections.abc import Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from vyre.api import results
from vyre.api.scripting import Bound, Layout
from vyre.api.signatures import Call
from vyre.ir.nodes import Kernel
from vyre.planner import terms
from vyre.planner.facts import Facts, Sizes
from vyre.planner.fusion import Fused, Recipe, fuse
from vyre.planner.graph import Graph
from vyre.planner.partition import Partition, restore
from vyre.planner.plan import Budget, Choice, Plan
from vyre.planner.problem import Problem
from vyre.planner.search import find_plan
from vyre.planner.stages import Item, Staging
from vyre.runtime import registry
from vyre.runtime.arguments import HostArray, checked_scalar
from vyre.runtime.backend import Executable
from vyre.runtime.device import Device
from vyre.runtime.lru import Lru
from vyre.runtime.steps import Fill, Run, Span
from vyre.runtime.submission import Submission
from vyre.runtime.variant import Variant

if TYPE_CHECKING:  # Only an artifact has an optimiser.
    from vyre.api.optimising import Optimiser

_BYTE = np.dtype(np.uint8)
_MAX_CHOICES = 8
_TIMED_RUNS = 3


def _clear(work: Submission, dense: Span | HostArray) -> None:
    if isinstance(dense, np.ndarray):
        dense.fill(0)
    elif nbytes := math.prod(dense.shape) * dense.dtype.itemsize:
        work.steps.append(Fill(dense.buffer, dense.offset, nbytes, 0))


class Runner:
    """`choices` are the plans known so far. With no `budget`, nothing is fused.

    The graph of a stranger `is_foreign`, and must not see what its new arrays' memory held before.
    """

    def __init__(
        self,
        graph: Graph,
        budget: Budget | None,
        choices: Sequence[Choice] = (),
        optimiser: Optimiser | None = None,
        is_foreign: bool = False,
    ) -> None:
        self._is_foreign = is_foreign
        self.optimiser = optimiser
        helpers = optimiser.helpers if optimiser else None
        self._find_detours = helpers.find_detours if helpers else None
        self.graph = graph
        self.budget = budget
        self.choices = list(choices)
        self._bound: Lru[Hashable, Bound] = Lru(64)
        self._aliased: Lru[Hashable, Runner] = Lru(8)
        self._fused: Lru[Recipe, Fused] = Lru(4 * len(graph.nodes))
        self._executables: Lru[tuple[Device, Layout], Executable] = Lru(8 * len(graph.nodes) + 8)

    def plan(self, call: Call) -> tuple[Plan, Partition]:
        """Search for the plan that suits `call`, and keep it."""
        runner = self._for_aliases(call)
        problem = Problem(Facts(runner.graph, call.sizes))
        timer = partial(runner._time, call)
        plan, partition = find_plan(problem, self.budget, timer, self._find_detours)
        self.choices = runner.choices = [plan.choice]
        return plan, partition

    def partition(self, sizes: Sizes) -> Partition:
        """A known plan if one is legal at these sizes, and otherwise a new one."""
        problem = Problem(Facts(self.graph, sizes))
        for choice in self.choices:
            if partition := restore(problem, choice):
                return partition
        plan, partition = find_plan(problem, self.budget, None, self._find_detours)
        self.choices = [*self.choices[: _MAX_CHOICES - 1], plan.choice]
        return partition

    def stages(self, partition: Partition) -> list[Item]:
        return Staging(partition, self._fuse).items

    def _fuse(self, recipe: Recipe) -> Fused:
        if (fused := self._fused.get(recipe)) is None:
            self._fused.put(recipe, fused := fuse(self.graph, recipe))
        return fused

    def _compile(self, device: Device, layout: Layout) -> Executable:
        if (executable := self._executables.get((device, layout))) is None:
            kernel, contiguous, aliases = layout
            if self.optimiser:
                kernel = self.optimiser.for_device(kernel, aliases, device.capabilities)
            executable = registry.compile_for(device, Variant(kernel, contiguous, dict(aliases)))
            self._executables.put((device, layout), executable)
        return executable

    def _bind(self, call: Call, partition: Partition) -> Bound:
        compile = partial(self._compile, call.device)
        capabilities, optimiser = call.device.capabilities, self.optimiser

        def as_run(kernel: Kernel) -> Kernel:
            return optimiser.for_device(kernel, (), capabilities) if optimiser else kernel

        needs_blanks = self._is_foreign or capabilities.finds_unwritten
        facts, items = partition.problem.facts, self.stages(partition)
        return Bound(facts, items, call.strides, compile, as_run if needs_blanks else None)

    def _for_aliases(self, call: Call) -> Runner:
        """A view that is passed twice is one array, so it has a graph of its own."""
        if not (aliases := tuple(sorted(call.aliases.items()))):
            return self
        if (runner := self._aliased.get(aliases)) is None:
            graph = self.graph.with_aliases(call.aliases)
            runner = Runner(graph, self.budget, self.choices, self.optimiser, self._is_foreign)
            self._aliased.put(aliases, runner)
        return runner

    def bind(self, call: Call) -> Bound:
        key = call.device, call.sizes, tuple(call.strides.values()), tuple(call.aliases.items())
        if (bound := self._bound.get(key)) is None:
            runner = self._for_aliases(call)
            self._bound.put(key, bound := runner._bind(call, runner.partition(call.sizes)))
        return bound

    def run(self, call: Call, out: Any = None, bound: Bound | None = None) -> Any:
        graph, bound = self.graph, bound or self.bind(call)
        values = terms.evaluate(graph.terms, bound.wanted, call.numbers)
        scalars = [
            checked_scalar(name, values[term], type)
            for (term, type), (_, name) in bound.late.items()
        ]
        work, outputs = Submission(call.device), results.Outputs(call, graph, bound.shapes, out)
        slots = [
            work.place(
                call.values[k], graph.parameters[k].name, written=k in graph.written_arguments
            )
            for k in graph.arguments
        ]
        slots += [
            work.place(array, "the result", written=True, keeps=False) for array in outputs.made
        ]
        slots += [work.scratch((nbytes,), _BYTE) for nbytes in bound.memory.buffers]
        downloads = []
        for slot in bound.blank:
            if self._is_foreign:
                _clear(work, slots[slot])
            elif isinstance(host := slots[slot], np.ndarray) and (
                graph.outputs[slot - len(graph.arguments)] in outputs.new
            ):
                # The device can tell what has been written only in memory of its own.
                slots[slot] = work.scratch(host.shape, host.dtype)
                downloads.append((slots[slot], host))
        work.steps.append(Run(bound.script, slots + scalars))
        for span, host in downloads:
            work.download(span, host)
        work.waits |= not call.resident
        work.run()
        return outputs.finish(values)

    def _time(self, call: Call, partition: Partition) -> float:
        """The best of a few runs, each on its own copies of the arguments that it changes."""
        bound, best = None, math.inf
        for _ in range(_TIMED_RUNS + 1):
            args = list(call.given)
            for position in self.graph.written_arguments:
                value = call.values[position]
                value = value if self.graph.parameters[position].form else call.given[position]
                is_resident = position in call.resident
                args[position] = call.device.array(value) if is_resident else np.array(value)
            for later, first in call.aliases.items():
                args[later] = args[first]
            trial = Call(self.graph, args)
            bound = bound or self._bind(trial, partition)
            call.device.synchronize()
            began = time.perf_counter()
            self.run(trial, bound=bound)
            call.device.synchronize()
            best = min(best, time.perf_counter() - began)
        return best
