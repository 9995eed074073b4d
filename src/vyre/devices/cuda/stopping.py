"""Where a thread has to notice that another has faulted, or that the host wants it to stop.

A thread that faults fills the record and leaves, and so does one that finds the record filled. The
others must then not wait for it, nor go on with what it failed to write. The next barrier or warp
intrinsic finds that out by counting its threads.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum

from vyre.analysis.ranges import Ranges
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op, Region
from vyre.ir.ops import Effect

# A nest of loops with no more iterations than this in all does not read the record.
_SHORT_NEST = 4096


class _Missing(IntEnum):
    """Who may have left since the threads were last counted."""

    NOBODY = 0
    WARPS = 1
    THREADS = 2


def _first_harms(region: Region) -> Iterator[Op]:
    """On each path, the first operation that a launch must skip after an earlier launch's fault.

    Loads and arithmetic are harmless, and while they run, the read of the record costs no time.
    """
    for op in region.ops:
        if op.code is ops.IF:
            for arm in op.regions:
                yield from _first_harms(arm)
        elif (
            op.is_loop
            or op.code.effect is Effect.COLLECTIVE
            or (op.code.effect is Effect.WRITE and op.args[0].array.is_argument)
        ):
            yield op
            return


class Stops:
    def __init__(self, kernel: Kernel) -> None:
        self._ranges = Ranges(kernel)
        # The operations before which a thread tests what it read of the record as it started.
        self.harms = set(_first_harms(kernel.body))
        # The loops that read it again now and then.
        self.polled: set[Op] = set()
        self._iterations(kernel.body)
        # The collectives that count their threads.
        self.counted: set[Op] = set()
        if kernel.workgroup:
            self._follow(kernel.body, _Missing.NOBODY)

    def _iterations(self, region: Region) -> int:
        """Those of the region's loops that do not read the record."""
        total = 0
        for op in region.ops:
            inside = sum(map(self._iterations, op.regions))
            if op.is_loop:
                inside = self._ranges.most_trips(op) * max(inside, 1)
            if op.is_loop and inside > _SHORT_NEST:
                self.polled.add(op)
            else:
                total += inside
        return total

    def _lets_leave(self, op: Op) -> bool:
        return op.code.effect is Effect.CHECK or op in self.polled

    def _follow(self, region: Region, missing: _Missing) -> _Missing:
        for op in region.ops:
            if op in self.harms or any(map(self._lets_leave, op.walk() if op.is_loop else [op])):
                missing = _Missing.THREADS
            if op.is_loop:
                self._follow(op.body, missing)  # It may end before any collective in it.
            elif op.regions:
                missing = max(self._follow(arm, missing) for arm in op.regions)
            elif op.code.effect is Effect.COLLECTIVE:
                after = _Missing.NOBODY if op.code is ops.BARRIER else _Missing.WARPS
                if missing > after:
                    self.counted.add(op)
                    missing = after
        return missing
