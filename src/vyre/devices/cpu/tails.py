"""Finish a ragged row with a full gang that overlaps the one before, since masks are slow."""

from __future__ import annotations

from enum import Enum, auto

from vyre.analysis.effects import written_arrays
from vyre.analysis.uniformity import Uniformity
from vyre.devices.cpu.schedule import Schedule
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op, Region
from vyre.ir.ops import Effect

_ONCE = ops.ATOMIC, ops.ATOMIC_CAS, ops.PRINT


class Tail(Enum):
    MASKED = auto()  # No invocation may run twice.
    REPEATED = auto()  # One that does stores the same values again.
    KEPT = auto()  # One that does can do no harm, if its stores put back what is there.


def is_repeatable(kernel: Kernel) -> bool:
    """Whether an invocation that runs twice only stores the same values again."""
    operations = list(kernel.body.walk())
    written = {array for array in written_arrays(operations) if array.array.is_argument}
    rereads = any(op.code is ops.LOAD and op.args[0] in written for op in operations)
    return not (rereads or kernel.uses(*_ONCE))


def tail_of(kernel: Kernel, schedule: Schedule, uniformity: Uniformity) -> Tail:
    if schedule.width == 1 or kernel.uses(*_ONCE):
        return Tail.MASKED
    if is_repeatable(kernel):
        return Tail.REPEATED

    def is_own(store: Op) -> bool:
        strides = [uniformity.stride(index) for index in store.indices]
        return None not in strides and any(strides)

    def is_harmless(region: Region, is_shared: bool) -> bool:
        """Whatever the elements are. `is_shared` says that all the lanes take this path."""
        for op in region.ops:
            if op.code is ops.STORE and not (is_shared and is_own(op)):
                return False
            if op.code.effect in (Effect.CHECK, Effect.ALLOCATE) or op.code is ops.LOOP:
                return False
            parts = bool(op.regions) and uniformity.diverges(op)
            if op.is_loop and parts:
                return False
            stays = is_shared and not parts and op not in (*schedule.serial, *schedule.tilings)
            if not all(is_harmless(inner, stays) for inner in op.regions):
                return False
        return True

    return Tail.KEPT if is_harmless(kernel.body, True) else Tail.MASKED
