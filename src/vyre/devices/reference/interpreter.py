"""Run unoptimised IR for a batch of invocations in lock step, with an array of lanes per value."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from vyre.devices.reference.memory import Memory
from vyre.devices.reference.races import Actors
from vyre.errors import Location
from vyre.ir import ops
from vyre.ir.evaluate import Lanes
from vyre.ir.nodes import Const, Kernel, Op, Region, Value
from vyre.ir.ops import SUBGROUP_SIZE, Effect
from vyre.ir.types import ArrayType
from vyre.runtime import faults
from vyre.runtime.interrupts import heed


class Batch:
    """Whole workgroups. `mask` arguments say which lanes run, and are never empty."""

    def __init__(self, kernel: Kernel, grid: tuple[int, ...], invocations: Lanes) -> None:
        self.kernel = kernel
        self.grid = grid
        self.invocations = invocations
        self.size = len(invocations)
        self.group = kernel.workgroup or 1
        self.epochs = np.zeros(self.size, np.int64)
        self.values: dict[Value, Any] = {}
        self.output: list[tuple[tuple[int, int, int], str]] = []
        self.call_site: Location | None = None

    def run(self, args: Sequence[Any]) -> None:
        for param, value in zip(self.kernel.params, args, strict=True):
            is_array = isinstance(param.type, ArrayType)
            self.values[param] = value if is_array else self.full(param, value)
        try:
            self.region(self.kernel.body, np.ones(self.size, bool))
        finally:
            if self.output:
                self.output.sort(key=lambda entry: entry[0])
                sys.stdout.write("".join(text for _, text in self.output))

    def full(self, like: Value, number: Any) -> Lanes:
        return np.full(self.size, number, like.scalar.dtype)

    def get(self, values: Sequence[Value]) -> list[Any]:
        for value in values:
            if isinstance(value, Const) and value not in self.values:
                self.values[value] = self.full(value, value.value)
        return [self.values[value] for value in values]

    def set(self, values: Sequence[Value], lanes: Sequence[Any]) -> None:
        self.values.update(zip(values, lanes, strict=True))

    def region(self, region: Region, mask: Lanes) -> list[Lanes]:
        for op in region.ops:
            self.set(op.results, self.operation(op, mask))
        return self.get(region.yields)

    def operation(self, op: Op, mask: Lanes) -> Sequence[Any]:
        args = self.get(op.args)
        match op.code.effect:
            case Effect.PURE if op.code.meaning:
                return [op.code.evaluate(op.result.scalar, *args)]
            case Effect.PURE:
                return [self.query(op, args).astype(np.int32)]
            case Effect.ALLOCATE:
                return [self.allocate(op)]
            case Effect.READ | Effect.WRITE:
                return self.access(op, mask, *args)
            case Effect.COLLECTIVE:
                return self.collective(op, mask, *args)
            case Effect.CHECK:
                self.check(op, mask, args)
            case Effect.OUTPUT:
                for lane in map(int, np.flatnonzero(mask)):
                    order = lane // self.group, self.epochs[lane], lane
                    self.output.append((order, faults.printed(op.attr, [a[lane] for a in args])))
            case Effect.CONTROL if op.is_loop:
                return self.loop(op, mask)
            case Effect.CONTROL if op.code is ops.IF:
                return self.branch(op, mask, args[0])
            case Effect.CONTROL:
                outer, self.call_site = self.call_site, op.location or self.call_site
                self.set(op.attr.body.params, args)
                results = self.region(op.attr.body, mask)
                self.call_site = outer
                return results
        return ()

    def query(self, op: Op, args: Sequence[Memory]) -> Lanes:
        if op.code is ops.DIM:
            return np.full(self.size, args[0].shape[op.attr])
        if op.code is ops.GLOBAL_ID:
            return np.asarray(np.unravel_index(self.invocations, self.grid)[op.attr])
        group, lane = np.divmod(self.invocations, self.group)
        return np.asarray(group if op.code is ops.GROUP_ID else lane)

    def allocate(self, op: Op) -> Memory:
        type, sharers = op.result.array, self.group if op.code is ops.SHARED else 1
        shape = [self.size // sharers, *(size or 0 for size in type.shape)]
        return Memory(
            np.zeros(shape, type.element.dtype), op.result, np.arange(self.size) // sharers
        )

    def branch(self, op: Op, mask: Lanes, condition: Lanes) -> Sequence[Lanes]:
        arms = zip(op.regions, (mask & condition, mask & ~condition), strict=True)
        results = [self.region(region, lanes) for region, lanes in arms if lanes.any()]
        return [np.where(condition, a, b) for a, b in zip(results[0], results[-1], strict=True)]

    def loop(self, op: Op, mask: Lanes) -> Sequence[Lanes]:
        results = carried = self.get(op.initial)

        def leave(lanes: Lanes, values: Sequence[Lanes]) -> Lanes:
            nonlocal results
            if (leaving := mask & lanes).any():
                results = [np.where(leaving, *pair) for pair in zip(values, results, strict=True)]
            return np.asarray(mask & ~lanes)

        if op.code is ops.FOR:
            index, stop, step = self.get(op.args[:3])
            wrapped = np.zeros(self.size, bool)
        while True:
            heed()
            if op.code is ops.FOR:
                inside = np.where(step > 0, index < stop, (index > stop) & (step < 0)) & ~wrapped
                if not (mask := leave(~inside, carried)).any():
                    return results
                self.values[op.body.params[0]] = index
                wrapped, index = (index + step < index) == (step > 0), index + step
            self.set(op.carried, carried)
            for inner in op.body.ops:
                if inner.code is not ops.EXIT:
                    self.set(inner.results, self.operation(inner, mask))
                    continue
                condition, *values = self.get(inner.args)
                if not (mask := leave(condition, values)).any():
                    return results
            carried = self.get(op.body.yields)

    def check(self, op: Op, mask: Lanes, args: Sequence[Lanes]) -> None:
        if op.code is ops.CHECK_INDEX:
            failing = (args[0] < 0) | (args[0] > args[1].astype(np.int64) - op.attr[1])
        else:
            failing = args[0] == 0
        excused = self.kernel.checks == "quiet" and op.code is ops.CHECK_DIVISOR
        if (failing := failing & mask).any() and not excused:
            values = [arg[failing.argmax()] for arg in args]
            raise faults.fault(op.code, op.attr, op.location or self.call_site, values)

    def access(self, op: Op, mask: Lanes, memory: Memory, *args: Lanes) -> Sequence[Lanes]:
        indices, operands = args[: len(memory.shape)], args[len(memory.shape) :]
        for axis, (index, length) in enumerate(zip(indices, memory.shape, strict=True)):
            failing = mask & ((index < 0) | (index > length - op.span))
            if failing.any() and self.kernel.checks == "fault":
                attr = memory.value.axis_title(axis), op.span
                values = index[failing.argmax()], length
                raise faults.fault(ops.CHECK_INDEX, attr, op.location or self.call_site, values)
            mask = mask & ~failing
        results = [self.full(result, 0) for result in op.results]
        if not mask.any():
            return results
        owners = () if memory.owners is None else (memory.owners,)
        place = tuple(index[mask].astype(np.int64) for index in (*owners, *indices))
        actors = Actors(self.invocations[mask], self.epochs[mask], self.kernel.workgroup)
        if op.code is ops.STORE:
            memory.store(op, place, actors, operands[0][mask])
        elif op.code.effect is Effect.WRITE:
            results[0][mask] = memory.atomic(op, place, actors, [v[mask] for v in operands])
        else:
            read = memory.load if op.code is ops.LOAD else memory.unpack
            results[0][mask] = read(op, place, actors)
        return results

    def collective(self, op: Op, mask: Lanes, *args: Lanes) -> Sequence[Lanes]:
        if op.code is ops.BARRIER:
            self.epochs = self.epochs + mask
            return ()
        rows = [arg.reshape(-1, SUBGROUP_SIZE) for arg in args]
        if op.code is ops.SUBGROUP_SHUFFLE:
            return [np.take_along_axis(rows[0], rows[1] % SUBGROUP_SIZE, axis=1).ravel()]
        if op.code is ops.SUBGROUP_COMPRESS:
            packed = np.zeros_like(rows[0])
            packed[np.arange(SUBGROUP_SIZE) < rows[1].sum(1, keepdims=True)] = rows[0][rows[1]]
            return [packed.ravel()]
        if op.code is ops.SUBGROUP_BALLOT:
            total = rows[0] @ (1 << np.arange(SUBGROUP_SIZE, dtype=np.uint32))
        else:
            total = rows[0]
            while total.shape[1] > 1:
                halves = np.split(total, 2, axis=1)
                total = ops.SUBGROUP_REDUCTIONS[op.code].evaluate(op.result.scalar, *halves)
        return [np.repeat(total, SUBGROUP_SIZE)]
