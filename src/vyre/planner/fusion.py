"""Build the one kernel that runs a group of steps."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from vyre.analysis.footprint import Index
from vyre.ir import ops
from vyre.ir.builder import Builder
from vyre.ir.nodes import Const, Kernel, Op, Value
from vyre.ir.rewriter import Rewriter
from vyre.ir.types import I32, ArrayType, ScalarType
from vyre.passes.explicit_checks import spell_out_checks
from vyre.planner import reductions
from vyre.planner.elementwise import apply
from vyre.planner.graph import Graph, Launch, Map, Reduce, Step


class Recipe(NamedTuple):
    """All that a fused kernel depends on, so that it serves every size that has the same recipe."""

    members: tuple[Step, ...]
    # For each array that is computed where it is read, the step that would have written it.
    producers: tuple[tuple[int, Step], ...]
    internal: frozenset[int]
    written: frozenset[int]
    read: frozenset[int]
    # Where each argument of each element-wise step is indexed, given the broadcasting.
    indices: tuple[tuple[Map, tuple[Index, ...]], ...]
    rank: int
    # Whether every array is passed with one axis.
    is_flat: bool


class Input(NamedTuple):
    """What a parameter receives.

    "array": an array. "term": a term. "grid": the size of the members' grid on
    `axis`. "cells": their number of invocations. "partials": what a reduction has left.
    """

    kind: str
    number: int = 0
    axis: int = 0


class Fused(NamedTuple):
    kernel: Kernel
    inputs: tuple[Input, ...]


@lru_cache(maxsize=1024)
def _faulting_form(kernel: Kernel) -> Kernel:
    """A quiet kernel's accesses are put under tests, so that it can share a kernel that faults."""
    return spell_out_checks(kernel) if kernel.checks == "quiet" else kernel


class _Splicer(Rewriter):
    """Copies a kernel's body into the builder's current region, with the given ids and memory."""

    def __init__(self, fuser: _Fuser, ids: Sequence[Value]) -> None:
        super().__init__()
        self.fuser = fuser
        self.ids = ids
        self.arrays: dict[Value, int] = {}

    def visit(self, op: Op) -> None:
        self.location = self.fuser.location = op.location
        with self.fuser.inside(self.current):
            self.bind(op.results, self.rewrite(op))

    def rewrite(self, op: Op) -> Sequence[Value]:
        fuser = self.fuser
        if op.code is ops.GLOBAL_ID:
            return [self.ids[op.attr]]
        if not (op.args and op.args[0] in self.arrays):
            return super().rewrite(op)
        array = self.arrays[op.args[0]]
        if op.code is ops.DIM:
            return [fuser.size(array, op.attr)]
        indices = self.all(op.indices)
        # A fault names the array as this kernel does. An internal one is known to be in range.
        is_product = array in fuser.producers and op.code is ops.STORE
        if not (is_product or array in fuser.recipe.internal):
            fuser.check(array, op.args[0], indices, op.span)
        if op.code is ops.LOAD:
            return [fuser.load(array, indices)]
        if op.code is ops.STORE:
            fuser.store(array, indices, self[op.stored[0]])
            return ()
        self.bind(op.args[:1], [fuser.parameter_of(array)])
        return self.copy(op)


