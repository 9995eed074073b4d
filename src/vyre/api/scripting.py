"""Turn a plan, at the sizes of one call, into the script that a device runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from vyre.ir.nodes import Kernel
from vyre.ir.types import ScalarType
from vyre.planner import stages, terms
from vyre.planner.facts import Facts
from vyre.planner.graph import leaves
from vyre.planner.memory import filled_first, plan_memory
from vyre.planner.stages import Late, Stage, View
from vyre.runtime.arguments import checked_scalar
from vyre.runtime.backend import Executable
from vyre.runtime.steps import Launch, Repeat, Script, Slot, Span
from vyre.runtime.views import dense_strides

# A kernel, the positions of its contiguous arrays, and its aliases.
Layout = tuple[Kernel, frozenset[int], tuple[tuple[int, int], ...]]


class Bound:
    """The slots hold the array arguments, the results, the temporaries' buffers, then scalars.

    Given `as_run`, the kernel that `compile` takes for a stage's, `blank` has the slots that may
    be read before they are written.
    """

    def __init__(
        self,
        facts: Facts,
        items: Sequence[stages.Item],
        strides: Mapping[int, tuple[int, ...]],
        compile: Callable[[Layout], Executable],
        as_run: Callable[[Kernel], Kernel] | None = None,
    ) -> None:
        self.graph = graph = facts.graph
        self._strides = strides
        self._compile = compile
        filled = filled_first(items, as_run) if as_run else None
        self.memory = plan_memory(graph, items, filled)
        self.shapes = facts.shapes
        lasting = [*graph.arguments.values(), *graph.outputs]
        self._slots = {array: slot for slot, array in enumerate(lasting)}
        self._slots |= {array: len(lasting) + home for array, home in self.memory.homes.items()}
        self._array_slots = len(lasting) + len(self.memory.buffers)
        made = [] if filled is None else [*graph.outputs, *self.memory.homes]
        self.blank = sorted({self._slots[array] for array in made if array not in (filled or ())})
        # Each scalar that changes from call to call: its term and type, and who receives it.
        self.late: dict[tuple[int, ScalarType], tuple[Slot, str]] = {}
        steps = list(self._steps(items))
        self.script = Script(steps, [*[None] * self._array_slots, *(type for _, type in self.late)])
        returned = [number for kind, number in leaves(graph.result) if kind == "term"]
        self.wanted = terms.reachable(graph.terms, [*returned, *(term for term, _ in self.late)])

    def _steps(self, items: Sequence[stages.Item]) -> Iterator[Launch | Repeat]:
        for item in items:
            if not isinstance(item, Stage):
                yield Repeat(
                    self._span(item.flag),
                    list(self._steps(item.body)),
                    item.max_steps,
                    item.location,
                )
            elif all(item.grid):
                yield self._launch(item)

    def _span(self, view: View) -> Span:
        tensors = self.graph.tensors
        position = tensors[view.array].argument if view.array < len(tensors) else None
        strides = self._strides.get(-1 if position is None else position, ())
        if len(strides) != len(view.shape):
            strides = dense_strides(view.shape, view.element.size)
        return Span(Slot(self._slots[view.array]), 0, view.element.dtype, view.shape, strides)

    def _launch(self, stage: Stage) -> Launch:
        args: list[Any] = []
        contiguous = set()
        same: dict[int, list[int]] = {}
        for position, (param, arg) in enumerate(zip(stage.kernel.params, stage.args, strict=True)):
            name = param.name or f"a scalar of {stage.kernel.name}"
            if isinstance(arg, View):
                args.append(span := self._span(arg))
                same.setdefault(arg.array, []).append(position)
                if span.shape[-1] <= 1 or span.strides[-1] == span.dtype.itemsize:
                    contiguous.add(position)
            elif isinstance(arg, Late):
                if (term := self.graph.terms[arg.term])[0] == "argument":
                    name = self.graph.parameters[term[1]].name
                fresh = Slot(self._array_slots + len(self.late)), name
                args.append(self.late.setdefault((arg.term, param.scalar), fresh)[0])
            else:
                args.append(checked_scalar(name, arg, param.scalar))
        aliases = [
            (later, first)
            for first, *rest in same.values()
            if any(stage.kernel.params[k].array.space != "in" for k in (first, *rest))
            for later in rest
        ]
        return Launch(
            self._compile((stage.kernel, frozenset(contiguous), tuple(aliases))), stage.grid, args
        )
