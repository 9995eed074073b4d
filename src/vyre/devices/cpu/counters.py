"""What a loop counts: the index of a `for`, and variables that take a step in every iteration."""

from __future__ import annotations

from collections.abc import Sequence

from vyre.devices.cpu.gang import Gang
from vyre.devices.cpu.lanes import Reg
from vyre.ir import ops
from vyre.ir.nodes import Const, Op, Undefined
from vyre.ir.ops import Effect
from vyre.ir.types import I32


def iteration_counts(loop: Op, mask_bits: int) -> dict[int, Const]:
    """The step of each result that only counts iterations, as in `steps += 1`, by position.

    Where lanes part, adding up the masks gives such a result in one instruction for each
    iteration. Blending it takes several.
    """
    found, exits = {}, loop.exits
    for k, (param, following) in enumerate(zip(loop.carried, loop.body.yields, strict=True)):
        add = following.made_by(ops.ADD)
        if add and add.args[0] is param and isinstance(add.args[1], Const):
            fits = param.scalar.is_integer and param.scalar.bits <= mask_bits
            leaving = (leave.args[1 + k] for leave in exits)
            if fits and all(v is param or isinstance(v, Undefined) for v in leaving):
                found[k] = add.args[1]
    return found


def is_counted(loop: Op) -> bool:
    """Whether it is an innermost `for` that rises by a fixed step, and is never left early.

    One that takes square roots waits for those, and is slower if LLVM puts them side by side.
    """
    if loop.code is not ops.FOR or not isinstance(step := loop.args[2], Const):
        return False
    return (
        step.type is I32
        and step.value > 0
        and all(_is_plain(op) and op.code is not ops.SQRT for op in loop.body.walk())
    )


def _is_plain(op: Op) -> bool:
    is_shared = op.code.effect in (Effect.COLLECTIVE, Effect.ALLOCATE)
    return not (op.is_loop or op.code is ops.EXIT or is_shared)


class Counter:
    """The index of a `for`. It never wraps: a step is taken only if it stays in the range."""

    def __init__(self, gang: Gang, op: Op) -> None:
        self.gang = gang
        self.index = op.body.params[0]
        self.start, self.stop, self.step = op.args[:3]
        self.known = self.step.value if isinstance(self.step, Const) else None

    def before_stop(self, index: Reg) -> Reg:
        gang = self.gang
        stop, step = gang.get(self.stop), gang.get(self.step)
        rising, falling = (gang.apply(ops.LT, *pair) for pair in ((index, stop), (stop, index)))
        if self.known:
            return rising if self.known > 0 else falling
        zero = gang.constant(step.type, 0)
        rising = gang.apply(ops.AND, rising, gang.apply(ops.LT, zero, step))
        falling = gang.apply(ops.AND, falling, gang.apply(ops.LT, step, zero))
        return gang.apply(ops.OR, rising, falling)

    def initial(self) -> list[Reg]:
        gang = self.gang
        index = gang.conform(gang.get(self.start), gang.stride(self.index))
        return [index] if self.known in (1, -1) else [index, self.before_stop(index)]

    def begin(self, state: Sequence[Reg]) -> Reg:
        """Define the index, and return whether it is in the range."""
        self.gang.define(self.index, state[0])
        return self.before_stop(state[0]) if self.known in (1, -1) else state[1]

    def next(self) -> list[Reg]:
        gang = self.gang
        index, stop, step = gang.get_all([self.index, self.stop, self.step])
        moved = gang.binary("add", index, step)
        if self.known in (1, -1):
            return [moved]
        gap = gang.apply(ops.SUB, stop, index)
        if step.type.is_signed:
            falling = gang.apply(ops.LT, step, gang.constant(step.type, 0))
            if self.known is None or self.known < 0:
                gap = gang.select(falling, gang.apply(ops.NEG, gap), gap)
                step = gang.apply(ops.ABS, step)
        unsigned = step.type.unsigned
        return [
            moved,
            gang.apply(ops.LT, step._replace(type=unsigned), gap._replace(type=unsigned)),
        ]