class _Fuser(Builder):
    def __init__(self, graph: Graph, recipe: Recipe) -> None:
        super().__init__()
        self.graph = graph
        self.recipe = recipe
        self.producers = dict(recipe.producers)
        self.indices = dict(recipe.indices)
        self.parameters: dict[tuple[Input, ScalarType | None], Value] = {}
        # The element of each internal array: its value, or a local array if a branch writes it.
        self.elements: dict[int, Value] = {}
        # A temporary is named as a kernel names it. With its own name, a stage that repeats would
        # be compiled anew.
        self.names: dict[int, str] = {}

    def scalar(self, source: Input, type: ScalarType = I32) -> Value:
        return self.parameters.setdefault((source, type), Value(type))

    def parameter_of(self, array: int) -> Value:
        key, tensor = (Input("array", array), None), self.graph.tensors[array]
        if key not in self.parameters:
            rank = 1 if self.recipe.is_flat else max(len(tensor.shape), 1)
            space: Literal["in", "out", "inout"] = "in"
            if array in self.recipe.written:
                space = "inout" if array in self.recipe.read else "out"
            name = self.names.get(array, "") if tensor.argument is None else tensor.name
            self.parameters[key] = Value(ArrayType(tensor.element, (None,) * rank, space), name)
        return self.parameters[key]

    def size(self, array: int, axis: int) -> Value:
        shape = self.graph.tensors[array].shape
        if not shape:
            return Const(I32, 1)
        if (
            array in self.recipe.internal
            or not (array in self.recipe.read or array in self.recipe.written)
            or array in self.producers
        ):
            return self.scalar(Input("term", shape[axis]))
        return self.emit(ops.DIM, self.parameter_of(array), attr=axis)

    def check(self, array: int, named: Value, indices: Sequence[Value], span: int = 1) -> None:
        for axis, index in enumerate(indices):
            self.do(
                ops.CHECK_INDEX, index, self.size(array, axis), attr=(named.axis_title(axis), span)
            )

    def load(self, array: int, indices: Sequence[Value]) -> Value:
        if array in self.producers:
            location, producer = self.location, self.producers[array]
            self.prepare(array, [producer])
            self.step(producer, [self.cast(index, I32) for index in indices])
            self.location = location
            return self.element(array)
        if array in self.recipe.internal:
            return self.element(array)
        return self.emit(ops.LOAD, self.parameter_of(array), *indices)

    def element(self, array: int) -> Value:
        held = self.elements[array]
        return (
            self.emit(ops.LOAD, held, Const(I32, 0)) if isinstance(held.type, ArrayType) else held
        )

    def store(self, array: int, indices: Sequence[Value], value: Value) -> None:
        if array not in self.producers and array not in self.recipe.internal:
            self.do(ops.STORE, self.parameter_of(array), *indices, value)
        elif isinstance(self.elements[array].type, ArrayType):
            self.do(ops.STORE, self.elements[array], Const(I32, 0), value)
        else:
            self.elements[array] = value

    def prepare(self, array: int, writers: Sequence[Step]) -> None:
        element = self.graph.tensors[array].element
        self.elements[array] = Const(element, 0)
        if any(array in _stored_in_branches(node) for node in writers if isinstance(node, Launch)):
            self.elements[array] = self.emit(ops.LOCAL, type=ArrayType(element, (1,), "local"))

    def step(self, node: Step, ids: Sequence[Value]) -> None:
        self.location = node.location
        if isinstance(node, Launch):
            kernel, splicer = _faulting_form(node.kernel), _Splicer(self, ids)
            for param, arg in zip(kernel.params, node.args, strict=True):
                if isinstance(param.type, ArrayType):
                    splicer.arrays[param], self.names[arg] = arg, param.name
                else:
                    splicer.bind([param], [self.term(arg, param.type)])
            with splicer.inside(self.current):
                splicer.splice(kernel.body)
        elif isinstance(node, Map):
            places = iter(self.indices[node])
            inputs = [
                self.load(arg, self.at(arg, next(places), ids))
                if isinstance(param.type, ArrayType)
                else self.term(arg, param.type)
                for param, arg in zip(node.kernel.params[:-1], node.args, strict=False)
            ]
            result = apply(self, node.kernel, inputs, node.location)
            self.store(node.args[-1], self.at(node.args[-1], next(places), ids), result)

    def term(self, number: int, type: ScalarType) -> Value:
        return self.scalar(Input("term", number), type)

    def at(self, array: int, index: Index, ids: Sequence[Value]) -> list[Value]:
        if not self.graph.tensors[array].shape:
            return [Const(I32, 0)]
        if self.recipe.is_flat:
            return list(ids)
        return [Const(I32, 0) if axis is None else ids[axis] for axis, _ in index or ()]

    def unravel(self, flat: Value, rank: int) -> list[Value]:
        ids = []
        for axis in range(rank - 1, 0, -1):
            size = self.scalar(Input("grid", axis=axis))
            ids.append(self.emit(ops.MOD, flat, size))
            flat = self.emit(ops.FLOORDIV, flat, size)
        return [flat, *reversed(ids)]

    def invocation(self, ids: Sequence[Value]) -> list[Value]:
        """Run the members, and return the element that each reduction takes."""
        members, taken = self.recipe.members, []
        for array in sorted(self.recipe.internal):
            self.prepare(array, members)
        for node in members:
            self.step(node, ids)
            if isinstance(node, Reduce):
                source, result = node.args
                element = self.load(
                    source, ids if self.graph.tensors[source].shape else [Const(I32, 0)]
                )
                taken.append(self.cast(element, self.graph.tensors[result].element))
        return taken

    def build(self) -> Fused:
        members, rank = self.recipe.members, 1 if self.recipe.is_flat else self.recipe.rank
        folds = [node for node in members if isinstance(node, Reduce)]
        if folds:
            grid_rank = reductions.first_pass(
                self,
                [self.fold_of(node) for node in folds],
                self.scalar(Input("cells")),
                lambda flat: self.invocation(self.unravel(flat, rank)),
            )
        else:
            grid_rank = min(rank, 3)
            first, *rest = (self.emit(ops.GLOBAL_ID, attr=axis) for axis in range(grid_rank))
            self.invocation([*self.unravel(first, rank - len(rest)), *rest])
        self.body.params = tuple(self.parameters.values())
        names = list(
            dict.fromkeys(node.kernel.name for node in (*self.producers.values(), *members))
        )
        name = "+".join(names[:4] + ["..."] * (len(names) > 4))
        kernel = Kernel(name, self.body, grid_rank, members[0].kernel.workgroup)
        return Fused(kernel, tuple(source for source, _ in self.parameters))

    def fold_of(self, node: Reduce) -> reductions.Fold:
        element = self.graph.tensors[node.args[1]].element
        partials = Value(ArrayType(element, (None,), "out"), "partials")
        self.parameters[Input("partials", self.graph.numbers[node]), None] = partials
        return reductions.Fold(node, self.term(node.start, element), partials)


def _stored_in_branches(node: Launch) -> set[int]:
    kernel = _faulting_form(node.kernel)
    arrays = dict(zip(kernel.params, node.args, strict=True))
    nested = (op for top in kernel.body.ops for region in top.regions for op in region.walk())
    return {arrays[op.args[0]] for op in nested if op.code is ops.STORE and op.args[0] in arrays}


def fuse(graph: Graph, recipe: Recipe) -> Fused:
    node, *others = recipe.members
    if isinstance(node, Launch) and not (others or recipe.producers):
        kinds = (
            "array" if isinstance(param.type, ArrayType) else "term" for param in node.kernel.params
        )
        return Fused(node.kernel, tuple(map(Input, kinds, node.args)))
    return _Fuser(graph, recipe).build()
