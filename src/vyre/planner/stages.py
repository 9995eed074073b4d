"""A partition as a list of launches of known sizes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from vyre.errors import Location
from vyre.ir.nodes import Kernel
from vyre.ir.types import ScalarType
from vyre.planner import reductions
from vyre.planner.fusion import Fused, Input, Recipe
from vyre.planner.graph import Launch, Loop, Map, Node, Reduce, Step
from vyre.planner.groups import Group
from vyre.planner.partition import Partition


class View(NamedTuple):
    """An array, with the shape that a kernel sees. Numbers past the graph's are scratch space."""

    array: int
    element: ScalarType
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.element.size


class Late(NamedTuple):
    """A term whose value may change from call to call."""

    term: int


class Stage(NamedTuple):
    kernel: Kernel
    grid: tuple[int, ...]
    args: tuple[Any, ...]  # Each a View, a Late or a number.


class Repeat(NamedTuple):
    flag: View
    body: Sequence[Item]
    max_steps: int
    location: Location | None


Item: TypeAlias = Stage | Repeat


def recipe_of(partition: Partition, group: Group) -> Recipe:
    problem, nodes = partition.problem, partition.problem.graph.nodes
    members = [
        node for number in sorted(group.members) if not isinstance(node := nodes[number], Loop)
    ]
    steps: list[Step] = list(members)
    producers: dict[int, Step] = {}
    for step in steps:
        for array in problem.touched(step):
            writer = next(iter(problem.writers[array]), None)
            if writer and array not in producers and not isinstance(writer, Loop):
                if problem.graph.numbers[writer] in partition.recomputed:
                    producers[array] = writer
                    steps.append(writer)
    uses = problem.facts.uses
    is_single = isinstance(members[0], Launch) and len(steps) == 1
    return Recipe(
        tuple(members),
        tuple(sorted(producers.items(), key=lambda item: item[0])),
        frozenset(() if is_single else problem.internal(group, partition.counts)),
        frozenset(array for array, usage in group.usage.items() if usage.writes),
        frozenset(array for step in steps for array, touch in uses[step] if touch.reads),
        tuple(
            (step, tuple(use.touch.place for use in uses[step]))
            for step in steps
            if isinstance(step, Map)
        ),
        len(group.grid),
        group.is_flat,
    )


class Staging:
    """`fuse` may remember what it built for other sizes."""

    def __init__(self, partition: Partition, fuse: Callable[[Recipe], Fused]) -> None:
        self.partition = partition
        self.facts = partition.problem.facts
        self.fuse = fuse
        self.next_array = len(self.facts.graph.tensors)
        self.items = list(self.block(None))

    def block(self, owner: Loop | None) -> Iterator[Item]:
        for number in self.partition.sequence(owner):
            node: Node = self.facts.graph.nodes[number]
            if isinstance(node, Loop):
                steps = self.facts.values[node.max_steps]
                yield Repeat(self.view(node.flag), list(self.block(node)), steps, node.location)
            else:
                yield from self.group(self.partition.groups[number])

    def view(self, array: int, flat: bool = False) -> View:
        shape = self.facts.held[array]
        return View(
            array, self.facts.graph.tensors[array].element, (math.prod(shape),) if flat else shape
        )

    def scratch(self, element: ScalarType, count: int) -> View:
        self.next_array += 1
        return View(self.next_array - 1, element, (count,))

    def term(self, number: int) -> Any:
        value = self.facts.values.get(number, Late(number))
        # Calls with 0.0 and with -0.0 have equal sizes, and so share their stages.
        is_constant = self.facts.graph.terms[number][0] == "constant"
        return Late(number) if isinstance(value, float) and not (value or is_constant) else value

    def group(self, group: Group) -> Iterator[Stage]:
        recipe = recipe_of(self.partition, group)
        fused, numbers = self.fuse(recipe), self.facts.graph.numbers
        folds = [node for node in recipe.members if isinstance(node, Reduce)]
        grid = group.grid
        if folds:
            grid = reductions.pass_grid(group.cells, folds[0].ordered)
        elif recipe.is_flat:
            grid = (group.cells,)
        elif len(grid) > 3:
            grid = math.prod(grid[:-2]), *grid[-2:]
        partials = {
            numbers[n]: self.scratch(self.view(n.args[1]).element, math.prod(grid)) for n in folds
        }

        def value(source: Input) -> Any:
            match source.kind:
                case "array":
                    return self.view(source.number, recipe.is_flat)
                case "term":
                    return self.term(source.number)
                case "partials":
                    return partials[source.number]
            return group.cells if source.kind == "cells" else group.grid[source.axis]

        yield Stage(fused.kernel, grid, tuple(map(value, fused.inputs)))
        for node in folds:
            yield from self.finish(node, partials[numbers[node]])

    def finish(self, node: Reduce, partials: View) -> Iterator[Stage]:
        shrink, last = reductions.later_passes(node)
        while partials.shape[0] > reductions.RUN:
            grid = reductions.pass_grid(partials.shape[0], node.ordered)
            fewer = self.scratch(partials.element, math.prod(grid))
            yield Stage(shrink, grid, (self.term(node.start), partials, fewer))
            partials = fewer
        yield Stage(last, (1,), (self.term(node.start), partials, self.view(node.args[1])))


def all_stages(items: Sequence[Item]) -> Iterator[Stage]:
    for item in items:
        yield from all_stages(item.body) if isinstance(item, Repeat) else [item]
