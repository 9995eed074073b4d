"""Prove that no two invocations reach one element of an array.

An access tells invocations apart by an id if an index is that id, scaled and shifted so that
different ids cannot meet, or if a branch lets only one value of the id through. An array is owned
if all of its accesses tell every id apart in the same way.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from vyre.analysis.conditions import implied
from vyre.analysis.effects import written_arrays
from vyre.analysis.ranges import Ranges
from vyre.analysis.single_axes import axes_read
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Region, Value
from vyre.ir.ops import Effect
from vyre.ir.types import I32

# Values with their factors.
Sum: TypeAlias = dict[Value, int]

_LOCAL, _GROUP = "local", "group"
_MAX_TERMS = 16
_ONE = Value(I32)  # In a sum, the number 1.


class _Way(NamedTuple):
    """How an access tells the values of one id apart."""

    id: int | str
    how: Hashable
    # If `how` leaves room between ids, its width. The access takes `low` to `high` of it.
    room: int = 1
    low: int = 0
    high: int = 0


def _scaled(total: Sum, factor: int) -> Sum:
    return {value: factor * own for value, own in total.items() if factor}


def _added(a: Sum, b: Sum) -> Sum:
    return {value: factor for value in a | b if (factor := a.get(value, 0) + b.get(value, 0))}


class Ownership:
    """`kernel` has no calls."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._ranges = kernel, Ranges(kernel)
        self._written = written_arrays(kernel.body.walk())
        # Values that are computed alike stand for each other.
        self._first: dict[Hashable, Value] = {}
        self._same: dict[Value, Value] = {}
        self._uniform: set[Value] = set(kernel.params)
        self._ids: dict[Value, int | str] = {}
        self._sums: dict[Value, Sum] = {}
        self._stops: dict[Value, Value] = {}  # Of the indices that rise from 0 or more.
        self._turns: set[Value] = set()  # In a sum, each is some multiple of the workgroup's size.
        self._ways: dict[Op, list[_Way]] = {}
        self._follow(kernel.body, [])

    def is_owned(self, accesses: Sequence[Op]) -> bool:
        """Whether different invocations reach different elements, with any of these accesses."""
        each = [{way[:3]: way for way in self._ways[op]} for op in accesses]
        apart = {
            key[0]
            for key in set(each[0]).intersection(*each)
            if max(ways[key].high for ways in each) - min(ways[key].low for ways in each) < key[2]
        }
        kernel, last = self._kernel, self._kernel.grid_rank - 1
        has_lanes_apart = bool(apart & {last, _LOCAL}) or kernel.workgroup == 1
        if accesses[0].args[0].array.space == "shared":
            return has_lanes_apart
        if _GROUP in apart and has_lanes_apart:
            return True
        # An axis that the kernel does not read has one invocation.
        return axes_read(kernel) <= apart and (kernel.workgroup is None or has_lanes_apart)

    def _follow(self, region: Region, pins: list[_Way]) -> None:
        for op in region.ops:
            if op.code is ops.FOR:
                self._enter(op.body.params[0], *op.args[:3])
            for arm, inner in enumerate(op.regions):
                known = self._pins(op.args[0], arm == 0) if op.code is ops.IF else ()
                self._follow(inner, [*pins, *known])
            if op.code.effect is Effect.WRITE:
                found = (self._way(axis, index) for axis, index in enumerate(op.indices))
                self._ways[op] = [*pins, *filter(None, found)]
            elif op.code.effect is Effect.PURE or (
                op.code is ops.LOAD and op.args[0] not in self._written
            ):
                self._define(op)

    def _define(self, op: Op) -> None:
        args = [self._same.get(arg, arg) for arg in op.args]
        if (
            op.code is ops.CAST
            and op.result.scalar.is_integer
            and op.result.scalar.holds(args[0].scalar)
        ):
            self._same[op.result] = args[0]
            return
        key = op.code, op.attr, op.result.type, *args
        self._same[op.result] = value = self._first.setdefault(key, op.result)
        if op.code is ops.GLOBAL_ID:
            self._ids[value] = op.attr
        elif op.code in (ops.LOCAL_ID, ops.GROUP_ID):
            self._ids[value] = _LOCAL if op.code is ops.LOCAL_ID else _GROUP
        elif all(map(self._is_uniform, args)):
            self._uniform.add(value)
        if (total := self._linear(op)) is not None and len(total) <= _MAX_TERMS:
            self._sums[value] = total

    def _is_uniform(self, value: Value) -> bool:
        value = self._same.get(value, value)
        return isinstance(value, Const) or value in self._uniform

    def _sum(self, value: Value) -> Sum:
        value = self._same.get(value, value)
        if isinstance(value, Const):
            return _added({_ONE: int(value.value)}, {})
        return self._sums.get(value, {value: 1})

    def _linear(self, op: Op) -> Sum | None:
        types = (value.scalar for value in (*op.args, op.result))
        if not op.code.meaning or not all(type.is_integer and type.bits >= 32 for type in types):
            return None
        a, b = self._sum(op.args[0]), self._sum(op.args[-1])
        if op.code in (ops.ADD, ops.SUB):
            return _added(a, b if op.code is ops.ADD else _scaled(b, -1))
        if op.code in (ops.CAST, ops.NEG):
            return _scaled(a, 1 if op.code is ops.CAST else -1)
        for total, factor in ((a, b), (b, a)) if op.code is ops.MUL else ():
            if factor.keys() <= {_ONE}:
                return _scaled(total, factor.get(_ONE, 0))
        return None

    def _enter(self, index: Value, start: Value, stop: Value, step: Value) -> None:
        if not isinstance(step, Const) or step.value < 1:
            return
        if isinstance(start, Const) and start.value >= 0:
            self._stops[index] = self._same.get(stop, stop)
        # Steps of a whole workgroup never take one lane's index to another's.
        is_lane = self._ids.get(self._same.get(start, start)) == _LOCAL
        if is_lane and step.value % (self._kernel.workgroup or 1) == 0:
            self._turns.add(index)
            self._sums[index] = {self._same[start]: 1, index: 1}

    def _pins(self, condition: Value, truth: bool) -> Iterator[_Way]:
        for value, holds in implied(condition, truth):
            if op := value.made_by(ops.EQ if holds else ops.NE):
                a, b = (self._same.get(arg, arg) for arg in op.args)
                for id, other in ((a, b), (b, a)):
                    if id in self._ids and self._is_uniform(other):
                        yield _Way(self._ids[id], other)

    def _way(self, axis: int, index: Value) -> _Way | None:
        total = dict(self._sum(index))
        low = high = total.pop(_ONE, 0)
        fixed = frozenset((v, total.pop(v)) for v in list(total) if self._is_uniform(v))
        turns = {total.pop(value) for value in self._turns.intersection(total)}
        ids = [value for value in total if value in self._ids]
        if len(ids) != 1:
            return None if turns else self._rows((axis, fixed, low), total)
        factor = total.pop(ids[0])
        if turns and (turns != {factor} or self._ids[ids[0]] != _LOCAL):
            return None
        # Before two products can wrap to one index, another is negative, which is a fault.
        if abs(factor) >> 16 or (factor % 4 == 0 and self._kernel.checks == "quiet"):
            return None
        for value, own in total.items():
            ends = [own * end for end in self._ranges[value]]
            low, high = low + min(ends), high + max(ends)
        return _Way(self._ids[ids[0]], (axis, fixed, factor), abs(factor), low, high)

    def _rows(self, how: Hashable, total: Sum) -> _Way | None:
        """For `id * width + k`, where `k` is from `range(width)`."""
        if list(total.values()) != [1, 1]:
            return None
        for row, k in (total, reversed(total)):
            product = row.made_by(ops.MUL)
            args = [self._same.get(arg, arg) for arg in product.args] if product else []
            for id, width in (args, args[::-1]) if args else ():
                if id in self._ids and self._is_uniform(width) and self._stops.get(k) == width:
                    return _Way(self._ids[id], (how, width))
        return None
