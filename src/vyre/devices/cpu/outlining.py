"""Emit a long stretch of operations as several functions.

LLVM's back end is quadratic in the size of a function in many places: scheduling, sinking and
register allocation among them. With functions of bounded size, compile time is linear.
Their results wait in the thread's scratch space, as the stack may have no room for them all.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from vyre.devices.cpu.gang import Gang, Shared
from vyre.devices.cpu.lanes import Reg
from vyre.devices.cpu.schedule import Schedule
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op, Region, Value
from vyre.ir.ops import Effect
from vyre.ir.types import ArrayType

# A shorter stretch stays in place. A longer one is cut into parts of about the second size.
_MAX_INLINE = 600
_PART = 200
_CALL = 20  # What a call adds to its caller's size.


def _is_apart(op: Op) -> bool:
    """Whether it is a branch whose arms are long enough to be functions."""
    return op.code is ops.IF and sum(1 for _ in op.walk()) > _PART


def _size_around_arms(operations: Sequence[Op]) -> int:
    return sum(
        _CALL if _is_apart(op) else 1 + sum(_size_around_arms(each.ops) for each in op.regions)
        for op in operations
    )


def _long_arms(operations: Sequence[Op]) -> Iterator[Region]:
    for op in operations:
        if _is_apart(op):
            yield from (arm for arm in op.regions if sum(1 for _ in arm.walk()) > _CALL)
        else:
            yield from (arm for each in op.regions for arm in _long_arms(each.ops))


def _parts(
    operations: Sequence[Op], suspends: Callable[[Op], bool]
) -> Iterator[tuple[list[Op], bool]]:
    """Consecutive groups of the operations, and whether each should be a function."""
    part: list[Op] = []
    total = 0
    for op in operations:
        inside = list(op.walk())
        stays = len(inside) > _MAX_INLINE or any(
            suspends(inner) or inner.code.effect is Effect.ALLOCATE for inner in inside
        )
        if part and (stays or total >= _PART):
            yield part, True
            part, total = [], 0
        if stays:
            yield [op], False
        else:
            part.append(op)
            total += len(inside)
    if part:
        yield part, True


class Outlining(Gang):
    def __init__(self, shared: Shared, kernel: Kernel, schedule: Schedule) -> None:
        super().__init__(shared, kernel, schedule)
        self._users: dict[Value, Op | None] | None = None
        self._arms: set[Op] = set()  # The first operation of each arm that is to be functions.
        # The results of functions: the form of each, and its offset in the scratch space.
        self._parked: dict[Value, tuple[Reg, int]] = {}

    def get(self, value: Value) -> Reg:
        if not self._is_parked(value):
            return super().get(value)
        reg, offset = self._parked[value]
        slot = self.code.offset(self.shared.scratch, offset)
        loaded = self.code(f"load {self.type_of(reg.type, reg.stride)}, ptr {slot}, align 1")
        return reg._replace(text=loaded)

    def _is_parked(self, value: Value) -> bool:
        return value in self._parked and value not in self.regs

    @contextmanager
    def unparked(self, loop: Op) -> Iterator[None]:
        """Load the scalars that a short loop needs ahead of it, since LLVM will not move them."""
        inside = list(loop.walk()) if self._parked else []
        is_short = 0 < len(inside) <= _MAX_INLINE and not any(map(self.suspends, inside))
        free = Region((), [loop]).free_values() if is_short else ()
        loaded = [v for v in free if self._is_parked(v) and not self._parked[v][0].is_vector]
        self.regs.update({value: self.get(value) for value in loaded})
        yield
        for value in loaded:
            del self.regs[value]

    def suspends(self, op: Op) -> bool:
        """Whether another gang runs during it, so that no register keeps its value."""
        return op.code is ops.BARRIER

    def _park(self, value: Value) -> None:
        reg = self.get(value)
        offset = self.shared.reserve(self.size_of(reg))
        slot = self.code.offset(self.shared.scratch, offset)
        self.code.do(f"store {self.typed(reg)}, ptr {slot}, align 1")
        self._parked[value] = reg, offset

    def received(self, value: Value) -> None:
        """Called for each result of a function, once it has returned."""

    def operation(self, op: Op) -> None:
        self.straight(op)

    def operations(self, operations: Sequence[Op]) -> None:
        is_arm = bool(operations) and operations[0] in self._arms
        is_long = is_arm or sum(1 for _ in Region((), list(operations)).walk()) > _MAX_INLINE
        is_long &= not self.retreat
        # A loop may be long only for its rare branches, and would pay for calls in every step.
        if is_long and not is_arm and _size_around_arms(operations) <= _MAX_INLINE:
            self._arms.update(arm.ops[0] for arm in _long_arms(operations))
            is_long = False
        parts = _parts(operations, self.suspends) if is_long else [(list(operations), False)]
        for part, is_function in parts:
            if is_function:
                self.outline(part)
            else:
                for op in part:
                    self.operation(op)

    def last_user(self, value: Value) -> Op | None:
        """None if a region yields the value."""
        if self._users is None:
            everything = list(self.kernel.body.walk())
            self._users = {arg: op for op in everything for arg in op.args}
            regions = [self.kernel.body, *(region for op in everything for region in op.regions)]
            self._users.update({value: None for region in regions for value in region.yields})
        return self._users.get(value)

    def forked(self) -> Self:
        """An emitter for another function, which knows no values yet."""
        inner = copy.copy(self)
        inner.code = self.code.sibling()
        inner.regs, inner.views, inner.stack_buffers, inner.streams = {}, {}, [], None
        inner.ranges, inner.uniformity, inner.begun = self.ranges, self.uniformity, {}
        inner.fuel = inner.code.alloca("i64")
        return inner

    def outline(self, part: list[Op]) -> None:
        """The function's parameters keep the caller's names. A fault leaves no fuel."""
        code, stretch = self.code, Region((), part)
        inside = set(stretch.walk())
        outputs = [v for op in part for v in op.results if self.last_user(v) not in inside]
        inner = self.forked()
        params = dict.fromkeys(["%worker", self.shared.scratch], "ptr")
        params |= dict.fromkeys([*self.ids.values(), self.repeated_lanes], "i32")
        params |= dict.fromkeys([*self.wide.values(), self.lane or ""], "i64")
        regs = [self.mask] if self.mask else []
        for value in stretch.free_values():
            if isinstance(value.type, ArrayType):
                inner.views[value] = view = self.view(value)
                params |= {view.base: "ptr", **{str(stride): "i64" for stride in view.strides}}
                regs += view.sizes
            elif not self._is_parked(value):
                inner.regs[value] = self.get(value)
                regs.append(inner.regs[value])
        params |= {reg.text: self.type_of(reg.type, reg.stride) for reg in regs}
        signature = ", ".join(f"{type} {name}" for name, type in params.items() if name[:1] == "%")

        inner.take_fuel()
        for op in part:
            inner.operation(op)
        for value in outputs:
            inner._park(value)
        inner.return_fuel()
        inner.code.do("ret void")
        name = code.label("part")
        header = f"define internal void @{name}({signature}) noinline {self.target.attributes}"
        self.shared.functions.append(inner.code.definition(header))

        self.return_fuel()
        code.do(f"call void @{name}({signature})")
        self.stop_without_fuel(self.take_fuel())
        for value in outputs:
            self.regs.pop(value, None)  # It may be left from another copy of these operations.
            self.received(value)
