"""How a value differs between neighbouring invocations on the grid's last axis.

Each value has a stride: 0 if it is uniform, another number if it grows by that much from lane to
lane (modulo its width), and None if it varies freely. The fact holds among the lanes that execute
the definition together. So a counter is uniform inside a loop that lanes leave at different times,
and the loop's results are not.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from typing import TypeAlias

from vyre.analysis.ranges import Ranges
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Region, Undefined, Value
from vyre.ir.ops import Effect

Stride: TypeAlias = int | None

# Small enough that a stride times a lane number is far from overflowing 32 bits.
_MAX_STRIDE = 1 << 20


class Uniformity:
    """`across_subgroups` widens the question from one subgroup to the whole workgroup.

    `strides` are those of the parameters that are not uniform.
    """

    def __init__(
        self,
        kernel: Kernel,
        ranges: Ranges,
        across_subgroups: bool = False,
        strides: Mapping[Value, int] | None = None,
    ) -> None:
        self._lane_axis = kernel.grid_rank - 1
        self._ranges = ranges
        self._across_subgroups = across_subgroups
        self._strides: dict[Value, Stride] = {**dict.fromkeys(kernel.params, 0), **(strides or {})}
        self._divergent: set[Op] = set()
        self._region(kernel.body)

    def stride(self, value: Value) -> Stride:
        return self._strides.get(value, 0)

    def is_uniform(self, *values: Value) -> bool:
        return all(self._strides.get(value, 0) == 0 for value in values)

    def diverges(self, op: Op) -> bool:
        """Whether lanes may take different arms of an `if`, or leave a loop at different times."""
        return op in self._divergent

    def _region(self, region: Region) -> None:
        for op in region.ops:
            if op.is_loop:
                self._loop(op)
            elif op.code is ops.IF:
                for arm in op.regions:
                    self._region(arm)
                if not self.is_uniform(op.args[0]):
                    self._divergent.add(op)
                for k, result in enumerate(op.results):
                    sources = [arm.yields[k] for arm in op.regions]
                    self._strides[result] = self._merge(sources, op in self._divergent)
            elif op.results:
                self._strides[op.result] = self._operation(op)

    def _merge(self, sources: Sequence[Value], diverging: bool) -> Stride:
        defined = [source for source in sources if not isinstance(source, Undefined)]
        strides = {self.stride(source) for source in defined} or {0}
        return None if len(strides) > 1 or (diverging and len(defined) > 1) else strides.pop()

    def _loop(self, op: Op) -> None:
        body, exits = op.body, op.exits
        if op.code is ops.FOR:
            start, _, step = op.args[:3]
            self._strides[body.params[0]] = self.stride(start) if self.is_uniform(step) else None

        def meet(param: Value, source: Value) -> bool:
            """Let `param` stand for `source` too, and say whether that changed its stride."""
            old = self._strides.setdefault(param, self.stride(source))
            if old is None or old == self.stride(source) or isinstance(source, Undefined):
                return False
            self._strides[param] = None
            return True

        for param, initial in zip(op.carried, op.initial, strict=True):
            meet(param, initial)
        for repeats in count():
            self._region(body)
            pairs = zip(op.carried, body.yields, strict=True)
            if not (changed := [param for param, source in pairs if meet(param, source)]):
                break
            if repeats:
                self._spread(op, changed)
        bounds = op.args[:3] if op.code is ops.FOR else ()
        if not self.is_uniform(*bounds, *(leave.args[0] for leave in exits)):
            self._divergent.add(op)
        for k, result in enumerate(op.results):
            sources = [leave.args[1 + k] for leave in exits] + [op.carried[k]] * bool(bounds)
            self._strides[result] = None if op in self._divergent else self._merge(sources, False)

    def _spread(self, loop: Op, varying: list[Value]) -> None:
        """Mark what surely varies with `varying`, or a delay line would take a pass a variable."""
        users: defaultdict[Value, list[Value]] = defaultdict(list)
        for op in loop.walk():
            targets = op.carried if op.is_loop else op.results
            pairs = [pair for r in op.regions for pair in zip(r.yields, targets, strict=True)]
            if op.code.effect in (Effect.PURE, Effect.READ):
                pairs = [(arg, op.result) for arg in op.args]
            for source, target in pairs:
                users[source].append(target)
        for value in varying:
            self._strides[value] = None
            varying += users.pop(value, ())

    def _operation(self, op: Op) -> Stride:
        code = op.code
        if code is ops.GLOBAL_ID:
            return int(op.attr == self._lane_axis)
        if code is ops.LOCAL_ID:
            return 1
        if code.effect is Effect.ALLOCATE:
            return 0
        if code.effect is Effect.WRITE:
            return None
        if code.effect is Effect.READ and op.args[0].array.space == "local":
            return None
        if code is ops.SUBGROUP_COMPRESS:
            return None
        if code is ops.SUBGROUP_SHUFFLE:
            return 0 if self.is_uniform(op.args[1]) and not self._across_subgroups else None
        if code.effect is Effect.COLLECTIVE:
            return None if self._across_subgroups else 0
        if self.is_uniform(*op.args):
            return 0
        if code is ops.SELECT:
            return self._merge(op.args[1:], False) if self.is_uniform(op.args[0]) else None
        type = op.result.scalar
        stride = self._linear(op) if type.is_integer and type.bits >= 32 else None
        return stride if stride is not None and abs(stride) <= _MAX_STRIDE else None

    def _linear(self, op: Op) -> Stride:
        a, b = self.stride(op.args[0]), self.stride(op.args[-1])
        if a is None or b is None:
            return None
        first, last = op.args[0], op.args[-1]
        match op.code:
            case ops.ADD:
                return a + b
            case ops.SUB:
                return a - b
            case ops.NEG | ops.NOT:
                return -a
            case ops.MUL if isinstance(last, Const):
                return a * int(last.value)
            case ops.MUL if isinstance(first, Const):
                return b * int(first.value)
            case ops.SHL if isinstance(last, Const) and 0 <= last.value < 31:
                return a << int(last.value)
            case ops.CAST | ops.BITCAST if first.scalar.bits >= op.result.scalar.bits:
                return a
            case ops.CAST if a > 0 and self._ranges[first].within(-(1 << 30), (1 << 31) - 1):
                # Lane 0 then holds a signed number that has not wrapped, even if it is idle.
                return a
        return None
