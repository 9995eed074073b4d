"""What is true of a graph for the sizes of one call.

Fusion needs to know that two grids are equal, or that an index stays in range. Instead of proving
such things for all sizes, a plan is made for one call's sizes and checked again for each new set.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from vyre.analysis.footprint import Footprint, Index, Touch, footprint, is_inside, own_element
from vyre.analysis.safety import cannot_fault
from vyre.errors import ArgumentError, Code, LimitError
from vyre.ir.limits import MAX_ELEMENTS
from vyre.ir.nodes import Kernel
from vyre.ir.types import ArrayType
from vyre.passes.aliases import merge_aliases
from vyre.passes.checks import drop_proven_checks
from vyre.passes.explicit_checks import spell_out_checks
from vyre.passes.fold import fold
from vyre.passes.pipeline import optimise
from vyre.passes.subexpressions import share_subexpressions
from vyre.planner import terms
from vyre.planner.graph import Graph, Launch, Loop, Map, Node, Reduce, Step

Shape = tuple[int, ...]

# Even the strides of an empty array must fit 64 bits.
_MAX_EMPTY_EXTENT = 1 << 59


class Sizes(NamedTuple):
    """For each parameter an array's shape, the value of a scalar that is a size, or None.

    `scattered` holds the positions of the arrays that are not dense in C order.
    """

    args: tuple[Any, ...]
    scattered: frozenset[int] = frozenset()


class Use(NamedTuple):
    array: int
    touch: Touch


@lru_cache(maxsize=1024)
def _with_explicit_checks(kernel: Kernel) -> Kernel:
    return optimise(kernel, [spell_out_checks, fold, share_subexpressions, drop_proven_checks])


@lru_cache(maxsize=1024)
def _merged(kernel: Kernel, firsts: tuple[int, ...]) -> Kernel:
    """A store through one parameter changes what is loaded through another for the same array."""
    aliases = {later: first for later, first in enumerate(firsts) if later != first}
    return merge_aliases(kernel, aliases) if aliases else kernel


@lru_cache(maxsize=4096)
def is_safe(kernel: Kernel, grid: Shape, args: tuple[Any, ...]) -> bool:
    known = footprint(kernel)
    if not all(grid) or (
        not known.has_other_checks
        and all(is_inside(touch.place, grid, args[touch.position]) for touch in known.touches)
    ):
        return True
    return cannot_fault(_with_explicit_checks(kernel), grid, args)


class Facts:
    """Raises ArgumentError or LimitError if the program cannot run at these sizes.

    An array with no axes is held, and indexed, as one with a single element.
    """

    def __init__(self, graph: Graph, sizes: Sizes) -> None:
        self.graph = graph
        self.sizes = sizes
        self.values = terms.evaluate(graph.terms, graph.size_terms, sizes.args)
        self.shapes = [
            self._checked(t.shape, f"the shape of {t.name}", None) for t in graph.tensors
        ]
        self.held = [shape or (1,) for shape in self.shapes]
        self.grids: dict[Node, Shape] = {}
        self.uses: dict[Node, tuple[Use, ...]] = {}
        self._may_fault: dict[Node, bool] = {}
        for node in graph.nodes:
            if isinstance(node, Loop):
                self._loop(node)
            else:
                self.grids[node] = self._grid(node)
                self.uses[node] = self._uses(node)

    def _checked(self, sizes: Sequence[int], what: str, node: Node | None) -> Shape:
        shape, place = tuple(self.values[size] for size in sizes), node.location if node else None
        if not all(isinstance(size, int) and size >= 0 for size in shape):
            fix = (
                "pass larger arrays, or keep the size from going below zero with np.maximum(n, 0)."
            )
            raise ArgumentError(Code.BAD_GRID, f"{what} would be {shape}", fix, place)
        if max((*shape, math.prod(shape))) > MAX_ELEMENTS or (
            math.prod(filter(None, shape)) > _MAX_EMPTY_EXTENT
        ):
            message = f"{what} would be {shape}, which is more than {MAX_ELEMENTS:,} elements"
            raise LimitError(
                Code.TOO_MANY_ELEMENTS, message, "call it on parts of the data.", place
            )
        return tuple(map(int, shape))

    def _loop(self, node: Loop) -> None:
        steps = self.values[node.max_steps]
        if not (isinstance(steps, int) and steps >= 0 and all(self.shapes[node.flag])):
            message = "while_loop needs a flag that is not empty, and max_steps of 0 or more"
            raise ArgumentError(Code.ARGUMENT_RANGE, message, "correct them.", node.location)

    def _grid(self, node: Step) -> Shape:
        """That of an element-wise step may have any number of axes."""
        if isinstance(node, Map):
            return self.held[node.args[-1]]
        if isinstance(node, Reduce):
            if not (node.allows_empty or all(self.shapes[node.args[0]])):
                message = f"an empty array has no {node.kernel.name}"
                fix = "test for it before the call, or use vy.ops.reduce with a start value."
                raise ArgumentError(Code.ARGUMENT_RANGE, message, fix, node.location)
            return self.held[node.args[0]]
        grid = self._checked(node.grid, f"the grid of {node.kernel.name}", node)
        group = node.kernel.workgroup
        if group and grid[-1] % group:
            message = (
                f"the grid's last size, {grid[-1]}, is not a multiple of the workgroup, {group}"
            )
            fix = f"round it up, as in (n + {group - 1}) // {group} * {group}."
            raise ArgumentError(Code.BAD_GRID, message, fix, node.location)
        return grid

    def _uses(self, node: Step) -> tuple[Use, ...]:
        if isinstance(node, Launch):
            return tuple(Use(node.args[t.position], t) for t in footprint(node.kernel).touches)
        own = own_element(len(self.grids[node]))
        if isinstance(node, Reduce):
            source, result = node.args
            reading, writing = Touch(0, own, False, False, True), Touch(1, None, True, False, True)
            return Use(source, reading), Use(result, writing)
        uses = []
        for position, (param, array) in enumerate(zip(node.kernel.params, node.args, strict=True)):
            if isinstance(param.type, ArrayType):
                writes = position == len(node.args) - 1
                uses.append(
                    Use(array, Touch(position, self._broadcast(node, array), writes, False, True))
                )
        return tuple(uses)

    def _broadcast(self, node: Map, array: int) -> Index:
        shape, grid = self.held[array], self.grids[node]
        first = len(grid) - len(shape)
        if first < 0 or any(
            size not in (1, full) for size, full in zip(shape, grid[first:], strict=True)
        ):
            message = (
                f"cannot broadcast the shapes {self.shapes[array]} and {self.shapes[node.args[-1]]}"
            )
            fix = "make each pair of sizes equal, or one of them 1."
            raise ArgumentError(Code.BAD_SHAPE, message, fix, node.location)
        # A scalar stays one even when the grid happens to have a single cell.
        if not self.shapes[array] and self.shapes[node.args[-1]]:
            return ((None, 0),)
        return tuple(
            (axis if size == grid[axis] else None, 0) for axis, size in enumerate(shape, first)
        )

    def footprint(self, node: Step) -> Footprint:
        return footprint(node.kernel)

    def may_fault(self, node: Node) -> bool:
        if node not in self._may_fault:
            self._may_fault[node] = isinstance(node, Loop) or not self._is_safe(node)
        return self._may_fault[node]

    def _is_safe(self, node: Step) -> bool:
        params = node.kernel.params
        if not isinstance(node, Launch):
            return is_safe(
                node.kernel,
                (1,),
                tuple((1,) if isinstance(p.type, ArrayType) else None for p in params),
            )
        args = tuple(
            self.held[arg]
            if isinstance(param.type, ArrayType)
            else self.values.get(arg)
            if param.type.is_integer
            else None
            for param, arg in zip(params, node.args, strict=True)
        )
        seen: dict[int, int] = {}
        firsts = tuple(
            seen.setdefault(arg, k) if isinstance(param.type, ArrayType) else k
            for k, (param, arg) in enumerate(zip(params, node.args, strict=True))
        )
        return is_safe(_merged(node.kernel, firsts), self.grids[node], args)

    def is_dense(self, array: int) -> bool:
        return self.graph.tensors[array].argument not in self.sizes.scattered
